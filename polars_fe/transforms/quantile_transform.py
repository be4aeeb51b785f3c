"""Mapping a column through its own distribution function."""

from __future__ import annotations

import functools
import math
from typing import Literal

import numpy as np
import polars as pl

from polars_fe import checks
from polars_fe.core.data import Data
from polars_fe.core.learned import Learned, Params
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Rule
from polars_fe.core.transform import transform
from polars_fe.stats.base import Learning
from polars_fe.stats.quantiles import Quantiles

MOST_QUANTILES = 1_000_000
# Normal output stops at this probability in each tail, as in scikit-learn: about ±5.2.
_TAIL = 1e-7
# The shift that makes the series in `_normal_quantile` converge fastest.
_SHIFT = 12.0


@transform
def quantile_transform(
    columns: Columns, output: Literal["uniform", "normal"] = "uniform", *, n_quantiles: int = 1000
) -> Rule:
    """Replace each value by its level among exact quantiles, or by that level's normal score.

    Levels are interpolated between `n_quantiles` quantiles, and tied values take the middle of
    theirs. The extremes, and new values beyond them, give 0 and 1, or about ±5.2.

    >>> pl.DataFrame({"x": [1, 20, 300]}).select(fe.quantile_transform("x"))
    shape: (3, 1)
    ┌─────┐
    │ x   │
    │ --- │
    │ f64 │
    ╞═════╡
    │ 0.0 │
    │ 0.5 │
    │ 1.0 │
    └─────┘
    """
    checks.one_of("output", output, ("uniform", "normal"))
    checks.count("n_quantiles", n_quantiles, 2, MOST_QUANTILES)

    def learn(data: Data) -> Learning[Learned]:
        yield from data.learn_groups()
        checks.table_cells(data.size * n_quantiles, "the groups and `n_quantiles`")
        return _knots((yield from data.quantiles(np.linspace(0, 1, n_quantiles), shrink=True)))

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        x = p.compute_once(x.clip(p["_low"], p["_beyond"]))
        row = p.compute_once(_row(x, "quantile", p))
        gap = p.compute_once(x - p.at("quantile", row))
        level = p.at("_last", row) + gap * p.at("_slope", row)
        if not p.table["level"].equals(p.table["_last"]):
            level = pl.when(gap == 0).then(p.at("level", row)).otherwise(level)
        return level.clip(0.0, 1.0) if output == "uniform" else _normal_quantile(level, p)

    def invert(y: pl.Expr, p: Params) -> pl.Expr:
        if output == "normal":
            tail = (y.abs() * math.sqrt(0.5)).erfc() * 0.5
            tail = p.compute_once(pl.when(tail < _TAIL * 1.001).then(0.0).otherwise(tail))
            y = pl.when(y > 0).then(1.0 - tail).otherwise(tail)
        level = p.compute_once(y.clip(0.0, 1.0))
        row = p.compute_once(_row(level, "_first", p))
        past = level - p.at("_last", row)
        return p.at("quantile", row) + pl.when(past > 0).then(past / p.at("_slope", row)).otherwise(
            0
        )

    return Rule(apply, learn, invert)


def _row(x: pl.Expr, name: str, p: Params) -> pl.Expr:
    """The last row of each value's group whose `name` it has reached."""
    passed = p.edges_passed(x, name) - 1
    return passed + p.first_row if p.groups else passed


def _knots(learned: Quantiles) -> Learned:
    """A row for each distinct quantile, with its first and last level and the slope after it."""
    n, values = learned.n.copy(), np.maximum.accumulate(learned.values, axis=1)
    # A group with no spread takes the overall quantiles.
    flat = values[:, 0] == values[:, -1]
    n[flat], values[flat] = n[-1], values[-1]
    is_new = np.ones(values.shape, bool)
    is_new[:, 1:] = values[:, 1:] > values[:, :-1]
    group, place = np.nonzero(is_new)
    quantile, steps = values[is_new], np.clip(n - 1, 1, values.shape[1] - 1)[group]
    is_lowest = place == 0
    is_highest = np.roll(is_lowest, -1)
    first = place / steps
    last = np.where(is_highest, 1.0, (np.roll(place, -1) - 1) / steps)
    with np.errstate(all="ignore"):
        slope = np.where(is_highest, 0.0, 1 / steps / (np.roll(quantile, -1) - quantile))
    table = {
        "group": group.astype(np.uint32),
        "quantile": quantile,
        "level": np.select([is_lowest, is_highest], [0.0, 1.0], (first + last) / 2),
        "_first": first,
        "_last": last,
        "_slope": np.nan_to_num(slope),
    }
    beyond = np.nextafter(values[:, -1], np.finfo(float).max)
    return Learned(pl.DataFrame(table), _low=values[:, 0].copy(), _beyond=beyond)


def _normal_quantile(level: pl.Expr, p: Params) -> pl.Expr:
    """The inverse of the normal distribution function, which Polars lacks, to within 1e-9.

    Divided by `2 * level - 1`, it is a smooth function of `log(4 * level * (1 - level))`.
    """
    middle, coefficients = _series()
    level = p.compute_once(level.clip(_TAIL, 1 - _TAIL))
    t = p.compute_once(1.0 / ((_SHIFT - math.log(4)) - (level * (1.0 - level)).log()) - middle)
    total = pl.lit(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * t + coefficient
    return total * (level - 0.5)


@functools.cache
def _series() -> tuple[float, list[float]]:
    """The middle of the range of `t`, and the Chebyshev interpolant in powers of `t - middle`."""
    from scipy.special import ndtri

    ends = 1 / (_SHIFT - np.log([4 * _TAIL * (1 - _TAIL), 1]))
    middle, half = float(ends.mean()), float(np.ptp(ends) / 2)

    nodes = np.polynomial.chebyshev.chebpts1(19)
    log_product = _SHIFT - 1 / (middle + half * nodes)
    reach = np.sqrt(-np.expm1(log_product))
    ratios = -2 * ndtri(np.exp(log_product) / (2 + 2 * reach)) / reach
    powers = np.linalg.solve(np.vander(nodes, increasing=True), ratios)
    return middle, [float(c / half**degree) for degree, c in enumerate(powers)]
