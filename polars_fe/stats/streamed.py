"""A source that reads a query in batches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_fe import limits, unstable
from polars_fe.errors import FeatureError
from polars_fe.graph import ROW_NUMBER, Plan, Value, layered, sources_of, with_row_numbers
from polars_fe.stats.base import UNANSWERED, Request, Statistic
from polars_fe.stats.checksum import Checksum, SourceWatch
from polars_fe.stats.in_memory import InMemory
from polars_fe.stats.job import Job, OnRows, listed
from polars_fe.stats.pilot import Pilot, is_plain_parquet, pilot_rows
from polars_fe.stats.source import Source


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
        holders = sum(statistic.holds_values for statistic, _ in listed(requests)[0])
        room = max(limits.HELD_VALUES // max(holders, 1), limits.HELD_VALUES_PER_COLUMN)
        aimed, pilots = self._aim(requests, room)
        statistics, values = listed([*checks, *aimed, *pilots])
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
            r for r, (s, _) in zip(holders, listed(holders)[0], strict=True) if s.wants_pilot()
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
                aimable, listed(aimable)[0], InMemory(sample).compute(inputs), strict=True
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
