"""Least squares on a changing set of columns, from cross-products alone."""

from __future__ import annotations

import functools
import importlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from polars_fe.numerics import Array

# A column adds nothing if the others leave less than this share of its variance.
ALIASED = 1e-10
# Scores and weights this close are tied, so that rounding never decides.
TIED = 1e-10
# Matrices of these widths are large enough for BLAS to start threads, and too small to gain.
_SERIAL_WIDTHS = range(64, 1000)
_BLAS_LOCK = threading.RLock()


class Split(NamedTuple):
    """Mean products of the features and then the targets, all about the training means."""

    train: Array
    test: Array


class Problem(NamedTuple):
    """The features are standardized and in name order. `splits` has one entry per fold.

    The targets are divided by `unit`, so that their squares neither overflow nor vanish.
    """

    features: int
    whole: Array
    splits: list[Split]
    unit: float

    def score(self, errors: Array) -> Array:
        """Cross-validated R², from squared errors that have the folds on their first axis."""
        return np.asarray(1 - errors.mean(axis=0) / self.whole.diagonal()[self.features :].sum())


@functools.cache
def _thread_pools() -> Any:
    try:
        return importlib.import_module("threadpoolctl").ThreadpoolController()
    except ImportError:
        return None


@contextmanager
def serial_blas(width: int) -> Iterator[None]:
    """Keep BLAS on one thread for a search, if threadpoolctl is installed.

    On a busy machine, its threads spend thousands of small solves waiting for each other.
    """
    if width not in _SERIAL_WIDTHS or _thread_pools() is None:
        yield
        return
    # The setting belongs to the process, so overlapping searches would restore the wrong one.
    with _BLAS_LOCK, _thread_pools().limit(limits=1, user_api="blas"):
        yield


def first_best(scores: Array, unit: float = 1.0) -> int:
    """Rounding errors are relative to the best score, or to `unit` if that is larger."""
    best = scores.max()
    return int(np.argmax(scores >= best - TIED * max(unit, abs(best))))


def last_best(scores: Array, unit: float = 1.0) -> int:
    return len(scores) - 1 - first_best(scores[::-1], unit)


