"""Scores of how a column of any plain type depends on the target."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.resolve import Columns
from polars_fe.core.step import Candidates
from polars_fe.graph import Value
from polars_fe.selection.score import (
    Measure,
    each_column,
    is_plain,
    score,
    score_table,
)
from polars_fe.stats import neighbours, woe
from polars_fe.stats.association import (
    chance_information,
    chi2_tail,
    independence_test,
    information,
)
from polars_fe.stats.base import Array, Learning, both, with_nans
from polars_fe.stats.by_class import class_totals
from polars_fe.stats.contingency import (
    Labels,
    Table,
    as_quantity,
    is_ordered,
    learn_labels,
    level_edges,
    no_target_values,
    tabulate,
)
from polars_fe.stats.counts import as_category
from polars_fe.stats.sample import check_sampling, sample
from polars_fe.stats.target import Task, learn_classes, learn_target, positive_class
from polars_fe.stats.threads import in_parallel

_MOST_BINS = 10_000


def _tabulated(
    c: Candidates, bins: int, labels: Learning[Labels], measure: Callable[[Table], Any]
) -> Learning[Array]:
    """The measures of each column's contingency table: one row per measure."""
    cuts = each_column(c.columns, lambda x: level_edges(x, c.target, c.task, bins))
    y, edges = yield from both(labels, cuts)
    edges_of = dict(zip(c.columns, edges, strict=True))

    def measured(x: Value) -> Learning[Any]:
        return measure((yield from tabulate(x, edges_of[x], y)))

    return np.array((yield from each_column(c.columns, measured))).T


@score
def chi2(
    columns: Columns | None = None,
    *,
    target: str,
    task: Task = None,
    method: Literal["auto", "counts", "contingency"] = "auto",
    bins: int = 10,
) -> Measure:
    """A chi-squared test of each column against the target, most significant first.

    `"counts"` is scikit-learn's test, for columns that count something; it skips missing values.
    `"contingency"` is the test of independence, with no continuity correction. It takes missing as
    a category, cuts numbers and dates with more than `bins` values into quantile bins, and adds
    `min_expected`, the smallest expected count: below about 5, the p-value is rough. `"auto"` is
    `"counts"` if every column is numeric, else `"contingency"` for all.

    >>> df = pl.DataFrame({"c": list("ppqqrrrr"), "y": [0, 0, 0, 0, 1, 1, 1, 1]})
    >>> fe.chi2(df, target="y")
    shape: (1, 7)
    ┌─────────┬───────┬──────┬──────────┬─────┬──────────────┬─────────────┐
    │ feature ┆ score ┆ rank ┆ p_value  ┆ dof ┆ min_expected ┆ method      │
    │ ---     ┆ ---   ┆ ---  ┆ ---      ┆ --- ┆ ---          ┆ ---         │
    │ str     ┆ f64   ┆ u32  ┆ f64      ┆ i64 ┆ f64          ┆ str         │
    ╞═════════╪═══════╪══════╪══════════╪═════╪══════════════╪═════════════╡
    │ c       ┆ 8.0   ┆ 1    ┆ 0.018316 ┆ 2   ┆ 1.0          ┆ contingency │
    └─────────┴───────┴──────┴──────────┴─────┴──────────────┴─────────────┘
    """
    checks.one_of("method", method, ("auto", "counts", "contingency"))
    checks.count("bins", bins, 2, _MOST_BINS)

    def learn(c: Candidates) -> Learning[pl.DataFrame]:
        if method != "contingency" and all(exprs.is_number(x.dtype) for x in c.columns):
            statistic, dof = yield from _test_of_counts(c)
            others: dict[str, Any] = {"method": "counts"}
        else:
            labels = learn_labels(c.target, c.task, bins)
            statistic, dof, least = yield from _tabulated(c, bins, labels, independence_test)
            others = {"min_expected": least, "method": "contingency"}
        p, log_p = chi2_tail(statistic, dof)
        dof = dof.astype(np.int64)
        return score_table(c.columns, statistic, p_value=p, dof=dof, _merit=-log_p, **others)

    return Measure(learn, exprs.is_number if method == "counts" else is_plain)


def _test_of_counts(c: Candidates) -> Learning[tuple[Array, Array]]:
    y, classes = yield from learn_classes(c.target, c.task)
    n, observed = yield from class_totals(c.columns, y, len(classes))
    total = observed.sum(1, keepdims=True)
    expected = n / n.sum(1, keepdims=True)
    terms = np.where(n == 0, 0, (observed / total - expected) ** 2 / expected)
    statistic = np.where(n.any(1), terms.sum(1) * total[:, 0], np.nan)
    return statistic, np.maximum(np.count_nonzero(n, axis=1) - 1, 0)


