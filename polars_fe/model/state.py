"""Everything that a fitted pipeline consists of."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from polars_fe.core.lookback import Lookback
from polars_fe.core.operation import Expression, Operation
from polars_fe.graph import ColumnNode, Plan
from polars_fe.stats.order import Order


class StepRecord(NamedTuple):
    """`label` is the step's function, numbered if it recurs; `text` is its whole call."""

    label: str
    text: str
    reads: list[str]
    writes: list[str]
    removes: list[str]
    # A selection step's table, in `SCORES_SCHEMA`.
    scores: pl.DataFrame | None = None


@dataclass(frozen=True)
class State:
    # The columns of the training data.
    sources: dict[str, ColumnNode]
    # In an order that has each after those that make its inputs. `step` indexes `steps`.
    operations: list[Operation | Expression | Lookback]
    # The columns after the last step, in order, with the targets and the passthrough.
    outputs: dict[str, ColumnNode]
    # The fit's target first, then others that steps name.
    targets: list[str]
    passthrough: list[str]
    steps: list[StepRecord]
    # For each scan, a line for each thing that it learned.
    scans: list[list[str]]
    rows: int | None
    # By source column, where counted folds depend on the order of the rows.
    order: dict[str, Order]
    # The column that weighted the fit, which is among the `passthrough`.
    weight: str | None = None

    @cached_property
    def features(self) -> dict[str, ColumnNode]:
        """The outputs, less the targets and the passthrough."""
        others = {*self.targets, *self.passthrough}
        return {name: node for name, node in self.outputs.items() if name not in others}

    @cached_property
    def lookbacks(self) -> list[Lookback]:
        return [each for each in self.operations if isinstance(each, Lookback)]

    @cached_property
    def needed_lookbacks(self) -> list[Lookback]:
        """Those that the outputs need directly, if any."""
        recalled = Plan(self.outputs.values(), stacking=True).recalled if self.lookbacks else []
        needed = {node.origin for node in recalled}
        return [each for each in self.lookbacks if each in needed]

    @cached_property
    def by_column(self) -> list[Operation | Expression | Lookback]:
        """The operations, with each block as one for each of its columns."""
        return [
            part
            for each in self.operations
            for part in (each.by_column() if isinstance(each, Operation) else [each])
        ]
