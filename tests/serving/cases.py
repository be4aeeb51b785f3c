"""Fitted pipelines with awkward new rows, which every target must transform as Polars does."""

import datetime as dt
import math
import random
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs

import polars_fe as fe
from tests import catalogue

INF, NAN = math.inf, math.nan
ODD_TEXTS = [
    "it's", 'say "hi"', "back\\slash\\", "two\nlines", "tab\t", "café", "日本語", "😀", "a`b", "%s",
    "{0}", "x'); DROP TABLE t; --", "__import__('os')", " ", "$1", "?", ":name", "/* c */", "\r",
]  # fmt: skip
_MOMENTS = [
    dt.datetime(*parts)
    for parts in [
        (1969, 12, 31, 23, 59, 59, 999_999), (1970, 1, 1), (1900, 2, 28, 12), (1900, 3, 1),
        (2000, 2, 29), (2020, 12, 31, 23, 30), (2021, 1, 3), (2024, 12, 30, 1, 2, 3, 456_789),
        (2024, 3, 31, 0, 59, 59), (2024, 3, 31, 1), (2024, 10, 27, 0, 59), (2024, 10, 27, 1),
        (2150, 7, 1), (1800, 6, 30, 23, 55),
    ]
]  # fmt: skip

# The transforms of the catalogue that every target must translate. The others are tried too.
EVERYWHERE = {
    "mark_missing", "is_missing", "impute", "winsorize", "clip_iqr", "clip_std", "log", "log1p",
    "sqrt", "square", "reciprocal", "box_cox", "yeo_johnson", "quantile_transform", "min_max",
    "standardize", "robust_scale", "max_abs", "bin_uniform", "bin_quantile", "bin_kmeans",
    "spline", "categorical", "impute mean", "impute mode", "impute constant", "power",
    "quantile_transform normal", "normalize", "binarize", "bin_edges", "bin_by_target",
    "bin_by_target special", "bin_by_target text", "one_hot", "ordinal", "group_rare",
    "frequency_encode", "target_encode", "woe_encode", "polynomial", "interactions", "date_parts",
    "cyclic", "aggregate", "pca", "lda",
    "lookup", "to_number", "to_datetime", *catalogue.SELECTIONS,
}  # fmt: skip


class Case(NamedTuple):
    fitted: fe.FittedPipeline
    new: pl.DataFrame
    # Rows that `transform` refuses, each as a frame.
    refused: Sequence[pl.DataFrame] = ()


def _awkward(column):
    if column.dtype.is_float():
        return [None, NAN, INF, -INF, 0.0, -0.0, -1.0, -2.5, 0.5, 1.0, 2.0, 1e9, -1e9, 1e-9]
    if column.dtype == pl.String:
        return [
            None,
            "unseen",
            " A  b ",
            "N/A",
            "-1e3",
            "1.",
            "inf",
            "1_0",
            "É",
            "(1,234.50)",
            "$ 5%",
            "−７",
            "12\n",
            "١٢",
            *ODD_TEXTS,
        ]
    if column.dtype.is_integer():
        return [None, 0, 1, 100, *([-1, -7] if column.dtype.is_signed_integer() else [])]
    if column.dtype in (pl.Datetime, pl.Date):
        return [None, *pl.Series(_MOMENTS).cast(column.dtype)]
    return [None, []] if column.dtype == pl.List else [None]


def new_rows(train, fitted, rows=90):
    """Training values, awkward ones, and all that was learned, such as edges, in random pairs."""
    generator = np.random.default_rng(0)
    learned = fitted.params["value"].drop_nulls().head(12)
    columns = []
    for column in train:
        values = [pl.Series(_awkward(column), dtype=column.dtype)]
        values += [learned.cast(column.dtype)] if column.dtype.is_float() else []
        values = pl.concat([*values, *[column] * 3]).head(rows)
        columns.append(values.gather(generator.permutation(len(values))).alias(column.name))
    return pl.DataFrame(columns)


