"""Bringing new data to the types that the fit saw, where nothing is lost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from polars_fe import exprs
from polars_fe.core.operation import Operation
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode, Formula
from polars_fe.model.state import State


class Conformance:
    """Formulas that replace those of values whose type differs in the new data.

    `copies` set those columns aside first. A value in `refusals` is an error if it is needed.
    """

    def __init__(self, state: State, schema: Mapping[str, pl.DataType]) -> None:
        self.overrides: dict[ColumnNode, Formula] = {}
        self.refusals: dict[ColumnNode, FeatureError] = {}
        self.copies: dict[ColumnNode, pl.Expr] = {}
        self._flexible: defaultdict[ColumnNode, list[Operation]] = defaultdict(list)
        for operation in state.operations:
            if isinstance(operation, Operation) and operation.rule.any_type:
                self._flexible[operation.inputs[0]].append(operation)
        for name, source in state.sources.items():
            if name in schema and schema[name] != source.dtype:
                actual = ColumnNode(name, schema[name])
                self.copies[actual] = source.ref.alias(actual.key)
                self._stand_in(source, actual)

    def _stand_in(self, fitted: ColumnNode, actual: ColumnNode) -> None:
        expr = conformed(actual.ref, actual.dtype, fitted.dtype, fitted.name)
        self.overrides[fitted] = Formula(actual.ref if expr is None else expr, [actual])
        if expr is None:
            advice = "`to_number`" if exprs.is_text(actual.dtype) else "a cast"
            self.refusals[fitted] = FeatureError(
                f"column {fitted.name!r} was fitted as {fitted.dtype}; convert it with {advice}, "
                f"got {actual.dtype}"
            )
        for operation in self._flexible[fitted]:
            try:
                rebuilt = replace(operation, inputs=[actual], outputs=None).build()
            except FeatureError:
                continue
            for output, twin in zip(operation.outputs or (), rebuilt, strict=True):
                self._stand_in(output, twin)


def conformed(x: pl.Expr, actual: pl.DataType, fitted: pl.DataType, name: str) -> pl.Expr | None:
    """`x` in the fitted type, in a query that raises if a value would change; None if all would."""
    if actual == fitted:
        return x
    if isinstance(actual, pl.Null) or (
        exprs.is_text(actual) and fitted in (pl.String, pl.Categorical)
    ):
        return x.cast(fitted)
    if isinstance(actual, pl.List | pl.Array) and isinstance(fitted, pl.List):
        inner = conformed(pl.element(), actual.inner, fitted.inner, name)  # type: ignore[arg-type]
        return None if inner is None else x.cast(pl.List(actual.inner)).list.eval(inner)
    if not _same_kind(actual, fitted):
        # Readers give an empty column any type, so only values are a fault.
        if not (exprs.is_text(actual) or actual.is_float()):
            return None
        result, lost = pl.lit(None, fitted), ~exprs.is_missing(x, actual)
    elif actual.is_float() and fitted.is_float():
        result = x.cast(fitted)
        lost = result.is_infinite() & x.is_finite()
    elif exprs.is_text(actual):
        result = x.cast(pl.String).cast(fitted, strict=False)
        lost = result.is_null() & x.is_not_null()
    else:
        x = exprs.nan_to_null(x) if actual.is_float() else x
        result = x.cast(fitted, strict=False)
        lost = result.cast(actual, strict=False).ne_missing(x)
    kind = "an Enum of other values" if isinstance(fitted, pl.Enum) else fitted
    advice = "; `to_number` reads text" if exprs.is_text(actual) and fitted.is_numeric() else ""
    message = f"column {name!r} was fitted as {kind}, which can't hold its {actual} value{advice}"
    return exprs.checked(result, bad=lost, shown=x, message=message)


def _same_kind(actual: pl.DataType, fitted: pl.DataType) -> bool:
    if isinstance(actual, pl.Date | pl.Datetime) and isinstance(fitted, pl.Date | pl.Datetime):
        # Between zones the instant stays; between a zone and none it would be a guess.
        zones = [getattr(dtype, "time_zone", None) for dtype in (actual, fitted)]
        return (zones[0] is None) == (zones[1] is None)
    return any(
        test(actual) and test(fitted)
        for test in (exprs.is_number, exprs.is_text, lambda dtype: isinstance(dtype, pl.Duration))
    )
