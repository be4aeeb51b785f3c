"""A fitted pipeline as plain data, and back.

Columns are numbered: first the sources, then each operation's outputs in turn. Formulas aren't
stored. Each is made again by its transform's one definition, from the options and what it learned.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import polars as pl

from polars_fe.core.call import Call
from polars_fe.core.learned import Learned
from polars_fe.core.operation import Expression, Operation, place_of
from polars_fe.core.rule import Rule
from polars_fe.core.step import SCORES_SCHEMA
from polars_fe.core.transform import RULES, rule_of
from polars_fe.errors import blaming
from polars_fe.graph import ColumnNode
from polars_fe.model.state import State, StepRecord
from polars_fe.pause import collector_paused
from polars_fe.scan.checksum import Order
from polars_fe.stats.groups import Folds, Groups
from polars_fe.storage import expressions, values
from polars_fe.storage.repeatable import check_repeatable
from polars_fe.storage.shapes import a, expect, item, list_of


class _Codec(NamedTuple):
    """How each kind of object that JSON lacks is converted, in one direction."""

    dtype: Callable[[Any], Any]
    table: Callable[[Any], Any]
    scalars: Callable[[Any], Any]
    option: Callable[[Any], Any]
    expression: Callable[[Any], Any]


_AS_IS = _Codec(*[lambda value: value] * len(_Codec._fields))
_WRITE = _Codec(
    values.write_dtype,
    values.write_table,
    values.write_scalars,
    values.write_option,
    expressions.write_expression,
)
_READ = _Codec(
    values.read_dtype,
    values.read_table,
    values.read_scalars,
    values.read_option,
    expressions.read_expression,
)


@collector_paused()
def to_document(state: State, *, portable: bool = True) -> dict[str, Any]:
    """The state as JSON's own types. If not `portable`, it may hold any object that pickles."""
    return _Writer(_WRITE if portable else _AS_IS).document(state)


@collector_paused()
def from_document(document: Any, *, portable: bool = True) -> State:
    """The state that `to_document` described."""
    return _Reader(_READ if portable else _AS_IS, a(dict, document)).state()


def _maybe(convert: Callable[[Any], Any], value: Any) -> Any:
    return None if value is None else convert(value)


def _brief(text: str) -> str:
    return text if len(text) <= 120 else f"…{text[-120:]}"


