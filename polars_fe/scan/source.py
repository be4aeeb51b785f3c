"""A source of data, which answers many requests with one scan."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl

from polars_fe import exprs
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.scan.job import OnRows
from polars_fe.stats.base import UNANSWERED, Aggregation, Learning, Request, Statistic, Weights
from polars_fe.stats.tallies import Missing
from polars_fe.stats.weights import WeightAudit, WeightSummary, as_weight

T = TypeVar("T")


def has_a_value(schema: Mapping[str, pl.DataType]) -> pl.Expr:
    missing = [exprs.is_missing(exprs.column(name), dtype) for name, dtype in schema.items()]
    first, dtype = next(iter(schema.items()))
    if dtype == pl.String and len(schema) > 1:
        # A line of spaces comes as a first cell of spaces.
        missing[0] |= exprs.column(first).str.strip_chars() == ""
    return ~pl.all_horizontal(missing)


def has_weight(column: ColumnNode) -> pl.Expr:
    """Bad weights stay, for the check to find."""
    return column.ref.cast(pl.Float64).ne_missing(0.0)


def _refusal(request: Request) -> FeatureError:
    return FeatureError(
        f"its {request.statistic.label} can't take weights into account; "
        "leave out `weight=`, or do this in a fit of its own that has none"
    )


class Source(ABC):
    rows: int | None = None
    is_in_memory = False
    # Whether all its rows are in memory, and few.
    is_short = False
    # The column of weights, and the same as floats. The first scan checks them.
    weight_column: ColumnNode | None = None
    _weight: ColumnNode | None = None
    _audit: Request | None = None

    def __init__(self, names: Sequence[str], dtypes: Sequence[pl.DataType]) -> None:
        # Equal types become one object, by which thousands of columns are quick to sort.
        shared: dict[object, pl.DataType] = {}
        self.schema: Mapping[str, pl.DataType] = {
            name: shared.setdefault(dtype if dtype.__dict__ else type(dtype), dtype)
            for name, dtype in zip(names, dtypes, strict=True)
        }
        self._target: ColumnNode | None = None

    @property
    def is_presampled(self) -> bool:
        """Whether it is too long to hold, and gives a sample from all over it with no scan."""
        return False

    def foresee(self, ready: Sequence[Request], upcoming: Sequence[Request]) -> None:  # noqa: B027
        """Hear which requests will follow the next scan's, so as to prepare for them in it."""

    def recall(self, request: Request) -> Any:
        """The request's summary if that takes no scan, and else None."""
        return None

    def skip_blank_rows(self, target: ColumnNode) -> None:
        """Leave out rows with no value at all, which is how Polars reads a CSV's empty lines.

        They lack the target too. So the next scan counts its gaps, and only if it finds any are
        all the columns read, and that scan made again.
        """
        self._target = target

    def weighted(self, column: ColumnNode) -> Self:
        """A source whose rows count as often as the column says. It lacks those of weight zero."""
        twin = copy(self)
        twin.weight_column, twin._weight = column, as_weight(column, is_checked=False)
        twin._audit = Request(WeightAudit(), (column,))
        twin._start_weighing()
        return twin

    def answer(self, requests: Sequence[Request], on_rows: OnRows = id) -> list[Any]:
        """The summary for each request, or the error that it met."""
        if self._weight is None:
            return self._answer(requests, on_rows)
        served = [r for r in requests if r.statistic.weights is not Weights.REFUSED]
        audits = [self._audit] if self._audit else []
        answers = iter(self._answer([*audits, *map(self._with_weight, served)], on_rows))
        if audits and (summary := next(answers)) is not UNANSWERED:
            if summary.missing and self._drop_blank_rows():
                return self.answer(requests)
            self._accept_weights(summary)
        return [
            _refusal(r) if r.statistic.weights is Weights.REFUSED else next(answers)
            for r in requests
        ]

    def _with_weight(self, request: Request) -> Request:
        statistic = request.statistic
        if statistic.weights is Weights.IRRELEVANT:
            return request
        statistic = statistic.for_weights() if isinstance(statistic, Statistic) else statistic
        return request._replace(statistic=statistic, weight=self._weight)

    def _accept_weights(self, summary: WeightSummary) -> None:
        assert self.weight_column is not None
        summary.check(self.weight_column.name)
        self._weight, self._audit = as_weight(self.weight_column, is_checked=True), None

    def _answer(self, requests: Sequence[Request], on_rows: OnRows = id) -> list[Any]:
        gaps = [Request(Missing(), (self._target,))] if self._target else []
        asked = (r for r in (*requests, *gaps) if isinstance(r.statistic, Statistic))
        mergeable = list(dict.fromkeys(asked))
        summaries = self._summarize(mergeable, on_rows) if mergeable else []
        by_request = dict(zip(mergeable, summaries, strict=True))
        if gaps and (counted := by_request[gaps[0]]) is not UNANSWERED:
            self._target = None
            if counted[0] and self._drop_blank_rows():
                self.check_has_rows()
                return self._answer(requests)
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

    def check_keeps_order(self) -> None:  # noqa: B027
        """Raise unless every run gives the rows in the same order, so that their numbers hold."""

    def _query(self, request: Request) -> pl.LazyFrame:
        named = [node.ref.alias(node.name) for node in (*request.values, request.weight) if node]
        query = self.lazy(request.inputs)
        if not isinstance(request.statistic, Aggregation):
            return query.select(named)
        aggregate = request.statistic.expr.alias("#value")
        if request.group is None:
            return query.select(named).select(aggregate)
        return (
            query.select(*named, request.group.ref.alias("#group"))
            .group_by("#group")
            .agg(aggregate)
        )

    def _collect(self, queries: list[pl.LazyFrame]) -> list[pl.DataFrame]:
        return pl.collect_all(queries, engine="streaming")

    @abstractmethod
    def _drop_blank_rows(self) -> bool:
        """Return whether any were left to drop."""

    @abstractmethod
    def _start_weighing(self) -> None:
        """Leave out the rows of weight zero, and share no scan's state with the original."""

    @abstractmethod
    def lazy(self, nodes: Sequence[ColumnNode]) -> pl.LazyFrame:
        """A query that holds the nodes under their keys."""

    @abstractmethod
    def _summarize(self, requests: list[Request], on_rows: OnRows) -> list[Any]: ...

    def close(self) -> None:  # noqa: B027
        """Remove the files that it has written."""

    def release(self, still_needed: Callable[[], Collection[ColumnNode]]) -> None:  # noqa: B027
        """Forget computed columns that nothing upstream of these nodes needs."""
