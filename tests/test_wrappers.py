import functools
import itertools
import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.datasets import load_diabetes, load_wine
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor, RandomForestClassifier
from sklearn.feature_selection import RFE, RFECV, SelectFromModel, SequentialFeatureSelector
from sklearn.linear_model import (
    ElasticNet,
    ElasticNetCV,
    Lasso,
    LinearRegression,
    LogisticRegression,
    Ridge,
)
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_info

import polars_fe as fe
from polars_fe import limits
from tests.helpers import Counted

MSE = "neg_mean_squared_error"
X, Y = load_diabetes(return_X_y=True, scaled=False)
WINE, GRAPE = load_wine(return_X_y=True)
STEPS = [
    lambda **o: fe.keep_forward(3, **o),
    lambda **o: fe.keep_forward(floating=True, **o),
    lambda **o: fe.keep_backward(3, **o),
    lambda **o: fe.keep_backward(floating=True, **o),
    lambda **o: fe.keep_exhaustive(1, 3, **o),
    lambda **o: fe.keep_rfe(**o),
    lambda **o: fe.keep_lasso(**o),
    lambda **o: fe.keep_lasso(l1_ratio=0.5, **o),
]


def table(x, y):
    features = pl.DataFrame({f"x{i:02}": column for i, column in enumerate(x.T)})
    return features.with_columns(y=pl.Series(y), fold=np.arange(len(y)) % 3)


def folds(y):
    return PredefinedSplit(np.arange(len(y)) % 3)


def fit(step, x=X, y=Y):
    return step.fit(table(x, y), target="y", passthrough="fold")


def kept(fitted):
    return [int(name[1:]) for name in fitted.columns]


def path(fitted):
    return dict(fitted.scores.drop_nulls("size").select("size", "score").iter_rows())


def weights(fitted):
    return fitted.scores.drop_nulls("feature").sort("feature")["score"].to_numpy()


def r2(x, y, cv=None):
    scores = cross_val_score(LinearRegression(), x, y, cv=cv or folds(y), scoring=MSE)
    return 1 + scores.mean() / y.var(axis=0).mean()


def tangled(seed, rows=60, width=8):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, width))
    x += 0.3 * rng.normal(size=x.shape)
    return x, x @ rng.normal(size=width) + rng.normal(size=rows)


def singular():
    """Two full one-hot sets, a copy, a sum and a constant."""
    x, y = tangled(0, 90, 3)
    a, b = np.random.default_rng(1).integers(3, size=(2, 90))
    parts = [x, np.eye(3)[a], np.eye(3)[b], 2 * x[:, 0] + 1, x[:, 1] + x[:, 2], np.full(90, 0.1)]
    return np.column_stack(parts), y + 2 * a - b**2


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_sequential_matches_sklearn(direction):
    fitted = fit(getattr(fe, f"keep_{direction}")(4, cv="fold"))
    peer = SequentialFeatureSelector(
        LinearRegression(), n_features_to_select=4, direction=direction, cv=folds(Y), scoring=MSE
    )
    assert kept(fitted) == peer.fit(X, Y).get_support(indices=True).tolist()
    assert path(fitted)[4] == pytest.approx(r2(X[:, kept(fitted)], Y), abs=1e-12)


def floating_search(x, y, k, forward):
    """The floating search by its definition, with a refit for every subset."""
    everything = frozenset(range(x.shape[1]))
    score = functools.cache(lambda subset: r2(x[:, sorted(subset)], y))
    now, best = (frozenset(), {}) if forward else (everything, {len(everything): everything})
    while len(now) != k:
        ahead = everything - now if forward else now
        moved = max(ahead, key=lambda i: score(now ^ {i}))
        now ^= {moved}
        best[len(now)] = max(best.get(len(now), now), now, key=score)
        while len(behind := now if forward else everything - now) > 2:
            undone = max((now ^ {i} for i in behind - {moved}), key=score)
            if score(undone) <= max(score(now), score(best[len(undone)])):
                break
            now = best[len(undone)] = undone
    return sorted(best[k]), {size: score(subset) for size, subset in best.items()}


