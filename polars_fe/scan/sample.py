"""A uniform sample of rows, for methods that must hold them in memory.

Each row draws a lot from the seed and its row number, and the lowest lots win. So the sample is
the same however the data is cut into batches or files.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe import checks
from polars_fe.graph import ColumnNode
from polars_fe.numerics import Array
from polars_fe.stats.base import Batch, Learning, Statistic, Weights, ask, scrambled


class Drawn(NamedTuple):
    """No row with a lot above `cutoff` can win. `rows` counts all that took part."""

    frame: pl.DataFrame
    lots: Array
    cutoff: int
    rows: int


@dataclass(frozen=True)
class Lottery(Statistic[Drawn]):
    """Rows with a null in any of the first `required` inputs take no part."""

    size: int
    seed: int
    required: int
    label = "sample"
    needs_row_numbers = True

    def summarize(self, batch: Batch) -> Drawn:
        columns = [*batch.values, *([] if batch.weight is None else [batch.weight])]
        frame = pl.DataFrame([series.alias(str(i)) for i, series in enumerate(columns)])
        numbers = np.arange(batch.first_row, batch.first_row + len(frame), dtype=np.uint64)
        drawn = Drawn(frame, scrambled(scrambled(numbers), self.seed), 2**64 - 1, len(frame))
        if gaps := [series for series in batch.values[: self.required] if series.has_nulls()]:
            drawn = _only(drawn, np.all([series.is_not_null().to_numpy() for series in gaps], 0))
            drawn = drawn._replace(rows=len(drawn.lots))
        return self.winners(drawn)

    def merge(self, left: Drawn, right: Drawn) -> Drawn:
        right = _only(right, right.lots <= left.cutoff)
        joined = Drawn(
            pl.concat([left.frame, right.frame]),
            np.concatenate([left.lots, right.lots]),
            min(left.cutoff, right.cutoff),
            left.rows + right.rows,
        )
        # Some slack saves copying the sample for every batch.
        return self.winners(joined) if len(joined.lots) > 1.25 * self.size else joined

    def winners(self, drawn: Drawn) -> Drawn:
        if len(drawn.lots) <= self.size:
            return drawn
        cutoff = int(np.partition(drawn.lots, self.size - 1)[self.size - 1])
        return _only(drawn, drawn.lots <= cutoff)._replace(cutoff=cutoff)


class LotteryWithWeights(Lottery):
    """Every row has the same chance, and brings any weight along as a last column."""

    weights = Weights.HONOURED


def _only(drawn: Drawn, kept: Array) -> Drawn:
    places = np.flatnonzero(kept)
    return drawn._replace(frame=drawn.frame[places], lots=drawn.lots[places])


class Sample(NamedTuple):
    """One series per value, with the rows in the data's order, drawn from `out_of` rows."""

    columns: list[pl.Series]
    out_of: int
    weights: Array | None

    @property
    def rows(self) -> int:
        return len(self.columns[0])


def check_sampling(max_rows: int | None, seed: int) -> None:
    if max_rows is not None:
        checks.count("max_rows", max_rows, 2)
    checks.count("seed", seed, 0, 2**32 - 1)


def sample(
    values: Sequence[ColumnNode],
    max_rows: int | None,
    seed: int = 0,
    *,
    required: Sequence[ColumnNode] = (),
    takes_weights: bool = False,
) -> Learning[Sample]:
    """At most `max_rows` of the rows where no `required` value, such as the target, is null.

    A fit with weights raises, unless the caller `takes_weights`.
    """
    inputs = list(dict.fromkeys([*required, *values]))
    kind = LotteryWithWeights if takes_weights else Lottery
    lottery = kind(max_rows or 2**62, seed, len(set(required)))
    drawn = lottery.winners((yield from ask(lottery, *inputs)))
    columns = drawn.frame.rechunk().get_columns()
    weights = columns.pop().to_numpy() if len(columns) > len(inputs) else None
    series = dict(zip(inputs, columns, strict=True))
    return Sample([series[value] for value in values], drawn.rows, weights)
