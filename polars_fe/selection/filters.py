"""Selection steps that judge each column by a score."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl

from polars_fe import checks
from polars_fe.core.resolve import Columns
from polars_fe.core.step import Candidates, Choice, selection
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.numerics import Array
from polars_fe.numerics.ties import reaches
from polars_fe.selection.score import (
    Better,
    Measure,
    any_type,
    each_column,
    is_plain,
    measure_of,
    merit,
    score_table,
)
from polars_fe.selection.spread import missing_shares, standard_deviations
from polars_fe.stats.base import Learning, Query, Request, Weights, ask
from polars_fe.stats.counts import as_category, count_frequent
from polars_fe.stats.tallies import FewValues

# `drop_constant` reports any share above one in this many.
_HELD_CATEGORIES = 1_000


def verdicts(table: pl.DataFrame, faults: Sequence[tuple[Array, str]], passed: str) -> pl.DataFrame:
    """A selection step's table. A feature goes for the first of the faults that it has."""
    reasons = np.select([has for has, _ in faults], [why for _, why in faults], passed)
    kept = ~np.any([has for has, _ in faults], axis=0)
    scores = [name for name in ("feature", "score", "rank", "p_value") if name in table.columns]
    return table.select(scores).with_columns(
        pl.Series("kept", kept, pl.Boolean), pl.Series("reason", reasons.tolist(), pl.String)
    )


@selection
def keep_best(
    score: Callable[..., pl.DataFrame],
    *,
    k: int | None = None,
    percentile: float | None = None,
    threshold: float | None = None,
    max_p: float | None = None,
    columns: Columns | None = None,
) -> Choice:
    """Keep the columns that a score ranks best. A column must pass every limit that is given.

    `k` is a count and `percentile` a share of the candidates, from 0 to 100. `threshold` is the
    worst score that stays: the least, or the least in size for `correlation`, or the most for
    `missing_rate` and `vif`. `max_p` is the highest p-value that stays.

    Give a score's options with `functools.partial`. A function of your own gets a `LazyFrame` of
    the candidates and the target, and `target=` and `task=` if it takes them. In a fit with
    weights it must take `weight=`, the name of their column. It returns a frame of `feature` and
    `score`, higher being better, and perhaps `rank` and `p_value`.

    >>> df = pl.DataFrame({"a": [1, 2, 8, 9], "b": [1, 9, 2, 8], "y": [0, 0, 1, 1]})
    >>> fe.keep_best(fe.anova_f, k=1).fit(df, target="y").columns
    ['a']
    """
    checks.require(callable(score), "score", "be a function such as `fe.mutual_info`", score)
    if k is None and percentile is None and threshold is None and max_p is None:
        raise FeatureError("say how many to keep, with `k`, `percentile`, `threshold` or `max_p`")
    if k is not None:
        checks.count("k", k)
    if percentile is not None:
        checks.positive("percentile", percentile)
        checks.number("percentile", percentile, 0, 100)
    if threshold is not None:
        checks.number("threshold", threshold)
    if max_p is not None:
        checks.number("max_p", max_p, 0, 1)
    measure = measure_of(score) or _users_measure(score)
    if threshold is not None and measure.better == "larger":
        checks.require(threshold >= 0, "threshold", "be a size, without its sign", threshold)

    def choose(c: Candidates) -> Learning[pl.DataFrame]:
        table = yield from measure.table(c)
        rank, faults = table["rank"].to_numpy(), []
        if threshold is not None:
            reached = _reaches(table["score"].to_numpy(), threshold, measure.better)
            if (reached[1:] > reached[:-1]).any():
                raise FeatureError(
                    "`threshold` needs higher scores to be better, but the `rank` that `score` "
                    "returned says otherwise; return the number that it ranks by, or use `k`"
                )
            faults.append((~reached, f"its score misses the threshold of {threshold}"))
        if max_p is not None:
            faults.append((~(_p_values(table) <= max_p), f"its p-value isn't {max_p} or less"))
        if k is not None:
            faults.append((rank > k, f"not among the best {k}"))
        if percentile is not None:
            best = _percentile_count(len(table), percentile)
            faults.append((rank > best, f"not among the best {percentile}%"))
        return verdicts(table, faults, "among the best")

    return Choice(choose, measure.suits, measure.supervised, measure.folds)


def _reaches(scores: Array, threshold: float, better: Better) -> Array:
    return reaches(merit(scores, better), merit(np.array(float(threshold)), better).item())


def _p_values(table: pl.DataFrame) -> Array:
    if "p_value" in table.columns:
        return table["p_value"].cast(pl.Float64).to_numpy()
    if table.is_empty():
        return np.zeros(0)
    raise FeatureError(
        "`max_p` needs a score with p-values, such as `chi2`; use `threshold` or `k`"
    )


def _percentile_count(n: int, percentile: float) -> int:
    """As many as scikit-learn keeps: those above the interpolated percentile of the scores."""
    share = Fraction(str(percentile)) / 100
    return max(math.ceil((n - 1) * share), math.floor(n * share), 1)


