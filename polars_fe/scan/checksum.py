"""Noticing that data changed: between two scans, or in the order of its rows."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe import exprs
from polars_fe.errors import FeatureError
from polars_fe.stats.base import Array, Batch, Statistic, finite, floats, scrambled, without_codes

# A query may round the last bits of its floats differently in each run.
_DOUBLE_NOISE, _SINGLE_NOISE = 1e-13, 1e-6


class Sums(NamedTuple):
    rows: int
    nulls: int
    total: float
    tolerance: float


@dataclass(frozen=True)
class Checksum(Statistic[Sums]):
    """A sum over one column that doesn't depend on the order of its rows."""

    label = "checksum"

    def summarize(self, batch: Batch) -> Sums:
        (series,) = batch.columns
        rows, nulls = len(series), series.null_count()
        if series.dtype.is_float():
            values = floats(series)
            if not math.isfinite(squares := np.einsum("i,i", values, values)):
                values = finite(values)
                squares = np.einsum("i,i", values, values)
            noise = _DOUBLE_NOISE if series.dtype == pl.Float64 else _SINGLE_NOISE
            total = float(np.einsum("i->", values))
            return Sums(rows, rows - len(values), total, noise * math.sqrt(rows * squares))
        return Sums(rows, nulls, int(without_codes(series).hash().to_numpy().sum()), 0)

    def merge(self, left: Sums, right: Sums) -> Sums:
        total = left.total + right.total
        return Sums(
            left.rows + right.rows,
            left.nulls + right.nulls,
            total % 2**64 if isinstance(total, int) else total,
            left.tolerance + right.tolerance,
        )


class SourceWatch:
    """Compares each scan of a fit with the earlier ones."""

    def __init__(self) -> None:
        self._seen: dict[str, Sums] = {}

    def compare(self, scan: Mapping[str, Sums]) -> int:
        """Return the number of rows, or raise if the source gave other data before."""
        for name, now in scan.items():
            before = self._seen.setdefault(name, now)
            first = next(iter(self._seen.values()))
            if first.rows != now.rows:
                raise _changed(f"it had {first.rows:,} rows, then {now.rows:,}")
            if before.nulls != now.nulls or abs(before.total - now.total) > now.tolerance:
                raise _changed(f"column {name!r} holds other values")
        return first.rows


def _changed(how: str) -> FeatureError:
    return FeatureError(
        f"the source changed between two scans: {how}; "
        "write it to a file that stays as it is, or collect it, and use that"
    )


class Order(NamedTuple):
    """A fingerprint of one column's values in their order.

    Polars' hash may change with its version. `exact` relies on it for text, so it counts only
    where `hasher` agrees; `portable` sees only the length of text.
    """

    rows: int
    portable: int
    exact: int
    hasher: int

    def matches(self, other: Order) -> bool:
        same_text = self.exact == other.exact or self.hasher != other.hasher
        return self.rows == other.rows and self.portable == other.portable and same_text


@dataclass(frozen=True)
class RowOrder(Statistic[list[Order]]):
    label = "row order"
    needs_row_numbers = True

    def summarize(self, batch: Batch) -> list[Order]:
        rows = len(batch.columns[0])
        weights = scrambled(np.arange(batch.first_row, batch.first_row + rows, dtype=np.uint64))
        hasher = int(pl.Series(["polars_fe"]).hash().item())
        orders = []
        for series in batch.columns:
            exact = 0
            if exprs.is_text(series.dtype):
                series = series.cast(pl.String)
                exact = int(series.hash().to_numpy() @ weights)
                series = series.str.len_bytes()
            orders.append(Order(rows, int(_bits(series) @ weights), exact, hasher))
        return orders

    def merge(self, left: list[Order], right: list[Order]) -> list[Order]:
        return [
            Order(a.rows + b.rows, (a.portable + b.portable) % 2**64, (a.exact + b.exact) % 2**64,
                  a.hasher)
            for a, b in zip(left, right, strict=True)
        ]  # fmt: skip


def _bits(series: pl.Series) -> Array:
    if series.dtype.is_nested() or series.dtype == pl.Binary:
        series = series.is_null()
    if series.dtype.is_float():
        # Single precision forgives the last bits, which a query may round either way.
        rounded = series.cast(pl.Float32).fill_nan(None).fill_null(np.inf).to_numpy() + 0
        return np.asarray(rounded.view(np.uint32), np.uint64)
    whole = series.to_physical().cast(pl.Int64, wrap_numerical=True).fill_null(-(2**62) - 1)
    return whole.to_numpy().view(np.uint64)
