"""The wrappers' searches over subsets of columns, by least squares on cross-products."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from polars_fe.selection.least_squares import (
    TIED,
    Problem,
    Regression,
    Split,
    first_best,
    last_best,
    subset_errors,
)
from polars_fe.stats.base import Array

# Subsets are solved in blocks that stay in the processor's cache.
_BLOCK_CELLS = 400_000


class Subset(NamedTuple):
    """Column numbers, and their cross-validated score."""

    columns: Sequence[int]
    score: float


def sequential(problem: Problem, stop: int, *, forward: bool, floating: bool) -> dict[int, Subset]:
    """The best subset met at each size, on the way from none or all of the columns to `stop`."""
    fits = [Regression(split, np.full(problem.features, not forward)) for split in problem.splits]
    members = fits[0].members
    best: dict[int, Subset] = {}

    def best_move(adding: bool, barred: int = -1) -> tuple[int, float]:
        scores = problem.score(np.array([fit.errors_after_moves() for fit in fits]))
        allowed = np.flatnonzero((members != adding) & (np.arange(len(members)) != barred))
        column = int(allowed[(first_best if adding else last_best)(scores[allowed])])
        return column, float(scores[column])

    def make(column: int, score: float) -> None:
        for fit in fits:
            fit.move(column)
        size = int(members.sum())
        if size not in best or score > best[size].score + TIED:
            best[size] = Subset(np.flatnonzero(members).tolist(), score)

    if not forward:
        score = float(problem.score(np.array([fit.error() for fit in fits])))
        best[problem.features] = Subset(range(problem.features), score)
    while members.sum() != stop:
        moved, score = best_move(forward)
        make(moved, score)
        # An earlier move is undone if that beats both this subset and the best of its new size.
        while floating and (members == forward).sum() > 2:
            column, undone = best_move(not forward, moved)
            size = int(members.sum()) + (-1 if forward else 1)
            if not undone > max(score, best[size].score) + TIED * max(1.0, abs(score)):
                break
            make(column, score := undone)
    return best


def exhaustive(problem: Problem, sizes: range) -> dict[int, Subset]:
    """The best of all subsets of each size."""
    best = {}
    for size in sizes:
        width = size + len(problem.whole) - problem.features
        subsets, scores = itertools.combinations(range(problem.features), size), []
        while block := list(itertools.islice(subsets, max(_BLOCK_CELLS // width**2, 1))):
            index = np.array(block)
            errors = [subset_errors(split, problem.features, index) for split in problem.splits]
            scores.append(problem.score(np.array(errors)))
        place = first_best(every := np.concatenate(scores))
        subsets = itertools.combinations(range(problem.features), size)
        best[size] = Subset(next(itertools.islice(subsets, place, None)), float(every[place]))
    return best


def elimination(problem: Problem, stop: int) -> dict[int, Subset]:
    """Drop the smallest coefficient again and again, down to `stop` columns.

    Each fold eliminates on its own training rows, so its held-out rows judge the procedure.
    """
    errors = [
        [fit.error() for fit in _shrinking(s, problem.features, stop)] for s in problem.splits
    ]
    fits = _shrinking(Split(problem.whole, problem.whole), problem.features, stop)
    return {
        int(fit.members.sum()): Subset(np.flatnonzero(fit.members).tolist(), float(score))
        for fit, score in zip(fits, problem.score(np.array(errors)), strict=True)
    }


def _shrinking(split: Split, features: int, stop: int) -> Iterator[Regression]:
    fit = Regression(split, np.ones(features, bool))
    yield fit
    for _ in range(features - stop):
        members: Array = np.flatnonzero(fit.members)
        weights = fit.weights()[members]
        fit.move(int(members[last_best(-weights / (weights.max() or 1.0))]))
        yield fit
