"""Row-wise building blocks for formulas."""

import json
from functools import cache
from io import StringIO

import polars as pl

from polars_fe import _polars
from polars_fe.errors import QUERY_CHECK_MARK

# `replace_strict` builds its hash table again for each batch, so long tables are searched.
_LONGEST_HASHED_TABLE = 4096


def _is_pattern(name: str) -> bool:
    return name == "*" or (name.startswith("^") and name.endswith("$"))


def plainly_named(series: pl.Series) -> pl.Series:
    """Most methods of a series look it up with `pl.col`, and fail if its name is a pattern."""
    return series.alias("") if _is_pattern(series.name) else series


def column(name: str) -> pl.Expr:
    """The column of exactly this name, even where `pl.col` would read a pattern."""
    if _is_pattern(name):
        return pl.Expr.deserialize(StringIO(json.dumps({"Column": name})), format="json")
    return _polars.column(name)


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


def is_missing(x: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    return x.is_nan().fill_null(True) if dtype.is_float() else x.is_null()


def nan_to_null(x: pl.Expr) -> pl.Expr:
    return pl.when(x.is_not_nan()).then(x)


def pick(values: pl.Series, index: pl.Expr) -> pl.Expr:
    """`values[index]`, null where the index is null or beyond the end."""
    return _polars.scalar_literal(values.implode()).list.get(index, null_on_oob=True)


def paired(first: pl.Expr, second: pl.Expr) -> pl.Expr:
    """Two 32-bit numbers as one, which sorts by the first and then the second."""
    return first.cast(pl.Int64) * 2**32 + second.cast(pl.Int64)


def position(x: pl.Expr, dtype: pl.DataType, keys: pl.Series) -> pl.Expr:
    """Where each value stands among distinct `keys`, of which the last may be null."""
    known = keys.drop_nulls()
    index = _position_of_value(x, dtype, known)
    if len(known) == len(keys):
        return index
    return pl.when(x.is_null()).then(pl.lit(len(known), pl.UInt32)).otherwise(index)


def _position_of_value(x: pl.Expr, dtype: pl.DataType, keys: pl.Series) -> pl.Expr:
    if keys.is_empty():
        return pl.when(x.is_null() & x.is_not_null()).then(pl.lit(0, pl.UInt32))
    if is_text(dtype):
        known = pl.Enum(keys.cast(pl.String))
        if dtype == known:
            return x.to_physical().cast(pl.UInt32)
        if isinstance(dtype, pl.Enum):
            codes = dtype.categories.cast(known, strict=False).to_physical().cast(pl.UInt32)
            return pick(codes, x.to_physical())
        return x.cast(known, strict=False).to_physical().cast(pl.UInt32)
    if len(keys) <= _LONGEST_HASHED_TABLE:
        codes = pl.int_range(len(keys), dtype=pl.UInt32, eager=True)
        return x.replace_strict(keys, codes, default=None, return_dtype=pl.UInt32)
    ordered = keys.sort()
    below = _polars.bin_index(x, ordered.slice(1))
    return pl.when(pick(ordered, below) == x).then(pick(keys.arg_sort().cast(pl.UInt32), below))


@cache
def _byte(number: int) -> pl.Expr:
    return _polars.scalar_literal(pl.Series([number], dtype=pl.UInt8))


def edges_reached(x: pl.Expr, edges: list[float], *, right_closed: bool) -> pl.Expr:
    """How many of a few rising edges each value passes, as `UInt8`; null for NaN."""
    count: pl.Expr = pl.when(x.is_not_nan()).then(_byte(len(edges)))
    for passed, edge in reversed(list(enumerate(map(_polars.number_literal, edges)))):
        stays = x <= edge if right_closed else x < edge
        count = pl.when(stays).then(_byte(passed)).otherwise(count)
    return count


def checked(result: pl.Expr, *, bad: pl.Expr, shown: pl.Expr, message: str) -> pl.Expr:
    """`result`, in a query that fails with the message and a value if any row is `bad`.

    Polars has no expression that raises, and a callback would end pushdown and saving. A strict
    cast of text to a number does raise, and quotes the text.
    """
    text = pl.lit(f"{QUERY_CHECK_MARK}{message}, got ") + pl.when(bad).then(shown).cast(pl.String)
    raising = pl.when(text.cast(pl.Int8).is_not_null()).then(result)
    return pl.when(bad).then(raising).otherwise(result)


def log1p(x: pl.Expr, one_more: pl.Expr) -> pl.Expr:
    """log(1 + x) to the last digit, given `x + 1`, at twice the speed of Polars' own."""
    lost = (x - (one_more - 1.0)) / one_more
    return one_more.log() + pl.when(one_more.is_between(1e-300, 1e300)).then(lost).otherwise(0.0)


def expm1(x: pl.Expr) -> pl.Expr:
    """exp(x) - 1, with its digits kept near zero."""
    half = x * 0.5
    return pl.when(x.abs() < 1.0).then(2.0 * half.sinh() * half.exp()).otherwise(x.exp() - 1.0)
