import os
from unittest.mock import patch

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from polars_fe.core.learned import Learned
from polars_fe.core.registry import TRANSFORMS
from polars_fe.core.rule import Rule
from polars_fe.core.transform import transform
from tests.helpers import Counted


def table(columns=3, rows=200):
    random = np.random.default_rng(0)
    numbers = {f"x{i}": random.lognormal(size=rows) for i in range(columns)}
    return pl.DataFrame(
        {**numbers, "c": random.choice(list("abc"), rows), "y": np.arange(rows) % 2}
    )


@pytest.mark.parametrize("columns", [3, 60])
@pytest.mark.parametrize(
    ("steps", "scans"),
    [
        (lambda: [fe.log1p(cs.float()), pl.col("x0") * 2], 0),
        (lambda: [fe.standardize(cs.float())], 1),
        (lambda: [fe.one_hot("c"), fe.min_max("x0"), fe.robust_scale("x1"), fe.box_cox("x2")], 1),
        (lambda: [fe.impute(cs.float()), fe.log1p(cs.float()), fe.standardize(cs.float())], 2),
        (lambda: [fe.one_hot(cs.string()), fe.impute(cs.float()), fe.min_max(cs.numeric())], 2),
        (lambda: [fe.standardize("x0").over("c"), fe.min_max("x1").over("c")], 2),
        (lambda: [fe.one_hot("c"), fe.keep_best(fe.chi2, k=2)], 2),
    ],
)
def test_scans_follow_the_depth_of_dependencies(steps, scans, columns):
    frame = table(columns)
    source, pipeline = Counted(frame), fe.Pipeline(*steps())
    fitted = pipeline.fit(source.scan(), target="y")
    query = fitted.transform(source.scan())
    assert source.scans == scans
    assert_frame_equal(query.collect(), pipeline.fit(frame, target="y").transform(frame))
    assert source.scans == scans + 1


def test_a_scan_reads_only_what_it_needs():
    source = Counted(table())
    fe.standardize("x1").fit(source.scan())
    assert source.read == [["x1"]]


def test_work_done_ahead_is_discarded_if_its_inputs_turn_out_otherwise():
    frame = table()
    steps = [
        fe.one_hot("c"),
        pl.sum_horizontal(cs.numeric()).alias("s"),
        fe.min_max("s"),
        fe.max_abs(cs.last()),
    ]
    expected = frame
    for step in steps:
        expected = fe.Pipeline(step).fit(expected).transform(expected)
    assert_frame_equal(fe.Pipeline(*steps).fit(frame).transform(frame), expected)


def test_an_error_met_ahead_counts_only_if_the_step_gets_that_column():
    frame = pl.DataFrame({"c": ["a", "b"], "x": [-1.0, 2.0]})
    steps = (
        fe.one_hot("c"),
        (pl.col("x") + 2 * pl.max_horizontal(cs.numeric()).clip(-1, 1)).alias("z"),
    )
    fitted = fe.Pipeline(*steps, fe.box_cox("z")).fit(Counted(frame).scan())
    assert fitted.transform(frame)["z"].to_list() == pytest.approx([-1, 1])


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("rows", [200, 40_000])
def test_upstream_work_runs_once_on_a_frame_in_memory(lazy, rows):
    seen = []

    def watched(series):
        seen.append(len(series))
        return series

    frame = table(rows=rows)
    step = pl.col("x0").map_batches(watched, pl.Float64, is_elementwise=True)
    pipeline = fe.Pipeline(step, fe.impute("x0"), fe.min_max("x0"), fe.standardize("x0"))
    pipeline.fit(frame.lazy() if lazy else frame)
    assert sum(seen) == rows


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.head(150), "200 rows, then 150"),
        (lambda frame: frame.with_columns(pl.col("x0") * 1.001), "'x0' holds other values"),
        (lambda frame: frame.with_columns(frame["x0"].clone().scatter(3, 0.5)), "'x0' holds"),
    ],
)
def test_a_source_that_changes_between_scans_raises(change, message):
    source = Counted(table(), change(table()))
    with pytest.raises(fe.FeatureError, match=f"source changed.*{message}"):
        fe.Pipeline(fe.impute("x0"), fe.min_max("x0")).fit(source.scan())


@patch.dict(TRANSFORMS)
def test_a_file_that_is_written_to_between_scans_raises(tmp_path):
    table().write_parquet(path := tmp_path / "rows.parquet")

    @transform
    def rewrites(columns):
        def learn(data):
            yield from data.moments()
            os.utime(path, ns=(0, 0))
            return Learned(high=(yield from data.extremes()).high)

        return Rule(lambda x, p: x / p["high"], learn)

    with pytest.raises(fe.FeatureError, match=r"source changed.*rows\.parquet was written to"):
        rewrites("x0").fit(pl.scan_parquet(path))


def test_a_source_may_give_its_rows_in_another_order_unless_folds_are_counted():
    frame = table()
    fitted = fe.min_max(fe.impute("x0")).fit(Counted(frame, frame.reverse()).scan())
    assert fitted.transform(frame)["x0"].max() == 1
    shuffled = [frame.sample(fraction=1, shuffle=True, seed=seed) for seed in range(5)]
    with pytest.raises(fe.FeatureError, match="folds="):
        fe.standardize(fe.target_encode("c")).fit(Counted(*shuffled).scan(), target="y")


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_sums_that_round_differently_in_each_scan_are_no_change(dtype):
    random = np.random.default_rng(0)
    terms = pl.DataFrame(random.normal(size=(1000, 300))).cast(dtype)
    sums = [
        terms.select(x=pl.sum_horizontal(order)) for order in (terms.columns, terms.columns[::-1])
    ]
    assert not sums[0].equals(sums[1])
    fitted = fe.min_max(fe.impute("x")).fit(Counted(*sums).scan())
    assert fitted.transform(sums[1])["x"].max() == pytest.approx(1)


def test_a_long_chain_of_steps():
    frame = table(1)
    fitted = fe.Pipeline(*[fe.min_max("x0"), pl.col("x0") + 1] * 300).fit(frame)
    expected = frame.with_columns(fe.min_max("x0") + 1)
    assert_frame_equal(fitted.transform(frame), expected)
    assert_frame_equal(fitted.transform(frame.lazy()).collect(), expected)
