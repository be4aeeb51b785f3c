"""The file around a document: its format, version and checksum, and writing it atomically."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import secrets
import shutil
import stat
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from polars_fe import checks, limits
from polars_fe._polars.saved_expressions import too_deep
from polars_fe.errors import FeatureError, LimitError, blaming
from polars_fe.json_shapes import a
from polars_fe.model.state import State
from polars_fe.pause import collector_paused
from polars_fe.storage.document import from_document, to_document
from polars_fe.storage.migrations import migrate

FORMAT = "polars_fe"
VERSION = 2
_BEFORE_BODY, _AFTER_BODY = b',\n"pipeline": ', b"}\n"
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.S)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


def save(state: State, path: str | os.PathLike[str]) -> None:
    """Write the file, once its bytes are known to load back."""
    with blaming("save"):
        checks.require(isinstance(path, str | os.PathLike), "path", "be a path", path)
        data = encode(to_document(state))
        _decode(data)
    _replace(Path(path), data)


def load(path: str | os.PathLike[str]) -> State:
    """Read a file. Every fault in its content raises a `FeatureError` that names it."""
    with blaming("load"):
        checks.require(isinstance(path, str | os.PathLike), "path", "be a path", path)
    with blaming(f"load, file {os.fspath(path)!r}"):
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise FeatureError("it isn't a regular file")
        _check_size(status.st_size)
        return _decode(Path(path).read_bytes())


def encode(document: dict[str, Any]) -> bytes:
    """The bytes of the file that holds a document."""
    body = _canonical(document)
    head = {"format": FORMAT, "version": VERSION, "checksum": _checksum(body)}
    return b"".join([json.dumps(head)[:-1].encode(), _BEFORE_BODY, body, _AFTER_BODY])


def _canonical(document: Any) -> bytes:
    return json.dumps(document, allow_nan=False, sort_keys=True, separators=(",", ":")).encode()


def _checksum(body: bytes) -> str:
    return "sha256:" + hashlib.sha256(body).hexdigest()


def _is_intact(data: bytes, document: Any, checksum: Any) -> bool:
    # A file that no tool has reformatted holds the canonical text, which is slow to make again.
    if checksum == _checksum(data.partition(_BEFORE_BODY)[2].removesuffix(_AFTER_BODY)):
        return True
    try:
        return bool(checksum == _checksum(_canonical(document)))
    except ValueError:  # A number too large for a float.
        return False


@collector_paused()
def _decode(data: bytes) -> State:
    content = _parse(data)
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise FeatureError("it is JSON, but not a pipeline that `save` wrote")
    version = content.get("version")
    if type(version) is int and version > VERSION:
        raise FeatureError(
            f"this polars_fe reads format {VERSION}; upgrade it to read format {version}"
        )
    document = content.get("pipeline")
    is_known = type(version) is int and version >= 1
    if not is_known or not _is_intact(data, document, content.get("checksum")):
        raise FeatureError(
            "it was edited or damaged after it was saved, so its checksum or version is wrong; "
            "restore it, or fit and save again"
        )
    try:
        migrate(a(dict, document), a(int, version))
        return from_document(document)
    except FeatureError:
        raise
    # With a right checksum, a file may still ask a formula to work on values that no fit gives.
    except (Exception, pl.exceptions.PanicException) as error:
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise FeatureError(f"it doesn't describe a valid pipeline ({cause})") from error


def _parse(data: bytes) -> Any:
    _check_size(len(data))
    try:
        text = data.decode("utf-8-sig")
        _check_nesting(data)
        return json.loads(text, parse_constant=_not_json)
    except LimitError:
        raise
    except ValueError as error:
        is_ours = FORMAT.encode() in data[:40]
        cause = "it is cut short or damaged" if is_ours else "it isn't a pipeline that `save` wrote"
        raise FeatureError(f"{cause}, as it isn't valid JSON ({error})") from None


def _not_json(constant: str) -> None:
    raise ValueError(f"it has the constant {constant}")


def _check_size(size: int) -> None:
    if size > limits.FILE_BYTES:
        raise LimitError(
            f"a file holds at most {limits.FILE_BYTES:,} bytes; learn fewer categories or groups, "
            f"or raise `polars_fe.limits.FILE_BYTES`, got {size:,}"
        )


def _check_nesting(data: bytes) -> None:
    """Measure the depth without recursion, which is what a deep file would exhaust."""
    brackets = np.frombuffer(_STRING.sub(b"", data).translate(None, _NOT_BRACKETS), np.uint8)
    steps = np.where(np.isin(brackets, list(b"[{")), np.int8(1), np.int8(-1))
    if steps.cumsum(dtype=np.int32).max(initial=0) > limits.FILE_NESTING:
        raise too_deep()


def _replace(path: Path, data: bytes) -> None:
    """Readers see the old file or the new one, and never a part."""
    path = Path(os.path.realpath(path))
    if path.exists() and not path.is_file():
        raise FeatureError(f"save: `path` must name a regular file, got {str(path)!r}")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"save: there is no folder {str(path.parent)!r}")
    partial = path.with_name(f".{path.name[:50]}.{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(path, partial)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)
