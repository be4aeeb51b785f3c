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
    # To broadcast, NumPy copies rows that are shorter than its buffer. `errstate` undoes this.
    np.setbufsize(128)
    step = int(size**0.5 / 2.5) + 1
    # Empty prefixes in front fill the first block.
    empty = -size % step or step
    width = empty + size
    sums = np.zeros((2, rows, width))
    sums[0, :, empty:] = weights.cumsum(1)
    sums[1, :, empty:] = (weights * _drawn_together(weights, points, clusters)).cumsum(1)
    spans = sums[:, :, step - 1 :: step, None] - sums[:, :, None]
    # Fresh memory for each layer would cost as much as the arithmetic.
    to_block_ends, scratch = _gains(spans), spans[0].ravel()
    by_block, flat = sums.reshape(2, rows, -1, step).transpose(0, 3, 1, 2), sums.reshape(2, -1)
    origins = np.arange(rows)[:, None] * width
    # The gain of each prefix in one cluster, in two, and so on.
    best = np.full((clusters - 1, rows, width), -np.inf)
    best[0], first = _gains(sums.copy()), 0
    # For each block, the best start for the prefix just before it.
    bounds = np.zeros((rows, width // step + 1), int)
    for layer in range(1, clusters - 1):
        low, before = first * step, best[layer - 1]
        gains = to_block_ends[:, first:, low:]
        gains = np.add(gains, before[:, None, low:], scratch[: gains.size].reshape(gains.shape))
        bounds[:, first] = low
        bounds[:, first + 1 :] = np.maximum.accumulate(gains.argmax(2), 1) + low
        # Later clusters start no earlier than this layer's would, which rules out short prefixes.
        lowest, end = bounds.min(0).tolist(), width - 1
        for _ in range(clusters - 1 - layer):
            end = lowest[(end + 1) // step]
        first = end // step
        high = bounds[:, first + 1 :]
        tries = (high - bounds[:, first:-1]).ravel() + 1
        stops = tries.cumsum()
        starts = ((high + origins).ravel() + 1 - stops).repeat(tries) + np.arange(stops[-1])
        spans = by_block[..., first:].reshape(2, step, -1).repeat(tries, 2)
        spans -= flat.take(starts, 1)[:, None]
        gains = _gains(spans)
        gains += before.take(starts)
        found = np.maximum.reduceat(gains, stops - tries, 1)
        best[layer, :, first * step :] = found.T.reshape(rows, -1)
    firsts, ends = np.zeros((rows, clusters), int), np.full((rows, 1), width - 1)
    for layer in range(clusters - 1, 0, -1):
        gains = _gains(flat.take(origins + ends, 1) - sums) + best[layer - 1]
        firsts[:, layer : layer + 1] = ends = gains.argmax(1, keepdims=True)
    return np.asarray(firsts + 1 - empty).clip(0)


def _gains(spans: Array) -> Array:
    """From counts and totals, which it overwrites. A cluster can't be empty."""
    count, gain = spans[0], spans[1]
    gain *= gain
    gain /= count
    gain[count <= 0] = -np.inf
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
