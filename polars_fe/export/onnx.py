"""An ONNX model that computes the features.

Tensors have no nulls, so each term is a value and a mask. Where the mask is true, a float is NaN
and a Boolean is false. That spares most masks from being computed at all.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from polars_fe.errors import QUERY_CHECK_MARK, FeatureError, import_extra
from polars_fe.export.program import Program
from polars_fe.export.rewrites import fits_int64
from polars_fe.export.tensors import ELEMENT_TYPES, Graph, Tensor, Tensors
from polars_fe.export.terms import INT64, Table, Term, as_indicator, in_order
from polars_fe.export.types import kind_of
from polars_fe.graph import ColumnNode
from polars_fe.model.state import State

OUTPUT = "features"
_OPSETS, _IR_VERSION = {"": 20, "ai.onnx.ml": 4}, 9

# Operations that are one operator, which passes NaN on.
_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "truncated_quotient": "Div",
    "remainder": "Mod",
    "abs": "Abs",
    "floor": "Floor",
    "sqrt": "Sqrt",
    "ln": "Log",
    "exp": "Exp",
    "sin": "Sin",
    "cos": "Cos",
    "tanh": "Tanh",
    "join": "StringConcat",
}
_TESTS = {"plainly_less": "Less", "plainly_at_most": "LessOrEqual", "plainly_equal": "Equal"}
_PATTERNS = {"starts_with": "(?s){}.*", "ends_with": "(?s).*{}", "contains": "(?s).*{}.*"}
_NUMBERS = {
    "read_float": "(?i)[-+]?(([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-9]+)?|inf|infinity|nan)",
    "read_int": "[-+]?[0-9]+",
}
# The table of an indicator for each code grows with the square of their number.
_MOST_CODES = 256
# What a tensor holds where it is null.
_BLANKS = {float: math.nan, int: 0, bool: False, str: ""}


def to_onnx(state: State, dtype: np.dtype[Any]) -> Any:
    onnx = import_extra("onnx", "onnx")
    program = Program(state, _knows, rough=True)
    program.refuse_gaps("ONNX")
    names = [node.name for node in program.sources]
    if not names:
        raise FeatureError("a model needs an input, but the features read no column")
    if taken := {OUTPUT, ""}.intersection(names):
        raise FeatureError(f"no input can be called {taken.pop()!r}; rename it before the fit")
    features = [
        program.rewritten(program.as_number(name, node)) for name, node in state.features.items()
    ]
    writer = _Writer(program.sources, features)
    prefix = "fe/"
    while any(name.startswith(prefix) for name in names):
        prefix += "/"
    blocks = [writer.block(code, list(run)) for code, run in groupby(features, _code_of)]
    graph, helper = Graph([x for block in blocks for x in block.tensors], prefix), onnx.helper
    element = helper.np_dtype_to_tensor_dtype(dtype)
    parts = [block.matrix(graph) for block in blocks]
    if dtype != np.float64:
        parts = [graph.add("Cast", part, to=element) for part in parts]
    graph.nodes.append(helper.make_node("Concat", parts, [OUTPUT], prefix + OUTPUT, axis=1))
    inputs = [
        helper.make_tensor_value_info(node.name, ELEMENT_TYPES[given.kind], ["n"])
        for node, given in writer.inputs.items()
    ]
    output = helper.make_tensor_value_info(OUTPUT, element, ["n", len(features)])
    return helper.make_model(
        helper.make_graph(graph.nodes, "polars_fe", inputs, [output], graph.initializers),
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="polars_fe",
    )


def _knows(each: Term) -> bool:
    if each.op in _TESTS:
        return each.args[0].kind is not str or each.op == "plainly_equal"
    if each.op in _PATTERNS:
        return each.args[1].is_constant
    if each.op == "input":
        return each.kind is not object
    is_known = each.op in _OPERATORS or each.op in _NUMBERS or hasattr(_Writer, f"_op_{each.op}")
    return is_known and fits_int64(each)


def _categories(roots: Sequence[Term]) -> set[ColumnNode]:
    """The columns that are looked up, perhaps after some of their values were replaced."""
    keys: set[Term] = set()
    for each in reversed(list(in_order(roots))):
        if each.op == "map" or (
            each in keys and each.op in ("when", "coalesce", "check", "to_text")
        ):
            keys.update(each.args)
    return {each.detail for each in keys if each.op == "input" and each.kind is int}


def _indicator(feature: Term) -> tuple[Term, Any, Any, Any] | None:
    return as_indicator(feature.args[0] if feature.op == "to_float" else feature)


def _code_of(feature: Term) -> Term | None:
    """The small number that the feature is an indicator of, if it is one."""
    if not (found := _indicator(feature)) or None in found[2:]:
        return None
    code = found[0]
    is_small = code.kind is int and code.bounds[0] >= 0 and code.bounds[1] <= _MOST_CODES
    return code if is_small and not code.nullable else None


class _Block(NamedTuple):
    """Features that lie side by side: a tensor for each, or one that picks a row of the `table`."""

    tensors: list[Tensor]
    table: list[list[Any]] | None = None

    def matrix(self, graph: Graph) -> str:
        rows = graph.rows(self.tensors)
        if self.table is None:
            return graph.add("Transpose", rows)
        codes = graph.add("Reshape", rows, graph.array([-1], int))
        return graph.add("Gather", graph.array(self.table, float), codes)


class _Masked(NamedTuple):
    value: Tensor
    is_null: Tensor


class _Writer:
    """Has a method `_op_...` for each operation that isn't in a table."""

    def __init__(self, sources: Sequence[ColumnNode], roots: Sequence[Term]) -> None:
        self._make = Tensors()
        self._true, self._false = self._constant(True), self._constant(False)
        categories = _categories(roots)
        self.inputs: dict[ColumnNode, Tensor] = {}
        for node in sources:
            is_whole = node.dtype.is_temporal() or node in categories
            kind = int if is_whole else str if kind_of(node.dtype) is str else float
            self.inputs[node] = self._make("input", kind, detail=node.name)
        self.values: dict[Term, _Masked] = {}
        for each in in_order(roots):
            value, is_null = self._translated(each, *(self.values[arg] for arg in each.args))
            self.values[each] = _Masked(value, is_null if each.nullable else self._false)

    def _translated(self, each: Term, *args: _Masked) -> tuple[Tensor, Tensor]:
        values, is_null = [arg.value for arg in args], self._false
        for arg in args:
            is_null = self._or(is_null, arg.is_null)
        if each.op in _OPERATORS:
            return self._make(_OPERATORS[each.op], each.kind, *values), is_null
        if each.op in _TESTS:
            test = self._make(_TESTS[each.op], bool, *values)
            return test if values[0].kind is float else self._blanked(test, is_null), is_null
        if each.op in _PATTERNS:
            text = re.sub(r"[!-/:-@[-`{-~]", r"\\\g<0>", each.args[1].detail)
            test = self._matches(values[0], _PATTERNS[each.op].format(text))
            return self._blanked(test, is_null), is_null
        if each.op in _NUMBERS:
            is_null = self._or(is_null, self._not(self._matches(values[0], _NUMBERS[each.op])))
            digits = self._where(is_null, self._constant("0"), values[0])
            return self._blanked(self._cast(digits, each.kind), is_null), is_null
        made = getattr(self, f"_op_{each.op}")(each, *args)
        return made if isinstance(made, tuple) else (self._blanked(made, is_null), is_null)

    # Tensors, folded where a constant decides

    def _constant(self, value: Any) -> Tensor:
        return self._make("constant", type(value), detail=value)

    def _not(self, a: Tensor) -> Tensor:
        if a.op == "constant":
            return self._constant(not a.detail)
        return a.args[0] if a.op == "Not" else self._make("Not", bool, a)

    def _logical(self, op: str, decisive: Tensor, a: Tensor, b: Tensor) -> Tensor:
        if decisive in (a, b) or a is self._not(b):
            return decisive
        if a is b or a.op == "constant":
            return b
        return a if b.op == "constant" else self._make(op, bool, a, b)

    def _and(self, a: Tensor, b: Tensor) -> Tensor:
        return self._logical("And", self._false, a, b)

    def _or(self, a: Tensor, b: Tensor) -> Tensor:
        return self._logical("Or", self._true, a, b)

    def _where(self, test: Tensor, a: Tensor, b: Tensor) -> Tensor:
        if test.op == "constant" or a is b:
            return a if test.detail else b
        if a.kind is bool:
            return self._or(self._and(test, a), self._and(self._not(test), b))
        if a.op == b.op == "constant" and (a.detail, b.detail) == (1, 0):
            return self._cast(test, a.kind)
        if test.op == "Not":
            test, a, b = test.args[0], b, a
        return self._make("Where", a.kind, test, a, b)

    def _cast(self, x: Tensor, kind: type) -> Tensor:
        x = x.args[0] if x.op == "Cast" and x.args[0].kind is bool and kind is float else x
        return (
            x
            if x.kind is kind
            else self._make("Cast", kind, x, detail=(("to", ELEMENT_TYPES[kind]),))
        )

    def _equal(self, x: Tensor, value: Any) -> Tensor:
        return self._make("Equal", bool, x, self._constant(value))

    def _matches(self, text: Tensor, pattern: str) -> Tensor:
        return self._make("RegexFullMatch", bool, text, detail=(("pattern", pattern),))

    def _blanked(self, x: Tensor, is_null: Tensor) -> Tensor:
        if x.kind in (int, str):
            return x
        return self._where(is_null, self._constant(_BLANKS[x.kind]), x)

    def _take(self, values: Sequence[Any], kind: type, index: Tensor) -> _Masked:
        table = Table([_BLANKS[kind] if value is None else value for value in values])
        gaps = Table([value is None for value in values])
        is_null = self._make("take", bool, index, detail=gaps) if any(gaps.values) else self._false
        return _Masked(self._make("take", kind, index, detail=table), is_null)

    def _checked(self, x: Tensor, bad: Tensor, message: str) -> Tensor:
        """ONNX can't raise, but an index out of range fails, under the name of its node."""
        index = self._cast(bad, int)
        name = (("name", QUERY_CHECK_MARK + message),)
        never = self._make("Gather", bool, self._false, index, detail=name)
        return self._or(x, never) if x.kind is bool else self._make("Where", x.kind, never, x, x)

    def full(self, x: Tensor) -> Tensor:
        """A float for each row, even if it is a constant."""
        if x.is_full:
            return x
        given = next(iter(self.inputs.values()))
        return self._make("Where", float, self._make("Equal", bool, given, given), x, x)

    def block(self, code: Term | None, features: list[Term]) -> _Block:
        if code is None or not self.values[code].value.is_full:
            return _Block([self.full(self.values[each].value) for each in features])
        cases = list(filter(None, map(_indicator, features)))
        table = [
            [then if at == hot else otherwise for _, hot, then, otherwise in cases]
            for at in range(code.bounds[1] + 1)
        ]
        return _Block([self.values[code].value], table)

    # Operations. One that returns only a value is null where an argument is.

    def _op_constant(self, each: Term) -> _Masked:
        value = _BLANKS[each.kind] if each.nullable else each.detail
        return _Masked(self._constant(value), self._constant(each.nullable))

    def _op_input(self, each: Term) -> _Masked:
        node = each.detail
        given = self.inputs[node]
        if given.kind is str:
            return _Masked(given, self._equal(given, ""))
        is_null = (
            self._equal(given, INT64[0]) if given.kind is int else self._make("IsNaN", bool, given)
        )
        if given.kind is each.kind is float:
            return _Masked(given, is_null)
        present = self._where(is_null, self._constant(given.kind(0)), given)
        value = self._cast(present, each.kind)
        if given.kind is float:
            back = self._make("Cast", float, value, detail=(("to", ELEMENT_TYPES[float]),))
            message = f"column {node.name!r} must hold values of type {node.dtype}"
            value = self._checked(
                value, self._not(self._make("Equal", bool, back, present)), message
            )
        return _Masked(self._blanked(value, is_null) if each.kind is float else value, is_null)

    def _op_to_float(self, each: Term, x: _Masked) -> Tensor:
        return self._cast(x.value, each.kind)

    _op_to_int = _op_to_text = _op_to_float

    def _op_to_float32(self, _: Term, x: _Masked) -> _Masked:
        narrow = self._make("Cast", float, x.value, detail=(("to", 1),))
        return x._replace(value=self._make("Cast", float, narrow, detail=(("to", 11),)))

    def _op_power(self, _: Term, base: _Masked, exponent: _Masked) -> Tensor:
        return self._make("Pow", float, base.value, exponent.value)

    def _op_clip(self, _: Term, x: _Masked, low: _Masked, high: _Masked) -> _Masked:
        raised = self._make("Max", float, x.value, low.value)
        return x._replace(value=self._make("Min", float, raised, high.value))

    def _op_dot(self, each: Term, *parts: _Masked) -> _Masked:
        total = self._make("dot", float, *(self.full(x.value) for x in parts), detail=each.detail)
        is_null = self._false
        for part in parts:
            is_null = self._or(is_null, part.is_null)
        return _Masked(total, is_null)

    def _op_search(self, each: Term, x: _Masked) -> Tensor:
        return self._matches(x.value, "(?s).*(?:{}).*".format(each.detail.spelled(r"\z")))

    def _op_before(self, each: Term, x: _Masked, _: _Masked) -> Tensor:
        return self._make("part", str, x.value, detail=(each.args[1].detail, each.op == "after"))

    _op_after = _op_before

    def _op_trim(self, _: Term, x: _Masked) -> Tensor:
        return self._make("part", str, x.value, detail=("", False))

    def _op_is_nan(self, _: Term, x: _Masked) -> Tensor:
        return self._make("IsNaN", bool, x.value)

    def _op_is_null(self, _: Term, x: _Masked) -> _Masked:
        return _Masked(x.is_null, self._false)

    def _op_not(self, _: Term, x: _Masked) -> Tensor:
        return self._not(x.value)

    def _op_and(self, _: Term, a: _Masked, b: _Masked) -> _Masked:
        may_be_true = self._and(self._or(*a), self._or(*b))
        is_null = self._and(self._or(a.is_null, b.is_null), may_be_true)
        return _Masked(self._and(a.value, b.value), is_null)

    def _op_or(self, _: Term, a: _Masked, b: _Masked) -> _Masked:
        value = self._or(a.value, b.value)
        return _Masked(value, self._and(self._or(a.is_null, b.is_null), self._not(value)))

    def _op_when(self, _: Term, test: _Masked, a: _Masked, b: _Masked) -> _Masked:
        return _Masked(*(self._where(test.value, *pair) for pair in zip(a, b, strict=True)))

    def _op_coalesce(self, _: Term, x: _Masked, fill: _Masked) -> _Masked:
        is_filled = x.is_null.op == "Equal" and x.is_null.args == (x.value, fill.value)
        value = x.value if is_filled else self._where(x.is_null, fill.value, x.value)
        return _Masked(value, self._and(x.is_null, fill.is_null))

    def _op_fill_missing(self, each: Term, x: _Masked, fill: _Masked) -> _Masked:
        return self._op_coalesce(each, x._replace(is_null=self._make("IsNaN", bool, x.value)), fill)

    def _op_check(self, each: Term, x: _Masked, bad: _Masked) -> _Masked:
        return x._replace(value=self._checked(x.value, bad.value, each.detail))

    def _op_map(self, each: Term, x: _Masked) -> _Masked:
        keys, values = each.detail.keys, each.detail.values
        absent = len(keys)
        detail = ("keys", each.detail), ("default_int64", absent)
        place = self._make("LabelEncoder", int, x.value, detail=detail)
        if x.value.kind is not float and (x.value.op != "input" or "" in keys):
            place = self._where(x.is_null, self._constant(absent), place)
        if each.kind is int and list(values) == list(range(absent)):
            return _Masked(place, self._equal(place, absent))
        return self._take([*values, None], each.kind, place)

    def _op_gather(self, each: Term, index: _Masked) -> _Masked:
        values = each.detail.values
        place = self._where(index.is_null, self._constant(len(values)), index.value)
        return self._take([*values, None] if each.args[0].nullable else values, each.kind, place)

    def _op_bucketize(self, each: Term, x: _Masked) -> Tensor:
        """A binary search, among edges padded to one less than a power of two."""
        edges = list(each.detail.values)
        steps = [1 << bit for bit in reversed(range(len(edges).bit_length()))]
        padded = edges + edges[-1:] * (2 * steps[0] - 1 - len(edges))
        passed = None
        for step in steps:
            probes = Table(padded[step - 1 :: 2 * step])
            kind = x.value.kind
            edge = (
                self._make("take", kind, passed, detail=probes)
                if passed
                else self._constant(kind(probes.values[0]))
            )
            bit = self._cast(self._make("LessOrEqual", bool, edge, x.value), int)
            passed = (
                self._make("Add", int, self._make("Add", int, passed, passed), bit)
                if passed
                else bit
            )
        assert passed is not None
        return self._make("Min", int, passed, self._constant(len(edges)))
