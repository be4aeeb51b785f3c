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

    beats = partial(_beats, scorer)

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


def _beats(scorer: Scorer, score: float, other: float) -> bool:
    return first_best(np.array([other, score]), scorer.unit) == 1


class _Walk:
    """Scores the subsets that are one move away, and remembers the best of each size.

    A subset is the bits of an integer, since a search holds many thousands.
    """

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self.best: dict[int, Subset] = {}

    def columns(self, subset: int) -> list[int]:
        return [column for column in range(self.scorer.width) if subset >> column & 1]

    def note(self, subset: int, score: float) -> None:
        size = subset.bit_count()
        if size not in self.best or _beats(self.scorer, score, self.best[size].score):
            self.best[size] = Subset(self.columns(subset), score)

    def neighbours(self, subset: int) -> dict[int, float]:
        """Smaller ones first, so that they win ties; as do the earlier columns. None is empty."""
        members = np.isin(np.arange(self.scorer.width), inside := self.columns(subset))
        removable = inside[::-1] if len(inside) > 1 else []
        moves = [*removable, *np.flatnonzero(~members).tolist()]
        if not moves:
            return {}
        scores = self.scorer.after_moves(members, np.array(moves))
        subsets = [subset ^ 1 << column for column in moves]
        for alike in (slice(len(removable)), slice(len(removable), None)):
            if subsets[alike]:
                place = first_best(scores[alike], self.scorer.unit)
                self.note(subsets[alike][place], float(scores[alike][place]))
        return dict(zip(subsets, scores.tolist(), strict=True))

    def best_of(self, scores: dict[int, float]) -> int:
        values = np.fromiter(scores.values(), float, len(scores))
        return next(itertools.islice(scores, first_best(values, self.scorer.unit), None))


def best_first(scorer: Scorer, patience: int) -> dict[int, Subset]:
    """Expand the best subset that hasn't been yet, until `patience` in a row bring no gain."""
    walk, waiting, expanded = _Walk(scorer), {0: 0.0}, set()
    record, failures = None, 0
    while waiting and failures < patience:
        subset = walk.best_of(waiting)
        del waiting[subset]
        expanded.add(subset)
        waiting |= {s: score for s, score in walk.neighbours(subset).items() if s not in expanded}
        top = max(found.score for found in walk.best.values())
        gains = record is None or _beats(scorer, top, record)
        record, failures = (top, 0) if gains else (record, failures + 1)
    return walk.best


def hill_climb(scorer: Scorer, restarts: int, seed: int) -> dict[int, Subset]:
    """Take the best move while it gains: from no columns, then from `restarts` random subsets."""
    walk, visited, random = _Walk(scorer), set(), np.random.default_rng(seed)

    def climb(subset: int, score: float) -> None:
        # From a subset on an earlier climb, it would only go the same way.
        while subset not in visited and (around := walk.neighbours(subset)):
            visited.add(subset)
            step = walk.best_of(around)
            # A column goes unless the score misses it.
            sheds = step < subset and not _beats(scorer, score, around[step])
            if subset and not sheds and not _beats(scorer, around[step], score):
                return
            subset, score = step, around[step]

    climb(0, -np.inf)
    for _ in range(restarts):
        size = random.integers(1, scorer.width + 1)
        columns = sorted(random.choice(scorer.width, size, replace=False).tolist())
        start, score = sum(1 << column for column in columns), scorer.of_subsets([columns])[0]
        walk.note(start, float(score))
        climb(start, score)
    return walk.best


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
