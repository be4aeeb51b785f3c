"""Where quantiles lie among sorted values."""

from __future__ import annotations

import numpy as np

from polars_fe.numerics import Array

# A bracket reaches this many standard errors to each side of a rank's place in the sample.
BRACKET_ERRORS = 4.5
# Sorting a longer sample costs more than its narrower brackets save.
_AMPLE_SAMPLE = 1 << 17


def ranks_around(counts: Array, levels: Array, shrink: bool = False) -> tuple[Array, Array, Array]:
    """The ranks below and above each level, and its share of the way between them.

    There is a row for each count, which must be positive, and ranks start at zero. With `shrink`,
    a count below the number of levels gets each of its ranks in turn, and then repeats its last.
    """
    last = counts[:, None] - 1
    places = last * levels
    if shrink:
        places = np.where(last < len(levels), np.minimum(np.arange(len(levels)), last), places)
    # A level such as 0.07 * 100 means a whole rank, not a hair beyond it.
    places = np.where(np.abs(places - np.rint(places)) <= 4e-16 * places, np.rint(places), places)
    return np.floor(places).astype(int), np.ceil(places).astype(int), places % 1


def brackets(sample: Array, low: Array, high: Array, share: Array) -> tuple[Array, Array]:
    """Narrow each open range to values that very likely surround a share of the data inside it.

    `sample` is sorted, and not empty. An end stays where the sample has nothing safe to offer.
    """
    start, stop = sample.searchsorted(low, "right"), sample.searchsorted(high)
    centre = start + share * (stop - start)
    reach = BRACKET_ERRORS * np.sqrt((stop - start) * share * (1 - share)) + 2
    first, last = np.floor(centre - reach).astype(int), np.ceil(centre + reach).astype(int)
    return (
        np.where(first >= start, sample.take(first, mode="clip"), low),
        np.where(last < stop, sample.take(last, mode="clip"), high),
    )


def cells_around(lows: Array, highs: Array, *more: Array) -> tuple[Array, Array]:
    """The edges of some brackets and `more`, and which cells around those lie in a bracket."""
    edges = distinct(lows, highs, *more)
    return edges, covered(
        edges.searchsorted(lows) + 1, edges.searchsorted(highs) + 1, len(edges) + 1
    )


def are_tied(sample: Array, values: Array) -> Array:
    """Which values fill a good part of a sorted sample."""
    return sample.searchsorted(values, "right") - sample.searchsorted(values) > len(sample) / 50


def thinned(sample: Array, levels: Array, share: float) -> Array:
    """No more of a sample than pays, and than narrows the levels' brackets to half this share."""
    width = 2 * BRACKET_ERRORS * np.sqrt(levels * (1 - levels)).sum()
    return sample[:: max(int(len(sample) / max((2 * width / share) ** 2, _AMPLE_SAMPLE)), 1)]


def interpolate(under: Array, over: Array, share: Array) -> Array:
    """Measured from the nearer end, as `np.quantile` does, so that both ends are exact."""
    gap = over - under
    return np.asarray(np.where(share < 0.5, under + gap * share, over - gap * (1 - share)))


def grouped_keys(group: Array, values: Array) -> Array:
    """`group + values * i`, where the product would turn infinities to NaN."""
    keys = np.empty(len(values), complex)
    keys.real, keys.imag = group, values
    return keys


def ordered(keys: Array) -> Array:
    """Sorted. Complex keys are `group + value * i`, and sort by group first."""
    return np.take(keys, order_of(keys)) if keys.dtype == complex else np.sort(keys)


def order_of(keys: Array) -> Array:
    """The places of the keys as `ordered` has them."""
    if keys.dtype != complex:
        return np.argsort(keys)
    # Two sorts of plain numbers beat NumPy's comparison sort of complex ones.
    by_value = np.argsort(keys.imag)
    packed = (keys.real[by_value].astype(np.int64) << 32) | np.arange(len(keys))
    packed.sort()
    return np.take(by_value, packed & 0xFFFFFFFF)


def distinct(*arrays: Array) -> Array:
    """The sorted union; `np.unique` hashes, which takes seconds on a million ranks."""
    values = np.sort(np.concatenate(arrays, axis=None))
    return np.delete(values, np.flatnonzero(values[1:] == values[:-1]))


def covered(starts: Array, stops: Array, length: int) -> Array:
    """A mask of the places that lie in any of the ranges."""
    changes = np.bincount(starts, minlength=length + 1) - np.bincount(stops, minlength=length + 1)
    return np.cumsum(changes[:length]) > 0


def useful_edges(
    edges: Array, marks: Array, low: Array, high: Array, right_closed: bool = False
) -> tuple[Array, Array]:
    """Edges, a row for each group, and a mask of those whose `marks` differ and split its range."""
    kept = marks < high[:, None] if right_closed else marks > low[:, None]
    kept[:, 1:] &= marks[:, 1:] > marks[:, :-1]
    # If all edges fell on one extreme, that value gets a bin to itself.
    tied = (low < high) & ~kept.any(axis=1)
    edges = edges.copy()
    edges[tied, 0] = (np.nextafter(high, low) if right_closed else np.nextafter(low, high))[tied]
    kept[tied, 0] = True
    return edges, kept


def useful_quantile_edges(
    edges: Array, under: Array, over: Array, right_closed: bool = False
) -> tuple[Array, Array]:
    """The same for quantiles at levels from 0 to 1, so that no bin is empty."""
    # The data value nearest to each edge on its closed side: edges that share it have an empty
    # bin between them.
    marks = np.where(edges < over if right_closed else edges <= under, under, over)
    return useful_edges(edges[:, 1:-1], marks[:, 1:-1], edges[:, 0], edges[:, -1], right_closed)
