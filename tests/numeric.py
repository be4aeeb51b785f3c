"""Ways to run a transform of the column `x`, which must all agree."""

import io

import numpy as np
import polars as pl
from polars.testing import assert_series_equal

from tests.helpers import limited

NAN, INF = float("nan"), float("inf")


def frame(x, **others):
    return pl.DataFrame({"x": x, **others}, strict=False)


def applied(step, train, new=None):
    """The fitted result on `new`. On the way, inline and streamed fits must give the same."""
    train = train if isinstance(train, pl.DataFrame) else frame(train)
    new = train if new is None else new if isinstance(new, pl.DataFrame) else frame(new)
    fitted = step.fit(train)
    inline = train.select(step)["x"]
    assert_series_equal(fitted.transform(train)["x"], inline, rel_tol=1e-12, abs_tol=1e-12)
    file = io.BytesIO()
    train.write_parquet(file)
    with limited(BATCH_CELLS=len(train) // 3 + 1):
        streamed = step.fit(pl.scan_parquet(file.getvalue()))
    result = fitted.transform(new)["x"]
    assert result.dtype == fitted.transform(new.lazy()).collect_schema()["x"]
    assert_series_equal(streamed.transform(new)["x"], result, rel_tol=1e-8, abs_tol=1e-8)
    return result


def learned(step, train, name):
    train = train if isinstance(train, pl.DataFrame) else frame(train)
    return step.fit(train).params.filter(name=name)["value"].cast(pl.Float64).to_numpy()


def undone(step, train, new=None):
    train = train if isinstance(train, pl.DataFrame) else frame(train)
    fitted = step.fit(train)
    return fitted.inverse_transform(fitted.transform(train if new is None else frame(new)))["x"]


def grouped_sample(size=900):
    random = np.random.default_rng(3)
    g = random.integers(3, size=size)
    return frame(random.gamma(1 + g, 1 + 9 * g), g=g)


def assert_learns_by_group(step):
    """Each group gets what a fit on it alone gives, and a new group what a fit on all gives."""
    train = grouped_sample()
    result = applied(step.over("g"), train).to_numpy()
    for group in range(3):
        own = (train["g"] == group).to_numpy()
        np.testing.assert_allclose(result[own], train.filter(own).select(step)["x"], atol=1e-8)
    unseen = step.over("g").fit(train).transform(train.with_columns(g=pl.col("g") + 9))
    np.testing.assert_allclose(unseen["x"], train.select(step)["x"], atol=1e-8)
