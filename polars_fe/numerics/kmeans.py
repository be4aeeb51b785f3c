"""Optimal k-means of weighted points on a line, by dynamic programming."""

from __future__ import annotations

import numpy as np

from polars_fe.numerics import Array


@np.errstate(all="ignore")
def cluster_starts(weights: Array, points: Array, clusters: int) -> Array:
    """For each row of rising points, where the clusters with the least sum of squares start.

    Those have the greatest sum of `total² / count`, their gain. The best start of a prefix's last
    cluster rises with the prefix. So only the last prefix of each block tries every start, which
    leaves few for the others.
    """
    rows, size = points.shape
    if size <= clusters:
        return np.tile(np.arange(size), (rows, 1))
    step = int(size**0.5 / 2) + 1
    # Empty prefixes in front fill the first block.
    empty = -size % step or step
    width = empty + size
    sums = np.zeros((2, rows, width))
    sums[:, :, empty:] = np.cumsum(
        [weights, weights * _drawn_together(weights, points, clusters)], 2
    )
    whole_blocks = _gains(sums[:, :, step - 1 :: step, None] - sums[:, :, None])
    by_block, flat = sums.reshape(2, -1, step).transpose(0, 2, 1).copy(), sums.reshape(2, -1)
    origins = np.arange(rows)[:, None] * width
    best = [_gains(sums.copy())]
    for _ in range(clusters - 2):
        high = np.maximum.accumulate((whole_blocks + best[-1][:, None]).argmax(2), 1)
        tries = high + 1
        tries[:, 1:] -= high[:, :-1]
        tries = tries.ravel()
        stops = tries.cumsum()
        starts = ((high + origins).ravel() + 1 - stops).repeat(tries) + np.arange(stops[-1])
        spans = by_block.repeat(tries, 2)
        spans -= flat.take(starts, 1)[:, None]
        gains = _gains(spans)
        gains += best[-1].take(starts)
        best.append(np.maximum.reduceat(gains, stops - tries, 1).T.reshape(rows, width))
    ends = [np.full((rows, 1), width - 1)]
    for before in reversed(best):
        gains = _gains(flat.take(origins + ends[-1], 1) - sums) + before
        ends.append(gains.argmax(1, keepdims=True))
    return np.hstack([0 * origins, np.hstack(ends[:0:-1]) + 1 - empty])


def _gains(spans: Array) -> Array:
    """From counts and totals, which it overwrites. A cluster can't be empty."""
    count, gain = spans
    gain *= gain
    gain /= count
    np.copyto(gain, -np.inf, where=count <= 0)
    return np.asarray(gain)


def _drawn_together(weights: Array, points: Array, clusters: int) -> Array:
    """Points with the same best clusters, but no gap so wide that running sums lose digits."""
    gaps = np.maximum(points[:, 1:] / 2 - points[:, :-1] / 2, 5e-324)
    # With cuts at the widest gaps, this is the widest that is left inside a cluster.
    unit = np.partition(gaps, -clusters)[:, -clusters, None]
    places = np.zeros(points.shape)
    gaps /= unit
    # Those cuts cost no more than `bound`, so the best clusters span no gap that alone costs more.
    np.minimum(gaps, 1).cumsum(1, out=places[:, 1:])
    bound = (weights * _centred(weights, places) ** 2).sum(1, keepdims=True)
    widest = np.sqrt(2 * bound * (1 / weights[:, 1:] + 1 / weights[:, :-1]))
    np.minimum(gaps, widest).cumsum(1, out=places[:, 1:])
    return _centred(weights, places)


def _centred(weights: Array, places: Array) -> Array:
    return np.asarray(places - (np.vecdot(weights, places) / weights.sum(1))[:, None])
