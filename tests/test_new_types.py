"""At transform time, what reads a column says which types will do."""

import datetime as dt
import io
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from tests.catalogue import TRANSFORMS, step_of, table
from tests.helpers import assert_same


def applied(step, fitted_on, given):
    fitted = fe.Pipeline(step).fit(pl.DataFrame({"x": fitted_on}))
    new = pl.DataFrame({"x": given})
    eager = fitted.transform(new)
    assert_frame_equal(fitted.transform(new.lazy()).collect(), eager)
    return eager.to_series().to_list()


@pytest.mark.parametrize("fitted_as", [pl.Int64, pl.UInt8, pl.Float64, pl.Decimal(5, 0)])
@pytest.mark.parametrize(
    ("given", "number"),
    [([2.5], 2.5), ([300], 300), ([-1], -1), ([Decimal("2.5")], 2.5), ([" 2.5"], 2.5), ([True], 1)],
)
def test_arithmetic_takes_any_number(fitted_as, given, number):
    train = pl.Series([1, 3]).cast(fitted_as)
    assert applied(fe.standardize("x"), train, given) == [number - 2]
    assert applied(fe.square(fe.impute("x", "mode")), train, given) == [number**2]
    assert applied(fe.square(fe.impute("x", "constant", value=0)), train, given) == [number**2]
    assert applied(fe.binarize("x", 2), train, given) == [number > 2]
    doubled = fe.Pipeline(pl.col("x") * 2 + 1, fe.standardize("x"))
    assert applied(doubled, train, given) == [number - 2]


def test_an_expression_that_is_no_arithmetic_gets_its_fitted_type():
    assert applied(pl.col("x").cast(pl.String), [1, 3], [2.0, None]) == ["2", None]
    with pytest.raises(fe.FeatureError, match=r"'x' was fitted as Int64.*2\.5"):
        applied(pl.col("x").cast(pl.String), [1, 3], [2.5])


def test_narrow_integers_dont_wrap():
    assert applied(pl.col("x") * 100, [1, 3], pl.Series([100], dtype=pl.Int8)) == [10_000]


@pytest.mark.parametrize("given", [[2.5], ["text"], [dt.date(2020, 1, 1)], [[1]]])
def test_a_column_that_no_step_reads_comes_through_as_it_is(given):
    fitted = fe.min_max("a").fit(pl.DataFrame({"a": [0, 2], "x": [1, 3]}))
    new = pl.DataFrame({"a": [1], "x": given})
    assert_frame_equal(fitted.transform(new), new.with_columns(a=0.5))
    if given != [2.5]:
        with pytest.raises(fe.FeatureError, match="'x'"):
            fitted.to_numpy(new)


def test_another_file_of_the_same_table():
    steps = fe.Pipeline(fe.mark_missing("x"), fe.impute("x"))
    assert applied(steps, [1, 3], ["5", "NA"]) == [5, 2]
    assert applied(fe.mark_missing("x"), [1, 3], ["5", "NA"]) == [5, None]
    assert applied(fe.ordinal(fe.mark_missing("x")), [1, 3], ["3", "NA", "7"]) == [1, None, None]
    with pytest.raises(fe.FeatureError, match=r"'x'.*`mark_missing`.*got NA"):
        applied(fe.impute("x"), [1, 3], ["5", "NA"])


def test_codes_that_a_reader_took_for_numbers():
    assert applied(fe.ordinal("x"), ["1", "2", "3b"], [2, 9]) == [1, None]
    assert applied(fe.ordinal("x"), ["1", "2", "3b"], [2.0, np.nan]) == [1, None]
    with pytest.raises(fe.FeatureError, match="'x' was fitted as String; read it as text"):
        applied(fe.ordinal("x"), ["01", "02", "3b"], [2])


def test_a_block_of_columns_in_several_new_types():
    train = pl.DataFrame({f"x{i}": [i, i + 2] for i in range(12)})
    fitted = fe.standardize(cs.all()).fit(train)
    cells = [2.5, "7", None, 4, np.float32(0.5), True] * 2
    expected = [None if c is None else float(c) - i - 1 for i, c in enumerate(cells)]
    assert list(fitted.transform(dict(zip(train.columns, cells, strict=True))).row(0)) == expected


PARIS = pl.Series([dt.datetime(2024, 3, 9, 14, 30)]).dt.replace_time_zone("Europe/Paris")


