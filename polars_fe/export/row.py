"""Python that transforms one row.

It is built as a syntax tree from the templates below. Names and categories enter it only as
constants and tables, so no text of a saved file is ever parsed as code.
"""

from __future__ import annotations

import ast
import math
import re
import unicodedata
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_fe.export import cells
from polars_fe.export.patterns import Pattern
from polars_fe.export.program import Program
from polars_fe.export.terms import SEES_NULLS, Term, as_indicator, in_order, raw
from polars_fe.export.types import is_plain_list, kind_of
from polars_fe.graph import ColumnNode, sources_of
from polars_fe.model.state import State

Row: TypeAlias = Mapping[str, Any]
RowFunction: TypeAlias = Callable[[Row], dict[str, Any]]


def _never_raising(quick: Callable[..., float], careful: Callable[..., Any]) -> Any:
    def function(*numbers: float) -> float:
        try:
            return quick(*numbers)
        except (ValueError, ArithmeticError):
            with np.errstate(all="ignore"):
                return float(careful(*numbers))

    return function


def _in_ascii(quick: Callable[[str], str], method: str) -> Callable[[str], str]:
    """Python may know another version of Unicode than Polars does."""
    return lambda x: quick(x) if x.isascii() else getattr(pl.Series([x]).str, method)().item()


def _fail() -> None:
    raise cells.UnusualError


_MATHEMATICS = {
    **{name: name for name in ("sqrt", "exp", "log1p", "sin", "cos", "tan", "sinh", "cosh")},
    "tanh": "tanh",
    "ln": "log",
    "arc_tan": "atan",
}
_FUNCTIONS: dict[str, Any] = {
    **{op: _never_raising(getattr(math, f), getattr(np, f)) for op, f in _MATHEMATICS.items()},
    **{
        f"normalize_{form.lower()}": partial(unicodedata.normalize, form)
        for form in ("NFC", "NFKC", "NFD", "NFKD")
    },
    "lowercase": _in_ascii(str.lower, "to_lowercase"),
    "uppercase": _in_ascii(str.upper, "to_uppercase"),
    "to_float32": cells.narrowed,
    "read_float": cells.read_float,
    "read_int": cells.read_int,
}
_HELPERS = {
    "power": _never_raising(math.pow, np.power),
    "by_zero": _never_raising(float.__truediv__, np.divide),
    "bisect": bisect_right,
    "fail": _fail,
}

# The arguments are `a`, `b` and `c`, and `d` is what `_detail` makes of the term's own.
_TEMPLATES = {
    **{op: f"{op}(a)" for op in _FUNCTIONS},
    "add": "a + b",
    "subtract": "a - b",
    "multiply": "a * b",
    "divide": "a / b if b else by_zero(a, b)",
    "quotient": "a // b",
    "remainder": "a % b",
    "power": "power(a, b)",
    "abs": "abs(a)",
    "floor": "a // 1.0 if a - a == 0.0 else a",
    "clip": "b if a < b else c if a > c else a",
    "wrap": "a if d[0] <= a <= d[1] else (a - d[0]) % (d[1] - d[0] + 1) + d[0]",
    "to_int": "int(a)",
    "to_float": "float(a)",
    "to_text": "str(a)",
    "plainly_less": "a < b",
    "plainly_at_most": "a <= b",
    "plainly_equal": "a == b",
    "is_nan": "a != a",
    "is_null": "a is None",
    "not": "not a",
    "and": "False if b is False else a and b",
    "or": "True if a else b if a is False else b or None",
    "when": "b if a else c",
    "coalesce": "b if a is None else a",
    "fill_missing": "b if a is None or a != a else a",
    "check": "fail() if b else a",
    "map": "d(a)",
    "gather": "d[a]",
    "bucketize": "bisect(d, a)",
    "join": "a + b",
    "strip_start": "a.lstrip(b)",
    "strip_end": "a.rstrip(b)",
    "count_characters": "len(a)",
    "count_bytes": "len(a.encode())",
    "starts_with": "a.startswith(b)",
    "ends_with": "a.endswith(b)",
    "contains": "b in a",
    "replace": "a.replace(b, c)",
    "translate": "a.translate(d)",
    "search": "d(a) is not None",
    "substitute_first": "d(a, count=1)",
    "substitute_all": "d(a)",
    "before": "a.partition(b)[0]",
    "after": "a.partition(b)[2]",
    "extract": "(d(a) or (None, None))[1]",
    "has_item": "b in a",
    "slice": "a[b : b + c]",
}
_KNOWN = {*_TEMPLATES, "input", "constant"}
# Python compiles by recursion, so a longer chain of terms is cut by a variable.
_DEEPEST = 20


