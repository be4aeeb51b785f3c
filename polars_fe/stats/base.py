"""Statistics, and the generators that ask for them.

Code that learns is a generator. It yields the requests that it needs from the next scan and is
sent their summaries, so the planner can serve many learners with one scan.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import wraps
from typing import Any, ClassVar, Concatenate, Generic, NamedTuple, ParamSpec, TypeAlias, TypeVar

import numpy as np
import polars as pl

from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.numerics import Array

P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")

Mapper: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

# Shorter chunks cost more in calls than joining them does.
_LEAST_CHUNK_ROWS = 1 << 15


class Weights(Enum):
    """What a statistic does in a fit whose rows have weights."""

    # It counts each row as often as `Batch.weight` says.
    HONOURED = auto()
    # Repeating a row would change nothing, as with extremes and distinct values.
    IRRELEVANT = auto()
    # The step that asks for it raises.
    REFUSED = auto()


class Batch(NamedTuple):
    """Some rows of the columns of a request, by their roles."""

    values: Sequence[pl.Series]
    group: pl.Series | None = None
    target: pl.Series | None = None
    # Positive, finite floats.
    weight: pl.Series | None = None
    first_row: int = 0
    # How many values the statistic may hold; None if this batch is all the data.
    room: int | None = None
    # Whether it may use the streaming engine, which could wait forever inside a Polars callback.
    may_stream: bool = False
    # Like `map`, but on several threads if the statistic has them to itself.
    map: Mapper = map
    # How many columns lie end to end in each of the `values`. Only a `ByColumn` gets several.
    width: int = 1

    @property
    def rows(self) -> int:
        return len(self.values[0]) // self.width

    @property
    def weights(self) -> Array | None:
        return None if self.weight is None else self.weight.to_numpy()

    def column(self, at: int) -> pl.Series:
        return self.values[at // self.width].slice(at % self.width * self.rows, self.rows)

    def runs(self, most: int) -> Iterator[tuple[int, int, list[Array]]]:
        """Where each run of rows starts, its length, and each series as `[column, row]`.

        Runs follow the chunks, so that little is copied. Nulls become NaN.
        """
        rows, first = self.rows, self.values[0]
        if self.width > 1 or rows <= _LEAST_CHUNK_ROWS:
            yield 0, rows, [with_nans(series).reshape(self.width, rows) for series in self.values]
            return
        stop = 0
        for length in (
            first.chunk_lengths() if first.n_chunks() <= rows // _LEAST_CHUNK_ROWS else [rows]
        ):
            stop += length
            for start in range(stop - length, stop, most):
                own = min(most, stop - start)
                yield start, own, [with_nans(s.slice(start, own))[None] for s in self.values]


class Statistic(ABC, Generic[S]):
    """A summary of one batch that merges with other summaries.

    Equal statistics on the same inputs are computed once.
    """

    label: ClassVar[str]
    # Whether it takes a share of the scan's memory budget.
    holds_values: ClassVar[bool] = False
    # Whether it needs `Batch.first_row` to count from the start of all partitions.
    needs_row_numbers: ClassVar[bool] = False
    # Whether a frame in memory may be split among threads: it uses one, and merges cheaply.
    splits: ClassVar[bool] = False
    weights: ClassVar[Weights] = Weights.REFUSED

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # A new way to summarize doesn't honour weights just because the old one did.
        own = vars(cls)
        if cls.weights is Weights.HONOURED and "summarize" in own and "weights" not in own:
            cls.weights = Weights.REFUSED

    @abstractmethod
    def summarize(self, batch: Batch) -> S: ...

    @abstractmethod
    def merge(self, left: S, right: S) -> S: ...

    def for_weights(self) -> Statistic[Any]:
        """The statistic that takes its place if rows have weights."""
        return self

    @property
    def is_idle(self) -> bool:
        """Whether its summary doesn't depend on the rows, so that it alone needs no scan."""
        return False

    @property
    def fits(self) -> bool:
        """Once it is `aimed`, whether what it holds is expected to fit in its room."""
        return not self.is_idle

    def wants_presample(self) -> bool:
        return False

    def aimed(self, presample: pl.Series, rows: int, room: int) -> Statistic[S]:
        """A form of itself that makes use of a sample of its input, which has `rows` in all."""
        return self


