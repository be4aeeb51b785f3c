"""The wrappers' searches over subsets of columns. A `Scorer` hides the model from them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from polars_fe.numerics import Array
from polars_fe.numerics.least_squares import first_best, last_best

T = TypeVar("T")
# Fits a mask of columns on one fold. It returns their importances, and the held-out score.
Refit: TypeAlias = Callable[[Array], tuple[Array, float]]


class Scorer(Protocol):
    """Cross-validates a model on subsets of `width` columns. Higher scores are better."""

    width: int
    # The size that rounding errors are relative to, even in a score near zero.
    unit: float

    def of_subsets(self, subsets: Iterable[Sequence[int]]) -> Array:
        """The score of each subset, given as rising column numbers."""

    def after_moves(self, members: Array, columns: Array) -> Array:
        """The score of the mask `members` with each of `columns`, in turn, moved in or out."""

    def on_each_fold(self, work: Callable[[Refit], T]) -> list[T]:
        """The results of `work` on each fold, and last on all rows, where no score is held out."""


class Subset(NamedTuple):
    """Column numbers, and their cross-validated score."""

    columns: Sequence[int]
    score: float


def sequential(scorer: Scorer, sizes: range, *, forward: bool, floating: bool) -> dict[int, Subset]:
    """The best subset met at each size, on the way from none or all columns through `sizes`."""
    members = np.full(scorer.width, not forward)
    best = {} if forward else exhaustive(scorer, range(scorer.width, scorer.width + 1))

    def best_move(adding: bool, barred: int = -1) -> tuple[int, float]:
        allowed = np.flatnonzero((members != adding) & (np.arange(len(members)) != barred))
        scores = scorer.after_moves(members, allowed)
        place = (first_best if adding else last_best)(scores, scorer.unit)
        return int(allowed[place]), float(scores[place])

    def beats(score: float, other: float) -> bool:
        return first_best(np.array([other, score]), scorer.unit) == 1

    def make(column: int, score: float) -> None:
        members[column] = not members[column]
        size = int(members.sum())
        if size not in best or beats(score, best[size].score):
            best[size] = Subset(np.flatnonzero(members).tolist(), score)

    while members.sum() != sizes[-1 if forward else 0]:
        moved, score = best_move(forward)
        make(moved, score)
        # An earlier move is undone if that beats both this subset and the best of its new size.
        while floating and (members == forward).sum() > 2:
            column, undone = best_move(not forward, moved)
            size = int(members.sum()) + (-1 if forward else 1)
            if not beats(undone, max(score, best[size].score)):
                break
            make(column, score := undone)
    return best


def exhaustive(scorer: Scorer, sizes: range) -> dict[int, Subset]:
    """The best of all subsets of each size."""
    best = {}
    for size in sizes:
        subsets = partial(itertools.combinations, range(scorer.width), size)
        place = first_best(scores := scorer.of_subsets(subsets()), scorer.unit)
        best[size] = Subset(next(itertools.islice(subsets(), place, None)), float(scores[place]))
    return best


def elimination(scorer: Scorer, sizes: range) -> dict[int, Subset]:
    """Drop the least important column again and again, down to the first of `sizes`.

    Each fold eliminates on its own training rows, so its held-out rows judge the procedure.
    """
    *folds, final = scorer.on_each_fold(partial(_shrinking, width=scorer.width, stop=sizes[0]))
    scores = np.mean([[subset.score for subset in fold] for fold in folds], axis=0)
    return {
        len(columns): Subset(columns, float(score))
        for (columns, _), score in zip(final, scores, strict=True)
    }


def _shrinking(refit: Refit, width: int, stop: int) -> list[Subset]:
    members, path = np.ones(width, bool), []
    for _ in range(width - stop + 1):
        weights, score = refit(members)
        columns = np.flatnonzero(members)
        path.append(Subset(columns.tolist(), score))
        members[columns[last_best(-weights / (weights.max() or 1.0))]] = False
    return path
