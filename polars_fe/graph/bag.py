"""Outputs that are mostly zero, read off a list of the positions of those that aren't."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl

from polars_fe import _polars
from polars_fe.numerics import Array


class Cells(NamedTuple):
    """The entries of a matrix that aren't zero."""

    rows: Array
    columns: Array
    values: Array

    def moved(self, places: Array) -> Cells:
        """With each column at its new place; those whose place is negative are left out."""
        columns = places[self.columns]
        if columns.min(initial=0) >= 0:
            return Cells(self.rows, columns, self.values)
        kept = columns >= 0
        return Cells(self.rows[kept], columns[kept], self.values[kept])


@dataclass(frozen=True, eq=False)
class Bag:
    """Each row has a position or a list of them, and output `i` counts how often `i` is there.

    Positions that are null or beyond the last count nowhere. A null row makes every output null.
    With `weights`, shaped `[group, output]`, a position is `group * width + i`; the counts are
    then weighted, and each row is scaled to length 1.
    """

    width: int
    dtype: pl.DataType
    weights: Array | None = None
    # On more rows, one expression for each output costs less than `stacked` does.
    most_rows: ClassVar[int] = 99_000

    def cells(self, positions: pl.Series) -> Cells:
        """In the order of the rows, and then of the columns. A null row has none."""
        end = self.width if self.weights is None else self.weights.size
        if isinstance(positions.dtype, pl.List):
            rows, items = _exploded(positions)
            cells = _counted(rows, _filled(items, end), end)
        else:
            columns = _filled(positions, end)
            rows = np.flatnonzero(columns < end)
            cells = Cells(rows, columns[rows], np.ones(len(rows), np.uint32))
        if self.weights is None:
            return cells
        weighted = cells.values * self.weights.take(cells.columns)
        weighted /= np.sqrt(np.bincount(cells.rows, weighted * weighted))[cells.rows]
        return Cells(cells.rows, cells.columns % np.uint32(self.width), weighted)

    def places(self, wanted: Sequence[int], places: Sequence[int] | None = None) -> Array:
        """For `Cells.moved`: the `wanted` outputs go to the `places`, or else side by side."""
        moves = np.full(self.width, -1, np.int32)
        moves[wanted] = np.arange(len(wanted)) if places is None else places
        return moves

    def stacked(self, positions: pl.Series, wanted: Sequence[int]) -> pl.Series:
        """The `wanted` outputs, dense and end to end."""
        if self.weights is None and not isinstance(positions.dtype, pl.List):
            codes = _filled(positions, self.width)
            matrix = (codes == np.array(wanted, codes.dtype)[:, None]).view(np.uint8)
        else:
            rows, columns, values = self.cells(positions).moved(self.places(wanted))
            kind = np.uint8 if self.dtype in (pl.Boolean, pl.UInt8) else values.dtype
            matrix = np.zeros((len(wanted), len(positions)), kind)
            matrix[columns, rows] = values
        series = _polars.series_of(matrix.ravel())
        series = series if series.dtype == self.dtype else series.cast(self.dtype)
        if not positions.has_nulls():
            return series
        is_there = pl.Series(np.tile(positions.is_not_null().to_numpy(), len(wanted)))
        return series.zip_with(is_there, series.clear(1))


def _exploded(lists: pl.Series) -> tuple[Array, pl.Series]:
    """The row of each item, and the items."""
    # Each method of the lists runs a query, which a row to serve can do without.
    if len(lists) == 1 and (items := lists[0]) is not None:
        return np.zeros(len(items), np.uint64), items
    lengths = _filled(lists.list.len(), 0).astype(np.intp)
    rows = np.arange(len(lists), dtype=np.uint64).repeat(lengths)
    return rows, lists.explode(empty_as_null=False, keep_nulls=False)


def _filled(numbers: pl.Series, null: int) -> Array:
    return (numbers.cast(pl.UInt32).fill_null(null) if numbers.has_nulls() else numbers).to_numpy()


def _counted(rows: Array, columns: Array, width: int) -> Cells:
    """How often each pair occurs. A pair is packed into one integer, for a quick sort."""
    pairs = rows << np.uint64(32)
    pairs |= columns
    pairs = pairs[columns < width]
    pairs.sort()
    is_edge = np.ones(len(pairs) + 1, bool)
    np.not_equal(pairs[1:], pairs[:-1], out=is_edge[1:-1])
    edges = np.flatnonzero(is_edge)
    pairs = pairs[edges[:-1]]
    counts = (edges[1:] - edges[:-1]).astype(np.uint32)
    return Cells((pairs >> np.uint64(32)).astype(np.uint32), pairs.astype(np.uint32), counts)