@pytest.mark.parametrize(
    ("value", "texts"),
    [
        ([dt.date(2024, 3, 9)], ["2024-03-09", "2024-03-09T00:00:00.000"]),
        ([dt.datetime(2024, 3, 9, 14, 30)], ["2024-03-09T14:30:00", "2024-03-09 14:30"]),
        ([dt.datetime(2024, 3, 9)], ["2024-03-09"]),
        (PARIS, ["2024-03-09T13:30:00.000Z", "2024-03-09T19:00:00+05:30"]),
        ([dt.time(14, 30)], ["14:30:00", "14:30"]),
    ],
)
def test_iso_text_is_read_for_dates_and_times(value, texts):
    train = pl.DataFrame({"t": value})
    fitted = fe.date_parts("t").fit(train)
    for text in texts:
        assert_frame_equal(fitted.transform({"t": text}), fitted.transform(train))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ([dt.date(2024, 3, 9)], "09/03/2024"),
        ([dt.date(2024, 3, 9)], "09-03-24"),
        ([dt.date(2024, 3, 9)], "2024-03-09T10:00:00"),
        ([dt.datetime(2024, 3, 9)], "2024-03-09T10:00:00Z"),
        (PARIS, "2024-03-09T10:00:00"),
    ],
)
def test_other_dates_would_be_a_guess(value, text):
    with pytest.raises(fe.FeatureError, match=r"column 't'.*write it like"):
        fe.date_parts("t").fit(pl.DataFrame({"t": value})).transform({"t": text})


@pytest.mark.parametrize("name", TRANSFORMS)
def test_json_records_give_the_features_of_the_frame(name):
    new = table(1, 30)
    fitted = step_of(name).fit(table(), target="y")
    records = json.loads(json.dumps(new.to_dicts(), default=dt.datetime.isoformat))
    written = fitted.lineage.filter(pl.col("steps").list.len() > 0)["column"].to_list()
    one, other = (fitted.transform(rows, training=False)[written] for rows in (records, new))
    assert_same(one, other)


SHOPS = pd.DataFrame({"shop": [2, 10, 2, 10], "x": [0.0, 1, 2, 3], "y": [0, 1, 1, 0]})


@pytest.mark.parametrize("given_as", ["category", int, float])
@pytest.mark.parametrize("fitted_as", ["category", int])
@pytest.mark.parametrize(
    "step",
    [
        fe.ordinal("shop"),
        fe.Pipeline(fe.impute("shop", "mode"), fe.one_hot("shop")),
        fe.Pipeline(fe.standardize("x").over("shop"), fe.drop("shop")),
    ],
)
def test_numbers_are_the_same_categories_in_any_type(step, fitted_as, given_as):
    new = pd.DataFrame({"shop": [10, 4], "x": [0.0, 1]})
    fitted = step.fit(SHOPS.astype({"shop": fitted_as}), target="y")
    expected = step.fit(SHOPS, target="y").to_numpy(new)
    np.testing.assert_allclose(fitted.to_numpy(new.astype({"shop": given_as})), expected)


def test_options_name_categories_by_their_numbers():
    frame = SHOPS.astype({"shop": "category", "y": "category"})
    for step in (fe.woe_encode("shop", positive=1, folds=2), fe.one_hot("shop", [10, 2])):
        ours, plain = (step.fit(f, target="y").to_numpy(f, training=False) for f in (frame, SHOPS))
        np.testing.assert_allclose(ours, plain)


def test_a_dict_of_lists_is_one_row_for_a_pipeline_fitted_on_lists():
    fitted = fe.multi_hot("tags").fit([{"tags": ["a"]}, {"tags": ["b"]}])
    assert fitted.to_numpy({"tags": ["a", "b"]}).tolist() == [[1, 1]]


CSV = "x,c,y\n1,a,0\n,b,1\n5,a,\n9,b,1\n2,a,0\n4,,0\n"


@pytest.mark.parametrize("read", [pl.read_csv, pl.scan_csv])
@pytest.mark.parametrize(
    "steps",
    [
        [fe.impute("x"), fe.standardize("x"), fe.one_hot("c")],
        [fe.target_encode("c", folds=2), fe.impute("c", "mean"), fe.standardize("c")],
        [fe.aggregate(pl.len()).alias("rows")],
        [fe.drop_missing(0.2)],
    ],
)
def test_a_fit_with_a_target_skips_blank_lines(steps, read):
    clean, blank = (read(io.BytesIO(text.encode())) for text in (CSV, CSV + "\n\n,,\n"))
    expected = fe.Pipeline(*steps).fit(clean, target="y").transform(clean, training=True)
    fitted = fe.Pipeline(*steps).fit(blank, target="y")
    assert_frame_equal(fitted.transform(clean, training=True), expected)
    assert_frame_equal(fitted.transform(blank, training=True).head(6), expected)
