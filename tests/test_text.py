"""Stop words, and writing wide bags of words."""

import subprocess
import sys

import polars as pl
import pytest

import polars_fe as fe


@pytest.mark.parametrize("function", [fe.count_words, fe.tf_idf])
def test_stop_words_that_the_pattern_would_cut_up_are_skipped_whole(function):
    df = pl.DataFrame({"x": ["I won't", "won", "New York", "new", "renew yorkers, the end"]})
    step = function("x", stop_words=["Won't", "new york", "i", " the"])
    result = step.fit(df).transform(df)
    assert result.columns == ["x_end", "x_new", "x_renew", "x_won", "x_yorkers"]
    assert result["x_won"].to_list() == [0, 1, 0, 0, 0]
    assert result["x_new"].to_list() == [0, 0, 0, 1, 0]


SINK = """
import resource, numpy as np, polars as pl, polars_fe as fe
words = pl.Series(np.random.default_rng(0).zipf(1.2, (400_000, 6)) + 10)
pl.DataFrame({"t": words.cast(pl.List(pl.String)).list.join(" ")}).write_parquet("t.parquet")
texts = pl.scan_parquet("t.parquet")
fitted = fe.tf_idf("t").fit(texts)
with pl.Config(streaming_chunk_size=5000):
    fitted.transform(texts).sink_parquet("out.parquet", row_group_size=10_000)
print(len(fitted.columns), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in kB only on Linux")
def test_tf_idf_sinks_in_bounded_memory_as_its_docstring_says(tmp_path, monkeypatch):
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")
    printed = subprocess.check_output([sys.executable, "-c", SINK], cwd=tmp_path)
    columns, kilobytes = map(int, printed.split())
    assert columns == 1000
    assert kilobytes < 1_500_000
    assert pl.scan_parquet(tmp_path / "out.parquet").select(pl.len()).collect().item() == 400_000
