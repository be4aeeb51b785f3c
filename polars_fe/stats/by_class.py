"""Sums and spreads of many columns within each class of a target.

Each statistic takes the class numbers and then a few columns, which share the work of telling the
classes apart. Summaries have one row per column and one column per class.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.stats.base import (
    Array,
    Batch,
    Learning,
    Statistic,
    ask,
    finite_by_group,
    together,
    with_nans,
)
from polars_fe.stats.moments import Moments, Spread, spread_by_group, typical
from polars_fe.stats.tallies import Total, runs_for_numpy

# A block of this many rows stays in cache, and BLAS doesn't start threads for it.
_BLOCK_ROWS = 49_152
# Up to this many classes, a product with indicators beats `bincount`.
_FEW_CLASSES = 8
_COLUMNS_TOGETHER = 10


class _Block:
    """Some rows' classes. The number after the last class stands for a missing target."""

    def __init__(self, rows: slice, labels: Array, classes: int) -> None:
        self.rows, self.classes, self.labels = rows, classes, labels[rows]
        self.indicators = None
        if classes <= _FEW_CLASSES:
            numbers = np.arange(classes, dtype=labels.dtype)[:, None]
            self.indicators = (self.labels == numbers).astype(float)
        else:
            self.labels = self.labels.astype(np.intp)
        self.sizes = self.sums(np.ones(len(self.labels)))

    def sums(self, values: Array) -> Array:
        if self.indicators is None:
            return np.bincount(self.labels, values, self.classes + 1)[:-1]
        sums: Array = np.dot(self.indicators, values)
        return sums

    def usable(self, values: Array) -> tuple[Array, Array, Array]:
        """The values with zeros for those to skip, and by class their number and sum."""
        sums = self.sums(values)
        if np.isfinite(sums).all():
            return values, self.sizes, sums
        usable = np.isfinite(values)
        values = np.where(usable, values, 0.0)
        return values, self.sums(usable.astype(float)), self.sums(values)


def _blocks(labels: pl.Series, classes: int) -> Iterator[_Block]:
    numbers = labels.fill_null(classes).to_numpy()
    for start in range(0, len(numbers), _BLOCK_ROWS):
        yield _Block(slice(start, start + _BLOCK_ROWS), numbers, classes)


@dataclass(frozen=True)
class ClassTotals(Total):
    """The numbers of values, and their sums. The columns, called `names`, must hold counts."""

    classes: int
    names: tuple[str, ...]
    label = "totals by class"

    def summarize(self, batch: Batch) -> Array:
        labels, *columns = batch.columns
        arrays, totals = list(map(with_nans, columns)), np.zeros((len(columns), 2, self.classes))
        for block in _blocks(labels, self.classes):
            for name, array, total in zip(self.names, arrays, totals, strict=True):
                values, sizes, sums = block.usable(array[block.rows].astype(float, copy=False))
                if not values.min() >= 0:
                    self._refuse_negative(name, values[block.labels < self.classes])
                total[0] += sizes
                total[1] += sums
        return totals

    def _refuse_negative(self, name: str, values: Array) -> None:
        if (negative := values[np.isfinite(values) & (values < 0)]).size:
            raise FeatureError(
                f"column {name!r}: counts can't be negative; "
                f'pass method="contingency", or use `anova_f`, got {negative[0]}'
            )


@dataclass(frozen=True)
class ClassMoments(Statistic[Spread]):
    classes: int
    label = "moments by class"
    splits = True

    def summarize(self, batch: Batch) -> Spread:
        labels, *columns = batch.columns
        arrays = list(map(with_nans, columns))
        anchors = np.array([typical(array) if len(array) else 0.0 for array in arrays])
        anchors = np.nan_to_num(anchors, posinf=0, neginf=0)
        n, sums, squares = np.zeros((3, len(columns), self.classes))
        for block in _blocks(labels, self.classes):
            for i, array in enumerate(arrays):
                gaps = np.subtract(array[block.rows], anchors[i], dtype=float)
                gaps, sizes, added = block.usable(gaps)
                n[i] += sizes
                sums[i] += added
                squares[i] += block.sums(np.square(gaps, out=gaps))
        offsets = sums / np.maximum(n, 1)
        within = np.maximum(squares - sums * offsets, 0)
        anchors = np.repeat(anchors[:, None], self.classes, 1)
        spread = Spread(n, anchors, offsets, np.sqrt(within / np.maximum(n, 1)))
        # Where the sums cancelled, overflowed or vanished, take the slow and careful way.
        sound = within.sum(1) > np.maximum(1e-3 * squares.sum(1), 1e-280)
        for row in np.flatnonzero(~sound).tolist():
            careful = spread_by_group(*finite_by_group(columns[row], labels), self.classes)
            for field, values in zip(spread, careful, strict=True):
                field[row] = values
        return spread

    def merge(self, left: Spread, right: Spread) -> Spread:
        return Moments().merge(left, right)


def class_totals(
    columns: Sequence[ColumnNode], y: ColumnNode, classes: int
) -> Learning[tuple[Array, Array]]:
    """The number of finite values, and their sum."""
    parts = yield from together(
        ask(ClassTotals(classes, tuple(x.name for x in chunk)), y, *chunk)
        for chunk in runs_for_numpy(columns, _COLUMNS_TOGETHER)
    )
    totals = np.concatenate(parts)
    return totals[:, 0], totals[:, 1]


def class_moments(columns: Sequence[ColumnNode], y: ColumnNode, classes: int) -> Learning[Spread]:
    parts = yield from together(
        ask(ClassMoments(classes), y, *chunk)
        for chunk in runs_for_numpy(columns, _COLUMNS_TOGETHER)
    )
    return Spread(*map(np.concatenate, zip(*parts, strict=True)))
