"""A sample of a source's rows, which lets statistics aim their first scan.

It only ever saves scans: no result depends on it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_fe import _polars, limits
from polars_fe.stats.base import Batch, Statistic

_MOST_ROWS = 1 << 19


def presample_rows(columns: int) -> int:
    return max(min(_MOST_ROWS, limits.BATCH_CELLS // columns), 1)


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
