"""A source that reads a query in batches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_fe import _polars, exprs, limits
from polars_fe.errors import FeatureError
from polars_fe.graph import ROW_NUMBER, ColumnNode, Plan, layered, sources_of, with_row_numbers
from polars_fe.scan.checksum import Checksum, SourceWatch
from polars_fe.scan.in_memory import InMemory
from polars_fe.scan.job import Job, OnRows, listed
from polars_fe.scan.presample import Presample, is_plain_parquet, presample_rows
from polars_fe.scan.source import Source
from polars_fe.stats.base import UNANSWERED, Request, Statistic


class Streamed(Source):
    """Queries of any size, read in batches. Subclasses may read them elsewhere."""

    def __init__(self, partitions: Sequence[pl.LazyFrame]) -> None:
        self.partitions = partitions
        self.schema = partitions[0].collect_schema()
        self._watch = SourceWatch()
        self._presample = pl.DataFrame()

    def lazy(self, values: Sequence[ColumnNode]) -> pl.LazyFrame:
        plan = Plan(values, training=True)
        query = pl.concat(self.partitions)
        return layered(with_row_numbers(query) if plan.numbers_rows else query, plan.layers)

    def _summarize(self, requests: list[Request], on_rows: OnRows) -> list[Any]:
        plan = Plan([value for request in requests for value in request.inputs], training=True)
        read = [value for value in plan.inputs if value is not ROW_NUMBER]
        checks = [Request(Checksum(), (value,)) for value in read or [ROW_NUMBER]]
        holders = sum(statistic.holds_values for statistic, _ in listed(requests)[0])
        room = max(limits.HELD_VALUES // max(holders, 1), limits.HELD_VALUES_PER_COLUMN)
        aimed, presamples = self._aim(requests, room)
        statistics, values = listed([*checks, *aimed, *presamples])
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
        if presamples and not isinstance(summaries[-1], FeatureError):
            self._presample = pl.concat(summaries[-1], rechunk=True)
        return summaries[len(checks) : len(checks) + len(requests)]

    def _aim(self, requests: list[Request], room: int) -> tuple[list[Request], list[Request]]:
        """The requests, aimed with a presample, and one for a fair presample if there is none."""
        holders = {
            request: statistic
            for request in requests
            if isinstance(statistic := request.statistic, Statistic) and statistic.holds_values
        }
        read = sources_of([request.inputs[0] for request in holders], training=True)
        is_plain = bool(read) and len(self.partitions) == 1 and is_plain_parquet(self.partitions[0])
        if self.rows is None and is_plain:
            self.rows = self.partitions[0].select(pl.len()).collect().item()
        if not read or self.rows is None or self.rows <= room:
            return requests, []
        aimable = [request for request, statistic in holders.items() if statistic.wants_presample()]
        keys, size = tuple(value.key for value in read), presample_rows(len(read))
        sample, presamples = self._presample, []
        if not set(keys) <= set(sample.columns):
            presamples = [Request(Presample(size / self.rows, keys), tuple(read))]
            if not (is_plain and aimable):
                return requests, presamples
            sample = self.partitions[0].select(value.ref for value in read).head(size).collect()
        columns = InMemory(sample).compute([request.inputs[0] for request in aimable])
        aimed = {
            request: Request(holders[request].aimed(series, self.rows, room), request.inputs)
            for request, series in zip(aimable, map(exprs.plainly_named, columns), strict=True)
        }
        return [aimed.get(request, request) for request in requests], presamples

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
        return InMemory(_polars.collect_small(frame))
    return Streamed([frame])
