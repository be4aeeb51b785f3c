"""Permutation importance, on held-out folds."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import polars_fe as fe

ROWS = 1500
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(ROWS, 3))
Y = X @ [2, 1, 0] + RANDOM.normal(size=ROWS) / 10
FRAME = pl.DataFrame(X, ["a", "b", "noise"]).with_columns(y=Y, fold=np.arange(ROWS) % 3)
permuted = partial(fe.model_importance, method="permutation")
MSE = {"estimator": LinearRegression(), "scoring": "neg_mean_squared_error"}


@pytest.mark.parametrize("ordered", [False, True])
def test_it_is_scikit_learns_on_each_held_out_fold(ordered):
    fold, expected = FRAME["fold"].to_numpy(), []
    for held in range(ordered, 3):
        train, test = fold < held if ordered else fold != held, fold == held
        model = LinearRegression().fit(X[train], Y[train])
        found = permutation_importance(model, X[test], Y[test], n_repeats=30, random_state=0)
        expected.append(found.importances_mean)
    options = {"estimator": LinearRegression(), "cv": "fold", "ordered": ordered, "repeats": 30}
    result = permuted(FRAME, target="y", **options)
    assert result["feature"].to_list() == ["a", "b", "noise"]
    # The shuffles differ: this is four standard errors.
    assert_allclose(result["score"], np.mean(expected, 0), rtol=0.03, atol=1e-4)
    assert (result["std"][:2] < result["score"][:2] / 5).all()


def test_a_tree_that_learned_noise_by_heart_gives_it_no_importance():
    frame = FRAME.select("a", "noise", y=np.where(RANDOM.random(ROWS) < 0.5, "yes", "no"))
    options = {"target": "y", "estimator": DecisionTreeClassifier()}
    assert fe.model_importance(frame, **options)["score"].min() > 0.4
    assert permuted(frame, **options)["score"].abs().max() < 0.04


def test_the_order_of_rows_and_columns_changes_nothing_and_the_seed_does():
    frame = FRAME.drop("fold")
    expected = permuted(frame, target="y", **MSE)
    moved = frame.sample(fraction=1, shuffle=True, seed=1).select(frame.columns[::-1])
    assert_frame_equal(permuted(moved.lazy(), target="y", **MSE), expected)
    assert permuted(frame, target="y", seed=1, **MSE)["score"][0] != expected["score"][0]


def test_weights_count_like_repeated_rows():
    # Shuffling `a` costs twice its variance, times its squared coefficient.
    frame = FRAME.drop("fold").with_columns(w=pl.when(pl.col("a").abs() > 1).then(6).otherwise(1))
    repeated = frame["a"].repeat_by(frame["w"]).explode(empty_as_null=False)
    result = permuted(frame, target="y", weight="w", repeats=20, **MSE)
    assert result["score"][0] == pytest.approx(8 * repeated.var(), rel=0.05)


def test_it_selects_with_any_estimator_and_a_column_of_folds():
    frame = FRAME.head(300).with_columns(y=pl.col("y") > 0)
    score = partial(permuted, estimator=KNeighborsClassifier(), cv="fold", repeats=2)
    assert fe.keep_best(score, k=2).fit(frame, target="y").columns == ["a", "b", "fold"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "shap"}, "`method`"),
        ({"repeats": 0}, "`repeats`"),
        ({"cv": "absent"}, "absent"),
        ({"cv": "y"}, "can't be the target"),
        ({"ordered": True}, "`cv`"),
        ({"method": "fitted", "cv": 3}, "`cv` must be left out"),
        ({"method": "fitted", "scoring": "r2"}, "`scoring` must be left out"),
    ],
)
def test_bad_and_unused_options_are_refused(options, message):
    with pytest.raises(fe.FeatureError, match=message):
        permuted(FRAME, target="y", estimator=LinearRegression(), **options)
