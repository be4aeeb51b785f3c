import copy
import datetime as dt
import pickle

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import polars_fe as fe


@pytest.fixture
def df():
    return pl.DataFrame(
        {
            "id": [1, 2, 3, 4],
            "a": [1.0, 2.0, 3.0, 5.0],
            "b": [10, 30, 20, 50],
            "g": ["p", "p", "q", "q"],
            "y": [1.0, 4.0, 2.0, 9.0],
        }
    )


def test_steps_run_in_order_like_with_columns(df):
    steps = [
        (pl.col("a") / pl.col("b")).alias("ratio"),
        fe.min_max(["a", "ratio"]),
        cs.float().as_expr() / pl.col("a").clip(0.5),
        fe.standardize(fe.max_abs(pl.col("b") + pl.col("a"))).over("g").name.suffix("_z"),
        (pl.col("a") * pl.col("b_z")).alias("b"),
        pl.lit(1).alias("one"),
        (fe.log1p(fe.sqrt("b")) * pl.struct(k=pl.col("one")).struct.field("k")).name.map(str.upper),
    ]
    expected = df
    for step in steps:
        expected = expected.with_columns(step)
    assert_frame_equal(fe.Pipeline(*steps).fit(df).transform(df), expected)


@pytest.mark.parametrize(
    "clone", [lambda s: s, copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))]
)
def test_a_transform_remembers_itself(df, clone):
    step = clone(fe.min_max("a").over("g").alias("z").name.to_uppercase().cast(pl.Float32))
    assert isinstance(step, pl.Expr)
    assert_frame_equal(step.fit(df).transform(df), df.with_columns(step))
    assert step.fit(df).transform({"id": 0, "a": 4.0, "b": 0, "g": "q", "y": 0})["Z"].item() == 0.5


def test_selectors_skip_the_target_and_passthrough(df):
    fitted = fe.Pipeline(
        fe.min_max(cs.numeric()),
        pl.sum_horizontal(cs.numeric()).alias("total"),
        cs.numeric().as_expr() * pl.col("id"),
        pl.exclude("y", "g") + 0,
    ).fit(df, target="y", passthrough="id")
    result = fitted.transform(df)
    assert_frame_equal(result["id", "y"], df["id", "y"])
    assert result["total"].to_list() == [0, 1.5, 2.25, 8]
    assert fitted.columns == ["a", "b", "g", "total"]
    assert fitted.required_columns == ["id", "a", "b", "g"]


def test_a_selector_that_cannot_avoid_a_named_passthrough_raises(df):
    with pytest.raises(fe.FeatureError, match="would match 'id'"):
        fe.Pipeline(pl.sum_horizontal(cs.numeric()) / pl.col("id")).fit(df, passthrough="id")


@pytest.mark.parametrize(
    "expr",
    [
        pl.col("a") - pl.col("a").mean(),
        pl.col("a").mean(),
        fe.standardize("a") * 2,
        pl.col("a").shift(),
        pl.col("a").rank(),
        pl.col("a").drop_nulls(),
        pl.col("a").sum().over("g"),
        pl.len(),
        pl.int_range(pl.len()),
        fe.min_max(pl.col("a").cum_sum()),
    ],
    ids=str,
)
def test_expressions_that_look_at_other_rows_are_refused(df, expr):
    with pytest.raises(fe.FeatureError, match=r"other rows.*fe\.aggregate"):
        fe.Pipeline(expr).fit(df)


@pytest.mark.parametrize(
    "expr",
    [
        pl.col("a") * pl.col("y"),
        pl.col("y").alias("copy"),
        fe.min_max("y").name.suffix("_z"),
        fe.min_max(["a", "y"]),
        fe.min_max("a").over("y"),
        fe.min_max(pl.col("a") + pl.col("y")),
        pl.col("y") / pl.col("a"),
    ],
    ids=str,
)
def test_reading_the_target_is_refused(df, expr):
    with pytest.raises(fe.FeatureError, match="target_encode"):
        fe.Pipeline(expr).fit(df, target="y")


@pytest.mark.parametrize(
    "around",
    [fe.standardize, lambda inner: fe.interactions("a", inner), fe.min_max("a").over],
    ids=["columns", "others", "keys"],
)
def test_a_target_that_a_nested_step_names_is_no_feature(df, around):
    fitted = around(fe.target_encode("g", target="y", folds=2)).fit(df)
    assert "y" not in fitted.columns


def test_the_target_can_be_transformed_and_is_optional(df):
    fitted = fe.min_max("y").fit(df, target="y", passthrough=["id", "g"])
    assert fitted.transform(df)["y"].to_list() == [0, 0.375, 0.125, 1]
    assert fitted.transform(df.select("b", "a", new=1)).columns == ["a", "b", "new"]
    assert_allclose(fitted.to_numpy(df), df["a", "b"])


def test_dropped_work_is_pruned_and_pushdown_reaches_the_scan(df, tmp_path):
    df.write_parquet(tmp_path / "t.parquet")
    scan = pl.scan_parquet(tmp_path / "t.parquet")
    fitted = fe.Pipeline(
        fe.impute(cs.numeric()),
        fe.box_cox(cs.numeric()),
        (pl.col("a") * 2).alias("twice"),
        fe.robust_scale(cs.numeric()),
        fe.one_hot(fe.group_rare("g")),
        fe.drop("b"),
    ).fit(scan, target="y", passthrough="id")
    assert fitted.required_columns == ["a", "g"]
    query = fitted.transform(scan).filter(pl.col("id") > 2).select("twice")
    plan = query.explain()
    assert "python" not in plan.lower()
    assert plan.count("SCAN") == 1
    assert "PROJECT 2/5 COLUMNS" in plan
    assert 'SELECTION: col("id") > 2' in plan
    assert_frame_equal(query.collect(), fitted.transform(df).tail(2).select("twice"))


