"""ONNX operators on single columns, and the graph that runs like ones together.

A runtime spends about a microsecond on each node. So the columns that go through the same operators
become the rows of one matrix, shaped `[columns, n]`, and their constants a matrix `[columns, 1]`.
Text is costly to copy, and stays in vectors of its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polars_fe.errors import import_extra
from polars_fe.export.terms import in_order

ARRAY_TYPES: dict[type, Any] = {float: np.float64, int: np.int64, bool: np.bool_, str: np.object_}
# ONNX's numbers for the types of tensor.
ELEMENT_TYPES = {float: 11, int: 7, bool: 9, str: 8}


@dataclass(frozen=True, eq=False, repr=False)
class Tensor:
    """An operator of ONNX, with its attributes in `detail`, or else one of ours.

    An `input` has its name there, a `constant` its value, `take` a `Table` that its argument
    indexes, and `dot` one with a weight for each argument. A `part` of a text has a separator, and
    whether it lies after that.
    """

    op: str
    kind: type
    args: tuple[Tensor, ...]
    detail: Any
    depth: int
    # Whether it has a value for each row, unlike what is made from constants.
    is_full: bool

    @property
    def is_vector(self) -> bool:
        return self.op == "input" or any(each.kind is str for each in (self, *self.args))


class Tensors:
    """Makes each tensor once."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Tensor] = {}

    def __call__(self, op: str, kind: type, *args: Tensor, detail: Hashable = ()) -> Tensor:
        key = op, kind, args, repr(detail) if isinstance(detail, float) else detail
        if key not in self._made:
            depth = 1 + max((arg.depth for arg in args), default=0)
            is_full = op == "input" or any(arg.is_full for arg in args)
            self._made[key] = Tensor(op, kind, args, detail, depth, is_full)
        return self._made[key]


