"""The type of a frozen aggregate."""

from datetime import date, datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe


@pytest.mark.parametrize(
    ("values", "default"),
    [
        (pl.Series([3, None]), 0.5),
        (pl.Series([3, None]), 0),
        (pl.Series([3, None], dtype=pl.UInt8), -1),
        (pl.Series([3, None], dtype=pl.Int8), 1000),
        (pl.Series([3, None], dtype=pl.Float32), 0.5),
        (pl.Series([True, None]), 0.5),
        (pl.Series([date(2024, 1, 1), None]), datetime(2000, 1, 1, 12)),
    ],
)
def test_an_aggregate_widens_to_hold_its_default(values, default, tmp_path):
    df = pl.DataFrame({"x": values, "g": ["a", "b"]})
    step = fe.aggregate(pl.col("x").max(), default=default).over("g").alias("top")
    step.fit(df).save(tmp_path / "p.json")
    for fitted in (step.fit(df), fe.load(tmp_path / "p.json")):
        assert_frame_equal(fitted.transform(df), df.with_columns(step))
        assert fitted.transform(df.with_columns(g=pl.lit("c")))["top"].to_list() == [default] * 2
