import datetime as dt
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.preprocessing import MultiLabelBinarizer, OneHotEncoder, OrdinalEncoder

import polars_fe as fe
from polars_fe.transforms import encoding
from tests.helpers import Counted, limited

RANDOM = np.random.default_rng(0)
TRAIN = pl.DataFrame({"c": [f"k{i}" for i in RANDOM.zipf(1.5, 3000) % 300]})
NEW = pl.DataFrame({"c": ["k1", "new", "k2"]})


def frame(values, dtype=None):
    return pl.Series("c", values, dtype).to_frame()


def applied(step, train, new=None):
    return step.fit(train).transform(train if new is None else new)


@pytest.mark.parametrize("rows", [40, 3000])
@pytest.mark.parametrize("drop_first", [False, True])
def test_one_hot_equals_scikit_learn(rows, drop_first):
    train = TRAIN.head(rows)
    reference = OneHotEncoder(sparse_output=False, drop="first" if drop_first else None)
    expected = reference.fit_transform(train)
    result = applied(fe.one_hot("c", drop_first=drop_first), train)
    assert result.columns == list(reference.get_feature_names_out(["c"]))
    assert set(result.dtypes) == {pl.UInt8}
    np.testing.assert_array_equal(result.to_numpy(), expected)


@pytest.mark.parametrize("size", [255, 256, 257])
def test_unseen_categories_are_zeros_at_any_width(size):
    result = applied(fe.one_hot("c"), frame(range(size)), frame([size - 1, -1, None]))
    assert result.sum_horizontal().to_list() == [1, 0, 0]


def test_missing_values_in_one_hot():
    new = frame(["q", "new", None])
    assert applied(fe.one_hot("c"), frame(["p", "q"]), new).rows() == [(0, 1), (0, 0), (0, 0)]
    dropped = fe.one_hot("c", drop_first=True)
    for train in (["p", "q"], ["q", "p"]):
        assert applied(dropped, frame(train), new)["c_q"].to_list() == [1, 0, None]
    assert applied(dropped, frame(["p", "q", None]), new).rows() == [(1, 0), (0, 0), (0, 1)]
    assert new.select(fe.one_hot("c", ["q", None])).rows() == [(1, 0), (0, 0), (0, 1)]
    assert applied(fe.one_hot("c"), frame(["null", None, "k"])).columns == [
        "c_k", "c_null", "c_missing",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("df", "names"),
    [
        (frame(["s", None], pl.Enum(["s", "m"])), ["c_s", "c_m"]),
        (frame([False, None]), ["c_false", "c_true"]),
    ],
)
def test_types_with_known_categories_work_inline_and_a_fit_adds_missing(df, names):
    assert df.select(fe.one_hot("c")).to_dict(as_series=False) == {
        names[0]: [1, 0],
        names[1]: [0, 0],
    }
    assert fe.one_hot("c").fit(df).columns == [*names, "c_missing"]
    assert fe.one_hot("c").fit(df.head(1)).columns == names


def test_a_fit_on_an_enum_takes_unseen_text():
    train = frame(["s", "m"], pl.Enum(["s", "m"]))
    assert applied(fe.one_hot("c"), train, frame(["m", "xl"])).rows() == [(0, 1), (0, 0)]
    with pytest.raises(fe.FeatureError, match="fitted as"):
        applied(fe.one_hot("c"), train, frame([1.5]))


@pytest.mark.parametrize("dtype", [pl.Boolean, pl.Float32, pl.Int64()])
def test_the_type_of_indicators(dtype):
    result = applied(fe.one_hot("c", dtype=dtype, keep=True), frame(["a", "b"]))
    assert result.schema == {"c": pl.String, "c_a": dtype, "c_b": dtype}
    assert result.rows() == [("a", 1, 0), ("b", 0, 1)]


