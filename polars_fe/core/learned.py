"""What a transform has learned, and the view of it that a formula gets."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from polars_fe import _polars, exprs
from polars_fe.graph import ColumnNode
from polars_fe.graph.lowering import Lowering, positions
from polars_fe.graph.operations import Bucketize, Check, Clip, Divide, Dot, Gather, LookUp
from polars_fe.numerics import Array
from polars_fe.stats.groups import Folds, Groups


class Learned:
    """Scalars and a table, by group.

    Each scalar has one entry per group, then one for all rows together; in a block, it is shaped
    `[group, column]`. The table has a `group` column with those numbers, and is sorted by it. Its
    `category` column, if any, labels the rows of `fitted.params`. Names that start with `_` are
    left out there.
    """

    def __init__(self, table: pl.DataFrame | None = None, /, **scalars: Array | pl.Series) -> None:
        self.table = table
        self.scalars = scalars


class Params:
    """Learned values as expressions, and the named operations that a formula can use on them."""

    def __init__(
        self,
        inputs: Sequence[ColumnNode],
        learned: Learned,
        back_end: Lowering,
        groups: Groups | None = None,
        folds: Folds | None = None,
        others: int = 0,
    ) -> None:
        self.names = [node.name for node in inputs]
        self.dtypes = [node.dtype for node in inputs]
        self.name, self.dtype = self.names[0], self.dtypes[0]
        self.split = len(inputs) - others
        self.scalars = learned.scalars
        self.groups = groups
        # Set only while the formula for the training rows is made.
        self.folds = folds
        self._table = learned.table
        self._back_end = back_end
        self.is_inline = back_end.is_inline

    @property
    def table(self) -> pl.DataFrame:
        assert self._table is not None
        return self._table

    def compute_once(self, expr: pl.Expr) -> pl.Expr:
        """Compute `expr` once, however often the formula mentions the result."""
        return self._back_end.compute_once(expr)

    def __getitem__(self, name: str) -> pl.Expr:
        return self.of(self.scalars[name])

    def of(self, values: Array | pl.Series) -> pl.Expr:
        """The entry for each row's group."""
        if self.groups and len(values.shape) == 1:
            return self.gather(pl.Series(values), self.groups.number.ref)
        if isinstance(values, pl.Series):
            return _polars.scalar_literal(values)
        return self._back_end.number(values)

    def look_up(self, x: pl.Expr, dtype: pl.DataType, keys: pl.Series) -> pl.Expr:
        return self._back_end.apply(LookUp(x, dtype, keys))

    def gather(self, values: pl.Series, index: pl.Expr) -> pl.Expr:
        return self._back_end.apply(Gather(values, index))

    def bucketize(self, x: pl.Expr, edges: pl.Series, *, right_closed: bool = False) -> pl.Expr:
        return self._back_end.apply(Bucketize(x, edges, right_closed))

    def check(self, result: pl.Expr, *, bad: pl.Expr, shown: pl.Expr, message: str) -> pl.Expr:
        return self._back_end.apply(Check(result, bad, shown, message))

    def with_fallback(self, best: pl.Expr, simpler: Callable[[], pl.Expr | Check]) -> pl.Expr:
        return self._back_end.with_fallback(best, simpler)

    def divide(self, x: pl.Expr, by: Array | pl.Series) -> pl.Expr:
        return x / self.of(by) if self.groups else self._back_end.apply(Divide(x, np.asarray(by)))

    def clip(self, x: pl.Expr, low: Array | pl.Series, high: Array | pl.Series) -> pl.Expr:
        if self.groups:
            return x.clip(self.of(low), self.of(high))
        return self._back_end.apply(Clip(x, np.asarray(low), np.asarray(high)))

    def dot(
        self,
        terms: Sequence[pl.Expr],
        weights: Array,
        centres: Array | None = None,
        *,
        centres_are_small: bool = False,
    ) -> list[pl.Expr]:
        """A sum of `(term - centre) * weight` for each row of the weights."""
        centres = np.zeros(len(terms)) if centres is None else centres
        sums = (Dot(terms, centres, weights, centres_are_small, at) for at in range(len(weights)))
        return list(map(self._back_end.apply, sums))

    def at(self, name: str, row: pl.Expr) -> pl.Expr:
        """A column of the table, at a row of it."""
        return self.gather(self.table[name], row)

    def row_of(self, x: pl.Expr) -> pl.Expr:
        """The table's row for each value's group and category, or null."""
        categories = self.table["category"]
        if not self.groups:
            return self.look_up(x, self.dtype, categories)
        distinct = categories.unique().sort(nulls_last=True)
        keys = self._with_groups(positions(categories, distinct))
        key = exprs.paired(self.groups.number.ref, self.look_up(x, self.dtype, distinct))
        return self.look_up(self.compute_once(key), pl.Int64(), keys)

    def edges_passed(self, x: pl.Expr, name: str, *, right_closed: bool = False) -> pl.Expr:
        """How many of its group's rising edges, in the table's column `name`, each value passes.

        A null edge is below every value. NaN gives null.
        """
        edges = np.fmax(self.table[name].to_numpy(), -np.inf)
        distinct = np.unique(edges) if self.groups else edges
        finite = distinct[distinct > -np.inf]
        rank = self.bucketize(x, pl.Series(finite), right_closed=right_closed)
        rank = rank + 1 if len(finite) < len(distinct) else rank
        if not self.groups:
            return rank
        # Rank among all groups' edges first; then group and rank make one sortable integer.
        keys = self._with_groups(pl.Series(distinct.searchsorted(edges) + 1))
        return self.bucketize(exprs.paired(self.groups.number.ref, rank), keys) - self.first_row

    def _with_groups(self, numbers: pl.Series) -> pl.Series:
        return self.table.select(exprs.paired(pl.col("group"), pl.lit(numbers))).to_series()

    @property
    def first_row(self) -> pl.Expr:
        """The table's first row for each row's group."""
        numbers = np.arange(self.groups.size + 1 if self.groups else 1)
        starts = self.table["group"].to_numpy().searchsorted(numbers)
        return self.of(pl.Series(starts, dtype=pl.UInt32))
