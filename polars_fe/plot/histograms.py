"""The distribution of a column, before and after a pipeline."""

from __future__ import annotations

import math
from statistics import NormalDist

import altair as alt
import numpy as np
import polars as pl

from polars_fe import checks
from polars_fe.core.data import Data
from polars_fe.errors import FeatureError, blaming
from polars_fe.fitted import FittedPipeline
from polars_fe.frames import Frame, as_polars
from polars_fe.graph import ColumnNode
from polars_fe.numerics import Array
from polars_fe.plot.parts import (
    BLUE,
    MOST_MARKS,
    ORANGE,
    bin_of,
    chart_of,
    checked_pipeline,
    finite,
    numeric_type,
    short,
    title_of,
)
from polars_fe.scan.streamed import source_of
from polars_fe.stats.base import both

_QQ_LEVELS = np.array([NormalDist().cdf(z) for z in np.linspace(-3, 3, 61)])


def distribution(frame: Frame, column: str, *, bins: int = 40) -> alt.HConcatChart:
    """A histogram of a numeric column, beside its exact quantiles against a normal curve's.

    >>> from polars_fe import plot
    >>> plot.distribution(pl.DataFrame({"x": [1.0, 2.0, None]}), "x").title.subtitle
    '2 values, mean 1.5, standard deviation 0.5; 1 missing or infinite'
    """
    with blaming("plot.distribution"):
        return _distribution(as_polars(frame), column, bins, column, BLUE)


def before_after(
    fitted: FittedPipeline, frame: Frame, column: str, *, output: str | None = None, bins: int = 40
) -> alt.VConcatChart:
    """The `distribution` of a column, and under it that of its `output`, by default its namesake.

    >>> from polars_fe import plot
    >>> df = pl.DataFrame({"x": [1.0, 3.0]})
    >>> chart = plot.before_after(fe.standardize("x").fit(df), df, "x")
    >>> chart.vconcat[1].title.subtitle
    '2 values, mean 0, standard deviation 1'
    """
    with blaming("plot.before_after"):
        before, output = as_polars(frame), column if output is None else output
        numeric_type(before.collect_schema(), column)
        history = before if checked_pipeline(fitted).state.lookbacks else None
        after = fitted.transform(before.lazy(), training=False, history=history)
        if output not in after.collect_schema():
            raise FeatureError(
                f"the pipeline gives no column {output!r}; pass `output=`, "
                f"one of {fitted.columns[:20]}"
            )
        return alt.vconcat(
            _distribution(before, column, bins, f"Before: {column}", BLUE),
            _distribution(after, output, bins, f"After: {output}", ORANGE),
        )


def _distribution(
    frame: pl.DataFrame | pl.LazyFrame, column: str, bins: int, title: str, color: str
) -> alt.HConcatChart:
    checks.count("bins", bins, 1, MOST_MARKS)
    dtype = numeric_type(frame.collect_schema(), column)
    source = source_of(frame.select(x=finite(column)))
    x = ColumnNode("x", pl.Float64(), source=True)
    data = Data([x])
    with blaming(f"column {column!r}"):
        spread, ends = source.learn(both(data.moments(), data.extremes()))
    n, mean, std = int(spread.weight[0]), spread.mean[0], spread.std[0]
    edges = _edges(ends.low[0], ends.high[0], bins, whole=dtype.is_integer() or dtype == pl.Boolean)
    place = bin_of(x.ref, edges)
    # Quantiles beyond the first and last value would only repeat them.
    levels = _QQ_LEVELS[np.minimum(_QQ_LEVELS, 1 - _QQ_LEVELS) >= 0.5 / (n + 1)]
    counts, quantiles = source.learn(
        both(data.counts(bin=x.derive(place, pl.UInt32())), data.quantiles(levels))
    )
    counts = counts.drop_nulls("bin")
    at = counts["bin"].to_numpy()
    bars = pl.DataFrame({"from": edges[at], "to": edges[at + 1], "rows": counts["n"]})
    histogram = (
        chart_of(bars)
        .mark_bar(color=color, binSpacing=1 if len(edges) < 100 else 0)
        .encode(
            x=alt.X("from:Q", bin="binned", title=column, axis=alt.Axis(tickCount=7)),
            x2="to:Q",
            y=alt.Y("rows:Q", axis=alt.Axis(format=",d", tickMinStep=1)),
            tooltip=["from:Q", "to:Q", alt.Tooltip("rows:Q", format=",")],
        )
    )
    z = np.array([NormalDist().inv_cdf(level) for level in levels])
    points = {"z": z, "value": quantiles.values[0], "normal": mean + std * z, "level": levels}
    base = chart_of(pl.DataFrame(points)).encode(x=alt.X("z:Q", title="normal quantile"))
    free = alt.Scale(zero=False)
    qq = alt.layer(
        base.mark_line(color="grey", strokeDash=[4, 3], strokeWidth=1).encode(
            y=alt.Y("normal:Q", title=column, scale=free)
        ),
        base.mark_circle(color=color, opacity=0.9).encode(
            y="value:Q", tooltip=[alt.Tooltip("level:Q", format=".2%"), "value:Q"]
        ),
    )
    centre = 0.0 if abs(mean) < 1e-9 * std else mean
    facts = f"{n:,} values, mean {short(centre)}, standard deviation {short(std)}"
    if skipped := (source.rows or n) - n:
        facts += f"; {skipped:,} missing or infinite"
    return alt.hconcat(
        histogram.properties(width=360, height=200),
        qq.properties(width=220, height=200),
        title=title_of(title, facts),
    )


def _edges(low: float, high: float, bins: int, *, whole: bool) -> Array:
    if low == high:
        half = max(0.5, abs(low) * 1e-6)
        return np.array([low - half, low + half])
    if whole and max(-low, high) < 2**52:
        # Bars that span unequal numbers of integers would draw a comb.
        width = math.ceil((high - low + 1) / bins)
        return low - 0.5 + width * np.arange(math.ceil((high - low + 1) / width) + 1.0)
    return np.unique(np.linspace(low, high, bins + 1))
