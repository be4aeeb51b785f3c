"""Contingency tables of a column against a target, with many numbers cut into quantile bins."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe import _polars, checks, limits
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.graph.operations import Bucketize
from polars_fe.numerics import Array
from polars_fe.numerics.association import Table
from polars_fe.numerics.ranks import useful_quantile_edges
from polars_fe.numerics.weights import taken
from polars_fe.stats.base import (
    Batch,
    Learning,
    Weights,
    ask,
    both,
    known,
    learned_once,
    numbers_or,
    with_nans,
)
from polars_fe.stats.class_cells import MOST_CLASSES, ClassCells
from polars_fe.stats.counts import Counts, as_category
from polars_fe.stats.identifiers import count_profiles
from polars_fe.stats.moments import CACHED_ROWS
from polars_fe.stats.quantiles import quantiles
from polars_fe.stats.tallies import FewValues, Total, for_numpy
from polars_fe.stats.target import Target, Task, learn_target

# Up to this many edges, comparing with each beats a binary search.
_FEW_EDGES = 64
# A column is counted by hash beyond its share of `limits.DISTINCT_VALUES`, were there this many.
_COLUMNS_AT_THE_LIMIT = 40


class Labels(NamedTuple):
    """The target as numbers below `size`, null where it is missing."""

    value: ColumnNode
    size: int


@dataclass(frozen=True, eq=False)
class BinnedCounts(Total):
    """One row per bin and one for missing; one column per label."""

    edges: Array
    labels: int
    label = "contingency table"
    weights = Weights.HONOURED

    def summarize(self, batch: Batch) -> Array:
        (x,), y = batch.values, batch.target
        assert y is not None
        values = with_nans(x)
        labels, width = numbers_or(y, self.labels), self.labels + 1
        counts, weights = np.zeros((len(self.edges) + 2) * width), batch.weights
        for start in range(0, len(values), CACHED_ROWS):
            rows = slice(start, start + CACHED_ROWS)
            cells = np.multiply(self._bins(values[rows]), width, dtype=np.uint32)
            cells += labels[rows]
            counts += np.bincount(cells, taken(weights, rows), len(counts))
        return counts.reshape(-1, width)[:, :-1]

    def _bins(self, values: Array) -> Array:
        values = values.astype(float, copy=False)
        if len(self.edges) > _FEW_EDGES:
            bins = self.edges.searchsorted(values, "right").astype(np.uint32)
        else:
            bins = np.zeros(len(values), np.uint8)
            for edge in self.edges:
                bins += (values >= edge).view(np.uint8)
        bins[np.isnan(values)] = len(self.edges) + 1
        return bins


class ByteCounts(BinnedCounts):
    """Each byte is its own bin. Most are zeros of indicators, so those are found by subtraction."""

    def summarize(self, batch: Batch) -> Array:
        (x,), y = batch.values, batch.target
        assert y is not None
        if self.labels > MOST_CLASSES or x.has_nulls():
            return super().summarize(batch)
        is_set = x != 0
        counts = super().summarize(Batch([x.filter(is_set)], target=y.filter(is_set)))
        counts[0] = [(y == label).sum() for label in range(self.labels)] - counts.sum(0)
        return counts

    def _bins(self, values: Array) -> Array:
        return (
            values if values.dtype == np.uint8 else np.nan_to_num(values, nan=256).astype(np.uint32)
        )


def is_ordered(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype.is_temporal()


def as_quantity(x: ColumnNode) -> ColumnNode:
    """Numbers, or the ticks of dates and times."""
    if x.dtype.is_temporal():
        return x.converted("ticks", lambda ref: ref.to_physical().cast(pl.Int64), pl.Int64())
    return for_numpy(x)


def _quantile_edges(x: ColumnNode, bins: int) -> Learning[Array]:
    found = yield from quantiles(x, np.linspace(0, 1, bins + 1))
    if not found.n[0]:
        return np.zeros(0)
    edges, kept = useful_quantile_edges(*found[1:])
    # A constant among infinities still gets a bin above it.
    return edges[kept] if kept.any() else np.nextafter(found.values[0, :1], np.inf)


def _edges(x: ColumnNode, bins: int) -> Learning[Array | None]:
    """Where the levels of a column start; None if floats can't tell its few values apart."""
    numbers = as_quantity(x)
    few = ask(FewValues(bins + 1), x)
    # Bytes are mostly indicators, whose quantiles would be wasted. Others' start at once.
    waits = isinstance(x.dtype, pl.UInt8 | pl.Int8)
    early: Learning[Array | None] = known(None) if waits else _quantile_edges(numbers, bins)
    values, edges = yield from both(few, early)
    values = values.drop_nulls()
    if len(values) > bins:
        return (yield from _quantile_edges(numbers, bins)) if edges is None else edges
    values = values.to_physical() if x.dtype.is_temporal() else values
    levels = np.unique(values.cast(pl.Float64).to_numpy())
    return levels[1:] if len(levels) == len(values) else None


