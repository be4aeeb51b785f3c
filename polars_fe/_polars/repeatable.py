"""Users' expressions whose values would change in another process, or with another Polars."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from polars_fe.errors import FeatureError

_SUSPECT = re.compile(r'Physical"|"Hash"|"Categorical":\{"To"|"seed":null|"Mode"')
_CODES = (
    "each process numbers the values of a `Categorical` anew, so the result would change; use "
    "`fe.ordinal`, or cast the column to an `Enum`"
)
_HASH = (
    "Polars' `hash` changes between its versions, and so would the result; use `fe.ordinal` or "
    "`fe.frequency_encode`, or hash the column before the pipeline"
)
_CHANCE = "it draws random numbers, so the result would change; give it a `seed=`"
_TIES = "`mode` lists ties in any order, so the result would change; pass `maintain_order=True`"


def check_repeatable(
    expr: pl.Expr, schema: Mapping[str, pl.DataType], *, across_versions: bool
) -> None:
    """Raise unless another process would compute the same values from the expression."""
    try:
        text = expr.meta.serialize(format="json")
    except pl.exceptions.PolarsError:
        return  # It can't leave this process at all, as whatever writes it will say.
    if not _SUSPECT.search(text):
        return
    inputs = pl.LazyFrame(schema=schema)
    for node in _nodes(json.loads(text)):
        match node:
            case {"function": {"Hash": _}} if across_versions:
                raise FeatureError(_HASH)
            case {"function": "ToPhysical" | {"Hash": _} | {"Categorical": "Physical"} as function}:
                dtypes = _types_of(node["input"][0], inputs, text)
                # A hash reads the text of a plain `Categorical`, but the codes of a nested one.
                read = [each for each in dtypes if each.is_nested() or "Hash" not in function]
                if any(map(_holds_categorical, read)):
                    raise FeatureError(_CODES)
            case {"Categorical": {"To": [{"Literal": {"Categorical": _}}, *_]}}:
                raise FeatureError(_CODES)
            case {"Rank": {"options": {"method": method}}} if method != "Random":
                node.clear()  # Its seed is unused.
            case {"Mode": {"maintain_order": False}}:
                raise FeatureError(_TIES)
            case {"seed": None}:
                raise FeatureError(_CHANCE)


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict):
            yield node
            waiting += node.values()
        elif isinstance(node, list):
            waiting += node


def _types_of(node: Any, inputs: pl.LazyFrame, whole: str) -> list[pl.DataType]:
    """The type of a branch, or else all the types that it might take its own from."""
    try:
        expr = pl.Expr.deserialize(io.StringIO(json.dumps(node)), format="json")
        return inputs.select(expr).collect_schema().dtypes()
    except pl.exceptions.PolarsError:
        # An element or a field has no type outside its list or struct.
        made = [pl.List(pl.Categorical)] if '"Categorical":{"name"' in whole else []
        return [*made, *inputs.collect_schema().dtypes()]


def _holds_categorical(dtype: Any) -> bool:
    if isinstance(dtype, pl.Struct):
        return any(_holds_categorical(field.dtype) for field in dtype.fields)
    if isinstance(dtype, pl.Map):
        return _holds_categorical(dtype.key) or _holds_categorical(dtype.value)
    if isinstance(dtype, pl.List | pl.Array):
        return _holds_categorical(dtype.inner)
    return isinstance(dtype, pl.Categorical)