def _knows(each: Term) -> bool:
    if each.op == "input" and each.kind is object:
        return bool(each.detail.is_source) and is_plain_list(each.detail.dtype)
    return each.op in _KNOWN


def _detail(each: Term) -> Any:
    if each.op == "translate":
        old, new = (arg.detail for arg in each.args[1:])
        return str.maketrans(old[: len(new)], new, old[len(new) :])
    if isinstance(each.detail, Pattern):
        found = re.compile(each.detail.spelled(r"\Z"))
        return (
            partial(found.sub, each.detail.template("\\"))
            if "substitute" in each.op
            else found.search
        )
    if each.op == "map":
        return dict(zip(each.detail.keys, each.detail.values, strict=True)).get
    return each.detail.values if each.op in ("gather", "bucketize") else each.detail


def row_function(state: State, in_polars: Callable[[State], RowFunction]) -> RowFunction:
    """`in_polars` gives the slow way to the features of a state."""
    program = Program(state, _knows)
    # Columns that no step writes, and those that Polars computes, are handed on as they come.
    features = {
        name: raw(node)
        if node.is_source or node in program.gaps
        else program.rewritten(program.features[name])
        for name, node in state.features.items()
    }
    checks = list(map(program.rewritten, program.checks))
    writer = _Writer(state, features, checks)
    gaps = {node.key: node for node in writer.inputs if not node.is_source}
    if gaps:
        part = in_polars(replace(state, outputs=gaps, targets=[], passthrough=[]))
        writer.add("given = a(row)", a=writer.stored(part))
    # Even a column whose value makes no difference must be there, and be of its type.
    for node in set(program.sources) - set(writer.inputs) - set(sources_of(gaps.values())):
        writer.read(node, object)
    return writer.function(in_polars(state))


