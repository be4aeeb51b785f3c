"""Several columns as one category."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_fe import exprs


def _label(x: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_temporal():
        return x.dt.to_string()
    return x.bin.encode("hex") if dtype == pl.Binary else x.cast(pl.String)


def joined_key(fields: Sequence[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
    r"""Text like `Oslo|2024`, which differs where any field does. A missing field is `\null`."""
    labels = []
    for x, dtype in fields:
        label = _label(x, dtype)
        if exprs.is_text(dtype):
            label = label.str.replace_many(["\\", "|"], ["\\\\", "\\|"])
        labels.append(label.fill_null("\\null"))
    return pl.concat_str(labels, separator="|")
