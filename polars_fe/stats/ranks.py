"""The values at some ranks of data that is at hand."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe import unstable
from polars_fe.stats.base import Array, finite, floats
from polars_fe.stats.threads import in_parallel

# A bracket reaches this many standard errors to each side of a rank's place in the sample.
BRACKET_ERRORS = 4.5
# Brackets pay for a few levels of a long column, if ties don't put much of it inside them.
_LEAST_BRACKETED, _MOST_LEVELS, _MOST_INSIDE = 300_000, 4, 0.25
_BLOCK_ROWS = 1 << 19
_SAMPLE_STRIDE = 37
# Polars selects a few ranks of many values faster than NumPy sorts them.
_LEAST_SELECTED, _MOST_SELECTED_RANKS = 8192, 128


def bracket_reach(sampled: Array | int, share: Array) -> Array:
    """How many places of a sorted sample a bracket spans on each side of a share of it."""
    return np.asarray(BRACKET_ERRORS * np.sqrt(sampled * share * (1 - share)) + 2)


def ordered(keys: Array) -> Array:
    if keys.dtype != complex or not len(keys):
        return np.sort(keys)
    # Two sorts of plain numbers beat NumPy's comparison sort of complex ones.
    keys = keys[np.argsort(keys.imag)]
    packed = (keys.real.astype(np.int64) << 32) | np.arange(len(keys))
    packed.sort()
    return np.take(keys, packed & 0xFFFFFFFF)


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


class Narrowed(NamedTuple):
    """How many finite values there are, those in any bracket, and how many others precede each."""

    size: int
    kept: pl.Series
    skipped: Array


def narrowed(series: pl.Series, lows: Array, highs: Array, *, threads: bool = False) -> Narrowed:
    """Keep what lies in some closed brackets. Polars' masks are bits, and beat NumPy's by half."""

    def of_block(start: int) -> tuple[list[int], pl.Series]:
        block = finite_numbers(series.slice(start, _BLOCK_ROWS))
        under = [unstable.is_below(block, low) for low in lows]
        up_to = (unstable.is_below(block, high, or_at=True) for high in highs)
        inside = reduce(operator.or_, map(operator.xor, under, up_to))
        return [block.count(), *(int(mask.sum()) for mask in under)], block.filter(inside)

    starts = range(0, len(series) or 1, _BLOCK_ROWS)
    counts, parts = zip(*(in_parallel if threads else map)(of_block, starts), strict=True)
    size, *below = np.sum(counts, axis=0)
    kept = pl.concat(parts, rechunk=True)
    kept_below = [int(unstable.is_below(kept, low).sum()) for low in lows]
    return Narrowed(size, kept, np.subtract(below, kept_below))


def of_column(
    series: pl.Series, levels: Array, ranks_for: Callable[[int], Array], *, threads: bool
) -> tuple[int, Array]:
    """The number of finite values, and the values at the ranks, which lie at about the levels."""
    if len(series) >= _LEAST_BRACKETED and (brackets := _brackets(series, levels)):
        lows, highs = brackets
        size, kept, skipped = narrowed(series, lows, highs, threads=threads)
        ranks = ranks_for(size)
        bracket = np.abs(ranks[:, None] - levels * (size - 1)).argmin(1)
        places = ranks - skipped[bracket]
        if places.min() >= 0 and places.max() < len(kept):
            values = select(kept, places)
            if ((lows[bracket] <= values) & (values <= highs[bracket])).all():
                return size, values
    if series.dtype == pl.Float64 and levels[0] == 0 and levels[-1] == 1:
        # Infinities and NaN would show at the ends, which saves the pass that looks for them.
        values = select(series, ranks_for(series.count()))
        if np.isfinite(values).all():
            return series.count(), values
    series = finite_numbers(series)
    return series.count(), select(series, ranks_for(series.count()))


def _brackets(series: pl.Series, levels: Array) -> tuple[Array, Array] | None:
    """Values of a sample that are very likely to lie on each side of each level."""
    if len(levels) > _MOST_LEVELS:
        return None
    sample = np.sort(finite(floats(series.gather_every(_SAMPLE_STRIDE))))
    reach = bracket_reach(len(sample), levels)
    padded = np.concatenate([[-np.inf], sample, [np.inf]])
    lows, highs = (
        padded.take((levels * len(sample) + 1 + side).astype(int), mode="clip")
        for side in (-reach, reach)
    )
    covered = sample.searchsorted(highs, "right") - sample.searchsorted(lows)
    return (lows, highs) if covered.sum() < _MOST_INSIDE * len(sample) else None
