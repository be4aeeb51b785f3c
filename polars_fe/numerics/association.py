"""Measures of dependence in a contingency table."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from polars_fe.numerics import Array, woe
from polars_fe.numerics.ties import rounded
from polars_fe.numerics.weights import or_one

# From this expected count, a cell's share of chance follows from its variance. Below it, this many
# terms hold all of the distribution.
_LARGE_CELL = 40
_TERMS = 112
_CELLS_AT_ONCE = 8192
_LEAST_P = 1e-280
# Fractional weights of categories that agree in this many bits share one calculation of chance.
_SIZE_BITS = 12
# Beyond this spread, a count follows the normal law, and these points of it stand for all.
_NORMAL_SPREAD, _NORMAL_POINTS = 4096, np.linspace(-8, 8, 65)


class Table(NamedTuple):
    """The cells that aren't empty: their level of the feature, of the target, and their count.

    Each level stands for `times[level]` categories that have the same counts.
    """

    level: Array
    label: Array
    n: Array
    times: Array

    @classmethod
    def of_cells(cls, level: Array, label: Array, n: Array) -> Table:
        return cls(level, label, n.astype(float), np.ones(int(level.max(initial=0)) + 1, int))

    @classmethod
    def of(cls, dense: Array) -> Table:
        level, label = np.nonzero(dense)
        return cls.of_cells(level, label, dense[level, label])

    def margins(self) -> tuple[Array, Array]:
        """The rows of one category of each level, and of each label."""
        rows = self.n * self.times[self.level]
        return np.bincount(self.level, self.n), np.bincount(self.label, rows)


def independence_test(table: Table) -> tuple[float, int, float]:
    """Pearson's statistic, its degrees of freedom, and the smallest expected count."""
    levels, labels = table.margins()
    rows = labels.sum()
    expected = levels[table.level] * labels[table.label] / rows
    # An empty cell adds its expected count.
    empty = levels * (rows - np.bincount(table.level, labels[table.label])) / rows
    terms = np.bincount(table.level, (table.n - expected) ** 2 / expected) + empty
    dof = (table.times[levels > 0].sum() - 1) * (np.count_nonzero(labels) - 1)
    least = levels[levels > 0].min() * labels[labels > 0].min() / rows
    return (terms * table.times).sum(), dof, least


def chi2_tail(statistic: Array, dof: Array) -> tuple[Array, Array]:
    """The p-values, and their logarithms, which stay apart where the p-values underflow."""
    from scipy import special

    a, x = dof / 2, statistic / 2
    p = np.where(dof > 0, special.gammaincc(a, x), np.where(np.isnan(x), np.nan, 1.0))
    # The continued fraction of the incomplete gamma function converges fast this far out.
    fraction = np.zeros(len(x))
    for i in range(20, 0, -1):
        fraction = i * (a - i) / (x + 2 * i + 1 - a + fraction)
    far = a * np.log(x) - x - special.gammaln(a) - np.log(x + 1 - a + fraction)
    return p, np.where(p < _LEAST_P, far, np.log(np.maximum(p, _LEAST_P)))


def equally_significant(statistic: Array, dof: Array, common_dof: Array) -> Array:
    """The chi-squared statistics that would have the same p-values at `common_dof`."""
    from scipy import special

    p, log_p = chi2_tail(statistic, dof)
    found = special.chdtri(common_dof, np.maximum(p, _LEAST_P))
    if (far := p < _LEAST_P).any():
        # Newton's method. Out here, the slope of the tail's logarithm is that of the density's.
        for _ in range(8):
            slope = 0.5 - (common_dof / 2 - 1) / found
            found = np.where(far, found + (chi2_tail(found, common_dof)[1] - log_p) / slope, found)
    return np.where((dof == common_dof) | (dof == 0), statistic, found)


def information(table: Table) -> float:
    """Mutual information, in nats."""
    levels, labels = table.margins()
    rows = labels.sum()
    ratio = table.n * rows / (levels[table.level] * labels[table.label])
    return max(float((table.times[table.level] * table.n * np.log(ratio)).sum() / rows), 0.0)


