"""A bar for each feature's score."""

from __future__ import annotations

import math
from typing import cast

import altair as alt
import polars as pl

from polars_fe import checks
from polars_fe.errors import FeatureError, blaming
from polars_fe.numerics.ties import rounded
from polars_fe.plot.parts import (
    BLUE,
    GREY,
    chart_of,
    checked_table,
    short,
    title_of,
)


def scores(table: pl.DataFrame, *, top: int = 30) -> alt.LayerChart:
    """Bars for the `top` rows of a score's table, or of one step's rows of `fitted.scores`.

    The best come first. Where lower is better, as for `missing_rate` and `vif`, the worst do.

    >>> from polars_fe import plot
    >>> df = pl.DataFrame({"a": [1, 2, 3], "b": [0, 5, 10]})
    >>> plot.scores(fe.variance(df)).title.text
    'Scores of 2 features'
    """
    with blaming("plot.scores"):
        checks.count("top", top)
        table = checked_table("table", table, "feature", "score")
        is_search = table["feature"].has_nulls()
        table = table.drop_nulls("feature")
        if "step" in table.columns and table["step"].n_unique() > 1:
            steps = table["step"].unique(maintain_order=True).to_list()
            raise FeatureError(f"filter the table to one `step`, got {steps}")
    best, which = best_first(table), "best"
    # In a search, each feature that joins may raise the score.
    if _lower_is_better(best["score"]) and not is_search:
        best, which = best_first(best.drop("rank", strict=False)), "worst"
    best = best.head(top)
    values = best["score"].to_list()
    longest = max((abs(v) for v in values if v is not None and math.isfinite(v)), default=0) or 1
    length = pl.col("score").cast(pl.Float64).clip(-1.1 * longest, 1.1 * longest)
    verdict = pl.when("kept").then(pl.lit("kept")).otherwise(pl.lit("dropped"))
    bars = best.select(
        "feature",
        length=length.fill_nan(None).fill_null(0),
        score=pl.Series(["no score" if v is None else short(v) for v in values], dtype=pl.String),
        verdict=verdict if "kept" in best.columns else pl.lit("kept"),
    ).with_columns(end=pl.col("length").clip(0))
    base = chart_of(bars).encode(
        y=alt.Y("feature:N", sort=None, title=None, axis=alt.Axis(labelLimit=260, ticks=False))
    )
    color = alt.Color(
        "verdict:N",
        scale=alt.Scale(domain=["kept", "dropped"], range=[BLUE, GREY]),
        legend=alt.Legend(title=None, orient="top") if "kept" in best.columns else None,
    )
    chart = alt.layer(
        base.mark_bar().encode(
            x=alt.X("length:Q", title="score", axis=alt.Axis(grid=False, tickCount=6)),
            color=color,
            tooltip=["feature:N", "score:N"],
        ),
        base.mark_text(align="left", dx=4).encode(x="end:Q", text="score:N"),
    )
    some = f"the {which} {len(best)} of " if len(best) < len(table) else ""
    title = title_of(f"Scores of {some}{len(table):,} features")
    frameless = alt.ViewBackground(stroke=None)
    return cast("alt.LayerChart", chart.properties(title=title, width=420, view=frameless))


def _lower_is_better(ranked: pl.Series) -> bool:
    """Whether scores rise down the ranks. Those with a sign may, but they rank by size."""
    # `drop_constant` doesn't count, and so doesn't score, the columns that it likes best.
    ranked = ranked.cast(pl.Float64).fill_nan(None)
    values = rounded(pl.concat([ranked.head(1).fill_null(0), ranked[1:].drop_nulls()]).to_numpy())
    rising = bool((values[1:] >= values[:-1]).all())
    return rising and len(values) > 1 and 0 <= values[0] < values[-1]


def best_first(table: pl.DataFrame) -> pl.DataFrame:
    ranked = "rank" in table.columns and table["rank"].count() > 0
    order = pl.col("rank") if ranked else -pl.col("score").cast(pl.Float64).fill_nan(None)
    return table.sort(order, nulls_last=True, maintain_order=True)
