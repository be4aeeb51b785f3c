"""Long Parquet takes few scans, and gives what the same rows give in memory."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from tests.helpers import assert_same, limited

ROWS = 120_000


def with_gaps(values, random, share):
    return pl.Series(values).scatter(np.flatnonzero(random.random(ROWS) < share), None)


SHAPES = {
    "random": lambda r: r.lognormal(size=ROWS),
    "nulls": lambda r: with_gaps(r.lognormal(size=ROWS), r, 0.05),
    "mostly null": lambda r: with_gaps(r.lognormal(size=ROWS), r, 0.7),
    "NaN": lambda r: np.where(r.random(ROWS) < 0.1, np.nan, r.lognormal(size=ROWS)),
    "mostly zero": lambda r: r.lognormal(size=ROWS) * (r.random(ROWS) < 0.1),
    "drifting": lambda r: r.lognormal(np.arange(ROWS) // 20_000 * 0.2),
    "sorted": lambda r: np.sort(r.lognormal(size=ROWS)),
    "zero up to the median": lambda r: r.lognormal(size=ROWS) * (r.random(ROWS) < 0.5),
    "integers": lambda r: with_gaps(r.poisson(30, ROWS), r, 0.05),
    "three values": lambda r: r.integers(3, size=ROWS),
    "single floats": lambda r: with_gaps(r.random(ROWS, np.float32), r, 0.05),
    "far from zero": lambda r: 1e9 + r.random(ROWS),
    "spikes": lambda r: np.where(r.random(ROWS) < 1e-3, 1e200, r.random(ROWS)),
}
# These may need more scans, since a presample or an outline can't tell all about them.
HARD = {
    "infinities": lambda r: np.where(r.random(ROWS) < 0.02, np.inf, r.normal(size=ROWS)),
    "one odd value": lambda r: pl.Series(np.zeros(ROWS)).scatter(7, 5.0),
    "constant": lambda r: np.full(ROWS, 0.1),
    "hidden run": lambda r: pl.Series(r.random(ROWS)).scatter(range(100, 1100), 50.0),
    "signed": lambda r: with_gaps(r.normal(size=ROWS) * 3, r, 0.1),
}


@pytest.fixture(params=[*SHAPES, *HARD])
def table(request, tmp_path):
    random = np.random.default_rng(0)
    frame = pl.DataFrame({"x": {**SHAPES, **HARD}[request.param](random)})
    classes = (frame["x"].rank().fill_null(0) / ROWS + random.random(ROWS) * 2).floor()
    frame = frame.with_columns(
        y=with_gaps(classes.cast(pl.Int64), random, 0.001), z=random.random(ROWS)
    )
    for number, part in enumerate(frame.iter_slices(20_000)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    with limited(HELD_VALUES=110_000, BATCH_CELLS=40_000):
        yield request.param, frame, pl.scan_parquet(tmp_path)


@pytest.mark.parametrize(
    ("steps", "scans"),
    [
        ([fe.impute("x"), fe.winsorize("x"), fe.standardize("x")], 1),
        ([fe.impute("x", "mean"), fe.standardize("x")], 1),
        ([fe.impute("x", "mean"), fe.log1p("x"), fe.robust_scale("x")], 1),
        ([fe.min_max("x"), fe.bin_quantile("x", 4)], 2),
        ([fe.impute("x"), fe.clip_iqr("x"), fe.standardize("x")], 2),
        ([fe.impute("x"), fe.sqrt("x"), fe.winsorize("x"), fe.standardize("x")], 2),
        ([fe.winsorize("x", lower=0.1, upper=0.9), fe.impute("x"), fe.robust_scale("x")], 1),
    ],
)
def test_later_steps_learn_from_an_outline_of_the_source(table, steps, scans):
    shape, frame, scan = table
    fitted, expected = (fe.Pipeline(*steps).fit(rows) for rows in (scan, frame))
    assert_frame_equal(fitted.params, expected.params, rel_tol=1e-12, abs_tol=0)
    assert_same(fitted.transform(frame), expected.transform(frame), 1e-6)
    if shape in SHAPES and shape != "single floats":
        assert len(fitted.state.scans) <= scans


def test_a_block_is_outlined_column_by_column(table):
    _, frame, scan = table
    steps = fe.Pipeline(*(step(cs.numeric()) for step in (fe.impute, fe.winsorize, fe.standardize)))
    one, other = (steps.fit(rows, target="y").params for rows in (scan, frame))
    assert_frame_equal(one, other, rel_tol=1e-12, abs_tol=0)


@pytest.mark.parametrize("target", ["y", "z"])
def test_bins_and_their_classes_come_from_one_scan(table, target, tmp_path):
    shape, frame, _ = table
    flags = (pl.col("x") > pl.col("z")).cast(pl.UInt8).alias("flag")
    frame.with_columns(flags).write_parquet(path := tmp_path / "whole.parquet")
    frame, scan = pl.read_parquet(path), pl.scan_parquet(path)
    for score in (fe.mutual_info, lambda *a, **k: fe.chi2(*a, method="contingency", **k)):
        assert_same(*(score(rows, ["x", "flag"], target=target) for rows in (scan, frame)), 1e-12)
    fitted = fe.keep_best(fe.mutual_info, k=1, columns=["x", "flag"]).fit(scan, target="y")
    if shape in SHAPES:
        # The first reads the target alone.
        assert len(fitted.state.scans) == 2
