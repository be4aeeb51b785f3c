"""A sample of a source's rows, which lets statistics aim their first scan.

It only ever saves scans: no result depends on it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_fe import _polars, limits
from polars_fe.scan.threads import in_parallel
from polars_fe.stats.base import Batch, Statistic, finite, with_nans

_MOST_ROWS = 1 << 20
_SLICES = 40


def presample_rows(columns: int, rows: int) -> int:
    return max(min(_MOST_ROWS, rows // 4, 2 * limits.BATCH_CELLS // columns), 1)


@dataclass(frozen=True)
class Presample(Statistic[list[pl.DataFrame]]):
    """Draws about this `share` of the rows, into columns with these `names`."""

    share: float
    names: tuple[str, ...]
    label = "presample"

    def summarize(self, batch: Batch) -> list[pl.DataFrame]:
        frame = _polars.frame_of(list(map(pl.Series.alias, batch.values, self.names)))
        random = np.random.default_rng(batch.first_row)
        size = random.binomial(len(frame), min(self.share, 1))
        return [frame[random.integers(len(frame), size=size)] if size else frame.clear()]

    def merge(self, left: list[pl.DataFrame], right: list[pl.DataFrame]) -> list[pl.DataFrame]:
        return left + right


def spread_over(query: pl.LazyFrame, rows: int, size: int) -> pl.DataFrame:
    """About `size` of the `rows` of plain Parquet, as slices that lie evenly over its files."""
    length = max(size // _SLICES, 1)
    starts = ((np.arange(_SLICES) + 0.5) * rows / _SLICES - length / 2).astype(int).tolist()
    slices = in_parallel(lambda at: query.slice(at, length).collect(engine="in-memory"), starts)
    return pl.concat(slices, rechunk=True)


def as_good_as_random(series: pl.Series) -> pl.Series:
    """Of a column of `spread_over`, as many values as a random sample that tells as much.

    Rows of one slice are alike where the data drifts. That shows as a difference between
    neighbouring slices, beyond what chance makes, in their shares of values below the quartiles.
    """
    values = with_nans(series)[: len(series) // _SLICES * _SLICES].reshape(_SLICES, -1)
    glance = finite(values.ravel()[::_SLICES])
    if not len(glance):
        return series
    shares = np.array([(values < at).mean(1) for at in np.quantile(glance, [0.25, 0.5, 0.75])])
    chance = (shares.mean(1) * (1 - shares.mean(1))).sum() / values.shape[1]
    observed = (np.diff(shares) ** 2).mean(1).sum() / 2
    return series.gather_every(max(round(observed / chance), 1)) if chance else series
