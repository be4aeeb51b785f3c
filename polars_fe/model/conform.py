"""One column in the type that the fit saw, where nothing is lost or guessed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import polars as pl

from polars_fe import exprs
from polars_fe.graph import ColumnNode
from polars_fe.graph.lowering import lowered
from polars_fe.graph.operations import Check

_CLOCKS = ("%H:%M:%S%.f", "%H:%M")


def conformed(x: ColumnNode, fitted: pl.DataType) -> ColumnNode | None:
    """In a query that raises if a value would change. None if no value of its type would do."""
    made = _conformed(x.ref, x.dtype, fitted, x.name)
    return None if made is None else x.derive(made, fitted)


def _conformed(
    x: pl.Expr, actual: pl.DataType, fitted: pl.DataType, name: str
) -> pl.Expr | Check | None:
    if actual == fitted or isinstance(actual, pl.Null) or _always_fits(actual, fitted):
        return x.cast(fitted)
    if isinstance(actual, pl.List | pl.Array) and isinstance(fitted, pl.List):
        inner = _conformed(pl.element(), actual.inner, fitted.inner, name)  # type: ignore[arg-type]
        inner = lowered(inner) if isinstance(inner, Check) else inner
        return None if inner is None else x.cast(pl.List(actual.inner)).list.eval(inner)
    if isinstance(actual, pl.List | pl.Array) and isinstance(fitted, pl.Array):
        lists = _conformed(x, actual, pl.List(fitted.inner), name)
        return _of_one_length(lists, fitted.size, name) if isinstance(lists, pl.Expr) else None
    if isinstance(actual, pl.Struct) and isinstance(fitted, pl.Struct):
        return _by_field(x, actual.to_schema(), fitted.to_schema(), name)
    advice = ""
    if exprs.is_text(actual):
        text = x.cast(pl.String)
        result, advice = _read(text, fitted)
        lost = result.is_null() & (text.is_not_null() if exprs.is_text(fitted) else text != "")
    elif exprs.is_text(fitted) and actual.is_numeric():
        # Readers take a column of digits for integers, or for floats if it has gaps.
        whole = x.cast(pl.Int128, strict=False)
        result = pl.when(whole.cast(actual) == x).then(whole.cast(pl.String))
        if isinstance(fitted, pl.Enum):
            as_written = x.cast(pl.String).cast(fitted, strict=False)
            result = as_written.fill_null(result.cast(fitted, strict=False))
        result = result.cast(fitted)
        lost = result.is_null() & ~exprs.is_missing(x, actual)
    elif not exprs.are_one_kind(actual, fitted):
        # Readers give an empty column any type, so only values are a fault.
        if not actual.is_float():
            return None
        result, lost = pl.lit(None, fitted), ~exprs.is_missing(x, actual)
    elif actual.is_float() and fitted.is_float():
        result = x.cast(fitted)
        lost = result.is_infinite() & x.is_finite()
    else:
        x = exprs.nan_to_null(x) if actual.is_float() else x
        result = (x.cast(pl.UInt8) if actual == pl.Boolean else x).cast(fitted, strict=False)
        lost = result.cast(actual, strict=False).ne_missing(x)
    kind, given = ("an Enum" if isinstance(t, pl.Enum) else t for t in (fitted, actual))
    message = f"column {name!r} was fitted as {kind}, which can't hold its {given} value{advice}"
    return Check(result, lost, x, message)


def _of_one_length(lists: pl.Expr, size: int, name: str) -> Check:
    length = lists.list.len()
    arrays = pl.when(length == size).then(lists).list.to_array(size)
    message = f"column {name!r} was fitted as arrays that have a length of {size} along this axis"
    return Check(arrays, length != size, length, message)


def _by_field(
    x: pl.Expr, actual: Mapping[str, Any], fitted: Mapping[str, Any], name: str
) -> pl.Expr | None:
    fields = []
    for field, dtype in fitted.items():
        own = x.struct.field(field)
        made = _conformed(own, actual[field], dtype, name) if field in actual else None
        if made is None:
            return None
        fields.append((lowered(made) if isinstance(made, Check) else made).alias(field))
    return pl.when(x.is_not_null()).then(pl.struct(fields))


def _always_fits(actual: pl.DataType, fitted: pl.DataType) -> bool:
    if exprs.is_text(actual):
        return fitted in (pl.String, pl.Categorical)
    return actual.is_float() and fitted == pl.Float64


def _read(text: pl.Expr, fitted: pl.DataType) -> tuple[pl.Expr, str]:
    """Text that has only one meaning in the type, else null; and advice for the rest."""
    if exprs.is_text(fitted):
        return text.cast(fitted, strict=False), ""
    text = text.str.strip_chars()
    if fitted.is_numeric():
        number = text.cast(pl.Float64, strict=False)
        if not fitted.is_float():
            whole = pl.when(number.cast(fitted, strict=False).cast(pl.Float64) == number).then(
                number
            )
            number = text.cast(fitted, strict=False).fill_null(whole.cast(fitted, strict=False))
        return number.cast(fitted), "; a first step of `to_number` or `mark_missing` reads more"
    if isinstance(fitted, pl.Boolean):
        lowered_text = text.str.to_lowercase()
        return pl.when(lowered_text.is_in(["true", "false"])).then(lowered_text == "true"), ""
    if isinstance(fitted, pl.Time):
        times = (text.str.to_time(clock, strict=False) for clock in _CLOCKS)
        return pl.coalesce(times), "; write it like 14:30:00"
    if isinstance(fitted, pl.Date | pl.Datetime):
        return _read_iso(text, fitted)
    return pl.lit(None, fitted), ""


def _read_iso(text: pl.Expr, fitted: pl.Date | pl.Datetime) -> tuple[pl.Expr, str]:
    """An instant needs its offset, and a local time must have none: either would be a guess."""
    clock = fitted if isinstance(fitted, pl.Datetime) else pl.Datetime("us")
    zone, unit = clock.time_zone, clock.time_unit
    # Polars would also take a year of two digits, as in 01-02-03.
    text = pl.when(text.str.contains(r"^\d{4}-\d\d-\d\d")).then(text.str.replace(" ", "T"))
    forms = [f"%Y-%m-%dT{time}{'%#z' if zone else ''}" for time in _CLOCKS]
    forms += [] if zone else ["%Y-%m-%d"]
    read = pl.coalesce(text.str.to_datetime(form, time_unit=unit, strict=False) for form in forms)
    if isinstance(fitted, pl.Date):
        return pl.when(read == read.dt.truncate("1d")).then(
            read.dt.date()
        ), "; write it like 2024-03-09"
    example = "2024-03-09T14:30:00" + ("Z, with an offset" if zone else ", with no offset")
    return read.dt.convert_time_zone(zone) if zone else read, f"; write it like {example}"
