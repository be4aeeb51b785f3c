"""Going back from outputs to inputs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe import _polars, exprs
from polars_fe.core.learned import Params
from polars_fe.core.lookback import Lookback
from polars_fe.core.operation import Expression, Operation
from polars_fe.core.rule import as_number, unchanged
from polars_fe.errors import FeatureError, blaming
from polars_fe.frames import as_polars, as_series
from polars_fe.graph import ColumnNode, Formula, Plan, layered
from polars_fe.graph.builder import Builder
from polars_fe.model.conform import conformed
from polars_fe.model.state import State
from polars_fe.scan.workspace import run_layers
from polars_fe.stats.groups import Groups


class _Found(NamedTuple):
    """A value of the pipeline, as computed from the frame's `columns`, and what to call it."""

    value: ColumnNode
    name: str
    columns: tuple[str, ...]


class _Walk:
    """The operations undone in reverse order, as far as the frame's columns allow."""

    def __init__(self, state: State, schema: Mapping[str, pl.DataType]) -> None:
        self.given = {name: ColumnNode(name, dtype) for name, dtype in schema.items()}
        self.found: dict[ColumnNode, _Found] = {}
        for name, value in self.given.items():
            if meant := state.outputs.get(name) or state.sources.get(name):
                self.found[meant] = _Found(value, name, (name,))
        self.undone: set[ColumnNode] = set()
        self.makers = {node: each for each in state.by_column for node in each.outputs}

    def undo(self, operation: Operation | Expression | Lookback) -> None:
        if not isinstance(operation, Operation) or operation.spec.rule.invert is None:
            return
        outputs = zip(operation.written, operation.outputs, strict=True)
        held = {name: output for name, output in outputs if output in self.found}
        if not held:
            return
        with blaming(operation.spec.place):
            values = self._inverted(operation, {n: self.found[v].value for n, v in held.items()})
        self.undone.update(held.values())
        found = [self.found[output] for output in held.values()]
        columns = tuple(dict.fromkeys(name for each in found for name in each.columns))
        one_to_one = not operation.spec.rule.names and not operation.spec.rule.joint
        for original, value in zip(operation.inputs, values, strict=False):
            # A value inside a nest has no name of its own.
            is_inner = original.origin is not None and original.origin.step == operation.step
            name = found[0].name if one_to_one and is_inner else original.name
            # Of several ways back, the column's own is better than a copy's.
            if original not in self.found or (one_to_one and found[0].name == original.name):
                self.found[original] = _Found(value, name, columns)

    def _inverted(self, operation: Operation, outputs: dict[str, ColumnNode]) -> list[ColumnNode]:
        rule, first = operation.spec.rule, next(iter(outputs.values()))
        assert rule.invert is not None
        if rule.invert is unchanged:
            return [first]
        if operation.dtype.is_float():
            outputs = {name: as_number(value) for name, value in outputs.items()}
        elif not rule.names:
            outputs = {name: _typed(value, operation.dtype) for name, value in outputs.items()}
        spec, groups = operation.spec, self._groups(operation)
        builder = Builder([*outputs.values(), *([groups.number] if groups else [])])
        params = Params(spec.prepared, operation.learned, builder, groups, None, spec.others)
        refs = {name: value.ref for name, value in outputs.items()}
        made = rule.invert(refs if rule.names or rule.joint else next(iter(refs.values())), params)
        values = []
        for original, prepared, expr in zip(
            operation.inputs, operation.spec.prepared, made if rule.joint else [made], strict=False
        ):
            dtype = original.dtype if original.dtype.is_float() else prepared.dtype
            values.append(ColumnNode(original.name, dtype, builder.formula(expr.cast(dtype))))
        return values

    def _groups(self, operation: Operation) -> Groups | None:
        if operation.groups is None:
            return None
        return Groups([self._key(key) for key in operation.spec.keys], operation.groups.table)

    def _key(self, key: ColumnNode) -> ColumnNode:
        """A key of groups: from the frame, or made again from what the frame holds."""
        if key in self.found:
            value = self.found[key].value
            if value.definition and value.dtype.is_float() and key.dtype.is_integer():
                value = value.derive(value.ref.round(), value.dtype)
            value = _typed(value, key.dtype)
            return ColumnNode(key.name, key.dtype, Formula(value.ref, [value]))
        origin = self.makers.get(key)
        if origin is None or isinstance(origin, Lookback):
            raise FeatureError(
                f"it learned by group, so it needs a frame that also has the column {key.name!r}"
            )
        inputs = [self._key(value) for value in origin.inputs]
        if isinstance(origin, Expression):
            return ColumnNode(key.name, key.dtype, Formula(origin.expr, inputs, by_name=True))
        keys = list(map(self._key, origin.spec.keys)) if origin.groups else origin.spec.keys
        return origin.on(inputs, keys).outputs[origin.outputs.index(key)]

    def run(self, frame: Any, wanted: Mapping[str, ColumnNode]) -> Any:
        plan = Plan(wanted.values())
        layers = [[exprs.column(value.name).alias(value.key) for value in plan.inputs]]
        outputs = [value.ref.alias(name) for name, value in wanted.items()]
        if isinstance(frame, pl.LazyFrame):
            return layered(frame, [*layers, *plan.layers]).select(outputs)
        return run_layers(
            frame, [*layers, *plan.layers], outputs, streams=frame.height >= _polars.SMALL_ROWS
        )