@pytest.mark.parametrize("estimator", [None, LinearRegression()])
@pytest.mark.parametrize("forward", [True, False])
def test_floating_follows_its_definition(forward, estimator):
    step, k = (fe.keep_forward, 6) if forward else (fe.keep_backward, 2)
    data = next(
        data
        for data in map(tangled, range(50))
        if path(fit(step(k, cv="fold", floating=True), *data))
        != pytest.approx(path(fit(step(k, cv="fold"), *data)))
    )
    x, y = data
    columns, scores = floating_search(x, y, k, forward)
    options = {"estimator": estimator, "scoring": MSE if estimator else None}
    fitted = fit(step(k, cv="fold", floating=True, **options), x, y)
    assert kept(fitted) == columns
    found = {size: 1 + s / y.var() if estimator else s for size, s in path(fitted).items()}
    assert found == pytest.approx(scores, abs=1e-10)


def test_size_is_cross_validated():
    fitted = fit(fe.keep_forward(cv="fold"))
    scores = path(fitted)
    assert list(scores) == list(range(1, 11))
    assert len(fitted.columns) == max(scores, key=scores.get) < 10
    assert fitted.required_columns == fitted.columns


@pytest.mark.parametrize("estimator", [None, LinearRegression()])
def test_exhaustive_matches_brute_force(estimator):
    x, y = tangled(3, width=5)
    subsets = [list(s) for size in (2, 3, 4) for s in itertools.combinations(range(5), size)]
    scoring = MSE if estimator else None
    fitted = fit(fe.keep_exhaustive(2, 4, cv="fold", estimator=estimator, scoring=scoring), x, y)
    assert kept(fitted) == max(subsets, key=lambda subset: r2(x[:, subset], y))
    assert list(path(fitted)) == [2, 3, 4]


def test_exhaustive_refuses_with_the_count():
    with pytest.raises(fe.LimitError, match="1,073,741,823 subsets"):
        fit(fe.keep_exhaustive(), *tangled(0, width=30))


@pytest.mark.parametrize("step", STEPS[:5])
def test_classes_are_fitted_as_indicators(step):
    fitted = fit(step(cv="fold"), WINE, GRAPE)
    expected = r2(WINE[:, kept(fitted)], np.eye(3)[GRAPE])
    assert path(fitted)[len(fitted.columns)] == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("estimator", [None, LinearRegression()])
def test_rfe_matches_sklearn(estimator):
    options = {"estimator": estimator, "scoring": MSE if estimator else None, "cv": "fold"}
    peer = RFECV(LinearRegression(), cv=folds(Y), scoring=MSE).fit(scale(X), Y)
    fitted = fit(fe.keep_rfe(**options))
    assert kept(fitted) == peer.get_support(indices=True).tolist()
    errors = peer.cv_results_["mean_test_score"]
    assert list(path(fitted).values()) == pytest.approx(
        errors if estimator else 1 + errors / Y.var()
    )
    three = RFE(LinearRegression(), n_features_to_select=3).fit(scale(X), Y)
    assert kept(fit(fe.keep_rfe(3, **options))) == three.get_support(indices=True).tolist()


@pytest.mark.parametrize("names", [["u", "v"], ["v", "u"]])
@pytest.mark.parametrize("estimator", [None, Ridge()])
def test_rfe_ignores_units(names, estimator):
    u, v = np.array([1, 1, -1, -1]), np.array([1, -1, 1, -1])
    df = pl.DataFrame({"u": 100 * u, "v": v, "y": 10.0 * u + v}).select(*names, "y")
    step = fe.keep_rfe(1, estimator=estimator, scoring=MSE if estimator else None)
    assert step.fit(df, target="y").columns == ["u"]


@pytest.mark.parametrize("estimator", [None, LinearRegression()])
def test_ordered_folds_learn_from_the_past(estimator):
    fold = np.arange(len(Y)) % 3
    cv = [(np.flatnonzero(fold < f), np.flatnonzero(fold == f)) for f in (1, 2)]
    scoring = MSE if estimator else None
    fitted = fit(fe.keep_forward(2, cv="fold", ordered=True, estimator=estimator, scoring=scoring))
    score = 1 + path(fitted)[2] / Y.var() if estimator else path(fitted)[2]
    assert score == pytest.approx(r2(X[:, kept(fitted)], Y, cv))


