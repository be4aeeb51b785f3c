"""The best way to join neighbouring cells into bins, given what the target did in each."""

from collections.abc import Callable, Sequence

import numpy as np

from polars_fe.numerics import Array


def best_cuts(
    sums: Array,
    merit: Callable[[Array], Array],
    penalty: float,
    directions: Sequence[int] = (),
    most: int | None = None,
) -> list[int]:
    """The cells that start a new bin, where the bins' total merit less a penalty each is highest.

    `sums` has a column for each cell, and its first two rows are counts and totals. `merit` scores
    columns of summed cells, and gives -inf to bins that aren't allowed. There are at most `most`
    bins. With `directions`, their means must all rise (1) or all fall (-1).
    """
    running = np.zeros((len(sums), sums.shape[1] + 1))
    sums.cumsum(axis=1, out=running[:, 1:])
    start, stop = np.triu_indices(running.shape[1], 1)
    spans = running.take(stop, axis=1) - running.take(start, axis=1)
    # At `[i, j]`, the bin of the cells from `i` up to `j`.
    merits, means = np.full((2, running.shape[1], running.shape[1]), -np.inf)
    merits[start, stop] = merit(spans) - penalty
    most = most or len(merits)
    free = _free_search(merits, most)
    if not directions:
        return free
    means[start, stop] = spans[1] / spans[0]
    steps = np.diff(means[[0, *free], [*free, -1]])
    if any((steps * sign > 0).all() for sign in directions):
        return free
    found = (_rising_search(merits, sign * means, most) for sign in directions)
    return max(found, key=lambda each: each[0])[1]


def _free_search(merits: Array, most: int) -> list[int]:
    # `best[k][j]` is the highest total over the cells up to `j`, in `k + 1` bins.
    best, total = [merits[0]], merits[0]
    while len(best) < most and ((more := (best[-1][:, None] + merits).max(axis=0)) > total).any():
        best.append(more)
        total = np.maximum(total, more)
    stops = [len(merits) - 1]
    for before in reversed(best[: np.argmax([totals[-1] for totals in best])]):
        stops.append(int((before + merits[:, stops[-1]]).argmax()))
    return stops[:0:-1]


def _rising_search(merits: Array, means: Array, most: int) -> tuple[float, list[int]]:
    size = len(merits)
    # Row `i` lists the bins that end at `i` by their means, so those that may go before a bin that
    # starts there are the first few.
    by_mean = means.T.argsort(axis=1)
    ending = by_mean * size + np.arange(size)[:, None]
    lower = np.array(list(map(np.searchsorted, means.take(ending), means)))
    lower += np.arange(size)[:, None] * (size + 1)
    # `best[k][i, j]` is the highest total up to `j` in `k + 1` bins, the last starting at `i`.
    total = np.where(np.arange(size)[:, None] == 0, merits, -np.inf)
    best, highest = [total], np.full((size, size + 1), -np.inf)
    while len(best) < most:
        np.maximum.accumulate(best[-1].take(ending), axis=1, out=highest[:, 1:])
        if not ((more := highest.take(lower) + merits) > total).any():
            break
        best.append(more)
        total = np.maximum(total, more)
    cuts, stop = [], size - 1
    count = int(np.argmax([totals[:, stop].max() for totals in best]))
    start = int(best[count][:, stop].argmax())
    for before in reversed(best[:count]):
        cuts.append(start)
        allowed = np.where(means[:, start] < means[start, stop], before[:, start], -np.inf)
        start, stop = int(allowed.argmax()), start
    return float(total[:, -1].max()), cuts[::-1]
