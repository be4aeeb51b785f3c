"""Logarithms and exponentials to the last digit, where that digit decides a bin.

Edges are values of the training data, so many rows lie exactly on one. The C library that Polars
calls nearly always gives the float nearest to the true value; ONNX Runtime and Java often give its
neighbour. These versions carry more digits in a second float, at the cost of some 60 operations.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import Context, Decimal, localcontext
from functools import cache

from polars_fe.export import terms
from polars_fe.export.terms import Term, constant, in_order, when

_STEPS = 256
# Between the square roots of a half and of two, in steps.
_FIRST, _LAST = 181, 363


def sharpened(features: Mapping[str, Term]) -> dict[str, Term]:
    every = list(in_order(features.values()))
    decisive = set(in_order(each for each in every if each.op in ("bucketize", "map")))
    done: dict[Term, Term] = {}
    for old in every:
        args = tuple(done[arg] for arg in old.args)
        if old in decisive and old.op in ("ln", "exp"):
            done[old] = (_ln if old.op == "ln" else _exp)(*args)
        else:
            done[old] = old if args == old.args else terms.changed(old, args)
    return {name: done[each] for name, each in features.items()}


def _in_two(numbers: Iterable[Decimal], bits: int) -> tuple[list[float], list[float]]:
    """Each as a head with that many bits after the point, and the rest."""
    pairs = [(number, round(number * 2**bits) / 2**bits) for number in numbers]
    return [head for _, head in pairs], [float(number - Decimal(head)) for number, head in pairs]


@cache
def _tables() -> dict[str, tuple[list[float], list[float]]]:
    with localcontext(Context(prec=40)):
        ln2 = Decimal(2).ln()
        return {
            "ln2": _in_two([ln2], 32),
            "ln": _in_two(((Decimal(at) / _STEPS).ln() for at in range(_FIRST, _LAST + 1)), 32),
            "exp": _in_two(((ln2 * at / _STEPS).exp() for at in range(_STEPS)), 52),
        }


def _entry(table: str, index: Term) -> list[Term]:
    return [terms.gather(part, float, terms.to_int(index)) for part in _tables()[table]]


def _polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    total = constant(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _ln(given: Term) -> Term:
    """With `x = 2**twos * step * (1 + ratio)`, where the ratio is small."""
    (ln2,), (ln2_rest,) = _tables()["ln2"]
    is_plain = (given > 1e-300) & (given < 1e300)
    x = when(is_plain, given, 1.0)
    twos = (x.then("ln") / math.log(2)).then("nearest")
    near_one = x * constant(0.5).then("power", twos)
    steps = (near_one * _STEPS).then("nearest")
    step, (head, rest) = steps / _STEPS, _entry("ln", steps - _FIRST)
    ratio = (near_one - step) / step
    # Each half of the ratio has so few digits that its product with the step is exact.
    spread = ratio * (2**27 + 1)
    upper = spread - (spread - ratio)
    lost = (near_one - step - upper * step - (ratio - upper) * step) / step
    whole = twos * ln2 + head
    total = whole + ratio
    curve = ratio * ratio * _polynomial(ratio, [(-1) ** (n + 1) / n for n in range(2, 9)])
    small = (whole - total + ratio) + (twos * ln2_rest + rest + lost + curve)
    return when(is_plain, total + small, given.then("ln"))


def _exp(given: Term) -> Term:
    """With `x = (twos + step / 256) * ln(2) + left`, where little is left."""
    (ln2,), (ln2_rest,) = _tables()["ln2"]
    is_plain = abs(given) < 700
    x = when(is_plain, given, 0.0)
    steps = (x * (_STEPS / math.log(2))).then("nearest")
    left = x - steps * (ln2 / _STEPS) - steps * (ln2_rest / _STEPS)
    twos = (steps / _STEPS).then("floor")
    head, rest = _entry("exp", steps - twos * _STEPS)
    growth = left + left * left * _polynomial(left, [1 / math.factorial(n) for n in range(2, 7)])
    scaled = (head + (rest + head * growth)) * constant(2.0).then("power", twos)
    return when(is_plain, scaled, given.then("exp"))
