"""A transform as an expression in the user's own query.

A formula that needs no data becomes native Polars. One that learns runs the same fit as a
pipeline would, on the whole column, in one callback: so both uses agree by construction, and it
is faster than Polars aggregates that skip NaN and infinities.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import polars as pl

from polars_fe import _polars, exprs
from polars_fe.core.call import Call
from polars_fe.core.learned import LONG_ROWS
from polars_fe.core.operation import Operation, check_new_names, place_of
from polars_fe.core.resolve import Columns, as_expression, is_selection, parts_of, union_of
from polars_fe.core.rule import Rule, as_number
from polars_fe.errors import FeatureError, blaming
from polars_fe.graph import ColumnNode
from polars_fe.scan.in_memory import InMemory

if TYPE_CHECKING:
    from polars_fe.core.transform import Transform

Callback = Callable[[Sequence[pl.Series]], pl.Series]
Typed = tuple[pl.Expr, pl.DataType]

_MOST_REPEATED_NODES = 24


def inline(transform: Transform, outer_keys: Sequence[str | pl.Expr] = ()) -> pl.Expr:
    rule = transform.rule
    keys = [*outer_keys, *transform.keys]
    if rule.aggregate:
        (aggregate,) = _inputs(transform.columns, (), [k for k in keys if isinstance(k, str)])
        if (default := transform.call.options["default"]) is not None:
            aggregate = aggregate.fill_null(pl.lit(default))
        return transform.modified(aggregate.over(map(as_expression, keys)) if keys else aggregate)
    target, folds = rule.supervision or (None, None)
    roles = [name for name in (target, folds) if isinstance(name, str)]
    named = [key for key in keys if isinstance(key, str) or is_selection(key)]
    skipped = [*roles, *named]
    columns = _inputs(transform.columns, keys, skipped)
    others = [] if rule.others is None else _inputs(rule.others, keys, skipped)
    context = [exprs.column(name) for name in roles]
    if keys and rule.learn:
        computed = [key for key in keys if not isinstance(key, str) and not is_selection(key)]
        fields = [key.name.suffix(f"#{number}") for number, key in enumerate(computed)]
        context.append(pl.struct(union_of(named).as_expr(), *fields))

    def build(typed: list[Typed]) -> pl.Expr:
        own, rest = typed[: len(typed) - len(context)], typed[len(typed) - len(context) :]
        inputs = [_fields(*part) for part in own] if rule.joint else [own]
        if keys and rule.learn:
            rest = [*rest[:-1], *_fields(*rest[-1])]
        return _built(transform, [x for part in inputs for x in part], len(inputs[0]), rest)

    if rule.joint:
        heads = [pl.struct(part) for part in (columns, others) if part]
    elif len(columns) == 1:
        heads = columns
    else:
        heads = [pl.struct(columns).struct.unnest()]
    if not columns:
        return as_expression(pl.selectors.empty())
    return transform.modified(_polars.at_plan_time([*heads, *context], build))


def _inputs(
    columns: Columns, keys: Sequence[str | pl.Expr], skipped: Sequence[str | pl.Expr]
) -> list[pl.Expr]:
    from polars_fe.core.transform import Transform

    parts = parts_of(columns)
    if parts and all(isinstance(part, str) for part in parts):
        return [pl.selectors.by_name(*parts).as_expr()]  # type: ignore[arg-type]
    return [
        (inline(part, keys) if keys else part)
        if isinstance(part, Transform)
        else as_expression(part, skipped)
        for part in parts
    ]


def _fields(struct: pl.Expr, dtype: pl.DataType) -> list[Typed]:
    assert isinstance(dtype, pl.Struct)
    parts = struct.meta.pop()[::-1]
    return list(zip(parts, dtype.to_schema().values(), strict=True))  # type: ignore[arg-type]


def _operation(
    call: Call, rule: Rule, names: Sequence[str], dtypes: Sequence[pl.DataType], split: int
) -> tuple[Operation, ColumnNode | None, list[ColumnNode]]:
    """The operation on stand-in sources: the inputs, then the target, folds and keys."""
    sources = [ColumnNode(f"#{i}", dtype, source=True) for i, dtype in enumerate(dtypes)]
    for source, name in zip(sources, names, strict=False):
        source.name = name
    target, folds = rule.supervision or (None, None)
    rest = iter(sources[len(names) :])
    y = next(rest) if target else None
    fold_source = next(rest) if isinstance(folds, str) else folds
    for role, label in ((y, target), (fold_source, folds)):
        if isinstance(role, ColumnNode):
            role.name = str(label)
    return (
        Operation(0, call, rule, sources[: len(names)], split, list(rest), fold_source),
        y,
        sources,
    )


def _built(transform: Transform, inputs: list[Typed], split: int, context: list[Typed]) -> pl.Expr:
    call, rule = transform.call, transform.rule
    if not inputs:
        return as_expression(pl.selectors.empty())
    names = [expr.meta.output_name() for expr, _ in inputs]
    arguments, dtypes = zip(*inputs, *context, strict=True)
    place = place_of(call, [ColumnNode(name, pl.Null()) for name in names])
    with blaming(place):
        operation, y, sources = _operation(call, rule, names, dtypes, split)
        if y is None and rule.supervision:
            raise FeatureError("inline, it needs `target=`; in a pipeline, `fit` can name it")
        if y is not None and y.name in [root for x, _ in inputs for root in x.meta.root_names()]:
            raise FeatureError("the target can't be its own input")
        if next(operation.learn(y, None, inline=True), None) is None:
            return _native(operation, sources, arguments)
        written = operation.expected_names(inline=True)
        if written is None:
            raise _needs_fit(transform)
    schema = dict.fromkeys(written, operation.dtype)

    def fit_and_apply(columns: Sequence[pl.Series]) -> pl.Series:
        with blaming(place):
            operation, y, sources = _operation(call, rule, names, dtypes, split)
            frame = _polars.frame_of(
                [s.alias(v.key) for s, v in zip(columns, sources, strict=True)]
            )
            if rule.takes is as_number and _is_blank(columns[0]):
                made = pl.DataFrame(schema=schema).clear(len(frame)).get_columns()
            elif frame.is_empty():
                made = pl.DataFrame(schema=schema).get_columns()
            else:
                data = InMemory(frame, nested=True)
                data.learn(operation.learn(y, None, inline=True))
                outputs = operation.build(long=len(frame) >= LONG_ROWS)
                if operation.written != list(schema):
                    raise _needs_fit(transform)
                made = [s.alias(n) for s, n in zip(data.compute(outputs), schema, strict=True)]
            return made[0] if len(made) == 1 else pl.DataFrame(made).to_struct()

    if len(schema) == 1:
        return pl.map_batches(arguments, fit_and_apply, operation.dtype).alias(written[0])
    return pl.map_batches(
        arguments, _shared(fit_and_apply, len(schema)), pl.Struct(schema)
    ).struct.unnest()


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


def _needs_fit(transform: Transform) -> FeatureError:
    return FeatureError(
        "its output columns depend on the data, and Polars needs them before it reads any; "
        f"write `fe.{transform.call}.fit(frame).transform(frame)`"
    )


def _is_short(expr: pl.Expr) -> bool:
    nodes = [expr]
    for node in nodes:
        nodes += node.meta.pop()
        if len(nodes) > _MOST_REPEATED_NODES:
            return False
    return True


def _native(
    operation: Operation, sources: list[ColumnNode], arguments: Sequence[pl.Expr]
) -> pl.Expr:
    """The formula as one expression. Parts that it repeats are computed once, as struct fields.

    Polars computes such fields again for each output, but shares plain parts that recur in a lazy
    query. So among many outputs, a short part is better repeated.
    """
    bound: list[pl.Expr] = []
    has_many_outputs = operation.rule.names is not None

    def bind(expr: pl.Expr) -> pl.Expr:
        if expr.meta.is_column() or (has_many_outputs and not bound and _is_short(expr)):
            return expr
        bound.append(expr.alias(f"#{len(bound)}"))
        return pl.field(f"#{len(bound) - 1}")

    refs = []
    for source, prepared, argument in zip(sources, operation.prepared, arguments, strict=False):
        ref = bind(exprs.unnamed(argument))
        refs.append(ref if prepared is source else bind(prepared.notes["conversion"](ref)))
    pairs = operation.formulas(operation.params(bind=bind), refs)
    check_new_names([name for name, _ in pairs])
    if not pairs:
        return as_expression(pl.selectors.empty())
    (name, result), *more = pairs
    if more:
        result = pl.struct(expr.alias(name) for name, expr in pairs)
    if bound:
        scope = pl.struct(bound[0])
        for expr in [*bound[1:], result.alias("#result")]:
            scope = scope.struct.with_fields(expr)
        result = scope.struct.field("#result")
    return result.struct.unnest() if more else result.alias(name)