class Graph:
    """The `nodes` and `initializers` that compute some tensors. Their names start with `prefix`."""

    def __init__(self, wanted: Sequence[Tensor], prefix: str) -> None:
        self._onnx, self._prefix = import_extra("onnx", "onnx"), prefix
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []
        self._names: dict[Hashable, str] = {}
        self._vectors: dict[Tensor, str] = {}
        # Each tensor's group, and its row there.
        self._places: dict[Tensor, tuple[Hashable, int]] = {}
        self._groups: defaultdict[Hashable, list[Tensor]] = defaultdict(list)
        self._matrices: dict[Hashable, str] = {}
        numbers: dict[Hashable, int] = {}
        for each in in_order(wanted):
            if each.op != "constant":
                group = numbers.setdefault(self._likeness(each), len(numbers))
                self._places[each] = group, len(self._groups[group])
                self._groups[group].append(each)
        for label, members in sorted(self._groups.items(), key=lambda item: item[1][0].depth):
            if members[0].is_vector:
                self._vectors |= {each: self._vector(each) for each in members}
            else:
                self._matrices[label] = self._matrix(members)

    def _likeness(self, each: Tensor) -> Hashable:
        if each.is_vector:
            return each.kind, each.depth, each.is_full
        if each.op == "dot":
            return each.args
        groups = tuple(x.kind if x.op == "constant" else self._places[x][0] for x in each.args)
        return each.op, each.kind, groups, () if each.op == "take" else each.detail

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        key = op, inputs, tuple(attributes.items())
        if key not in self._names:
            output = self._names[key] = f"{self._prefix}{len(self._names)}"
            # A runtime shows the name of a node that fails.
            name = f"{attributes.pop('name', op)} ({output})"
            domain = "ai.onnx.ml" if op == "LabelEncoder" else ""
            if keys := attributes.pop("keys", None):
                attributes |= _encoding(keys.keys, self._onnx)
            make = self._onnx.helper.make_node
            outputs = [output, f"{output}/counts"] if op == "StringSplit" else [output]
            self.nodes.append(make(op, inputs, outputs, name, domain=domain, **attributes))
        return self._names[key]

    def array(self, values: Any, kind: type) -> str:
        array = np.array(values, ARRAY_TYPES[kind])
        key = kind, array.shape, tuple(array.flat) if kind is str else array.tobytes()
        if key not in self._names:
            name = self._names[key] = f"{self._prefix}{len(self._names)}"
            self.initializers.append(self._onnx.numpy_helper.from_array(array, name))
        return self._names[key]

    def rows(self, tensors: Sequence[Tensor]) -> str:
        """A matrix with a row for each."""
        by_group: defaultdict[Hashable, dict[Tensor, None]] = defaultdict(dict)
        for each in tensors:
            by_group[self._places[each][0]][each] = None
        if len(by_group) == 1:
            (group,) = by_group
            picked = [self._places[each][1] for each in tensors]
            return self._picked(self._whole(group), picked, len(self._groups[group]))
        whole = self.add("Concat", *(self.rows(list(part)) for part in by_group.values()), axis=0)
        order = {each: at for at, each in enumerate(x for part in by_group.values() for x in part)}
        return self._picked(whole, [order[each] for each in tensors], len(order))

    def _picked(self, matrix: str, rows: list[int], height: int) -> str:
        is_all = rows == list(range(height))
        return matrix if is_all else self.add("Gather", matrix, self.array(rows, int), axis=0)

    def _whole(self, group: Hashable) -> str:
        if group in self._matrices:
            return self._matrices[group]
        vectors = [self._vectors[each] for each in self._groups[group]]
        joined = self.add("Concat", *vectors, axis=0) if len(vectors) > 1 else vectors[0]
        self._matrices[group] = self.add("Reshape", joined, self.array([len(vectors), -1], int))
        return self._matrices[group]

    def _vector(self, each: Tensor) -> str:
        if each.op == "input":
            return str(each.detail)
        inputs = [
            self.array([x.detail], x.kind)
            if x.op == "constant"
            else self._vectors.get(x) or self.add("Reshape", self.rows([x]), self.array([-1], int))
            for x in each.args
        ]
        if each.op == "take":
            return self.add("Gather", self.array(each.detail.values, each.kind), *inputs)
        if each.op == "part":
            return self._part(inputs[0], *each.detail)
        return self.add(each.op, *inputs, **dict(each.detail))

    def _part(self, texts: str, separator: str, is_after: bool) -> str:
        # A split has as many columns as its longest row has parts, so one more row has them all.
        padded = self.add("Concat", texts, self.array([separator or "a"], str), axis=0)
        # With no separator and no cut, it only trims.
        parts = self.add("StringSplit", padded, delimiter=separator, maxsplit=int(bool(separator)))
        column = self.add("Gather", parts, self.array(is_after, int), axis=1)
        return self.add("Slice", column, self.array([0], int), self.array([-1], int))

    def _matrix(self, members: list[Tensor]) -> str:
        first = members[0]
        if first.op == "dot":
            weights = self.array([each.detail.values for each in members], float)
            return self.add("MatMul", weights, self.rows(first.args))
        inputs = [self._operand(args) for args in zip(*(x.args for x in members), strict=True)]
        if first.op == "Gather":
            inputs[0] = self.array([first.args[0].detail], first.kind)
        if first.op != "take":
            return self.add(first.op, *inputs, **dict(first.detail))
        tables = list(dict.fromkeys(each.detail for each in members))
        if len(tables) > 1:
            starts = dict(
                zip(tables, np.cumsum([0, *(len(t.values) for t in tables)]), strict=False)
            )
            inputs = [
                self.add("Add", *inputs, self.array([[starts[x.detail]] for x in members], int))
            ]
        values = [value for table in tables for value in table.values]
        return self.add("Gather", self.array(values, first.kind), *inputs)

    def _operand(self, tensors: Sequence[Tensor]) -> str:
        """One row is enough if all are the same, since operators broadcast."""
        tensors = tensors[:1] if len(set(tensors)) == 1 else tensors
        if tensors[0].op == "constant":
            return self.array([[each.detail] for each in tensors], tensors[0].kind)
        return self.rows(tensors)


def _encoding(keys: Sequence[Any], onnx: Any) -> dict[str, Any]:
    """The attributes of a `LabelEncoder` that gives each key's place."""
    places: dict[str, Any] = {"values_int64s": list(range(len(keys)))}
    if isinstance(keys[0], float):
        return places | {"keys_tensor": onnx.numpy_helper.from_array(np.array(keys))}
    return places | {"keys_strings" if isinstance(keys[0], str) else "keys_int64s": list(keys)}
