"""Encoders with `folds=None`."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import TargetEncoder

import polars_fe as fe
from tests.catalogue import table
from tests.helpers import assert_same

TRAIN = table().drop_nulls("city")


def test_every_row_gets_the_mean_of_all_rows():
    reference = TargetEncoder().fit(TRAIN.select("city").to_numpy(), TRAIN["y"])
    expected = reference.transform(TRAIN.select("city").to_numpy())[:, 0]
    assert_allclose(
        TRAIN.select(fe.target_encode("city", target="y", folds=None))["city"], expected
    )


@pytest.mark.parametrize("encoder", [fe.target_encode, fe.woe_encode])
@pytest.mark.parametrize("keys", [(), ("group",)])
def test_training_rows_are_like_any_others(encoder, keys, tmp_path):
    plain, folded = (encoder("city", folds=folds) for folds in (None, 5))
    plain, folded = (plain.over(keys), folded.over(keys)) if keys else (plain, folded)
    expected = folded.fit(TRAIN, target="y").transform(TRAIN, training=False)
    plain.fit(TRAIN, target="y").save(tmp_path / "p.json")
    for training in (None, True, False):
        result = fe.load(tmp_path / "p.json").transform(TRAIN.reverse(), training=training)
        assert_same(result.reverse(), expected)


def test_unsmoothed_evidence():
    df = pl.DataFrame({"c": list("aaabbb"), "y": [1, 1, 0, 0, 0, 1]})
    result = df.select(fe.woe_encode("c", target="y", folds=None, smooth=0))
    assert_allclose(result["c"], np.log([2] * 3 + [0.5] * 3))


def test_an_order_needs_folds():
    with pytest.raises(fe.FeatureError, match="column of periods"):
        fe.woe_encode("c", folds=None, ordered=True)