def labels_of(target: Target, bins: int) -> Learning[Labels]:
    """The classes of a target, or the bins of its numbers."""
    y = target.value
    if target.classes is not None:
        return Labels(y, len(target.classes))
    return (yield from _binned_labels(y, bins))


@learned_once
def _binned_labels(y: ColumnNode, bins: int) -> Learning[Labels]:
    edges = yield from _edges(y, bins)
    assert edges is not None
    return Labels(y.derive(Bucketize(y.ref, pl.Series(edges)), pl.UInt32()), len(edges) + 1)


def learn_labels(y: ColumnNode | None, task: Task, bins: int) -> Learning[Labels]:
    return (yield from labels_of((yield from learn_target(y, task)), bins))


def where_target(x: ColumnNode, y: ColumnNode, task: Task) -> ColumnNode:
    """The column with nulls in the rows whose target is missing. It needs no scan to know."""
    present = y.ref.is_not_null()
    if y.dtype.is_float():
        present = y.ref.is_not_nan() if task == "classification" else y.ref.is_finite()
    return x.derive(pl.when(present).then(x.ref), x.dtype, y)


def level_edges(
    x: ColumnNode, y: ColumnNode | None, task: Task, bins: int
) -> Learning[Array | None]:
    """The edges of a column's levels, from the rows with a target; None for categories."""
    if y is None or not is_ordered(x.dtype):
        return None
    return (yield from _edges(where_target(x, y, task), bins))


def tabulate_at_once(x: ColumnNode, labels: Labels, bins: int) -> Learning[Table | None]:
    """In one scan of a source that has a presample; None if it takes `level_edges` first."""
    if not is_ordered(x.dtype):
        return (yield from tabulate(x, None, labels))
    if x.dtype == pl.UInt8:
        counts = yield from ask(ByteCounts(np.arange(1, 256), labels.size), x, target=labels.value)
        dense = counts if np.count_nonzero(counts[:-1].any(1)) <= bins else None
    elif labels.size <= MOST_CLASSES:
        cells = ClassCells(bins, labels.size)
        dense = cells.table((yield from ask(cells, as_quantity(x), target=labels.value)))
    else:
        return None
    return Table.of(dense[dense.any(1)]) if dense is not None and dense.any() else None


def tabulate(x: ColumnNode, edges: Array | None, labels: Labels) -> Learning[Table]:
    """Missing values are a level of their own. Rows with no label are skipped."""
    if edges is not None:
        checks.table_cells((len(edges) + 2) * labels.size, "its bins and the target's classes")
        statistic = BinnedCounts(edges, labels.size)
        table = Table.of((yield from ask(statistic, as_quantity(x), target=labels.value)))
    else:
        table = yield from _category_table(x, labels)
    if not len(table.n):
        raise no_target_values()
    return table


def _category_table(x: ColumnNode, labels: Labels) -> Learning[Table]:
    x, most = as_category(x), limits.DISTINCT_VALUES // _COLUMNS_AT_THE_LIMIT
    statistic = Counts(("level", "label"), enough=most)
    tables = statistic.compacted((yield from ask(statistic, x, labels.value)))
    if tables.compact_rows > most:
        return Table(*(yield from count_profiles(x, labels.value, labels.size)))
    query = tables.parts[0].lazy().drop_nulls("label").sort("level", "label")
    cells = _polars.collect_small(query.with_columns(pl.col("level").rle_id()))
    return Table.of_cells(*(cells[name].to_numpy() for name in ("level", "label", "n")))


def no_target_values() -> FeatureError:
    return FeatureError("no row has a value of the target; check `target=`")
