"""A source whose data is in memory."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import polars as pl

from polars_fe import _polars
from polars_fe.graph import ROW_NUMBER, ColumnNode, Form, Plan
from polars_fe.graph.lowering import LONG_ROWS
from polars_fe.graph.stages import MOST_STACKED_ROWS
from polars_fe.history.plan import HistoryPlan
from polars_fe.scan.job import Job, OnRows
from polars_fe.scan.source import Source, has_a_value, has_weight
from polars_fe.scan.workspace import Workspace
from polars_fe.stats.base import Request

# Fewer cells than this don't pay for handing work to threads.
_LEAST_THREADED_CELLS = 400_000


def has_work_for_threads(frame: pl.DataFrame) -> bool:
    """Polars' own workers must not wait for other threads, which may need them."""
    is_large = (
        frame.height >= _polars.SMALL_ROWS or frame.height * frame.width >= _LEAST_THREADED_CELLS
    )
    return is_large and not _polars.is_polars_worker()


class InMemory(Source):
    """A frame in memory. Each node is computed once, and kept while later steps need it.

    Inside a Polars callback, the streaming engine could wait for the very thread that runs the
    callback, so `nested` turns it off.
    """

    is_in_memory = True

    def __init__(self, frame: pl.DataFrame, *, nested: bool = False) -> None:
        super().__init__(frame.columns, _polars.dtypes_of(frame))
        self._nested = nested
        # All rows are history, also those that are left out of the statistics.
        self._all_rows = frame
        self._hold(frame)

    def _hold(self, frame: pl.DataFrame) -> None:
        self.rows: int = frame.height
        self.is_short = frame.height <= MOST_STACKED_ROWS
        self._frame, self._workspace = frame, Workspace(frame)
        self._computed: set[ColumnNode] = set()
        self._streams = frame.height >= _polars.SMALL_ROWS and not self._nested
        self._threads = has_work_for_threads(frame)

    def compute(self, nodes: Sequence[ColumnNode]) -> list[pl.Series]:
        self._ensure(nodes)
        return self._workspace.columns([node.key for node in nodes])

    def _ensure(self, nodes: Sequence[ColumnNode]) -> None:
        held = self._computed
        missing = [node for node in nodes if not (node.is_source or node in held)]
        form = Form(training=True, long=self._nested and self.rows >= LONG_ROWS)
        plan = Plan(missing, form, given=held, stacking=self.is_short)
        if ROW_NUMBER not in held and (plan.numbers_rows or ROW_NUMBER in nodes):
            self._number_rows(pl.int_range(self.rows, dtype=pl.UInt64, eager=True))
        self._recall([node for node in plan.recalled if node not in held])
        self._workspace.run(plan.stages, streams=self._streams, threads=self._threads)
        held.update(missing)

    def _recall(self, nodes: Sequence[ColumnNode]) -> None:
        if not nodes:
            return
        query = HistoryPlan(nodes, self._all_rows.columns).query(self._all_rows.lazy())
        self._all_rows = query.collect(engine="streaming")
        for node in nodes:
            series = self._all_rows.get_column(node.key)
            is_whole = len(series) == self.rows
            self._workspace.add(
                node.key, series if is_whole else series[self.compute([ROW_NUMBER])[0]]
            )
        self._computed.update(nodes)

    def _number_rows(self, numbers: pl.Series) -> None:
        self._workspace.add(ROW_NUMBER.key, numbers)
        self._computed.add(ROW_NUMBER)

    def lazy(self, nodes: Sequence[ColumnNode]) -> pl.LazyFrame:
        self._ensure(nodes)
        return self._workspace.frame([node.key for node in dict.fromkeys(nodes)]).lazy()

    def _summarize(self, requests: list[Request], on_rows: OnRows) -> list[Any]:
        self._ensure([node for request in requests for node in request.inputs])
        job = Job.of(requests, self.rows, None, may_stream=self._streams)
        summarize = job.summarize_on_threads if self._threads else job.summarize
        summaries = summarize(self._workspace)
        on_rows(self.rows)
        return job.answers(summaries)

    def _collect(self, queries: list[pl.LazyFrame]) -> list[pl.DataFrame]:
        return pl.collect_all(queries, engine="in-memory")

    def _drop_blank_rows(self) -> bool:
        return self._keep_rows(has_a_value(self.schema))

    def _start_weighing(self) -> None:
        assert self._audit is not None and self.weight_column is not None
        self._hold(self._frame)
        (summary,) = self._answer([self._audit])
        if summary.missing and self._drop_blank_rows():
            (summary,) = self._answer([self._audit])
        self._accept_weights(summary)
        if not summary.lowest:
            self._keep_rows(has_weight(self.weight_column))

    def _keep_rows(self, condition: pl.Expr) -> bool:
        """Rows keep their numbers. Return whether any went."""
        kept = self._frame.select(condition).to_series()
        if kept.all():
            return False
        (numbers,) = self.compute([ROW_NUMBER])
        self._hold(self._frame.filter(kept))
        self._number_rows(numbers.filter(kept))
        return True

    def release(self, still_needed: Callable[[], Collection[ColumnNode]]) -> None:
        if self._computed and self._streams:
            plan = Plan(still_needed(), Form(training=True), given=self._computed, stacking=True)
            spent = self._computed - {*plan.inputs, ROW_NUMBER}
            self._workspace.forget(node.key for node in spent)
            self._computed -= spent
