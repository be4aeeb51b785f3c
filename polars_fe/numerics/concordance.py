"""Ranks and Kendall's tau of weighted rows: with whole weights, those of the repeated rows."""

from __future__ import annotations

import numpy as np

from polars_fe.numerics import Array


def _ties(values: Array, weights: Array) -> tuple[Array, Array]:
    """Each value's place among the distinct ones, and the weight of each of those."""
    codes = np.unique(values, return_inverse=True)[1]
    return codes, np.bincount(codes, weights)


def centred_ranks(values: Array, weights: Array) -> Array:
    """Tied values share their middle rank, and the weighted mean of all is zero."""
    codes, tied = _ties(values, weights)
    return np.asarray((np.cumsum(tied) - (tied + tied.sum()) / 2)[codes])


def kendall_tau(x: Array, y: Array, weights: Array) -> tuple[float, float]:
    """Tau-b, and its two-sided p-value from the normal law. Neither column may be constant."""
    from scipy.special import ndtr

    (a, t), (b, u) = _ties(x, weights), _ties(y, weights)
    pairs = a * len(u) + b
    order, n = np.argsort(pairs), weights.sum()
    x_differs, y_differs, either = map(_unlike_pairs, (t, u, _ties(pairs, weights)[1]))
    lead = x_differs + y_differs - either - 2 * _inversions(b[order], weights[order])
    tau = float(np.clip(lead / np.sqrt(x_differs) / np.sqrt(y_differs), -1, 1))
    # The mean square of the lead over all shuffles, from the pairs and triples that aren't tied.
    x_triples, y_triples = (n**3 - (tied**3).sum() for tied in (t, u))
    variance = (x_triples - 6 * x_differs) * (y_triples - 6 * y_differs) / (9 * (n - 2))
    variance = (variance + 2 * x_differs * y_differs) / (n * (n - 1))
    return tau, float(2 * ndtr(-abs(lead) / np.sqrt(variance))) if n > 2 else np.nan


def _unlike_pairs(tied: Array) -> float:
    return float(tied[1:] @ np.cumsum(tied[:-1]))


def _inversions(codes: Array, weights: Array) -> float:
    """The weight of the pairs whose codes fall, found at the highest bit where they differ."""
    total = 0.0
    for bit in reversed(range(int(codes.max()).bit_length())):
        is_set = (codes >> bit & 1).astype(bool)
        ones = weights * is_set
        before = np.cumsum(ones) - ones
        # Codes that share their higher bits are neighbours, and still in their first order.
        starts = np.flatnonzero(np.diff(codes >> (bit + 1), prepend=-1))
        before -= before[starts].repeat(np.diff(starts, append=len(codes)))
        total += np.einsum("i,i", weights - ones, before)
        order = np.argsort(is_set, kind="stable")
        codes, weights = codes[order], weights[order]
    return total
