import numpy as np
import polars as pl
import pytest

import polars_fe as fe
from tests.numeric import INF, NAN, applied, undone

X = np.array([-INF, -3, -1, -1e-20, 0, 1e-300, 1e-9, 0.3, 1, 7, 1e18, 1e300, INF, NAN])
FUNCTIONS = [
    (fe.log("x"), np.log),
    (fe.log("x", base=10), np.log10),
    (fe.log1p("x"), np.log1p),
    (fe.sqrt("x"), np.sqrt),
    (fe.square("x"), np.square),
    (fe.power("x", 3), lambda x: x**3),
    (fe.power("x", -1.5), lambda x: x**-1.5),
    (fe.reciprocal("x"), np.reciprocal),
]


@pytest.mark.parametrize(("step", "reference"), FUNCTIONS)
def test_functions_match_numpy(step, reference):
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(applied(step, X), reference(X), rtol=1e-15)


@pytest.mark.parametrize(("step", "reference"), FUNCTIONS)
def test_types(step, reference):
    result = applied(step, pl.Series([127, None], dtype=pl.Int8))
    assert result.to_list() == [pytest.approx(reference(127.0)), None]
    assert applied(step, pl.Series([2.0], dtype=pl.Float32)).dtype == pl.Float32


@pytest.mark.parametrize("step", [step for step, _ in FUNCTIONS])
def test_inverses(step):
    x = [1e-20, 0.3, 1, 7e9, NAN]
    np.testing.assert_allclose(undone(step, x), x, rtol=1e-13)


def test_odd_powers_keep_their_sign_when_undone():
    np.testing.assert_allclose(undone(fe.power("x", -3), [-2, 5]), [-2, 5], rtol=1e-14)


def test_the_power_zero_keeps_missing_values():
    assert applied(fe.power("x", 0), [2.0, NAN, None]).to_list() == [1, None, None]


@pytest.mark.parametrize(
    "call", [lambda: fe.log("x", base=1), lambda: fe.log("x", base=0), lambda: fe.power("x", NAN)]
)
def test_bad_arguments_raise_at_the_call(call):
    with pytest.raises(fe.FeatureError, match="must"):
        call()
