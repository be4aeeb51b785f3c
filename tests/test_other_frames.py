import datetime as dt
import importlib
import sys

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from polars.testing import assert_frame_equal
from sklearn.preprocessing import StandardScaler

import polars_fe as fe
from polars_fe.frames import as_series

DF = pl.DataFrame(
    {
        "x": [1.0, None, 4.0, 8.0, 3.0, 5.0],
        "n": [3, 1, 4, 1, 5, 9],
        "city": ["a", "b", None, "a", "b", "b"],
        "y": [0, 1, 0, 0, 1, 1],
    }
)


def dataset(folder):
    for index, part in enumerate(DF.iter_slices(4)):
        part.write_parquet(folder / f"{index}.parquet")
    return ds.dataset(folder)


KINDS = {
    "pandas": lambda _: DF.to_pandas().set_axis(list("uvwxyz")),
    "pandas, nullable": lambda _: DF.to_pandas().convert_dtypes(),
    "pandas, categorical": lambda _: DF.to_pandas().astype({"city": "category"}),
    "pandas, objects": lambda _: DF.to_pandas().astype({"city": object}),
    "pandas, arrow": lambda _: DF.to_pandas(use_pyarrow_extension_array=True),
    "table": lambda _: pa.concat_tables(part.to_arrow() for part in DF.iter_slices(4)),
    "record batch": lambda _: DF.to_arrow().to_batches()[0],
    "dataset": dataset,
}


@pytest.fixture(params=KINDS)
def frame(request, tmp_path):
    return KINDS[request.param](tmp_path)


def test_fit_and_transform_agree_with_polars_input(frame):
    steps = fe.Pipeline(
        pl.col("city").alias("rate"),
        fe.target_encode("rate", folds=2),
        fe.impute("x"),
        fe.standardize(cs.numeric()),
        fe.one_hot("city"),
    )
    theirs, ours = steps.fit(frame, target="y"), steps.fit(DF, target="y")
    for training in (True, False):
        expected = ours.to_numpy(DF, training=training)
        for fitted, rows in [(theirs, frame), (theirs, DF), (ours, frame)]:
            np.testing.assert_allclose(fitted.to_numpy(rows, training=training), expected)


def test_only_a_dataset_stays_lazy(frame):
    result = fe.standardize("x").fit(frame).transform(frame)
    assert isinstance(result, pl.LazyFrame if isinstance(frame, ds.Dataset) else pl.DataFrame)
    expected = StandardScaler().fit_transform(DF.select("x").to_numpy())
    np.testing.assert_allclose(result.lazy().select("x").collect(), expected)


@pytest.mark.parametrize("score", ["chi2", "mutual_info", "anova_f"])
def test_scores_agree_with_polars_input(frame, score):
    assert_frame_equal(*(getattr(fe, score)(each, target="y") for each in (frame, DF)))


@pytest.mark.parametrize("other", [np.ones((2, 2)), pd.Series([1.0]), "data.parquet"])
def test_anything_else_is_refused(other):
    with pytest.raises(fe.FeatureError, match=f"`frame` must be .*got {type(other).__name__}"):
        fe.standardize("x").fit(other)


@pytest.mark.parametrize(
    ("module", "package"), [("plot", "altair"), ("sklearn", "sklearn"), ("dask", "distributed")]
)
def test_a_missing_extra_gives_its_install_command(monkeypatch, module, package):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"polars_fe.{module}", raising=False)
    with pytest.raises(ImportError, match=rf"pip install .*\[{module}\]"):
        importlib.import_module(f"polars_fe.{module}")


def converted(frame):
    """The table as the library sees it."""
    return fe.Pipeline().fit(frame).transform(frame).lazy().collect()


def as_dataset(frame, folder):
    frame.to_parquet(folder / "table.parquet")
    return ds.dataset(folder)


SIZES = pd.DataFrame(
    {"size": pd.Categorical(["mid", "low", None, "high"], ["low", "mid", "high"], ordered=True)}
)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame, _: frame,
        lambda frame, _: pa.table(frame),
        lambda frame, _: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
        lambda frame, _: {"size": frame["size"]},
        as_dataset,
    ],
)
def test_ordered_categories_keep_their_order(convert, tmp_path):
    frame = convert(SIZES, tmp_path)
    codes = fe.ordinal("size").fit(frame).transform(frame).lazy().collect()
    assert codes["size"].to_list() == [1, 0, None, 2]


