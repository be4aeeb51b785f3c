"""What rows see of earlier rows, against a reference in plain Python."""

import datetime as dt
from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal, assert_series_equal

import polars_fe as fe
from tests import history_reference as reference
from tests.history_reference import STATISTICS, events, seen

HOUR, HUGE = 3600 * 10**9, 2**55 + 1
NEW_YORK = pl.Datetime("us", "America/New_York")
# A table, windows, a gap, and a half-life with its length for the reference.
CLOCKS = {
    "integers": (partial(events, pl.Int16), [1, 7], 2, (3, 3)),
    "fractions": (partial(events, pl.UInt8), [2.5], 0.5, (1.5, 1.5)),
    "floats": (partial(events, pl.Float64, step=0.25), [0.75, 7], 0.5, (0.7, 0.7)),
    "huge integers": (partial(events, step=HUGE), [3 * HUGE], HUGE, (2**56, 2**56)),
    "dates": (partial(events, pl.Date, step=1440), ["1w", "1mo"], "36h", ("2d", 48 * HOUR)),
    "nanoseconds": (
        partial(events, pl.Datetime("ns"), step=30), ["1h", "12h30m"], "1h", ("90m", 1.5 * HOUR)
    ),
    "spring": (
        partial(events, NEW_YORK, step=30, ticks=120, start=dt.datetime(2021, 3, 13, 12)),
        ["1d", "24h"], "1d", ("1d", 24 * HOUR),
    ),
    "autumn": (
        partial(events, NEW_YORK, step=30, ticks=120, start=dt.datetime(2021, 11, 6, 12)),
        ["1d", "1d1h"], "30m", ("1h", HOUR),
    ),
    "month ends": (
        partial(events, pl.Datetime("ms"), step=360, ticks=140, start=dt.datetime(2021, 2, 26)),
        ["1mo"], "1mo", ("1w", 168 * HOUR),
    ),
}  # fmt: skip


def assert_close(result, expected):
    expected = pl.Series(result.name, expected, pl.Float64)
    assert_series_equal(result.cast(pl.Float64), expected, rel_tol=1e-9, abs_tol=1e-11)


def steps(windows, half_life, keys=("key",), **when):
    made = [
        fe.lag("x", [1, 3], time="t", **when),
        fe.rolling("x", [*windows, "all"], list(STATISTICS), time="t", **when),
        fe.ewm("x", half_life, time="t", **when),
    ]
    return [step.over(keys) if keys else step for step in made]


def check(result, frame, history, windows, half_life, **when):
    rows = seen(frame, history, **when)
    assert any(rows)
    for n in (1, 3):
        assert result[f"x_lag{n}"].to_list() == reference.lag(rows, n)
    assert_close(result[f"x_ewm_{half_life[0]}"], reference.ewm(rows, half_life[1]))
    for window in [*windows, None]:
        rows = seen(frame, history, window=window, **when)
        for name in STATISTICS:
            assert_close(result[f"x_{name}_{window or 'all'}"], reference.rolling(rows, name))


@pytest.mark.parametrize("timing", ["at once", "gap", "known_at"])
@pytest.mark.parametrize("clock", CLOCKS)
def test_each_row_sees_what_is_known_by_its_time(clock, timing):
    table, windows, gap, half_life = CLOCKS[clock]
    when = {"at once": {}, "gap": {"gap": gap}, "known_at": {"known_at": "known"}}[timing]
    train, new = table(), table(rows=40, seed=1)[["t", "key"]]
    fitted = fe.Pipeline(*steps(windows, half_life[0], **when)).fit(train)
    result = fitted.transform(train, training=True)
    assert_frame_equal(result[train.columns], train)
    check(result, train, train, windows, half_life, **when)
    fitted = fe.Pipeline(*steps(windows, half_life[0], **when), fe.drop(["x", "known"])).fit(train)
    check(fitted.transform(new, history=train), new, train, windows, half_life, **when)


@pytest.mark.parametrize("keys", [(), ("key", "odd"), ("many",)])
def test_any_keys_inline_and_lazy(keys):
    frame = events(rows=900 if "many" in keys else 150)
    number = pl.int_range(pl.len())
    frame = frame.with_columns(odd=number % 2 == 1, many=number % 400)
    made = steps([9], 4, keys, known_at="known")
    query = fe.Pipeline(*made).fit(frame).transform(frame.lazy(), training=True)
    assert "python" not in query.explain().lower()
    for result in (query.collect(), frame.with_columns(made), frame.lazy().with_columns(made)):
        assert result.collect_schema() == query.collect_schema()
        check(result.lazy().collect(), frame, frame, [9], (4, 4), keys=keys, known_at="known")


