"""Tables of categories, as the encoders learn and read them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.learned import Params
from polars_fe.errors import FeatureError


def check_categories(categories: Sequence[Any] | None, *, missing: bool = False) -> None:
    if categories is None:
        return
    checks.listed("categories", categories)
    plain = not any(isinstance(c, list | tuple | dict | set) or c != c for c in categories)
    checks.require(plain, "categories", "hold plain values, and no NaN", categories)
    checks.distinct("categories", categories)
    values = list(categories[:-1] if missing and len(categories) > 1 else categories)
    must = "hold None only after all the values" if missing else "not hold None"
    checks.require(None not in values, "categories", must, categories)


def declared(categories: Sequence[Any] | None, dtype: pl.DataType) -> pl.Series | None:
    """The categories that are known without data: the given ones, or those of the type."""
    if categories is None:
        if isinstance(dtype, pl.Enum):
            return dtype.categories.alias("category")
        return pl.Series("category", [False, True]) if dtype == pl.Boolean else None
    try:
        series = pl.Series("category", categories, pl.String if exprs.is_text(dtype) else dtype)
        if dtype.is_float():
            fits = series.n_unique() == len(series)
        else:
            fits = series.to_list() == list(categories)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        fits = False
    checks.require(fits, "categories", f"be values of the column's type, {dtype}", categories)
    return series


def labels_of(categories: pl.Series) -> pl.Series:
    """The categories as text, which differs where they do."""
    if categories.dtype == pl.Duration:
        return categories.dt.to_string("polars")
    if categories.dtype == pl.Binary:
        return categories.bin.encode("hex")
    if categories.dtype == pl.Time:
        return categories.dt.to_string("%T%.f")
    return categories.cast(pl.String)


def row_of(x: pl.Expr, p: Params) -> pl.Expr:
    """The table's row for each value. Any text will do, so an `Enum` can meet new categories."""
    learned = p.table["category"].dtype
    if p.dtype != learned and not (exprs.is_text(p.dtype) and exprs.is_text(learned)):
        raise FeatureError(f"its categories have type {learned}, got {p.dtype}")
    return p.row_of(x)


def with_overall(table: pl.DataFrame, size: int, learned: pl.Series | None = None) -> pl.DataFrame:
    """Give the overall rows to each of `size` groups that has no rows, or isn't in `learned`."""
    if size == 1:
        return table
    present = (table["group"] if learned is None else learned).to_numpy()
    empty = np.setdiff1d(np.arange(size - 1, dtype=np.uint32), present)
    if not len(empty):
        return table
    overall = table.filter(pl.col("group") == size - 1)
    checks.table_cells(len(empty) * len(overall) * table.width, "the groups and categories")
    copies = overall[np.tile(np.arange(len(overall)), len(empty))]
    copies = copies.with_columns(group=pl.Series(empty.repeat(len(overall))))
    own = table.filter(~np.isin(table["group"].to_numpy(), empty))
    return pl.concat([own, copies]).sort("group", maintain_order=True)


def restored(row: pl.Expr, p: Params) -> pl.Expr:
    return p.at("category", row).cast(p.dtype, strict=False)
