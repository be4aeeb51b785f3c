import numpy as np
import pytest

import polars_fe as fe
from tests.numeric import INF, NAN, applied, assert_learns_by_group, frame

X = np.random.default_rng(0).standard_t(2, 1000)
Q1, Q3 = np.quantile(X, [0.25, 0.75])
CLIPPERS = [fe.winsorize, fe.clip_iqr, fe.clip_std]


@pytest.mark.parametrize(
    ("step", "bounds"),
    [
        (fe.winsorize("x"), np.quantile(X, [0.01, 0.99])),
        (fe.winsorize("x", lower=0, upper=0.9), np.quantile(X, [0, 0.9])),
        (fe.clip_iqr("x"), [Q1 - 1.5 * (Q3 - Q1), Q3 + 1.5 * (Q3 - Q1)]),
        (fe.clip_std("x", factor=2), X.mean() + X.std() * np.array([-2, 2])),
    ],
)
def test_clippers_match_numpy(step, bounds):
    x = np.append(X, [INF, -INF, NAN])
    np.testing.assert_allclose(applied(step, x), np.clip(x, *bounds), rtol=1e-13)


def test_zero_heavy_columns_are_left_alone():
    x = [0] * 8 + [5, 90]
    assert applied(fe.clip_iqr("x"), x).to_list() == x


@pytest.mark.parametrize("clipper", CLIPPERS)
def test_a_constant_gives_no_bounds(clipper):
    assert applied(clipper("x"), [0.1] * 3, [-5.0, 5, None]).to_list() == [-5, 5, None]


@pytest.mark.parametrize("clipper", CLIPPERS)
def test_groups(clipper):
    assert_learns_by_group(clipper("x"))
    train = frame(np.append(X, 100), g=[0] * len(X) + [1])
    low, high = applied(clipper("x").over("g"), train, frame([-INF, INF], g=[1, 1]))
    overall = applied(clipper("x"), train, frame([-INF, INF], g=[1, 1]))
    assert (low + high) / 2 == pytest.approx(100)
    assert high - low == pytest.approx(
        np.ptp(overall.to_numpy()) * (0.75 if clipper is fe.clip_iqr else 1)
    )


@pytest.mark.parametrize(
    ("clipper", "options"),
    [
        (fe.winsorize, {"lower": 0.9, "upper": 0.1}),
        (fe.winsorize, {"upper": 99}),
        (fe.clip_iqr, {"factor": -1}),
        (fe.clip_std, {"factor": 0}),
    ],
)
def test_bad_arguments_raise_at_the_call(clipper, options):
    with pytest.raises(fe.FeatureError, match="must"):
        clipper("x", **options)
