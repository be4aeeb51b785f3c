"""Datetimes from text."""

from __future__ import annotations

import datetime as dt

import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.data import Data, with_group
from polars_fe.core.learned import Learned, Params
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Rule, as_text, unchanged
from polars_fe.core.transform import transform
from polars_fe.errors import FeatureError, polars_message
from polars_fe.graph import ColumnNode
from polars_fe.graph.operations import Check
from polars_fe.stats.base import Learning, ask
from polars_fe.transforms.date_formats import (
    ANY_DATE,
    FormatSearch,
    clocks_after,
    has_offset,
    read_moment,
)
from polars_fe.transforms.plain_dates import PlainReader, can_read_plainly
from polars_fe.transforms.reading import ERRORS, Errors, must_be_read, only_plain, plainly_typed


def _check_format(form: str) -> None:
    """Polars reads nothing with a field that it doesn't know, but refuses to write with it."""
    checks.require(isinstance(form, str) and "%" in form, "format", "be like '%d/%m/%Y'", form)
    try:
        moment = pl.Series([dt.datetime(2001, 2, 3, tzinfo=dt.UTC)])
        moment.dt.to_string(form.replace("%#z", "%z")).str.to_datetime(form, strict=False)
    except pl.exceptions.PolarsError as error:
        cause = polars_message(error)
        raise FeatureError(
            f"`format` must be one that Polars reads ({cause}), got {form!r}"
        ) from None


def _takes(x: ColumnNode) -> ColumnNode:
    if isinstance(x.dtype, pl.Date | pl.Datetime):
        return x
    if x.dtype.is_numeric():
        raise FeatureError(
            f"it needs text, but has type {x.dtype}; cast digits like 20240309 to `pl.String`, "
            'or read seconds since 1970 with `pl.from_epoch(column, "s")`'
        )
    return as_text(x)


def _type_of(dtype: pl.DataType, form: str | None) -> pl.Datetime:
    if isinstance(dtype, pl.Datetime):
        return dtype
    return pl.Datetime("us", "UTC" if exprs.is_text(dtype) and has_offset(form or "") else None)


@transform
def to_datetime(columns: Columns, format: str | None = None, *, errors: Errors = "raise") -> Rule:
    """Read text as datetimes. With no `format`, it learns the one that reads every value.

    It knows the usual orders of digits, and English names of months. If the values don't tell day
    from month, it raises and shows both readings. A time of day, in any usual spelling, may follow
    a format that names only the day. Times with an offset come out in UTC. A year of two digits
    lies from 1970 to 2069. Columns that hold dates already are only cast.

    The texts that `mark_missing` knows become null. Other text raises, or is null with
    `errors="null"`. With `errors="null_words"`, text like "pending" is null, and a date in another
    format still raises.

    >>> fitted = fe.to_datetime("day").fit(pl.DataFrame({"day": ["03/04/2024", "25/12/2024"]}))
    >>> fitted.transform({"day": "01/02/2025 14:30"}).item()
    datetime.datetime(2025, 2, 1, 14, 30)
    """
    if format is not None:
        _check_format(format)
    checks.one_of("errors", errors, ERRORS)

    def learn(data: Data) -> Learning[Learned]:
        form = format
        if form is None and exprs.is_text(data.x.dtype):
            form = (yield from ask(FormatSearch(errors), data.x)).only_format(errors)
            if data.inline and has_offset(form):
                raise FeatureError(
                    "its times have offsets, and inline Polars needs the type of the result "
                    f"first; fit it, or pass `format={form!r}`"
                )
        blank = pl.Series("_type", [None], _type_of(data.x.dtype, form))
        return Learned(with_group(pl.DataFrame([pl.Series("format", [form], pl.String), blank])))

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        form, dtype = p.table["format"].item(), p.table["_type"].dtype
        if not exprs.is_text(p.dtype):
            is_alike = p.dtype == dtype or (p.dtype == pl.Date and dtype == pl.Datetime("us"))
            checks.require(is_alike, "its input", f"be text or {dtype}", p.dtype)
            return x.cast(dtype)
        checks.require(form is not None, "its input", "hold dates, as in the fit", p.dtype)
        text = p.compute_once(plainly_typed(x))
        moment = p.compute_once(read_moment(text, form, p.compute_once))
        if errors == "null":
            return moment
        message = (
            f"to_datetime, column {p.name!r}: some text isn't a date in the format {form!r}; "
            "correct it, or pass `errors='null'` to make such text missing"
        )
        bad = moment.is_null() & must_be_read(text, errors, ANY_DATE)
        best = p.check(moment, bad=p.compute_once(bad), shown=x, message=message)

        def read(plain: pl.Expr) -> pl.Expr:
            return (
                PlainReader(p.compute_once)
                .microseconds(plain, form, clocks_after(form))
                .cast(dtype)
            )

        def plainly() -> Check:
            message = (
                f"to_datetime, column {p.name!r}: this export reads only dates that are spelled "
                f"exactly like {form!r}"
            )
            return only_plain(read, x, p, errors, r"\d", message)

        return p.with_fallback(best, plainly) if can_read_plainly(form) else best

    return Rule(
        apply,
        learn,
        unchanged,
        _takes,
        gives=lambda dtypes: _type_of(dtypes[0], format),
        learned_type=lambda learned: learned.table["_type"].dtype,  # type: ignore[index]
        inline_names=lambda names: names,
        any_type=True,
    )