class ByColumn(Statistic[S]):
    """Summarizes each of any number of columns apart, in arrays whose last axis is the columns.

    A scan hands it short columns many at a time, end to end, and long ones one by one.
    """

    splits = True

    def side_by_side(self, parts: Sequence[S]) -> S:
        """The summaries of some runs of columns, as one."""
        if len(parts) == 1:
            return parts[0]
        tuples: Sequence[Any] = parts
        joined: S = tuples[0]._make(np.concatenate(f, -1) for f in zip(*tuples, strict=True))
        return joined


@dataclass(frozen=True)
class Query:
    """Asks for the inputs as a `LazyFrame`, for work that has no mergeable summary.

    If it honours weights and there are any, they come as a last column.
    """

    weights: Weights = Weights.REFUSED
    label = "query"


class Aggregation(NamedTuple):
    """Asks Polars for a user's aggregate of the values, in a table of `#value` and any `#group`."""

    expr: pl.Expr
    label: str = "aggregate"
    weights: Weights = Weights.REFUSED


class Request(NamedTuple):
    """A statistic, and the columns that it reads, by their roles."""

    statistic: Statistic[Any] | Query | Aggregation
    values: tuple[ColumnNode, ...]
    # Each row's group or fold, as a number from 0.
    group: ColumnNode | None = None
    # Each row's class, as a number from 0, or its target number; null where it is missing.
    target: ColumnNode | None = None
    # How many times each row counts. The source fills it in, if the statistic honours weights.
    weight: ColumnNode | None = None

    @property
    def roles(self) -> dict[str, ColumnNode]:
        nodes = {"group": self.group, "target": self.target, "weight": self.weight}
        return {role: node for role, node in nodes.items() if node is not None}

    @property
    def inputs(self) -> tuple[ColumnNode, ...]:
        return (*self.values, *self.roles.values())


Learning: TypeAlias = Generator[list[Request], list[Any], T]


class _Unanswered(FeatureError):
    """Stands for a summary whose scan was cut short by another statistic's error."""

    def __reduce__(self) -> str:
        return "UNANSWERED"


UNANSWERED = _Unanswered("the scan was cut short")


def has_failed(answers: Iterable[Any]) -> bool:
    return any(isinstance(answer, FeatureError) and answer is not UNANSWERED for answer in answers)


def ask(
    statistic: Statistic[S],
    *values: ColumnNode,
    group: ColumnNode | None = None,
    target: ColumnNode | None = None,
) -> Learning[S]:
    summary: S
    (summary,) = yield [Request(statistic, values, group, target)]
    if isinstance(summary, FeatureError):
        raise summary
    return summary


def learned_once(
    learner: Callable[Concatenate[ColumnNode, P], Learning[T]],
) -> Callable[Concatenate[ColumnNode, P], Learning[T]]:
    """Keep a learner's result with its first argument, for all steps to share."""

    @wraps(learner)
    def once(node: ColumnNode, /, *args: P.args, **kwargs: P.kwargs) -> Learning[T]:
        results: list[T] = node.remember((learner, *args, *kwargs.items()), list)
        if not results:
            # Learners that run side by side all take the result of the first to finish.
            results.append((yield from learner(node, *args, **kwargs)))
        return results[0]

    return once


def known(result: T) -> Learning[T]:
    """A learner that needs no data."""
    yield from ()
    return result


