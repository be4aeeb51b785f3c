"""Every step, on every type and on awkward values: the right result, or a clear error."""

import datetime as dt

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe
from tests.catalogue import CANDIDATES, ROWS, SCORES, SELECTIONS, STEPS, TRANSFORMS, step_of, table
from tests.helpers import assert_same

BASE = table().select("z", "w", "v", "fold", "y")
RANDOM = np.random.default_rng(2)
WHOLE = pl.Series(RANDOM.choice([1, 2, 3, 100, 127], ROWS))
SMOOTH = RANDOM.lognormal(size=ROWS)
NAMES = [*STEPS, *SCORES]
everything = pytest.mark.parametrize("name", NAMES)
NUMBER_TYPES = [
    pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64,
    pl.Float32, pl.Decimal(10, 2),
]  # fmt: skip
NOT_FOR_NUMBERS = {
    "convolve",
    "pool",
    "flatten",
    "to_datetime",
    "clean_text",
    "multi_hot",
    "date_parts",
    "count_words",
    "tf_idf",
}
# Steps that take any plain type, and treat its values as labels.
FOR_LABELS = {
    "is_missing", "impute mode", "one_hot", "ordinal", "group_rare", "frequency_encode",
    "categorical",
    "target_encode", "woe_encode", "missing_rate", "chi2 contingency", "mutual_info",
    "information_value", "drop_missing", "drop_constant", "drop_duplicated", "drop",
}  # fmt: skip
TAKE_DATES = {
    "date_parts", "mark_missing", "aggregate", "chi2", "keep_mrmr", "mutual_info knn",
    "keep_by_vote", "to_datetime", "drift", "drop_drifting",
}  # fmt: skip


def run(name, values, column="it", base=BASE):
    frame = base.head(len(values)).with_columns(pl.Series(values).alias(column))
    if name in SCORES:
        return SCORES[name](frame, [column, *CANDIDATES[1:]])
    return step_of(name, column).fit(frame, target="y").transform(frame, training=True)


def attempt(name, values, **options):
    try:
        return run(name, values, **options)
    except fe.FeatureError as error:
        assert name.split()[0] in str(error) or "no rows" in str(error)
        return error


def numbers(frame):
    """The values alone: the names and labels made from `1` and from `1.0` rightly differ."""
    kept = frame.select(cs.numeric() | cs.boolean()).cast(pl.Float64)
    return kept.rename({name: str(i) for i, name in enumerate(kept.columns)})


def assert_refused_by_type(result, dtype):
    assert isinstance(result, fe.FeatureError)
    assert "'it'" in str(result)
    assert str(dtype).split("(")[0] in str(result)


@everything
def test_every_type_of_number_gives_what_floats_give(name):
    expected = attempt(name, WHOLE.cast(pl.Float64))
    for dtype in NUMBER_TYPES:
        result = attempt(name, WHOLE.cast(dtype))
        if name in NOT_FOR_NUMBERS:
            assert_refused_by_type(result, dtype)
        else:
            digits = 2e-7 if dtype == pl.Float32 else 1e-9
            assert_same(numbers(result), numbers(expected), digits)


@everything
def test_booleans_count_as_zero_and_one(name):
    flags = WHOLE > 2
    # Neighbours are for numbers, so that estimator counts a flag as two labels.
    plain = flags.cast(pl.String if name == "mutual_info knn" else pl.Int8)
    result, expected = attempt(name, flags), attempt(name, plain)
    if name in NOT_FOR_NUMBERS:
        assert_refused_by_type(result, pl.Boolean)
    elif name == "box_cox":
        assert "yeo_johnson" in str(result)
    else:
        assert_same(numbers(result), numbers(expected))


@everything
def test_text_types_agree_or_are_refused_by_name(name):
    text = "k" + WHOLE.rank("dense").cast(pl.String)
    expected = attempt(name, text)
    assert name not in FOR_LABELS or isinstance(expected, pl.DataFrame)
    for dtype in (pl.String, pl.Categorical, pl.Enum(text.unique().sort())):
        result = attempt(name, text.cast(dtype))
        if name == "to_number":
            assert "'it'" in str(result) and "got k" in str(result)
        elif name == "to_datetime":
            assert "'it'" in str(result) and "got 'k1'" in str(result)
        elif isinstance(expected, fe.FeatureError):
            assert_refused_by_type(result, dtype)
        else:
            as_text = (cs.categorical() | cs.enum()).cast(pl.String)
            assert_same(result.with_columns(as_text), expected.with_columns(as_text))


@everything
@pytest.mark.parametrize(
    "dtype", [pl.Date, pl.Datetime("ns", "Asia/Tokyo"), pl.Duration("ms")], ids=str
)
def test_dates_are_labels_or_are_refused_by_name(name, dtype):
    result = attempt(name, WHOLE.cast(dtype))
    if name in FOR_LABELS:
        expected = run(name, "k" + WHOLE.rank("dense").cast(pl.String))
        assert_same(numbers(result), numbers(expected))
    elif isinstance(result, fe.FeatureError):
        assert_refused_by_type(result, dtype)
    else:
        assert name in TAKE_DATES


