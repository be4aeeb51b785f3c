"""A source that reads a query in batches."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np
import polars as pl

from polars_fe import _polars, exprs, limits
from polars_fe.errors import FeatureError
from polars_fe.graph import (
    ROW_NUMBER,
    ColumnNode,
    Form,
    Plan,
    layered,
    with_row_numbers,
)
from polars_fe.graph.stages import MOST_STACKED_ROWS
from polars_fe.history.plan import HistoryPlan
from polars_fe.scan.checksum import SourceWatch
from polars_fe.scan.in_memory import InMemory
from polars_fe.scan.job import Job, OnRows, batch_rows
from polars_fe.scan.outlines import Outline, Wants, recall, sources_in, wants_of
from polars_fe.scan.presample import Presample, as_good_as_random, presample_rows, spread_over
from polars_fe.scan.source import Source, has_a_value, has_weight
from polars_fe.scan.threads import in_parallel
from polars_fe.stats.base import UNANSWERED, Request, Statistic

K = TypeVar("K")
A = TypeVar("A", Outline, Statistic[Any])


def _holds(frame: pl.DataFrame, nodes: Sequence[ColumnNode]) -> bool:
    return {node.key for node in nodes} <= set(frame.columns)


def _drawing(read: Sequence[ColumnNode], rows: int) -> Request:
    keys = tuple(node.key for node in read)
    return Request(Presample(presample_rows(len(read), rows) / rows, keys), tuple(read))


def _holds_values(request: Request) -> bool:
    return isinstance(request.statistic, Statistic) and request.statistic.holds_values


def _room(holders: int) -> int:
    return max(limits.HELD_VALUES // max(holders, 1), limits.HELD_VALUES_PER_COLUMN)


class Streamed(Source):
    """Queries of any size, read in batches. Subclasses may read them elsewhere."""

    def __init__(self, partitions: Sequence[pl.LazyFrame]) -> None:
        schema = partitions[0].collect_schema()
        super().__init__(schema.names(), schema.dtypes())
        self.partitions = partitions
        self._has_blank_rows = False
        self._watch = SourceWatch(_polars.scanned_paths(partitions[0]) if self._is_plain else ())
        self._presample = self._slices = pl.DataFrame()
        self._wants: dict[ColumnNode, Wants] = {}
        self._outlined: set[ColumnNode] = set()
        self._outlines: dict[ColumnNode, Outline] = {}
        self._files = ExitStack()

    def close(self) -> None:
        self._files.close()

    def _prepare_to_read(self, nodes: Sequence[ColumnNode]) -> list[ColumnNode]:
        """The columns that the nodes need. Those that read earlier rows are written out first."""
        plan = Plan(nodes, Form(training=True), stacking=True)
        if recalled := plan.recalled:
            history = HistoryPlan(recalled, self.partitions[0].collect_schema())
            self.partitions = self._with_history(history) if history.stages else self.partitions
        return [node for node in plan.inputs if node is not ROW_NUMBER]

    def _with_history(self, history: HistoryPlan) -> list[pl.LazyFrame]:
        """In a temporary file, so that later scans don't sort the rows again."""
        (rows,) = self.partitions
        path = Path(self._files.enter_context(TemporaryDirectory(prefix="polars_fe-")), "rows")
        history.query(rows).sink_parquet(path, compression="lz4", engine="streaming")
        return [pl.scan_parquet(path, glob=False)]

    def _rows_of(self, query: pl.LazyFrame, first_row: int, numbered: bool) -> pl.LazyFrame:
        query = with_row_numbers(query, first_row) if numbered else query
        query = query.filter(has_weight(self.weight_column)) if self.weight_column else query
        return query.filter(has_a_value(self.schema)) if self._has_blank_rows else query

    def lazy(self, nodes: Sequence[ColumnNode]) -> pl.LazyFrame:
        self._prepare_to_read(nodes)
        plan = Plan(nodes, Form(training=True))
        if plan.numbers_rows:
            self.check_keeps_order()
        return layered(self._rows_of(pl.concat(self.partitions), 0, plan.numbers_rows), plan.layers)

    def _drop_blank_rows(self) -> bool:
        if self._has_blank_rows:
            return False
        parts = (self._rows_of(partition, 0, False) for partition in self.partitions)
        counts = [rows.select(has_a_value(self.schema).sum()) for rows in parts]
        rows = sum(table.item() for table in self._collect(counts))
        if rows != self.rows:
            self.rows, self._has_blank_rows = rows, True
            self._watch = self._watch.forget_rows()
            self._presample, self._outlines = pl.DataFrame(), {}
        return self._has_blank_rows

    def _start_weighing(self) -> None:
        self._watch = self._watch.forget_rows()

    def foresee(self, ready: Sequence[Request], upcoming: Sequence[Request]) -> None:
        wanted = sources_in([*ready, *upcoming]) if self._outlines else set()
        self._outlines = {node: own for node, own in self._outlines.items() if node in wanted}
        wants = wants_of(ready, upcoming)
        self._wants = {node: own for node, own in wants.items() if node not in self._outlined}

    def recall(self, request: Request) -> Any:
        with np.errstate(all="ignore"):
            return recall(self._outlines, request)

    def _summarize(self, requests: list[Request], on_rows: OnRows) -> list[Any]:
        """Outlines stand in for some requests. One that they then can't answer is asked again."""
        drafts = self._drafts(sum(map(_holds_values, requests)))
        answers = {request: self.recall(request) for request in requests}
        unknown = [request for request, answer in answers.items() if answer is None]
        drafted = [
            r
            for r in unknown
            if (own := sources_in([r])) and own <= drafts.keys() and _holds_values(r)
        ]
        asked = [request for request in unknown if request not in drafted]
        asked += [draft.request for draft in drafts.values()]
        answers.update(zip(asked, self._scan(asked, on_rows) if asked else (), strict=True))
        for node, draft in drafts.items():
            summary = answers[draft.request]
            if not isinstance(summary, FeatureError) and draft.take(summary):
                self._outlines[node] = draft
        answers.update((request, self.recall(request) or UNANSWERED) for request in drafted)
        return [answers[request] for request in requests]

    def _drafts(self, holders: int) -> dict[ColumnNode, Outline]:
        """An outline of each source that is wanted. None is tried twice."""
        wants, self._wants = self._wants, {}
        if not wants or not self.is_presampled:
            return {}
        self._outlined.update(wants)
        rows, room = self._plain_rows or 0, _room(max(holders, len(wants)))
        drafts = self._aimed(
            {x: x for x in wants}, lambda x, sample: Outline(x, sample, wants[x], rows, room)
        )
        return {node: draft for node, draft in drafts.items() if draft.fits}

    def _scan(self, requests: list[Request], on_rows: OnRows) -> list[Any]:
        nodes = [node for request in requests for node in request.inputs]
        read = self._prepare_to_read(nodes)
        checks = self._watch.requests(read or [ROW_NUMBER])
        room = _room(sum(map(_holds_values, requests)))
        aimed = self._aim(requests, room)
        own = aimed[: len(requests)]
        if all(isinstance(r.statistic, Statistic) and r.statistic.is_idle for r in own):
            return InMemory(self.partitions[0].clear().collect()).answer(own)
        asked = [*checks, *aimed]
        rows = batch_rows(asked)
        plan = Plan(nodes, Form(training=True), stacking=rows <= MOST_STACKED_ROWS)
        job = Job.of(asked, rows, room, plan.stages)
        numbered = plan.numbers_rows or not read
        counted = numbered or any(task.statistic.needs_row_numbers for task in job.tasks)
        columns = [node.ref for node in [*read, *[ROW_NUMBER] * numbered]]
        starts = zip(self.partitions, self.first_rows(counted), strict=True)
        queries = [self._rows_of(part, start, numbered).select(columns) for part, start in starts]
        scans = list(zip(queries, self._first_kept_rows(queries, counted), strict=True))
        answers = job.answers(self._run(job, scans, on_rows))
        if answers[0] is not UNANSWERED:
            self.rows = self._watch.compare(checks, answers[: len(checks)])
        if isinstance(asked[-1].statistic, Presample) and not isinstance(answers[-1], FeatureError):
            self._presample = pl.concat(answers[-1], rechunk=True)
        return answers[len(checks) : len(checks) + len(requests)]

    def check_keeps_order(self) -> None:
        for query in self.partitions:
            method, keys = _polars.row_order(query)
            if method and not (
                keys and set(keys) <= self.schema.keys() and self._is_key(query, keys)
            ):
                raise FeatureError(
                    f"counted folds depend on the order of the rows, and `{method}` may give them "
                    "in another order in each run; give `folds=` a column of fold labels, or fit "
                    "and transform the same rows, collected, written to a file or sorted by a "
                    "unique key"
                )

    def _is_key(self, query: pl.LazyFrame, names: Sequence[str]) -> bool:
        """Whether no two rows of a query that is sorted by these columns tie in them."""
        columns = list(map(exprs.column, names))
        ties = pl.all_horizontal(x.eq_missing(x.shift()) for x in columns).slice(1).any()
        return not self._collect([query.select(ties)])[0].item()

    @property
    def _is_plain(self) -> bool:
        return len(self.partitions) == 1 and _polars.is_plain_parquet(self.partitions[0])

    @cached_property
    def _plain_rows(self) -> int | None:
        """The length of plain Parquet, which costs next to nothing."""
        if not self._is_plain:
            return None
        rows: int = self.partitions[0].select(pl.len()).collect(engine="streaming").item()
        return rows

    @property
    def is_presampled(self) -> bool:
        return not self.weight_column and (self._plain_rows or 0) > limits.HELD_VALUES // 8

    def _aimed(
        self, inputs: Mapping[K, ColumnNode], aim: Callable[[K, pl.Series], A]
    ) -> dict[K, A]:
        """What `aim` makes of a presample of each input; nothing if there is no presample.

        It is the random rows that a scan drew, or else slices of plain Parquet. If the data drifts
        so much that slices are too vague, a scan draws random rows first.
        """
        read = self._prepare_to_read(nodes := list(inputs.values()))
        is_random = _holds(self._presample, read)
        if not (inputs and (is_random or self._plain_rows)):
            return {}
        rows = self._plain_rows or 0
        if not (is_random or _holds(self._slices, read)):
            query = self.partitions[0].select(node.ref for node in read)
            self._slices = spread_over(query, rows, presample_rows(len(read), rows))

        def of_column(pair: tuple[K, pl.Series]) -> tuple[A, bool]:
            key, series = pair[0], exprs.plainly_named(pair[1])
            sample = series if is_random else as_good_as_random(series)
            return (aimed := aim(key, sample)), not aimed.fits and len(sample) < len(series) // 2

        columns = InMemory(self._presample if is_random else self._slices).compute(nodes)
        made = in_parallel(of_column, list(zip(inputs, columns, strict=True)))
        if any(is_vague for _, is_vague in made):
            self._scan([_drawing(read, rows)], id)
            return self._aimed(inputs, aim)
        return {key: aimed for key, (aimed, _) in zip(inputs, made, strict=True)}

    def _aim(self, requests: list[Request], room: int) -> list[Request]:
        """The requests, aimed with a presample, and then one for a random presample if needed."""
        holders = {
            request: statistic
            for request in requests
            if isinstance(statistic := request.statistic, Statistic) and statistic.holds_values
        }
        read = self._prepare_to_read([request.values[0] for request in holders])
        rows = (self.rows or self._plain_rows or 0) if read and not self.weight_column else 0
        if rows <= room:
            return requests
        aimable = {
            r: r.values[0] for r, statistic in holders.items() if statistic.wants_presample()
        }
        aimed = self._aimed(aimable, lambda r, sample: holders[r].aimed(sample, rows, room))
        draws = (aimable or not self._plain_rows) and not _holds(self._presample, read)
        requests = [r._replace(statistic=aimed.get(r, r.statistic)) for r in requests]
        return [*requests, _drawing(read, rows)] if draws else requests

    def first_rows(self, needed: bool) -> Sequence[int]:
        """The number of each partition's first row."""
        return [0]

    def _first_kept_rows(self, queries: list[pl.LazyFrame], needed: bool) -> Sequence[int]:
        """The same, without the rows that are left out."""
        if not (needed and (self.weight_column or self._has_blank_rows)):
            return self.first_rows(needed)
        tables = self._collect([query.select(pl.len()) for query in queries[:-1]])
        return list(accumulate((table.item() for table in tables), initial=0))

    def _run(self, job: Job, scans: list[tuple[pl.LazyFrame, int]], on_rows: OnRows) -> list[Any]:
        ((query, first_row),) = scans
        return job.stream(query, first_row, on_rows)


def source_of(frame: pl.DataFrame | pl.LazyFrame) -> Source:
    if isinstance(frame, pl.DataFrame):
        return InMemory(frame)
    if _polars.is_bare_frame(frame):
        return InMemory(_polars.collect_small(frame))
    return Streamed([frame])
