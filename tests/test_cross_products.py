import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from polars_fe.errors import LimitError
from polars_fe.graph import ColumnNode
from polars_fe.scan.in_memory import InMemory
from polars_fe.scan.streamed import Streamed
from polars_fe.stats.cross_products import cross_products, pairwise_correlations
from polars_fe.stats.target import Target
from tests.helpers import limited


@pytest.fixture(params=["memory", "streamed"])
def source(request):
    with limited(BATCH_CELLS=100):
        yield InMemory if request.param == "memory" else lambda df: Streamed([df.lazy()])


def values(df):
    return [ColumnNode(name, dtype, source=True) for name, dtype in df.schema.items()]


def test_groups_indicators_and_missing_values(source):
    random = np.random.default_rng(0)
    x = random.integers(0, 50, (300, 2)).astype(float)
    y, fold = random.integers(0, 3, (2, 300))
    df = pl.DataFrame(
        {
            "a": pl.Series(x[:, 0] + 1e9).scatter([0, 1, 2, 3], [None, np.nan, np.inf, None]),
            "b": x[:, 1].astype(np.uint8),
            "flat": [0.1] * 300,
            "y": pl.Series(y).scatter([3, 4], None),
            "fold": fold,
        }
    )
    *columns, labels, by = values(df)
    target = Target("y", labels, pl.Series([0, 1, 2]))
    products, missing = source(df).learn(cross_products(columns, target, by, 4))
    assert missing.tolist() == [3, 0, 0]
    assert products.n.tolist() == np.bincount(fold[5:], minlength=4).tolist()
    table = np.column_stack([x, np.zeros(300), np.eye(3)[y]])[5:]
    parts = [(products.take([g]), table[fold[5:] == g]) for g in range(3)]
    for part, rows in [*parts, (products.pooled(), table)]:
        covariance = part.centred[0] * np.outer(part.unit, part.unit) / (len(rows) - 1)
        assert_allclose(covariance, np.cov(rows.T), rtol=1e-10)
        assert_allclose(part.mean[0], rows.mean(0) + np.array([1e9, 0, 0.1, 0, 0, 0]), rtol=1e-14)


@pytest.mark.parametrize("size", [1e-300, 1e-120, 1.0, 1e120, 1e307])
@pytest.mark.parametrize("holes", [False, True])
def test_any_size_of_number(source, size, holes):
    x = np.random.default_rng(1).normal(size=(200, 2))
    x[:60, 0] = 0
    df = pl.DataFrame({"a": x[:, 0] * size, "b": x[:, 1]})
    if holes:
        df[130, "b"], x = None, np.delete(x, 130, 0)
    listwise = source(df).learn(cross_products(values(df))).products.correlations()[0]
    assert_allclose(listwise, np.corrcoef(x.T), rtol=1e-11)
    assert_allclose(source(df).learn(pairwise_correlations(values(df))), listwise, rtol=1e-11)


def test_pairs_far_from_the_rest_of_a_column(source):
    df = pl.DataFrame(
        {
            "far": [0.3] * 60 + [1e9 + i for i in range(1, 7)],
            "flat there": [0.7] * 60 + [0.1] * 6,
            "late": [None] * 60 + [1, 3, 2, 5, 4, 6],
        }
    )
    r = source(df).learn(pairwise_correlations(values(df)))
    assert r[0, 2] == pytest.approx(31 / 35, rel=1e-12)
    assert np.isnan(r[1, 2])


def test_too_many_cells_are_refused():
    df = pl.DataFrame(np.eye(4))
    with limited(TABLE_CELLS=15), pytest.raises(LimitError, match="4 columns"):
        InMemory(df).learn(cross_products(values(df)))


@pytest.mark.parametrize("holes", [False, True])
def test_many_blocks_in_one_batch(holes):
    x = np.random.default_rng(2).normal(size=(9000, 130))
    if holes:
        x[8000:8500, 5] = np.nan
    df = pl.DataFrame(x)
    listwise = InMemory(df).learn(cross_products(values(df))).products.correlations()[0]
    assert_allclose(listwise, np.corrcoef(x[np.isfinite(x[:, 5])].T), atol=1e-13)
    pairwise = InMemory(df).learn(pairwise_correlations(values(df)))
    assert_allclose(pairwise[:8, :8], df[:, :8].to_pandas().corr(), atol=1e-13)
