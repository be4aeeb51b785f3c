"""What the exports read of a date is what Polars reads."""

import random

import polars as pl
import pytest

import polars_fe as fe
from polars_fe.transforms.date_formats import _DAYS, clocks_after
from polars_fe.transforms.plain_dates import PlainReader, can_read_plainly
from tests.serving.cases import DATE_FORMATS

# A name that touches numbers has no mark to split at.
FORMATS = sorted({*_DAYS, *DATE_FORMATS, "%F %R", "%Y%m%d%H%M%S", "%F %T%:z"} - {"%d%B%Y"})


def plainly(texts, form):
    query, names = texts.to_frame("0").lazy(), map(str, range(1, 999))

    def once(part):
        nonlocal query
        query = query.with_columns(part.alias(name := next(names)))
        return pl.col(name)

    read = PlainReader(once).microseconds(pl.col("0"), form, clocks_after(form))
    return query.select(read).collect(optimizations=pl.QueryOptFlags.none()).to_series()


def mistyped(text, choose):
    at = choose.randrange(len(text) + 1)
    typed = choose.choice([*"0123456789 -+:.,/TZ", "", "", "st", " UTC"])
    return text[:at] + typed + text[at + choose.randrange(2) :]


@pytest.mark.parametrize("form", FORMATS)
def test_it_reads_the_format_and_never_another_time_than_polars(form):
    assert can_read_plainly(form)
    choose = random.Random(0)
    ticks = [choose.randrange(3 * 10**15) for _ in range(100)]
    moments = pl.Series(ticks).cast(pl.Datetime("us", "America/St_Johns"))
    ends = [f" {clock}" for clock in clocks_after(form) if "%d" in form]
    spelled = [t for end in ("", *ends) for t in moments.dt.to_string(form.replace("#", ":") + end)]
    texts = pl.Series(spelled + [mistyped(choose.choice(spelled), choose) for _ in range(4000)])
    step = fe.to_datetime("t", form, errors="null").dt.epoch("us")
    expected, found = texts.to_frame("t").select(step).to_series(), plainly(texts, form)
    assert not found.head(len(spelled)).has_nulls()
    assert texts.filter(found.is_not_null() & found.ne_missing(expected)).to_list() == []


def test_a_short_year_is_two_digits_and_no_other_sign():
    days = pl.DataFrame({"t": ["15-03-04", "15-03-4Z", "15-03--4"]})
    years = days.select(fe.to_datetime("t", "%d-%m-%y", errors="null").dt.year())
    assert years["t"].to_list() == [2004, None, None]


@pytest.mark.parametrize("form", ["%d%B%Y", "%j/%Y", "%s", "%d/%m", "%F %I:%M", "%F %H", "at %F"])
def test_other_formats_are_refused_at_the_export(form):
    assert not can_read_plainly(form)
