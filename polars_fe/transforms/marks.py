"""The values that stand for "missing", in their many spellings."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any, Literal, NamedTuple

import polars as pl

from polars_fe import _polars, checks, exprs
from polars_fe.core.data import Data, with_group
from polars_fe.core.learned import Learned, Params
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Rule, as_is, unchanged
from polars_fe.core.transform import transform
from polars_fe.errors import FeatureError
from polars_fe.graph.lowering import lowered
from polars_fe.graph.operations import Check
from polars_fe.stats.base import Batch, Learning, Statistic, Weights, ask

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
SURE_TEXTS = ("", "n/a", "null", "?", "nan", *_SPREADSHEET_ERRORS)
# Among words, these may be real: North America, no veneer, an empty tank, a minus strand.
_DOUBTFUL_TEXTS = ("na", "none", "empty", "-")
MISSING_TEXTS = SURE_TEXTS + _DOUBTFUL_TEXTS
_MOST_SPELLINGS = 1024

NUMBER = r"[-+(]?\p{Sc}?[-+]?[\d.,'\s]*\d[.,]?(e[-+]?\d+)?\s?[%)\p{Sc}]?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = rf"\d+[-/.]\d+[-/.]\d+|\d{{4}}-[01]\d|(\d+[- ])?{_MONTH}[- ](\d+,? )?\d+"
_CLOCK = r"\d+:\d\d(:\d\d([.,]\d+)?)?\s?([ap]m)?\s?(z|utc|gmt|[-+]\d\d:?(\d\d)?)?"
_NUMBER_OR_DATE = rf"(?i)^({NUMBER}|({_DAY})([t ]{_CLOCK})?|{_CLOCK})$"
# Its comma may be a decimal mark, or separate thousands.
_TWO_READINGS = r"^[-+]?[1-9]\d{0,2},\d{3}$"


def _cleaned(text: pl.Expr) -> pl.Expr:
    trimmed = text.str.strip_chars()
    is_ascii = text.str.len_bytes() == text.str.len_chars()
    return pl.when(is_ascii).then(trimmed).otherwise(trimmed.str.normalize("NFC"))


def is_among(text: pl.Expr, lowercase: Sequence[str]) -> pl.Expr:
    """Whether text in form NFC is one of these in any case."""
    # Looking up every spelling is ten times as fast as lowering the text.
    if (spellings := _in_every_case(tuple(lowercase))) is not None:
        return text.is_in(spellings)
    return text.str.to_lowercase().is_in(pl.Series(lowercase, dtype=pl.String).implode())


@lru_cache(maxsize=64)
def _in_every_case(words: tuple[str, ...]) -> pl.Series | None:
    count = sum(2 ** sum(map(str.isalpha, word)) for word in words)
    if count > _MOST_SPELLINGS or not all(map(str.isascii, words)):
        return None
    cases = ([{letter, letter.upper()} for letter in word] for word in words)
    spellings = sorted("".join(word) for letters in cases for word in product(*letters))
    return pl.Series(spellings, dtype=pl.String).implode()


def held_exactly(value: Any, dtype: pl.DataType) -> pl.Series | None:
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


def check_plain(name: str, value: Any) -> None:
    plain = isinstance(value, str | int | float | dt.date | dt.time | dt.timedelta)
    checks.require(plain, name, "be text, a number, a Boolean, a date or a time", value)


def read_number(text: pl.Expr, decimal: str) -> pl.Expr:
    """The number that the text spells, or null."""
    if decimal == ",":
        # Swapped, so that a point fails to parse instead of passing for the decimal mark.
        text = text.str.replace_many([",", "."], [".", ","])
    return text.cast(pl.Float64, strict=False)


class _Words(NamedTuple):
    """The doubtful marks in some text, and one value that is no mark, number or date."""

    doubtful: frozenset[str] = frozenset()
    other: str | None = None

    @classmethod
    def of(cls, values: pl.Series) -> _Words:
        text = values.alias("text").cast(pl.String)
        text = text.filter(text.cast(pl.Float64, strict=False).is_null()).drop_nulls()
        word = pl.col("text").str.strip_chars()
        is_other = ~is_among(word, MISSING_TEXTS) & ~word.str.contains(_NUMBER_OR_DATE)
        doubtful = word.filter(is_among(word, _DOUBTFUL_TEXTS)).implode()
        query = text.unique().to_frame().lazy().select(doubtful, other=word.filter(is_other).min())
        found, other = _polars.collect_small(query).row(0)
        return cls(frozenset(found), other)

    def refuse_doubt(self) -> None:
        if self.doubtful and self.other is not None:
            doubtful, sure = sorted(self.doubtful), list(SURE_TEXTS)
            raise FeatureError(
                f"{doubtful} may be real values beside text like {self.other[:40]!r}; to keep "
                f"them, pass `values={sure}`, and to make them missing, `values={sure + doubtful}`"
            )


@dataclass(frozen=True)
class _WordSearch(Statistic[_Words]):
    label = "marks of missing values"
    weights = Weights.IRRELEVANT

    def summarize(self, batch: Batch) -> _Words:
        return _Words.of(batch.values[0])

    def merge(self, left: _Words, right: _Words) -> _Words:
        others = [words.other for words in (left, right) if words.other is not None]
        return _Words(left.doubtful | right.doubtful, min(others, default=None))


def _spellings(mark: Any) -> list[str]:
    """The texts of a mark that is an infinity, a date or a time."""
    if isinstance(mark, float) and math.isinf(mark):
        signs = ["", "+"] if mark > 0 else ["-"]
        return [sign + word for sign in signs for word in ("inf", "infinity")]
    moments = _moments_in(mark) if isinstance(mark, str) else [mark]
    timed = [moment for moment in moments if isinstance(moment, dt.date | dt.time)]
    return list(dict.fromkeys(text for each in timed for text in (str(each), each.isoformat())))


def _moments_in(text: str) -> list[dt.date | dt.time]:
    """What ISO text means in each type. Bare digits are numbers, although ISO would read them."""
    if ":" in text[:3]:
        with suppress(ValueError):
            return [dt.time.fromisoformat(text)]
    if "-" in text[:5]:
        with suppress(ValueError):
            moment = dt.datetime.fromisoformat(text)
            return [moment, moment.date()] if moment.timetz() == dt.time() else [moment]
    return []


def _number_in(text: str) -> float | None:
    for kind in (int, float):
        try:
            number: float = kind(text)
        except ValueError:
            continue
        return number if abs(number) < 2**127 or kind is float else None
    return None


@transform
def mark_missing(
    columns: Columns,
    values: Sequence[Any] | None = None,
    *,
    clean: bool = True,
    decimal: Literal[".", ","] | None = None,
) -> Rule:
    """Turn the values that stand for "missing" into nulls, and NaN too.

    By default these are the infinities, the texts "", N/A, null, ? and NaN, and a spreadsheet's
    errors, such as #N/A and #DIV/0!. Among numbers or dates, so are NA, None, empty and -. Among
    other text those four may be real, so a fit that meets one there raises, and one that first
    appears in new data stays.

    `values` replaces the whole list. Texts match in any case and with any padding. A date also
    matches its ISO text, and a number its text with either decimal mark, unless `decimal` names
    one. With `clean`, the text that stays is trimmed and brought to Unicode form NFC, so that
    equal-looking categories are equal.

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
    marks: Sequence[Any] = [*SURE_TEXTS, math.inf, -math.inf] if values is None else values
    checks.listed("values", marks)
    checks.one_of("decimal", decimal, (None, ".", ","))
    for mark in marks:
        check_plain("values", mark)
    texts = [mark for mark in marks if isinstance(mark, str)]
    numbers = [float(mark) for mark in marks if checks.is_number(mark)]

    def further_texts(words: _Words) -> list[str]:
        """What else is missing, in a column of any type that holds these words."""
        spellings = [text for mark in marks for text in _spellings(mark)]
        if values is not None:
            return spellings
        return [*_DOUBTFUL_TEXTS, *spellings] if words.other is None else []

    def learn(data: Data) -> Learning[Learned]:
        words, dtype = _Words(), data.x.dtype
        if values is None and isinstance(dtype, pl.Enum):
            words = _Words.of(dtype.categories)
        elif values is None and exprs.is_text(dtype):
            words = yield from ask(_WordSearch(), data.x)
        words.refuse_doubt()
        return Learned(with_group(pl.Series("_text", further_texts(words), pl.String).to_frame()))

    def is_marked_number(text: pl.Expr, p: Params | None) -> pl.Expr:
        """`p` is None for the categories of an `Enum`, which are looked at before any query."""
        if decimal is not None:
            return read_number(text, decimal).is_in(numbers).fill_null(False)
        commas = pl.when(text.str.contains(",", literal=True)).then(text)
        by_comma = read_number(commas, ",").is_in(numbers).fill_null(False)
        by_comma = p.compute_once(by_comma) if p else by_comma
        place = f"mark_missing, column {p.name!r}: " if p else ""
        message = (
            f"{place}some text is a mark only if its comma is a decimal mark; "
            "pass `decimal=','` if it is, or else `decimal='.'`"
        )
        unsure = pl.when(by_comma).then(text).str.contains(_TWO_READINGS)
        by_point = read_number(text, ".").is_in(numbers).fill_null(False)
        return by_point | (
            p.check(by_comma, bad=unsure, shown=text, message=message)
            if p
            else lowered(Check(by_comma, unsure, text, message))
        )

    def kept(text: pl.Expr, further: list[str], p: Params | None = None) -> pl.Expr:
        cleaned = p.compute_once(_cleaned(text)) if p else _cleaned(text)
        listed = pl.lit(pl.Series([*texts, *further], dtype=pl.String))
        marked = is_among(cleaned, pl.select(_cleaned(listed).str.to_lowercase())[:, 0].to_list())
        if numbers:
            marked |= is_marked_number(cleaned, p)
        return pl.when(~marked).then(cleaned if clean else text)

    def kept_categories(dtype: pl.Enum, further: list[str]) -> pl.Series:
        return pl.select(kept(pl.lit(dtype.categories), further)).to_series()

    def gives(dtypes: Sequence[pl.DataType]) -> pl.DataType:
        if not isinstance(dtype := dtypes[0], pl.Enum):
            return dtype
        further = further_texts(_Words.of(dtype.categories)) if values is None else []
        return pl.Enum(kept_categories(dtype, further).drop_nulls().unique(maintain_order=True))

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        further = p.table["_text"].to_list()
        if isinstance(p.dtype, pl.Enum):
            categories = kept_categories(p.dtype, further)
            return p.gather(categories.cast(gives(p.dtypes), strict=False), x.to_physical())
        if exprs.is_text(p.dtype):
            return kept(x.cast(pl.String), further, p).cast(p.dtype)
        # A CSV reader gives numbers or text as the file suits it, so "-999" marks -999 too.
        spelled = [text.replace(",", ".") if decimal == "," else text for text in texts]
        typed = [mark for mark in marks if not isinstance(mark, str)]
        typed += [*map(_number_in, spelled), *(m for text in further for m in _moments_in(text))]
        held = [held_exactly(mark, p.dtype) for mark in typed if mark is not None]
        tests = [x != p.of(mark) for mark in held if mark is not None]
        tests += [x.is_not_nan()] if p.dtype.is_float() else []
        return pl.when(tests).then(x) if tests else x

    return Rule(apply, learn, unchanged, takes=as_is, gives=gives, any_type=True)
