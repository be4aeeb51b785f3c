"""From a step that writes columns, with all that is nested in it, to the work it stands for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from polars_fe import _polars, exprs
from polars_fe.core.call import Call
from polars_fe.core.lookback import HistoryRule, Lookback
from polars_fe.core.nest import Nest
from polars_fe.core.operation import Expression
from polars_fe.core.resolve import Columns, is_selection, parts_of, resolve, select_names
from polars_fe.core.rule import AggregateRule, Rule
from polars_fe.core.specification import Specification, place_of
from polars_fe.core.transform import cast, rule_of
from polars_fe.errors import FeatureError, blaming
from polars_fe.fitting.learner import Fitting
from polars_fe.fitting.names import NameChanges
from polars_fe.fitting.view import NotYet, View
from polars_fe.graph import ColumnNode


class _Around(NamedTuple):
    """What the transforms around a part of a nest hand down to it."""

    # Where the part is in the step, which tells its work from that of other parts.
    path: tuple[Hashable, ...]
    keys: list[ColumnNode]
    skipped: set[str]

    def at(self, place: Hashable) -> _Around:
        return self._replace(path=(*self.path, place))


class NestBinder:
    """Walks one step from its inputs to its outputs, and notes what it meets."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.work: list[Fitting | Expression | Lookback] = []
        self.reads: dict[str, None] = {}
        self.read_as_keys: set[str] = set()
        # What it reads only of earlier rows, once they are known.
        self.read_when_known: dict[str, None] = {}
        self.names = NameChanges(view)

    @property
    def is_complete(self) -> bool:
        return all(each.outputs is not None for each in self.work)

    def step(self, step: pl.Expr) -> list[ColumnNode]:
        if isinstance(step, Nest):
            return self._transform(step, _Around((), [], {*self.view.hidden, *step.reserved}))
        return self._expression(step, _Around((), [], self.view.hidden))

    def _inputs(self, columns: Columns, around: _Around) -> list[ColumnNode]:
        nodes: list[ColumnNode] = []
        parts, view = parts_of(columns), self.view
        for number, part in enumerate(parts):
            if isinstance(part, Nest):
                nodes += self._transform(part, around.at(number))
            elif isinstance(part, str) or is_selection(part):
                is_name = isinstance(part, str)
                names = [part] if is_name else select_names(part, view.schema, around.skipped)
                nodes += self._read(names)  # type: ignore[arg-type]
            else:
                nodes += self._expression(part, around.at(number))
        return nodes if len(parts) == 1 else list(dict.fromkeys(nodes))

    def _read(self, names: Sequence[str]) -> list[ColumnNode]:
        self.reads.update(read := dict.fromkeys(names))
        return list(map(self.view.column, read))

    def _expression(self, expr: pl.Expr, around: _Around) -> list[ColumnNode]:
        outputs = []
        with blaming(str(expr)):
            for resolved, dtype in resolve(expr, self.view.schema, around.skipped):
                outputs += self._row_wise(resolved, dtype, around).outputs
        return outputs

    def _row_wise(self, resolved: pl.Expr, dtype: pl.DataType, around: _Around) -> Expression:
        name, bare = resolved.meta.output_name(), exprs.unnamed(resolved)
        inputs = self._read(bare.meta.root_names())
        if not _polars.is_row_wise(bare, {node.name: node.dtype for node in inputs}):
            raise FeatureError(
                "it looks at other rows, so it would learn again from test data. For "
                "`shift`, `diff`, or a rolling or cumulative statistic, use `fe.lag`, "
                "`fe.rolling`, `fe.ewm` or `fe.time_since`, which see only earlier rows, "
                "as a step of its own. Else make "
                'the learning a step of its own, such as `fe.standardize("x")` or '
                '`fe.aggregate(pl.col("x").mean()).alias("mean")`, and use its column in '
                "the next step; or compute this before the pipeline. Parsing dates "
                "needs a format, since Polars would guess one from the first rows"
            )
        key, step = (around.path, name, *inputs), self.view.step
        made = self.view.once(key, lambda: Expression.of(step, bare, inputs, name, dtype))
        self.work.append(made)
        return made

    def _transform(self, nest: Nest, outer: _Around) -> list[ColumnNode]:
        with blaming(nest.call.name):
            around = self._with_keys(nest, outer)
            if isinstance(nest.rule, AggregateRule):
                return self._cast(nest, self._aggregates(nest, around), around)
        if isinstance(nest.rule, HistoryRule):
            return self._cast(nest, self._lookbacks(nest, nest.rule, around), around)
        return self._cast(nest, self._formulas(nest, around), around)

    def _with_keys(self, nest: Nest, outer: _Around) -> _Around:
        if not nest.keys:
            return outer
        reads, self.reads = self.reads, {}
        own = self._inputs(nest.keys, outer.at("keys"))
        self.read_as_keys.update(self.reads)
        self.reads = reads
        skipped = {*outer.skipped, *(key.name for key in own if self.view.shows(key))}
        return _Around(outer.path, list(dict.fromkeys([*outer.keys, *own])), skipped)

    def _formulas(self, nest: Nest, around: _Around) -> list[ColumnNode]:
        rule, view, replaced = nest.rule, self.view, dict(self.names.replaced)
        roles: dict[str, Any] = {"keys": around.keys}
        with blaming(nest.call.name):
            if use := rule.supervision:
                roles.update(target=view.target(use.target), folds=view.folds(use.folds))
            inputs = self._inputs(nest.columns, around)
            others = [] if rule.others is None else self._inputs(rule.others, around.at("others"))
        if rule.joint:
            if not self.is_complete:
                raise NotYet([each for each in self.work if isinstance(each, Fitting)])
            view.need_all(nest.columns if rule.others is None else None)
        parts = [[*inputs, *others]] * bool(inputs) if rule.joint else _alike(inputs, rule)
        rename = nest.renamed if nest.modifiers else None
        fittings = [
            self._start(nest.call, rule, own, around, others=len(others), rename=rename, **roles)
            for own in parts
        ]
        for fitting in fittings:
            self.names.note(fitting, is_aliased=nest.is_aliased)
        if rule.names and rule.joint and not rule.replaces:
            # It only adds columns, whatever is nested in it.
            self.names.replaced = replaced
        outputs = [node for fitting in fittings for node in fitting.outputs or ()]
        if 1 < len(parts) < len(inputs):
            made = dict(zip((node for own in parts for node in own), outputs, strict=True))
            return [made[node] for node in inputs]
        return outputs

    def _lookbacks(self, nest: Nest, rule: HistoryRule, around: _Around) -> list[ColumnNode]:
        view, reads, replaced = self.view, self.reads, dict(self.names.replaced)
        with blaming(nest.call.name):
            times = self._read(rule.time_names)
            self.read_as_keys.update(rule.time_names)
            self.reads = {}
            values = self._inputs(nest.columns, around)
            told, self.reads, self.names.replaced = self.reads, reads, replaced
            (self.read_when_known if rule.says_when_known else reads).update(told)
            if rule.time and not rule.says_when_known:
                view.refuse_untimed_target(told)
        outputs: list[ColumnNode] = []
        for value in values:
            parts = view.step, nest.call, rule, value, times, around.keys, nest.renamed
            made = view.once((around.path, value, *times, *around.keys), partial(Lookback, *parts))
            self.work.append(made)
            outputs += made.outputs
        self.names.invented.update(() if nest.is_aliased else outputs)
        return outputs

    def _start(
        self, call: Call, rule: Rule, inputs: list[ColumnNode], around: _Around, **options: Any
    ) -> Fitting:
        view, setting = self.view, self.view.setting

        def start() -> Fitting:
            with blaming(place_of(call, [node.name for node in inputs[:2]])):
                spec = Specification(view.step, call, rule, inputs, **options)
                return Fitting(spec, setting.task, short=setting.source.is_short)

        roles = options.get("target"), options.get("folds")
        fitting = view.once((around.path, *roles, *around.keys, *inputs), start)
        self.work.append(fitting)
        return fitting

    def _cast(self, nest: Nest, nodes: list[ColumnNode], around: _Around) -> list[ColumnNode]:
        for modifier in nest.modifiers:
            if modifier.method == "cast":
                step, place = cast("", *modifier.args, **modifier.kwargs), around.at("cast")
                fittings = [self._start(step.call, step.rule, [node], place) for node in nodes]
                for fitting in fittings:
                    self.names.note(fitting, is_aliased=False)
                nodes = [node for fitting in fittings for node in fitting.outputs or ()]
        return nodes

    def _aggregates(self, nest: Nest, around: _Around) -> list[ColumnNode]:
        """Each output of the aggregate becomes a joint transform of the columns that it reads."""
        assert isinstance(nest.columns, pl.Expr)
        outputs: list[ColumnNode] = []
        columns = self.view.columns
        for resolved, dtype in resolve(nest.columns, self.view.schema, around.skipped):
            name, bare = nest.renamed(resolved.meta.output_name()), exprs.unnamed(resolved)
            # A count of rows names no column, but needs one to count.
            spare = around.keys or [columns[n] for n in columns if n not in around.skipped]
            inputs = self._read(bare.meta.root_names()) or spare[:1]
            if not _polars.is_scalar(bare, {node.name: node.dtype for node in inputs}):
                raise FeatureError(f"`expr` must give one value per group, got {bare}")
            call = nest.call.changed(expr=bare)
            options = {"keys": around.keys, "rename": _always(name), "given_type": dtype}
            fitting = self._start(call, rule_of(call), inputs, around.at(name), **options)
            outputs += fitting.outputs or ()
        return outputs


def _always(name: str) -> Callable[[str], str]:
    return lambda _: name


def _alike(inputs: list[ColumnNode], rule: Rule) -> list[list[ColumnNode]]:
    """Blocks of like columns that can be read in the same scan."""
    if not rule.blocks:
        return [[node] for node in inputs]
    blocks: defaultdict[tuple[int, int], list[ColumnNode]] = defaultdict(list)
    # Types are slow to compare, and most that are equal are one object.
    types = {id(node.dtype): node.dtype for node in inputs}
    firsts: dict[pl.DataType, int] = {}
    kinds = {
        number: firsts.setdefault(rule.block_type(dtype), number) for number, dtype in types.items()
    }
    for node in inputs:
        blocks[kinds[id(node.dtype)], node.origin.wave if node.origin else 0].append(node)
    return list(blocks.values())
