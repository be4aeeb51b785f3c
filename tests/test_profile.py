import datetime as dt

import numpy as np
import polars as pl
import pytest
from scipy import stats

import polars_fe as fe
from tests.catalogue import table
from tests.helpers import assert_same, limited

ROWS = 400
RANDOM = np.random.default_rng(0)
Y = RANDOM.integers(2, size=ROWS)
NORMAL = RANDOM.normal(50, 5, ROWS).round(1)
DAYS = [dt.date(2020, 1, 1) + dt.timedelta(int(i)) for i in RANDOM.integers(900, size=ROWS)]


def drawn(*values):
    return RANDOM.choice(values, ROWS)


def with_some(values, stand_in, step=9):
    return [stand_in if i % step == 0 else value for i, value in enumerate(values)]


FLAGGED = {
    "measured": (NORMAL, []),
    "fractions": (RANDOM.random(ROWS), []),
    "prices that all differ": (RANDOM.choice(10**6, ROWS, replace=False), []),
    "percentages": (np.arange(ROWS) % 100, []),
    "categories": (drawn("None", "NA", "Brick"), []),
    "codes in two cases": (drawn("a", "A", "b"), []),
    "rooms": (drawn("1", "2", "2", "2", *"1" * 20, "3+"), []),
    "zip codes": (drawn("01234", "90210", "00501"), []),
    "addresses": (drawn("10.0.0.1", "192.168.100.200"), []),
    "ticked": (drawn("x", None), []),
    "dates": (DAYS, []),
    "one value": (["x"] * ROWS, ["constant"]),
    "no value": ([float("nan"), None] * (ROWS // 2), ["constant"]),
    "row numbers": (RANDOM.permutation(ROWS) + 1000, ["identifier"]),
    "long numbers": (RANDOM.permutation(ROWS) + 2**62, ["identifier"]),
    "codes": ([f"K-{i}" for i in range(ROWS)], ["identifier"]),
    "incomes": (RANDOM.lognormal(0, 1.5, ROWS), ["skewed"]),
    "minus 999": (with_some(NORMAL, -999.0, 4), ["sentinel"]),
    "zero for unknown": (with_some(NORMAL, 0.0, 4), ["sentinel"]),
    "question marks": (drawn("p", "q", "?"), ["sentinel"]),
    "sums": ([f"${x * 40:,.2f}" for x in NORMAL], ["numbers_as_text"]),
    "shares": (with_some([f"{x}%" for x in NORMAL], "#DIV/0!"), ["sentinel", "numbers_as_text"]),
    "days": ([f"{day:%d %b %Y}" for day in DAYS], ["dates_as_text"]),
    "days as digits": ([int(f"{day:%Y%m%d}") for day in DAYS], ["dates_as_text"]),
    "cities": (drawn("Oslo", "oslo ", "Rome"), ["spellings"]),
    "notes": ([f"Call number {i} was long" for i in range(ROWS)], ["free_text"]),
    "the target in words": (np.where(Y, "yes", "no"), ["leak"]),
    "filled afterwards": (
        [x if y and x > 50 else None for x, y in zip(NORMAL, Y, strict=True)],
        ["leak"],
    ),
}


@pytest.mark.parametrize("name", FLAGGED)
def test_each_flag_is_raised_only_where_it_belongs(name):
    values, flags = FLAGGED[name]
    frame = pl.DataFrame({"x": list(values) if values[0] is None else values, "y": Y}, strict=False)
    assert fe.profile(frame, target="y")["flags"].to_list() == [flags, []]


def test_a_leak_of_a_rare_class_or_of_a_number_is_flagged():
    frame = pl.DataFrame({"x": RANDOM.normal(size=ROWS), "noise": NORMAL})
    for y in (pl.col("x") > 1.9, pl.col("x").exp() + pl.col("noise") / 100):
        flags = fe.profile(frame.with_columns(y=y), target="y")["flags"].to_list()
        assert flags[:2] == [["leak"], []]


def test_only_the_later_of_two_equal_columns_is_a_duplicate():
    b = pl.Series(np.arange(5000) % 7)
    frame = pl.DataFrame({"b": b, "a": b.cast(pl.Float32), "near": b.clone().scatter(4999, 9)})
    assert fe.profile(frame, max_rows=100)["flags"].to_list() == [[], ["duplicate"], []]


@pytest.mark.parametrize("target", ["y", "w", "group"])
def test_figures_match_their_references(target):
    frame = table().select("x", "w", "v", "holes", "city", "text", "when", "group", "y")
    frame = frame.with_columns(few=pl.col("x").round().clip(0, 3))
    frame = frame.with_columns(pl.when(pl.col("v") > 0.1).then(pl.col(target)))
    found = {row["feature"]: row for row in fe.profile(frame, target=target).to_dicts()}
    scores = dict(fe.mutual_info(frame, target=target).select("feature", "score").rows())
    assert list(found) == frame.columns
    for series in frame:
        row, values = found[series.name], series.drop_nulls()
        assert row["dtype"] == str(series.dtype)
        assert row["missing"] == series.null_count() / len(series)
        assert row["distinct"] == len(set(values))
        assert row["score"] == pytest.approx(scores.get(series.name), abs=1e-9)
        skew = stats.skew(values.to_numpy()) if series.dtype.is_numeric() else None
        assert row["skew"] == pytest.approx(skew, abs=1e-9)


def test_a_scan_is_read_three_times_and_counted_in_bounded_memory():
    rows, read = 30_000, []
    x = 1e9 + RANDOM.exponential(size=rows) * np.linspace(1, 9, rows)
    frame = pl.DataFrame({"id": np.arange(rows).astype(str), "x": x, "copy": x, "huge": x * 1e290})
    frame = frame.with_columns(
        y=pl.int_range(rows) % 2, gaps=pl.int_range(rows).replace(5, None) % 900
    )

    def counted(batch):
        read.append(len(batch))
        return batch

    scan = frame.lazy().map_batches(counted, streamable=True)
    with limited(BATCH_CELLS=10_000, HELD_VALUES=24_000):
        found = fe.profile(scan, target="y")
        assert_same(found.drop("skew"), fe.profile(frame, target="y").drop("skew"))
    assert sum(read) == 3 * rows
    assert found["distinct"][0] == pytest.approx(rows, rel=0.05)
    assert found.row(5)[2:4] == (1 / rows, 900)
    assert found["skew"][1:4].to_list() == pytest.approx([stats.skew(x - 1e9)] * 3, rel=1e-6)
    assert found["flags"][0].to_list() == ["identifier", "numbers_as_text"]


@pytest.mark.parametrize("max_rows", [50, None])
def test_blank_rows_are_told_of_and_left_out(max_rows):
    frame = table().select("holes", "city", "y")
    with pytest.warns(UserWarning, match="left out 3 of the rows"):
        found = fe.profile(pl.concat([frame, frame.clear(3)]), target="y", max_rows=max_rows)
    assert_same(found, fe.profile(frame, target="y", max_rows=max_rows))


@pytest.mark.parametrize("function", [fe.profile, fe.suggest])
def test_bad_input_is_named(function):
    frame = table()
    for bad, options, cause in [
        (frame, {"target": "yy"}, "did you mean 'y'"),
        (frame, {"task": "regression"}, "`task`"),
        (frame.clear(), {}, "no rows"),
        (frame.clear(2), {}, "a row with a value"),
    ]:
        with pytest.raises(fe.FeatureError, match=f"{function.__name__}: .*{cause}"):
            function(bad, **options)