def chance_information(table: Table) -> float:
    """The mean mutual information over all shuffles of the target."""
    _, labels = table.margins()
    a, a_times = _category_sizes(table)
    b, b_times = np.unique(labels[labels > 0], return_counts=True)
    rows = labels.sum()
    if a_times.sum() == 1 or b_times.sum() == 1:
        return 0.0
    times = np.outer(a_times, b_times).ravel()
    a, b = np.repeat(a, len(b)), np.tile(b, len(a))
    mean = a * b / rows
    gains = (1 - a / rows) * (1 - b / rows) * rows / (rows - 1) / 2
    small = np.flatnonzero(mean < _LARGE_CELL)
    for start in range(0, len(small), _CELLS_AT_ONCE):
        cells = small[start : start + _CELLS_AT_ONCE]
        gains[cells] = _mean_gain(a[cells, None], b[cells, None], rows)
    return float(gains @ times / rows)


def _mean_gain(a: Array, b: Array, rows: float) -> Array:
    """The mean of `n log(n / expected)` in cells with these margins."""
    n, chances = _shuffled_counts(a, b, rows, _TERMS)
    gains: Array = (chances * n * np.log(or_one(n) * rows / (a * b))).sum(1)
    return gains


def chance_information_value(table: Table, smooth: float) -> float:
    """The mean information value over all shuffles of the target, whose label 1 is positive.

    With no smoothing that is infinite, so each category is then averaged over the shuffles that
    give it both classes.
    """
    sizes, times = _category_sizes(table)
    rows, positives = float(sizes @ times), table.margins()[1][1]
    share = positives / rows
    spreads = np.sqrt(sizes * share * (1 - share) * (1 - sizes / rows))
    widths = 2 ** np.ceil(np.log2(16 * spreads.clip(max=_NORMAL_SPREAD) + 32)).astype(int)
    widths[spreads > _NORMAL_SPREAD] = 0
    outcomes = []
    for width in np.unique(widths):
        a = sizes[widths == width, None]
        if width:
            n, chances = _shuffled_counts(a, positives, rows, width)
        else:
            n = a * share + spreads[widths == 0, None] * _NORMAL_POINTS
            chances = np.tile(np.exp(-(_NORMAL_POINTS**2) / 2), (len(a), 1))
            chances /= chances.sum(1, keepdims=True)
        if not smooth:
            chances *= (n > 0) & (n < a)
            chances /= chances.sum(1, keepdims=True)
        weights = chances * times[widths == width, None]
        outcomes.append(np.array([n, np.maximum(a - n, 0), weights])[:, chances > 1e-18])
    # Each outcome of a category counts as a category, as many times as it is expected.
    hits, misses, weights = np.concatenate(outcomes, axis=1)
    return woe.information_value(hits, misses, smooth, weights)


def _category_sizes(table: Table) -> tuple[Array, Array]:
    """The distinct numbers of rows in a category, and how many categories have each."""
    levels, _ = table.margins()
    sizes, times = levels[levels > 0], table.times[levels > 0]
    _, size_of = np.unique(
        np.where(sizes % 1, rounded(sizes, _SIZE_BITS), sizes), return_inverse=True
    )
    alike = np.bincount(size_of, times)
    return np.bincount(size_of, sizes * times) / alike, alike


def _shuffled_counts(a: Array, b: Array, weight: float, terms: int) -> tuple[Array, Array]:
    """The likeliest counts of cells with these margins, and their hypergeometric probabilities.

    A fractional `a` is drawn as the nearest whole number of rows, of equal weight.
    """
    draws = np.maximum(np.rint(a), 1)
    unit = a / draws
    a, b, rows = draws, b / unit, weight / unit
    least = np.maximum(np.floor(a + b - rows + 1e-9), 0)
    n = np.maximum(least, np.floor(a * b / rows) - terms // 2) + np.arange(terms)
    # Each probability from the one before: factorials of millions of rows would lose digits.
    ratios = np.maximum(a - n, 0) * np.maximum(b - n, 0) / ((n + 1) * (rows - a - b + n + 1))
    weights = np.ones(n.shape)
    np.cumprod(ratios[:, :-1], axis=1, out=weights[:, 1:])
    return n * unit, weights / weights.sum(1, keepdims=True)
