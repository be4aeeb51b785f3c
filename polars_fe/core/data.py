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
from polars_fe.stats.base import Array, Learning, ask, both, no_values
from polars_fe.stats.counts import Counts, count
from polars_fe.stats.groups import Folds, Groups, learn_folds, learn_groups
from polars_fe.stats.moments import Extremes, Moments, Range, Spread
from polars_fe.stats.quantiles import Quantiles, quantiles
from polars_fe.stats.target import Task

T = TypeVar("T")


@dataclass
class Data:
    """Its statistics have one entry per group of `.over`, then one for all rows together.

    A group with no values gets the overall entry.
    """

    columns: Sequence[ColumnNode]
    keys: Sequence[ColumnNode] = ()
    target: ColumnNode | None = None
    task: Task = None
    fold_source: int | ColumnNode | None = None
    inline: bool = False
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
            self.groups = yield from learn_groups(self.keys)
        return self.groups

    def learn_folds(self) -> Learning[Folds]:
        assert self.fold_source is not None
        self.folds = yield from learn_folds(self.fold_source)
        return self.folds

    def each_and_all(self, learner: Callable[..., Learning[T]]) -> Learning[list[T]]:
        """Run `learner(groups, number)` by group, if there are groups, and `learner(0)` overall."""
        groups = yield from self.learn_groups()
        if groups is None:
            return [(yield from learner(0))]
        return list((yield from both(learner(groups.size, groups.number), learner(0))))

    def moments(self, x: ColumnNode | None = None) -> Learning[Spread]:
        parts = yield from self.each_and_all(lambda n, *by: ask(Moments(n), x or self.x, *by))
        return Spread(*_stacked(parts, lambda spread: spread.n > 0))

    def extremes(self, x: ColumnNode | None = None) -> Learning[Range]:
        parts = yield from self.each_and_all(lambda n, *by: ask(Extremes(n), x or self.x, *by))
        return Range(*_stacked(parts, lambda ends: ends.low <= ends.high))

    def quantiles(
        self, levels: Sequence[float] | Array, *, shrink: bool = False
    ) -> Learning[Quantiles]:
        def learner(groups: int, number: ColumnNode | None = None) -> Learning[Quantiles]:
            return quantiles(self.x, np.asarray(levels), number, groups, shrink=shrink)

        return Quantiles(*_stacked((yield from self.each_and_all(learner)), lambda q: q.n > 0))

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
        params = Params(self.columns, learned, self.groups)
        return ColumnNode(self.x.name, dtype, params.formula(formula(self.x.ref, params)))


def with_group(table: pl.DataFrame, group: int = 0) -> pl.DataFrame:
    numbers = pl.Series("group", np.full(len(table), group, np.uint32))
    return _polars.frame_of([numbers, *table.get_columns()])


def _stacked(parts: list[Any], has_values: Callable[[Any], Array]) -> Sequence[Array]:
    overall: Sequence[Array] = parts[-1]
    if not has_values(overall)[0]:
        raise no_values()
    if len(parts) == 1:
        return overall
    fields = [np.concatenate(pair) for pair in zip(*parts, strict=True)]
    for field in fields:
        field[:-1][~has_values(parts[0])] = field[-1]
    return fields


def or_overall(spread: Array) -> Array:
    """A group with no spread takes the overall one."""
    return np.where(spread > 0, spread, spread[-1]) if len(spread) > 1 else spread


def as_divisor(spread: Array) -> Array:
    """Like `or_overall`, and 1 where there is no spread at all."""
    return np.where(spread > 0, spread, spread[-1] or 1.0)
