import numpy as np
import polars as pl
import pytest
from scipy import special, stats
from sklearn.preprocessing import PowerTransformer, QuantileTransformer

import polars_fe as fe
from tests.helpers import Counted
from tests.numeric import (
    INF,
    NAN,
    applied,
    assert_learns_by_group,
    frame,
    grouped_sample,
    learned,
    undone,
)

RANDOM = np.random.default_rng(0)
POSITIVE = {
    "lognormal": RANDOM.lognormal(size=20_000),
    "gamma": RANDOM.gamma(2, 50, 20_000),
    "left skew": RANDOM.beta(8, 1, 3000),
    "counts": RANDOM.poisson(3, 3000) + 1.0,
    "sorted": np.sort(RANDOM.pareto(1, 20_000)),
}
SIGNED = {
    "mixed": RANDOM.gamma(2, 3, 20_000) - 4,
    "negative": -POSITIVE["gamma"],
    "zero-heavy": RANDOM.poisson(0.3, 3000) * 1.0,
}
SAMPLES = POSITIVE | SIGNED
POWERS = [(fe.box_cox, name) for name in POSITIVE] + [(fe.yeo_johnson, name) for name in SAMPLES]


@pytest.mark.parametrize(("function", "name"), POWERS)
def test_powers_match_scikit_learn(function, name):
    x = SAMPLES[name]
    theirs = PowerTransformer(function.__name__.replace("_", "-")).fit(x[:, None])
    assert learned(function("x"), x, "lambda") == pytest.approx(theirs.lambdas_, abs=1e-6)
    expected = theirs.transform(x[:, None])[:, 0]
    np.testing.assert_allclose(applied(function("x"), x), expected, atol=1e-5)
    np.testing.assert_allclose(undone(function("x"), x), x, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("lmbda", [-1.5, 0, 1e-9, 0.5, 1, 2, 3])
@pytest.mark.parametrize(
    ("function", "reference", "x"),
    [
        (fe.box_cox, special.boxcox, [0.01, 1, 1.000001, 7, 300]),
        (fe.yeo_johnson, stats.yeojohnson, [-30, -1e-12, 0, 1e-12, 7, 300]),
    ],
)
def test_a_given_lambda_is_the_plain_formula(function, reference, x, lmbda):
    expected = reference(np.array(x), lmbda)
    np.testing.assert_allclose(applied(function("x", lmbda), x), expected, rtol=1e-13)
    np.testing.assert_allclose(undone(function("x", lmbda), x), x, rtol=1e-10)
    scaled = applied(function("x", lmbda, standardize=True), x)
    np.testing.assert_allclose(scaled, stats.zscore(expected), atol=1e-9)


def test_an_estimate_can_be_left_unscaled():
    x = POSITIVE["gamma"]
    result = applied(fe.box_cox("x", standardize=False), x)
    np.testing.assert_allclose(result, stats.boxcox(x)[0], atol=1e-5)


@pytest.mark.parametrize("sign", [1, -1])
def test_yeo_johnson_extends_to_the_sign_that_the_fit_never_saw(sign):
    x, new = sign * POSITIVE["gamma"], np.array([-50, -0.5, 0, 0.5, 50, NAN])
    theirs = PowerTransformer().fit(x[:, None]).transform(new[:, None])[:, 0]
    np.testing.assert_allclose(applied(fe.yeo_johnson("x"), x, new), theirs, rtol=1e-5)
    np.testing.assert_allclose(undone(fe.yeo_johnson("x"), x, new), new, atol=1e-9)


@pytest.mark.parametrize("outlier", [1e-3, 1e9])
def test_an_outlier_beside_a_narrow_bulk_costs_a_scan_and_no_digits(outlier):
    bulk = np.random.default_rng(1).normal(2000, 8, 20_000)
    x = np.append(bulk, outlier)
    expected = stats.boxcox_normmax(x, method="mle", ymax=INF)
    assert learned(fe.box_cox("x"), x, "lambda") == pytest.approx(expected, rel=1e-6)
    assert applied(fe.box_cox("x"), x).std(ddof=0) == pytest.approx(1, abs=1e-8)
    for values, scans in ((bulk, 1), (x, 2)):
        source = Counted(frame(values))
        fe.box_cox("x").fit(source.scan())
        assert source.scans == scans


def test_a_large_lambda_does_not_overflow():
    years = [1960, 1995, 2001, 2004, 2006, 2008]
    assert learned(fe.box_cox("x"), years, "lambda") == pytest.approx(140.10, abs=0.005)
    expected = [-1.806, -0.655, 0.002, 0.449, 0.803, 1.209]
    np.testing.assert_allclose(applied(fe.box_cox("x"), years), expected, atol=5e-4)
    np.testing.assert_allclose(undone(fe.box_cox("x"), years), years, rtol=1e-12)
    steep = applied(fe.box_cox("x", 500, standardize=True), [1, 10, 1000])
    np.testing.assert_allclose(steep, stats.zscore([0, 0, 1]))


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (fe.box_cox, [1e-300, 1, 5, 1e300]),
        (fe.box_cox, [1e-20, 2e-20, 7e-20]),
        (fe.box_cox, 1e9 + np.array([1, 2, 3, 9])),
        (fe.yeo_johnson, [-1e300, -1, 5, 1e300]),
        (fe.yeo_johnson, [-1, 0, 5, 1e300]),
        (fe.yeo_johnson, [1e-20, 2e-20, 7e-20]),
        (fe.yeo_johnson, [-1e-20, 2e-20, 7e-20]),
        (fe.yeo_johnson, [-2008, -2006, -2001, -1960]),
        (fe.yeo_johnson, [0] * 999 + [1]),
    ],
)
def test_extreme_columns_come_out_standardized(function, x):
    result = applied(function("x"), np.array(x, float)).to_numpy()
    assert (result.mean(), result.std()) == pytest.approx((0, 1), abs=1e-5)
    assert (np.diff(result) >= 0).all()


