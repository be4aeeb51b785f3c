"""Selection with a user's scikit-learn estimator: its folds, its gaps and its importances."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import polars_fe as fe
from tests.test_wrappers import MSE, X, Y, fit, folds, kept, path

WRAPPERS = [
    partial(fe.keep_forward, 1),
    partial(fe.keep_backward, 1),
    partial(fe.keep_exhaustive, 1, 1),
    partial(fe.keep_rfe, 1),
]
BY_IMPORTANCE = [
    partial(fe.keep_rfe, 1),
    partial(fe.keep_by_model, k=1),
    lambda estimator: fe.keep_best(partial(fe.model_importance, estimator=estimator), k=1),
]


def signal_in_c(rows=100):
    random = np.random.default_rng(0)
    df = pl.DataFrame(random.normal(size=(rows, 3)), ["a", "b", "c"])
    return df.with_columns(y=pl.col("c") + 0.2 * pl.Series(random.normal(size=rows)))


def rare_class(positives):
    return signal_in_c().with_columns(y=pl.col("y").rank(descending=True) <= positives)


@pytest.mark.parametrize("model", [LogisticRegression(), Ridge()])
@pytest.mark.parametrize("step", WRAPPERS)
def test_every_fold_gets_its_share_of_a_rare_class(step, model):
    held_out = set()

    def scoring(fitted, x, y):
        held_out.add((len(y), y.sum()))
        return fitted.score(x, y)

    step(estimator=model, scoring=scoring).fit(rare_class(5), target="y")
    assert held_out == {(20, 1)}


@pytest.mark.filterwarnings("ignore:Only one class")
@pytest.mark.parametrize("step", WRAPPERS)
def test_a_fold_with_no_score_raises(step):
    step = partial(step, estimator=LogisticRegression(), scoring="roc_auc")
    with pytest.raises(fe.FeatureError, match="a fold has no score"):
        step().fit(rare_class(4), target="y")
    assert step(cv=4).fit(rare_class(4), target="y").columns == ["c"]


@pytest.mark.parametrize("step", WRAPPERS)
def test_a_fold_that_cannot_be_fitted_raises(step):
    with pytest.raises(fe.FeatureError, match=r"LogisticRegression failed.*class"):
        step(estimator=LogisticRegression()).fit(rare_class(1), target="y")


def test_the_default_score_is_the_estimators_own():
    x, model = (X[:, :3] - X[:, :3].mean(0)) / X[:, :3].std(0), PoissonRegressor()
    fitted = fit(fe.keep_forward(1, estimator=model, cv="fold"), x)
    expected = cross_val_score(model, x[:, kept(fitted)], Y, cv=folds(Y)).mean()
    assert path(fitted)[1] == pytest.approx(expected)


@pytest.mark.parametrize("step", WRAPPERS)
def test_an_error_in_tiny_units_still_decides(step):
    df = signal_in_c().with_columns(pl.col("y") * 1e-9)
    assert step(estimator=Ridge(), scoring=MSE).fit(df, target="y").columns == ["c"]


@pytest.mark.parametrize(
    ("df", "model"), [(signal_in_c(), Ridge()), (rare_class(30), LogisticRegression())]
)
@pytest.mark.parametrize("step", WRAPPERS)
def test_sorted_and_periodic_rows_change_nothing(step, df, model):
    step, ordered = step(estimator=model), df.sort("y")
    for rows in ordered, ordered[np.arange(100).reshape(5, 20).T.ravel()]:
        assert_frame_equal(step.fit(rows, target="y").scores, step.fit(df, target="y").scores)


@pytest.mark.parametrize("step", [WRAPPERS[1], WRAPPERS[3]])
def test_workers_change_nothing(step):
    one, two = (step(estimator=Ridge(), n_jobs=n).fit(signal_in_c(), target="y") for n in (1, 2))
    assert_frame_equal(one.scores, two.scores)


@pytest.mark.parametrize("step", [*WRAPPERS, *BY_IMPORTANCE[1:]])
def test_gaps_reach_an_estimator_that_takes_them(step):
    df = signal_in_c().with_columns(pl.when(pl.row_index() % 9 > 0).then("c"))
    for model in DecisionTreeRegressor(max_depth=3), make_pipeline(SimpleImputer(), Ridge()):
        assert step(estimator=model).fit(df, target="y").columns == ["c"]
    with pytest.raises(fe.FeatureError, match=r"'c'.*`impute`"):
        step(estimator=Ridge()).fit(df, target="y")


def last_first():
    return make_column_transformer((StandardScaler(), [-1]), remainder="passthrough")


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(last_first(), Ridge()),
        make_pipeline(last_first(), "passthrough", make_pipeline(last_first(), Ridge())),
        make_pipeline(SelectKBest(f_regression, k=1), Ridge()),
    ],
)
@pytest.mark.parametrize("step", BY_IMPORTANCE)
def test_importances_follow_their_columns_through_a_pipeline(step, model):
    assert step(estimator=model).fit(signal_in_c(), target="y").columns == ["c"]


@pytest.mark.parametrize("mixer", [PCA(), FunctionTransformer(np.fliplr)])
@pytest.mark.parametrize("step", BY_IMPORTANCE)
def test_importances_that_cannot_be_traced_are_refused(step, mixer):
    with pytest.raises(fe.FeatureError, match=f"traced back through {type(mixer).__name__}"):
        step(estimator=make_pipeline(mixer, Ridge())).fit(signal_in_c(), target="y")


@pytest.mark.parametrize("step", [fe.keep_lasso, partial(fe.keep_forward, estimator=Ridge())])
def test_text_has_no_order_in_time(step):
    months = ["Jan", "Feb", "Mar", "Apr"]
    df, step = (
        signal_in_c().with_columns(month=pl.Series(months * 25)),
        step(cv="month", ordered=True),
    )
    with pytest.raises(fe.FeatureError, match=r"'month'.*`Enum`"):
        step.fit(df, target="y")
    assert "c" in step.fit(df.cast({"month": pl.Enum(months)}), target="y").columns


@pytest.mark.parametrize(
    ("call", "option"),
    [
        (partial(fe.keep_forward, n_jobs=2), "n_jobs"),
        (partial(fe.keep_rfe, max_rows=50), "max_rows"),
        (partial(fe.keep_exhaustive, seed=1), "seed"),
        (partial(fe.keep_lasso, 0.1, cv=3), "cv"),
        (partial(fe.keep_lasso, 0.1, cv="month", ordered=True), "cv"),
        (partial(fe.keep_best, fe.correlation, threshold=-0.5), "threshold"),
    ],
)
def test_an_option_that_a_step_would_ignore_is_refused(call, option):
    with pytest.raises(fe.FeatureError, match=f"`{option}` must"):
        call()