@score
def information_value(
    columns: Columns | None = None,
    *,
    target: str,
    task: Task = None,
    positive: object = None,
    smooth: float = 0.5,
    bins: int = 10,
) -> Measure:
    """How well each column separates the `positive` class from the rest, as in `woe_encode`.

    It is the sum over categories of (share of positives - share of negatives) × weight of evidence,
    with `smooth` added to both counts. Missing is a category, and numbers and dates with more than
    `bins` values are cut into quantile bins. Rare categories inflate it: `group_rare` them first.

    >>> df = pl.DataFrame({"c": list("ppppqqqq"), "y": [0, 0, 0, 1, 0, 1, 1, 1]})
    >>> fe.information_value(df, target="y", smooth=0)
    shape: (1, 3)
    ┌─────────┬──────────┬──────┐
    │ feature ┆ score    ┆ rank │
    │ ---     ┆ ---      ┆ ---  │
    │ str     ┆ f64      ┆ u32  │
    ╞═════════╪══════════╪══════╡
    │ c       ┆ 1.098612 ┆ 1    │
    └─────────┴──────────┴──────┘
    """
    checks.number("smooth", smooth, 0)
    checks.count("bins", bins, 2, _MOST_BINS)

    def outcomes(c: Candidates) -> Learning[Labels]:
        y, classes = yield from learn_classes(c.target, c.task)
        is_positive = y.ref == positive_class(y.name, classes, positive)
        return Labels(y.derive(is_positive.cast(pl.UInt32), pl.UInt32()), 2)

    def value(table: Table) -> float:
        positives, negatives = (
            np.bincount(table.level, table.n * (table.label == i)) for i in (1, 0)
        )
        return woe.information_value(positives, negatives, smooth, table.times)

    def learn(c: Candidates) -> Learning[pl.DataFrame]:
        return score_table(c.columns, (yield from _tabulated(c, bins, outcomes(c), value)))

    return Measure(learn, is_plain)


@score
def mutual_info(
    columns: Columns | None = None,
    *,
    target: str,
    task: Task = None,
    method: Literal["binned", "knn"] = "binned",
    bins: int = 10,
    n_neighbors: int = 3,
    max_rows: int | None = 200_000,
    seed: int = 0,
) -> Measure:
    """The mutual information of each column with a class or numeric target, in nats.

    `chance` is what the column would score, on average, against a shuffled target. `rank` goes by
    `score - chance`, so an identifier doesn't beat a real feature.

    `"binned"` streams all rows. It takes missing as a category, and cuts numbers and dates with
    more than `bins` values into quantile bins. `"knn"` is scikit-learn's estimator, on at most
    `max_rows` rows drawn with `seed`. It skips missing numbers, and adds the `rows` that it used.

    >>> df = pl.DataFrame({"id": list("abcd"), "c": list("ppqq"), "y": [0, 0, 1, 1]})
    >>> fe.mutual_info(df, target="y")
    shape: (2, 4)
    ┌─────────┬──────────┬──────┬──────────┐
    │ feature ┆ score    ┆ rank ┆ chance   │
    │ ---     ┆ ---      ┆ ---  ┆ ---      │
    │ str     ┆ f64      ┆ u32  ┆ f64      │
    ╞═════════╪══════════╪══════╪══════════╡
    │ c       ┆ 0.693147 ┆ 1    ┆ 0.231049 │
    │ id      ┆ 0.693147 ┆ 2    ┆ 0.693147 │
    └─────────┴──────────┴──────┴──────────┘
    """
    checks.one_of("method", method, ("binned", "knn"))
    checks.count("bins", bins, 2, _MOST_BINS)
    checks.count("n_neighbors", n_neighbors, 1, 1000)
    check_sampling(max_rows, seed)

    def learn(c: Candidates) -> Learning[pl.DataFrame]:
        others = {}
        if method == "binned":
            labels = learn_labels(c.target, c.task, bins)
            nats, chance = yield from _tabulated(c, bins, labels, _information_and_chance)
        else:
            nats, chance, rows = yield from _by_neighbours(c, n_neighbors, max_rows, seed)
            others["rows"] = rows.astype(np.int64)
        gain = np.round(nats - chance, 12)
        return score_table(c.columns, nats, chance=chance, _merit=gain, **others)

    return Measure(learn, is_plain)


def _information_and_chance(table: Table) -> tuple[float, float]:
    return information(table), chance_information(table)


def _by_neighbours(c: Candidates, k: int, max_rows: int | None, seed: int) -> Learning[Array]:
    target = yield from learn_target(c.target, c.task)
    values = [as_quantity(x) if is_ordered(x.dtype) else as_category(x) for x in c.columns]
    drawn = yield from sample([target.value, *values], max_rows, seed, required=[target.value])
    if not drawn.rows:
        raise no_target_values()
    y = drawn.columns[0].to_numpy()
    by_target = np.argsort(y, kind="stable")
    y = y[by_target]

    def estimate(series: pl.Series) -> tuple[float, float, int]:
        if is_ordered(series.dtype):
            x = with_nans(series.cast(pl.Float64))[by_target]
            usable = np.isfinite(x)
            x, known = (x, y) if usable.all() else (x[usable], y[usable])
            estimator = (
                neighbours.with_numbers if target.classes is None else neighbours.with_classes
            )
            return (estimator(x, known, k, seed) if len(x) else np.nan), 0.0, len(x)
        levels = series.rank("dense").fill_null(0).to_numpy()[by_target].astype(np.int64)
        if target.classes is None:
            order = np.argsort(levels, kind="stable")
            return neighbours.with_classes(y[order], levels[order], k, seed), 0.0, len(y)
        cells, n = np.unique(levels * len(target.classes) + y, return_counts=True)
        level, label = np.divmod(cells, len(target.classes))
        return *_information_and_chance(Table.of_cells(level, label, n)), len(y)

    return np.array(in_parallel(estimate, drawn.columns[1:])).T
