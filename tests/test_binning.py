from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.cluster import KMeans

import polars_fe as fe
from tests.numeric import INF, NAN, applied, assert_learns_by_group, frame, learned

X = np.random.default_rng(0).lognormal(size=3000).round(2)
LEARNED = [fe.bin_uniform, fe.bin_quantile, fe.bin_kmeans]


def squares(x, codes):
    return sum(x[codes == code].var() * (codes == code).sum() for code in set(codes))


@pytest.mark.parametrize("right_closed", [False, True])
@pytest.mark.parametrize(
    ("function", "argument", "edges"),
    [
        (fe.bin_edges, [0.5, 1, 3], [0.5, 1, 3]),
        (fe.bin_uniform, 7, np.linspace(X.min(), X.max(), 8)[1:-1]),
        (fe.bin_quantile, 8, np.quantile(X, np.arange(1, 8) / 8)),
    ],
)
def test_bins_match_numpy_and_pandas(function, argument, edges, right_closed):
    new = np.concatenate([X, edges, [-5, 1e9]])
    result = applied(function("x", argument, right_closed=right_closed), X, new)
    np.testing.assert_array_equal(result, np.digitize(new, edges, right=right_closed))
    cut = pd.cut(new, [-INF, *edges, INF], right=right_closed, labels=False)
    np.testing.assert_array_equal(result, cut)


@pytest.mark.parametrize(
    ("step", "x", "expected"),
    [
        (fe.bin_quantile("x", 4), [0] * 8 + [1, 2], [0] * 8 + [1, 1]),
        (fe.bin_quantile("x", 4, right_closed=True), [0, 1] + [2] * 8, [0, 0] + [1] * 8),
        (fe.bin_quantile("x", 2), [10.0, 20, 30, 40, NAN], [0, 0, 1, 1, None]),
        (fe.bin_uniform("x", 2), [-INF, 1, 3, INF, None], [0, 0, 1, 1, None]),
        (fe.bin_uniform("x", 4), [-1e308, 1.0, 1e308], [0, 2, 3]),
        (fe.bin_kmeans("x", 3), [-1e300, 1.0, 2, 1e300], [0, 1, 1, 2]),
        (fe.bin_kmeans("x", 3), [1.0, 2, 8, 9, 1e12], [0, 0, 1, 1, 2]),
        (fe.binarize("x", 1), [0.0, 1, 2, INF, NAN, None], [0, 0, 1, 1, None, None]),
    ],
)
def test_ties_and_odd_values(step, x, expected):
    assert applied(step, x).to_list() == expected


@pytest.mark.parametrize("right_closed", [False, True])
@pytest.mark.parametrize("function", LEARNED)
def test_one_value_has_one_bin_and_two_have_two(function, right_closed):
    step = function("x", right_closed=right_closed)
    assert applied(step, [0.1] * 3, [-1, 0.1, 1, NAN]).to_list() == [0, 0, 0, None]
    assert applied(step, [1.0, np.nextafter(1, 2)]).to_list() == [0, 1]


@pytest.mark.parametrize("right_closed", [False, True])
@pytest.mark.parametrize("function", [fe.bin_quantile, fe.bin_kmeans])
def test_no_bin_is_empty(function, right_closed):
    random = np.random.default_rng(1)
    g = np.repeat(np.arange(200), random.integers(2, 25, 200))
    train = frame(random.poisson(g % 5 + 0.3) * (-1) ** g, g=g)
    codes = applied(function("x", 6, right_closed=right_closed).over("g"), train)
    varied = train.with_columns(code=codes).filter(pl.col("x").n_unique().over("g") > 1)
    bins = varied.group_by("g").agg(used=pl.col("code").n_unique(), top=pl.col("code").max())
    assert (bins["used"] == bins["top"] + 1).all()
    assert bins["used"].min() == 2


def test_kmeans_finds_the_best_of_all_splits():
    for seed in range(5):
        x = np.sort(np.random.default_rng(seed).lognormal(size=13))
        splits = combinations(x[1:], 3)
        best = min(squares(x, np.digitize(x, edges)) for edges in splits)
        assert squares(x, applied(fe.bin_kmeans("x", 4), x).to_numpy()) == pytest.approx(best)


def test_kmeans_on_cells_is_as_tight_as_scikit_learn():
    x = np.random.default_rng(2).lognormal(size=5000)
    theirs = KMeans(6, n_init=3, random_state=0).fit(x[:, None])
    assert squares(x, applied(fe.bin_kmeans("x", 6), x).to_numpy()) <= theirs.inertia_


def test_kmeans_cuts_midway_between_centres():
    assert learned(fe.bin_kmeans("x", 2), [0, 2, 10, 12, 14], "edge") == pytest.approx([6.5])


@pytest.mark.parametrize("function", LEARNED)
def test_groups(function):
    assert_learns_by_group(function("x", 4))
    train = frame([0.0, 1, 9, 10, 3, None], g=list("aaaabc"))
    new = frame([0.0, 10, 0, 10], g=list("bbcc"))
    assert applied(function("x", 2).over("g"), train, new).to_list() == [0, 1, 0, 1]
    with pytest.raises(fe.FeatureError, match="no values"):
        function("x").fit(frame([NAN]))


@pytest.mark.parametrize("function", LEARNED)
def test_labels(function):
    step = function("x", 2, labels=["low", "high"])
    result = applied(step, [1.0, 9, NAN])
    assert (result.dtype, result.to_list()) == (pl.Enum(["low", "high"]), ["low", "high", None])
    with pytest.raises(fe.FeatureError, match=r"fewer bins than the 2 labels.*got 1"):
        step.fit(frame([1, 1]))


@pytest.mark.parametrize(
    "call",
    [
        lambda: fe.binarize("x", NAN),
        lambda: fe.bin_edges("x", []),
        lambda: fe.bin_edges("x", [2, 1]),
        lambda: fe.bin_edges("x", [0, INF]),
        lambda: fe.bin_edges("x", [1], labels=["a"]),
        lambda: fe.bin_uniform("x", 1),
        lambda: fe.bin_quantile("x", 2, labels=["a", "a"]),
        lambda: fe.bin_kmeans("x", 10_000),
    ],
)
def test_bad_arguments_raise_at_the_call(call):
    with pytest.raises(fe.FeatureError, match="must"):
        call()
