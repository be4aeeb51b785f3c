"""Runs of an array, such as its groups, gathered into matrices so that many are solved at once."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from polars_fe.numerics import Array

# A matrix of this many entries stays in cache, and still pays for NumPy's calls.
_ENTRIES = 1 << 15


def runs_by_length(lengths: Array) -> Iterator[tuple[Array, Array]]:
    """The numbers of some equally long runs, and a row of places for each. Skips empty runs."""
    starts, order = np.cumsum(lengths) - lengths, np.argsort(lengths, kind="stable")
    ordered = lengths[order]
    done = ordered.searchsorted(1)
    while done < len(order):
        length = ordered[done]
        stop = min(ordered.searchsorted(length, "right"), done + _ENTRIES // length + 1)
        runs, done = order[done:stop], stop
        yield runs, starts[runs, None] + np.arange(length)