def test_forward_with_a_classifier_matches_sklearn():
    x, model = scale(WINE[:, :5]), LogisticRegression()
    grapes = np.array(["barolo", "grignolino", "barbera"])[GRAPE]
    step = fe.keep_forward(2, estimator=model, cv="fold", scoring="neg_log_loss")
    peer = SequentialFeatureSelector(
        model, n_features_to_select=2, cv=folds(GRAPE), scoring="neg_log_loss"
    )
    assert kept(fit(step, x, grapes)) == peer.fit(x, grapes).get_support(indices=True).tolist()
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_lasso_matches_sklearn(l1_ratio):
    exact = {"l1_ratio": l1_ratio, "tol": 1e-13, "max_iter": 100_000}
    peer = ElasticNet(alpha=2.0, **exact).fit(scale(X), Y)
    assert weights(fit(fe.keep_lasso(2.0, l1_ratio=l1_ratio))) == pytest.approx(abs(peer.coef_))
    peer = ElasticNetCV(cv=folds(Y), **exact).fit(scale(X), Y)
    fitted = fit(fe.keep_lasso(l1_ratio=l1_ratio, cv="fold"))
    assert weights(fitted) == pytest.approx(abs(peer.coef_))
    assert kept(fitted) == np.flatnonzero(peer.coef_).tolist()
    assert f"alpha={peer.alpha_:.6g}" in fitted.scores["reason"][0]
    assert max(path(fitted).values()) == pytest.approx(1 - peer.mse_path_.mean(1).min() / Y.var())


@pytest.mark.parametrize("classes", [2, 3])
def test_lasso_on_classes(classes):
    y = GRAPE % classes
    peer = Lasso(0.05, tol=1e-13).fit(scale(WINE), y if classes == 2 else np.eye(3)[y])
    expected = abs(np.atleast_2d(peer.coef_)).sum(axis=0)
    assert weights(fit(fe.keep_lasso(0.05), WINE, y)) == pytest.approx(expected)


def test_lasso_with_more_columns_than_rows():
    x, y = tangled(0, rows=15, width=40)
    peer = Lasso(0.05, tol=1e-13, max_iter=1_000_000).fit(scale(x), y)
    assert weights(fit(fe.keep_lasso(0.05), x, y)) == pytest.approx(abs(peer.coef_))


@pytest.mark.parametrize("step", STEPS[:5])
def test_singular_scores_are_those_of_a_refit(step):
    x, y = singular()
    fitted = fit(step(cv="fold"), x, y)
    assert path(fitted)[len(fitted.columns)] == pytest.approx(r2(x[:, kept(fitted)], y), abs=1e-10)
    assert np.linalg.matrix_rank(scale(x)[:, kept(fitted)]) == len(fitted.columns)


def test_singular_rfe_uses_the_smallest_solution():
    x, y = singular()
    x = np.delete(x, 9, axis=1)
    for k in (4, 8):
        peer = RFE(LinearRegression(), n_features_to_select=k).fit(scale(x), y)
        assert kept(fit(fe.keep_rfe(k), x, y)) == peer.get_support(indices=True).tolist()


def test_backward_recovers_its_digits_after_near_collinearity():
    x, y = tangled(1)
    x[:, 7] = x[:, 0] + 1e-4 * np.random.default_rng(0).normal(size=len(y))
    fitted = fit(fe.keep_backward(2, cv="fold"), x, y)
    assert path(fitted)[2] == pytest.approx(r2(x[:, kept(fitted)], y), abs=1e-12)


@pytest.mark.parametrize("data", [singular(), tangled(0, rows=12, width=20)])
@pytest.mark.parametrize("step", STEPS)
def test_column_order_and_batches_change_nothing(step, data, tmp_path, monkeypatch):
    df = table(*data).drop("fold")
    expected = step().fit(df, target="y").scores
    df.select(df.columns[::-1]).write_parquet(tmp_path / "t.parquet", row_group_size=20)
    monkeypatch.setattr(limits, "BATCH_CELLS", 170)
    streamed = step().fit(pl.scan_parquet(tmp_path / "t.parquet"), target="y")
    assert_frame_equal(streamed.scores, expected)


