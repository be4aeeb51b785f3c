import ast
import re
from datetime import UTC, date, datetime, time
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from sklearn.impute import SimpleImputer

import polars_fe as fe
from tests.helpers import limited
from tests.numeric import INF, NAN, applied, frame, undone


@pytest.mark.parametrize(
    ("strategy", "theirs"), [("mean", "mean"), ("median", "median"), ("mode", "most_frequent")]
)
def test_impute_matches_scikit_learn(strategy, theirs):
    random = np.random.default_rng(0)
    x = np.where(random.random(500) < 0.2, NAN, random.poisson(30, 500))
    expected = SimpleImputer(strategy=theirs).fit_transform(x[:, None])[:, 0]
    np.testing.assert_allclose(applied(fe.impute("x", strategy), x), expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("strategy", "x", "expected"),
    [
        ("mean", [1, 2, None], [1, 2, 1.5]),
        ("median", [1.0, NAN, 3, None, 5], [1, 3, 3, 3, 5]),
        ("mean", [1.0, INF, None], [1, INF, 1]),
        ("mode", [INF, INF, 2, NAN, NAN, NAN], [INF, INF, 2, 2, 2, 2]),
    ],
)
def test_impute_skips_what_is_missing_or_infinite(strategy, x, expected):
    assert applied(fe.impute("x", strategy), x).to_list() == expected


@pytest.mark.parametrize(
    ("second", "first", "dtype"),
    [
        ("b", "a", pl.String),
        ("b", "a", pl.Categorical),
        ("a", "b", pl.Enum(["b", "a"])),
        (2**60 + 2, 2**60 + 1, pl.Int64),
        (True, False, pl.Boolean),
        (2.5, 1.5, pl.Float32),
        (Decimal("2.10"), Decimal("1.10"), pl.Decimal(9, 2)),
        (date(2024, 1, 2), date(2024, 1, 1), pl.Date),
    ],
)
def test_mode_keeps_the_type_and_takes_the_first_of_a_tie(second, first, dtype):
    result = applied(fe.impute("x", "mode"), pl.Series([second, first, None], dtype=dtype))
    assert (result.dtype, result.to_list()) == (dtype, [second, first, first])


@pytest.mark.parametrize(("strategy", "overall"), [("mean", 4.2), ("median", 6), ("mode", 6)])
def test_empty_and_unseen_groups_get_the_overall_value(strategy, overall):
    train = frame([1.5, 1.5, 6, 6, 6, None], g=list("aabbbc"))
    result = applied(fe.impute("x", strategy).over("g"), train, frame([NAN] * 4, g=list("abcd")))
    assert result.to_list() == pytest.approx([1.5, 6, overall, overall])


@pytest.mark.parametrize(
    ("dtype", "present", "value", "gives"),
    [
        (pl.UInt8, 1, 0, pl.UInt8),
        (pl.UInt8, 1, -1, pl.Float64),
        (pl.Int64, 1, 0.5, pl.Float64),
        (pl.Float32, 1, 0.5, pl.Float32),
        (pl.Boolean, True, False, pl.Boolean),
        (pl.Categorical, "a", "b", pl.Categorical),
        (pl.Enum(["z"]), "z", "b", pl.Enum(["z", "b"])),
        (pl.Date, date(2024, 1, 1), date(2000, 1, 1), pl.Date),
        (
            pl.Datetime("ms", "UTC"),
            None,
            datetime(2000, 1, 1, tzinfo=UTC),
            pl.Datetime("ms", "UTC"),
        ),
        (pl.Null, None, "b", pl.String),
    ],
)
def test_a_constant_widens_the_type_only_if_it_must(dtype, present, value, gives):
    step = fe.impute("x", "constant", value=value)
    result = applied(step, pl.Series([present, None], dtype=dtype))
    assert (result.dtype, result.to_list()) == (gives, [present or value, value])


@pytest.mark.parametrize(
    ("step", "x", "message"),
    [
        (fe.impute("x"), [NAN, None], "no values"),
        (fe.impute("x", "mode"), pl.Series([None], dtype=pl.String), "no values"),
        (fe.impute("x"), ["a"], "to_number"),
        (fe.impute("x", "constant", value=0), ["a"], "must suit its type, String, got 0"),
        (fe.impute("x", "constant", value="0"), [1], "must suit its type"),
        (fe.to_number("x"), [date(2024, 1, 1)], "Date"),
    ],
)
def test_unusable_data_raises_at_fit(step, x, message):
    with pytest.raises(fe.FeatureError, match=f"'x'.*{message}"):
        step.fit(frame(x))


