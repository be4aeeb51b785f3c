"""Polars' types as kinds of term, and the casts among them."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import polars as pl

from polars_fe import exprs
from polars_fe.export import terms
from polars_fe.export.terms import Bounds, Term, UntranslatableError, term, when

_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6}
DAY = 86_400 * 10**9
# Polars has no calendar beyond 262,000 years.
MOST_DAYS = 100_000_000


def kind_of(dtype: pl.DataType) -> type:
    return _kind_of(dtype.base_type())


@cache
def _kind_of(dtype: Any) -> type:
    if dtype in (pl.Float64, pl.Float32):
        return float
    if dtype.is_integer() or dtype.is_temporal():
        return int
    is_text = dtype in (pl.String, pl.Categorical, pl.Enum)
    return bool if dtype == pl.Boolean else str if is_text else object


def is_plain_list(dtype: pl.DataType) -> bool:
    """Whether it is a list of texts, whole numbers or Booleans, which all targets compare alike."""
    inner: Any = dtype.inner if isinstance(dtype, pl.List) else pl.Null
    return inner.is_integer() or _kind_of(inner.base_type()) in (str, bool)


def bounds_of(dtype: pl.DataType) -> Bounds:
    if isinstance(dtype, pl.Date | pl.Time):
        return (-MOST_DAYS, MOST_DAYS) if isinstance(dtype, pl.Date) else (0, DAY - 1)
    if not dtype.is_integer():
        return terms.INT64
    size = 1 << int(type(dtype).__name__.lstrip("UInt"))
    return (0, size - 1) if dtype.is_unsigned_integer() else (-size // 2, size // 2 - 1)


def tick_of(dtype: pl.DataType) -> int:
    """How many nanoseconds a step of a temporal type lasts."""
    return DAY if isinstance(dtype, pl.Date) else _NANOSECONDS[getattr(dtype, "time_unit", "ns")]


def plain_values(values: pl.Series) -> list[Any]:
    values = exprs.plainly_named(values)
    if kind_of(values.dtype) is object and values.count():
        raise UntranslatableError(f"values of type {values.dtype}")
    return (values.to_physical() if values.dtype.is_temporal() else values).to_list()


def codes(x: Term, dtype: pl.Enum) -> Term:
    return terms.mapped(x, dtype.categories.to_list(), range(len(dtype.categories)), int)


def fitting(x: Term, dtype: pl.DataType) -> Term:
    """The result of arithmetic as the type holds it: rounded to 32 bits, or wrapped around."""
    if isinstance(dtype, pl.Float32):
        return x.then("to_float32")
    low, high = bounds_of(dtype)
    if not dtype.is_integer() or (low <= x.bounds[0] and x.bounds[1] <= high):
        return x
    return term("wrap", int, x, detail=(low, high), bounds=(low, high))


def toward_zero(x: Term, by: int) -> Term:
    return x if by == 1 else when(x < 0, (x * -1) // by * -1, x // by)


def rescaled(x: Term, old: int, new: int) -> Term:
    """From one length of tick to another, rounding down."""
    return x * (old // new) if old >= new else x // (new // old)


def cast(x: Term, old: pl.DataType, new: pl.DataType) -> Term:
    """Null where the new type can't hold the value."""
    source, target = x.kind, kind_of(new)
    if old == new:
        return x
    if isinstance(old, pl.Null) and x.is_constant:
        return terms.constant(None, target)
    if isinstance(new, pl.Float64) and isinstance(old, pl.Decimal) and x.op == "input":
        return terms.to_float(x)
    if old.is_temporal() and new.is_temporal():
        return _cast_time(x, old, new)
    if source is str and target is str:
        if not isinstance(new, pl.Enum):
            return x
        categories = new.categories.to_list()
        return terms.mapped(x, categories, categories, str)
    if old == pl.String and target is float:
        return fitting(term("read_float", float, x, nullable=True), new)
    if old == pl.String and new.is_integer():
        return terms.within(term("read_int", int, x, nullable=True, bounds=_ANY), *bounds_of(new))
    if new == pl.String and old.is_integer():
        return term("to_text", str, x)
    if new == pl.String and source is bool:
        return terms.gather(["false", "true"], str, terms.to_int(x))
    if {source, target} <= {float, int, bool}:
        return _cast_number(x, new)
    raise UntranslatableError(f"a cast from {old.base_type()} to {new.base_type()}")


_ANY = (-(2**128), 2**128)


def _cast_number(x: Term, new: pl.DataType) -> Term:
    if isinstance(new, pl.Boolean):
        return ~x.equals(0)
    if new.is_float():
        return fitting(terms.to_float(x), new)
    low, high = bounds_of(new)
    if x.kind is not float:
        return terms.within(terms.to_int(x), low, high)
    below = min(low - 1.0, math.nextafter(low, -math.inf))
    return term("to_int", int, when((x > below) & (x < high + 1), x), bounds=(low, high))


def _cast_time(x: Term, old: pl.DataType, new: pl.DataType) -> Term:
    if isinstance(old, pl.Duration) and isinstance(new, pl.Duration):
        ratio = tick_of(new) // tick_of(old)
        return toward_zero(x, ratio) if ratio else rescaled(x, tick_of(old), tick_of(new))
    is_zoned = getattr(old, "time_zone", None) is not None
    if isinstance(old, pl.Date | pl.Datetime) and (
        isinstance(new, pl.Datetime) or (isinstance(new, pl.Date) and not is_zoned)
    ):
        return rescaled(x, tick_of(old), tick_of(new))
    raise UntranslatableError(f"a cast from {old} to {new}")
