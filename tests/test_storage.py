import copy
import datetime as dt
import json
import math
import os
import pickle
import stat
import subprocess
import sys
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal, assert_series_equal

import polars_fe as fe
from polars_fe.storage import values
from tests.helpers import limited

DF = pl.DataFrame(
    {
        "x": [1.0, 2.5, math.inf, math.nan, None, -4.0],
        "f": pl.Series([1, 2, 3, 4, 5, math.inf], dtype=pl.Float32),
        "n": [1, 2, 3, 4, 5, 2**60 + 1],
        "s": ["a b", "é", "2020-01-02", None, 'q"', "a b"],
        "d": [dt.datetime(2020, 1, day, 5) for day in range(1, 7)],
        "l": [[1.0, 2.0], [], None, [3.0], [4.0, None], [5.0]],
        "g": ["p", "p", "q", "q", None, None],
    }
)
x, f, n, s, d = map(pl.col, "xfnsd")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "features.json"


def reloaded(fitted, path):
    fitted.save(path)
    return fe.load(path)


def assert_equal_pipelines(twin, fitted, frame=DF):
    for rows in (frame, frame.lazy()):
        ours, theirs = (each.transform(rows).lazy().collect() for each in (twin, fitted))
        assert_frame_equal(ours, theirs, check_exact=True)
    for view in ("params", "scores", "lineage"):
        assert_frame_equal(getattr(twin, view), getattr(fitted, view), check_exact=True)
    assert (repr(twin), twin.explain()) == (repr(fitted), fitted.explain())


@pytest.mark.parametrize(
    "expr",
    [
        x / n + 0.1,
        x.clip(-math.inf, math.inf),
        x.fill_null(math.nan),
        pl.when(f == math.inf).then(-math.inf).otherwise(f * 1.1),
        pl.lit(math.nan, pl.Float32),
        pl.lit(-0.0, pl.Float64),
        pl.lit(2**70),
        pl.lit({"a": math.inf, "b": b"\xff" * 40}),
        pl.lit([1, 2], pl.Array(pl.Int8, 2)),
        pl.lit("a", pl.Enum(["b", "a"])),
        pl.lit(Decimal("1.50")),
        x.is_in([1.0, math.inf]),
        x.is_between(0, 2) | x.is_nan(),
        x.bin_intervals([0, 2], labels=["low", "mid", "high"]),
        x.round(1).log(2).sin().pow(2),
        pl.sum_horizontal(x, n),
        s.replace_strict({"é": 1}, default=0),
        s.str.to_date("%Y-%m-%d", strict=False),
        s.str.replace_all(r"\s", "_").str.split("_").list.len(),
        s.str.contains_any(["a", "é"]),
        s.cast(pl.Categorical),
        pl.col("g").cast(pl.Enum(["q", "p"])),
        pl.format("{}-{}", s, n),
        (d - dt.datetime(2020, 1, 1)).dt.total_hours(),
        d.dt.replace_time_zone("Europe/Paris").dt.truncate("1d"),
        pl.col("l").list.eval(pl.element() - pl.element().mean() * 0.5),
        pl.struct(x, n).struct.with_fields(pl.field("x") * 2.0),
        pl.col("l").cast(pl.List(pl.Float32)),
    ],
    ids=str,
)
def test_users_expressions_load_unchanged(expr, path):
    fitted = fe.Pipeline(expr.alias("new")).fit(DF)
    assert_equal_pipelines(reloaded(fitted, path), fitted)


def test_float_literals_keep_every_bit(path):
    numbers = np.random.default_rng(0).lognormal(0, 100, 200).tolist()
    fitted = fe.Pipeline(pl.concat_list(map(pl.lit, numbers)).alias("all")).fit(DF)
    assert reloaded(fitted, path).transform(DF)["all"][0].to_list() == numbers


COLUMNS = [
    pl.Series([math.nan, math.inf, -math.inf, 5e-324, 0.1, None]),
    pl.Series([0.1, math.inf], dtype=pl.Float32),
    pl.Series([0.1, None], dtype=pl.Float16),
    pl.Series([2**53 + 1, -(2**63), None]),
    pl.Series([2**64 - 1], dtype=pl.UInt64),
    pl.Series([-(2**100)], dtype=pl.Int128),
    pl.Series([3, None], dtype=pl.UInt8),
    pl.Series([True, None]),
    pl.Series([None, None]),
    pl.Series(["nan", "", "\x00é😀", None]),
    pl.Series(["b", None], dtype=pl.Enum(["c", "b"])),
    pl.Series(["b", None], dtype=pl.Categorical),
    pl.Series(["b"], dtype=pl.Categorical(pl.Categories("own", "space", pl.UInt8))),
    pl.Series([b"\x00\xff", None]),
    pl.Series([Decimal("-1.250"), None]),
    pl.Series([dt.date(1, 1, 1), None]),
    pl.Series([dt.time(1, 2, 3, 4)]),
    pl.Series([dt.timedelta(days=-3, microseconds=1)]),
    pl.Series([1_600_000_000_123_456_789]).cast(pl.Datetime("ns", "Asia/Tokyo")),
    pl.Series([[1.0, math.inf], None, []]),
    pl.Series([None, [1, 2]], dtype=pl.Array(pl.Int8, 2)),
    pl.Series([{"a": [dt.date(2020, 1, 1)], "b": None}, None, {"a": None, "b": "t"}]),
]


