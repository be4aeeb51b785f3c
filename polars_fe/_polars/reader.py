"""An expression as a small typed tree, which no longer depends on Polars' JSON."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import polars as pl

from polars_fe._polars.trees import _tagged, _tree

# What goes before the name of a function, by the tag that groups it with others.
_NAMESPACES = {
    "Boolean": "",
    "Trigonometry": "",
    "Pow": "pow.",
    "StringExpr": "str.",
    "TemporalExpr": "dt.",
    "ListExpr": "list.",
    "ArrayExpr": "arr.",
    "StructExpr": "struct.",
}


class Tree(NamedTuple):
    """A node, called as in Polars but in snake case: `plus`, `is_nan`, `str.strip_chars`.

    The `detail` of a `column` is its name, of a `literal` its series, of a `cast` whether it is
    `Strict`, `NonStrict` or `Overflowing`, and of a function its options. `when` has a condition
    and two branches. All that reads no column is one literal. Any other kind of node has no `args`.
    """

    name: str
    dtype: pl.DataType
    args: tuple[Tree, ...] = ()
    detail: Any = None


def read_tree(expr: pl.Expr, schema: Mapping[str, pl.DataType]) -> Tree:
    empty = pl.LazyFrame(schema=schema)

    def read(expr: pl.Expr, node: Any) -> Tree:
        kind, content = _tagged(node)
        if kind == "Column":
            return Tree("column", schema[content], detail=content)
        name, children, detail = _parts(kind, content)
        inner = expr.meta.pop()[::-1] if children else []
        if kind == "Ternary":
            inner = [inner[2], inner[0], inner[1]]
        args = tuple(map(read, inner, children))
        if kind in ("Alias", "KeepName", "RenameAlias"):
            return args[0]
        if kind == "Literal" or (args and all(arg.name == "literal" for arg in args)):
            values = _literal(expr, content)
            return Tree("literal", values.dtype, detail=values)
        return Tree(name, empty.select(expr).collect_schema().dtypes()[0], args, detail)

    return read(expr, _tree(expr))


def _literal(expr: pl.Expr, content: Any) -> pl.Series:
    """The JSON form has no NaN or infinity, so only the commonest case skips the query."""
    match content:
        case {"Dyn": {"Float": float(number)}}:
            return pl.Series([number], dtype=pl.Float64)
    return pl.select(expr.alias("")).to_series()


def _parts(kind: str, content: Any) -> tuple[str, list[Any], Any]:
    match kind:
        case "Alias":
            return kind, content[:1], None
        case "KeepName":
            return kind, [content], None
        case "RenameAlias":
            return kind, [content["expr"]], None
        case "Cast":
            return "cast", [content["expr"]], content["options"]
        case "Ternary":
            return "when", [content[part] for part in ("predicate", "truthy", "falsy")], None
        case "BinaryExpr":
            return _snake(content["op"]), [content["left"], content["right"]], None
        case "Function":
            name, detail = _tagged(content["function"])
            if (namespace := _NAMESPACES.get(name)) is not None:
                name, detail = _tagged(detail)
            return (namespace or "") + _snake(name), content["input"], detail
    return {"Eval": "list.eval"}.get(kind, _snake(kind)), [], None


@cache
def _snake(name: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", name).lower()
