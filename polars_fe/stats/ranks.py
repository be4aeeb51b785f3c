"""The values at some ranks of data that is at hand."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from itertools import compress

import numpy as np
import polars as pl

from polars_fe import _polars
from polars_fe.numerics import Array
from polars_fe.numerics.ranks import are_tied, brackets, cells_around, ordered
from polars_fe.stats.base import Mapper, finite, floats

# Brackets pay for a few levels of a long column.
_LEAST_BRACKETED, _MOST_LEVELS = 300_000, 4
_BLOCK_ROWS = 1 << 19
_SAMPLE_STRIDE = 37
# Polars selects a few ranks of many values faster than NumPy sorts them.
_LEAST_SELECTED, _MOST_SELECTED_RANKS = 8192, 128


def select(values: Array | pl.Series, ranks: Array) -> Array:
    """Ranks don't count the nulls of a series, which must hold floats."""
    is_real = isinstance(values, pl.Series) or values.dtype != complex
    if is_real and len(values) >= _LEAST_SELECTED and 0 < len(ranks) <= _MOST_SELECTED_RANKS:
        series = pl.Series(values)
        return np.array(series.quantile((ranks / max(series.count() - 1, 1)).tolist(), "nearest"))
    keys = floats(values) if isinstance(values, pl.Series) else values
    return np.take(ordered(keys), ranks) if len(ranks) else keys[:0]


def finite_numbers(series: pl.Series) -> pl.Series:
    """The finite values as floats, perhaps among nulls. A sum is the quickest test of that."""
    series = series if series.dtype == pl.Float64 else series.cast(pl.Float64)
    return series if math.isfinite(series.sum()) else series.filter(series.is_finite())


class Sieve:
    """Cuts the numbers into segments, and keeps the values of only some.

    There are cells between the rising `edges`, and at both ends. It keeps the `watched` cells and
    the edges, but only counts an edge that is `tied`, as zero is in a sparse column.
    """

    def __init__(self, edges: Array, watched: Array, tied: Array) -> None:
        # A slot is a cell, or the edge after it. No finite value lies beyond an infinite edge.
        slots = np.append(np.column_stack([watched[:-1], ~tied]), watched[-1])
        slots[[0, -1]] |= np.isinf(edges[[0, -1]])
        self._cuts = np.flatnonzero(~(slots[:-1] & slots[1:]))
        self._is_kept = slots[np.append(0, self._cuts + 1)]
        self._edges = edges

    @property
    def passes(self) -> int:
        return len(self._cuts)

    def sift(self, series: pl.Series, mapper: Mapper = map) -> tuple[Array, pl.Series]:
        """The number of finite values in each segment, and those that are kept."""
        cuts = list(zip(self._edges[self._cuts // 2], self._cuts % 2 == 1, strict=True))
        changes = self._is_kept[:-1] != self._is_kept[1:]

        def of_block(start: int) -> tuple[list[int], pl.Series]:
            # Polars' masks are bits, and beat NumPy's by half.
            block = finite_numbers(series.slice(start, _BLOCK_ROWS))
            masks = [_polars.is_below(block, edge, or_at=or_at) for edge, or_at in cuts]
            counts = [0, *(int(mask.sum()) for mask in masks), block.count()]
            if not changes.any():
                return counts, block if self._is_kept[0] else block.clear()
            differs = reduce(operator.xor, compress(masks, changes))
            return counts, block.filter(~differs if self._is_kept[-1] else differs)

        counts, parts = zip(*mapper(of_block, range(0, len(series) or 1, _BLOCK_ROWS)), strict=True)
        return np.diff(np.sum(counts, axis=0)), pl.concat(parts, rechunk=True)

    def skipped(self, sizes: Array) -> Array:
        """How many values that weren't kept lie below each edge, and up to it."""
        running = np.cumsum(sizes * ~self._is_kept)
        return running[self._cuts.searchsorted(np.arange(2 * len(self._edges)))].reshape(-1, 2).T

    def values_at(self, ranks: Array, sizes: Array, kept: pl.Series) -> Array | None:
        """None if a rank lies in a cell that wasn't watched."""
        segment = np.cumsum(sizes).searchsorted(ranks, "right")
        slot, is_kept = np.append(0, self._cuts + 1)[segment], self._is_kept[segment]
        if not (is_kept | (slot % 2 == 1)).all():
            return None
        values: Array = self._edges.take(slot // 2, mode="clip")
        values[is_kept] = select(
            kept, (ranks - np.cumsum(sizes * ~self._is_kept)[segment])[is_kept]
        )
        return values


def select_finite(
    series: pl.Series, levels: Array, ranks_for: Callable[[int], Array], mapper: Mapper
) -> tuple[int, Array]:
    """The number of finite values, and the values at the ranks, which lie at about the levels."""
    if len(series) >= _LEAST_BRACKETED and len(levels) <= _MOST_LEVELS:
        found = _select_in_brackets(series, levels, ranks_for, mapper)
        if found:
            return found
    if series.dtype == pl.Float64 and levels[0] == 0 and levels[-1] == 1:
        # Infinities and NaN would show at the ends, which saves the pass that looks for them.
        values = select(series, ranks_for(series.count()))
        if np.isfinite(values).all():
            return series.count(), values
    series = finite_numbers(series)
    return series.count(), select(series, ranks_for(series.count()))


def _select_in_brackets(
    series: pl.Series, levels: Array, ranks_for: Callable[[int], Array], mapper: Mapper
) -> tuple[int, Array] | None:
    """None if a bracket misses."""
    sample = np.sort(finite(floats(series.gather_every(_SAMPLE_STRIDE))))
    if not len(sample):
        return None
    edges, watched = cells_around(
        *brackets(sample, np.array([-np.inf]), np.array([np.inf]), levels)
    )
    sieve = Sieve(edges, watched, are_tied(sample, edges))
    sizes, kept = sieve.sift(series, mapper)
    values = sieve.values_at(ranks_for(sizes.sum()), sizes, kept)
    return None if values is None else (sizes.sum(), values)