@pytest.mark.parametrize(
    "values",
    [
        [2**62 + 1, 2**62],
        [0.1 + 0.2, 0.3],
        [dt.date(2021, 1, 1), dt.date(2020, 1, 1)],
        [dt.timedelta(microseconds=2), dt.timedelta(microseconds=1)],
        [dt.time(1, 0, 0, 2), dt.time(1, 0, 0, 1)],
        [Decimal("1.11"), Decimal("1.10")],
        [b"\xff", b"\xfe"],
        ["^a.*$", "*"],
        [True, False],
    ],
    ids=lambda values: type(values[0]).__name__,
)
def test_categories_stay_exact_there_and_back(values):
    df = frame([*values, None])
    assert applied(fe.ordinal("c"), df)["c"].to_list() == [1, 0, None]
    assert df.select(fe.ordinal("c", values))["c"].to_list() == [0, 1, None]
    assert df.select(fe.group_rare("c"))["c"].n_unique() == 3
    for step in (fe.one_hot("c"), fe.one_hot("c", drop_first=True), fe.ordinal("c")):
        fitted = step.fit(df)
        assert_frame_equal(fitted.inverse_transform(fitted.transform(df)), df, check_exact=True)


def test_inverses_give_null_for_what_they_cannot_know():
    df = frame(["a", "b", "c"])
    fitted = fe.one_hot("c", drop_first=True).fit(df)
    partial = fitted.transform(df).select("c_c")
    assert fitted.inverse_transform(partial)["c"].to_list() == [None, None, "c"]
    codes = frame([None, 2, 3])
    assert fe.ordinal("c").fit(df).inverse_transform(codes)["c"].to_list() == [None, "c", None]


def test_ordinal_equals_scikit_learn():
    reference = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan).fit(TRAIN)
    new = pl.concat([TRAIN, NEW])
    np.testing.assert_array_equal(applied(fe.ordinal("c"), TRAIN, new), reference.transform(new))


@pytest.mark.parametrize("dtype", [pl.List(pl.Int64), pl.List(pl.Float64), pl.Array(pl.Int16, 4)])
def test_multi_hot_equals_scikit_learn(dtype):
    lists = np.random.default_rng(1).integers(0, 150, (300, 4)).tolist()
    result = applied(fe.multi_hot("c"), frame(lists).cast(dtype))
    np.testing.assert_array_equal(result, MultiLabelBinarizer().fit_transform(lists))


def test_multi_hot_with_missing_and_unseen():
    train = frame([["b", None], [], None, ["a", "a"]])
    new = pl.concat([train, frame([["z", "b"]])])
    expected = [(0, 1), (0, 0), (None, None), (1, 0), (0, 1)]
    assert applied(fe.multi_hot("c"), train, new).rows() == expected
    assert new.select(fe.multi_hot("c", ["a", "b"])).rows() == expected


@pytest.mark.parametrize("held", [8, 50_000])
@pytest.mark.parametrize(
    "options",
    [{"min_frequency": 0.01}, {"min_frequency": 3}, {"min_frequency": 1, "max_categories": 6}],
    ids=str,
)
def test_group_rare_equals_scikit_learn_however_little_it_holds(options, held, tmp_path):
    reference = OneHotEncoder(**options).fit(TRAIN)
    rare = reference.infrequent_categories_[0].tolist()
    expected = TRAIN.select(pl.col("c").replace(rare, "rare"))
    assert_frame_equal(TRAIN.select(fe.group_rare("c", **options)), expected)
    TRAIN.write_parquet(tmp_path / "t.parquet", row_group_size=500)
    with limited(BATCH_CELLS=500) as patch:
        patch.setattr(encoding, "HELD_CATEGORIES", held)
        result = applied(
            fe.group_rare("c", **options), pl.scan_parquet(tmp_path / "t.parquet"), TRAIN
        )
    assert_frame_equal(result, expected)