def together(learners: Iterable[Learning[T]]) -> Learning[list[T]]:
    """Run learners side by side, so that they share scans."""
    running = dict(enumerate(learners))
    results: list[Any] = [None] * len(running)
    answers: dict[int, Any] = dict.fromkeys(running)
    while True:
        asked: dict[int, list[Request]] = {}
        # The learner whose statistic failed goes first, so that its error is the one raised.
        for index, answer in sorted(
            answers.items(), key=lambda pair: not has_failed(pair[1] or ())
        ):
            try:
                asked[index] = running[index].send(answer)
            except StopIteration as stop:
                results[index] = stop.value
        if not asked:
            return results
        summaries = iter((yield [request for requests in asked.values() for request in requests]))
        answers = {index: [next(summaries) for _ in requests] for index, requests in asked.items()}


def both(first: Learning[S], second: Learning[T]) -> Learning[tuple[S, T]]:
    pair: list[Learning[Any]] = [first, second]
    one, other = yield from together(pair)
    return one, other


def floats(series: pl.Series) -> Array:
    """The values that aren't null, as float64; NaN and infinities stay."""
    return (
        (series.drop_nulls() if series.has_nulls() else series).to_numpy().astype(float, copy=False)
    )


def with_nans(series: pl.Series) -> Array:
    """The numbers, with NaN for null. With no nulls they keep their type, which saves a copy."""
    if series.has_nulls():
        # `fill_null` is five times as fast as the filling that `to_numpy` does, but runs a query.
        series = series.cast(pl.Float64)
        return (series if len(series) < _LEAST_CHUNK_ROWS else series.fill_null(np.nan)).to_numpy()
    return (series.cast(pl.UInt8) if series.dtype == pl.Boolean else series).to_numpy()


def numbers_or(series: pl.Series, null: int) -> Array:
    """Whole numbers, with `null` for null. `fill_null` runs a query even if there is none."""
    return (series.fill_null(null) if series.has_nulls() else series).to_numpy()


def without_codes(series: pl.Series) -> pl.Series:
    """With text for any `Categorical`, however nested, since its codes differ between processes."""
    dtype = series.dtype
    return series.cast(_decoded(dtype)) if dtype.is_nested() or dtype == pl.Categorical else series


def _decoded(dtype: Any) -> Any:
    match dtype:
        case pl.Categorical():
            return pl.String()
        case pl.List():
            return pl.List(_decoded(dtype.inner))
        case pl.Array():
            return pl.Array(_decoded(dtype.inner), dtype.size)
        case pl.Struct():
            return pl.Struct({field.name: _decoded(field.dtype) for field in dtype.fields})
    return dtype


def finite(values: Array) -> Array:
    usable = np.isfinite(values)
    return values if usable.all() else values[usable]


def finite_by_group(series: pl.Series, groups: pl.Series | None) -> tuple[Array, Array]:
    assert groups is not None
    values = with_nans(series).astype(float, copy=False)
    usable = np.isfinite(values) & groups.is_not_null().to_numpy()
    return values[usable], numbers_or(groups, 0)[usable].astype(np.intp)


def finite_weights(series: pl.Series, groups: pl.Series | None, batch: Batch) -> Array | None:
    """The weights of the values that `finite` keeps, or `finite_by_group` if there are groups."""
    if (weights := batch.weights) is None:
        return None
    usable = np.isfinite(with_nans(series))
    if groups is not None and groups.has_nulls():
        usable &= groups.is_not_null().to_numpy()
    return weights if usable.all() else weights[usable]


def scrambled(numbers: Array, seed: int = 0) -> Array:
    """A hash of 64-bit integers that is the same in every version and process."""
    hashes = numbers + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    # A run at a time stays in cache, and needs no fresh memory.
    for start in range(0, len(hashes), _LEAST_CHUNK_ROWS):
        bits = hashes[start : start + _LEAST_CHUNK_ROWS]
        for shift in (32, 29):
            bits *= np.uint64(0xD1342543DE82EF95)
            bits ^= bits >> np.uint64(shift)
    return hashes


def no_values() -> FeatureError:
    return FeatureError(
        "it has no values to learn from: all are missing or infinite; "
        "remove it first, with `drop` or `drop_missing`"
    )
