"""Convolution, pooling and flattening, against SciPy and NumPy."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier

import polars_fe as fe

RANDOM = np.random.default_rng(0)


def routes(step, arrays):
    """The result inline, fitted and lazy."""
    frame = pl.DataFrame({"x": arrays})
    fitted = step.fit(frame)
    for result in (frame.select(step), fitted.transform(frame), fitted.transform(frame.lazy())):
        yield result.lazy().collect()["x"].to_numpy()


@pytest.mark.parametrize(
    ("shape", "kernel"),
    [((9,), (1,)), ((30,), (13,)), ((5, 7), (2, 3)), ((5, 7), (5, 7)), ((12, 3), (11, 1))],
)
def test_convolve_equals_scipy(shape, kernel):
    arrays, kernel = RANDOM.normal(size=(6, *shape)), RANDOM.normal(size=kernel)
    expected = [signal.convolve(array, kernel, mode="valid") for array in arrays]
    for result in routes(fe.convolve("x", kernel), arrays):
        assert_allclose(result, expected, atol=1e-13)


@pytest.mark.parametrize("how", ["max", "mean"])
@pytest.mark.parametrize(
    ("shape", "size"),
    [((7,), 2), ((7,), 7), ((5, 7), 2), ((6, 7), (2, 3)), ((3, 4), 1), ((3, 3), 3)],
)
def test_pool_equals_scipy_on_each_whole_window(shape, size, how):
    arrays, window = RANDOM.normal(size=(6, *shape)), np.broadcast_to(size, len(shape))
    sliding = ndimage.maximum_filter if how == "max" else ndimage.uniform_filter
    centres = [slice(w // 2, n // w * w, w) for n, w in zip(shape, window, strict=True)]
    expected = [sliding(array, tuple(window))[*centres] for array in arrays]
    for result in routes(fe.pool("x", size, how), arrays):
        assert_allclose(result, expected, atol=1e-13)


@pytest.mark.parametrize("shape", [(1,), (5,), (2, 3), (2, 3, 2)])
def test_flatten_is_row_major_and_keeps_the_type(shape):
    arrays = RANDOM.integers(0, 255, (4, *shape), np.uint8)
    frame = pl.DataFrame({"x": arrays})
    for result in (frame.select(fe.flatten("x")), fe.flatten("x").fit(frame).transform(frame)):
        assert result.columns == [f"x_{i}" for i in range(arrays[0].size)]
        assert_array_equal(result.to_numpy(), arrays.reshape(4, -1), strict=True)
    assert fe.flatten("x", keep=True).fit(frame).columns[0] == "x"


@pytest.mark.parametrize("step", [fe.convolve("x", [[1, 1], [1, 1]]), fe.pool("x", how="mean")])
def test_bytes_do_not_wrap_and_float32_stays(step):
    images = np.full((2, 2, 2), 255)
    expected = 1020 if step.call.name == "convolve" else 255
    for given, kept in ((np.uint8, np.float64), (np.float32, np.float32)):
        for result in routes(step, images.astype(given)):
            assert_array_equal(result, np.full((2, 1, 1), expected, kept), strict=True)


@pytest.mark.parametrize("gap", [None, np.nan])
@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (fe.convolve("x", [[0, 1]]), [np.nan, 1, 2, 4, 5, 6]),
        (fe.pool("x"), [np.nan, 7]),
        (fe.pool("x", how="mean"), [np.nan, 4.5]),
    ],
)
def test_missing_cells_rows_and_images_give_missing(gap, step, expected):
    images = [[[gap, 1.0, 2.0, 3.0], [4.0, 5.0, 6.0, 7.0]], None, [None, None]]
    frame = pl.DataFrame({"x": images}, {"x": pl.Array(pl.Float64, (2, 4))})
    assert step.fit(frame).transform(frame)["x"].is_null().to_list() == [False, True, False]
    cells = fe.flatten(step).fit(frame).to_numpy(frame)
    assert_array_equal(cells[0], expected)
    assert np.isnan(cells[1:]).all()


def test_lists_from_json_and_pandas_take_the_fitted_shape():
    images = RANDOM.integers(0, 9, (3, 2, 4))
    frame = pl.DataFrame({"x": images.astype(float)})
    fitted = fe.flatten(fe.pool("x")).fit(frame)
    expected = fitted.to_numpy(frame)
    assert_array_equal(fitted.to_numpy([{"x": image} for image in images.tolist()]), expected)
    assert_array_equal(fitted.to_numpy(pd.DataFrame({"x": list(images)})), expected)
    assert_array_equal(fitted.to_numpy({"x": images[0].tolist()}), expected[:1])
    assert_array_equal(fitted.to_numpy({"x": images}), expected)
    for wrong, length in (([[1, 2, 3]] * 2, 3), ([[1, 2, 3, 4]], 1)):
        with pytest.raises(fe.FeatureError, match=f"'x' was fitted as arrays.*got {length}"):
            fitted.transform([{"x": wrong}])


def test_a_long_frame_keeps_its_order():
    images = RANDOM.random((17_000, 8, 8))
    frame = pl.DataFrame({"x": images})
    expected = images.reshape(-1, 4, 2, 4, 2).max((2, 4)).reshape(-1, 16)
    assert_array_equal(fe.flatten(fe.pool("x")).fit(frame).to_numpy(frame), expected)


def test_the_advice_for_lists_works():
    frame = pl.DataFrame({"x": [[[1, 2], [3, 4]]]})
    with pytest.raises(fe.FeatureError, match=r"pool, column 'x'.*pl.Array\(pl.Float64, shape\)"):
        fe.pool("x").fit(frame)
    step = fe.pool(pl.col("x").cast(pl.Array(pl.Float64, (2, 2))))
    assert frame.select(step).row(0) == ([[4.0]],)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fe.convolve("x", []), "`kernel`"),
        (lambda: fe.convolve("x", [[1, 2], [3]]), "`kernel`"),
        (lambda: fe.convolve("x", [[1, np.nan]]), "`kernel`"),
        (lambda: fe.convolve("x", [1, 2]), "'x'.*as many axes"),
        (lambda: fe.convolve("x", np.ones((3, 1))), r"'x'.*\(2, 4\).*\(3, 1\)"),
        (lambda: fe.pool("x", 0), "`size`"),
        (lambda: fe.pool("x", 3), "'x'.*no larger"),
        (lambda: fe.pool("x", how="min"), "`how`"),
        (lambda: fe.pool("deep"), "'deep'.*one or two axes"),
        (lambda: fe.flatten("huge"), "'huge'.*`pool` first"),
    ],
)
def test_refusals_name_the_cause(make, message):
    shapes = {"x": (2, 4), "deep": (2, 2, 2), "huge": (200, 200)}
    frame = pl.DataFrame({name: np.zeros((1, *shape)) for name, shape in shapes.items()})
    with pytest.raises(fe.FeatureError, match=message):
        make().fit(frame)


def test_digits_reach_a_model_through_convolution_pooling_and_selection(tmp_path):
    digits = load_digits()
    frame = pl.DataFrame({"image": digits.images, "digit": digits.target})
    train, test = frame[::2], frame[1::2]
    kernels = {"down": [[1, 1], [-1, -1]], "across": [[1, -1], [1, -1]], "blur": [[1, 1], [1, 1]]}
    fe.Pipeline(
        *(fe.convolve("image", kernel).alias(name) for name, kernel in kernels.items()),
        fe.drop("image"),
        fe.flatten(fe.pool(list(kernels))),
        fe.keep_best(fe.anova_f, k=24),
    ).fit(train, target="digit").save(tmp_path / "digits.json")
    fitted = fe.load(tmp_path / "digits.json")

    by_hand = {}
    for name, kernel in kernels.items():
        maps = signal.convolve(digits.images[1::2], np.array([kernel]), "valid")[:, :6, :6]
        cells = maps.reshape(-1, 3, 2, 3, 2).max((2, 4)).reshape(-1, 9)
        by_hand |= {f"{name}_{i}": column for i, column in enumerate(cells.T)}
    features = fitted.to_numpy(test)
    assert len(fitted.columns) == 24
    assert_allclose(features.T, [by_hand[name] for name in fitted.columns], atol=1e-12)
    model = RidgeClassifier().fit(fitted.to_numpy(train), train["digit"])
    assert model.score(features, test["digit"]) > 0.85
