"""Weight of evidence and information value, from counts of positives and negatives."""

import numpy as np

from polars_fe.stats.base import Array


def evidence(
    positives: Array, negatives: Array, smooth: float, totals: Array | None = None
) -> tuple[Array, Array]:
    """Each category's weight of evidence, and its part of the information value.

    `smooth` is added to both counts of every category that has rows, and one with none weighs 0.
    `totals` are the sums of `smoothed` over all categories, if these aren't just all of them.
    """
    counts = smoothed(positives, negatives, smooth)
    if totals is None:
        totals = counts.sum(axis=0)
    with np.errstate(all="ignore"):
        shares = counts / totals
        gap = shares[..., 0] - shares[..., 1]
        woe = np.where(positives + negatives > 0, np.log(shares[..., 0] / shares[..., 1]), 0.0)
        return woe, np.where(woe == 0, 0.0, gap * woe)


def smoothed(positives: Array, negatives: Array, smooth: float) -> Array:
    """The counts that shares are taken of, as a pair on a new last axis."""
    added = float(smooth) * (positives + negatives > 0)
    return np.stack([positives + added, negatives + added], axis=-1)


def information_value(
    positives: Array, negatives: Array, smooth: float, times: Array | None = None
) -> float:
    """The sum over categories, of which `times[i]` have the counts at `i`."""
    times = np.ones(len(positives)) if times is None else times
    totals = times @ smoothed(positives, negatives, smooth)
    return float(times @ evidence(positives, negatives, smooth, totals)[1])
