from itertools import combinations

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeClassifier

import polars_fe as fe
from polars_fe.numerics.partition import best_cuts
from tests.helpers import assert_same, limited

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 30, 20_000)
LEVEL = np.digitize(X, [10, 20])
HILL = pl.DataFrame({"x": X, "y": RANDOM.random(len(X)) < np.array([0.1, 0.7, 0.3])[LEVEL]})


def card(step, df):
    params = step.fit(df, target="y").params
    return params.drop_nulls("label").pivot("name", index="label", values="value")


@pytest.mark.parametrize("most", [None, 2, 3])
@pytest.mark.parametrize("directions", [(), (1,), (-1,), (1, -1)])
@pytest.mark.parametrize("seed", range(8))
def test_the_search_equals_trying_every_partition(seed, directions, most):
    random = np.random.default_rng(seed)
    sums = np.stack([random.integers(1, 5, 8), random.normal(size=8) * 3])

    def merit(bins):
        return np.where(bins[0] >= 3, bins[1] ** 2 / bins[0], -np.inf)

    def total(cuts):
        bins = np.add.reduceat(sums, [0, *cuts], axis=1)
        steps = np.diff(bins[1] / bins[0])
        turns = directions and not any((steps * sign > 0).all() for sign in directions)
        return -np.inf if turns else (merit(bins) - 0.5).sum()

    expected = max((c for k in range(most or 8) for c in combinations(range(1, 8), k)), key=total)
    with np.errstate(all="ignore"):
        assert best_cuts(sums, merit, 0.5, directions, most) == list(expected)


def test_the_bins_are_those_of_a_decision_tree():
    tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=3).fit(X[:, None], HILL["y"])
    cuts = np.sort(tree.tree_.threshold[tree.tree_.feature == 0])
    for right_closed in (False, True):
        result = HILL.select(fe.bin_by_target("x", target="y", right_closed=right_closed))
        np.testing.assert_array_equal(result["x"], np.digitize(X, cuts))
    labels = card(fe.bin_by_target("x", right_closed=True), HILL)["label"]
    assert labels.to_list() == ["(-inf, 9]", "(9, 19]", "(19, inf)"]


@pytest.mark.parametrize("kind", ["number", "classes"])
def test_other_targets(kind):
    noise = np.random.default_rng(1).integers(0, 2, len(X))
    y = 1e9 + (LEVEL == 1) + noise if kind == "number" else (LEVEL + noise) % 3
    result = HILL.with_columns(y=y).select(fe.bin_by_target("x", target="y"))
    np.testing.assert_array_equal(result["x"], LEVEL)


@pytest.mark.parametrize("positive", [True, False])
def test_monotonic_bins(positive):
    woe = card(fe.bin_by_target("x", monotonic=True, positive=positive), HILL)["woe"]
    assert len(woe) == 2
    assert woe.is_sorted(descending=not positive)


@pytest.mark.parametrize("share", [0.05, 0.2, 0.4])
def test_every_bin_holds_its_share(share):
    x = np.random.default_rng(2).lognormal(size=5000)
    counts = card(fe.bin_by_target("x", min_share=share), pl.DataFrame({"x": x, "y": x}))["count"]
    assert len(counts) > 1
    assert counts.min() >= share * 5000 and counts.sum() == 5000


@pytest.mark.parametrize("kind", ["rare", "number", "classes"])
def test_noise_stays_one_bin(kind):
    random = np.random.default_rng(3)
    y = {"rare": random.random(2000) < 0.05, "number": random.normal(size=2000)}
    df = pl.DataFrame(random.normal(size=(2000, 40)))
    df = df.with_columns(y=y.get(kind, random.integers(0, 5, 2000)))
    bins = df.select(fe.bin_by_target(pl.selectors.starts_with("col"), target="y")).max()
    assert np.count_nonzero(bins.to_numpy()) <= 4


def test_a_tied_value_gets_a_bin_to_itself():
    x = np.concatenate([np.zeros(905), np.arange(1, 96) / 7])
    labels = card(fe.bin_by_target("x"), pl.DataFrame({"x": x, "y": x > 0}))["label"]
    assert labels.to_list() == ["(-inf, 0]", "(0, inf)"]


