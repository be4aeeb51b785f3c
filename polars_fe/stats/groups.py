"""The groups of `.over`, and the folds of out-of-fold work, as dense numbers."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_fe import exprs
from polars_fe.errors import FeatureError
from polars_fe.graph import ROW_NUMBER, ColumnNode
from polars_fe.stats.base import Learning
from polars_fe.stats.counts import Counts, as_category, count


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
            number, known = _numbered(
                pairs, pl.select(exprs.paired(pl.lit(known), pl.lit(codes)))[:, 0]
            )
        self.number = number.derive(number.ref.fill_null(self.size), pl.UInt32())


def _numbered(x: ColumnNode, values: pl.Series) -> tuple[ColumnNode, pl.Series]:
    """The place among the distinct values: of each row of the data, and of each of `values`."""
    distinct = values.unique().sort(nulls_last=True)
    places = values.to_frame("v").select(exprs.position(pl.col("v"), values.dtype, distinct))
    return x.derive(exprs.position(x.ref, x.dtype, distinct), pl.UInt32()), places[:, 0]


def learn_groups(keys: Sequence[ColumnNode]) -> Learning[Groups]:
    notes, name = keys[0].notes, ("groups", *keys)
    if name not in notes:
        names = tuple(f"#key{i}" for i in range(len(keys)))
        table = yield from count(Counts(names), *map(as_category, keys))
        if name not in notes:
            notes[name] = Groups(keys, table.drop("n"))
    groups: Groups = notes[name]
    return groups


class Folds:
    """Each row's fold, from a column of `labels` or else from the row's place in the data."""

    def __init__(self, size: int, number: ColumnNode, labels: pl.Series | None = None) -> None:
        self.size, self.number, self.labels = size, number, labels

    @classmethod
    def counted(cls, size: int) -> Folds:
        # Each block of `size` rows holds every fold once. A scrambled rotation keeps periodic
        # data from lining up with the folds.
        if ("folds", size) not in ROW_NUMBER.notes:
            bits = (ROW_NUMBER.ref // size + 1) * pl.lit(0x9E3779B97F4A7C15, pl.UInt64)
            mixed = ROW_NUMBER.derive(bits, pl.UInt64())
            again = mixed.ref.xor(mixed.ref // 2**32) * pl.lit(0xD1342543DE82EF95, pl.UInt64)
            fold = ((ROW_NUMBER.ref + again // 2**40) % size).cast(pl.UInt32)
            ROW_NUMBER.notes["folds", size] = cls(size, mixed.derive(fold, pl.UInt32(), ROW_NUMBER))
        folds: Folds = ROW_NUMBER.notes["folds", size]
        return folds

    @classmethod
    def labelled(cls, x: ColumnNode, labels: pl.Series) -> Folds:
        x = as_category(x)
        place = x.derive(exprs.position(x.ref, x.dtype, labels), pl.UInt32())
        message = f"`training=True` needs the fold labels that the fit saw in {x.name!r}"
        shown = x.ref.cast(pl.String).fill_null("null")
        number = exprs.checked(place.ref, bad=place.ref.is_null(), shown=shown, message=message)
        return cls(len(labels), place.derive(number, pl.UInt32(), x), labels)


def learn_folds(folds: int | ColumnNode) -> Learning[Folds]:
    if not isinstance(folds, ColumnNode):
        return Folds.counted(folds)
    labels = (yield from count(Counts(("fold",)), as_category(folds)))["fold"]
    if labels.has_nulls():
        raise FeatureError(f"the fold column {folds.name!r} has missing values; label every row")
    if len(labels) < 2:
        raise FeatureError(f"the fold column {folds.name!r} needs two labels, got {len(labels)}")
    if "folds" not in folds.notes:
        folds.notes["folds"] = Folds.labelled(folds, labels)
    shared: Folds = folds.notes["folds"]
    return shared
