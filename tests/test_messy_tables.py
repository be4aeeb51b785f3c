import io
import unicodedata

import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe

CLEAN = "price,rooms,city\n1.5,2,Nîmes\n,3,Paris\n20.25,,Nîmes\n4,5,\n"
MESSY = {
    "padded": "price,rooms,city\n 1.5, 2 , Nîmes\n , 3,Paris \n20.25\t,  ,Nîmes\n4,5, \n",
    "marks": "price,rooms,city\n1.5,2,Nîmes\n?,3,Paris\n20.25,N/A,Nîmes\n4,5,n/a\n",
    "quoted": '"price","rooms","city"\n"1.5","2","Nîmes"\n'
    '"","3","Paris"\n"20.25","","Nîmes"\n"4","5",""\n',
    "hard spaces": CLEAN.replace("1.5", "1.5\xa0").replace("Paris", "\xa0Paris"),
    "combining accents": CLEAN.replace("Nîmes", unicodedata.normalize("NFD", "Nîmes"), 1),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "notation": CLEAN.replace("1.5", "+1.50").replace("20.25", "2.025E1").replace(",3,", ",3.0,"),
}
COMMAS = CLEAN.replace(",", ";").replace(".", ",")


def read(text, **options):
    return pl.read_csv(io.BytesIO(text.encode()), **options)


def fit(frame, decimal="."):
    return fe.Pipeline(
        fe.mark_missing(cs.all()),
        fe.to_number(["price", "rooms"], decimal=decimal),
        fe.standardize(fe.impute(cs.numeric())),
        fe.one_hot("city"),
    ).fit(frame)


@pytest.fixture
def expected():
    return fit(read(CLEAN)).transform(read(CLEAN))


@pytest.mark.parametrize("text", MESSY.values(), ids=MESSY)
def test_messy_and_clean_files_stand_in_for_each_other(text, expected):
    for train, test in ((text, text), (CLEAN, text), (text, CLEAN)):
        assert_frame_equal(fit(read(train)).transform(read(test)), expected)


def test_decimal_commas(expected):
    frame = read(COMMAS, separator=";")
    assert_frame_equal(fit(frame, ",").transform(frame), expected)
    assert_frame_equal(fit(frame, ",").transform(read(CLEAN)), expected)
    with pytest.raises(fe.FeatureError, match=r"'price'.*decimal.*got (1,5|20,25)"):
        fit(frame)


@pytest.mark.parametrize("cell", ['"1,234.5"', "$4", "4 kg", "12%"])
def test_text_that_is_no_plain_number_is_named(cell):
    with pytest.raises(fe.FeatureError, match="'price'") as error:
        fit(read(CLEAN.replace("20.25", cell)))
    assert cell.strip('"') in str(error.value)
