"""Steps that read earlier rows among other steps: fitted, saved, served and refused."""

import datetime as dt
import json
import pickle
import tempfile

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from polars_fe.sklearn import Transformer
from tests import history_reference as reference
from tests.catalogue import HISTORY, table
from tests.helpers import Counted, assert_same, limited
from tests.history_reference import events, seen

EVENTS = events(pl.Datetime("us"), step=60).with_columns(
    pl.col("x").fill_nan(None).clip(-9, 9), y=pl.int_range(pl.len()) * 7 % 5
)
LAG = fe.lag("x", time="t").over("key")
Y_LAG = fe.lag("y", time="t", known_at="known").over("key")
NUMBERS = fe.Pipeline(LAG, fe.drop(["key", "t", "known"]))


@pytest.mark.parametrize("name", HISTORY)
def test_every_way_of_running_a_step_agrees(name, tmp_path):
    train = table()
    step = HISTORY[name]("holes").over("group")
    expected = train.with_columns(step)
    fitted = step.fit(train, target="y")
    fitted.save(tmp_path / "p.json")
    again = pickle.loads(pickle.dumps(step)).fit(train)
    for twin in (fitted, fe.load(tmp_path / "p.json"), pickle.loads(pickle.dumps(fitted)), again):
        assert_same(twin.transform(train, training=True), expected)
        assert_same(twin.transform(train.lazy(), history=train).collect(), expected)
    assert {n: node.dtype for n, node in fitted.state.outputs.items()} == expected.schema
    row = fitted.transform_row(train.row(200, named=True), history=train)
    assert list(row) == fitted.columns
    assert row[expected.columns[-1]] == pytest.approx(expected[200, -1])
    assert name in repr(fitted) and fitted.params.is_empty()


@pytest.mark.parametrize("odd", ["*", "^.*$", "#at"])
def test_names_are_taken_literally(odd):
    expected = EVENTS.select(Y_LAG).to_series().to_list()
    for column in ("y", "t", "known", "key"):
        frame = EVENTS.rename({column: odd})
        y, t, known, key = (odd if name == column else name for name in ("y", "t", "known", "key"))
        step = fe.lag(y, time=t, known_at=known).over(key)
        assert frame.select(step).to_series().to_list() == expected
        assert step.fit(frame).transform(frame, history=frame)[:, -1].to_list() == expected


def test_steps_before_and_after_it_and_history_of_history():
    pipeline = fe.Pipeline(
        (pl.col("x") * 2).alias("x"),
        pl.col("key").str.to_uppercase(),
        fe.rolling(fe.standardize("x"), "6h", "max", time="t").over("key").alias("peak"),
        fe.lag("peak", time="t", gap="1h").over("key"),
        fe.impute("peak_lag1", "mean"),
    )
    x = pl.col("x") * 2
    frame = EVENTS.with_columns(((x - x.mean()) / x.std(ddof=0)).over("key"))
    frame = frame.with_columns(
        x=pl.Series(reference.rolling(seen(frame, frame, window="6h"), "max"))
    )
    lagged = pl.Series(reference.lag(seen(frame, frame, gap="1h"), 1))
    expected = lagged.fill_null(lagged.mean()).to_list()
    for source in (EVENTS, Counted(EVENTS).scan()):
        fitted = pipeline.fit(source)
        assert fitted.transform(EVENTS, training=True)["peak_lag1"].to_list() == pytest.approx(
            expected
        )
        result = fitted.transform(EVENTS[-9:], history=EVENTS)
        assert result["peak_lag1"].to_list() == pytest.approx(expected[-9:])
        assert_frame_equal(result[["x", "t"]], EVENTS[-9:].select(x, "t"))


