"""One transform in a user's query, on the columns that Polars has expanded it to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

import polars as pl

from polars_fe import _polars, exprs
from polars_fe.core.native import native
from polars_fe.core.nest import Nest
from polars_fe.core.operation import learn
from polars_fe.core.rule import as_number
from polars_fe.core.specification import Specification, place_of
from polars_fe.errors import FeatureError, blaming
from polars_fe.graph import ColumnNode
from polars_fe.graph.stages import MOST_STACKED_ROWS
from polars_fe.scan.in_memory import InMemory

Callback = Callable[[Sequence[pl.Series]], pl.Series]
Typed = tuple[pl.Expr, pl.DataType]

# Beyond this many columns, Polars takes longer to plan callbacks and shared parts than to run them.
_MANY_COLUMNS = 200


class InlineUse:
    """Polars calls `on` for each column. `block` is the struct of all of them, if that is known.

    Polars gives each column a callback of its own. In a wide block, that of the first column of a
    type also reads the others, and leaves their results ready. They save time, and nothing
    depends on them: a callback that finds none for its input computes its own.
    """

    def __init__(self, nest: Nest, roles: Sequence[str], block: pl.DataType | None) -> None:
        self._nest, self._roles = nest, roles
        self._seen: set[str] = set()
        self._ready: dict[str, tuple[Sequence[pl.Series], pl.Series]] = {}
        by_type: defaultdict[object, list[str]] = defaultdict(list)
        if isinstance(block, pl.Struct) and len(block.fields) > _MANY_COLUMNS:
            for field in block.fields:
                by_type[field.dtype].append(field.name)
        self._followers = {first: others for first, *others in by_type.values()}

    def on(self, inputs: list[Typed], others: list[Typed], context: list[Typed]) -> pl.Expr:
        arguments, dtypes = zip(*inputs, *others, *context, strict=True)
        own = arguments[: len(inputs) + len(others)]
        names = list(map(_polars.output_name, own))
        self._seen.add(names[0])
        is_wide = bool(self._followers) or len(self._seen) > _MANY_COLUMNS
        place = place_of(self._nest.call, names)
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
        schema = dict(zip(written, spec.types_of(written), strict=True))
        followers = self._followers.get(names[0], [])

        def fit_and_apply(given: Sequence[pl.Series]) -> pl.Series:
            columns = given[len(followers) :]
            if followers and len(columns[0]) <= MOST_STACKED_ROWS:
                self._prepare([*followers, *names], given)
            seen, result = self._ready.pop(names[0], ((), None))
            if result is not None and all(map(pl.Series.equals, seen, columns)):
                return result
            with blaming(place):
                made = self._outputs(names, columns, len(others), schema)
            return made[0] if len(made) == 1 else _polars.frame_of(made).to_struct()

        if len(schema) > 1:
            callback = shared_by_fields(fit_and_apply, len(schema))
            return pl.map_batches(arguments, callback, pl.Struct(schema)).struct.unnest()
        read = [*map(exprs.column, followers), *arguments]
        result = pl.map_batches(read, fit_and_apply, schema[written[0]], is_elementwise=not learns)
        if is_wide and learns:
            result = _polars.off_the_streaming_engine(result)
        return result.alias(written[0])

    def _prepare(self, names: list[str], columns: Sequence[pl.Series]) -> None:
        # A column with no values fails the block. Alone, it gives nulls.
        with suppress(FeatureError):
            _, outputs = self._fitted(names, columns, 0)
            context = columns[len(names) :]
            for name, column, output in zip(names, columns, outputs, strict=False):
                self._ready[name] = (column, *context), output

    def _specification(
        self, names: Sequence[str], dtypes: Sequence[pl.DataType], others: int
    ) -> tuple[Specification, list[ColumnNode]]:
        """On stand-ins for the arguments: the inputs, then the roles, then the keys."""
        sources = [ColumnNode(f"#{i}", dtype, source=True) for i, dtype in enumerate(dtypes)]
        for source, name in zip(sources, [*names, *self._roles], strict=False):
            source.name = name
        call, rule, rest = self._nest.call, self._nest.rule, iter(sources[len(names) :])
        target = next(rest) if self._roles else None
        folds = rule.supervision.folds if rule.supervision else None
        fold_source = next(rest) if isinstance(folds, str) else folds
        inputs = sources[: len(names)]
        return Specification(0, call, rule, inputs, others, [*rest], target, fold_source), sources

    def _outputs(
        self,
        names: Sequence[str],
        columns: Sequence[pl.Series],
        others: int,
        schema: dict[str, pl.DataType],
    ) -> list[pl.Series]:
        rule, first = self._nest.rule, columns[0]
        if first.is_empty() or (rule.learn and rule.takes is as_number and _is_blank(first)):
            return pl.DataFrame(schema=schema).clear(len(first)).get_columns()
        written, outputs = self._fitted(names, columns, others)
        if written != list(schema):
            raise self._needs_fit()
        return list(map(pl.Series.alias, outputs, schema))

    def _fitted(
        self, names: Sequence[str], columns: Sequence[pl.Series], others: int
    ) -> tuple[list[str], list[pl.Series]]:
        spec, sources = self._specification(names, [series.dtype for series in columns], others)
        keyed = [series.alias(node.key) for series, node in zip(columns, sources, strict=True)]
        data = InMemory(_polars.frame_of(keyed), nested=True)
        data.check_has_rows()
        operation = data.learn(learn(spec, None, inline=True, short=data.is_short))
        operation.define(spec.expected_names() if spec.is_block else None, None)
        return operation.written, data.compute(operation.outputs)

    def _needs_fit(self) -> FeatureError:
        return FeatureError(
            "its output columns depend on the data, and Polars needs them before it reads any; "
            f"write `fe.{self._nest.call}.fit(frame).transform(frame)`"
        )


def shared_by_fields(callback: Callback, fields: int) -> Callback:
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
