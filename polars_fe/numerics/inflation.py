"""Variance inflation factors: the diagonal of the inverse of a correlation matrix."""

from __future__ import annotations

import numpy as np

from polars_fe.numerics import Array

# This many steps of a factorization are applied together, as one product of matrices.
_BLOCK = 256
# Updates keep the rounding errors of the largest factor, so they start anew after such a fall.
_LONGEST_FALL = 1000


def _cholesky(r: Array, rank: int, floor: float) -> tuple[Array, Array]:
    """The columns of which the earlier ones leave over `floor`, and their rows of the factor."""
    upper, basis = np.zeros((min(rank, len(r)), len(r))), list[int]()
    for start in range(0, len(r), _BLOCK):
        first, stop = len(basis), start + _BLOCK
        rest = r[start:stop, start:] - upper[:first, start:stop].T @ upper[:first, start:]
        for i in range(len(rest)):
            above = upper[first : len(basis), start + i : stop]
            row = rest[i, i:_BLOCK] - above[:, 0] @ above
            if row[0] > floor and len(basis) < rank:
                upper[len(basis), start + i : stop] = row / np.sqrt(row[0])
                basis.append(start + i)
        if stop < len(r) and (new := basis[first:]):
            rows, right = upper[first : len(basis)], rest[np.subtract(new, start), _BLOCK:]
            # SciPy's triangular solver has its own threads, which would fight with NumPy's.
            rows[:, stop:] = np.linalg.solve(rows[:, new].T, right)
    return np.array(basis, int), upper[: len(basis)]


def inflation_factors(r: Array, rank: int, floor: float) -> Array:
    """Infinite for a column of which the others leave under `floor`, and NaN where `r` is NaN."""
    from scipy.linalg.lapack import dtrtri

    factors = r.diagonal() * np.inf
    basis, upper = _cholesky(r, rank, floor)
    if len(basis):
        root = dtrtri(upper.take(basis, 1).T, lower=1, overwrite_c=1)[0].T
        own = np.einsum("ij,ij->i", root, root).clip(1)
        # A column outside the basis can stand in for each of those that it is made from.
        spares = np.setdiff1d(np.flatnonzero(factors > 0), basis)
        freed = ((root @ upper[:, spares]) ** 2).max(axis=1, initial=0) / own
        factors[basis] = np.where((freed > floor) | (own > 1 / floor), np.inf, own)
    return factors


class Elimination:
    """The `factors` of some `columns` among themselves, kept up as columns are dropped.

    It starts with those that the earlier ones don't explain. A dropped column's factor is zero.
    """

    def __init__(self, r: Array, rank: int, floor: float) -> None:
        self._r, self._rank, self._floor = r, rank, floor
        self._invert(np.arange(len(r)), r)

    def _invert(self, columns: Array, r: Array) -> None:
        from scipy.linalg.lapack import dpotri

        basis, upper = _cholesky(r, self._rank, self._floor)
        upper = upper.take(basis, 1)
        if len(basis):
            upper = dpotri(upper.T, lower=1, overwrite_c=1)[0].T
        self._start_block(columns[basis], upper)
        self._peak = self.factors.max(initial=0)

    def _start_block(self, columns: Array, inverse: Array) -> None:
        """Only the upper triangle of `inverse` is read. It lacks the `_updates` made since."""
        self.columns, self._inverse, self.factors = columns, inverse, inverse.diagonal().copy()
        self._updates, self._dropped = np.empty((_BLOCK, len(columns))), list[int]()

    def drop(self, place: int) -> None:
        """Drop `columns[place]`. The places of the others may change."""
        earlier = self._updates[: len(self._dropped)]
        row = np.append(self._inverse[:place, place], self._inverse[place, place:])
        row -= earlier[:, place] @ earlier
        self._updates[len(earlier)] = update = row / np.sqrt(self.factors[place])
        self._dropped.append(place)
        self.factors -= update**2
        self.factors[self._dropped] = 0
        is_stale = self._peak > _LONGEST_FALL * self.factors.max()
        if is_stale or len(self._dropped) == _BLOCK:
            left = np.delete(np.arange(len(self.columns)), self._dropped)
            columns = self.columns[left]
            if is_stale:
                self._invert(columns, self._r[np.ix_(columns, columns)])
            else:
                inverse, updates = self._inverse[np.ix_(left, left)], self._updates.take(left, 1)
                inverse -= updates.T @ updates
                self._start_block(columns, inverse)
