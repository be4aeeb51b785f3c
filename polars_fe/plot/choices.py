"""How the selection steps of a pipeline chose."""

from __future__ import annotations

from typing import cast

import altair as alt
import polars as pl

from polars_fe.errors import FeatureError, blaming
from polars_fe.fitted import FittedPipeline
from polars_fe.plot.bars import best_first, scores
from polars_fe.plot.parts import (
    BLUE,
    ORANGE,
    chart_of,
    checked_pipeline,
    finite,
    title_of,
)

_NEAR_CUT = 15


def selection_path(fitted: FittedPipeline) -> alt.VConcatChart:
    """How each selection step came to its choice.

    A wrapper shows its cross-validated score by the number of features, with a line at the number
    that it kept. Any other step shows its `scores`.

    >>> from polars_fe import plot
    >>> df = pl.DataFrame({"a": [1, 2, 3], "b": [0, 5, 10]})
    >>> plot.selection_path(fe.keep_best(fe.variance, k=1).fit(df)).vconcat[0].title.text
    'keep_best kept 1 of 2 features'
    """
    with blaming("plot.selection_path"):
        table = checked_pipeline(fitted).scores
        steps = [s for s in table.partition_by("step", maintain_order=True) if s["score"].count()]
        if not steps:
            raise FeatureError("no step of the pipeline scored features; add a selection step")
    charts = []
    for step in steps:
        features, path = step.drop_nulls("feature"), step.filter(pl.col("feature").is_null())
        kept = int(features["kept"].sum())
        text, note = f"{step['step'][0]} kept {kept:,} of {len(features):,} features", ""
        if path.is_empty() and len(features) > 2 * _NEAR_CUT:
            ordered = best_first(features)
            sides = ordered.filter("kept").tail(_NEAR_CUT), ordered.remove("kept").head(_NEAR_CUT)
            features, note = pl.concat(sides), "the last that stayed, and the first that went"
        chart = _path(path, kept) if len(path) else scores(features)
        charts.append(chart.properties(title=title_of(text, note)))
    return cast("alt.VConcatChart", alt.vconcat(*charts).resolve_scale(color="independent"))


def _path(path: pl.DataFrame, kept: int) -> alt.LayerChart:
    size = alt.X("size:Q", title="features", axis=alt.Axis(tickMinStep=1, format="d"))
    score = alt.Y("score:Q", title="cross-validated score", scale=alt.Scale(zero=False))
    line = chart_of(path.select("size", finite("score"))).mark_line(point=True, color=BLUE)
    choice = chart_of(pl.DataFrame({"size": [kept]})).mark_rule(color=ORANGE, strokeDash=[4, 3])
    chart = alt.layer(
        line.encode(size.scale(zero=False), score, tooltip=["size:Q", "score:Q"]),
        choice.encode(x="size:Q"),
    )
    return cast("alt.LayerChart", chart.properties(width=420, height=220))
