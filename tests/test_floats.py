"""Floats of different widths, and floats as categories."""

import numpy as np
import polars as pl
import pytest

import polars_fe as fe
from tests.helpers import assert_same

WIDTHS = [pl.Float16, pl.Float32, pl.Float64]
TENTHS = pl.DataFrame({"x": [0.1, 0.2, 0.3, 0.7, None] * 4, "y": [0, 1, 1, 0] * 5})
ENCODERS = {
    "one_hot": fe.one_hot,
    "multi_hot": lambda x: fe.multi_hot(pl.concat_list(x)),
    "ordinal": fe.ordinal,
    "group_rare": lambda x: fe.group_rare(x, min_frequency=2),
    "frequency_encode": fe.frequency_encode,
    "target_encode": fe.target_encode,
    "woe_encode": fe.woe_encode,
}


@pytest.mark.parametrize("fitted_as", WIDTHS)
@pytest.mark.parametrize("given_as", WIDTHS)
@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (fe.binarize("x", 0.1), [0, 1, 1, 1, None]),
        (fe.binarize("x", 0.3), [0, 0, 0, 1, None]),
        (fe.bin_edges("x", [0.1, 0.7]), [1, 1, 1, 2, None]),
        (fe.bin_edges("x", [0.1, 0.7], right_closed=True), [0, 1, 1, 1, None]),
        (fe.mark_missing("x", [0.1]).cast(pl.Boolean), [None, True, True, True, None]),
    ],
    ids=str,
)
def test_a_given_number_means_the_same_in_any_width(step, expected, fitted_as, given_as):
    new = TENTHS.head(5).cast({"x": given_as})
    assert new.select(step)["x"].to_list() == expected
    assert step.fit(TENTHS.cast({"x": fitted_as})).transform(new)["x"].to_list() == expected


def test_only_the_nearest_float_is_on_an_edge():
    tenth = np.float32(0.1)
    x = np.array([0, np.nextafter(tenth, -tenth), tenth, np.nextafter(tenth, 2 * tenth), np.inf])
    df = pl.DataFrame({"x": x}, {"x": pl.Float32})
    assert df.select(fe.binarize("x", 0.1))["x"].to_list() == [0, 0, 0, 1, 1]
    assert df.select(fe.binarize("x", 1e300))["x"].to_list() == [0, 0, 0, 0, 1]
    assert df.select(fe.bin_edges("x", [1e-300, 0.1]))["x"].to_list() == [0, 1, 2, 2, 2]


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize("widths", [(pl.Float64, pl.Float32), (pl.Float32, pl.Float64)])
def test_categories_are_found_in_another_width(name, widths):
    x, step = pl.col("x"), ENCODERS[name]("x")
    if name == "multi_hot":
        x, step = pl.concat_list("x"), fe.multi_hot("x")
    train, new = (TENTHS.cast({"x": width}).with_columns(x) for width in widths)
    fitted = step.fit(train, target="y")
    assert_same(fitted.transform(new, training=False), fitted.transform(train, training=False))


def test_categories_that_a_narrow_float_confuses_are_refused():
    fitted = fe.ordinal("x").fit(pl.DataFrame({"x": [0.1, 0.1 + 1e-12, 0.7]}))
    assert fitted.transform(pl.DataFrame({"x": [0.7]}, {"x": pl.Float32})).item() == 2
    with pytest.raises(fe.FeatureError, match=r"'x'.*give it as Float64"):
        fitted.transform(pl.DataFrame({"x": [0.1]}, {"x": pl.Float32}))


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize("keys", [(), ("g",)])
def test_continuous_numbers_are_refused_and_the_advice_works(name, keys):
    random = np.random.default_rng(0)
    df = pl.DataFrame({"x": random.normal(size=200), "y": [0, 1] * 100, "g": [0, 0, 1, 1] * 50})

    def fit(x):
        step = fe.Pipeline(x, ENCODERS[name]("x").over(keys) if keys else ENCODERS[name]("x"))
        return step.fit(df, target="y", passthrough="g")

    x = pl.col("x")
    for continuous in (x, x.cast(pl.Float32), x.cast(pl.Decimal(12, 6))):
        with pytest.raises(fe.FeatureError, match=r"'x'.*continuous.*`bin_quantile`"):
            fit(continuous)
    # Bins, labels, a coarse scale and whole codes are all categories.
    for usable in (fe.bin_quantile("x"), x.cast(pl.String), x.round(1), (x * 1e6).round()):
        assert fit(usable).transform(df, training=False).height == 200
