"""Small summaries of whole columns: what is missing, how far from a centre, which few values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan

import numpy as np
import polars as pl

from polars_fe import exprs
from polars_fe.graph import ColumnNode
from polars_fe.numerics import Array
from polars_fe.numerics.weights import taken
from polars_fe.stats.base import (
    Batch,
    Statistic,
    Weights,
    finite,
    scrambled,
    without_codes,
)

# A look at this many rows tells most columns with many values from those with few.
_GLANCE = 4096
_BEYOND_NUMPY = {pl.Decimal, pl.Int128, pl.UInt128, pl.Float16, pl.Null}
_PLAIN_INTEGERS = (pl.UInt8, pl.Int8, pl.Int32, pl.Int64)


class Total(Statistic[Array]):
    """A statistic whose summaries add up."""

    splits = True

    def merge(self, left: Array, right: Array) -> Array:
        total: Array = left + right
        return total


@dataclass(frozen=True)
class Missing(Total):
    """The number of missing values, and of rows; or their weights."""

    label = "missing values"
    weights = Weights.HONOURED

    def summarize(self, batch: Batch) -> Array:
        (series,) = batch.values
        # A sum is the quickest test for NaN.
        nans = series.is_nan().sum() if series.dtype.is_float() and isnan(series.sum()) else 0
        gaps = series.null_count() + nans
        if batch.weight is None:
            return np.array([gaps, len(series)])
        total = batch.weight.sum()
        if gaps in (0, len(series)):
            return np.array([total if gaps else 0.0, total])
        is_gap = series.is_nan().fill_null(True) if nans else series.is_null()
        return np.array([batch.weight.filter(is_gap).sum(), total])


@dataclass(frozen=True)
class Deviations(Total):
    """The sum of distances from `anchor + offset`, in `unit`s so that it can't overflow."""

    anchor: float
    offset: float
    unit: float
    label = "deviations"
    weights = Weights.HONOURED

    def summarize(self, batch: Batch) -> Array:
        weights, total = batch.weights, 0.0
        if weights is None and batch.values[0].has_nulls():
            batch = batch._replace(values=[batch.values[0].drop_nulls()])
        for start, rows, (values,) in batch.runs(1 << 16):
            total += self._of_run(values[0], taken(weights, slice(start, start + rows)))
        return np.array([total])

    def _of_run(self, values: Array, weights: Array | None) -> float:
        gaps = np.subtract(finite(values), self.anchor, dtype=float)
        gaps -= self.offset
        gaps /= self.unit
        if weights is not None:
            gaps *= weights if len(gaps) == len(values) else weights[np.isfinite(values)]
        return float(np.abs(gaps, out=gaps).sum())


@dataclass(frozen=True)
class FewValues(Statistic[pl.Series]):
    """The sorted distinct values, with any null last; just `most + 1` if there are more."""

    most: int
    label = "distinct values"
    weights = Weights.IRRELEVANT

    def summarize(self, batch: Batch) -> pl.Series:
        (series,) = batch.values
        if series.dtype in _PLAIN_INTEGERS and not series.has_nulls() and len(series):
            # The ends say it all for indicators, which come by the hundred, and binary targets.
            flags = series.to_numpy()
            if (
                flags[:_GLANCE].max() <= 1
                and (high := flags.max()) <= 1
                and (low := flags.min()) >= 0
            ):
                return pl.Series(series.name, np.array([low, high][: 1 + int(high - low)]))
        if len(series) > 16 * _GLANCE:
            seen = self._distinct(series.head(_GLANCE + self.most))
            if len(seen) > self.most:
                return seen
        return self._distinct(series)

    def merge(self, left: pl.Series, right: pl.Series) -> pl.Series:
        return self._distinct(pl.concat([left, right]))

    def _distinct(self, series: pl.Series) -> pl.Series:
        # On a few rows, counting costs less than the query that `unique` runs.
        if len(series) < 2 * _GLANCE:
            series = series.value_counts(name="#n").to_series()
        elif series.dtype == pl.String:
            # Hashes of 64 bits are told apart in half the time that texts are.
            series = series.gather(series.hash().arg_unique())
        else:
            series = series.unique()
        values = without_codes(series)
        if values.dtype.is_float():
            values = values.fill_nan(None).unique()
        values = values.sort(nulls_last=True, multithreaded=len(values) > _GLANCE)
        return values.head(self.most + 1).rechunk()


@dataclass(frozen=True)
class Fingerprint(Total):
    """A hash of the values in their order: the same for equal columns of one data set."""

    label = "fingerprint"
    weights = Weights.IRRELEVANT
    needs_row_numbers = True

    def summarize(self, batch: Batch) -> Array:
        (series,) = batch.values
        if exprs.is_text(series.dtype):
            series = series.cast(pl.String)
        elif exprs.is_number(series.dtype):
            series = series.cast(pl.Float64).fill_nan(None)
        rows = np.arange(batch.first_row, batch.first_row + len(series), dtype=np.uint64)
        rows += series.hash().to_numpy()
        return np.array([scrambled(rows).sum()])


@dataclass(frozen=True)
class Differences(Total):
    """The number of rows where two columns of one kind differ. Missing equals missing."""

    label = "comparison"
    # Only whether any row differs is of use.
    weights = Weights.IRRELEVANT

    def summarize(self, batch: Batch) -> Array:
        a, b = (s.cast(pl.String) if exprs.is_text(s.dtype) else s for s in batch.values)
        a, b = (s.fill_nan(None) if s.dtype.is_float() else s for s in (a, b))
        if a.dtype == b.dtype:
            return np.array([a.ne_missing(b).sum()])
        # A cast may round, so the values must agree in both types.
        a, b = (s.cast(pl.UInt8) if s.dtype == pl.Boolean else s for s in (a, b))
        differs = a.cast(b.dtype, strict=False).ne_missing(b)
        return np.array([(differs | b.cast(a.dtype, strict=False).ne_missing(a)).sum()])


def for_numpy(x: ColumnNode) -> ColumnNode:
    """The numbers in a type that NumPy has. Narrow types stay narrow, which saves memory."""
    if type(x.dtype) in _BEYOND_NUMPY:
        return x.converted("number", lambda ref: ref.cast(pl.Float64), pl.Float64())
    return x


def runs_for_numpy(columns: Sequence[ColumnNode], size: int) -> list[list[ColumnNode]]:
    """The columns `for_numpy`, `size` at a time, for statistics whose columns share some work."""
    return [list(map(for_numpy, columns[at : at + size])) for at in range(0, len(columns), size)]
