"""Altair charts. Each aggregates first, so a chart stays small however many rows it shows."""

from __future__ import annotations

import math
import re
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import polars as pl

from polars_fe import checks, exprs, unstable
from polars_fe.core.data import Data
from polars_fe.core.resolve import no_such_column
from polars_fe.errors import FeatureError, blaming, import_extra
from polars_fe.frames import Frame, as_polars
from polars_fe.graph import Value
from polars_fe.pipeline.fitted import FittedPipeline
from polars_fe.stats.base import Array, both
from polars_fe.stats.streamed import source_of

if TYPE_CHECKING:
    import altair as alt

else:
    alt = import_extra("altair", "plot")

__all__ = [
    "before_after", "correlation", "distribution", "projection", "scores", "selection_path",
]  # fmt: skip

_BLUE, _ORANGE, _GREY = "#4c78a8", "#e4712b", "#b4b9bf"
_MOST_MARKS = 5_000
_MOST_COLORS = 10
_GRID = 256
_NEAR_CUT = 15
_QQ_LEVELS = np.array([NormalDist().cdf(z) for z in np.linspace(-3, 3, 61)])


def scores(table: pl.DataFrame, *, top: int = 30) -> alt.LayerChart:
    """Bars for the `top` rows of a score's table, or of one step's rows of `fitted.scores`.

    >>> from polars_fe import plot
    >>> df = pl.DataFrame({"a": [1, 2, 3], "b": [0, 5, 10]})
    >>> plot.scores(fe.variance(df)).title.text
    'Scores of 2 features'
    """
    with blaming("plot.scores"):
        checks.count("top", top)
        table = _table("table", table, "feature", "score").drop_nulls("feature")
        if "step" in table.columns and table["step"].n_unique() > 1:
            steps = table["step"].unique(maintain_order=True).to_list()
            raise FeatureError(f"filter the table to one `step`, got {steps}")
    best = _best_first(table).head(top)
    values = best["score"].to_list()
    longest = max((abs(v) for v in values if v is not None and math.isfinite(v)), default=0) or 1
    length = pl.col("score").cast(pl.Float64).clip(-1.1 * longest, 1.1 * longest)
    verdict = pl.when("kept").then(pl.lit("kept")).otherwise(pl.lit("dropped"))
    bars = best.select(
        "feature",
        length=length.fill_nan(None).fill_null(0),
        score=pl.Series(["no score" if v is None else _short(v) for v in values], dtype=pl.String),
        verdict=verdict if "kept" in best.columns else pl.lit("kept"),
    ).with_columns(end=pl.col("length").clip(0))
    base = _chart(bars).encode(
        y=alt.Y("feature:N", sort=None, title=None, axis=alt.Axis(labelLimit=260, ticks=False))
    )
    color = alt.Color(
        "verdict:N",
        scale=alt.Scale(domain=["kept", "dropped"], range=[_BLUE, _GREY]),
        legend=alt.Legend(title=None, orient="top") if "kept" in best.columns else None,
    )
    chart = alt.layer(
        base.mark_bar().encode(
            x=alt.X("length:Q", title="score", axis=alt.Axis(grid=False)),
            color=color,
            tooltip=["feature:N", "score:N"],
        ),
        base.mark_text(align="left", dx=4).encode(x="end:Q", text="score:N"),
    )
    some = f"the best {len(best)} of " if len(best) < len(table) else ""
    title = _title(f"Scores of {some}{len(table):,} features")
    frameless = alt.ViewBackground(stroke=None)
    return cast("alt.LayerChart", chart.properties(title=title, width=420, view=frameless))


def _best_first(table: pl.DataFrame) -> pl.DataFrame:
    ranked = "rank" in table.columns and table["rank"].count() > 0
    order = pl.col("rank") if ranked else -pl.col("score").cast(pl.Float64).fill_nan(None)
    return table.sort(order, nulls_last=True, maintain_order=True)


