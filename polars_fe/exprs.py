"""Tests of type, and row-wise building blocks for formulas."""

import polars as pl

from polars_fe import _polars

column = _polars.column


def plainly_named(series: pl.Series) -> pl.Series:
    """Most methods of a series look it up with `pl.col`, and fail if its name is a pattern."""
    return series.alias("") if _polars.is_pattern(series.name) else series


def unnamed(expr: pl.Expr) -> pl.Expr:
    """Without its outer renames; `undo_aliases` would also rename the fields of structs inside."""
    while len(inner := expr.meta.pop()) == 1:
        if not expr.meta.undo_aliases().meta.eq(inner[0].meta.undo_aliases()):
            break
        (expr,) = inner
    return expr


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or isinstance(dtype, pl.Boolean)


def are_one_kind(one: pl.DataType, other: pl.DataType) -> bool:
    """Whether a cast between the types keeps the meaning of a value that both can hold."""
    if isinstance(one, pl.Date | pl.Datetime) and isinstance(other, pl.Date | pl.Datetime):
        # Between zones the instant stays; between a zone and none it would be a guess.
        zones = [getattr(dtype, "time_zone", None) for dtype in (one, other)]
        return (zones[0] is None) == (zones[1] is None)
    tests = (is_number, is_text, lambda dtype: isinstance(dtype, pl.Duration))
    return one == other or any(test(one) and test(other) for test in tests)


def is_missing(x: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    return x.is_nan().fill_null(True) if dtype.is_float() else x.is_null()


def nan_to_null(x: pl.Expr) -> pl.Expr:
    return pl.when(x.is_not_nan()).then(x)


def paired(first: pl.Expr, second: pl.Expr) -> pl.Expr:
    """Two 32-bit numbers as one, which sorts by the first and then the second."""
    return first.cast(pl.Int64) * 2**32 + second.cast(pl.Int64)


def log1p(x: pl.Expr, one_more: pl.Expr) -> pl.Expr:
    """log(1 + x) to the last digit, given `x + 1`, at twice the speed of Polars' own."""
    lost = (x - (one_more - 1.0)) / one_more
    return one_more.log() + pl.when(one_more.is_between(1e-300, 1e300)).then(lost).otherwise(0.0)


def expm1(x: pl.Expr) -> pl.Expr:
    """exp(x) - 1, with its digits kept near zero."""
    half = x * 0.5
    return pl.when(x.abs() < 1.0).then(2.0 * half.sinh() * half.exp()).otherwise(x.exp() - 1.0)
