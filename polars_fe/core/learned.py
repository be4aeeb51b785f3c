"""What a transform has learned, and the view of it that a formula gets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from polars_fe import _polars, exprs
from polars_fe.graph import ColumnNode, Formula
from polars_fe.stats.base import Array
from polars_fe.stats.groups import Folds, Groups

# From this many rows, formulas take their long form.
LONG_ROWS = 300_000
# Up to this many edges, comparing with each beats a binary search.
_MOST_COMPARED_EDGES = 15


class Learned:
    """Scalars and a table, by group.

    Each scalar has one entry per group, then one for all rows together. The table has a `group`
    column with those numbers, and is sorted by it. Its `category` column, if any, labels the rows
    of `fitted.params`. Names that start with `_` are left out there.
    """

    def __init__(self, table: pl.DataFrame | None = None, /, **scalars: Array | pl.Series) -> None:
        self.table = table
        self.scalars = scalars


class Params:
    """Learned values as expressions: literals, or look-ups by each row's group."""

    def __init__(
        self,
        inputs: Sequence[ColumnNode],
        learned: Learned,
        groups: Groups | None = None,
        folds: Folds | None = None,
        bind: Callable[[pl.Expr], pl.Expr] | None = None,
        long: bool = False,
    ) -> None:
        self.names = [value.name for value in inputs]
        self.dtypes = [value.dtype for value in inputs]
        self.name, self.dtype = self.names[0], self.dtypes[0]
        self.split = len(inputs)
        self.scalars = learned.scalars
        self.groups = groups
        # Set only while the formula for the training rows is built.
        self.folds = folds
        self._table = learned.table
        self._bind = bind
        # Whether the formula goes into the user's own query, where outputs may share no work.
        self.is_inline = bind is not None
        self._long = long
        self.has_long_form = False
        self._values = {value.key: value for value in inputs}
        self._values.update({by.number.key: by.number for by in (groups, folds) if by})

    @property
    def table(self) -> pl.DataFrame:
        assert self._table is not None
        return self._table

    def wants_long_form(self) -> bool:
        """Whether the rows are so many that more nodes pay off, if each row then costs less.

        Polars plans a node in microseconds, which is most of the cost of a few rows.
        """
        self.has_long_form = True
        return self._long

    def formula(self, expr: pl.Expr) -> Formula:
        if len(self._values) == 1:
            return Formula(expr, list(self._values.values()))
        return Formula(expr, [self._values[key] for key in dict.fromkeys(expr.meta.root_names())])

    def knows(self, *values: ColumnNode) -> None:
        """Let formulas read these values too."""
        self._values.update({value.key: value for value in values})

    def bind(self, expr: pl.Expr) -> pl.Expr:
        """Compute `expr` once, however often the formula mentions the result."""
        if expr.meta.is_column():
            return expr
        if self._bind:
            return self._bind(expr)
        value = ColumnNode(self.name, pl.Unknown(), self.formula(expr))
        self._values[value.key] = value
        return value.ref

    def __getitem__(self, name: str) -> pl.Expr:
        return self.of(self.scalars[name])

    def of(self, values: Array | pl.Series) -> pl.Expr:
        """The entry for each row's group."""
        if self.groups:
            return exprs.pick(pl.Series(values), self.groups.number.ref)
        if isinstance(values, pl.Series):
            return _polars.scalar_literal(values)
        return _polars.number_literal(values.item())

    def divide(self, x: pl.Expr, by: Array | pl.Series) -> pl.Expr:
        """`x / by`, exactly 1 where they are equal, and the same in batches of any size.

        Polars divides by a literal, or multiplies by its reciprocal, as the batch suits it.
        """
        if self.groups:
            return x / self.of(by)
        divisor = float(by[0])
        if divisor < 1e-300:
            x, divisor = x * 2.0**200, divisor * 2.0**200
        short = divisor * (1 / divisor) < 1
        share = x * _polars.number_literal(1 / divisor)
        return share * (1 + 2.0**-52) if short else share

    def at(self, name: str, row: pl.Expr) -> pl.Expr:
        """A column of the table, at a row of it."""
        return exprs.pick(self.table[name], row)

    def row_of(self, x: pl.Expr) -> pl.Expr:
        """The table's row for each value's group and category, or null."""
        categories = self.table["category"]
        if not self.groups:
            return exprs.position(x, self.dtype, categories)
        distinct = categories.unique().sort(nulls_last=True)
        own = exprs.position(pl.col("category"), categories.dtype, distinct)
        keys = self.table.select(exprs.paired(pl.col("group"), own))[:, 0]
        code = exprs.position(x, self.dtype, distinct)
        key = self.bind(exprs.paired(self.groups.number.ref, code))
        return exprs.position(key, pl.Int64(), keys)

    def edges_passed(self, x: pl.Expr, name: str, *, right_closed: bool = False) -> pl.Expr:
        """How many of its group's rising edges, in the table's column `name`, each value passes.

        A null edge is below every value. NaN gives null.
        """
        edges = np.fmax(self.table[name].to_numpy(), -np.inf)
        distinct = np.unique(edges) if self.groups else edges
        finite = distinct[distinct > -np.inf]
        if 0 < len(finite) <= _MOST_COMPARED_EDGES and self.wants_long_form():
            rank = exprs.edges_reached(x, finite.tolist(), right_closed=right_closed)
            rank = rank.cast(pl.UInt32)
        else:
            index = _polars.bin_index(x, pl.Series(finite), right_closed=right_closed)
            rank = pl.when(x.is_not_nan()).then(index)
        rank = rank + 1 if len(finite) < len(distinct) else rank
        if not self.groups:
            return rank
        # Rank among all groups' edges first; then group and rank make one sortable integer.
        own = pl.lit(pl.Series(distinct.searchsorted(edges) + 1))
        keys = self.table.select(exprs.paired(pl.col("group"), own))[:, 0]
        return _polars.bin_index(exprs.paired(self.groups.number.ref, rank), keys) - self.first_row

    @cached_property
    def first_row(self) -> pl.Expr:
        """The table's first row for each row's group."""
        numbers = np.arange(self.groups.size + 1 if self.groups else 1)
        starts = self.table["group"].to_numpy().searchsorted(numbers)
        return self.of(pl.Series(starts, dtype=pl.UInt32))
