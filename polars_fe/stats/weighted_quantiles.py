"""Exact weighted quantiles in bounded memory.

A scan weighs the values at some edges and between them, and holds those in the watched cells. Edges
and values that were all held are *points* of known weight; any other cell is a lump. A level is
settled when it falls on points. Otherwise the sample tells where in its lump to watch, and may
cut it into finer cells. Chance affects only the number of scans, never the result.

With groups, a key is the complex number `group + value * i`. Each group opens with an edge at minus
infinity, so no cell spans two.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from polars_fe.graph import ColumnNode
from polars_fe.numerics import Array
from polars_fe.numerics.ranks import (
    BRACKET_ERRORS,
    covered,
    distinct,
    grouped_keys,
    interpolate,
    order_of,
)
from polars_fe.numerics.weights import RunningWeight, condensed, run_sums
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
)
from polars_fe.stats.held import Held

# A held value and its weight, with the work of sorting them, take the memory of this many numbers.
_COST_OF_A_PAIR = 4
# Every batch is searched for each edge.
_FINE_CELLS = 1 << 14
# Up to this many edges, comparing with each beats sorting.
_FEW_EDGES = 48
# From this many values for each level, it pays to sort only those near the levels.
_CONDENSED_PER_LEVEL, _MOST_CONDENSED_LEVELS = 2000, 200
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")

# Those of `Quantiles`.
Fields = tuple[Array, Array, Array, Array]


class CellWeights(NamedTuple):
    """`rows` and `weight` have an entry for each edge, and after it one for the cell that follows.

    If one batch was all the data, the search is over, and `answer` has its result.
    """

    rows: Array
    weight: Array
    held: Held
    cells: WeightedCells
    answer: Fields | None = None


@dataclass(frozen=True, eq=False)
class WeightedCells(Statistic[CellWeights]):
    """Cell `i` lies strictly between edges `i` and `i + 1`."""

    edges: Array
    watched: Array
    groups: int
    levels: Array
    shrink: bool
    sought: int = 0
    label = "weighted quantiles"
    holds_values = True
    weights = Weights.HONOURED

    @classmethod
    def whole(cls, groups: int, levels: Array, shrink: bool) -> WeightedCells:
        lowest = np.full(groups or 1, -np.inf)
        edges = grouped_keys(np.arange(groups), lowest) if groups else lowest
        return cls(edges, np.ones(len(edges), bool), groups, levels, shrink)

    def summarize(self, batch: Batch) -> CellWeights:
        (series,) = batch.values
        weights = finite_weights(series, batch.group, batch)
        assert weights is not None
        if self.groups:
            keys = grouped_keys(*finite_by_group(series, batch.group)[::-1])
        else:
            keys = finite(floats(series))
        if batch.room is None:
            # The search ends here, as this runs on a thread of its own.
            none = np.zeros(0)
            return CellWeights(none, none, Held.of(none, 0, 0), self, self.of_all(keys, weights))
        if len(self.edges) > 1:
            order = self._order_by_cell(keys)
            keys, weights = keys[order], weights[order]
        bounds = np.column_stack([keys.searchsorted(self.edges, side) for side in _SIDES]).ravel()
        rows = np.diff(bounds, append=len(keys))
        weight = run_sums(weights, rows)
        wanted = np.column_stack([np.zeros_like(self.watched), self.watched]).ravel().repeat(rows)
        pairs = np.empty(np.count_nonzero(wanted), [("key", keys.dtype), ("weight", float)])
        pairs["key"], pairs["weight"] = keys[wanted], weights[wanted]
        held = Held.of(pairs, batch.room // _COST_OF_A_PAIR, self.sought)
        return CellWeights(rows, weight, held, self)

    def _order_by_cell(self, keys: Array) -> Array:
        """Enough of an order to search for the edges in. NumPy sorts bytes by radix."""
        if self.groups or len(self.edges) > _FEW_EDGES:
            return order_of(keys)
        slots = np.zeros(len(keys), np.uint8)
        for edge in self.edges[1:]:
            slots += (keys >= edge).view(np.uint8)
            slots += (keys > edge).view(np.uint8)
        return np.argsort(slots, kind="stable")

    def of_all(self, keys: Array, weights: Array) -> Fields:
        """The quantiles, when all the values are at hand."""
        rows, levels = len(keys), len(self.levels)
        if not self.groups and levels <= min(rows // _CONDENSED_PER_LEVEL, _MOST_CONDENSED_LEVELS):
            keys, weights = condensed(keys, weights, self.levels)
            order, n = order_of(keys), _stand_for(np.array([rows]), weights.sum(keepdims=True))
            running = RunningWeight(weights[order], np.array([len(keys)]))
            return _table(n, keys[order[running.places_around(self.levels[None])]])
        order = order_of(keys)
        sizes = np.diff((keys := keys[order]).searchsorted(self.edges), append=rows)
        return of_sorted(keys, weights[order], sizes, self.levels, self.shrink)

    def merge(self, left: CellWeights, right: CellWeights) -> CellWeights:
        held = left.held.merged(right.held)
        return CellWeights(left.rows + right.rows, left.weight + right.weight, held, left.cells)


def of_sorted(keys: Array, weights: Array, sizes: Array, levels: Array, shrink: bool) -> Fields:
    """The quantiles of sorted runs of keys, which have these sizes."""
    n = _stand_for(sizes, run_sums(weights, sizes))
    running = RunningWeight(weights, sizes[n > 0])
    return _table(n, keys[running.places_around(_levels_for(n[n > 0], levels, shrink))])


def _stand_for(rows: Array, weight: Array) -> Array:
    """How many values some rows stand for: their weight, but no fewer than they are."""
    return np.asarray(np.maximum(rows, np.rint(weight.clip(max=2.0**62)).astype(np.int64)))


def _levels_for(n: Array, levels: Array, shrink: bool) -> Array:
    """A row for each count. With `shrink`, one below the number of levels gets that many."""
    last = n[:, None] - 1
    few = np.minimum(np.arange(len(levels)) / np.maximum(last, 1), 1)
    return np.where(shrink & (last < len(levels)), few, levels)


def _table(n: Array, found: Array) -> Fields:
    """`found` is shaped `[under or over, group with values, level]`."""
    under, over = found.imag if found.dtype == complex else found
    table = np.full((3, len(n), under.shape[1]), np.nan)
    table[:, n > 0] = interpolate(under, over, np.array(0.5)), under, over
    table += 0.0
    return n, table[0], table[1], table[2]


def settle(scanned: CellWeights, x: ColumnNode, group: ColumnNode | None) -> Learning[Fields]:
    """Scan on from a first scan, until every level falls on points."""
    if scanned.answer is not None:
        return scanned.answer
    if scanned.held.stride == 1:
        keys, weights = (
            np.concatenate([p[name] for p in scanned.held.parts]) for name in ("key", "weight")
        )
        return scanned.cells.of_all(keys, weights)
    n = _stand_for(scanned.rows[1::2], scanned.weight[1::2])
    shape = 2, np.count_nonzero(n), len(scanned.cells.levels)
    found, is_open = np.empty(shape, scanned.cells.edges.dtype), np.ones(shape, bool)
    while True:
        search = _Search(scanned, n)
        found[is_open] = search.keys[search.places[is_open]]
        is_open &= search.is_lump[search.places]
        if not is_open.any():
            return _table(n, found)
        cells = search.next_cells(is_open)
        # One scan's values are freed before the next.
        del search, scanned
        scanned = yield from ask(cells, x, group=group)


class _Search:
    """The points and lumps of one scan in their order, and those on which the levels fall."""

    def __init__(self, scanned: CellWeights, n: Array) -> None:
        self.scanned = scanned
        cells, rows, held = scanned.cells, scanned.rows, scanned.held
        pairs = np.concatenate(held.parts)
        self.sample = pairs[order_of(pairs["key"])]
        is_known = np.zeros(len(rows), bool)
        is_known[1::2] = cells.watched & (held.stride == 1)
        # For each point or lump, its entry in the summary.
        self.slots = np.arange(len(rows)).repeat(np.where(is_known, rows, rows > 0))
        self.keys, weights = cells.edges[self.slots // 2], scanned.weight[self.slots]
        is_held = is_known[self.slots]
        if held.stride == 1:
            self.keys[is_held], weights[is_held] = self.sample["key"], self.sample["weight"]
        self.is_lump = (self.slots % 2 == 1) & ~is_held
        groups = self.keys.real.astype(np.intp) if cells.groups else np.zeros_like(self.slots)
        self.running = RunningWeight(weights, np.bincount(groups, minlength=len(n))[n > 0])
        self.levels = _levels_for(n[n > 0], cells.levels, cells.shrink)
        self.places = self.running.places_around(self.levels)

    def next_cells(self, is_open: Array) -> WeightedCells:
        cells, held = self.scanned.cells, self.scanned.held
        slots = self.slots[self.places[is_open]]
        bounds = np.append(cells.edges, complex(cells.groups, -np.inf) if cells.groups else np.inf)
        low, high = bounds[slots // 2], bounds[slots // 2 + 1]
        known = [cells.edges[np.isinf(cells.edges)], low, high]
        if self.scanned.rows[distinct(slots)].sum() > held.room and len(self.sample):
            keys = self.sample["key"]
            start, stop = keys.searchsorted(low, "right"), keys.searchsorted(high)
            inside = keys[covered(start, stop, len(keys))]
            shares = self.running.share_within(self.places, self.levels)[is_open]
            first, last = _brackets(self.sample["weight"], start, stop, shares)
            low = np.where(first >= start, keys.take(first, mode="clip"), low)
            high = np.where(last < stop, keys.take(last, mode="clip"), high)
            within = covered(np.maximum(first, start), np.minimum(last, stop), len(keys))
            # Finer cells make sure of progress, if brackets won't fit or have failed before.
            if cells.sought or within.sum() * held.stride > held.room // 2:
                known.append(inside[:: len(inside) // max(_FINE_CELLS, 16 * len(slots)) + 1])
        edges = distinct(*known, low, high)
        watched = covered(edges.searchsorted(low), edges.searchsorted(high), len(edges))
        return replace(cells, edges=edges, watched=watched, sought=len(slots))


def _brackets(weights: Array, start: Array, stop: Array, shares: Array) -> tuple[Array, Array]:
    """Places in runs of a sample that very likely surround a share of the weight of each."""
    weights = weights / weights.max()
    running, squares = (np.append(0, np.cumsum(each)) for each in (weights, weights**2))
    centre = running[start] + shares * (running[stop] - running[start])
    middle = running.searchsorted(centre).clip(start, stop)
    below, above = squares[middle] - squares[start], squares[stop] - squares[middle]
    reach = BRACKET_ERRORS * np.sqrt(below * (1 - shares) ** 2 + above * shares**2)
    first, last = running.searchsorted(centre - reach) - 3, running.searchsorted(centre + reach) + 2
    return np.minimum(first, stop - 1), np.maximum(last, start)
