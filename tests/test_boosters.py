"""Categorical columns, safe names, keys of several columns, and a booster that takes them."""

import lightgbm
import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe


def test_codes_are_frozen_whatever_the_new_type():
    train = pl.DataFrame({"c": ["b", "c", None, "a"], "n": [10, 9, 10, None]})
    fitted = fe.categorical(["c", "n"]).fit(train)
    assert fitted.transform(train).dtypes == [pl.Enum(["a", "b", "c"]), pl.Enum(["9", "10"])]
    for dtype in (pl.String, pl.Categorical, pl.Enum(["new", "c"])):
        new = pl.DataFrame({"c": pl.Series(["c", "new", None], dtype=dtype), "n": [9.0, 3, 10]})
        np.testing.assert_equal(fitted.to_numpy(new), [[2, 0], [np.nan, np.nan], [np.nan, 1]])
    assert_frame_equal(fitted.inverse_transform(fitted.transform(train)), train)


def test_later_steps_see_the_learned_type(tmp_path):
    pl.DataFrame({"c": ["b", "a", "b"]}).write_parquet(path := tmp_path / "t.parquet")
    steps = fe.categorical("c"), fe.clean_text(cs.string()), fe.one_hot(cs.enum(), keep=True)
    fitted = fe.Pipeline(*steps).fit(pl.scan_parquet(path))
    assert (fitted.columns, fitted.categorical_columns) == (["c", "c_a", "c_b"], ["c"])


def test_an_enum_that_only_comes_through_keeps_its_codes():
    fitted = fe.Pipeline().fit(pl.DataFrame({"c": pl.Series(["S"], dtype=pl.Enum(["S", "L"]))}))
    for dtype in (pl.String, pl.Enum(["L", "XL"])):
        new = pl.DataFrame({"c": pl.Series(["L", "XL"], dtype=dtype)})
        np.testing.assert_equal(fitted.to_numpy(new), [[1], [np.nan]])


def test_the_matrix_takes_a_type_of_float():
    frame = pl.DataFrame({"x": [0.1, None], "n": [1, 2]})
    fitted = fe.Pipeline().fit(frame)
    for dtype in (np.float32, "float32", pl.Float32):
        matrix = fitted.to_numpy(frame, dtype=dtype)
        np.testing.assert_array_equal(matrix, np.float32([[0.1, 1], [np.nan, 2]]), strict=True)
    for dtype in (int, "no type"):
        with pytest.raises(fe.FeatureError, match="`dtype`"):
            fitted.to_numpy(frame, dtype=dtype)


def test_names_become_unique_identifiers_in_place():
    names = ["a b", "a_b", "A-B", "y!", "y", "", "é:[x]", "class", "t_-1", "名 前", "*", "z" * 70]
    frame = pl.DataFrame({name: [at] for at, name in enumerate([*names, "z" * 71, "row id"])})
    fitted = fe.safe_names().fit(frame, target="y", passthrough="row id")
    assert fitted.transform(frame).row(0) == frame.row(0)
    assert fitted.transform(frame.lazy()).collect_schema().names() == [
        "a_b_3", "a_b", "A_B_2", "y_2", "y", "column", "e_x", "class_", "t_minus_1", "名_前", "x",
        "z" * 63, "z" * 61 + "_2", "row id",
    ]  # fmt: skip
    assert_frame_equal(fitted.inverse_transform(fitted.transform(frame)), frame)
    assert fitted.lineage.row(0)[:2] == ("a_b_3", ["a b"])


def test_renaming_waits_for_learned_names_and_is_saved(tmp_path):
    frame = pl.DataFrame({"pay": ["<5", ">5"], "x 1": [1, 3]})
    steps = fe.one_hot("pay"), fe.safe_names(), fe.min_max("x_1")
    fe.Pipeline(*steps).fit(frame).save(tmp_path / "p.json")
    row = fe.load(tmp_path / "p.json").transform({"pay": ">5", "x 1": 1.5}).row(0, named=True)
    assert row == {"x_1": 0.25, "pay_lt_5": 0, "pay_gt_5": 1}


PAIRS = pl.DataFrame(
    {
        "a": ["x|y", "x", "x", None, "\\null", "x|y"] * 5,
        "b": ["z", "y|z", None, "z", "z", "z"] * 5,
        "n": [0.0, 1, 2, np.nan, 3, -0.0] * 5,
        "y": [0, 1, 1, 0, 1] * 6,
    }
)


@pytest.mark.parametrize("encode", [fe.target_encode, fe.woe_encode, fe.frequency_encode])
def test_a_struct_is_one_key(encode):
    by_hand = PAIRS.with_columns(key=pl.Series([0, 1, 2, 3, 4, 0] * 5))
    expected = encode("key").fit(by_hand, target="y").transform(by_hand, training=True)["key"]
    for fields in (["a", "b"], ["a", "b", "n"]):
        fitted = encode(pl.struct(fields)).alias("key").fit(PAIRS.lazy(), target="y")
        np.testing.assert_allclose(fitted.transform(PAIRS, training=True)["key"], expected)


def test_keys_are_labelled_by_their_fields_and_matched_by_name():
    frame = pl.DataFrame({"k": [{"city": "Oslo", "year": 2024}, {"city": None, "year": 2025}]})
    fitted = fe.one_hot("k").fit(frame)
    assert fitted.columns == ["k_Oslo|2024", "k_\\null|2025"]
    assert fitted.transform({"k": {"year": 2024.0, "city": "Oslo"}}).row(0) == (1, 0)
    assert fitted.transform({"k": {"year": 2025, "city": None}}).row(0) == (0, 1)
    assert fitted.transform({"k": {"year": 2025, "city": "Oslo"}}).row(0) == (0, 0)


def test_lightgbm_takes_the_matrix_the_names_and_the_categories():
    random = np.random.default_rng(0)
    shop = random.integers(12, size=600)
    frame = pl.DataFrame(
        {"shop: id": shop.astype(str), "size [m]": random.choice(["<1", "1,5"], 600), "y": shop % 2}
    )
    steps = fe.categorical("shop: id"), fe.one_hot("size [m]"), fe.safe_names()
    fitted = fe.Pipeline(*steps).fit(frame, target="y")
    data = lightgbm.Dataset(
        fitted.to_numpy(frame, dtype="float32"),
        frame["y"].to_numpy(),
        feature_name=fitted.columns,
        categorical_feature=fitted.categorical_columns,
    )
    options = {"objective": "binary", "num_leaves": 2, "num_threads": 1, "verbose": -1}
    options["min_data_per_group"] = 1
    model = lightgbm.train(options, data, 1)
    assert model.feature_name() == fitted.columns
    # One split parts odd shops from even ones only if it is a split on categories.
    predicted = model.predict(fitted.to_numpy(frame[::-1]))
    np.testing.assert_equal(predicted > predicted.mean(), shop[::-1] % 2 == 1)
