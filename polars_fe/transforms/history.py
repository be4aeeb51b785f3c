"""Features from earlier rows. A row sees those of its group that are known by its time."""

from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from polars_fe import checks
from polars_fe.core.lookback import HistoryRule
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Rule, as_is, as_number, unchanged
from polars_fe.core.transform import transform
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.graph.recall import Decay, Lag, Measure, Since, Window
from polars_fe.history.spans import Duration, Span
from polars_fe.history.windows import STATISTICS


@transform
def lag(
    columns: Columns,
    n: int | Sequence[int] = 1,
    *,
    time: str,
    gap: Duration | None = None,
    known_at: str | None = None,
) -> Rule:
    """Add `{column}_lag{n}`: the n-th latest value that each row sees, of any type; else null.

    A row sees the rows of its `.over` group that are known at or before its `time`. A row becomes
    known at its `known_at`, or its `time` plus `gap`, but always after its `time`: so none sees
    itself or a tie. Missing values are skipped. To read the target, give `gap` or `known_at`.

    >>> df = pl.DataFrame({"day": [3, 1, 2, 2], "sales": [30, 10, 20, 25]})
    >>> df.select(fe.lag("sales", time="day"))["sales_lag1"].to_list()
    [25, None, 10, 10]
    """
    lags = _each("n", n)
    for each in lags:
        checks.count("n", each, 1, 2**32)
    measures: dict[str, Measure] = {f"lag{each}": Lag(each) for each in lags}
    return _rule(lambda _: measures, [], time, gap, known_at, as_is)


@transform
def rolling(
    columns: Columns,
    window: Duration | Sequence[Duration],
    stats: str | Sequence[str] = "mean",
    *,
    time: str,
    gap: Duration | None = None,
    known_at: str | None = None,
) -> Rule:
    """Add `{column}_{stat}_{window}`, over the values that became known within each window.

    Rows see each other as in `lag`. A window of length w at time t is (t − w, t], and "all" has
    no start. The `stats` are count, sum, mean, std (of the population), min, max and median. They
    skip missing and infinite values; with none left, count and sum are 0, and the others null.

    >>> df = pl.DataFrame({"day": [1, 2, 3, 4], "sales": [10, 20, 30, 40]})
    >>> df.select(fe.rolling("sales", 2, "sum", time="day"))["sales_sum_2"].to_list()
    [0.0, 10.0, 30.0, 50.0]
    """
    names = _each("stats", stats)
    for name in names:
        checks.one_of("stats", name, STATISTICS)
    spans = [None if each == "all" else Span.of("window", each) for each in _each("window", window)]
    checks.distinct("window", [span.label if span else "all" for span in spans])

    def measures(clock: pl.DataType) -> dict[str, Measure]:
        return {
            f"{name}_{span.label if span else 'all'}": Window(
                span.on(clock) if span else None, name
            )
            for span in spans
            for name in names
        }

    return _rule(measures, list(filter(None, spans)), time, gap, known_at, as_number)


@transform
def ewm(
    columns: Columns,
    half_life: Duration,
    *,
    time: str,
    gap: Duration | None = None,
    known_at: str | None = None,
) -> Rule:
    """Add `{column}_ewm_{half_life}`: the mean of the values that each row sees, or null.

    Rows see each other as in `lag`. A value's weight halves with each `half_life` since it became
    known, where a day has 24 hours. Missing and infinite values are skipped.

    >>> df = pl.DataFrame({"day": [1, 2, 3], "sales": [10, 40, 0]})
    >>> df.select(fe.ewm("sales", 1, time="day"))["sales_ewm_1"].to_list()
    [None, 10.0, 30.0]
    """
    span = Span.of("half_life", half_life)
    checks.require(not span.months, "half_life", 'have a fixed length, like "30d"', half_life)

    def measures(clock: pl.DataType) -> dict[str, Measure]:
        return {f"ewm_{span.label}": Decay(span.ticks(clock))}

    return _rule(measures, [span], time, gap, known_at, as_number)


@transform
def time_since(time: Columns) -> Rule:
    """Add `{time}_since`: the seconds since the latest earlier row of the group, or null.

    If `time` is a number, the result is in its units.

    >>> df = pl.DataFrame({"user": ["a", "b", "a"], "minute": [5, 7, 20]})
    >>> df.select(fe.time_since("minute").over("user"))["minute_since"].to_list()
    [None, None, 15.0]
    """

    def measures(clock: pl.DataType) -> dict[str, Measure]:
        is_number = clock.is_numeric()
        return {"since": Since(1 if is_number else int(Span.of("time", "1s").ticks(clock)))}

    return HistoryRule(unchanged, takes=as_is, measures=measures)


def _each(option: str, given: Any) -> list[Any]:
    values = list(given) if isinstance(given, list | tuple) else [given]
    checks.distinct(option, list(map(str, values)))
    return values


def _rule(
    measures: Callable[[pl.DataType], dict[str, Measure]],
    spans: Sequence[Span],
    time: str,
    gap: Duration | None,
    known_at: str | None,
    takes: Callable[[ColumnNode], ColumnNode],
) -> Rule:
    checks.require(isinstance(time, str), "time", "be a column's name", time)
    checks.require(isinstance(known_at, str | None), "known_at", "be a column's name", known_at)
    if gap is not None and known_at is not None:
        raise FeatureError("`gap` and `known_at` both say when a row is known; give only one")
    delay = None if gap is None else Span.of("gap", gap, may_be_zero=True)
    return HistoryRule(
        unchanged,
        takes=takes,
        measures=measures,
        spans=spans,
        time=time,
        known_at=known_at,
        gap=delay,
    )
