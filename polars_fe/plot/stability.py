"""Which features have drifted, and when."""

from __future__ import annotations

from typing import cast

import altair as alt
import polars as pl

from polars_fe import checks
from polars_fe.errors import FeatureError, blaming
from polars_fe.graph.lowering import positions
from polars_fe.plot.parts import (
    BLUE,
    MOST_MARKS,
    ORANGE,
    chart_of,
    checked_table,
    labels_by_place,
    title_of,
)
from polars_fe.selection.drift import RESULTS

# The usual readings of the index.
_LIMITS = [0.1, 0.25]
_BANDS = ["below 0.1", "0.1 to 0.25", "above 0.25"]
_MIDDLE = "#f2c572"


def drift(table: pl.DataFrame, *, top: int = 20) -> alt.LayerChart:
    """The `top` features of `drift`'s table that moved most: as bars, or by period as a grid.

    >>> from polars_fe import plot
    >>> old, new = pl.DataFrame({"c": list("aabb")}), pl.DataFrame({"c": list("aaab")})
    >>> plot.drift(fe.drift(old, new)).title.subtitle
    'population stability index; 1 above 0.25'
    """
    with blaming("plot.drift"):
        checks.count("top", top)
        table = checked_table("table", table, *RESULTS)
        by = [name for name in table.columns if name not in RESULTS]
        checks.require(len(by) < 2, "table", "have at most one column of periods", by)
        worst = table.group_by("feature").agg(pl.max("score"))
        worst = worst.sort("score", "feature", descending=[True, False])
        names = worst["feature"].head(top).to_list()
        shown = table.filter(pl.col("feature").is_in(names))
        if len(shown) > MOST_MARKS:
            raise FeatureError(
                f"it draws at most {MOST_MARKS:,} cells; lower `top`, or use longer periods, "
                f"got {len(shown):,}"
            )
    band = (pl.col("score") >= _LIMITS[0]).cast(pl.UInt8) + (pl.col("score") > _LIMITS[1])
    cells = shown.select(
        "feature", "score", "missing", "unseen", band=pl.lit(pl.Series(_BANDS)).gather(band)
    )
    y = alt.Y("feature:N", sort=names, title=None, axis=alt.Axis(labelLimit=260, ticks=False))
    colors = alt.Scale(domain=_BANDS, range=["#dfe8f2" if by else BLUE, _MIDDLE, ORANGE])
    color = alt.Color("band:N", scale=colors, legend=alt.Legend(title=None, orient="top"))
    shares = (alt.Tooltip(f"{name}:Q", format=".1%") for name in ("missing", "unseen"))
    tooltip = [alt.Tooltip("feature:N"), alt.Tooltip("score:Q", format=".3f"), *shares]
    if by:
        periods = shown[by[0]].unique().sort(nulls_last=True)
        labels = pl.Series(
            ["(missing)" if p is None else str(p).removesuffix(" 00:00:00") for p in periods]
        )
        step = 34 if len(periods) <= 24 else max(820 // len(periods), 3)
        axis = alt.Axis(
            labelExpr=labels_by_place(labels),
            labelOverlap=True,
            ticks=False,
            labelAngle=-40 if max(map(len, labels), default=0) > 5 else 0,
        )
        base = chart_of(cells.with_columns(place=positions(shown[by[0]], periods))).encode(
            x=alt.X("place:O", title=by[0], axis=axis), y=y
        )
        layers = [base.mark_rect(stroke="white").encode(color=color, tooltip=tooltip)]
        if len(periods) <= 24:
            layers.append(
                base.mark_text(fontSize=10).encode(text=alt.Text("score:Q", format=".2f"))
            )
        chart = alt.layer(*layers).properties(width=alt.Step(step))
    else:
        base = chart_of(cells).encode(
            x=alt.X("score:Q", title="index", axis=alt.Axis(grid=False, tickCount=6)), y=y
        )
        text = base.mark_text(align="left", dx=4).encode(text=alt.Text("score:Q", format=".3f"))
        chart = alt.layer(base.mark_bar().encode(color=color, tooltip=tooltip), text).properties(
            width=420
        )
    some = f"the worst {len(names)} of " if len(names) < len(worst) else ""
    facts = (
        f"population stability index; {(worst['score'] > _LIMITS[1]).sum():,} above {_LIMITS[1]}"
    )
    title = title_of(f"Drift of {some}{len(worst):,} features", facts)
    return cast(
        "alt.LayerChart", chart.properties(title=title, view=alt.ViewBackground(stroke=None))
    )
