"""Any Polars aggregate, frozen at its value on the training data."""

from collections.abc import Sequence
from datetime import date, time, timedelta
from numbers import Number
from typing import Any

import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.data import Data
from polars_fe.core.learned import Learned
from polars_fe.core.rule import AggregateRule, Rule, as_is
from polars_fe.core.transform import transform
from polars_fe.errors import FeatureError
from polars_fe.stats.base import Aggregation, Learning, Request

_PLAIN = (Number, str, bytes, date, time, timedelta)


@transform
def aggregate(expr: pl.Expr, *, default: Any = None) -> Rule:
    """Freeze a Polars aggregate at its value on the training data, by group with `.over`.

    An unseen group gets `default`, and so does an aggregate that is null. The type widens to
    hold it, so integers with a default of 0.5 give floats. Polars computes the aggregate, by its
    own rules for NaN and with the memory that it needs.

    >>> train = pl.DataFrame({"shop": ["a", "a", "b"], "price": [1.0, 3.0, 8.0]})
    >>> usual = fe.aggregate(pl.col("price").mean(), default=0).over("shop").alias("usual")
    >>> new = pl.DataFrame({"shop": ["a", "c"], "price": [5.0, 5.0]})
    >>> usual.fit(train).transform(new)["usual"].to_list()
    [2.0, 0.0]
    """
    # A loaded pipeline passes an empty list: it has the values, and no longer the expression.
    is_expression = isinstance(expr, pl.Expr) or expr == []
    checks.require(is_expression, "expr", 'be an aggregate, like `pl.col("x").mean()`', expr)
    is_plain = default is None or isinstance(default, _PLAIN)
    checks.require(is_plain, "default", "be a number, text, a date or a time", default)

    def gives(dtypes: Sequence[pl.DataType]) -> pl.DataType:
        """From the aggregate's own type: widened as it is inline, by `fill_null`."""
        dtype = dtypes[0]
        are_numbers = exprs.is_number(dtype) and isinstance(default, Number)
        if not (are_numbers or (dtype == pl.Date and isinstance(default, date))):
            return dtype
        filled = pl.first().fill_null(pl.lit(default))
        return pl.Series(dtype=dtype).to_frame().select(filled).dtypes[0]

    def learn(data: Data) -> Learning[Learned]:
        groups = yield from data.learn_groups()
        (table,) = yield [
            Request(Aggregation(expr), tuple(data.columns), groups.number if groups else None)
        ]
        if isinstance(table, FeatureError):
            raise table
        values = (table.sort("#group") if groups else table)["#value"]
        values = values.cast(gives([values.dtype]))
        fallback = _as_type(default, values.dtype)
        values = values.zip_with(values.is_not_null(), fallback)
        return Learned(value=pl.concat([values, fallback]) if groups else values)

    return AggregateRule(lambda _, p: p["value"], learn, takes=as_is, gives=gives, joint=True)


def _as_type(default: Any, dtype: pl.DataType) -> pl.Series:
    given = pl.Series("#value", [default])
    try:
        cast = given.cast(dtype)
        fits = default is None or cast.item() == default
    except pl.exceptions.PolarsError:
        fits = False
    else:
        fits = fits or (dtype.is_float() and given.dtype.is_numeric())
    checks.require(fits, "default", f"suit the aggregate's type, {dtype}", default)
    return cast
