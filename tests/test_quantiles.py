import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import polars_fe as fe
from polars_fe import limits
from polars_fe.graph import ColumnNode
from polars_fe.scan.in_memory import InMemory
from polars_fe.scan.streamed import Streamed
from polars_fe.stats.quantiles import quantiles
from tests.helpers import Counted, limited

SHAPES = {
    "random": lambda r, n: r.lognormal(size=n),
    "sorted": lambda r, n: np.sort(r.normal(size=n)),
    "falling": lambda r, n: -np.arange(n, dtype=float),
    "drifting": lambda r, n: r.normal(size=n) + np.linspace(0, 50, n),
    "tied": lambda r, n: r.integers(0, 4, n).astype(float),
    "mostly zero": lambda r, n: np.where(r.random(n) < 0.9, 0, r.normal(size=n)),
    "periodic": lambda r, n: (np.arange(n) % 64) + r.random(n) * 1e-3,
    "offset": lambda r, n: 1e9 + r.random(n),
    "holes": lambda r, n: r.choice([np.nan, np.inf, -np.inf, 1, 2.5, -0.0], n) * r.random(n),
}
X, GROUP = ColumnNode("x", pl.Float64(), source=True), ColumnNode("g", pl.UInt32(), source=True)


def reference(values, levels):
    values = values[np.isfinite(values)]
    return np.quantile(values, levels) if len(values) else np.full(len(levels), np.nan)


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    shape=st.sampled_from(sorted(SHAPES)),
    rows=st.sampled_from([1, 2, 7, 100, 1500, 6000]),
    levels=st.lists(st.floats(0, 1), min_size=1, max_size=12),
    groups=st.sampled_from([0, 0, 1, 3, 40]),
    room=st.sampled_from([4, 64, 1000]),
    errors=st.sampled_from([0.0, 4.5]),
    seed=st.integers(0, 1000),
)
def test_quantiles_equal_numpy_under_a_tiny_budget(shape, rows, levels, groups, room, errors, seed):
    random = np.random.default_rng(seed)
    values, group = SHAPES[shape](random, rows), random.integers(0, groups or 1, rows)
    frame = pl.DataFrame({"x": values, "g": group.astype(np.uint32)})
    expected = [reference(values[group == g], levels) for g in range(groups or 1)]
    with limited(HELD_VALUES=room, HELD_VALUES_PER_COLUMN=1, BATCH_CELLS=900) as patch:
        # Brackets with no margin miss, which runs the retries.
        patch.setattr("polars_fe.numerics.ranks.BRACKET_ERRORS", errors)
        for source in (Streamed([frame.lazy()]), InMemory(frame)):
            found = source.learn(quantiles(X, np.array(levels), GROUP if groups else None, groups))
            np.testing.assert_allclose(found.values, expected, rtol=1e-14, atol=1e-12)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("levels", [[0.5], [0, 1], [0.01, 0.99], [0.5, 0.25, 0.75]], ids=str)
def test_long_columns_in_memory_equal_numpy(shape, levels):
    values = SHAPES[shape](np.random.default_rng(0), 600_000)
    found = InMemory(pl.DataFrame({"x": values})).learn(quantiles(X, np.array(levels)))
    np.testing.assert_allclose(found.values[0], reference(values, levels), rtol=1e-14)


@pytest.mark.parametrize("values", [[], [3.0, 5.0]])
def test_long_columns_that_are_nearly_empty(values):
    column = pl.Series(values, dtype=pl.Float64).extend_constant(None, 600_000)
    found = InMemory(pl.DataFrame({"x": column})).learn(quantiles(X, np.array([0.5])))
    np.testing.assert_equal(found.values[0], reference(np.array(values), [0.5]))


@pytest.mark.parametrize("shape", SHAPES)
def test_two_scans_do_beyond_the_budget_and_one_within(shape):
    values = SHAPES[shape](np.random.default_rng(0), 400_000)
    source = Counted(pl.DataFrame({"x": values}))
    within = fe.robust_scale("x").fit(source.scan())
    assert source.scans == 1
    with limited(HELD_VALUES=limits.HELD_VALUES // 200, BATCH_CELLS=30_000):
        beyond = fe.robust_scale("x").fit(source.scan())
    assert source.scans == 3
    assert beyond.params.equals(within.params)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_presample_saves_scans_of_parquet_and_changes_no_result(shape, tmp_path):
    frame = pl.DataFrame({"x": SHAPES[shape](np.random.default_rng(0), 400_000)})
    frame.write_parquet(tmp_path / "t.parquet")
    pipeline = fe.Pipeline(fe.robust_scale("x"), fe.robust_scale("x", quantiles=(0.01, 0.99)))
    with limited(HELD_VALUES=100_000, BATCH_CELLS=30_000):
        fitted = pipeline.fit(pl.scan_parquet(tmp_path / "t.parquet"))
    most_scans = {"sorted": 3, "falling": 3, "drifting": 3, "holes": 2}
    assert len(fitted.state.scans) <= most_scans.get(shape, 1)
    assert fitted.transform(frame).equals(pipeline.fit(frame).transform(frame))


def test_a_bracket_that_misses_in_memory_costs_no_digit(monkeypatch):
    monkeypatch.setattr("polars_fe.numerics.ranks.BRACKET_ERRORS", 0.0)
    values, levels = np.random.default_rng(0).lognormal(size=600_000), np.array([0.5, 0.25, 0.75])
    found = InMemory(pl.DataFrame({"x": values})).learn(quantiles(X, levels))
    np.testing.assert_allclose(found.values[0], np.quantile(values, levels), rtol=1e-14)