def test_group_rare_on_the_edge():
    df = frame(["a"] * 7 + ["b"] * 6 + [None] * 87)
    result = applied(fe.group_rare("c", min_frequency=0.07), df, frame(["a", "b", "z", None]))
    assert result["c"].to_list() == ["a", "rare", "rare", None]
    tied = frame(["a", "z"], pl.Enum(["z", "a"])).select(fe.group_rare("c", max_categories=2))
    assert tied["c"].to_list() == ["rare", "z"]


def test_group_rare_holds_no_identifier():
    ids = frame(np.where(np.arange(200_000) % 50, np.arange(200_000), -1))
    with limited(DISTINCT_VALUES=60_000, BATCH_CELLS=50_000):
        fitted = fe.one_hot(fe.group_rare("c")).fit(Counted(ids).scan())
        assert fitted.columns == ["c_-1", "c_rare"]
        with pytest.raises(fe.LimitError, match="identifier"):
            fe.group_rare("c", min_frequency=1).fit(Counted(ids).scan())


def test_frequency_encode():
    train = frame([1.0, 1.0, 2.0, None, float("nan")])
    result = applied(fe.frequency_encode("c"), train, frame([1.0, 2.0, None, 9.0]))
    assert result["c"].to_list() == [0.4, 0.2, 0.4, 0]


def test_groups_learn_their_own_and_empty_ones_take_the_overall():
    train = pl.DataFrame({"g": list("pppqqr"), "c": ["a", "a", "b", "b", "c", None]})
    new = pl.DataFrame({"g": list("pqqrs"), "c": ["b", "b", "a", "b", "c"]})

    def result(step):
        return applied(step.over("g"), train, new)["c"].to_list()

    assert result(fe.ordinal("c")) == [1, 0, None, 1, 2]
    assert result(fe.group_rare("c", min_frequency=2)) == ["rare", "rare", "rare", "b", "rare"]
    assert result(fe.frequency_encode("c")) == pytest.approx([1 / 3, 1 / 2, 0, 0, 1 / 6])
    fitted = fe.ordinal("c").over("g").fit(train)
    assert_frame_equal(fitted.inverse_transform(fitted.transform(train)), train)


@pytest.mark.parametrize(
    ("step", "df", "message"),
    [
        (fe.one_hot("p"), pl.DataFrame({"p": ["q", "s"], "p_q": 1}), "'p'.*'p_q'"),
        (fe.one_hot("c"), frame(["missing", None]), "share a column"),
        (fe.one_hot("c", max_categories=2), frame([1, 2, 3]), "max_categories"),
        (fe.one_hot("c"), frame(range(500_000)), "group_rare"),
        (fe.one_hot("c"), frame([None], pl.String), "no values"),
        (fe.one_hot("c", [1.5]), frame([1]), "column's type"),
        (fe.ordinal("c", [1]), frame(["1"]), "column's type"),
        (fe.ordinal("c"), frame([[1]]), "plain type"),
        (fe.multi_hot("c"), frame(["a"]), "needs lists"),
        (fe.group_rare("c"), frame(["rare"]), "label="),
    ],
)
def test_data_that_is_refused(step, df, message):
    with pytest.raises(fe.FeatureError, match=message):
        step.fit(df)


def test_inline_one_hot_of_text_shows_the_fitted_form():
    with pytest.raises(fe.FeatureError, match=r"\.fit\(frame\)"):
        TRAIN.lazy().select(fe.one_hot("c")).collect_schema()


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (fe.one_hot, {"categories": ["a", "a"]}),
        (fe.one_hot, {"categories": [None, "a"]}),
        (fe.one_hot, {"categories": "ab"}),
        (fe.one_hot, {"dtype": pl.String}),
        (fe.one_hot, {"dtype": int}),
        (fe.ordinal, {"categories": ["a", None]}),
        (fe.group_rare, {"min_frequency": 1.5}),
        (fe.group_rare, {"max_categories": 1}),
    ],
)
def test_bad_arguments_raise_at_the_call(function, options):
    with pytest.raises(fe.FeatureError, match=next(iter(options))):
        function("c", **options)