def case(train, *steps, target=None):
    fitted = fe.Pipeline(*steps).fit(train, target=target)
    new = new_rows(train, fitted).select(cs.by_name(fitted.required_columns))
    if _is_accepted(fitted, new):
        return Case(fitted, new)
    accepted = pl.Series([_is_accepted(fitted, row) for row in new.iter_slices(1)])
    assert accepted.mean() > 0.5
    return Case(fitted, new.filter(accepted), list(new.filter(~accepted).iter_slices(1)))


def _is_accepted(fitted, rows):
    try:
        fitted.transform(rows, training=False)
    except fe.FeatureError:
        return False
    return True


@cache
def from_catalogue(name, variant):
    """None if the step has no such variant. Columns that it doesn't touch are dropped."""
    train, step = catalogue.table(), catalogue.step_of(name)
    if variant == "Float32":
        train = train.cast({cs.float(): pl.Float32})
    try:
        step = step.over("group") if variant == "grouped" else step
        first = fe.Pipeline(step).fit(train, target="y")
    except (fe.FeatureError, AttributeError):
        if variant == "plain":
            raise
        return None
    idle = [name for name, node in first.state.features.items() if node.is_source]
    if name not in catalogue.TRANSFORMS:
        idle = [name for name in idle if name not in catalogue.CANDIDATES]
    made = case(train, step, fe.drop(idle), target="y")
    is_variant = variant != "Float32" or pl.Float32 in made.new.dtypes
    return made if is_variant and made.fitted.columns else None


def variants(name):
    made = (from_catalogue(name, variant) for variant in ("plain", "grouped", "Float32"))
    return [each for each in made if each]


@cache
def typed_table(rows=60):
    generator = np.random.default_rng(1)
    moments = pl.Series(generator.integers(-(10**15), 2 * 10**15, rows)).cast(pl.Datetime("us"))
    return pl.DataFrame(
        {
            "a": generator.normal(size=rows).round(1) * 4,
            "b": generator.normal(size=rows),
            "f": generator.normal(size=rows).astype(np.float32),
            "i": generator.integers(-50, 50, rows),
            "j": generator.integers(-3, 4, rows),
            "small": generator.integers(-128, 128, rows).astype(np.int8),
            "byte": generator.integers(0, 256, rows).astype(np.uint8),
            "flag": generator.random(rows) < 0.5,
            "s": generator.choice(["a", "b", "ab,c", "12", "-7", "2.5", " pad "], rows),
            "size": pl.Series(generator.choice(["S", "M", "L"], rows), dtype=pl.Enum(list("SML"))),
            "at": moments,
            "nanos": moments.cast(pl.Datetime("ns")),
            "zoned": moments.dt.convert_time_zone("Europe/Paris"),
            "day": moments.dt.date().reverse(),
        }
    )


a, b, f, i, j, small, byte, flag, s, size, at, nanos, zoned, day = map(
    pl.col, typed_table().columns
)
_PARTS = "year quarter month week day weekday ordinal_day hour minute second is_weekend"

