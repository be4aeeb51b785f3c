"""Numbers, dates and categories, as people type them."""

import datetime as dt

import polars as pl
import pytest

import polars_fe as fe
from tests.helpers import limited


def read(step, *texts):
    """The values, which must be the same inline and fitted."""
    frame = pl.DataFrame({"x": texts}, {"x": pl.String})
    values = step.fit(frame).transform(frame)["x"].to_list()
    assert frame.select(step)["x"].to_list() == values
    return values


@pytest.mark.parametrize(
    ("options", "text", "number"),
    [
        ({"thousands": ","}, "1,234,567.25", 1234567.25),
        ({"thousands": ","}, "12,34,567", 1234567),
        ({"thousands": ".", "decimal": ","}, "-1.234", -1234),
        ({"thousands": " ", "decimal": ","}, "1\u202f234,5", 1234.5),
        ({"thousands": "'"}, "1’234.5", 1234.5),
        ({"strip": "$%"}, " 12.5 % ", 12.5),
        ({"strip": "$%"}, "-$4", -4),
        ({"strip": "$%"}, "$-4", -4),
        ({"strip": "$", "thousands": ","}, "($1,200.50)", -1200.5),
        ({"strip": "$"}, "$ (3)", -3),
        ({"strip": "$"}, " $ -   ", None),
        ({"strip": "]^\\&&~~"}, "-^5]", -5),
        ({"strip": "kg"}, "4 kg", 4),
        ({}, "－１２．５", -12.5),
        ({}, "−3e−2", -0.03),
        ({"strip": "€"}, "12.5- €", -12.5),
        ({}, "#DIV/0!", None),
        ({"strip": "a%"}, "n/a", None),
        ({"errors": "null"}, "1,5", None),
        ({"errors": "null_words"}, "unknown", None),
    ],
)
def test_numbers_are_read(options, text, number):
    assert read(fe.to_number("x", **options), text, "7", None) == [number, 7, None]


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"thousands": ","}, "1,5"),
        ({"thousands": ","}, "0,125"),
        ({"thousands": ","}, "1234,567"),
        ({"thousands": ".", "decimal": ","}, "1.25"),
        ({"strip": "$"}, "4$5"),
        ({"strip": "$"}, "€4"),
        ({"errors": "null_words"}, "1,5"),
        ({}, "10²"),
        ({}, "(-3)"),
    ],
)
def test_text_that_could_be_misread_raises(options, text):
    with pytest.raises(fe.FeatureError, match="to_number, column 'x'") as error:
        read(fe.to_number("x", **options), text)
    assert str(error.value).endswith(text)


@pytest.mark.parametrize(
    "options",
    [{"thousands": "."}, {"thousands": "x"}, {"strip": "Rs."}, {"strip": ["$"]}, {"errors": "no"}],
)
def test_options_that_would_misread_are_refused(options):
    with pytest.raises(fe.FeatureError, match=next(iter(options))):
        fe.to_number("x", **options)


MOMENTS = [dt.datetime(1999, 9, 3, 15, 4, 5), dt.datetime(2024, 12, 25, 9, 30)]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%Y%m%d", "%d %b %Y",
        "%d-%b-%y", "%B %d, %Y", "%b. %d, %Y", "%A, %d %B %Y", "%Y年%m月%d日", "%Y-%m", "%b %Y",
        "%Y-%m-%dT%H:%M:%S", "%Y/%m/%d %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y, %H:%M",
    ],
)  # fmt: skip
def test_the_format_of_dates_is_learned(form):
    texts = [moment.strftime(form) for moment in MOMENTS]
    expected = [dt.datetime.strptime(text, form) for text in texts]
    assert read(fe.to_datetime("x"), *texts, " N/A", None) == [*expected, None, None]


def test_dates_as_people_type_them():
    day = dt.datetime(2024, 9, 21)
    assert read(fe.to_datetime("x"), "Sept 21st, 2024", "SEPTEMBER 21, 2024") == [day, day]
    assert read(fe.to_datetime("x"), "２０２４/９/２１", "2024/09/21 0:00") == [day, day]


