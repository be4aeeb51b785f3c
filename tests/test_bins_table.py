"""`fitted.bins`, against counts of what `transform` gives."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import polars_fe as fe
from tests.helpers import assert_same

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 12, 6000)
LOANS = pl.DataFrame(
    {
        "x": pl.Series(np.where(RANDOM.random(len(X)) < 0.1, -1, X)).scatter(range(200), None),
        "c": pl.Series(np.array(list("abcdefghijkl"))[X]).scatter(range(100, 400), None),
        "g": RANDOM.choice(["p", "q"], len(X)),
        "y": RANDOM.random(len(X)) < np.array([0.1, 0.3, 0.6])[X // 4],
    }
)
BINNERS = {
    "numbers": fe.bin_by_target("x", special=[-1, 99]),
    "text": fe.bin_by_target("c", special=["a", "?"]),
    "labels": fe.bin_by_target("x", special=[-1], labels=["low", "mid", "high", "asked"]),
    "edges": fe.bin_edges("x", [3, 50], special=[-1]),
    "quantiles": fe.bin_quantile("x", 4),
}


def test_bounds_and_values():
    table = fe.bin_by_target(["x", "c"], special=[-1]).fit(LOANS, target="y").bins
    assert table.columns == [
        "feature", "bin", "lower", "upper", "values", "count", "positives", "woe", "iv",
    ]  # fmt: skip
    assert table[:, :5].rows() == [
        ("x", 0, -np.inf, 4, None),
        ("x", 1, 4, 8, None),
        ("x", 2, 8, np.inf, None),
        ("x", 3, -1, -1, ["-1"]),
        ("x", None, None, None, None),
        ("c", 0, None, None, list("abcd")),
        ("c", 1, None, None, list("efgh")),
        ("c", 2, None, None, list("ijkl")),
        ("c", 3, None, None, ["-1"]),
        ("c", None, None, None, None),
    ]


@pytest.mark.parametrize("name", BINNERS)
def test_the_figures_are_those_of_the_rows_in_each_bin(name, tmp_path):
    step = BINNERS[name]
    code = step.fit(LOANS, target="y").transform(LOANS)[step.columns].to_physical()
    fe.Pipeline(step, fe.woe_encode(step.columns, smooth=0, folds=None)).fit(
        LOANS, target="y"
    ).save(tmp_path / "p.json")
    fitted = fe.load(tmp_path / "p.json")
    y, encoded = LOANS["y"].to_numpy(), fitted.transform(LOANS)[step.columns].to_numpy()
    assert fitted.bins["count"].sum() == len(LOANS)
    for row in fitted.bins.iter_rows(named=True):
        inside = code.eq_missing(row["bin"]).to_numpy()
        assert (row["count"], row["positives"]) == (inside.sum(), y[inside].sum())
        good, bad = inside[y].mean(), inside[~y].mean()
        woe = np.log(good / bad) if inside.any() else 0
        assert_allclose([row["woe"], row["iv"]], [woe, (good - bad) * woe])
        assert_allclose(encoded[inside], row["woe"])


@pytest.mark.parametrize("name", ["numbers", "text", "labels"])
def test_a_supervised_binner_alone_shows_the_same(name):
    step = BINNERS[name]
    assert_same(step.fit(LOANS, target="y").bins, fe.woe_encode(step).fit(LOANS, target="y").bins)


def test_edges_can_be_read_off_and_set_by_hand():
    learned = fe.bin_by_target("x", special=[-1]).fit(LOANS, target="y")
    edges = learned.bins.filter(pl.col("values").is_null(), pl.col("lower").is_finite())["lower"]
    by_hand = fe.woe_encode(fe.bin_edges("x", {"x": edges}, special=[-1]))
    assert_same(by_hand.fit(LOANS, target="y").bins, learned.bins)


def test_plain_categories_are_bins_too():
    table = fe.woe_encode("c").alias("evidence").fit(LOANS, target="y").bins
    assert set(table["feature"]) == {"evidence"}
    assert table["values"].to_list() == [*map(list, "abcdefghijkl"), None]
    assert (
        table["count"].to_list()
        == LOANS["c"].value_counts().sort("c", nulls_last=True)["count"].to_list()
    )


def test_what_was_not_learned_is_null():
    blank = fe.standardize("x").fit(LOANS).bins
    plain = fe.bin_uniform("x", 2).fit(LOANS).bins
    assert blank.is_empty() and blank.schema == plain.schema
    assert plain["upper", "count"].rows() == [(5, None), (np.inf, None)]
    amounts = fe.bin_by_target(["x", "c"]).fit(LOANS.cast({"y": pl.Float64}), target="y").bins
    assert (amounts["count"].sum(), amounts["woe"].count()) == (2 * len(LOANS), 0)


@pytest.mark.parametrize(
    "step",
    [
        BINNERS["numbers"],
        BINNERS["text"],
        *(fe.woe_encode(BINNERS[name]) for name in ("numbers", "text", "edges", "quantiles")),
        fe.woe_encode(fe.bin_edges("x", [4], labels=["low", "high"])),
    ],
    ids=str,
)
def test_each_group_has_its_own_rows(step):
    table = step.over("g").fit(LOANS, target="y").bins
    for group in "pq":
        alone = step.fit(LOANS.filter(g=group), target="y").bins
        assert_same(table.filter(group=group).drop("group"), alone)
    assert table.filter(pl.col("group").is_null())["count"].sum() == len(LOANS)


def test_bins_are_followed_through_casts_and_new_names():
    spaced = BINNERS["numbers"].cast(pl.Int8).alias("my x")
    expected = BINNERS["numbers"].alias("my_x").fit(LOANS, target="y").bins
    for steps in (
        [fe.safe_names(), fe.woe_encode("my_x")],
        [fe.woe_encode("my x"), fe.safe_names()],
    ):
        assert_same(fe.Pipeline(spaced, *steps).fit(LOANS, target="y").bins, expected)
