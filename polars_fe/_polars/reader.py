"""An expression as a small typed tree, which no longer depends on Polars' JSON."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping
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
_COMPARISONS = {"eq", "not_eq", "eq_validity", "not_eq_validity", "lt", "lt_eq", "gt", "gt_eq"}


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


class Reader:
    """Asks Polars for the type of each shape of expression only once, since formulas repeat."""

    def __init__(self) -> None:
        self._types: dict[Hashable, pl.DataType] = {}
        self._literals: dict[str, pl.Series] = {}

    def read(self, expr: pl.Expr, schema: Mapping[str, pl.DataType]) -> Tree:
        return self._read(expr, _tree(expr), schema)[0]

    def _read(
        self, expr: pl.Expr, node: Any, schema: Mapping[str, pl.DataType]
    ) -> tuple[Tree, Hashable]:
        """Also gives its shape: all that the type of a larger expression can depend on."""
        kind, content = _tagged(node)
        if kind == "Column":
            dtype = schema[content]
            shape: Hashable = object() if vars(dtype) else type(dtype)
            return Tree("column", dtype, detail=content), shape
        if kind == "Literal":
            values, shape = self._literal(expr, content)
            return Tree("literal", values.dtype, detail=values), shape
        name, children, detail = _parts(kind, content)
        inner = expr.meta.pop()[::-1] if children else []
        if kind == "Ternary":
            inner = [inner[2], inner[0], inner[1]]
        parts = [self._read(*pair, schema) for pair in zip(inner, children, strict=True)]
        if kind in ("Alias", "KeepName", "RenameAlias"):
            return parts[0]
        args = tuple(tree for tree, _ in parts)
        if args and all(arg.name == "literal" for arg in args):
            values = _evaluated(expr)
            return Tree("literal", values.dtype, detail=values), object()
        if name in _COMPARISONS and not any(arg.dtype.is_nested() for arg in args):
            return Tree(name, pl.Boolean(), args), pl.Boolean
        options = repr(content["dtype"] if kind == "Cast" else detail) if args else object()
        key = name, options, *(shape for _, shape in parts)
        if key not in self._types:
            query = pl.LazyFrame(schema=schema).select(expr)
            self._types[key] = query.collect_schema().dtypes()[0]
        return Tree(name, self._types[key], args, detail), key

    def _literal(self, expr: pl.Expr, content: Any) -> tuple[pl.Series, Hashable]:
        """The JSON form has no NaN or infinity, so only plain cases skip the query."""
        match content:
            case {"Dyn": {"Float": float(number)}}:
                return pl.Series([number], dtype=pl.Float64), float
            case {"Dyn": dict(plain)} | {"Scalar": dict(plain)} if all(
                isinstance(value, int | str) for value in plain.values()
            ):
                if (text := repr(content)) not in self._literals:
                    self._literals[text] = _evaluated(expr)
                return self._literals[text], text
        return _evaluated(expr), object()


def _evaluated(expr: pl.Expr) -> pl.Series:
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
