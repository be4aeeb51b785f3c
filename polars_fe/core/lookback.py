"""The second kind of step, which reads earlier rows: its rule, and its work on one column."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from polars_fe import exprs
from polars_fe.core.call import Call
from polars_fe.core.rule import Rule, as_number, float_like
from polars_fe.core.specification import check_new_names, place_of
from polars_fe.errors import FeatureError, blaming
from polars_fe.graph import ColumnNode, Formula
from polars_fe.graph.recall import Lag, Measure, Recall, Since, Timing, Window
from polars_fe.history.spans import Span, clock_of
from polars_fe.stats.counts import as_category


@dataclass(frozen=True, kw_only=True)
class HistoryRule(Rule):
    """A rule that has measures in place of a formula.

    measures
        From the type of the clock, the measure for each suffix of an output's name.
    spans
        The lengths of time that the measures use, which the clock must hold.
    time
        The column of times; None if the input is that column.
    """

    measures: Callable[[pl.DataType], dict[str, Measure]]
    spans: Sequence[Span] = ()
    time: str | None = None
    known_at: str | None = None
    gap: Span | None = None

    @property
    def time_names(self) -> list[str]:
        return [name for name in (self.time, self.known_at) if name is not None]

    @property
    def says_when_known(self) -> bool:
        return self.gap is not None or self.known_at is not None


def learned_from_target(name: str) -> FeatureError:
    return FeatureError(
        f"it reads what {name} learned from the target in all rows, so a row would see its own "
        f"target and later ones through earlier rows; put this step before {name}"
    )


class Lookback:
    """A `HistoryRule` on one column. It learns nothing, so its outputs are defined at once.

    `times` are the columns of the rule's `time_names`.
    """

    monotone = None

    def __init__(
        self,
        step: int,
        call: Call,
        rule: HistoryRule,
        value: ColumnNode,
        times: Sequence[ColumnNode],
        keys: Sequence[ColumnNode],
        rename: Callable[[str], str] = str,
    ) -> None:
        self.step, self.call, self.rule = step, call, rule
        self.value, self.times, self.keys = value, times, keys
        self.inputs = [value, *times, *keys]
        self.wave = max(node.wave for node in self.inputs)
        self.place = place_of(call, [value.name])
        with blaming(self.place):
            self.time, known_at, *_ = *(times or [value]), None
            assert self.time is not None
            clock = clock_of(self.time, known_at, [*rule.spans, *filter(None, [rule.gap])])
            timing = Timing(self.time, known_at, rule.gap.on(clock) if rule.gap else 0, clock)
            groups, told = tuple(map(as_group, keys)), self._told()
            measures = rule.measures(clock)
            self.written = [f"{value.name}_{suffix}" for suffix in measures]
            check_new_names(self.written)
        self.outputs = [
            self._output(rename(name), Recall(groups, timing, told, measure))
            for name, measure in zip(self.written, measures.values(), strict=True)
        ]

    def _told(self) -> ColumnNode:
        """The value, with null for what nobody sees: NaN, and in a statistic infinities too."""
        x = self.rule.takes(self.value)
        if not self.value.dtype.is_float():
            return x
        if self.rule.takes is as_number:
            return x.converted("finite", lambda ref: pl.when(ref.is_finite()).then(ref), x.dtype)
        return x.converted("present", exprs.nan_to_null, x.dtype)

    def _output(self, name: str, recall: Recall) -> ColumnNode:
        dtype = float_like([self.value.dtype])
        statistic = recall.measure.statistic if isinstance(recall.measure, Window) else None
        if isinstance(recall.measure, Lag):
            dtype = self.value.dtype
        elif isinstance(recall.measure, Since):
            dtype = pl.Float64()
        elif statistic == "count":
            dtype = pl.UInt32()
        found = ColumnNode(name, pl.Unknown(), recall, self)
        x = found.ref.fill_null(0) if statistic in ("count", "sum") else found.ref
        return ColumnNode(name, dtype, Formula(x.cast(dtype), [found]), self)

    def on(self, value: ColumnNode) -> Lookback:
        """The same for a value of another type, with new outputs."""
        names = iter(node.name for node in self.outputs)
        rest = self.times, self.keys, lambda _: next(names)
        return Lookback(self.step, self.call, self.rule, value, *rest)


def as_group(key: ColumnNode) -> ColumnNode:
    """A key. That of an `Enum` is a node of its own, for which new data may bring any text."""
    is_enum = isinstance(key.dtype, pl.Enum)
    return key.converted("group", lambda ref: ref, key.dtype) if is_enum else as_category(key)