def _users_measure(function: Callable[..., Any]) -> Measure:
    try:
        signature = inspect.signature(function)
        takes = signature.parameters
        takes_any = any(p.kind is p.VAR_KEYWORD for p in takes.values())
        wanted = [name for name in ("target", "task") if name in takes or takes_any]
        if "columns" in takes and takes["columns"].default is inspect.Parameter.empty:
            wanted.append("columns")
        wanted += ["weight"] * ("weight" in takes)
        signature.bind(None, **dict.fromkeys(wanted))
    except (TypeError, ValueError):
        raise FeatureError(
            f"`score` must be callable as `score(frame, target=name)`, got {function!r}"
        ) from None

    def learn(c: Candidates) -> Learning[pl.DataFrame]:
        names = [x.name for x in c.columns]
        y = c.target if "target" in wanted else None
        if y is None and "target" in takes and takes["target"].default is inspect.Parameter.empty:
            raise FeatureError("it needs a target; pass `target=`")
        values = (*c.columns, *([y] if y else []))
        (frame,) = yield [Request(Query(Weights.HONOURED), values)]
        weight = next(iter(frame.collect_schema().names()[len(values) :]), None)
        # A function that takes any keyword may well drop this one unread.
        if weight is not None and "weight" not in takes:
            raise FeatureError(
                "the fit has weights, so `score` must take `weight=`, the name of their column, "
                f"got {function!r}"
            )
        given = {
            "columns": names,
            "target": y.name if y else None,
            "task": c.task,
            "weight": weight,
        }
        needed = [
            n for n in wanted if given[n] is not None or (n in ("task", "weight") and n in takes)
        ]
        return _users_table(function(frame, **{name: given[name] for name in needed}), names)

    return Measure(learn, any_type, supervised="target" in wanted)


def _users_table(table: object, names: list[str]) -> pl.DataFrame:
    table = table.collect() if isinstance(table, pl.LazyFrame) else table
    if not isinstance(table, pl.DataFrame) or not {"feature", "score"} <= set(table.columns):
        got = table.columns if isinstance(table, pl.DataFrame) else type(table).__name__
        raise FeatureError(f"`score` must return a frame of `feature` and `score`, got {got}")
    table = table.cast({"feature": pl.String, "score": pl.Float64})
    wrong = table["feature"].is_duplicated() | ~table["feature"].is_in(names).fill_null(False)
    if wrong.any():
        raise FeatureError(
            "`score` must return at most one row for each candidate and no others, "
            f"got {table['feature'].filter(wrong)[0]!r}"
        )
    if "rank" in table.columns:
        return table.with_columns(_merit=-pl.col("rank").cast(pl.Float64)).drop("rank")
    return table


@selection
def drop_low_variance(threshold: float = 0, *, columns: Columns | None = None) -> Choice:
    """Drop the numeric columns whose population variance is `threshold` or less, or undefined.

    >>> df = pl.DataFrame({"flat": [0.1, 0.1, 0.1], "tiny": [1e-20, 2e-20, 3e-20]})
    >>> fe.drop_low_variance().fit(df).columns
    ['tiny']
    """
    checks.number("threshold", threshold, 0)

    def learn(c: Candidates) -> Learning[pl.DataFrame]:
        std = yield from standard_deviations(c)
        # A variance may underflow where its root doesn't.
        low = _reaches(std, math.sqrt(threshold), "lower")
        faults = [
            (np.isnan(std), "it has no values"),
            (low, f"its variance is {threshold} or less"),
        ]
        table = verdicts(
            score_table(c.columns, std**2), faults, f"its variance is above {threshold}"
        )
        return table.with_columns(pl.Series("_merit", std))

    return Choice(Measure(learn).table, supervised=False)


@selection
def drop_missing(threshold: float, *, columns: Columns | None = None) -> Choice:
    """Drop the columns whose share of null and NaN is `threshold` or more.

    >>> df = pl.DataFrame({"a": [1.0, np.nan], "b": ["p", "q"]})
    >>> fe.drop_missing(0.5).fit(df).columns
    ['b']
    """
    _check_share("threshold", threshold)

    def learn(c: Candidates) -> Learning[pl.DataFrame]:
        table = yield from missing_shares(c)
        fault = (
            reaches(table["score"].to_numpy(), threshold),
            f"{threshold} or more of it is missing",
        )
        return verdicts(table, [fault], f"less than {threshold} of it is missing")

    return Choice(Measure(learn, any_type, "lower").table, any_type, supervised=False)


@selection
def drop_constant(max_share: float = 1, *, columns: Columns | None = None) -> Choice:
    """Drop the columns where one value fills `max_share` of the rows or more. Missing is a value.

    The score is that value's share. It is null for a column that stays without being counted: at
    the default, and where no value fills a thousandth of the rows.

    >>> df = pl.DataFrame({"a": ["p", "p", "p", None], "b": [1, 1, 2, 2]})
    >>> fe.drop_constant(0.75).fit(df).columns
    ['b']
    """
    _check_share("max_share", max_share)

    def top_share(x: ColumnNode) -> Learning[float]:
        if max_share == 1:
            return 1.0 if len((yield from ask(FewValues(1), x))) <= 1 else np.nan
        held = max(_HELD_CATEGORIES, math.ceil(1 / max_share))
        table, rows, _ = yield from count_frequent(as_category(x), held)
        top = float(table["n"].to_numpy().max(initial=0))
        return top / rows if top * (held + 1) > rows else np.nan

    def learn(c: Candidates) -> Learning[pl.DataFrame]:
        shares = np.array((yield from each_column(c.columns, top_share)))
        fault = reaches(shares, max_share), f"one value fills {max_share:.4g} of the rows or more"
        table = verdicts(score_table(c.columns, shares), [fault], "it varies")
        return table.with_columns(pl.Series("_merit", -np.nan_to_num(shares)))

    return Choice(Measure(learn, is_plain).table, is_plain, supervised=False)


def _check_share(name: str, share: float) -> None:
    holds = checks.is_number(share) and 0 < share <= 1
    checks.require(holds, name, "be a share above 0 and up to 1", share)
