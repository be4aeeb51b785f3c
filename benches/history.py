"""Features from history beside Polars' own windows, on a year of events in order of time.

`python -m benches.history` fits and sinks 40M events instead, and prints the peak memory.
"""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

import polars_fe as fe
from benches.contenders import POLARS, Contender
from benches.data import Table
from benches.harness import Case, peak_mb

KEY, TIME, VALUE = "x0000", "x0001", "x0002"
WINDOWS, STATISTICS = ["1d", "7d", "30d"], ["mean", "max"]
BUDGET_MB = 800


def _case(name, keys, step, expressions, goal=None):
    def contender(label, run):
        def whole(table):
            frame = table.df.sort(TIME)
            return lambda: run(frame)[:, 3:]

        return Contender(label, whole)

    step, own = step.over(KEY), [x.over(KEY).alias(str(n)) for n, x in enumerate(expressions)]
    ours = [
        contender("fitted", lambda frame: step.fit(frame).transform(frame, training=True)),
        contender("eager", lambda frame: frame.with_columns(step)),
    ]
    peer = contender(POLARS, lambda frame: frame.lazy().with_columns(own).collect())
    return Case(
        f"{name}, {keys:,} keys", f"log of {keys}", ours, [peer], rows=4_000_000, width=3,
        canonical=lambda sample: np.asarray(sample, float), goals={POLARS: goal} if goal else {},
    )  # fmt: skip


_X, _T = pl.col(VALUE), pl.col(TIME)
_ROLLING = fe.rolling(VALUE, WINDOWS, STATISTICS, time=TIME)
_ROLLING_BY = [
    getattr(_X, f"rolling_{name}_by")(TIME, window, closed="left")
    for window in WINDOWS
    for name in STATISTICS
]
_DECAYED = [x.ewm_sum_by(TIME, half_life="7d") for x in (_X, _X * 0 + 1)]

# Polars' lags and means rely on the order of the rows, and on there being no ties or gaps.
HISTORY = [
    _case("rolling", 200, _ROLLING, _ROLLING_BY, 1),
    _case("rolling", 200_000, _ROLLING, _ROLLING_BY, 2),
    _case("lag", 200_000, fe.lag(VALUE, time=TIME), [_X.shift()]),
    _case("ewm", 200_000, fe.ewm(VALUE, "7d", time=TIME), [(_DECAYED[0] / _DECAYED[1]).shift()]),
    _case("time_since", 200_000, fe.time_since(TIME), [_T.diff().dt.total_microseconds() / 1e6]),
]


def _fit_and_sink(table):
    pipeline = fe.Pipeline(
        fe.rolling(VALUE, "7d", time=TIME).over(KEY),
        fe.lag(VALUE, time=TIME).over(KEY),
        fe.impute([f"{VALUE}_mean_7d", f"{VALUE}_lag1"], "mean"),
    )
    start = time.perf_counter()
    fitted = pipeline.fit(table.scan, progress=False)
    fit = f"fit {time.perf_counter() - start:.1f} s, {peak_mb():,} MB"
    path, start = table.folder / "output.parquet", time.perf_counter()
    fitted.transform(table.scan, training=True).sink_parquet(path, compression="lz4")
    path.unlink()
    sink = f"sink {time.perf_counter() - start:.1f} s, {peak_mb():,} MB"
    return f"{fit}; {sink}; {time.process_time():.0f} s of CPU in all"


def main():
    table = Table("log of 500000", 40_000_000, 3, Path("build/bench/data"))
    os.environ.setdefault("POLARS_OOC_MEMORY_BUDGET_MB", str(BUDGET_MB))
    for job in (Table.write, _fit_and_sink):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
            figures = worker.submit(job, table).result()
    print(f"{table.rows:,} events, 500,000 keys: {figures}")


if __name__ == "__main__":
    main()
