"""A file of each format keeps loading, and gives the same features.

`python -m tests.test_golden` writes the files of today's format if they are missing. Those of a
released format are never written again.
"""

import datetime as dt
import json
import math
from pathlib import Path

import polars as pl
import pytest

import polars_fe as fe
from polars_fe.core import registry
from polars_fe.storage.file import VERSION
from tests.catalogue import CANDIDATES, HISTORY, SELECTIONS, TRANSFORMS, table
from tests.helpers import assert_same

FOLDER = Path(__file__).parent / "golden"
LATEST = FOLDER / f"format-{VERSION}.json"


def path_of(version, rows, kind):
    return FOLDER / f"format-{version}-{rows}-{kind}.parquet"


def outputs(fitted, version, rows):
    frame = pl.read_parquet(path_of(version, rows, "input"))
    has_history = rows == "new" and version > 1
    history = pl.read_parquet(path_of(version, "train", "input")) if has_history else None
    return fitted.transform(frame, training=rows == "train", history=history).select(fitted.columns)


@pytest.mark.parametrize("rows", ["train", "new"])
@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_it_gives_the_expected_output(version, rows):
    fitted = fe.load(FOLDER / f"format-{version}.json")
    expected = pl.read_parquet(path_of(version, rows, "output"))
    assert_same(outputs(fitted, version, rows), expected, 1e-12)


def test_the_latest_holds_every_step():
    pipeline = json.loads(LATEST.read_text())["pipeline"]
    built_in = {name for module, name in registry.TRANSFORMS if not module}
    assert {call["function"] for call in pipeline["calls"]} == built_in
    assert {step["label"] for step in pipeline["steps"]} >= SELECTIONS.keys()


def every_step():
    """Each works on a copy of its column, so that none hides another's result."""
    yield pl.col("z").alias("spare")
    for name, (make, column) in TRANSFORMS.items():
        yield pl.col(column).alias(name)
        yield make(name).name.prefix(f"{name}: ")
        if name in ("pca", "lda"):
            yield pl.col("spare").alias("z")
    for name, make in SELECTIONS.items():
        yield pl.col(CANDIDATES).name.prefix(f"{name}: ")
        yield make(columns=[f"{name}: {column}" for column in CANDIDATES])
    for make in HISTORY.values():
        yield make("holes").over("group")
    yield fe.standardize(["v", "w"]).over("group").name.suffix(" as a block")
    yield fe.robust_scale("holes").over("group", "fold").cast(pl.Float32).alias("grouped")
    yield fe.bin_quantile("x", 2, labels=["low", "high"]).over("group").alias("labelled")
    yield fe.aggregate(pl.col("when").min()).over("city").alias("first")
    yield pl.when(pl.col("city").is_in(["a", "b"])).then(math.inf).otherwise(0.1).alias("own")
    yield fe.target_encode("group", folds=3)
    yield fe.safe_names()


def write():
    train = table(rows=60)
    later = table(1, rows=12).with_columns(pl.col("when") + dt.timedelta(days=93))
    fitted = fe.Pipeline(*every_step()).fit(train, target="y")
    fitted.save(LATEST)
    for rows, frame in {"train": train, "new": later}.items():
        frame.write_parquet(path_of(VERSION, rows, "input"))
        outputs(fitted, VERSION, rows).write_parquet(path_of(VERSION, rows, "output"))


if __name__ == "__main__" and not LATEST.exists():
    write()
