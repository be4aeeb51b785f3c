"""The two ways to score a subset of columns: from cross-products, or with a user's estimator."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from polars_fe.errors import FeatureError
from polars_fe.numerics import Array
from polars_fe.numerics.least_squares import Problem, Regression, Split, subset_errors
from polars_fe.numerics.searches import Refit
from polars_fe.numerics.weights import taken
from polars_fe.selection.estimators import Model, Rows, sklearn, standardized
from polars_fe.selection.importances import importances

T = TypeVar("T")
# Subsets are solved in blocks that stay in the processor's cache.
_BLOCK_CELLS = 400_000


class LeastSquaresScorer:
    """R² from each fold's cross-products. A subset costs less the nearer it is to the last one."""

    unit = 1.0

    def __init__(self, problem: Problem) -> None:
        self.problem, self.width = problem, problem.features
        self._fits: list[Regression] = []

    def of_subsets(self, subsets: Iterable[Sequence[int]]) -> Array:
        scores = []
        for size, alike in itertools.groupby(subsets, len):
            cells = (size + len(self.problem.whole) - self.width) ** 2
            while block := list(itertools.islice(alike, max(_BLOCK_CELLS // cells, 1))):
                index = np.array(block)
                errors = [self._errors(split, index) for split in self.problem.splits]
                scores.append(self.problem.score(np.array(errors)))
        return np.concatenate(scores)

    def _errors(self, split: Split, subsets: Array) -> Array:
        if len(subsets) > 1:
            return subset_errors(split, self.width, subsets)
        # Elimination in step pays for many subsets; a lone one may be wide, and goes to LAPACK.
        return np.array([Regression(split, np.isin(np.arange(self.width), subsets)).error()])

    def after_moves(self, members: Array, columns: Array) -> Array:
        self._fits = self._fits or [Regression(split, members) for split in self.problem.splits]
        errors = [fit.moved_to(members).errors_after_moves() for fit in self._fits]
        return np.asarray(self.problem.score(np.array(errors))[columns])

    def on_each_fold(self, work: Callable[[Refit], T]) -> list[T]:
        splits = [*self.problem.splits, Split(self.problem.whole, self.problem.whole)]
        fits = (Regression(split, np.ones(self.width, bool)) for split in splits)
        return [work(partial(self._refit, fit)) for fit in fits]

    def _refit(self, fit: Regression, members: Array) -> tuple[Array, float]:
        error = fit.moved_to(members).error()
        return fit.weights()[members], float(self.problem.score(np.array([error])))


class EstimatorScorer:
    """The mean score of the folds. The subsets of one call are shared among `n_jobs` workers."""

    # An error in the target's own units may be of any size.
    unit = 0.0

    def __init__(self, model: Model, rows: Rows) -> None:
        self.model, self.rows, self.width = model, rows, rows.x.shape[1]
        self._known: dict[tuple[int, ...], float] = {}

    def of_subsets(self, subsets: Iterable[Sequence[int]]) -> Array:
        wanted = list(map(tuple, subsets))
        new = [subset for subset in wanted if subset not in self._known]
        parts = (self.rows._replace(x=self.rows.x[:, subset]) for subset in new)
        found = self._in_parallel(_fold_scores, ((self.model, rows) for rows in parts))
        for subset, scores in zip(new, found, strict=True):
            self._known[subset] = float(np.mean(_all_scored(scores)))
        return np.array([self._known[subset] for subset in wanted])

    def after_moves(self, members: Array, columns: Array) -> Array:
        moved = (members ^ (np.arange(self.width) == column) for column in columns)
        return self.of_subsets(np.flatnonzero(mask).tolist() for mask in moved)

    def on_each_fold(self, work: Callable[[Refit], T]) -> list[T]:
        rows = self.rows._replace(x=standardized(self.rows.x, self.rows.weights))
        splits = [*rows.splits, (np.arange(len(rows.y)), None)]
        return self._in_parallel(work, ([partial(_refit, self.model, rows, *s)] for s in splits))

    def losses_from_shuffles(self, repeats: int) -> Array:
        """How far each held-out score falls when a column is shuffled: `[shuffle, column]`."""
        jobs = ((self.model, self.rows, fold, repeats) for fold in range(len(self.rows.splits)))
        return np.concatenate(self._in_parallel(_losses_from_shuffles, jobs))

    def _in_parallel(self, work: Callable[..., T], jobs: Iterable[Sequence[Any]]) -> list[T]:
        parallel = sklearn("utils.parallel")
        with self.model.running(self.rows):
            calls = (parallel.delayed(work)(*job) for job in jobs)
            return list(parallel.Parallel(self.model.n_jobs)(calls))


def _part(rows: Rows, chosen: Array) -> tuple[Array, Array, Array | None]:
    return rows.x[chosen], rows.y[chosen], taken(rows.weights, chosen)


def _fold_scores(model: Model, rows: Rows) -> Array:
    parts = ((_part(rows, train), _part(rows, test)) for train, test in rows.splits)
    return np.array([model.score(model.fitted(*train), *test) for train, test in parts])


def _losses_from_shuffles(model: Model, rows: Rows, fold: int, repeats: int) -> Array:
    # In sorted rows, the shuffles are the same for any order of the input.
    keys = np.vstack([*([] if rows.weights is None else [rows.weights]), rows.x.T])
    classes = np.unique(rows.y, return_inverse=True)[1]
    train, test = (own[np.lexsort([*keys[:, own], classes[own]])] for own in rows.splits[fold])
    fitted, (x, y, weights) = model.fitted(*_part(rows, train)), _part(rows, test)
    whole, scores = model.score(fitted, x, y, weights), np.empty((repeats, x.shape[1]))
    random = np.random.default_rng([model.seed, fold])
    for repeat in range(repeats):
        # A heavy row stands for many, so its values must turn up as often.
        if weights is None:
            donors = random.permutation(len(x))
        else:
            donors = random.choice(len(x), len(x), p=weights / weights.sum())
        for column, values in enumerate(rows.x[test].T):
            x[:, column] = values[donors]
            scores[repeat, column] = model.score(fitted, x, y, weights)
            x[:, column] = values
    return np.asarray(_all_scored(np.array([whole])) - _all_scored(scores))


def _refit(
    model: Model, rows: Rows, train: Array, test: Array | None, members: Array
) -> tuple[Array, float]:
    rows = rows._replace(x=rows.x[:, members])
    fitted = model.fitted(*_part(rows, train))
    weights = importances(fitted, int(members.sum()), order=2)
    if test is None:
        return weights, np.nan
    return weights, float(_all_scored(np.array(model.score(fitted, *_part(rows, test)))))


def _all_scored(scores: Array) -> Array:
    if not np.isfinite(scores).all():
        raise FeatureError(
            "a fold has no score, as when it holds one class or one row; use fewer or other folds "
            f"with `cv=`, or another `scoring`, got {np.round(scores, 4).tolist()}"
        )
    return scores
