"""The values at some ranks of data that is at hand."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe import _polars
from polars_fe.numerics import Array
from polars_fe.numerics.ranks import brackets, ordered
from polars_fe.stats.base import Mapper, finite, floats

# Brackets pay for a few levels of a long column, if ties don't put much of it inside them.
_LEAST_BRACKETED, _MOST_LEVELS, _MOST_INSIDE = 300_000, 4, 0.25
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


class Bracketed(NamedTuple):
    """How many finite values there are, those in any bracket, and how many others precede each."""

    size: int
    kept: pl.Series
    skipped: Array


def bracketed(series: pl.Series, lows: Array, highs: Array, mapper: Mapper = map) -> Bracketed:
    """Keep what lies in some closed brackets. Polars' masks are bits, and beat NumPy's by half."""

    def of_block(start: int) -> tuple[list[int], pl.Series]:
        block = finite_numbers(series.slice(start, _BLOCK_ROWS))
        under = [_polars.is_below(block, low) for low in lows]
        up_to = (_polars.is_below(block, high, or_at=True) for high in highs)
        inside = reduce(operator.or_, map(operator.xor, under, up_to))
        return [block.count(), *(int(mask.sum()) for mask in under)], block.filter(inside)

    starts = range(0, len(series) or 1, _BLOCK_ROWS)
    counts, parts = zip(*mapper(of_block, starts), strict=True)
    size, *below = np.sum(counts, axis=0)
    kept = pl.concat(parts, rechunk=True)
    kept_below = [int(_polars.is_below(kept, low).sum()) for low in lows]
    return Bracketed(size, kept, np.subtract(below, kept_below))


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
    """None if brackets would save little, or if one misses."""
    sample = np.sort(finite(floats(series.gather_every(_SAMPLE_STRIDE))))
    if not len(sample):
        return None
    lows, highs = brackets(sample, np.array([-np.inf]), np.array([np.inf]), levels)
    inside = sample.searchsorted(highs, "right") - sample.searchsorted(lows)
    if inside.sum() >= _MOST_INSIDE * len(sample):
        return None
    size, kept, skipped = bracketed(series, lows, highs, mapper)
    ranks = ranks_for(size)
    own = np.abs(ranks[:, None] - levels * (size - 1)).argmin(1)
    places = ranks - skipped[own]
    if places.min() < 0 or places.max() >= len(kept):
        return None
    values = select(kept, places)
    return (size, values) if ((lows[own] <= values) & (values <= highs[own])).all() else None
