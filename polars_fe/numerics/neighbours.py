"""Mutual information from distances to nearest neighbours, in nats.

These are scikit-learn's estimators: Ross's for numbers against classes, and that of Kraskov,
Stögbauer and Grassberger for two columns of numbers. Along one axis, sorting replaces the trees.
Values are put in order before noise breaks their ties, so the order of the rows doesn't matter.
"""

from __future__ import annotations

import numpy as np

from polars_fe.numerics import Array
from polars_fe.numerics.spread import typical

_NOISE = 1e-10
# Points whose searches stay in the processor's cache.
_BLOCK = 16_384


def _scaled(values: Array) -> Array | None:
    """In standard deviations from the middle, given an order that is fixed; None for a constant."""
    gaps = values - typical(values)
    widest = max(gaps.max(), -gaps.min())
    if not widest:
        return None
    gaps /= widest
    gaps /= gaps.std()
    return gaps


def _jittered(values: Array, random: np.random.Generator) -> Array:
    # Wider for large values, or rounding would leave their ties as they are.
    noise = random.random(len(values)) - 0.5
    noise *= 4 * _NOISE
    noise *= np.maximum(np.abs(values), 1)
    noise += values
    return noise


def _closer(everyone: Array, points: Array, radius: Array) -> Array:
    """How many of the sorted values lie closer to each point than its radius, itself too."""
    counts = np.empty(len(points), np.intp)
    padded = np.concatenate([[-np.inf], everyone, [np.inf]])
    for start in range(0, len(points), _BLOCK):
        block = slice(start, start + _BLOCK)
        counts[block] = _closer_in_block(padded, points[block], radius[block])
    return counts


def _closer_in_block(padded: Array, points: Array, radius: Array) -> Array:
    radius = np.maximum(radius, np.finfo(float).tiny)
    # `points ± radius` rounds, so search a little wide, and settle the ends on the distances.
    wide = radius + 2 * np.finfo(float).eps * (np.abs(points) + radius)
    ends, lows, highs = [], points - wide, points + wide
    # The points are in order, so they need only a short run of the values.
    padded = padded[
        padded.searchsorted(lows.min()) - 1 : padded.searchsorted(highs.max(), "right") + 1
    ]
    for step, end in (
        (1, padded.searchsorted(lows)),
        (-1, padded.searchsorted(highs, "right") - 1),
    ):
        end += step * (np.abs(padded[end] - points) >= radius)
        beyond = np.flatnonzero(np.abs(padded[end] - points) >= radius)
        while len(beyond):
            end[beyond] += step
            beyond = beyond[np.abs(padded[end[beyond]] - points[beyond]) >= radius[beyond]]
        ends.append(end)
    counts: Array = ends[1] - ends[0] + 1
    return counts


def _mean_digamma(counts: Array) -> float:
    from scipy.special import digamma

    times = np.bincount(counts)
    seen = np.flatnonzero(times)
    return float(digamma(seen) @ times[seen] / len(counts))


def _radii(values: Array, k: int) -> Array:
    """The distance from each of the sorted values to its k-th nearest."""
    padded = np.concatenate([np.full(k, -np.inf), values, np.full(k, np.inf)])
    radius = np.full(len(values), np.inf)
    for j in range(k + 1):
        low, high = padded[j : j + len(values)], padded[j + k : j + k + len(values)]
        np.minimum(radius, np.maximum(values - low, high - values), out=radius)
    return radius


def with_classes(values: Array, labels: Array, neighbours: int, seed: int) -> float:
    """Takes rows in the order of their labels. A class of one row is left out."""
    from scipy.special import digamma

    sizes = np.bincount(labels)
    values, sizes = values[np.repeat(sizes > 1, sizes)], sizes[sizes > 1]
    if len(sizes) < 2:
        return 0.0
    splits = np.cumsum(sizes)[:-1]
    for part in np.split(values, splits):
        part.sort()
    if (scaled := _scaled(values)) is None:
        return 0.0
    values = _jittered(scaled, np.random.default_rng(seed))
    ks, radii = np.minimum(neighbours, sizes - 1), []
    for part, k in zip(np.split(values, splits), ks.tolist(), strict=True):
        part.sort()
        radii.append(_radii(part, k))
    closer = _closer(np.sort(values), values, np.concatenate(radii))
    within = (digamma(ks) - digamma(sizes)) @ sizes / len(values)
    return max(float(digamma(len(values)) + within - _mean_digamma(closer)), 0.0)


def with_numbers(x: Array, y: Array, neighbours: int, seed: int) -> float:
    from scipy.spatial import KDTree
    from scipy.special import digamma

    order, random = np.lexsort((y, x)), np.random.default_rng(seed)
    axes = [_scaled(values[order]) for values in (x, y)]
    varying = [_jittered(axis, random) for axis in axes if axis is not None]
    if len(varying) < 2:
        return 0.0
    points, k = np.column_stack(varying), min(neighbours, len(x) - 1)
    tree = KDTree(points, balanced_tree=False)
    radius = np.ravel(tree.query(points, k=[k + 1], p=np.inf, workers=-1)[0])
    estimate = float(digamma(len(x)) + digamma(k))
    for axis in varying:
        order = np.argsort(axis)
        estimate -= _mean_digamma(_closer(axis[order], axis[order], radius[order]))
    return max(estimate, 0.0)
