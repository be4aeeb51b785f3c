"""New data whose types differ from the training data's. What reads a column says which will do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import polars as pl

from polars_fe import _polars, exprs
from polars_fe.core.lookback import Lookback, as_group
from polars_fe.core.operation import Expression, Operation
from polars_fe.core.resolve import resolve
from polars_fe.core.rule import as_number
from polars_fe.errors import FeatureError
from polars_fe.graph import ROW_NUMBER, ColumnNode, Formula, Plan
from polars_fe.model.conform import conformed
from polars_fe.model.state import State


class Retyping:
    """Follows each such column through the operations that can take it as it is.

    `actual` has a node for each value that then has another type than in the fit. For all other
    readers, `overrides` bring it to the fitted type; one in `refusals` is an error if it is needed.
    `table` is what errors call the data, and `history` is the same for the table that it looks in.
    """

    def __init__(
        self,
        state: State,
        schema: Mapping[str, pl.DataType],
        table: str = "the frame",
        history: Retyping | None = None,
    ) -> None:
        self.schema, self._table, self.history = schema, table, history
        self.actual: dict[ColumnNode, ColumnNode] = {}
        self.overrides: dict[ColumnNode, Formula] = {}
        self.refusals: dict[ColumnNode, FeatureError] = {}
        # Stand-ins for columns of the frame, which are first copied to their keys.
        self.copies: dict[ColumnNode, str] = {}
        self._state = state
        for name, source in state.sources.items():
            dtype = schema.get(name, source.dtype)
            if dtype is not source.dtype and dtype != source.dtype:
                self.copies[given := ColumnNode(name, dtype)] = name
                self._stand_in(source, given)
        for operation in state.operations if self.actual or (history and history.actual) else ():
            if isinstance(operation, Expression):
                self._follow_expression(operation)
            elif isinstance(operation, Lookback):
                self._follow_lookback(operation)
            else:
                for part in self._affected(operation):
                    self._follow(part)

    def copies_for(self, plans: Sequence[Plan]) -> dict[str, str]:
        """By key, the columns that are first copied under it. Raises if the plans can't run."""
        read = {x.name for plan in plans for x in plan.inputs if x.definition is None}
        if absent := read - {*self.schema, ROW_NUMBER.name}:
            raise FeatureError(
                f"{self._table} lacks columns that the pipeline needs: {sorted(absent)}"
            )
        for node, refusal in self.refusals.items():
            if any(node in plan for plan in plans):
                raise refusal
        return {x.key: name for x, name in self.copies.items() if any(x in p for p in plans)}

    def output(self, node: ColumnNode) -> ColumnNode:
        """A final column: as it came if no step wrote it, and else of its fitted kind."""
        actual = self.actual.get(node)
        if actual is None or isinstance(actual.dtype, pl.Null):
            return node
        if node.is_source or (exprs.is_text(node.dtype) and exprs.is_text(actual.dtype)):
            return actual
        return self._as_number(node) if _is_whole(node.dtype) else node

    def _stand_in(self, fitted: ColumnNode, actual: ColumnNode) -> None:
        if actual.dtype == fitted.dtype:
            self.overrides[fitted] = Formula(actual.ref, [actual])
            return
        self.actual[fitted] = actual
        typed = None if self._loses_spelling(fitted, actual) else conformed(actual, fitted.dtype)
        self.overrides[fitted] = Formula((typed or actual).ref, [typed or actual])
        if typed is None:
            advice = "read it as text" if exprs.is_text(fitted.dtype) else "convert it with a cast"
            self.refusals[fitted] = FeatureError(
                f"column {fitted.name!r} was fitted as {fitted.dtype}; {advice}, got {actual.dtype}"
            )

    def _loses_spelling(self, fitted: ColumnNode, actual: ColumnNode) -> bool:
        """Whether numbers came for text, and a category such as "007" can't be told from them."""
        if not (exprs.is_text(fitted.dtype) and actual.dtype.is_numeric()):
            return False
        for text in self._learned_texts(fitted.name):
            numbers = text.cast(pl.Int64, strict=False).cast(pl.String)
            if (numbers != text).any():
                return True
        return False

    def _learned_texts(self, name: str) -> Iterator[pl.Series]:
        for operation in self._state.operations:
            if isinstance(operation, Operation):
                table, groups = operation.learned.table, operation.groups
                own = table is not None and "category" in table and operation.inputs[0].name == name
                found = [table["category"]] if own and table is not None else []
                if groups:
                    keys = zip(operation.spec.keys, groups.table, strict=True)
                    found += [values for key, values in keys if key.name == name]
                yield from (text.cast(pl.String) for text in found if exprs.is_text(text.dtype))

    def _as_number(self, fitted: ColumnNode) -> ColumnNode:
        """For arithmetic: floats, where the fitted integers might not hold the new values."""
        actual = self.actual.get(fitted)
        if actual and fitted.dtype == pl.Float64 and _is_whole(actual.dtype):
            return actual
        if actual is None or not _is_whole(fitted.dtype) or isinstance(actual.dtype, pl.Null):
            return fitted
        if exprs.is_text(actual.dtype):
            is_flag = isinstance(fitted.dtype, pl.Boolean)
            return fitted if is_flag else conformed(actual, pl.Float64()) or fitted
        if fitted.dtype == pl.Int64 and actual.dtype.is_integer() and actual.dtype != pl.UInt64:
            return fitted
        return actual if exprs.is_number(actual.dtype) else fitted

    def _affected(self, operation: Operation) -> list[Operation]:
        """The operation, or the parts of a block, that read a column of another type."""
        spec = operation.spec
        has_new_key = any(key in self.actual for key in spec.keys)
        if not spec.is_block:
            return [operation] * (has_new_key or any(x in self.actual for x in spec.inputs))
        by_type: defaultdict[tuple[pl.DataType, pl.DataType], list[int]] = defaultdict(list)
        for at, node in enumerate(spec.inputs):
            if has_new_key or node in self.actual:
                by_type[node.dtype, self.actual.get(node, node).dtype].append(at)
        return list(map(operation.part, by_type.values()))

    def _follow(self, operation: Operation) -> None:
        rule, fitted = operation.spec.rule, operation.inputs
        keys = list(map(self._as_text, operation.spec.keys))
        offers = [list(map(self._as_text, fitted))]
        if rule.takes is as_number or rule.any_type:
            offers.insert(0, list(map(self._as_number, fitted)))
        if rule.any_type:
            given = [self.actual.get(node, node) for node in fitted]
            offers[:0] = [given] * (not isinstance(given[0].dtype, pl.Null | pl.Struct))
        for inputs in offers:
            if inputs == list(fitted) and keys == list(operation.spec.keys):
                continue
            with suppress(FeatureError, pl.exceptions.PolarsError):
                twin = operation.on(inputs, keys)
                for output, actual in zip(operation.outputs, twin.outputs, strict=True):
                    self._stand_in(output, actual)
                if operation.block and twin.block and twin.block.bag:
                    self._stand_in(operation.block.inputs[0], twin.block.inputs[0])
                return

    def _follow_lookback(self, lookback: Lookback) -> None:
        """Keys and times are brought to their fitted types, which both tables then share."""
        for key in lookback.keys:
            if (text := self._as_text(key)) is not key:
                self.overrides[as_group(key)] = Formula(text.ref, [text])
        told, fitted = self.history or self, lookback.value
        value = told._as_text(fitted) if fitted.dtype == pl.Enum else told._as_number(fitted)
        if lookback.times and value is not fitted:
            for output, actual in zip(lookback.outputs, lookback.on(value).outputs, strict=True):
                self._stand_in(output, actual)

    def _as_text(self, fitted: ColumnNode) -> ColumnNode:
        """An `Enum` as any text, so that a new category is unseen, and no error."""
        actual = self.actual.get(fitted)
        if actual and isinstance(fitted.dtype, pl.Enum) and isinstance(actual.dtype, pl.Null):
            return fitted
        if actual is None or not isinstance(fitted.dtype, pl.Enum):
            return fitted
        if actual.dtype.is_float() and fitted.dtype.categories.str.contains(r"\.").any():
            return actual.derive(exprs.nan_to_null(actual.ref).cast(pl.String), pl.String())
        return fitted if fitted in self.refusals else conformed(actual, pl.String()) or fitted

    def _follow_expression(self, expression: Expression) -> None:
        inputs = list(map(self._as_number, expression.inputs))
        if inputs == list(expression.inputs) or not _polars.is_arithmetic(expression.expr):
            return
        pairs = zip(inputs, expression.inputs, strict=True)
        inputs = [new if new is old else as_number(new) for new, old in pairs]
        with suppress(pl.exceptions.PolarsError):
            ((_, dtype),) = resolve(expression.expr, {x.name: x.dtype for x in inputs}, ())
            (output,) = expression.outputs
            formula = Formula(expression.expr, inputs, by_name=True)
            self._stand_in(output, ColumnNode(output.name, dtype, formula))


def _is_whole(dtype: pl.DataType) -> bool:
    return exprs.is_number(dtype) and not dtype.is_float()
