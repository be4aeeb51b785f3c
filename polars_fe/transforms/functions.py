"""Fixed functions of one number. Outside its domain each gives NaN or infinity, as in NumPy."""

from __future__ import annotations

import math
from functools import partial

import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.learned import Params
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Rule
from polars_fe.core.transform import transform

_function = partial(Rule, blocks=True)


@transform
def log(columns: Columns, *, base: float = math.e) -> Rule:
    """The logarithm. Zero gives minus infinity and negative numbers NaN: see `log1p`.

    >>> pl.DataFrame({"x": [1, 8]}).select(fe.log("x", base=2))
    shape: (2, 1)
    ┌─────┐
    │ x   │
    │ --- │
    │ f64 │
    ╞═════╡
    │ 0.0 │
    │ 3.0 │
    └─────┘
    """
    checks.positive("base", base)
    checks.require(base != 1, "base", "differ from 1", base)
    return _function(
        lambda x, _: x.log(float(base)),
        invert=lambda y, _: y.exp() if base == math.e else pl.lit(float(base)).pow(y),
        monotone="rises" if base > 1 else None,
    )


@transform
def log1p(columns: Columns) -> Rule:
    """log(1 + x), accurate near zero.

    >>> pl.DataFrame({"x": [0.0, 1e-20, 9.0]}).select(fe.log1p("x"))
    shape: (3, 1)
    ┌────────────┐
    │ x          │
    │ ---        │
    │ f64        │
    ╞════════════╡
    │ 0.0        │
    │ 1.0000e-20 │
    │ 2.302585   │
    └────────────┘
    """
    return _function(
        lambda x, p: exprs.log1p(x, p.compute_once(x + 1.0)),
        invert=lambda y, _: exprs.expm1(y),
        monotone="rises",
    )


@transform
def sqrt(columns: Columns) -> Rule:
    """The square root.

    >>> pl.DataFrame({"x": [4, 9]}).select(fe.sqrt("x"))
    shape: (2, 1)
    ┌─────┐
    │ x   │
    │ --- │
    │ f64 │
    ╞═════╡
    │ 2.0 │
    │ 3.0 │
    └─────┘
    """
    return _function(lambda x, _: x.sqrt(), invert=lambda y, _: y * y, monotone="rises")


@transform
def square(columns: Columns) -> Rule:
    """The square, in floats, so that integers don't wrap. Its inverse is the positive root.

    >>> pl.DataFrame({"x": [-3, 100]}, {"x": pl.Int8}).select(fe.square("x"))
    shape: (2, 1)
    ┌─────────┐
    │ x       │
    │ ---     │
    │ f64     │
    ╞═════════╡
    │ 9.0     │
    │ 10000.0 │
    └─────────┘
    """
    return _function(lambda x, _: x * x, invert=lambda y, _: y.sqrt())


@transform
def power(columns: Columns, exponent: float) -> Rule:
    """x to a fixed power. The inverse of an even power is the positive root.

    >>> pl.DataFrame({"x": [-2, 3]}).select(fe.power("x", 3))
    shape: (2, 1)
    ┌──────┐
    │ x    │
    │ ---  │
    │ f64  │
    ╞══════╡
    │ -8.0 │
    │ 27.0 │
    └──────┘
    """
    checks.number("exponent", exponent)

    def invert(y: pl.Expr, _: Params) -> pl.Expr:
        if exponent % 2 != 1:
            return y.pow(1 / exponent)
        return y.abs().pow(1 / exponent) * pl.when(y < 0).then(-1.0).otherwise(1.0)

    if exponent == 0:
        # NaN to the power of zero is 1, and a missing value must stay missing.
        return _function(lambda x, _: pl.when(x.is_not_nan()).then(1.0))
    return _function(lambda x, _: x.pow(float(exponent)), invert=invert)


@transform
def reciprocal(columns: Columns) -> Rule:
    """1 / x. Zero gives infinity.

    >>> pl.DataFrame({"x": [4, 0]}).select(fe.reciprocal("x"))
    shape: (2, 1)
    ┌──────┐
    │ x    │
    │ ---  │
    │ f64  │
    ╞══════╡
    │ 0.25 │
    │ inf  │
    └──────┘
    """
    return _function(lambda x, _: 1.0 / x, invert=lambda y, _: 1.0 / y)
