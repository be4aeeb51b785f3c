"""Choosing bins by what the target did in a row of cells, at a price that noise can't pay."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from polars_fe.numerics import Array
from polars_fe.numerics.partition import best_cuts
from polars_fe.numerics.weights import as_counts
from polars_fe.numerics.woe import evidence
from polars_fe.transforms.target_sums import Outcome

Monotonic: TypeAlias = bool | Literal["ascending", "descending"]

# Bins are made of cells that hold about one in this many rows each.
CANDIDATES = 100
DIRECTIONS: dict[Monotonic, tuple[int, ...]] = {
    False: (),
    True: (1, -1),
    "ascending": (1,),
    "descending": (-1,),
}
# The default of `woe_encode`, so that both show the same scorecard.
_SMOOTH = 0.5
# As good as none, and safe to divide by.
_LEAST_KURTOSIS = 1e-6


def scorecard(count: Array, positives: Array) -> dict[str, Array]:
    woe, iv = evidence(positives, count - positives, _SMOOTH)
    return {"woe": woe, "iv": iv}


def _surprise(gap: Array, rows: Array, jump: float) -> Array:
    """Twice the log-likelihood ratio of `rows` standardized targets that sum to `gap`.

    The normal law's `gap**2 / rows` takes a few large targets in one bin for signal. This is
    Bennett's form of it, for a sum of rare jumps, whose size is the root of the excess kurtosis.
    """
    excess = jump * np.abs(gap) / rows
    return np.asarray(2 * rows / jump**2 * ((1 + excess) * np.log1p(excess) - excess))


def _log_likelihood(counts: Array, total: Array) -> Array:
    """Twice the log of the chance of `counts` draws, each at the rate `counts / total`."""
    return np.asarray(2 * counts * np.log(np.maximum(counts / total, 1e-300)))


@dataclass(frozen=True)
class BinSearch:
    """`chosen` is the positive class, if any. `sums` are those of `target_sums`, for one group."""

    outcome: Outcome
    chosen: int | None
    min_share: float
    max_bins: int | None
    monotonic: Monotonic

    def totals(self, sums: Array) -> dict[str, Array]:
        """The `count` of each column, and its `mean` target or its `positives`."""
        n = self.outcome.rows(sums)
        columns = {"count": as_counts(n)}
        if self.outcome.target.classes is None:
            columns["mean"] = sums[1] / n * self.outcome.unit + self.outcome.anchor
        elif self.chosen is not None:
            columns["positives"] = as_counts(sums[self.chosen])
        return columns

    def levels(self, sums: Array) -> Array:
        """How high the target is in each column, to sort by.

        Several classes have no high and low, so their shares are seen from where they vary most.
        """
        n = self.outcome.rows(sums)
        if self.outcome.target.classes is None or self.chosen is not None:
            return np.asarray(sums[1 if self.chosen is None else self.chosen] / n)
        gaps = sums / n - sums.sum(axis=1, keepdims=True) / n.sum()
        axis = np.linalg.eigh(gaps * n @ gaps.T)[1][:, -1]
        return np.asarray(axis * np.sign(axis[np.abs(axis).round(9).argmax()]) @ gaps)

    def cuts(self, sums: Array, members: Array | None = None) -> list[int]:
        """The cells that start a new bin.

        If the cells were sorted by their target, `members` counts the categories in each. Sorted
        noise looks like a trend, so a bin then pays for naming its members, as in a code of
        minimum length. That is more than sorting gains by chance.
        """
        n, is_number = self.outcome.rows(sums), self.outcome.target.classes is None
        if len(n) < 2:
            return []
        rows = n.sum()
        if is_number:
            mean, squares, cubes, fourths = sums[1:].sum(axis=1) / rows
            variance = squares - mean**2
            if not variance > 1e-12 * squares:
                return []
            fourth_moment = fourths - 4 * mean * cubes + 6 * mean**2 * squares - 3 * mean**4
            jump = math.sqrt(max(fourth_moment / variance**2 - 3, _LEAST_KURTOSIS))
            targets = ((sums[1] - n * mean) / math.sqrt(variance))[None]
        elif self.chosen is not None:
            targets = np.stack([sums[self.chosen], n - sums[self.chosen]])
        else:
            targets = sums[sums.any(axis=1)]

        def likelihood(size: Array, own: Array) -> Array:
            """Twice its log, up to a constant."""
            terms = _surprise(own, size, jump) if is_number else _log_likelihood(own, size)
            return np.asarray(terms.sum(axis=0))

        def information(_: Array, own: Array) -> Array:
            """The information value, on the scale of `likelihood`."""
            totals = targets.sum(axis=1)
            good, bad = own / totals[:, None] + _SMOOTH / totals.min()
            return np.asarray((good - bad) * np.log(good / bad) * totals.prod() / rows)

        def merit(fit: Callable[[Array, Array], Array], bins: Array) -> Array:
            total = fit(bins[0], bins[1 : 1 + len(targets)])
            if members is not None:
                total += _log_likelihood(bins[-1], members.sum())
            # Sums of weights are rounded, and a bin of just the least share is allowed.
            return np.where(bins[0] / rows >= max(self.min_share - 1e-12, 1e-300), total, -np.inf)

        # What the best of so many cuts gains on noise one time in twenty, or BIC's price if that
        # is higher; each class beyond two is one more free parameter.
        price = max(min(3.84 + 2 * math.log(len(n) - 1), 10), math.log(rows))
        penalty = price + max(len(targets) - 2, 0) * max(math.log(rows), 3)
        if members is None:
            cells, directions = np.vstack([n, targets]), DIRECTIONS[self.monotonic]
        else:
            cells, directions = np.vstack([n, targets, members]), ()
        cuts = best_cuts(cells, partial(merit, likelihood), penalty, directions)
        if self.max_bins is None or len(cuts) < self.max_bins:
            return cuts
        # The likelihood tells signal from noise best. Once some signal must go, a scorecard wants
        # to lose the least information value.
        fit = likelihood if self.chosen is None else information
        return best_cuts(cells, partial(merit, fit), penalty, directions, self.max_bins)
