"""What a column of weights holds, and whether it can serve."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe import exprs
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.numerics import Array
from polars_fe.stats.base import Batch, Learning, Statistic, Weights, ask
from polars_fe.stats.tallies import Total


class WeightSummary(NamedTuple):
    missing: int
    lowest: float
    total: float

    def check(self, name: str) -> None:
        if self.missing:
            fault = (
                f"has missing values; fill them, with 0 to leave a row out, got {self.missing:,}"
            )
        elif self.lowest < 0:
            fault = f"can't be negative, since it says how often a row counts, got {self.lowest}"
        elif not math.isfinite(self.total):
            fault = "must be finite, and so must its sum; correct it or scale it down"
        elif not self.total:
            fault = "leaves no rows to learn from, as no weight is above zero"
        else:
            return
        raise FeatureError(f"the weight {name!r} {fault}")


@dataclass(frozen=True)
class WeightAudit(Statistic[WeightSummary]):
    label = "weights"
    splits = True

    def summarize(self, batch: Batch) -> WeightSummary:
        series = batch.values[0].cast(pl.Float64)
        total, lowest = float(series.sum()), series.min()
        nans = int(series.is_nan().sum()) if math.isnan(total) else 0
        lowest = lowest if isinstance(lowest, float) else math.inf
        return WeightSummary(series.null_count() + nans, lowest, total)

    def merge(self, left: WeightSummary, right: WeightSummary) -> WeightSummary:
        lowest = min(left.lowest, right.lowest)
        return WeightSummary(left.missing + right.missing, lowest, left.total + right.total)


def as_weight(column: ColumnNode, *, is_checked: bool) -> ColumnNode:
    """As floats. The scan that checks them gives statistics 1 in place of a bad one."""
    if not exprs.is_number(column.dtype):
        raise FeatureError(
            f"the weight {column.name!r} must hold numbers; cast it first, got {column.dtype}"
        )
    number = column.ref.cast(pl.Float64)
    if not is_checked:
        usable = number.is_between(0, math.inf, closed="none")
        return column.derive(pl.when(usable).then(number).otherwise(1.0), pl.Float64())
    return column if column.dtype == pl.Float64 else column.derive(number, pl.Float64())


@dataclass(frozen=True)
class Size(Total):
    """The weight of the rows, and their number."""

    label = "rows"
    weights = Weights.HONOURED

    def summarize(self, batch: Batch) -> Array:
        return np.array([batch.rows if batch.weight is None else batch.weight.sum(), batch.rows])


def check_enough_weight(x: ColumnNode, found: float, least: int = 2) -> Learning[None]:
    """For a test or a prior, which `found` this much weight. Shares that sum to 1 are too few."""
    if found <= least:
        weight, rows = yield from ask(Size(), x)
        if weight <= least < rows:
            raise FeatureError(
                "it takes a weight as a number of rows, and they add up to too few; "
                f"divide them by their mean, got a total of {weight:.6g}"
            )
