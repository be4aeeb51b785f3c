"""Fractional weights against NumPy and scikit-learn, and what a weight may and may not be."""

from functools import partial

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.metrics import mutual_info_score, r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import polars_fe as fe
from polars_fe.sklearn import Transformer
from tests.catalogue import CANDIDATES, ROWS, SCORES, STEPS, step_of, table
from tests.helpers import Counted, assert_same, limited
from tests.test_weights import REFUSE

W = np.random.default_rng(5).lognormal(-0.5, 1, ROWS)
DF = table().with_columns(n=W, t=pl.col("x") - pl.col("z") + pl.col("v") ** 3)
NAMES = sorted(CANDIDATES)
X, T = DF[NAMES].to_numpy(), DF["t"].to_numpy()
STANDARD = StandardScaler().fit(X, sample_weight=W).transform(X)


@pytest.fixture(params=["memory", "streamed"])
def source(request):
    with limited(BATCH_CELLS=500):
        yield (lambda frame: frame) if request.param == "memory" else lambda f: Counted(f).scan()


def by_name(scores, column="score"):
    return scores.drop_nulls("feature").sort("feature")[column].to_numpy()


@pytest.mark.parametrize("scale", [1, 1 / W.sum(), 1e-30, 1e30])
def test_scalers_and_projections_need_only_relative_weights(source, scale):
    frame = DF.with_columns(n=W * scale)

    def outputs(step, names=NAMES):
        return step.fit(source(frame), weight="n").transform(DF)[names].to_numpy()

    assert_allclose(outputs(fe.standardize(NAMES)), STANDARD, atol=1e-12)
    grouped, rows = outputs(fe.standardize(NAMES).over("group")), (DF["group"] == "p").to_numpy()
    expected = StandardScaler().fit(X[rows], sample_weight=W[rows]).transform(X[rows])
    assert_allclose(grouped[rows], expected, atol=1e-12)
    axis = np.linalg.eigh(np.cov(X.T, aweights=W))[1][:, -1]
    first = (X - np.average(X, 0, W)) @ axis
    assert_allclose(np.abs(outputs(fe.pca(NAMES, 1), "pc1")), np.abs(first), atol=1e-10)
    edges = np.quantile(X, [0.2, 0.4, 0.6, 0.8], 0, method="inverted_cdf", weights=W)
    expected = (edges[:, None] <= X).sum(0)
    assert_allclose(outputs(fe.bin_quantile(NAMES, 5)), expected)


def test_a_long_block_with_gaps_equals_numpy():
    random = np.random.default_rng(0)
    x, w = random.normal(1e6, 1, (3, 150_000)), random.random(150_000)
    x[1, ::9] = np.nan
    frame = pl.DataFrame({"a": x[0], "b": x[1], "c": x[2], "w": w})
    masked = np.ma.masked_invalid(x)
    gaps = masked - np.ma.average(masked, 1, w)[:, None]
    assert_allclose(by_name(fe.variance(frame, weight="w")), np.ma.average(gaps**2, 1, w))
    deviations = by_name(fe.mean_abs_deviation(frame, weight="w"))
    assert_allclose(deviations, np.ma.average(np.abs(gaps), 1, w))
    assert_allclose(by_name(fe.missing_rate(frame, weight="w")), np.average(np.isnan(x), 1, w))


def test_box_cox_maximizes_the_weighted_likelihood(source):
    x = DF["x"].to_numpy()

    def loss(power):
        spread = np.cov(stats.boxcox(x, power), aweights=W, ddof=0)
        return np.log(spread) / 2 - (power - 1) * np.average(np.log(x), weights=W)

    best = optimize.minimize_scalar(loss, (-1, 1)).x
    curved = fe.box_cox("x").fit(source(DF), weight="n").transform(DF)["x"].to_numpy()
    expected = stats.boxcox(x, best)[:, None]
    expected = StandardScaler().fit(expected, sample_weight=W).transform(expected)
    assert_allclose(curved, expected[:, 0], atol=1e-5)


