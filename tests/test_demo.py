"""The demo runs, and its history features pay."""

import re
import runpy
from pathlib import Path

from threadpoolctl import threadpool_limits


def test_history_raises_the_auc_and_the_saved_pipeline_scores_a_flight(tmp_path, capsys):
    demo = runpy.run_path(str(Path(__file__).parents[1] / "examples/flights.py"))
    # OpenMP's threads spin while other tests hold the cores.
    with threadpool_limits(1, "openmp"):
        demo["main"](tmp_path)
    printed = capsys.readouterr().out
    without, with_history = map(float, re.findall(r"^  (0\.\d+) ", printed, re.M))
    assert 0.6 < without < 0.65 and 0.73 < with_history < 0.76
    assert re.search(r"seats +55", printed) and "to be late" in printed
