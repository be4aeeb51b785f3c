"""The definition of a node that reads earlier rows. `polars_fe.history` computes it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, NoReturn, TypeAlias

import polars as pl

from polars_fe.graph.node import ColumnNode, Form

# A number of the clock's ticks, or a Polars duration whose length depends on the calendar.
Length: TypeAlias = int | float | str


@dataclass(frozen=True)
class Lag:
    """The n-th latest value."""

    n: int


@dataclass(frozen=True)
class Window:
    """A statistic of the values that became known within a length of time, or ever."""

    length: Length | None
    statistic: str


@dataclass(frozen=True)
class Decay:
    """The mean of the values, with weights that halve every so many ticks."""

    half_life: float


@dataclass(frozen=True)
class Since:
    """The time since the latest value, in units of so many ticks."""

    unit: int


Measure: TypeAlias = Lag | Window | Decay | Since


class Timing(NamedTuple):
    """When each row looks back, and when it becomes known: at `known_at`, or after the `gap`.

    Both columns are read in the type `clock`: a `Datetime`, `Int64` or `Float64`.
    """

    time: ColumnNode
    known_at: ColumnNode | None
    gap: Length
    clock: pl.DataType


class Recall(NamedTuple):
    """A measure of `value` over the rows that have a row's `keys`, and are known by its time.

    It has no formula, so it ends a row-wise stage: a `Plan` takes the node as one of its inputs.
    """

    keys: tuple[ColumnNode, ...]
    timing: Timing
    value: ColumnNode
    measure: Measure

    @property
    def asks_with(self) -> list[ColumnNode]:
        """What it reads of the row that looks back."""
        return [*self.keys, self.timing.time]

    @property
    def tells(self) -> list[ColumnNode]:
        """What else it reads of the earlier rows."""
        return [self.value, *filter(None, [self.timing.known_at])]

    @property
    def reads(self) -> Sequence[ColumnNode]:
        return [*self.asks_with, *self.tells]

    @property
    def block(self) -> None:
        return None

    def formula(self, _position: int, _form: Form, /) -> NoReturn:
        raise TypeError("a node that reads earlier rows has no row-wise formula")


def recall_of(node: ColumnNode) -> Recall:
    assert isinstance(node.definition, Recall)
    return node.definition
