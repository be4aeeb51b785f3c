"""An error's advice works when it is followed."""

from datetime import date, time, timedelta

import polars as pl
import pytest

import polars_fe as fe

X = pl.col("x")
STAMPS = ["2024-01-31 09:30:00", "2024-02-01 10:00:00"]
SPANS = [timedelta(hours=1), timedelta(hours=2)]
FORMAT = "%Y-%m-%d %H:%M:%S"
SIZES = pl.Series(["S", "L"], dtype=pl.Enum(["S", "L"]))


@pytest.mark.parametrize(
    ("function", "values", "advice", "followed"),
    [
        (fe.date_parts, STAMPS, f'`.str.to_datetime("{FORMAT}")`',
         fe.date_parts(X.str.to_datetime(FORMAT))),
        (fe.date_parts, pl.Series(STAMPS, dtype=pl.Categorical), "`.cast(pl.String).str.to_date",
         fe.date_parts(X.cast(pl.String).str.to_datetime(FORMAT))),
        (fe.date_parts, [0, 10**9], "`pl.from_epoch(", fe.date_parts(pl.from_epoch(X, "s"))),
        (fe.date_parts, SPANS, "`.dt.total_seconds()`", fe.Pipeline(X.dt.total_seconds())),
        (fe.standardize, SPANS, "`.dt.total_seconds()`", fe.standardize(X.dt.total_seconds())),
        (fe.standardize, [time(1), time(2)], "`date_parts`", fe.standardize(fe.date_parts("x"))),
        (fe.standardize, ["1", "2"], "`to_number`", fe.standardize(fe.to_number("x"))),
        (fe.standardize, SIZES, "`one_hot`", fe.standardize(fe.one_hot("x"))),
        (fe.standardize, [[1], [2]], "`.list.first()`", fe.standardize(X.list.first())),
        (fe.standardize, [[1], [2]], "`multi_hot`", fe.standardize(fe.multi_hot("x"))),
        (fe.standardize, pl.Series([[1], [2]], dtype=pl.Array(pl.Int8, 1)), "`.arr.first()`",
         fe.standardize(X.arr.first())),
        (fe.standardize, [{"a": 1}, {"a": 2}], "`.struct.unnest()`",
         fe.standardize(X.struct.unnest())),
        (fe.bin_quantile, ["a", "b"], "`woe_encode`", fe.woe_encode("x")),
        (fe.bin_quantile, SIZES, "`target_encode`", fe.target_encode("x")),
        (fe.count_words, [10, 20], "`.cast(pl.String)`", fe.count_words(X.cast(pl.String))),
        (fe.count_words, [["on"], ["up"]], '`.list.join(" ")`', fe.count_words(X.list.join(" "))),
        (lambda x: fe.date_parts(x, time_zone="Asia/Tokyo"), [time(1), time(2)],
         "without `time_zone`", fe.date_parts("x")),
        (lambda x: fe.date_parts(x, time_zone="Asia/Tokyo"), [date(2024, 1, 1), date(2024, 1, 2)],
         "without `time_zone`", fe.date_parts("x")),
    ],
)  # fmt: skip
def test_the_advice_for_a_wrong_type_works(function, values, advice, followed):
    df = pl.DataFrame({"x": values, "y": [0, 1]}).gather([0, 1] * 10)
    with pytest.raises(fe.FeatureError, match="column 'x'") as error:
        function("x").fit(df, target="y")
    assert advice in str(error.value)
    result = followed.fit(df, target="y").transform(df, training=False)
    assert result.drop("y").select(pl.selectors.numeric()).n_unique() == 2


def test_categories_are_not_sent_to_to_number():
    with pytest.raises(fe.FeatureError) as error:
        fe.bin_quantile("x").fit(pl.DataFrame({"x": SIZES, "y": [0, 1]}), target="y")
    assert "to_number" not in str(error.value)


def test_a_bad_pattern_is_blamed_on_its_own_fault():
    for pattern, cause in [(r"(?<!\w)\w+", r"look-behind.*`\\b`"), ("(a", "unclosed group")]:
        with pytest.raises(fe.FeatureError, match=f"count_words.*{cause}"):
            fe.count_words("x", pattern=pattern)
    with pytest.raises(fe.FeatureError, match="no empty text"):
        fe.count_words("x", pattern=r"\w*")
    fitted = fe.count_words("x", pattern=r"\b\w+").fit(pl.DataFrame({"x": ["a b"]}))
    assert fitted.columns == ["x_a", "x_b"]
