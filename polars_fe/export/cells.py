"""Python values to terms and back, for one row. Whatever isn't plainly right is left to Polars."""

from __future__ import annotations

import datetime as dt
import math
import re
import struct
from collections.abc import Callable
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from polars_fe.export.types import bounds_of, is_plain_list, kind_of

_EPOCH = dt.datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=dt.UTC)
_MICROSECOND = dt.timedelta(microseconds=1)
_CLOCK = r"([01]\d|2[0-3]):\d\d(:\d\d(\.\d{1,6})?)?"
_ISO_TIME = re.compile(_CLOCK, re.ASCII)
_ISO_MOMENT = re.compile(rf"\d{{4}}-\d\d-\d\d([T ]{_CLOCK}(Z|[-+]\d\d:[0-5]\d)?)?", re.ASCII)
_FLOAT32 = struct.Struct("<f")


class UnusualError(ValueError):
    """The row needs Polars, which either knows what to do or says what is wrong."""


def to_float32(x: float) -> float:
    """Raises `OverflowError` where it would give infinity for a finite number."""
    narrow: float = _FLOAT32.unpack(_FLOAT32.pack(x))[0]
    return narrow


def reader(dtype: pl.DataType, kind: type) -> Callable[[Any], Any]:
    """Reads a cell that isn't None, of a column fitted as `dtype`, as a term of this kind."""
    if dtype.is_temporal():
        return _time_reader(dtype)
    if is_plain_list(dtype):
        return _list_reader(dtype)
    if kind is float:
        return (lambda cell: to_float32(_float(cell))) if dtype == pl.Float32 else _float
    allowed: Any = range(bounds_of(dtype)[0], bounds_of(dtype)[1] + 1) if kind is int else None
    if isinstance(dtype, pl.Enum):
        allowed = frozenset(dtype.categories)

    def read(cell: Any) -> Any:
        if type(cell) is not kind or (allowed is not None and cell not in allowed):
            raise UnusualError
        return cell

    return read


def _list_reader(dtype: Any) -> Callable[[Any], set[Any]]:
    inner = pl.Series(dtype=dtype.inner).dtype
    read_item = reader(inner, kind_of(inner))

    def read(cell: Any) -> set[Any]:
        if type(cell) is not list:
            raise UnusualError
        return {read_item(item) for item in cell if item is not None}

    return read


def _float(cell: Any) -> float:
    if isinstance(cell, float) or (type(cell) is int and abs(cell) <= 2**53):
        return float(cell)
    raise UnusualError


def _time_reader(dtype: pl.DataType) -> Callable[[Any], int]:
    epoch = _UTC_EPOCH if getattr(dtype, "time_zone", None) else _EPOCH

    def since_epoch(cell: Any) -> dt.timedelta:
        if type(cell) is str and _ISO_MOMENT.fullmatch(cell):
            cell = dt.datetime.fromisoformat(cell)
        elif type(cell) is dt.date:
            cell = dt.datetime.combine(cell, dt.time())
        if type(cell) is not dt.datetime or (cell.tzinfo is None) != (epoch.tzinfo is None):
            raise UnusualError
        return cell - epoch

    def since_midnight(cell: Any) -> dt.timedelta:
        if type(cell) is str and _ISO_TIME.fullmatch(cell):
            cell = dt.time.fromisoformat(cell)
        if type(cell) is not dt.time or cell.tzinfo:
            raise UnusualError
        return dt.datetime.combine(_EPOCH, cell) - _EPOCH

    def as_it_is(cell: Any) -> dt.timedelta:
        if type(cell) is not dt.timedelta:
            raise UnusualError
        return cell

    span = {pl.Time: since_midnight, pl.Duration: as_it_is}.get(type(dtype), since_epoch)

    return lambda cell: span(cell) // _MICROSECOND


def time_writer(dtype: pl.DataType) -> Callable[[int], Any]:
    zone = getattr(dtype, "time_zone", None)

    def write(microseconds: int) -> Any:
        span = _MICROSECOND * microseconds
        if isinstance(dtype, pl.Duration):
            return span
        if zone:
            return (_UTC_EPOCH + span).astimezone(ZoneInfo(zone))
        moment = _EPOCH + span
        return moment.time() if dtype == pl.Time else moment.date() if dtype == pl.Date else moment

    return write


def read_float(text: str) -> float | None:
    """Python would also take spaces, underscores and the digits of other scripts."""
    try:
        return float(text) if text.isascii() and "_" not in text and text == text.strip() else None
    except ValueError:
        return None


def read_int(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[-+]?[0-9]+", text) else None


def narrowed(x: float) -> float:
    try:
        return to_float32(x)
    except OverflowError:
        return x * math.inf
