"""Categories as one indicator column each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import polars as pl

from polars_fe import checks
from polars_fe.core.data import Data, with_group
from polars_fe.core.learned import Learned, Params
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Outputs, Rule, always, from_data
from polars_fe.core.transform import transform
from polars_fe.errors import FeatureError, LimitError
from polars_fe.graph import ColumnNode
from polars_fe.graph.bag import Bag
from polars_fe.graph.family import Family, Member
from polars_fe.graph.lowering import gather, look_up
from polars_fe.graph.node import conversion_of
from polars_fe.stats.base import Batch, Learning, Weights, ask, no_values
from polars_fe.stats.counts import RowCounts, as_category, count
from polars_fe.stats.items import ItemCounts
from polars_fe.stats.tallies import FewValues, Missing
from polars_fe.transforms.categories import (
    as_learned,
    check_categories,
    declared,
    has_many_fractions,
    labels_of,
    refuse_continuous,
    restored,
)


class FewCategories(FewValues):
    """Stops the scan at the first batch that shows too many. `most` leaves room for a null."""

    label = "categories"

    def _distinct(self, series: pl.Series) -> pl.Series:
        values = super()._distinct(series)
        if len(values) > self.most:
            raise LimitError(_too_many(self.most - 1))
        return values


class FewItems(FewCategories):
    """The categories in a column of lists."""

    def summarize(self, batch: Batch) -> pl.Series:
        items = batch.values[0].explode(empty_as_null=False).drop_nulls()
        return super().summarize(batch._replace(values=[items]))


class _RowsWithItem(ItemCounts):
    """Counts rows whatever they weigh."""

    weights = Weights.IRRELEVANT


def _indicator_type(dtype: Any, max_categories: int, keep: bool) -> pl.DataType:
    checks.count("max_categories", max_categories)
    kinds = (pl.DataType, type(pl.UInt8))
    usable = isinstance(dtype, kinds) and (dtype.is_integer() or dtype.is_float())
    must = "be a Polars integer, float or Boolean type"
    checks.require(usable or dtype == pl.Boolean, "dtype", must, dtype)
    return always(dtype)(())


def _too_many(max_categories: int) -> str:
    return (
        "it has more categories than `max_categories`; use `group_rare` first, use "
        "`target_encode`, cut numbers into bins with `bin_quantile`, drop it if it is an "
        f"identifier, or raise the limit of {max_categories:,}"
    )


def _checked(categories: pl.Series, max_categories: int) -> Learned:
    if categories.count() > max_categories:
        raise LimitError(_too_many(max_categories))
    if categories.has_nulls() and "missing" in labels_of(categories).to_list():
        raise FeatureError(
            "its missing values and one of its categories would share a column; use `impute` or "
            "`mark_missing` first, or rename the category 'missing'"
        )
    return Learned(with_group(categories.to_frame()))


def _found(kind: type[FewCategories], x: ColumnNode, max_categories: int) -> Learning[pl.Series]:
    found = yield from ask(kind(max_categories + 1), x)
    categories = found.alias("category")
    if not categories.count():
        raise no_values()
    if has_many_fractions(categories):
        keys = ("category",)
        counts = _RowsWithItem(keys) if kind is FewItems else RowCounts(keys)
        yield from refuse_continuous(x, with_group((yield from count(counts, x))))
    return categories


def _column_names(p: Params) -> list[str]:
    labels = labels_of(p.table.get_column("category")).to_list()
    return [f"{p.name}_{'missing' if text is None else text}" for text in labels]


@cache
def _indicator(kind: pl.DataType, keeps_nulls: bool) -> Member:
    if keeps_nulls:
        return lambda code, at: (code == at).cast(kind)
    # A choice between two values is three times as fast as a cast of the comparison.
    one, zero = pl.lit(1, kind), pl.lit(0, kind)
    return lambda code, at: pl.when(code.eq_missing(at)).then(one).otherwise(zero)


@transform
def one_hot(
    columns: Columns,
    categories: Sequence[Any] | None = None,
    *,
    drop_first: bool = False,
    dtype: Any = pl.UInt8,
    max_categories: int = 1000,
    keep: bool = False,
) -> Rule:
    """One indicator for each category, named `{column}_{category}`. An unseen one gives zeros.

    A fit that meets missing values adds `{column}_missing`; so does a last `None` in `categories`.
    Without that column they give zeros, or nulls under `drop_first`. Inline, it needs
    `categories`, an `Enum` or a `Boolean`. All groups of `.over` share the same columns.

    >>> df = pl.DataFrame({"c": ["b", "a", None]})
    >>> fe.one_hot("c").fit(df).transform(df)
    shape: (3, 3)
    ┌─────┬─────┬───────────┐
    │ c_a ┆ c_b ┆ c_missing │
    │ --- ┆ --- ┆ ---       │
    │ u8  ┆ u8  ┆ u8        │
    ╞═════╪═════╪═══════════╡
    │ 0   ┆ 1   ┆ 0         │
    │ 1   ┆ 0   ┆ 0         │
    │ 0   ┆ 0   ┆ 1         │
    └─────┴─────┴───────────┘
    """
    check_categories(categories, missing=True)
    kind = _indicator_type(dtype, max_categories, keep)

    def learn(data: Data) -> Learning[Learned]:
        known = declared(categories, data.x.dtype)
        if known is None:
            known = yield from _found(FewCategories, data.x, max_categories)
        elif categories is None and not data.inline and len(known) <= max_categories:
            missing, _ = yield from ask(Missing(), data.x)
            known = known.extend_constant(None, int(missing > 0))
        return _checked(known, max_categories)

    def apply(x: pl.Expr, p: Params) -> Outputs:
        categories = p.table.get_column("category")
        keeps_nulls = drop_first and not categories.has_nulls()
        names, kept = _column_names(p)[drop_first:], categories.slice(drop_first)
        indicator = _indicator(kind, keeps_nulls)
        if p.is_inline and categories.dtype == p.dtype:
            # An eager query would look up the codes again for each output.
            return [(name, indicator(x, p.of(kept.slice(at, 1)))) for at, name in enumerate(names)]
        # Every output reads the codes, so the narrower they are, the faster.
        narrow = pl.UInt8() if len(kept) < 256 else pl.UInt32()
        code = p.look_up(as_learned(x, p.dtype, p), p.dtype, kept).fill_null(len(kept)).cast(narrow)
        code = pl.when(x.is_not_null()).then(code) if keeps_nulls else code
        return Family(names, code, indicator, narrow, Bag(len(names), kind))

    def invert(outputs: Mapping[str, pl.Expr], p: Params) -> pl.Expr:
        names = _column_names(p)
        hot = {i: outputs[n].cast(pl.Float64) > 0.5 for i, n in enumerate(names) if n in outputs}
        rows = [pl.when(is_hot).then(i) for i, is_hot in hot.items()]
        # Zeros stand for the dropped category only if no other column is absent.
        if drop_first and hot and len(hot) == len(names) - 1:
            rows.append(pl.when(~pl.any_horizontal(hot.values())).then(0))
        return restored(pl.coalesce(*rows, pl.lit(None, pl.UInt32)), p)

    return Rule(
        apply, learn, invert, as_category, always(kind), from_data, replaces=not keep, any_type=True
    )


def _as_items(x: ColumnNode) -> ColumnNode:
    if not isinstance(x.dtype, pl.List | pl.Array):
        raise FeatureError(f"it needs lists, but has type {x.dtype}; `str.split` makes them")
    item = ColumnNode(x.name, always(x.dtype.inner)(()))
    plain = as_category(item)
    if plain is item and isinstance(x.dtype, pl.List):
        return x

    def convert(ref: pl.Expr) -> pl.Expr:
        lists = ref.cast(pl.List(item.dtype))
        return lists if plain is item else lists.list.eval(conversion_of(plain, item, pl.element()))

    return x.converted("items", convert, pl.List(plain.dtype))


@transform
def multi_hot(
    columns: Columns,
    categories: Sequence[Any] | None = None,
    *,
    dtype: Any = pl.UInt8,
    max_categories: int = 1000,
    keep: bool = False,
) -> Rule:
    """One indicator for each category that a column of lists holds: `{column}_{category}`.

    Unseen and missing items are skipped, and a missing list gives nulls. Inline, it needs
    `categories`, or lists of an `Enum` or of `Boolean`.

    >>> pl.DataFrame({"t": [["a", "b"], ["b"], []]}).select(fe.multi_hot("t", ["a", "b"]))
    shape: (3, 2)
    ┌─────┬─────┐
    │ t_a ┆ t_b │
    │ --- ┆ --- │
    │ u8  ┆ u8  │
    ╞═════╪═════╡
    │ 1   ┆ 1   │
    │ 0   ┆ 1   │
    │ 0   ┆ 0   │
    └─────┴─────┘
    """
    check_categories(categories)
    kind = _indicator_type(dtype, max_categories, keep)

    def learn(data: Data) -> Learning[Learned]:
        known = declared(categories, _item_type(data.x.dtype))
        if known is None:
            known = yield from _found(FewItems, data.x, max_categories)
        return _checked(known, max_categories)

    def apply(x: pl.Expr, p: Params) -> Outputs:
        item = _item_type(p.dtype)
        place = look_up(as_learned(pl.element(), item, p), item, p.table["category"])
        places = p.compute_once(x.list.eval(place).list.unique())
        names = _column_names(p)

        # Fold each list into words of 64 bits once, so that no output has to search it.
        @cache
        def word(start: int) -> pl.Expr:
            bits = pl.Series([1 << i for i in range(64)], dtype=pl.UInt64)
            bit = pl.element().cast(pl.Int64) - start
            bit = pl.when(bit >= 0).then(bit) if start else pl.element()
            return p.compute_once(places.list.eval(gather(bits, bit)).list.sum())

        def search(at: int) -> pl.Expr:
            return x.list.contains(p.of(p.table["category"].slice(at, 1)))

        def member(_: pl.Expr, at: int) -> pl.Expr:
            bit = word(at - at % 64) & pl.lit(1 << at % 64, pl.UInt64)
            return p.with_fallback(bit > 0, partial(search, at)).cast(kind)

        return Family(names, places, member, bag=Bag(len(names), kind))

    return Rule(
        apply, learn, None, _as_items, always(kind), from_data, replaces=not keep, any_type=True
    )


def _item_type(dtype: pl.DataType) -> pl.DataType:
    assert isinstance(dtype, pl.List)
    return always(dtype.inner)(())
