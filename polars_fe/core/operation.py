"""A transform that has learned, or a user's expression, at work on particular columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from polars_fe import _polars, checks
from polars_fe.core.data import Data
from polars_fe.core.learned import Learned, Params
from polars_fe.core.registry import module_of
from polars_fe.core.rule import as_number
from polars_fe.core.specification import Specification
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode, Form, Formula
from polars_fe.graph.builder import Builder, TemplateBuilder
from polars_fe.graph.family import Family, Members
from polars_fe.graph.lowering import Lowering
from polars_fe.graph.node import Block
from polars_fe.stats.base import Learning
from polars_fe.stats.groups import Folds, Groups
from polars_fe.stats.tallies import for_numpy
from polars_fe.stats.target import Task

# Fewer columns cost less as one expression each than as a stack.
_LEAST_STACKED = 3
_NOTHING = Learned()


@dataclass(frozen=True, eq=False)
class Expression:
    """A user's row-wise expression with one output."""

    step: int
    expr: pl.Expr
    inputs: Sequence[ColumnNode]
    text: str
    wave: int
    outputs: list[ColumnNode] = field(default_factory=list)
    monotone = None

    @classmethod
    def of(
        cls,
        step: int,
        expr: pl.Expr,
        inputs: Sequence[ColumnNode],
        name: str,
        dtype: pl.DataType,
        text: str | None = None,
    ) -> Expression:
        made = cls(step, expr, inputs, text or str(expr), max((x.wave for x in inputs), default=0))
        made.outputs.append(ColumnNode(name, dtype, Formula(expr, inputs, by_name=True), made))
        return made

    @property
    def place(self) -> str:
        return self.text

    @property
    def schema(self) -> dict[str, pl.DataType]:
        return {node.name: node.dtype for node in self.inputs}