# Each family becomes one pipeline.
EXPRESSIONS = {
    "arithmetic": [
        a + b, a - 1, a * b, a / b, 1 / a, a // b, a % b, a % 4, -a, a.abs(), a.sign(), a.floor(),
        a.ceil(), a.round(), b.round(2), a.round(mode="half_away_from_zero"), a.clip(-1, 1),
        a.clip(b), a.clip(upper_bound=b), a**2, a**b, a**-1.5,
        2**a, a**0, a.sqrt(), a.cbrt(), a.exp(),
        a.log(), a.log10(), a.log1p(), a.sin(), a.cos(), a.tan(), a.sinh(), a.cosh(), a.tanh(),
        a.degrees(), pl.sum_horizontal(a, b, i), pl.sum_horizontal(a, b, ignore_nulls=False),
        pl.mean_horizontal(a, b), pl.min_horizontal(a, b), pl.max_horizontal(a, b, 0),
    ],
    "integers": [
        i + j, i * j - 3, i / j, i // j, i % j, i // 7, i % -7,
        i**2, i.abs(), i.sign(), i.clip(0, 9),
        small + small, small * 2, -small, byte - 200, byte + small, i + a, flag + flag, flag * 2.5,
        pl.max_horizontal(i, j), pl.sum_horizontal(flag, i > 0), i.round(1),
    ],
    "Float32": [f + 0.1, f * f, f - a, f * small, f > 0.1, f.sqrt(), a.cast(pl.Float32), 1 / f],
    "comparisons": [
        a < b, a <= b, a > b, a >= 1, a < 1, a == b, a != b,
        a == i, a.eq_missing(b), i.ne_missing(j),
        a.is_between(-1, 1), a.is_between(b, 2, "left"), i.is_between(0, j, "none"), byte > -1,
        a.is_null(), a.is_finite(), a.is_infinite(), s == "a", s != "it's", size == "M", size > "S",
        flag & (a > 0), flag | (a > 0), flag ^ (i > 0), ~flag, flag == (a > 0), flag > (i > 0),
        pl.any_horizontal(flag, a > 0, i > 0), pl.all_horizontal(flag, a > 0),
    ],
    "NaN": [
        a.log().is_nan(), a.log().is_null(), a.log() > 0, a.sqrt().fill_null(7), a.log() == b.log(),
        a.log().fill_nan(3), a.log().is_in([NAN, 0.0]), a.log() < b.log(), (a * 0).cast(pl.Boolean),
    ],
    "when": [
        pl.when(a > 0).then(a).otherwise(b),
        pl.when(flag).then(1), a.fill_null(b), a.fill_nan(None),
        pl.when(a > 1).then(i).when(a < -1).then(0.5).otherwise(None), pl.coalesce(i, j, 0),
        pl.when(a.abs() < 100).then(a.cast(pl.Int8)), flag.fill_null(True), s.fill_null("a") == "a",
        pl.when(s == "a").then(s.replace_strict({"a": 1})), pl.lit(2.5), pl.lit(None, pl.Float64),
    ],
    "casts": [
        a.cast(pl.Int64, strict=False), a.cast(pl.UInt8, strict=False), i.cast(pl.Float64),
        i.cast(pl.UInt8, strict=False), i.cast(pl.Int8), flag.cast(pl.Int32), i.cast(pl.Boolean),
        s.cast(pl.Float64, strict=False), s.cast(pl.Int32, strict=False), size.to_physical(),
        i.cast(pl.String) == "-7", flag.cast(pl.String) == "true", day.cast(pl.Int32),
        (i * 9).cast(pl.Int8, wrap_numerical=True), s.cast(pl.Enum(["a"]), strict=False).is_null(),
    ],
    "is_in and replace": [
        s.is_in(["a", *ODD_TEXTS]), i.is_in([1, -7, None]), a.is_in([0.0, 2.0, INF]), i.is_in([]),
        i.is_in([1, None], nulls_equal=True), size.is_in(["S"]), flag.is_in([True]),
        s.replace_strict({"a": 1.5, "b": None, None: 0.0}, default=-1.0), i.replace({1: 10, -7: 0}),
        j.replace_strict(range(-3, 101), range(104), default=i),
        flag.replace_strict({True: 3, False: 4}),
        s.replace({"a": "b"}) == "b", day.is_in([dt.date(2000, 2, 29)]),
    ],
    "times": [
        at.dt.iso_year(), at.dt.is_leap_year(), day.dt.days_in_month(), at.dt.microsecond(),
        at.dt.epoch("s"), day.dt.epoch("d"),
        (at - day).dt.total_days(), at > day, zoned.dt.date() == day,
        (day - dt.date(2000, 1, 1)).dt.total_hours(), at < dt.datetime(2000, 2, 29),
        (at + dt.timedelta(hours=5)).dt.day(), (day + dt.timedelta(days=45)).dt.month(),
        (at - dt.datetime(2000, 1, 1)).dt.total_seconds(fractional=True),
        fe.date_parts("at", ["hour", "minute"], time_zone="Australia/Lord_Howe", keep=True)
        .name.prefix("_"),
        fe.date_parts(["at", "nanos", "zoned"], _PARTS.split()), fe.date_parts("day"),
    ],
    "categories of any type": [
        fe.standardize("b").over("flag", "size"), fe.one_hot("s", drop_first=True),
        fe.one_hot(["flag", "size", "j"]), fe.ordinal("a"), fe.frequency_encode(["day", "zoned"]),
    ],
    "text": [
        s.str.strip_chars(), s.str.strip_chars_start(" a"), s.str.len_chars(), s.str.len_bytes(),
        s.str.starts_with("a"), s.str.ends_with("c"),
        s.str.contains("'"), s.str.slice(1, 2), s + "\\",
        s.str.replace_all("a", "\\'", literal=True), s.str.replace_many([",", "a"], ["a", ","]),
        pl.concat_str(s, i, separator="-"), pl.concat_str(s, size, ignore_nulls=True), s < "b",
    ],
    "several columns as one key": [
        fe.frequency_encode(pl.struct("s", "j")).alias("first"),
        fe.ordinal(pl.struct("flag", "size")).alias("second"),
    ],
    "patterns": [
        s.str.contains(r"^-?\d+([.,]\d*)?$"),
        s.str.contains(r"(?i)é|^N/a$"), s.str.contains(r"o.l"),
        s.str.contains(r"[^\p{L}\s]{2}"),
    ],
    "new times": [at + dt.timedelta(hours=1), at.dt.date(), zoned.dt.convert_time_zone("Japan")],
}  # fmt: skip


