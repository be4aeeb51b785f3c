"""Categories as codes and frequencies, and rare ones as one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_fe import checks, limits
from polars_fe.core.data import Data, with_group
from polars_fe.core.learned import Learned, Params
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Rule, always
from polars_fe.core.transform import transform
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.numerics.ties import reaches, rounded
from polars_fe.stats.base import Learning, no_values
from polars_fe.stats.counts import (
    as_category,
    count_frequent,
    too_many_values,
)
from polars_fe.transforms.categories import (
    HELD_CATEGORIES,
    check_categories,
    declared,
    labels_of,
    refuse_continuous,
    restored,
    row_of,
    with_overall,
)


@transform
def ordinal(columns: Columns, categories: Sequence[Any] | None = None) -> Rule:
    """Number the categories from 0: as given, in an `Enum`'s order, or else sorted.

    Unseen categories and missing values give null.

    >>> pl.DataFrame({"size": ["L", "S", "?"]}).select(fe.ordinal("size", ["S", "M", "L"]))
    shape: (3, 1)
    ┌──────┐
    │ size │
    │ ---  │
    │ u32  │
    ╞══════╡
    │ 2    │
    │ 0    │
    │ null │
    └──────┘
    """
    check_categories(categories)

    def learn(data: Data) -> Learning[Learned]:
        if (known := declared(categories, data.x.dtype)) is not None:
            table = with_group(known.to_frame())
        else:
            table = (yield from data.counts(category=data.x)).drop_nulls()
            yield from refuse_continuous(data.x, table)
            if table.is_empty() and not data.inline:
                raise no_values()
            table = with_overall(table.drop("n"), data.size)
        groups = table["group"].to_numpy()
        codes = pl.int_range(len(table), eager=True) - groups.searchsorted(groups)
        return Learned(table.with_columns(code=codes.cast(pl.UInt32)))

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        return row_of(x, p) - p.first_row if p.groups else row_of(x, p)

    def invert(y: pl.Expr, p: Params) -> pl.Expr:
        code = y.cast(pl.Float64).round().cast(pl.UInt32, strict=False).cast(pl.Int64)
        row = code + p.first_row
        return restored(pl.when(p.at("code", row) == code).then(row), p)

    return Rule(apply, learn, invert, as_category, always(pl.UInt32), any_type=True)


@transform
def group_rare(
    columns: Columns,
    *,
    min_frequency: float = 0.01,
    max_categories: int | None = None,
    label: str = "rare",
) -> Rule:
    """Replace rare and unseen categories with `label`. The result is text; missing stays missing.

    A category stays if it has at least `min_frequency` rows: a float is a share of all rows, and
    an integer is a count. `max_categories` bounds the result, with the label as one of them. The
    fit holds only candidates, so an identifier of any length is safe.

    >>> pl.DataFrame({"c": ["a", "a", "b"]}).select(fe.group_rare("c", min_frequency=2))
    shape: (3, 1)
    ┌──────┐
    │ c    │
    │ ---  │
    │ str  │
    ╞══════╡
    │ a    │
    │ a    │
    │ rare │
    └──────┘
    """
    is_count = checks.is_count(min_frequency)
    usable = checks.is_number(min_frequency) and min_frequency >= 0
    must = "be a share from 0 to 1, or a whole count"
    checks.require(
        usable and (is_count or min_frequency <= 1), "min_frequency", must, min_frequency
    )
    if max_categories is not None:
        checks.count("max_categories", max_categories, 2)
    checks.require(isinstance(label, str), "label", "be text", label)

    def frequent(table: pl.DataFrame, rows: pl.Expr) -> pl.DataFrame:
        # A division of columns, since one by a literal can miss an exact share by a digit.
        share = table["n"].to_numpy() / table.select(rows).to_series().to_numpy()
        kept = table.filter(reaches(table["n"].to_numpy() if is_count else share, min_frequency))
        kept = kept.drop_nulls("category")
        if max_categories is None:
            return kept
        tied = kept.with_columns(n=rounded(kept["n"].to_numpy()))
        places = tied.select(pl.col("n").rank("ordinal", descending=True).over("group"))
        return kept.filter(places.to_series() < max_categories)

    def sketched(x: ColumnNode) -> Learning[tuple[pl.DataFrame, bool]]:
        held = HELD_CATEGORIES
        while True:
            table, rows, others = yield from count_frequent(x, held)
            kept = frequent(with_group(table), pl.lit(rows))
            is_full = len(kept) + 1 == max_categories
            least = min_frequency if is_count else min_frequency * rows
            least = kept["n"].to_numpy().min() if is_full else least
            if others < least or not others:
                if kept.is_empty():
                    yield from refuse_continuous(x, with_group(table))
                return kept, bool(others or table["category"].count())
            if held >= limits.DISTINCT_VALUES:
                raise too_many_values()
            # No category that the sketch drops has more than `rows / held` rows.
            needed = math.ceil(rows / least) if least else limits.DISTINCT_VALUES
            held = min(max(needed, 2 * held), 10 * held, limits.DISTINCT_VALUES)

    def learn(data: Data) -> Learning[Learned]:
        if data.keys:
            table = yield from data.counts(category=data.x)
            valued = table.drop_nulls("category")["group"]
            kept = with_overall(frequent(table, pl.col("n").sum().over("group")), data.size, valued)
            has_values = len(valued) > 0
            if kept.is_empty():
                yield from refuse_continuous(data.x, table)
        else:
            kept, has_values = yield from sketched(data.x)
        if not (has_values or data.inline):
            raise no_values()
        if label in labels_of(kept["category"]):
            raise FeatureError(
                f"rare categories would merge with a frequent one; pass another `label=`, "
                f"got {label!r}"
            )
        return Learned(kept.rename({"n": "count"}))

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        labels = labels_of(p.table["category"]).extend_constant(label, 1)
        return p.gather(labels, pl.when(x.is_not_null()).then(row_of(x, p).fill_null(len(p.table))))

    return Rule(apply, learn, None, as_category, always(pl.String), any_type=True)


@transform
def frequency_encode(columns: Columns) -> Rule:
    """Replace each category with its share of the rows. Missing is a category; unseen gives 0.

    >>> pl.DataFrame({"c": ["a", "a", "b", None]}).select(fe.frequency_encode("c"))
    shape: (4, 1)
    ┌──────┐
    │ c    │
    │ ---  │
    │ f64  │
    ╞══════╡
    │ 0.5  │
    │ 0.5  │
    │ 0.25 │
    │ 0.25 │
    └──────┘
    """

    def learn(data: Data) -> Learning[Learned]:
        table = yield from data.counts(category=data.x)
        yield from refuse_continuous(data.x, table)
        share = pl.col("n") / pl.col("n").sum().over("group")
        return Learned(table.select("group", "category", frequency=share))

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        return p.at("frequency", row_of(x, p)).fill_null(0.0)

    return Rule(apply, learn, None, as_category, always(pl.Float64), any_type=True)