def correlation(matrix: pl.DataFrame, *, top: int = 40) -> alt.LayerChart:
    """A heat map of `correlation_matrix`: of the `top` most correlated features, if it has more.

    >>> from polars_fe import plot
    >>> df = pl.DataFrame({"a": [1, 2, 3], "b": [0, 5, 7]})
    >>> plot.correlation(fe.correlation_matrix(df)).title.text
    'Correlations of 2 features'
    """
    with blaming("plot.correlation"):
        checks.count("top", top, 2)
        names = _table("matrix", matrix, "feature")["feature"].to_list()
        square = matrix.drop("feature")
        checks.require(square.columns == names, "matrix", "be square", matrix.shape)
    r = square.cast(pl.Float64).to_numpy()
    strongest = np.nan_to_num(np.abs(r - np.diag(np.diag(r)))).max(axis=1, initial=0)
    chosen = np.sort(np.argsort(-strongest, kind="stable")[:top])
    shown = [names[i] for i in chosen]
    cells = pl.DataFrame(
        {
            "row": [name for name in shown for _ in shown],
            "column": shown * len(shown),
            "r": pl.Series(r[np.ix_(chosen, chosen)].ravel(), nan_to_null=True),
        }
    )
    labelled = len(shown) <= 16
    # A feature with no correlations keeps its blank row and column.
    places = alt.Scale(domain=shown)
    base = _chart(cells).encode(
        x=alt.X(
            "column:N", scale=places, title=None, axis=alt.Axis(labelAngle=-45, labelLimit=200)
        ),
        y=alt.Y("row:N", scale=places, title=None, axis=alt.Axis(labelLimit=200)),
    )
    colors = alt.Scale(scheme="blueorange", domain=[-1, 1])
    layers = [
        base.mark_rect().encode(
            color=alt.Color("r:Q", scale=colors),
            tooltip=["row:N", "column:N", alt.Tooltip("r:Q", format=".3f")],
        )
    ]
    if labelled:
        ink = alt.when("abs(datum.r) > 0.65").then(alt.value("white")).otherwise(alt.value("black"))
        text = base.transform_filter("isValid(datum.r)").mark_text(fontSize=10)
        layers.append(text.encode(text=alt.Text("r:Q", format=".2f"), color=ink))
    some = f"the {len(shown)} most correlated of " if len(shown) < len(names) else ""
    title, step = _title(f"Correlations of {some}{len(names):,} features"), 34 if labelled else 15
    chart = alt.layer(*layers).properties(title=title, width=alt.Step(step), height=alt.Step(step))
    return cast("alt.LayerChart", chart)


def distribution(frame: Frame, column: str, *, bins: int = 40) -> alt.HConcatChart:
    """A histogram of a numeric column, beside its exact quantiles against a normal curve's.

    >>> from polars_fe import plot
    >>> plot.distribution(pl.DataFrame({"x": [1.0, 2.0, None]}), "x").title.subtitle
    '2 values, mean 1.5, standard deviation 0.5; 1 missing or infinite'
    """
    with blaming("plot.distribution"):
        return _distribution(as_polars(frame), column, bins, column, _BLUE)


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
        _numeric(before.collect_schema(), column)
        after = _fitted(fitted).transform(before.lazy(), training=False)
        if output not in after.collect_schema():
            raise FeatureError(
                f"the pipeline gives no column {output!r}; pass `output=`, "
                f"one of {fitted.columns[:20]}"
            )
        return alt.vconcat(
            _distribution(before, column, bins, f"Before: {column}", _BLUE),
            _distribution(after, output, bins, f"After: {output}", _ORANGE),
        )