def test_the_parts_of_an_arrow_column_must_agree_on_the_order():
    def table(*dictionaries):
        parts = [pa.DictionaryArray.from_arrays([0], each, ordered=True) for each in dictionaries]
        return pa.table({"size": pa.chunked_array(parts)})

    sizes = converted(table(["low", "high"], ["low", "mid", "high"], ["mid"]))["size"]
    assert sizes.to_list() == ["low", "low", "mid"]
    assert sizes.dtype == pl.Enum(["low", "mid", "high"])
    with pytest.raises(fe.FeatureError, match="column 'size': its parts order"):
        converted(table(["low", "high"], ["high", "low"]))


@pytest.mark.parametrize("convert", [lambda frame: frame, pa.table])
@pytest.mark.parametrize("kind", [int, float])
def test_categories_that_are_numbers_are_not_scaled(convert, kind):
    shops = pd.Series([10, 2, 30], dtype=kind).astype("category")
    frame = convert(pd.DataFrame({"shop": shops, "x": [1, 2, 3]}))
    result = fe.min_max(cs.numeric()).fit(frame).transform(frame)
    assert result.to_dict(as_series=False) == {"shop": ["10", "2", "30"], "x": [0, 0.5, 1]}
    assert fe.ordinal("shop").fit(frame).transform(frame)["shop"].to_list() == list(shops.cat.codes)


def test_unordered_text_gains_no_order():
    frame = pd.DataFrame({"month": pd.Categorical(["Jan", "Feb"])})
    assert converted(frame).schema["month"] == pl.Categorical


@pytest.mark.parametrize("convert", [lambda frame: frame, pa.table])
@pytest.mark.parametrize("kind", ["category", "interval"])
def test_the_bins_of_pandas_are_categories(convert, kind):
    frame = pd.DataFrame({"age": pd.cut([50, 3, 7], [0, 5, 10, 100])})
    given = convert(frame.astype(kind))
    encoded = fe.one_hot("age").fit(given).transform(given)
    assert_frame_equal(encoded, pl.from_pandas(pd.get_dummies(frame, dtype=np.uint8)))


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (SIZES["size"], pd.Categorical(["high", "huge", "mid"], ordered=True)),
        (SIZES["size"], pd.Categorical(["high", "huge", "mid"])),
        (SIZES["size"], ["high", "huge", "mid"]),
        (pd.Categorical([2, 10, 30]), pd.Categorical([30, 4, 10])),
        (pd.Categorical([2, 10, 30]), pd.Categorical([30.0, np.nan, 10.0])),
    ],
)
def test_another_frame_may_have_other_categories(fitted, given):
    encoder = fe.ordinal("c").fit(pd.DataFrame({"c": fitted}))
    assert encoder.transform(pd.DataFrame({"c": given}))["c"].to_list() == [2, None, 1]


@pytest.mark.parametrize("classes", [[0, 1], [2, 10], [False, True], ["low", "high"]])
def test_the_later_category_of_a_target_is_the_positive_one(classes):
    frame = DF.to_pandas().assign(y=pd.Categorical.from_codes(DF["y"], classes, ordered=True))
    step = fe.target_encode("city")
    np.testing.assert_allclose(
        step.fit(frame, target="y").to_numpy(frame, training=False),
        step.fit(DF, target="y").to_numpy(DF, training=False),
    )


DAY, NOON = dt.date(2020, 1, 1), dt.datetime(2020, 1, 1, 12)
CELLS = [
    (["a", np.nan, None, pd.NA, pd.NaT, np.float32("nan")], ["a", None, None, None, None, None]),
    ([np.nan, "NaN", np.str_("b")], [None, "NaN", "b"]),
    ([np.int64(1), 2.5], [1.0, 2.5]),
    ([np.float32(0.5), 1.1], [0.5, 1.1]),
    ([np.int8(1), 300], [1, 300]),
    ([2**53 + 1, np.nan], [2**53 + 1, None]),
    ([1, 2**63], [1, 2**63]),
    ([np.True_, np.nan, False], [True, None, False]),
    ([1, "a", 2.5, np.nan], ["1", "a", "2.5", None]),
    ([DAY, NOON, pd.NaT], [dt.datetime(2020, 1, 1), NOON, None]),
    ([np.datetime64(NOON, "s"), np.datetime64("NaT", "s"), pd.Timestamp(NOON)], [NOON, None, NOON]),
    ([[], ["a", np.nan], np.nan, {"b"}], [[], ["a", None], None, ["b"]]),
    ([np.array([1]), np.array([2.5])], [[1.0], [2.5]]),
    ([np.array([1, 2]), np.array([3])], [[1, 2], [3]]),
    ([{"a": np.int64(1)}, None, {"a": 2.5}], [{"a": 1.0}, None, {"a": 2.5}]),
]


