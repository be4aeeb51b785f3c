"""`lookup` against Polars' left join."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe

PLANES = pl.DataFrame(
    {
        "plane": ["a", "b", "c", None, None],
        "seats": pl.Series([55, 180, None, 1, 2], dtype=pl.Int16),
        "maker": pl.Series(["x", "y", "x", "x", "y"], dtype=pl.Enum(["x", "y"])),
        "built": [dt.date(2000 + year, 1, 1) for year in range(5)],
        "engines": [[1], [2, 3], None, [], []],
    }
)
FLIGHTS = pl.DataFrame({"plane": ["b", "new", None, "a", "c", "b"], "miles": range(6)})


def joined(frame, table, on):
    return frame.join(table, on, "left", maintain_order="left")


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["new", "c", "b", "a"])])
def test_every_use_gives_the_left_join(dtype, tmp_path):
    flights = FLIGHTS.cast({"plane": dtype})
    expected = joined(FLIGHTS, PLANES, "plane").cast({"plane": dtype})
    step = fe.lookup("plane", PLANES)
    fitted = step.fit(flights)
    fitted.save(tmp_path / "p.json")
    assert_frame_equal(flights.with_columns(step), expected)
    for twin in (fitted, fe.load(tmp_path / "p.json"), pickle.loads(pickle.dumps(fitted))):
        assert_frame_equal(twin.transform(flights), expected)
        assert_frame_equal(twin.transform(flights.lazy()).collect(), expected)
    assert fitted.transform({"plane": "unheard of", "miles": 1})["seats"].to_list() == [None]


def test_a_key_of_several_columns_in_a_long_table():
    random = np.random.default_rng(0)

    def keys(rows):
        a, b, c = random.integers(0, [[30], [6000], [2]], (3, rows))
        return pl.DataFrame({"a": a.astype(str), "b": b, "c": pl.Series(c).cast(pl.Date)})

    table, frame = keys(90_000).unique().with_row_index("value"), keys(2000)
    expected = joined(frame, table, ["a", "b", "c"])
    assert 0 < expected["value"].null_count() < 2000
    step = fe.lookup(["a", "b", "c"], table)
    assert_frame_equal(step.fit(frame).transform(frame), expected)
    assert_frame_equal(frame.with_columns(step), expected)


def test_numbers_match_by_value():
    table = pl.DataFrame({"id": [1.0, 1.5, 300.0, np.nan], "v": [10, 15, 30, 40]})
    small = pl.DataFrame({"id": pl.Series([1, 44, None], dtype=pl.Int8)})
    assert small.select(fe.lookup("id", table))["v"].to_list() == [10, None, None]
    floats = pl.DataFrame({"id": pl.Series([1.5, np.nan], dtype=pl.Float32)})
    assert floats.select(fe.lookup("id", table))["v"].to_list() == [15, None]


def test_the_file_holds_only_the_chosen_columns_as_they_were_at_the_call(tmp_path):
    table = pd.DataFrame({"code": ["a", "b"], "seats": [55, 180], "owner": ["secret", "secret"]})
    step = fe.lookup(pl.col("plane").alias("code"), table, cs.numeric())
    table.loc[0, "seats"] = 0
    fe.Pipeline(step, fe.impute("seats", "mean")).fit(FLIGHTS).save(tmp_path / "p.json")
    assert "secret" not in (tmp_path / "p.json").read_text()
    loaded = fe.load(tmp_path / "p.json")
    assert loaded.transform(FLIGHTS)["seats"][1:4].to_list() == pytest.approx([415 / 3] * 2 + [55])
    assert loaded.lineage.row(-1) == ("seats", ["plane"], ["lookup", "impute"])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fe.lookup("plane", pl.concat([PLANES, PLANES])), "several for {'plane': 'a'}"),
        (lambda: fe.lookup("plan", PLANES), "`table`: there is no column 'plan'"),
        (lambda: fe.lookup("plane", PLANES, "seat"), "did you mean 'seats'"),
        (lambda: fe.lookup("plane", PLANES[["plane"]]), "no column to add"),
        (lambda: fe.lookup("plane", "planes.csv"), "`table`"),
        (lambda: fe.lookup("plane", PLANES).fit(pl.DataFrame({"plane": [1]})), "cast one of them"),
        (lambda: fe.lookup("plane", PLANES).fit(FLIGHTS.with_columns(seats=1)), "would overwrite"),
    ],
)
def test_faults_are_named(make, message):
    with pytest.raises(fe.FeatureError, match=f"lookup.*{message}"):
        make()
