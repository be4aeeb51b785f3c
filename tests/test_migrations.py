"""Files of format 1 give the outputs that they gave, where today's steps would give others.

Release d6e10eb wrote the files, by running this module with that release as `polars_fe`.
"""

from datetime import date
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe

FILE = Path(__file__).parent / "golden" / "format-1-changed.json"
EXPECTED = FILE.with_name("changed-output.parquet")
ROWS = pl.DataFrame(
    {
        "continent": ["NA", "EU", "AF", "?"],
        "size": pl.Series(["None", "S", "L", "-"], dtype=pl.Enum(["None", "S", "L", "-"])),
        "reading": ["-200,0", "-200", "-200,000", "1,5"],
        "ratio": ["inf", "NA", "1", "2"],
        "day": [date(1900, 1, 1), date(2024, 1, 1)] * 2,
        "narrow": pl.Series([0.1, 0.7, 0.3, None], dtype=pl.Float32),
        "note": ["I won't", "we won", "won't do", "do"],
        "city": ["a", "b", "a", "b"],
        "fold": [0, 0, 1, 1],
        "y": [0, 1, 0, 0],
    }
)


def changed_steps():
    yield fe.mark_missing(["continent", "size", "ratio"])
    yield fe.to_number(fe.mark_missing("reading", [-200]), decimal=",")
    yield fe.mark_missing("day", ["1900-01-01"])
    yield fe.date_parts("day", ["year"], time_zone="Asia/Tokyo")
    yield fe.binarize("narrow", 0.1).alias("above")
    yield fe.bin_edges(fe.impute("narrow"), [0.7], labels=["low", "high"]).alias("band")
    yield fe.woe_encode("narrow", folds="fold").alias("evidence")
    yield fe.standardize("reading").over("above")
    yield fe.count_words("note", stop_words=["won't"])
    yield (pl.col("fold") + 1).alias("period")
    yield fe.target_encode("city", folds="period", keep=True)
    yield fe.aggregate(pl.col("fold").max(), default=0.0).alias("last")


def outputs(fitted):
    return pl.concat(fitted.transform(ROWS, training=training) for training in (True, False))


@pytest.mark.parametrize("saves", [0, 1])
def test_a_migrated_file_gives_what_it_gave(saves, tmp_path):
    fitted = fe.load(FILE)
    if saves:
        fitted.save(tmp_path / "again.json")
        fitted = fe.load(tmp_path / "again.json")
    assert_frame_equal(outputs(fitted), pl.read_parquet(EXPECTED))
    assert fitted.lineage.filter(column="above").row(0) == ("above", ["narrow"], ["binarize"])


if __name__ == "__main__" and not FILE.exists():
    released = fe.Pipeline(*changed_steps()).fit(ROWS, target="y")
    released.save(FILE)
    outputs(released).write_parquet(EXPECTED)
