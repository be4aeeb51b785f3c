"""What the charts share: colours, titles, and the checks of their arguments."""

from __future__ import annotations

import json
from typing import Any, cast

import altair as alt
import numpy as np
import polars as pl

from polars_fe import _polars, checks, exprs
from polars_fe.core.resolve import no_such_column
from polars_fe.errors import FeatureError
from polars_fe.fitted import FittedPipeline
from polars_fe.numerics import Array

BLUE, ORANGE, GREY = "#4c78a8", "#e4712b", "#b4b9bf"
MOST_MARKS = 5_000


def chart_of(table: pl.DataFrame) -> alt.Chart:
    # Fields have our own names: Vega reads dots and brackets in a user's as a path.
    return alt.Chart({"values": table.to_dicts()})


def title_of(text: str, subtitle: str = "") -> alt.Title:
    return alt.Title(text, subtitle=subtitle or alt.Undefined, anchor="start")


def labels_by_place(labels: pl.Series) -> str:
    """The `labelExpr` of an axis of places from 0, on which two marks may have the same label."""
    return f"{json.dumps(labels.to_list())}[datum.value]"


def short(number: float) -> str:
    return f"{number:,.0f}" if 1e3 <= abs(number) < 1e12 else f"{number:.3g}"


def finite(name: str) -> pl.Expr:
    number = exprs.column(name).cast(pl.Float64)
    return pl.when(number.is_finite()).then(number)


def numeric_type(schema: pl.Schema, name: str) -> pl.DataType:
    checks.require(isinstance(name, str), "column", "be a name", name)
    if name not in schema:
        raise no_such_column(name, schema)
    if not exprs.is_number(schema[name]):
        raise FeatureError(f"column {name!r} must hold numbers, got {schema[name]}")
    return schema[name]


def checked_table(argument: str, table: Any, *columns: str) -> pl.DataFrame:
    checks.require(isinstance(table, pl.DataFrame), argument, "be a DataFrame", type(table))
    must = f"have the columns {list(columns)}"
    checks.require(set(columns) <= set(table.columns), argument, must, table.columns[:20])
    return cast("pl.DataFrame", table)


def checked_pipeline(fitted: FittedPipeline) -> FittedPipeline:
    checks.require(isinstance(fitted, FittedPipeline), "fitted", "come from `fit`", type(fitted))
    return fitted


def bin_of(x: pl.Expr, edges: Array) -> pl.Expr:
    return _polars.bin_index(x, pl.Series(np.unique(edges[1:-1])))
