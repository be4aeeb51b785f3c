"""Sources of data, which answer many requests with one scan."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np
import polars as pl

from polars_fe import limits, unstable
from polars_fe.errors import FeatureError
from polars_fe.graph import ROW_NUMBER, Plan, Value, layered, sources_of, with_row_numbers
from polars_fe.stats.base import UNANSWERED, Aggregation, Batch, Learning, Request, Statistic
from polars_fe.stats.checksum import Checksum, SourceWatch
from polars_fe.stats.pilot import Pilot, is_plain_parquet, pilot_rows

T = TypeVar("T")
OnRows = Callable[[int], object]

# Below this, handing work to threads or to the streaming engine costs more than it gains.
SMALL_ROWS = 30_000
_MOST_BATCH_ROWS = 1 << 18
_MOST_BATCHES_AT_WORK = 8
# Wider batches get no shorter, or the cost per call would grow with the square of the width.
_WIDEST_BATCH = 1000
# A deeper plan runs in stages, which keeps Polars' recursion shallow.
_DEEPEST_PLAN = 200


@dataclass(frozen=True)
class Job:
    """The statistics of one scan. It holds no graph, so it can be sent to another process."""

    statistics: list[tuple[Statistic[Any], list[str]]]
    room: int | None
    may_stream: bool = False
    # Computed on each batch, not in the scan, whose queues would hold many batches of them.
    layers: Sequence[list[pl.Expr]] = ()

    def summarize(self, columns: Mapping[str, pl.Series], first_row: int, run: Any) -> list[Any]:
        """Each statistic's summary of one batch, or the error that it met."""

        def summarize_one(task: tuple[Statistic[Any], list[str]]) -> Any:
            statistic, keys = task
            batch = Batch([columns[key] for key in keys], first_row, self.room, self.may_stream)
            return _attempt(statistic.summarize, batch)

        return list(run(summarize_one, self.statistics))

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
        with closing(unstable.batches(query, rows)) as batches:
            for batch in batches:
                running.append(_pool().submit(self._of_batch, batch, first_row))
                first_row += batch.height
                if len(running) > min(pl.thread_pool_size(), _MOST_BATCHES_AT_WORK):
                    yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def _of_batch(self, batch: pl.DataFrame, first_row: int) -> tuple[int, list[Any]]:
        if self.layers:
            batch = unstable.collect_small(layered(batch.lazy(), self.layers))
        return batch.height, self.summarize(batch.to_dict(), first_row, map)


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


@cache
def _pool() -> ThreadPoolExecutor:
    # One pool for good: allocators keep freed memory for each thread that ever ran.
    return ThreadPoolExecutor(pl.thread_pool_size(), "polars_fe")


class Source(ABC):
    schema: Mapping[str, pl.DataType]
    rows: int | None = None

    def answer(self, requests: Sequence[Request], on_rows: OnRows = id) -> list[Any]:
        """The summary for each request, or the error that it met."""
        mergeable = list(dict.fromkeys(r for r in requests if isinstance(r.statistic, Statistic)))
        summaries = self._summarize(mergeable, on_rows) if mergeable else []
        by_request = dict(zip(mergeable, summaries, strict=True))
        others = {id(r): self._query(r) for r in requests if not isinstance(r.statistic, Statistic)}
        aggregates = [id(r) for r in requests if isinstance(r.statistic, Aggregation)]
        tables = self._collect([others[key] for key in aggregates]) if aggregates else []
        answers: dict[int, Any] = {**others, **dict(zip(aggregates, tables, strict=True))}
        return [answers[id(r)] if id(r) in answers else by_request[r] for r in requests]

    def learn(self, learner: Learning[T]) -> T:
        """Serve one learner until it is done."""
        answers: Any = None
        while True:
            try:
                with np.errstate(all="ignore"):
                    requests = learner.send(answers)
            except StopIteration as stop:
                result: T = stop.value
                return result
            answers = self.answer(requests)
            self.check_has_rows()

    def check_has_rows(self) -> None:
        if self.rows == 0:
            raise FeatureError("the frame has no rows to learn from")

    def _query(self, request: Request) -> pl.LazyFrame:
        statistic, inputs = request
        query = self.lazy(inputs)
        if not isinstance(statistic, Aggregation):
            return query.select(value.ref.alias(value.name) for value in inputs)
        split = len(inputs) - statistic.keys
        keys = [value.ref.alias(f"#key{i}") for i, value in enumerate(inputs[split:])]
        query = query.select(*(value.ref.alias(value.name) for value in inputs[:split]), *keys)
        aggregate = statistic.expr.alias("#value")
        if not keys:
            return query.select(aggregate)
        return query.group_by(f"#key{i}" for i in range(len(keys))).agg(aggregate)

    def _collect(self, queries: list[pl.LazyFrame]) -> list[pl.DataFrame]:
        return pl.collect_all(queries)

    @abstractmethod
    def lazy(self, values: Sequence[Value]) -> pl.LazyFrame:
        """A query that holds the values under their keys."""

    @abstractmethod
    def _summarize(self, requests: list[Request], on_rows: OnRows) -> list[Any]: ...

    def release(self, still_needed: Callable[[], Collection[Value]]) -> None:  # noqa: B027
        """Forget computed columns that nothing upstream of these values needs."""


