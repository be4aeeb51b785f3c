"""The likelihood of a power transform, from one scan.

The logarithms are binned on a grid that follows their range, and each cell keeps its count, mean
and variance. Grids double in step as the range grows, so they nest and merge. The likelihood then
runs on two weighted points per cell. If outliers have squeezed the other values into a few
cells, a second scan uses a finer grid.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from polars_fe.errors import FeatureError
from polars_fe.graph import Value
from polars_fe.stats.base import (
    Array,
    Batch,
    Learning,
    Statistic,
    ask,
    finite,
    finite_by_group,
    floats,
    no_values,
)
from polars_fe.stats.moments import CACHED_ROWS, Extremes, Range, range_by_group

_COARSE = 4096
# The cells of a second scan, for all groups together.
_FINE = 1 << 20


class Grid(NamedTuple):
    """Cells of logarithms. A `part` is one sign of one group: `2 * group + is_negative`."""

    part: Array
    n: Array
    mean: Array
    squares: Array
    ends: Range


@dataclass(frozen=True)
class LogGrid(Statistic[Grid]):
    """Bins `log1p|x|` for each sign if `signed` (Yeo-Johnson), else `log x` (Box-Cox)."""

    signed: bool
    groups: int = 0
    cells: int = _COARSE
    label = "power likelihood"
    splits = True

    def summarize(self, batch: Batch) -> Grid:
        if self.groups:
            values, group = finite_by_group(*batch.columns)
            logs, parts = self._logs(values), 2 * group + (values < 0)
            ends = range_by_group(logs, parts, 2 * self.groups)
            return _binned(parts, logs, None, None, ends, self.cells)
        values = finite(floats(batch.columns[0]))
        grids = []
        for start in range(0, len(values) or 1, CACHED_ROWS):
            block = values[start : start + CACHED_ROWS]
            negative = block < 0
            sides = (
                [block.compress(~negative), block.compress(negative)] if negative.any() else [block]
            )
            for part, logs in enumerate(map(self._logs, sides)):
                ends = Range(np.full(2, np.inf), np.full(2, -np.inf))
                ends.low[part], ends.high[part] = (
                    logs.min(initial=np.inf),
                    logs.max(initial=-np.inf),
                )
                grids.append(_binned(part, logs, None, None, ends, self.cells))
        return grids[0] if len(grids) == 1 else _joined(grids, self.cells)

    def _logs(self, values: Array) -> Array:
        if not self.signed and (lowest := values.min(initial=1)) <= 0:
            raise FeatureError(
                f"Box-Cox needs values above zero; use `yeo_johnson` for this column, got {lowest}"
            )
        logs: Array = np.log1p(np.abs(values)) if self.signed else np.log(values)
        return logs

    def merge(self, left: Grid, right: Grid) -> Grid:
        return _joined([left, right], self.cells)


def _joined(grids: list[Grid], cells: int) -> Grid:
    ends = grids[0].ends
    for grid in grids[1:]:
        ends = Extremes().merge(ends, grid.ends)
    part, n, mean, squares = (np.concatenate([grid[i] for grid in grids]) for i in range(4))
    return _binned(part, mean, n, squares, ends, cells)


def _binned(
    part: Array | int, logs: Array, n: Array | None, squares: Array | None, ends: Range, cells: int
) -> Grid:
    width = np.maximum(ends.high - ends.low, np.maximum(np.abs(ends.low) * 1e-12, 1e-290))
    step = np.ldexp(1.0, np.frexp(width / cells)[1])
    first = np.floor(ends.low / step)
    places = logs * (1 / step)[part]
    floors = np.floor(places)
    places -= floors
    floors -= (first - np.arange(len(first)) * (cells + 2))[part]
    keys = floors.astype(np.intp)
    used = None
    if len(first) * cells > max(len(keys), 2 * _COARSE):
        used, keys = np.unique(keys, return_inverse=True)
    weighted = places if n is None else places * n
    count, total = np.bincount(keys, n), np.bincount(keys, weighted)
    filled = np.flatnonzero(count)
    count, total = count[filled], total[filled]
    spread = np.maximum(np.bincount(keys, weighted * places)[filled] - total * total / count, 0)
    owner, cell = np.divmod(filled if used is None else used[filled], cells + 2)
    spread = spread * step[owner] ** 2
    if squares is not None:
        spread += np.bincount(keys, squares)[filled]
    mean = (first[owner] + cell + total / count) * step[owner]
    return Grid(owner, count, np.clip(mean, ends.low[owner], ends.high[owner]), spread, ends)


def nonzero(powers: Array) -> Array:
    """Powers to divide by: at one this small, the curve is the logarithm to the last digit."""
    return np.where(powers == 0, 2.0**-70, powers)


class Likelihood:
    """The profile likelihood of one group, whose negative values take the power `2 - λ`."""

    def __init__(self, grid: Grid, group: int) -> None:
        start, stop = grid.part.searchsorted([2 * group, 2 * group + 2])
        n, mean = grid.n[start:stop], grid.mean[start:stop]
        reach = np.sqrt(grid.squares[start:stop] / n)
        self.logs = np.concatenate([mean - reach, mean + reach])
        self.weights = np.tile(n / (2 * n.sum()), 2)
        self.negative = np.tile(grid.part[start:stop] % 2 == 1, 2)
        low, high = (end[2 * group : 2 * group + 2] for end in grid.ends)
        self.is_empty = not len(n)
        self.mixed = bool((low <= high).all())
        self.is_constant = not self.mixed and not (low < high).any()
        self.sign = -1 if self.negative.all() and not self.is_empty else 1
        # With one sign, working around the mean keeps the powers from overflowing.
        self.centre = 0.0 if self.mixed else float(self.weights @ self.logs)
        if self.is_constant:
            self.centre = float(low.min())
        self.width = float(np.ptp(self.logs) if not self.mixed and len(n) else high.max())

    def curve(self, lmbda: float) -> tuple[Array, float]:
        """The transformed points around the centre, as `values * exp(log_unit)`."""
        gaps = self.logs - self.centre
        signs = np.where(self.negative, -1.0, 1.0)
        powers = nonzero(np.where(self.negative, 2 - lmbda, lmbda))
        exponents = powers * gaps
        log_unit = float(exponents.max())
        if log_unit < 200:
            return signs * np.expm1(exponents) / powers, 0.0
        return signs * (np.exp(exponents - log_unit) - math.exp(-log_unit)) / powers, log_unit

    def moments(self, lmbda: float) -> tuple[float, float, float]:
        """The mean and the standard deviation of the curve, and the log of their unit."""
        values, log_unit = self.curve(lmbda)
        mean = float(self.weights @ values)
        size = float(np.abs(values - mean).max()) or 1.0
        return mean, size * math.sqrt(self.weights @ ((values - mean) / size) ** 2), log_unit

    def finite_moments(self, lmbda: float) -> tuple[float, float]:
        """The mean and the standard deviation. It moves the centre if they would overflow."""
        mean, std, log_unit = self.moments(lmbda)
        if log_unit and not self.mixed:
            self.centre += log_unit / (lmbda if self.sign > 0 else 2 - lmbda)
            mean, std, log_unit = self.moments(lmbda)
        if log_unit > 709:
            raise FeatureError(
                f"its powers overflow; scale it down or use a λ nearer 1, got {lmbda}"
            )
        return mean * math.exp(log_unit), std * math.exp(log_unit) or 1.0

    def is_coarse(self, lmbda: float | None) -> bool:
        """Whether so much of the curve's variance lies inside cells that their shape matters."""
        if self.is_constant:
            return False
        lmbda = self.best_lambda if lmbda is None else lmbda
        lower, upper = np.split(self.curve(lmbda)[0] / (self.moments(lmbda)[1] or 1.0), 2)
        return bool(self.weights[: len(lower)] @ (upper - lower) ** 2 / 2 > 1e-4)

    @cached_property
    def best_lambda(self) -> float:
        from scipy.optimize import brentq

        jacobian = float(self.weights @ np.where(self.negative, -self.logs, self.logs))
        jacobian = jacobian if self.mixed else 0.0
        unit = 1 / max(self.width, 1e-100)

        def slope(lmbda: float) -> float:
            step = 1e-4 * max(unit, abs(lmbda - 1) * 1e-3)
            (_, under, under_unit), (_, over, over_unit) = map(
                self.moments, (lmbda - step, lmbda + step)
            )
            return jacobian - (math.log(over / under) + over_unit - under_unit) / (2 * step)

        # The likelihood is concave: walk uphill in growing steps until it falls.
        near, direction = 1.0, math.copysign(unit, slope(1.0))
        for doubling in range(60):
            far = 1 + direction * 2**doubling
            if slope(far) * direction <= 0:
                return float(brentq(slope, near, far, xtol=1e-11 * unit, rtol=1e-11))
            near = far
        return near


