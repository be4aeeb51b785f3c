"""What the target does in each bin or category of a feature, above the count of its rows."""

from __future__ import annotations

from typing import Any

import altair as alt
import numpy as np
import polars as pl

from polars_fe import checks
from polars_fe.core.data import Data
from polars_fe.errors import FeatureError, blaming
from polars_fe.fitted import FittedPipeline
from polars_fe.frames import Frame
from polars_fe.numerics import Array
from polars_fe.plot.column import column_of, frequent_cells, interval_labels, labelled
from polars_fe.plot.parts import (
    BLUE,
    GREY,
    ORANGE,
    chart_of,
    checked_pipeline,
    labels_by_place,
    short,
    title_of,
)
from polars_fe.report.scorecard import Card, cards
from polars_fe.selection.cells import learn_cells
from polars_fe.selection.score import weighted_source
from polars_fe.stats.base import both
from polars_fe.stats.contingency import is_ordered
from polars_fe.stats.target import TASKS, Task
from polars_fe.transforms.categories import labels_of
from polars_fe.transforms.target_sums import learn_outcome, target_sums

_MOST_BINS, _MOST_CLASSES = 100, 10


def bins(fitted: FittedPipeline, column: str, *, group: str | None = None) -> alt.VConcatChart:
    """The weight of evidence and the count of each bin of a feature in `fitted.bins`.

    A numeric target shows its mean instead. `column` names the feature, or the column that it was
    made from. For a step with `.over`, it shows one `group`, or else all rows together.

    >>> from polars_fe import plot
    >>> df = pl.DataFrame({"x": range(40), "y": [0] * 25 + [1] * 15})
    >>> plot.bins(fe.bin_by_target("x").fit(df, target="y"), "x").title.subtitle
    '2 bins, information value 6.44'
    """
    with blaming("plot.bins"):
        card = _card(checked_pipeline(fitted), column)
        table = card.table()
        groups = table["group"].drop_nulls().unique(maintain_order=True).to_list()
        checks.require(group in [None, *groups], "group", f"be one of {groups[:20]}", group)
        table = table.filter(pl.col("group").eq_missing(group))
        if not table["count"].count():
            raise FeatureError(f"no step counted the bins of {column!r}; add `woe_encode` after it")
        if len(table) > _MOST_BINS:
            raise FeatureError(
                f"it shows at most {_MOST_BINS} bins; merge those of {column!r} with "
                f"`bin_by_target`, got {len(table):,}"
            )
    options = card.cut.spec.call.options if card.cut else {}
    is_interval = table["lower"].is_not_null() & table["values"].is_null()
    labels, edges = table["label"].to_list(), table.filter(is_interval)["lower"][1:].to_list()
    if edges:
        labels[: len(edges) + 1] = interval_labels(edges, options["right_closed"])
    bin_count = table["bin"].count()
    apart = pl.col("bin").is_null() | (pl.col("bin") >= bin_count - len(options.get("special", ())))
    figure = "woe" if table["woe"].count() else "mean"
    rows = table.select(
        label=pl.Series(labels),
        rows="count",
        apart=apart,
        value=pl.when(pl.col("count") > 0).then(figure),
    ).with_row_index("place")
    facts = f"{bin_count} bin{'s' * (bin_count != 1)}"
    panel = None
    if figure == "woe":
        facts += f", information value {short(float(table['iv'].sum()))}"
        panel = _levels(rows, "weight of evidence", 0, joined=bool(edges), format=".2f")
    elif rows["value"].count():
        overall = rows.select((pl.col("value") * pl.col("rows")).sum() / pl.sum("rows")).item()
        panel = _levels(rows, "mean target", overall, joined=bool(edges))
    name = card.feature if group is None else f"{card.feature}, in {group}"
    return _above_counts(panel, rows, title_of(name, facts))


def _card(fitted: FittedPipeline, column: str) -> Card:
    found = list(cards(fitted.state))
    named = [card for card in found if card.feature == column]
    named = named or [card for card in found if card.steps[0].inputs[0].name == column]
    if len({card.feature for card in named}) != 1:
        features = [card.feature for card in named or found]
        raise FeatureError(f"`column` must be one of the binned {features[:20]}, got {column!r}")
    return named[-1]


def against_target(
    frame: Frame,
    column: str,
    *,
    target: str,
    task: Task = None,
    weight: str | None = None,
    bins: int = 12,
) -> alt.VConcatChart:
    """The target by quantile bin of numbers or dates, or in the `bins` most frequent categories.

    A numeric target shows its mean, and two classes the rate of the later one, each with a 95%
    interval. More classes show their shares. Rows with no target are left out.

    >>> from polars_fe import plot
    >>> df = pl.DataFrame({"c": list("aabb"), "y": [0, 0, 0, 1]})
    >>> plot.against_target(df, "c", target="y").title.text
    'y by c'
    """
    with blaming("plot.against_target"):
        checks.count("bins", bins, 2, _MOST_BINS)
        checks.one_of("task", task, TASKS)
        source = weighted_source(frame, weight, target)
        x = column_of(source, column)
        data = Data([x], target=column_of(source, target, "target"), task=task)
        cut = learn_cells if is_ordered(x.dtype) else frequent_cells
        with blaming(f"column {column!r}"):
            cells, outcome = source.learn(both(cut(x, bins), learn_outcome(data)))
            found, sums = source.learn(target_sums(data, cells.of(x), outcome))
    sums, classes = sums[:, 0], outcome.target.classes
    n = outcome.rows(sums)
    rows = labelled(pl.DataFrame({"cell": found["category"], "rows": n}), cells, x.dtype)
    rows, joined = rows.drop("cell").with_row_index("place"), is_ordered(x.dtype)
    if classes is None:
        mean = sums[1] / n
        with np.errstate(all="ignore"):
            error = _t(n - 1) * np.sqrt(np.maximum(sums[2] / n - mean**2, 0) / (n - 1))
        ends = np.array([mean, mean - error, mean + error]) * outcome.unit + outcome.anchor
        overall = sums[1].sum() / n.sum() * outcome.unit + outcome.anchor
        panel = _levels(_with(rows, *ends), f"mean of {target}", overall, joined=joined)
    elif len(classes) == 2:
        title, rate = f"share of {labels_of(classes)[1]}", sums[1] / n
        overall = sums[1].sum() / n.sum()
        panel = _levels(
            _with(rows, rate, *_wilson(rate, n)), title, overall, joined=joined, format=".1%"
        )
    else:
        panel = _shares(rows, sums / n, labels_of(classes).to_list(), target)
    facts = f"{short(n.sum())}{' weighted' * bool(weight)} rows"
    return _above_counts(panel, rows, title_of(f"{target} by {column}", facts))


