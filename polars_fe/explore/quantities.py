"""Whether a column of text holds numbers, dates or times, and how they are spelled."""

from __future__ import annotations

from typing import NamedTuple, TypeVar

import polars as pl

from polars_fe.numerics import Array
from polars_fe.transforms.date_formats import ANY_DATE, possible_formats, read_dates
from polars_fe.transforms.numbers import THOUSANDS, Notation
from polars_fe.transforms.reading import Errors

K = TypeVar("K")

# The share of rows that must be numbers or dates, unless the rest is a stray word or two.
_MOSTLY = 0.9
# Up to this share, numbers or dates in another spelling are typing errors.
_FEW_MISFITS = 0.01
_FEW_VALUES = 20
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL"
# A word before digits makes a code, like A12, unless it is a currency.
_QUANTITY = (
    rf"^[-+(]? ?(?<before>{_CURRENCY})?[-+( ]*[.,]?\d([\d.,' _]*\d)?[.,]?([eE][-+]?\d+)?"
    r" ?(?<after>[\p{L}\p{Sc}%°/²³]*) ?[-)]?$"
)
_CLOCKS = {
    "%H:%M": r"^([01]?\d|2[0-3]):\d\d$",
    "%H:%M:%S%.f": r"^([01]?\d|2[0-3]):\d\d:\d\d(\.\d+)?$",
    "%I:%M %p": r"(?i)^\d\d?:\d\d ?[ap]m$",
}


class Numbers(NamedTuple):
    """`notations` read the most rows, and there are two if a comma could be either mark."""

    notations: tuple[Notation, ...]
    errors: Errors
    # A number that the notations don't read, if there are too many such to pass over.
    misfit: str | None


class Dates(NamedTuple):
    """`formats` read the most rows, and there are several if day and month could be swapped."""

    formats: tuple[str, ...]
    errors: Errors
    misfit: str | None


class Clock(NamedTuple):
    format: str


def find_quantities(
    text: pl.Series, n: Array, has_value: Array, has_digit: Array
) -> tuple[Numbers | Dates | Clock, pl.Series] | None:
    """From the distinct, plainly typed texts and their rows: what they hold, and their values."""
    rows = n[has_value].sum()

    def is_mostly(is_read: pl.Series) -> bool:
        read = is_read.fill_null(False).to_numpy()
        strays = has_value & ~read
        if (strays & has_digit).any():
            # Among few values, "3+" or "<1" is a category like the others.
            return bool(n[read].sum() >= _MOSTLY * rows and has_value.sum() > _FEW_VALUES)
        words = 3 if read.sum() > _FEW_VALUES / 2 else int(read.sum() > 1)
        return bool(n[read].sum() >= (0.5 if strays.sum() <= words else _MOSTLY) * rows)

    def most_read(readings: dict[K, pl.Series]) -> list[K]:
        counts = {way: n[own.is_not_null().to_numpy()].sum() for way, own in readings.items()}
        return [way for way, count in counts.items() if count == max(counts.values())]

    def handling(is_alike: pl.Series, values: pl.Series) -> tuple[Errors, str | None]:
        misfits = is_alike & values.is_null()
        if not misfits.any():
            return "null_words", None
        is_few = n[misfits.to_numpy() & has_value].sum() <= _FEW_MISFITS * rows
        return ("null", None) if is_few else ("null_words", text.filter(misfits).sort()[0])

    if is_mostly(is_dated := text.str.contains(ANY_DATE)):
        read = {form: read_dates(text, form) for form in sorted(possible_formats(text))}
        if read and is_mostly(_any_read(list(read.values()))):
            formats = most_read(read)
            errors, misfit = handling(is_dated, read[formats[0]])
            return Dates(tuple(formats), errors, misfit), read[formats[0]]
    if text.str.contains(":", literal=True).any():
        for form, pattern in _CLOCKS.items():
            if is_mostly(text.str.contains(pattern)):
                return Clock(form), text.str.to_time(form, strict=False)
    if not is_mostly(text.str.contains(_QUANTITY)):
        return None
    if text.str.contains(r"^0\d+$").any() and not text.str.contains(r"\d[.,]\d").any():
        return None  # Leading zeros make a code.
    unit, symbols = _units(text, pl.Series("n", n))
    if not is_mostly(
        is_number := _any_read(list(_in_each_notation(text, unit + symbols).values()))
    ):
        return None
    numbers = _in_each_notation(text, unit)
    best = most_read(numbers)
    # A further notation that gives the same numbers adds nothing.
    best = [best[0], *(other for other in best if not numbers[other].equals(numbers[best[0]]))][:2]
    if text.str.contains(r"^\D*\d{1,3}\D*$").any() and len(best) > 1:
        # Beside 950, both 1,200 and 1.200 are thousands.
        best = [notation for notation in best if notation.thousands][:1] or best
    return Numbers(tuple(best), *handling(is_number, numbers[best[0]])), numbers[best[0]]


def _any_read(readings: list[pl.Series]) -> pl.Series:
    return pl.select(pl.any_horizontal(values.is_not_null() for values in readings)).to_series()


def _units(text: pl.Series, n: pl.Series) -> tuple[str, str]:
    """The unit that can be dropped, and the signs of currency and percent that occur."""
    parts = text.str.extract_groups(_QUANTITY).struct.unnest()
    unit = pl.col("before").fill_null("") + pl.col("after")
    rows = parts.with_columns(n).filter(text.str.contains("[1-9]")).group_by(unit=unit).agg("n")
    counts = {unit: sum(each) for unit, each in rows.rows() if unit is not None}
    units = sorted(filter(None, counts), key=lambda unit: (-counts[unit], unit))
    named = pl.Series(units, dtype=pl.String)
    symbols = named.filter(named.str.contains(rf"^({_CURRENCY}|%)$")).to_list()
    # A sum needs no sign of its currency, but 5 beside 5k or 5% is another quantity.
    is_shared = units and counts[units[0]] >= _MOSTLY * sum(counts.values())
    is_currency = units and units[0] in symbols and units[0] != "%"
    return units[0] if is_shared or is_currency else "", "".join(symbols)


def _in_each_notation(text: pl.Series, strip: str) -> dict[Notation, pl.Series]:
    strip = "".join(dict.fromkeys(strip))
    bare = text.to_frame("x").select(x=Notation(strip=strip).bare(pl.col("x")))
    marks = [mark for mark in THOUSANDS if bare["x"].str.contains(mark, literal=True).any()]
    notations = [
        Notation(decimal, thousands, strip)
        for decimal in (".", ",")
        for thousands in (None, *marks)
        if thousands != decimal
    ]
    read = bare.select(each.read(pl.col("x")).alias(str(i)) for i, each in enumerate(notations))
    return {each: values.fill_nan(None) for each, values in zip(notations, read, strict=True)}
