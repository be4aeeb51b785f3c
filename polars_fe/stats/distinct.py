"""The number of distinct values, in bounded memory."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from polars_fe.numerics import Array
from polars_fe.stats.base import Batch, Statistic, without_codes


@dataclass(frozen=True)
class LeastHashes(Statistic[Array]):
    """The `held` least hashes of the values that aren't missing. Their density tells the rest."""

    held: int
    label = "distinct values"
    splits = True

    def summarize(self, batch: Batch) -> Array:
        series = without_codes(batch.values[0])
        series = series.drop_nulls() if series.has_nulls() else series
        if series.dtype.is_float() and not (is_number := series.is_not_nan()).all():
            series = series.filter(is_number)
        return self._least(series.hash().to_numpy())

    def merge(self, left: Array, right: Array) -> Array:
        return self._least(np.concatenate([left, right]))

    def _least(self, hashes: Array) -> Array:
        ordered = np.sort(hashes)
        is_new = np.ones(len(ordered), bool)
        is_new[1:] = ordered[1:] != ordered[:-1]
        return ordered[np.flatnonzero(is_new)[: self.held]]

    def count(self, hashes: Array) -> int:
        """Exact below `held`. Beyond, its relative standard error is `held ** -0.5`."""
        if len(hashes) < self.held:
            return len(hashes)
        return max(round((self.held - 1) * 2**64 / int(hashes[-1])), self.held)
