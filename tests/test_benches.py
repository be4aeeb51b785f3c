"""The benchmarks and the demo stay runnable, and no wrong result gets a time."""

import inspect
from dataclasses import replace

import pytest

import polars_fe as fe
from benches.cases import CASES
from benches.contenders import call
from benches.harness import measure
from benches.report import markdown, overview


def test_every_public_function_has_a_benchmark():
    measured = {name.split()[0].rstrip(",") for name in CASES}
    functions = {name for name in fe.__all__ if inspect.isfunction(getattr(fe, name))}
    assert functions - measured == {"load"}


def test_only_contenders_that_agree_are_timed(tmp_path):
    case = replace(CASES["max_abs"], rows=100)
    table = case.table(tmp_path)
    table.write()
    right = call("right", lambda X: X / abs(X).max(axis=0))
    _, expected = measure(case, right, table, None, 0)
    for interface in case.ours:
        assert measure(case, interface, table, expected, 0)[0]["seconds"] > 0
    with pytest.raises(AssertionError, match="disagrees"):
        measure(case, call("wrong", lambda X: X / X.max(axis=0)), table, expected, 0)


def test_a_report_shows_a_loss_as_a_loss():
    runs = [
        {"name": "fitted", "ours": True, "seconds": 2.0, "peak_mb": 300},
        {"name": "peer", "ours": False, "seconds": 0.5, "peak_mb": 1200},
    ]
    result = {"case": "job", "data": "numbers", "rows": 1000, "columns": 2, "runs": runs}
    results = {"job": {**result, "goals": {"peer": 2}}}
    text = markdown({"command": "", "machine": "", "results": results})
    assert text.endswith("| fitted: 2 s, 300 MB | peer | 500 ms, 1,200 MB | 0.25× | 2×: missed |")


def test_a_stopped_peer_gives_only_a_bound():
    runs = [
        {"name": "fitted", "ours": True, "seconds": 2.0, "peak_mb": 300},
        {"name": "lazy", "ours": True, "over": 30},
        {"name": "peer", "ours": False, "over": 30},
    ]
    result = {"case": "job", "data": "numbers", "rows": 5000, "columns": 5000, "runs": runs}
    text = overview({"results": {"job, numbers, wide": result}})
    assert text.endswith("| 2,000 |  | over 30 s |  | peer | >15× |")
