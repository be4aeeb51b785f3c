"""Measures of dependence in a contingency table."""

from __future__ import annotations

import numpy as np

from polars_fe.stats.base import Array
from polars_fe.stats.contingency import Table

# From this expected count, a cell's share of chance follows from its variance. Below it, this many
# terms hold all of the distribution.
_LARGE_CELL = 40
_TERMS = 112
_CELLS_AT_ONCE = 8192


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
    return p, np.where(p < 1e-280, far, np.log(p))


def information(table: Table) -> float:
    """Mutual information, in nats."""
    levels, labels = table.margins()
    rows = labels.sum()
    ratio = table.n * rows / (levels[table.level] * labels[table.label])
    return max(float((table.times[table.level] * table.n * np.log(ratio)).sum() / rows), 0.0)


def chance_information(table: Table) -> float:
    """The mean mutual information over all shuffles of the target."""
    levels, labels = table.margins()
    a, size_of = np.unique(levels[levels > 0], return_inverse=True)
    a_times = np.bincount(size_of, table.times[levels > 0])
    b, b_times = np.unique(labels[labels > 0], return_counts=True)
    rows = labels.sum()
    if a[-1] == rows or b[-1] == rows:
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
    """The mean of `n log(n / expected)` in cells with these margins, where n is hypergeometric."""
    n = np.maximum(a + b - rows, 0) + np.arange(_TERMS)
    # Each probability from the one before: factorials of millions of rows would lose digits.
    ratios = np.maximum(a - n, 0) * np.maximum(b - n, 0) / ((n + 1) * (rows - a - b + n + 1))
    weights = np.ones(n.shape)
    np.cumprod(ratios[:, :-1], axis=1, out=weights[:, 1:])
    gains: Array = (weights * n * np.log(np.maximum(n, 1) * rows / (a * b))).sum(1) / weights.sum(1)
    return gains