@pytest.mark.parametrize("when", [{}, {"gap": 3}, {"known_at": "known"}], ids=str)
def test_what_is_not_yet_known_never_changes_a_row(when):
    frame = events(rows=6000, ticks=200).with_columns(key=pl.int_range(pl.len()) % 300 // 2)
    fitted = fe.Pipeline(*steps([5, 40], 6, **when)).fit(frame)
    before = fitted.transform(frame, training=True).drop("x")
    known = pl.col("known") if "known_at" in when else pl.col("t") + when.get("gap", 0)
    random = np.random.default_rng(0)
    for now in (20, 77, 150):
        others = pl.Series(random.choice([np.nan, -3.3, 1e19, 7e200], len(frame)))
        is_unknown = ((known > now) | (pl.col("t") >= now)).fill_null(True)
        changed = frame.with_columns(x=pl.when(is_unknown).then(others).otherwise("x"))
        after = fitted.transform(changed, training=True).drop("x")
        by_then = pl.col("t") <= now
        assert_frame_equal(after.filter(by_then), before.filter(by_then), check_exact=True)
        assert not after.equals(before)


def test_the_order_of_the_rows_changes_no_value():
    frame = events(rows=500, ticks=20).with_row_index()
    made = steps([3], 2, known_at="known")
    moved = frame.sample(fraction=1, shuffle=True, seed=1).with_columns(made).sort("index")
    assert_frame_equal(moved, frame.with_columns(made), rel_tol=1e-12, abs_tol=1e-12)


@pytest.mark.parametrize(
    "spikes",
    [[1e18], [1e300], [1e30, 1e18], [9.97e36] * 3, [1e14, -3e13], [1e200, -1e100]],
    ids=str,
)
def test_a_spike_leaves_no_trace_in_later_windows(spikes):
    x = np.random.default_rng(0).random(60)
    x[10 : 10 + len(spikes)] = spikes
    frame = pl.DataFrame({"t": range(60), "x": x})
    result = frame.select(fe.rolling("x", 5, list(STATISTICS), time="t"))
    rows = seen(frame, frame, keys=(), window=5)
    for name in STATISTICS:
        calm = slice(20 if name == "std" else 0, None)
        assert_close(result[f"x_{name}_5"][calm], reference.rolling(rows[calm], name))


def test_many_groups_over_many_years_fit_on_the_axis():
    keys = np.arange(20_000).repeat(3)
    days = np.tile([0, 36_500, 36_501], 20_000)
    for unit in ("ns", "us"):
        t = pl.Series(days).cast(pl.Date).cast(pl.Datetime(unit))
        frame = pl.DataFrame({"key": keys, "t": t, "x": keys})
        result = frame.select(fe.rolling("x", ["2d", "40000d"], "sum", time="t").over("key"))
        assert np.array_equal(result[:, 0], keys * np.tile([0, 0, 1], 20_000))
        assert np.array_equal(result[:, 1], keys * np.tile([0, 1, 2], 20_000))


@pytest.mark.parametrize(
    "values",
    [
        ["b", "a", None, "c"],
        pl.Series(["b", "a", None, "c"], dtype=pl.Categorical),
        pl.Series(["a", "b", None, "c"], dtype=pl.Enum(["c", "b", "a"])),
        [True, False, None, True],
        [dt.date(2020, 1, 2), dt.date(2020, 1, 1), None, dt.date(2020, 1, 3)],
        pl.Series([2, 1, None, 3], dtype=pl.Decimal(5, 2)),
        pl.Series([2, 1, None, 3], dtype=pl.Float32),
        [[2], [1, 5], None, []],
        [{"a": 2}, {"a": 1}, None, {"a": 0}],
    ],
    ids=lambda values: str(pl.Series(values).dtype),
)
def test_a_lag_takes_any_type_and_orders_ties_by_value(values):
    frame = pl.DataFrame({"x": values, "t": [1, 1, 2, 3], "key": 0})
    for gap in (None, 1):
        result = frame.select(fe.lag("x", [1, 2], time="t", gap=gap).over("key"))
        assert result.dtypes == [frame["x"].dtype] * 2
        assert result["x_lag1"].to_list() == [None, None, *[frame["x"].to_list()[0]] * 2]
        assert result["x_lag2"].to_list() == [None, None, *[frame["x"].to_list()[1]] * 2]


@pytest.mark.parametrize("clock", ["floats", "dates", "nanoseconds", "spring"])
def test_time_since(clock):
    frame = CLOCKS[clock][0]().with_columns(x=1)
    now = frame["t"] if clock == "floats" else frame["t"].dt.epoch("ns")
    unit = 1 if clock == "floats" else 10**9
    pairs = zip(now, seen(frame, frame), strict=True)
    expected = [(t - rows[-1][0]) / unit if rows else None for t, rows in pairs]
    step = fe.time_since("t").over("key")
    assert frame.select(step)["t_since"].to_list() == expected
    assert step.fit(frame).transform(frame, history=frame)["t_since"].to_list() == expected


def test_names_and_types_of_the_outputs():
    frame = events(pl.Datetime("us")).cast({"x": pl.Float32})
    spans = [dt.timedelta(days=1, minutes=90), "5m"]
    assert frame.select(fe.rolling("x", spans, ["count", "max"], time="t")).schema == {
        "x_count_1d1h30m": pl.UInt32,
        "x_max_1d1h30m": pl.Float32,
        "x_count_5m": pl.UInt32,
        "x_max_5m": pl.Float32,
    }


@pytest.mark.parametrize(("rows", "keys"), [(0, ()), (0, ("key",)), (1, ("key",))])
def test_with_nothing_to_see(rows, keys):
    frame = events(pl.Date, step=1440)
    fitted = fe.Pipeline(*steps(["2d", "1mo"], "1d", keys, gap="1d")).fit(frame)
    for options in ({"training": True}, {"history": frame.clear()}):
        result = fitted.transform(frame.head(rows), **options)
        assert result.dtypes == [node.dtype for node in fitted.state.outputs.values()]
        added = result.drop(frame.columns).to_dicts()
        nothing = {n: 0 if "count" in n or "sum" in n else None for n in fitted.columns[4:]}
        assert added == [nothing] * rows
