"""Rows that a spreadsheet has around its data, and that a reader takes for data."""

from __future__ import annotations

import numpy as np
import polars as pl

from polars_fe.explore.column import Column
from polars_fe.transforms.marks import MISSING_TEXTS


def odd_row(columns: list[Column]) -> str | None:
    """What is wrong and what to do, if a table that is seen whole has a row of units or totals."""
    if len(columns[0].raw) < 5 or columns[0].counted:
        return None
    read = [x for x in columns if x.holds]
    headed = [x for x in read if _is_word(x.raw[0]) and not x.is_present[0]]
    # Units leave no number in their row, and are words that no other row has.
    filled = [x.is_present[0] for x in columns if x.numbers is not None]
    is_empty = len(filled) > 1 and not any(filled)
    if headed and is_empty and all(_is_only_in_first_row(x.raw) for x in headed):
        return (
            f"the first row seems to hold units or more headings, such as {headed[0].raw[0]!r} in "
            f"{headed[0].name!r}; read the file with `skip_rows_after_header=1`"
        )
    summed = [x for x in columns if x.values.dtype.is_numeric() and _ends_in_its_sum(x)]
    is_labelled = any(
        isinstance(last := x.raw[-1], str) and "total" in last.lower() for x in columns
    )
    if sum(x.levels > 5 for x in summed) + is_labelled > 1:
        return (
            f"the last row seems to hold totals, such as the sum of {summed[0].name!r}; "
            "leave it out with `.head(-1)`"
        )
    return None


def _is_word(cell: object) -> bool:
    return isinstance(cell, str) and cell.strip().lower() not in MISSING_TEXTS


def _is_only_in_first_row(texts: pl.Series) -> bool:
    return texts.to_list().count(texts[0]) == 1


def _ends_in_its_sum(x: Column) -> bool:
    assert x.numbers is not None
    with np.errstate(all="ignore"):
        last, total = x.numbers[-1], np.nansum(x.numbers[:-1])
        return bool(last and abs(total / last - 1) < 1e-4)
