"""Runs each contender in a process of its own, and checks its result before timing it."""

import multiprocessing
import os
import resource
import shutil
import signal
import sys
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path

import numpy as np
import polars as pl

from benches.contenders import Contender
from benches.data import TARGETS, Table

_COMPARED_ROWS = 500
# A call longer than this isn't repeated. A first call also pays for fresh pages of memory, which
# takes a virtual machine seconds for each gigabyte.
_LONG_SECONDS = 8.0
# Our times are the point of a run, so they get this many times the peers' limit.
_OUR_PATIENCE = 3
_MOST_REPEATS = 200


@dataclass(frozen=True)
class Case:
    """One job on one table. Its name starts with the function that it measures."""

    name: str
    kind: str
    ours: Sequence[Contender]
    peers: Sequence[Contender] = ()
    target: str | None = None
    rows: int = 2_000_000
    width: int = 20
    one_row: bool = False
    # Results agree within `tolerance + noise / sqrt(rows)`, after `canonical`. Noise is for peers
    # that draw other folds or cut other bins.
    tolerance: float = 1e-7
    noise: float = 0.0
    canonical: Callable = np.asarray
    # The least ratio of each peer's time to ours.
    goals: Mapping[str, float] = field(default_factory=dict)

    @property
    def contenders(self):
        return [c for c in (*self.ours, *self.peers) if c.one_row or not self.one_row]

    def table(self, folder, seed=0, scale=1.0):
        rows = min(self.rows, max(int(self.rows * scale), 2000))
        width = self.width if self.width <= 100 else max(int(self.width * scale), 100)
        return Table(self.kind, rows, width, folder, seed, self.target)


def _stride(rows):
    return max(rows // _COMPARED_ROWS, 1)


def digest(result):
    """Evenly spaced rows of any contender's result, as an array."""
    if isinstance(result, Path):
        scan = pl.scan_parquet(result)
        stride = _stride(scan.select(pl.len()).collect().item())
        sample = scan.gather_every(stride).collect()
        result.unlink()
    else:
        result = result if hasattr(result, "shape") else np.asarray(result)
        sample = result[:: _stride(result.shape[0])]
    if isinstance(sample, pl.DataFrame):
        return sample.drop(TARGETS, strict=False).to_numpy()
    return sample.toarray() if hasattr(sample, "toarray") else np.array(sample)


def check_agreement(case, rows, expected, actual):
    expected, actual = case.canonical(expected), case.canonical(actual)
    if expected.shape != actual.shape:
        raise AssertionError(f"disagrees: shape {actual.shape}, against {expected.shape}")
    if expected.dtype.kind in "OU":
        np.testing.assert_array_equal(actual, expected, "disagrees")
    else:
        slack = case.tolerance + case.noise / rows**0.5
        pair = actual.astype(float), expected.astype(float)
        np.testing.assert_allclose(*pair, case.tolerance, slack, err_msg="disagrees")


def _timed(job):
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def peak_mb():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return round(peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024))


def measure(case, contender, table, expected, budget, limit=0):
    """The best time, the peak memory of the process over one call, and the result's digest.

    A first call that takes over `limit` seconds ends the process.
    """
    if case.one_row:
        transform, data = contender.one_row(table)
        job = partial(transform, data[:1])
        first, result = _timed(job)[0], transform(data[:_COMPARED_ROWS])
    else:
        # Imports and pools of workers start on a tiny table, outside the measurement.
        digest(contender.whole(case.table(table.folder, table.seed, scale=0))())
        job = contender.whole(table)
        signal.alarm(limit)
        first, result = _timed(job)
        signal.alarm(0)
    peak, actual = peak_mb(), digest(result)
    del result
    if expected is not None:
        check_agreement(case, table.rows, expected, actual)
    times = []
    while first < _LONG_SECONDS and len(times) < _MOST_REPEATS:
        times.append(_timed(job)[0])
        if sum(times) > budget and (len(times) >= 3 or sum(times) > 2 * budget):
            break
    return {"seconds": min([first, *times]), "peak_mb": peak, "calls": 1 + len(times)}, actual


def _in_worker(pipe, suite, number, contender, table, *arguments):
    # Cases hold lambdas, so the worker finds its own copy.
    from benches.suites import SUITES

    # A group of its own, so that the workers of `n_jobs=2` end with it.
    os.setsid()
    os.environ["JOBLIB_TEMP_FOLDER"] = str(table.folder / "scratch")
    warnings.simplefilter("ignore")
    case = SUITES[suite][number]
    try:
        pipe.send(measure(case, case.contenders[contender], table, *arguments))
    except Exception as error:
        message = f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
        pipe.send(({"error": message}, None))


def _run_contender(context, arguments, limit):
    receiver, sender = context.Pipe(duplex=False)
    worker = context.Process(target=_in_worker, args=(sender, *arguments, limit))
    worker.start()
    try:
        sender.close()
        wait([receiver, worker.sentinel])
        if receiver.poll():
            with suppress(EOFError):
                return receiver.recv()
        worker.join()
        if worker.exitcode == -signal.SIGALRM:
            return {"over": limit}, None
        return {"error": f"the process ended with code {worker.exitcode}"}, None
    finally:
        with suppress(ProcessLookupError):
            os.killpg(worker.pid, signal.SIGKILL)
        worker.join()


def run_case(suite, number, case, table, budget, limit, only=None):
    """Every contender's figures or error. The first result is the one that all must agree with."""
    # The server has imported the slow modules, but never Polars, which doesn't survive a fork.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["scipy.stats", "sklearn.ensemble", "sklearn.feature_selection"])
    table.write()
    case.table(table.folder, table.seed, scale=0).write()
    runs, expected = [], None
    for index, contender in enumerate(case.contenders):
        if only and contender.name not in only:
            continue
        arguments = suite, number, index, table, expected, budget
        is_ours = contender in case.ours
        figures, actual = _run_contender(context, arguments, limit * _OUR_PATIENCE**is_ours)
        expected = actual if expected is None else expected
        runs.append({"name": contender.name, "ours": is_ours, **figures})
    (table.folder / "output.parquet").unlink(missing_ok=True)
    shutil.rmtree(table.folder / "scratch", ignore_errors=True)
    shape = {"rows": 1 if case.one_row else table.rows, "columns": table.width}
    return {"case": case.name, "data": case.kind, **shape, "goals": dict(case.goals), "runs": runs}
