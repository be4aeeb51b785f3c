"""The Polars back end: each named operation as a native, row-wise expression.

Polars spends microseconds on each node of a plan, which is most of the cost of a few rows. So some
operations have a second form for long frames, with more nodes and less work for each row.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
import polars as pl

from polars_fe import _polars, exprs
from polars_fe.errors import QUERY_CHECK_MARK
from polars_fe.graph.operations import (
    Bucketize,
    Check,
    Clip,
    Divide,
    Dot,
    Fallback,
    Gather,
    LookUp,
    NamedOperation,
)
from polars_fe.numerics import Array

# From this many rows, the long forms pay.
LONG_ROWS = 300_000
# `replace_strict` builds its hash table again for each batch, so long tables are searched.
_LONGEST_HASHED_TABLE = 4096
# Up to this many edges, comparing with each beats a binary search.
_MOST_COMPARED_EDGES = 15
# Up to this many sums, plain products beat gathering each row into an array.
_FEW_SUMS = 12
# Terms added one after another, in place. A longer chain would nest too deep.
_CHAIN = 32


class Lowering:
    """Subclasses say how an expression is shared, and how a learned number is written."""

    # Whether the formula goes into a user's own query, where its outputs may share no work.
    is_inline = False

    def __init__(self, *, long: bool = False) -> None:
        self._long = long
        # Whether anything written so far would differ in the other form.
        self.depends_on_length = False
        self._sums: dict[int, tuple[Array, list[pl.Expr]]] = {}

    def compute_once(self, expr: pl.Expr) -> pl.Expr:
        return expr

    def number(self, values: Array) -> pl.Expr:
        return pl.lit(values.item())

    def with_fallback(self, best: pl.Expr, simpler: Callable[[], pl.Expr | Check]) -> pl.Expr:
        return best

    def apply(self, operation: NamedOperation) -> pl.Expr:
        match operation:
            case LookUp(x, dtype, keys):
                return look_up(x, dtype, keys)
            case Gather(values, index):
                return gather(values, index)
            case Bucketize():
                return self._bucketize(operation)
            case Check():
                return _check(operation)
            case Divide(x, divisor):
                return self._divide(x, divisor)
            case Clip(x, low, high):
                return self._clip(x, self.number(low), self.number(high))
            case Fallback(best):
                return best
            case Dot(weights=weights):
                if id(weights) not in self._sums:
                    self._sums[id(weights)] = weights, self._dots(operation)
                return self._sums[id(weights)][1][operation.output]

    def _is_long(self) -> bool:
        self.depends_on_length = True
        return self._long

    def _bucketize(self, operation: Bucketize) -> pl.Expr:
        x, edges, right_closed = operation.x, operation.edges, operation.right_closed
        if not edges.dtype.is_float():
            return _polars.bin_index(x, edges, right_closed=right_closed)
        if 0 < len(edges) <= _MOST_COMPARED_EDGES and self._is_long():
            count: pl.Expr = pl.when(x.is_not_nan()).then(_byte(len(edges)))
            for passed, edge in reversed(list(enumerate(edges.to_list()))):
                stays = x <= edge if right_closed else x < edge
                count = pl.when(stays).then(_byte(passed)).otherwise(count)
            return count.cast(pl.UInt32)
        return pl.when(x.is_not_nan()).then(_polars.bin_index(x, edges, right_closed=right_closed))

    def _divide(self, x: pl.Expr, divisor: Array) -> pl.Expr:
        """Polars divides by a literal, or multiplies by its reciprocal, as the batch suits it."""
        if (is_tiny := divisor < 1e-300).any():
            lift = np.where(is_tiny, 2.0**200, 1.0)
            x, divisor = x * self.number(lift), divisor * lift
        share = x * self.number(reciprocal := 1 / divisor)
        with np.errstate(invalid="ignore"):
            falls_short = divisor * reciprocal < 1
        return share * self.number(1 + falls_short * 2.0**-52) if falls_short.any() else share

    def _clip(self, x: pl.Expr, low: pl.Expr, high: pl.Expr) -> pl.Expr:
        if not self._is_long():
            return x.clip(low, high)
        # Twice as fast where there are nulls. NaN compares as the largest value.
        return pl.when(x < low).then(low).when((x > high) & x.is_not_nan()).then(high).otherwise(x)

    def _dots(self, dot: Dot) -> list[pl.Expr]:
        if dot.centres.any() and dot.centres_are_small and self._is_long():
            sums = self._combinations(dot.terms, dot)
            return list(map(operator.sub, sums, (dot.weights @ dot.centres).tolist()))
        pairs = zip(dot.terms, dot.centres.tolist(), strict=True)
        return self._combinations([x - centre if centre else x for x, centre in pairs], dot)

    def _combinations(self, terms: Sequence[pl.Expr], dot: Dot) -> list[pl.Expr]:
        if len(dot.weights) == 1:
            return [_weighted_sum(terms, dot.weights[0])]
        if len(dot.weights) <= _FEW_SUMS and self._is_long():
            shared = list(map(self.compute_once, terms))
            return [_weighted_sum(shared, weights) for weights in dot.weights]
        row = self.compute_once(pl.concat_arr(terms))
        # A dot product skips nulls.
        complete = self.compute_once(pl.all_horizontal(x.is_not_null() for x in dot.terms))
        return [pl.when(complete).then(row.arr.dot(weights)) for weights in dot.weights.tolist()]


def lowered(operation: NamedOperation) -> pl.Expr:
    """One operation by itself, in its short form."""
    return Lowering().apply(operation)


def gather(values: pl.Series, index: pl.Expr) -> pl.Expr:
    return _polars.scalar_literal(values.implode()).list.get(index, null_on_oob=True)


def look_up(x: pl.Expr, dtype: pl.DataType, keys: pl.Series) -> pl.Expr:
    if not keys.has_nulls():
        return _look_up_value(x, dtype, keys)
    index = _look_up_value(x, dtype, keys.head(-1))
    return pl.when(x.is_null()).then(pl.lit(len(keys) - 1)).otherwise(index)


def positions(values: pl.Series, keys: pl.Series) -> pl.Series:
    """`LookUp` on values that are at hand."""
    return values.to_frame("v").select(look_up(pl.col("v"), values.dtype, keys)).to_series()


def _look_up_value(x: pl.Expr, dtype: pl.DataType, keys: pl.Series) -> pl.Expr:
    if keys.is_empty():
        return pl.when(x.is_null() & x.is_not_null()).then(pl.lit(0, pl.UInt32))
    if exprs.is_text(dtype):
        known = pl.Enum(keys if isinstance(keys.dtype, pl.String) else keys.cast(pl.String))
        if not isinstance(dtype, pl.Enum):
            return x.cast(known, strict=False).to_physical().cast(pl.UInt32)
        if dtype == known:
            return x.to_physical().cast(pl.UInt32)
        codes = dtype.categories.cast(known, strict=False).to_physical().cast(pl.UInt32)
        return gather(codes, x.to_physical())
    if len(keys) <= _LONGEST_HASHED_TABLE:
        codes = pl.Series(np.arange(len(keys), dtype=np.uint32))
        return x.replace_strict(keys, codes, default=None, return_dtype=pl.UInt32)
    ordered = keys.sort()
    below = _polars.bin_index(x, ordered.slice(1))
    return pl.when(gather(ordered, below) == x).then(gather(keys.arg_sort().cast(pl.UInt32), below))


def _byte(number: int) -> pl.Expr:
    return _polars.scalar_literal(pl.Series([number], dtype=pl.UInt8))


def _check(check: Check) -> pl.Expr:
    """Polars has no expression that raises, and a callback would end pushdown and saving.

    A strict cast of text to a number does raise, and quotes the text.
    """
    shown = pl.when(check.bad).then(check.shown).cast(pl.String)
    text = pl.lit(f"{QUERY_CHECK_MARK}{check.message}, got ") + shown
    raising = pl.when(text.cast(pl.Int8).is_not_null()).then(check.result)
    return pl.when(check.bad).then(raising).otherwise(check.result)


def _weighted_sum(terms: Sequence[pl.Expr], weights: Array) -> pl.Expr:
    parts: list[pl.Expr] = list(map(operator.mul, terms, weights.tolist()))
    while len(parts) > 1:
        parts = [reduce(operator.add, parts[i : i + _CHAIN]) for i in range(0, len(parts), _CHAIN)]
    return parts[0]
