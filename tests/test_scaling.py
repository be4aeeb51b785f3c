import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets, preprocessing

import polars_fe as fe

SCALERS = [
    (fe.min_max, {}, preprocessing.MinMaxScaler()),
    (fe.min_max, {"feature_range": (-2, 5)}, preprocessing.MinMaxScaler((-2, 5))),
    (fe.standardize, {}, preprocessing.StandardScaler()),
    (fe.robust_scale, {}, preprocessing.RobustScaler()),
    (
        fe.robust_scale,
        {"quantiles": (0.1, 0.8)},
        preprocessing.RobustScaler(quantile_range=(10, 80)),
    ),
    (fe.max_abs, {}, preprocessing.MaxAbsScaler()),
    *[(fe.normalize, {"norm": n}, preprocessing.Normalizer(n)) for n in ("l1", "l2", "max")],
]


def both_ways(step, frame):
    return frame.with_columns(step), step.fit(frame).transform(frame)


@pytest.mark.parametrize(("function", "options", "peer"), SCALERS)
def test_scalers_equal_scikit_learn(function, options, peer):
    data = datasets.load_breast_cancer().data - 0.1
    train, test = pl.DataFrame(data[:400]), pl.DataFrame(data[400:])
    step = function(cs.all(), **options)
    assert_allclose(train.select(step), peer.fit_transform(data[:400]), atol=1e-12)
    assert_allclose(step.fit(train).to_numpy(test), peer.transform(data[400:]), atol=1e-12)


@pytest.mark.parametrize(("function", "options", "peer"), SCALERS[:6])
def test_groups_are_scaled_apart_and_an_unseen_one_overall(function, options, peer):
    random = np.random.default_rng(0)
    frame = pl.DataFrame(
        {"g": random.choice(["a", "b", None], 300).tolist(), "h": random.integers(0, 2, 300)}
    ).with_columns(x=random.normal(size=300))
    step = function(cs.numeric(), **options).over("g", "h")
    for result in both_ways(step, frame):
        for key, part in frame.partition_by("g", "h", as_dict=True).items():
            scaled = result.partition_by("g", "h", as_dict=True)[key]
            assert_allclose(scaled["x"], peer.fit_transform(part[["x"]])[:, 0], atol=1e-12)
    unseen = step.fit(frame).transform({"g": "a", "h": 7, "x": 1.0})["x"]
    assert_allclose(unseen, peer.fit(frame["x"].to_numpy()[:, None]).transform([[1.0]])[0])


@pytest.mark.parametrize(
    ("function", "values", "expected"),
    [
        (fe.standardize, [0.1] * 3, [0, 0, 0]),
        (fe.min_max, [1e-20, 2e-20, 3e-20], [0, 0.5, 1]),
        (fe.robust_scale, [4, 4, 4, 4, 9], [0, 0, 0, 0, 5]),
        (fe.min_max, [1.0, 2, 3, np.inf], [0, 0.5, 1, np.inf]),
        (fe.standardize, [1e300, -1e300], [1, -1]),
        (fe.standardize, [1e-300, 3e-300], [-1, 1]),
        (fe.standardize, [1e9 + 1, 1e9 + 3, None, np.nan], [-1, 1, np.nan, np.nan]),
        (fe.min_max, [6, 34, 17, 5], [1 / 29, 1, 12 / 29, 0]),
    ],
)
def test_awkward_columns(function, values, expected):
    for result in both_ways(function("x"), pl.DataFrame({"x": values})):
        assert_allclose(result["x"].to_numpy(), expected, rtol=1e-12)


def test_published_results():
    frame = pl.DataFrame({"a": [4, 11, 10, 1], "b": [6, 34, 17, 5], "c": [1, 1, 4, 11]})
    expected = [[0.3, 0.03448276], [1, 1], [0.9, 0.4137931], [0, 0]]
    assert_allclose(frame.select(fe.min_max(["a", "b"])), expected, atol=1e-8)
    assert_allclose(frame.select(fe.standardize(["a", "c"])).row(0), [-0.60192927, -0.79558708])


@pytest.mark.parametrize("unit", [1e-300, 1e-150, 1, 1e150, 1e300])
def test_rows_of_any_size_are_normalized(unit):
    frame = pl.DataFrame({"a": [3.0 * unit, 0], "b": [4.0 * unit, 0]})
    for result in both_ways(fe.normalize(["a", "b"]), frame):
        assert_allclose(result, [[0.6, 0.8], [0, 0]])


def test_small_integers_do_not_wrap():
    train = pl.DataFrame({"x": [10, 100, 200]}, schema={"x": pl.UInt8})
    new = pl.DataFrame({"x": [5]}, schema={"x": pl.UInt8})
    assert fe.min_max("x").fit(train).transform(new).item() == pytest.approx(-5 / 190)


def test_the_maximum_gives_exactly_one():
    frame = pl.DataFrame(np.random.default_rng(1).lognormal(size=(40, 300)))
    assert set(frame.select(fe.min_max(cs.all())).max().row(0)) == {1.0}


def test_pattern_like_names_get_their_own_statistics():
    frame = pl.DataFrame({"*": [1, 3], "^a.*$": [30, 10], "ab": [5, 5]})
    for result in both_ways(fe.standardize(cs.numeric()), frame):
        assert result.to_dict(as_series=False) == {"*": [-1, 1], "^a.*$": [1, -1], "ab": [0, 0]}


def test_a_lone_group_keeps_its_centre_and_takes_the_overall_spread():
    frame = pl.DataFrame({"g": ["a", "a", "b"], "x": [1.0, 3.0, 10.0]})
    result = fe.standardize("x").over("g").fit(frame).transform({"g": "b", "x": 12.0})
    assert result["x"].item() == pytest.approx(2 / np.std([1, 3, 10]))
