import datetime as dt
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import partial
from types import MappingProxyType

import numpy as np
import polars as pl
import pytest

import polars_fe as fe
from tests import catalogue
from tests.serving import cases
from tests.serving.cases import assert_agree, expected_of

QUICK = {*cases.EVERYWHERE, "multi_hot", "clean_text"}


@pytest.fixture
def transforms(monkeypatch):
    """The calls of `transform`, which is the slow way."""
    calls, transform = [], fe.FittedPipeline.transform

    def counted(*args, **options):
        calls.append(args)
        return transform(*args, **options)

    monkeypatch.setattr(fe.FittedPipeline, "transform", counted)
    return calls


def check(case, transforms=None):
    expected = expected_of(*case)
    before = len(transforms or ())
    rows = list(map(case.fitted.transform_row, case.new.iter_rows(named=True)))
    assert len(transforms or ()) == before
    assert_agree(pl.DataFrame(rows, schema=expected.schema), expected)
    for row, wanted in zip(rows, expected.iter_rows(named=True), strict=True):
        assert [(k, type(v)) for k, v in row.items()] == [(k, type(v)) for k, v in wanted.items()]
    for row in case.refused:
        with pytest.raises(fe.FeatureError):
            case.fitted.transform_row(row.row(0, named=True))


@pytest.mark.parametrize("name", catalogue.STEPS)
def test_the_catalogue(name, transforms):
    for case in cases.variants(name):
        check(case, transforms if name in QUICK else None)


@pytest.mark.parametrize("family", cases.EXPRESSIONS)
def test_expressions(family, transforms):
    check(cases.from_expressions(family), transforms)


@pytest.mark.parametrize("seed", range(12))
def test_random_pipelines(seed, transforms):
    check(cases.at_random(seed), transforms)


def test_names_and_categories_stay_data(transforms, tmp_path):
    fitted, new, _ = cases.odd_names()
    fitted.save(tmp_path / "odd.json")
    check(cases.Case(fe.load(tmp_path / "odd.json"), new), transforms)


@pytest.mark.parametrize("name", ["to_number", "clean_text"])
def test_text_as_people_type_it(name, transforms):
    check(cases.typed_text(name), transforms)


@pytest.mark.parametrize("pattern", [r"\bb", "(a+)+$", "(?m)^b", "[[:alpha:]]", "a*?b", "x*"])
def test_a_pattern_that_python_would_read_otherwise_stays_in_polars(pattern, transforms):
    step = pl.col("s").str.replace_all(pattern, "-")
    fitted = fe.Pipeline(step).fit(pl.DataFrame({"s": ["a"]}))
    expected = pl.Series(["aab\nb"]).str.replace_all(pattern, "-").item()
    assert fitted.transform_row({"s": "aab\nb"}) == {"s": expected}
    assert transforms


def test_many_categories(transforms):
    check(cases.many_categories(100_000), transforms)


def test_only_the_step_with_no_translation_runs_in_polars(transforms):
    train = catalogue.table().select("x", "text")
    words = pl.col("text").str.count_matches(r"\w+e\b").alias("words")
    case = cases.case(train, words, fe.standardize(["x", "words"]))
    check(case)
    assert transforms[-1][1] == [case.new.select("text").row(-1, named=True)]


def test_json_values_are_quick(transforms):
    train = cases.typed_table().select("a", "f", "i", "flag", "size", "at", "zoned", "day")
    train = train.with_columns(clock=pl.col("at").dt.time())
    fitted = fe.Pipeline(
        fe.standardize(["a", "f", "i"]),
        fe.one_hot(["flag", "size"]),
        fe.date_parts(["at", "zoned", "day", "clock"]),
    ).fit(train)
    row = json.loads(
        '{"a": 3, "f": 0.1, "i": 2.5, "flag": true, "size": "M", "at": "2024-03-09 14:30", "id": 7,'
        '"zoned": "2024-03-31T00:30:00.25-01:00", "day": "2024-02-29", "clock": "09:05:00"}'
    )
    rows = [row, dict.fromkeys(row), row | {"at": "2024-03-09", "zoned": "2024-07-01T23:00:00Z"}]
    results = list(map(fitted.transform_row, rows))
    assert not transforms
    for row, result in zip(rows, results, strict=True):
        assert result == expected_of(fitted, row).row(0, named=True)


