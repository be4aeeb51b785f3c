"""Power transforms: Box-Cox and Yeo-Johnson.

Both are `(exp(power * log) - 1) / power`, of `log x` or of `log1p|x|`. Standardizing cancels any
shift of those logarithms, so a standardized transform subtracts their `_centre` first: the result
is the same, and a large λ neither overflows nor rounds all values to one. Its `_mean` and `_std`
are those of this centred curve.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.data import Data
from polars_fe.core.learned import Learned, Params
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Rule
from polars_fe.core.transform import transform
from polars_fe.numerics import Array
from polars_fe.numerics.power import nonzero, with_overall
from polars_fe.stats.base import Learning
from polars_fe.stats.power import power_curves

# Where power times spread exceeds this, `exp(t) - 1` is good to 1e-11 standard deviations.
_PLAIN_EXP = 1e-5


@transform
def box_cox(
    columns: Columns, lmbda: float | None = None, *, standardize: bool | None = None
) -> Rule:
    """(x^λ - 1) / λ, which brings a positive, skewed column closer to normal.

    Without `lmbda`, λ is the maximum-likelihood estimate and the output is standardized; with
    it, the output is the plain formula. `standardize` overrides either. If anything is learned,
    values of zero or less raise, in new data too: `yeo_johnson` takes those.

    >>> pl.DataFrame({"x": [1, 10, 100]}).select(fe.box_cox("x").round(3), y=fe.box_cox("x", 0.5))
    shape: (3, 2)
    ┌────────┬──────────┐
    │ x      ┆ y        │
    │ ---    ┆ ---      │
    │ f64    ┆ f64      │
    ╞════════╪══════════╡
    │ -1.225 ┆ 0.0      │
    │ 0.0    ┆ 4.324555 │
    │ 1.225  ┆ 18.0     │
    └────────┴──────────┘
    """

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        if lmbda is None or standardize:
            message = (
                f"box_cox, column {p.name!r}: Box-Cox needs values above zero; "
                "use `yeo_johnson` for this column"
            )
            x = p.check(x, bad=x <= 0, shown=x, message=message)
        if lmbda == 0:
            return _scaled(_centred(x.log(), p), p)
        power = nonzero(_learned(p, "lambda"))
        raised = _expm1(_centred(x.log(), p) * p.of(power), p, power)
        return _scaled(raised * p.of(1 / power), p)

    def invert(y: pl.Expr, p: Params) -> pl.Expr:
        logs = _unbent(_unscaled(y, p), p.of(nonzero(_learned(p, "lambda"))))
        return (logs + p.of(_learned(p, "_centre"))).exp()

    return Rule(apply, _learner(lmbda, standardize, signed=False), invert, monotone="rises")


@transform
def yeo_johnson(
    columns: Columns, lmbda: float | None = None, *, standardize: bool | None = None
) -> Rule:
    """The power transform for columns of any sign: Box-Cox of 1 + |x|, with 2 - λ below zero.

    Without `lmbda`, λ is the maximum-likelihood estimate and the output is standardized; with
    it, the output is the plain formula. `standardize` overrides either.

    >>> pl.DataFrame({"x": [-1, 0, 3, 50]}).select(fe.yeo_johnson("x").round(3))
    shape: (4, 1)
    ┌────────┐
    │ x      │
    │ ---    │
    │ f64    │
    ╞════════╡
    │ -1.295 │
    │ -0.432 │
    │ 0.296  │
    │ 1.431  │
    └────────┘
    """

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        sign, near, far, stretch, at_zero = _sides(p)
        size = p.compute_once(x.abs())
        logs = p.compute_once(exprs.log1p(size, p.compute_once(size + 1.0)))
        is_far = x < 0 if (sign > 0).all() else x * p.of(sign) < 0
        exponent = pl.when(is_far).then(logs * p.of(far)).otherwise(_centred(logs, p) * p.of(near))
        raised = p.compute_once(_expm1(exponent, p, near, far))
        far_curve = raised * p.of(-sign / far) * p.of(stretch) + p.of(sign * at_zero)
        return _scaled(pl.when(is_far).then(far_curve).otherwise(raised * p.of(sign / near)), p)

    def invert(y: pl.Expr, p: Params) -> pl.Expr:
        sign, near, far, stretch, at_zero = map(p.of, _sides(p))
        curve = _unscaled(y, p) * sign
        near_size = exprs.expm1(_unbent(curve, near) + p.of(_learned(p, "_centre")))
        far_size = exprs.expm1(_unbent((at_zero - curve) / stretch, far))
        return pl.when(curve < at_zero).then(-far_size).otherwise(near_size) * sign

    return Rule(apply, _learner(lmbda, standardize, signed=True), invert, monotone="rises")


def _learner(
    lmbda: float | None, standardize: bool | None, *, signed: bool
) -> Callable[[Data], Learning[Learned]]:
    if lmbda is not None:
        checks.number("lmbda", lmbda)
    checks.one_of("standardize", standardize, (None, True, False))
    scaled = lmbda is None if standardize is None else standardize

    def learn(data: Data) -> Learning[Learned]:
        if lmbda is not None and not scaled:
            return Learned(**{"lambda": np.array([float(lmbda)])})
        parts = yield from data.each_and_all(partial(power_curves, data.x, signed, lmbda, scaled))
        curves = with_overall(parts, lmbda)
        hidden = {f"_{name}": values for name, values in curves._asdict().items()}
        return Learned(**{"lambda": hidden.pop("_lmbda")}, **(hidden if scaled else {}))

    return learn


def _learned(p: Params, name: str, default: float = 0.0) -> Array:
    """A scalar; those that only standardizing learns have a default."""
    if name in p.scalars:
        return np.asarray(p.scalars[name])
    return np.full(len(p.scalars["lambda"]), default)


def _sides(p: Params) -> tuple[Array, Array, Array, Array, Array]:
    """The sign on whose side the centre lies, and the powers on that side and on the far one.

    Then what centring does to the far side: the factor, and the curve's value at zero.
    """
    sign, lmbda = _learned(p, "_sign", 1.0), _learned(p, "lambda")
    near, far = nonzero(np.where(sign > 0, [lmbda, 2 - lmbda], [2 - lmbda, lmbda]))
    shift = np.clip(-near * _learned(p, "_centre"), -700, 700)
    with np.errstate(over="ignore"):
        return sign, near, far, np.exp(shift), np.expm1(shift) / near


def _centred(logs: pl.Expr, p: Params) -> pl.Expr:
    if not _learned(p, "_centre").any():
        return logs
    gaps = logs - p["_centre"]
    if not _learned(p, "_snap").any():
        return gaps
    gaps = p.compute_once(gaps)
    return pl.when(gaps.abs() <= p["_snap"]).then(0.0).otherwise(gaps)


def _expm1(exponent: pl.Expr, p: Params, *powers: Array) -> pl.Expr:
    if all((np.abs(power) * _learned(p, "_std") > _PLAIN_EXP).all() for power in powers):
        return exponent.exp() - 1.0
    return exprs.expm1(p.compute_once(exponent))


def _unbent(curve: pl.Expr, power: pl.Expr) -> pl.Expr:
    """The logarithm that gives a point of the curve; NaN beyond the curve's asymptote."""
    return (curve * power).log1p() / power


def _scaled(curve: pl.Expr, p: Params) -> pl.Expr:
    return p.divide(curve - p["_mean"], _learned(p, "_std")) if "_std" in p.scalars else curve


def _unscaled(y: pl.Expr, p: Params) -> pl.Expr:
    return y * p["_std"] + p["_mean"] if "_std" in p.scalars else y
