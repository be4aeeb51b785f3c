from functools import partial
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.datasets import load_diabetes, load_wine
from sklearn.feature_selection import f_classif, f_regression
from statsmodels.stats.outliers_influence import variance_inflation_factor

import polars_fe as fe
from tests.helpers import Counted, assert_same, limited

U, V = np.array([1, 1, -1, -1]), np.array([1, -1, 1, -1])
DIABETES = pl.from_pandas(load_diabetes(as_frame=True, scaled=False).frame)
FEATURES = DIABETES.drop("target")
HOLED = DIABETES.with_columns(
    DIABETES["bmi"].clone().scatter([1, 200, 300], [None, np.nan, np.inf]),
    DIABETES["s1"].clone().scatter(range(150, 400, 3), None),
    DIABETES["target"].clone().scatter([7, 8], [None, np.nan]),
)
REFERENCES = {"pearson": stats.pearsonr, "spearman": stats.spearmanr, "kendall": stats.kendalltau}


def by_name(table, column="score"):
    return dict(table.select("feature", column).rows())


def statsmodels_vif(df):
    design = np.column_stack([df.to_numpy(), np.ones(len(df))])
    return {name: variance_inflation_factor(design, i) for i, name in enumerate(df.columns)}


@pytest.mark.parametrize("method", REFERENCES)
def test_correlation_matches_scipy_on_complete_pairs(method):
    table = fe.correlation(HOLED, target="target", method=method)
    assert table["score"].abs().is_sorted(descending=True)
    assert table.height == FEATURES.width
    for row in table.iter_rows(named=True):
        pair = HOLED.select(row["feature"], "target").to_numpy()
        pair = pair[np.isfinite(pair).all(1)]
        assert_allclose([row["score"], row["p_value"]], REFERENCES[method](*pair.T), rtol=1e-9)
        assert row["rows"] == len(pair)


def test_f_regression_matches_scikit_learn():
    table = fe.f_regression(DIABETES, target="target")
    expected = f_regression(FEATURES.to_numpy(), DIABETES["target"].to_numpy())
    for column, values in zip(("score", "p_value"), expected, strict=True):
        assert_allclose([by_name(table, column)[n] for n in FEATURES.columns], values, rtol=1e-9)


@pytest.mark.parametrize(
    "score",
    [
        partial(fe.correlation, target="target"),
        partial(fe.correlation, target="target", method="spearman", max_rows=100),
        partial(fe.f_regression, target="target"),
        fe.correlation_matrix,
        fe.vif,
    ],
)
def test_one_streamed_scan_gives_the_same(score, tmp_path):
    HOLED.write_parquet(tmp_path / "data.parquet")
    counted = Counted(HOLED)
    with limited(BATCH_CELLS=400):
        assert_same(score(pl.scan_parquet(tmp_path / "data.parquet")), score(HOLED))
        score(counted.scan())
    assert counted.scans == 1


def test_rank_correlations_report_their_sample():
    table = fe.correlation(DIABETES, target="target", method="kendall", max_rows=50)
    assert set(table["rows"]) == {50}


@pytest.mark.parametrize("method", REFERENCES)
def test_offsets_constants_and_targets(method):
    y = [1, 3, 2, 5, 4, 6]
    df = pl.DataFrame({"x": 1e9 + np.arange(1, 7), "flat": [0.1] * 6, "y": y})
    expected = REFERENCES[method](np.arange(6), y)[0]
    scores = by_name(fe.correlation(df, target="y", method=method))
    assert scores == {"x": pytest.approx(expected, rel=1e-13), "flat": None}
    two = df.with_columns(y=pl.Series(list("qqpqpp")))
    expected = REFERENCES[method](np.arange(6), [1, 1, 0, 1, 0, 0])[0]
    assert fe.correlation(two, target="y", method=method)["score"][0] == pytest.approx(expected)
    with pytest.raises(fe.FeatureError, match=r"anova_f.*3 classes"):
        fe.correlation(df.with_columns(y=pl.Series(list("pqrpqr"))), target="y", method=method)


def test_an_exact_line_has_an_infinite_f():
    x = np.random.default_rng(0).normal(size=50)
    table = fe.f_regression(pl.DataFrame({"x": x, "y": 0.3 * x + 1}), target="y")
    assert table.select("score", "p_value").row(0) == (np.inf, 0)


@pytest.mark.parametrize("df", [DIABETES, HOLED, HOLED.select("bmi"), HOLED.select("s1", "bmi")])
def test_matrix_matches_pandas(df):
    matrix = fe.correlation_matrix(df)
    assert matrix.columns == ["feature", *df.columns] == ["feature", *matrix["feature"]]
    expected = df.to_pandas().replace(np.inf, np.nan).corr()
    assert_allclose(matrix.drop("feature").to_numpy(), expected, atol=1e-13)