class Regression:
    """One split's fit on the `members`, where moving a column in or out costs O(columns²).

    `train` is swept on the `basis`: the members, less those that add nothing to the others. Each
    of its columns then describes a combination of the features: a residual on the basis, or for
    a basis column the direction that frees it. `test` has those combinations' held-out products.
    """

    def __init__(self, split: Split, members: Array) -> None:
        self.split, self.members = split, members.copy()
        self.width = len(members)
        self.variances = split.train.diagonal()[: self.width]
        self.floors = np.where(self.variances > 0, ALIASED * self.variances, np.inf)
        self.basis = self._independent()
        self._rebuild()

    def _independent(self) -> Array:
        """A Cholesky factorization that skips each member that the earlier ones explain."""
        basis, index = np.zeros(self.width, bool), np.flatnonzero(self.members)
        gram = self.split.train[np.ix_(index, index)]
        factor = np.zeros_like(gram)
        for i, column in enumerate(index):
            rest = gram[i, i:] - factor[:i, i] @ factor[:i, i:]
            if rest[0] > self.floors[column]:
                factor[i, i:], basis[column] = rest / np.sqrt(rest[0]), True
        return basis

    def _rebuild(self) -> None:
        gram, test = self.split
        self.train, self.test, self.peak = gram.copy(), test.copy(), 1.0
        index = np.flatnonzero(self.basis)
        if not len(index):
            return
        sides = gram[index]
        sides[:, index] = -np.eye(len(index))
        swept = np.linalg.solve(gram[np.ix_(index, index)], sides)
        self.train -= gram[:, index] @ swept
        self.train[index], self.train[:, index] = swept, swept.T
        combinations = np.eye(len(gram))
        combinations[index] = -swept
        self.test = combinations.T @ test @ combinations
        self.peak = self._inflation()

    def _inflation(self) -> float:
        factors = -self.train.diagonal()[: self.width] * self.variances
        return float(factors[self.basis].max(initial=1.0))

    def _sweep(self, column: int) -> None:
        pivot, row = self.train[column, column], self.train[column].copy()
        ratios, sign = row / pivot, -1.0 if self.basis[column] else 1.0
        self.train -= row[:, None] * ratios
        self.train[column] = self.train[:, column] = sign * ratios
        self.train[column, column] = -1 / pivot
        own, shared = self.test[column, column], self.test[column].copy()
        half = shared - own / 2 * ratios
        self.test -= np.array([half, ratios]).T @ np.array([ratios, half])
        self.test[column] = self.test[:, column] = sign * (shared - own * ratios) / pivot
        self.test[column, column] = own / pivot**2
        self.basis[column] = not self.basis[column]

    def _spares(self) -> Array:
        return np.flatnonzero(self.members & ~self.basis & (self.variances > 0))

    def _stand_ins(self, columns: Array) -> Array:
        """For each basis column, the spare member that would take its place, or else itself."""
        spares = self._spares()
        if not len(spares):
            return columns
        freed = self.train[np.ix_(columns, spares)] ** 2 / -self.train[columns, columns][:, None]
        able = freed > self.floors[spares]
        return np.where(able.any(axis=1), spares[able.argmax(axis=1)], columns)

    def move(self, column: int) -> None:
        """Take a member out, or bring another column in."""
        if self.basis[column]:
            (stand_in,) = self._stand_ins(np.array([column]))
            self._sweep(column)
            if stand_in != column:
                self._sweep(stand_in)
        elif not self.members[column] and self.train[column, column] > self.floors[column]:
            self._sweep(column)
        self.members[column] = not self.members[column]
        # Updates keep the rounding errors of the most collinear set that they went through.
        inflation = self._inflation()
        self.peak = max(self.peak, inflation)
        if self.peak > 100 * inflation:
            self._rebuild()

    def moved_to(self, members: Array) -> Regression:
        for column in np.flatnonzero(members != self.members):
            self.move(int(column))
        return self

    def error(self) -> float:
        """The held-out mean squared error, summed over the targets."""
        return float(self.test.diagonal()[self.width :].sum())

    def errors_after_moves(self) -> Array:
        """What `error` would be after moving each column."""
        adds = ~self.members & (self.train.diagonal()[: self.width] > self.floors)
        columns = np.flatnonzero(adds | self.basis)
        along = columns.copy()
        along[self.basis[columns]] = self._stand_ins(np.flatnonzero(self.basis))
        steps = self.train[columns, self.width :] / self.train[columns, along][:, None]
        change = steps * (
            steps * self.test[along, along][:, None] - 2 * self.test[along, self.width :]
        )
        errors = np.full(self.width, self.error())
        errors[columns] += change.sum(axis=1)
        return errors

    def weights(self) -> Array:
        """The size of each coefficient, in the smallest solution if there are many."""
        solved = np.where(self.basis[:, None], self.train[: self.width, self.width :], 0.0)
        spares = self._spares()
        if len(spares):
            null = np.where(self.basis[:, None], self.train[: self.width, spares], 0.0)
            null[spares, np.arange(len(spares))] = -1.0
            solved -= null @ np.linalg.solve(null.T @ null, null.T @ solved)
        return np.asarray(np.linalg.norm(solved, axis=1))


def subset_errors(split: Split, features: int, subsets: Array) -> Array:
    """The held-out error of each row of column numbers, by elimination on all of them at once."""
    count, size = subsets.shape
    targets = np.arange(features, len(split.train))
    index = np.vstack([subsets.T, np.broadcast_to(targets[:, None], (len(targets), count))])
    cells = index[:, None] * len(split.train) + index
    rows, test = split.train.take(cells[:size]), split.test.take(cells)
    floors = ALIASED * split.train.diagonal()[subsets.T]
    for i in range(size):
        pivot, row = rows[i, i], rows[i, i + 1 :].copy()
        rows[i, i + 1 :] /= np.where(pivot > floors[i], pivot, np.inf)
        for j in range(i + 1, size):
            rows[j, j:] -= row[j - i - 1] * rows[i, j:]
    solved = rows[:, size:]
    for i in range(size - 1, 0, -1):
        solved[:i] -= rows[:i, i, None] * solved[i]
    gaps = np.einsum("ijn,jtn->itn", test[:size, :size], solved) - 2 * test[:size, size:]
    return np.asarray(np.einsum("ttn->n", test[size:, size:]) + (solved * gaps).sum(axis=(0, 1)))
