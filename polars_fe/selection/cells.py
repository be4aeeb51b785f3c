"""A column cut into cells that any rows can be counted in: its categories, or quantile bins."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.core.rule import as_number
from polars_fe.graph import ColumnNode
from polars_fe.graph.operations import Bucketize, LookUp
from polars_fe.stats.base import Learning, ask, both
from polars_fe.stats.contingency import is_ordered
from polars_fe.stats.counts import Counts, as_category, count
from polars_fe.stats.quantiles import quantiles
from polars_fe.stats.tallies import FewValues
from polars_fe.transforms.binning import quantile_edges


class Cells(NamedTuple):
    """`marks` are categories, or else inner edges. Two more cells follow those that they make."""

    marks: pl.Series
    are_edges: bool = False

    @property
    def unseen(self) -> int:
        return len(self.marks) + self.are_edges

    @property
    def missing(self) -> int:
        return self.unseen + 1

    def of(self, x: ColumnNode) -> ColumnNode:
        """Each row's cell."""
        if self.are_edges:
            x = as_float(x)
            place = x.derive(Bucketize(x.ref, self.marks), pl.UInt32())
            return place.derive(place.ref.fill_null(self.missing), pl.UInt32())
        x = as_category(x)
        place = x.derive(LookUp(x.ref, x.dtype, self.marks), pl.UInt32())
        cell = pl.when(x.ref.is_not_null()).then(place.ref.fill_null(self.unseen))
        return place.derive(cell.fill_null(self.missing), pl.UInt32(), x)


def learn_cells(x: ColumnNode, bins: int) -> Learning[Cells]:
    """Numbers and dates with more than `bins` values get the bins of `bin_quantile`."""
    if not is_ordered(x.dtype):
        table = yield from count(Counts(("category",)), as_category(x))
        return Cells(table["category"].drop_nulls())
    levels = np.linspace(0, 1, bins + 1)
    few, found = yield from both(
        ask(FewValues(bins + 1), as_category(x)), quantiles(as_float(x), levels)
    )
    if few.count() <= bins:
        return Cells(few.drop_nulls())
    return Cells(quantile_edges(found)["edge"], are_edges=True)


def as_float(x: ColumnNode) -> ColumnNode:
    if x.dtype.is_temporal():
        return x.converted("float ticks", lambda r: r.to_physical().cast(pl.Float64), pl.Float64())
    return as_number(x)
