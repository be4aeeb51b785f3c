"""Best-first search and hill climbing, which can undo what forward selection is stuck with."""

import itertools

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_score

import polars_fe as fe

MSE = "neg_mean_squared_error"
SEARCHES = [fe.keep_best_first, fe.keep_hill_climb]
ESTIMATOR = {"estimator": LinearRegression(), "scoring": MSE}


def with_a_decoy(rows=300):
    """The target is `a + b`. Alone, the decoy predicts it better than either."""
    random = np.random.default_rng(5)
    a, b, blur, noise, other = random.normal(size=(5, rows))
    columns = {"a": a, "b": b, "decoy": a + b + blur / 2, "other": other}
    return pl.DataFrame({**columns, "y": a + b + noise / 10, "fold": np.arange(rows) % 3})


def chosen(step, frame):
    return step.fit(frame, target="y", passthrough="fold").columns


def reference(frame, names):
    folds = PredefinedSplit(frame["fold"])
    x, y = frame[list(names)].to_numpy(), frame["y"].to_numpy()
    return cross_val_score(LinearRegression(), x, y, cv=folds, scoring=MSE).mean()


@pytest.mark.parametrize("options", [{}, ESTIMATOR], ids=["least squares", "estimator"])
@pytest.mark.parametrize("search", SEARCHES)
def test_they_find_the_best_subset_where_forward_selection_misses_it(search, options):
    frame = with_a_decoy()
    names = frame.columns[:4]
    subsets = [s for size in range(1, 5) for s in itertools.combinations(names, size)]
    best = max(subsets, key=lambda subset: reference(frame, subset))
    assert best == ("a", "b")
    assert chosen(search(cv="fold", **options), frame) == ["a", "b"]
    for k in (2, None):
        assert "decoy" in chosen(fe.keep_forward(k, cv="fold"), frame)


def test_the_score_at_each_size_is_that_of_cross_validation():
    frame = with_a_decoy()
    fitted = fe.keep_best_first(cv="fold", **ESTIMATOR).fit(frame, target="y", passthrough="fold")
    path = dict(fitted.scores.drop_nulls("size").select("size", "score").iter_rows())
    assert path[1] == pytest.approx(reference(frame, ["decoy"]))
    assert path[2] == pytest.approx(reference(frame, ["a", "b"]))


def with_a_hidden_pair(rows=90):
    """`p` and `q` tell the target only together; each alone costs a little."""
    random = np.random.default_rng(3)
    clear, hidden, shared = random.normal(size=(3, rows))
    columns = {"clear": clear, "p": 1000 * shared + hidden, "q": 1000 * shared}
    return pl.DataFrame({**columns, "y": 2 * clear + hidden, "fold": np.arange(rows) % 3})


def test_patience_and_restarts_lead_out_of_a_local_best():
    frame = with_a_hidden_pair()
    assert chosen(fe.keep_best_first(patience=1, cv="fold"), frame) == ["clear"]
    assert chosen(fe.keep_best_first(patience=2, cv="fold"), frame) == ["clear", "p", "q"]
    assert chosen(fe.keep_hill_climb(restarts=0, cv="fold"), frame) == ["clear"]
    assert chosen(fe.keep_hill_climb(cv="fold"), frame) == ["clear", "p", "q"]


def test_the_seed_draws_the_starts():
    frame = with_a_hidden_pair()
    steps = (fe.keep_hill_climb(restarts=1, seed=seed, cv="fold") for seed in range(12))
    assert {len(chosen(step, frame)) for step in steps} == {1, 3}


@pytest.mark.parametrize("search", SEARCHES)
def test_copies_and_constants_go_and_a_lone_column_stays(search):
    frame = with_a_decoy().with_columns(copy=pl.col("a"), flat=1.0, twice=2 * pl.col("b"))
    assert chosen(search(cv="fold"), frame) == ["a", "b"]
    assert chosen(search(cv="fold"), frame["other", "y", "fold"]) == ["other"]


@pytest.mark.parametrize(
    ("search", "options"),
    [
        (fe.keep_best_first, {"patience": 0}),
        (fe.keep_best_first, {"seed": 1}),
        (fe.keep_hill_climb, {"restarts": -1}),
        (fe.keep_hill_climb, {"seed": -1}),
        (fe.keep_hill_climb, {"seed": 1, "restarts": 0}),
        (fe.keep_hill_climb, {"scoring": MSE}),
    ],
)
def test_bad_and_unused_options_are_refused(search, options):
    with pytest.raises(fe.FeatureError, match=f"{search.__name__}: `{next(iter(options))}`"):
        search(**options)