def test_a_fit_reads_its_source_and_sorts_it_once(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    pipeline = fe.Pipeline(
        LAG,
        fe.ewm("x", "3h", time="t").over("key"),
        fe.impute(cs.float()),
        fe.robust_scale(cs.float()),
        fe.aggregate(pl.col("x_lag1").max()).alias("top"),
    )
    source = Counted(EVENTS)
    with limited(BATCH_CELLS=100, HELD_VALUES=32, HELD_VALUES_PER_COLUMN=1):
        fitted = pipeline.fit(source.scan())
    assert source.scans == 1 and len(fitted.state.scans) > 2
    assert list(tmp_path.iterdir()) == []
    assert_same(fitted.params, pipeline.fit(EVENTS).params)


def test_steps_with_the_same_keys_and_time_share_one_sort():
    def sorts(*steps):
        query = fe.Pipeline(*steps).fit(EVENTS).transform(EVENTS.lazy(), training=True)
        return query.explain().count("arg_sort")

    others = fe.rolling(pl.col("y") + 1, ["1h", "all"], time="t"), fe.time_since("t")
    assert sorts(LAG, *(step.over("key") for step in others)) == sorts(LAG) > 0


def test_lineage_required_columns_and_pruning():
    steps = Y_LAG, LAG, fe.drop(["x", "t", "known", "key"])
    fitted = fe.Pipeline(*steps).fit(EVENTS, target="y")
    assert fitted.lineage.rows()[1:] == [
        ("y_lag1", ["key", "t", "known", "y"], ["lag"]),
        ("x_lag1", ["key", "t", "x"], ["lag_2"]),
    ]
    assert fitted.required_columns == ["key", "t", "known", "x", "y"]
    pruned = fe.Pipeline(*steps, fe.drop("y_lag1")).fit(EVENTS, target="y")
    assert pruned.required_columns == ["key", "t", "x"]
    history = Counted(EVENTS)
    result = pruned.transform(EVENTS[["t", "key"]], history=history.scan())
    assert_frame_equal(result, EVENTS.select(LAG))
    assert sorted(history.read[0]) == ["key", "t", "x"]
    unused = fe.Pipeline(LAG, fe.drop("x_lag1")).fit(EVENTS)
    assert_frame_equal(unused.transform(EVENTS), unused.transform(EVENTS, history=EVENTS))


def test_selectors_skip_the_target_the_times_and_the_keys():
    frame = events().with_columns(key=1, y=2)
    step = fe.lag(cs.numeric(), time="t", known_at="known").over("key")
    assert step.fit(frame, target="y").columns[4:] == ["x_lag1"]
    assert frame.select(step).columns == ["x_lag1", "y_lag1"]


def test_the_frame_and_the_history_may_each_come_in_other_types():
    train = EVENTS.with_columns(pl.col("key").cast(pl.Enum(["a", "b", "c"])))
    mean = fe.rolling("y", "9h", time="t", known_at="known").over("key")
    tag = fe.lag("key", time="t").alias("last_key")
    steps = Y_LAG, mean, tag, fe.drop(["x", "known"])
    fitted = fe.Pipeline(*steps).fit(train, target="y")
    history = EVENTS.with_columns(pl.col("key").replace("c", "new"), pl.col("y") + 0.5)
    added = ["y_lag1", "y_mean_9h", "last_key"]
    expected = history.with_columns(steps[:3])[added]
    as_json = json.loads(history.write_json())
    for frame, earlier in [(as_json, history.to_pandas()), (history.drop("y"), as_json)]:
        result = fitted.transform(frame, history=earlier)
        assert_same(result[added], expected)
    assert fitted.transform(as_json, history=history)["t"].dtype == pl.String
    unseen = fitted.transform(train, history=history).filter(key="c")
    assert unseen["y_lag1"].null_count() == len(unseen) > 0


def test_the_target_of_earlier_rows_gives_noise_no_signal():
    random = np.random.default_rng(0)
    frame = pl.DataFrame(random.integers(0, [500, 9, 2], (20_000, 3)), ["k", "t", "y"])
    step = fe.impute(fe.rolling(pl.col("y") > 0, "all", time="t", gap=0).over("k"))
    result = step.fit(frame, target="y").transform(frame, training=True)
    assert abs(result.select(pl.corr("y", "y_mean_all")).item()) < 0.02


def test_sparse_output_and_charts_take_history():
    fitted = fe.Pipeline(LAG, fe.one_hot("key"), fe.drop(["t", "known"])).fit(EVENTS)
    sparse = fitted.to_sparse(EVENTS[:20], history=EVENTS).toarray()
    np.testing.assert_array_equal(sparse, fitted.to_numpy(EVENTS, training=True)[:20])
    chart = fe.plot.before_after(fitted, EVENTS, "x", output="x_lag1")
    assert chart.vconcat[1].title.subtitle.startswith(f"{EVENTS.select(LAG).count().item()} values")


def test_history_implies_that_the_rows_are_new():
    steps = fe.Pipeline(Y_LAG, fe.target_encode("key"))
    fitted, alone = steps.fit(EVENTS, target="y"), steps.steps[1].fit(EVENTS, target="y")
    for options in ({"training": True}, {"history": EVENTS}):
        expected = alone.transform(EVENTS, training="training" in options)
        expected = expected.hstack(EVENTS.select(Y_LAG))
        assert_same(fitted.transform(EVENTS, **options)[expected.columns], expected)


def test_rows_of_any_weight_are_history_once_and_blank_rows_are_skipped():
    frame = EVENTS.with_columns(w=pl.int_range(pl.len()) % 3)
    lagged = frame.with_columns(LAG).drop_nulls("x_lag1")
    expected = np.average(lagged["x_lag1"], weights=lagged["w"])
    padded = pl.concat([frame.clear(2), frame])
    pipeline = fe.Pipeline(LAG, fe.impute("x_lag1", "mean"))
    for source in (padded, Counted(padded).scan()):
        fitted = pipeline.fit(source, target="y", weight="w")
        assert fitted.params["value"].to_list() == pytest.approx([expected])


@pytest.mark.parametrize("as_given", [pl.DataFrame.clone, pl.DataFrame.to_pandas])
def test_a_transformer_looks_in_its_training_rows_and_in_later_ones(as_given):
    frame = EVENTS.drop_nulls("t").sort("t")
    end = frame["t"][100]
    train, later = frame.filter(pl.col("t") <= end), frame.filter(pl.col("t") > end)
    steps = LAG, Y_LAG, fe.drop(["key", "t", "known", "x"])
    model = Transformer(fe.Pipeline(*steps))
    trained = model.fit_transform(as_given(train.drop("y")), train["y"])
    np.testing.assert_array_equal(trained, train.select(steps[:2]).to_numpy())
    # Training rows that come again don't count twice, and later rows have no target.
    rows = pl.concat([train[-30:], later]).drop("y")
    whole = pl.concat([train, later.drop("y")], how="diagonal")
    result = pickle.loads(pickle.dumps(model)).transform(as_given(rows))
    np.testing.assert_array_equal(result, whole.select(steps[:2])[-len(rows) :].to_numpy())
    assert (
        model.set_params(lag__n=2).fit(train.drop("y"), train["y"]).fitted_.columns[0] == "x_lag2"
    )


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([fe.lag("y", time="t")], "lag: it reads the target 'y' of earlier rows.*`gap=`"),
        ([fe.ewm(pl.col("y") + pl.col("x"), "1h", time="t")], "say when that becomes known"),
        ([fe.lag("x", time="t", gap="0s").over("y")], "reads the target 'y'"),
        ([fe.lag("x", time="y", gap=0)], "reads the target 'y'"),
        ([fe.time_since("y")], "reads the target 'y'"),
        ([Y_LAG.alias("y")], "overwrite the target"),
        ([fe.interactions(Y_LAG, "y")], "reads the target 'y'"),
        (
            [fe.target_encode("key"), fe.lag("key_0", time="t")],
            "put this step before target_encode",
        ),
        ([fe.lag(fe.standardize("y"), time="t", gap="0s")], "what standardize learned from the"),
        ([fe.aggregate(pl.col("y").mean()).alias("y"), Y_LAG], "what aggregate learned from the"),
        ([LAG, LAG], "would overwrite the column 'x_lag1'"),
        ([pl.col("x").shift()], "use `fe.lag`"),
        ([pl.col("x").rolling_mean(3).over("key")], "`fe.rolling`"),
        ([fe.lag("x", time="when")], "lag: there is no column 'when'"),
        ([fe.lag("x", time="key")], "column 'x': the times in 'key'.*`to_datetime`"),
        ([fe.lag("x", time="t", known_at="x")], "must both be numbers, both have a time zone"),
        ([fe.rolling("key", "1d", time="t")], "rolling, column 'key': it needs numbers"),
        ([fe.rolling("x", 7, time="t")], "`window` must be a duration"),
        ([fe.rolling("x", "7d", time="x")], "`window` must be a number"),
        ([fe.rolling("x", "1ns", time="t")], "whole in the unit of `time`, us"),
    ],
)
def test_faults_in_a_fit_are_named(steps, message):
    with pytest.raises(fe.FeatureError, match=message):
        fe.Pipeline(*steps).fit(EVENTS, target="y")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fe.lag("x", 0, time="t"), "lag: `n`"),
        (lambda: fe.lag("x", [1, 1], time="t"), "lag: `n`"),
        (lambda: fe.lag("x", time=None), "`time` must be a column's name"),
        (lambda: fe.lag("x", time="t", gap="-1h"), "`gap` must be a length of time"),
        (lambda: fe.lag("x", time="t", gap=dt.timedelta(hours=-1)), "`gap` must be a length"),
        (lambda: fe.lag("x", time="t", gap="1h", known_at="k"), "give only one"),
        (lambda: fe.rolling("x", "0d", time="t"), "`window` must be a length of time above"),
        (lambda: fe.rolling("x", [], time="t"), "`window`"),
        (lambda: fe.rolling("x", "1d", "mode", time="t"), "`stats` must be one of"),
        (lambda: fe.ewm("x", "1mo", time="t"), "`half_life` must have a fixed length"),
        (lambda: EVENTS.select(fe.lag(fe.target_encode("key", target="y"), time="t")), "before"),
        (lambda: LAG.fit(EVENTS).transform(EVENTS), "lag reads earlier rows, so pass `history=`"),
        (lambda: LAG.fit(EVENTS).transform(EVENTS, training=False), "pass `history=`"),
        (lambda: LAG.fit(EVENTS).transform_row({"x": 1}), "pass `history=`"),
        (lambda: LAG.fit(EVENTS).transform(EVENTS, training=True, history=EVENTS), "not both"),
        (lambda: LAG.fit(EVENTS).transform(EVENTS, history=EVENTS.drop("x")), "`history` lacks.*x"),
        (lambda: LAG.fit(EVENTS).transform(EVENTS.drop("t"), history=EVENTS), "frame lacks.*'t'"),
        (lambda: LAG.fit(EVENTS).transform(EVENTS, history="file.csv"), "`history`"),
        (lambda: NUMBERS.fit(EVENTS).to_sql("events"), "to_sql: lag, column 'x': it reads earlier"),
        (lambda: NUMBERS.fit(EVENTS).to_onnx(), "to_onnx: lag, column 'x': it reads earlier"),
        (lambda: fe.log("x").fit(EVENTS).transform(EVENTS, history=EVENTS), "leave out `history=`"),
    ],
)
def test_faults_in_a_call_are_named(make, message):
    with pytest.raises(fe.FeatureError, match=message):
        make()