@pytest.mark.parametrize(
    ("function", "value"),
    [(fe.box_cox, 7), (fe.box_cox, 3e200), *((fe.yeo_johnson, v) for v in (7, 0, -0.1, 3e200))],
)
def test_a_constant_gives_zeros_and_divides_by_one(function, value):
    assert learned(function("x"), [value] * 4, "lambda") == 1
    result = applied(function("x"), [float(value)] * 4, [value * 1.0, value * 3.0])
    assert result.to_list() == [0, pytest.approx(2 * value)]


def test_missing_and_infinite_values_are_skipped():
    x = [1.0, 2, 9, 30]
    result = applied(fe.yeo_johnson("x"), [*x, NAN, None, INF])
    np.testing.assert_allclose(result[:6], [*applied(fe.yeo_johnson("x"), x), NAN, NAN])


def test_box_cox_refuses_values_that_are_not_positive():
    with pytest.raises(fe.FeatureError, match=r"box_cox, column 'x'.*yeo_johnson.*got 0"):
        fe.box_cox("x").fit(frame([0, 1, 2]))
    with pytest.raises(fe.FeatureError, match=r"box_cox, column 'x'.*yeo_johnson.*got -4"):
        fe.box_cox("x").fit(frame([1, 2, 9])).transform(frame([3, -4]))


@pytest.mark.parametrize("function", [fe.box_cox, fe.yeo_johnson, fe.quantile_transform])
def test_groups(function):
    assert_learns_by_group(function("x"))
    train = pl.concat([grouped_sample(), frame([None, 4.0], g=[7, 8])])
    np.testing.assert_allclose(undone(function("x").over("g"), train), train["x"], rtol=1e-8)
    with pytest.raises(fe.FeatureError, match="no values"):
        function("x").fit(frame([NAN, INF]))


@pytest.mark.parametrize("function", [fe.box_cox, fe.yeo_johnson])
def test_a_lone_group_keeps_its_centre_and_takes_the_overall_curve(function):
    train = pl.concat([grouped_sample(), frame([4.0], g=[8])])
    new = frame([4.0, 9.0], g=[8, 8])
    overall = applied(function("x"), train, new)
    np.testing.assert_allclose(applied(function("x").over("g"), train, new), overall - overall[0])


@pytest.mark.parametrize("output", ["uniform", "normal"])
@pytest.mark.parametrize("name", ["lognormal", "mixed", "counts", "zero-heavy"])
def test_quantile_transform_matches_scikit_learn(name, output):
    x = SAMPLES[name][:3000]
    new = np.concatenate([x, x[:99] + 0.37, [-1e9, 1e9, NAN]])
    theirs = QuantileTransformer(n_quantiles=200, output_distribution=output, subsample=None)
    # From 1.10 on, scikit-learn no longer interpolates its quantiles.
    theirs.fit(x[:, None])
    theirs.quantiles_ = np.percentile(x[:, None], theirs.references_ * 100, axis=0)
    expected = theirs.transform(new[:, None])[:, 0]
    step = fe.quantile_transform("x", output, n_quantiles=200)
    np.testing.assert_allclose(applied(step, x, new), expected, atol=1e-9)
    np.testing.assert_allclose(undone(step, x, new), np.clip(new, x.min(), x.max()), atol=1e-7)


def test_normal_scores_match_scipy_into_the_tails():
    tail = np.geomspace(1e-7, 0.5, 2000)
    levels = np.concatenate([tail, 1 - tail])
    result = applied(fe.quantile_transform("x", "normal"), [0.0, 1.0], levels)
    np.testing.assert_allclose(result, special.ndtri(levels), rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("train", "new", "expected"),
    [
        ([1, 2, 2, 3, 10], [1, 1.5, 2, 3, 6.5, 10], [0, 0.125, 0.375, 0.75, 0.875, 1]),
        ([7, 7], [6, 7, 8], [0, 0, 1]),
        ([1e-20, 3e-20, INF], [-INF, 2e-20, INF], [0, 0.5, 1]),
    ],
)
def test_quantile_transform_of_few_values(train, new, expected):
    result = applied(fe.quantile_transform("x"), np.array(train, float), np.array(new, float))
    assert result.to_list() == pytest.approx(expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda: fe.box_cox("x", NAN),
        lambda: fe.yeo_johnson("x", standardize="no"),
        lambda: fe.quantile_transform("x", "gaussian"),
        lambda: fe.quantile_transform("x", n_quantiles=1),
    ],
)
def test_bad_arguments_raise_at_the_call(call):
    with pytest.raises(fe.FeatureError, match="must"):
        call()
