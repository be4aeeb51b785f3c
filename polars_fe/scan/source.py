"""A source of data, which answers many requests with one scan."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import polars as pl

from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.scan.job import OnRows
from polars_fe.stats.base import Aggregation, Learning, Request, Statistic

T = TypeVar("T")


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
    def lazy(self, values: Sequence[ColumnNode]) -> pl.LazyFrame:
        """A query that holds the values under their keys."""

    @abstractmethod
    def _summarize(self, requests: list[Request], on_rows: OnRows) -> list[Any]: ...

    def release(self, still_needed: Callable[[], Collection[ColumnNode]]) -> None:  # noqa: B027
        """Forget computed columns that nothing upstream of these values needs."""
