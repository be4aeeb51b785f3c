"""Exact quantiles in bounded memory.

A scan counts the values below and at some edges, and samples those in the watched cells between
them. A rank is settled when it falls on an edge, or in a cell whose values were all kept. The
first scan has one cell, so data that fits the budget needs no other. Otherwise the sample places
the next edges around each open rank; a pilot sample of the source can place the first ones.
Chance affects only the number of scans, never the result.

With groups, a value is the complex number `group + value * i`. NumPy orders those by group and
then by value, so all groups are searched at once, by rank in that order.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.graph import Value
from polars_fe.numerics.ranks import interpolate, ranks_around
from polars_fe.stats.base import (
    Array,
    Batch,
    Learning,
    Statistic,
    ask,
    finite,
    finite_by_group,
    floats,
)
from polars_fe.stats.ranks import (
    bracket_reach,
    finite_numbers,
    narrowed,
    of_column,
    ordered,
    select,
)

# With more brackets than this, sorting beats a pass for each.
_MOST_BRACKETS = 12
_AMPLE_SAMPLE = 1 << 19


class Tally(NamedTuple):
    """`kept` holds one in `stride` of the values in watched cells."""

    sizes: Array
    below: Array
    up_to: Array
    kept: list[Array]
    held: int
    stride: int
    room: int
    cells: Cells
    # The values at all the ranks, if one batch was all the data.
    answer: Array | None = None


@dataclass(frozen=True, eq=False)
class Cells(Statistic[Tally]):
    """Cell `i` lies strictly between edges `i - 1` and `i`."""

    edges: Array
    watched: Array
    groups: int
    ranks: int
    # Set on the first scan, whose ranks aren't known yet.
    levels: Array | None = None
    shrink: bool = False
    label = "quantiles"
    holds_values = True

    def wants_pilot(self) -> bool:
        return self.levels is not None and not self.groups

    def aimed(self, pilot: pl.Series, rows: int, room: int) -> Cells:
        assert self.levels is not None
        sample = finite(floats(pilot))
        stride = rows // max(len(pilot), 1)
        if len(sample) < 64 or stride < 2:
            return self
        none, size = np.zeros(0, int), len(sample) * stride
        guess = Tally(np.array([size]), none, none, [sample], len(sample), stride, room, self)
        return _Search(guess, _distinct((self.levels * (size - 1)).astype(int))).next_cells()

    def summarize(self, batch: Batch) -> Tally:
        # If all the data is here, finish the search, as this runs on a thread of its own.
        is_whole, series = batch.room is None, batch.columns[0]
        skipped: Array | int = 0
        if self.groups:
            values, group = finite_by_group(*batch.columns)
            sizes = np.bincount(group, minlength=self.groups)
            keys = np.empty(len(values), complex)
            keys.real, keys.imag = group, values
            if is_whole:
                return self._answered(sizes, select(keys, self._wanted(sizes)))
        elif is_whole:
            assert self.levels is not None
            size, found = of_column(series, self.levels, self._wanted, threads=batch.has_threads)
            return self._answered(np.array([size]), found)
        else:
            sizes, keys, skipped = self._narrowed(series)
        below, up_to, inside = self._count(keys)
        below, up_to = below + skipped, up_to + skipped
        # Progress needs a few sampled values per rank, however small the budget.
        room = max(batch.room or 1, 8 * self.ranks)
        return _within_room(Tally(sizes, below, up_to, [inside], len(inside), 1, room, self))

    def _wanted(self, sizes: Array | int) -> Array:
        assert self.levels is not None
        return _places(np.atleast_1d(sizes), self.levels, self.shrink).ranks

    def _answered(self, sizes: Array, answer: Array) -> Tally:
        return Tally(sizes, sizes[:0], sizes[:0], [], 0, 1, 0, self, answer)

    def _narrowed(self, series: pl.Series) -> tuple[Array, Array, Array | int]:
        """The number of values, those worth sorting, and how many others precede each edge."""
        starts = np.flatnonzero(np.append(True, ~self.watched[1:-1]))
        if len(starts) > _MOST_BRACKETS or self.watched[0] or self.watched[-1]:
            keys = floats(finite_numbers(series))
            return np.array([len(keys)]), keys, 0
        stops = np.append(starts[1:], len(self.edges))
        size, kept, skipped = narrowed(series, self.edges[starts], self.edges[stops - 1])
        return np.array([size]), floats(kept), skipped.repeat(stops - starts)

    def _count(self, keys: Array) -> tuple[Array, Array, Array]:
        edges = self.edges
        if not len(edges):
            return np.zeros(0, int), np.zeros(0, int), keys
        keys = ordered(keys)
        below, up_to = keys.searchsorted(edges, "left"), keys.searchsorted(edges, "right")
        bounds = np.concatenate([[0], np.column_stack([below, up_to]).ravel(), [len(keys)]])
        wanted = np.zeros(len(bounds) - 1, bool)
        wanted[::2] = self.watched
        return below, up_to, keys[np.repeat(wanted, np.diff(bounds))]

    def merge(self, left: Tally, right: Tally) -> Tally:
        stride = max(left.stride, right.stride)
        left, right = _thinned(left, stride), _thinned(right, stride)
        return _within_room(
            Tally(
                left.sizes + right.sizes,
                left.below + right.below,
                left.up_to + right.up_to,
                left.kept + right.kept,
                left.held + right.held,
                stride,
                max(left.room, right.room),
                left.cells,
            )
        )


def _distinct(*arrays: Array) -> Array:
    """The sorted union; `np.unique` hashes, which takes seconds on a million ranks."""
    values = np.sort(np.concatenate(arrays, axis=None))
    return np.delete(values, np.flatnonzero(values[1:] == values[:-1]))


def _thinned(tally: Tally, stride: int) -> Tally:
    if stride == tally.stride:
        return tally
    random = np.random.default_rng([tally.held, stride, int(tally.sizes.sum())])
    step = stride // tally.stride
    kept = []
    for part in tally.kept:
        # One at random from each run of `step`, so that periodic data can't fool the sample.
        places = np.arange(0, len(part), step)
        places += random.integers(step, size=len(places))
        kept.append(part[places[places < len(part)]])
    return tally._replace(kept=kept, held=sum(map(len, kept)), stride=stride)


def _within_room(tally: Tally) -> Tally:
    if tally.held <= (tally.room if tally.stride == 1 else _sample_room(tally)):
        return tally
    # What can't be kept whole is only a sample, and a smaller one does as well.
    return _thinned(tally, tally.stride << (-(-tally.held // _sample_room(tally)) - 1).bit_length())


def _sample_room(tally: Tally) -> int:
    return min(tally.room, max(_AMPLE_SAMPLE, 8 * tally.cells.ranks))


class Quantiles(NamedTuple):
    """One row per group and one column per level; NaN for a group with no values.

    Each quantile lies from the data value `under` to the data value `over`.
    """

    n: Array
    values: Array
    under: Array
    over: Array


def quantiles(
    x: Value, levels: Array, group: Value | None = None, groups: int = 0, *, shrink: bool = False
) -> Learning[Quantiles]:
    """Interpolate as `np.quantile` does.

    With `shrink`, a group with fewer values than levels gets one evenly spaced level per value,
    and repeats its largest.
    """
    inputs = (x,) if group is None else (x, group)
    whole = Cells(
        np.zeros(0, complex if groups else float), np.ones(1, bool), groups, 0, levels, shrink
    )
    tally = yield from ask(whole, *inputs)
    n = tally.sizes
    ranks, lower, upper, share = _places(n, levels, shrink)
    found = tally.answer
    if found is None:
        settling = _settle(tally, ranks, whole, inputs)
        del tally
        found = yield from settling
    numbers = found.imag if groups else found
    under, over = numbers[lower], numbers[upper]
    table = np.full((3, len(n), len(levels)), np.nan)
    table[:, n > 0] = interpolate(under, over, share), under, over
    return Quantiles(n, *(table + 0.0))


def _settle(tally: Tally, ranks: Array, whole: Cells, inputs: tuple[Value, ...]) -> Learning[Array]:
    """Scan until the value at each rank is known. One scan's sample is freed before the next."""
    found = np.empty(len(ranks), whole.edges.dtype)
    is_first = True
    unsettled = np.arange(len(ranks))
    while len(unsettled):
        search = _Search(tally, ranks[unsettled])
        found[unsettled[search.settled]] = search.values[search.settled]
        unsettled = unsettled[~search.settled]
        if len(unsettled):
            # A first aim that missed came from the top rows; the pilot is a fair sample by now.
            cells = whole if is_first and search.missed else search.next_cells()
            del search, tally
            tally = yield from ask(cells, *inputs)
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
    ranks = _distinct(lower, upper)
    return _Places(ranks, ranks.searchsorted(lower), ranks.searchsorted(upper), share)