def test_one_new_row_takes_the_fitted_types(df):
    fitted = fe.Pipeline(fe.impute(["a", "b"]), fe.standardize(["a", "b"])).fit(df["a", "b"])
    large = fitted.transform(pl.DataFrame({"a": [3.0, 1.5, None], "b": [None, 1, 7]}))
    assert_frame_equal(fitted.transform({"a": 3, "b": None}), large.head(1))
    assert_frame_equal(fitted.transform({"b": 7.0, "a": None}), large.tail(1))


@pytest.mark.parametrize(
    ("fitted_on", "new"),
    [
        ([1, 2], [2.5]),
        ([1.0, 2.0], [2**53 + 1]),
        ([1.0, 2.0], ["1,234"]),
        (["a", "b"], [1.5]),
        (pl.Series([1, 2], dtype=pl.UInt8), [300]),
        (pl.Series(["a"], dtype=pl.Enum(["a"])), ["b"]),
        ([dt.date(2020, 1, 1)], [dt.datetime(2020, 1, 1, 12)]),
        ([dt.datetime(2020, 1, 1)], [dt.datetime(2020, 1, 1, tzinfo=dt.UTC)]),
    ],
)
def test_a_type_that_would_lose_something_raises(fitted_on, new):
    fitted = fe.Pipeline(pl.col("x").cast(pl.String)).fit(pl.DataFrame({"x": fitted_on}))
    with pytest.raises(fe.FeatureError, match="column 'x' was fitted as"):
        fitted.transform(pl.DataFrame({"x": new}))


def test_an_unknown_column_comes_through_even_if_a_step_borrows_its_name(df):
    fitted = fe.Pipeline(
        fe.min_max("a").alias("t"), (pl.col("t") * 2).alias("u"), fe.drop("t")
    ).fit(df["a",])
    assert fitted.transform({"a": 5.0, "t": "mine"}).row(0) == (5.0, 2.0, "mine")
    with pytest.raises(fe.FeatureError, match="'u' would overwrite"):
        fitted.transform({"a": 5.0, "u": 1})


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda df: fe.min_max("aa").fit(df), "min_max: there is no column 'aa'; did you mean 'a'"),
        (lambda df: fe.min_max("g").fit(df), "^min_max, column 'g': .*String.*to_number"),
        (lambda df: df.select(fe.min_max("g")), "^min_max, column 'g': .*String.*to_number"),
        (lambda df: fe.min_max("a").fit(df.clear()), "no rows"),
        (lambda df: fe.min_max("a").fit(df.lazy().filter(pl.col("a") < 0)), "no rows"),
        (lambda df: fe.min_max("a").fit(df.clear(2)), "column 'a': it has no values"),
        (lambda df: fe.min_max("a").fit(df, target="z"), "no column 'z'"),
        (lambda df: fe.min_max("a").fit(df).transform(df.drop("a")), r"lacks .*\['a'\]"),
        (lambda df: fe.min_max("a").fit(df).to_numpy(df), "column 'g' must be encoded"),
        (lambda df: fe.min_max(["a", "b"]).alias("z").fit(df), "both write 'z'"),
        (
            lambda df: fe.Pipeline(pl.col("a").alias("y")).fit(df, target="y"),
            "overwrite the target",
        ),
        (lambda df: fe.Pipeline(fe.min_max), "call a function"),
        (lambda df: fe.min_max("a", feature_range=(1, 0)), r"min_max: .*got \(1, 0\)"),
        (lambda df: fe.min_max(3), "`columns` must be"),
    ],
)
def test_errors_name_their_cause(df, run, message):
    with pytest.raises(fe.FeatureError, match=message):
        run(df)


def test_inline_transforms_work_in_any_context(df):
    step = fe.min_max("a")
    assert df.lazy().select((step * 2).over("g")).collect()["a"].to_list() == [0, 2, 0, 2]
    assert df.group_by("g").agg(step.sum())["a"].to_list() == [1, 1]
    keyed = fe.min_max(cs.float()).over(cs.by_name("y") & cs.float(), "g", pl.col("g") == "p")
    assert df.select(keyed).to_dict(as_series=False) == {"a": [0, 0, 0, 0]}
    assert df.filter(step > 0.4)["id"].to_list() == [3, 4]
    assert df.clear().select(step).schema == {"a": pl.Float64}
    assert df.clear(2).select(step)["a"].to_list() == [None, None]
    assert df.select(fe.min_max(["a", cs.integer()])).columns == ["a", "id", "b"]


def test_an_inline_transform_with_many_outputs_keeps_groups_apart(df):
    grouped = df.lazy().select(pl.Expr.over(fe.spline("a"), "g")).collect()
    assert_frame_equal(
        grouped, pl.concat(part.select(fe.spline("a")) for part in df.partition_by("g"))
    )


def test_many_inline_columns_in_a_large_lazy_query():
    data = np.random.default_rng(0).normal(size=(120_000, 12))
    result = pl.DataFrame(data).lazy().select(fe.standardize(cs.all())).collect()
    assert_allclose(result, (data - data.mean(axis=0)) / data.std(axis=0), atol=1e-12)
