"""Where quantiles lie among sorted values."""

from __future__ import annotations

import numpy as np

from polars_fe.numerics import Array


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


def interpolate(under: Array, over: Array, share: Array) -> Array:
    """Measured from the nearer end, as `np.quantile` does, so that both ends are exact."""
    gap = over - under
    return np.asarray(np.where(share < 0.5, under + gap * share, over - gap * (1 - share)))
