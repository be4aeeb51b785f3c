"""The groups of `.over`, and the folds of out-of-fold work, as dense numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import polars as pl

from polars_fe import exprs
from polars_fe.errors import FeatureError
from polars_fe.graph import ROW_NUMBER, ColumnNode
from polars_fe.graph.lowering import positions
from polars_fe.graph.operations import Check, LookUp
from polars_fe.stats.base import Learning, learned_once
from polars_fe.stats.counts import RowCounts, as_category, count

# Text whose order is that of time: 2024, 2024-03, 2024-03-09, 2024-Q1 or 2024-W09.
_ISO_PERIOD = r"^\d{4}(-(0\d|1[012])(-\d\d)?|-?Q\d|-?W\d\d)?$"


class Groups:
    """`table` holds the distinct rows of the keys, and `number` is each row's place in it.

    The number after the last stands for all rows together, and unseen groups get it.
    """

    def __init__(self, keys: Sequence[ColumnNode], table: pl.DataFrame) -> None:
        self.table = table
        self.size = len(table)
        keys = [as_category(key) for key in keys]
        number, known = _numbered(keys[0], table[:, 0])
        for key, values in zip(keys[1:], table.get_columns()[1:], strict=True):
            code, codes = _numbered(key, values)
            pairs = number.derive(exprs.paired(number.ref, code.ref), pl.Int64(), code)
            both = pl.select(exprs.paired(pl.lit(known), pl.lit(codes))).to_series()
            number, known = _numbered(pairs, both)
        self.number = number.derive(number.ref.fill_null(self.size), pl.UInt32())


def _numbered(x: ColumnNode, values: pl.Series) -> tuple[ColumnNode, pl.Series]:
    """The place among the distinct values: of each row of the data, and of each of `values`."""
    distinct = values.unique().sort(nulls_last=True)
    number = x.derive(LookUp(x.ref, x.dtype, distinct), pl.UInt32())
    return number, positions(values, distinct)


@learned_once
def learn_groups(first: ColumnNode, *more: ColumnNode) -> Learning[Groups]:
    keys = [first, *more]
    names = tuple(f"#key{i}" for i in range(len(keys)))
    table = yield from count(RowCounts(names), *map(as_category, keys))
    return Groups(keys, table.drop("n"))


@dataclass(frozen=True, eq=False)
class Folds:
    """Each row's fold, from a column of `labels` or else from the row's place in the data."""

    size: int
    number: ColumnNode
    labels: pl.Series | None = None
    # Set in pipelines that were saved in format 1.
    rotated: bool = False

    @staticmethod
    @cache
    def counted(size: int, *, rotated: bool = False) -> Folds:
        """Each row draws its fold by itself, so that no order of the rows can line up with them.

        The first rows take one fold each, so that none is empty. `rotated` folds come once in each
        run of `size` rows, which tells a sorted row's target from its neighbours'.
        """
        row = ROW_NUMBER.ref
        bits = ROW_NUMBER.derive(((row // size if rotated else row) + 1) * _odd(0), pl.UInt64())
        for multiplier in (1,) if rotated else (1, 2):
            bits = bits.derive(bits.ref.xor(bits.ref // 2**32) * _odd(multiplier), pl.UInt64())
        draw = bits.ref // 2**40
        fold = row + draw if rotated else pl.when(row < size).then(row).otherwise(draw)
        number = bits.derive((fold % size).cast(pl.UInt32), pl.UInt32(), ROW_NUMBER)
        return Folds(size, number, None, rotated)

    @staticmethod
    def labelled(x: ColumnNode, labels: pl.Series) -> Folds:
        x = as_category(x)
        place = x.derive(LookUp(x.ref, x.dtype, labels), pl.UInt32())
        message = f"`training=True` needs the fold labels that the fit saw in {x.name!r}"
        shown = x.ref.cast(pl.String).fill_null("null")
        check = Check(place.ref, place.ref.is_null(), shown, message)
        return Folds(len(labels), place.derive(check, pl.UInt32(), x), labels)


def _odd(which: int) -> pl.Expr:
    return pl.lit((0x9E3779B97F4A7C15, 0xD1342543DE82EF95, 0xBF58476D1CE4E5B9)[which], pl.UInt64)


def learn_folds(folds: int | ColumnNode, *, ordered: bool = False) -> Learning[Folds]:
    if not isinstance(folds, ColumnNode):
        return Folds.counted(folds)
    learned = yield from _labelled_folds(folds)
    assert learned.labels is not None
    if ordered and folds.dtype in (pl.String, pl.Categorical):
        labels = learned.labels
        if not labels.str.contains(_ISO_PERIOD).all() or labels.str.len_bytes().n_unique() > 1:
            raise FeatureError(
                f"`ordered=True` needs the order in time of the labels in {folds.name!r}, which "
                "text doesn't tell; convert them to dates, to numbers, or to an `Enum` that lists "
                f"them in order, got {labels.head(3).to_list()}"
            )
    return learned


@learned_once
def _labelled_folds(folds: ColumnNode) -> Learning[Folds]:
    labels = (yield from count(RowCounts(("fold",)), as_category(folds)))["fold"]
    if labels.has_nulls():
        raise FeatureError(f"the fold column {folds.name!r} has missing values; label every row")
    if len(labels) < 2:
        raise FeatureError(f"the fold column {folds.name!r} needs two labels, got {len(labels)}")
    return Folds.labelled(folds, labels)
