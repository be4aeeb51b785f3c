"""Turning the parts of a formula into nodes, or into the template of a block."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import polars as pl

from polars_fe.graph.lowering import Lowering
from polars_fe.graph.node import ColumnNode, Form, Formula
from polars_fe.graph.operations import Check, Fallback, NamedOperation, arguments_of
from polars_fe.graph.plan import Plan
from polars_fe.graph.stages import Template
from polars_fe.numerics import Array


class Builder(Lowering):
    """Makes formulas of expressions that read the `known` nodes.

    Polars runs one expression faster than several nodes, so a named operation stays a node only
    in the form that asks for it.
    """

    def __init__(self, known: Iterable[ColumnNode], form: Form = Form()) -> None:  # noqa: B008
        super().__init__(long=form.long)
        self._named = form.named
        self._nodes = {node.key: node for node in known}

    def formula(self, expr: pl.Expr | NamedOperation) -> Formula:
        if len(self._nodes) == 1:
            return Formula(expr, list(self._nodes.values()))
        parts = [expr] if isinstance(expr, pl.Expr) else arguments_of(expr)
        keys = dict.fromkeys(key for part in parts for key in part.meta.root_names())
        return Formula(expr, [self._nodes[key] for key in keys])

    def compute_once(self, expr: pl.Expr) -> pl.Expr:
        return expr if expr.meta.is_column() else self.node(expr).ref

    def apply(self, operation: NamedOperation) -> pl.Expr:
        return self.node(operation).ref if self._named else super().apply(operation)

    def with_fallback(self, best: pl.Expr, simpler: Callable[[], pl.Expr | Check]) -> pl.Expr:
        return self.apply(Fallback(best, simpler())) if self._named else best

    def node(self, expr: pl.Expr | NamedOperation, dtype: pl.DataType | None = None) -> ColumnNode:
        node = ColumnNode("", dtype or pl.Unknown(), self.formula(expr))
        self._nodes[node.key] = node
        return node


class TemplateBuilder(Builder):
    """For a block's columns laid end to end: a number that differs among them is a column too."""

    def __init__(self, stacked: ColumnNode, prepared: ColumnNode) -> None:
        super().__init__([prepared])
        self._stacked = stacked
        self._parameters: dict[str, Array] = {}

    def number(self, values: Array) -> pl.Expr:
        if values.ndim < 2:
            return super().number(values)
        node = ColumnNode(f"#{len(self._parameters)}", pl.Float64(), source=True)
        self._nodes[node.key], self._parameters[node.key] = node, values
        return node.ref

    def template(self, expr: pl.Expr) -> Template:
        layers = Plan(self.formula(expr).reads).layers
        return Template(self._stacked.key, self._stacked.dtype, self._parameters, layers, expr)
