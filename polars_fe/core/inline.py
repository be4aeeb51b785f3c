"""A transform as an expression in the user's own query.

A formula that needs no data becomes native Polars. One that learns runs the same fit as a
pipeline would, on the whole column, in one callback: so both uses agree by construction, and it
is faster than Polars aggregates that skip NaN and infinities.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import polars as pl

from polars_fe import _polars, exprs
from polars_fe.core.inline_history import looking_back
from polars_fe.core.inline_use import InlineUse, Typed
from polars_fe.core.lookback import HistoryRule, learned_from_target
from polars_fe.core.nest import Nest
from polars_fe.core.resolve import (
    Columns,
    as_expression,
    is_selection,
    named_in,
    parts_of,
    union_of,
)
from polars_fe.core.rule import AggregateRule
from polars_fe.errors import FeatureError, blaming

Key = str | pl.Expr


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
    if isinstance(rule, HistoryRule):
        return nest.modified(_history(nest, rule, around))
    columns = _parts(nest.columns, around)
    others = [] if rule.others is None else _parts(rule.others, around)
    if not columns:
        return _nothing()
    roles = _roles(nest, around)
    context = list(map(exprs.column, roles))
    if is_grouped := bool(around.keys and rule.learn):
        context.append(_as_struct(around.keys))
    if rule.joint:
        heads = [pl.struct(part) for part in (columns, others) if part]
    else:
        heads = columns if len(columns) == 1 else [pl.struct(columns).struct.unnest()]

    def build(use: InlineUse, typed: list[Typed]) -> pl.Expr:
        own, rest = typed[: len(heads)], typed[len(heads) :]
        inputs, *more = [_fields(*part) for part in own] if rule.joint else [own]
        rest = [*rest[:-1], *_fields(*rest[-1])] if is_grouped else rest
        return use.on(inputs, more[0] if more else [], rest) if inputs else _nothing()

    def for_each_column(block: list[Typed]) -> pl.Expr:
        use = InlineUse(nest, roles, block[0][1] if block else None)
        return _polars.at_plan_time([*heads, *context], partial(build, use))

    if rule.blocks and rule.learn and len(columns) == 1 and _is_named(columns[0]):
        # Polars shows a callback one column at a time, so first ask it for the whole block.
        return nest.modified(_polars.at_plan_time([pl.struct(columns)], for_each_column))
    return nest.modified(for_each_column([]))


def _as_struct(keys: Sequence[Key]) -> pl.Expr:
    computed = [key for key in keys if isinstance(key, pl.Expr) and not _is_named(key)]
    fields = [key.name.suffix(f"#{number}") for number, key in enumerate(computed)]
    return pl.struct(union_of(list(filter(_is_named, keys))).as_expr(), *fields)


def _history(nest: Nest, rule: HistoryRule, around: _Around) -> pl.Expr:
    if supervised := [inner for inner in nest.walk() if inner.rule.supervision]:
        raise learned_from_target(supervised[0].call.name)
    columns = _parts(nest.columns, around._replace(targets=()) if rule.says_when_known else around)
    if not columns:
        return _nothing()
    times = [as_expression(_checked(name, around)) for name in rule.time_names]
    keys = [_as_struct(around.keys)] if around.keys else []

    def build(typed: list[Typed]) -> pl.Expr:
        values, context = _fields(*typed[0]), typed[1 : 1 + len(times)]
        context += _fields(*typed[-1]) if keys else []
        return looking_back(nest, values, context) if values else _nothing()

    return _polars.at_plan_time([pl.struct(columns), *times, *keys], build)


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

    def resolved(typed: list[Typed]) -> pl.Expr:
        ((expr, _),) = typed
        # As in a fit, a selector inside an expression skips the target.
        if set(around.targets).intersection(expr.meta.root_names()):
            return _nothing()
        is_apart = around.keys and not _polars.seems_row_wise(expr)
        return expr.over(map(as_expression, around.keys)) if is_apart else expr

    return _polars.at_plan_time([part], resolved) if around.keys or around.targets else part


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
