"""Scores of how a column of any plain type depends on the target."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.resolve import Columns
from polars_fe.core.step import Candidates
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.numerics import Array, neighbours, woe
from polars_fe.numerics.association import (
    Table,
    chance_information,
    chance_information_value,
    chi2_tail,
    equally_significant,
    independence_test,
    information,
)
from polars_fe.numerics.least_squares import TIED
from polars_fe.scan.sample import check_sampling, sample
from polars_fe.scan.threads import in_parallel
from polars_fe.selection.score import (
    Measure,
    each_column,
    is_plain,
    refuse_unused,
    score,
    score_table,
)
from polars_fe.stats.base import Learning, both, known, with_nans
from polars_fe.stats.contingency import (
    Labels,
    as_quantity,
    is_ordered,
    learn_labels,
    level_edges,
    no_target_values,
    tabulate,
    tabulate_at_once,
)
from polars_fe.stats.counts import as_category
from polars_fe.stats.moments import ClassTotals
from polars_fe.stats.sparse import ask_by_column
from polars_fe.stats.target import Task, learn_classes, learn_target, positive_class
from polars_fe.stats.weights import check_enough_weight

_BINS, _MOST_BINS = 10, 10_000
_NEIGHBORS, _MAX_ROWS = 3, 200_000


def _tabulated(
    c: Candidates, bins: int, labels: Learning[Labels], measure: Callable[[Table], Any]
) -> Learning[Array]:
    """The measures of each column's contingency table: one row per measure."""
    tables: dict[ColumnNode, Table | None] = {}
    if c.is_presampled:
        labels = known(y := (yield from labels))
        found = yield from each_column(c.columns, lambda x: tabulate_at_once(x, y, bins))
        tables = dict(zip(c.columns, found, strict=True))
    others = [x for x in c.columns if tables.get(x) is None]
    y, edges = yield from both(
        labels, each_column(others, lambda x: level_edges(x, c.target, c.task, bins))
    )
    edges_of = dict(zip(others, edges, strict=True))

    def measured(x: ColumnNode) -> Learning[Any]:
        table = tables.get(x) or (yield from tabulate(x, edges_of[x], y))
        yield from check_enough_weight(y.value, table.margins()[1].sum())
        return measure(table)

    return np.array((yield from each_column(c.columns, measured))).T


def _beyond_chance(raw: Array, chance: Array) -> Array:
    return np.where(np.abs(raw - chance) <= TIED * raw, 0.0, raw - chance)


@score
def chi2(
    columns: Columns | None = None,
    *,
    target: str,
    task: Task = None,
    weight: str | None = None,
    method: Literal["auto", "counts", "contingency"] = "auto",
    bins: int = _BINS,
) -> Measure:
    """A chi-squared test of each column against the target, most significant first.

    `"counts"` is scikit-learn's test, for columns that count something; it skips missing values.
    `"contingency"` is the test of independence, with no continuity correction. It takes missing as
    a category, cuts numbers and dates with more than `bins` values into quantile bins, and adds
    `min_expected`, the smallest expected count: below about 5, the p-value is rough. `"auto"` is
    `"counts"` if every column is numeric, else `"contingency"` for all.

    More categories give a larger `statistic` by chance. So `score` is the statistic that a column
    of two categories would need for the same p-value.

    >>> df = pl.DataFrame({"c": list("ppqqrrrr"), "y": [0, 0, 0, 0, 1, 1, 1, 1]})
    >>> fe.chi2(df, target="y").select("feature", "score", "statistic", "dof", "p_value")
    shape: (1, 5)
    ┌─────────┬──────────┬───────────┬─────┬──────────┐
    │ feature ┆ score    ┆ statistic ┆ dof ┆ p_value  │
    │ ---     ┆ ---      ┆ ---       ┆ --- ┆ ---      │
    │ str     ┆ f64      ┆ f64       ┆ i64 ┆ f64      │
    ╞═════════╪══════════╪═══════════╪═════╪══════════╡
    │ c       ┆ 5.565705 ┆ 8.0       ┆ 2   ┆ 0.018316 │
    └─────────┴──────────┴───────────┴─────┴──────────┘
    """
    checks.one_of("method", method, ("auto", "counts", "contingency"))
    checks.count("bins", bins, 2, _MOST_BINS)

    def check_counts() -> None:
        refuse_unused('unless method="contingency"', bins=(bins, _BINS))

    if method == "counts":
        check_counts()

    def tested(table: Table) -> tuple[float, ...]:
        return *independence_test(table), len(np.unique(table.label)) - 1

    def learn(c: Candidates) -> Learning[pl.DataFrame]:
        if method != "contingency" and all(exprs.is_number(x.dtype) for x in c.columns):
            check_counts()
            statistic, dof, common = yield from _test_of_counts(c)
            others: dict[str, Any] = {"method": "counts"}
        else:
            labels = learn_labels(c.target, c.task, bins)
            statistic, dof, least, common = yield from _tabulated(c, bins, labels, tested)
            others = {"min_expected": least, "method": "contingency"}
        p, _ = chi2_tail(statistic, dof)
        scores = equally_significant(statistic, dof, common)
        return score_table(
            c.columns, scores, p_value=p, statistic=statistic, dof=dof.astype(np.int64), **others
        )

    return Measure(learn, exprs.is_number if method == "counts" else is_plain)


