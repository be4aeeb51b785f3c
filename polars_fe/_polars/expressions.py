"""Making expressions, and asking Polars about them."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from io import StringIO
from typing import Any

import polars as pl


class DeferredExpr(pl.Expr):
    """An expression that isn't built until Polars first looks at it."""

    def _build(self) -> pl.Expr:
        raise NotImplementedError

    @cached_property
    def _pyexpr(self) -> Any:  # type: ignore[override]
        return self._build()._pyexpr


def at_plan_time(
    exprs: Sequence[pl.Expr], build: Callable[[list[tuple[pl.Expr, pl.DataType]]], pl.Expr]
) -> pl.Expr:
    """Let `build` replace the expressions once their types are known."""
    return pl.pipe_with_dtype(exprs, build)


def is_row_wise(expr: pl.Expr, schema: Mapping[str, pl.DataType]) -> bool:
    if not expr.meta.is_row_separable(schema=schema):
        return False
    return expr.meta.is_length_preserving(schema=schema) or (
        is_scalar(expr, schema) and not expr.meta.root_names()
    )


def seems_row_wise(expr: pl.Expr) -> bool | None:
    """`is_row_wise` of an expression free of selectors; None where Polars needs types to tell."""
    try:
        return is_row_wise(expr, dict.fromkeys(expr.meta.root_names(), pl.Unknown()))
    except pl.exceptions.PolarsError:
        return None


def is_scalar(expr: pl.Expr, schema: Mapping[str, pl.DataType]) -> bool:
    return expr.meta.is_scalar(schema=schema)


def off_the_streaming_engine(expr: pl.Expr) -> pl.Expr:
    """The same values, from one in-memory node that all such expressions of a query share.

    The streaming engine gives each callback a node of its own, and plans those in quadratic time.
    """
    return expr.over(pl.lit(0))


def bin_index(x: pl.Expr, edges: pl.Series, *, right_closed: bool = False) -> pl.Expr:
    return x.bin_intervals(edges, labels=False, right_closed=right_closed)


def is_pattern(name: str) -> bool:
    """Whether `pl.col` would read the name as a pattern."""
    return name == "*" or (name.startswith("^") and name.endswith("$"))


def column(name: str) -> pl.Expr:
    """The column of exactly this name."""
    if is_pattern(name):
        return pl.Expr.deserialize(StringIO(json.dumps({"Column": name})), format="json")
    return pl.col(name)


def scalar_literal(one: pl.Series) -> pl.Expr:
    """The only value of a series; `pl.lit` would go through a Python object, and lose its type."""
    return pl.Expr._from_pyexpr(pl._plr.lit(one._s, False, True))
