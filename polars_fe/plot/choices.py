"""How the selection steps of a pipeline chose."""

from __future__ import annotations

import ast
from typing import cast

import altair as alt
import polars as pl

from polars_fe import checks
from polars_fe.errors import FeatureError, blaming
from polars_fe.fitted import FittedPipeline
from polars_fe.plot.bars import best_first, scores
from polars_fe.plot.parts import (
    BLUE,
    GREY,
    ORANGE,
    chart_of,
    checked_pipeline,
    finite,
    title_of,
)

_NEAR_CUT = 15
# How `drop_correlated` gives its reason.
_PARTNER = r"^it correlates with (?<partner>.*), r = (?<r>[^ ]+)$"


def selection_path(fitted: FittedPipeline) -> alt.VConcatChart:
    """How each selection step came to its choice.

    A wrapper shows its cross-validated score by the number of features, with a line at the number
    that it kept. `drop_correlated` shows its `partners`, and any other step its `scores`.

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
        if len(pairs := _pairs(step)):
            charts.append(_partners(pairs, 2 * _NEAR_CUT, text))
            continue
        if path.is_empty() and len(features) > 2 * _NEAR_CUT:
            ordered = best_first(features)
            sides = ordered.filter("kept").tail(_NEAR_CUT), ordered.remove("kept").head(_NEAR_CUT)
            features, note = pl.concat(sides), "the last that stayed, and the first that went"
        chart = _path(path, kept) if len(path) else scores(features)
        charts.append(chart.properties(title=title_of(text, note)))
    return cast("alt.VConcatChart", alt.vconcat(*charts).resolve_scale(color="independent"))


def partners(fitted: FittedPipeline, *, top: int = 30) -> alt.LayerChart:
    """For each column that `drop_correlated` dropped, the one that stayed for it, and their r.

    >>> from polars_fe import plot
    >>> df = pl.DataFrame({"a": [1, 2, 3], "b": [0, 5, 10]})
    >>> plot.partners(fe.drop_correlated().fit(df)).title.text
    'drop_correlated dropped 1 of 2 features'
    """
    with blaming("plot.partners"):
        checks.count("top", top)
        table = checked_pipeline(fitted).scores
        table = table.filter(pl.col("step").str.starts_with("drop_correlated"))
        if table.is_empty():
            raise FeatureError("the pipeline has no `drop_correlated` that saw a column; add one")
    pairs, features = _pairs(table), table["feature"].n_unique()
    return _partners(pairs, top, f"drop_correlated dropped {len(pairs):,} of {features:,} features")


def _pairs(step: pl.DataFrame) -> pl.DataFrame:
    """The dropped features, with the closest to their partners first."""
    found = step.filter(pl.col("step").str.starts_with("drop_correlated"))
    found = found.select("feature", pl.col("reason").str.extract_groups(_PARTNER).struct.unnest())
    found = found.drop_nulls().cast({"r": pl.Float64})
    names = pl.Series(map(ast.literal_eval, found["partner"]), dtype=pl.String)
    return found.with_columns(partner=names).sort(-pl.col("r").abs(), "feature")


def _partners(pairs: pl.DataFrame, top: int, title: str) -> alt.LayerChart:
    size = pl.col("r").abs()
    bars = pairs.head(top).with_columns(
        size=size, text=pl.format("{}  (r = {})", "partner", pl.col("r").round(3))
    )
    bars = bars.sort(-size.max().over("partner"), "partner", maintain_order=True)
    base = chart_of(bars).encode(
        x=alt.X(
            "size:Q",
            title="size of r",
            scale=alt.Scale(domain=[0, 1]),
            axis=alt.Axis(grid=False, tickCount=5),
        ),
        y=alt.Y("feature:N", sort=None, title=None, axis=alt.Axis(labelLimit=260, ticks=False)),
    )
    chart = alt.layer(
        base.mark_bar(color=GREY).encode(tooltip=["feature:N", "partner:N", "r:Q"]),
        base.mark_text(align="left", dx=4).encode(text="text:N"),
    )
    note = "left, the column that went; right, the one that stayed for it"
    note += f"; the closest {top} of {len(pairs):,}" * (len(pairs) > top)
    frameless = alt.ViewBackground(stroke=None)
    return cast(
        "alt.LayerChart", chart.properties(title=title_of(title, note), width=240, view=frameless)
    )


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
