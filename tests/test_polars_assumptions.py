"""What each private or unstable use of Polars assumes. A new Polars fails here first."""

import datetime as dt
import re
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

from polars_fe import _polars

DF = pl.DataFrame({"k": [2, 1, 2], "x": [1.0, 2.0, 3.0]})
X = pl.col("x")


def test_no_other_module_reaches_into_polars():
    private = re.compile(
        r"\._(pyexpr|plr|ldf|df|s|from_py\w+)\b|meta\.serialize|\.deserialize\(|(query|frame)\.explain\(|"
        r"pipe_with_dtype|is_row_separable|bin_intervals|collect_batches|QueryOptFlags"
    )
    package = Path(_polars.__file__).parents[1]
    others = [path for path in package.rglob("*.py") if path.parent.name != "_polars"]
    assert len(others) > 100
    assert [path.name for path in others if private.search(path.read_text())] == []


def test_a_deferred_expression_is_built_once_when_it_is_used():
    built = []

    class Twice(_polars.DeferredExpr):
        def _build(self):
            built.append(1)
            return X * 2

    twice = Twice()
    assert not built
    assert DF.select(twice, more=twice + 1).row(0) == (2, 3)
    assert built == [1]


def test_a_plan_time_callback_gets_each_column_and_its_type():
    seen = {}

    def build(typed):
        seen[typed[0][0].meta.output_name()] = typed[0][1]
        return typed[0][0] * 2

    assert DF.select(_polars.at_plan_time([pl.all()], build)).row(0) == (4, 2)
    assert seen == DF.schema


@pytest.mark.parametrize(
    ("expr", "row_wise", "scalar"),
    [(X + 1, True, False), (pl.lit(1), True, True), (X.sum(), False, True)]
    + [(expr, False, False) for expr in (X.shift(), X.drop_nulls(), X - X.mean())],
)
def test_what_polars_says_of_an_expression(expr, row_wise, scalar):
    assert _polars.is_row_wise(expr, DF.schema) == _polars.seems_row_wise(expr) == row_wise
    assert _polars.is_scalar(expr, DF.schema) == scalar


def test_callbacks_run_on_workers_once_off_the_streaming_engine():
    on_worker = []
    callback = X.map_batches(
        lambda s: on_worker.append(_polars.is_polars_worker()) or s, pl.Float64
    )
    both = [_polars.off_the_streaming_engine(callback).alias(name) for name in "ab"]
    assert DF.lazy().select(both).collect(engine="streaming")["b"].to_list() == [1, 2, 3]
    assert all(on_worker)
    assert not _polars.is_polars_worker()


def test_bins_are_closed_on_the_side_asked_for():
    for right_closed, expected in ((False, [0, 1, 1]), (True, [0, 0, 1])):
        index = _polars.bin_index(X, pl.Series([2.0]), right_closed=right_closed)
        assert DF.select(index).to_series().to_list() == expected


@pytest.mark.parametrize("name", ["*", "^.*$", "plain"])
def test_a_column_is_found_by_its_literal_name(name):
    frame = _polars.frame_of([DF["k"].alias(name), DF["x"]])
    assert frame.select(_polars.column(name).alias("only")).rows() == [(2,), (1,), (2,)]


@pytest.mark.parametrize(
    "one",
    [
        pl.Series([1], dtype=pl.UInt8),
        pl.Series([[dt.date(2020, 1, 1)]]),
        pl.Series(["a"], dtype=pl.Enum(["a"])),
    ],
)
def test_a_scalar_literal_keeps_its_type_and_is_row_wise(one):
    literal = _polars.scalar_literal(one)
    assert DF.with_columns(c=literal)["c"].equals(pl.concat([one] * 3), check_dtypes=True)
    assert _polars.is_row_wise(literal, {})


def test_batches_hold_all_rows_in_order():
    frame = pl.select(n=pl.int_range(250_000))
    batches = list(_polars.batches(frame.lazy().select(pl.col("n") + 0), 30_000))
    assert max(map(len, batches)) <= 30_000
    assert pl.concat(batches).equals(frame)


def test_slices_under_new_names_leave_the_series_as_it_was():
    whole = pl.Series("whole", [1, 2, 3, 4])
    frame = _polars.frame_of_slices([((whole, 2), "^a$"), ((whole, 0), "b")], 2)
    assert frame.to_dict(as_series=False) == {"^a$": [3, 4], "b": [1, 2]}
    assert whole.name == "whole"


@pytest.mark.parametrize("dtype", ["float64", "uint8", "uint32", "int64"])
def test_numbers_make_the_series_that_polars_would(dtype):
    numbers = np.array([1, np.nan if dtype == "float64" else 2]).astype(dtype)
    made = _polars.series_of(numbers, "x")
    assert made.equals(pl.Series("x", numbers), check_dtypes=True, check_names=True)


def test_types_are_known_by_their_spelling():
    dtypes = [pl.Float64, pl.Float32, pl.Int64, pl.String, pl.Int8, pl.Enum(["a"]), pl.Float64]
    frame = pl.DataFrame(schema={str(at): dtype for at, dtype in enumerate(dtypes)})
    found = _polars.dtypes_of(frame)
    assert found == dtypes
    assert found[0] is found[-1]


