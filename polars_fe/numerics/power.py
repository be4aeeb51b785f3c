"""The most likely Box-Cox or Yeo-Johnson curves, for many groups at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from polars_fe.errors import FeatureError
from polars_fe.numerics import Array
from polars_fe.numerics.runs import runs_by_length


def nonzero(powers: Array) -> Array:
    """Powers to divide by: at one this small, the curve is the logarithm to the last digit."""
    return np.where(powers == 0, 2.0**-70, powers)


class Curves(NamedTuple):
    """One entry per group: λ, and the mean and spread of the curve around `centre`.

    `sign` is -1 where all values are negative. Logarithms within `snap` of the centre are the
    centre: NumPy's and Polars' may differ in the last digit, and a constant must give zero.
    """

    lmbda: Array
    sign: Array
    centre: Array
    snap: Array
    mean: Array
    std: Array


class _Curve:
    """Weighted logarithms, a column to a group, transformed and in units of `exp(log_unit)`.

    Those of negative values have a sign of -1, and take the power `2 - λ`.
    """

    def __init__(self, logs: Array, weights: Array, signs: Array, lmbda: Array) -> None:
        self.weights = weights
        self.powers = powers = nonzero(signs * (lmbda - (1 - signs)))
        self.exponents = exponents = powers * logs
        highest = exponents.max(0)
        self.log_unit = log_unit = np.where(highest < 200, 0, highest)
        self.raised = np.expm1(exponents)
        if log_unit.any():
            shrunk = np.exp(exponents - log_unit) - np.exp(-log_unit)
            self.raised = np.where(log_unit > 0, shrunk, self.raised)
        self.values = signs * self.raised / powers
        self.mean = self.average(self.values)
        gaps = self.values - self.mean
        size = np.abs(gaps).max(0).clip(1e-300)
        self.gaps = gaps * (1 / size)
        self.variance = self.average(self.gaps**2)
        self.size, self.std = size, size * np.sqrt(self.variance)

    def average(self, values: Array) -> Array:
        return np.asarray(np.einsum("ij,ij->j", self.weights, values))

    def growth(self) -> Array:
        """The derivative of `log(std)` by λ."""
        t, one = self.exponents, np.exp(-self.log_unit)
        rates = t * (self.raised + one) - self.raised
        # Near zero that difference cancels, and its series doesn't.
        is_small = np.abs(t) < 1e-3 * (one == 1)
        t = t[is_small]
        rates[is_small] = t * t * (1 / 2 + t * (1 / 3 + t * (1 / 8 + t / 30)))
        return self.average(self.gaps * rates / self.powers**2 / (self.size * self.variance))


def _best_lambda(points: list[Array], width: Array) -> Array:
    """The likelihood is concave: walk uphill in growing steps until it falls, then close in."""
    open_groups, found = np.arange(len(width)), np.ones(len(width))
    jacobian, unit = (points[0] * points[1] * points[2]).sum(0), 1 / width.clip(1e-100)

    def slope(lmbda: Array) -> Array:
        rise = jacobian - _Curve(points[0], points[1], points[2], lmbda).growth()
        return np.where(np.isfinite(rise), rise, 0)

    last, last_slope = old, old_slope = found.copy(), slope(found)
    new = 1 + np.copysign(unit, old_slope)
    for turn in range(100):
        new_slope = slope(new)
        crossed = new_slope * last_slope <= 0
        walks = ~crossed & (new_slope * old_slope > 0)
        # The Pegasus method: a secant in a bracket, whose stale end counts for less each time.
        shrunk = old_slope * last_slope / (last_slope + new_slope)
        old, old_slope = np.where(crossed | walks, [last, last_slope], [old, shrunk])
        secant = np.where(new_slope, new_slope * (old - new) / (new_slope - old_slope), 0)
        step = np.where(walks, (new - 1) * (turn < 59), secant)
        found[open_groups] = new + step
        is_open = np.abs(step) > 1e-9 * (unit + np.abs(new))
        if not is_open.any():
            break
        state = np.array([old, old_slope, new, new_slope, new + step, jacobian, unit])
        old, old_slope, last, last_slope, new, jacobian, unit = state[:, is_open]
        if not is_open.all():
            points, open_groups = [p.compress(is_open, 1) for p in points], open_groups[is_open]
    return found


@np.errstate(all="ignore")
def fit_curves(
    cells: tuple[Array, ...], ends: tuple[Array, Array], lmbda: float | None, *, scaled: bool
) -> tuple[Curves, bool]:
    """Each group's curve, and whether so much of one's variance lies in cells that they are coarse.

    A cell has a part, `2 * group + is_negative`, and the count, mean and sum of squares of its
    logarithms. `ends` has each part's least and greatest. See `with_overall` for what is left NaN.
    """
    part, n, middle, squares = cells
    low, high = (end.reshape(-1, 2).T for end in ends)
    mixed = (low[0] <= high[0]) & (low[1] <= high[1])
    varies = mixed | (low < high).any(0)
    sign, lowest = np.where((low[1] <= high[1]) & ~mixed, -1.0, 1.0), low.min(0)
    table = np.full((6, len(sign)), np.nan)
    table[1:5] = sign, lowest, np.where(varies, 0, 4 * np.spacing(np.abs(lowest))), 0 * sign
    curves, is_coarse = Curves(*table), False
    # A cell with any spread stands for two points, one standard deviation to each side.
    copies = varies[part >> 1] * (1 + (squares > 0))
    cell = np.arange(len(n)).repeat(copies)
    offsets = np.sqrt(squares / n)[cell]
    offsets[::2] *= -1
    lengths = np.bincount(part[cell] >> 1, minlength=len(sign))
    for groups, places in runs_by_length(lengths):
        # NumPy is quick along the axis that is adjacent in memory, if that is long.
        places = places.T.copy() if len(groups) > places.shape[1] else places.T
        own, offset, has_both = cell[places], offsets[places], mixed[groups]
        logs, weights = middle[own] + offset, n[own] / copies[own]
        weights /= weights.sum(0)
        # With one sign, working around the mean keeps the powers from overflowing.
        centre = np.where(has_both, 0, (weights * logs).sum(0))
        signs = 1.0 - 2 * (part[own] & 1)
        if lmbda is None:
            width = np.where(has_both, high[:, groups].max(0), np.ptp(logs, 0))
            best = _best_lambda([logs - centre, weights, signs], width)
        else:
            best = np.full(len(groups), float(lmbda))
        curve = _Curve(logs - centre, weights, signs, best)
        if not is_coarse and offset.any():
            inside = curve.values - _Curve(logs - centre - 2 * offset, weights, signs, best).values
            is_coarse = bool((curve.average((inside / (2 * curve.std)) ** 2) > 1e-4).any())
        if scaled and curve.log_unit.any():
            centre += np.where(has_both, 0, curve.log_unit / curve.powers[0])
            curve = _Curve(logs - centre, weights, signs, best)
            if curve.log_unit.max() > 709:
                worst = best[curve.log_unit.argmax()]
                raise FeatureError(
                    f"its powers overflow; scale it down or use a λ nearer 1, got {worst}"
                )
        curves.lmbda[groups], curves.centre[groups] = best, centre
        curves.mean[groups], std = np.exp(curve.log_unit) * [curve.mean, curve.std]
        curves.std[groups] = np.where(std > 0, std, 1)
    return curves, is_coarse


def with_overall(parts: list[Curves], lmbda: float | None) -> Curves:
    """The last group is all rows. One with no spread takes their λ and their spread."""
    table = np.hstack([np.array(part) for part in parts])
    curves = Curves(*table)
    is_flat, is_empty = np.isnan(curves.lmbda), np.isinf(curves.centre)
    curves.lmbda[is_flat] = (1 if lmbda is None else lmbda) if is_flat[-1] else curves.lmbda[-1]
    power = np.where(curves.sign > 0, curves.lmbda, 2 - curves.lmbda)
    shift = power * np.where(is_empty, 0, curves.centre)
    log_std = 0 if is_flat[-1] else np.log(curves.std[-1]) + shift[-1]
    curves.std[is_flat] = np.exp(np.clip(log_std - shift[is_flat], -700, 700))
    table[:, is_empty] = table[:, -1:]
    return curves