def test_correlations_of_columns_with_gaps_equal_numpy(source):
    def pearson(a, b, w):
        covariance = np.cov(a, b, aweights=w)
        return covariance[0, 1] / np.sqrt(covariance.diagonal().prod())

    def ranks(values):
        return (np.sign(values[:, None] - values) * w).sum(1)

    frame = DF.with_columns(pl.col("holes", "t").round(1))
    x, y, w = frame.drop_nulls("holes")["holes", "t", "n"].to_numpy().T
    a, b = (np.sign(values[:, None] - values) for values in (x, y))
    tau = w @ (a * b) @ w / np.sqrt(w @ a**2 @ w * (w @ b**2 @ w))
    expected = {"pearson": pearson(x, y, w), "spearman": pearson(ranks(x), ranks(y), w)}
    for method, r in {**expected, "kendall": tau}.items():
        found = fe.correlation(source(frame), "holes", target="t", weight="n", method=method)
        assert found["score"].item() == pytest.approx(r)
        assert found["rows"].item() == pytest.approx(w.sum())
    matrix = fe.correlation_matrix(source(frame), ["holes", "t"], weight="n")
    assert matrix["t"][0] == pytest.approx(expected["pearson"])


def test_categories_are_counted_by_weight(source):
    frame = DF.with_columns(pl.col("city").fill_null("none"))
    cells = frame.pivot("y", index="city", values="n", aggregate_function="sum").fill_null(0)
    cells = cells.drop("city").to_numpy()
    options = {"target": "y", "weight": "n"}
    chi2 = fe.chi2(source(frame), "city", **options)["statistic"].item()
    assert chi2 == pytest.approx(stats.chi2_contingency(cells).statistic)
    nats = mutual_info_score(None, None, contingency=(cells * 1e7).round())
    assert fe.mutual_info(source(frame), "city", **options)["raw"].item() == pytest.approx(nats)
    fitted = fe.target_encode("city", smooth=3).fit(source(frame), target="t", weight="n")
    weight, total = (each.sum().over("city") for each in (pl.col("n"), pl.col("n") * pl.col("t")))
    means = frame.select(city=(total + 3 * np.average(T, weights=W)) / (weight + 3))
    assert_same(fitted.transform(frame, training=False)[["city"]], means)
    shares = fe.frequency_encode("city").fit(source(frame), weight="n").transform(frame)
    assert_same(shares[["city"]], frame.select(city=weight / W.sum()))


@pytest.mark.parametrize("score", [fe.mutual_info, fe.information_value])
def test_chance_holds_for_fractional_and_huge_weights(score):
    random = np.random.default_rng(0)
    frame = pl.DataFrame({"id": np.arange(4000).astype(str), "y": random.integers(2, size=4000)})
    frame = frame.with_columns(w=random.uniform(0.2, 1.2, 4000), few=pl.col("id").str.tail(1))
    found = score(frame, "id", target="y", weight="w")
    assert abs(found["score"].item()) < 0.02 * found["raw"].item()
    with limited(DISTINCT_VALUES=8000, BATCH_CELLS=3000):
        assert_same(score(Counted(frame).scan(), "id", target="y", weight="w"), found)
    chances = [
        score(frame.with_columns(w=w), "few", target="y", weight="w")["chance"].item() * w
        for w in (1e3, 1e11)
    ]
    assert chances[1] == pytest.approx(chances[0], rel=1e-3)


def test_models_get_the_weights(source):
    options = {"target": "t", "weight": "n"}
    lasso = Lasso(0.1, tol=1e-12, max_iter=100_000).fit(STANDARD, T, sample_weight=W)
    scores = fe.keep_lasso(0.1, columns=NAMES).fit(source(DF), **options).scores
    assert_allclose(by_name(scores), np.abs(lasso.coef_), atol=1e-8)
    ridge = np.abs(Ridge().fit(STANDARD, T, sample_weight=W).coef_)
    for estimator in (Ridge(), make_pipeline(StandardScaler(), Ridge())):
        found = fe.model_importance(source(DF), NAMES, estimator=estimator, **options)
        assert_allclose(by_name(found), ridge)
    forest = RandomForestRegressor(5, random_state=0)
    found = fe.model_importance(source(DF), NAMES, estimator=forest, **options)
    assert_allclose(by_name(found), forest.fit(STANDARD, T, W).feature_importances_)


@pytest.mark.parametrize("step", [fe.keep_forward, fe.keep_rfe])
def test_wrappers_fit_and_score_each_fold_with_weights(step):
    folds = []
    for held in (DF["fold"].to_numpy() == fold for fold in range(3)):
        model = LinearRegression().fit(X[~held], T[~held], W[~held])
        folds.append(r2_score(T[held], model.predict(X[held]), sample_weight=W[held]))
    step = step(4, estimator=LinearRegression(), cv="fold", columns=NAMES)
    scores = step.fit(DF, target="t", weight="n").scores
    assert scores.filter(size=4)["score"].item() == pytest.approx(np.mean(folds))