def _listed(requests: Sequence[Request]) -> tuple[list[Any], list[Value]]:
    statistics = [(statistic, [value.key for value in inputs]) for statistic, inputs in requests]
    return statistics, list(dict.fromkeys(value for r in requests for value in r.inputs))


class InMemory(Source):
    """A frame in memory. Each value is computed once, and kept while later steps need it.

    Inside a Polars callback, other threads and the streaming engine could wait for the very
    thread that runs the callback, so `nested` turns both off.
    """

    def __init__(self, frame: pl.DataFrame, *, nested: bool = False) -> None:
        self.schema = frame.schema
        self.rows: int = frame.height
        self._columns = frame.to_dict()
        self._computed: set[Value] = set()
        self._serial = nested or frame.height < SMALL_ROWS

    def compute(self, values: Sequence[Value]) -> list[pl.Series]:
        if missing := [value for value in values if value.key not in self._columns]:
            plan = Plan(missing, training=True, given=self._computed)
            if plan.numbers_rows and ROW_NUMBER.key not in self._columns:
                numbers = pl.int_range(self.rows, dtype=pl.UInt64, eager=True)
                self._columns[ROW_NUMBER.key] = numbers.alias(ROW_NUMBER.key)
            inputs = [self._columns[value.key] for value in plan.inputs]
            frame = unstable.frame_of(inputs) if inputs else pl.DataFrame(height=self.rows)
            wanted = [value.ref for value in dict.fromkeys(missing)]
            self._columns.update(run_plan(frame, plan.layers, wanted, self._serial).to_dict())
            self._computed.update(value for value in missing if not value.is_source)
        return [self._columns[value.key] for value in values]

    def lazy(self, values: Sequence[Value]) -> pl.LazyFrame:
        columns = self.compute(list(dict.fromkeys(values)))
        return pl.DataFrame(columns, height=self.rows).lazy()

    def _summarize(self, requests: list[Request], on_rows: OnRows) -> list[Any]:
        statistics, values = _listed(requests)
        self.compute(values)
        job = Job(statistics, None, not self._serial)
        run = map if self._serial or len(statistics) == 1 else _pool().map
        summaries = job.summarize(self._columns, 0, run)
        on_rows(self.rows)
        return summaries

    def _collect(self, queries: list[pl.LazyFrame]) -> list[pl.DataFrame]:
        return pl.collect_all(queries, engine="in-memory")

    def release(self, still_needed: Callable[[], Collection[Value]]) -> None:
        if self._computed and not self._serial:
            needed = set(Plan(still_needed(), training=True, given=self._computed).inputs)
            for value in self._computed - needed:
                del self._columns[value.key]
            self._computed &= needed


def run_plan(
    frame: pl.DataFrame, layers: Sequence[list[pl.Expr]], outputs: list[pl.Expr], small: bool
) -> pl.DataFrame:
    while len(layers) > _DEEPEST_PLAN:
        frame = unstable.collect_small(layered(frame.lazy(), layers[:_DEEPEST_PLAN]))
        layers = layers[_DEEPEST_PLAN:]
    query = layered(frame.lazy(), layers).select(outputs)
    return unstable.collect_small(query) if small else query.collect()


