"""Between short and long frames, only some blocks are stacked, and quantiles are sifted."""

import numpy as np
import polars as pl
import pytest

import polars_fe as fe
from tests import catalogue
from tests.helpers import assert_same


@pytest.mark.parametrize("name", ["one_hot", "multi_hot", "count_words", "tf_idf"])
def test_a_bag_gives_what_its_query_gives(name):
    train = catalogue.table()
    steps = catalogue.step_of(name), fe.standardize(pl.selectors.float()), pl.col("x") + 1
    fitted = fe.Pipeline(*steps).fit(train, target="y")
    new = pl.concat([train, train.clear(1)]).sample(20_000, with_replacement=True, seed=0)
    assert_same(fitted.transform(new), fitted.transform(new.lazy()).collect(), 1e-12)


@pytest.mark.parametrize("zeros", [0.01, 0.249, 0.25, 0.5, 0.9, 1])
@pytest.mark.parametrize("sign", [1, -1])
def test_quantiles_beside_a_frequent_value(zeros, sign):
    random = np.random.default_rng(0)
    x = sign * random.lognormal(size=400_000) * (random.random(400_000) >= zeros)
    frame = pl.DataFrame({"x": np.append(x, [np.nan, np.inf])}).vstack(pl.DataFrame({"x": [None]}))
    low, median, high = np.quantile(x, [0.25, 0.5, 0.75])
    fitted = fe.robust_scale("x").fit(frame)
    np.testing.assert_allclose(fitted.params["value"], [median, (high - low) or 1], 1e-14)
