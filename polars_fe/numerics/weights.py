"""Sums and quantiles of rows that may have weights. `None` stands for weights of one."""

from __future__ import annotations

import numpy as np

from polars_fe.numerics import Array

# A share of the weight this near to a level is at that level, so that rounding doesn't decide.
_TIED_SHARE = 1e-13
_BUCKETS = 1 << 13


def weighed(values: Array, weights: Array | None) -> Array:
    return values if weights is None else values * weights


def taken(weights: Array | None, rows: Array | slice) -> Array | None:
    return None if weights is None else weights[rows]


def or_one(totals: Array) -> Array:
    """Totals of weights to divide by. One below 1 is as good as any."""
    return np.where(totals > 0, totals, 1)


def as_counts(totals: Array) -> Array:
    """Totals of weights to show: as integers, if all are whole."""
    are_whole = ((totals == np.rint(totals)) & (totals < 2**63)).all()
    return totals.astype(np.int64) if are_whole else totals


def run_sums(values: Array, lengths: Array) -> Array:
    """The sum of each run, where runs of these lengths, which may be zero, fill the values."""
    sums, filled = np.zeros(len(lengths)), lengths > 0
    sums[filled] = np.add.reduceat(values, (np.cumsum(lengths) - lengths)[filled])
    return sums


class RunningWeight:
    """The weights of sorted values, added up within runs of some positive `sizes`."""

    def __init__(self, weights: Array, sizes: Array) -> None:
        self._stops = np.cumsum(sizes)[:, None]
        self._starts = self._stops - sizes[:, None]
        # As shares of its own total, each run is as exact as the others.
        totals = run_sums(weights, sizes)
        shares = weights / (totals if len(sizes) == 1 else totals.repeat(sizes))
        coarse = _coarse(shares, len(sizes))
        shares -= coarse
        self._coarse, self._rest = (np.append(0, np.cumsum(each)) for each in (coarse, shares))

    def _before(self, places: Array) -> Array:
        """The share of its run's weight that comes before each place."""
        coarse, rest = (each[places] - each[self._starts] for each in (self._coarse, self._rest))
        return np.asarray(coarse + rest)

    def places_around(self, levels: Array) -> Array:
        """For each run and level, the places of the first value to reach it and to pass it.

        Their mean is the `averaged_inverted_cdf` quantile. `levels` has a row for each run.
        """
        goals = np.stack([levels - _TIED_SHARE, levels + _TIED_SHARE])
        low, high = np.broadcast_arrays(self._starts, self._stops - 1, goals)[:2]
        for _ in range(int((self._stops - self._starts).max(initial=0)).bit_length()):
            middle = (low + high) // 2
            is_short = (self._before(middle + 1) < goals) & (low < high)
            low, high = np.where(is_short, middle + 1, low), np.where(is_short, high, middle)
        # The ends are the extremes, however light.
        return np.where(levels <= 0, self._starts, np.where(levels >= 1, self._stops - 1, low))

    def share_within(self, places: Array, levels: Array) -> Array:
        """How far each level lies into the weight at its place."""
        before, after = self._before(places), self._before(places + 1)
        return np.asarray(np.nan_to_num((levels - before) / (after - before)).clip(0, 1))


def condensed(values: Array, weights: Array, levels: Array) -> tuple[Array, Array]:
    """Fewer values to sort, with the same quantiles at these levels.

    The range is cut into even buckets, and one that is far from every level becomes one value.
    """
    low, high = np.quantile(values[:: max(len(values) // 1024, 1)], [0.005, 0.995])
    if not 0 < (scale := _BUCKETS / (high - low)) < np.inf:
        return values, weights
    places = np.subtract(values, low)
    places *= scale
    buckets = places.clip(0, _BUCKETS, out=places).astype(np.intp)
    coarse = _coarse(weights, weights.sum())
    totals = np.bincount(buckets, coarse) + np.bincount(buckets, weights - coarse)
    filled = np.flatnonzero(totals)
    reached = RunningWeight(totals[filled], np.array([len(filled)])).places_around(levels[None])
    is_near = np.zeros(len(totals), bool)
    is_near[filled.take(reached.reshape(-1, 1) + np.arange(-1, 2), mode="clip")] = True
    members = np.empty(len(totals))
    members[buckets] = values
    kept, far = np.flatnonzero(is_near[buckets]), filled[~is_near[filled]]
    return np.append(values[kept], members[far]), np.append(weights[kept], totals[far])


def _coarse(weights: Array, total: float) -> Array:
    """Rounded so that they add up exactly. The rest is too small to pile up errors."""
    shift = np.ldexp(1.0, min(np.frexp(total)[1] + 1, 1023))
    coarse: Array = weights + shift
    coarse -= shift
    return coarse
