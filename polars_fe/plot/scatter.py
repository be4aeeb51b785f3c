"""A scatter plot of any number of rows."""

from __future__ import annotations

import re
from typing import Any

import altair as alt
import numpy as np
import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.resolve import no_such_column
from polars_fe.errors import FeatureError, blaming
from polars_fe.frames import Frame, as_polars
from polars_fe.plot.parts import (
    MOST_MARKS,
    bin_of,
    chart_of,
    finite,
    numeric_type,
    title_of,
)

_MOST_COLORS = 10
_GRID = 256


def projection(
    frame: Frame, *, color: str | None = None, x: str | None = None, y: str | None = None
) -> alt.Chart:
    """A scatter plot of two columns: by default the first axes of `pca`, `lda` or `tsne`.

    Near rows of one colour merge into one larger mark at their mean. A numeric `color` with over
    ten values is averaged; of other colours, the nine most frequent are told apart.

    >>> from polars_fe import plot
    >>> df = pl.DataFrame({"pc1": [0.0, 0.0, 1.0], "pc2": [2.0, 2.0, 3.0], "kind": list("aab")})
    >>> plot.projection(df, color="kind").title.subtitle
    '3 rows, as 2 marks'
    """
    with blaming("plot.projection"):
        query = as_polars(frame).lazy()
        schema = query.collect_schema()
        x, y = _axes(schema, color, x, y)
        if color is not None and color not in schema:
            raise no_such_column(color, schema)
        tint = pl.lit(0) if color is None else exprs.column(color)
        query = query.select(x=finite(x), y=finite(y), tint=tint).drop_nulls(["x", "y"])
        query, labels = _tinted(query) if color is not None else (query, None)
        marks = _marks(query, by_tint=labels is not None)
    rows = int(marks["rows"].sum())
    free = alt.Scale(zero=False, padding=10, nice=False)
    channels: dict[str, Any] = {"tooltip": [alt.Tooltip("rows:Q", format=",")]}
    if len(marks) < rows:
        areas = alt.Scale(domainMin=1, range=[4, 130] if rows > 5 * len(marks) else [18, 60])
        sizes = np.unique(np.linspace(1, marks["rows"][0], 4).round()).tolist()
        legend = alt.Legend(values=sizes, format=",d", symbolFillColor="grey")
        channels["size"] = alt.Size("rows:Q", scale=areas, legend=legend)
    if labels is not None:
        legend, colors = alt.Legend(symbolOpacity=1), alt.Scale(scheme="category10")
        channels["color"] = alt.Color(
            "tint:N", title=color, sort=labels, legend=legend, scale=colors
        )
    elif color is not None:
        channels["color"] = alt.Color("tint:Q", title=color, scale=alt.Scale(scheme="viridis"))
    merged = f", as {len(marks):,} marks" if len(marks) < rows else ""
    chart: alt.Chart = (
        chart_of(marks)
        .mark_circle(opacity=0.6, size=24, invalid="show")
        .encode(
            x=alt.X("x:Q", title=x, scale=free), y=alt.Y("y:Q", title=y, scale=free), **channels
        )
        .properties(title=title_of(f"{y} against {x}", f"{rows:,} rows{merged}"))
        .properties(width=460, height=380)
    )
    return chart


def _axes(schema: pl.Schema, color: str | None, x: str | None, y: str | None) -> list[str]:
    free = [n for n, dtype in schema.items() if dtype.is_numeric() and n not in (color, x, y)]
    free.sort(key=lambda name: not re.fullmatch(r"(pc|ld|tsne)_?\d+", name))
    if len(free) < [x, y].count(None):
        raise FeatureError(f"it needs two numeric columns, got {schema.names()[:20]}")
    axes = [free.pop(0) if name is None else name for name in (x, y)]
    for name in axes:
        numeric_type(schema, name)
    return axes


def _tinted(query: pl.LazyFrame) -> tuple[pl.LazyFrame, list[str] | None]:
    """Make `tint` a label, and list the labels; or make it a number, if it has many values."""
    dtype, tint = query.collect_schema()["tint"], pl.col("tint")
    checks.require(not dtype.is_nested(), "color", "be a column of a plain type", dtype)
    if dtype.is_float():
        query = query.with_columns(finite("tint"))
    # The estimate is cheap, and spares counting every value of a continuous column.
    estimate = query.select(finite("tint").approx_n_unique()) if dtype.is_numeric() else None
    if estimate is not None and estimate.collect().item() > 10 * _MOST_COLORS:
        return query.with_columns(finite("tint")), None
    counts = query.drop_nulls("tint").group_by("tint").len()
    common = counts.top_k(_MOST_COLORS + 1, by=["len", "tint"], reverse=[False, True]).collect()
    if len(common) > _MOST_COLORS:
        if dtype.is_numeric():
            return query.with_columns(finite("tint")), None
        common = common.sort("len", "tint", descending=[True, False]).head(_MOST_COLORS - 1)
    labels = common["tint"].sort().cast(pl.String).to_list()
    text = tint.cast(pl.String)
    label = pl.when(text.is_in(labels) | text.is_null()).then(text).otherwise(pl.lit("(other)"))
    return query.with_columns(label.fill_null("(missing)")), [*labels, "(other)", "(missing)"]


def _marks(query: pl.LazyFrame, *, by_tint: bool) -> pl.DataFrame:
    """The rows of each cell of the finest grid that gives few enough marks."""
    axes = pl.col("x", "y")
    ends = query.select(axes.min().name.suffix("0"), axes.max().name.suffix("1")).collect()
    if ends["x0"].has_nulls():
        raise FeatureError("no row has a finite value on both axes")
    x0, y0, x1, y1 = ends.row(0)
    cells = {
        "x_cell": bin_of(pl.col("x"), np.linspace(x0, x1, _GRID + 1)),
        "y_cell": bin_of(pl.col("y"), np.linspace(y0, y1, _GRID + 1)),
    }
    keys = [*cells, "tint"] if by_tint else list(cells)
    sums = {"rows": pl.len().cast(pl.Int64), "x": pl.sum("x"), "y": pl.sum("y")}
    if not by_tint:
        sums |= {"tint": pl.sum("tint"), "tinted": pl.count("tint").cast(pl.Int64)}
    marks = query.with_columns(**cells).group_by(keys).agg(**sums).collect()
    while len(marks) > MOST_MARKS:
        marks = marks.with_columns(pl.col(*cells) // 2).group_by(keys).sum()
    tint = pl.col("tint") if by_tint else (pl.col("tint") / pl.col("tinted")).fill_nan(None)
    # Small marks go last, so that large ones don't hide them.
    marks = marks.sort(-pl.col("rows"), *keys)
    return marks.select(axes / pl.col("rows"), "rows", tint)
