"""Exact quantiles in bounded memory.

A scan counts the values below and at some edges, and samples those in the watched cells between
them. A rank is settled when it falls on an edge, or in a cell whose values were all kept. The
first scan has one cell, so data that fits the budget needs no other. Otherwise the sample places
the next edges around each open rank; a presample of the source can place the first ones.
Chance affects only the number of scans, never the result.

With groups, a value is the complex number `group + value * i`. NumPy orders those by group and
then by value, so all groups are searched at once, by rank in that order.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.graph import ColumnNode
from polars_fe.numerics import Array
from polars_fe.numerics.ranks import (
    are_tied,
    brackets,
    cells_around,
    covered,
    distinct,
    grouped_keys,
    interpolate,
    ordered,
    ranks_around,
    thinned,
)
from polars_fe.stats.base import (
    Batch,
    Learning,
    Statistic,
    Weights,
    ask,
    finite,
    finite_by_group,
    floats,
)
from polars_fe.stats.held import Held
from polars_fe.stats.ranks import Sieve, finite_numbers, select, select_finite
from polars_fe.stats.weighted_quantiles import CellWeights, WeightedCells, settle

# Sorting beats more passes than this.
_MOST_PASSES = 26
_NONE_SKIPPED = np.zeros(2, int)


class CellCounts(NamedTuple):
    """The `sizes` of the groups, and how many values lie below and up to each edge.

    The values in watched cells are `held`.
    """

    sizes: Array
    below: Array
    up_to: Array
    held: Held
    cells: Cells
    # The values at all the ranks, if one batch was all the data.
    answer: Array | None = None


@dataclass(frozen=True, eq=False)
class Cells(Statistic[CellCounts]):
    """Cell `i` lies strictly between edges `i - 1` and `i`. A bracket is a run of watched cells."""

    edges: Array
    watched: Array
    groups: int
    ranks_sought: int
    # Set on the first scan, whose ranks aren't known yet.
    levels: Array | None = None
    shrink: bool = False
    # Set once it is aimed, if the watched cells are expected to fit in the room.
    fits: bool = False
    # Which edges a sample showed to be frequent values.
    tied: Array | None = None
    label = "quantiles"
    holds_values = True
    weights = Weights.HONOURED

    @classmethod
    def whole(cls, levels: Array, groups: int = 0, shrink: bool = False) -> Cells:
        """One watched cell for all values."""
        return cls(
            np.zeros(0, complex if groups else float), np.ones(1, bool), groups, 0, levels, shrink
        )

    def is_unaimed(self, most_levels: int) -> bool:
        return self.levels is not None and len(self.levels) <= most_levels

    def for_weights(self) -> WeightedCells:
        assert self.levels is not None
        return WeightedCells.whole(self.groups, self.levels, self.shrink)

    def wants_presample(self) -> bool:
        return self.levels is not None and not self.groups

    def aimed(self, presample: pl.Series, rows: int, room: int) -> Cells:
        assert self.levels is not None
        values = finite(floats(presample))
        sample = thinned(values, self.levels, room / max(rows, 1))
        stride = rows * len(values) // max(len(presample) * len(sample), 1)
        if len(sample) < 64 or stride < 2:
            return self
        none, size = np.zeros(0, int), len(sample) * stride
        held = Held([sample], size, stride, room, room)
        guess = CellCounts(np.array([size]), none, none, held, self)
        return RankSearch(guess, distinct((self.levels * (size - 1)).astype(int))).next_cells()

    def summarize(self, batch: Batch) -> CellCounts:
        # If all the data is here, finish the search, as this runs on a thread of its own.
        if not self.groups:
            series = batch.values[0]
            if batch.room is not None:
                return self._counted(*self._worth_sorting(series), batch.room)
            assert self.levels is not None
            size, found = select_finite(series, self.levels, self._ranks_for, batch.map)
            return self.answered(np.array([size]), found)
        values, group = finite_by_group(batch.values[0], batch.group)
        sizes = np.bincount(group, minlength=self.groups)
        keys = grouped_keys(group, values)
        if batch.room is None:
            return self.answered(sizes, select(keys, self._ranks_for(sizes)))
        return self._counted(sizes, keys, _NONE_SKIPPED, batch.room)

    def _ranks_for(self, sizes: Array | int) -> Array:
        assert self.levels is not None
        return _places(np.atleast_1d(sizes), self.levels, self.shrink).ranks

    def answered(self, sizes: Array, answer: Array) -> CellCounts:
        return CellCounts(sizes, sizes[:0], sizes[:0], Held([], 0, 1, 0, 0), self, answer)

    def _worth_sorting(self, series: pl.Series) -> tuple[Array, Array, Array]:
        """The number of values, those worth sorting, and `Sieve.skipped` for the others."""
        if (sieve := self._sieve) is None:
            keys = floats(finite_numbers(series))
            return np.array([len(keys)]), keys, _NONE_SKIPPED
        sizes, kept = sieve.sift(series)
        return sizes.sum(keepdims=True), floats(kept), sieve.skipped(sizes)

    @cached_property
    def _sieve(self) -> Sieve | None:
        sieve = None if self.tied is None else Sieve(self.edges, self.watched, self.tied)
        return sieve if sieve and sieve.passes <= _MOST_PASSES else None

    def _counted(self, sizes: Array, keys: Array, skipped: Array, room: int) -> CellCounts:
        below = up_to = np.zeros(0, int)
        if len(self.edges):
            keys = ordered(keys)
            below, up_to = keys.searchsorted(self.edges), keys.searchsorted(self.edges, "right")
            bounds = np.concatenate([[0], np.column_stack([below, up_to]).ravel(), [len(keys)]])
            wanted = np.zeros(len(bounds) - 1, bool)
            wanted[::2] = self.watched
            keys = keys[np.repeat(wanted, np.diff(bounds))]
        held = Held.of(keys, room, self.ranks_sought)
        return CellCounts(sizes, below + skipped[0], up_to + skipped[1], held, self)

    def merge(self, left: CellCounts, right: CellCounts) -> CellCounts:
        below, up_to = left.below + right.below, left.up_to + right.up_to
        return CellCounts(
            left.sizes + right.sizes, below, up_to, left.held.merged(right.held), left.cells
        )


class Quantiles(NamedTuple):
    """One row per group and one column per level; NaN for a group with no values.

    Each quantile lies from the data value `under` to the data value `over`. With weights, `n` is
    their rounded total, or the number of values if that is more.
    """

    n: Array
    values: Array
    under: Array
    over: Array


def quantiles(
    x: ColumnNode,
    levels: Array,
    group: ColumnNode | None = None,
    groups: int = 0,
    *,
    shrink: bool = False,
) -> Learning[Quantiles]:
    """Interpolate as `np.quantile` does; with weights, as its `averaged_inverted_cdf` does.

    With `shrink`, a group with fewer values than levels gets one evenly spaced level per value,
    and repeats its largest.
    """
    whole = Cells.whole(levels, groups, shrink)
    counts: CellCounts | CellWeights = yield from ask(whole, x, group=group)
    if isinstance(counts, CellWeights):
        weighing = settle(counts, x, group)
        del counts
        return Quantiles(*(yield from weighing))
    n = counts.sizes
    found = counts.answer
    if found is None:
        settling = _settle(counts, ranks_of(n, levels, shrink), whole, x, group)
        del counts
        found = yield from settling
    return quantiles_at(n, levels, found.imag if groups else found, shrink)


def ranks_of(n: Array, levels: Array, shrink: bool = False) -> Array:
    """The distinct ranks that the quantiles of groups of these sizes lie between."""
    return _places(n, levels, shrink).ranks


def quantiles_at(n: Array, levels: Array, numbers: Array, shrink: bool = False) -> Quantiles:
    """From the values at those ranks."""
    _, lower, upper, share = _places(n, levels, shrink)
    under, over = numbers[lower], numbers[upper]
    table = np.full((3, len(n), len(levels)), np.nan)
    table[:, n > 0] = interpolate(under, over, share), under, over
    return Quantiles(n, *(table + 0.0))


def _settle(
    counts: CellCounts, ranks: Array, whole: Cells, x: ColumnNode, group: ColumnNode | None
) -> Learning[Array]:
    """Scan until the value at each rank is known. One scan's sample is freed before the next."""
    found = np.empty(len(ranks), whole.edges.dtype)
    is_first = True
    unsettled = np.arange(len(ranks))
    while len(unsettled):
        search = RankSearch(counts, ranks[unsettled])
        found[unsettled[search.settled]] = search.values[search.settled]
        unsettled = unsettled[~search.settled]
        if len(unsettled):
            # A first aim that missed came from the top rows; the presample is a fair sample by now.
            cells = whole if is_first and search.missed else search.next_cells()
            del search, counts
            counts = yield from ask(cells, x, group=group)
            is_first = False
    return found


