"""Means and standard deviations that keep their digits, whatever the offset and the scale."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polars_fe.numerics import Array
from polars_fe.numerics.weights import or_one, weighed

# Up to this many classes, a product with indicators beats `bincount`.
_FEW_CLASSES = 8
# A spread below this share of the squares about the anchor has lost too many digits.
_LEAST_SHARE = 1e-3
# From this many rows, leaving out the subtraction of an anchor is worth a test.
_LONG_ROWS = 1 << 15
_BLAS_ROWS = 8192


class Spread(NamedTuple):
    """Each field is shaped `[group, column]`. `weight` is the number of values, if none has one.

    The mean is `anchor + offset`, with a data value as the anchor: so a large offset costs no
    digits, and a constant has a spread of exactly zero.
    """

    weight: Array
    anchor: Array
    offset: Array
    std: Array

    @property
    def mean(self) -> Array:
        mean: Array = self.anchor + self.offset
        return mean

    def merged(self, other: Spread) -> Spread:
        weight = self.weight + other.weight
        share = other.weight / or_one(weight)
        anchor = np.where(self.weight > 0, self.anchor, other.anchor)
        gap = np.where(other.weight > 0, (other.anchor - anchor) + (other.offset - self.offset), 0)
        within = np.hypot(self.std * np.sqrt(1 - share), other.std * np.sqrt(share))
        std = np.hypot(within, gap * np.sqrt(share * (1 - share)))
        return Spread(weight, anchor, self.offset + gap * share, std)

    def corrected(self, values: Array, times: Array) -> Spread | None:
        """One column with these values added, or taken out; None if digits would be lost."""
        values, times = values[times != 0], times[times != 0]
        weight, gaps = self.weight + times.sum(), (values - self.anchor.item()) - self.offset.item()
        unit = max(self.std.item(), np.abs(gaps).max(initial=0)) or 1.0
        gaps /= unit
        shift, before = row_products(times, gaps) / weight, self.weight * (self.std / unit) ** 2
        squares = before + row_products(times, gaps**2) - weight * shift**2
        if not (squares >= _LEAST_SHARE * (before + row_products(np.abs(times), gaps**2))).all():
            return None
        return Spread(
            weight, self.anchor, self.offset + shift * unit, np.sqrt(squares / weight) * unit
        )


def row_products(left: Array, right: Array) -> Array:
    """Dot products along the last axis, in pieces so short that BLAS starts no threads."""
    whole = left.shape[-1] // _BLAS_ROWS * _BLAS_ROWS
    total = np.vecdot(left[..., whole:], right[..., whole:])
    if whole:
        pieces = (x[..., :whole].reshape(*x.shape[:-1], -1, _BLAS_ROWS) for x in (left, right))
        total = total + np.vecdot(*pieces).sum(-1)
    return np.asarray(total)


class Adder:
    """Sums a matrix, which has a row for each column of the data, into `[class, column]`.

    With no `labels` there is one class. The label after the last class is left out.
    """

    def __init__(
        self, rows: int, labels: Array | None = None, classes: int = 1, weights: Array | None = None
    ) -> None:
        self._classes, self._labels, self._indicators = classes, labels, None
        self._weights = weights
        if labels is not None and classes <= _FEW_CLASSES:
            numbers = np.arange(classes, dtype=labels.dtype)[:, None]
            self._indicators = np.multiply(labels == numbers, 1.0 if weights is None else weights)
        elif labels is not None:
            self._labels = labels.astype(np.intp)
        if labels is None:
            self._sizes = np.array([[float(rows) if weights is None else weights.sum()]])
        else:
            self._sizes = self.sums(np.ones((1, rows)))

    @property
    def counts_row(self) -> Array | bool:
        return self._labels is None or self._labels < self._classes

    def sums(self, matrix: Array) -> Array:
        if self._labels is None and self._weights is not None:
            return row_products(matrix, self._weights)[None]
        if self._labels is None:
            return np.asarray(np.einsum("ij->i", matrix)[None])
        if self._indicators is not None:
            return np.asarray(np.dot(self._indicators, matrix.T))
        matrix = weighed(matrix, self._weights)
        return np.stack([np.bincount(self._labels, x, self._classes + 1)[:-1] for x in matrix], 1)

    def squares(self, matrix: Array) -> Array:
        if self._labels is None:
            return row_products(weighed(matrix, self._weights), matrix)[None]
        return self.sums(np.square(matrix))

    def usable(self, matrix: Array) -> tuple[Array, Array, Array]:
        """The matrix with zeros for values that aren't finite, and the others' weight and sum."""
        sums = self.sums(matrix)
        if math.isfinite(sums.sum()):
            return matrix, self._sizes, sums
        usable = np.isfinite(matrix)
        matrix = np.where(usable, matrix, 0.0)
        return matrix, self.sums(usable.astype(float)), self.sums(matrix)


class RunningSpread:
    """Sums and sums of squares about one anchor for each column, in a single pass."""

    def __init__(self, first: Array, classes: int) -> None:
        self._anchors = _anchors(first)
        self._is_anchored = bool(self._anchors.any())
        self._weight, self._sums, self._squares = np.zeros((3, classes, len(first)))
        self._vanished = np.zeros(len(first), bool)

    def add(self, matrix: Array, adder: Adder) -> None:
        if self._is_anchored:
            matrix = np.subtract(matrix, self._anchors[:, None], dtype=float)
        gaps, weight, sums = adder.usable(matrix.astype(float, copy=False))
        squares = adder.squares(gaps)
        self._weight += weight
        self._sums += sums
        self._squares += squares
        if squares.min() < 1e-280:
            tiny = squares.sum(0) < 1e-280
            self._vanished[tiny] |= gaps[tiny].any(1)

    def result(self, careful: Callable[[int], Spread]) -> Spread:
        """`careful` measures a column again, if its sums cancelled, overflowed or vanished."""
        count = or_one(self._weight)
        offset = self._sums / count
        within = np.maximum(self._squares - self._sums * offset, 0)
        anchor = self._anchors + np.zeros_like(offset)
        spread = Spread(self._weight, anchor, offset, np.sqrt(within / count))
        squares = self._squares.sum(0)
        is_sound = (within.sum(0) >= _LEAST_SHARE * squares) & (squares < np.inf) & ~self._vanished
        for column in np.flatnonzero(~is_sound).tolist():
            for field, values in zip(spread, careful(column), strict=True):
                field[:, column] = values
        return spread


def _anchors(matrix: Array) -> Array:
    """A typical value of each column; or zero, if the column is long and lies around it."""
    rows = matrix.shape[1]
    if not rows:
        return np.zeros(len(matrix))
    few = np.sort(matrix[:, :: max(rows // 5, 1)][:, :5].astype(float), axis=1)
    middle = few[np.arange(len(few)), (few == few).sum(1) // 2 % few.shape[1]]
    # Beyond this size, a subtraction could overflow and pass for a missing value.
    is_useful = np.abs(middle) < 1e290
    if rows >= _LONG_ROWS:
        is_useful &= ~(np.abs(middle) < 8 * (few[:, 3] - few[:, 1]))
    return np.where(is_useful, middle, 0.0)


def typical(values: Array) -> float:
    """A data value that is unlikely to be an outlier."""
    few = sorted(values[:: max(len(values) // 4, 1)].tolist())
    return float(few[len(few) // 2])


def spread_by_group(
    values: Array, group: Array, groups: int, weights: Array | None = None
) -> Spread:
    """The careful way, for one column of finite values: each group has an anchor and a unit."""
    n = np.bincount(group, weights, groups).astype(float)
    anchor = np.zeros(groups)
    anchor[group] = values
    gaps = values - anchor[group]
    # Work in units of each group's widest gap, so that squares neither overflow nor vanish.
    unit = np.full(groups, np.finfo(float).tiny)
    np.maximum.at(unit, group, np.abs(gaps))
    unit = np.ldexp(1.0, np.frexp(unit)[1] - 1)
    gaps /= unit[group]
    offset = np.bincount(group, weighed(gaps, weights), groups) / or_one(n)
    gaps -= offset[group]
    variance = np.bincount(group, weighed(gaps * gaps, weights), groups) / or_one(n)
    return Spread(n, anchor, offset * unit, np.sqrt(variance) * unit)