class _Writer:
    def __init__(self, codec: _Codec) -> None:
        self.codec = codec
        self.numbers: dict[ColumnNode, int] = {}
        # Many operations share one call, and one table of groups.
        self.shared: dict[str, list[Any]] = {"calls": [], "groups": []}
        self.places: dict[int, int] = {}

    def document(self, state: State) -> dict[str, Any]:
        self._number(list(state.sources.values()))
        operations = [self._operation(each) for each in dict.fromkeys(state.operations)]
        return {
            "sources": [[n, self.codec.dtype(value.dtype)] for n, value in state.sources.items()],
            "targets": state.targets,
            "passthrough": state.passthrough,
            "steps": [
                {**step._asdict(), "scores": _maybe(self.codec.table, step.scores)}
                for step in state.steps
            ],
            **self.shared,
            "operations": operations,
            "outputs": self._numbers(list(state.outputs.values())),
            "scans": state.scans,
            "rows": state.rows,
            "order": [[name, *map(str, order)] for name, order in state.order.items()],
        }

    def _number(self, made: Sequence[ColumnNode]) -> None:
        for value in made:
            self.numbers[value] = len(self.numbers)

    def _numbers(self, read: Sequence[ColumnNode]) -> list[int]:
        return [self.numbers[value] for value in read]

    def _share(self, kind: str, thing: Any, write: Callable[[], Any]) -> int:
        if id(thing) not in self.places:
            self.places[id(thing)] = len(self.shared[kind])
            self.shared[kind].append(write())
        return self.places[id(thing)]

    def _operation(self, operation: Operation | Expression) -> dict[str, Any]:
        assert operation.outputs is not None
        record: dict[str, Any] = {
            "step": operation.step,
            "inputs": self._numbers(operation.inputs),
            "outputs": [value.name for value in operation.outputs],
        }
        if isinstance(operation, Expression):
            with blaming(_brief(operation.text)):
                check_repeatable(operation, across_versions=self.codec is _WRITE)
                record["type"] = self.codec.dtype(operation.outputs[0].dtype)
                record["text"] = operation.text
                record["expression"] = self.codec.expression(operation.expr)
        else:
            with blaming(place_of(operation.call, operation.inputs)):
                record.update(self._transform(operation))
        self._number(operation.outputs)
        return record

    def _transform(self, operation: Operation) -> dict[str, Any]:
        learned, groups, folds = operation.learned, operation.groups, operation.folds
        assert operation.outputs is not None
        record: dict[str, Any] = {
            "call": self._share("calls", operation.call, lambda: self._call(operation))
        }
        if operation.written != [value.name for value in operation.outputs]:
            record["written"] = operation.written
        if operation.split != len(operation.inputs):
            record["split"] = operation.split
        if operation.rule.aggregate:
            record["type"] = self.codec.dtype(operation.dtype)
        if learned.scalars:
            record["scalars"] = self.codec.scalars(learned.scalars)
        if learned.table is not None:
            record["table"] = self.codec.table(learned.table)
        if groups:
            record["keys"] = self._numbers(operation.keys)
            record["groups"] = self._share("groups", groups, lambda: self.codec.table(groups.table))
        if folds and isinstance(operation.fold_source, ColumnNode):
            assert folds.labels is not None
            labels = self.codec.table(folds.labels.to_frame())
            record["folds"] = {"column": self.numbers[operation.fold_source], "labels": labels}
        elif folds:
            record["folds"] = folds.size
        return record

    def _call(self, operation: Operation) -> dict[str, Any]:
        # The arguments that name columns have become the operation's inputs.
        _, *options = operation.call.options.items()
        return {
            "function": operation.call.name,
            "options": {
                name: self.codec.option([] if name == "others" and value is not None else value)
                for name, value in options
            },
        }