@pytest.mark.parametrize(("cells", "expected"), CELLS)
def test_python_cells_keep_their_values(cells, expected):
    column = pd.Series(cells, dtype=object)
    for frame in ([{"c": cell} for cell in cells], {"c": cells}, pd.DataFrame({"c": column})):
        assert_frame_equal(converted(frame), pl.DataFrame({"c": expected}, strict=False))


@pytest.mark.parametrize(
    "row",
    [{"tags": []}, {"tags": ["a"], "more": ["b", "c"]}, {"place": {"x": 1}}, {"raw": b"ab"}],
)
def test_a_dict_that_holds_no_columns_is_one_row(row):
    assert converted(row).to_dicts() == [row]


def test_a_row_with_an_empty_list_is_encoded():
    fitted = fe.multi_hot("tags").fit([{"tags": ["a"]}, {"tags": ["b"]}])
    assert fitted.to_numpy({"tags": []}).tolist() == [[0, 0]]


@pytest.mark.parametrize(
    "odd",
    [
        [1, "a"],
        [1, [1]],
        [DAY, 1],
        [object(), {"a": object()}],
        [[object()], []],
        [1j, 2j],
        pd.Series([2**200, 1], dtype=object),
        np.array([1, 2], ">i4"),
        np.array([1, 2], np.longdouble),
        pd.arrays.SparseArray([1.0, np.nan]),
        pd.period_range("2020", periods=2, freq="M"),
        pd.Categorical([1, "a"]),
        pd.Categorical([None, None]),
        pd.Categorical([(1, 2), (3, 4)]),
    ],
)
def test_an_odd_column_that_no_step_reads_does_no_harm(odd, tmp_path):
    frame = pd.DataFrame({"x": [1, 3], "odd": odd})
    fe.standardize("x").fit(frame).save(tmp_path / "file.json")
    result = fe.load(tmp_path / "file.json").transform(frame)
    assert result["x"].to_list() == [-1, 1]
    assert [cell is None for cell in result["odd"]] == list(frame["odd"].isna())


def test_an_offset_that_polars_lacks_is_blamed_on_its_column():
    frame = pd.DataFrame({"at": pd.to_datetime(["2020-01-01T09:00+05:30"])})
    for table in (frame, pa.table(frame)):
        with pytest.raises(fe.FeatureError, match=r"column 'at'.*tz_convert.*\+05:30"):
            converted(table)
    assert converted(frame.assign(at=frame["at"].dt.tz_convert("Asia/Kolkata"))).item().hour == 9


def test_any_other_failure_names_its_column():
    with pytest.raises(fe.FeatureError, match="can't hold column 'text'"):
        converted(pd.DataFrame({"text": pd.Series(["\ud800"], dtype=object)}))


def test_columns_of_one_name_are_refused():
    with pytest.raises(fe.FeatureError, match="two columns are called '1'"):
        converted(pd.DataFrame([[1, 2]], columns=[1, "1"]))


@pytest.mark.parametrize(
    "column",
    [
        [np.int64(1), None, 2.5],
        np.array([1, np.nan, 2.5], object),
        np.ma.array([1, 0, 2.5], mask=[0, 1, 0]),
        pd.Series([1, np.nan, 2.5], name="other"),
        pl.Series("other", [1.0, None, 2.5]),
        pa.array([1, None, 2.5]),
    ],
)
def test_any_column_becomes_a_series(column):
    assert_frame_equal(as_series(column, "y").to_frame(), pl.DataFrame({"y": [1.0, None, 2.5]}))
