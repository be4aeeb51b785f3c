"""Statistics, and the generators that ask for them.

Code that learns is a generator. It yields the requests that it needs from the next scan and is
sent their summaries, so the planner can serve many learners with one scan.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode

S = TypeVar("S")
T = TypeVar("T")
Array: TypeAlias = NDArray[Any]

# Plain sums are so quick that shorter blocks would leave threads waiting for the interpreter.
_BLOCK_ROWS = 1 << 18
# Shorter chunks cost more in calls than joining them does.
_LEAST_CHUNK_ROWS = 1 << 15


class Batch(NamedTuple):
    """Some rows of a statistic's inputs."""

    columns: Sequence[pl.Series]
    first_row: int
    # How many values the statistic may hold; None if this batch is all the data.
    room: int | None
    # Whether it may use the streaming engine, which could wait forever inside a Polars callback.
    may_stream: bool = False
    # Whether it has the threads to itself.
    has_threads: bool = False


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

    @abstractmethod
    def summarize(self, batch: Batch) -> S: ...

    @abstractmethod
    def merge(self, left: S, right: S) -> S: ...

    def wants_presample(self) -> bool:
        return False

    def aimed(self, presample: pl.Series, rows: int, room: int) -> Statistic[S]:
        """A form of itself that makes use of a sample of its input, which has `rows` in all."""
        return self


class Query:
    """Asks for the inputs as a `LazyFrame`, for work that has no mergeable summary."""

    label = "query"


class Aggregation(NamedTuple):
    """Asks Polars for a user's aggregate of the inputs, whose last `keys` are grouped by."""

    expr: pl.Expr
    keys: int
    label: str = "aggregate"


class Request(NamedTuple):
    statistic: Statistic[Any] | Query | Aggregation
    inputs: tuple[ColumnNode, ...]


Learning: TypeAlias = Generator[list[Request], list[Any], T]


class _Unanswered(FeatureError):
    """Stands for a summary whose scan was cut short by another statistic's error."""

    def __reduce__(self) -> str:
        return "UNANSWERED"


UNANSWERED = _Unanswered("the scan was cut short")


def has_failed(answers: Iterable[Any]) -> bool:
    return any(isinstance(answer, FeatureError) and answer is not UNANSWERED for answer in answers)


def ask(statistic: Statistic[S], *inputs: ColumnNode) -> Learning[S]:
    summary: S
    (summary,) = yield [Request(statistic, inputs)]
    if isinstance(summary, FeatureError):
        raise summary
    return summary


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


def float_blocks(series: pl.Series) -> Iterable[Array]:
    """`floats`, in short runs that follow the chunks, so that little is copied at once."""
    rows = len(series)
    if 1 < series.n_chunks() <= rows // _LEAST_CHUNK_ROWS:
        return (block for chunk in series.get_chunks() for block in float_blocks(chunk))
    if rows <= _BLOCK_ROWS:
        return [floats(series)]
    return (floats(series.slice(start, _BLOCK_ROWS)) for start in range(0, rows, _BLOCK_ROWS))


def with_nans(series: pl.Series) -> Array:
    """The numbers, with NaN for null. With no nulls they keep their type, which saves a copy."""
    if series.has_nulls():
        # Five times as fast as the filling that `to_numpy` does.
        return series.cast(pl.Float64).fill_null(np.nan).to_numpy()
    return (series.cast(pl.UInt8) if series.dtype == pl.Boolean else series).to_numpy()


def without_codes(series: pl.Series) -> pl.Series:
    """A `Categorical` as text, since its codes differ between processes; others as they are."""
    return series.cast(pl.String) if series.dtype == pl.Categorical else series


def finite(values: Array) -> Array:
    usable = np.isfinite(values)
    return values if usable.all() else values[usable]


def finite_by_group(series: pl.Series, groups: pl.Series) -> tuple[Array, Array]:
    values = with_nans(series).astype(float, copy=False)
    usable = np.isfinite(values) & groups.is_not_null().to_numpy()
    return values[usable], groups.fill_null(0).to_numpy()[usable].astype(np.intp)


def scrambled(numbers: Array, seed: int = 0) -> Array:
    """A hash of 64-bit integers that is the same in every version and process."""
    bits = (numbers + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)) * np.uint64(
        0xD1342543DE82EF95
    )
    bits ^= bits >> np.uint64(32)
    bits *= np.uint64(0xD1342543DE82EF95)
    bits ^= bits >> np.uint64(29)
    return bits


def no_values() -> FeatureError:
    return FeatureError(
        "it has no values to learn from: all are missing or infinite; "
        "remove it first, with `drop` or `drop_missing`"
    )
