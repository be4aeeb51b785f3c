"""Moments and totals of columns, where those of a bag are taken from its cells alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from polars_fe import checks
from polars_fe.graph import ColumnNode
from polars_fe.graph.bag import Bag
from polars_fe.graph.family import by_bag
from polars_fe.numerics import Array
from polars_fe.numerics.spread import Spread, spread_by_group
from polars_fe.numerics.weights import taken, weighed
from polars_fe.stats.base import Batch, Learning, Statistic, Weights, ask, together
from polars_fe.stats.moments import ClassTotals, Moments, Totals
from polars_fe.stats.tallies import for_numpy

S = TypeVar("S", Spread, Totals)


@dataclass(frozen=True)
class _OfBag(Statistic[S], Generic[S]):
    """What the `dense` statistic would give for all the outputs, from the value that they share."""

    dense: Any
    bag: Bag
    label = "sparse moments"
    splits = True
    weights = Weights.HONOURED

    def summarize(self, batch: Batch) -> S:
        (shared,), width, classes = batch.values, self.bag.width, _classes(self.dense)
        # Rows that don't count go to one more class, which is cut off at the end.
        labels = np.zeros(len(shared), np.intp)
        if batch.target is not None:
            labels[:] = batch.target.fill_null(classes).to_numpy()
        labels[shared.is_null().to_numpy()] = classes
        rows, columns, values = self.bag.cells(shared)
        slots, size = labels[rows] * width + columns, (classes + 1) * width
        weights, values = taken(batch.weights, rows), values.astype(float, copy=False)

        def of_class(row_weights: Array | None) -> Array:
            return np.bincount(labels, row_weights, classes + 1).astype(float).repeat(width)

        summary: Any
        if isinstance(self.dense, ClassTotals):
            totals = np.bincount(slots, weighed(values, weights), size).astype(float)
            summary = Totals(of_class(batch.weights), totals, np.zeros(size))
        else:
            cells = spread_by_group(values, slots, size, weights)
            # Rounding of weights mustn't invent zeros in a column that has none.
            has_zeros = np.bincount(slots, minlength=size) < of_class(None)
            zeros = np.maximum(of_class(batch.weights) - cells.weight, 0) * has_zeros
            summary = cells.merged(Spread(zeros, *np.zeros((3, size))))
        result: S = summary._make(field.reshape(-1, width)[:classes] for field in summary)
        return result

    def merge(self, left: S, right: S) -> S:
        merged: S = self.dense.merge(left, right)
        return merged


def _classes(statistic: Moments | ClassTotals) -> int:
    return statistic.classes if isinstance(statistic, ClassTotals) else statistic.groups or 1


def ask_by_column(
    statistic: Any,
    columns: Sequence[ColumnNode],
    target: ColumnNode | None = None,
) -> Learning[Any]:
    """Ask for `Moments` or `ClassTotals` of the columns, without making any bag dense."""
    bags, others = by_bag(columns)
    plain: Learning[Any] = ask(
        statistic, *(for_numpy(columns[place]) for place in others), target=target
    )
    if not bags:
        return (yield from plain)
    for own in bags:
        checks.table_cells(_classes(statistic) * own.bag.width, "the classes and the columns")
    learners: list[Learning[Any]] = [
        ask(_OfBag(statistic, own.bag), own.shared, target=target) for own in bags
    ]
    summaries = yield from together([*learners, plain] if others else learners)
    joined = np.empty((len(summaries[0]), _classes(statistic), len(columns)))
    for own, summary in zip(bags, summaries, strict=False):
        joined[..., own.places] = np.array(summary)[..., own.positions]
    if others:
        joined[..., others] = summaries[-1]
    return summaries[0]._make(joined)
