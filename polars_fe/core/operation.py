"""One transform, or one user's expression, at work on particular columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from polars_fe import checks
from polars_fe.core.call import Call
from polars_fe.core.data import Data
from polars_fe.core.learned import Learned, Params
from polars_fe.core.rule import Rule
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode, Formula
from polars_fe.stats.base import Learning
from polars_fe.stats.groups import Folds, Groups
from polars_fe.stats.target import Task

NOTHING = Learned()


@dataclass(eq=False)
class Expression:
    """A user's row-wise expression with one output."""

    step: int
    expr: pl.Expr
    inputs: Sequence[ColumnNode]
    outputs: list[ColumnNode]
    text: str

    @classmethod
    def of(
        cls, step: int, expr: pl.Expr, inputs: Sequence[ColumnNode], name: str, dtype: pl.DataType
    ) -> Expression:
        output = ColumnNode(name, dtype, Formula(expr, inputs, by_name=True))
        output.origin = made = cls(step, expr, inputs, [output], str(expr))
        return made


@dataclass(eq=False)
class Operation:
    """`outputs` is None while the names depend on data that hasn't been seen."""

    step: int
    call: Call
    rule: Rule
    inputs: Sequence[ColumnNode]
    # Where the rule's `others` start among the inputs.
    split: int = 0
    keys: Sequence[ColumnNode] = ()
    fold_source: int | ColumnNode | None = None
    # What the call's `.alias` and `.name` do to the name of an output.
    rename: Callable[[str], str] = str
    learned: Learned = NOTHING
    groups: Groups | None = None
    folds: Folds | None = None
    outputs: list[ColumnNode] | None = None
    # The outputs' names as the formula gives them.
    written: list[str] = field(default_factory=list)
    # Whether the formula has another form for many rows.
    has_long_form: bool = False

    def __post_init__(self) -> None:
        self.prepared = [self._prepared(value) for value in self.inputs]
        self.dtype = self.rule.gives([value.dtype for value in self.inputs])

    def _prepared(self, value: ColumnNode) -> ColumnNode:
        try:
            return self.rule.takes(value)
        except FeatureError as error:
            if len(self.inputs) == 1:
                raise
            raise FeatureError(f"column {value.name!r}: {error}") from None

    def expected_names(self, *, inline: bool = False) -> Sequence[str] | None:
        names = (inline and self.rule.inline_names) or self.rule.names
        own = [value.name for value in self.inputs]
        return names(own) if names else own[:1]

    def declare(self, names: Sequence[str] | None) -> None:
        """Make the outputs, so that later steps can be planned before this one has learned."""
        if names is not None:
            check_new_names(names)
            self.written = list(names)
            self.outputs = [ColumnNode(self.rename(name), self.dtype) for name in names]
            for output in self.outputs:
                output.origin = self

    def learn(
        self, target: ColumnNode | None, task: Task, *, inline: bool = False
    ) -> Learning[None]:
        if self.rule.learn:
            data = Data(self.prepared, self.keys, target, task, self.fold_source, inline)
            self.learned = yield from self.rule.learn(data)
            self.groups, self.folds = data.groups, data.folds

    def params(self, **options: object) -> Params:
        params = Params(self.prepared, self.learned, self.groups, **options)  # type: ignore[arg-type]
        params.split = self.split
        return params

    def formulas(self, params: Params, refs: Sequence[pl.Expr]) -> list[tuple[str, pl.Expr]]:
        made = self.rule.apply(list(refs) if self.rule.joint else refs[0], params)
        if isinstance(made, pl.Expr):
            made = [(self.inputs[0].name, made)]
        pairs = list(made.items() if isinstance(made, Mapping) else made)
        if isinstance(self.dtype, pl.Float32):
            return [(name, expr.cast(pl.Float32)) for name, expr in pairs]
        return pairs

    def build(self, *, long: bool = False) -> list[ColumnNode]:
        """Give the outputs their formulas."""
        params, refs = self.params(long=long), [value.ref for value in self.prepared]
        pairs = self.formulas(params, refs)
        self.has_long_form = params.has_long_form
        if self.outputs is None:
            self.declare([name for name, _ in pairs])
        assert self.outputs is not None
        for output, (_, expr) in zip(self.outputs, pairs, strict=True):
            output.formula = params.formula(expr)
        if self.folds:
            params = self.params(folds=self.folds)
            for output, (_, expr) in zip(self.outputs, self.formulas(params, refs), strict=True):
                output.training = params.formula(expr)
        return self.outputs

    def fit(self, target: ColumnNode | None, task: Task) -> Learning[None]:
        yield from self.learn(target, task)
        self.build()


def place_of(call: Call, inputs: Sequence[ColumnNode]) -> str:
    return f"{call.name}, column {inputs[0].name!r}" if len(inputs) == 1 else call.name


def check_new_names(names: Sequence[str]) -> None:
    if len(names) > 1:
        checks.output_width(len(names), "ask for fewer")
        name, times = Counter(names).most_common(1)[0]
        if times > 1:
            raise FeatureError(f"two of its outputs would be called {name!r}; rename one's source")
