"""Operations that a target lacks, in terms of those that it has."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from itertools import combinations, zip_longest

from polars_fe.export import terms
from polars_fe.export.terms import (
    Term,
    UntranslatableError,
    constant,
    in_order,
    is_finite,
    is_nan,
    term,
    when,
)


class Rewriter:
    """For a target that `knows` some terms."""

    def __init__(self, knows: Callable[[Term], bool]) -> None:
        self._knows = knows
        self._done: dict[Term, Term] = {}

    def __call__(self, root: Term) -> Term:
        done = self._done
        for old in in_order([root], done):
            args = tuple(done[arg] for arg in old.args)
            new = old if args == old.args else terms.changed(old, args)
            if not self._knows(new):
                if new.op not in _REWRITES:
                    raise UntranslatableError(_described(new))
                new = self(_REWRITES[new.op](new, *new.args))
            done[old] = done[new] = new
        return done[root]


def _described(unknown: Term) -> str:
    if unknown.is_constant:
        return f"the value {unknown.detail!r}"
    if unknown.op == "input":
        return f"a column of type {unknown.detail.dtype.base_type()}"
    on_text = " on text" if any(arg.kind is str for arg in unknown.args) else ""
    return f"`{unknown.op.removeprefix('plainly_')}`{on_text}"


def fits_int64(each: Term) -> bool:
    """False for a term that makes an integer which no 64 bits can hold."""
    if each.kind is not int or each.op not in ("constant", "to_int", "map", "gather"):
        return True
    is_key = each.op == "map" and each.args[0].kind is int
    return all(
        terms.INT64[0] <= n <= terms.INT64[1]
        for n in (*each.bounds, *(each.detail.keys if is_key else ()))
    )


def _plainly(op: str, a: Term, b: Term) -> Term:
    """A comparison that NaN always fails."""
    return term(f"plainly_{op}", bool, a, b)


def _less(_: Term, a: Term, b: Term) -> Term:
    if a.kind is not float or _is_number(b):
        return _plainly("less", a, b)
    return ~_plainly("at_most", b, a) if _is_number(a) else ~_at_most(_, b, a)


def _at_most(_: Term, a: Term, b: Term) -> Term:
    if a.kind is not float or _is_number(b):
        return _plainly("at_most", a, b)
    if _is_number(a):
        return ~_plainly("less", b, a)
    return terms.unless_null(_plainly("at_most", a, b) | is_nan(b), a)


def _equal(_: Term, a: Term, b: Term) -> Term:
    if a.kind is not float or _is_number(a) or _is_number(b):
        return _plainly("equal", a, b)
    return terms.unless_null(_plainly("equal", a, b) | (is_nan(a) & is_nan(b)), a, b)


def _is_number(x: Term) -> bool:
    return x.is_constant and x.detail == x.detail


def _remainder(whole: Term, a: Term, b: Term) -> Term:
    rest = term("truncated_remainder", int, a, b, bounds=whole.bounds)
    if a.bounds[0] >= 0 and b.bounds[0] > 0:
        return rest
    rest = term("truncated_remainder", int, a, b)
    return when(when(b > 0, rest < 0, rest > 0), rest + b, rest)


def _quotient(whole: Term, a: Term, b: Term) -> Term:
    exact = a if a.bounds[0] >= 0 and b.bounds[0] > 0 else a - a % b
    return term("truncated_quotient", int, exact, b, bounds=whole.bounds)


def _wrap(whole: Term, x: Term) -> Term:
    """For targets whose integers have 64 bits."""
    low, high = whole.detail
    if high > terms.INT64[1]:
        raise UntranslatableError("arithmetic on integers beyond Int64")
    return x if (low, high) == terms.INT64 else (x - low) % (high - low + 1) + low


def _rounded(x: Term, shift: Term) -> Term:
    """To a multiple of `shift / 2**52`, with ties to even: a sum has no room for more digits."""
    size = (abs(x) + shift) - shift
    return when(x < 0, size * -1, when(x > 0, size, x))


def _to_float32(_: Term, x: Term) -> Term:
    size = abs(x)
    exponent = (size.then("ln") / math.log(2)).then("floor")
    exponent = when(size < 2.0**-126, constant(-126.0), exponent)
    rounded = _rounded(x, constant(2.0).then("power", exponent + 29))
    return when(size < 2.0**128 - 2.0**103, rounded, x * math.inf)


def _floor(_: Term, x: Term) -> Term:
    nearest = x.then("nearest")
    return when(nearest > x, nearest - 1, nearest)


def _log1p(_: Term, x: Term) -> Term:
    more = x + 1
    is_plain = (more > 0) & is_finite(more)
    return when(is_plain, more.then("ln") + (x - (more - 1)) / more, more.then("ln"))


def _cosh(_: Term, x: Term) -> Term:
    root = (abs(x) * 0.5).then("exp")
    return root * 0.5 * root + (abs(x) * -1).then("exp") * 0.5


def _dot(whole: Term, *parts: Term) -> Term:
    products: list[Term] = list(map(operator.mul, parts, whole.detail.values))
    while len(products) > 1:
        products = [
            reduce(operator.add, products[at : at + 8]) for at in range(0, len(products), 8)
        ]
    return products[0]


def _translate(_: Term, text: Term, old: Term, new: Term) -> Term:
    """By way of Unicode's noncharacters, which are there for such use."""
    spare = [chr(0xFDD0 + at) for at in range(len(old.detail))]
    if len(spare) > 32:
        raise UntranslatableError("`str.replace_many` with more than 32 characters")
    for pair in (
        *zip(old.detail, spare, strict=True),
        *zip_longest(spare, new.detail, fillvalue=""),
    ):
        text = text.then("replace", *map(constant, pair))
    return text


