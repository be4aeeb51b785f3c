"""A first look at a table: one row to a column."""

from __future__ import annotations

import warnings

import polars as pl

from polars_fe.errors import blaming
from polars_fe.explore.column import Column
from polars_fe.explore.odd_rows import odd_row
from polars_fe.explore.quantities import Clock, Dates, Numbers
from polars_fe.explore.survey import MAX_ROWS, survey
from polars_fe.frames import Frame
from polars_fe.stats.target import Task

_SCHEMA = pl.Schema(
    {
        "feature": pl.String(),
        "dtype": pl.String(),
        "missing": pl.Float64(),
        "distinct": pl.Int64(),
        "skew": pl.Float64(),
        "score": pl.Float64(),
        "flags": pl.List(pl.String),
    }
)


def _flags(x: Column) -> list[str]:
    raised = {
        "constant": x.is_constant,
        "identifier": x.is_identifier,
        "duplicate": x.copy_of is not None,
        "skewed": x.is_skewed,
        "sentinel": x.sentinels or (x.text and x.text.has_marks),
        "numbers_as_text": isinstance(x.holds, Numbers),
        "dates_as_text": isinstance(x.holds, Dates | Clock),
        "spellings": x.words and x.words.has_spellings and not x.is_free_text,
        "free_text": x.is_free_text,
        "leak": x.is_leak,
    }
    return [flag for flag, is_raised in raised.items() if is_raised]


def profile(
    frame: Frame,
    *,
    target: str | None = None,
    task: Task = None,
    max_rows: int | None = MAX_ROWS,
    seed: int = 0,
) -> pl.DataFrame:
    """Describe each column, and flag what needs care. It takes three scans at most.

    `missing` is the share of nulls and NaN. `distinct` counts the other values: exactly up to
    100,000 (fewer in a table of over 120 columns), and beyond by an estimate. `score` is
    `mutual_info` with the target, once numbers and dates are read from text. The `flags` are
    `constant`, `identifier`, `duplicate`, `skewed`, `sentinel`, `numbers_as_text`,
    `dates_as_text`, `spellings`, `free_text` and `leak`.

    The score and the flags that look at values come from at most `max_rows` rows, drawn with
    `seed`. Rows with no value at all are left out, with a warning that counts them. A first row
    of units or a last row of totals gets a warning too.

    >>> df = pl.DataFrame({"price": ["$5", "?", "$7"], "city": ["Oslo", "oslo ", "Rome"]})
    >>> fe.profile(df).select("feature", "distinct", "flags").rows()
    [('price', 3, ['sentinel', 'numbers_as_text']), ('city', 3, ['spellings'])]
    """
    with blaming("profile"):
        columns, blank_rows, _ = survey(frame, target, task, max_rows, seed)
    if blank_rows:
        message = f"profile: left out {blank_rows:,} of the rows, which have no value at all"
        warnings.warn(message, stacklevel=2)
    if fault := odd_row(columns):
        warnings.warn(f"profile: {fault}", stacklevel=2)
    return pl.DataFrame(list(map(_row, columns)), _SCHEMA, orient="row")


def _row(x: Column) -> tuple[object, ...]:
    missing, present, distinct, _ = x.counts
    dtype = "Enum" if isinstance(x.dtype, pl.Enum) else str(x.dtype)
    return x.name, dtype, missing / (missing + present), distinct, x.skew, x.score, _flags(x)
