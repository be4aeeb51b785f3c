"""A transform as an expression in the user's own query.

A formula that needs no data becomes native Polars. One that learns runs the same fit as a
pipeline would, on the whole column, in one callback: so both uses agree by construction, and it
is faster than Polars aggregates that skip NaN and infinities.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from polars_fe import _polars, exprs
from polars_fe.core.native import native
from polars_fe.core.nest import Nest
from polars_fe.core.operation import learn
from polars_fe.core.resolve import (
    Columns,
    as_expression,
    is_selection,
    named_in,
    parts_of,
    union_of,
)
from polars_fe.core.rule import AggregateRule, as_number
from polars_fe.core.specification import Specification, place_of
from polars_fe.errors import FeatureError, blaming
from polars_fe.graph import ColumnNode
from polars_fe.scan.in_memory import InMemory

Callback = Callable[[Sequence[pl.Series]], pl.Series]
Typed = tuple[pl.Expr, pl.DataType]
Key = str | pl.Expr

# Beyond this many columns, Polars takes longer to plan callbacks and shared parts than to run them.
_MANY_COLUMNS = 100


class _Around(NamedTuple):
    """What the transforms around a part of a nest hand down to it."""

    keys: Sequence[Key]
    targets: Sequence[str]
    reserved: Sequence[str]

    @property
    def skipped(self) -> list[Key]:
        return [*self.reserved, *filter(_is_named, self.keys)]


def _is_named(key: Key) -> bool:
    return isinstance(key, str) or (not isinstance(key, Nest) and is_selection(key))


def inline(nest: Nest) -> pl.Expr:
    with blaming(nest.call.name):
        return _inline(nest, _Around((), nest.targets, nest.reserved))


def _inline(nest: Nest, outer: _Around) -> pl.Expr:
    rule = nest.rule
    own_keys = [_checked(key, outer) if _is_named(key) else _part(key, outer) for key in nest.keys]
    around = outer._replace(keys=[*outer.keys, *own_keys])
    if isinstance(rule, AggregateRule):
        return nest.modified(_aggregate(nest, around))
    columns = _parts(nest.columns, around)
    others = [] if rule.others is None else _parts(rule.others, around)
    if not columns:
        return _nothing()
    roles = _roles(nest, around)
    context = list(map(exprs.column, roles))
    if is_grouped := bool(around.keys and rule.learn):
        computed = [key for key in around.keys if isinstance(key, pl.Expr) and not _is_named(key)]
        fields = [key.name.suffix(f"#{number}") for number, key in enumerate(computed)]
        context.append(pl.struct(union_of(list(filter(_is_named, around.keys))).as_expr(), *fields))
    if rule.joint:
        heads = [pl.struct(part) for part in (columns, others) if part]
    else:
        heads = columns if len(columns) == 1 else [pl.struct(columns).struct.unnest()]
    use = _Use(nest, roles)

    def build(typed: list[Typed]) -> pl.Expr:
        own, rest = typed[: len(heads)], typed[len(heads) :]
        inputs, *more = [_fields(*part) for part in own] if rule.joint else [own]
        rest = [*rest[:-1], *_fields(*rest[-1])] if is_grouped else rest
        return use.on(inputs, more[0] if more else [], rest) if inputs else _nothing()

    return nest.modified(_polars.at_plan_time([*heads, *context], build))


def _aggregate(nest: Nest, around: _Around) -> pl.Expr:
    (aggregate,) = _parts(nest.columns, around._replace(keys=(), reserved=()))
    if (default := nest.call.options["default"]) is not None:
        aggregate = aggregate.fill_null(pl.lit(default))
    return aggregate.over(map(as_expression, around.keys)) if around.keys else aggregate


def _roles(nest: Nest, around: _Around) -> list[str]:
    """The target, and then any column of folds."""
    if not (use := nest.rule.supervision):
        return []
    if not around.targets:
        raise FeatureError("inline, it needs `target=`; in a pipeline, `fit` can name it")
    for inner in nest.walk():
        if inner is not nest and inner.rule.supervision:
            use.check_may_read(inner.call.name, inner.rule.supervision)
    return [use.target or around.targets[0], *([use.folds] if isinstance(use.folds, str) else [])]


def _parts(columns: Columns, around: _Around) -> list[pl.Expr]:
    parts = parts_of(columns)
    if parts and all(isinstance(part, str) for part in parts):
        return [union_of([_checked(part, around) for part in parts]).as_expr()]
    return [_part(part, around) for part in parts]


def _part(part: Key, around: _Around) -> pl.Expr:
    if isinstance(part, Nest):
        return _inline(part, around)
    if _is_named(_checked(part, around)) or isinstance(part, str):
        return as_expression(part, around.skipped)
    if around.keys and not _polars.seems_row_wise(part):
        part = part.over(map(as_expression, around.keys))
    if not around.targets:
        return part

    def unless_target(typed: list[Typed]) -> pl.Expr:
        is_target = set(around.targets).intersection(typed[0][0].meta.root_names())
        return _nothing() if is_target else typed[0][0]

    # As in a fit, a selector inside an expression skips the target.
    return _polars.at_plan_time([part], unless_target)


def _checked(part: Key, around: _Around) -> Key:
    if around.targets and {*around.targets} & ({part} if isinstance(part, str) else named_in(part)):
        raise FeatureError("the target can't be its own input, or a key of its groups")
    return part


def _nothing() -> pl.Expr:
    return as_expression(pl.selectors.empty())


def _fields(struct: pl.Expr, dtype: pl.DataType) -> list[Typed]:
    assert isinstance(dtype, pl.Struct)
    parts = struct.meta.pop()[::-1]
    return list(zip(parts, dtype.to_schema().values(), strict=True))  # type: ignore[arg-type]


@dataclass(frozen=True)
class _Use:
    """One transform in a query. Polars calls `on` for each column that it expands to."""

    nest: Nest
    roles: Sequence[str]
    _seen: set[str] = field(default_factory=set)

    def on(self, inputs: list[Typed], others: list[Typed], context: list[Typed]) -> pl.Expr:
        arguments, dtypes = zip(*inputs, *others, *context, strict=True)
        own = arguments[: len(inputs) + len(others)]
        names = [x.meta.output_name(raise_if_undetermined=False) or "" for x in own]
        self._seen.add(names[0])
        is_wide, place = len(self._seen) > _MANY_COLUMNS, place_of(self.nest.call, names)
        with blaming(place):
            spec, _ = self._specification(names, dtypes, len(others))
            try:
                next(learn(spec, None, inline=True))
            except StopIteration as stop:
                # Struct fields, which share the parts of a formula, fail on aggregated inputs.
                if all(_polars.seems_row_wise(x) is not False for x in own):
                    return native(stop.value, own, is_wide=is_wide)
                written, learns = stop.value.define(None, None).written, False
            else:
                written, learns = spec.expected_names(inline=True), True
            if written is None:
                raise self._needs_fit()
        schema = dict.fromkeys(written, spec.dtype)

        def fit_and_apply(columns: Sequence[pl.Series]) -> pl.Series:
            with blaming(place):
                made = self._outputs(
                    *self._specification(names, dtypes, len(others)), columns, schema
                )
            return made[0] if len(made) == 1 else _polars.frame_of(made).to_struct()

        if len(schema) > 1:
            callback = _shared(fit_and_apply, len(schema))
            return pl.map_batches(arguments, callback, pl.Struct(schema)).struct.unnest()
        result = pl.map_batches(arguments, fit_and_apply, spec.dtype, is_elementwise=not learns)
        if is_wide and learns:
            result = _polars.off_the_streaming_engine(result)
        return result.alias(written[0])

    def _specification(
        self, names: Sequence[str], dtypes: Sequence[pl.DataType], others: int
    ) -> tuple[Specification, list[ColumnNode]]:
        """On stand-ins for the arguments: the inputs, then the roles, then the keys."""
        sources = [ColumnNode(f"#{i}", dtype, source=True) for i, dtype in enumerate(dtypes)]
        for source, name in zip(sources, [*names, *self.roles], strict=False):
            source.name = name
        rule, rest = self.nest.rule, iter(sources[len(names) :])
        target = next(rest) if self.roles else None
        folds = rule.supervision and rule.supervision.folds
        folded = next(rest) if isinstance(folds, str) else folds
        inputs = sources[: len(names)]
        return Specification(
            0, self.nest.call, rule, inputs, others, [*rest], target, folded
        ), sources

    def _outputs(
        self,
        spec: Specification,
        sources: list[ColumnNode],
        columns: Sequence[pl.Series],
        schema: dict[str, pl.DataType],
    ) -> list[pl.Series]:
        frame = _polars.frame_of([s.alias(x.key) for s, x in zip(columns, sources, strict=True)])
        is_blank = spec.rule.learn and spec.rule.takes is as_number and _is_blank(columns[0])
        if is_blank or frame.is_empty():
            return pl.DataFrame(schema=schema).clear(len(frame)).get_columns()
        data = InMemory(frame, nested=True)
        operation = data.learn(learn(spec, None, inline=True, short=data.is_short))
        if operation.define(None, None).written != list(schema):
            raise self._needs_fit()
        return list(map(pl.Series.alias, data.compute(operation.outputs), schema))

    def _needs_fit(self) -> FeatureError:
        return FeatureError(
            "its output columns depend on the data, and Polars needs them before it reads any; "
            f"write `fe.{self.nest.call}.fit(frame).transform(frame)`"
        )


def _shared(callback: Callback, fields: int) -> Callback:
    """The streaming engine calls a callback again for each field of its result: answer once."""
    spare: list[tuple[Sequence[pl.Series], pl.Series]] = []

    def shared(columns: Sequence[pl.Series]) -> pl.Series:
        with suppress(IndexError):
            seen, result = spare.pop()
            if all(map(_is_same, seen, columns)):
                return result
        result = callback(columns)
        spare[:] = [(columns, result)] * (fields - 1)
        return result

    return shared


def _is_same(one: pl.Series, other: pl.Series) -> bool:
    """Views of the same floats need no pass over them."""

    def places(series: pl.Series) -> list[tuple[int, int]]:
        return [(chunk.to_numpy().ctypes.data, len(chunk)) for chunk in series.get_chunks()]

    are_views = all(s.dtype == pl.Float64 and not s.has_nulls() for s in (one, other))
    return (are_views and places(one) == places(other)) or one.equals(other)


def _is_blank(series: pl.Series) -> bool:
    if series.null_count() == len(series):
        return True
    first = series[0]
    return series.dtype.is_float() and (first is None or first != first) and series.is_nan().all()