def _test_of_counts(c: Candidates) -> Learning[tuple[Array, Array, Array]]:
    y, classes = yield from learn_classes(c.target, c.task)
    totals = yield from ask_by_column(ClassTotals(len(classes)), c.columns, y)
    if (least := totals.least[0]).any():
        raise FeatureError(
            f"column {c.columns[least.argmin()].name!r}: counts can't be negative; "
            f'pass method="contingency", or use `anova_f`, got {least.min()}'
        )
    n, observed = totals.weight.T, totals.total.T
    yield from check_enough_weight(y, n.sum(1).max())
    total = observed.sum(1, keepdims=True)
    expected = n / n.sum(1, keepdims=True)
    terms = np.where(n == 0, 0, (observed / total - expected) ** 2 / expected)
    statistic = np.where(n.any(1), terms.sum(1) * total[:, 0], np.nan)
    dof = np.maximum(np.count_nonzero(n, axis=1) - 1, 0)
    return statistic, dof, np.full(len(dof), len(classes) - 1)


@score
def information_value(
    columns: Columns | None = None,
    *,
    target: str,
    task: Task = None,
    weight: str | None = None,
    positive: object = None,
    smooth: float = 0.5,
    bins: int = _BINS,
) -> Measure:
    """How well each column separates the `positive` class from the rest, as in `woe_encode`.

    `raw` is the sum over categories of (share of positives - share of negatives) × weight of
    evidence, smoothed as in `woe_encode`. Missing is a category, and numbers and dates with more
    than `bins` values are cut into quantile bins. `chance` is its mean against a shuffled target,
    and `score` is `raw - chance`, so an identifier scores 0.

    >>> df = pl.DataFrame({"c": list("ppppqqqq"), "y": [0, 0, 0, 1, 0, 1, 1, 1]})
    >>> fe.information_value(df, target="y", smooth=0)
    shape: (1, 5)
    ┌─────────┬──────────┬──────┬──────────┬──────────┐
    │ feature ┆ score    ┆ rank ┆ raw      ┆ chance   │
    │ ---     ┆ ---      ┆ ---  ┆ ---      ┆ ---      │
    │ str     ┆ f64      ┆ u32  ┆ f64      ┆ f64      │
    ╞═════════╪══════════╪══════╪══════════╪══════════╡
    │ c       ┆ 0.581618 ┆ 1    ┆ 1.098612 ┆ 0.516994 │
    └─────────┴──────────┴──────┴──────────┴──────────┘
    """
    checks.number("smooth", smooth, 0)
    checks.count("bins", bins, 2, _MOST_BINS)

    def outcomes(c: Candidates) -> Learning[Labels]:
        y, classes = yield from learn_classes(c.target, c.task)
        is_positive = y.ref == positive_class(y.name, classes, positive)
        return Labels(y.derive(is_positive.cast(pl.UInt32), pl.UInt32()), 2)

    def value(table: Table) -> tuple[float, float]:
        positives, negatives = (
            np.bincount(table.level, table.n * (table.label == i)) for i in (1, 0)
        )
        raw = woe.information_value(positives, negatives, smooth, table.times)
        if not np.isfinite(raw):
            raise FeatureError(
                "a category holds only one class, so its evidence is infinite; "
                "pass a `smooth` above 0"
            )
        return raw, chance_information_value(table, smooth)

    def learn(c: Candidates) -> Learning[pl.DataFrame]:
        raw, chance = yield from _tabulated(c, bins, outcomes(c), value)
        return score_table(c.columns, _beyond_chance(raw, chance), raw=raw, chance=chance)

    return Measure(learn, is_plain)


