"""Categories as a frozen `Enum`, for models that split on categories themselves."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_fe import limits
from polars_fe.core.data import Data, with_group
from polars_fe.core.learned import Learned, Params
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Rule
from polars_fe.core.transform import transform
from polars_fe.stats.base import Learning, ask, no_values
from polars_fe.stats.counts import Counts, as_category, count, too_many_values
from polars_fe.stats.tallies import FewValues
from polars_fe.transforms.categories import (
    as_learned,
    declared,
    has_many_fractions,
    labels_of,
    refuse_continuous,
    restored,
)


def _enum_of(categories: pl.Series) -> pl.Enum:
    return pl.Enum(labels_of(categories))


@transform
def categorical(columns: Columns) -> Rule:
    """Turn a column into an `Enum` of its sorted training values. An unseen value gives null.

    An `Enum` keeps its own categories and their order, and groups of `.over` share theirs.
    `to_numpy` gives the codes, and `fitted.categorical_columns` lists such columns for a booster.
    Inline, it needs an `Enum` or a `Boolean`.

    >>> fitted = fe.categorical("c").fit(pl.DataFrame({"c": ["b", "a", "b"]}))
    >>> fitted.categorical_columns, fitted.to_numpy({"c": ["b", "new"]}).tolist()
    (['c'], [[1.0], [nan]])
    """

    def learn(data: Data) -> Learning[Learned]:
        if (known := declared(None, data.x.dtype)) is not None:
            return Learned(with_group(known.to_frame()))
        found = yield from ask(FewValues(limits.DISTINCT_VALUES), data.x)
        if len(found) > limits.DISTINCT_VALUES:
            raise too_many_values()
        if not found.count():
            raise no_values()
        if has_many_fractions(found):
            counts = yield from count(Counts(("category",)), data.x)
            yield from refuse_continuous(data.x, with_group(counts))
        return Learned(with_group(found.head(found.count()).to_frame("category")))

    def gives(dtypes: Sequence[pl.DataType]) -> pl.DataType:
        known = declared(None, dtypes[0])
        return pl.String() if known is None else _enum_of(known)

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        categories = p.table["category"]
        row = p.look_up(as_learned(x, p.dtype, p), p.dtype, categories)
        labels = labels_of(categories)
        return p.gather(labels.cast(pl.Enum(labels)), row)

    return Rule(
        apply,
        learn,
        lambda y, p: restored(y.to_physical(), p),
        as_category,
        gives,
        learned_type=lambda learned: _enum_of(learned.table["category"]),  # type: ignore[index]
        any_type=True,
    )
