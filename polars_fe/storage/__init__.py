"""Saving and loading a fitted pipeline. `docs/file-format.md` describes the file."""

from polars_fe.storage.document import from_document, to_document
from polars_fe.storage.file import load, save

__all__ = ["from_document", "load", "save", "to_document"]
