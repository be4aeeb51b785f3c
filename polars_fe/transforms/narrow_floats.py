"""Comparing narrow floats with wider numbers: the `Float32` 0.1 stands for 0.1, yet exceeds it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import polars as pl

from polars_fe.core.rule import as_number
from polars_fe.graph import ColumnNode


def widened(x: pl.Expr, dtype: pl.DataType, numbers: Sequence[float]) -> pl.Expr:
    """`x` as `Float64`, where the nearest value of `dtype` to one of `numbers` is that number."""
    rounded = pl.Series(numbers, dtype=pl.Float64).cast(dtype).to_list()
    meant = {
        near: number
        for near, number in zip(rounded, numbers, strict=True)
        # Zero and infinity don't stand for numbers that are too small or large for the type.
        if near != number and near != 0 and math.isfinite(near)
    }
    for exact in meant.keys() & set(numbers):
        del meant[exact]
    return x.cast(pl.Float64).replace(meant) if meant else x.cast(pl.Float64)


def compared_with(numbers: Sequence[float]) -> Callable[[ColumnNode], ColumnNode]:
    """The `takes` of a rule that compares its input with these numbers."""
    floats = tuple(map(float, numbers))

    def takes(x: ColumnNode) -> ColumnNode:
        if not isinstance(x.dtype, pl.Float32 | pl.Float16):
            return as_number(x)
        return x.converted(f"beside {floats}", lambda r: widened(r, x.dtype, floats), pl.Float64())

    return takes