class Streamed(Source):
    """Queries of any size, read in batches. Subclasses may read them elsewhere."""

    def __init__(self, partitions: Sequence[pl.LazyFrame]) -> None:
        self.partitions = partitions
        self.schema = partitions[0].collect_schema()
        self._watch = SourceWatch()
        self._pilot = pl.DataFrame()

    def lazy(self, values: Sequence[Value]) -> pl.LazyFrame:
        plan = Plan(values, training=True)
        query = pl.concat(self.partitions)
        return layered(with_row_numbers(query) if plan.numbers_rows else query, plan.layers)

    def _summarize(self, requests: list[Request], on_rows: OnRows) -> list[Any]:
        plan = Plan([value for request in requests for value in request.inputs], training=True)
        read = [value for value in plan.inputs if value is not ROW_NUMBER]
        checks = [Request(Checksum(), (value,)) for value in read or [ROW_NUMBER]]
        holders = sum(statistic.holds_values for statistic, _ in _listed(requests)[0])
        room = max(limits.HELD_VALUES // max(holders, 1), limits.HELD_VALUES_PER_COLUMN)
        aimed, pilots = self._aim(requests, room)
        statistics, values = _listed([*checks, *aimed, *pilots])
        numbered = ROW_NUMBER in values or plan.numbers_rows
        counted = numbered or any(statistic.needs_row_numbers for statistic, _ in statistics)
        scans = []
        for partition, first_row in zip(self.partitions, self.first_rows(counted), strict=True):
            query = with_row_numbers(partition, first_row) if numbered else partition
            query = query.select(value.ref for value in [*read, *[ROW_NUMBER] * numbered])
            scans.append((query, first_row))
        summaries = self._run(Job(statistics, room, layers=plan.layers), scans, on_rows)
        if summaries[0] is not UNANSWERED:
            names = [request.inputs[0].name for request in checks]
            self.rows = self._watch.compare(dict(zip(names, summaries, strict=False)))
        if pilots and not isinstance(summaries[-1], FeatureError):
            self._pilot = pl.concat(summaries[-1], rechunk=True)
        return summaries[len(checks) : len(checks) + len(requests)]

    def _aim(self, requests: list[Request], room: int) -> tuple[list[Request], list[Request]]:
        """The requests, aimed with a pilot sample, and one for a fair pilot if there is none."""
        holders = [
            r for r in requests if isinstance(s := r.statistic, Statistic) and s.holds_values
        ]
        if not (read := sources_of([r.inputs[0] for r in holders], training=True)):
            return requests, []
        aimable = [
            r for r, (s, _) in zip(holders, _listed(holders)[0], strict=True) if s.wants_pilot()
        ]
        inputs = [request.inputs[0] for request in aimable]
        is_plain = len(self.partitions) == 1 and is_plain_parquet(self.partitions[0])
        if self.rows is None and is_plain:
            self.rows = self.partitions[0].select(pl.len()).collect().item()
        if self.rows is None or self.rows <= room:
            return requests, []
        sample, pilots = self._pilot, []
        if not {value.key for value in read} <= set(sample.columns):
            size = pilot_rows(len(read))
            pilots = [Request(Pilot(size / self.rows), tuple(read))]
            if not (is_plain and aimable):
                return requests, pilots
            sample = self.partitions[0].select(value.ref for value in read).head(size).collect()
        aimed = {
            id(request): request._replace(statistic=statistic.aimed(series, self.rows, room))
            for request, (statistic, _), series in zip(
                aimable, _listed(aimable)[0], InMemory(sample).compute(inputs), strict=True
            )
        }
        return [aimed.get(id(request), request) for request in requests], pilots

    def first_rows(self, needed: bool) -> Sequence[int]:
        """The number of each partition's first row."""
        return [0]

    def _run(self, job: Job, scans: list[tuple[pl.LazyFrame, int]], on_rows: OnRows) -> list[Any]:
        ((query, first_row),) = scans
        return job.stream(query, first_row, on_rows)


def source_of(frame: pl.DataFrame | pl.LazyFrame) -> Source:
    if isinstance(frame, pl.DataFrame):
        return InMemory(frame)
    # `df.lazy()` and nothing more: the data is in memory already.
    if frame.explain(optimized=False).startswith("DF ["):
        return InMemory(unstable.collect_small(frame))
    return Streamed([frame])
