"""Correlation with the target and between columns."""

from __future__ import annotations

from typing import Literal

import numpy as np
import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.resolve import Columns
from polars_fe.core.step import Candidates, Choice, selection
from polars_fe.errors import FeatureError, blaming
from polars_fe.frames import Frame
from polars_fe.numerics import Array
from polars_fe.numerics.concordance import centred_ranks, kendall_tau
from polars_fe.numerics.weights import as_counts, taken, weighed
from polars_fe.scan.sample import check_sampling, sample
from polars_fe.scan.threads import in_parallel
from polars_fe.selection.anova import separation
from polars_fe.selection.score import (
    Measure,
    check_types,
    columns_of,
    refuse_unused,
    score,
    score_table,
    weighted_source,
)
from polars_fe.stats.base import Learning, both, with_nans
from polars_fe.stats.cross_products import pairwise_correlations, target_correlations
from polars_fe.stats.tallies import for_numpy
from polars_fe.stats.target import Target, Task, learn_target
from polars_fe.stats.weights import check_enough_weight

# Correlations that agree in this many decimals are tied, so that rounding never decides.
_TIED_DECIMALS = 11
_MAX_ROWS = 1_000_000


def _numeric_target(c: Candidates) -> Learning[Target]:
    """The target as numbers. Two classes count as 0 and 1."""
    is_number = c.target is not None and exprs.is_number(c.target.dtype)
    y = yield from learn_target(c.target, c.task or ("regression" if is_number else None))
    if y.classes is not None and len(y.classes) > 2:
        raise FeatureError(
            f"the target {y.name!r} must hold numbers or two classes; "
            f"use `anova_f` or `mutual_info`, got {len(y.classes)} classes"
        )
    return y._replace(classes=None)


def _f_test(r: Array, rows: Array) -> tuple[Array, Array, Array]:
    """F, its p-value, and the residual degrees of freedom."""
    from scipy.special import fdtrc

    dof = np.maximum(rows - 2, 0)
    unexplained = (1 - r) * (1 + r)
    f = r**2 * dof / np.where(unexplained < 1e-14, 0, unexplained)
    return f, fdtrc(1, dof, f), dof


def _ranks(values: Array, weights: Array | None) -> Array:
    if weights is not None:
        return centred_ranks(values, weights)
    return np.asarray(pl.Series(values).rank().to_numpy() - (len(values) + 1) / 2)


def _rank_correlations(
    columns: list[pl.Series], y: Array, weights: Array | None, method: str
) -> Array:
    """The coefficients, their p-values, and the weight and the number of the rows used."""
    y_ranks = _ranks(y, weights)

    @np.errstate(all="ignore")
    def correlate(series: pl.Series) -> tuple[float, float, float, int]:
        x, b, own = with_nans(series), y_ranks, weights
        if not (usable := np.isfinite(x)).all():
            own = taken(weights, usable)
            x, b = x[usable], _ranks(y[usable], own)
        weight = len(x) if own is None else own.sum()
        if len(x) < 2 or x.min() == x.max() or not b.any():
            return np.nan, np.nan, weight, len(x)
        if method == "kendall":
            from scipy.stats import kendalltau

            return *(kendalltau(x, b) if own is None else kendall_tau(x, b, own)), weight, len(x)
        a = _ranks(x, own)
        ab, aa, bb = (np.einsum("i,i", weighed(u, own), v) for u, v in ((a, b), (a, a), (b, b)))
        r = np.clip(ab / np.sqrt(aa * bb), -1, 1)
        return r, float(_f_test(r, np.array(weight))[1]), weight, len(x)

    return np.array(in_parallel(correlate, columns)).T


@score
def correlation(
    columns: Columns | None = None,
    *,
    target: str,
    task: Task = None,
    weight: str | None = None,
    method: Literal["pearson", "spearman", "kendall"] = "pearson",
    max_rows: int | None = _MAX_ROWS,
    seed: int = 0,
) -> Measure:
    """Each numeric column's signed correlation with the target, ranked by size.

    The target holds numbers or two classes. `"pearson"` streams all rows. `"spearman"` and
    `"kendall"` (tau-b) rank a uniform sample of at most `max_rows` in memory. `rows` counts those
    that a column's score used. A constant has a null score, as do two rows, which any line fits.

    >>> df = pl.DataFrame({"a": [1, 3, 2, 4], "b": [90, 3, 2, 1], "y": [1.0, 2.0, 3.0, 4.0]})
    >>> fe.correlation(df, target="y", method="spearman").select("feature", "score").rows()
    [('b', -1.0), ('a', 0.8)]
    """
    checks.one_of("method", method, ("pearson", "spearman", "kendall"))
    check_sampling(max_rows, seed)
    if method == "pearson":
        refuse_unused('with method="pearson"', max_rows=(max_rows, _MAX_ROWS, None), seed=(seed, 0))

    def learn(c: Candidates) -> Learning[pl.DataFrame]:
        y = yield from _numeric_target(c)
        if method == "pearson":
            r, n, rows = yield from target_correlations(c.columns, y.value)
            _, p, _ = _f_test(r, n)
        else:
            values = [y.value, *map(for_numpy, c.columns)]
            drawn = yield from sample(
                values, max_rows, seed, required=[y.value], takes_weights=True
            )
            labels, *xs = drawn.columns
            r, p, n, rows = _rank_correlations(xs, labels.to_numpy(), drawn.weights, method)
        r, n = np.where(np.maximum(n, rows) > 2, r, np.nan), as_counts(n)
        dof = {} if method == "kendall" else {"dof": np.maximum(n - 2, 0)}
        return score_table(c.columns, r, p_value=p, **dof, rows=n)

    return Measure(learn, better="larger")


