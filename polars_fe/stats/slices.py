"""Cutting a frame into slices by the size of its texts or arrays, which Polars' batches ignore."""

from __future__ import annotations

import math
from collections.abc import Iterable

import polars as pl

from polars_fe import exprs

# Runs of characters take a hundred times the room of their text.
_MOST_TEXT_BYTES = 1 << 20
# Copies of this many cells stay in cache, and their memory is used again.
_MOST_ARRAY_CELLS = 1 << 19


def text_slices(frame: pl.DataFrame, most_rows: int = 1 << 18) -> list[pl.DataFrame]:
    """A frame with no rows gives one."""
    if frame.height <= 1:
        return [frame]
    texts = (exprs.plainly_named(s) for s in frame if s.dtype == pl.String)
    size = sum(int(s.str.len_bytes().cast(pl.Int64).sum()) for s in texts)
    step = max(min(frame.height * _MOST_TEXT_BYTES // (size + 1), most_rows), 1)
    return list(frame.iter_slices(step))


def array_slices(frame: pl.DataFrame, work: Iterable[pl.Expr]) -> list[pl.DataFrame]:
    """Only arrays that the `work` reads count."""
    if not any(isinstance(dtype, pl.Array) for dtype in frame.dtypes):
        return [frame]
    read = {name for expr in work for name in expr.meta.root_names()}
    dtypes = (dtype for name, dtype in frame.schema.items() if name in read)
    cells = sum(math.prod(dtype.shape) for dtype in dtypes if isinstance(dtype, pl.Array))
    if cells * frame.height <= _MOST_ARRAY_CELLS:
        return [frame]
    return list(frame.iter_slices(max(_MOST_ARRAY_CELLS // cells, 1)))
