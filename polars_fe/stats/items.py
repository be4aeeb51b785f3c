"""Counts of the items in lists, and of the words in texts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial, reduce

import polars as pl

from polars_fe import _polars
from polars_fe.stats.base import Batch, Weights, without_codes
from polars_fe.stats.counts import Counts, Tables
from polars_fe.stats.slices import text_slices


@dataclass(frozen=True)
class ItemCounts(Counts):
    """Takes any keys, then lists: `n` is the rows that hold an item, and `count` its uses.

    With `split`, it takes texts, and makes the lists a few at a time: they are many times larger.
    """

    sums: tuple[str, ...] = ("count",)
    split: Callable[[pl.Expr], pl.Expr] | None = None
    weights = Weights.HONOURED

    def summarize(self, batch: Batch) -> Tables:
        columns = [s.alias(key) for s, key in zip(batch.values, self.keys, strict=True)]
        weight = [] if batch.weight is None else [batch.weight.alias("weight")]
        parts = text_slices(_polars.frame_of([*columns, *weight]))
        tables: Iterable[Tables] = batch.map(partial(self._of_part, batch.room is None), parts)
        return reduce(self.merge, tables)

    def _of_part(self, whole: bool, part: pl.DataFrame) -> Tables:
        item, row = self.keys[-1], pl.col("index")
        lists = part.lazy().with_columns(self.split(pl.col(item))) if self.split else part.lazy()
        uses = _polars.collect_small(lists.with_row_index().explode(item).drop_nulls(item))
        n, count = row.n_unique().cast(pl.Int64), pl.len().cast(pl.Int64)
        if "weight" in uses:
            n, count = (
                pl.col("weight").filter(row.is_first_distinct()).sum(),
                pl.col("weight").sum(),
            )
        table = _polars.collect_small(_polars.group_by(uses, self.keys).agg(n=n, count=count))
        table = table.with_columns(_detached(table[item]))
        return self._bounded(table, table["n"].to_numpy().sum().item(), 0, whole=whole)


def _detached(items: pl.Series) -> pl.Series:
    """A long word is a view, which would keep all the words of its batch in memory."""
    items = without_codes(items)
    return items + "" if items.dtype == pl.String else items
