"""The statistics of one scan, at work on its batches."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe import _polars, exprs, limits
from polars_fe.errors import FeatureError
from polars_fe.graph.stages import MOST_STACKED_ROWS, Stage
from polars_fe.scan.threads import in_parallel, submit
from polars_fe.scan.workspace import Workspace, columns_per_stack
from polars_fe.stats.base import UNANSWERED, Batch, ByColumn, Mapper, Request, Statistic

OnRows = Callable[[int], object]

_MOST_BATCH_ROWS = 1 << 19
_MOST_BATCHES_AT_WORK = 8
# Wider batches get no shorter, or the cost per call would grow with the square of the width.
_WIDEST_BATCH = 1000
# Fewer rows don't pay for a thread and a merge.
_LEAST_PIECE_ROWS = 200_000

# Long columns that share the work of telling a target's classes apart, or of reading weights.
_COLUMNS_TOGETHER = 10


class Task(NamedTuple):
    """A statistic, with the keys of its columns. `stacks` says that it gets them end to end."""

    statistic: Statistic[Any]
    values: list[str]
    roles: dict[str, str]
    stacks: bool = False

    def batch(self, workspace: Workspace, rows: slice | None = None) -> Batch:
        roles: Any = dict(
            zip(self.roles, _plain(workspace, self.roles.values(), rows), strict=True)
        )
        if self.stacks:
            return Batch([workspace.stack(self.values)], width=len(self.values), **roles)
        return Batch(_plain(workspace, self.values, rows), **roles)


def _plain(workspace: Workspace, keys: Iterable[str], rows: slice | None) -> list[pl.Series]:
    columns = map(exprs.plainly_named, workspace.columns(list(keys)))
    return [s if rows is None else s.slice(rows.start, rows.stop - rows.start) for s in columns]


def _tasks(request: Request, rows: int) -> list[Task]:
    statistic, keys = request.statistic, [node.key for node in request.values]
    assert isinstance(statistic, Statistic)
    roles = {role: node.key for role, node in request.roles.items()}
    if len(keys) == 1 or not isinstance(statistic, ByColumn):
        return [Task(statistic, keys, roles)]
    stacks = rows <= MOST_STACKED_ROWS
    share_work = request.target or (request.weight and not request.group)
    step = columns_per_stack(rows) if stacks else _COLUMNS_TOGETHER if share_work else 1
    return [
        Task(statistic, keys[at : at + step], roles, stacks) for at in range(0, len(keys), step)
    ]


def batch_rows(requests: Sequence[Request]) -> int:
    """How many rows a scan for these requests takes at a time."""
    width = min(len({node for request in requests for node in request.inputs}), _WIDEST_BATCH)
    rows = max(min(limits.BATCH_CELLS // width, _MOST_BATCH_ROWS), 1)
    # A summary has an entry for every group, so a batch must be long enough to pay for that.
    groups = max(getattr(request.statistic, "groups", 0) for request in requests)
    return max(rows, min(4 * groups, limits.BATCH_CELLS))


@dataclass(frozen=True)
class Job:
    """The statistics of one scan. It holds no graph, so it can be sent to another process."""

    tasks: list[Task]
    tasks_per_request: list[int]
    # The most rows in a batch, and the most values that one statistic may hold.
    rows: int
    room: int | None
    may_stream: bool
    # Computed on each batch, not in the scan, whose queues would hold many batches of them.
    stages: Sequence[Stage]

    @classmethod
    def of(
        cls,
        requests: Sequence[Request],
        rows: int,
        room: int | None,
        stages: Sequence[Stage] = (),
        *,
        may_stream: bool = False,
    ) -> Job:
        each = [_tasks(request, rows) for request in requests]
        tasks = [task for own in each for task in own]
        return cls(tasks, list(map(len, each)), rows, room, may_stream, stages)

    def answers(self, summaries: list[Any]) -> list[Any]:
        """From a summary for each task to one for each request."""
        answers, stop = [], 0
        for count in self.tasks_per_request:
            statistic, own = self.tasks[stop].statistic, summaries[stop : (stop := stop + count)]
            if (error := _first_error(own)) or not isinstance(statistic, ByColumn):
                answers.append(error or own[0])
            else:
                answers.append(statistic.side_by_side(own))
        return answers

    def summarize(self, workspace: Workspace, first_row: int = 0) -> list[Any]:
        """Each task's summary of one batch, or the error that it met."""
        batches = (task.batch(workspace) for task in self.tasks)
        return [
            _attempt(task.statistic.summarize, batch._replace(first_row=first_row, room=self.room))
            for task, batch in zip(self.tasks, batches, strict=True)
        ]

    def summarize_on_threads(self, workspace: Workspace) -> list[Any]:
        """The same for all the rows. If tasks are too few for the threads, rows are split."""
        threads, count, rows = pl.thread_pool_size(), len(self.tasks), workspace.rows
        pieces = 1 if count >= 4 * threads else threads // math.gcd(threads, count)
        step = -(-rows // max(min(pieces, rows // _LEAST_PIECE_ROWS), 1))
        starts = [range(0, rows, step if task.statistic.splits else rows) for task in self.tasks]

        def of_piece(piece: tuple[Task, range, int]) -> Any:
            task, own, start = piece
            batch = task.batch(workspace, slice(start, start + own.step) if len(own) > 1 else None)
            mapper: Mapper = in_parallel if count < threads else map
            batch = batch._replace(first_row=start, may_stream=self.may_stream, map=mapper)
            return _attempt(task.statistic.summarize, batch)

        tasks = list(zip(self.tasks, starts, strict=True))
        parts = iter(in_parallel(of_piece, [(task, own, at) for task, own in tasks for at in own]))
        return [
            reduce(partial(_merged, task.statistic), [next(parts) for _ in own])
            for task, own in tasks
        ]

    def merge(self, left: list[Any], right: list[Any]) -> list[Any]:
        sides = zip(self.tasks, left, right, strict=True)
        return [_merged(task.statistic, one, other) for task, one, other in sides]

    def stream(self, query: pl.LazyFrame, first_row: int = 0, on_rows: OnRows = id) -> list[Any]:
        summaries: list[Any] = [None] * len(self.tasks)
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
        running: deque[Future[tuple[int, list[Any]]]] = deque()
        with closing(_polars.batches(query, self.rows)) as batches:
            for batch in batches:
                running.append(submit(self._of_batch, batch, first_row))
                first_row += batch.height
                if len(running) > min(pl.thread_pool_size(), _MOST_BATCHES_AT_WORK):
                    yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def _of_batch(self, batch: pl.DataFrame, first_row: int) -> tuple[int, list[Any]]:
        workspace = Workspace(batch)
        workspace.run(self.stages)
        return batch.height, self.summarize(workspace, first_row)


def _attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except FeatureError as error:
        return error


def _first_error(summaries: Sequence[Any]) -> FeatureError | None:
    errors = (summary for summary in summaries if isinstance(summary, FeatureError))
    return min(errors, key=lambda error: error is UNANSWERED, default=None)


def _merged(statistic: Statistic[Any], left: Any, right: Any) -> Any:
    if error := _first_error((left, right)):
        return error
    return right if left is None else _attempt(statistic.merge, left, right)