@pytest.mark.parametrize("step", STEPS)
def test_offsets_and_units_change_nothing(step):
    x = np.round(X * 16) / 16
    moved = np.column_stack([x[:, :4] + 1e9, x[:, 4:7] * 1e-20, x[:, 7:] * 1e100])
    assert path(fit(step(), moved, Y + 1e9)) == pytest.approx(path(fit(step(), x)), abs=1e-9)


@pytest.mark.parametrize(
    "step",
    [
        fe.keep_forward(1),
        fe.keep_backward(1),
        fe.keep_exhaustive(),
        fe.keep_rfe(1),
        fe.keep_rfe(1, estimator=Ridge()),
        fe.keep_lasso(),
        fe.keep_by_model(Ridge(), k=1),
    ],
)
def test_ties_go_by_name(step):
    df = pl.DataFrame({"c": X[:, 2], "a": X[:, 2], "b": X[:, 2], "text": "t", "y": Y})
    assert pickle.loads(pickle.dumps(step)).fit(df, target="y").columns == ["a", "text"]
    assert step.fit(df.drop("a", "b"), target="y").columns == ["c", "text"]


@pytest.mark.parametrize("gap", [None, np.nan, np.inf])
@pytest.mark.parametrize(
    "step", [fe.keep_forward(), fe.keep_lasso(1), fe.keep_rfe(estimator=Ridge())]
)
def test_missing_values(step, gap):
    df = table(X[:, :3], Y).drop("fold")
    last = pl.int_range(pl.len()) == len(Y) - 1
    holed = df.with_columns(pl.when(~last).then("x01").otherwise(gap))
    with pytest.raises(fe.FeatureError, match=r"'x01'.*`impute`"):
        step.fit(holed, target="y")
    unlabelled = holed.with_columns(pl.when(~last).then("y").otherwise(gap))
    assert_frame_equal(
        step.fit(unlabelled, target="y").scores, step.fit(df[:-1], target="y").scores
    )


@pytest.mark.parametrize(
    ("model", "x", "y"),
    [
        (RandomForestClassifier(5, random_state=1), WINE, GRAPE),
        (ExtraTreesRegressor(5, random_state=1), X, Y),
        (GradientBoostingRegressor(n_estimators=5, random_state=1), X, Y),
        (Ridge(), X, Y),
        (LinearSVC(penalty="l1", dual=False, C=0.1, random_state=1), WINE, GRAPE > 0),
        (LogisticRegression(), WINE, GRAPE),
    ],
)
def test_by_model_matches_sklearn(model, x, y):
    for ours, theirs in [
        ({}, {"threshold": "mean"}),
        ({"threshold": "median"}, {"threshold": "median"}),
        ({"threshold": 0.1, "k": 4}, {"threshold": 0.1, "max_features": 4}),
        ({"threshold": "mean", "k": 6}, {"threshold": "mean", "max_features": 6}),
        ({"k": 6}, {"threshold": -np.inf, "max_features": 6}),
    ]:
        expected = SelectFromModel(model, **theirs).fit(scale(x), y).get_support(indices=True)
        assert kept(fit(fe.keep_by_model(model, **ours), x, y)) == expected.tolist()


def test_model_importance(tmp_path, monkeypatch):
    df = table(X, Y).drop("fold")
    scores = fe.model_importance(df, target="y", estimator=Ridge()).sort("feature")
    assert scores["score"].to_numpy() == pytest.approx(abs(Ridge().fit(scale(X), Y).coef_))
    df = df.with_columns(pl.when(pl.col("x00") > 30).then("x01"))
    df.write_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr(limits, "BATCH_CELLS", 1000)
    options = {"target": "y", "estimator": ExtraTreesRegressor(3), "max_rows": 100}
    sampled = fe.model_importance(pl.scan_parquet(tmp_path / "t.parquet"), **options)
    assert_frame_equal(sampled, fe.model_importance(df, **options))
    assert set(sampled["rows"]) == {100}


