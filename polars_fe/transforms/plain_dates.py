"""Dates that are spelled exactly as a format says, read by splitting and arithmetic.

No two engines parse dates alike, but all can do this. So it is what `to_datetime` exports.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import polars as pl

# By field, like "%d", its number; null if the text doesn't spell one.
_Fields: TypeAlias = dict[str, pl.Expr]

_SECOND = 10**6
_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y"}
# The fewest and the most digits of a field, and its least and greatest value.
_NUMBERS = {
    "%Y": (4, 4, 1000, 9999),
    "%y": (2, 2, 0, 99),
    "%m": (1, 2, 1, 12),
    "%d": (1, 2, 1, 31),
    "%H": (1, 2, 0, 23),
    "%I": (1, 2, 1, 12),
    "%M": (2, 2, 0, 59),
    "%S": (2, 2, 0, 59),
}
_FIELD = r"%(?:[YymdHIMSBbAapz]|\.f|[#:]z)"
# Fields that touch, like `%S%.f`, are read together. Only these marks may part the others.
_MARKS = r"[-/.:,_ T年月日]+"
_TOUCHING = r"(%[BbAap]|(%[YymdHIMS])*)(%\.f)?(%[#:]?z)?"
# Besides year, month and weekday, the letters of the fields that make sense together, sorted.
_WHOLE = r"d?|(HMS?df?|IMS?df?p)z?"


def _spellings(names: str, *, full: bool) -> dict[str, int]:
    numbered = list(enumerate(names.split(), 1))
    words = [(name[:3], at) for at, name in numbered] + [(name, at) for at, name in numbered] * full
    return {case(word): at for word, at in words for case in (str, str.lower, str.upper)}


_WORDS = {
    "%B": _spellings(_MONTHS, full=True),
    "%b": _spellings(_MONTHS, full=False),
    "%A": _spellings(_WEEKDAYS, full=True),
    "%a": _spellings(_WEEKDAYS, full=False),
    "%p": {"AM": 0, "am": 0, "PM": 12, "pm": 12},
}
# What `read_moment` also takes beside the name of a month.
_LOOSE_WORDS = {
    "%B": _WORDS["%B"] | {"Sept": 9} | {f"{word}.": at for word, at in _WORDS["%b"].items()},
    "%d": {
        f"{day:0{width}}{end}": day
        for day in range(1, 32)
        for width in (1, 2)
        for end in ("", {1: "st", 2: "nd", 3: "rd"}.get(day % 10 * (day // 10 != 1), "th"))
    },
}


def _parts(form: str) -> list[str]:
    """Runs of fields, of which the last may be empty, and the marks between them."""
    for short, long in _SHORTHANDS.items():
        form = form.replace(short, long)
    return re.split(rf"(?<!%)(?<!%[#:.])({_MARKS})", form)


def can_read_plainly(form: str) -> bool:
    runs = _parts(form)[::2]
    fields = re.findall(_FIELD, "".join(runs))
    letters = "".join(sorted(field[-1] for field in fields)).translate(str.maketrans("", "", "Aa"))
    return (
        form == form.strip()
        and all(runs[:-1])
        and all(re.fullmatch(_TOUCHING, run) for run in runs)
        and len(set(fields)) == len(fields)
        and all(len(re.findall(one, letters)) == 1 for one in ("[Yy]", "[Bbm]"))
        and re.fullmatch(_WHOLE, re.sub("[YyBbm]", "", letters)) is not None
        and ("%.f" not in fields or any("%S%.f" in run for run in runs))
    )


class PlainReader:
    """For formats that it `can_read_plainly`. `once` computes an expression that is used again."""

    def __init__(self, once: Callable[[pl.Expr], pl.Expr]) -> None:
        self._once = once

    def microseconds(self, text: pl.Expr, form: str, clocks: Sequence[str]) -> pl.Expr:
        """Since 1970, or null. One of the `clocks` may follow."""
        *parts, last = _parts(form)
        words = _WORDS | _LOOSE_WORDS if "%B" in form and "%B." not in form else _WORDS
        if "%d" not in "".join([*parts, last]):
            # Polars reads a month with no day only at its full width.
            words = _WORDS | {"%m": {f"{month:02}": month for month in range(1, 13)}}
        fields, rest = self._leading(text, parts, words)
        time: pl.Expr = pl.lit(0, pl.Int64)
        if clocks:
            is_numeric = last[-2:] in _NUMBERS
            rest, clock = self._cut(rest, [", ", " ", "T"] if is_numeric else [" "])
            times = (_time_of_day(self._fields(clock, each)) for each in clocks)
            time = pl.when(clock.is_null()).then(time).otherwise(pl.coalesce(times))
        fields |= self._run(rest, last, words)
        return self._days(fields) * (86_400 * _SECOND) + _time_of_day(fields) + time

    def _fields(self, text: pl.Expr, form: str) -> _Fields:
        *parts, last = _parts(form)
        fields, rest = self._leading(text, parts, _WORDS)
        return fields | self._run(rest, last, _WORDS)

    def _leading(
        self, text: pl.Expr, parts: Sequence[str], words: Mapping[str, Mapping[str, int]]
    ) -> tuple[_Fields, pl.Expr]:
        """The fields of each run that a mark follows, and the text after the last mark."""
        fields: _Fields = {}
        for run, mark in zip(parts[::2], parts[1::2], strict=True):
            own, text = self._cut(text, [mark])
            fields |= self._run(own, run, words)
        return fields, text

    def _cut(self, text: pl.Expr, marks: Sequence[str]) -> tuple[pl.Expr, pl.Expr]:
        """The text before and after the first of the marks that it has; all and null if none."""
        before, after = text, pl.lit(None, pl.String)
        for mark in reversed(marks):
            head, tail = map(text.str.splitn(mark, 2).struct.field, ("field_0", "field_1"))
            is_alone = len(marks) == 1
            before = head if is_alone else pl.when(tail.is_null()).then(before).otherwise(head)
            after = tail if is_alone else tail.fill_null(after)
        return self._once(before), self._once(after)

    def _run(self, text: pl.Expr, run: str, words: Mapping[str, Mapping[str, int]]) -> _Fields:
        names, fields = re.findall(_FIELD, run), {}
        if names and names[-1].endswith("z"):
            text, fields["%z"] = self._offset(text, is_loose=names.pop() == "%#z")
        if names and names[-1] == "%.f":
            text, fraction = self._cut(text, ["."])
            fields[names.pop()] = self._fraction(fraction)
        if not names:
            return fields | {f"nothing before {run}": pl.when(text == "").then(0)}
        if len(names) == 1 and (known := words.get(names[0])):
            number = text.replace_strict(known, default=None, return_dtype=pl.Int64)
            return fields | {names[0]: self._once(number)}
        widths = [_NUMBERS[name][1] for name in names]
        fewest = _NUMBERS[names[0]][0] if len(names) == 1 else sum(widths)
        digits = self._digits(text, range(fewest, sum(widths) + 1))
        for at, name in enumerate(names):
            number = digits // 10 ** sum(widths[at + 1 :]) % 10 ** widths[at]
            fields[name] = self._once(pl.when(number.is_between(*_NUMBERS[name][2:])).then(number))
        return fields

    def _digits(self, text: pl.Expr, counts: range, *, are_leading: bool = False) -> pl.Expr:
        """Text of so many digits as a number; if they `are_leading`, padded to the most."""
        # With a 1 in front, the size tells how many digits there are, and a sign can't pass.
        number = self._once(pl.concat_str(pl.lit("1"), text).cast(pl.Int64, strict=False))
        small = (
            pl.when(number.is_between(10**n, 2 * 10**n - 1)).then(
                (number % 10**n) * 10 ** (counts[-1] - n if are_leading else 0)
            )
            for n in counts
        )
        return self._once(pl.coalesce(small))

    def _fraction(self, digits: pl.Expr) -> pl.Expr:
        nanoseconds = self._digits(digits, range(1, 10), are_leading=True)
        return pl.when(digits.is_null()).then(0).otherwise(nanoseconds // 1000)

    def _offset(self, text: pl.Expr, *, is_loose: bool) -> tuple[pl.Expr, pl.Expr]:
        """The text before it, and its minutes. A loose one may be `Z`, or hours alone."""
        is_west = text.str.contains("-", literal=True)
        signed, offset = self._cut(text, [" +", " -", "+", "-"] if is_loose else ["+", "-"])
        hours, minutes = self._cut(offset, [":"])
        whole = self._digits(hours, range(2, 3)) * 100
        size = self._once(
            pl.when(minutes.is_not_null())
            .then(whole + self._digits(minutes, range(2, 3)))
            .otherwise(pl.coalesce(self._digits(hours, range(4, 5)), *[whole] * is_loose))
        )
        shift = pl.when((size < 2400) & (size % 100 < 60)).then(size // 100 * 60 + size % 100)
        east = pl.when(is_west).then(shift * -1).otherwise(shift)
        if not is_loose:
            return signed, east
        before, beyond = self._cut(signed, ["Z", " UTC", " GMT"])
        is_utc = (beyond == "") & offset.is_null()
        return before, pl.when(beyond.is_null()).then(east).when(is_utc).then(0)

    def _days(self, fields: _Fields) -> pl.Expr:
        """Since 1970; null for a day that the month lacks, or under the wrong weekday."""
        year = fields["%Y"] if "%Y" in fields else (fields["%y"] + 30) % 100 + 1970
        month = next(fields[name] for name in ("%m", "%B", "%b") if name in fields)
        day = fields.get("%d", pl.lit(1, pl.Int64))
        # Years are counted from March, which puts the leap day last.
        months = self._once(year * 12 + month - 3)
        start, end = (self._once(_first_day(months + later)) for later in (0, 1))
        days = self._once(start + day - 1)
        is_real = days < end
        for name in fields.keys() & {"%A", "%a"}:
            is_real &= (days + 3) % 7 + 1 == fields[name]
        return pl.when(is_real).then(days)


def _first_day(months: pl.Expr) -> pl.Expr:
    """The days from 1970 to the start of a month, which is counted from March of the year 0."""
    year = months // 12
    leap_days = year // 4 - year // 100 + year // 400
    return year * 365 + leap_days + (months % 12 * 153 + 2) // 5 - 719_468


def _time_of_day(fields: _Fields) -> pl.Expr:
    hour = 3600 * _SECOND
    units = {"%H": hour, "%p": hour, "%M": 60 * _SECOND, "%S": _SECOND, "%.f": 1}
    units |= {"%z": -60 * _SECOND} | {name: 1 for name in fields if not name.startswith("%")}
    parts = [fields[name] * unit for name, unit in units.items() if name in fields]
    parts += [fields["%I"] % 12 * hour] if "%I" in fields else []
    return sum(parts, pl.lit(0, pl.Int64))
