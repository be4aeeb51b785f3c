"""Special values, caps, directions, merged categories and edges by column."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import polars_fe as fe
from tests.helpers import assert_same, limited

RANDOM = np.random.default_rng(0)
ROWS = 20_000
X = RANDOM.integers(0, 12, ROWS)
RATES = np.array([0.1, 0.3, 0.6])
STAIRS = pl.DataFrame(
    {"x": X, "c": np.array(list("ahcjebfldikg"))[X], "y": RANDOM.random(ROWS) < RATES[X // 4]}
)


def codes(step, df, new=None):
    result = step.fit(df[[step.columns, "y"]], target="y").transform(df if new is None else new)
    return result[step.columns].to_list()


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float32, pl.Float64])
def test_special_values_come_last_and_leave_the_rest_alone(dtype):
    odd = pl.DataFrame({"x": [-9] * 3000 + [5] * 3 + [None], "y": True})
    plain = STAIRS.select("x", "y").remove(x=5)
    df = pl.concat([plain, odd]).cast({"x": dtype})
    step = fe.bin_by_target("x", special=[5, 77, -9], monotonic=True, max_bins=3, min_share=0.25)
    assert codes(step, df) == [*(plain["x"] // 4), *[5] * 3000, 3, 3, 3, None]
    assert codes(step, df, pl.DataFrame({"x": [77.0, -9.5, np.inf, np.nan]})) == [4, 0, 2, None]


def test_special_values_are_matched_as_written():
    df = pl.DataFrame({"x": [0.1, -0.0, 0.2, 3], "y": [0, 1, 0, 1]})
    for dtype in (pl.Float32, pl.Float64):
        for step in (
            fe.bin_by_target("x", special=[0.1, 0]),
            fe.bin_edges("x", [], special=[0.1, 0]),
        ):
            assert codes(step, df, df.cast({"x": dtype})) == [1, 2, 0, 0]


@pytest.mark.parametrize(("values", "new"), [([-1, None], 4), (["-1", None], "a")])
def test_a_column_of_nothing_but_special_values(values, new):
    df, step = pl.DataFrame({"x": values, "y": [0, 1]}), fe.bin_by_target("x", special=[-1])
    assert codes(step, df) == [1, None]
    assert codes(step, df, {"x": new}) == [0]
    with pytest.raises(fe.FeatureError, match="no values"):
        step.fit(df.with_columns(pl.col("x").shift(2)), target="y")


def test_a_direction_is_kept_even_against_the_data():
    assert codes(fe.bin_by_target("x", monotonic="ascending"), STAIRS) == list(X // 4)
    assert set(codes(fe.bin_by_target("x", monotonic="descending"), STAIRS)) == {0}
    step = fe.bin_by_target("x", monotonic="descending", positive=False)
    assert codes(step, STAIRS) == list(X // 4)
    assert codes(fe.bin_by_target("c", monotonic="descending"), STAIRS) == list(2 - X // 4)


@pytest.mark.parametrize("most", [2, 3, 4])
def test_a_cap_keeps_the_highest_information_value(most):
    y = np.random.default_rng(1).random(ROWS) < 1 / (1 + np.exp(4.5 - X / 2))

    def value(bins):
        good, bad = (np.bincount(bins, side) / side.sum() for side in (y, ~y))
        return (good - bad) @ np.log(good / bad)

    best = max(value(np.digitize(X, cuts)) for cuts in combinations(range(1, 12), most - 1))
    found = codes(fe.bin_by_target("x", max_bins=most), STAIRS.with_columns(y=y))
    assert max(found) == most - 1
    assert value(found) == pytest.approx(best)


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(list("lkjihgfedcbaz"))])
def test_categories_that_behave_alike_are_merged(dtype):
    df = STAIRS.cast({"c": dtype})
    assert codes(fe.bin_by_target("c"), df) == list(X // 4)
    assert_array_equal(df.select(fe.bin_by_target("c", target="y"))["c"], X // 4)
    assert max(codes(fe.bin_by_target("c", max_bins=2), df)) == 1
    new = pl.DataFrame({"c": ["a", "new", None, "?"]})
    step = fe.bin_by_target("c", special=["?"], labels=["low", "mid", "high", "asked"])
    assert codes(step, df, new) == ["low", "mid", None, "asked"]


@pytest.mark.parametrize("kind", ["number", "classes"])
def test_categories_merge_by_other_targets(kind):
    noise = np.random.default_rng(1).integers(0, 3, ROWS)
    y = 1e9 + X // 4 + noise if kind == "number" else np.where(STAIRS["y"], 3, noise)
    found = codes(fe.bin_by_target("c"), STAIRS.with_columns(y=y))
    assert found == list(X // 4)


def test_thousands_of_categories_with_signal_are_merged():
    random = np.random.default_rng(2)
    zone = random.integers(0, 1000, 100_000)
    y = random.random(len(zone)) < np.where(zone % 3, 0.1, 0.6)
    found = np.array(codes(fe.bin_by_target("c"), pl.DataFrame({"c": zone.astype(str), "y": y})))
    assert np.mean(found == (zone % 3 == 0)) > 0.98


NOISE = {
    "even": lambda random, rows: random.random(rows) < 0.5,
    "rare": lambda random, rows: random.random(rows) < 0.02,
    "number": lambda random, rows: random.normal(size=rows),
    "claims": lambda random, rows: (random.random(rows) < 0.05) * random.lognormal(8, 1, rows),
    "classes": lambda random, rows: random.integers(0, 4, rows),
}


@pytest.mark.parametrize("kind", NOISE)
def test_noise_stays_one_bin_however_many_categories_it_has(kind):
    random = np.random.default_rng(3)
    columns = {f"even {k}": random.integers(0, k, ROWS) for k in (3, 10, 50, 300, 900, 5000, 10**9)}
    columns |= {f"skewed {a}": random.zipf(a, ROWS) for a in (1.1, 1.3, 2)}
    df = pl.DataFrame(columns).cast(pl.String).with_columns(y=NOISE[kind](random, ROWS))
    bins = df.select(fe.bin_by_target(list(columns), target="y", min_share=0))
    assert bins.max().row(0) == (0,) * len(columns)


@pytest.mark.parametrize("size", [1, 5, 25])
def test_real_signal_does_not_let_small_categories_sort_by_their_own_targets(size):
    random = np.random.default_rng(4)
    small = pl.DataFrame(
        {"c": (np.arange(ROWS) // size).astype(str), "y": random.random(ROWS) < 0.3}
    )
    df = pl.concat([small, STAIRS.select("c", "y")])
    found = np.array(codes(fe.bin_by_target("c"), df, small))
    assert np.mean(found == np.median(found)) > 0.99
    if size < 20:
        assert codes(fe.bin_by_target("c"), df, {"c": "new"}) == [found[0]]


@pytest.mark.parametrize(("column", "special"), [("x", [0, 99]), ("c", ["a", "?"])])
def test_groups_files_and_saving(column, special, tmp_path):
    parts = [
        STAIRS.with_columns(g=0),
        STAIRS.with_columns(y=pl.col("x") > 9, g=1),
        STAIRS.head(3).with_columns(pl.col(column).shift(3), g=2),
    ]
    pl.concat(parts).reverse().write_parquet(tmp_path / "t.parquet", row_group_size=5000)
    step = fe.bin_by_target(column, special=special)
    with limited(BATCH_CELLS=20_000):
        fitted = step.over("g").fit(pl.scan_parquet(tmp_path / "t.parquet"), target="y")
    fitted.save(tmp_path / "p.json")
    fitted = fe.load(tmp_path / "p.json")
    for group, train in enumerate([*parts[:2], pl.concat(parts), pl.concat(parts)]):
        new = pl.DataFrame(
            {"x": [*range(12), 99, None], "c": [*"abcdefghijz?", "l", None], "g": group}
        )
        assert fitted.transform(new)[column].to_list() == codes(step, train, new)


def test_new_rows_may_bring_other_types():
    assert codes(fe.bin_by_target("x", special=[3]), STAIRS, {"x": ["11", "3", None]}) == [
        2,
        3,
        None,
    ]
    digits = STAIRS.cast({"x": pl.String})
    assert codes(fe.bin_by_target("x", special=[3]), digits, {"x": [11, 3, None]}) == [2, 3, None]
    for column in "xc":
        assert codes(fe.bin_by_target(column), STAIRS, {column: None}) == [None]


def test_edges_by_column(tmp_path):
    edges = {"a": [2, 4], "b": [0.5], "c": []}
    df = pl.DataFrame({name: [-1, 0, 2, 9, None] for name in edges})
    expected = {"a": [3, 0, 1, 2, None], "b": [2, 0, 1, 1, None], "c": [1, 0, 0, 0, None]}
    step = fe.bin_edges(pl.all(), edges, special=[-1])
    edges["a"].append(5)
    step.fit(df).save(tmp_path / "p.json")
    for result in (df.select(step), fe.load(tmp_path / "p.json").transform(df.cast(pl.Float32))):
        assert_same(result, pl.DataFrame(expected).cast(pl.UInt32))
    labelled = df.select(fe.bin_edges("a", [1], special=[-1], labels=["low", "high", "asked"]))
    assert labelled["a"].to_list() == ["asked", "low", "high", "high", None]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fe.bin_by_target("x", special=-1), "`special` must be a list"),
        (lambda: fe.bin_by_target("x", special=[None]), "missing values stay apart"),
        (lambda: fe.bin_by_target("x", special=[1, 1.0]), "all differ"),
        (lambda: fe.bin_by_target("x", special=["1"]), "column 'x'.*only numbers"),
        (lambda: fe.bin_by_target("x", max_bins=1), "max_bins"),
        (lambda: fe.bin_by_target("x", monotonic="up"), "ascending"),
        (lambda: fe.bin_by_target("c", labels=["a", "b"]), "column 'c'.*got 3 bins"),
        (lambda: fe.bin_edges("x", [1], special=[0], labels=["a", "b"]), "each of the 3 bins"),
        (lambda: fe.bin_edges("x", {"x": [2, 1]}), "rise"),
        (lambda: fe.bin_edges("x", {"x": [1], "z": [2]}), r"in `columns`, got \['z'\]"),
        (lambda: fe.bin_edges(pl.selectors.integer(), {"z": [2]}), "column 'x'.*an entry"),
    ],
)
def test_what_is_refused(make, message):
    with pytest.raises(fe.FeatureError, match=message):
        make().fit(STAIRS, target="y")


def test_fractional_weights_reach_the_scorecard():
    w = np.random.default_rng(5).random(ROWS) * np.where(STAIRS["y"], 1, 3)
    bins = fe.bin_by_target(["x", "c"])
    for step in (bins, fe.woe_encode(bins)):
        table = step.fit(STAIRS.with_columns(w=w), target="y", weight="w").bins
        assert table["count"].to_list() == pytest.approx([*np.bincount(X // 4, w)] * 2)
        positives = np.bincount(X // 4, w * STAIRS["y"].to_numpy())
        assert table["positives"].to_list() == pytest.approx([*positives] * 2)


def test_a_table_of_counts_gives_the_bins_of_its_rows():
    counted = STAIRS.group_by("x", "c", "y").len()
    step = fe.bin_by_target(["x", "c"], special=[0])
    assert_same(step.fit(counted, target="y", weight="len").bins, step.fit(STAIRS, target="y").bins)


@pytest.mark.parametrize("dtype", [pl.Boolean, pl.Float64])
@pytest.mark.parametrize("scale", [1000, 1 / ROWS])
def test_weights_on_a_misleading_scale_are_refused(scale, dtype):
    w = np.random.default_rng(6).uniform(0.5, 1.5, ROWS) * scale
    df = STAIRS.with_columns(pl.col("y").cast(dtype), id=pl.row_index().cast(pl.String), w=w)
    with pytest.raises(fe.FeatureError, match=r"column 'id'.*by their mean"):
        fe.bin_by_target("id").fit(df, target="y", weight="w")
    df = df.with_columns(pl.col("w") / w.mean())
    assert len(fe.bin_by_target("id").fit(df, target="y", weight="w").bins) == 1
