"""Fitting: each scan gathers every statistic whose inputs are ready, over all steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from itertools import takewhile
from typing import Any

from polars_fe import checks
from polars_fe.core.call import Labels
from polars_fe.core.lookback import Lookback
from polars_fe.core.operation import Expression, Operation
from polars_fe.core.resolve import Columns, check_weight_name, no_such_column, select_names
from polars_fe.core.step import Fittable, Selection
from polars_fe.core.transform import Transform
from polars_fe.errors import FeatureError, blaming
from polars_fe.fitting.binding import Binding, Step, bind
from polars_fe.fitting.learner import Fitting, Learner
from polars_fe.fitting.progress import scan_progress
from polars_fe.fitting.view import Setting, View
from polars_fe.graph import ROW_NUMBER, ColumnNode, Form, Plan, sources_of
from polars_fe.model.state import State, StepRecord
from polars_fe.pause import collector_paused
from polars_fe.scan.source import Source
from polars_fe.stats.base import UNANSWERED, Request, ask, has_failed
from polars_fe.stats.order import Order, RowOrder
from polars_fe.stats.target import TASKS, Target, Task, learn_target


def fit_source(
    steps: Sequence[Step],
    source: Source,
    target: str | None = None,
    passthrough: Columns = (),
    task: Task = None,
    progress: bool | None = None,
    weight: str | None = None,
) -> State:
    with blaming("fit"):
        checks.one_of("task", task, TASKS)
        checks.require(isinstance(target, str | None), "target", "be a column's name", target)
        named = [
            target,
            *(name for step in steps if isinstance(step, Transform) for name in step.targets),
        ]
        targets = list(dict.fromkeys(name for name in named if name is not None))
        for name in targets:
            if name not in source.schema:
                raise no_such_column(name, source.schema)
        source.check_has_rows()
        kept = select_names(passthrough, source.schema, targets)
        if weight is not None:
            check_weight_name(weight, source.schema, targets)
            kept = list(dict.fromkeys([*kept, weight]))
    setting = Setting(targets, kept, task, source, weight)
    # A scan may run for hours, so only a fit in memory goes without the collector throughout.
    with closing(source), collector_paused() if source.is_in_memory else nullcontext():
        return _Planner(steps, source, setting, progress).run()


class _Planner:
    """Steps up to the first that has yet to name its outputs are settled.

    Later ones are bound speculatively, to the columns known so far, so that they can share scans.
    What they learn counts only if they get the same inputs once they are settled too.
    """

    def __init__(
        self, steps: Sequence[Step], source: Source, setting: Setting, progress: bool | None
    ) -> None:
        self.steps, self.source, self.setting, self.progress = steps, source, setting, progress
        self.sources = {n: ColumnNode(n, dtype, source=True) for n, dtype in source.schema.items()}
        self.columns = dict(self.sources)
        self.unweighted = source
        if setting.weight is not None:
            with blaming("fit"):
                self.source = source = source.weighted(self.sources[setting.weight])
        if setting.targets:
            source.skip_blank_rows(self.sources[setting.targets[0]])
        self.settled: list[Binding] = []
        self.unsettled: list[Binding] = []
        self.needed: list[Learner[Any]] = []
        self.speculative: list[Learner[Any]] = []
        self.scans: list[list[str]] = []
        self.order: dict[str, Order] = {}
        self._early_target: Learner[Target] | None = None

    def run(self) -> State:
        self._bind()
        while True:
            for learner in self.needed:
                if learner.error:
                    raise learner.error
            self.needed = [learner for learner in self.needed if not learner.done]
            if not self.needed:
                self._order_all_rows()
                return self._state()
            learners = dict.fromkeys([*self.needed, *self.speculative])
            ready = [learner for learner in learners if learner.is_ready()]
            self.source.release(self._live_values)
            if not self._recall(ready):
                waiting = set(learners).difference(ready)
                upcoming = [
                    r for learner in learners if learner in waiting for r in learner.requests
                ]
                self.source.foresee([r for learner in ready for r in learner.requests], upcoming)
                self._scan(ready)
            if any(learner.reshapes and learner.done for learner in ready):
                self._bind()

    @collector_paused()
    def _bind(self) -> None:
        self.unsettled, self.speculative = [], []
        columns = self.columns
        for index in range(len(self.settled), len(self.steps)):
            certain = not self.unsettled
            try:
                view = View(index, columns, self.setting, speculative=not certain)
                binding = bind(self.steps[index], view)
            except FeatureError:
                if certain:
                    raise
                break
            (self.needed if certain else self.speculative).extend(binding.learners)
            if certain and (error := next((x.error for x in binding.learners if x.error), None)):
                raise error
            if certain and binding.complete:
                self.settled.append(binding)
            else:
                if certain:
                    columns = dict(columns)
                self.unsettled.append(binding)
                if binding.stops_speculation:
                    break
            binding.change(columns)
        self._describe_target_early(columns)

    def _describe_target_early(self, columns: dict[str, ColumnNode]) -> None:
        """A selection step that waits for its candidates can have the classes known by then."""
        waiting = self.steps[len(self.settled) :]
        if any(isinstance(step, Selection) and step.choice.supervised for step in waiting):
            if self._early_target is None and (
                y := columns.get(next(iter(self.setting.targets), ""))
            ):
                self._early_target = Learner(learn_target(y, self.setting.task), "target")
            self.speculative += [self._early_target] if self._early_target else []

    def _recall(self, ready: list[Learner[Any]]) -> bool:
        """Advance the learners that need no scan, and return whether there were any."""
        served = False
        for learner in ready:
            with blaming(learner.place):
                answers = list(takewhile(bool, map(self.source.recall, learner.requests)))
            if len(answers) == len(learner.requests):
                self.scans[-1].append(_describe(learner))
                learner.advance(answers)
                served = True
        return served

    def _scan(self, ready: list[Learner[Any]]) -> None:
        requests = [request for learner in ready for request in learner.requests]
        ordered = self._order_matters(requests)
        order = [Request(RowOrder(), (ROW_NUMBER, *ordered))] if ordered else []
        with (
            blaming("fit"),
            scan_progress(self.progress, len(self.scans) + 1, self.source.rows) as on_rows,
        ):
            answers = iter(self.source.answer([*order, *requests], on_rows))
            self.source.check_has_rows()
            if order and (orders := next(answers)) is not UNANSWERED:
                self._compare_order(ordered, orders)
        self.scans.append([_describe(learner) for learner in ready])
        self._advance(ready, answers)

    @collector_paused()
    def _advance(self, ready: list[Learner[Any]], answers: Iterator[object]) -> None:
        for learner in ready:
            own = [next(answers) for _ in learner.requests]
            if has_failed(own) or not any(answer is UNANSWERED for answer in own):
                learner.advance(own)

    def _order_matters(self, requests: list[Request]) -> list[ColumnNode]:
        """The source columns to fingerprint, if this scan makes counted folds for an encoder."""
        encoders = [each.spec for each in self._fittings() if isinstance(each.spec.folds, int)]
        if not encoders:
            return []
        nodes = [node for request in requests for node in request.inputs]
        if not Plan(nodes, Form(training=True), stacking=True).numbers_rows:
            return []
        read = sources_of(value for e in encoders for value in (*e.inputs, *e.keys))
        read += [self.sources[name] for name in self.setting.targets]
        return [
            value
            for value in dict.fromkeys(read)
            if value.is_source and not (self.source.is_in_memory and value.name in self.order)
        ]

    def _compare_order(self, values: list[ColumnNode], orders: list[Order]) -> None:
        for value, order in zip(values, orders, strict=True):
            if not self.order.setdefault(value.name, order).matches(order):
                raise FeatureError(
                    "the rows came in another order in two scans, and counted folds depend on "
                    "it; sort the rows, or give `folds=` a column of fold labels"
                )

    def _order_all_rows(self) -> None:
        """Rows of weight zero are among the training rows that `transform` gets."""
        source = self.unweighted
        if self.order and self.setting.weight is not None and source.rows != self.source.rows:
            nodes = [self.sources[name] for name in self.order]
            orders = source.learn(ask(RowOrder(), ROW_NUMBER, *nodes))
            self.order = dict(zip(self.order, orders, strict=True))
            self.scans.append(["fit: row order"])

    def _fittings(self) -> list[Fitting]:
        work = (each for binding in (*self.settled, *self.unsettled) for each in binding.work)
        return [each for each in work if isinstance(each, Fitting)]

    def _live_values(self) -> list[ColumnNode]:
        values = [*self.columns.values()]
        values += [node for each in self._fittings() if not each.done for node in each.spec.inputs]
        for learner in (*self.needed, *self.speculative):
            values += [value for request in learner.requests for value in request.inputs]
        return values

    def _state(self) -> State:
        labels = Labels()
        records = []
        for step, binding in zip(self.steps, self.settled, strict=True):
            name = step.call.name if isinstance(step, Fittable) else "expression"
            label = labels.next(name)
            writes = [value.name for value in binding.writes]
            reads, removes = list(binding.reads), list(binding.removes)
            records.append(StepRecord(label, str(step), reads, writes, removes, binding.scores))
        return State(
            self.sources,
            [_finished(each) for binding in self.settled for each in binding.work],
            self.columns,
            self.setting.targets,
            self.setting.passthrough,
            records,
            self.scans,
            self.source.rows,
            self.order,
            weight=self.setting.weight,
        )


def _finished(work: Fitting | Expression | Lookback) -> Operation | Expression | Lookback:
    result = work.result if isinstance(work, Fitting) else work
    assert result is not None
    return result


def _describe(learner: Learner[Any]) -> str:
    labels = dict.fromkeys(request.statistic.label for request in learner.requests)
    is_block = isinstance(learner, Fitting) and learner.spec.is_block
    columns = f", {len(learner.spec.inputs):,} columns" if is_block else ""  # type: ignore[attr-defined]
    return f"{learner.place}{columns}: {', '.join(labels)}"