def test_searches_share_one_scan():
    source = Counted(table(X, Y).drop("fold"))
    fe.keep_by_vote(*(step() for step in STEPS)).fit(source.scan(), target="y")
    assert source.scans == 1


def test_a_wide_search_restores_the_blas_threads():
    before = threadpool_info()
    x, y = tangled(0, rows=200, width=70)
    peer = Lasso(0.2, tol=1e-13, max_iter=1_000_000).fit(scale(x), y)
    assert weights(fit(fe.keep_lasso(0.2), x, y)) == pytest.approx(abs(peer.coef_))
    assert threadpool_info() == before


@pytest.mark.parametrize(
    "step", [fe.keep_rfe(2, estimator=Ridge()), fe.keep_by_vote(fe.keep_lasso(), fe.keep_rfe(2))]
)
def test_a_saved_selection_keeps_its_reasons(step, tmp_path):
    fitted = fit(step)
    fitted.save(tmp_path / "f.json")
    loaded = fe.load(tmp_path / "f.json")
    assert loaded.columns == fitted.columns
    assert_frame_equal(loaded.scores, fitted.scores)


@pytest.mark.parametrize("min_votes", [None, 1, 3])
def test_vote_counts_what_each_step_keeps(min_votes):
    steps = [
        fe.keep_forward(3, cv="fold"),
        fe.keep_lasso(5),
        fe.keep_rfe(2, cv=4),
    ]
    votes = np.bincount([i for step in steps for i in kept(fit(step))], minlength=10)
    fitted = fit(fe.keep_by_vote(*steps, min_votes=min_votes))
    assert weights(fitted).tolist() == votes.tolist()
    assert kept(fitted) == np.flatnonzero(votes >= (min_votes or 2)).tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fe.keep_forward(0), "`k`"),
        (lambda: fe.keep_forward(cv=1), "`cv`"),
        (lambda: fe.keep_forward(ordered=True), "column of fold labels"),
        (lambda: fe.keep_forward(scoring="r2"), "`estimator`"),
        (lambda: fe.keep_backward(estimator=Ridge), "`estimator`"),
        (lambda: fe.keep_rfe(estimator=Ridge(), scoring="best"), "`scoring`"),
        (lambda: fe.keep_exhaustive(3, 2), "`max_k`"),
        (lambda: fe.keep_lasso(0), "`alpha`"),
        (lambda: fe.keep_lasso(l1_ratio=2), "`l1_ratio`"),
        (lambda: fe.keep_by_model(Ridge(), threshold="max"), "`threshold`"),
        (lambda: fe.keep_by_vote(), "`steps`"),
        (lambda: fe.keep_by_vote(fe.keep_rfe(), min_votes=2), "`min_votes`"),
        (lambda: fe.keep_by_vote(fe.keep_rfe(cv="a"), fe.keep_rfe(cv="b")), "one fold column"),
        (lambda: fe.keep_forward().fit(table(X, Y)), "needs a target"),
        (lambda: fit(fe.keep_forward(), X[:1], Y[:1]), "constant"),
        (lambda: fit(fe.keep_forward(estimator=Ridge()), X[:1], Y[:1]), "two folds"),
        (lambda: fit(fe.keep_lasso(), X, Y * np.nan), "no values"),
        (lambda: fit(fe.keep_lasso(columns="x00"), X.astype(str), Y), "'x00'.*String"),
        (lambda: fit(fe.keep_by_model(KNeighborsRegressor())), "`coef_`"),
        (lambda: fit(fe.keep_by_model(LogisticRegression())), "needs classes"),
        (lambda: fit(fe.keep_by_model(Ridge()), WINE, GRAPE.astype(str)), "classifier"),
        (lambda: fit(fe.keep_by_model(Ridge(alpha=-1))), "Ridge failed"),
    ],
)
def test_errors_say_why(call, message):
    with pytest.raises(fe.FeatureError, match=message):
        call()
