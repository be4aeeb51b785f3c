"""Users' own expressions, in Polars' JSON form, checked before Polars reads them."""

from __future__ import annotations

import base64
import io
import json
import re
import secrets
import struct
from collections.abc import Callable
from typing import Any

import polars as pl

from polars_fe import limits
from polars_fe._polars.allowed_nodes import NODES
from polars_fe.errors import FeatureError, LimitError
from polars_fe.json_shapes import a, expect, read_float, write_float

# Polars' JSON has no NaN or infinity, and its parser may round a float's last digit. Its binary
# form is exact, so float literals are read from there, and are written back there.
_FLOAT_NODES = ("Float", "Float32", "Float64")
_BINARY_FLOAT = re.compile(
    rb"(\x81(?:\xa5Float|\xa7Float64)\xcb)(.{8})|(\x81\xa7Float32\xca)(.{4})", re.S
)
# Where Polars expects the bytes of an Arrow stream.
_ARROW_KEYS = ("Series", "List", "Array", "Breaks", "strings", "categories")
_ARROW_START = [255] * 4
_MOST_NUMBERS = 16
# Polars reads JSON only 128 levels deep, which a sum of 64 columns exceeds.
_DEEPEST_BRANCH = 64
_CALLBACK_START = "PLPYFN"
_FIELD = re.compile(r"[a-z][a-z0-9_]*")


def write_expression(expr: pl.Expr) -> dict[str, Any]:
    try:
        tree = json.loads(expr.meta.serialize(format="json"))
    except RecursionError:
        raise too_deep() from None
    except pl.exceptions.PolarsError as error:
        raise _refused("code that Polars can't write") from error
    floats = iter([_float_of(match) for match in _BINARY_FLOAT.finditer(expr.meta.serialize())])

    def packed(key: str, node: Any) -> Any:
        if key in _FLOAT_NODES and not isinstance(node, dict | list | str):
            return write_float(next(floats))
        if isinstance(node, list) and node[:4] == _ARROW_START and key != "Binary":
            return {"arrow": base64.b64encode(bytes(node)).decode()}
        return node

    return {"polars": pl.__version__, "tree": _walk(tree, packed)}


def read_expression(written: Any) -> pl.Expr:
    floats: list[float] = []

    def unpacked(key: str, node: Any) -> Any:
        if key in _FLOAT_NODES:
            floats.append(read_float(node))
            return float(len(floats) - 1)
        if isinstance(node, dict) and "arrow" in node:
            return _checked_arrow(base64.b64decode(a(str, node["arrow"]), validate=True))
        _refuse_raw_bytes(key, node)
        return node

    def restored(match: re.Match[bytes]) -> bytes:
        number = floats[int(_float_of(match))]
        return (match[1] or match[3]) + struct.pack(">d" if match[1] else ">f", number)

    tree = _walk(written["tree"], unpacked)
    try:
        binary, count = _BINARY_FLOAT.subn(restored, _binary_form(tree))
        expect(count == len(floats), f"{len(floats)} float literals", count)
        return pl.Expr.deserialize(io.BytesIO(binary))
    except pl.exceptions.PolarsError as error:
        raise FeatureError(
            f"Polars {pl.__version__} can't read this expression; install the version that wrote "
            f"it, or fit again, got one from Polars {a(str, written['polars'])}"
        ) from error


def _binary_form(tree: Any) -> bytes:
    """Polars' binary form of a checked tree. Deep branches are read apart, and spliced in."""
    branches: dict[str, Any] = {}

    def cut(node: Any, depth: int) -> Any:
        if isinstance(node, list):
            return [cut(inner, depth + 1) for inner in node]
        if not isinstance(node, dict):
            return node
        if depth > _DEEPEST_BRANCH and _is_branch(node):
            name = secrets.token_hex(16)
            branches[name] = node
            return {"Column": name}
        return {key: cut(inner, depth + 1) for key, inner in node.items()}

    text = json.dumps(cut(tree, 0), default=list)
    binary = pl.Expr.deserialize(io.StringIO(text), format="json").meta.serialize()
    for name, branch in branches.items():
        stand_in = pl.col(name).meta.serialize()
        expect(binary.count(stand_in) == 1, "an expression", branch)
        binary = binary.replace(stand_in, _binary_form(branch))
    return binary


def _is_branch(node: dict[str, Any]) -> bool:
    match node:
        case {"BinaryExpr": {"left": _}} | {"Ternary": _} | {"Function": _} | {"Cast": _}:
            return True
    return False


def _float_of(match: re.Match[bytes]) -> float:
    (number,) = struct.unpack(">d", match[2]) if match[1] else struct.unpack(">f", match[4])
    return float(number)


def _walk(node: Any, change: Callable[[str, Any], Any], key: str = "", depth: int = 0) -> Any:
    """A copy of the tree with `change` applied, unless it has a node that isn't allowed."""
    if depth > limits.FILE_NESTING:
        raise too_deep()
    node = change(key, node)
    if isinstance(node, dict):
        for name in node:
            if name not in NODES and not _FIELD.fullmatch(name):
                raise _refused(f"the node {name[:80]!r}")
        return {name: _walk(inner, change, name, depth + 1) for name, inner in node.items()}
    if isinstance(node, list):
        if node[:6] == list(_CALLBACK_START.encode()):
            raise _refused("a pickle")
        return [_walk(inner, change, "", depth + 1) for inner in node]
    if isinstance(node, str) and node.startswith(_CALLBACK_START):
        raise _refused("a pickle")
    return node


def _refuse_raw_bytes(key: str, node: Any) -> None:
    """Polars also takes bytes as text or as a list of numbers, which would skip their check."""
    if key in _ARROW_KEYS:
        first = node[0] if isinstance(node, list) and node else node
        is_type_name = isinstance(first, str) and first.isalnum()
        expect(isinstance(first, dict) or is_type_name, "a type or Arrow data", node)
    elif key == "Enum":
        a(dict, node)
    elif key != "Binary" and isinstance(node, list) and len(node) > _MOST_NUMBERS:
        expect(type(node[0]) is not int, "no raw bytes", node)


def _checked_arrow(data: bytes) -> bytes:
    """The stream as pyarrow writes it after a full validation: Polars trusts what it is given."""
    import pyarrow as pa

    # An extension type may name a class to rebuild, or hold addresses in memory.
    expect(b"ARROW:extension" not in data, "Arrow data of a plain type", "an extension type")
    table = pa.ipc.open_stream(data).read_all()
    expect(table.num_columns == 1, "one column of Arrow data", table.num_columns)
    _check_size(max(table.num_rows, table.get_total_buffer_size()))
    table.validate(full=True)

    def written(sink: Any) -> Any:
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return sink

    # A buffer that many fields share was counted once, but is written for each.
    _check_size(written(pa.MockOutputStream()).size())
    return bytes(written(io.BytesIO()).getvalue())


def _check_size(size: int) -> None:
    if size > limits.FILE_BYTES:
        raise LimitError(f"a literal takes more than {limits.FILE_BYTES:,} bytes")


def _refused(what: str) -> FeatureError:
    return FeatureError(
        "a file holds only native row-wise expressions, with no Python callback or plugin; write "
        f"it with Polars' own functions, or keep the pipeline with `pickle`, got {what}"
    )


def too_deep() -> LimitError:
    return LimitError(
        f"a file nests at most {limits.FILE_NESTING} levels deep; split a long expression into "
        "steps, or use `pl.sum_horizontal`"
    )
