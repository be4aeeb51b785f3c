"""Clipping to learned bounds."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import polars as pl

from polars_fe import checks
from polars_fe.core.data import Data, or_overall
from polars_fe.core.learned import Learned, Params
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Rule, unchanged
from polars_fe.core.transform import transform
from polars_fe.numerics import Array
from polars_fe.stats.base import Learning


def _clipper(bounds: Callable[[Data], Learning[tuple[Array, Array]]]) -> Rule:
    def learn(data: Data) -> Learning[Learned]:
        low, high = yield from bounds(data)
        # Bounds that coincide would turn the column into a constant.
        apart = low < high
        return Learned(lower=np.where(apart, low, -np.inf), upper=np.where(apart, high, np.inf))

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        return p.clip(x, p.scalars["lower"], p.scalars["upper"])

    return Rule(apply, learn, unchanged, blocks=True, monotone="clips")


@transform
def winsorize(columns: Columns, *, lower: float = 0.01, upper: float = 0.99) -> Rule:
    """Clip to the `lower` and `upper` quantiles. If those are equal, nothing is clipped.

    >>> pl.DataFrame({"x": [1, 2, 3, 4, 90]}).select(fe.winsorize("x", lower=0, upper=0.75))
    shape: (5, 1)
    ┌─────┐
    │ x   │
    │ --- │
    │ f64 │
    ╞═════╡
    │ 1.0 │
    │ 2.0 │
    │ 3.0 │
    │ 4.0 │
    │ 4.0 │
    └─────┘
    """
    checks.number("lower", lower, 0, 1)
    checks.number("upper", upper, 0, 1)
    checks.require(lower < upper, "upper", f"be above `lower`, which is {lower}", upper)

    def bounds(data: Data) -> Learning[tuple[Array, Array]]:
        low, high = (yield from data.quantiles([lower, upper])).values.swapaxes(0, 1)
        borrowed = np.where(low < high, 0.0, high[-1] / 2 - low[-1] / 2)
        return low - borrowed, high + borrowed

    return _clipper(bounds)


@transform
def clip_iqr(columns: Columns, *, factor: float = 1.5) -> Rule:
    """Clip to `factor` interquartile ranges beyond the quartiles: Tukey's fences.

    If the quartiles are equal, as in a column that is mostly zero, nothing is clipped.

    >>> pl.DataFrame({"x": [1, 2, 3, 4, 90]}).select(fe.clip_iqr("x"))
    shape: (5, 1)
    ┌─────┐
    │ x   │
    │ --- │
    │ f64 │
    ╞═════╡
    │ 1.0 │
    │ 2.0 │
    │ 3.0 │
    │ 4.0 │
    │ 7.0 │
    └─────┘
    """
    checks.number("factor", factor, 0)

    def bounds(data: Data) -> Learning[tuple[Array, Array]]:
        low, high = (yield from data.quantiles([0.25, 0.75])).values.swapaxes(0, 1)
        reach = factor * or_overall(high - low)
        return low - reach, high + reach

    return _clipper(bounds)


@transform
def clip_std(columns: Columns, *, factor: float = 3) -> Rule:
    """Clip to `factor` population standard deviations around the mean.

    >>> pl.DataFrame({"x": [0, 0, 0, 0, 10]}).select(fe.clip_std("x", factor=1))
    shape: (5, 1)
    ┌─────┐
    │ x   │
    │ --- │
    │ f64 │
    ╞═════╡
    │ 0.0 │
    │ 0.0 │
    │ 0.0 │
    │ 0.0 │
    │ 6.0 │
    └─────┘
    """
    checks.positive("factor", factor)

    def bounds(data: Data) -> Learning[tuple[Array, Array]]:
        spread = yield from data.moments()
        reach = factor * or_overall(spread.std)
        return spread.mean - reach, spread.mean + reach

    return _clipper(bounds)
