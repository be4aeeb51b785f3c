import datetime as dt
from collections import Counter

import numpy as np
import polars as pl
import pytest

import polars_fe as fe
from tests.helpers import Counted, assert_same, limited


def customers(seed, rows=3000, shift=0.0):
    random = np.random.default_rng(seed)
    month = random.integers(1, 4, rows)
    towns = ["a", "b", None, "new" if shift else "old"]
    return pl.DataFrame(
        {
            "steady": random.normal(size=rows),
            "moving": random.normal(size=rows) + month + shift,
            "gaps": np.where(random.random(rows) < shift / 5, np.nan, random.random(rows)),
            "town": random.choice(towns, rows).tolist(),
            "few": random.integers(0, 3 + bool(shift), rows),
            "flag": random.random(rows) < 0.3 + shift / 5,
            "month": month,
        }
    )


OLD, NEW = customers(0), customers(1, 2000, 1.0)


def index(old, new, bins=10):
    old, new = (s.fill_nan(None) if s.dtype.is_float() else s for s in (old, new))
    if old.dtype.is_float():
        edges = np.quantile(old.drop_nulls(), np.linspace(0, 1, bins + 1)[1:-1])
        old, new = ([v if v is None else (v >= edges).sum() for v in s] for s in (old, new))
    a = Counter(old)
    b = Counter(v if v is None or v in a else "unseen" for v in new)
    shares = [(a[k] / len(old) or 1e-4, b[k] / len(new) or 1e-4) for k in {*a, *b}]
    return sum((q - p) * np.log(q / p) for p, q in shares)


@pytest.mark.parametrize("bins", [4, 10])
def test_the_index_equals_the_formula(bins):
    table = fe.drift(OLD, NEW, bins=bins)
    assert table.columns == ["feature", "score", "rank", "missing", "unseen"]
    assert table["score"].is_sorted() and len(table) == OLD.width
    for name, score, _, missing, unseen in table.rows():
        assert score == pytest.approx(index(OLD[name], NEW[name], bins))
        gaps = NEW[name].is_nan() if name == "gaps" else NEW[name].is_null()
        assert missing == pytest.approx(gaps.mean())
        new_value = {"town": "new", "few": 3}.get(name)
        assert unseen == pytest.approx(NEW[name].eq_missing(new_value).mean() if new_value else 0)


def test_the_same_rows_score_zero_and_a_constant_can_move():
    assert fe.drift(OLD, OLD.reverse())["score"].to_list() == [0] * OLD.width
    assert fe.drift(pl.DataFrame({"x": [0.0]}), pl.DataFrame({"x": [5.0]}))["unseen"].item() == 1


def test_each_period_is_scored_by_itself():
    new = NEW.with_columns(
        pl.when(pl.col("month") < 3).then(pl.date(2024, "month", 1)).alias("month")
    )
    table = fe.drift(OLD.drop("month"), new, by="month")
    periods = table.partition_by("month", as_dict=True)
    assert list(periods) == [(dt.date(2024, 1, 1),), (dt.date(2024, 2, 1),), (None,)]
    for key, part in new.partition_by("month", as_dict=True).items():
        assert_same(periods[key].drop("month"), fe.drift(OLD.drop("month"), part))


def test_files_give_the_same_in_few_scans(tmp_path):
    for name, df in {"old": OLD, "new": NEW}.items():
        df.write_parquet(tmp_path / name, row_group_size=500)
    expected = fe.drift(OLD, NEW, by="month")
    with limited(BATCH_CELLS=2000, HELD_VALUES=500, HELD_VALUES_PER_COLUMN=100):
        files = pl.scan_parquet(tmp_path / "old"), pl.scan_parquet(tmp_path / "new")
        assert_same(fe.drift(*files, by="month"), expected)
    old, new = Counted(OLD), Counted(NEW)
    fe.drift(old.scan(), new.scan())
    assert (old.scans, new.scans) == (2, 1)


