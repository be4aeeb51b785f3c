"""`make test-engines` sets SQL_ENGINES, to run these on PostgreSQL and Spark."""

import datetime as dt
import os
from contextlib import nullcontext

import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe
from tests import catalogue
from tests.serving import cases, engines
from tests.serving.cases import assert_agree, expected_of

ROW = "row id"


class Engine:
    def __init__(self, dialect, run):
        self.dialect, self.run = dialect, run

    def transform(self, fitted, new):
        sql = fitted.to_sql("t", dialect=self.dialect, keep=[ROW])
        rows = new.with_columns(pl.int_range(pl.len()).alias(ROW))
        return self.run(sql, rows).sort(ROW).drop(ROW)

    def check(self, case):
        fitted, new, refused = case
        has_nan = self.dialect != "sqlite"
        new = new if has_nan else new.with_columns(cs.float().fill_nan(None))
        result, expected = self.transform(fitted, new), expected_of(fitted, new)
        if not has_nan:
            as_text = cs.datetime().dt.to_string("%F %T%.6f"), cs.date().cast(pl.String)
            zoned = cs.datetime(time_zone="*").dt.convert_time_zone("UTC")
            expected = expected.with_columns(zoned.dt.to_string("%F %T%.6f%:z"))
            expected = expected.with_columns(as_text)
        assert_agree(result, expected, has_nan=has_nan)
        for row in refused[:2]:
            with pytest.raises(Exception, match="polars_fe: "):
                self.transform(fitted, row)


@pytest.fixture(scope="module", params=os.environ.get("SQL_ENGINES", "duckdb sqlite").split())
def engine(request):
    with getattr(engines, request.param)() as run:
        yield Engine(request.param, run)


@pytest.mark.parametrize("name", catalogue.STEPS)
def test_the_catalogue(engine, name):
    for case in cases.variants(name):
        try:
            engine.check(case)
        except fe.FeatureError as error:
            assert name not in cases.EVERYWHERE
            assert name.split()[0] in str(error)


@pytest.mark.parametrize("family", cases.EXPRESSIONS)
def test_expressions(engine, family):
    if engine.dialect != "sqlite" or family not in ("NaN", "patterns"):
        engine.check(cases.from_expressions(family))
    elif family == "patterns":
        with pytest.raises(fe.FeatureError, match="SQLite has no translation of `search`"):
            engine.check(cases.from_expressions(family))
    else:
        fitted = fe.Pipeline(pl.col("a").sqrt().fill_null(7)).fit(pl.DataFrame({"a": [1.0]}))
        assert engine.transform(fitted, pl.DataFrame({"a": [-1.0]})).item() == 7


@pytest.mark.parametrize("name", ["to_number", "clean_text"])
def test_text_as_people_type_it(engine, name):
    covered = {"to_number": ["duckdb", "postgres", "spark"], "clean_text": ["postgres"]}
    if engine.dialect in covered[name]:
        engine.check(cases.typed_text(name))
    else:
        with pytest.raises(fe.FeatureError, match=f"{name}, column 's'.*no translation"):
            engine.check(cases.typed_text(name))


@pytest.mark.parametrize("form", cases.DATE_FORMATS)
def test_dates_as_text(engine, form):
    engine.check(cases.dates_as_text(form))


def test_words_among_dates(engine):
    engine.check(cases.dates_as_text("%d/%m/%Y", "null_words"))


@pytest.mark.parametrize("kind", ["texts", "numbers", "split"])
def test_items_of_lists(engine, kind):
    engine.check(cases.items(kind))


def test_the_first_and_last_word(engine):
    words = [pl.col("s").str.extract(p).alias(p) for p in (r"^(\w+)\s", r"(\p{L}+)\W*$")]
    case = cases.case(cases.typed_table().select("s"), *words)
    with pytest.raises(fe.FeatureError) if engine.dialect == "sqlite" else nullcontext():
        engine.check(case)


@pytest.mark.parametrize("seed", range(12))
def test_random_pipelines(engine, seed):
    engine.check(cases.at_random(seed))


def test_names_and_categories_stay_data(engine):
    engine.check(cases.odd_names())
    engine.check(cases.odd_keys())
    texts = pl.DataFrame({"c": ["${spark.app.name}", "$", "{a}", "\\u0041", "A"]})
    engine.check(cases.Case(fe.ordinal("c").fit(texts), texts))


def test_many_categories(engine):
    engine.check(cases.many_categories(100_000))


