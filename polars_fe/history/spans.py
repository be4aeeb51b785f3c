"""Lengths of time as users give them, and the clocks that they are measured on."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple, TypeAlias

import polars as pl

from polars_fe import checks, exprs
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.graph.recall import Length

Duration: TypeAlias = str | timedelta | float

_NANOSECONDS = {"h": 3600 * 10**9, "m": 60 * 10**9, "s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}
_DAYS = {"w": 7, "d": 1}
_MONTHS = {"y": 12, "q": 3, "mo": 1}
_PART = r"(\d+)(mo|ms|us|ns|[yqwdhms])"
_DAY = 24 * _NANOSECONDS["h"]


class Span(NamedTuple):
    """The value of an `option`: a `number`, or else months, days and nanoseconds."""

    option: str
    label: str
    number: float | None = None
    months: int = 0
    days: int = 0
    nanoseconds: int = 0

    @classmethod
    def of(cls, option: str, given: Duration, *, may_be_zero: bool = False) -> Span:
        text = _as_text(given) if isinstance(given, timedelta) else given
        span = None
        if not isinstance(text, str):
            span = cls(option, str(text), text) if checks.is_number(text) and text >= 0 else None
        elif re.fullmatch(r"\d+i", text):
            span = cls(option, text, int(text[:-1]))
        elif re.fullmatch(f"({_PART})+", text):
            parts = re.findall(_PART, text)
            months, days, nanoseconds = (
                sum(int(count) * sizes.get(unit, 0) for count, unit in parts)
                for sizes in (_MONTHS, _DAYS, _NANOSECONDS)
            )
            span = cls(option, text, None, months, days, nanoseconds)
        if span is None or (span.is_zero and not may_be_zero):
            raise FeatureError(
                f"`{option}` must be a length of time {'of at least' if may_be_zero else 'above'} "
                f'zero: text like "3h" or "7d", a `timedelta` or a number, got {given!r}'
            )
        return span

    @property
    def is_zero(self) -> bool:
        return not (self.number or self.months or self.days or self.nanoseconds)

    def on(self, clock: pl.DataType) -> Length:
        """Months follow the calendar, and so do days where clocks may change."""
        ticks, zone = self.ticks(clock), getattr(clock, "time_zone", None)
        return self.label if self.months or (self.days and zone not in (None, "UTC")) else ticks

    def ticks(self, clock: pl.DataType) -> float:
        """With days of 24 hours, and months of 31 days."""
        if self.is_zero:
            return 0
        if not isinstance(clock, pl.Datetime):
            if self.number is None:
                raise self._refusal("be a number, since `time` is one")
            ticks = self.number if clock.is_float() else int(self.number)
        elif self.number is not None:
            raise self._refusal('be a duration like "7d", since `time` holds dates or times')
        else:
            nanoseconds = (31 * self.months + self.days) * _DAY + self.nanoseconds
            ticks, rest = divmod(nanoseconds, _NANOSECONDS[clock.time_unit])
            if rest:
                raise self._refusal(f"be whole in the unit of `time`, {clock.time_unit}")
        if ticks >= 2**62 and not clock.is_float():
            raise self._refusal("be shorter, for the type of `time` to hold it")
        return ticks

    def _refusal(self, must: str) -> FeatureError:
        return FeatureError(f"`{self.option}` must {must}, got {self.label}")


def _as_text(delta: timedelta) -> str:
    text, rest = f"{delta.days}d" * bool(delta.days), delta.seconds * 10**9
    rest += delta.microseconds * 1000
    for unit, size in _NANOSECONDS.items():
        count, rest = divmod(rest, size)
        text += f"{count}{unit}" * bool(count)
    return text or "0s"


def clock_of(time: ColumnNode, known_at: ColumnNode | None, spans: Sequence[Span]) -> pl.DataType:
    """The type that holds both columns and the spans exactly."""
    nodes = [time, *filter(None, [known_at])]
    for node in nodes:
        if not (node.dtype.is_numeric() or isinstance(node.dtype, pl.Date | pl.Datetime)):
            way = "read it with `to_datetime`" if exprs.is_text(node.dtype) else "convert it"
            raise FeatureError(
                f"the times in {node.name!r} must be dates, datetimes or numbers; {way} in an "
                f"earlier step, got {node.dtype}"
            )
    if known_at and not exprs.are_one_kind(time.dtype, known_at.dtype):
        raise FeatureError(
            f"{time.name!r} and {known_at.name!r} must both be numbers, both have a time zone, or "
            f"both have none; convert one of them, got {time.dtype} and {known_at.dtype}"
        )
    if time.dtype.is_numeric():
        is_whole = all(x.dtype.is_integer() for x in nodes) and not any(
            (span.number or 0) % 1 for span in spans
        )
        return pl.Int64() if is_whole else pl.Float64()
    units = (getattr(node.dtype, "time_unit", "us") for node in nodes)
    finest = min(units, key=lambda unit: _NANOSECONDS[unit])
    return pl.Datetime(finest, getattr(time.dtype, "time_zone", None))  # type: ignore[arg-type]


def as_ticks(x: pl.Expr, clock: pl.DataType) -> pl.Expr:
    """Times as plain numbers; null where they are missing or infinite."""
    x = x.cast(clock)
    return pl.when(x.is_finite()).then(x) if clock.is_float() else x.to_physical()


def moved(ticks: pl.Expr, by: Length, clock: pl.DataType) -> pl.Expr:
    if isinstance(by, str):
        return ticks.cast(clock).dt.offset_by(by).to_physical()
    return ticks + by
