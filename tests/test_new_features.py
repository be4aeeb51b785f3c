"""Products, splines, date parts, words and aggregates, against scikit-learn and the calendar."""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer

import polars_fe as fe
from polars_fe import limits


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    words = ["Late", "late", "café", "on_time", "gate", "B12", "x", "the", "Ünder", "crew"]
    shares = np.arange(1, 11) / 55
    return pl.DataFrame(
        {
            "a": rng.normal(size=300),
            "b": rng.integers(-100, 100, 300, dtype=np.int8),
            "c": rng.lognormal(size=300),
            "g": rng.choice(["p", "q", "r"], 300),
            "t": [", ".join(rng.choice(words, n, p=shares)) for n in rng.integers(0, 7, 300)],
        }
    )


def applied(step, train, new=None):
    return step.fit(train).transform(train if new is None else new)


@pytest.mark.parametrize("degree", [2, 4])
def test_polynomial_equals_scikit_learn(table, degree):
    numbers = table.select(cs.numeric())
    reference = PolynomialFeatures(degree, include_bias=False).fit(numbers.to_numpy())
    names = [name.replace(" ", "*") for name in reference.get_feature_names_out(numbers.columns)]
    step = fe.polynomial(cs.numeric(), degree)
    for result in (numbers.with_columns(step), applied(step, numbers)):
        assert result.columns == names
        assert_allclose(result.to_numpy(), reference.transform(numbers.to_numpy()))


def test_published_polynomial():
    result = applied(fe.polynomial(["a", "b"], 3), pl.DataFrame({"a": [1, 2], "b": [4, 5]}))
    assert result.row(1) == (2, 5, 4, 10, 25, 8, 20, 50, 125)


def test_too_many_products_are_refused_before_they_are_listed():
    wide = pl.DataFrame(np.ones((2, 300)))
    with pytest.raises(fe.LimitError, match="lower `degree`"):
        fe.polynomial(cs.all(), 50).fit(wide)
    with pytest.raises(fe.LimitError, match="44,850"):
        fe.interactions(cs.all()).fit(wide)


def test_interactions_equal_scikit_learn(table):
    reference = PolynomialFeatures(interaction_only=True).fit_transform(table[:, :3].to_numpy())
    assert_allclose(table.select(fe.interactions(cs.numeric())).to_numpy(), reference[:, 4:])
    assert table.select(fe.interactions("a", ["b", "c"])).columns == ["a*b", "a*c"]


def test_a_number_by_bin_dummies(table):
    result = applied(fe.interactions("a", fe.one_hot(fe.bin_quantile("c", 2))), table)
    assert result.columns == [*table.columns, "a*c_0", "a*c_1"]
    assert_allclose(result["a*c_1"], table["a"] * (table["c"] >= table["c"].median()))


@pytest.mark.parametrize(("n_knots", "degree"), [(2, 1), (5, 2), (5, 3), (9, 10)])
def test_spline_equals_scikit_learn_within_and_beyond_the_range(table, n_knots, degree):
    train, new = table.select("a"), table.select(pl.col("a") * 3)
    reference = SplineTransformer(n_knots, degree).fit(train)
    step = fe.spline("a", n_knots, degree=degree)
    assert applied(step, train).columns == list(reference.get_feature_names_out(["a"]))
    assert_allclose(train.select(step), reference.transform(train), atol=1e-12)
    assert_allclose(applied(step, train, new), reference.transform(new), atol=1e-12)


def test_spline_by_group(table):
    for part in applied(fe.spline("a", keep=True).over("g"), table).partition_by("g"):
        expected = SplineTransformer().fit_transform(part.select("a"))
        assert_allclose(part.select(cs.contains("_sp_")), expected, atol=1e-12)


@pytest.mark.parametrize("step", [fe.spline("x"), fe.cyclic("x", 7), fe.polynomial("x")], ids=str)
def test_missing_numbers_stay_missing(step):
    result = pl.DataFrame({"x": [None, np.nan, 1.0, 2.0]}).select(step).to_numpy()
    assert np.isnan(result[:2]).all()
    assert np.isfinite(result[2:]).all()


