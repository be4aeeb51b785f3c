"""A step that reads earlier rows, in a user's query: the frame's rows are their own history."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_fe import _polars
from polars_fe.core.inline_use import Typed, shared_by_fields
from polars_fe.core.lookback import HistoryRule, Lookback
from polars_fe.core.nest import Nest
from polars_fe.core.specification import check_new_names
from polars_fe.errors import blaming
from polars_fe.graph import ColumnNode, Plan, layered
from polars_fe.history.plan import HistoryPlan


def looking_back(nest: Nest, values: Sequence[Typed], context: Sequence[Typed]) -> pl.Expr:
    """`context` is the times, then the keys. One callback serves all outputs with one sort."""
    rule = nest.rule
    assert isinstance(rule, HistoryRule)
    arguments, dtypes = zip(*values, *context, strict=True)
    sources = [ColumnNode(f"#{at}", dtype, source=True) for at, dtype in enumerate(dtypes)]
    for source, argument in zip(sources, arguments, strict=True):
        source.name = _polars.output_name(argument)
    rest, count = sources[len(values) :], len(rule.time_names)
    outputs = [
        node
        for value in sources[: len(values)]
        for node in Lookback(0, nest.call, rule, value, rest[:count], rest[count:]).outputs
    ]
    with blaming(nest.call.name):
        check_new_names([node.name for node in outputs])
    plan, keys = Plan(outputs), [source.key for source in sources]
    history = HistoryPlan(plan.recalled, keys)

    def computed(columns: Sequence[pl.Series]) -> pl.Series:
        frame = _polars.frame_of(list(map(pl.Series.alias, columns, keys)))
        query = layered(history.query(frame.lazy()), plan.layers)
        with blaming(nest.call.name):
            made = _polars.collect_small(query.select(x.ref.alias(x.name) for x in outputs))
        return made.to_struct()

    schema = pl.Struct({node.name: node.dtype for node in outputs})
    callback = shared_by_fields(computed, len(outputs))
    return pl.map_batches(arguments, callback, schema).struct.unnest()
