"""Columns as a graph of nodes, the named operations among them, and plans that compute them."""

from polars_fe.graph.node import ROW_NUMBER, ColumnNode, Form, Formula, made_once
from polars_fe.graph.plan import Plan, layered, sources_of, with_row_numbers

__all__ = [
    "ROW_NUMBER",
    "ColumnNode",
    "Form",
    "Formula",
    "Plan",
    "layered",
    "made_once",
    "sources_of",
    "with_row_numbers",
]
