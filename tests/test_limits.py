"""Jobs beyond the limits are refused, and jobs below them run, under caps on memory and time."""

import signal
import subprocess
import sys
import textwrap

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe
from tests.helpers import Counted, limited

# A watchdog ends the process above the cap. An address-space limit would trip on idle threads.
PRELUDE = """
import os, resource, sys, threading, time
import numpy as np, polars as pl, polars.selectors as cs, polars_fe as fe
from polars.io.plugins import register_io_source

def watch():
    while int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() < CAP << 20:
        time.sleep(0.02)
    os._exit(99)
threading.Thread(target=watch, daemon=True).start()

def generated(rows, make):
    def batches(columns, predicate, limit, size):
        for start in range(0, rows, 200_000):
            yield make(pl.int_range(start, start + 200_000, eager=True)).select(columns or pl.all())
    return register_io_source(batches, schema=make(pl.int_range(1, eager=True)).schema)

def identifiers(rows):
    return generated(rows, lambda i: pl.DataFrame({"id": "user-" + i.cast(pl.String), "y": i % 2}))

def wide(columns):
    return pl.DataFrame(np.random.default_rng(0).random((50, columns))).with_columns(y=pl.first())
"""
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the watchdog reads /proc")


def capped(code, megabytes=1000):
    script = f"CAP = {megabytes}\n{PRELUDE}\n{textwrap.dedent(code)}"
    return subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120
    )


@pytest.mark.parametrize(
    ("code", "message", "megabytes"),
    [
        ("fe.one_hot(cs.string()).fit(identifiers(40_000_000))", "max_categories", 500),
        ("fe.ordinal(cs.string()).fit(identifiers(40_000_000))", "identifier", 2000),
        ("fe.polynomial(cs.all(), 6).fit(wide(200))", "20,000", 500),
        ("fe.interactions(cs.all()).fit(wide(2000))", "20,000", 500),
        ("fe.keep_exhaustive(1, 30).fit(wide(60), target='y')", "subsets", 500),
        (
            "fe.count_words('id', max_words=None, pattern='.+').fit(identifiers(100_000))"
            ".transform({'id': 'a', 'y': 0})",
            "20,000",
            500,
        ),
    ],
)
def test_jobs_beyond_a_limit_are_refused(code, message, megabytes):
    result = capped(code, megabytes)
    assert result.returncode == 1
    assert "LimitError" in result.stderr and message in result.stderr.splitlines()[-1]


def test_rare_grouping_survives_an_identifier():
    result = capped(
        """
        fitted = fe.one_hot(fe.group_rare(cs.string())).fit(identifiers(12_000_000), target="y")
        print(fitted.columns)
        """,
        600,
    )
    assert (result.returncode, result.stdout) == (0, "['id_rare']\n")


def test_ten_thousand_columns():
    result = capped(
        """
        pipeline = fe.Pipeline(fe.impute(cs.all()), fe.standardize(cs.all()))
        matrix = pipeline.fit(wide(10_000), target="y").to_numpy(wide(10_000))
        print(matrix.shape, np.allclose(matrix.std(axis=0), 1))
        """
    )
    assert (result.returncode, result.stdout) == (0, "(50, 10000) True\n")


def test_ctrl_c_stops_a_fit_of_endless_data():
    script = f"""CAP = 1000\n{PRELUDE}
def make(i):
    if i[0] == 2_000_000:
        print("scanning", flush=True)
    return pl.DataFrame({{"x": i / 3}})
fe.robust_scale("x").fit(generated(10**15, make))
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        try:
            assert process.stdout.readline() == "scanning\n"
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=20)[1]
        finally:
            process.kill()


def test_many_groups_out_of_core():
    random = np.random.default_rng(0)
    frame = pl.DataFrame({"g": random.integers(0, 30_000, 300_000), "x": random.random(300_000)})
    frame = frame.with_columns(pl.when(pl.col("x") > 0.1).then("x"))
    with limited(HELD_VALUES=50_000):
        fitted = fe.impute(cs.float()).over("g").fit(Counted(frame).scan())
    x = pl.col("x")
    expected = frame.select(x.fill_null(x.median().over("g")).fill_null(x.median()))
    np.testing.assert_allclose(fitted.transform(frame)["x"], expected["x"], rtol=1e-14)


def test_transforms_nest_to_a_limit():
    step = "x"
    for _ in range(fe.limits.TRANSFORM_NESTING):
        step = fe.log1p(step)
    frame, expected = pl.DataFrame({"x": [5.0]}), 5.0
    for _ in range(fe.limits.TRANSFORM_NESTING):
        expected = np.log1p(expected)
    assert frame.select(step).item() == pytest.approx(expected)
    assert step.fit(frame).transform(frame).item() == pytest.approx(expected)
    with pytest.raises(fe.LimitError, match="nest at most"):
        fe.log1p(step)
