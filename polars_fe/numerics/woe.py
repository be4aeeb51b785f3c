"""Weight of evidence and information value, from counts of positives and negatives."""

from collections.abc import Callable

import numpy as np

from polars_fe.numerics import Array


def evidence(
    positives: Array,
    negatives: Array,
    smooth: float,
    total: Callable[[Array], Array] = np.sum,
) -> tuple[Array, Array]:
    """Each category's weight of evidence, and its part of the information value.

    Every category with rows gains `smooth` rows of the rarer class, and as many of the other as
    keep the base rate, so smoothing only draws a weight towards 0. `total` sums over the categories
    that are compared. A category with no rows weighs 0, and so do all if a class is absent.
    """
    has_rows = positives + negatives > 0
    rarer = np.minimum(total(positives), total(negatives))

    def shares(counts: Array) -> Array:
        smoothed = counts + float(smooth) * has_rows * (total(counts) / rarer)
        return np.asarray(smoothed / total(smoothed))

    with np.errstate(all="ignore"):
        good, bad = shares(positives), shares(negatives)
        woe = np.where(has_rows & (rarer > 0), np.log(good / bad), 0.0)
        return woe, np.where(woe == 0, 0.0, (good - bad) * woe)


def information_value(
    positives: Array, negatives: Array, smooth: float, times: Array | None = None
) -> float:
    """The sum over categories, of which `times[i]` have the counts at `i`."""
    repeats = np.ones(len(positives)) if times is None else times
    return float(repeats @ evidence(positives, negatives, smooth, repeats.dot)[1])
