"""Documents of earlier formats, rewritten so that today's code gives the outputs that they gave."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

Document: TypeAlias = dict[str, Any]

# By format, the changes that turn one of its documents into one of the next format.
_CHANGES: dict[int, list[Callable[[Document], None]]] = {
    1: [],
}


def migrate(document: Document, version: int) -> None:
    """Bring a document of format `version` up to the present format, in place."""
    for earlier, changes in _CHANGES.items():
        if earlier >= version:
            for change in changes:
                change(document)