class _Writer:
    def __init__(self, state: State, features: dict[str, Term], checks: list[Term]) -> None:
        self._state, self._checks = state, checks
        self._globals: dict[str, Any] = {**_FUNCTIONS, **_HELPERS}
        self._body: list[ast.stmt] = []
        # What each feature is unless the code sets it. Most indicators then cost nothing.
        self._usual: dict[str, Any] = dict.fromkeys(features)
        self._indicators: defaultdict[Term, dict[Any, list[Any]]] = defaultdict(dict)
        self._computed: dict[str, Term] = {}
        for name, each in features.items():
            is_plain = not state.features[name].dtype.is_temporal()
            if is_plain and (found := as_indicator(each)):
                code, hot, value, self._usual[name] = found
                self._indicators[code].setdefault(hot, []).append((name, value))
            else:
                self._computed[name] = each
        roots = [*checks, *self._indicators, *self._computed.values()]
        self._terms = list(in_order(roots))
        self._uses = Counter([*roots, *(arg for each in self._terms for arg in each.args)])
        self.inputs = [each.detail for each in self._terms if each.op == "input"]
        self._code: dict[Term, ast.expr] = {}
        self._depths: Counter[Term] = Counter()

    def add(self, template: str, **parts: ast.expr) -> None:
        self._body += _filled(_parsed(template), parts)

    def stored(self, value: Any) -> ast.expr:
        name = f"stored{len(self._globals)}"
        self._globals[name] = value
        return _name(name)

    def read(self, node: ColumnNode, kind: type) -> ast.expr:
        variable = _name(f"v{len(self._body)}")
        if node.is_source:
            self.add("a = row[b]", a=variable, b=_constant(node.name))
        else:
            self.add("a = given[b]", a=variable, b=_constant(node.key))
        kind = kind_of(node.dtype) if kind is object else kind
        read = self.stored(cells.reader(node.dtype, kind))
        if node.dtype in (pl.Float64, pl.String, pl.Categorical, pl.Boolean):
            usual = self.stored(kind)
            self.add("if type(a) is not c and a is not None: a = b(a)", a=variable, b=read, c=usual)
        else:
            self.add("if a is not None: a = b(a)", a=variable, b=read)
        return variable

    def function(self, slowly: RowFunction) -> RowFunction:
        for each in self._terms:
            self._code[each] = self._expression(each)
            if self._uses[each] > 1 or each.op == "check" or self._depths[each] > _DEEPEST:
                self._variable(each)
        self.add("out = a()", a=self.stored(self._usual.copy))
        for code, cases in self._indicators.items():
            template = "for name, value in a(b, ()): out[name] = value"
            self.add(template, a=self.stored(cases.get), b=self._code[code])
        for name, each in self._computed.items():
            self.add("out[a] = b", a=_constant(name), b=self._output(name, each))
        clashes = {name for name in self._state.outputs if name not in self._state.sources}
        parts = {"slowly": self.stored(slowly), "clashes": self.stored(clashes)}
        (function,) = _filled(_parsed(_FUNCTION), parts)
        function.body[1].body[:0] = self._body
        exec(compile(ast.Module([function], []), "<transform_row>", "exec"), self._globals)
        made: RowFunction = self._globals["transform_row"]
        return made

    def _output(self, name: str, each: Term) -> ast.expr:
        node = self._state.features[name]
        if each is raw(node):
            source = _name("row" if node.is_source else "given")
            return _expression("a[b]", a=source, b=_constant(node.key))
        if not node.dtype.is_temporal():
            return self._code[each]
        write = self.stored(cells.time_writer(node.dtype))
        return _expression("None if a is None else b(a)", a=self._variable(each), b=write)

    def _expression(self, each: Term) -> ast.expr:
        if each.is_constant:
            return _constant(each.detail)
        if each.op == "input" and each.kind is object and not each.detail.is_source:
            return _constant(None)
        if each.op == "input":
            return self.read(each.detail, each.kind)
        template = _TEMPLATES[each.op]
        slots = dict(zip("abc", each.args, strict=False))
        if each.op not in SEES_NULLS and each.op != "map":
            tests = [f"{slot} is None" for slot, arg in slots.items() if arg.nullable]
            template = f"None if {' or '.join(tests)} else ({template})" if tests else template
        mentions = _mentions(template)
        parts = {
            slot: self._variable(arg) if mentions[slot] > 1 else self._code[arg]
            for slot, arg in slots.items()
        }
        if mentions["d"]:
            parts["d"] = self.stored(_detail(each))
        self._depths[each] = 1 + max(self._depths[arg] for arg in each.args)
        return _expression(template, **parts)

    def _variable(self, each: Term) -> ast.expr:
        if not isinstance(self._code[each], ast.Name | ast.Constant):
            variable = _name(f"v{len(self._body)}")
            self.add("a = b", a=variable, b=self._code[each])
            self._code[each], self._depths[each] = variable, 0
        return self._code[each]


_FUNCTION = """
def transform_row(row):
    if type(row) is not dict or not clashes.isdisjoint(row):
        return slowly(row)
    try:
        return out
    except (KeyError, ValueError, OverflowError):
        pass
    return slowly(row)
"""


_PLACE: dict[str, Any] = {"lineno": 1, "col_offset": 0}


def _name(name: str) -> ast.expr:
    return ast.Name(name, ast.Load(), **_PLACE)


def _constant(value: Any) -> ast.expr:
    return ast.Constant(value, **_PLACE)


def _expression(template: str, **parts: ast.expr) -> ast.expr:
    made: ast.expr = _filled(_parsed(template)[0].value, parts)  # type: ignore[attr-defined]
    return made


@cache
def _parsed(template: str) -> Sequence[ast.stmt]:
    return ast.parse(template).body


@cache
def _mentions(template: str) -> Counter[str]:
    nodes = ast.walk(_parsed(template)[0])
    return Counter(node.id for node in nodes if isinstance(node, ast.Name))


def _filled(node: Any, parts: Mapping[str, Any]) -> Any:
    """A copy of a template, with the parts in place of their names."""
    if type(node) is list:
        return [_filled(each, parts) for each in node]
    if type(node) is ast.Name and node.id in parts:
        part = parts[node.id]
        return ast.Name(part.id, node.ctx, **_PLACE) if type(node.ctx) is ast.Store else part
    if not isinstance(node, ast.expr | ast.stmt) or type(node) in (ast.Name, ast.Constant):
        return node
    return type(node)(*[_filled(getattr(node, name), parts) for name in node._fields], **_PLACE)