def test_offsets_give_instants():
    frame = pl.DataFrame({"x": ["2024-03-01T10:00:00+02:00", "2024-03-01T08:00:00.000Z"]})
    fitted = fe.to_datetime("x").fit(frame)
    assert fitted.transform(frame)["x"].to_list() == [dt.datetime(2024, 3, 1, 8, tzinfo=dt.UTC)] * 2
    with pytest.raises(fe.FeatureError, match="format=") as error:
        frame.select(fe.to_datetime("x"))
    advised = str(error.value).split("format='")[1].split("'")[0]
    assert frame.select(fe.to_datetime("x", advised)).equals(fitted.transform(frame))
    with pytest.raises(fe.FeatureError, match="'x'"):
        fitted.transform({"x": dt.datetime(2024, 3, 1)})


def test_day_and_month_are_never_guessed():
    both = r"'01/02/2024' is 2024-02-01 with `format='%d/%m/%Y'`, or 2024-01-02 with `format='%m"
    with pytest.raises(fe.FeatureError, match=f"to_datetime, column 'x'.*{both}"):
        read(fe.to_datetime("x"), "01/01/2024", "01/02/2024")
    assert read(fe.to_datetime("x", "%m/%d/%Y"), "01/02/2024") == [dt.datetime(2024, 1, 2)]


def test_the_last_row_of_a_scan_can_settle_or_spoil_the_format(tmp_path):
    def fit(*last, **options):
        pl.DataFrame({"x": ["01/02/2024"] * 40 + [*last]}).write_parquet(tmp_path / "t.parquet")
        with limited(BATCH_CELLS=10):
            return fe.to_datetime("x", **options).fit(pl.scan_parquet(tmp_path / "t.parquet"))

    assert fit("01/13/2024").transform({"x": "03/04/2025"}).item() == dt.datetime(2025, 3, 4)
    with pytest.raises(fe.FeatureError, match=r"reads 41 of 42.*got '2024-05-06'"):
        fit("01/13/2024", "2024-05-06")
    assert fit("01/13/2024", "2024-05-06", errors="null").params["label"].item() == "%m/%d/%Y"


@pytest.mark.parametrize("text", ["12/25/2024", "1/2/24", "2024-02-01", "30/02/2024"])
@pytest.mark.parametrize("errors", ["raise", "null_words"])
def test_the_format_is_frozen(text, errors):
    fitted = fe.to_datetime("x", errors=errors).fit(pl.DataFrame({"x": ["25/12/2024"]}))
    with pytest.raises(fe.FeatureError, match=f"'x'.*%d/%m/%Y.*got {text}"):
        fitted.transform({"x": text})


def test_words_among_dates():
    day = dt.datetime(2024, 1, 2)
    assert read(fe.to_datetime("x", errors="null_words"), "2024-01-02", "pending") == [day, None]
    with pytest.raises(fe.FeatureError, match="pending"):
        read(fe.to_datetime("x"), "2024-01-02", "pending")


def test_a_reader_may_have_parsed_the_dates_already():
    text, dates = pl.DataFrame({"x": ["2024-01-02"]}), pl.DataFrame({"x": [dt.date(2024, 1, 2)]})
    for train, new in ((text, dates), (dates, text)):
        assert fe.to_datetime("x").fit(train).transform(new).item() == dt.datetime(2024, 1, 2)


@pytest.mark.parametrize("form", ["dd/mm/yyyy", "%Q", "%Y-%m-%d %H", 3])
def test_a_bad_format_raises_at_the_call(form):
    with pytest.raises(fe.FeatureError, match="`format`"):
        fe.to_datetime("x", form)


@pytest.mark.parametrize(
    ("options", "text", "expected"),
    [
        ({}, " New\xa0 YORK\t", "new york"),
        ({}, "Ｓtraße\u200b", "strasse"),
        ({}, "Ni\u0302mes", "nîmes"),
        ({}, "Tidy, too.", "tidy, too."),
        ({"case": False}, "New  York", "New York"),
        ({"accents": True}, "Łódź が", "lodz が"),
        ({"punctuation": True}, "U.S.A. - O’Hare (1.5)", "usa ohare 1 5"),
    ],
)
def test_text_is_cleaned(options, text, expected):
    assert read(fe.clean_text("x", **options), text, None) == [expected, None]


def test_units_and_signs_are_read_in_sql_too():
    duckdb = pytest.importorskip("duckdb")
    frame = pl.DataFrame({"x": ["-$4", "($1,5)", "２-", " 7 % ", "#N/A"]}).with_row_index()
    fitted = fe.to_number("x", decimal=",", strip="$%").fit(frame)
    database = duckdb.connect()
    database.register("t", frame.to_arrow())
    by_row = dict(database.sql(fitted.to_sql("t")).fetchall())
    assert by_row == dict(enumerate([-4, -1.5, -2, 7, None]))
