"""Tables of categories, as the encoders learn and read them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.data import with_group
from polars_fe.core.learned import Params
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.graph.lowering import lowered
from polars_fe.graph.operations import Check
from polars_fe.stats.base import Learning
from polars_fe.stats.counts import RowCounts, count_frequent
from polars_fe.transforms.narrow_floats import widened

# This many fractions pass for categories, however seldom each occurs.
_FEW_FRACTIONS = 20
# A column with no more categories is counted in a single scan.
HELD_CATEGORIES = 50_000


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
    if isinstance(dtype, pl.Enum):
        # Categories that were numbers in pandas are their digits here.
        categories = [str(each) if checks.is_number(each) else each for each in categories]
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
    match categories.dtype:
        case pl.String():
            return categories
        case pl.Duration():
            return categories.dt.to_string("polars")
        case pl.Binary():
            return categories.bin.encode("hex")
        case pl.Time():
            return categories.dt.to_string("%T%.f")
    return categories.cast(pl.String)


def has_many_fractions(categories: pl.Series) -> bool:
    return len(categories) > _FEW_FRACTIONS and _is_fraction(categories).sum() > _FEW_FRACTIONS


def _is_fraction(values: pl.Series) -> pl.Series:
    """Whole floats are often codes, from a reader that has no missing integers."""
    if not (values.dtype.is_float() or values.dtype.is_decimal()):
        return pl.Series([], dtype=pl.Boolean)
    numbers = values.cast(pl.Float64)
    return (numbers != numbers.floor()).fill_null(False)


def refuse_continuous(x: ColumnNode, table: pl.DataFrame) -> Learning[None]:
    """Raise if the column's table of `group`, `category` and `n` shows measurements.

    The share of rows whose value occurs once estimates how often a new row's value is unseen.
    """
    if not has_many_fractions(table["category"]):
        return
    if table["n"].dtype.is_float():
        # Weights hide how many rows have each value.
        table = with_group((yield from count_frequent(x, HELD_CATEGORIES, RowCounts)).table)
    overall = table.filter(table["group"] == table["group"].max())
    rows = overall["n"].filter(_is_fraction(overall["category"])).to_numpy()
    if len(rows) > _FEW_FRACTIONS and np.count_nonzero(rows == 1) > rows.sum() / 2:
        raise FeatureError(
            "it holds continuous numbers, so new rows would match none of its categories; cut it "
            "into bins first, with `bin_quantile` or `bin_by_target`, or cast it to `pl.String` "
            "if its values are labels"
        )


def as_learned(x: pl.Expr, dtype: pl.DataType, p: Params) -> pl.Expr:
    """Values of type `dtype`, ready to be looked up among the table's categories.

    Any text will do, so an `Enum` can meet new categories. Floats match in the narrower type.
    """
    categories = p.table["category"]
    learned = categories.dtype
    if dtype == learned or (exprs.is_text(dtype) and exprs.is_text(learned)):
        return x
    if not (dtype.is_float() and learned.is_float()):
        raise FeatureError(f"its categories have type {learned}, got {dtype}")
    if learned == pl.Float16 or dtype == pl.Float64:
        return x.cast(learned)
    distinct = categories.drop_nulls().unique().sort()
    rounded = distinct.cast(dtype)
    wide = widened(x, dtype, distinct.to_list()).cast(learned)
    if rounded.n_unique() == len(rounded):
        return wide
    shared = rounded.filter(rounded.is_duplicated()).cast(pl.Float64)
    message = f"column {p.name!r}: {dtype} can't tell some categories apart; give it as {learned}"
    is_shared = x.cast(pl.Float64).is_in(shared.implode())
    return lowered(Check(wide, is_shared, x, message))


def row_of(x: pl.Expr, p: Params) -> pl.Expr:
    """The table's row for each value."""
    return p.row_of(as_learned(x, p.dtype, p))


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
