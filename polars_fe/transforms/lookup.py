"""Another table's columns, frozen into the pipeline and added by key."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from polars_fe import checks, exprs
from polars_fe.core.learned import Params
from polars_fe.core.resolve import Columns, no_such_column, parts_of, select_names
from polars_fe.core.rule import Rule, always
from polars_fe.core.transform import transform
from polars_fe.errors import FeatureError, blaming
from polars_fe.frames import Frame, as_polars
from polars_fe.graph.lowering import positions
from polars_fe.stats.counts import as_category


@transform
def lookup(on: Columns, table: Frame, columns: Columns | None = None) -> Rule:
    """Add the `columns` of `table`, or all but its keys, from its row that has each row's key.

    `on` names the key's columns in both tables. If the names differ, alias yours:
    `pl.col("dest").alias("airport")`. An unseen or missing key gives nulls, and a key that
    `table` repeats raises. The table is saved with the pipeline.

    >>> planes = pl.DataFrame({"plane": ["a", "b"], "seats": [55, 180]})
    >>> flights = pl.DataFrame({"plane": ["b", "c", "a"]})
    >>> flights.select(fe.lookup("plane", planes))["seats"].to_list()
    [180, None, 55]
    """
    with blaming("`table`"):
        whole = as_polars(table).lazy().collect()
        # A copy, since a frame made from pandas or NumPy shares their memory.
        whole = whole[np.arange(whole.height)]
        chosen = None if columns is None else select_names(columns, whole.schema, ())

    def added(keys: Sequence[str]) -> list[str]:
        with blaming("`table`"):
            if absent := [key for key in keys if key not in whole.schema]:
                raise no_such_column(absent[0], whole.schema)
        checks.require(len(set(keys)) == len(keys), "on", "name each column once", keys)
        names = [name for name in (whole.columns if chosen is None else chosen) if name not in keys]
        if not names:
            raise FeatureError(f"it has no column to add from `table` besides the key {list(keys)}")
        return names

    def apply(keys: list[pl.Expr], p: Params) -> dict[str, pl.Expr]:
        names = added(p.names)
        rows = _with_types(_keyed(whole, p.names), p.names, p.dtypes)
        row = p.compute_once(_row_of(keys, rows, p))
        return {name: p.gather(exprs.plainly_named(rows[name]), row) for name in names}

    def saved(keys: Sequence[str]) -> dict[str, Any]:
        return {"table": whole.select(cs.by_name(*keys, *added(keys))), "columns": None}

    named = [part for part in parts_of(on, "on") if isinstance(part, str)]
    if named and named == parts_of(on):
        added(named)
        _keyed(whole, named)
    return Rule(
        apply,
        takes=as_category,
        gives=always(pl.Null),
        types=whole.schema,
        names=added,
        joint=True,
        saved=saved,
    )


def _keyed(table: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """The rows that have a whole key."""
    missing = (exprs.is_missing(exprs.column(key), table.schema[key]) for key in keys)
    table = table.filter(~pl.any_horizontal(missing))
    own = table.select(cs.by_name(keys))
    if len(repeated := own.filter(own.is_duplicated())):
        raise FeatureError(
            "`table` must have one row for each key; keep one with `unique`, or sum them up with "
            f"`group_by`, got several for {repeated.row(0, named=True)}"
        )
    return table


def _with_types(
    table: pl.DataFrame, keys: Sequence[str], dtypes: Sequence[pl.DataType]
) -> pl.DataFrame:
    """The keys in the types of the data's, less those that such a type can't hold."""
    for key, dtype in zip(keys, dtypes, strict=True):
        x, own = exprs.column(key), table.schema[key]
        if not exprs.are_one_kind(own, dtype):
            raise FeatureError(
                f"the key {key!r} has type {dtype}, and in `table` it has {own}; cast one of them"
            )
        if exprs.is_text(dtype):
            table = table.with_columns(x.cast(pl.String))
        elif own != dtype:
            typed = x.cast(dtype, strict=False)
            is_rounded = own.is_float() and dtype.is_float()
            fits = typed.is_not_null() if is_rounded else typed.cast(own, strict=False) == x
            table = _keyed(table.filter(fits).with_columns(typed), keys)
    return table


def _row_of(keys: Sequence[pl.Expr], table: pl.DataFrame, p: Params) -> pl.Expr:
    """Each further column of the key is paired with the place that those before it have found."""

    def among_distinct(x: pl.Expr, dtype: pl.DataType, own: pl.Series) -> tuple[pl.Expr, pl.Series]:
        distinct = own.unique(maintain_order=True)
        return p.look_up(p.compute_once(x), dtype, distinct), positions(own, distinct)

    columns = (exprs.plainly_named(table[name]) for name in p.names)
    (place, places), *others = map(among_distinct, keys, p.dtypes, columns)
    for code, codes in others:
        pairs = pl.select(exprs.paired(pl.lit(places), pl.lit(codes))).to_series()
        place, places = among_distinct(exprs.paired(place, code), pl.Int64(), pairs)
    return place
