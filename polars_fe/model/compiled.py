"""A fitted pipeline as expressions for one schema."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from polars_fe import exprs
from polars_fe.core.operation import Operation
from polars_fe.errors import FeatureError
from polars_fe.graph import ROW_NUMBER, ColumnNode, Formula, Plan, sources_of
from polars_fe.model.conform import Conformance
from polars_fe.model.state import State
from polars_fe.pause import collector_paused


class Compiled(NamedTuple):
    layers: list[list[pl.Expr]]
    outputs: list[pl.Expr]
    numbers_rows: bool


def features_of(state: State) -> dict[str, ColumnNode]:
    others = {*state.targets, *state.passthrough}
    return {name: value for name, value in state.outputs.items() if name not in others}


@collector_paused()
def compile_for(
    state: State, schema: Mapping[str, pl.DataType], training: bool, long: bool
) -> Compiled:
    features = features_of(state)
    computed = {
        name: value
        for name, value in state.outputs.items()
        if name in features or (not value.is_source and _can_compute(name, value, schema))
    }
    types = Conformance(state, schema)
    overrides = {**_long_forms(state, training), **types.overrides} if long else types.overrides
    plan = Plan(computed.values(), training=training, overrides=overrides)
    absent = [v.name for v in plan.inputs if v.name not in schema and v is not ROW_NUMBER]
    if absent:
        raise FeatureError(f"the frame lacks columns that the pipeline needs: {sorted(absent)}")
    for value, refusal in types.refusals.items():
        if value in plan.formulas:
            raise refusal
    unknown = [name for name in schema if name not in state.sources]
    if clash := [name for name in unknown if name in state.outputs]:
        raise FeatureError(
            f"the frame has a column {clash[0]!r}, which the pipeline's output {clash[0]!r} would "
            "overwrite; rename or drop it"
        )
    # A user's expression may borrow the name of a column that only comes through.
    borrowed = {read.name for f in plan.formulas.values() if f.by_name for read in f.reads}
    carried = {
        name: ColumnNode(name, schema[name], source=name not in borrowed)
        for name in (*state.outputs, *unknown)
        if name in schema and name not in computed
    }
    first = [types.copies[value] for value in plan.inputs if value in types.copies]
    first += [exprs.column(n).alias(v.key) for n, v in carried.items() if not v.is_source]
    values = {**computed, **carried}
    outputs = [
        values[name].ref if values[name].key == name else values[name].ref.alias(name)
        for name in (*state.outputs, *unknown)
        if name in values
    ]
    return Compiled([first, *plan.layers] if first else plan.layers, outputs, plan.numbers_rows)


def _long_forms(state: State, training: bool) -> dict[ColumnNode, Formula]:
    return {
        output: formula
        for operation in state.operations
        if isinstance(operation, Operation) and operation.has_long_form
        for output, twin in zip(
            operation.outputs or (), replace(operation, outputs=None).build(long=True), strict=True
        )
        if (formula := twin.formula_for(training))
    }


def _can_compute(name: str, value: ColumnNode, schema: Mapping[str, pl.DataType]) -> bool:
    """Whether a transformed target or passthrough column is there to be transformed."""
    return name in schema or all(source.name in schema for source in sources_of([value]))
