"""Operations on floats, integers, Booleans and text, any of which may be null.

An operation gives null if an argument is null, unless it is in `SEES_NULLS`. Floats follow IEEE
754, except that comparisons take NaN for the greatest number, as in Polars. Times are integers.
Each constructor folds what it can, and tracks the bounds of integers, which spares most guards.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol, TypeAlias, TypeVar
from weakref import WeakValueDictionary

Bounds: TypeAlias = tuple[int, int]
INT64: Bounds = (-(2**63), 2**63 - 1)
SEES_NULLS = frozenset(
    {"is_null", "and", "or", "when", "coalesce", "fill_missing", "check", "struct"}
)


class UntranslatableError(Exception):
    """Its text names what a target lacks."""


@dataclass(frozen=True, eq=False)
class Table:
    """Learned values. Those of a `map` have distinct `keys`, none of which is null or NaN."""

    values: Sequence[Any]
    keys: Sequence[Any] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    """Made only by `term`, so that equal terms are one object."""

    op: str
    # `float`, `int`, `bool` or `str`; `object` for a column that nothing can be done with.
    kind: type
    args: tuple[Term, ...]
    detail: Any
    nullable: bool
    bounds: Bounds

    @property
    def is_constant(self) -> bool:
        return self.op == "constant"

    def __add__(self, other: Term | float) -> Term:
        return _arithmetic("add", operator.add, self, other)

    def __sub__(self, other: Term | float) -> Term:
        return _arithmetic("subtract", operator.sub, self, other)

    def __mul__(self, other: Term | float) -> Term:
        return _arithmetic("multiply", operator.mul, self, other)

    def __truediv__(self, other: Term | float) -> Term:
        return term("divide", float, self, like(self, other))

    def __floordiv__(self, other: Term | int) -> Term:
        """Of integers, by one that isn't zero."""
        by, most = like(self, other), max(map(abs, self.bounds))
        ends = [end // size for end in self.bounds for size in by.bounds if by.bounds[0] > 0]
        bounds = (min(ends), max(ends)) if ends else (-most, most)
        return self if by.bounds == (1, 1) else term("quotient", int, self, by, bounds=bounds)

    def __mod__(self, other: Term | int) -> Term:
        by = like(self, other)
        bounds = min(by.bounds[0] + 1, 0), max(by.bounds[1] - 1, 0)
        return term("remainder", int, self, by, bounds=bounds)

    def __lt__(self, other: Term | float) -> Term:
        return _comparison("less", self, like(self, other))

    def __le__(self, other: Term | float) -> Term:
        return _comparison("at_most", self, like(self, other))

    def __gt__(self, other: Term | float) -> Term:
        return like(self, other) < self

    def __ge__(self, other: Term | float) -> Term:
        return like(self, other) <= self

    def equals(self, other: Any) -> Term:
        return _comparison("equal", self, like(self, other))

    def __and__(self, other: Term) -> Term:
        return _logical("and", FALSE, self, other)

    def __or__(self, other: Term) -> Term:
        return _logical("or", TRUE, self, other)

    def __invert__(self) -> Term:
        if self.is_constant and not self.nullable:
            return constant(not self.detail)
        return self.args[0] if self.op == "not" else term("not", bool, self)

    def __abs__(self) -> Term:
        return term("abs", self.kind, self, bounds=(0, max(map(abs, self.bounds))))

    def then(self, function: str, *others: Term, detail: Hashable = None) -> Term:
        """A function that keeps the kind."""
        return term(function, self.kind, self, *others, detail=detail)


_terms: WeakValueDictionary[Hashable, Term] = WeakValueDictionary()


def term(
    op: str,
    kind: type,
    *args: Term,
    detail: Hashable = None,
    nullable: bool | None = None,
    bounds: Bounds = INT64,
) -> Term:
    may_be_null = [arg.op for arg in args if arg.nullable]
    if "constant" in may_be_null and op not in SEES_NULLS:
        return constant(None, kind)
    nullable = bool(may_be_null) if nullable is None else nullable
    # The two zeros are equal, and NaN isn't equal to itself.
    key = op, kind, args, repr(detail) if isinstance(detail, float) else detail, nullable, bounds
    return _terms.get(key) or _terms.setdefault(key, Term(op, kind, args, detail, nullable, bounds))


def constant(value: Any, kind: type | None = None) -> Term:
    kind = kind or type(value)
    value = None if value is None else kind(value)
    bounds = (value or 0, value or 0) if kind is int else INT64
    return term("constant", kind, detail=value, nullable=value is None, bounds=bounds)


TRUE, FALSE = constant(True), constant(False)


def raw(node: Hashable) -> Term:
    """A column that is handed on as it comes."""
    return term("input", object, detail=node, nullable=True)


def like(model: Term, value: Any) -> Term:
    return value if isinstance(value, Term) else constant(value, model.kind)


def changed(
    old: Term, args: Sequence[Term], *, nullable: bool | None = None, bounds: Bounds | None = None
) -> Term:
    """The same operation, on other arguments or with more known about its value."""
    nullable = old.nullable if nullable is None else nullable
    return term(
        old.op, old.kind, *args, detail=old.detail, nullable=nullable, bounds=bounds or old.bounds
    )


def _arithmetic(op: str, function: Callable[[Any, Any], Any], a: Term, other: Term | float) -> Term:
    b = like(a, other)
    if a.is_constant and b.is_constant and not (a.nullable or b.nullable):
        return constant(function(a.detail, b.detail))
    if a.kind is not int:
        return term(op, float, a, b)
    if b.is_constant and b.detail == (op == "multiply"):
        return a
    ends = [function(x, y) for x in a.bounds for y in b.bounds]
    return term(op, int, a, b, bounds=(min(ends), max(ends)))


def _comparison(op: str, a: Term, b: Term) -> Term:
    if a.kind is bool:
        a, b = to_int(a), to_int(b)
    # SQLite has no NaN to compare with.
    if any(x.is_constant and x.detail != x.detail for x in (a, b)):
        a, b = to_int(is_nan(a)), to_int(is_nan(b))
    if a.kind is int and (a.bounds[1] < b.bounds[0] or b.bounds[1] < a.bounds[0]):
        return unless_null(constant(op != "equal" and a.bounds[1] < b.bounds[0]), a, b)
    return term(op, bool, a, b)


def _logical(op: str, decisive: Term, a: Term, b: Term) -> Term:
    if decisive in (a, b):
        return decisive
    if a is b or a is ~decisive:
        return b
    return a if b is ~decisive else term(op, bool, a, b)


def any_of(tests: Iterable[Term]) -> Term:
    return reduce(operator.or_, tests, FALSE)


def is_null(x: Term) -> Term:
    if x.is_constant or not x.nullable:
        return constant(x.nullable)
    return term("is_null", bool, x, nullable=False)


def unless_null(value: Term, *needed: Term) -> Term:
    return when(~any_of(map(is_null, needed)), value)


def is_nan(x: Term) -> Term:
    if x.kind is float and not x.is_constant:
        return term("is_nan", bool, x)
    return unless_null(constant(x.detail != x.detail), x)


def is_finite(x: Term) -> Term:
    return abs(x) < math.inf if x.kind is float else unless_null(TRUE, x)


def when(test: Term, then: Term, otherwise: Any = None) -> Term:
    """A test that is null counts as false."""
    otherwise = like(then, otherwise)
    if test.is_constant or then is otherwise:
        return then if test.detail is True else otherwise
    # How Polars writes `fill_nan`.
    if test.op == "or" and test.args == (~is_nan(then), is_null(then)):
        return when(is_nan(then), otherwise, then)
    nullable = then.nullable or otherwise.nullable
    return term(
        "when", then.kind, test, then, otherwise, nullable=nullable, bounds=_either(then, otherwise)
    )


def coalesce(x: Term, fill: Any) -> Term:
    fill = like(x, fill)
    if x.is_constant or not x.nullable:
        return fill if x.nullable else x
    if x.op == "when" and x.args[:2] == (is_nan(x.args[2]), fill):
        return term("fill_missing", float, x.args[2], fill, nullable=fill.nullable)
    return term("coalesce", x.kind, x, fill, nullable=fill.nullable, bounds=_either(x, fill))


def _either(a: Term, b: Term) -> Bounds:
    return min(a.bounds[0], b.bounds[0]), max(a.bounds[1], b.bounds[1])


def within(x: Term, low: int, high: int) -> Term:
    """An integer, or null if it is out of bounds."""
    above = x >= low if x.bounds[0] < low else TRUE
    inside = above & (x <= high if x.bounds[1] > high else TRUE)
    if inside is TRUE:
        return x
    kept = when(inside, x)
    return changed(kept, kept.args, bounds=(max(low, x.bounds[0]), min(high, x.bounds[1])))


def to_int(x: Term) -> Term:
    """Of a Boolean, or of a float that is known to fit."""
    if x.kind is int or x.is_constant:
        return x if x.kind is int else constant(x.detail, int)
    return term("to_int", int, x, bounds=(0, 1) if x.kind is bool else INT64)


def to_float(x: Term) -> Term:
    if x.is_constant:
        return constant(x.detail, float)
    if x.op == "input" and x.detail.dtype.is_numeric():
        # As in `transform`, a column that was fitted as integers may then bring fractions.
        return term("input", float, detail=x.detail, nullable=True)
    return x if x.kind is float else term("to_float", float, to_int(x))


def check(result: Term, bad: Term, message: str) -> Term:
    """`result`, but the row fails if it is `bad`."""
    if bad.is_constant and not bad.detail:
        return result
    facts: dict[str, Any] = {"nullable": result.nullable, "bounds": result.bounds}
    return term("check", result.kind, result, bad, detail=message, **facts)


def mapped(x: Term, keys: Sequence[Any], values: Sequence[Any], kind: type) -> Term:
    """The value beside the key that equals `x`, or null. A null key finds nulls."""
    pairs = dict(zip(keys, values, strict=True))
    for_null = constant(pairs.pop(None, None), kind)
    for_nan = [pairs.pop(key) for key in list(pairs) if key != key]
    pairs = {key: value for key, value in pairs.items() if value is not None}
    found = constant(None, kind)
    if pairs:
        table = Table(list(pairs.values()), list(map(int, pairs) if x.kind is bool else pairs))
        key = to_int(x) if x.kind is bool else x
        found = term("map", kind, key, detail=table, nullable=True, bounds=_of(table, kind))
    if for_nan:
        found = when(is_nan(x), constant(for_nan[0], kind), found)
    return found if for_null.nullable else when(is_null(x), for_null, found)


def gather(values: Sequence[Any], kind: type, index: Term) -> Term:
    """`values[index]`, or null beyond the end."""
    if index.op == "map":
        found = [values[at] if 0 <= at < len(values) else None for at in index.detail.values]
        return mapped(index.args[0], index.detail.keys, found, kind)
    if all(value is None for value in values):
        return constant(None, kind)
    index, table = within(index, 0, len(values) - 1), Table(values)
    if index.is_constant and not index.nullable:
        return constant(values[index.detail], kind)
    nullable = index.nullable or None in values
    return term("gather", kind, index, detail=table, nullable=nullable, bounds=_of(table, kind))


def bucketize(x: Term, edges: Sequence[float], *, right_closed: bool = False) -> Term:
    """How many rising edges lie at or below `x`; null for NaN."""
    if right_closed:
        step = (lambda edge: edge + 1) if x.kind is int else lambda e: math.nextafter(e, math.inf)
        edges = [step(edge) for edge in edges if edge < math.inf]
    x = when(~is_nan(x), x) if x.kind is float else x
    if not edges:
        return unless_null(constant(0), x)
    return term("bucketize", int, x, detail=Table(edges), bounds=(0, len(edges)))


def as_indicator(each: Term) -> tuple[Term, Any, Any, Any] | None:
    """For a term that has one value where a code is `hot`, and else another: those four."""
    if each.op != "when" or not all(branch.is_constant for branch in each.args[1:]):
        return None
    test, then, otherwise = each.args
    test = test.args[0] if test.op == "coalesce" and test.args[1] is FALSE else test
    if test.op != "plainly_equal" or not test.args[1].is_constant:
        return None
    return test.args[0], test.args[1].detail, then.detail, otherwise.detail


def _of(table: Table, kind: type) -> Bounds:
    numbers = [value for value in table.values if value is not None] if kind is int else INT64
    return min(numbers), max(numbers)


class _HasArgs(Protocol):
    @property
    def args(self) -> Sequence[Any]: ...


N = TypeVar("N", bound=_HasArgs)


def in_order(roots: Iterable[N], done: Container[N] = ()) -> Iterator[N]:
    """Each term that the roots need, after its arguments; but none that is `done`."""
    seen: set[N] = set()
    waiting = [(root, False) for root in roots][::-1]
    while waiting:
        each, is_ready = waiting.pop()
        if is_ready:
            yield each
        elif each not in seen and each not in done:
            seen.add(each)
            waiting.append((each, True))
            waiting += [(arg, False) for arg in each.args[::-1]]
