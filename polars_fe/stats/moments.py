"""Means, spreads, totals and extremes of finite values: overall, by group or by class."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe.numerics import Array
from polars_fe.numerics.spread import Adder, RunningSpread, Spread, spread_by_group
from polars_fe.stats.base import (
    Batch,
    ByColumn,
    Weights,
    finite,
    finite_by_group,
    finite_weights,
    floats,
    numbers_or,
    with_nans,
)

# Rows that stay in the processor's cache from one operation to the next.
CACHED_ROWS = 1 << 16
# Plain sums are so quick that shorter runs would leave threads waiting for the interpreter.
_RUN_ROWS = 1 << 19
# With indicators of classes beside it, such a run stays in cache, and BLAS starts no threads.
_RUN_ROWS_BY_CLASS = 49_152


def _runs(batch: Batch, classes: int) -> Iterator[tuple[Adder, list[Array]]]:
    """Runs of rows, as a matrix for each series of the batch, and what sums them by class."""
    labels = None if batch.target is None else numbers_or(batch.target, classes)
    is_plain = labels is None and batch.weight is None
    for start, rows, matrices in batch.runs(_RUN_ROWS if is_plain else _RUN_ROWS_BY_CLASS):
        own = None if labels is None else labels[start:][:rows]
        weights = None if batch.weight is None else batch.weight.slice(start, rows).to_numpy()
        yield Adder(rows, own, classes, weights), matrices


@dataclass(frozen=True)
class Moments(ByColumn[Spread]):
    """By the request's `group`, or the class of its `target`, if it has so many `groups`.

    With `bounds`, it measures one long column that is clipped to them.
    """

    groups: int = 0
    bounds: tuple[float, float] = (-math.inf, math.inf)
    label = "moments"
    weights = Weights.HONOURED

    def summarize(self, batch: Batch) -> Spread:
        size = self.groups or 1

        def careful(series: pl.Series) -> Spread:
            by = batch.target if batch.group is None else batch.group
            weights = finite_weights(series, by, batch)
            if by is not None:
                return spread_by_group(*finite_by_group(series, by), size, weights)
            values = finite(self._clipped(floats(series)))
            return spread_by_group(values, np.zeros(len(values), np.intp), 1, weights)

        # Groups may lie far apart, so that no anchor would suit them all.
        if batch.group is not None:
            each = (careful(batch.column(at)) for at in range(batch.width * len(batch.values)))
            return Spread(*(np.stack(field, 1) for field in zip(*each, strict=True)))
        # With no column beside it, a series can lose its nulls, which is quicker than masking them.
        is_alone = batch.width == 1 and batch.target is None and batch.weight is None
        if is_alone and any(series.has_nulls() for series in batch.values):
            alone = (batch._replace(values=[series.drop_nulls()]) for series in batch.values)
            return self.side_by_side(list(map(self.summarize, alone)))
        running: list[RunningSpread] = []
        for adder, matrices in _runs(batch, size):
            matrices = list(map(self._clipped, matrices))
            running = running or [RunningSpread(matrix, size) for matrix in matrices]
            for sums, matrix in zip(running, matrices, strict=True):
                sums.add(matrix, adder)
        return self.side_by_side(
            [
                sums.result(lambda at: careful(batch.column(place * batch.width + at)))  # noqa: B023
                for place, sums in enumerate(running)
            ]
        )

    def _clipped(self, values: Array) -> Array:
        return values if self.bounds == Moments.bounds else values.clip(*self.bounds)

    def merge(self, left: Spread, right: Spread) -> Spread:
        return left.merged(right)


class Totals(NamedTuple):
    """Each field is shaped `[class, column]`. `least` is the lowest value if any is negative."""

    weight: Array
    total: Array
    least: Array


@dataclass(frozen=True)
class ClassTotals(ByColumn[Totals]):
    classes: int
    label = "totals by class"
    weights = Weights.HONOURED

    def summarize(self, batch: Batch) -> Totals:
        parts = np.zeros((len(batch.values), 3, self.classes, batch.width))
        for adder, matrices in _runs(batch, self.classes):
            for (weight, total, least), matrix in zip(parts, matrices, strict=True):
                matrix, sizes, sums = adder.usable(matrix.astype(float, copy=False))
                weight += sizes
                total += sums
                if not matrix.min(initial=0) >= 0:
                    matrix = np.where(np.isfinite(matrix) & adder.counts_row, matrix, 0)
                    np.minimum(least, matrix.min(1), out=least)
        return self.side_by_side([Totals(*part) for part in parts])

    def merge(self, left: Totals, right: Totals) -> Totals:
        least = np.minimum(left.least, right.least)
        return Totals(left.weight + right.weight, left.total + right.total, least)


class Range(NamedTuple):
    """Each field is shaped `[group, column]`; `low` exceeds `high` where there are no values."""

    low: Array
    high: Array


@dataclass(frozen=True)
class Extremes(ByColumn[Range]):
    groups: int = 0
    label = "extremes"
    weights = Weights.IRRELEVANT

    def summarize(self, batch: Batch) -> Range:
        if batch.group is not None:
            columns = (finite_by_group(batch.column(at), batch.group) for at in range(batch.width))
            each = (range_by_group(*column, self.groups) for column in columns)
            return Range(*(np.stack(field, 1) for field in zip(*each, strict=True)))
        (series,) = batch.values
        if batch.width == 1:
            # Polars skips nulls and NaN here, so only infinities need a second look.
            ends: list[Any] = [series.min(), series.max()]
            if ends[0] is not None and math.isfinite(ends[0]) and math.isfinite(ends[1]):
                return Range(*np.array(ends, float)[:, None, None])
        matrix = with_nans(series).astype(float, copy=False).reshape(batch.width, -1)
        matrix = matrix if np.isfinite(matrix.sum()) else np.where(np.isinf(matrix), np.nan, matrix)
        low = np.fmin.reduce(matrix, 1, initial=np.inf)
        return Range(low[None], np.fmax.reduce(matrix, 1, initial=-np.inf)[None])

    def merge(self, left: Range, right: Range) -> Range:
        return Range(np.minimum(left.low, right.low), np.maximum(left.high, right.high))


def range_by_group(values: Array, group: Array, groups: int) -> Range:
    low, high = np.full(groups, np.inf), np.full(groups, -np.inf)
    np.minimum.at(low, group, values)
    np.maximum.at(high, group, values)
    return Range(low, high)
