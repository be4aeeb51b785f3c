"""Signs, in a sample of a column, of a stand-in for "missing", an identifier or a leak."""

from __future__ import annotations

import math
import re

import numpy as np
import polars as pl

from polars_fe.numerics import Array

_NINES = [10.0**digits - 1 for digits in range(2, 10)]
_LOW_CODES = {0.0, -1.0, -9.0, *(-nines for nines in _NINES)}
_HIGH_CODES = {*_NINES, 99.9, 999.9, 9999.9}
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|uuid|row_?n\w*))$|[a-z]I[dD]$|^$|^Unnamed: 0$")
# Fewer rows than this tell too little.
LEAST_ROWS = 20
_BINS = 10


def sentinels(ordered: Array) -> list[float]:
    """Values like -999 at either end of sorted finite numbers, far from all the others."""
    found = []
    for sign, codes in ((1, _LOW_CODES), (-1, _HIGH_CODES)):
        if not len(ordered) or (end := ordered[::sign][0]) not in codes:
            continue
        rest = ordered[ordered != end][::sign]
        if len(rest) < 4:
            continue
        times, gap = len(ordered) - len(rest), abs(rest[0] - end)
        spread = abs(rest[len(rest) * 3 // 4] - rest[len(rest) // 4])
        is_varied = np.count_nonzero(np.diff(rest)) >= 10
        if abs(end) >= 99:
            # In a long tail, the largest value is far from the next by itself.
            is_apart = gap > abs(rest[-1] - rest[0]) or (times > 1 and gap > 3 * spread > 0)
        else:
            is_only_negative = end < 0 <= rest[0]
            # Where zeros are the rule, as with the area of a pool, they are real.
            is_far = gap > spread and times < len(rest)
            is_apart = is_varied and times > 1 and (is_only_negative or is_far)
        if is_apart:
            found.append(float(end))
    return found


def counts_rows(name: str, ordered: Array) -> bool:
    """Whether sorted whole numbers that all differ are labels: measurements would have ties."""
    n = len(ordered)
    room = 2 * (ordered[n * 3 // 4] - ordered[n // 4]) + 1
    are_years = ordered[0] >= 1500 and ordered[-1] <= 2100
    return bool(_ID_NAME.search(name)) or (n * (n - 1) / 2 / room > 7 and not are_years)


def is_beyond_chance(score: float, chance: float, rows: int) -> bool:
    """Twice the rows times the information is about chi-squared; this asks for p < 0.001."""
    return 2 * rows * score > 3.5 * math.sqrt(4 * rows * max(chance, 0)) + 5


def has_trend(x: Array, y: Array) -> bool:
    """Whether ranks correlate beyond chance, which shows in fewer rows than bins need."""
    usable = np.isfinite(x)
    return abs(_rank_correlation(x[usable], y[usable])) * math.sqrt(usable.sum()) > 3.3


def tail_carries_target(x: Array, y: Array) -> bool:
    """Whether the target follows the numbers more closely than it follows their ranks."""
    usable = np.isfinite(x)
    a, b = pl.Series(x[usable]), pl.Series(y[usable])
    plain, ranked = pl.select(plain=pl.corr(a, b), ranked=pl.corr(a.rank(), b)).row(0)
    return bool(abs(plain or 0) > abs(ranked or 0) + 0.01)


def _rank_correlation(x: Array, y: Array) -> float:
    return pl.select(pl.corr(pl.Series(x), pl.Series(y), method="spearman")).item() or 0.0


def follows_target(x: Array, y: Array, *, has_two_classes: bool) -> bool:
    """Whether numbers put the rows in nearly the target's order, which bins may be too wide for."""
    usable = np.isfinite(x)
    if usable.sum() < max(LEAST_ROWS, len(x) / 2):
        return False
    x, y = x[usable], y[usable]
    if not has_two_classes:
        return abs(_rank_correlation(x, y)) > 0.99
    positives, negatives = np.count_nonzero(y), np.count_nonzero(y == 0)
    if min(positives, negatives) < 5:
        return False
    auc = (pl.Series(x).rank().to_numpy()[y == 1].mean() - (positives + 1) / 2) / negatives
    return bool(abs(auc - 0.5) > 0.495)


def is_filled_by_outcome(is_present: Array, classes: Array) -> bool:
    """Whether it has values for only one class, far more often than chance would allow."""
    seen = classes[is_present]
    if not len(seen) or (seen != seen[0]).any():
        return False
    return bool(np.mean(classes == seen[0]) ** len(seen) < 1e-12)


def bends(x: Array, ordered: Array, y: Array, classes: int | None) -> bool:
    """Whether the target's mean, in quantile bins, strays from a line by more than chance."""
    usable = np.isfinite(x)
    x, y = x[usable], y[usable]
    if len(x) < 5 * LEAST_ROWS or x.min() == x.max():
        return False
    edges = np.unique(ordered[np.arange(1, _BINS) * len(ordered) // _BINS])
    bins = edges.searchsorted(x) + edges.searchsorted(x, "right") * (len(edges) < _BINS - 1)
    sizes = np.bincount(bins)
    if (freedom := np.count_nonzero(sizes) - 2) < 1:
        return False
    x = x / np.abs(x).max()
    x -= x.mean()
    targets = [y]
    if classes:
        commonest = np.argsort(-np.bincount(y.astype(int)), kind="stable")[:-1][:5]
        targets = [y == label for label in commonest]
    for own in targets:
        rest = own - own.mean()
        rest -= x * (x @ rest) / (x @ x)
        between = (np.bincount(bins, rest) ** 2 / np.maximum(sizes, 1)).sum()
        if between * len(x) > (freedom + 3 * math.sqrt(2 * freedom) + 2) * (rest @ rest):
            return True
    return False