def test_date_parts_follow_the_local_clock_across_a_change_of_offset():
    times = [datetime(2020, 10, 25, tzinfo=UTC) + timedelta(seconds=7001 * i) for i in range(1000)]
    parts = ["year", "quarter", "month", "week", "day", "weekday", "ordinal_day", "is_weekend"]
    step = fe.date_parts("t", [*parts, "hour", "minute", "second"], time_zone="America/New_York")
    expected = [
        (t.year, (t.month + 2) // 3, t.month, t.isocalendar().week, t.day, t.isoweekday(),
         t.timetuple().tm_yday, t.weekday() >= 5, t.hour, t.minute, t.second)
        for t in (t.astimezone(ZoneInfo("America/New_York")) for t in times)
    ]  # fmt: skip
    frame = pl.DataFrame({"t": times})
    assert frame.select(step).rows() == applied(step, frame).rows() == expected


def test_default_date_parts_suit_the_type():
    frame = pl.DataFrame({"d": [date(2024, 2, 29), None], "t": [time(7, 30), None]})
    step = fe.date_parts(cs.temporal())
    for result in (frame.select(step), applied(step, frame)):
        assert result.columns == ["d_year", "d_month", "d_day", "d_weekday", "t_hour", "t_minute"]
        assert result.rows() == [(2024, 2, 29, 4, 7, 30), (None,) * 6]
    with pytest.raises(fe.FeatureError, match=r"'d'.*leave out \['hour'\]"):
        fe.date_parts("d", ["day", "hour"]).fit(frame)
    with pytest.raises(fe.FeatureError, match=r"'d'.*String.*to_datetime"):
        fe.date_parts("d").fit(frame.cast(pl.String))


def test_cyclic_keeps_its_digits_far_from_zero():
    hours = np.arange(-30, 30)
    expected = np.c_[np.sin(hours * np.pi / 12), np.cos(hours * np.pi / 12)]
    for offset in (0, 24 * 10**12):
        result = pl.DataFrame({"h": hours + offset}).select(fe.cyclic("h", 24))
        assert_allclose(result, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("ours", "theirs"), [(fe.count_words, CountVectorizer), (fe.tf_idf, TfidfVectorizer)]
)
@pytest.mark.parametrize(
    ("options", "their_options"),
    [
        ({}, {}),
        ({"max_words": 3}, {"max_features": 3}),
        ({"min_frequency": 60, "stop_words": ["THE"]}, {"min_df": 60, "stop_words": ["the"]}),
        ({"lowercase": False, "pattern": r"\w+"}, {"lowercase": False, "token_pattern": r"\w+"}),
    ],
)
def test_words_equal_scikit_learn(table, ours, theirs, options, their_options):
    train, new = table.select("t"), pl.DataFrame({"t": [*table["t"], "unseen crew CREW"]})
    reference = theirs(**their_options).fit(train["t"])
    result = applied(ours("t", **options), train, new)
    assert result.columns == [f"t_{word}" for word in reference.get_feature_names_out()]
    assert_allclose(result.to_numpy(), reference.transform(new["t"]).toarray())


@pytest.mark.parametrize("words", [fe.count_words, fe.tf_idf])
def test_a_missing_text_gives_nulls_and_teaches_nothing(table, words):
    texts = table.select("t")
    result = applied(words("t"), pl.concat([texts, texts.clear(1)]))
    assert_frame_equal(result.head(-1), applied(words("t"), texts))
    assert set(result.row(-1)) == {None}
    with pytest.raises(fe.FeatureError, match="no words"):
        words("t").fit(pl.DataFrame({"t": ["?", None]}))
    with pytest.raises(fe.FeatureError, match=r"\.fit\(frame\)"):
        texts.select(words("t"))


