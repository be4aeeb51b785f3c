"""The parts of a time, in integer arithmetic, so that no target's calendar or zones play a part."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.export import terms
from polars_fe.export.terms import Term, to_int, when
from polars_fe.export.types import DAY, MOST_DAYS, rescaled, tick_of

_SECOND = 10**9
# The calendar repeats every 400 years. Starting this many cycles early keeps all numbers positive.
_CYCLE_DAYS, _CYCLES = 146_097, 700
_DAYS_FROM_MARCH_OF_YEAR_0 = 719_468


def local(x: Term, dtype: pl.DataType) -> Term:
    """What the clocks of the type's zone show."""
    if (zone := getattr(dtype, "time_zone", None)) is None:
        return x
    changes, offsets = _offsets(zone)
    era = terms.bucketize(rescaled(x, tick_of(dtype), _SECOND), changes)
    return x + rescaled(terms.gather(offsets, int, era), _SECOND, tick_of(dtype))


@cache
def _offsets(zone: str) -> tuple[list[int], list[int]]:
    """The seconds at which a zone's offset changes, and each offset, as Polars has them."""

    def offset(seconds: np.ndarray) -> np.ndarray:
        times = pl.Series(seconds * 1000).cast(pl.Datetime("ms", zone))
        shown = times.dt.replace_time_zone(None).to_physical() // 1000
        return (shown - pl.Series(seconds)).to_numpy()

    days = np.arange("1840", "2101", dtype="datetime64[D]").astype(np.int64) * 86_400
    daily = offset(days)
    (at,) = np.nonzero(np.diff(daily))
    before, after = days[at], days[at + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        is_early = offset(middle) == daily[at]
        before, after = np.where(is_early, middle, before), np.where(is_early, after, middle)
    return after.tolist(), [int(daily[0]), *daily[at + 1].tolist()]


class _Date(NamedTuple):
    year: Term
    month: Term
    day: Term
    ordinal_day: Term


def _date(days: Term) -> _Date:
    """Counts from the first of March, which puts the leap day last."""
    quarters = days * 4 + ((_DAYS_FROM_MARCH_OF_YEAR_0 + _CYCLES * _CYCLE_DAYS) * 4 + 3)
    quarters = terms.changed(quarters, quarters.args, bounds=(0, 10 * MOST_DAYS))
    in_century = quarters % _CYCLE_DAYS // 4 * 4 + 3
    since_march = in_century % 1461 // 4
    is_next_year = since_march >= 306
    year = quarters // _CYCLE_DAYS * 100 + in_century // 1461 + to_int(is_next_year) - 400 * _CYCLES
    fifths = since_march * 5 + 461
    return _Date(
        year,
        (fifths // 153 + 11) % 12 + 1,
        fifths % 153 // 5 + 1,
        when(is_next_year, since_march - 305, since_march + 60 + to_int(_is_leap(year))),
    )


def _is_leap(year: Term) -> Term:
    return (year % 4).equals(0) & (~(year % 100).equals(0) | (year % 400).equals(0))


def _weekday(days: Term) -> Term:
    return (days + 3) % 7 + 1


def _thursday(days: Term) -> _Date:
    """A week belongs to the year of its Thursday."""
    return _date(days - _weekday(days) + 4)


def _days_in_month(days: Term) -> Term:
    date = _date(days)
    usual = terms.gather([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31], int, date.month)
    return usual + to_int(date.month.equals(2) & _is_leap(date.year))


# From the days since 1970.
_OF_DAYS: dict[str, Callable[[Term], Term]] = {
    "date": lambda days: days,
    "year": lambda days: _date(days).year,
    "quarter": lambda days: (_date(days).month + 2) // 3,
    "month": lambda days: _date(days).month,
    "day": lambda days: _date(days).day,
    "ordinal_day": lambda days: _date(days).ordinal_day,
    "week_day": _weekday,
    "week": lambda days: (_thursday(days).ordinal_day + 6) // 7,
    "iso_year": lambda days: _thursday(days).year,
    "is_leap_year": lambda days: _is_leap(_date(days).year),
    "days_in_month": _days_in_month,
}
# In nanoseconds: the period in which a part repeats, and its unit.
_OF_CLOCK = {
    "time": (DAY, 1),
    "hour": (DAY, 3600 * _SECOND),
    "minute": (3600 * _SECOND, 60 * _SECOND),
    "second": (60 * _SECOND, _SECOND),
    "millisecond": (_SECOND, 10**6),
    "microsecond": (_SECOND, 10**3),
    "nanosecond": (_SECOND, 1),
}
PARTS = (*_OF_DAYS, *_OF_CLOCK)


def part(name: str, x: Term, dtype: pl.DataType) -> Term:
    x, tick = local(x, dtype), tick_of(dtype)
    if name in _OF_DAYS:
        return _OF_DAYS[name](rescaled(x, tick, DAY))
    period, unit = _OF_CLOCK[name]
    return rescaled(x % max(period // tick, 1), tick, unit)