def _distribution(
    frame: pl.DataFrame | pl.LazyFrame, column: str, bins: int, title: str, color: str
) -> alt.HConcatChart:
    checks.count("bins", bins, 1, _MOST_MARKS)
    dtype = _numeric(frame.collect_schema(), column)
    source = source_of(frame.select(x=_finite(column)))
    x = Value("x", pl.Float64(), source=True)
    data = Data([x])
    with blaming(f"column {column!r}"):
        spread, ends = source.learn(both(data.moments(), data.extremes()))
    n, mean, std = int(spread.n[0]), spread.mean[0], spread.std[0]
    edges = _edges(ends.low[0], ends.high[0], bins, whole=dtype.is_integer() or dtype == pl.Boolean)
    place = _bin_of(x.ref, edges)
    # Quantiles beyond the first and last value would only repeat them.
    levels = _QQ_LEVELS[np.minimum(_QQ_LEVELS, 1 - _QQ_LEVELS) >= 0.5 / (n + 1)]
    counts, quantiles = source.learn(
        both(data.counts(bin=x.derive(place, pl.UInt32())), data.quantiles(levels))
    )
    counts = counts.drop_nulls("bin")
    at = counts["bin"].to_numpy()
    bars = pl.DataFrame({"from": edges[at], "to": edges[at + 1], "rows": counts["n"]})
    histogram = (
        _chart(bars)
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
    base = _chart(pl.DataFrame(points)).encode(x=alt.X("z:Q", title="normal quantile"))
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
    facts = f"{n:,} values, mean {_short(centre)}, standard deviation {_short(std)}"
    if skipped := (source.rows or n) - n:
        facts += f"; {skipped:,} missing or infinite"
    return alt.hconcat(
        histogram.properties(width=360, height=200),
        qq.properties(width=220, height=200),
        title=_title(title, facts),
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


def _bin_of(x: pl.Expr, edges: Array) -> pl.Expr:
    return unstable.bin_index(x, pl.Series(np.unique(edges[1:-1])))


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
        query = query.select(x=_finite(x), y=_finite(y), tint=tint).drop_nulls(["x", "y"])
        query, labels = _tinted(query) if color is not None else (query, None)
        marks = _marks(query, by_tint=labels is not None)
    rows = int(marks["rows"].sum())
    free = alt.Scale(zero=False, padding=10, nice=False)
    channels: dict[str, Any] = {"tooltip": [alt.Tooltip("rows:Q", format=",")]}
    if len(marks) < rows:
        areas = alt.Scale(domainMin=1, range=[4, 130] if rows > 5 * len(marks) else [18, 60])
        legend = alt.Legend(tickMinStep=1, format=",d", symbolFillColor="grey")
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
        _chart(marks)
        .mark_circle(opacity=0.6, size=24, invalid="show")
        .encode(
            x=alt.X("x:Q", title=x, scale=free), y=alt.Y("y:Q", title=y, scale=free), **channels
        )
        .properties(title=_title(f"{y} against {x}", f"{rows:,} rows{merged}"))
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
        _numeric(schema, name)
    return axes


def _tinted(query: pl.LazyFrame) -> tuple[pl.LazyFrame, list[str] | None]:
    """Make `tint` a label, and list the labels; or make it a number, if it has many values."""
    dtype, tint = query.collect_schema()["tint"], pl.col("tint")
    checks.require(not dtype.is_nested(), "color", "be a column of a plain type", dtype)
    if dtype.is_float():
        query = query.with_columns(_finite("tint"))
    # The estimate is cheap, and spares counting every value of a continuous column.
    estimate = query.select(_finite("tint").approx_n_unique()) if dtype.is_numeric() else None
    if estimate is not None and estimate.collect().item() > 10 * _MOST_COLORS:
        return query.with_columns(_finite("tint")), None
    counts = query.drop_nulls("tint").group_by("tint").len()
    common = counts.top_k(_MOST_COLORS + 1, by=["len", "tint"], reverse=[False, True]).collect()
    if len(common) > _MOST_COLORS:
        if dtype.is_numeric():
            return query.with_columns(_finite("tint")), None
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
        "x_cell": _bin_of(pl.col("x"), np.linspace(x0, x1, _GRID + 1)),
        "y_cell": _bin_of(pl.col("y"), np.linspace(y0, y1, _GRID + 1)),
    }
    keys = [*cells, "tint"] if by_tint else list(cells)
    sums = {"rows": pl.len().cast(pl.Int64), "x": pl.sum("x"), "y": pl.sum("y")}
    if not by_tint:
        sums |= {"tint": pl.sum("tint"), "tinted": pl.count("tint").cast(pl.Int64)}
    marks = query.with_columns(**cells).group_by(keys).agg(**sums).collect()
    while len(marks) > _MOST_MARKS:
        marks = marks.with_columns(pl.col(*cells) // 2).group_by(keys).sum()
    tint = pl.col("tint") if by_tint else (pl.col("tint") / pl.col("tinted")).fill_nan(None)
    # Small marks go last, so that large ones don't hide them.
    marks = marks.sort(-pl.col("rows"), *keys)
    return marks.select(axes / pl.col("rows"), "rows", tint)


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
        table = _fitted(fitted).scores
        steps = [s for s in table.partition_by("step", maintain_order=True) if s["score"].count()]
        if not steps:
            raise FeatureError("no step of the pipeline scored features; add a selection step")
    charts = []
    for step in steps:
        features, path = step.drop_nulls("feature"), step.filter(pl.col("feature").is_null())
        kept = int(features["kept"].sum())
        text, note = f"{step['step'][0]} kept {kept:,} of {len(features):,} features", ""
        if path.is_empty() and len(features) > 2 * _NEAR_CUT:
            ordered = _best_first(features)
            sides = ordered.filter("kept").tail(_NEAR_CUT), ordered.remove("kept").head(_NEAR_CUT)
            features, note = pl.concat(sides), "the last that stayed, and the first that went"
        chart = _path(path, kept) if len(path) else scores(features)
        charts.append(chart.properties(title=_title(text, note)))
    return cast("alt.VConcatChart", alt.vconcat(*charts).resolve_scale(color="independent"))


def _path(path: pl.DataFrame, kept: int) -> alt.LayerChart:
    size = alt.X("size:Q", title="features", axis=alt.Axis(tickMinStep=1, format="d"))
    score = alt.Y("score:Q", title="cross-validated score", scale=alt.Scale(zero=False))
    line = _chart(path.select("size", _finite("score"))).mark_line(point=True, color=_BLUE)
    choice = _chart(pl.DataFrame({"size": [kept]})).mark_rule(color=_ORANGE, strokeDash=[4, 3])
    chart = alt.layer(
        line.encode(size.scale(zero=False), score, tooltip=["size:Q", "score:Q"]),
        choice.encode(x="size:Q"),
    )
    return cast("alt.LayerChart", chart.properties(width=420, height=220))


def _chart(table: pl.DataFrame) -> alt.Chart:
    # Fields have our own names: Vega reads dots and brackets in a user's as a path.
    return alt.Chart({"values": table.to_dicts()})


def _title(text: str, subtitle: str = "") -> alt.Title:
    return alt.Title(text, subtitle=subtitle or alt.Undefined, anchor="start")


def _short(number: float) -> str:
    return f"{number:,.0f}" if 1e3 <= abs(number) < 1e12 else f"{number:.3g}"


def _finite(name: str) -> pl.Expr:
    number = exprs.column(name).cast(pl.Float64)
    return pl.when(number.is_finite()).then(number)


def _numeric(schema: pl.Schema, name: str) -> pl.DataType:
    checks.require(isinstance(name, str), "column", "be a name", name)
    if name not in schema:
        raise no_such_column(name, schema)
    if not exprs.is_number(schema[name]):
        raise FeatureError(f"column {name!r} must hold numbers, got {schema[name]}")
    return schema[name]


def _table(argument: str, table: Any, *columns: str) -> pl.DataFrame:
    checks.require(isinstance(table, pl.DataFrame), argument, "be a DataFrame", type(table))
    must = f"have the columns {list(columns)}"
    checks.require(set(columns) <= set(table.columns), argument, must, table.columns[:20])
    return cast("pl.DataFrame", table)


def _fitted(fitted: FittedPipeline) -> FittedPipeline:
    checks.require(isinstance(fitted, FittedPipeline), "fitted", "come from `fit`", type(fitted))
    return fitted
