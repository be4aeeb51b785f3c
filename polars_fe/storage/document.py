"""A fitted pipeline as plain data, and back.

Columns are numbered: first the sources, then each operation's outputs in turn. Formulas aren't
stored. Each is made again by its transform's one definition, from the options and what it learned.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe import transforms as transforms  # Importing them registers them.
from polars_fe._polars.repeatable import check_repeatable
from polars_fe._polars.saved_expressions import read_expression, write_expression
from polars_fe.core import registry
from polars_fe.core.call import Call
from polars_fe.core.learned import Learned
from polars_fe.core.lookback import HistoryRule, Lookback
from polars_fe.core.operation import Expression, Operation
from polars_fe.core.rule import Rule
from polars_fe.core.specification import Specification
from polars_fe.core.step import SCORES_SCHEMA
from polars_fe.core.transform import rule_of
from polars_fe.errors import blaming
from polars_fe.graph import ColumnNode
from polars_fe.json_shapes import a, expect, item, list_of
from polars_fe.model.state import State, StepRecord
from polars_fe.pause import collector_paused
from polars_fe.stats.groups import Folds, Groups
from polars_fe.stats.order import Order
from polars_fe.storage import values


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
    write_expression,
)
_READ = _Codec(
    values.read_dtype,
    values.read_table,
    values.read_scalars,
    values.read_option,
    read_expression,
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
            "weight": state.weight,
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

    def _operation(self, operation: Operation | Expression | Lookback) -> dict[str, Any]:
        record: dict[str, Any] = {
            "step": operation.step,
            "inputs": self._numbers(operation.inputs),
            "outputs": [value.name for value in operation.outputs],
        }
        if isinstance(operation, Expression):
            with blaming(_brief(operation.text)):
                check_repeatable(
                    operation.expr, operation.schema, across_versions=self.codec is _WRITE
                )
                record["type"] = self.codec.dtype(operation.outputs[0].dtype)
                record["text"] = operation.text
                record["expression"] = self.codec.expression(operation.expr)
        elif isinstance(operation, Lookback):
            record["call"] = self._share("calls", operation.call, lambda: self._call(operation))
        else:
            with blaming(operation.spec.place):
                record.update(self._transform(operation))
        self._number(operation.outputs)
        return record

    def _transform(self, operation: Operation) -> dict[str, Any]:
        learned, groups, folds = operation.learned, operation.groups, operation.folds
        spec = operation.spec
        record: dict[str, Any] = {"call": self._share("calls", spec.call, lambda: self._call(spec))}
        if operation.written != [value.name for value in operation.outputs]:
            record["written"] = operation.written
        if spec.others:
            record["split"] = len(spec.inputs) - spec.others
        if spec.given_type:
            record["type"] = self.codec.dtype(spec.given_type)
        if learned.scalars:
            record["scalars"] = self.codec.scalars(
                {name: np.ravel(by) for name, by in learned.scalars.items()}
                if spec.is_block
                else learned.scalars
            )
        if learned.table is not None:
            record["table"] = self.codec.table(learned.table)
        if groups:
            record["keys"] = self._numbers(spec.keys)
            record["groups"] = self._share("groups", groups, lambda: self.codec.table(groups.table))
        if folds and isinstance(spec.folds, ColumnNode):
            assert folds.labels is not None
            labels = self.codec.table(folds.labels.to_frame())
            record["folds"] = {"column": self.numbers[spec.folds], "labels": labels}
        elif folds:
            record["folds"] = {"count": folds.size, "rotated": folds.rotated}
        return record

    def _call(self, spec: Specification | Lookback) -> dict[str, Any]:
        # The arguments that name columns have become the operation's inputs.
        saved = spec.rule.saved([node.name for node in spec.inputs]) if spec.rule.saved else {}
        _, *options = {**spec.call.options, **saved}.items()
        others, module = spec.rule.others, registry.module_of(spec.call.function)
        return {
            "function": spec.call.name,
            **({"module": module} if module else {}),
            "options": {
                name: self.codec.option([] if others is not None and value is others else value)
                for name, value in options
            },
        }


class _Reader:
    def __init__(self, codec: _Codec, document: dict[str, Any]) -> None:
        self.codec, self.document = codec, document
        self.values: list[ColumnNode] = []
        self.groups: dict[tuple[Any, ...], Groups] = {}
        self.folds: dict[ColumnNode, Folds] = {}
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
        weight = document.get("weight")
        expect(weight is None or weight in passthrough, "a weight among the passthrough", weight)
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
            weight=weight,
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
        module = _maybe(lambda name: a(str, name), record.get("module"))
        function = registry.find(a(str, record["function"]), module)
        options = {key: self.codec.option(v) for key, v in a(dict, record["options"]).items()}
        call = Call.bound(function, inspect.signature(function), ([],), options)
        return call, rule_of(call)

    def _operation(self, record: dict[str, Any]) -> Operation | Expression | Lookback:
        inputs, names = self._values(record["inputs"]), list_of(str, record["outputs"])
        operation: Operation | Expression | Lookback
        with blaming(item(self.steps, record["step"]).label):
            if "expression" in record:
                with blaming(_brief(a(str, record["text"]))):
                    operation = self._expression(record, inputs, names)
            elif isinstance(item(self.calls, record["call"])[1], HistoryRule):
                operation = self._lookback(record, inputs, names)
            else:
                operation = self._transform(record, inputs, names)
        self.values += operation.outputs
        return operation

    def _lookback(
        self, record: dict[str, Any], inputs: list[ColumnNode], names: list[str]
    ) -> Lookback:
        """The inputs are the value, the times, and then the keys."""
        call, rule = item(self.calls, record["call"])
        assert isinstance(rule, HistoryRule)
        split, given = 1 + len(rule.time_names), iter(names)
        expect(len(inputs) >= split, "a value and its times", len(inputs))
        parts = inputs[0], inputs[1:split], inputs[split:], lambda name: next(given, name)
        made = Lookback(record["step"], call, rule, *parts)
        expect(len(made.outputs) == len(names), "other outputs", names)
        return made

    def _expression(
        self, record: dict[str, Any], inputs: list[ColumnNode], names: list[str]
    ) -> Expression:
        expr: pl.Expr = self.codec.expression(record["expression"])
        roots = set(expr.meta.root_names())
        expect(roots == _by_name(inputs).keys(), "an expression of its inputs", roots)
        expect(len(names) == 1, "one output", names)
        dtype = self.codec.dtype(record["type"])
        return Expression.of(record["step"], expr, inputs, names[0], dtype, record["text"])

    def _transform(
        self, record: dict[str, Any], inputs: list[ColumnNode], names: list[str]
    ) -> Operation:
        call, rule = item(self.calls, record["call"])
        split = a(int, record.get("split", len(inputs)))
        takes_many = rule.joint or (rule.blocks and "table" not in record)
        expect(0 < split <= len(inputs) and (takes_many or len(inputs) == 1), "inputs", split)
        written = list_of(str, record.get("written", names))
        rename = dict(zip(written, names, strict=True)).__getitem__ if "written" in record else None
        keys = self._values(record.get("keys", []))
        source, folds = self._folds(record["folds"]) if "folds" in record else (None, None)
        given_type = _maybe(self.codec.dtype, record.get("type"))
        spec = Specification(
            record["step"], call, rule, inputs, len(inputs) - split, keys, None, source, rename,
            given_type,
        )  # fmt: skip
        if spec.is_block:
            expect(len({rule.block_type(x.dtype) for x in inputs}) == 1, "like inputs", names)
        # This also refuses options that would make too many columns, before any is made.
        expected = spec.expected_names() if rule.names or spec.is_block else None
        expect(expected is None or len(expected) == len(written), "other outputs", written)
        groups = self._groups(record["groups"], keys) if "groups" in record else None
        return Operation(spec, self._learned(record, spec, groups), groups, folds).define(
            written, None
        )

    def _learned(
        self, record: dict[str, Any], spec: Specification, groups: Groups | None
    ) -> Learned:
        size, width = groups.size + 1 if groups else 1, len(spec.inputs) if spec.is_block else 1
        scalars = dict(_maybe(self.codec.scalars, record.get("scalars")) or {})
        for name, entries in scalars.items():
            expect(
                len(entries) == size * width, f"{size * width} entries of {name!r}", len(entries)
            )
            scalars[name] = entries.reshape(size, width) if spec.is_block else entries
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
        if "count" in a(dict, record):
            count = a(int, record["count"])
            expect(2 <= count < 2**32, "a count of folds", count)
            return count, Folds.counted(count, rotated=a(bool, record["rotated"]))
        column = item(self.values, record["column"])
        if column not in self.folds:
            self.folds[column] = Folds.labelled(column, self.codec.table(record["labels"])[:, 0])
        return column, self.folds[column]


def _by_name(listed: Sequence[ColumnNode]) -> dict[str, ColumnNode]:
    named = {value.name: value for value in listed}
    expect(len(named) == len(listed), "names that all differ", [value.name for value in listed])
    return named