@score
def f_regression(
    columns: Columns | None = None, *, target: str, task: Task = None, weight: str | None = None
) -> Measure:
    """The F statistic of a straight line from each numeric column to the target.

    `dof` counts the residual degrees of freedom. A constant has a null score, and an exact line
    has an infinite one.

    >>> df = pl.DataFrame({"x": [1, 3, 2, 4], "y": [1.0, 2.0, 3.0, 4.0]})
    >>> fe.f_regression(df, target="y").with_columns(cs.float().round(3)).row(0, named=True)
    {'feature': 'x', 'score': 3.556, 'rank': 1, 'p_value': 0.2, 'dof': 2}
    """

    def learn(c: Candidates) -> Learning[pl.DataFrame]:
        y = yield from _numeric_target(c)
        r, n, _ = yield from target_correlations(c.columns, y.value)
        yield from check_enough_weight(y.value, n.max())
        f, p, dof = _f_test(r, n)
        return score_table(c.columns, f, p_value=p, dof=as_counts(dof))

    return Measure(learn)


def correlation_matrix(
    frame: Frame, columns: Columns | None = None, *, weight: str | None = None
) -> pl.DataFrame:
    """Pearson's r between the numeric columns, over the rows where both of a pair have values.

    It is null where either is constant.

    >>> df = pl.DataFrame({"a": [1, 2, None, 4, 5], "b": [2, 4, 100, 8, 10]})
    >>> fe.correlation_matrix(df).with_columns(cs.float().round(9))
    shape: (2, 3)
    ┌─────────┬─────┬─────┐
    │ feature ┆ a   ┆ b   │
    │ ---     ┆ --- ┆ --- │
    │ str     ┆ f64 ┆ f64 │
    ╞═════════╪═════╪═════╡
    │ a       ┆ 1.0 ┆ 1.0 │
    │ b       ┆ 1.0 ┆ 1.0 │
    └─────────┴─────┴─────┘
    """
    with blaming("correlation_matrix"):
        source = weighted_source(frame, weight)
        values = columns_of(source.schema, columns, exprs.is_number, weight=weight)
        check_types(values, exprs.is_number)
        names = pl.Series("feature", [x.name for x in values], pl.String)
        if "feature" in names:
            raise FeatureError(
                "the result's column of names would overwrite the column 'feature'; rename it"
            )
        if not values:
            return names.to_frame()
        matrix = source.learn(pairwise_correlations(values))
        if source.rows == 0:
            raise FeatureError("the frame has no rows to learn from")
    series = [pl.Series(x.name, r, nan_to_null=True) for x, r in zip(values, matrix, strict=True)]
    return pl.DataFrame([names, *series])


def _relevance(c: Candidates) -> Learning[Array]:
    """From 0 to 1: the size of r with a numeric target, or the correlation ratio with classes."""
    y = yield from learn_target(c.target, c.task)
    if y.classes is None:
        return np.abs((yield from target_correlations(c.columns, y.value)))[0, :]
    return np.asarray(np.sqrt(1 / (1 + 1 / (yield from separation(c)).ratio)))


@selection
def drop_correlated(threshold: float = 0.9, *, columns: Columns | None = None) -> Choice:
    """Drop numeric columns until no two have a Pearson correlation of `threshold` or more in size.

    Columns are taken best first, and each stays unless it correlates with one that stayed. The
    best is the most related to the target: by the size of r, or by the correlation ratio for
    classes. With no target, it has the lowest mean size of r with the rest. That measure is the
    `score`, and ties go by name.

    >>> df = pl.DataFrame({"sum": [2, 0, 0, -2], "u": [1, 1, -1, -1], "v": [1, -1, 1, -1]})
    >>> fe.drop_correlated(0.6).fit(df).columns
    ['u', 'v']
    """
    checks.positive("threshold", threshold)
    checks.number("threshold", threshold, 0, 1)

    def learn(c: Candidates) -> Learning[pl.DataFrame]:
        c = c._replace(columns=sorted(c.columns, key=lambda x: x.name))
        if c.target is None:
            r = yield from pairwise_correlations(c.columns)
            others = np.abs(r)
            np.fill_diagonal(others, np.nan)
            scores = np.nansum(others, 1) / np.isfinite(others).sum(1)
        else:
            r, scores = yield from both(pairwise_correlations(c.columns), _relevance(c))
        merits = np.round(-scores if c.target is None else scores, _TIED_DECIMALS)
        sizes = np.nan_to_num(np.abs(r)).round(_TIED_DECIMALS)
        kept = np.zeros(len(r), bool)
        reasons = [f"no column that stays correlates with it by {threshold} or more"] * len(r)
        for i in np.argsort(-merits, kind="stable"):
            rival = int(np.argmax(sizes[i] * kept))
            if kept[rival] and sizes[i, rival] >= threshold:
                reasons[i] = f"it correlates with {c.columns[rival].name!r}, r = {r[i, rival]:.4g}"
            else:
                kept[i] = True
        return score_table(c.columns, scores, kept=kept, reason=reasons, _merit=merits)

    return Choice(Measure(learn).table)
