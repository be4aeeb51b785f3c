import pickle

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest
from joblib.externals.loky import get_reusable_executor
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, PowerTransformer, StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import estimator_checks

import polars_fe as fe
from polars_fe.sklearn import Transformer

SCALER = Transformer(fe.standardize(cs.numeric()))


@pytest.fixture(scope="module")
def wine():
    return load_wine(return_X_y=True, as_frame=True)


@pytest.fixture
def shops():
    columns = {"price": [1.0, 2.0, 3.0, 6.0], "city": ["a", "b", "a", "c"]}
    return pd.DataFrame(columns, index=[7, 5, 9, 1])


@pytest.mark.parametrize(
    ("estimator", "check"),
    list(estimator_checks.estimator_checks_generator(SCALER)),
    ids=lambda each: getattr(each, "func", type(each)).__name__,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_global_set_output_transform_polars,
    ],
)
def test_checks_of_names_and_output(check):
    check("Transformer", SCALER)


def test_a_parallel_search_equals_scikit_learns_own(wine):
    steps = fe.Pipeline(fe.standardize(cs.numeric()), fe.keep_best(fe.anova_f, k=1))
    ours = Pipeline([("fe", Transformer(steps)), ("model", LogisticRegression())])
    theirs = make_pipeline(StandardScaler(), SelectKBest(), LogisticRegression())
    search = GridSearchCV(ours, {"fe__keep_best__k": np.array([1, 3, 6])}, cv=3, n_jobs=2)
    search.fit(pl.from_pandas(wine[0]), pl.from_pandas(wine[1]))
    get_reusable_executor().shutdown()
    expected = GridSearchCV(theirs, {"selectkbest__k": [1, 3, 6]}, cv=3).fit(*wine)
    scores = [each.cv_results_["mean_test_score"] for each in (search, expected)]
    np.testing.assert_allclose(*scores)
    assert list(search.best_estimator_[0].get_feature_names_out()) == list(
        expected.best_estimator_[:2].get_feature_names_out()
    )


def test_a_search_may_swap_or_skip_a_step(wine):
    ours = make_pipeline(SCALER, LogisticRegression(solver="newton-cholesky"))
    theirs = clone(ours).set_params(transformer=StandardScaler())
    grid = {"transformer__standardize": [fe.min_max(cs.numeric()), "passthrough"]}
    search = GridSearchCV(ours, grid, cv=3, scoring="neg_log_loss").fit(*wine)
    grid = {"transformer": [MinMaxScaler(), "passthrough"]}
    expected = GridSearchCV(theirs, grid, cv=3, scoring="neg_log_loss").fit(*wine)
    np.testing.assert_allclose(*(s.cv_results_["mean_test_score"] for s in (search, expected)))


def test_fit_transform_is_out_of_fold():
    random = np.random.default_rng(0)
    X = pl.DataFrame({"city": random.choice(list("abcdef"), 90), "fold": np.arange(90) % 3})
    y = random.normal(size=90)
    encoder = Transformer(fe.target_encode("city", folds="fold", smooth=2.0), passthrough="fold")
    cities, reference = X[["city"]].to_numpy(), TargetEncoder(smooth=2.0)
    out_of_fold = encoder.fit_transform(X, y)
    for train, test in PredefinedSplit(X["fold"].to_numpy()).split():
        expected = reference.fit(cities[train], y[train]).transform(cities[test])
        np.testing.assert_allclose(out_of_fold[test], expected)
    np.testing.assert_allclose(encoder.transform(X), reference.fit(cities, y).transform(cities))


def test_selection_happens_inside_each_fold():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(60, 300)), np.arange(60) % 2
    selector = Transformer(fe.keep_best(fe.anova_f, k=10))
    inside = cross_val_score(make_pipeline(selector, LogisticRegression()), X, y, cv=3)
    leaky = cross_val_score(LogisticRegression(), selector.fit_transform(X, y), y, cv=3)
    assert inside.mean() < 0.65 < 0.75 < leaky.mean()


