"""Flagging and filling the gaps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.data import Data
from polars_fe.core.learned import Learned, Params
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Rule, always, as_is, unchanged
from polars_fe.core.transform import transform
from polars_fe.errors import FeatureError
from polars_fe.numerics.ties import rounded
from polars_fe.stats.base import Learning, no_values
from polars_fe.stats.counts import as_category
from polars_fe.transforms.marks import check_plain, held_exactly


@transform
def is_missing(columns: Columns) -> Rule:
    """Write `{column}_missing`, which is true for null and NaN. In a pipeline the column stays.

    >>> pl.DataFrame({"x": [1.0, None, float("nan")]}).select(fe.is_missing("x"))
    shape: (3, 1)
    ┌───────────┐
    │ x_missing │
    │ ---       │
    │ bool      │
    ╞═══════════╡
    │ false     │
    │ true      │
    │ true      │
    └───────────┘
    """
    return Rule(
        lambda x, p: {f"{p.name}_missing": exprs.is_missing(x, p.dtype)},
        takes=as_is,
        gives=always(pl.Boolean),
        any_type=True,
        blocks=True,
        names=lambda names: [f"{names[0]}_missing"],
    )


@transform
def impute(
    columns: Columns,
    strategy: Literal["mean", "median", "mode", "constant"] = "median",
    *,
    value: Any = None,
) -> Rule:
    """Fill null and NaN with the column's mean, median or mode, or with a constant `value`.

    The mean and the median give floats. The mode keeps the column's type, and ties go to the
    first in sorted order. A constant keeps it too if it fits: else numbers become floats, and an
    `Enum` gains a category.

    >>> df = pl.DataFrame({"x": [1, 2, None], "city": ["Oslo", None, "Oslo"]})
    >>> df.select(fe.impute("x", "mean"), fe.impute("city", "mode"))
    shape: (3, 2)
    ┌─────┬──────┐
    │ x   ┆ city │
    │ --- ┆ ---  │
    │ f64 ┆ str  │
    ╞═════╪══════╡
    │ 1.0 ┆ Oslo │
    │ 2.0 ┆ Oslo │
    │ 1.5 ┆ Oslo │
    └─────┴──────┘
    """
    checks.one_of("strategy", strategy, ("mean", "median", "mode", "constant"))
    if strategy == "constant":
        checks.require(value is not None and value == value, "value", "be given, not NaN", value)
        check_plain("value", value)
        return _constant(value)
    checks.require(value is None, "value", 'go with the strategy "constant"', value)

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        if strategy != "mode":
            return _filled(x, p.dtype, p[strategy])
        modes = pl.Series(p.scalars["mode"])
        if not any(
            kind(modes.dtype) and kind(p.dtype) for kind in (exprs.is_text, exprs.is_number)
        ):
            checks.require(modes.dtype == p.dtype, "its input", f"be {modes.dtype}", p.dtype)
        held = modes.cast(p.dtype, strict=False)
        is_kept = held.cast(modes.dtype, strict=False).equals(modes)
        checks.require(is_kept, "its input", "have a type that holds the mode", p.dtype)
        return _filled(x, p.dtype, p.of(held))

    def learn(data: Data) -> Learning[Learned]:
        if strategy == "mean":
            return Learned(mean=(yield from data.moments()).mean)
        return Learned(median=(yield from data.quantiles([0.5])).values[:, 0])

    if strategy == "mode":
        return Rule(
            apply,
            _learn_mode,
            unchanged,
            takes=as_is,
            gives=lambda dtypes: dtypes[0],
            any_type=True,
        )
    return Rule(apply, learn, unchanged, blocks=True, monotone="fills")


def _filled(x: pl.Expr, dtype: pl.DataType, fill: pl.Expr) -> pl.Expr:
    return (x.fill_nan(fill) if dtype.is_float() else x).fill_null(fill)


def _learn_mode(data: Data) -> Learning[Learned]:
    checks.require(not data.x.dtype.is_nested(), "its input", "have a plain type", data.x.dtype)
    table = yield from data.counts(category=as_category(data.x))
    category = table["category"]
    table = table.filter(
        category.is_finite() if category.dtype.is_float() else category.is_not_null()
    )
    if table.is_empty():
        raise no_values()
    table = table.with_columns(n=rounded(table["n"].to_numpy()))
    best = table.sort(["group", "n"], descending=[False, True], maintain_order=True)
    best = best.filter(best["group"].is_first_distinct())
    # The last row is the overall mode, which groups with no values take.
    rows = pl.repeat(len(best) - 1, data.size, dtype=pl.Int64, eager=True)
    return Learned(mode=best["category"].gather(rows.scatter(best["group"], range(len(best)))))


def _constant(value: Any) -> Rule:
    def gives(dtypes: Sequence[pl.DataType]) -> pl.DataType:
        (dtype,) = dtypes
        if isinstance(dtype, pl.Null):
            return pl.Series([value]).dtype
        if isinstance(value, str) and isinstance(dtype, pl.Enum):
            return pl.Enum(list(dict.fromkeys([*dtype.categories, value])))
        if (isinstance(value, str) and exprs.is_text(dtype)) or held_exactly(
            value, dtype
        ) is not None:
            return dtype
        if exprs.is_number(dtype) and isinstance(value, int | float):
            return pl.Float64()
        raise FeatureError(f"`value` must suit its type, {dtype}, got {value!r}")

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        dtype = gives(p.dtypes)
        return _filled(x.cast(dtype), dtype, p.of(pl.Series([value]).cast(dtype)))

    return Rule(apply, invert=unchanged, takes=as_is, gives=gives, any_type=True, blocks=True)
