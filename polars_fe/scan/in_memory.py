"""A source whose data is in memory."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import polars as pl

from polars_fe import _polars
from polars_fe.graph import ROW_NUMBER, ColumnNode, Plan, layered
from polars_fe.scan.job import Job, OnRows, listed
from polars_fe.scan.source import Source
from polars_fe.stats.base import Request

# A deeper plan runs in stages, which keeps Polars' recursion shallow.
_DEEPEST_PLAN = 200


class InMemory(Source):
    """A frame in memory. Each value is computed once, and kept while later steps need it.

    Inside a Polars callback, the streaming engine could wait for the very thread that runs the
    callback, so `nested` turns it off. So could other threads, if that one is a worker of Polars.
    """

    def __init__(self, frame: pl.DataFrame, *, nested: bool = False) -> None:
        self.schema = frame.schema
        self.rows: int = frame.height
        self._columns = frame.to_dict()
        self._computed: set[ColumnNode] = set()
        is_large = frame.height >= _polars.SMALL_ROWS
        self._streams = is_large and not nested
        self._threads = is_large and not _polars.is_polars_worker()

    def compute(self, values: Sequence[ColumnNode]) -> list[pl.Series]:
        if missing := [value for value in values if value.key not in self._columns]:
            plan = Plan(missing, training=True, given=self._computed)
            if plan.numbers_rows and ROW_NUMBER.key not in self._columns:
                numbers = pl.int_range(self.rows, dtype=pl.UInt64, eager=True)
                self._columns[ROW_NUMBER.key] = numbers.alias(ROW_NUMBER.key)
            inputs = [self._columns[value.key] for value in plan.inputs]
            frame = _polars.frame_of(inputs) if inputs else pl.DataFrame(height=self.rows)
            wanted = [value.ref for value in dict.fromkeys(missing)]
            self._columns.update(run_plan(frame, plan.layers, wanted, not self._streams).to_dict())
            self._computed.update(value for value in missing if not value.is_source)
        return [self._columns[value.key] for value in values]

    def lazy(self, values: Sequence[ColumnNode]) -> pl.LazyFrame:
        columns = self.compute(list(dict.fromkeys(values)))
        return pl.DataFrame(columns, height=self.rows).lazy()

    def _summarize(self, requests: list[Request], on_rows: OnRows) -> list[Any]:
        statistics, values = listed(requests)
        self.compute(values)
        job = Job(statistics, None, self._streams)
        if self._threads:
            summaries = job.summarize_on_threads(self._columns, self.rows)
        else:
            summaries = job.summarize(self._columns)
        on_rows(self.rows)
        return summaries

    def _collect(self, queries: list[pl.LazyFrame]) -> list[pl.DataFrame]:
        return pl.collect_all(queries, engine="in-memory")

    def release(self, still_needed: Callable[[], Collection[ColumnNode]]) -> None:
        if self._computed and self._streams:
            needed = set(Plan(still_needed(), training=True, given=self._computed).inputs)
            for value in self._computed - needed:
                del self._columns[value.key]
            self._computed &= needed


def run_plan(
    frame: pl.DataFrame, layers: Sequence[list[pl.Expr]], outputs: list[pl.Expr], small: bool
) -> pl.DataFrame:
    while len(layers) > _DEEPEST_PLAN:
        frame = _polars.collect_small(layered(frame.lazy(), layers[:_DEEPEST_PLAN]))
        layers = layers[_DEEPEST_PLAN:]
    query = layered(frame.lazy(), layers).select(outputs)
    return _polars.collect_small(query) if small else query.collect()