def test_options_of_nested_and_repeated_calls():
    steps = fe.Pipeline(
        fe.min_max(fe.winsorize("a")).over("g").alias("b"), pl.col("a") * 2, fe.min_max("a")
    )
    before = repr(steps)
    tuned = Transformer(steps).set_params(winsorize__upper=0.9, min_max_2__feature_range=(0, 2))
    assert [str(step) for step in tuned.pipeline.steps[::2]] == [
        "min_max(winsorize('a', upper=0.9)).over('g').alias('b')",
        "min_max('a', feature_range=(0, 2))",
    ]
    assert clone(tuned).get_params()["winsorize__upper"] == 0.9
    assert repr(steps) == before
    assert repr(clone(tuned).set_params(**tuned.get_params()).pipeline) == repr(tuned.pipeline)


def test_a_skipped_inner_call_hands_on_its_columns():
    for columns, left in [(fe.log("a"), "'a'"), ([fe.log(["a", "b"]), "c"], "['a', 'b', 'c']")]:
        skipped = Transformer(fe.min_max(columns)).set_params(log="passthrough")
        assert str(skipped.pipeline.steps[0]) == f"min_max({left})"


def test_options_that_exclude_each_other_change_together():
    selector = Transformer(fe.keep_best(fe.anova_f, k=2))
    selector.set_params(keep_best__k=None, keep_best__percentile=50)
    assert str(selector.pipeline.steps[0]) == "keep_best(anova_f, percentile=50)"


def test_options_of_a_steps_estimator():
    tree = DecisionTreeClassifier()
    tuned = Transformer(fe.keep_by_model(tree)).set_params(keep_by_model__estimator__max_depth=2)
    assert tuned.get_params()["keep_by_model__estimator__max_depth"] == 2
    assert tree.max_depth is None


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("minmax__feature_range", r"\['min_max'\], got 'minmax'"),
        ("min_max__range", r"got \['range'\]"),
        ("min_max__feature_range", "pair of numbers, got 3"),
    ],
)
def test_bad_parameters(key, message):
    with pytest.raises(fe.FeatureError, match=message):
        Transformer(fe.min_max("x")).set_params(**{key: 3})


def test_frames_keep_their_types_and_index(shops):
    encoder = Transformer(fe.one_hot("city"))
    expected = pd.get_dummies(shops, dtype=np.uint8)
    pd.testing.assert_frame_equal(
        encoder.set_output(transform="pandas").fit_transform(shops), expected
    )
    with config_context(transform_output="polars"):
        assert Transformer(fe.min_max("price")).fit_transform(shops)["city"].to_list() == list(
            "abac"
        )


def test_named_columns_match_by_name_and_arrays_by_position(shops):
    encoder = pickle.loads(pickle.dumps(Transformer(fe.one_hot("city")).fit(shops)))
    for X in (shops[["city", "price"]], shops.to_numpy(), shops.to_numpy().tolist()):
        np.testing.assert_array_equal(encoder.transform(X), pd.get_dummies(shops, dtype=float))


def test_names_pass_through_steps_that_give_arrays(shops):
    imputer = SimpleImputer(strategy="most_frequent")
    chain = make_pipeline(imputer, Transformer(fe.one_hot("x1"))).fit(shops)
    assert list(chain.get_feature_names_out()) == ["price", "city_a", "city_b", "city_c"]
    columns = ColumnTransformer([("fe", Transformer(fe.one_hot("city")), ["city"])]).fit(shops)
    assert list(columns.get_feature_names_out()) == ["fe__city_a", "fe__city_b", "fe__city_c"]