@pytest.mark.parametrize(
    "call",
    [
        lambda: fe.impute("x", "average"),
        lambda: fe.impute("x", "constant"),
        lambda: fe.impute("x", "constant", value=NAN),
        lambda: fe.impute("x", value=0),
        lambda: fe.mark_missing("x", "NA"),
        lambda: fe.mark_missing("x", [[1]]),
        lambda: fe.mark_missing("x", decimal=";"),
        lambda: fe.to_number("x", decimal=";"),
    ],
)
def test_bad_arguments_raise_at_the_call(call):
    with pytest.raises(fe.FeatureError, match="must"):
        call()


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum])
def test_mark_missing_marks_and_cleans_text(dtype):
    marks = ["", " ", "n/a ", "#N/A", "NULL", "\xa0?", "NaN"]
    texts = [*marks, " cafe\u0301", "café", "Nadia"]
    x = pl.Series([*texts, None], dtype=pl.Enum(texts) if dtype is pl.Enum else dtype)
    result = applied(fe.mark_missing("x"), x)
    assert result.to_list() == [None] * len(marks) + ["café", "café", "Nadia", None]
    assert result.dtype == (pl.Enum(["café", "Nadia"]) if dtype is pl.Enum else dtype)
    assert applied(fe.mark_missing("x", clean=False), x)[-5:-3].to_list() == [None, " cafe\u0301"]


@pytest.mark.parametrize(
    ("values", "x", "expected"),
    [
        (None, [1.0, INF, -INF, NAN], [1, None, None, None]),
        (None, [1, 2], [1, 2]),
        (None, [True], [True]),
        (None, pl.Series([Decimal("1.5")]), [Decimal("1.5")]),
        (None, [[1]], [[1]]),
        ([], ["NA"], ["NA"]),
        ([-999, "Unknown"], ["-999.0", " UNKNOWN", "NA", "3"], [None, None, "NA", "3"]),
        (["-999", 1.5], [-999, 1, 2], [None, 1, 2]),
        ([-1], pl.Series([255], dtype=pl.UInt8), [255]),
        ([2**60 + 1], [2**60, 2**60 + 1], [2**60, None]),
        ([-99.9], pl.Series([-99.9, INF], dtype=pl.Float32), [None, INF]),
        ([date(1900, 1, 1), 0], [date(1900, 1, 1), date(1970, 1, 1)], [None, date(1970, 1, 1)]),
        (None, ["1", "inf", "-Infinity"], ["1", None, None]),
        (None, ["Inf", "Cav"], ["Inf", "Cav"]),
        ([-200], ["-200,0", "-200,5", "-200.00"], [None, "-200,5", None]),
        ([-9.5], pl.Series(["-9,50", "1"], dtype=pl.Enum(["-9,50", "1"])), [None, "1"]),
        ([date(1900, 1, 1)], ["1900-01-01", "1970-01-01"], [None, "1970-01-01"]),
        (["1900-01-01"], [date(1900, 1, 1), date(1970, 1, 1)], [None, date(1970, 1, 1)]),
        ([date(1900, 1, 1)], [datetime(1900, 1, 1)], [None]),
        (["00:00"], [time(0), time(1)], [None, time(1)]),
    ],
)
def test_mark_missing_matches_values_exactly(values, x, expected):
    assert applied(fe.mark_missing("x", values), x).to_list() == expected


def test_to_number_reads_text():
    x = [" 1.5 ", "-2e3", "+4", "?", "NaN", "", None, "inf"]
    assert applied(fe.to_number("x"), x).to_list() == [1.5, -2000, 4, None, None, None, None, INF]
    commas = pl.Series(["1,5", "n/a"], dtype=pl.Categorical)
    assert applied(fe.to_number("x", decimal=","), commas).to_list() == [1.5, None]


@pytest.mark.parametrize(
    ("text", "decimal"), [("1,234", "."), ("1.234", ","), ("1.234,5", ","), ("5 kg", ".")]
)
def test_to_number_raises_on_other_text(text, decimal):
    fitted = fe.to_number("x", decimal=decimal).fit(frame(["1"]))
    with pytest.raises(fe.FeatureError, match=f"to_number, column 'x'.*got {text}"):
        fitted.transform(frame(["2", text]))


