"""The likelihood of a power transform, from one scan.

The logarithms are binned on a grid that follows their range, and each cell keeps its count, mean
and variance. Grids double in step as the range grows, so they nest and merge. The likelihood then
runs on two weighted points per cell. If outliers have squeezed the other values into a few
cells, a second scan uses a finer grid.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.numerics import Array
from polars_fe.numerics.power import Curves, fit_curves
from polars_fe.numerics.weights import taken, weighed
from polars_fe.stats.base import (
    Batch,
    Learning,
    Statistic,
    Weights,
    ask,
    finite,
    finite_by_group,
    finite_weights,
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
    weights = Weights.HONOURED

    def summarize(self, batch: Batch) -> Grid:
        weights = finite_weights(batch.values[0], batch.group, batch)
        if self.groups:
            values, group = finite_by_group(batch.values[0], batch.group)
            logs, parts = self._logs(values), 2 * group + (values < 0)
            ends = range_by_group(logs, parts, 2 * self.groups)
            return _binned(parts, logs, weights, None, ends, self.cells)
        values = finite(floats(batch.values[0]))
        grids = []
        for start in range(0, len(values) or 1, CACHED_ROWS):
            rows = slice(start, start + CACHED_ROWS)
            block, own = values[rows], taken(weights, rows)
            negative = block < 0
            sides: list[Array | slice] = [slice(None)]
            if negative.any():
                sides = [np.flatnonzero(~negative), np.flatnonzero(negative)]
            for part, side in enumerate(sides):
                logs = self._logs(block[side])
                ends = Range(np.full(2, np.inf), np.full(2, -np.inf))
                ends.low[part], ends.high[part] = (
                    logs.min(initial=np.inf),
                    logs.max(initial=-np.inf),
                )
                grids.append(_binned(part, logs, taken(own, side), None, ends, self.cells))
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
    weighted = weighed(places, n)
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


def power_curves(
    x: ColumnNode,
    signed: bool,
    lmbda: float | None,
    scaled: bool,
    groups: int,
    number: ColumnNode | None = None,
) -> Learning[Curves]:
    """One entry for each group, or one for all rows if `groups` is 0."""
    grid = yield from ask(LogGrid(signed, groups), x, group=number)
    if not groups and not len(grid.n):
        raise no_values()
    curves, is_coarse = fit_curves(grid[:4], grid.ends, lmbda, scaled=scaled)
    if is_coarse and (cells := _FINE // (groups or 1)) > _COARSE:
        grid = yield from ask(LogGrid(signed, groups, cells), x, group=number)
        curves, _ = fit_curves(grid[:4], grid.ends, lmbda, scaled=scaled)
    return curves
