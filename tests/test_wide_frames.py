"""Paths that only wide frames take."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from sklearn.decomposition import PCA

import polars_fe as fe
from tests.helpers import assert_same

TEXTS = cs.starts_with("column")


@pytest.mark.parametrize(
    "make",
    [
        fe.ordinal,
        lambda columns: fe.impute(columns, "mode").over("group"),
        lambda columns: fe.target_encode(columns, target="y"),
    ],
)
@pytest.mark.parametrize("rows", [3000, 31_000])
def test_inline_callbacks_of_many_columns_do_not_pile_up(make, rows):
    random = np.random.default_rng(0)
    values = pl.Series(random.integers(0, 1500, rows)).cast(pl.String).scatter(0, None)
    frame = pl.DataFrame({f"column_{i}": values for i in range(300)})
    frame = frame.with_columns(group=random.integers(0, 2, rows), y=random.random(rows))
    result, alone = frame.select(make(TEXTS)), frame.select(make("column_0"))
    assert_same(result, alone.select(pl.first().alias(name) for name in frame.columns[:300]))


@pytest.mark.parametrize("largest", [1, 1e7])
def test_a_few_components_of_many_columns_equal_scikit_learn(largest):
    x = np.random.default_rng(0).normal(size=(400, 120)) * np.linspace(1, 3, 120) + 5
    x[:, 0] *= largest
    x[:, 1] = 0.1
    frame, peer = pl.DataFrame(x), PCA(4, svd_solver="full").fit(x)
    fitted = fe.pca(pl.all(), 4).fit(frame)
    np.testing.assert_allclose(fitted.transform(frame), peer.transform(x), 1e-9, 1e-7)
    for name in ("explained_variance", "explained_variance_ratio"):
        values = fitted.params.filter(name=name)["value"]
        np.testing.assert_allclose(values, getattr(peer, f"{name}_"), 1e-8)
