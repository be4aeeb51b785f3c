"""Noticing that a source changed between two scans."""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.numerics.spread import row_products
from polars_fe.stats.base import Batch, Request, Statistic, finite, floats, without_codes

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
        (series,) = batch.values
        rows, nulls = len(series), series.null_count()
        if series.dtype.is_float():
            values = floats(series)
            if not math.isfinite(squares := row_products(values, values)):
                values = finite(values)
                squares = row_products(values, values)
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
    """Compares each scan of a fit with the earlier ones.

    If the source is nothing but some local `files`, their sizes and times tell, with no checksum.
    """

    def __init__(self, files: Sequence[str]) -> None:
        self._seen: dict[str, Sums] = {}
        stamps = {path: _stamp(path) for path in files}
        self._stamps = stamps if all(stamps.values()) else {}

    def forget_rows(self) -> SourceWatch:
        """A watch for scans that leave out other rows."""
        twin = copy(self)
        twin._seen = {}
        return twin

    def requests(self, read: Sequence[ColumnNode]) -> list[Request]:
        """What a scan of these columns is to add."""
        if self._stamps:
            return [Request(_Length(), (read[0],))]
        return [Request(Checksum(), (node,)) for node in read]

    def compare(self, requests: Sequence[Request], answers: Sequence[Sums]) -> int:
        """Return the number of rows, or raise if the source gave other data before."""
        for path, stamp in self._stamps.items():
            if _stamp(path) != stamp:
                raise _changed(f"{path} was written to")
        for request, now in zip(requests, answers, strict=True):
            before = self._seen.setdefault(name := request.values[0].key, now)
            first = next(iter(self._seen.values()))
            if first.rows != now.rows:
                raise _changed(f"it had {first.rows:,} rows, then {now.rows:,}")
            if before.nulls != now.nulls or abs(before.total - now.total) > now.tolerance:
                raise _changed(f"column {name!r} holds other values")
        return first.rows


class _Length(Checksum):
    def summarize(self, batch: Batch) -> Sums:
        return Sums(batch.rows, 0, 0, 0)


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _changed(how: str) -> FeatureError:
    return FeatureError(
        f"the source changed between two scans: {how}; "
        "write it to a file that stays as it is, or collect it, and use that"
    )