def test_repairs_take_whichever_type_a_reader_gave():
    pipeline = fe.Pipeline(fe.mark_missing("x", ["?", -9]), fe.to_number("x"), fe.impute("x"))
    for train in (["1", "?", "3"], [1, -9, 3]):
        fitted = pipeline.fit(frame(train))
        for new in (["4.5", "?"], [4.5, -9]):
            assert fitted.transform(frame(new))["x"].to_list() == [4.5, 2]


def test_is_missing_adds_a_column():
    train = frame([1.0, NAN, None], s=["a", None, ""])
    result = fe.is_missing(["x", "s"]).fit(train).transform(train)
    assert result.drop("x", "s").to_dict(as_series=False) == {
        "x_missing": [False, True, True],
        "s_missing": [False, True, False],
    }


def test_inverse_passes_through_repairs():
    step = fe.sqrt(fe.impute(fe.to_number(fe.mark_missing("x"))))
    assert undone(step, ["4", "?"]).to_list() == [4, 4]


@pytest.mark.parametrize("mark", ["n/a", "not recorded at all", "überfällig"])
def test_a_mark_of_any_length_matches_in_any_case(mark):
    texts = [mark, mark.upper(), f" {mark.title()} ", mark.swapcase()[:-1] + mark[-1], mark + "x"]
    result = pl.DataFrame({"t": texts}).select(fe.mark_missing("t", [mark.title()]))
    assert result["t"].to_list() == [None, None, None, None, mark + "x"]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum])
@pytest.mark.parametrize("texts", [["NA", "EU"], ["None", "Brick"], ["-", "+"], ["empty", "1-2"]])
def test_a_mark_that_may_be_real_raises_and_the_advice_settles_it(texts, dtype):
    texts = [*texts, "?", "7"]
    train = frame(pl.Series(texts, dtype=pl.Enum(texts) if dtype is pl.Enum else dtype))
    with pytest.raises(fe.FeatureError, match=r"'x'.*may be real"):
        train.select(fe.mark_missing("x"))
    with limited(BATCH_CELLS=1), pytest.raises(fe.FeatureError, match=r"'x'.*may be real") as error:
        fe.mark_missing("x").fit(train.lazy())
    keep, erase = map(ast.literal_eval, re.findall("`values=(.*?)`", str(error.value)))
    assert applied(fe.mark_missing("x", keep), train).to_list() == [*texts[:2], None, "7"]
    assert applied(fe.mark_missing("x", erase), train).to_list() == [None, texts[1], None, "7"]


@pytest.mark.parametrize("dtype", [pl.String, pl.Enum])
@pytest.mark.parametrize(
    "value",
    ["-2e3", "1,5", "$1,200.50", "12 %", "2024-01-31", "31/1/24 9:30", "5 Jan 2020", "09:30:00",
     "2024-01-31T09:30:00.5+01:00", "January 5, 2020"],
)  # fmt: skip
def test_among_numbers_or_dates_every_mark_is_missing(value, dtype):
    texts = [value, " NA", "None", "empty", "-"]
    x = pl.Series(texts, dtype=pl.Enum(texts) if dtype is pl.Enum else dtype)
    assert applied(fe.mark_missing("x"), x).to_list() == [value, None, None, None, None]


def test_the_fit_settles_what_a_doubtful_mark_means_in_new_data(tmp_path):
    assert applied(fe.mark_missing("x"), ["EU", "AF"], ["NA", "?"]).to_list() == ["NA", None]
    assert applied(fe.mark_missing("x"), ["1", "2"], ["NA", "EU"]).to_list() == [None, "EU"]
    fe.impute(fe.to_number(fe.mark_missing("x"))).fit(frame([1, 3])).save(tmp_path / "p.json")
    assert fe.load(tmp_path / "p.json").transform(frame(["5", "NA"]))["x"].to_list() == [5, 2]


def test_a_mark_matches_with_a_decimal_comma():
    step = fe.to_number(fe.mark_missing("x", [-200]), decimal=",")
    assert applied(step, ["-200,0", "1,5", "-200"]).to_list() == [None, 1.5, None]
    assert applied(fe.mark_missing("x", ["-200,0"], decimal=","), [-200, 1]).to_list() == [None, 1]


def test_a_comma_that_may_separate_thousands_raises_and_the_advice_settles_it():
    x = ["-200,000", "1,000"]
    with pytest.raises(fe.FeatureError, match=r"'x'.*decimal=','.*got -200,000"):
        fe.mark_missing("x", [-200]).fit(frame(x)).transform(frame(x))
    assert applied(fe.mark_missing("x", [-200], decimal=","), x).to_list() == [None, "1,000"]
    assert applied(fe.mark_missing("x", [-200], decimal="."), x).to_list() == x