@dataclass(frozen=True, eq=False)
class Operation:
    """A specification and what it learned. It makes its outputs' formulas when asked for them."""

    spec: Specification
    learned: Learned = _NOTHING
    groups: Groups | None = None
    folds: Folds | None = None
    # The outputs' names as the formula gives them, and their nodes. `define` fills both.
    written: list[str] = field(default_factory=list)
    outputs: list[ColumnNode] = field(default_factory=list)
    _formulas: dict[Form, tuple[Sequence[str], Sequence[Formula]]] = field(
        default_factory=dict, init=False
    )
    _columns: dict[int, Operation] = field(default_factory=dict, init=False)

    @property
    def step(self) -> int:
        return self.spec.step

    @property
    def inputs(self) -> Sequence[ColumnNode]:
        return self.spec.inputs

    @property
    def dtype(self) -> pl.DataType:
        """The type of the outputs."""
        learned_type = self.spec.rule.learned_type
        return learned_type(self.learned) if learned_type else self.spec.dtype

    def define(self, written: Sequence[str] | None, outputs: list[ColumnNode] | None) -> Operation:
        """Become the definition of the outputs, which are made now if there are none yet."""
        # One formula is made at once, so that any fault of it shows in the fit.
        if self.spec.is_block:
            assert written is not None and self._as_block
        else:
            names, _ = self._made(Form())
            written = names if written is None else written
            if len(names) != len(written):
                raise FeatureError(
                    f"its formula gives {names[:20]}, and its names are {written[:20]}"
                )
            if not (self.block and self.block.bag):
                checks.output_width(len(written), "ask for fewer")
        self.written.extend(written)
        self.outputs.extend(self.spec.outputs(written, self.dtype) if outputs is None else outputs)
        for output in self.outputs:
            output.definition = self
        return self

    def on(self, inputs: Sequence[ColumnNode], keys: Sequence[ColumnNode]) -> Operation:
        """The same for other nodes, with new outputs."""
        groups = self.groups
        if groups and list(keys) != list(self.spec.keys):
            groups = Groups(keys, groups.table)
        spec = replace(self.spec, inputs=inputs, keys=keys)
        return Operation(spec, self.learned, groups, self.folds).define(self.written, None)

    def by_column(self) -> Sequence[Operation]:
        """A block as one operation for each column, with the same nodes; any other as itself."""
        return list(map(self.column, range(len(self.inputs)))) if self.spec.is_block else [self]

    def column(self, at: int) -> Operation:
        if at not in self._columns:
            self._columns[at] = self.part([at])
        return self._columns[at]

    def part(self, positions: list[int]) -> Operation:
        """Some columns of a block, with the same nodes."""
        spec = replace(self.spec, inputs=[self.inputs[at] for at in positions])
        own = positions if spec.is_block else positions[0]
        learned = Learned(**{name: by[:, own] for name, by in self.learned.scalars.items()})  # type: ignore[index]
        written, outputs = (
            [each[at] for at in positions if each] for each in (self.written, self.outputs)
        )
        return Operation(spec, learned, self.groups, None, written, outputs)  # type: ignore[arg-type]

    def write(self, refs: Sequence[pl.Expr], params: Params) -> list[tuple[str, pl.Expr]]:
        """The rule's formula on some expressions, by the name of each output."""
        made = self._applied(refs, params)
        return made.outputs(params.compute_once(made.shared)) if isinstance(made, Family) else made

    def _applied(
        self, refs: Sequence[pl.Expr], params: Params
    ) -> list[tuple[str, pl.Expr]] | Family:
        rule = self.spec.rule
        made = rule.apply(list(refs) if rule.joint else refs[0], params)
        if isinstance(made, Family):
            return made
        if isinstance(made, pl.Expr):
            made = [(self.inputs[0].name, made)]
        pairs = list(made.items() if isinstance(made, Mapping) else made)
        if isinstance(self.dtype, pl.Float32):
            return [(name, expr.cast(pl.Float32)) for name, expr in pairs]
        return pairs

    def params(self, back_end: Lowering, *, training: bool = False) -> Params:
        folds, spec = self.folds if training else None, self.spec
        return Params(spec.prepared, self.learned, back_end, self.groups, folds, spec.others)

    def check_row_wise(self) -> None:
        """A user's formula that read other rows would depend on groups and batches."""
        if module_of(self.spec.call.function) is None:
            return
        alone = self.part([0]) if self.spec.is_block else self
        refs, known = [node.ref for node in alone.spec.prepared], alone._known()
        schema = {node.key: node.dtype for node in known}
        for _, expr in alone.write(refs, alone.params(Lowering())):
            if not _polars.is_row_wise(expr, schema):
                raise FeatureError(
                    "its formula looks at other rows, so its values would depend on batches and "
                    "on test data; learn what it needs in `learn`, and keep the formula row-wise"
                )

    # What follows makes it the `Definition` of its outputs.

    @property
    def reads(self) -> Sequence[ColumnNode]:
        return [*self.inputs, *(by.number for by in (self.groups, self.folds) if by)]

    @cached_property
    def block(self) -> Block | None:
        if self.spec.is_block:
            return self._as_block if len(self.inputs) >= _LEAST_STACKED else None
        _, formulas = self._made(Form())
        return formulas.block if isinstance(formulas, Members) and not self.folds else None

    def formula(self, position: int, form: Form, /) -> Formula:
        if self.spec.is_block:
            return self.column(position).formula(0, form)
        return self._made(form)[1][position]

    def _known(self) -> list[ColumnNode]:
        return [*self.spec.prepared, *(by.number for by in (self.groups, self.folds) if by)]

    def _made(self, form: Form) -> tuple[Sequence[str], Sequence[Formula]]:
        if form.training and not self.folds:
            form = form._replace(training=False)
        if form not in self._formulas:
            builder = Builder(self._known(), form)
            refs = [node.ref for node in self.spec.prepared]
            made = self._applied(refs, self.params(builder, training=form.training))
            if isinstance(made, Family):
                self._formulas[form] = made.names, Members(made, builder)
            else:
                self._formulas[form] = [n for n, _ in made], [builder.formula(e) for _, e in made]
            if not builder.depends_on_length:
                self._formulas[form._replace(long=not form.long)] = self._formulas[form]
        return self._formulas[form]

    @cached_property
    def _as_block(self) -> Block:
        stacked = ColumnNode(
            "#stacked", self.spec.rule.block_type(self.inputs[0].dtype), source=True
        )
        prepared = self.spec.rule.takes(stacked)
        builder = TemplateBuilder(stacked, prepared)
        ((_, expr),) = self.write([prepared.ref], self.params(builder))
        return Block(
            self.inputs, self.groups.number if self.groups else None, builder.template(expr)
        )


def learn(
    spec: Specification, task: Task, *, inline: bool = False, short: bool = False
) -> Learning[Operation]:
    """The operation, with its outputs still to `define`. `Data` explains the options."""
    if not spec.rule.learn:
        operation = Operation(spec)
    else:
        columns = _for_statistics(spec) if spec.is_block else spec.prepared
        ordered = bool(spec.rule.supervision and spec.rule.supervision.ordered)
        data = Data(
            columns, spec.keys, spec.target, task, spec.folds, ordered, spec.is_block, inline, short
        )
        operation = Operation(spec, (yield from spec.rule.learn(data)), data.groups, data.folds)
    operation.check_row_wise()
    return operation


def _for_statistics(spec: Specification) -> Sequence[ColumnNode]:
    """Statistics read plain numbers as they are, which saves a conversion for each column."""
    first = spec.inputs[0]
    is_plain = spec.rule.takes is as_number and for_numpy(first) is first
    return spec.inputs if is_plain else list(map(spec.rule.takes, spec.inputs))
