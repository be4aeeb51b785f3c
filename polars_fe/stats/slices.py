"""Cutting a frame into slices whose texts can be split into words without filling the memory."""

from __future__ import annotations

import polars as pl

from polars_fe import exprs

# Runs of characters take a hundred times the room of their text.
_MOST_TEXT_BYTES = 1 << 20


def text_slices(frame: pl.DataFrame, most_rows: int = 1 << 18) -> list[pl.DataFrame]:
    """A frame with no rows gives one."""
    if frame.height <= 1:
        return [frame]
    texts = (exprs.plainly_named(s) for s in frame if s.dtype == pl.String)
    size = sum(int(s.str.len_bytes().cast(pl.Int64).sum()) for s in texts)
    step = max(min(frame.height * _MOST_TEXT_BYTES // (size + 1), most_rows), 1)
    return list(frame.iter_slices(step))
