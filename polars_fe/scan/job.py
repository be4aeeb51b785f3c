"""The statistics of one scan, at work on its batches."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import polars as pl

from polars_fe import _polars, exprs, limits
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode, layered
from polars_fe.scan.threads import in_parallel, pool
from polars_fe.stats.base import UNANSWERED, Batch, Request, Statistic

OnRows = Callable[[int], object]

_MOST_BATCH_ROWS = 1 << 18
_MOST_BATCHES_AT_WORK = 8
# Wider batches get no shorter, or the cost per call would grow with the square of the width.
_WIDEST_BATCH = 1000
# Fewer rows don't pay for a thread and a merge.
_LEAST_PIECE_ROWS = 200_000

Task = tuple[Statistic[Any], list[str]]


@dataclass(frozen=True)
class Job:
    """The statistics of one scan. It holds no graph, so it can be sent to another process."""

    statistics: list[Task]
    room: int | None
    may_stream: bool = False
    # Computed on each batch, not in the scan, whose queues would hold many batches of them.
    layers: Sequence[list[pl.Expr]] = ()

    def summarize(self, columns: Mapping[str, pl.Series], first_row: int = 0) -> list[Any]:
        """Each statistic's summary of one batch, or the error that it met."""
        return [
            _attempt(statistic.summarize, Batch(_inputs(columns, keys), first_row, self.room))
            for statistic, keys in self.statistics
        ]

    def summarize_on_threads(self, columns: Mapping[str, pl.Series], rows: int) -> list[Any]:
        """The same for all the rows. If statistics are too few for the threads, rows are split."""
        threads, count = pl.thread_pool_size(), len(self.statistics)
        pieces = 1 if count >= 4 * threads else threads // math.gcd(threads, count)
        step = -(-rows // max(min(pieces, rows // _LEAST_PIECE_ROWS), 1))
        starts = [range(0, rows, step if s.splits else rows) for s, _ in self.statistics]

        def of_piece(piece: tuple[Task, range, int]) -> Any:
            (statistic, keys), own, start = piece
            inputs = [series.slice(start, own.step) for series in _inputs(columns, keys)]
            batch = Batch(inputs, start, None, self.may_stream, count < threads)
            return _attempt(statistic.summarize, batch)

        tasks = list(zip(self.statistics, starts, strict=True))
        parts = iter(in_parallel(of_piece, [(task, own, at) for task, own in tasks for at in own]))
        return [
            reduce(partial(_merged, statistic), [next(parts) for _ in own])
            for (statistic, _), own in tasks
        ]

    def merge(self, left: list[Any], right: list[Any]) -> list[Any]:
        sides = zip(self.statistics, left, right, strict=True)
        return [_merged(statistic, one, other) for (statistic, _), one, other in sides]

    def stream(self, query: pl.LazyFrame, first_row: int = 0, on_rows: OnRows = id) -> list[Any]:
        summaries: list[Any] = [None] * len(self.statistics)
        with closing(self._batch_summaries(query, first_row)) as batches:
            for rows, batch in batches:
                summaries = self.merge(summaries, batch)
                on_rows(rows)
                if any(isinstance(summary, FeatureError) for summary in summaries):
                    # The others are unfinished. They are asked again if the error is moot.
                    return [s if isinstance(s, FeatureError) else UNANSWERED for s in summaries]
        if summaries[0] is None:
            return self._of_batch(query.collect_schema().to_frame(), first_row)[1]
        return summaries

    def _batch_summaries(
        self, query: pl.LazyFrame, first_row: int
    ) -> Generator[tuple[int, list[Any]], None, None]:
        """In the order of the rows, with a few batches at work at once."""
        keys = {key for _, keys in self.statistics for key in keys}
        rows = max(min(limits.BATCH_CELLS // min(len(keys), _WIDEST_BATCH), _MOST_BATCH_ROWS), 1)
        # A summary has an entry for every group, so a batch must be long enough to pay for that.
        groups = max(getattr(statistic, "groups", 0) for statistic, _ in self.statistics)
        rows = max(rows, min(4 * groups, limits.BATCH_CELLS))
        running: deque[Future[tuple[int, list[Any]]]] = deque()
        with closing(_polars.batches(query, rows)) as batches:
            for batch in batches:
                running.append(pool().submit(self._of_batch, batch, first_row))
                first_row += batch.height
                if len(running) > min(pl.thread_pool_size(), _MOST_BATCHES_AT_WORK):
                    yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def _of_batch(self, batch: pl.DataFrame, first_row: int) -> tuple[int, list[Any]]:
        if self.layers:
            batch = _polars.collect_small(layered(batch.lazy(), self.layers))
        return batch.height, self.summarize(batch.to_dict(), first_row)


def _inputs(columns: Mapping[str, pl.Series], keys: list[str]) -> list[pl.Series]:
    return [exprs.plainly_named(columns[key]) for key in keys]


def _attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except FeatureError as error:
        return error


def _merged(statistic: Statistic[Any], left: Any, right: Any) -> Any:
    errors = [side for side in (left, right) if isinstance(side, FeatureError)]
    if errors:
        return min(errors, key=lambda error: error is UNANSWERED)
    return right if left is None else _attempt(statistic.merge, left, right)


def listed(requests: Sequence[Request]) -> tuple[list[Any], list[ColumnNode]]:
    statistics = [(statistic, [value.key for value in inputs]) for statistic, inputs in requests]
    return statistics, list(dict.fromkeys(value for r in requests for value in r.inputs))
