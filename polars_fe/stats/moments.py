"""Counts, means, spreads and extremes of finite values, overall or by group."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from polars_fe.stats.base import (
    Array,
    Batch,
    Statistic,
    finite,
    finite_by_group,
    float_blocks,
    floats,
)

# Rows that stay in the processor's cache from one operation to the next.
CACHED_ROWS = 1 << 16
# BLAS has the least overhead, but starts threads of its own for more values than this.
_MOST_DOTTED = 10_000
# An anchor whose squared distance from the mean is more variances than this costs too many digits.
_MOST_CANCELLED = 1e3


class Spread(NamedTuple):
    """One entry per group.

    The mean is `anchor + offset`, with a data value as the anchor: so a large offset costs no
    digits, and a constant has a spread of exactly zero.
    """

    n: Array
    anchor: Array
    offset: Array
    std: Array

    @property
    def mean(self) -> Array:
        mean: Array = self.anchor + self.offset
        return mean


@dataclass(frozen=True)
class Moments(Statistic[Spread]):
    """Takes the values, then their group numbers if `groups` is set."""

    groups: int = 0
    label = "moments"
    splits = True

    def summarize(self, batch: Batch) -> Spread:
        if self.groups:
            return spread_by_group(*finite_by_group(*batch.columns), self.groups)
        if spread := _plain_spread(float_blocks(batch.columns[0])):
            return spread
        values = finite(floats(batch.columns[0]))
        return spread_by_group(values, np.zeros(len(values), np.intp), 1)

    def merge(self, left: Spread, right: Spread) -> Spread:
        n = left.n + right.n
        share = right.n / np.maximum(n, 1)
        anchor = np.where(left.n > 0, left.anchor, right.anchor)
        gap = np.where(right.n > 0, (right.anchor - anchor) + (right.offset - left.offset), 0)
        within = np.hypot(left.std * np.sqrt(1 - share), right.std * np.sqrt(share))
        std = np.hypot(within, gap * np.sqrt(share * (1 - share)))
        return Spread(n, anchor, left.offset + gap * share, std)


def typical(values: Array) -> float:
    """A data value that is unlikely to be an outlier."""
    few = sorted(values[:: max(len(values) // 4, 1)].tolist())
    return float(few[len(few) // 2])


def _sums(values: Array) -> tuple[float, float]:
    if len(values) <= _MOST_DOTTED:
        return float(np.add.reduce(values)), float(values.dot(values))
    return float(np.einsum("i->", values)), float(np.einsum("i,i", values, values))


def _plain_spread(blocks: Iterable[Array]) -> Spread | None:
    """One quick pass. None if there are no values, or the squares overflow or vanish."""
    n, anchor, total, squares = 0, 0.0, 0.0, 0.0
    for block in blocks:
        if not n and len(block):
            anchor = _anchor_for(block)
            if not math.isfinite(anchor) and len(block := finite(block)):
                anchor = typical(block)
        gaps = block - anchor if anchor else block
        own_total, own_squares = _sums(gaps)
        if not math.isfinite(own_squares):
            block = finite(block)
            own_total, own_squares = _sums(gaps := block - anchor)
        if not math.isfinite(own_squares) or (own_squares < 1e-280 and gaps.any()):
            return None
        n, total, squares = n + len(block), total + own_total, squares + own_squares
    if not n or not math.isfinite(squares):
        return None
    offset = total / n
    variance = max(squares / n - offset * offset, 0.0)
    if offset * offset > _MOST_CANCELLED * variance:
        return None
    fields = np.array([n, anchor, offset, math.sqrt(variance)])
    return Spread(fields[:1], fields[1:2], fields[2:3], fields[3:])


def _anchor_for(values: Array) -> float:
    """A typical value; or zero, which saves a subtraction, if many values lie around it."""
    if len(values) < CACHED_ROWS:
        return typical(values)
    _, low, middle, high, _ = sorted(values[:: len(values) // 5][:5].tolist())
    return 0.0 if abs(middle) < 8 * (high - low) < math.inf else middle


def spread_by_group(values: Array, group: Array, groups: int) -> Spread:
    n = np.bincount(group, minlength=groups).astype(float)
    anchor = np.zeros(groups)
    anchor[group] = values
    gaps = values - anchor[group]
    # Work in units of each group's widest gap, so that squares neither overflow nor vanish.
    unit = np.full(groups, np.finfo(float).tiny)
    np.maximum.at(unit, group, np.abs(gaps))
    unit = np.ldexp(1.0, np.frexp(unit)[1] - 1)
    gaps /= unit[group]
    offset = np.bincount(group, gaps, groups) / np.maximum(n, 1)
    gaps -= offset[group]
    variance = np.bincount(group, gaps * gaps, groups) / np.maximum(n, 1)
    return Spread(n, anchor, offset * unit, np.sqrt(variance) * unit)


class Range(NamedTuple):
    """One entry per group; `low` exceeds `high` where there are no values."""

    low: Array
    high: Array


@dataclass(frozen=True)
class Extremes(Statistic[Range]):
    groups: int = 0
    label = "extremes"
    splits = True

    def summarize(self, batch: Batch) -> Range:
        if self.groups:
            return range_by_group(*finite_by_group(*batch.columns), self.groups)
        (series,) = batch.columns
        # Polars skips nulls and NaN here, so only infinities need a second look.
        ends: list[Any] = [series.min(), series.max()]
        if ends[0] is None or not (math.isfinite(ends[0]) and math.isfinite(ends[1])):
            values = finite(floats(series))
            ends = [values.min(initial=np.inf), values.max(initial=-np.inf)]
        return Range(*np.array(ends, float)[:, None])

    def merge(self, left: Range, right: Range) -> Range:
        return Range(np.minimum(left.low, right.low), np.maximum(left.high, right.high))


def range_by_group(values: Array, group: Array, groups: int) -> Range:
    low, high = np.full(groups, np.inf), np.full(groups, -np.inf)
    np.minimum.at(low, group, values)
    np.maximum.at(high, group, values)
    return Range(low, high)
