"""Fingerprints of columns in the order of their rows, on which counted folds depend."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe import _polars, exprs
from polars_fe.numerics import Array
from polars_fe.stats.base import Batch, Statistic, Weights, numbers_or, scrambled


class Order(NamedTuple):
    """A sum over one column's rows, each weighted by its number. Missing values add nothing.

    The other fields are zero, unless the pipeline was saved in format 1. Then `total` sees just
    the length of text, and `text` relies on Polars' hash, so it counts only for the same `hasher`.
    """

    rows: int
    total: int
    text: int = 0
    hasher: int = 0

    def matches(self, other: Order) -> bool:
        return self[:2] == other[:2] and (self.text == other.text or self.hasher != other.hasher)


@dataclass(frozen=True)
class RowOrder(Statistic[list[Order]]):
    """Takes the rows' numbers, then the columns."""

    first_format: bool = False
    label = "row order"
    splits = True
    weights = Weights.IRRELEVANT

    def summarize(self, batch: Batch) -> list[Order]:
        numbers, *columns = batch.values
        weights = scrambled(numbers.to_numpy())
        if self.first_format:
            return [_in_first_format(series, weights) for series in columns]
        return [Order(0, _total(series, weights)) for series in columns]

    def merge(self, left: list[Order], right: list[Order]) -> list[Order]:
        return [
            Order(a.rows + b.rows, (a.total + b.total) % 2**64, (a.text + b.text) % 2**64, a.hasher)
            for a, b in zip(left, right, strict=True)
        ]


def _in_first_format(series: pl.Series, weights: Array) -> Order:
    text, hasher = 0, int(pl.Series(["polars_fe"]).hash().item())
    if exprs.is_text(series.dtype):
        series = series.cast(pl.String)
        series, text = series.str.len_bytes(), int(series.hash().to_numpy() @ weights)
    return Order(len(series), int(_bits(series) @ weights), text, hasher)


def _total(series: pl.Series, weights: Array) -> int:
    """No version of Polars changes this sum."""
    if not exprs.is_text(series.dtype):
        marks = scrambled(_bits(series))
        present = series.fill_nan(None) if series.dtype.is_float() else series
        return int(
            (marks * present.is_not_null().to_numpy() if present.has_nulls() else marks) @ weights
        )
    # Each distinct text is hashed once. Weights of 32 bits keep their sums from overflowing.
    frame = _polars.frame_of([series.alias("text"), pl.Series("weight", weights >> np.uint64(32))])
    query = frame.lazy().group_by("text").agg(pl.col("weight").sum()).drop_nulls()
    texts, sums = _polars.collect_small(query.cast({"text": pl.String})).get_columns()
    hashes = np.fromiter(map(zlib.crc32, texts.cast(pl.Binary).to_list()), np.uint64, len(texts))
    return int(scrambled(hashes) @ sums.to_numpy())


def _bits(series: pl.Series) -> Array:
    if series.dtype.is_nested() or series.dtype == pl.Binary:
        series = series.is_null()
    if series.dtype.is_float():
        # Single precision forgives the last bits, which a query may round either way.
        rounded = series.cast(pl.Float32).fill_nan(None).fill_null(np.inf).to_numpy() + 0
        return np.asarray(rounded.view(np.uint32), np.uint64)
    whole = series.to_physical().cast(pl.Int64, wrap_numerical=True)
    return numbers_or(whole, -(2**62) - 1).view(np.uint64)
