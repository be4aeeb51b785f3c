"""Optimal one-dimensional k-means, on cells that are narrow both in rank and in value."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polars_fe import checks
from polars_fe.graph import ColumnNode
from polars_fe.numerics import Array
from polars_fe.numerics.kmeans import cluster_starts
from polars_fe.numerics.ranks import order_of, ordered
from polars_fe.numerics.runs import runs_by_length
from polars_fe.numerics.weights import run_sums, weighed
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
from polars_fe.stats.quantiles import quantiles

MOST_CLUSTERS = 256
_LEVELS = np.linspace(0, 1, 512)


class Contents(NamedTuple):
    """For each cell: its weight `n`, and the `excess`, the sum of distances from its start."""

    n: Array
    excess: Array
    low: Array
    high: Array


@dataclass(frozen=True, eq=False)
class CellContents(Statistic[Contents]):
    """Cells open at the rising `starts`. With groups, those are `group + value * i`."""

    starts: Array
    label = "k-means cells"
    weights = Weights.HONOURED

    def summarize(self, batch: Batch) -> Contents:
        if self.starts.dtype == complex:
            values, group = finite_by_group(batch.values[0], batch.group)
            keys = group + 1j * values
        else:
            keys = finite(floats(batch.values[0]))
        if (weights := finite_weights(batch.values[0], batch.group, batch)) is None:
            keys = ordered(keys)
        else:
            order = order_of(keys)
            keys, weights = keys[order], weights[order]
        values, starts = (
            (keys, self.starts) if batch.group is None else (keys.imag, self.starts.imag)
        )
        first = keys.searchsorted(self.starts)
        n = np.diff(first, append=len(keys))
        filled = n > 0
        first = first[filled]
        excess, low, high = (np.full(len(n), empty) for empty in (0.0, np.inf, -np.inf))
        low[filled], high[filled] = values[first], values[first + n[filled] - 1]
        excess[filled] = np.add.reduceat(weighed(values - starts.repeat(n), weights), first)
        return Contents(n if weights is None else run_sums(weights, n), excess, low, high)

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