@pytest.mark.parametrize("column", COLUMNS, ids=lambda column: str(column.dtype))
def test_learned_values_of_any_type_load_unchanged(column, path):
    for own in (column, column.clear(), column.clear(2)):
        text = json.dumps(values.write_column(own), allow_nan=False)
        assert_series_equal(values.read_column(json.loads(text)), own, check_exact=True)
    frame = column.to_frame("v").with_row_index("g")
    fitted = fe.aggregate(pl.col("v").first()).over("g").alias("first").fit(frame)
    twin = reloaded(fitted, path)
    assert_series_equal(twin.transform(frame)["first"], column.alias("first"), check_exact=True)
    assert_frame_equal(twin.params, fitted.params)


@pytest.mark.parametrize(
    "step",
    [
        fe.impute("d", "constant", value=dt.datetime(1999, 1, 1, 1, 1, 1, 1)),
        fe.mark_missing("x", [math.inf, -4.0]),
        fe.mark_missing("n", [2**60 + 1]),
        fe.min_max(fe.impute(["x", "f"]), feature_range=(-1, 1)).over("g", n > 2),
        fe.standardize("f").name.map(lambda name: name * 2).cast(pl.Float64),
        fe.interactions(["x", "f"], "n").name.prefix("i_"),
        fe.aggregate(pl.len(), default=0).over("g"),
    ],
    ids=lambda step: step.call.name,
)
def test_options_names_and_groups_survive(step, path):
    fitted = step.fit(DF)
    for twin in (reloaded(fitted, path), pickle.loads(pickle.dumps(fitted)), copy.copy(fitted)):
        assert_equal_pipelines(twin, fitted)


@pytest.mark.parametrize("folds", [3, "fold"])
def test_out_of_fold_values_and_the_guard_on_order_survive(folds, path):
    train = pl.DataFrame({"c": list("abcab" * 6), "y": np.arange(30.0), "fold": [0, 1] * 15})
    fitted = fe.target_encode("c", folds=folds).fit(train, target="y")
    twin = reloaded(fitted, path)
    for training in (True, False):
        expected = fitted.transform(train, training=training)
        assert_frame_equal(twin.transform(train, training=training), expected, check_exact=True)
    if folds == 3:
        with pytest.raises(fe.FeatureError, match="folds="):
            twin.transform(train.reverse(), training=True)


def test_a_new_process_loads_it_without_optional_modules(path):
    fe.Pipeline(fe.min_max("n"), (n * 2).alias("m")).fit(DF[:5].select("n")).save(path)
    script = (
        "import sys, polars_fe as fe; print(fe.load(sys.argv[1]).transform({'n': 2}).row(0), "
        "'sklearn' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert result.stdout == "(0.25, 0.5) False\n", result.stderr


def test_the_file_is_strict_json_and_the_same_each_time(path):
    fitted = fe.Pipeline(fe.clip_iqr("x").over("g"), x.fill_null(math.nan)).fit(DF)
    twin, first = reloaded(fitted, path), path.read_bytes()
    content = json.loads(first, parse_constant=pytest.fail)
    assert (content["format"], content["version"]) == ("polars_fe", 2)
    twin.save(path)
    assert path.read_bytes() == first
    # Tools may indent it, sort its keys or change its line ends.
    path.write_text(json.dumps(content, indent=2, sort_keys=True), newline="\r\n")
    assert_equal_pipelines(fe.load(path), fitted)


def test_callbacks_are_refused_but_pickle_and_copy(path):
    doubled = x.map_batches(lambda column: column * 2, pl.Float64, is_elementwise=True)
    fitted = fe.Pipeline(doubled, fe.standardize("x")).fit(DF)
    with pytest.raises(fe.FeatureError, match=r"save: .*no Python callback.*pickle"):
        fitted.save(path)
    assert not os.listdir(path.parent)
    for twin in (pickle.loads(pickle.dumps(fitted)), copy.deepcopy(fitted)):
        assert_equal_pipelines(twin, fitted)


@pytest.mark.parametrize("call", ["fsync", "replace"])
@pytest.mark.parametrize("fault", [OSError, KeyboardInterrupt])
def test_a_failed_save_leaves_the_old_file_whole(call, fault, path, monkeypatch):
    fe.min_max("x").fit(DF).save(path)
    old = path.read_bytes()

    def fail(*_):
        raise fault

    monkeypatch.setattr(os, call, fail)
    with pytest.raises(fault):
        fe.standardize("x").fit(DF).save(path)
    assert path.read_bytes() == old
    assert os.listdir(path.parent) == [path.name]


def test_saving_again_keeps_links_and_permissions(path):
    fe.min_max("x").fit(DF).save(path)
    path.chmod(0o600)
    link = path.with_name("latest.json")
    link.symlink_to(path)
    fe.standardize("x").fit(DF).save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert "standardize" in repr(fe.load(path))


def test_bad_paths(path):
    fitted = fe.min_max("x").fit(DF)
    for use in (fitted.save, fe.load):
        with pytest.raises(FileNotFoundError, match=r"features\.json"):
            use(path / "inner.json")
        with pytest.raises(fe.FeatureError, match="regular file"):
            use(path.parent)
        with pytest.raises(fe.FeatureError, match="be a path, got None"):
            use(None)


def test_limits_hold_for_saving_and_loading(path):
    fitted = fe.Pipeline(x + 1 + 2 + 3, s + "[" * 400).fit(DF)
    fitted.save(path)
    for limit in ({"FILE_BYTES": 500}, {"FILE_NESTING": 12}):
        for use in (fitted.save, fe.load):
            with limited(**limit), pytest.raises(fe.LimitError, match="at most"):
                use(path)


def test_long_expressions_load_or_are_refused_at_save(path):
    fitted = fe.Pipeline(sum(x * (i / 7) for i in range(140)).alias("sum")).fit(DF)
    assert_equal_pipelines(reloaded(fitted, path), fitted)
    with pytest.raises(fe.LimitError, match="sum_horizontal"):
        fe.Pipeline(sum([x] * 200).alias("sum")).fit(DF).save(path)
