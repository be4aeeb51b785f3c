"""A source that reads a query in batches."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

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
from polars_fe.scan.checksum import Checksum, SourceWatch
from polars_fe.scan.in_memory import InMemory
from polars_fe.scan.job import Job, OnRows, batch_rows
from polars_fe.scan.presample import Presample, presample_rows
from polars_fe.scan.source import Source, has_a_value, has_weight
from polars_fe.stats.base import UNANSWERED, Request, Statistic


class Streamed(Source):
    """Queries of any size, read in batches. Subclasses may read them elsewhere."""

    def __init__(self, partitions: Sequence[pl.LazyFrame]) -> None:
        schema = partitions[0].collect_schema()
        super().__init__(schema.names(), schema.dtypes())
        self.partitions = partitions
        self._has_blank_rows = False
        self._watch = SourceWatch()
        self._presample = pl.DataFrame()
        self._files = ExitStack()

    def close(self) -> None:
        self._files.close()

    def _columns_for(self, nodes: Sequence[ColumnNode]) -> list[ColumnNode]:
        """What to read. Nodes that read earlier rows are first made columns of the partitions."""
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
        self._columns_for(nodes)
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
            self._watch, self._presample = SourceWatch(), pl.DataFrame()
        return self._has_blank_rows

    def _start_weighing(self) -> None:
        self._watch = SourceWatch()

    def _summarize(self, requests: list[Request], on_rows: OnRows) -> list[Any]:
        nodes = [node for request in requests for node in request.inputs]
        read = self._columns_for(nodes)
        checks = [Request(Checksum(), (node,)) for node in read or [ROW_NUMBER]]
        holders = sum(getattr(request.statistic, "holds_values", False) for request in requests)
        room = max(limits.HELD_VALUES // max(holders, 1), limits.HELD_VALUES_PER_COLUMN)
        aimed, presamples = self._aim(requests, room)
        asked = [*checks, *aimed, *presamples]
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
            names = [request.values[0].key for request in checks]
            self.rows = self._watch.compare(dict(zip(names, answers, strict=False)))
        if presamples and not isinstance(answers[-1], FeatureError):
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

    def _aim(self, requests: list[Request], room: int) -> tuple[list[Request], list[Request]]:
        """The requests, aimed with a presample, and one for a fair presample if there is none."""
        if self.weight_column:
            return requests, []
        holders = {
            request: statistic
            for request in requests
            if isinstance(statistic := request.statistic, Statistic) and statistic.holds_values
        }
        read = self._columns_for([request.values[0] for request in holders])
        is_plain = (
            bool(read)
            and len(self.partitions) == 1
            and _polars.is_plain_parquet(self.partitions[0])
        )
        if self.rows is None and is_plain:
            self.rows = self.partitions[0].select(pl.len()).collect(engine="streaming").item()
        if not read or self.rows is None or self.rows <= room:
            return requests, []
        aimable = [request for request, statistic in holders.items() if statistic.wants_presample()]
        keys, size = tuple(value.key for value in read), presample_rows(len(read))
        sample, presamples = self._presample, []
        if not set(keys) <= set(sample.columns):
            presamples = [Request(Presample(size / self.rows, keys), tuple(read))]
            if not (is_plain and aimable):
                return requests, presamples
            sample = (
                self.partitions[0]
                .select(value.ref for value in read)
                .head(size)
                .collect(engine="streaming")
            )
        columns = InMemory(sample).compute([request.inputs[0] for request in aimable])
        aimed = {
            request: request._replace(statistic=holders[request].aimed(series, self.rows, room))
            for request, series in zip(aimable, map(exprs.plainly_named, columns), strict=True)
        }
        return [aimed.get(request, request) for request in requests], presamples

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
