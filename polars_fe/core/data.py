"""The training data, as a learning transform sees it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import polars as pl

from polars_fe import _polars
from polars_fe.core.learned import Learned, Params
from polars_fe.graph import ColumnNode
from polars_fe.graph.builder import Builder
from polars_fe.numerics import Array
from polars_fe.numerics.spread import Spread
from polars_fe.stats.base import Learning, ask, both, no_values, together
from polars_fe.stats.counts import Counts, count
from polars_fe.stats.groups import Folds, Groups, learn_folds, learn_groups
from polars_fe.stats.moments import Extremes, Moments, Range
from polars_fe.stats.quantiles import Quantiles, quantiles
from polars_fe.stats.short_columns import ShortQuantiles
from polars_fe.stats.target import Task

T = TypeVar("T")
_FIRST_GROUP = pl.Series("group", [0], pl.UInt32)


@dataclass
class Data:
    """Its statistics have one entry per group of `.over`, then one for all rows together.

    A group with no values gets the overall entry. In a block, a last axis is for the columns.
    """

    columns: Sequence[ColumnNode]
    keys: Sequence[ColumnNode] = ()
    target: ColumnNode | None = None
    task: Task = None
    fold_source: int | ColumnNode | None = None
    ordered: bool = False
    is_block: bool = False
    inline: bool = False
    # Whether all rows are in memory, and so few that many columns are best sorted as one matrix.
    short: bool = False
    # Set once the learner has used them.
    groups: Groups | None = None
    folds: Folds | None = None

    @property
    def x(self) -> ColumnNode:
        return self.columns[0]

    @property
    def size(self) -> int:
        """The number of entries in a statistic."""
        return self.groups.size + 1 if self.groups else 1

    def learn_groups(self) -> Learning[Groups | None]:
        if self.keys and not self.groups:
            self.groups = yield from learn_groups(*self.keys)
        return self.groups

    def learn_folds(self) -> Learning[Folds]:
        assert self.fold_source is not None
        self.folds = yield from learn_folds(self.fold_source, ordered=self.ordered)
        return self.folds

    def each_and_all(self, learner: Callable[..., Learning[T]]) -> Learning[list[T]]:
        """Run `learner(groups, number)` by group, if there are any, and `learner(0)` overall."""
        groups = yield from self.learn_groups()
        if groups is None:
            return [(yield from learner(0))]
        return list((yield from both(learner(groups.size, groups.number), learner(0))))

    def moments(self, x: ColumnNode | None = None) -> Learning[Spread]:
        columns = self._measured(x)
        parts = yield from self.each_and_all(lambda n, by=None: ask(Moments(n), *columns, group=by))
        return Spread(*self._joined(parts, lambda spread: spread.weight > 0))

    def extremes(self, x: ColumnNode | None = None) -> Learning[Range]:
        columns = self._measured(x)
        parts = yield from self.each_and_all(
            lambda n, by=None: ask(Extremes(n), *columns, group=by)
        )
        return Range(*self._joined(parts, lambda ends: ends.low <= ends.high))

    def quantiles(
        self, levels: Sequence[float] | Array, *, shrink: bool = False
    ) -> Learning[Quantiles]:
        columns, levels = self._measured(None), np.asarray(levels, float)

        def learner(groups: int, by: ColumnNode | None = None) -> Learning[Quantiles]:
            if self.short and not groups:
                return (yield from ask(ShortQuantiles(levels, shrink), *columns))
            each = yield from together(
                quantiles(x, levels, by, groups, shrink=shrink) for x in columns
            )
            return Quantiles(*(np.stack(field, -1) for field in zip(*each, strict=True)))

        return Quantiles(*self._joined((yield from self.each_and_all(learner)), lambda q: q.n > 0))

    def _measured(self, x: ColumnNode | None) -> Sequence[ColumnNode]:
        return self.columns if self.is_block and x is None else [x or self.x]

    def _joined(self, parts: list[Any], has_values: Callable[[Any], Array]) -> Sequence[Array]:
        """The groups' entries and then the overall one, which fills those that have no values."""
        fields: Sequence[Array] = parts[-1]
        if not (filled := has_values(fields)[0]).all():
            error = no_values()
            error.column = self.columns[filled.argmin()].name if self.is_block else None
            raise error
        if len(parts) > 1:
            filled = has_values(parts[0])
            fields = [
                np.concatenate(
                    [np.where(filled if own.ndim == 2 else filled[:, None], own, all_), all_]
                )
                for own, all_ in zip(*parts, strict=True)
            ]
        return fields if self.is_block else [field[..., 0] for field in fields]

    def counts(
        self, sums: dict[str, ColumnNode] | None = None, **keys: ColumnNode
    ) -> Learning[pl.DataFrame]:
        """A table of `group`, the keys, `n` and the sums, sorted by group and keys."""
        sums = sums or {}
        groups = yield from self.learn_groups()
        by = {"group": groups.number, **keys} if groups else keys
        table = yield from count(Counts(tuple(by), tuple(sums)), *by.values(), *sums.values())
        if not groups:
            return with_group(table)
        overall = _polars.group_by(table, list(keys)).agg(pl.col("n", *sums).sum())
        ordered = _polars.collect_small(overall.sort(*keys, nulls_last=True))
        return pl.concat([table, with_group(ordered, groups.size)])

    def derive(
        self, learned: Learned, formula: Callable[[pl.Expr, Params], pl.Expr], dtype: pl.DataType
    ) -> ColumnNode:
        """A column made with what is known so far, to learn more from."""
        builder = Builder([*self.columns, *([self.groups.number] if self.groups else [])])
        expr = formula(self.x.ref, Params(self.columns, learned, builder, self.groups))
        return ColumnNode(self.x.name, dtype, builder.formula(expr))


def with_group(table: pl.DataFrame, group: int = 0) -> pl.DataFrame:
    first = _FIRST_GROUP + group if group else _FIRST_GROUP
    return _polars.frame_of([first.new_from_index(0, table.height), *table.get_columns()])


def or_overall(spread: Array) -> Array:
    """A group with no spread takes the overall one."""
    return np.where(spread > 0, spread, spread[-1]) if len(spread) > 1 else spread


def as_divisor(spread: Array) -> Array:
    """Like `or_overall`, and 1 where there is no spread at all."""
    return np.where(spread > 0, spread, np.where(spread[-1] == 0, 1.0, spread[-1]))
