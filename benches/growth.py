"""Time and peak memory of a fit from Parquet and a sink, at a usual size and at ten times it."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

import polars_fe as fe
from benches.harness import peak_mb


def _numbers(rows, columns):
    return pl.DataFrame(np.random.default_rng(0).lognormal(size=(rows, columns)))


def _keyed(keys):
    random = np.random.default_rng(0)
    key = pl.Series(random.integers(0, keys, 5 * keys)).cast(pl.String)
    return pl.DataFrame({"key": key, "x": random.normal(size=5 * keys)})


def _scaling(_):
    return fe.Pipeline(fe.impute(cs.all()), fe.standardize(cs.all()))


# By what grows: its usual size, the table, and the pipeline.
JOBS = {
    "rows": (2_000_000, lambda n: _numbers(n, 4), _scaling),
    "columns": (1_000, lambda n: _numbers(5_000, n), _scaling),
    "categories": (100_000, _keyed, lambda _: fe.frequency_encode("key")),
    "groups": (100_000, _keyed, lambda _: fe.robust_scale("x").over("key")),
    "steps": (
        20,
        lambda n: _numbers(50_000, n),
        lambda n: fe.Pipeline(*(fe.standardize(cs.by_index(i)) for i in range(n))),
    ),
}


def _write(name, size, folder):
    JOBS[name][1](size).write_parquet(folder / "in.parquet")


def _measure(name, size, folder):
    scan, pipeline = pl.scan_parquet(folder / "in.parquet"), JOBS[name][2](size)
    start = time.perf_counter()
    pipeline.fit(scan).transform(scan).sink_parquet(folder / "out.parquet")
    return f"{size:,} | {time.perf_counter() - start:.2f} s | {peak_mb():,} MB"


def _apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        return worker.submit(function, *arguments).result()


def main():
    print("| What grows | Usual | Time | Memory | Ten times | Time | Memory |\n" + "|---" * 7 + "|")
    for name, (usual, _, _) in JOBS.items():
        cells = []
        for size in (usual, 10 * usual):
            with tempfile.TemporaryDirectory() as folder:
                _apart(_write, name, size, Path(folder))
                cells.append(_apart(_measure, name, size, Path(folder)))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
