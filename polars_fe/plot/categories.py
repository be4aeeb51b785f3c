"""How often each category of a column occurs."""

from __future__ import annotations

from typing import cast

import altair as alt
import polars as pl

from polars_fe import checks
from polars_fe.core.data import Data
from polars_fe.errors import blaming
from polars_fe.frames import Frame
from polars_fe.plot.column import column_of, frequent_cells, labelled
from polars_fe.plot.parts import BLUE, GREY, MOST_MARKS, chart_of, labels_by_place, short, title_of
from polars_fe.selection.score import weighted_source


def counts(
    frame: Frame, column: str, *, top: int = 20, weight: str | None = None
) -> alt.LayerChart:
    """Bars for the `top` most frequent categories, then for all the others, and for missing values.

    >>> from polars_fe import plot
    >>> plot.counts(pl.DataFrame({"c": ["a", "b", "a", None]}), "c").title.subtitle
    '4 rows'
    """
    with blaming("plot.counts"):
        checks.count("top", top, 1, MOST_MARKS)
        source = weighted_source(frame, weight)
        x = column_of(source, column)
        with blaming(f"column {column!r}"):
            cells = source.learn(frequent_cells(x, top))
            table = labelled(source.learn(Data([x]).counts(cell=cells.of(x))), cells, x.dtype)
    rows = table["n"].sum()
    bars = table.select(
        "label",
        rows="n",
        text=pl.Series([f"{short(n)} ({n / rows:.1%})" for n in table["n"]]),
        color=pl.when("apart").then(pl.lit(GREY)).otherwise(pl.lit(BLUE)),
    ).with_row_index("place")
    names = alt.Axis(labelExpr=labels_by_place(bars["label"]), labelLimit=260, ticks=False)
    base = chart_of(bars).encode(
        x=alt.X("rows:Q", axis=alt.Axis(tickCount=5, grid=False)),
        y=alt.Y("place:O", title=None, axis=names),
    )
    chart = alt.layer(
        base.mark_bar().encode(
            color=alt.Color("color:N", scale=None), tooltip=["label:N", "rows:Q"]
        ),
        base.mark_text(align="left", dx=4).encode(text="text:N"),
    )
    title = title_of(column, f"{short(float(rows))}{' weighted' * bool(weight)} rows")
    frameless = alt.ViewBackground(stroke=None)
    return cast("alt.LayerChart", chart.properties(title=title, width=380, view=frameless))
