"""Finding missing values, reading numbers from text, and filling the gaps."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Sequence
from itertools import product
from typing import Any, Literal

import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.data import Data
from polars_fe.core.learned import Learned, Params
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Rule, always, as_is, as_number, as_text, unchanged
from polars_fe.core.transform import transform
from polars_fe.errors import FeatureError
from polars_fe.graph import Value
from polars_fe.stats.base import Learning, no_values
from polars_fe.stats.counts import as_category

MISSING_TEXTS = ("", "na", "n/a", "#n/a", "null", "none", "empty", "?", "-", "nan")
_MOST_SPELLINGS = 1024


def _cleaned(text: pl.Expr) -> pl.Expr:
    trimmed = text.str.strip_chars()
    is_ascii = text.str.len_bytes() == text.str.len_chars()
    return pl.when(is_ascii).then(trimmed).otherwise(trimmed.str.normalize("NFC"))


def _is_among(text: pl.Expr, lowercase: Sequence[str]) -> pl.Expr:
    """Whether text in form NFC is one of these in any case."""
    if all(map(str.isascii, lowercase)) and sum(2 ** len(t) for t in lowercase) <= _MOST_SPELLINGS:
        # Looking up every spelling is ten times as fast as lowering the text.
        cases = ([{letter, letter.upper()} for letter in word] for word in lowercase)
        spellings = sorted("".join(word) for letters in cases for word in product(*letters))
        return text.is_in(pl.Series(spellings, dtype=pl.String).implode())
    return text.str.to_lowercase().is_in(pl.Series(lowercase, dtype=pl.String).implode())


def _is_marked(cleaned: pl.Expr, marks: Sequence[Any]) -> pl.Expr:
    texts = pl.Series([mark for mark in marks if isinstance(mark, str)], dtype=pl.String)
    known = pl.select(_cleaned(pl.lit(texts)).str.to_lowercase()).to_series()
    marked = _is_among(cleaned, known.to_list())
    if numbers := [float(mark) for mark in marks if checks.is_number(mark)]:
        marked |= cleaned.cast(pl.Float64, strict=False).is_in(numbers).fill_null(False)
    return marked


def _held_exactly(value: Any, dtype: pl.DataType) -> pl.Series | None:
    """The value in this type, if it is of the same kind and loses nothing; floats may round."""
    given = pl.Series([value])
    if not (given.dtype == dtype.base_type() or (given.dtype.is_numeric() and dtype.is_numeric())):
        return None
    if isinstance(dtype, pl.Datetime) and (value.tzinfo is None) != (dtype.time_zone is None):
        return None
    held = given.cast(dtype, strict=False)
    if held.has_nulls():
        return None
    return held if dtype.is_float() or held.cast(given.dtype).equals(given) else None


def _check_plain(name: str, value: Any) -> None:
    plain = isinstance(value, str | int | float | dt.date | dt.time | dt.timedelta)
    checks.require(plain, name, "be text, a number, a Boolean, a date or a time", value)


@transform
def mark_missing(
    columns: Columns, values: Sequence[Any] | None = None, *, clean: bool = True
) -> Rule:
    """Turn the values that stand for "missing" into nulls, and NaN too.

    By default these are the infinities and the texts "", NA, N/A, #N/A, null, none, empty, ?, -
    and NaN. `values` replaces that list. Texts match in any case and with any padding, and a
    number also matches its text. With `clean`, the text that stays is trimmed and brought to
    Unicode form NFC, so that equal-looking categories are equal.

    >>> df = pl.DataFrame({"city": [" Oslo", "n/a", "?"], "age": [31, -999, 40]})
    >>> df.select(fe.mark_missing("city"), fe.mark_missing("age", [-999]))
    shape: (3, 2)
    ┌──────┬──────┐
    │ city ┆ age  │
    │ ---  ┆ ---  │
    │ str  ┆ i64  │
    ╞══════╪══════╡
    │ Oslo ┆ 31   │
    │ null ┆ null │
    │ null ┆ 40   │
    └──────┴──────┘
    """
    marks = [*MISSING_TEXTS, math.inf, -math.inf] if values is None else values
    checks.listed("values", marks)
    checks.one_of("clean", clean, (True, False))
    for mark in marks:
        _check_plain("values", mark)

    def kept(text: pl.Expr, cleaned: pl.Expr) -> pl.Expr:
        return pl.when(~_is_marked(cleaned, marks)).then(cleaned if clean else text)

    def kept_categories(dtype: pl.Enum) -> pl.Series:
        text = pl.lit(dtype.categories)
        return pl.select(kept(text, _cleaned(text))).to_series()

    def gives(dtypes: Sequence[pl.DataType]) -> pl.DataType:
        if not isinstance(dtypes[0], pl.Enum):
            return dtypes[0]
        return pl.Enum(kept_categories(dtypes[0]).drop_nulls().unique(maintain_order=True))

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        if isinstance(p.dtype, pl.Enum):
            return exprs.pick(kept_categories(p.dtype).cast(gives(p.dtypes)), x.to_physical())
        if exprs.is_text(p.dtype):
            text = x.cast(pl.String)
            return kept(text, p.bind(_cleaned(text))).cast(p.dtype)
        # A CSV reader gives numbers or text as the file suits it, so "-999" marks -999 too.
        typed = [_number_in(mark) if isinstance(mark, str) else mark for mark in marks]
        held = [_held_exactly(mark, p.dtype) for mark in typed if mark is not None]
        tests = [x != p.of(mark) for mark in held if mark is not None]
        tests += [x.is_not_nan()] if p.dtype.is_float() else []
        return pl.when(tests).then(x) if tests else x

    return Rule(apply, invert=unchanged, takes=as_is, gives=gives, any_type=True)


def _number_in(text: str) -> float | None:
    for kind in (int, float):
        try:
            number: float = kind(text)
        except ValueError:
            continue
        return number if abs(number) < 2**127 or kind is float else None
    return None


@transform
def to_number(columns: Columns, *, decimal: str = ".") -> Rule:
    """Read text as floats. The texts that `mark_missing` knows become null; other text raises.

    Thousands separators are never guessed, so "1,234" raises unless `decimal=","`, when it is a
    little over one. Columns that hold numbers already are only cast.

    >>> pl.DataFrame({"price": [" 1,5", "?", "20"]}).select(fe.to_number("price", decimal=","))
    shape: (3, 1)
    ┌───────┐
    │ price │
    │ ---   │
    │ f64   │
    ╞═══════╡
    │ 1.5   │
    │ null  │
    │ 20.0  │
    └───────┘
    """
    checks.one_of("decimal", decimal, (".", ","))

    def takes(x: Value) -> Value:
        return as_text(x) if exprs.is_text(x.dtype) else as_number(x)

    def read(text: pl.Expr) -> pl.Expr:
        if decimal == ",":
            # Swapped, so that a point fails to parse instead of passing for the decimal mark.
            text = text.str.replace_many([",", "."], [".", ","])
        return text.cast(pl.Float64, strict=False)

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        if p.dtype.is_float():
            return exprs.nan_to_null(x)
        # Most text reads as it is. Only the rest is trimmed and looked up.
        plain = p.bind(read(x))
        text = p.bind(pl.when(plain.is_null()).then(x).str.strip_chars())
        number = p.bind(plain.fill_null(read(text)))
        message = (
            f"to_number, column {p.name!r}: some text isn't a number with the decimal mark "
            f"{decimal!r}; set `decimal=`, remove units and thousands separators with "
            "`str.replace_all`, or name the text in `mark_missing`"
        )
        bad = p.bind(number.is_null() & ~_is_among(text, MISSING_TEXTS))
        return exprs.checked(exprs.nan_to_null(number), bad=bad, shown=text, message=message)

    return Rule(apply, invert=unchanged, takes=takes, any_type=True)


@transform
def is_missing(columns: Columns) -> Rule:
    """Write `{column}_missing`, which is true for null and NaN. In a pipeline the column stays.

    >>> pl.DataFrame({"x": [1.0, None, float("nan")]}).select(fe.is_missing("x"))
    shape: (3, 1)
    ┌───────────┐
    │ x_missing │
    │ ---       │
    │ bool      │
    ╞═══════════╡
    │ false     │
    │ true      │
    │ true      │
    └───────────┘
    """
    return Rule(
        lambda x, p: {f"{p.name}_missing": exprs.is_missing(x, p.dtype)},
        takes=as_is,
        gives=always(pl.Boolean),
        names=lambda names: [f"{names[0]}_missing"],
    )


@transform
def impute(
    columns: Columns,
    strategy: Literal["mean", "median", "mode", "constant"] = "median",
    *,
    value: Any = None,
) -> Rule:
    """Fill null and NaN with the column's mean, median or mode, or with a constant `value`.

    The mean and the median give floats. The mode keeps the column's type, and ties go to the
    first in sorted order. A constant keeps it too if it fits: else numbers become floats, and an
    `Enum` gains a category.

    >>> df = pl.DataFrame({"x": [1, 2, None], "city": ["Oslo", None, "Oslo"]})
    >>> df.select(fe.impute("x", "mean"), fe.impute("city", "mode"))
    shape: (3, 2)
    ┌─────┬──────┐
    │ x   ┆ city │
    │ --- ┆ ---  │
    │ f64 ┆ str  │
    ╞═════╪══════╡
    │ 1.0 ┆ Oslo │
    │ 2.0 ┆ Oslo │
    │ 1.5 ┆ Oslo │
    └─────┴──────┘
    """
    checks.one_of("strategy", strategy, ("mean", "median", "mode", "constant"))
    if strategy == "constant":
        checks.require(value is not None and value == value, "value", "be given, not NaN", value)
        _check_plain("value", value)
        return _constant(value)
    checks.require(value is None, "value", 'go with the strategy "constant"', value)

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        return _filled(x, p.dtype, p[strategy].cast(p.dtype))

    def learn(data: Data) -> Learning[Learned]:
        if strategy == "mean":
            return Learned(mean=(yield from data.moments()).mean)
        return Learned(median=(yield from data.quantiles([0.5])).values[:, 0])

    if strategy == "mode":
        return Rule(apply, _learn_mode, unchanged, takes=as_is, gives=lambda dtypes: dtypes[0])
    return Rule(apply, learn, unchanged)


def _filled(x: pl.Expr, dtype: pl.DataType, fill: pl.Expr) -> pl.Expr:
    return (x.fill_nan(fill) if dtype.is_float() else x).fill_null(fill)


def _learn_mode(data: Data) -> Learning[Learned]:
    table = yield from data.counts(category=as_category(data.x))
    category = table["category"]
    table = table.filter(
        category.is_finite() if category.dtype.is_float() else category.is_not_null()
    )
    if table.is_empty():
        raise no_values()
    best = table.sort(["group", "n"], descending=[False, True], maintain_order=True)
    best = best.filter(best["group"].is_first_distinct())
    # The last row is the overall mode, which groups with no values take.
    rows = pl.repeat(len(best) - 1, data.size, dtype=pl.Int64, eager=True)
    return Learned(mode=best["category"].gather(rows.scatter(best["group"], range(len(best)))))


def _constant(value: Any) -> Rule:
    def gives(dtypes: Sequence[pl.DataType]) -> pl.DataType:
        (dtype,) = dtypes
        if isinstance(dtype, pl.Null):
            return pl.Series([value]).dtype
        if isinstance(value, str) and isinstance(dtype, pl.Enum):
            return pl.Enum(list(dict.fromkeys([*dtype.categories, value])))
        if (isinstance(value, str) and exprs.is_text(dtype)) or _held_exactly(
            value, dtype
        ) is not None:
            return dtype
        if exprs.is_number(dtype) and isinstance(value, int | float):
            return pl.Float64()
        raise FeatureError(f"`value` must suit its type, {dtype}, got {value!r}")

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        dtype = gives(p.dtypes)
        return _filled(x.cast(dtype), dtype, p.of(pl.Series([value]).cast(dtype)))

    return Rule(apply, invert=unchanged, takes=as_is, gives=gives)
