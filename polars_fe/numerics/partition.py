"""The best way to join neighbouring cells into bins, given what the target did in each."""

from collections.abc import Callable

import numpy as np

from polars_fe.numerics import Array


def best_cuts(
    sums: Array, merit: Callable[[Array], Array], penalty: float, trend: Array | None = None
) -> list[int]:
    """The cells that start a new bin, where the bins' total merit less a penalty each is highest.

    `sums` has a column for each cell. `merit` scores columns of summed cells, and gives -inf to
    bins that aren't allowed. With `trend`, a row of counts and a row of totals, the bins' means
    must all rise or all fall.
    """
    merits = merit(_spans(sums)) - penalty
    merits[np.tril_indices(len(merits))] = -np.inf
    if trend is None:
        return _search(merits, None)[1]
    counts, totals = _spans(trend)
    means = totals / counts
    return max(_search(merits, means), _search(merits, -means), key=lambda found: found[0])[1]


def _spans(sums: Array) -> Array:
    """At `[:, i, j]`, the sums of the cells from `i` up to `j`."""
    running = np.pad(sums.cumsum(axis=1), ((0, 0), (1, 0)))
    spans: Array = running[:, None, :] - running[:, :, None]
    return spans


def _search(merits: Array, means: Array | None) -> tuple[float, list[int]]:
    # `best[i, j]` is the highest total over the cells up to `j` whose last bin starts at `i`.
    best, earlier = merits.copy(), np.zeros(merits.shape, int)
    end = len(merits) - 1
    for i in range(1, end):
        before = best[:i, i, None]
        if means is not None:
            before = np.where(means[:i, i, None] < means[i], before, -np.inf)
        earlier[i] = before.argmax(axis=0)
        best[i] += before.max(axis=0)
    start, cuts = int(best[:, end].argmax()), []
    total = float(best[start, end])
    while start:
        cuts.append(start)
        start, end = int(earlier[start, end]), start
    return total, cuts[::-1]