def likelihoods(
    x: Value, signed: bool, lmbda: float | None, groups: int, *number: Value
) -> Learning[list[Likelihood]]:
    """One for each group, or one for all rows if `groups` is 0."""
    grid = yield from ask(LogGrid(signed, groups), x, *number)
    found = [Likelihood(grid, group) for group in range(groups or 1)]
    cells = _FINE // len(found)
    if cells > _COARSE and any(each.is_coarse(lmbda) for each in found):
        grid = yield from ask(LogGrid(signed, groups, cells), x, *number)
        return [Likelihood(grid, group) for group in range(len(found))]
    return found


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


def fit_curves(groups: list[Likelihood], lmbda: float | None, *, scaled: bool) -> Curves:
    """The last group is all rows. One with no spread takes their λ and their spread."""
    if groups[-1].is_empty:
        raise no_values()
    rows: list[tuple[float, ...]] = []
    overall_lambda, overall_log_std = 1.0 if lmbda is None else lmbda, 0.0
    for group in reversed(groups):
        if group.is_empty:
            rows.append(rows[0])
            continue
        own = overall_lambda if group.is_constant or lmbda is not None else group.best_lambda
        power = own if group.sign > 0 else 2 - own
        if group.is_constant:
            snap, mean = 4 * math.ulp(group.centre), 0.0
            std = math.exp(min(max(overall_log_std - power * group.centre, -700), 700))
        else:
            snap, (mean, std) = 0.0, group.finite_moments(own) if scaled else (0.0, 1.0)
            if not rows:
                overall_lambda, overall_log_std = own, math.log(std) + power * group.centre
        rows.append((own, group.sign, group.centre, snap, mean, std))
    return Curves(*np.array(rows[::-1], float).T.copy())
