"""A weight is a frequency: whole weights give what repeated rows give, for every function."""

import numpy as np
import polars as pl
import pytest

import polars_fe as fe
from tests.catalogue import CANDIDATES, ROWS, SCORES, STEPS, TRANSFORMS, step_of, table
from tests.helpers import assert_same, limited

TRAIN = table().with_columns(n=np.random.default_rng(3).choice([0, 1, 1, 2, 7], ROWS))
REPEATED = TRAIN[np.arange(ROWS).repeat(TRAIN["n"])].with_columns(n=pl.lit(1, pl.Int64))
TEST = table(seed=1, rows=60)
SMALL = {"BATCH_CELLS": 400, "HELD_VALUES": 128, "HELD_VALUES_PER_COLUMN": 1}

REFUSE = {"aggregate", "mutual_info knn"}
# Weighted quantiles have a definition of their own, so their repeated rows get weights of one.
BY_QUANTILES = {
    "impute", "winsorize", "clip_iqr", "robust_scale", "bin_quantile", "bin_kmeans",
    "bin_by_target", "mutual_info", "information_value", "chi2 contingency", "drift",
    "drop_drifting", "bin_by_target special",
}  # fmt: skip


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("train")
    for number, (start, rows) in enumerate([(0, 1), (1, 0), (1, 100), (101, 200)]):
        TRAIN.slice(start, rows).write_parquet(folder / f"part{number}.parquet")
    return pl.scan_parquet(folder / "part*.parquet")


def on_repeated_rows(name, call):
    return call(REPEATED, weight="n") if name in BY_QUANTILES else call(REPEATED.drop("n"))


def outcome(fitted):
    rows = TRAIN.drop("n")
    return pl.concat(
        [fitted.transform(rows, training=True), fitted.transform(TEST, training=False)]
    )


@pytest.mark.parametrize(
    ("name", "keys"),
    [(name, ()) for name in STEPS]
    + [(name, ("group",)) for name in TRANSFORMS if name not in ("pca", "lda")],
)
def test_whole_weights_equal_repeated_rows(name, keys, files):
    step = step_of(name).over(keys) if keys else step_of(name)
    if name in REFUSE:
        with pytest.raises(fe.FeatureError, match=f"{name}.*can't take weights"):
            step.fit(TRAIN, target="y", weight="n")
        return
    expected = on_repeated_rows(name, lambda rows, **how: step.fit(rows, target="y", **how))
    with limited(**SMALL):
        streamed = step.fit(files, target="y", weight="n")
    for fitted in (step.fit(TRAIN, target="y", weight="n"), streamed):
        assert fitted.columns == expected.columns
        assert_same(outcome(fitted), outcome(expected), 1e-7)
        assert_same(fitted.params, expected.params, 1e-7)
        assert_same(fitted.scores.drop("reason"), expected.scores.drop("reason"))


@pytest.mark.parametrize("name", SCORES)
def test_whole_weights_score_as_repeated_rows(name, files):
    def score(rows, **how):
        return SCORES[name](rows, CANDIDATES, **how).drop("rows", strict=False)

    if name in REFUSE:
        with pytest.raises(fe.FeatureError, match="can't take weights"):
            score(TRAIN, weight="n")
        return
    expected = on_repeated_rows(name, score)
    assert_same(score(TRAIN, weight="n"), expected)
    with limited(**SMALL):
        assert_same(score(files, weight="n"), expected)
