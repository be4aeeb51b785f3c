"""Weighted quantiles are exact, whatever the source and however little it may hold."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe
from tests.helpers import Counted, limited

ROWS = 3000
RANDOM = np.random.default_rng(0)
VALUES = {
    "normal": RANDOM.normal(size=ROWS),
    "sorted": np.sort(RANDOM.lognormal(size=ROWS)),
    "tied": RANDOM.integers(-4, 5, ROWS).astype(float),
}
LEVELS = [(0, 1), (0.1, 0.75), (0.01, 0.5)]


def bounds(frame, levels, *keys):
    """The two quantiles: a row for each group, if there are keys, or else for all rows."""
    step = fe.winsorize("x", lower=levels[0], upper=levels[1])
    fitted = (step.over(*keys) if keys else step).fit(
        frame, weight="w", passthrough=cs.exclude("x")
    )
    groups = np.arange(3 if keys else 1).repeat(2)
    ends = pl.DataFrame({"x": np.resize([-1e300, 1e300], len(groups)), "g": groups})
    return fitted.transform(ends)["x"].to_numpy().reshape(-1, 2)


def assert_bounds(frame, levels, reference):
    complete = frame.filter(pl.col("x").is_finite())
    overall = [reference(complete)]
    by_group = [reference(complete.filter(g=g)) for g in range(3)]
    with limited(BATCH_CELLS=2000, HELD_VALUES=256, HELD_VALUES_PER_COLUMN=1):
        for source in (frame, Counted(frame).scan()):
            np.testing.assert_allclose(bounds(source, levels), overall, rtol=1e-15)
            np.testing.assert_allclose(bounds(source, levels, "g"), by_group, rtol=1e-15)


def frame_of(kind, weights):
    x = pl.Series(VALUES[kind]).scatter([5, 6, 7], [None, np.nan, np.inf])
    return pl.DataFrame({"x": x, "w": weights, "g": np.arange(ROWS) % 3})


@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize("levels", LEVELS)
def test_whole_weights_at_any_scale_follow_averaged_inverted_cdf(kind, levels):
    times = np.random.default_rng(1).integers(0, 4, ROWS)
    # Tenths do not add up exactly.
    frame = frame_of(kind, times * 0.1).with_columns(times=times)

    def reference(rows):
        repeated = rows["x"].to_numpy().repeat(rows["times"])
        return np.quantile(repeated, levels, method="averaged_inverted_cdf")

    assert_bounds(frame, levels, reference)


@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize("levels", LEVELS)
def test_fractional_weights_with_a_heavy_tail_equal_numpy(kind, levels):
    frame = frame_of(kind, np.random.default_rng(2).lognormal(0, 2, ROWS))

    def reference(rows):
        x, w = rows["x"].to_numpy(), rows["w"].to_numpy()
        return np.quantile(x, levels, method="inverted_cdf", weights=w)

    assert_bounds(frame, levels, reference)


def test_a_light_group_is_as_exact_as_a_heavy_one():
    frame = pl.DataFrame({"x": np.arange(300.0), "g": np.arange(300) // 100})
    frame = frame.with_columns(w=pl.Series([1e15, 0.1, 1e-15]).gather(frame["g"]))
    expected = [[24.5, 49.5], [124.5, 149.5], [224.5, 249.5]]
    assert bounds(frame, (0.25, 0.5), "g").tolist() == expected


@pytest.mark.parametrize("offset", [0, -400_000, 1e12])
def test_a_tie_is_found_among_many_inexact_weights(offset):
    x = np.random.default_rng(0).permutation(800_000) + float(offset)
    frame = pl.DataFrame({"x": x, "w": 0.1})
    expected = [[offset + 79_999.5, offset + 399_999.5]]
    assert bounds(frame, (0.1, 0.5)).tolist() == expected
    source = Counted(frame)
    with limited(HELD_VALUES=400_000, HELD_VALUES_PER_COLUMN=1):
        assert bounds(source.scan(), (0.1, 0.5)).tolist() == expected
    assert source.scans == 2


def test_a_heavy_row_that_the_sample_misses_costs_few_scans():
    frame = pl.DataFrame({"x": np.arange(500_000.0), "w": 1.0})
    frame[400_001, "w"] = 1e6
    source = Counted(frame)
    with limited(HELD_VALUES=200_000, HELD_VALUES_PER_COLUMN=1):
        assert bounds(source.scan(), (0, 0.5)).tolist() == [[0, 400_001]]
    assert source.scans <= 5


@pytest.mark.parametrize("kind", VALUES)
def test_a_long_column_equals_numpy(kind):
    random = np.random.default_rng(0)
    x = random.choice(VALUES[kind], 200_000) * (1 if kind == "tied" else random.random(200_000))
    w = random.lognormal(0, 2, len(x))
    for levels in LEVELS:
        expected = np.quantile(x, levels, method="inverted_cdf", weights=w)
        assert bounds(pl.DataFrame({"x": x, "w": w}), levels).tolist() == [expected.tolist()]
