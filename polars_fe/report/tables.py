"""What a fitted pipeline learned and did, as tables and text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import polars as pl

from polars_fe.core.operation import Operation
from polars_fe.core.step import SCORES_SCHEMA
from polars_fe.graph import ColumnNode, Form
from polars_fe.model.state import State
from polars_fe.stats.groups import Groups

PARAMS_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("step", "column", "group", "name"), pl.String()),
        "value": pl.Float64(),
        "label": pl.String(),
    }
)
LINEAGE_SCHEMA = pl.Schema(
    {"column": pl.String(), "inputs": pl.List(pl.String), "steps": pl.List(pl.String)}
)
_LINES_PER_SCAN = 40


def params(state: State) -> pl.DataFrame:
    """One row per learned value. `group` is null for what was learned from all rows together.

    `label` is the category or interval that the value belongs to, or the value itself where a
    float can't hold it.
    """
    pieces: list[pl.DataFrame] = []
    # Plain numbers are gathered as rows: a frame for each would be slow over thousands of columns.
    rows: list[tuple[Any, ...]] = []
    restated = _restated(state)
    for operation in state.by_column:
        if not isinstance(operation, Operation):
            continue
        step, column = state.steps[operation.step].label, _subject(operation)
        tables = []
        for name, values in operation.learned.scalars.items():
            if name.startswith("_"):
                continue
            if operation.groups or isinstance(values, pl.Series):
                series = pl.Series(name, values)
                tables.append(_entries(series, pl.int_range(len(series), eager=True), None))
            else:
                rows.append((step, column, None, name, float(values[0]), None))
        if operation.learned.table is not None:
            tables += _table_entries(operation.learned.table.drop(restated.get(operation, [])))
        if tables:
            table = pl.concat(tables).sort("group", maintain_order=True)
            named = table.with_columns(
                step=pl.lit(step),
                column=pl.lit(column, pl.String),
                group=group_names(operation.groups).gather(table["group"]),
            )
            pieces += [pl.DataFrame(rows, PARAMS_SCHEMA, orient="row"), named[[*PARAMS_SCHEMA]]]
            rows = []
    return pl.concat([*pieces, pl.DataFrame(rows, PARAMS_SCHEMA, orient="row")], rechunk=True)


def _restated(state: State) -> dict[Operation, list[str]]:
    """For a table of intervals, the figures that an outer transform of its step shows again."""
    restated = {}
    for outer in state.operations:
        if not isinstance(outer, Operation) or outer.learned.table is None:
            continue
        inner = outer.inputs[0].definition
        while isinstance(inner, Operation) and inner.step == outer.step:
            if inner.learned.table is not None and "interval" in inner.learned.table.columns:
                shared = set(inner.learned.table.columns) & set(outer.learned.table.columns)
                restated[inner] = list(shared - {"group", "interval", "category"})
            inner = inner.inputs[0].definition
    return restated


def _subject(operation: Operation) -> str | None:
    """The column that an operation learned about; None if it learned about several at once."""
    if operation.spec.given_type:
        return operation.outputs[0].name
    return operation.inputs[0].name if len(operation.inputs) == 1 else None


def _table_entries(table: pl.DataFrame) -> Iterator[pl.DataFrame]:
    keys = [name for name in ("interval", "category") if name in table.columns]
    labels = _text(table[keys[0]]) if keys else None
    shown = [n for n in table.columns if n not in ("group", *keys) and not n.startswith("_")]
    for name in shown or keys[:1]:
        yield _entries(table[name], table["group"], labels)


def _entries(values: pl.Series, groups: pl.Series, labels: pl.Series | None) -> pl.DataFrame:
    blank = pl.Series(dtype=pl.String).clear(len(values))
    is_number = values.dtype.is_numeric() or values.dtype == pl.Boolean
    numbers = (values if is_number else blank).cast(pl.Float64)
    if labels is None and values.dtype.is_float():
        labels = blank
    elif labels is None and values.dtype.is_integer():
        labels = _text(values).zip_with((numbers.abs() >= 2.0**53).fill_null(False), blank)
    elif labels is None:
        labels = _text(values)
    table = pl.DataFrame({"group": groups.cast(pl.UInt32), "value": numbers, "label": labels})
    return table.with_columns(name=pl.lit(values.name))


def _text(values: pl.Series) -> pl.Series:
    if values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Duration, pl.Object):
        return pl.Series([None if v is None else str(v) for v in values.to_list()], dtype=pl.String)
    return values.cast(pl.String)


def group_names(groups: Groups | None) -> pl.Series:
    overall = pl.Series("group", [None], pl.String)
    if groups is None:
        return overall
    keys = [pl.lit(_text(key).fill_null("null")) for key in groups.table.get_columns()]
    return pl.select(group=pl.concat_str(keys, separator=", "))["group"].append(overall)


def scores(state: State) -> pl.DataFrame:
    """The tables of all selection steps, each row with its `step`."""
    blank = pl.Schema({"step": pl.String(), **SCORES_SCHEMA}).to_frame()
    tables = [
        step.scores.with_columns(step=pl.lit(step.label))[blank.columns]
        for step in state.steps
        if step.scores is not None
    ]
    return pl.concat([blank, *tables])


def lineage(state: State) -> pl.DataFrame:
    """For each output, the columns of the data that it reads and the steps that it went through."""
    sources = list(state.sources.values())
    # Sets of sources and of steps, as the bits of an integer.
    history: dict[ColumnNode, tuple[int, int]] = {v: (1 << i, 0) for i, v in enumerate(sources)}
    for operation in state.by_column:
        keys = operation.spec.keys if isinstance(operation, Operation) and operation.groups else ()
        for output, reads in _reads(operation):
            inputs, steps = 0, 1 << operation.step
            for read in (*reads, *keys):
                inputs, steps = inputs | history[read][0], steps | history[read][1]
            history[output] = inputs, steps
    rows = [
        (
            name,
            [sources[i].name for i in _bits(history[value][0])],
            [state.steps[i].label for i in _bits(history[value][1])],
        )
        for name, value in state.outputs.items()
    ]
    return pl.DataFrame(rows, LINEAGE_SCHEMA, orient="row")


def _reads(operation: Any) -> Iterator[tuple[ColumnNode, list[ColumnNode]]]:
    """Each output with the inputs that it depends on: `a*b` reads two of a polynomial's many."""
    inputs = set(operation.inputs)
    for output in operation.outputs:
        if len(inputs) == 1 or not isinstance(operation, Operation) or operation.spec.given_type:
            yield output, list(inputs)
            continue
        seen, stack = {output}, [output]
        while stack:
            value = stack.pop()
            if value not in inputs and value.definition:
                fresh = set(value.definition.formula(value.position, Form()).reads) - seen
                seen |= fresh
                stack += fresh
        yield output, list(seen & inputs)


def _bits(number: int) -> Iterator[int]:
    while number:
        lowest = number & -number
        yield lowest.bit_length() - 1
        number ^= lowest


def explain(state: State) -> str:
    """The scans that the fit made, with a line for each thing that they learned."""
    count = len(state.scans)
    if not count:
        return "No scans: no step learns from data."
    rows = "" if state.rows is None else f" of {state.rows:,} row{'s' * (state.rows != 1)}"
    lines = [f"{count} scan{'s' * (count != 1)}{rows}"]
    for number, learned in enumerate(state.scans, 1):
        lines += [f"Scan {number}", *(f"  {line}" for line in learned[:_LINES_PER_SCAN])]
        if len(learned) > _LINES_PER_SCAN:
            lines.append(f"  … {len(learned) - _LINES_PER_SCAN:,} more")
    return "\n".join(lines)