class _Places(NamedTuple):
    """For each group with values and each level: which `ranks` surround it, and how far between."""

    ranks: Array
    lower: Array
    upper: Array
    share: Array


def _places(n: Array, levels: Array, shrink: bool) -> _Places:
    if len(n) == 1:
        return _places_in_column(int(n[0]), levels.astype(float).tobytes(), shrink)
    return _places_in_groups(n, levels, shrink)


@lru_cache(maxsize=8)
def _places_in_column(n: int, levels: bytes, shrink: bool) -> _Places:
    """Most columns of a table have as many values, and a short one costs less than this."""
    return _places_in_groups(np.array([n]), np.frombuffer(levels), shrink)


def _places_in_groups(n: Array, levels: Array, shrink: bool) -> _Places:
    lower, upper, share = ranks_around(n[n > 0], levels, shrink)
    first = (np.cumsum(n) - n)[n > 0, None]
    lower, upper = first + lower, first + upper
    ranks = distinct(lower, upper)
    return _Places(ranks, ranks.searchsorted(lower), ranks.searchsorted(upper), share)


class RankSearch:
    """What one scan tells about some ranks."""

    def __init__(self, counts: CellCounts, ranks: Array) -> None:
        self.cells = cells = counts.cells
        self.counts = counts
        self.sample = np.concatenate(counts.held.parts)
        self.cell = counts.up_to.searchsorted(ranks, "right")
        starts, stops = np.append(0, counts.up_to), np.append(counts.below, counts.sizes.sum())
        self.sizes = stops - starts
        self.within = ranks - starts[self.cell]
        on_edge = ranks >= stops[self.cell]
        kept = ~on_edge & cells.watched[self.cell] & (counts.held.stride == 1)
        self.settled = on_edge | kept
        self.missed = bool((~on_edge & ~cells.watched[self.cell]).any())
        self.values = np.empty(len(ranks), self.sample.dtype)
        self.values[on_edge] = cells.edges[self.cell[on_edge]]
        held = self.sizes * cells.watched
        places = ((np.cumsum(held) - held)[self.cell] + self.within)[kept]
        self.values[kept] = select(self.sample, places)

    def next_cells(self) -> Cells:
        cell, within = self.cell[~self.settled], self.within[~self.settled]
        sample, room = ordered(self.sample), max(self.counts.held.room, 8 * len(cell))
        bounds = np.concatenate([[-np.inf], self.cells.edges, [np.inf]])
        low, high = bounds[cell], bounds[cell + 1]
        extra = sample[:0]
        if self.sizes[distinct(cell)].sum() > room and len(sample):
            fewest = (sample.searchsorted(high) - sample.searchsorted(low, "right")).min()
            low, high = brackets(sample, low, high, (within + 0.5) / self.sizes[cell])
            start, stop = sample.searchsorted(low, "right"), sample.searchsorted(high)
            inside = covered(start, np.maximum(start, stop), len(sample))
            if inside.sum() * self.counts.held.stride > 0.8 * room or fewest < 64:
                # The brackets won't fit either: count finer cells inside them.
                extra = sample[inside]
        edges, watched = cells_around(low, high, extra)
        tied = are_tied(sample, edges) if len(edges) else None
        return Cells(edges, watched, self.cells.groups, len(cell), fits=not len(extra), tied=tied)
