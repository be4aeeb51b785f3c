"""A file of format 1 keeps loading, and gives the same features.

`python -m tests.test_golden` writes the files where they are missing. Those of a released format
are never written again.
"""

import json
import math
from pathlib import Path

import polars as pl
import pytest

import polars_fe as fe
from polars_fe.core import registry
from tests.catalogue import CANDIDATES, HISTORY, SELECTIONS, TRANSFORMS, table
from tests.helpers import assert_same

FOLDER = Path(__file__).parent / "golden"
FILE = FOLDER / "format-1.json"
SINCE_FORMAT_1 = {
    *HISTORY,
    "convolve",
    "drop_drifting",
    "flatten",
    "keep_best_first",
    "keep_hill_climb",
    "pool",
    "categorical",
    "clean_text",
    "lookup",
    "renamed",
    "to_datetime",
}


def outputs(fitted, name):
    rows = pl.read_parquet(FOLDER / f"{name}-input.parquet")
    return fitted.transform(rows, training=name == "train").select(fitted.columns)


@pytest.mark.parametrize("name", ["train", "new"])
def test_it_gives_the_expected_output(name):
    expected = pl.read_parquet(FOLDER / f"{name}-output.parquet")
    assert_same(outputs(fe.load(FILE), name), expected, 1e-12)


def test_it_holds_every_step():
    pipeline = json.loads(FILE.read_text())["pipeline"]
    assert {call["function"] for call in pipeline["calls"]} == {
        n for module, n in registry.TRANSFORMS if not module
    } - SINCE_FORMAT_1
    assert {step["label"] for step in pipeline["steps"]} >= SELECTIONS.keys() - SINCE_FORMAT_1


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
    yield fe.robust_scale("holes").over("group", "fold").cast(pl.Float32).alias("grouped")
    yield fe.bin_quantile("x", 2, labels=["low", "high"]).over("group").alias("labelled")
    yield fe.aggregate(pl.col("when").min()).over("city").alias("first")
    yield pl.when(pl.col("city").is_in(["a", "b"])).then(math.inf).otherwise(0.1).alias("own")
    yield fe.target_encode("group", folds=3)


def write():
    FOLDER.mkdir(exist_ok=True)
    train = table(rows=60)
    table(1, rows=12).write_parquet(FOLDER / "new-input.parquet")
    train.write_parquet(FOLDER / "train-input.parquet")
    fitted = fe.Pipeline(*every_step()).fit(train, target="y")
    fitted.save(FILE)
    for name in ("train", "new"):
        outputs(fitted, name).write_parquet(FOLDER / f"{name}-output.parquet")


if __name__ == "__main__" and not FILE.exists():
    write()