def test_tf_idf_by_group(table):
    fitted = fe.tf_idf("t").over("g").fit(table)
    overall = TfidfVectorizer().fit(table["t"])
    for part in table.partition_by("g"):
        expected = TfidfVectorizer(vocabulary=overall.vocabulary_).fit_transform(part["t"])
        assert_allclose(fitted.transform(part).select(cs.starts_with("t_")), expected.toarray())
    unseen = fitted.transform(table.with_columns(g=pl.lit("new"))).select(cs.starts_with("t_"))
    assert_allclose(unseen, overall.transform(table["t"]).toarray())


@pytest.mark.parametrize("keys", [[], ["g"], ["g", "b"]])
@pytest.mark.parametrize(
    "expr", [pl.len(), pl.col("t").max(), (pl.col("a") * pl.col("c")).median()], ids=str
)
def test_aggregate_is_frozen_at_the_value_that_polars_gives(table, expr, keys):
    table = table.with_columns(pl.col("g").replace("p", None))
    step = (fe.aggregate(expr).over(keys) if keys else fe.aggregate(expr)).alias("out")
    expected = table.with_columns(out=expr.over(keys) if keys else expr)
    assert_frame_equal(table.with_columns(step), expected)
    assert_frame_equal(applied(step, table, table.head(5)), expected.head(5))


def test_aggregate_gives_its_default_to_unseen_and_empty_groups():
    train = pl.DataFrame({"g": ["a", "b"], "x": [3, None]})
    step = fe.aggregate(pl.col("x").max(), default=-1).over("g")
    assert applied(step, train, pl.DataFrame({"g": ["a", "b", "c"]}))["x"].to_list() == [3, -1, -1]
    assert train.select(step)["x"].to_list() == [3, -1]
    with pytest.raises(fe.FeatureError, match=r"`default`.*Int64, got 'none'"):
        fe.aggregate(pl.col("x").max(), default="none").over("g").fit(train)


def test_a_streamed_fit_equals_one_in_memory(table, tmp_path, monkeypatch):
    pipeline = fe.Pipeline(
        fe.aggregate(pl.col("c").mean()).over("g").alias("usual"),
        fe.spline("a").over("g"),
        fe.count_words(pl.col("t").alias("u"), max_words=4),
        fe.tf_idf("t", min_frequency=60).over("g"),
    )
    expected = applied(pipeline, table)
    table.write_parquet(tmp_path / "table.parquet", row_group_size=50)
    monkeypatch.setattr(limits, "BATCH_CELLS", 300)
    scan = pl.scan_parquet(tmp_path / "table.parquet")
    assert_frame_equal(applied(pipeline, scan).collect(), expected)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (fe.polynomial, {"degree": 1}),
        (fe.interactions, {"others": 3}),
        (fe.spline, {"n_knots": 1}),
        (fe.date_parts, {"parts": ["fortnight"]}),
        (fe.date_parts, {"time_zone": "Mars/Olympus"}),
        (fe.cyclic, {"period": 0}),
        (fe.count_words, {"pattern": "("}),
        (fe.count_words, {"pattern": r"\w*"}),
        (fe.tf_idf, {"stop_words": "english"}),
    ],
)
def test_bad_arguments_raise_at_the_call(function, options):
    with pytest.raises(fe.FeatureError, match=f"{function.__name__}: `{next(iter(options))}`"):
        function("x", **options)


def test_aggregate_needs_an_aggregate_and_a_plain_default(table):
    with pytest.raises(fe.FeatureError, match="`expr` must be an aggregate"):
        fe.aggregate("a")
    with pytest.raises(fe.FeatureError, match="one value per group"):
        fe.aggregate(pl.col("a") * 2).fit(table)
    with pytest.raises(fe.FeatureError, match="`default`"):
        fe.aggregate(pl.len(), default=pl.col("a"))


def test_a_loaded_aggregate_keeps_its_values_and_type(table, tmp_path):
    fitted = fe.aggregate(pl.col("b").max(), default=0).over("g").alias("top").fit(table)
    fitted.save(tmp_path / "fitted.json")
    assert_frame_equal(fe.load(tmp_path / "fitted.json").transform(table), fitted.transform(table))
