"""Binding one step to the columns that it finds."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import polars as pl

from polars_fe import _polars, exprs
from polars_fe.core.call import Call
from polars_fe.core.operation import Expression, Operation, place_of
from polars_fe.core.resolve import (
    Columns,
    is_selection,
    no_such_column,
    parts_of,
    resolve,
    select_names,
)
from polars_fe.core.step import SCORES_SCHEMA, Candidates, Drop, Selection
from polars_fe.core.transform import Transform, cast, rule_of
from polars_fe.errors import FeatureError, blaming
from polars_fe.fitting.learner import Learner
from polars_fe.graph import ColumnNode
from polars_fe.stats.target import Task

T = TypeVar("T")
Step = pl.Expr | Selection | Drop


class NotYet(Exception):
    """The step needs the whole list of its columns, and an earlier step is still learning it."""


@dataclass
class Setting:
    """What holds for all steps of a fit. `memo` keeps bound work from one look to the next."""

    target: str | None
    targets: list[str]
    passthrough: list[str]
    task: Task
    memo: dict[Hashable, Any] = field(default_factory=dict)


class Binding:
    """What a step reads, writes and removes, as far as that is known yet.

    If the `columns` aren't `certain`, an earlier step may add more, and the step is bound again.
    """

    def __init__(
        self,
        index: int,
        step: Step,
        columns: Mapping[str, ColumnNode],
        setting: Setting,
        certain: bool,
    ) -> None:
        self.index, self.columns, self.setting, self.certain = index, columns, setting, certain
        self.step = step
        self.schema = {name: value.dtype for name, value in columns.items()}
        self.hidden = {*setting.targets, *setting.passthrough}
        self.operations: list[Operation | Expression] = []
        self.learners: list[Learner] = []
        self.reads: dict[str, None] = {}
        self.removes: dict[str, None] = {}
        self.writes: list[ColumnNode] = []
        self.scores: pl.DataFrame | None = None
        # False while a learner has yet to name some outputs.
        self.complete = True
        # Outputs whose names the user didn't choose.
        self._invented: set[ColumnNode] = set()
        self._keys: set[str] = set()
        self._supervised = False
        self.counts_folds = False
        # Whether nothing is known yet about the columns that the next step finds.
        self.stops_lookahead = False

    def bind(self) -> None:
        step = self.step
        if isinstance(step, Selection):
            self._select(step)
        elif isinstance(step, Drop):
            with blaming("drop"):
                self.removes = dict.fromkeys(select_names(step.columns, self.schema, self.hidden))
        else:
            self._write(step)

    def _once(self, key: tuple[Any, ...], make: Callable[[], T]) -> T:
        key = (self.index, *key)
        if key not in self.setting.memo:
            self.setting.memo[key] = make()
        made: T = self.setting.memo[key]
        return made

    def _column(self, name: str) -> ColumnNode:
        if name not in self.columns:
            raise no_such_column(name, self.columns)
        return self.columns[name]

    def _target(self, named: str | None = None) -> ColumnNode | None:
        name = named or self.setting.target
        return None if name is None else self._column(name)

    def _folds(self, folds: int | str | None) -> int | ColumnNode | None:
        if not isinstance(folds, str):
            return folds
        if folds in self.setting.targets:
            raise FeatureError(f"the folds can't be the target, got {folds!r}")
        return self._column(folds)

    def _need_all(self, columns: Columns | None) -> None:
        named = columns is not None and all(isinstance(p, str) for p in parts_of(columns))
        if not (self.complete and (self.certain or named)):
            raise NotYet

    def _select(self, step: Selection) -> None:
        self._need_all(step.columns)
        choice = step.choice
        with blaming(step.call.name):
            folds = self._folds(choice.folds)
            if step.columns is None:
                skipped = {*self.hidden, choice.folds}
                names = [n for n, t in self.schema.items() if n not in skipped and choice.suits(t)]
            else:
                names = select_names(step.columns, self.schema, {*self.hidden, str(choice.folds)})
            if leaked := set(names).intersection(self.setting.targets):
                raise FeatureError(f"the target can't be a candidate, got {min(leaked)!r}")
            target = self._target() if choice.supervised else None
        candidates = Candidates([self.columns[n] for n in names], target, self.setting.task, folds)
        self.reads = dict.fromkeys(names)
        self.scores = SCORES_SCHEMA.to_frame()
        if not names:
            return
        learner = self._once(
            (*candidates.columns, target, folds),
            lambda: Learner(choice.choose(candidates), step.call.name, reshapes=True),
        )
        self.learners.append(learner)
        self.complete, self.stops_lookahead = learner.done, not learner.done
        if learner.done:
            table = learner.result.select(pl.selectors.by_name(*SCORES_SCHEMA, require_all=False))
            table = table.cast({name: SCORES_SCHEMA[name] for name in table.columns})
            self.scores = pl.concat([self.scores, table], how="diagonal")
            self.removes = dict.fromkeys(
                self.scores.filter(~pl.col("kept"))["feature"].drop_nulls()
            )

    def _write(self, step: pl.Expr) -> None:
        if isinstance(step, Transform):
            self.writes = self._transform(step, (), [])
        else:
            self.writes = self._expression(step, (), self.hidden)
        with blaming(step.call.name if isinstance(step, Transform) else str(step)):
            self._check_target()
            self._check_names()

    def _expression(
        self, expr: pl.Expr, path: tuple[Any, ...], hidden: set[str]
    ) -> list[ColumnNode]:
        outputs = []
        with blaming(str(expr)):
            for resolved, dtype in resolve(expr, self.schema, hidden):
                name, bare = resolved.meta.output_name(), exprs.unnamed(resolved)
                inputs = self._roots(bare)
                if not _polars.is_row_wise(bare, {value.name: value.dtype for value in inputs}):
                    raise FeatureError(
                        "it looks at other rows, so it would learn again from test data. Make "
                        'the learning a step of its own, such as `fe.standardize("x")` or '
                        '`fe.aggregate(pl.col("x").mean()).alias("mean")`, and use its column in '
                        "the next step; or compute this before the pipeline. Parsing dates "
                        "needs a format, since Polars would guess one from the first rows"
                    )
                made = self._once(
                    (path, name, *inputs),
                    lambda: Expression.of(self.index, bare, inputs, name, dtype),  # noqa: B023
                )
                self.operations.append(made)
                outputs += made.outputs
        return outputs

    def _roots(self, expr: pl.Expr) -> list[ColumnNode]:
        names = dict.fromkeys(expr.meta.root_names())
        self.reads.update(names)
        return [self.columns[name] for name in names]

    def _inputs(
        self, columns: Columns, path: tuple[Any, ...], keys: list[ColumnNode], hidden: set[str]
    ) -> list[ColumnNode]:
        values: list[ColumnNode] = []
        for number, part in enumerate(parts_of(columns)):
            if isinstance(part, Transform):
                values += self._transform(part, (*path, number), keys, hidden)
            elif isinstance(part, str) or is_selection(part):
                names = select_names(part, self.schema, hidden)
                self.reads.update(dict.fromkeys(names))
                values += [self.columns[name] for name in names]
            else:
                values += self._expression(part, (*path, number), hidden)
        return list(dict.fromkeys(values))

    def _transform(
        self, step: Transform, path: tuple[Any, ...], keys: list[ColumnNode], hidden: Any = None
    ) -> list[ColumnNode]:
        rule, removes = step.rule, dict(self.removes)
        named_target, folds = rule.supervision or (None, None)
        with blaming(step.call.name):
            reads, self.reads = self.reads, {}
            own_keys = self._inputs(step.keys, (*path, "keys"), [], self.hidden)
            self._keys.update(self.reads)
            self.reads = reads
            keys = list(dict.fromkeys([*keys, *own_keys]))
            hidden = {
                *(hidden or self.hidden),
                str(folds),
                *(k.name for k in keys if self._shows(k)),
            }
            target = self._target(named_target) if rule.supervision else None
            fold_source = self._folds(folds)
            self._supervised |= bool(rule.supervision)
            self.counts_folds |= isinstance(folds, int)
            if rule.aggregate:
                return self._aggregates(step, path, keys, hidden)
            inputs = self._inputs(step.columns, path, keys, hidden)
            split = len(inputs)
            if rule.others is not None:
                inputs += self._inputs(rule.others, (*path, "others"), keys, hidden)
        if rule.joint:
            self._need_all(step.columns if rule.others is None else None)
        outputs = []
        for own in [inputs] * bool(split) if rule.joint else [[value] for value in inputs]:

            def start(own: list[ColumnNode] = own) -> tuple[Operation, Learner | None]:
                operation = Operation(
                    self.index, step.call, rule, own, min(split, len(own)), keys, fold_source,
                    step.renamed,
                )  # fmt: skip
                return operation, self._started(operation, target)

            with blaming(place_of(step.call, own)):
                operation, learner = self._once((path, target, fold_source, *keys, *own), start)
                made = self._cast(step, self._adopt(operation, learner), path)
            outputs += made
            # Only the data tells whether some rules write new columns or work in place.
            if rule.names and operation.written != [own[0].name]:
                if rule.replaces:
                    self.removes.update(dict.fromkeys(self._replaced(own[:split])))
                if not step.is_aliased:
                    self._invented.update(made)
        if rule.names and rule.joint and not rule.replaces:
            # It only adds columns, whatever is nested in it.
            self.removes = removes
        return outputs

    def _shows(self, value: ColumnNode) -> bool:
        return self.columns.get(value.name) is value

    def _replaced(self, inputs: Sequence[ColumnNode]) -> list[str]:
        """The inputs that were given by name or selector, perhaps through inner transforms."""
        names = []
        for value in inputs:
            while not self._shows(value) and isinstance(value.origin, Operation):
                same = [source for source in value.origin.inputs if source.name == value.name]
                if not same:
                    break
                value = same[0]
            if self._shows(value):
                names.append(value.name)
        return names

    def _started(self, operation: Operation, target: ColumnNode | None) -> Learner | None:
        if not operation.rule.learn:
            operation.build()
            return None
        operation.declare(operation.expected_names())
        learning = operation.fit(target, self.setting.task)
        place = place_of(operation.call, operation.inputs)
        return Learner(learning, place, reshapes=operation.outputs is None)

    def _adopt(self, operation: Operation, learner: Learner | None = None) -> list[ColumnNode]:
        self.operations.append(operation)
        if learner:
            self.learners.append(learner)
        self.complete &= operation.outputs is not None
        if any(value in self._invented for value in operation.inputs):
            self._invented.update(operation.outputs or ())
        return operation.outputs or []

    def _cast(
        self, step: Transform, values: list[ColumnNode], path: tuple[Any, ...]
    ) -> list[ColumnNode]:
        for modifier in step.modifiers:
            if modifier.method == "cast":
                call = cast("", *modifier.args, **modifier.kwargs).call

                def start(value: ColumnNode, call: Call = call) -> Operation:
                    operation = Operation(self.index, call, rule_of(call), [value], 1)
                    operation.build()
                    return operation

                made = [self._once((path, "cast", v), lambda: start(v)) for v in values]  # noqa: B023
                values = [output for operation in made for output in self._adopt(operation)]
        return values

    def _aggregates(
        self, step: Transform, path: tuple[Any, ...], keys: list[ColumnNode], hidden: set[str]
    ) -> list[ColumnNode]:
        assert isinstance(step.columns, pl.Expr)
        outputs = []
        for resolved, dtype in resolve(step.columns, self.schema, hidden):
            name, bare = step.renamed(resolved.meta.output_name()), exprs.unnamed(resolved)
            # A count of rows names no column, but needs one to count.
            spare = keys or [value for n, value in self.columns.items() if n not in hidden]
            inputs = self._roots(bare) or spare[:1]
            if not _polars.is_scalar(bare, {value.name: value.dtype for value in inputs}):
                raise FeatureError(f"`expr` must give one value per group, got {bare}")

            def start(
                bare: pl.Expr = bare,
                inputs: list[ColumnNode] = inputs,
                name: str = name,
                dtype: Any = dtype,
            ) -> tuple[Operation, Learner | None]:
                call = step.call.changed(expr=bare)
                operation = Operation(
                    self.index, call, rule_of(call), inputs, len(inputs), keys, None, lambda _: name
                )
                operation.dtype = operation.rule.gives([dtype])
                return operation, self._started(operation, None)

            made = self._adopt(*self._once((path, name, *keys, *inputs), start))
            outputs += self._cast(step, made, path)
        return outputs

    def _check_target(self) -> None:
        written = [value.name for value in self.writes]
        for target in self.setting.targets:
            alone = list(self.reads) == written == [target] and not self._supervised
            if target in self._keys or (target in self.reads and not alone):
                raise FeatureError(
                    f"it reads the target {target!r}, which would leak into the features. To learn "
                    "from the target, use `target_encode`; to transform the target, name it alone "
                    "in a step that keeps its name"
                )
            if target in written and not alone:
                raise FeatureError(f"it would overwrite the target; alias it, got {target!r}")

    def _check_names(self) -> None:
        makers: dict[str, ColumnNode] = {}
        for value in self.writes:
            if (other := makers.setdefault(value.name, value)) is not value:
                raise FeatureError(
                    f"{_maker(other)} and {_maker(value)} would both write {value.name!r}; "
                    "rename one of them"
                )
            taken = value.name in self.columns and value.name not in self.removes
            if taken and value in self._invented:
                raise FeatureError(
                    f"{_maker(value)} would overwrite the column {value.name!r}; rename one of "
                    "them, for instance with `.name.suffix` on this step"
                )


def _maker(value: ColumnNode) -> str:
    return "the output of " + ", ".join(repr(source.name) for source in value.origin.inputs[:3])
