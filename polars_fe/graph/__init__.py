"""Columns as a graph of values, and the query that computes some of them."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from polars_fe import exprs

_serials = itertools.count()


class Formula(NamedTuple):
    """How to compute a value.

    A user's expression knows its inputs by their visible names; ours know them by their keys.
    """

    expr: pl.Expr
    reads: Sequence[ColumnNode]
    by_name: bool = False


class ColumnNode:
    """One column at one point of a pipeline. Its `key` names it inside queries, uniquely.

    A value has no formula if the data supplies it, or while its step is still learning.
    """

    __slots__ = (
        "_ready", "dtype", "formula", "is_source", "key", "name", "notes", "origin", "ref",
        "serial", "training",
    )  # fmt: skip

    def __init__(
        self, name: str, dtype: pl.DataType, formula: Formula | None = None, *, source: bool = False
    ) -> None:
        self.name = name
        self.dtype = dtype
        self.formula = formula
        # What replaces the formula on the training rows.
        self.training: Formula | None = None
        self.is_source = self._ready = source
        self.serial = next(_serials)
        self.key = name if source else f"{name}#{self.serial}"
        self.ref = exprs.column(self.key)
        # The operation that made it.
        self.origin: Any = None
        # What has been learned about it or derived from it, for all steps to share.
        self.notes: dict[Hashable, Any] = {}

    def derive(self, expr: pl.Expr, dtype: pl.DataType, *others: ColumnNode) -> ColumnNode:
        return ColumnNode(self.name, dtype, Formula(expr, (self, *others)))

    def converted(
        self, purpose: str, how: Callable[[pl.Expr], pl.Expr], dtype: pl.DataType
    ) -> ColumnNode:
        """The column in another form, made once for all who need it for this purpose."""
        if purpose not in self.notes:
            self.notes[purpose] = self.derive(how(self.ref), dtype)
            self.notes[purpose].notes["conversion"] = how
        value: ColumnNode = self.notes[purpose]
        return value

    def formula_for(self, training: bool) -> Formula | None:
        return self.training if training and self.training else self.formula

    def is_ready(self) -> bool:
        """Whether everything upstream has finished learning."""
        stack = [self]
        while stack:
            value = stack[-1]
            if not value._ready:
                formula = value.formula_for(True)
                if formula is None:
                    return False
                waiting = [read for read in formula.reads if not read._ready]
                if waiting:
                    stack.extend(waiting)
                    continue
            stack.pop()._ready = True
        return True


# The number of each row, from which counted folds are made.
ROW_NUMBER = ColumnNode("#row", pl.UInt64(), source=True)


class Plan:
    """The layers of `with_columns` that compute the wanted values, and nothing else.

    `given` values are taken from the frame, under their keys. `overrides` replace formulas.
    """

    def __init__(
        self,
        wanted: Iterable[ColumnNode],
        *,
        training: bool,
        given: Collection[ColumnNode] = (),
        overrides: Mapping[ColumnNode, Formula] | None = None,
    ) -> None:
        self.formulas: dict[ColumnNode, Formula] = {}
        self.inputs: list[ColumnNode] = []
        depths: dict[ColumnNode, int] = {}
        stack = list(wanted)[::-1]
        while stack:
            value = stack.pop()
            if value in depths:
                continue
            formula = (overrides or {}).get(value) or value.formula_for(training)
            if formula is None or value in given:
                depths[value] = 0
                self.inputs.append(value)
            elif waiting := [read for read in formula.reads if read not in depths]:
                stack += [value, *waiting]
            else:
                depths[value] = 1 + max((depths[read] for read in formula.reads), default=0)
                self.formulas[value] = formula
        levels: defaultdict[int, list[ColumnNode]] = defaultdict(list)
        for value in self.formulas:
            levels[depths[value]].append(value)
        self.layers = [layer for depth in sorted(levels) for layer in self._layers(levels[depth])]

    def _layers(self, values: list[ColumnNode]) -> list[list[pl.Expr]]:
        together: list[pl.Expr] = []
        apart: list[list[pl.Expr]] = []
        borrowers: list[tuple[dict[str, ColumnNode], list[pl.Expr]]] = []
        for value in values:
            expr, reads, by_name = self.formulas[value]
            expr = expr.alias(value.key)
            if not by_name or all(read.key == read.name for read in reads):
                together.append(expr)
                continue
            if not borrowers or any(borrowers[-1][0].get(r.name, r) is not r for r in reads):
                borrowers.append(({}, []))
            borrowers[-1][0].update({read.name: read for read in reads})
            borrowers[-1][1].append(expr)
        # Users' expressions find their inputs by name, so lend them those names for one layer.
        held = {value.key: value for value in (*self.inputs, *self.formulas)} if borrowers else {}
        for names, user_exprs in borrowers:
            lent = [value for name, value in names.items() if value.key != name]
            owners = [held[value.name] for value in lent if value.name in held]
            apart.append(
                [value.ref.alias(value.name) for value in lent]
                + [owner.ref.alias(f"{owner.key}#kept") for owner in owners]
            )
            apart.append(user_exprs + [pl.col(f"{o.key}#kept").alias(o.key) for o in owners])
        return [together, *apart] if together else apart

    @property
    def numbers_rows(self) -> bool:
        return ROW_NUMBER in self.inputs


def layered(query: pl.LazyFrame, layers: Iterable[list[pl.Expr]]) -> pl.LazyFrame:
    for layer in layers:
        query = query.with_columns(layer)
    return query


def with_row_numbers(query: pl.LazyFrame, first: int = 0) -> pl.LazyFrame:
    numbers = ROW_NUMBER.ref.cast(pl.UInt64) + first
    return query.with_row_index(ROW_NUMBER.key).with_columns(numbers)


def sources_of(values: Iterable[ColumnNode], *, training: bool = False) -> list[ColumnNode]:
    """The columns of the data that the values are computed from."""
    return [value for value in Plan(values, training=training).inputs if value is not ROW_NUMBER]
