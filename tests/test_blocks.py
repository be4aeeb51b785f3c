"""A block of columns gives what each of them gives alone, in every form of its formula."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from polars_fe.graph import Form, Plan, layered
from polars_fe.graph.operations import NamedOperation
from tests.catalogue import TRANSFORMS, step_of, table
from tests.helpers import Counted, assert_same, limited

BLOCKWISE = [
    n for n, (_, column) in TRANSFORMS.items() if column == "holes" and step_of(n).rule.blocks
]


def wide(seed=0, rows=50):
    random = np.random.default_rng(seed)
    columns = {}
    for i in range(6):
        values = random.lognormal(size=rows) * 10.0 ** (i - 2)
        columns[f"f{i}"] = pl.Series(values).scatter([i, i + 9], None).scatter(20, np.nan)
        columns[f"n{i}"] = pl.Series(random.integers(0, 9, rows)).scatter(i, None)
        columns[f"s{i}"] = pl.Series(values, dtype=pl.Float32)
    odd = {
        "constant": np.full(rows, 0.1),
        "offset": 1e9 + random.random(rows),
        "tiny": random.random(rows) * 1e-305,
        "huge": random.random(rows) * 1e300,
        "infinite": pl.Series(random.random(rows)).scatter([0, 1], [np.inf, -np.inf]),
    }
    return pl.DataFrame({**columns, **odd, "g": random.choice(["p", "q", f"only {seed}"], rows)})


@pytest.mark.parametrize("name", BLOCKWISE)
@pytest.mark.parametrize("keys", [(), ("g",)])
def test_a_block_equals_its_columns_one_by_one(name, keys, tmp_path):
    def step(columns):
        made = TRANSFORMS[name][0](columns)
        return made.over(keys) if keys else made

    train, new = wide(), wide(1)
    alone = fe.Pipeline(*map(step, train.columns[:-1])).fit(train)
    block = step(cs.numeric()).fit(train)
    assert len(block.state.operations) <= 3
    result = block.transform(new)
    assert_same(result, alone.transform(new))
    # A later bin's edge may be one of these very values, so both forms agree to the last bit.
    assert_frame_equal(block.transform(new.lazy()).collect(), result, check_exact=True)
    with limited(BATCH_CELLS=200):
        assert_same(step(cs.numeric()).fit(Counted(train).scan()).transform(new), result)
    block.save(tmp_path / "p.json")
    assert_frame_equal(fe.load(tmp_path / "p.json").transform(new), result, check_exact=True)
    in_order = ["column", "group", "name"]
    assert_same(*(f.params.drop("step").sort(in_order) for f in (block, alone)))
    assert_same(block.inverse_transform(result), alone.inverse_transform(result))


def test_the_column_at_fault_in_a_block_is_named():
    frame = wide().with_columns(f3=pl.lit(None, pl.Float64))
    for step in (fe.standardize, fe.min_max, fe.robust_scale):
        with pytest.raises(fe.FeatureError, match="column 'f3': it has no values"):
            step(cs.float()).fit(frame)


def test_a_block_doesnt_wait_for_its_slowest_column():
    source = Counted(wide())
    fe.Pipeline(fe.impute("f0"), fe.min_max(["f0", "f1"]), fe.standardize("f1")).fit(source.scan())
    assert source.scans == 2


@pytest.mark.parametrize("blank", [False, True])
def test_a_wide_inline_block_equals_numpy(blank):
    values = np.random.default_rng(0).normal(size=(40, 260))
    values[:, 7] = np.nan if blank else values[:, 7]
    frame = pl.DataFrame(values).with_columns(g=pl.int_range(40) // 20)
    halves = values.reshape(2, 20, -1)
    overall = (values - values.mean(0)) / values.std(0)
    by_group = ((halves - halves.mean(1)[:, None]) / halves.std(1)[:, None]).reshape(40, -1)
    step = fe.standardize(cs.float())
    for query, expected in (
        (frame.lazy().select(step), overall),
        (frame.lazy().select(step.over("g")), by_group),
        (frame.lazy().select((step + 0).over("g")), by_group),
        (frame.lazy().select(step).select(pl.nth(3)), overall[:, 3:4]),
    ):
        np.testing.assert_allclose(query.collect().to_numpy(), expected, atol=1e-12)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_named_operations_as_nodes_give_the_same_values(name):
    new, fitted = table(1), step_of(name).fit(table(), target="y")
    outputs = fitted.state.outputs
    plan = Plan(outputs.values(), Form(named=True))
    query = layered(new.lazy(), plan.layers).select(x.ref.alias(n) for n, x in outputs.items())
    assert_same(query.collect(), fitted.transform(new, training=False), 1e-12)


@pytest.mark.parametrize(
    ("name", "operations"),
    [
        ("standardize", {"Divide"}),
        ("winsorize", {"Clip"}),
        ("bin_quantile", {"Bucketize"}),
        ("frequency_encode", {"LookUp", "Gather"}),
        ("box_cox", {"Check", "Divide"}),
        ("pca", {"Dot"}),
    ],
)
def test_a_translator_sees_operations_by_name(name, operations):
    outputs = step_of(name).fit(table(), target="y").state.outputs.values()
    formulas = Plan(outputs, Form(named=True)).formulas.values()
    assert {
        type(f.expr).__name__ for f in formulas if isinstance(f.expr, NamedOperation)
    } == operations