def test_types_may_differ_between_the_frames():
    stamp = pl.from_epoch(pl.col("steady").mul(100).cast(pl.Int64), "d")
    old, new = (df.with_columns(day=stamp, tenth=pl.col("few") / 10) for df in (OLD, NEW))
    types = {"town": pl.Categorical, "few": pl.Float32, "flag": pl.Int8, "month": pl.UInt8}
    other = new.cast({**types, "day": pl.Datetime("ms"), "tenth": pl.Float32})
    expected = fe.drift(old, new)
    assert_same(fe.drift(old.cast({"town": pl.Enum(["old", "b", "a"])}), other), expected)
    assert_same(fe.drift(old.to_pandas(), new.to_pandas()), expected)


@pytest.mark.parametrize("dtype", [pl.Null, pl.String, pl.Float64])
def test_a_column_that_went_blank_or_came_alive(dtype):
    blank = NEW.with_columns(steady=pl.lit(None, dtype))
    assert fe.drift(OLD, blank, "steady").row(0)[3:] == (1, 0)
    assert fe.drift(blank, OLD, "steady").row(0)[3:] == (0, 1)


def test_whole_weights_are_repeated_rows():
    old, new = (df.with_columns(w=pl.int_range(pl.len()) % 3).drop("gaps") for df in (OLD, NEW))
    long_old, long_new = (df[np.arange(len(df)).repeat(df["w"])].drop("w") for df in (old, new))
    expected = fe.drift(long_old, long_new, by="month")
    assert_same(fe.drift(long_old, new, by="month", weight="w"), expected)
    # Weighted quantiles follow another rule, so only categories agree exactly.
    labels, shrunk = ["town", "few", "flag"], old.with_columns(pl.col("w") / 7)
    assert_same(fe.drift(shrunk, new, labels, weight="w"), fe.drift(long_old, long_new, labels))
    step = fe.drop_drifting("month", columns=labels)
    assert_same(step.fit(shrunk, weight="w").scores, step.fit(long_old).scores)


def test_drop_drifting_takes_the_worst_period_against_all_rows():
    fitted = fe.drop_drifting("month").fit(OLD)
    assert fitted.columns == OLD.drop("moving").columns
    for name, score, reason in fitted.scores["feature", "score", "reason"].rows():
        each = [index(OLD[name], OLD.filter(month=month)[name]) for month in (1, 2, 3)]
        assert score == pytest.approx(max(each))
        assert name != "moving" or reason.endswith(f"'month' is {np.argmax(each) + 1}")
    worst = fitted.scores["score"].max()
    assert fe.drop_drifting("month", worst).fit(OLD).columns == OLD.columns
    assert (
        "month"
        not in fe.Pipeline(fe.drop_drifting("month"), fe.drop("month")).fit(OLD).required_columns
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fe.drift(OLD, NEW.drop("few")), "`current`.*'few'"),
        (lambda: fe.drift(OLD, NEW.clear()), "`current`.*no rows"),
        (lambda: fe.drift(OLD.clear(), NEW), "`reference`.*no rows"),
        (lambda: fe.drift(OLD, NEW.cast({"few": pl.String})), "'few'.*Int64.*cast.*String"),
        (lambda: fe.drift(OLD, NEW, by="mnth"), "did you mean 'month'"),
        (lambda: fe.drift(OLD, NEW, by="steady"), "alone in their 'steady'"),
        (lambda: fe.drift(OLD, NEW, by="score"), "named like"),
        (lambda: fe.drift(OLD, NEW, ["month"], by="month"), "leave out `by`"),
        (lambda: fe.drift(OLD, NEW, weight="w"), "'w'"),
        (lambda: fe.drift(OLD, NEW, bins=1), "`bins` must"),
        (lambda: fe.drop_drifting("steady").fit(OLD), "alone in their 'steady'"),
        (lambda: fe.drop_drifting("month").fit(OLD.filter(month=1)), "two periods"),
        (lambda: fe.drop_drifting("month", -1), "`threshold` must"),
    ],
)
def test_what_is_refused(call, message):
    with pytest.raises(fe.FeatureError, match=f"drift.*{message}"):
        call()


def test_many_periods_and_bins():
    random = np.random.default_rng(2)
    old = pl.DataFrame({"x": random.random(5000)})
    new = pl.DataFrame({"x": random.random(600), "day": np.arange(600) % 200})
    table = fe.drift(old, new, by="day", bins=1000)
    assert table["score"][7] == pytest.approx(index(old["x"], new.filter(day=7)["x"], 1000))