def test_the_scorecard_has_missing_values_and_agrees_with_woe_encode():
    df = HILL.with_columns(pl.when(pl.col("x") != 3).then("x"))
    table = card(fe.bin_by_target("x"), df)
    assert table["label"].to_list() == ["(-inf, 10)", "[10, 20)", "[20, inf)", "missing"]
    level = np.where(X == 3, 3, LEVEL)
    assert table["count"].to_list() == np.bincount(level).tolist()
    assert table["positives"].to_list() == np.bincount(level, df["y"]).tolist()
    fitted = fe.woe_encode(fe.bin_by_target("x")).fit(df, target="y")
    assert_allclose(fitted.transform(df, training=False)["x"], table["woe"].gather(level))
    new = pl.DataFrame({"x": [-np.inf, np.inf, np.nan, None]})
    step = fe.bin_by_target("x", labels=["a", "b", "c"])
    result = step.fit(df.cast({"x": pl.Float64}), target="y").transform(new)
    assert result["x"].to_list() == ["a", "c", None, None]


def test_groups_and_streaming(tmp_path):
    parts = [
        HILL.with_columns(g=0),
        HILL.with_columns(pl.col("x") + 5, g=1),
        HILL.head(3).with_columns(y=pl.lit(None, pl.Boolean), g=2),
    ]
    df = pl.concat(parts)
    df.write_parquet(tmp_path / "t.parquet", row_group_size=5000)
    with limited(BATCH_CELLS=20_000):
        step = fe.bin_by_target("x").over("g")
        fitted = step.fit(pl.scan_parquet(tmp_path / "t.parquet"), target="y")
    np.testing.assert_array_equal(fitted.transform(df)["x"][:-3], np.tile(LEVEL, 2))
    overall = fe.bin_by_target("x").fit(df, target="y")
    for group in (2, 3):
        new = HILL.with_columns(g=group)
        assert_same(fitted.transform(new), overall.transform(new))


def test_what_is_refused():
    with pytest.raises(fe.FeatureError, match="min_share"):
        fe.bin_by_target("x", min_share=0.6)
    with pytest.raises(fe.FeatureError, match=r"2 labels.*got 3"):
        fe.bin_by_target("x", labels=["a", "b"]).fit(HILL, target="y")
    with pytest.raises(fe.FeatureError, match="positive"):
        fe.bin_by_target("x", monotonic=True).fit(HILL.with_columns(y=LEVEL), target="y")


RARE_TARGETS = {
    "flags": lambda random, rare: rare,
    "float flags": lambda random, rare: rare * 1.0,
    "claims": lambda random, rare: rare * random.lognormal(8, 1, len(rare)),
    "gains and losses": lambda random, rare: rare * random.normal(size=len(rare)),
    "heavy tails": lambda random, rare: random.standard_t(2, len(rare)),
}


@pytest.mark.parametrize("kind", RARE_TARGETS)
def test_a_few_large_targets_are_not_signal(kind):
    random = np.random.default_rng(4)
    y = RARE_TARGETS[kind](random, random.random(2000) < 0.01)
    df = pl.DataFrame(random.normal(size=(2000, 100))).with_columns(y=y)
    bins = df.select(fe.bin_by_target(pl.selectors.starts_with("col"), target="y")).max()
    assert np.count_nonzero(bins.to_numpy()) <= 8


@pytest.mark.parametrize("kind", ["flags", "float flags", "claims"])
def test_signal_in_a_rare_target_is_found(kind):
    random = np.random.default_rng(5)
    x = random.random(20_000)
    y = RARE_TARGETS[kind](random, random.random(len(x)) < np.where(x > 0.8, 0.04, 0.0025))
    edges = card(fe.bin_by_target("x"), pl.DataFrame({"x": x, "y": y}))["edge"].drop_nulls()
    assert edges.to_list() == pytest.approx([0.8], abs=0.04)


@pytest.mark.parametrize("dtype", [pl.Boolean, pl.Float64])
def test_missing_values_do_not_count_towards_the_share(dtype):
    row = pl.int_range(1000)
    df = pl.select(x=pl.when(row < 80).then(row), y=(row % 80 >= 40).cast(dtype))
    assert card(fe.bin_by_target("x"), df)["count"].to_list() == [40, 40, 920]