class _Search:
    """What one scan tells about some ranks."""

    def __init__(self, tally: Tally, ranks: Array) -> None:
        self.cells = cells = tally.cells
        self.tally = tally
        self.sample = np.concatenate(tally.kept)
        self.cell = tally.up_to.searchsorted(ranks, "right")
        starts, stops = np.append(0, tally.up_to), np.append(tally.below, tally.sizes.sum())
        self.sizes = stops - starts
        self.within = ranks - starts[self.cell]
        on_edge = ranks >= stops[self.cell]
        kept = ~on_edge & cells.watched[self.cell] & (tally.stride == 1)
        self.settled = on_edge | kept
        self.missed = bool((~on_edge & ~cells.watched[self.cell]).any())
        self.values = np.empty(len(ranks), self.sample.dtype)
        self.values[on_edge] = cells.edges[self.cell[on_edge]]
        held = self.sizes * cells.watched
        places = ((np.cumsum(held) - held)[self.cell] + self.within)[kept]
        self.values[kept] = select(self.sample, places)

    def next_cells(self) -> Cells:
        cell, within = self.cell[~self.settled], self.within[~self.settled]
        sample, room = ordered(self.sample), max(self.tally.room, 8 * len(cell))
        bounds = np.concatenate([[-np.inf], self.cells.edges, [np.inf]])
        low, high = bounds[cell], bounds[cell + 1]
        extra = sample[:0]
        if self.sizes[_distinct(cell)].sum() > room and len(sample):
            start, stop = sample.searchsorted(low, "right"), sample.searchsorted(high, "left")
            share = (within + 0.5) / self.sizes[cell]
            centre = start + share * (stop - start)
            reach = bracket_reach(stop - start, share)
            first = np.maximum(np.floor(centre - reach).astype(int), start - 1)
            last = np.minimum(np.ceil(centre + reach).astype(int), stop)
            low = np.where(first >= start, sample[first], low)
            high = np.where(last < stop, sample[np.minimum(last, len(sample) - 1)], high)
            covered = _covered(first + 1, last, len(sample))
            if covered.sum() * self.tally.stride > room // 2 or (stop - start).min() < 64:
                # The brackets won't fit either: count finer cells inside them.
                extra = sample[covered]
        edges = _distinct(low, high, extra)
        watched = _covered(
            edges.searchsorted(low) + 1, edges.searchsorted(high) + 1, len(edges) + 1
        )
        return Cells(edges, watched, self.cells.groups, len(cell))


def _covered(starts: Array, stops: Array, length: int) -> Array:
    """A mask of the places that lie in any of the ranges."""
    changes = np.bincount(starts, minlength=length + 1) - np.bincount(stops, minlength=length + 1)
    return np.cumsum(changes[:length]) > 0