class _Reader:
    def __init__(self, codec: _Codec, document: dict[str, Any]) -> None:
        self.codec, self.document = codec, document
        self.values: list[ColumnNode] = []
        self.groups: dict[tuple[Any, ...], Groups] = {}
        self.calls = [self._call(record) for record in list_of(dict, document["calls"])]
        self.steps = [self._step(record) for record in list_of(dict, document["steps"])]

    def state(self) -> State:
        document = self.document
        for name, dtype in list_of(list, document["sources"]):
            self.values.append(ColumnNode(a(str, name), self.codec.dtype(dtype), source=True))
        sources = _by_name(self.values)
        operations = [self._operation(record) for record in list_of(dict, document["operations"])]
        targets, passthrough = (list_of(str, document[key]) for key in ("targets", "passthrough"))
        expect(
            {*targets, *passthrough} <= sources.keys(), "names of sources", targets + passthrough
        )
        return State(
            sources,
            operations,
            _by_name(self._values(document["outputs"])),
            targets,
            passthrough,
            self.steps,
            [list_of(str, scan) for scan in a(list, document["scans"])],
            _maybe(lambda rows: a(int, rows), document["rows"]),
            {
                a(str, name): Order(*map(int, list_of(str, order)))
                for name, *order in list_of(list, document["order"])
            },
        )

    def _values(self, numbers: Any) -> list[ColumnNode]:
        return [item(self.values, number) for number in a(list, numbers)]

    def _step(self, record: dict[str, Any]) -> StepRecord:
        scores = _maybe(self.codec.table, record["scores"])
        expect(scores is None or scores.schema == SCORES_SCHEMA, "a table of scores", scores)
        reads, writes, removes = (list_of(str, record[k]) for k in ("reads", "writes", "removes"))
        label, text = a(str, record["label"]), a(str, record["text"])
        return StepRecord(label, text, reads, writes, removes, scores)

    def _call(self, record: dict[str, Any]) -> tuple[Call, Rule]:
        name = a(str, record["function"])
        expect(name in RULES, "a transform that this version of polars_fe has", name)
        function = RULES[name][0]
        options = {key: self.codec.option(v) for key, v in a(dict, record["options"]).items()}
        call = Call.bound(function, inspect.signature(function), ([],), options)
        return call, rule_of(call)

    def _operation(self, record: dict[str, Any]) -> Operation | Expression:
        inputs, names = self._values(record["inputs"]), list_of(str, record["outputs"])
        operation: Operation | Expression
        with blaming(item(self.steps, record["step"]).label):
            if "expression" in record:
                with blaming(_brief(a(str, record["text"]))):
                    operation = self._expression(record, inputs, names)
            else:
                operation = self._transform(record, inputs, names)
        self.values += operation.outputs or ()
        return operation

    def _expression(
        self, record: dict[str, Any], inputs: list[ColumnNode], names: list[str]
    ) -> Expression:
        expr: pl.Expr = self.codec.expression(record["expression"])
        roots = set(expr.meta.root_names())
        expect(roots == _by_name(inputs).keys(), "an expression of its inputs", roots)
        expect(len(names) == 1, "one output", names)
        dtype = self.codec.dtype(record["type"])
        operation = Expression.of(record["step"], expr, inputs, names[0], dtype)
        operation.text = record["text"]
        return operation

    def _transform(
        self, record: dict[str, Any], inputs: list[ColumnNode], names: list[str]
    ) -> Operation:
        call, rule = item(self.calls, record["call"])
        split = a(int, record.get("split", len(inputs)))
        expect(0 < split <= len(inputs) and (rule.joint or len(inputs) == 1), "inputs", split)
        written = list_of(str, record.get("written", names))
        renamed = dict(zip(written, names, strict=True))
        operation = Operation(
            record["step"], call, rule, inputs, split, self._values(record.get("keys", [])),
            rename=lambda name: renamed.get(name, name),
        )  # fmt: skip
        if rule.aggregate:
            operation.dtype = self.codec.dtype(record["type"])
        if "groups" in record:
            operation.groups = self._groups(record["groups"], operation.keys)
        if "folds" in record:
            operation.fold_source, operation.folds = self._folds(record["folds"])
        operation.learned = self._learned(record, operation.groups)
        # This also refuses options that would make too many columns, before any is made.
        expected = operation.expected_names() if rule.names else None
        expect(expected is None or len(expected) == len(written), "other outputs", written)
        operation.declare(written)
        operation.build()
        return operation

    def _learned(self, record: dict[str, Any], groups: Groups | None) -> Learned:
        size = groups.size + 1 if groups else 1
        scalars = _maybe(self.codec.scalars, record.get("scalars")) or {}
        for name, entries in scalars.items():
            expect(len(entries) == size, f"{size} entries of {name!r}", len(entries))
        table = _maybe(self.codec.table, record.get("table"))
        if table is not None:
            group = table["group"]
            is_valid = group.dtype.is_integer() and not group.has_nulls() and group.is_sorted()
            expect(is_valid and group.is_between(0, size - 1).all(), "sorted groups", group[:5])
        return Learned(table, **scalars)

    def _groups(self, number: Any, keys: Sequence[ColumnNode]) -> Groups:
        key = (a(int, number), *keys)
        if key not in self.groups:
            table = self.codec.table(item(a(list, self.document["groups"]), number))
            self.groups[key] = Groups(keys, table)
        return self.groups[key]

    def _folds(self, record: Any) -> tuple[int | ColumnNode, Folds]:
        if not isinstance(record, dict):
            expect(2 <= a(int, record) < 2**32, "a count of folds", record)
            return record, Folds.counted(record)
        column = item(self.values, record["column"])
        if "folds" not in column.notes:
            column.notes["folds"] = Folds.labelled(column, self.codec.table(record["labels"])[:, 0])
        return column, column.notes["folds"]


def _by_name(listed: Sequence[ColumnNode]) -> dict[str, ColumnNode]:
    named = {value.name: value for value in listed}
    expect(len(named) == len(listed), "names that all differ", [value.name for value in listed])
    return named
