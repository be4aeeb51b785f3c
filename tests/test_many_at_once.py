"""Wide tables and many groups, whose steps solve their problems in blocks."""

from fractions import Fraction
from functools import cache
from itertools import accumulate

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats

import polars_fe as fe


def factors_of(matrix):
    return np.linalg.inv(np.corrcoef(matrix.T)).diagonal()


def named(matrix):
    return pl.DataFrame(matrix, [f"x{i:03}" for i in range(matrix.shape[1])], orient="row")


@pytest.mark.parametrize(("rows", "noise"), [(700, 0.3), (700, 1e-3), (280, 1.0)])
def test_hundreds_of_drops_match_refitting_each_time(rows, noise):
    random = np.random.default_rng(0)
    shared = random.normal(size=(rows, 8)) @ random.normal(size=(8, 300))
    matrix = shared + noise * random.normal(size=shared.shape)
    matrix[:, 5], matrix[:, 270] = 3.0, matrix[:, 2] - matrix[:, 260]
    left = [i for i in range(300) if i not in (5, 270)][: rows - 1]
    expected = np.where(np.arange(300) == 5, np.nan, np.inf)
    while True:
        expected[left] = factors = factors_of(matrix[:, left])
        if factors.max() <= 4:
            break
        del left[factors.argmax()]
    df = named(matrix)
    fitted = fe.drop_high_vif(4).fit(df)
    assert fitted.columns == df[:, left].columns
    scores = fitted.scores.sort("feature")["score"].to_numpy()
    np.testing.assert_allclose(scores[left], expected[left], rtol=1e-11)
    # Rounding the correlations alone moves a factor by about 1e-16 times its square.
    np.testing.assert_allclose(1 / scores, 1 / expected, rtol=1e-10, atol=1e-13)


def test_vif_finds_a_combination_of_distant_columns():
    matrix = np.random.default_rng(0).normal(size=(900, 600))
    expected = np.insert(factors_of(matrix), 400, np.inf)
    expected[[2, 300]] = np.inf
    df = named(np.insert(matrix, 400, matrix[:, 2] + matrix[:, 300], axis=1))
    np.testing.assert_allclose(fe.vif(df).sort("feature")["score"], expected, rtol=1e-10)


def test_constants_alone_have_no_vif():
    df = pl.DataFrame({"a": [1, 1], "b": [2, 2]})
    assert fe.vif(df)["score"].to_list() == [None, None]


def least_squares(values, clusters):
    """The least sum of squares, in exact arithmetic."""
    values = sorted(map(Fraction, values))
    totals = [0, *accumulate(values)]

    @cache
    def gain(stop, clusters):
        if clusters == 1:
            return totals[stop] ** 2 / stop
        return max(
            gain(start, clusters - 1) + (totals[stop] - totals[start]) ** 2 / (stop - start)
            for start in range(clusters - 1, stop)
        )

    return sum(value**2 for value in values) - gain(len(values), min(clusters, len(values)))


SHAPES = {
    "skewed": lambda r, n: r.lognormal(size=n),
    "tied": lambda r, n: r.poisson(3, n) * 1.0,
    "two distant crowds": lambda r, n: r.normal(size=n) + 1e13 * r.integers(0, 2, n),
    "outliers": lambda r, n: np.append(r.normal(size=n) * 1e-200, [-1.7e308, 1.7e308]),
    "all sizes": lambda r, n: 10 ** r.uniform(-30, 30, n),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("bins", [2, 3, 7, 20])
def test_kmeans_is_optimal_in_each_group(shape, bins):
    random = np.random.default_rng(bins)
    groups = [SHAPES[shape](random, n) for n in [*range(1, 12), 16, 16, 16, 35, 35, 60]]
    df = pl.DataFrame({"g": np.arange(len(groups)).repeat([len(x) for x in groups])})
    df = df.with_columns(x=np.concatenate(groups))
    found = df.with_columns(bin=fe.bin_kmeans("x", bins).over("g"))
    for group in found.partition_by("g"):
        if group["x"].n_unique() > 1:
            cost = sum(least_squares(own["x"], 1) for own in group.partition_by("bin"))
            assert cost <= least_squares(group["x"], bins) * Fraction(1 + 1e-12)


@pytest.mark.parametrize(
    ("function", "likelihood", "shift"),
    [(fe.box_cox, stats.boxcox_llf, 0), (fe.yeo_johnson, stats.yeojohnson_llf, -1)],
)
def test_each_of_many_small_groups_gets_its_most_likely_power(function, likelihood, shift):
    random = np.random.default_rng(0)
    group = random.permutation(np.arange(3000).repeat(random.integers(1, 20, 3000)))
    x = random.lognormal(size=len(group)) + shift
    df = pl.DataFrame({"g": group, "x": x})
    fitted = function("x").over("g").fit(df)
    moments = (
        fitted.transform(df).group_by("g").agg(pl.len(), mean=pl.mean("x"), std=pl.std("x", 0))
    )
    np.testing.assert_allclose(moments["mean"], 0, atol=1e-6)
    np.testing.assert_allclose(moments["std"], moments["len"] > 1, atol=1e-6)
    lambdas = fitted.params.filter(name="lambda")["value"].cast(pl.Float64)
    for number in np.flatnonzero(np.bincount(group) > 4)[::40].tolist():
        best = optimize.minimize_scalar(
            lambda lmbda, own: -likelihood(lmbda, own), args=(x[group == number],)
        )
        assert lambdas[number] == pytest.approx(best.x, rel=1e-5, abs=1e-5)