@cache
def from_expressions(family):
    steps = [
        each if isinstance(each, fe.Transform) else each.alias(f"out{number}")
        for number, each in enumerate(EXPRESSIONS[family])
    ]
    train = typed_table()
    first = fe.Pipeline(*steps).fit(train)
    idle = [name for name, node in first.state.features.items() if node.is_source]
    return case(train, *steps, fe.drop(idle))


_SMOOTH = [
    fe.impute, fe.winsorize, fe.clip_iqr, fe.standardize, fe.min_max, fe.robust_scale, fe.max_abs,
    fe.yeo_johnson, fe.quantile_transform, fe.log1p, fe.sqrt, fe.square,
]  # fmt: skip
_CUTS = [fe.bin_quantile, fe.bin_uniform, fe.bin_kmeans, lambda c: fe.bin_by_target(c, target="y")]
_ENCODERS = [fe.one_hot, fe.ordinal, fe.frequency_encode, fe.target_encode, fe.woe_encode]


@cache
def at_random(seed):
    """Chains of steps on columns with many ties, so that rows land on the edges of later bins."""
    choose = random.Random(seed)
    numbers = ["x", "z", "holes"]
    train = catalogue.table(seed).select(pl.col(numbers).round(1), "city", "group", "y")
    steps = []
    for column in numbers:
        for function in choose.sample(_SMOOTH, choose.randint(1, 3)):
            is_grouped = choose.random() < 0.3 and function not in (fe.log1p, fe.sqrt, fe.square)
            steps.append(function(column).over("group") if is_grouped else function(column))
            steps += [pl.col(column).abs()] * (choose.random() < 0.3)
    if choose.random() < 0.5:
        steps += [fe.impute(numbers[1:]), fe.pca(numbers[1:], 2)]
    steps += [choose.choice(_CUTS)("x"), choose.choice(_ENCODERS)(["x", "city"]), fe.drop("group")]
    return case(train, *steps, target="y")


@cache
def typed_text(name):
    steps = {
        "to_number": fe.to_number("s", thousands=",", strip="$%", errors="null"),
        "clean_text": fe.clean_text("s", accents=True, punctuation=True),
    }
    return case(typed_table().select("s"), steps[name])


DATE_FORMATS = [
    "%d/%m/%Y", "%Y-%m-%dT%H:%M:%S%.f%#z", "%B %d, %Y", "%m/%d/%y %I:%M %p", "%Y%m%d", "%Y-%m",
    "%A, %d %b %Y %T %z", "%Y年%m月%d日",
]  # fmt: skip


