"""The columns of a fit as one step finds them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from polars_fe.core.resolve import Columns, no_such_column, parts_of, weight_is_no_feature
from polars_fe.errors import FeatureError
from polars_fe.fitting.learner import Learner
from polars_fe.graph import ColumnNode
from polars_fe.scan.source import Source
from polars_fe.stats.target import Task

T = TypeVar("T")


class NotYet(Exception):
    """The step needs the whole list of its columns, which is still being learned."""

    def __init__(self, learners: Sequence[Learner[Any]] = ()) -> None:
        self.learners = learners


@dataclass(frozen=True)
class Setting:
    """What holds for all steps of a fit. The first of the `targets` is the fit's own."""

    targets: list[str]
    passthrough: list[str]
    task: Task
    source: Source
    # It is among the `passthrough` too.
    weight: str | None = None
    # Work that was bound before, so that binding a step again doesn't start it anew.
    started: dict[Hashable, Any] = field(default_factory=dict)


class View:
    """If it is `speculative`, an earlier step may add more columns, and the step is bound again."""

    def __init__(
        self, step: int, columns: Mapping[str, ColumnNode], setting: Setting, *, speculative: bool
    ) -> None:
        self.step, self.columns, self.setting = step, columns, setting
        self.speculative = speculative
        self.schema = {name: node.dtype for name, node in columns.items()}
        # Selectors skip these.
        self.hidden = {*setting.targets, *setting.passthrough}

    def once(self, key: tuple[Hashable, ...], make: Callable[[], T]) -> T:
        key, started = (self.step, *key), self.setting.started
        if (made := started.get(key)) is None:
            made = started[key] = make()
        return made

    def column(self, name: str) -> ColumnNode:
        if name not in self.columns:
            raise no_such_column(name, self.columns)
        return self.columns[name]

    def shows(self, node: ColumnNode) -> bool:
        return self.columns.get(node.name) is node

    def target(self, named: str | None = None) -> ColumnNode | None:
        name = named or next(iter(self.setting.targets), None)
        return None if name is None else self.column(name)

    def folds(self, folds: int | str | None) -> int | ColumnNode | None:
        if not isinstance(folds, str):
            return folds
        if folds in self.setting.targets:
            raise FeatureError(f"the folds can't be the target, got {folds!r}")
        self.refuse_weight([folds])
        return self.column(folds)

    def refuse_weight(self, names: Iterable[str]) -> None:
        if (weight := self.setting.weight) is not None and weight in names:
            raise weight_is_no_feature(weight)

    def refuse_untimed_target(self, names: Iterable[str]) -> None:
        if targets := set(self.setting.targets).intersection(names):
            raise FeatureError(
                f"it reads the target {min(targets)!r} of earlier rows, so say when that becomes "
                'known: with `known_at=`, a column of times, or with `gap=`, where "0s" is at once'
            )

    def need_all(self, columns: Columns | None) -> None:
        """Raise `NotYet` if a selector might match columns that are still to come."""
        named = columns is not None and all(isinstance(part, str) for part in parts_of(columns))
        if self.speculative and not named:
            raise NotYet