def test_what_takes_no_weights_is_refused():
    def unweighted(frame, **options):
        return fe.variance(frame)

    def weighted(frame, weight):
        return fe.variance(frame, weight=weight)

    search = GridSearchCV(Ridge(), {"alpha": [1]}, cv=2)
    assert (
        fe.keep_forward(1, estimator=search, scoring="r2", cv=2, columns="x")
        .fit(DF, target="t", weight="n")
        .columns
    )
    for step, cause in [
        (fe.keep_forward(1, estimator=KNeighborsRegressor(), columns=NAMES), "sample_weight"),
        (fe.keep_forward(1, estimator=search, columns=NAMES), "pass `scoring=`"),
        (fe.keep_best(unweighted, k=1, columns=NAMES), "must take `weight=`"),
    ]:
        with pytest.raises(fe.FeatureError, match=cause):
            step.fit(DF, target="t", weight="n")
    step = fe.keep_best(weighted, k=1, columns=NAMES)
    assert_allclose(
        by_name(step.fit(DF, weight="n").scores), np.cov(X.T, aweights=W, ddof=0).diagonal()
    )
    assert_allclose(by_name(step.fit(DF).scores), X.var(0))
    with pytest.raises(fe.FeatureError, match="`weight` to `fit`"):
        fe.keep_best(partial(fe.variance, weight="n"), k=1)


@pytest.mark.parametrize("name", sorted(set(STEPS) - REFUSE))
def test_fractional_weights_survive_the_saved_file(name, tmp_path):
    fitted = step_of(name).fit(DF, target="y", weight="n")
    fitted.save(tmp_path / "p.json")
    loaded, new = fe.load(tmp_path / "p.json"), table(seed=1, rows=30).with_columns(t=0.0)
    assert "n" not in loaded.columns + loaded.required_columns
    assert_same(loaded.transform(new, training=False), fitted.transform(new, training=False), 0)
    assert repr(loaded) == repr(fitted)


@pytest.mark.parametrize("name", sorted(SCORES.keys() - REFUSE))
def test_weights_that_sum_to_one_give_a_score_or_advice(name):
    def scores(weights):
        return SCORES[name](DF.with_columns(n=weights), CANDIDATES, weight="n")

    if name.split()[0] in (
        "chi2",
        "mutual_info",
        "anova_f",
        "f_regression",
        "fisher_score",
        "information_value",
    ):
        with pytest.raises(fe.FeatureError, match="divide them by their mean"):
            scores(W / W.sum())
        assert not scores(W / W.mean())["score"].has_nulls()
    elif "model" not in name:
        assert_same(scores(W / W.sum())[:, :2], scores(W)[:, :2])


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (-1.0, "negative"),
        (np.inf, "finite"),
        (-np.inf, "negative"),
        (np.nan, "missing"),
        (None, "missing"),
    ],
)
def test_a_bad_weight_raises(source, bad, cause):
    frame = DF.with_columns(DF["n"].clone().scatter(200, bad))
    for step in (fe.min_max("x"), fe.robust_scale("x"), fe.target_encode("city"), fe.pca(NAMES, 1)):
        with pytest.raises(fe.FeatureError, match=f"the weight 'n'.*{cause}"):
            step.fit(source(frame), target="y", weight="n")
    with pytest.raises(fe.FeatureError, match=f"variance: the weight 'n'.*{cause}"):
        fe.variance(source(frame), weight="n")


def test_a_column_that_cannot_be_the_weight_raises(source):
    frame = source(DF.with_columns(none=0))
    for weight, cause in [
        ("nn", "no column 'nn'"),
        ("y", "not be the target"),
        ("city", "must hold numbers"),
        ("none", "no weight is above zero"),
        (W, "be a column's name"),
    ]:
        with pytest.raises(fe.FeatureError, match=cause):
            fe.standardize("x").fit(frame, target="y", weight=weight)


def test_the_weight_is_never_a_feature():
    frame = DF["x", "n"]
    fitted = fe.standardize(cs.numeric()).fit(frame, weight="n")
    assert fitted.columns == ["x"]
    assert fitted.transform(frame)["n"].equals(frame["n"])
    assert fe.variance(frame, weight="n")["feature"].to_list() == ["x"]
    for step in (
        fe.log("n"),
        pl.col("x") * pl.col("n"),
        pl.col("x").alias("n"),
        fe.standardize("x").over("n"),
        fe.drop_constant(columns="n"),
        fe.keep_forward(cv="n"),
    ):
        with pytest.raises(fe.FeatureError, match="never a feature"):
            fe.Pipeline(step).fit(frame, weight="n")