def test_matrix_with_missing_pairs_and_constants():
    df = pl.DataFrame({"a": [1, 2, None, 4, 5], "b": [2, 4, 100, 8, 10], "c": 0.1, "s": "text"})
    assert fe.correlation_matrix(df).row(0) == ("a", 1, pytest.approx(1), None)
    with pytest.raises(fe.FeatureError, match="'feature'"):
        fe.correlation_matrix(df.rename({"a": "feature"}))


@pytest.mark.parametrize("order", list(permutations(["u", "v", "sum"])))
def test_drop_correlated_ignores_column_order(order):
    df = pl.DataFrame({"u": U, "v": V, "sum": U + V}).select(order)
    assert sorted(fe.drop_correlated(0.6).fit(df).columns) == ["u", "v"]
    df = df.with_columns(y=pl.col("sum") * 1.0)
    fitted = fe.drop_correlated(0.6).fit(df, target="y")
    assert fitted.columns == ["sum"]
    assert by_name(fitted.scores, "reason")["u"] == "it correlates with 'sum', r = 0.7071"


def test_drop_correlated_keeps_what_separates_classes():
    wine = pl.from_pandas(load_wine(as_frame=True).frame)
    x = wine.drop("target")
    sizes, kept = np.abs(np.corrcoef(x.to_numpy().T)), []
    for i in np.argsort(-f_classif(x.to_numpy(), wine["target"].to_numpy())[0]).tolist():
        if (sizes[i, kept] < 0.6).all():
            kept.append(i)
    assert len(kept) < x.width
    assert fe.drop_correlated(0.6).fit(wine, target="target").columns == x[:, sorted(kept)].columns


def test_copies_go_by_name_and_constants_stay():
    x = FEATURES["bmi"]
    df = pl.DataFrame({"b": x, "a": x * -0.3, "flat": 0.1})
    assert fe.drop_correlated(1).fit(df).columns == ["a", "flat"]


def test_vif_matches_statsmodels():
    assert by_name(fe.vif(FEATURES)) == pytest.approx(statsmodels_vif(FEATURES), rel=1e-9)
    complete = HOLED.filter(pl.all_horizontal(pl.all().is_finite()))
    assert by_name(fe.vif(HOLED)) == pytest.approx(statsmodels_vif(complete), rel=1e-9)
    assert set(fe.vif(HOLED)["rows"]) == {len(complete)}


def test_vif_has_an_intercept_and_survives_singular_input():
    assert fe.vif(pl.DataFrame({"u": U + 100, "v": V + 100}))["score"].to_list() == [1, 1]
    assert set(fe.vif(pl.DataFrame({"u": U, "v": V, "w": U + V}))["score"]) == {np.inf}
    df = FEATURES.with_columns(total=pl.col("s1") + 0.1 * pl.col("bp"), flat=0.1)
    expected = statsmodels_vif(FEATURES) | dict.fromkeys(["s1", "bp", "total"], np.inf)
    factors = by_name(fe.vif(df))
    assert factors.pop("flat") is None
    assert factors == pytest.approx(expected, rel=1e-9)
    wide = pl.DataFrame(np.random.default_rng(0).normal(size=(20, 50)))
    assert set(fe.vif(wide)["score"]) == {np.inf}
    assert fe.vif(wide[fe.drop_high_vif().fit(wide).columns])["score"].max() <= 10


@pytest.mark.parametrize("threshold", [1.3, 5])
def test_drop_high_vif_matches_refitting_each_time(threshold):
    left = FEATURES
    while max((factors := statsmodels_vif(left)).values()) > threshold:
        left = left.drop(max(factors, key=factors.get))
    fitted = fe.drop_high_vif(threshold).fit(FEATURES)
    assert fitted.columns == left.columns
    assert by_name(fitted.scores.filter("kept")) == pytest.approx(factors, rel=1e-9)


def test_a_full_one_hot_set_loses_its_last():
    df = pl.DataFrame({"k": list("abcabcaabb"), "flat": 1})
    assert fe.Pipeline(fe.one_hot("k"), fe.drop_high_vif()).fit(df).columns == ["k_a", "k_b"]


def test_errors():
    with pytest.raises(fe.FeatureError, match=r"impute.*'b'"):
        fe.vif(pl.DataFrame({"a": [None, 1, 2], "b": [1, None, None]}))
    with pytest.raises(fe.FeatureError, match="method"):
        fe.correlation(DIABETES, target="target", method="other")
    for step, value in [(fe.drop_correlated, 0), (fe.drop_correlated, 2), (fe.drop_high_vif, 0.5)]:
        with pytest.raises(fe.FeatureError, match="threshold"):
            step(value)