def _typed(value: ColumnNode, dtype: pl.DataType) -> ColumnNode:
    if value.dtype == dtype:
        return value
    typed = conformed(value, dtype)
    if typed is None:
        raise FeatureError(
            f"column {value.name!r} was fitted as {dtype}; cast it, got {value.dtype}"
        )
    return typed


def inverse_transform(state: State, frame: Any) -> Any:
    """Each output goes back as far as its steps have inverses; other columns come through."""
    frame = as_polars(frame)
    walk = _Walk(state, frame.collect_schema())
    for operation in reversed(state.by_column):
        walk.undo(operation)
    ends: dict[str, _Found] = {}
    used = {name for value in walk.undone for name in walk.found[value].columns}
    # Where two values claim a name, the earlier one in the pipeline has it.
    for value in sorted(walk.found.keys() - walk.undone, key=lambda value: value.serial):
        found = walk.found[value]
        if ends.setdefault(found.name, found) is not found:
            used.difference_update(found.columns)
    by_place: dict[str, list[_Found]] = {name: [] for name in walk.given}
    for found in ends.values():
        by_place[found.columns[0]].append(found)
    wanted: dict[str, ColumnNode] = {}
    for name, value in walk.given.items():
        wanted.update({found.name: found.value for found in by_place[name]})
        if name not in used and name not in ends:
            wanted[name] = value
    return walk.run(frame, wanted)


def inverse_target(state: State, predictions: Any) -> Any:
    """The predictions in the target's own units, in the kind of container that they came in."""
    if not state.targets:
        raise FeatureError("the pipeline has no target; name it in `fit(..., target=...)`")
    target = state.targets[0]
    if isinstance(predictions, pl.Series):
        return _target_undone(state, predictions.to_frame(target))[target].alias(predictions.name)
    if isinstance(predictions, pl.DataFrame | pl.LazyFrame | dict) or hasattr(
        predictions, "columns"
    ):
        return _target_undone(state, as_polars(predictions))
    array = np.asarray(predictions)
    if array.ndim > 2 or array.shape[1:] not in ((), (1,)):
        raise FeatureError(f"`predictions` must be one column, got the shape {array.shape}")
    series = as_series(array.ravel(), target)
    undone = _target_undone(state, series.to_frame())[target]
    if array.ndim == 0:
        return undone.item()
    if isinstance(predictions, list | tuple):
        return undone.to_list() if array.ndim == 1 else [[value] for value in undone]
    return undone.to_numpy(writable=True).reshape(array.shape)


def _target_undone(state: State, frame: Any) -> Any:
    target, schema = state.targets[0], frame.collect_schema()
    if target not in schema:
        raise FeatureError(
            f"the predictions must be in a column called {target!r}, got {schema.names()[:20]}"
        )
    if target not in state.outputs:
        raise FeatureError(f"a step dropped the target; keep it in the pipeline, got {target!r}")
    walk = _Walk(state, schema)
    chain, value = [], state.outputs[target]
    while origin := walk.makers.get(value):
        if not isinstance(origin, Operation) or origin.spec.rule.invert is None:
            raise FeatureError(
                "a step on the target has no inverse; use a transform that has one, such as "
                f"`fe.log`, got {state.steps[origin.step].text}"
            )
        chain.append(origin)
        value = origin.inputs[0]
    # Later steps may have encoded the keys of the target's groups.
    needed = set(chain)
    upstream = {key for operation in chain for key in operation.spec.keys if key not in walk.found}
    for operation in state.by_column:
        if isinstance(operation, Operation) and upstream.intersection(operation.inputs):
            needed.add(operation)
            upstream.update(operation.outputs)
    for operation in reversed(state.by_column):
        if operation in needed:
            walk.undo(operation)
    return walk.run(frame, {**walk.given, target: walk.found[value].value})