def _substitute_first(whole: Term, text: Term) -> Term:
    """A pattern that starts at the start of the text matches only once."""
    if not whole.detail.pieces[0].startswith("^"):
        raise UntranslatableError("`str.replace`, which stops at the first match")
    return text.then("substitute_all", detail=whole.detail)


def without_replacing(text: Term, keys: set[str]) -> Term:
    """For text that is only looked up among `keys`, a replacement can be looked up too.

    That needs `new` to be an escape of the character `old`, so that it can be undone.
    """
    if text.op in ("join", "coalesce", "when"):
        args = [without_replacing(x, keys) if x.kind is str else x for x in text.args]
        return terms.changed(text, args)
    if text.op != "replace":
        return text
    old, new = (arg.detail for arg in text.args[1:])
    if len(old) != 1 or not new.endswith(old):
        return text
    parts = {k[a:b] for k in keys if new in k for a, b in combinations(range(len(k) + 1), 2)}
    before = sorted({part.replace(new, old) for part in parts if new in part})
    inner = without_replacing(text.args[0], keys | set(before))
    known = terms.mapped(inner, before, [each.replace(old, new) for each in before], str)
    has_old = term("contains", bool, inner, text.args[1])
    # A noncharacter, which is part of no key.
    return when(has_old, terms.coalesce(known, "\uffff"), inner)


_REWRITES: dict[str, Callable[..., Term]] = {
    "less": _less,
    "at_most": _at_most,
    "equal": _equal,
    "remainder": _remainder,
    "quotient": _quotient,
    "wrap": _wrap,
    "to_float32": _to_float32,
    "nearest": lambda _, x: when(abs(x) < 2.0**52, _rounded(x, constant(2.0**52)), x),
    "floor": _floor,
    "log1p": _log1p,
    "tan": lambda _, x: x.then("sin") / x.then("cos"),
    "cosh": _cosh,
    "sinh": lambda _, x: x.then("tanh") * x.then("cosh"),
    "clip": lambda _, x, low, high: when(x < low, low, when((x > high) & ~is_nan(x), high, x)),
    "dot": _dot,
    "trim": lambda _, x: x.then("strip_start", constant(" ")).then("strip_end", constant(" ")),
    "translate": _translate,
    "substitute_first": _substitute_first,
}