CELLS = [
    "1.5", "", "many", True, 2, 2.0, 2.5, 2**70, 1e300, -1,
    float("nan"), np.float32(2), np.int64(3),
    Decimal("1.5"), [1], {"a": 1}, b"x", "XL", "2024-02-30", "2024-03-09T24:00", "20240309",
    "2024-03-09T10:00:00Z", "2024-03-09T10:00:00",
    "2024-03-09T10:00:00.1234567", dt.date(2024, 1, 1),
    dt.datetime(2024, 1, 1, 5), dt.datetime(2024, 1, 1, tzinfo=dt.UTC), dt.datetime(2500, 1, 1),
]  # fmt: skip


@pytest.mark.parametrize(
    ("column", "step"),
    [
        ("a", fe.standardize),
        ("a", fe.is_missing),
        ("f", fe.standardize),
        ("i", fe.standardize),
        ("i", lambda name: pl.col(name) * 2),
        ("i", lambda name: fe.impute(name, "mode")),
        ("i", lambda name: pl.col(name).cast(pl.UInt8)),
        ("j", lambda name: pl.col(name).replace_strict(range(-3, 2), range(5))),
        ("byte", fe.ordinal),
        ("flag", fe.one_hot),
        ("s", fe.one_hot),
        ("size", fe.ordinal),
        ("s", lambda name: fe.to_number(pl.lit("1") + pl.col(name).str.slice(9))),
        *((name, fe.date_parts) for name in ("at", "nanos", "zoned", "day")),
    ],
)
def test_any_cell_gives_what_transform_gives_or_raises(column, step):
    fitted = fe.Pipeline(step(column)).fit(cases.typed_table().select(column).head(40))

    def outcome(transform, row):
        try:
            return transform(row)
        except fe.FeatureError as error:
            return str(error)

    for row in [*({column: cell} for cell in CELLS), {"other": 1}]:
        expected = outcome(lambda r: expected_of(fitted, [r]).row(0, named=True), row)
        np.testing.assert_equal(outcome(fitted.transform_row, row), expected, str(row))


@pytest.mark.parametrize(
    "make",
    [
        *(partial(cases.dates_as_text, form) for form in cases.DATE_FORMATS),
        *(partial(cases.items, kind) for kind in ("texts", "numbers", "split")),
    ],
)
def test_dates_and_lists_need_no_polars(make, transforms):
    fitted, new, _ = make()
    expected = expected_of(fitted, new).to_dicts()
    transforms.clear()
    assert list(map(fitted.transform_row, new.to_dicts())) == expected
    assert not transforms


def test_a_failed_check_names_the_step():
    fitted = fe.to_number("n").fit(pl.DataFrame({"n": ["1"]}))
    with pytest.raises(fe.FeatureError, match=r"to_number, column 'n'.*many"):
        fitted.transform_row({"n": "many"})


def test_rows_that_are_not_plain_dicts():
    fitted = fe.one_hot("c").fit(pl.DataFrame({"c": ["a"], "x": [1]}))
    assert fitted.transform_row(MappingProxyType({"c": "a", "x": 2})) == {"c_a": 1, "x": 2}
    with pytest.raises(fe.FeatureError, match="must be a dict, got list"):
        fitted.transform_row([{"c": "a", "x": 2}])
    with pytest.raises(fe.FeatureError, match="would overwrite"):
        fitted.transform_row({"c": "a", "x": 2, "c_a": 0})
    with pytest.raises(fe.FeatureError, match=r"lacks columns.*'x'"):
        fitted.transform_row({"c": "a"})


def test_to_numpy_takes_the_quick_way_for_a_row(transforms):
    fitted, new, _ = cases.at_random(0)
    transforms.clear()
    rows = [fitted.to_numpy(row, training=False) for row in new.iter_rows(named=True)]
    assert not transforms
    np.testing.assert_allclose(np.vstack(rows), fitted.to_numpy(new, training=False), 1e-9, 1e-12)


def test_threads_share_a_pipeline_from_its_first_row():
    fitted, new, _ = cases.at_random(1)
    fresh, rows = pickle.loads(pickle.dumps(fitted)), new.to_dicts() * 20
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(fresh.transform_row, rows))
    np.testing.assert_equal(results, list(map(fitted.transform_row, rows)))
    assert pickle.loads(pickle.dumps(fresh)).columns == fitted.columns
