"""The terms that each kind of Polars node stands for, with Polars' own rules for types."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import polars as pl

from polars_fe._polars.reader import Tree
from polars_fe.export import calendar, terms, types
from polars_fe.export.patterns import portable
from polars_fe.export.terms import (
    FALSE,
    TRUE,
    Term,
    UntranslatableError,
    coalesce,
    constant,
    is_nan,
    is_null,
    term,
    when,
)
from polars_fe.export.types import fitting, kind_of, plain_values, tick_of

_ON_NESTED_TYPES = {
    "as_struct", "struct.field_by_name", "is_null", "is_not_null", "str.split", "str.split_n",
    "list.contains",
}  # fmt: skip


class Node(NamedTuple):
    """A tree, with the terms of its columns."""

    tree: Tree
    columns: Mapping[str, Term]
    # Whether the branches that hold it are taken. On other rows it must not fail.
    is_reached: Term = TRUE

    @property
    def args(self) -> list[Node]:
        return [self._replace(tree=arg) for arg in self.tree.args]

    @property
    def dtype(self) -> pl.DataType:
        return self.tree.dtype

    def term(self, dtype: pl.DataType | None = None) -> Term:
        """Its value, cast as Polars casts an operand."""
        dtype = self.dtype if dtype is None else dtype
        if self.tree.name == "literal":
            (value,) = self.values(dtype)
            return constant(value, kind_of(dtype))
        if self.tree.name == "column":
            return types.cast(self.columns[self.tree.detail], self.dtype, dtype)
        if self.tree.name not in _MEANINGS:
            raise self.untranslatable()
        if any(kind_of(each.dtype) is object for each in (self.tree, *self.tree.args)):
            self._check_types()
        return types.cast(_MEANINGS[self.tree.name](self), self.dtype, dtype)

    def _check_types(self) -> None:
        if self.tree.name in _ON_NESTED_TYPES:
            return
        columns = [] if self.tree.name == "cast" else self.tree.args
        for each in (self.tree, *columns):
            if kind_of(each.dtype) is object and each.name != "literal":
                raise self.untranslatable(f" on {each.dtype.base_type()}")

    def operands(self, dtype: pl.DataType | None = None) -> list[Term]:
        return [arg.term(dtype) for arg in self.args]

    def series(self) -> pl.Series:
        """The values of a literal, or of the one list that it holds."""
        if self.tree.name != "literal":
            raise UntranslatableError("an argument that differs from row to row")
        values: pl.Series = self.tree.detail
        return values[0] if isinstance(values.dtype, pl.List | pl.Array) else values

    def values(self, dtype: pl.DataType) -> list[Any]:
        values, dtype = self.series(), pl.String() if kind_of(dtype) is str else dtype
        return plain_values(values if values.dtype == dtype else values.cast(dtype, strict=False))

    def text(self) -> Any:
        return self.values(pl.String())[0]

    def checked(self, result: Term, bad: Term, message: str) -> Term:
        return terms.check(result, self.is_reached & bad, message)

    def untranslatable(self, how: str = "") -> UntranslatableError:
        return UntranslatableError(f"`{self.tree.name}`{how}")


Meaning = Callable[[Node], Term]


def _cast(node: Node) -> Term:
    (arg,) = node.args
    x = arg.term()
    if node.tree.detail == "Overflowing" and node.dtype.is_integer():
        if x.kind is not int:
            raise node.untranslatable(" with `wrap_numerical`")
        return fitting(x, node.dtype)
    result = types.cast(x, arg.dtype, node.dtype)
    cannot_fail = result is x or x.kind is bool or (x.kind is not str and result.kind is not int)
    if node.tree.detail != "Strict" or cannot_fail:
        return result
    message = f"a value can't be cast from {arg.dtype.base_type()} to {node.dtype.base_type()}"
    return node.checked(result, is_null(result) & ~is_null(x), message)


def _when(node: Node) -> Term:
    condition, then, otherwise = node.args
    test = condition.term(pl.Boolean())
    return when(
        test,
        then._replace(is_reached=node.is_reached & test).term(node.dtype),
        otherwise._replace(is_reached=node.is_reached & ~coalesce(test, FALSE)).term(node.dtype),
    )


def _of_operands(function: Callable[..., Term]) -> Meaning:
    """For a function whose operands all take the type of its result."""
    return lambda node: function(*node.operands(node.dtype))


def _numeric(function: Callable[..., Term]) -> Meaning:
    def meaning(node: Node) -> Term:
        if not node.dtype.is_numeric() or any(arg.dtype.is_temporal() for arg in node.args):
            raise node.untranslatable(f" on {node.args[0].dtype.base_type()}")
        return fitting(function(*node.operands(node.dtype)), node.dtype)

    return meaning


def _sum_or_difference(function: Callable[[Term, Term], Term]) -> Meaning:
    def meaning(node: Node) -> Term:
        if node.dtype == pl.String:
            return term("join", str, *node.operands(node.dtype))
        if not all(arg.dtype.is_temporal() for arg in node.args):
            return _numeric(function)(node)
        dtypes = [arg.dtype for arg in node.args] if node.dtype == pl.Date else [node.dtype]
        tick = min(map(tick_of, dtypes))
        if any(tick_of(arg.dtype) < tick for arg in node.args):
            raise node.untranslatable(" on times of different units")
        a, b = (types.rescaled(arg.term(), tick_of(arg.dtype), tick) for arg in node.args)
        return types.rescaled(function(a, b), tick, tick_of(node.dtype))

    return meaning


def _by_whole(function: Callable[[Term, Term], Term], a: Term, b: Term) -> Term:
    is_usable = ~b.equals(0)
    return (
        function(a, b) if is_usable is TRUE else when(is_usable, function(a, when(is_usable, b, 1)))
    )


def _floor_divide(a: Term, b: Term) -> Term:
    return _by_whole(operator.floordiv, a, b) if a.kind is int else _floor(a / b)


def _modulus(a: Term, b: Term) -> Term:
    return _by_whole(operator.mod, a, b) if a.kind is int else a - b * _floor(a / b)


def _floor(x: Term) -> Term:
    return x if x.kind is int else x.then("floor")


def _power(base: Term, exponent: Term) -> Term:
    fixed: Any = exponent.detail if exponent.is_constant else None
    if fixed in range(1, 10 if base.kind is float else 64):
        return reduce(operator.mul, [base] * int(fixed))
    if base.kind is int:
        raise UntranslatableError("this power of integers")
    return base.then("sqrt") if fixed == 0.5 else base.then("power", exponent)


def _log(x: Term, base: Term) -> Term:
    if not base.is_constant or not (base.detail or 0) > 0:
        return x.then("ln") / base.then("ln")
    return x.then("ln") if base.detail == math.e else x.then("ln") / math.log(base.detail)


def _round(node: Node) -> Term:
    (x,), options = node.operands(node.dtype), node.tree.detail
    if x.kind is int:
        return x
    scale = 10.0 ** options["decimals"]
    scaled = x * scale
    if options["mode"] == "HalfToEven":
        whole = scaled.then("nearest")
    elif options["mode"] == "HalfAwayFromZero":
        down = _floor(abs(scaled))
        whole = when(abs(scaled) - down >= 0.5, down + 1, down) * _sign(scaled)
    else:
        raise node.untranslatable(" in this mode")
    return fitting(when(terms.is_finite(scaled), whole / scale, x), node.dtype)


def _sign(x: Term) -> Term:
    return when(
        x < 0, terms.like(x, -1), when(is_nan(x) | x.equals(0), x, when(x > 0, terms.like(x, 1)))
    )


def _clip(node: Node) -> Term:
    x, *bounds = node.operands(node.dtype)
    low = bounds.pop(0) if node.tree.detail["has_min"] else constant(None, x.kind)
    return clip(x, low, bounds[0] if bounds else constant(None, x.kind))


def clip(x: Term, low: Term, high: Term) -> Term:
    """A bound that is null or NaN is none."""
    if x.kind is float and low.is_constant and high.is_constant:
        ends = [
            far if end.nullable or math.isnan(end.detail) else end.detail
            for end, far in ((low, -math.inf), (high, math.inf))
        ]
        if ends[0] <= ends[1]:
            return x.then("clip", *map(constant, ends))
    if x.kind is int:
        return when(x < low, low, when(x > high, high, x))
    return when((x < low) & ~is_nan(low), low, when((x > high) & ~is_nan(x), high, x))


def _compared(node: Node, *, ordered: bool) -> list[Term]:
    """The operands in their common type. Integers are compared as they are."""
    dtypes = [arg.dtype for arg in node.args]
    if all(dtype.is_integer() for dtype in dtypes) or all(d == dtypes[0] for d in dtypes):
        operands = node.operands()
    elif all(kind_of(dtype) is str for dtype in dtypes):
        operands = node.operands(pl.String())
    else:
        columns = [arg.dtype for arg in node.args if arg.tree.name != "literal"]
        # A plain number takes the type of the floats beside it.
        is_plain = all(dtype.is_numeric() for dtype in dtypes) and columns[0].is_float()
        empty = [pl.DataFrame(schema={"x": dtype}) for dtype in (columns if is_plain else dtypes)]
        operands = node.operands(pl.concat(empty, how="vertical_relaxed").dtypes[0])
    if ordered and (enums := [dtype for dtype in dtypes if isinstance(dtype, pl.Enum)]):
        return [types.codes(x, enums[0]) for x in operands]
    return operands


def _comparison(function: Callable[..., Term], *, ordered: bool = True) -> Meaning:
    return lambda node: function(*_compared(node, ordered=ordered))


def _same(a: Term, b: Term) -> Term:
    return coalesce(a.equals(b), is_null(a) & is_null(b))


def _is_between(node: Node) -> Term:
    x, low, high = _compared(node, ordered=True)
    closed = node.tree.detail["closed"]
    above = low <= x if closed in ("Both", "Left") else low < x
    return above & (x <= high if closed in ("Both", "Right") else x < high)


def _logical(function: Callable[..., Term]) -> Meaning:
    def meaning(node: Node) -> Term:
        if node.dtype != pl.Boolean:
            raise node.untranslatable(" on the bits of integers")
        return function(*node.operands(node.dtype))

    return meaning


def _is_in(node: Node) -> Term:
    column, listed = node.args
    x, dtype = column.term(), column.dtype
    if dtype.is_float() or dtype.is_temporal():
        dtype = pl.Float64() if dtype.is_float() else dtype
        if dtype.is_temporal() and listed.series().dtype != dtype:
            raise node.untranslatable(" on times of different types")
    keys = listed.values(dtype)
    present = [key for key in keys if key is not None]
    found = ~is_null(terms.mapped(x, present, [True] * len(present), bool))
    for_null = (None in listed.series().to_list()) if node.tree.detail["nulls_equal"] else None
    return when(is_null(x), constant(for_null, bool), found)


def _replace(node: Node) -> Term:
    column, old, new, *default = node.args
    x, keys, values = column.term(), old.values(column.dtype), new.values(node.dtype)
    place = terms.mapped(x, keys, range(len(keys)), int)
    found = terms.gather(
        values * len(keys) if len(values) == 1 else values, kind_of(node.dtype), place
    )
    if node.tree.name == "replace_strict" and not default:
        message = "`replace_strict` has no replacement for a value"
        return node.checked(found, is_null(place) & ~is_null(x), message)
    other = (default[0] if default else column).term(node.dtype)
    return when(is_null(place), other, found) if None in values else coalesce(found, other)


def _total(node: Node) -> Term:
    parts = node.operands(node.dtype)
    if node.dtype == pl.String:
        raise node.untranslatable(" on text")
    if node.tree.detail["ignore_nulls"]:
        parts = [coalesce(part, 0) for part in parts]
    return reduce(lambda a, b: fitting(a + b, node.dtype), parts)


def _mean(node: Node) -> Term:
    count = reduce(operator.add, (terms.to_int(~is_null(x)) for x in node.operands()))
    return when(count > 0, fitting(_total(node) / terms.to_float(count), node.dtype))


def _extreme(beats: Callable[[Term, Term], Term]) -> Meaning:
    def better(a: Term, b: Term) -> Term:
        return when(is_null(a) | (~is_null(b) & is_nan(a)) | (beats(b, a) & ~is_nan(b)), b, a)

    def meaning(node: Node) -> Term:
        if isinstance(node.dtype, pl.Enum):
            raise node.untranslatable(" on an Enum")
        return reduce(better, node.operands(node.dtype))

    return meaning


def _struct(node: Node) -> Term:
    """No target has structs, so it lasts only until its fields are read."""
    return term("struct", object, *node.operands(), nullable=False)


def _field(node: Node) -> Term:
    (whole,) = node.args
    if (struct := whole.term()).op != "struct" or not isinstance(whole.dtype, pl.Struct):
        raise node.untranslatable(" on a column of structs")
    return struct.args[list(whole.dtype.to_schema()).index(node.tree.detail)]


def _to_physical(node: Node) -> Term:
    (arg,) = node.args
    if isinstance(arg.dtype, pl.Categorical):
        raise node.untranslatable(" on a Categorical")
    return types.codes(arg.term(), arg.dtype) if isinstance(arg.dtype, pl.Enum) else arg.term()


def _of_time(function: Callable[[Term, pl.DataType], Term]) -> Meaning:
    return lambda node: function(node.args[0].term(), node.args[0].dtype)


def _without_zone(node: Node) -> Term:
    if getattr(node.dtype, "time_zone", None) not in (None, "UTC"):
        raise node.untranslatable(" into a zone")
    return _of_time(calendar.local)(node)


def _timestamp(node: Node) -> Term:
    tick = {"Nanoseconds": 1, "Microseconds": 10**3, "Milliseconds": 10**6}[node.tree.detail]
    return types.rescaled(node.args[0].term(), tick_of(node.args[0].dtype), tick)


def _total_time(unit: int, node: Node) -> Term:
    x, tick = node.args[0].term(), tick_of(node.args[0].dtype)
    if node.tree.detail["fractional"]:
        return term("to_float", float, x) / (unit / tick)
    return types.toward_zero(x, unit // tick) if unit > tick else types.rescaled(x, tick, unit)


def _text(op: str, kind: type = str) -> Meaning:
    bounds = (0, 2**32 - 1) if kind is int else terms.INT64
    return lambda node: term(op, kind, *node.operands(pl.String()), bounds=bounds)


# What Polars strips by default: Unicode's white space.
WHITE_SPACE = (
    "\t\n\v\f\r \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)


def _strip(*ends: str) -> Meaning:
    def meaning(node: Node) -> Term:
        text, characters = node.args[0].term(pl.String()), node.args[1].text()
        characters = WHITE_SPACE if characters is None else characters
        if characters == " " and len(ends) == 2:
            return text.then("trim")
        for end in ends if characters else ():
            text = text.then(f"strip_{end}", constant(characters))
        return text

    return meaning


def _pattern(node: Node) -> tuple[str, bool]:
    """The pattern of a search, and whether it means only itself."""
    if not (pattern := node.args[1].text()):
        raise node.untranslatable(" with no pattern")
    return pattern, node.tree.detail["literal"] or pl.escape_regex(pattern) == pattern


def _contains(node: Node) -> Term:
    text, (pattern, is_plain) = node.args[0].term(pl.String()), _pattern(node)
    if is_plain:
        return term("contains", bool, text, constant(pattern))
    return term("search", bool, text, detail=portable(pattern))


def _replace_text(node: Node) -> Term:
    text, (old, is_plain), new = node.args[0].term(pl.String()), _pattern(node), node.args[2].text()
    if (count := node.tree.detail["n"]) not in (1, -1) or new is None:
        raise node.untranslatable(" with these arguments")
    if is_plain and count == -1 and "$" not in new:
        return text.then("replace", constant(old), constant(new))
    if is_plain and "$" in new:
        raise node.untranslatable(" with a `$` in place of plain text")
    pattern = portable(pl.escape_regex(old) if is_plain else old, new)
    return text.then("substitute_all" if count == -1 else "substitute_first", detail=pattern)


def _replace_many(node: Node) -> Term:
    """As in SQL, the characters that have no replacement come last, and are removed."""
    old, new = (arg.values(pl.String()) for arg in node.args[1:])
    new = new * len(old) if len(new) == 1 else new
    is_plain = all(len(t or "") == 1 for t in old) and None not in new and len(set(old)) == len(old)
    if node.tree.detail["ascii_case_insensitive"] or not is_plain:
        raise node.untranslatable(", other than of single characters,")
    text, pairs = node.args[0].term(pl.String()), list(zip(old, new, strict=True))
    if all(len(t) <= 1 for t in new):
        pairs.sort(key=lambda pair: not pair[1])
        return text.then("translate", *(constant("".join(x)) for x in zip(*pairs, strict=True)))
    for at, pair in enumerate(pairs):
        if not set(pair[1]).isdisjoint(old[at + 1 :]):
            raise node.untranslatable(", where a replacement holds a later pattern,")
        text = text.then("replace", *map(constant, pair))
    return text


def _slice(node: Node) -> Term:
    (start,), (length,) = (arg.values(pl.Int64()) for arg in node.args[1:])
    if start is None or start < 0:
        raise node.untranslatable(" from the end")
    length = min(2**30 if length is None else length, 2**30)
    return node.args[0].term(pl.String()).then("slice", constant(start), constant(length))


def _extract(node: Node) -> Term:
    pattern = node.args[1].text()
    # Engines differ on a group that takes no part in the match.
    if node.tree.detail != 1 or not pattern or re.search(r"\||\)[?*{]", pattern):
        raise node.untranslatable(" with these arguments")
    text = node.args[0].term(pl.String())
    return term("extract", str, text, detail=portable(pattern, "${1}"), nullable=True)


def _separated(node: Node) -> tuple[Term, Term]:
    """The text and the separator of a split."""
    if not (separator := node.args[1].text()):
        raise node.untranslatable(" with no separator")
    return node.args[0].term(pl.String()), constant(separator)


def _split_in_two(node: Node) -> Term:
    if node.tree.detail != 2:
        raise node.untranslatable(" into more than two parts")
    text, separator = _separated(node)
    rest = when(term("contains", bool, text, separator), text.then("after", separator))
    return term("struct", object, text.then("before", separator), rest, nullable=False)


def _split(node: Node) -> Term:
    """Like a struct, it lasts only until it is searched."""
    if node.tree.detail:
        raise node.untranslatable(" with `inclusive`")
    return term("split", object, *_separated(node))


def _has_item(node: Node) -> Term:
    lists, wanted = node.args
    inner = getattr(lists.dtype, "inner", pl.Null())
    if not types.is_plain_list(lists.dtype) or (item := wanted.term(inner)).nullable:
        raise node.untranslatable(f" on {lists.dtype}")
    if (items := lists.term()).op != "split":
        return term("has_item", bool, items, item)
    text, separator = items.args
    mark: str = separator.detail
    # A separator that can overlap itself, like "--", is found where the split doesn't cut.
    if not item.is_constant or any(mark.startswith(mark[at:]) for at in range(1, len(mark))):
        raise node.untranslatable(" after this split")
    if mark in item.detail:
        return terms.unless_null(FALSE, text)
    enclosed = separator.then("join", text).then("join", separator)
    return term("contains", bool, enclosed, constant(mark + item.detail + mark))


def _concatenated(node: Node) -> Term:
    delimiter = constant(node.tree.detail["delimiter"])

    def joined(a: Term, b: Term) -> Term:
        both = (a.then("join", delimiter) if delimiter.detail else a).then("join", b)
        return coalesce(both, coalesce(a, b)) if node.tree.detail["ignore_nulls"] else both

    whole = reduce(joined, node.operands(pl.String()))
    return coalesce(whole, "") if node.tree.detail["ignore_nulls"] else whole


def _functions(names: Sequence[str]) -> dict[str, Meaning]:
    return {name: _numeric(operator.methodcaller("then", name)) for name in names}


_SECONDS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
_UNITS = {name: size * 10**9 for name, size in _SECONDS.items()}
_UNITS |= {"milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}

_MEANINGS: dict[str, Meaning] = {
    "cast": _cast,
    "when": _when,
    "to_physical": _to_physical,
    "as_struct": _struct,
    "struct.field_by_name": _field,
    # Arithmetic
    "plus": _sum_or_difference(operator.add),
    "minus": _sum_or_difference(operator.sub),
    "multiply": _numeric(operator.mul),
    "true_divide": _numeric(operator.truediv),
    "floor_divide": _numeric(_floor_divide),
    "modulus": _numeric(_modulus),
    "negate": _numeric(lambda x: x * -1),
    "abs": _numeric(abs),
    "sign": _numeric(_sign),
    "floor": _numeric(_floor),
    "ceil": _numeric(lambda x: _floor(x * -1) * -1),
    "round": _round,
    "clip": _clip,
    "pow.generic": _numeric(_power),
    "pow.sqrt": _numeric(lambda x: x.then("sqrt")),
    "pow.cbrt": _numeric(lambda x: abs(x).then("power", constant(1 / 3)) * _sign(x)),
    "log": _numeric(_log),
    "degrees": _numeric(lambda x: x * (180 / math.pi)),
    "radians": _numeric(lambda x: x * (math.pi / 180)),
    **_functions(["exp", "log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh", "arc_tan"]),
    "sum_horizontal": _total,
    "mean_horizontal": _mean,
    "min_horizontal": _extreme(operator.lt),
    "max_horizontal": _extreme(operator.gt),
    # Tests
    "eq": _comparison(Term.equals, ordered=False),
    "not_eq": _comparison(lambda a, b: ~a.equals(b), ordered=False),
    "eq_validity": _comparison(_same, ordered=False),
    "not_eq_validity": _comparison(lambda a, b: ~_same(a, b), ordered=False),
    "lt": _comparison(operator.lt),
    "lt_eq": _comparison(operator.le),
    "gt": _comparison(operator.gt),
    "gt_eq": _comparison(operator.ge),
    "is_between": _is_between,
    "is_in": _is_in,
    "is_null": lambda node: is_null(*node.operands()),
    "is_not_null": lambda node: ~is_null(*node.operands()),
    "is_nan": lambda node: is_nan(*node.operands()),
    "is_not_nan": lambda node: ~is_nan(*node.operands()),
    "is_finite": lambda node: terms.is_finite(*node.operands()),
    "is_infinite": lambda node: abs(*node.operands(pl.Float64())).equals(math.inf),
    "not": _logical(operator.invert),
    "and": _logical(operator.and_),
    "or": _logical(operator.or_),
    "xor": _logical(lambda a, b: ~a.equals(b)),
    "all_horizontal": _logical(lambda *tests: reduce(operator.and_, tests)),
    "any_horizontal": _logical(lambda *tests: terms.any_of(tests)),
    # Other values in place of some
    "fill_null": _of_operands(coalesce),
    "coalesce": _of_operands(lambda *values: reduce(coalesce, values)),
    "replace": _replace,
    "replace_strict": _replace,
    # Times
    **{f"dt.{name}": _of_time(partial(calendar.part, name)) for name in calendar.PARTS},
    **{f"dt.total_{name}": partial(_total_time, unit) for name, unit in _UNITS.items()},
    "dt.convert_time_zone": _of_time(lambda x, _: x),
    "dt.replace_time_zone": _without_zone,
    "dt.time_stamp": _timestamp,
    # Text
    "str.strip_chars": _strip("start", "end"),
    "str.strip_chars_start": _strip("start"),
    "str.strip_chars_end": _strip("end"),
    "str.lowercase": _text("lowercase"),
    "str.uppercase": _text("uppercase"),
    "str.len_chars": _text("count_characters", int),
    "str.len_bytes": _text("count_bytes", int),
    "str.starts_with": _text("starts_with", bool),
    "str.ends_with": _text("ends_with", bool),
    "str.normalize": lambda node: _text(f"normalize_{node.tree.detail['form'].lower()}")(node),
    "str.contains": _contains,
    "str.replace": _replace_text,
    "str.replace_many": _replace_many,
    "str.slice": _slice,
    "str.extract": _extract,
    "str.split": _split,
    "str.split_n": _split_in_two,
    "list.contains": _has_item,
    "str.concat_horizontal": _concatenated,
}
