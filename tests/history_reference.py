"""What a row sees, row by row in plain Python, and tables to try it on."""

import datetime as dt
import math
import statistics

import numpy as np
import polars as pl

STATISTICS = {
    "count": len,
    "sum": math.fsum,
    "mean": statistics.fmean,
    "std": lambda values: (
        math.dist(values, [statistics.fmean(values)] * len(values)) / len(values) ** 0.5
    ),
    "min": min,
    "max": max,
    "median": statistics.median,
}


def _is_missing(value):
    return value is None or value != value


def _instants(times, offset=None, sign=1):
    """Exact numbers, after Polars has moved the times by a span."""
    if times.dtype.is_numeric():
        return [None if _is_missing(t) else t + sign * (offset or 0) for t in times]
    times = times.cast(pl.Datetime("us")) if times.dtype == pl.Date else times
    times = times.dt.offset_by(f"{'-' * (sign < 0)}{offset}") if offset else times
    return times.dt.epoch("ns").to_list()


def seen(frame, history, column="x", keys=("key",), gap=None, known_at=None, window=None):
    """For each row, the (known, value) that it sees, from the earliest to the latest."""
    times = _instants(history["t"])
    known = _instants(history[known_at]) if known_at else _instants(history["t"], gap)
    told = {}
    for row, time, at in zip(history.iter_rows(named=True), times, known, strict=True):
        if not (_is_missing(row[column]) or time is None or at is None):
            # The second number stands for "just after".
            entry = (at, 0) if at > time else (time, 1), time, row[column]
            told.setdefault(tuple(row[key] for key in keys), []).append(entry)
    starts = _instants(frame["t"], window, -1) if window else [-math.inf] * len(frame)
    return [
        [
            (at[0], value)
            for at, _, value in sorted(told.get(tuple(row[key] for key in keys), []))
            if now is not None and (start, 0) < at <= (now, 0)
        ]
        for row, now, start in zip(
            frame.iter_rows(named=True), _instants(frame["t"]), starts, strict=True
        )
    ]


def _finite(pairs):
    return [(at, value) for at, value in pairs if math.isfinite(value)]


def lag(rows, n):
    return [pairs[-n][1] if len(pairs) >= n else None for pairs in rows]


def rolling(rows, name):
    values = ([value for _, value in _finite(pairs)] for pairs in rows)
    return [STATISTICS[name](own) if own or name in ("count", "sum") else None for own in values]


def ewm(rows, half_life):
    def mean(pairs):
        weights = [0.5 ** ((pairs[-1][0] - at) / half_life) for at, _ in pairs]
        return statistics.fmean([value for _, value in pairs], weights)

    return [mean(pairs) if pairs else None for pairs in map(_finite, rows)]


def events(clock=pl.Int64, rows=150, seed=0, start=dt.datetime(2021, 3, 1), step=1, ticks=60):
    """In no order, with ties and every kind of gap. A temporal tick is `step` minutes."""
    random = np.random.default_rng(seed)

    def with_gaps(values):
        return pl.Series(values).scatter(np.flatnonzero(random.random(rows) < 0.06), None)

    def on_clock(counts):
        if clock.is_numeric():
            return with_gaps(counts * step).cast(clock)
        return with_gaps(np.datetime64(start, "us") + counts * np.timedelta64(step, "m")).cast(
            clock
        )

    counts = random.integers(0, ticks, rows)
    odd = random.choice([0, np.nan, np.inf], rows, p=[0.92, 0.05, 0.03])
    return pl.DataFrame(
        {
            "key": with_gaps(random.choice(["a", "b", "c"], rows)),
            "t": on_clock(counts),
            "known": on_clock(counts + random.integers(-2, 8, rows)),
            "x": with_gaps(random.normal(size=rows).round(2) + odd),
        }
    )