@everything
def test_nan_is_as_missing_as_null_and_zero_has_no_sign(name):
    holes = np.arange(ROWS) % 5
    values = np.where(holes == 0, np.nan, np.where(holes == 1, -0.0, np.round(SMOOTH, 1)))
    mixed = pl.Series(values).scatter(range(0, ROWS, 10), None)
    if name == "box_cox" or name == "reciprocal":
        mixed += 1
    plain = pl.Series(mixed.to_numpy() + 0.0).fill_nan(None)
    result, expected = attempt(name, mixed), attempt(name, plain)
    if isinstance(expected, fe.FeatureError):
        assert name in NOT_FOR_NUMBERS or "impute" in str(expected)
        assert str(result) == str(expected)
    else:
        assert_same(result, expected)


@pytest.mark.parametrize(
    "name", sorted(TRANSFORMS.keys() - FOR_LABELS - NOT_FOR_NUMBERS - {"aggregate"})
)
def test_infinities_do_not_disturb_other_rows(name):
    ends = pl.Series(SMOOTH).scatter([0, 1], [np.inf, np.inf if name == "box_cox" else -np.inf])
    result, expected = attempt(name, ends), attempt(name, ends.clone().scatter([0, 1], None))
    if isinstance(expected, fe.FeatureError):
        assert "impute" in str(expected)
        assert isinstance(result, fe.FeatureError)
    else:
        assert_same(result[2:], expected[2:])


@pytest.mark.parametrize(
    "name",
    [
        "min_max", "standardize", "robust_scale", "max_abs", "quantile_transform", "bin_uniform",
        "bin_quantile", "bin_kmeans", "bin_by_target", "spline", "lda", "anova_f", "f_regression",
        "fisher_score", "correlation", "correlation_matrix", "vif", "mutual_info",
        "information_value", "keep_best", "drop_correlated", "drop_high_vif", "keep_mrmr",
        "keep_forward", "keep_backward", "keep_exhaustive", "keep_rfe", "keep_lasso",
    ],
)  # fmt: skip
def test_what_has_no_unit_is_the_same_at_1e300(name):
    values = np.log(SMOOTH) + BASE["y"].to_numpy()
    result, expected = run(name, values * 2.0**995), run(name, values)
    if name in SELECTIONS:
        assert result.columns == expected.columns
    else:
        assert_same(result, expected)


@everything
@pytest.mark.parametrize(
    "values",
    [
        pl.Series([2.0]),
        pl.Series([7.0] * ROWS),
        pl.Series([None] * ROWS, dtype=pl.Float64),
        pl.Series([None] * ROWS),
        pl.Series([np.nan] * ROWS),
        pl.Series([1e300, -1e300, 1.0] * (ROWS // 3)),
        pl.Series([None] * ROWS, dtype=pl.String),
        pl.Series([dt.time(1)] * ROWS),
        pl.Series([{"a": 1}] * ROWS),
    ],
    ids=["one row", "constant", "null", "Null", "NaN", "huge", "null text", "time", "struct"],
)
def test_degenerate_columns_give_a_whole_result_or_our_error(name, values):
    result = attempt(name, values)
    if isinstance(result, fe.FeatureError):
        return
    if name in SCORES:
        assert sorted(result["feature"]) == sorted(["it", *CANDIDATES[1:]])
        return
    assert result.height == len(values)
    if (
        values.dtype == pl.Float64
        and values.is_finite().fill_null(False).all()
        and values.min() > 0
    ):
        assert np.isfinite(numbers(result).to_numpy()).all()


@everything
def test_no_rows_raise(name):
    error = attempt(name, pl.Series(dtype=pl.Float64))
    assert "no rows" in str(error)


@pytest.mark.parametrize("name", STEPS)
def test_no_rows_and_no_columns_transform(name):
    frame = table()
    fitted = step_of(name).fit(frame, target="y")
    assert fitted.transform(frame.clear(), training=False).schema == (
        fitted.transform(frame, training=False).schema
    )
    if name in SELECTIONS:
        idle = SELECTIONS[name](columns=[])
    elif name in ("normalize", "polynomial", "pca", "lda", "aggregate"):
        call = step_of(name).call
        idle = call.changed(**{next(iter(call.options)): cs.binary().as_expr()}).run()
    else:
        idle = step_of(name, [cs.binary()])
    assert_same(idle.fit(frame, target="y").transform(frame), frame)


@everything
@pytest.mark.parametrize("column", ["*", "^.*$", "^x$", 'l\'été "a b"'])
def test_names_are_taken_literally(name, column):
    suited = TRANSFORMS[name][1] if name in TRANSFORMS else "x"
    values = table()[suited]
    result, expected = run(name, values, column), run(name, values, "it")
    assert result.columns == [
        label.replace("it", column, 1) if label.startswith("it") else label
        for label in expected.columns
    ]
    assert_same(
        numbers(result.rename(dict(zip(result.columns, expected.columns, strict=True)))),
        numbers(expected),
    )


@pytest.mark.parametrize("name", sorted(FOR_LABELS))
def test_categories_are_taken_literally(name):
    odd = sorted(["*", "^.*$", "^x$", 'a "b"', "é ", "null"])
    codes = WHOLE.rank("dense") - 1
    result, expected = run(name, pl.Series(odd)[codes]), run(name, "k" + codes.cast(pl.String))
    assert_same(numbers(result), numbers(expected))