def test_comparing_and_grouping_by_private_means():
    assert _polars.is_below(DF["x"], 2).to_list() == [True, False, False]
    assert _polars.is_below(DF["x"], 2, or_at=True).to_list() == [True, True, False]
    sums = _polars.collect_small(_polars.group_by(DF, ["k"]).agg(X.sum()))
    assert sorted(sums.rows()) == [(1, 2), (2, 4)]


def test_what_a_plan_says_of_its_source(tmp_path):
    DF.write_parquet(tmp_path / "f.parquet")
    scan = pl.scan_parquet(tmp_path / "f.parquet")
    queries = [DF.lazy(), DF.lazy().select("x"), scan, scan.select("x"), scan.filter(X > 1)]
    assert list(map(_polars.is_bare_frame, queries)) == [True, False, False, False, False]
    assert list(map(_polars.is_plain_parquet, queries)) == [False, False, True, True, False]
    assert _polars.scanned_paths(pl.scan_parquet(tmp_path).drop("x")) == [f"{tmp_path}/f.parquet"]
    assert _polars.scanned_paths(pl.scan_parquet((tmp_path / "f.parquet").read_bytes())) == []


LF = DF.lazy()


@pytest.mark.parametrize(
    ("query", "order"),
    [
        (LF.filter(X > 1).sort("k").map_batches(lambda frame: frame), (None, ())),
        (LF.with_columns(X.map_batches(lambda s: s, pl.Float64)), (None, ())),
        (pl.concat([LF, LF]), (None, ())),
        (LF.join(LF, on="k", maintain_order="left"), (None, ())),
        (LF.join_asof(LF, on="x"), (None, ())),
        (LF.group_by("k", maintain_order=True).len().unique(maintain_order=True), (None, ())),
        (LF.rolling("k", period="2i").agg(X.sum()), (None, ())),
        (LF.join(LF, on="k"), ("join", ())),
        (LF.join(LF, on="k", how="semi"), ("join", ())),
        (LF.join_where(LF, pl.col("x_right") > X), ("join", ())),
        (LF.group_by("k").len(), ("group_by", ())),
        (LF.unique().sort("k", "x").head(2), ("unique", ("k", "x"))),
        (pl.concat([LF.unique().sort("x"), LF]), ("unique", ())),
        (pl.union([LF, LF]), ("union", ())),
    ],
)
def test_what_a_plan_says_of_the_order_of_rows(query, order):
    assert _polars.row_order(query) == order


def test_what_a_selector_says_of_its_columns():
    selector = (cs.numeric() | cs.by_name("a") | cs.first()) - cs.by_name("b")
    assert _polars.read_selector(selector) == ({"a"}, {"a", "b"}, {"ByDType", "ByName", "ByIndex"})
    assert _polars.read_selector(X) == ({"x"}, {"x"}, {"Column"})
    assert _polars.read_selector(pl.all()).ways == {"Wildcard"}


def test_the_names_of_fields_and_elements():
    exprs = [X + 1, pl.field("a") * pl.field("b"), pl.element().abs()]
    assert list(map(_polars.output_name, exprs)) == ["x", "a", ""]


def test_which_expressions_are_arithmetic():
    arithmetic = [
        (X * 2 - 1) / X**2 % 3 // 1,
        pl.when((X > 1) & X.is_not_null())
        .then(X.log().abs())
        .otherwise(-X.fill_null(0).clip(0, 1)),
        pl.sum_horizontal(X, X.sqrt().sin().round(2)).cast(pl.Float32),
    ]
    others = [X.cast(pl.String), X.cast(pl.Int8), X.replace_strict({1: 2}), X.is_in([1]), X.hash()]
    assert all(map(_polars.is_arithmetic, arithmetic))
    assert not any(map(_polars.is_arithmetic, others))


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.Boolean, pl.String, pl.Categorical])
def test_an_order_keeps_ties_in_their_places(dtype):
    x = pl.Series("x", np.random.default_rng(0).integers(0, 2, 200_000))
    frame = (x.cast(pl.String) if dtype == pl.Categorical else x).cast(dtype).to_frame()
    order = frame.select(_polars.stable_order(pl.col("x"))).to_series()
    assert np.array_equal(order, np.argsort(x.to_numpy(), kind="stable"))


def test_windows_leave_out_ties_and_halving_sums_take_them_in_order():
    frame = pl.DataFrame({"x": [1.0, 2.0, None, 4.0, 8.0], "axis": [0, 0, 1, 2, 2]})
    x, axis = pl.col("x"), pl.col("axis")
    assert frame.select(_polars.places(x)).to_series().to_list() == [0, 1, 2, 3, 4]
    sums = frame.select(_polars.rolling(x, "sum", axis, 1)).to_series()
    assert sums.to_list() == [None, None, 3, None, None]
    halved = frame.select(_polars.halving_sum(x, axis)).to_series()
    assert halved.to_list() == [1, 3, None, 4.75, 12.75]
