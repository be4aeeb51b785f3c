"""Scores of a column on its own."""

from __future__ import annotations

import numpy as np
import polars as pl

from polars_fe.core.resolve import Columns
from polars_fe.core.step import Candidates
from polars_fe.graph import ColumnNode
from polars_fe.numerics import Array
from polars_fe.selection.score import Measure, any_type, each_column, score, score_table
from polars_fe.stats.base import Learning, ask
from polars_fe.stats.moments import Moments
from polars_fe.stats.sparse import ask_by_column
from polars_fe.stats.tallies import Deviations, Missing, for_numpy


def standard_deviations(c: Candidates) -> Learning[Array]:
    """NaN for a column with no values."""
    spread = yield from ask_by_column(Moments(), c.columns)
    return np.where(spread.weight[0] > 0, spread.std[0], np.nan)


@score
def variance(columns: Columns | None = None, *, weight: str | None = None) -> Measure:
    """The population variance of each numeric column's finite values, highest first.

    >>> fe.variance(pl.DataFrame({"a": [1, 3], "b": [0.0, 10.0]}))
    shape: (2, 3)
    ┌─────────┬───────┬──────┐
    │ feature ┆ score ┆ rank │
    │ ---     ┆ ---   ┆ ---  │
    │ str     ┆ f64   ┆ u32  │
    ╞═════════╪═══════╪══════╡
    │ b       ┆ 25.0  ┆ 1    │
    │ a       ┆ 1.0   ┆ 2    │
    └─────────┴───────┴──────┘
    """

    def learn(c: Candidates) -> Learning[pl.DataFrame]:
        std = yield from standard_deviations(c)
        return score_table(c.columns, std**2, _merit=std)

    return Measure(learn)


@score
def mean_abs_deviation(columns: Columns | None = None, *, weight: str | None = None) -> Measure:
    """The mean distance of each numeric column from its mean, highest first. It takes two scans.

    >>> fe.mean_abs_deviation(pl.DataFrame({"a": [0, 0, 0, 8], "b": [0, 1, 0, 1]})).rows()
    [('a', 3.0, 1), ('b', 0.5, 2)]
    """

    def deviation(x: ColumnNode) -> Learning[float]:
        spread = yield from ask(Moments(), for_numpy(x))
        weight, anchor, offset, std = (field.item() for field in spread)
        if not weight:
            return np.nan
        # A power of two divides without rounding.
        unit = float(np.ldexp(0.5, np.frexp(std)[1]))
        total = yield from ask(Deviations(anchor, offset, unit), for_numpy(x))
        return float(total[0] / weight * unit)

    def learn(c: Candidates) -> Learning[pl.DataFrame]:
        return score_table(c.columns, (yield from each_column(c.columns, deviation)))

    return Measure(learn)


def missing_shares(c: Candidates) -> Learning[pl.DataFrame]:
    counts = yield from each_column(c.columns, lambda x: ask(Missing(), x))
    return score_table(c.columns, [missing / rows for missing, rows in counts])


@score
def missing_rate(columns: Columns | None = None, *, weight: str | None = None) -> Measure:
    """The share of null and NaN in each column, lowest first.

    >>> fe.missing_rate(pl.DataFrame({"a": [1.0, np.nan], "b": ["p", "q"]})).rows()
    [('b', 0.0, 1), ('a', 0.5, 2)]
    """
    return Measure(missing_shares, any_type, "lower")
