"""The quantile bins of a column, and the classes in each bin, from one scan.

A presample places a bracket around each edge. The scan counts each class below the brackets and
keeps its values inside them, which tells both the exact edges and the counts between them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.numerics import Array
from polars_fe.numerics.ranks import distinct, useful_quantile_edges
from polars_fe.stats.base import Batch, Statistic, finite, floats
from polars_fe.stats.quantiles import CellCounts, Cells, RankSearch, quantiles_at, ranks_of

# Each class takes a pass over the batch.
MOST_CLASSES = 12


class ClassCounts(NamedTuple):
    """`odd` counts minus infinity, infinity and all rows, with a column for each class."""

    by_class: list[CellCounts]
    odd: Array


@dataclass(frozen=True, eq=False)
class ClassCells(Statistic[ClassCounts]):
    """It is idle unless it was aimed, at brackets that fit in memory."""

    bins: int
    classes: int
    cells: Cells | None = None
    label = "quantile bins by class"
    holds_values = True

    @property
    def levels(self) -> Array:
        return np.linspace(0, 1, self.bins + 1)

    @property
    def is_idle(self) -> bool:
        return self.cells is None

    def wants_presample(self) -> bool:
        return True

    def aimed(self, presample: pl.Series, rows: int, room: int) -> ClassCells:
        values = finite(floats(presample))
        # A glance shows of most columns that they have many values.
        is_few = len(distinct(values[:1000])) <= self.bins < len(presample) // 8
        if is_few and len(values := distinct(values)) <= self.bins:
            watched, tied = np.ones(len(values) + 1, bool), np.ones(len(values), bool)
            cells = Cells(values, watched, 0, 0, fits=True, tied=tied if len(values) else None)
        else:
            cells = Cells.whole(self.levels).aimed(presample, rows, room)
        return replace(self, cells=cells) if cells.fits else self

    def summarize(self, batch: Batch) -> ClassCounts:
        by_class, odd = [], np.zeros((3, self.classes), int)
        assert batch.target is not None
        for label in range(self.classes if self.cells else 0):
            assert self.cells is not None
            own = batch.values[0].filter(batch.target == label)
            by_class.append(
                counts := self.cells.summarize(Batch([own], room=batch.room or 1 << 62))
            )
            odd[2, label] = len(own)
            if counts.sizes[0] < own.count():
                values = floats(own)
                odd[:2, label] = [np.count_nonzero(values == end) for end in (-np.inf, np.inf)]
        return ClassCounts(by_class, odd)

    def merge(self, left: ClassCounts, right: ClassCounts) -> ClassCounts:
        pairs = zip(left.by_class, right.by_class, strict=True)
        return ClassCounts([a.cells.merge(a, b) for a, b in pairs], left.odd + right.odd)

    def table(self, counts: ClassCounts) -> Array | None:
        """A row for each level and one for missing values; None if the scan can't tell them."""
        if not counts.by_class or any(each.held.stride > 1 for each in counts.by_class):
            return None
        edges = self._edges(counts)
        if edges is None:
            return None
        sizes = np.concatenate([each.sizes for each in counts.by_class])
        below = np.column_stack([_below(each, edges) for each in counts.by_class]) + counts.odd[0]
        valued = sizes + counts.odd[0] + counts.odd[1]
        return np.diff(np.vstack([np.zeros_like(sizes), below, valued, counts.odd[2]]), axis=0)

    def _edges(self, counts: ClassCounts) -> Array | None:
        roomy = (each._replace(held=each.held._replace(room=1 << 62)) for each in counts.by_class)
        whole = reduce(counts.by_class[0].cells.merge, roomy)
        if not whole.sizes[0]:
            return None
        search = RankSearch(whole, ranks_of(whole.sizes, self.levels))
        ends = np.array([-np.inf, np.inf])[counts.odd[:2].any(1)]
        seen = distinct(whole.cells.edges[whole.up_to > whole.below], search.sample, ends)
        if len(seen) <= self.bins:
            is_exact = not search.sizes[~whole.cells.watched].any()
            # Larger integers may differ where their floats don't.
            return seen[1:] if is_exact and (np.abs(finite(seen)) < 2**53).all() else None
        if not search.settled.all():
            return None
        edges, kept = useful_quantile_edges(
            *quantiles_at(whole.sizes, self.levels, search.values)[1:]
        )
        # A constant among infinities still gets a bin above it.
        return edges[kept] if kept.any() else np.nextafter(search.values[:1], np.inf)


def _below(counts: CellCounts, bounds: Array) -> Array:
    """How many finite values lie below each bound, which is on an edge or in a watched cell."""
    edges, kept = counts.cells.edges, np.sort(np.concatenate(counts.held.parts))
    cell = edges.searchsorted(bounds)
    start = np.append(-np.inf, edges)[cell]
    inside = kept.searchsorted(bounds) - kept.searchsorted(start, "right")
    is_edge = np.append(edges, np.inf)[cell] == bounds
    at_edge = np.append(counts.below, counts.sizes)[cell]
    return np.where(is_edge, at_edge, np.append(0, counts.up_to)[cell] + inside)
