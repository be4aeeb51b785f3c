"""Optimal one-dimensional k-means, on cells that are narrow both in rank and in value."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polars_fe import checks
from polars_fe.graph import ColumnNode
from polars_fe.numerics import Array
from polars_fe.numerics.kmeans import cluster_starts
from polars_fe.numerics.ranks import ordered
from polars_fe.numerics.runs import runs_by_length
from polars_fe.stats.base import (
    Batch,
    Learning,
    Statistic,
    ask,
    finite,
    finite_by_group,
    floats,
    no_values,
)
from polars_fe.stats.quantiles import quantiles

MOST_CLUSTERS = 256
_LEVELS = np.linspace(0, 1, 512)


class Contents(NamedTuple):
    """One entry per cell. `excess` is the sum of the distances from the cell's start."""

    n: Array
    excess: Array
    low: Array
    high: Array


@dataclass(frozen=True, eq=False)
class CellContents(Statistic[Contents]):
    """Cells open at the rising `starts`. With groups, those are `group + value * i`."""

    starts: Array
    label = "k-means cells"

    def summarize(self, batch: Batch) -> Contents:
        if self.starts.dtype == complex:
            values, group = finite_by_group(batch.values[0], batch.group)
            keys = ordered(group + 1j * values)
            values, starts = keys.imag, self.starts.imag
        else:
            values = keys = ordered(finite(floats(batch.values[0])))
            starts = self.starts
        first = keys.searchsorted(self.starts)
        n = np.diff(first, append=len(keys))
        filled = n > 0
        first = first[filled]
        excess, low, high = (np.full(len(n), empty) for empty in (0.0, np.inf, -np.inf))
        low[filled], high[filled] = values[first], values[first + n[filled] - 1]
        excess[filled] = np.add.reduceat(values - starts.repeat(n), first)
        return Contents(n, excess, low, high)

    def merge(self, left: Contents, right: Contents) -> Contents:
        low, high = np.minimum(left.low, right.low), np.maximum(left.high, right.high)
        return Contents(left.n + right.n, left.excess + right.excess, low, high)


def cluster_edges(
    x: ColumnNode, clusters: int, right_closed: bool, groups: int, number: ColumnNode | None = None
) -> Learning[Array]:
    """A row of inner edges for each group, padded with NaN if it has too few values."""
    checks.table_cells(2 * groups * len(_LEVELS), "the groups and their k-means cells")
    ranked = yield from quantiles(x, _LEVELS, number, groups, shrink=True)
    edges = np.full((groups or 1, clusters - 1), np.nan)
    present = np.flatnonzero(ranked.n)
    if not len(present):
        if groups:
            return edges
        raise no_values()
    values = ranked.under[present]
    even = values[:, :1] * (1 - _LEVELS) + values[:, -1:] * _LEVELS
    starts = np.hstack([values, np.clip(even, values[:, :1], values[:, -1:])])
    keys = np.unique(present[:, None] + 1j * starts if groups else starts)
    cells = yield from ask(CellContents(keys), x, group=number)
    filled = np.flatnonzero(cells.n)
    keys, cells = keys[filled], Contents(*(field[filled] for field in cells))
    means = np.clip((keys.imag if groups else keys) + cells.excess / cells.n, cells.low, cells.high)
    lengths = np.bincount(keys.real.astype(int)) if groups else np.array([len(keys)])
    for group, own in runs_by_length(lengths):
        n, mean = cells.n[own], means[own]
        firsts = cluster_starts(n.astype(float), mean, clusters)
        flat = (firsts + np.arange(0, n.size, n.shape[1])[:, None]).ravel()
        shares = n.ravel() / np.add.reduceat(n.ravel(), flat).repeat(np.diff(flat, append=n.size))
        halves = np.add.reduceat(shares * mean.ravel(), flat).reshape(firsts.shape) / 2
        # Midway between centres, but inside the gap between clusters, so that none is emptied.
        cuts = own[:, :1] + firsts[:, 1:]
        under, over = cells.high[cuts - 1], cells.low[cuts]
        gap = (
            (under, np.nextafter(over, under))
            if right_closed
            else (np.nextafter(under, over), over)
        )
        edges[group, : cuts.shape[1]] = np.clip(halves[:, :-1] + halves[:, 1:], *gap)
    return edges
