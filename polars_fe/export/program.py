"""A fitted pipeline's graph, as the terms of one target."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import polars as pl

from polars_fe._polars.reader import Reader
from polars_fe.core.operation import Expression
from polars_fe.errors import FeatureError
from polars_fe.export import meanings, terms, types
from polars_fe.export.last_digit import sharpened
from polars_fe.export.meanings import Node
from polars_fe.export.rewrites import Rewriter, without_replacing
from polars_fe.export.terms import Table, Term, UntranslatableError, term
from polars_fe.export.types import kind_of, plain_values
from polars_fe.graph import ColumnNode, Form, Formula, Plan
from polars_fe.graph.lowering import lowered
from polars_fe.graph.operations import (
    Bucketize,
    Check,
    Clip,
    Dot,
    Fallback,
    Gather,
    LookUp,
    NamedOperation,
)
from polars_fe.model.state import State


class _Value(NamedTuple):
    term: Term
    dtype: pl.DataType


class Program:
    """`features` has a term for each, made only of the operations that the target `knows`.

    The `detail` of an `input` term is its node: a source, or one of the `gaps`, which are the
    outputs of steps that have no translation. Times come and go as microseconds.
    A target is `rough` if its logarithms often differ from Polars' in the last digit.
    """

    def __init__(self, state: State, knows: Callable[[Term], bool], *, rough: bool = False) -> None:
        for lookback in state.needed_lookbacks:
            raise FeatureError(
                f"{lookback.place}: it reads earlier rows, and an export sees one row at a time; "
                "use `transform` or `transform_row` with `history=`"
            )
        self._state, self.rewritten = state, Rewriter(knows)
        self.gaps: dict[ColumnNode, str] = {}
        self.checks: list[Term] = []
        self._reader = Reader()
        self._can_replace = knows(term("replace", str))
        self._families: dict[ColumnNode, list[Term]] = {}
        self._shared_terms: dict[int, list[Term]] = {}
        self._values: dict[ColumnNode, _Value | UntranslatableError] = {}
        plan = Plan(state.features.values(), Form(named=True))
        self.sources = [node for node in state.sources.values() if node in plan]
        self._values |= {node: _given(node) for node in plan.inputs}
        for node, formula in plan.formulas.items():
            try:
                self._values[node] = self._member(node, formula) or self._translated(node, formula)
            except UntranslatableError as lack:
                # The parts of a formula aren't columns: the gap is the step's whole output.
                self._values[node] = _given(node) if node.origin else lack
                self.gaps |= {node: str(lack)} if node.origin else {}
        self.features = {name: self._output(node) for name, node in state.features.items()}
        if rough:
            self.features = sharpened(self.features)

    def _output(self, node: ColumnNode) -> Term:
        value = self._value(node).term
        return (
            types.rescaled(value, types.tick_of(node.dtype), 1000)
            if node.dtype.is_temporal()
            else value
        )

    def as_number(self, name: str, node: ColumnNode) -> Term:
        """A feature as `to_numpy` has it."""
        if isinstance(node.dtype, pl.Enum):
            return terms.to_float(types.codes(self.features[name], node.dtype))
        return types.cast(self.features[name], node.dtype, pl.Float64())

    def refuse_gaps(self, target: str) -> None:
        for node, lack in self.gaps.items():
            raise FeatureError(
                f"{self._place(node)}: {target} has no translation of {lack}; compute that "
                "before the pipeline, or serve it with `transform_row`"
            )

    def _place(self, node: ColumnNode) -> str:
        assert node.origin is not None
        label = self._state.steps[node.origin.step].label
        is_ours = not isinstance(node.origin, Expression) and len(node.origin.inputs) == 1
        return f"{label}, column {(node.origin.inputs[0] if is_ours else node).name!r}"

    def _value(self, node: ColumnNode) -> _Value:
        if isinstance(value := self._values[node], UntranslatableError):
            raise UntranslatableError(*value.args)
        return value

    def _member(self, node: ColumnNode, formula: Formula) -> _Value | None:
        """The outputs of a family differ only in their position, so their formula is read once."""
        block = node.definition and node.definition.block
        if not (block and block.member):
            return None
        (shared,) = formula.reads
        if shared not in self._families:
            value, bounds = self._value(shared), (0, len(block.inputs))
            columns = {"shared": value.term, "at": term("position", int, bounds=bounds)}
            schema = dict.fromkeys(columns, value.dtype)
            whole = Node(
                self._reader.read(block.member(*map(pl.col, columns)), schema), columns
            ).term()
            self._families[shared] = list(terms.in_order([whole], {value.term}))
        done: dict[Term, Term] = {}
        for old in self._families[shared]:
            if old.op == "position":
                done[old] = terms.constant(node.position)
            elif not done.keys().isdisjoint(old.args):
                done[old] = terms.changed(old, [done.get(arg, arg) for arg in old.args])
        member = self._families[shared][-1]
        self.rewritten(member := done.get(member, member))
        return _Value(member, node.dtype)

    def _translated(self, node: ColumnNode, formula: Formula) -> _Value:
        nodes = {x.name if formula.by_name else x.key: x for x in formula.reads}

        def read(expr: pl.Expr) -> Node:
            values = {name: self._value(nodes[name]) for name in expr.meta.root_names()}
            tree = self._reader.read(expr, {name: x.dtype for name, x in values.items()})
            return Node(tree, {name: x.term for name, x in values.items()})

        try:
            value = self._meaning(formula.expr, read)
        except RecursionError:
            raise UntranslatableError("an expression that is nested so deep") from None
        except pl.exceptions.PolarsError as error:
            raise UntranslatableError("an expression that Polars can't describe") from error
        is_feature = self._state.features.get(node.name) is node
        is_passing = value.term.op in ("struct", "split") and not is_feature
        for part in value.term.args if is_passing else [value.term] if node.origin else []:
            self.rewritten(part)
        return value

    def _meaning(
        self, operation: pl.Expr | NamedOperation, read: Callable[[pl.Expr], Node]
    ) -> _Value:
        match operation:
            case Fallback(best, simpler):
                with suppress(UntranslatableError):
                    self.rewritten((value := self._meaning(best, read)).term)
                    return value
                return self._meaning(simpler, read)
            case LookUp(x, _, keys):
                key, listed = _plain(read(x)), plain_values(keys)
                if key.kind is str and not self._can_replace:
                    key = without_replacing(key, set(filter(None, listed)))
                found = terms.mapped(key, listed, range(len(keys)), int)
                return _Value(found, pl.UInt32())
            case Gather(values, index):
                kind, at = kind_of(values.dtype), read(index).term()
                return _Value(terms.gather(plain_values(values), kind, at), values.dtype)
            case Bucketize(x, edges, right_closed):
                given = read(x).term(edges.dtype)
                code = terms.bucketize(given, plain_values(edges), right_closed=right_closed)
                return _Value(code, pl.UInt32())
            case Check(result, bad, _, message):
                kept = read(result)
                self.rewritten(checked := terms.check(kept.term(), read(bad).term(), message))
                self.checks.append(checked)
                return _Value(checked, kept.dtype)
            case Clip(x, low, high):
                bounds = (terms.constant(end.item(), float) for end in (low, high))
                return _Value(meanings.clip(read(x).term(pl.Float64()), *bounds), pl.Float64())
            case Dot(weights=weights):
                if id(weights) not in self._shared_terms:
                    self._shared_terms[id(weights)] = _centred(operation, read)
                row = Table(weights[operation.output].tolist())
                total = term("dot", float, *self._shared_terms[id(weights)], detail=row)
                return _Value(total, pl.Float64())
        # A division is read as Polars runs it, since its last digit may decide a later bin.
        whole = read(operation if isinstance(operation, pl.Expr) else lowered(operation))
        return _Value(whole.term(), whole.dtype)


def _given(node: ColumnNode) -> _Value:
    dtype, bounds = node.dtype, types.bounds_of(node.dtype)
    if not dtype.is_temporal():
        given = term("input", kind_of(dtype), detail=node, nullable=True, bounds=bounds)
        return _Value(types.fitting(given, dtype), dtype)
    given, tick = term("input", int, detail=node, nullable=True), types.tick_of(dtype)
    is_lost = ~(given % (tick // 1000)).equals(0) if tick > 1000 else terms.FALSE
    is_lost |= abs(given) > bounds[1] // 1000 if tick < 1000 else terms.FALSE
    message = f"column {node.name!r} was fitted as {dtype}, which can't hold one of its values"
    return _Value(types.rescaled(terms.check(given, is_lost, message), 1000, tick), dtype)


def _plain(node: Node) -> Term:
    if kind_of(node.dtype) is object:
        raise UntranslatableError(f"categories of type {node.dtype.base_type()}")
    return node.term()


def _centred(dot: Dot, read: Callable[[pl.Expr], Node]) -> list[Term]:
    parts: Sequence[Term] = [read(x).term(pl.Float64()) for x in dot.terms]
    return [x - centre if centre else x for x, centre in zip(parts, dot.centres, strict=True)]