@cache
def dates_as_text(form, errors="raise"):
    random = np.random.default_rng(0)
    moments = pl.Series(random.integers(0, 3 * 10**15, 60)).cast(pl.Datetime("us", "Asia/Kolkata"))
    leap_days = pl.Series([951_782_400 * 10**6, 0]).cast(moments.dtype)
    moments = pl.concat([moments, leap_days])
    spelled = [form.replace("%#z", "%:z")]
    if "%H" not in form and "%I" not in form and "%T" not in form and "%d" in form:
        spelled += [f"{form} {clock}" for clock in ("%T%.f", "%R", "%I:%M %p")]
    texts = [*(text for each in spelled for text in moments.dt.to_string(each)), None, "N/A"]
    texts.append(f" {texts[0]}  ")
    train = pl.DataFrame({"day": texts + ["pending"] * (errors == "null_words")})
    parts = fe.date_parts("day", ["year", "month", "day", "hour", "minute"])
    exact = pl.col("day").dt.epoch("us").alias("ticks") % 10**9
    fitted = fe.Pipeline(fe.to_datetime("day", form, errors=errors), exact, parts).fit(train)
    return Case(fitted, train, [pl.DataFrame({"day": [text]}) for text in ("30/02/2024", "1-2-3")])


@cache
def items(kind):
    texts = pl.Series(["a, b'", "b'", "b', c,d, a", "c", "a, a", "ab, ", None])
    lists = texts.str.split(", ").extend(pl.Series([[], [None], ["c", None]]))
    numbers = pl.Series([[1, 2], [-3], [], None, [None, 2], [7, 1]])
    frame = {"split": texts, "texts": lists, "numbers": numbers}[kind].to_frame("tags")
    step = fe.multi_hot(pl.col("tags").str.split(", ") if kind == "split" else "tags")
    steps = [step, fe.drop(cs.by_name("tags", require_all=False))]
    return Case(fe.Pipeline(*steps).fit(frame.head(3)), frame)


@cache
def odd_keys():
    texts = ["a", "a|b", "b", "|", "\\", "\\|", "\\null", "a\\", None]
    pairs = pl.DataFrame({"p": texts}).join(pl.DataFrame({"q": texts}), how="cross").sort("p", "q")
    steps = fe.ordinal(pl.struct("p", "q")).alias("key"), fe.drop(["p", "q"])
    unseen = pl.DataFrame({"p": ["x|", "\\\\"], "q": ["a", "a"]})
    return Case(fe.Pipeline(*steps).fit(pairs[::2]), pl.concat([pairs, unseen]))


@cache
def odd_names():
    """Awkward text as the names of columns, as categories, and so in the names of outputs."""
    train = pl.DataFrame(
        {"odd'\"\\": ODD_TEXTS * 3, **{name: np.arange(57.0) for name in [*ODD_TEXTS, "^a$", "*"]}}
    )
    return case(train, fe.standardize(cs.float()), fe.one_hot(cs.string()))


@cache
def many_categories(count):
    keys = pl.int_range(count, eager=True).cast(pl.String) + "'k"
    train = pl.DataFrame({"key": keys, "y": np.arange(count) % 11 / 3})
    fitted = fe.target_encode("key", folds=2).fit(train, target="y")
    return Case(fitted, pl.concat([train.sample(2000, seed=0), train.clear(1)]).drop("y"))


def assert_agree(result, expected, *, has_nan=True):
    """Floats to 1e-9, and all else exactly. Without `has_nan`, NaN and null are alike."""
    assert result.columns == expected.columns
    for got, wanted in zip(result, expected, strict=True):
        name, got, wanted = wanted.name, got.alias(""), wanted.alias("")
        if wanted.dtype.is_float():
            got = got.cast(pl.Float64)
            assert not has_nan or got.is_null().equals(wanted.is_null()), name
            # The floor is for differences of nearly equal numbers, such as a centred value.
            np.testing.assert_allclose(got, wanted.cast(pl.Float64), 1e-9, 1e-12, err_msg=name)
        else:
            assert got.to_list() == wanted.to_list(), name


def expected_of(fitted, new, *_):
    return fitted.transform(new, training=False).select(cs.by_name(fitted.columns))
