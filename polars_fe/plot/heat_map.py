"""A heat map of correlations."""

from __future__ import annotations

from typing import cast

import altair as alt
import numpy as np
import polars as pl

from polars_fe import checks
from polars_fe.errors import blaming
from polars_fe.numerics import Array
from polars_fe.plot.parts import (
    chart_of,
    checked_table,
    title_of,
)


def correlation(matrix: pl.DataFrame, *, top: int = 40, cluster: bool = True) -> alt.LayerChart:
    """A heat map of `correlation_matrix`: of the `top` most correlated features, if it has more.

    Features that correlate, with either sign, stand together. `cluster=False` keeps their order.

    >>> from polars_fe import plot
    >>> df = pl.DataFrame({"a": [1, 2, 3], "b": [0, 5, 7]})
    >>> plot.correlation(fe.correlation_matrix(df)).title.text
    'Correlations of 2 features'
    """
    with blaming("plot.correlation"):
        checks.count("top", top, 2)
        checks.one_of("cluster", cluster, (True, False))
        names = checked_table("matrix", matrix, "feature")["feature"].to_list()
        square = matrix.drop("feature")
        checks.require(square.columns == names, "matrix", "be square", matrix.shape)
    r = square.cast(pl.Float64).to_numpy()
    strongest = np.nan_to_num(np.abs(r - np.diag(np.diag(r)))).max(axis=1, initial=0)
    chosen = np.sort(np.argsort(-strongest, kind="stable")[:top])
    if cluster and len(chosen) > 2:
        chosen = chosen[_clustered(r[np.ix_(chosen, chosen)])]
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
    base = chart_of(cells).encode(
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
    title, step = title_of(f"Correlations of {some}{len(names):,} features"), 34 if labelled else 15
    chart = alt.layer(*layers).properties(title=title, width=alt.Step(step), height=alt.Step(step))
    return cast("alt.LayerChart", chart)


def _clustered(r: Array) -> Array:
    """An order from average linkage on 1 - |r|, in which neighbours are as alike as it allows."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    distances = (1 - np.abs(np.nan_to_num(r))).clip(0)[np.triu_indices(len(r), 1)]
    return leaves_list(linkage(distances, "average", optimal_ordering=True))
