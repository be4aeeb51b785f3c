"""Scalers. A column with no spread is divided by one."""

from __future__ import annotations

import numpy as np
import polars as pl

from polars_fe import checks
from polars_fe.core.data import Data, as_divisor
from polars_fe.core.learned import Learned, Params
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Rule
from polars_fe.core.transform import transform
from polars_fe.stats.base import Learning


def _scaled(x: pl.Expr, p: Params, centre: str) -> pl.Expr:
    return p.divide(x - p[centre], p.scalars["scale"])


def _unscaled(y: pl.Expr, p: Params, centre: str) -> pl.Expr:
    return y * p["scale"] + p[centre]


@transform
def min_max(columns: Columns, *, feature_range: tuple[float, float] = (0, 1)) -> Rule:
    """Map the smallest and the largest value to the ends of `feature_range`.

    >>> pl.DataFrame({"x": [10, 15, 30]}).select(fe.min_max("x"))["x"].to_list()
    [0.0, 0.25, 1.0]
    """
    checks.rising_pair("feature_range", feature_range)
    start, width = float(feature_range[0]), float(feature_range[1] - feature_range[0])

    def learn(data: Data) -> Learning[Learned]:
        low, high = yield from data.extremes()
        return Learned(min=low, max=high, scale=as_divisor(high - low))

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        share = _scaled(x, p, "min")
        return share if (start, width) == (0, 1) else share * width + start

    return Rule(
        apply,
        learn,
        lambda y, p: _unscaled((y - start) / width, p, "min"),
        blocks=True,
        monotone="rises",
    )


@transform
def standardize(columns: Columns) -> Rule:
    """Subtract the mean, and divide by the population standard deviation.

    >>> df = pl.DataFrame({"store": ["a", "a", "b", "b"], "x": [1, 3, 10, 30]})
    >>> df.select(fe.standardize("x").over("store"))["x"].to_list()
    [-1.0, 1.0, -1.0, 1.0]
    """

    def learn(data: Data) -> Learning[Learned]:
        spread = yield from data.moments()
        return Learned(mean=spread.mean, scale=as_divisor(spread.std))

    return Rule(
        lambda x, p: _scaled(x, p, "mean"),
        learn,
        lambda y, p: _unscaled(y, p, "mean"),
        blocks=True,
        monotone="rises",
    )


@transform
def robust_scale(columns: Columns, *, quantiles: tuple[float, float] = (0.25, 0.75)) -> Rule:
    """Subtract the median, and divide by the distance between two quantiles.

    >>> pl.DataFrame({"x": [1, 2, 3, 4, 103]}).select(fe.robust_scale("x"))["x"].to_list()
    [-1.0, -0.5, 0.0, 0.5, 50.0]
    """
    checks.rising_pair("quantiles", quantiles, 0, 1)

    def learn(data: Data) -> Learning[Learned]:
        median, low, high = (yield from data.quantiles([0.5, *quantiles])).values.swapaxes(0, 1)
        return Learned(median=median, scale=as_divisor(high - low))

    return Rule(
        lambda x, p: _scaled(x, p, "median"),
        learn,
        lambda y, p: _unscaled(y, p, "median"),
        blocks=True,
        monotone="rises",
    )


@transform
def max_abs(columns: Columns) -> Rule:
    """Divide by the largest absolute value, which keeps zeros and signs.

    >>> pl.DataFrame({"x": [-8, 0, 2]}).select(fe.max_abs("x"))["x"].to_list()
    [-1.0, 0.0, 0.25]
    """

    def learn(data: Data) -> Learning[Learned]:
        low, high = yield from data.extremes()
        return Learned(scale=as_divisor(np.maximum(-low, high)))

    return Rule(
        lambda x, p: p.divide(x, p.scalars["scale"]),
        learn,
        lambda y, p: y * p["scale"],
        blocks=True,
        monotone="rises",
    )


@transform
def normalize(columns: Columns, norm: str = "l2") -> Rule:
    """Scale each row to a norm of one: `l1`, `l2` or `max`.

    The norm skips missing and infinite values, and a row of zeros stays as it is. Inline, Polars
    computes the norm again for each column; on many columns, the fitted form is much faster.

    >>> pl.DataFrame({"a": [3, 0], "b": [4, 0]}).select(fe.normalize(["a", "b"])).rows()
    [(0.6, 0.8), (0.0, 0.0)]
    """
    checks.one_of("norm", norm, ("l1", "l2", "max"))

    def apply(xs: list[pl.Expr], p: Params) -> list[tuple[str, pl.Expr]]:
        if norm == "l2":
            length = _length(xs, p)
        else:
            sizes = [pl.when(x.is_finite()).then(x.abs()).otherwise(0.0) for x in xs]
            length = pl.sum_horizontal(sizes) if norm == "l1" else pl.max_horizontal(sizes)
        length = p.compute_once(length)
        divisor = p.compute_once(pl.when(length > 0).then(length).otherwise(1.0))
        return [(name, x / divisor) for name, x in zip(p.names, xs, strict=True)]

    return Rule(apply, joint=True)


def _length(xs: list[pl.Expr], p: Params) -> pl.Expr:
    """Rows with NaN or infinities, or whose squares overflow or vanish, are measured again."""
    squares = p.compute_once(pl.sum_horizontal(x * x for x in xs))
    is_plain = squares.is_between(1e-280, 1e280)

    def in_units(unit: float) -> pl.Expr:
        finite = (pl.when(x.is_finite()).then((x * (1 / unit)) ** 2) for x in xs)
        return pl.sum_horizontal(finite).sqrt() * unit

    length = p.compute_once(pl.when(is_plain).then(squares.sqrt()).otherwise(in_units(1.0)))
    far = pl.when(length > 1).then(in_units(2.0**600)).otherwise(in_units(2.0**-600))
    return pl.when(length.is_between(1e-140, 1e140)).then(length).otherwise(far)
