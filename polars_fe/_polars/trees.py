"""What the JSON form of a user's expression says about it."""

import json
from typing import Any, NamedTuple

import polars as pl

_SET_OPERATIONS = ("Union", "Intersect", "ExclusiveOr", "Difference")
_OPERATORS = "Plus Minus Multiply TrueDivide FloorDivide Modulus Eq NotEq Lt LtEq Gt GtEq And Or"
_ARITHMETIC_FUNCTIONS = """
    Abs Negate Sign Log Log1p Exp Pow Trigonometry Clip Round Floor Ceil FillNull Coalesce
    SumHorizontal MeanHorizontal MinHorizontal MaxHorizontal
"""
_ARITHMETIC_TESTS = "IsNull IsNotNull IsBetween Not AllHorizontal AnyHorizontal"


class Selector(NamedTuple):
    """How a column or a selector picks its columns."""

    # The names that it asks for, and those together with the names that it leaves out.
    named: set[str]
    mentioned: set[str]
    # "Column", "ByName", "ByDType", "ByIndex", "Matches", "Wildcard" or "Empty".
    ways: set[str]


def read_selector(selection: pl.Expr) -> Selector:
    return _selector(_tree(selection))


def output_name(expr: pl.Expr) -> str:
    """Also of a struct's field, and of a list's element, which Polars leaves open."""
    if (name := expr.meta.output_name(raise_if_undetermined=False)) is not None:
        return name
    while inputs := expr.meta.pop():
        expr = inputs[-1]
    kind, content = _tagged(_tree(expr))
    return content[0] if kind == "Field" else ""


def _tree(expr: pl.Expr) -> Any:
    return json.loads(expr.meta.serialize(format="json"))


def _tagged(node: Any) -> tuple[str, Any]:
    return next(iter(node.items())) if isinstance(node, dict) else (node, None)


def _selector(tree: Any) -> Selector:
    kind, content = _tagged(tree)
    if kind == "Selector":
        return _selector(content)
    if kind in _SET_OPERATIONS:
        left, right = map(_selector, content)
        named = left.named if kind == "Difference" else left.named | right.named
        return Selector(named, left.mentioned | right.mentioned, left.ways | right.ways)
    names = {content} if kind == "Column" else set(content["names"] if kind == "ByName" else ())
    return Selector(names, names, {kind})


def is_arithmetic(expr: pl.Expr) -> bool:
    """Whether it means the same on floats as on integers, unlike a cast to text or a look-up."""
    try:
        return _is_arithmetic(_tree(expr))
    except (pl.exceptions.PolarsError, RecursionError):
        return False


def _is_arithmetic(node: Any) -> bool:
    match node:
        case {"Column": _} | {"Literal": _}:
            return True
        case {"Alias": [inner, _]}:
            return _is_arithmetic(inner)
        case {"Cast": {"expr": inner, "dtype": {"Literal": "Float64" | "Float32"}}}:
            return _is_arithmetic(inner)
        case {"Ternary": branches}:
            return all(map(_is_arithmetic, branches.values()))
        case {"BinaryExpr": {"left": left, "op": operator, "right": right}}:
            # On floats, the logical operators fail to resolve, which the caller finds out.
            known = operator in _OPERATORS.split()
            return known and _is_arithmetic(left) and _is_arithmetic(right)
        case {"Function": {"input": inputs, "function": function}}:
            name, detail = _tagged(function)
            names = _ARITHMETIC_TESTS if name == "Boolean" else _ARITHMETIC_FUNCTIONS
            name = _tagged(detail)[0] if name == "Boolean" else name
            return name in names.split() and all(map(_is_arithmetic, inputs))
    return False
