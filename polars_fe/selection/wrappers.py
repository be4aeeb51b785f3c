"""Selection steps that search for the subset on which a model cross-validates best."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from polars_fe import checks, limits
from polars_fe.core.resolve import Columns
from polars_fe.core.step import Candidates, Choice, selection
from polars_fe.errors import LimitError
from polars_fe.numerics import searches
from polars_fe.numerics.least_squares import first_best, serial_blas
from polars_fe.numerics.searches import Scorer, Subset
from polars_fe.selection.estimators import MAX_ROWS, Model
from polars_fe.selection.score import refuse_unused
from polars_fe.selection.scorers import EstimatorScorer, LeastSquaresScorer
from polars_fe.selection.validation import by_name, check_cv, learn_problem, report
from polars_fe.stats.base import Learning


@selection
def keep_forward(
    k: int | None = None,
    *,
    floating: bool = False,
    estimator: Any = None,
    cv: int | str = 5,
    ordered: bool = False,
    scoring: Any = None,
    n_jobs: int | None = None,
    max_rows: int | None = MAX_ROWS,
    seed: int = 0,
    columns: Columns | None = None,
) -> Choice:
    """Add the column that most improves the cross-validated score, until there are `k`.

    `k=None` keeps the size that scores best. `floating` takes columns out again when that helps.
    `cv` is a count of folds or a column of their labels; with `ordered`, each fold is predicted
    from the earlier ones only.

    With no `estimator`, the model is least squares on all rows, in one scan, and the score is R².
    A scikit-learn `estimator` is judged by `scoring`, on at most `max_rows` rows drawn by `seed`,
    in `n_jobs` processes. Its counted folds are stratified by class, and a fold that fails raises.

    >>> df = pl.DataFrame({"a": range(10), "b": [3, 1] * 5, "c": [0, 0, 1, 5, 2] * 2})
    >>> df = df.with_columns(y=2.0 * pl.col("a") - pl.col("c"))
    >>> fe.keep_forward().fit(df, target="y").transform(df).head(2)
    shape: (2, 3)
    ┌─────┬─────┬─────┐
    │ a   ┆ c   ┆ y   │
    │ --- ┆ --- ┆ --- │
    │ i64 ┆ i64 ┆ f64 │
    ╞═════╪═════╪═════╡
    │ 0   ┆ 0   ┆ 0.0 │
    │ 1   ┆ 0   ┆ 2.0 │
    └─────┴─────┴─────┘
    """
    model = _model(estimator, max_rows, seed, scoring, n_jobs)
    return _sequential(k, True, floating, model, cv, ordered)


@selection
def keep_backward(
    k: int | None = None,
    *,
    floating: bool = False,
    estimator: Any = None,
    cv: int | str = 5,
    ordered: bool = False,
    scoring: Any = None,
    n_jobs: int | None = None,
    max_rows: int | None = MAX_ROWS,
    seed: int = 0,
    columns: Columns | None = None,
) -> Choice:
    """Remove the column that the cross-validated score misses least, until `k` are left.

    `floating` brings columns back when that helps. The other options are as in `keep_forward`.

    >>> df = pl.DataFrame({"a": range(10), "b": [3, 1] * 5, "c": [0, 0, 1, 5, 2] * 2})
    >>> df = df.with_columns(y=2.0 * pl.col("a") - pl.col("c"))
    >>> fe.keep_backward(2).fit(df, target="y").columns
    ['a', 'c']
    """
    model = _model(estimator, max_rows, seed, scoring, n_jobs)
    return _sequential(k, False, floating, model, cv, ordered)


@selection
def keep_best_first(
    *,
    patience: int = 5,
    estimator: Any = None,
    cv: int | str = 5,
    ordered: bool = False,
    scoring: Any = None,
    n_jobs: int | None = None,
    max_rows: int | None = MAX_ROWS,
    seed: int = 0,
    columns: Columns | None = None,
) -> Choice:
    """Search from no columns, always adding to or taking from the best subset not yet expanded.

    So it can go back to a subset that it passed over. It stops after `patience` expansions in a
    row with no gain, and keeps the best subset met. The other options are as in `keep_forward`.

    >>> df = pl.DataFrame({"a": range(10), "b": [3, 1] * 5, "c": [0, 0, 1, 5, 2] * 2})
    >>> df = df.with_columns(y=2.0 * pl.col("a") - pl.col("c"))
    >>> fe.keep_best_first().fit(df, target="y").columns
    ['a', 'c']
    """
    checks.count("patience", patience)
    model = _model(estimator, max_rows, seed, scoring, n_jobs)
    return _wrapper(
        lambda scorer, _: searches.best_first(scorer, patience),
        _sizes_for(None),
        model,
        cv,
        ordered,
    )


@selection
def keep_hill_climb(
    *,
    restarts: int = 10,
    estimator: Any = None,
    cv: int | str = 5,
    ordered: bool = False,
    scoring: Any = None,
    n_jobs: int | None = None,
    max_rows: int | None = MAX_ROWS,
    seed: int = 0,
    columns: Columns | None = None,
) -> Choice:
    """Add or remove the column that gains most, until none does, and keep the best subset met.

    It climbs from no columns, and then from `restarts` subsets of random sizes, drawn by `seed`.
    The other options are as in `keep_forward`.

    >>> df = pl.DataFrame({"a": range(10), "b": [3, 1] * 5, "c": [0, 0, 1, 5, 2] * 2})
    >>> df = df.with_columns(y=2.0 * pl.col("a") - pl.col("c"))
    >>> fe.keep_hill_climb().fit(df, target="y").columns
    ['a', 'c']
    """
    checks.count("restarts", restarts, 0)
    checks.count("seed", seed, 0)
    is_only_for_starts = estimator is None and restarts > 0
    model = _model(estimator, max_rows, 0 if is_only_for_starts else seed, scoring, n_jobs)
    return _wrapper(
        lambda scorer, _: searches.hill_climb(scorer, restarts, seed),
        _sizes_for(None),
        model,
        cv,
        ordered,
    )


@selection
def keep_exhaustive(
    min_k: int = 1,
    max_k: int | None = None,
    *,
    estimator: Any = None,
    cv: int | str = 5,
    ordered: bool = False,
    scoring: Any = None,
    n_jobs: int | None = None,
    max_rows: int | None = MAX_ROWS,
    seed: int = 0,
    columns: Columns | None = None,
) -> Choice:
    """Try every subset of `min_k` to `max_k` columns, and keep the one that cross-validates best.

    More than `limits.SUBSETS` subsets are refused. The other options are as in `keep_forward`.

    >>> df = pl.DataFrame({"a": range(10), "b": [3, 1] * 5, "c": [0, 0, 1, 5, 2] * 2})
    >>> df = df.with_columns(y=2.0 * pl.col("a") - pl.col("c"))
    >>> fe.keep_exhaustive(1, 3).fit(df, target="y").columns
    ['a', 'c']
    """
    checks.count("min_k", min_k)
    if max_k is not None:
        checks.count("max_k", max_k, min_k)
    model = _model(estimator, max_rows, seed, scoring, n_jobs)

    def sizes_for(width: int) -> range:
        sizes = range(min(min_k, width), min(max_k or width, width) + 1)
        _check_subsets(width, sizes)
        return sizes

    return _wrapper(searches.exhaustive, sizes_for, model, cv, ordered)


@selection
def keep_rfe(
    k: int | None = None,
    *,
    estimator: Any = None,
    cv: int | str = 5,
    ordered: bool = False,
    scoring: Any = None,
    n_jobs: int | None = None,
    max_rows: int | None = MAX_ROWS,
    seed: int = 0,
    columns: Columns | None = None,
) -> Choice:
    """Refit and remove the least important column, until `k` are left.

    Importance is the size of the coefficient on standardized columns, or the estimator's own. The
    other options are as in `keep_forward`.

    >>> df = pl.DataFrame({"u": [100, 100, -100, -100], "v": [1, -1, 1, -1]})
    >>> df = df.with_columns(y=pl.col("u") / 10 + pl.col("v"))
    >>> fe.keep_rfe(1).fit(df, target="y").columns
    ['u']
    """
    model = _model(estimator, max_rows, seed, scoring, n_jobs)
    return _wrapper(searches.elimination, _sizes_for(k), model, cv, ordered)


def _model(
    estimator: Any, max_rows: int | None, seed: int, scoring: Any, n_jobs: int | None
) -> Model | None:
    if estimator is not None:
        return Model(estimator, max_rows, seed, scoring, n_jobs)
    refuse_unused(
        "without an `estimator`",
        scoring=(scoring, None),
        n_jobs=(n_jobs, None),
        max_rows=(max_rows, MAX_ROWS, None),
        seed=(seed, 0),
    )
    return None


def _sizes_for(k: int | None) -> Callable[[int], range]:
    if k is None:
        return lambda width: range(1, width + 1)
    checks.count("k", k)
    return lambda width: range(min(k, width), min(k, width) + 1)


def _check_subsets(width: int, sizes: range) -> None:
    count = 0
    for size in sizes:
        count += math.comb(width, size)
        if count > 10**18:
            break
    if count > limits.SUBSETS:
        shown = f"{count:,}" if count <= 10**18 else "over 10^18"
        raise LimitError(
            f"{sizes[0]} to {sizes[-1]} of {width:,} columns make {shown} subsets, and the limit "
            f"is {limits.SUBSETS:,}; lower `max_k`, filter first, or use `keep_forward`"
        )


def _sequential(
    k: int | None, forward: bool, floating: bool, model: Model | None, cv: int | str, ordered: bool
) -> Choice:
    search = partial(searches.sequential, forward=forward, floating=floating)
    return _wrapper(search, _sizes_for(k), model, cv, ordered)


def _wrapper(
    search: Callable[[Scorer, range], Mapping[int, Subset]],
    sizes_for: Callable[[int], range],
    model: Model | None,
    cv: int | str,
    ordered: bool,
) -> Choice:
    """`search` gets a scorer and the sizes to choose from, and finds the best of those it meets."""
    check_cv(cv, ordered)

    def choose(candidates: Candidates) -> Learning[pl.DataFrame]:
        c = by_name(candidates)
        sizes = sizes_for(len(c.columns))
        if model:
            rows = yield from model.rows(c, ordered=ordered)
            scorer: Scorer = EstimatorScorer(model, rows)
            best, measure = search(scorer, sizes), f"score {{:.4g}} {rows.note}"
        else:
            scorer = LeastSquaresScorer((yield from learn_problem(c, ordered)))
            with serial_blas(scorer.width):
                best, measure = search(scorer, sizes), "R² {:.4g}"
        met = [size for size in sizes if size in best]
        size = met[first_best(np.array([best[size].score for size in met]), scorer.unit)]
        return _chosen(c, best, best[size], measure)

    return Choice(choose, folds=cv)


def _chosen(
    c: Candidates, best: Mapping[int, Subset], chosen: Subset, measure: str
) -> pl.DataFrame:
    """A feature's score is that of the smallest best subset that has it."""
    width = len(c.columns)
    kept = np.isin(np.arange(width), chosen.columns)
    entry, scores = np.full(width, width + 1), np.full(width, np.nan)
    for size in sorted(best, reverse=True):
        members = list(best[size].columns)
        entry[members], scores[members] = size, best[size].score
    subset = f"the chosen subset of {kept.sum()} (cross-validated {measure.format(chosen.score)})"
    reasons = [f"in {subset}" if keep else f"not in {subset}" for keep in kept]
    path = {size: subset.score for size, subset in best.items()}
    return report(c, kept, scores, reasons, merits=kept * (width + 1) - entry, path=path)