def test_the_target_never_replaces_a_feature():
    X = pl.DataFrame({"y": [1.0, 2.0, 3.0]})
    scaler = Transformer(fe.min_max(cs.numeric()))
    for y in (X["y"] > 1, np.array([[5], [0], [1]]), np.ones((3, 2)), pd.Series(list("aba"))):
        assert scaler.fit_transform(X, y).tolist() == [[0], [0.5], [1]]
    with pytest.raises(fe.FeatureError, match="each of the 3 rows of `X`, got 1"):
        scaler.fit(X, [1])


def test_an_unfitted_transformer_says_so(shops):
    with pytest.raises(NotFittedError):
        SCALER.transform(shops)


def test_rows_of_mixed_cells_keep_their_values():
    rows = [[np.int64(1), "a"], [2.5, np.nan]]
    result = Transformer(fe.ordinal("x1")).fit_transform(rows)
    np.testing.assert_array_equal(result, [[1, 0], [2.5, np.nan]])


def test_a_masked_cell_is_missing():
    X = np.ma.array([[1.0], [99.0], [3.0]], mask=[[0], [1], [0]])
    assert Transformer(fe.impute("x0")).fit_transform(X).tolist() == [[1], [2], [3]]


def test_records_and_single_columns(shops):
    expected = pd.get_dummies(shops["city"], dtype=float)
    encoder = Transformer(fe.one_hot("city"))
    records = shops[["city"]].to_dict("records")
    np.testing.assert_array_equal(encoder.fit_transform(records), expected)
    np.testing.assert_array_equal(encoder.transform(records[1]), expected[1:2])
    by_name = ColumnTransformer([("fe", encoder, "city")])
    np.testing.assert_array_equal(by_name.fit_transform(shops), expected)


def test_the_target_may_come_in_any_container(shops):
    encoder, y = Transformer(fe.target_encode("city")), [1, 0, 1, 0]
    expected = encoder.fit(shops, np.array(y)).transform(shops)
    ordered = pd.Categorical.from_codes(y, ["low", "high"], ordered=True)
    for other in (y, ordered, pd.Series(ordered), pd.Series(y, dtype="category"), pl.Series(y)):
        np.testing.assert_allclose(encoder.fit(shops, other).transform(shops), expected)


@pytest.mark.parametrize("step", [fe.log("price"), pl.col("price") * 2, fe.winsorize("price")])
def test_a_step_on_the_target_is_refused(shops, step):
    with pytest.raises(fe.FeatureError, match=r"'price'.*TransformedTargetRegressor"):
        Transformer(step).fit(shops[["city"]], shops["price"])


@pytest.mark.parametrize("container", ["default", "pandas"])
def test_a_transformed_target_equals_scikit_learns_own(wine, container):
    X, y = wine[0][["alcohol", "ash"]], wine[0]["proline"]

    def predicted(transformer):
        model = TransformedTargetRegressor(LinearRegression(), transformer=transformer)
        return model.fit(X, y).predict(X)

    with config_context(transform_output=container):
        ours = predicted(Transformer(fe.box_cox("x0")))
    np.testing.assert_allclose(ours, predicted(PowerTransformer("box-cox")), rtol=1e-6)


def test_the_inverse_restores_the_inputs(shops):
    encoder = Transformer(fe.Pipeline(fe.one_hot("city"), fe.log("price")))
    restored = encoder.inverse_transform(encoder.fit_transform(shops))
    np.testing.assert_allclose(restored[:, 0].astype(float), shops["price"])
    assert list(restored[:, 1]) == list(shops["city"])
    features = encoder.set_output(transform="pandas").transform(shops)
    pd.testing.assert_frame_equal(encoder.inverse_transform(features.iloc[:, ::-1]), shops)


@pytest.mark.parametrize("step", [pl.col("x0").log(), fe.log(pl.col("x0") + 1), fe.drop("x0")])
def test_an_inverse_that_would_stop_halfway_is_refused(step):
    transformer = Transformer(step)
    features = transformer.fit_transform([[1.0, 2.0], [3.0, 4.0]])
    with pytest.raises(fe.FeatureError, match="column 'x0' can't be restored"):
        transformer.inverse_transform(features)