def test_rows_of_weight_zero_are_never_computed_and_blank_lines_are_skipped(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("x,w,y\n1,1,0\nrubbish,0,1\n\n5,3,1\n")
    pipeline = fe.Pipeline(fe.to_number("x"), fe.impute("x", "mean"))
    for frame in (pl.read_csv(path), pl.scan_csv(path)):
        for target in (None, "y"):
            fitted = pipeline.fit(frame, target=target, weight="w")
            assert fitted.transform({"x": None, "y": 0})["x"].item() == 4


def test_continuous_numbers_are_no_categories_whatever_they_weigh():
    for step in (fe.ordinal, fe.frequency_encode, fe.target_encode, fe.one_hot, fe.group_rare):
        with pytest.raises(fe.FeatureError, match="continuous"):
            step("v").fit(DF.with_columns(n=2), target="y", weight="n")


@pytest.mark.parametrize("encode", [fe.target_encode, fe.woe_encode])
def test_out_of_fold_values_carry_no_signal_on_a_noise_target(source, encode):
    random, rows = np.random.default_rng(0), 4000
    y = np.sort(random.integers(2, size=rows))
    # Heavy rows would meet their own copies in other folds, if weights were really repeats.
    w = random.choice([0, 1, 30], rows) * (1 + 3 * y)
    frame = pl.DataFrame({"c": random.integers(1500, size=rows).astype(str), "y": y, "w": w})
    with limited(BATCH_CELLS=5000):
        fitted = encode("c").fit(source(frame), target="y", weight="w")
    values = fitted.transform(frame.drop("w"), training=True)["c"]
    for weights in (None, w):
        assert roc_auc_score(y, values, sample_weight=weights) == pytest.approx(0.5, abs=0.05)
    assert roc_auc_score(y, fitted.transform(frame, training=False)["c"], sample_weight=w) > 0.8
    with pytest.raises(fe.FeatureError, match="fitted order"):
        fitted.transform(frame.reverse(), training=True)


def test_a_scorecard_shows_fractional_counts():
    steps = fe.bin_by_target(["x", "city"]), fe.woe_encode("x")
    bins = fe.Pipeline(*steps).fit(DF, target="y", weight="n").bins
    totals = bins.group_by("feature").agg(pl.sum("count", "positives"))
    assert_allclose(totals["count", "positives"], [[W.sum(), W @ DF["y"].to_numpy()]] * 2)
    with pytest.raises(fe.FeatureError, match="divide them by their mean"):
        steps[0].fit(DF.with_columns(n=W / W.sum()), target="y", weight="n")


@pytest.mark.parametrize(
    "step",
    [
        fe.group_rare("c", min_frequency=0.1),
        fe.group_rare("c", max_categories=4),
        fe.impute("c", "mode"),
        fe.drop_missing(0.5),
        fe.drop_constant(0.1),
    ],
    ids=str,
)
def test_the_rounding_of_weights_breaks_no_tie(step):
    # Each category has a tenth of the weight, in parts of its own.
    parts = np.arange(1, 11)
    frame = pl.DataFrame(
        {"c": np.array(list("abcdefghij")).repeat(parts), "n": 2520 // parts.repeat(parts)}
    )
    frame = frame.with_columns(half=pl.when(pl.col("c") < "f").then(1), text=pl.col("c") + "word")
    new = frame.with_columns(pl.col("c").shift())
    expected = step.fit(frame, weight="n").transform(new)
    for scale in (0.1, 0.7, 1 / 3, 1e-3 / 7):
        fitted = step.fit(frame.with_columns(pl.col("n") * scale), weight="n")
        assert_same(fitted.transform(new), expected)


def test_transformer_takes_sample_weight():
    scaler = Transformer(fe.standardize(cs.numeric()))
    assert_allclose(scaler.fit_transform(X, T, sample_weight=W), STANDARD, atol=1e-12)
    assert_allclose(scaler.transform(X), STANDARD, atol=1e-12)
    assert_allclose(scaler.inverse_transform(STANDARD), X, atol=1e-12)
    model = make_pipeline(scaler, Ridge())
    model.fit(DF[NAMES].to_pandas(), T, transformer__sample_weight=list(W), ridge__sample_weight=W)
    assert_allclose(model[-1].coef_, Ridge().fit(STANDARD, T, sample_weight=W).coef_)
    with pytest.raises(fe.FeatureError, match="one value for each"):
        scaler.fit(X, sample_weight=W[1:])
