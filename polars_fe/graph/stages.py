"""The stages that compute a plan on rows in memory. They hold no nodes, so they can be pickled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import polars as pl

from polars_fe.graph.bag import Bag
from polars_fe.numerics import Array

# On more rows than this, one expression for each column costs less than stacking the columns.
MOST_STACKED_ROWS = 16_000

Layers: TypeAlias = Sequence[list[pl.Expr]]


class Template(NamedTuple):
    """A block's formula on its columns laid end to end, as the one column `input`.

    Each of the `parameters`, shaped `[group, column]`, becomes a column of that name beside it.
    """

    input: str
    dtype: pl.DataType
    parameters: Mapping[str, Array]
    layers: Layers
    output: pl.Expr
    most_rows: int = MOST_STACKED_ROWS


class Stack(NamedTuple):
    """Runs a template on the columns `inputs`, which are at these `positions` of its block."""

    inputs: list[str]
    outputs: list[str]
    template: Template | Bag
    positions: list[int]
    groups: str | None


class Query(NamedTuple):
    """Runs layers of `with_columns`, and keeps the `outputs`."""

    inputs: list[str]
    outputs: list[str]
    layers: Layers


Stage: TypeAlias = Stack | Query
