"""The skewness of the finite values of a column."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polars_fe.numerics import Array
from polars_fe.stats.base import Batch, Statistic, finite, floats


class Shape(NamedTuple):
    """The mean, and sums of squares and cubes about it, in a `unit` that keeps them finite."""

    n: int = 0
    unit: float = 0.0
    mean: float = 0.0
    squares: float = 0.0
    cubes: float = 0.0

    @classmethod
    def of(cls, values: Array) -> Shape:
        if not (largest := np.abs(values).max(initial=0)):
            return cls(len(values))
        # A power of two, by which division is exact.
        unit = float(np.ldexp(0.5, np.frexp(largest)[1]))
        first = values[0] / unit
        gaps = values / unit - first
        gaps -= (shift := gaps.mean())
        squares = gaps * gaps
        return cls(len(values), unit, first + shift, squares.sum(), (squares * gaps).sum())

    def _in(self, unit: float) -> Shape:
        ratio = self.unit / unit if unit else 1.0
        return Shape(
            self.n, unit, self.mean * ratio, self.squares * ratio**2, self.cubes * ratio**3
        )

    def merged(self, other: Shape) -> Shape:
        if not (self.n and other.n):
            return self if self.n else other
        unit = max(self.unit, other.unit)
        a, b, n = self._in(unit), other._in(unit), self.n + other.n
        gap, pairs = b.mean - a.mean, a.n * b.n / n
        cubes = a.cubes + b.cubes + gap**3 * pairs * (a.n - b.n) / n
        cubes += 3 * gap * (a.n * b.squares - b.n * a.squares) / n
        return Shape(n, unit, a.mean + gap * b.n / n, a.squares + b.squares + gap**2 * pairs, cubes)

    @property
    def skew(self) -> float | None:
        return float(self.n**0.5 * self.cubes / self.squares**1.5) if self.squares else None


@dataclass(frozen=True)
class Skew(Statistic[Shape]):
    label = "skewness"
    splits = True

    def summarize(self, batch: Batch) -> Shape:
        return Shape.of(finite(floats(batch.values[0])))

    def merge(self, left: Shape, right: Shape) -> Shape:
        return left.merged(right)