@score
def mutual_info(
    columns: Columns | None = None,
    *,
    target: str,
    task: Task = None,
    weight: str | None = None,
    method: Literal["binned", "knn"] = "binned",
    bins: int = _BINS,
    n_neighbors: int = _NEIGHBORS,
    max_rows: int | None = _MAX_ROWS,
    seed: int = 0,
) -> Measure:
    """The mutual information of each column with a class or numeric target, in nats.

    `raw` is the estimate, and `chance` its mean against a shuffled target. `score` is
    `raw - chance`, so an identifier scores 0, and noise a little above or below.

    `"binned"` streams all rows. It takes missing as a category, and cuts numbers and dates with
    more than `bins` values into quantile bins. `"knn"` is scikit-learn's estimator, on at most
    `max_rows` rows drawn with `seed`. It skips missing numbers and, against a numeric target,
    categories of one row. It adds the `rows` that it used, and scales `score` by their share.
    It takes no weights.

    >>> df = pl.DataFrame({"id": list("abcd"), "c": list("ppqq"), "y": [0, 0, 1, 1]})
    >>> fe.mutual_info(df, target="y")
    shape: (2, 5)
    ┌─────────┬──────────┬──────┬──────────┬──────────┐
    │ feature ┆ score    ┆ rank ┆ raw      ┆ chance   │
    │ ---     ┆ ---      ┆ ---  ┆ ---      ┆ ---      │
    │ str     ┆ f64      ┆ u32  ┆ f64      ┆ f64      │
    ╞═════════╪══════════╪══════╪══════════╪══════════╡
    │ c       ┆ 0.462098 ┆ 1    ┆ 0.693147 ┆ 0.231049 │
    │ id      ┆ 0.0      ┆ 2    ┆ 0.693147 ┆ 0.693147 │
    └─────────┴──────────┴──────┴──────────┴──────────┘
    """
    checks.one_of("method", method, ("binned", "knn"))
    checks.count("bins", bins, 2, _MOST_BINS)
    checks.count("n_neighbors", n_neighbors, 1, 1000)
    check_sampling(max_rows, seed)
    if method == "knn":
        refuse_unused('with method="knn"', bins=(bins, _BINS))
    else:
        refuse_unused(
            'unless method="knn"',
            n_neighbors=(n_neighbors, _NEIGHBORS),
            max_rows=(max_rows, _MAX_ROWS, None),
            seed=(seed, 0),
        )

    def learn(c: Candidates) -> Learning[pl.DataFrame]:
        others, share = {}, 1.0
        if method == "binned":
            labels = learn_labels(c.target, c.task, bins)
            nats, chance = yield from _tabulated(c, bins, labels, _information_and_chance)
        else:
            nats, chance, rows, share = yield from _by_neighbours(c, n_neighbors, max_rows, seed)
            others["rows"] = rows.astype(np.int64)
        scores = _beyond_chance(nats, chance) * share
        return score_table(c.columns, scores, raw=nats, chance=chance, **others)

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
            used = np.count_nonzero(np.bincount(levels)[levels] > 1)
            return neighbours.with_classes(y[order], levels[order], k, seed), 0.0, int(used)
        cells, n = np.unique(levels * len(target.classes) + y, return_counts=True)
        level, label = np.divmod(cells, len(target.classes))
        return *_information_and_chance(Table.of_cells(level, label, n)), len(y)

    nats, chance, rows = np.array(in_parallel(estimate, drawn.columns[1:])).T
    return np.array([nats, chance, rows, rows / len(y)])