def test_more_tables_than_one_query_may_join(engine):
    train = pl.DataFrame({f"x{at}": [f"{n}" for n in range(at, at + 40)] for at in range(70)})
    engine.check(cases.Case(fe.ordinal(cs.all()).fit(train), train))


def test_a_long_chain_is_not_written_out_again_at_each_mention(engine):
    train = catalogue.table().select("x")
    engine.check(cases.case(train, *[pl.col("x").sin() * pl.col("x").cos()] * 30))


def test_long_sums_of_squares_do_not_underflow(engine):
    train = pl.DataFrame({f"x{at}": [at / 7, 0.0, -3.0] for at in range(12)})
    engine.check(cases.Case(fe.normalize(cs.all()).fit(train), train))


def test_times_of_day(engine):
    train = pl.DataFrame({"clock": [dt.time(23, 59, 59, 999_999), dt.time(0, 5), None]})
    case = cases.Case(fe.date_parts("clock", ["hour", "second"]).fit(train), train)
    if engine.dialect == "spark":
        with pytest.raises(fe.FeatureError, match=r"date_parts, column 'clock'.*type Time"):
            engine.check(case)
    else:
        engine.check(case)


def test_fractions_in_a_column_fitted_as_integers_are_not_rounded(engine):
    train, new = pl.DataFrame({"n": [0, 10]}), pl.DataFrame({"n": [2.5]})
    assert engine.transform(fe.min_max("n").fit(train), new).item() == 0.25
    with pytest.raises(Exception, match="must hold values of type Int64"):
        engine.transform(fe.ordinal("n").fit(train), new)


def test_an_absent_column_or_text_for_a_number_fails(engine):
    fitted = fe.min_max("x").fit(pl.DataFrame({"x": [0.0, 10.0]}))
    for new, cause in [({"other": [1.0]}, "x"), ({"x": ["many"]}, "many|must hold values")]:
        with pytest.raises(Exception, match=cause) as caught:
            engine.transform(fitted, pl.DataFrame(new))
        assert not isinstance(caught.value, fe.FeatureError)


ONE = pl.DataFrame({"x": [1.0, 2.0], "c": ["a", "A"], "long": ["é" * 30, "\0"]})


@pytest.mark.parametrize(
    ("step", "options", "cause"),
    [
        (fe.min_max("x"), {"dialect": "oracle"}, "`dialect` must"),
        (fe.min_max("x"), {"keep": ["x"]}, "leave it out of `keep`"),
        (fe.min_max("x"), {"keep": [1]}, "`keep` must"),
        (fe.min_max("x"), {"table": "t; DROP TABLE t"}, "`table` must"),
        (fe.min_max("x"), {"table": "(SELECT 1)"}, "`table` must"),
        (fe.one_hot("c"), {}, "'c_A' and 'c_a' have one name.*safe_names"),
        (fe.one_hot("long", ["é" * 30]), {"dialect": "postgres"}, "63 bytes"),
        (fe.ordinal("long"), {}, "zero byte"),
        (fe.one_hot("x", range(1700), max_categories=1700), {"dialect": "postgres"}, "1,664"),
        (fe.min_max(pl.col("x").erf()), {}, "column 'x': DuckDB has no translation of `erf`"),
    ],
)
def test_what_cannot_be_faithful_is_refused(step, options, cause):
    with pytest.raises(fe.FeatureError, match=f"to_sql: .*{cause}"):
        step.fit(ONE).to_sql(**{"table": "t"} | options)


def test_a_table_may_have_a_schema_and_quotes():
    sql = fe.min_max("x").fit(ONE.select("x")).to_sql('main."my ""table"""')
    with engines.duckdb() as run:
        result = run(f'CREATE TABLE "my ""table""" AS FROM t; {sql}', ONE)
    assert result["x"].to_list() == [0, 1]


@pytest.mark.parametrize("step", [fe.log1p, fe.yeo_johnson])
def test_counts_on_the_edges_of_many_bins_after_a_logarithm(engine, step):
    train = pl.DataFrame({"n": [n // 3 for n in range(600)]})
    engine.check(cases.Case(fe.ordinal(fe.bin_quantile(step("n"), 150)).fit(train), train))


def test_marks_in_text(engine):
    case = cases.case(cases.typed_table().select("s"), fe.mark_missing("s", ["N/A", -7]))
    if engine.dialect in ("duckdb", "postgres"):
        engine.check(case)
    else:
        with pytest.raises(fe.FeatureError, match=r"mark_missing.*`normalize_nfc`"):
            engine.check(case)