def _t(degrees: Array) -> Array:
    from scipy.special import stdtrit

    return np.asarray(stdtrit(degrees, 0.975))


def _wilson(rate: Array, n: Array) -> tuple[Array, Array]:
    """An interval that stays within 0 and 1, and has a width even where all rows agree."""
    pull = 1.96**2 / n
    centre, half = rate + pull / 2, np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    return (centre - half) / (1 + pull), (centre + half) / (1 + pull)


def _with(rows: pl.DataFrame, value: Array, low: Array, high: Array) -> pl.DataFrame:
    return rows.with_columns(value=value, low=low, high=high).fill_nan(None)


def _places(rows: pl.DataFrame, axis: alt.Axis | None = None) -> alt.X:
    return alt.X(
        "place:O",
        title=None,
        axis=axis,
        scale=alt.Scale(
            domain=rows["place"].to_list(), paddingInner=0.15, paddingOuter=0.1, type="band"
        ),
    )


def _levels(
    rows: pl.DataFrame, title: str, overall: float, *, joined: bool, format: str = ",.4~r"
) -> Any:
    """A point for each row's `value`, and a dashed line at the overall one."""
    base = chart_of(rows).transform_filter("isValid(datum.value)").encode(x=_places(rows))
    ticks = alt.Axis(tickCount=5, format="%" if "%" in format else alt.Undefined)
    y = alt.Y(
        "value:Q", title=title, scale=alt.Scale(zero=False, padding=22, nice=False), axis=ticks
    )
    rule = chart_of(pl.DataFrame({"value": [overall]})).mark_rule(color="grey", strokeDash=[4, 3])
    layers = [
        base.mark_circle(color=ORANGE, size=60, opacity=1).encode(
            y=y, tooltip=["label:N", alt.Tooltip("value:Q", format=format)]
        ),
        rule.encode(y=y),
    ]
    if joined:
        layers.append(base.transform_filter("!datum.apart").mark_line(color=ORANGE).encode(y=y))
    if "low" in rows.columns:
        spans = base.transform_filter("isValid(datum.low)").mark_rule(color=ORANGE)
        layers.append(spans.encode(y="low:Q", y2="high:Q"))
    else:
        text = alt.Text("value:Q", format=format)
        # A white outline keeps the line from crossing out a minus sign.
        outline = base.mark_text(dy=-11, fontSize=10, stroke="white", strokeWidth=4, aria=False)
        marks = outline, base.mark_text(dy=-11, fontSize=10)
        layers += [each.encode(y=y, text=text) for each in marks]
    return alt.layer(*layers)


def _shares(rows: pl.DataFrame, shares: Array, classes: list[str], target: str) -> Any:
    if len(classes) > _MOST_CLASSES:
        by_size = np.argsort(-shares @ rows["rows"].to_numpy(), kind="stable")
        shown, rest = np.sort(by_size[: _MOST_CLASSES - 1]), by_size[_MOST_CLASSES - 1 :]
        classes = [*(classes[i] for i in shown), "(other)"]
        shares = np.vstack([shares[shown], shares[rest].sum(axis=0)])
    table = pl.concat(
        rows.select("place", "label", kind=pl.lit(i), share=own) for i, own in enumerate(shares)
    )
    legend = alt.Legend(title=target, labelExpr=labels_by_place(pl.Series(classes)))
    return (
        chart_of(table)
        .mark_bar()
        .encode(
            x=_places(rows),
            y=alt.Y(
                "share:Q", scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(format="%", tickCount=5)
            ),
            color=alt.Color("kind:N", legend=legend),
            tooltip=["label:N", alt.Tooltip("share:Q", format=".1%")],
        )
    )


def _above_counts(panel: Any, rows: pl.DataFrame, title: alt.Title) -> alt.VConcatChart:
    width = min(max(42 * len(rows), 260), 900)
    fits = rows["label"].str.len_chars().to_numpy().max() * 5.5 < width / len(rows)
    names = alt.Axis(
        labelExpr=labels_by_place(rows["label"]), labelAngle=0 if fits else -40, labelLimit=240
    )
    bars = (
        chart_of(rows.select("place", "label", "rows", "apart"))
        .mark_bar()
        .encode(
            x=_places(rows, names),
            y=alt.Y("rows:Q", axis=alt.Axis(tickCount=3)),
            color=alt.when("datum.apart").then(alt.value(GREY)).otherwise(alt.value(BLUE)),
            tooltip=["label:N", alt.Tooltip("rows:Q", format=",")],
        )
    )
    above = [] if panel is None else [panel.properties(width=width, height=170)]
    return alt.vconcat(*above, bars.properties(width=width, height=80), title=title, spacing=8)
