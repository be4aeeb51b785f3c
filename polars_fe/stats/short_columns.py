"""Quantiles of columns so short that sorting many of them as one matrix is the quickest way."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from polars_fe.numerics import Array
from polars_fe.numerics.ranks import interpolate, ranks_around
from polars_fe.stats.base import Batch, ByColumn, Weights, with_nans
from polars_fe.stats.quantiles import Quantiles
from polars_fe.stats.weighted_quantiles import of_sorted


@dataclass(frozen=True, eq=False)
class ShortQuantiles(ByColumn[Quantiles]):
    """Only for a batch that holds all the rows. The fields have a last axis for the columns."""

    levels: Array
    shrink: bool
    label = "quantiles"
    splits = False
    weights = Weights.HONOURED

    def summarize(self, batch: Batch) -> Quantiles:
        matrix = with_nans(batch.values[0]).reshape(batch.width, -1)
        usable = np.isfinite(matrix)
        # Infinity sorts last, as NaN does, and NumPy sorts faster without NaN.
        matrix = np.where(usable, matrix, np.inf).astype(float, copy=False)
        if (weights := batch.weights) is not None:
            order = matrix.argsort(axis=1)
            matrix = np.take_along_axis(matrix, order, 1)
            kept, sizes = matrix < np.inf, usable.sum(1)
            found = of_sorted(matrix[kept], weights[order[kept]], sizes, self.levels, self.shrink)
            return Quantiles(*(field.T[None] for field in found))
        matrix.sort(axis=1)
        n, column = usable.sum(1), np.arange(batch.width)[:, None]
        lower, upper, share = ranks_around(np.maximum(n, 1), self.levels, self.shrink)
        under, over = matrix[column, lower] + 0.0, matrix[column, upper] + 0.0
        fields = interpolate(under, over, share), under, over
        return Quantiles(n[None], *(field.T[None] for field in fields))

    def merge(self, left: Quantiles, right: Quantiles) -> Quantiles:
        raise AssertionError("a short frame is one batch")
