"""Paths that only long frames take: threads, chunks, and the long forms of formulas."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.feature_selection import mutual_info_classif

import polars_fe as fe
from polars_fe.graph.lowering import LONG_ROWS
from polars_fe.scan.threads import in_parallel
from tests.catalogue import ROWS, TRANSFORMS, step_of, table
from tests.helpers import assert_same, limited

LONG = 620_000
NORMAL = np.random.default_rng(0).normal(size=LONG)
PLACE = np.arange(LONG)
COLUMNS = {
    "near zero": NORMAL,
    "offset": 1e9 + NORMAL,
    "near zero only where sampled": np.where(PLACE % 997 == 0, NORMAL * 1e9, 1e9 + NORMAL),
    "a far start": np.where(PLACE < 3, 0, 1e9 + NORMAL),
    "drifting": NORMAL + PLACE,
    "NaN first": np.where(PLACE < 400_000, np.nan, NORMAL),
    "infinite last": np.where(PLACE > 600_000, -np.inf, NORMAL),
    "tiny": NORMAL * 1e-200,
    "constant": np.full(LONG, 0.1),
}
LAYOUTS = {
    "whole": lambda frame: frame,
    "chunks": lambda frame: pl.concat(frame.iter_slices(50_000), rechunk=False),
    "crumbs": lambda frame: pl.concat(frame.iter_slices(5_000), rechunk=False),
    "nulls": lambda frame: frame.fill_nan(None),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", COLUMNS)
def test_moments_equal_two_passes_in_extended_precision(name, layout):
    values = COLUMNS[name][np.isfinite(COLUMNS[name])].astype(np.longdouble)
    frame = LAYOUTS[layout](pl.DataFrame({"x": COLUMNS[name]}))
    mean, scale = fe.standardize("x").fit(frame).params["value"]
    std = float((values - values[0]).std())
    assert mean == pytest.approx(float(values.mean()), rel=1e-15, abs=1e-12 * std)
    assert scale == pytest.approx(std or 1, rel=1e-11, abs=0)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", COLUMNS)
def test_inline_quantiles_equal_numpy_in_both_engines(name, layout):
    x = COLUMNS[name]
    low, median, high = np.quantile(x[np.isfinite(x)], [0.25, 0.5, 0.75])
    edges = np.quantile(x[np.isfinite(x)], [0.2, 0.4, 0.6, 0.8]) if low < high else []
    codes = np.where(np.isnan(x), np.nan, np.digitize(x, edges))
    frame = LAYOUTS[layout](pl.DataFrame({"x": x}))
    steps = fe.robust_scale("x"), fe.bin_quantile("x", 5).alias("bin")
    for result in (frame.select(steps), frame.lazy().select(steps).collect()):
        np.testing.assert_allclose(result["x"], (x - median) / (high - low or 1), 1e-12)
        np.testing.assert_array_equal(result["bin"].cast(pl.Float64), codes)


def repeated(frame):
    return frame[np.arange(LONG_ROWS + 1) % len(frame)]


@pytest.mark.parametrize("name", [name for name in TRANSFORMS if TRANSFORMS[name][1] in "x holes"])
@pytest.mark.parametrize("grouped", [False, True])
def test_a_row_gives_the_same_among_many(name, grouped):
    train = table().select("x", "z", "holes", "group", "y")
    step = step_of(name)
    fitted = (step.over("group") if grouped and name not in ("pca", "lda") else step).fit(train)
    odd = [np.nan, np.inf, None] if name != "box_cox" else [np.nan, None, None]
    learned = fitted.params.filter(pl.col("value") > 0)["value"].head(ROWS // 2).to_list()
    cells = pl.Series([*odd, *learned], dtype=pl.Float64)
    new = train.with_columns(train[c].scatter(range(len(cells)), cells) for c in ("x", "holes"))
    assert_same(fitted.transform(repeated(new)), repeated(fitted.transform(new)), 1e-12)


@pytest.mark.parametrize("right_closed", [False, True])
def test_values_on_edges_go_where_numpy_puts_them(right_closed):
    x, edges = np.round(NORMAL, 1), [-1.0, 0.0, 0.3]
    step = fe.bin_edges("x", edges, right_closed=right_closed)
    frame = pl.DataFrame({"x": x})
    expected = np.digitize(x, edges, right=right_closed)
    np.testing.assert_array_equal(step.fit(frame).transform(frame)["x"], expected)


@pytest.mark.parametrize("offset", [0, 3, 1e9])
def test_projections_equal_scikit_learn_at_any_offset(offset):
    random = np.random.default_rng(1)
    x = random.normal(size=(LONG, 40)) * np.linspace(1, 9, 40) + offset
    frame = pl.DataFrame(x)
    fitted = fe.pca(pl.all(), 5).fit(frame)
    expected = PCA(5, svd_solver="covariance_eigh").fit_transform(x - offset)
    # The mean itself is rounded to a float.
    np.testing.assert_allclose(fitted.transform(frame), expected, 0, 1e-9 + offset * 1e-15)


def test_pearson_uses_the_rows_that_each_column_shares_with_the_target():
    random = np.random.default_rng(2)
    x = random.normal(size=(LONG, 9)) + np.outer(NORMAL, np.linspace(0, 1, 9))
    x[random.random(LONG) < 0.1, 8], x[500_000:, 2] = np.nan, np.inf
    y = np.where(PLACE == 17, np.nan, NORMAL)
    scores = fe.correlation(pl.DataFrame(x).with_columns(y=y), target="y").sort("feature")
    for column, (r, rows) in zip(x.T, scores["score", "rows"].rows(), strict=True):
        both = np.isfinite(column + y)
        assert rows == both.sum()
        assert r == pytest.approx(stats.pearsonr(column[both], y[both])[0], abs=1e-12)


def test_an_error_on_any_thread_reaches_the_caller():
    assert in_parallel(str, range(50)) == [str(i) for i in range(50)]
    for bad in (0, 1, 49):
        with pytest.raises(ZeroDivisionError):
            in_parallel(lambda i, bad=bad: np.sort(NORMAL[:9999])[1 // (i - bad)], range(50))


@pytest.mark.parametrize("name", ["*", "^x.$", ""])
def test_a_name_is_never_a_pattern(name, tmp_path):
    plain = pl.DataFrame({"x": COLUMNS["infinite last"]}).with_columns(y=PLACE % 2)
    plain = plain.with_columns(plain["x"].scatter(5, None))
    frame = plain.rename({"x": name})
    for make in (fe.robust_scale, fe.bin_quantile, fe.standardize):
        result = make(name).fit(frame).transform(frame)
        assert result.rename({name: "x"}).equals(make("x").fit(plain).transform(plain))
    frame.write_parquet(tmp_path / "x.parquet")
    with limited(HELD_VALUES=10_000, BATCH_CELLS=100_000):
        streamed = fe.robust_scale(name).fit(pl.scan_parquet(tmp_path / "x.parquet"))
    assert streamed.params["value"].equals(fe.robust_scale("x").fit(plain).params["value"])
    for score in (fe.correlation, fe.anova_f, fe.mutual_info):
        assert score(frame, target="y")["score"].equals(score(plain, target="y")["score"])


def test_neighbours_of_many_rows_equal_scikit_learn():
    x, y = NORMAL[:50_000], (NORMAL[:50_000] + NORMAL[50_000:100_000] > 0.5).astype(int)
    score = fe.mutual_info(pl.DataFrame({"x": x, "y": y}), target="y", method="knn")["score"]
    np.testing.assert_allclose(score, mutual_info_classif(x[:, None], y, random_state=0), 0, 1e-5)
