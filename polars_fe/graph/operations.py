"""Named operations: what a formula means, where Polars can say it only with an idiom.

Each has expressions for arguments, and learned values as plain data. `graph/lowering.py` writes
them in Polars; another target needs one translation of each, and none for any transform.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import polars as pl

from polars_fe.numerics import Array


@dataclass(frozen=True, eq=False)
class LookUp:
    """Where `x`, of this `dtype`, stands among distinct `keys`, as `UInt32`; null if it is absent.

    The last key may be null, and then a null finds it.
    """

    x: pl.Expr
    dtype: pl.DataType
    keys: pl.Series


@dataclass(frozen=True, eq=False)
class Gather:
    """`values[index]`; null where the index is null or beyond the end."""

    values: pl.Series
    index: pl.Expr


@dataclass(frozen=True, eq=False)
class Bucketize:
    """How many rising `edges` lie at or below `x`, as `UInt32`; null for null and NaN.

    With `right_closed`, an edge equal to `x` doesn't count. `x` has the type of the edges.
    """

    x: pl.Expr
    edges: pl.Series
    right_closed: bool = False


@dataclass(frozen=True, eq=False)
class Check:
    """`result`, unless a row is `bad`: then the query fails with the message and `shown`."""

    result: pl.Expr
    bad: pl.Expr
    shown: pl.Expr
    message: str


@dataclass(frozen=True, eq=False)
class Divide:
    """`x` over a positive `divisor`: exactly 1 where they are equal, in batches of any size."""

    x: pl.Expr
    divisor: Array


@dataclass(frozen=True, eq=False)
class Clip:
    """`x` within two bounds, which may be infinite. NaN stays NaN."""

    x: pl.Expr
    low: Array
    high: Array


@dataclass(frozen=True, eq=False)
class Dot:
    """The sum of `(term - centre) * weight`; null if any term is.

    `weights` has a row for each of several sums that share the terms, and this is sum `output`.
    With `centres_are_small`, few digits are lost if the centres are taken off after the sum.
    """

    terms: Sequence[pl.Expr]
    centres: Array
    weights: Array
    centres_are_small: bool = False
    output: int = 0


@dataclass(frozen=True, eq=False)
class Fallback:
    """`best`; or in a target that can't compute it, the same from `simpler` operations.

    Those may cover only the usual values, if a check refuses the others.
    """

    best: pl.Expr
    simpler: pl.Expr | Check


NamedOperation: TypeAlias = LookUp | Gather | Bucketize | Check | Divide | Clip | Dot | Fallback


def arguments_of(operation: NamedOperation) -> Sequence[pl.Expr]:
    if isinstance(operation, Dot):
        return operation.terms
    if isinstance(operation, Fallback) and isinstance(operation.simpler, Check):
        return [operation.best, *arguments_of(operation.simpler)]
    return [field for field in vars(operation).values() if isinstance(field, pl.Expr)]
