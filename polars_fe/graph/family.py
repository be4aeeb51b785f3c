"""Many outputs that are all read off one value, such as the indicators of a code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe.graph.bag import Bag
from polars_fe.graph.builder import Builder
from polars_fe.graph.node import Block, ColumnNode, Formula
from polars_fe.graph.stages import Template

_MOST_STACKED = 1 << 20
# Gets the shared value and an output's position, which in a stack is a column of positions.
Member = Callable[[pl.Expr, Any], pl.Expr]


class Family(NamedTuple):
    """Output `i` is `member(shared, i)`, and its formula isn't made until something asks for it.

    On a few rows, all families with the same `member` and `dtype`, which is that of `shared`, are
    computed as one stack. So pass the same function each time, or no `dtype` if stacks don't pay.

    A `bag` says how the same outputs follow from `shared` as sparse cells. Such a family may be of
    any width, as long as few enough of its outputs are asked for as columns.
    """

    names: Sequence[str]
    shared: pl.Expr
    member: Member
    dtype: pl.DataType | None = None
    bag: Bag | None = None

    def outputs(self, shared: pl.Expr) -> list[tuple[str, pl.Expr]]:
        return [(name, self.member(shared, at)) for at, name in enumerate(self.names)]


class Members(Sequence[Formula]):
    """The formulas of a family. They may read whatever the builder knows."""

    def __init__(self, family: Family, builder: Builder) -> None:
        self.family, self._builder = family, builder
        self.shared = builder.node(family.shared, family.dtype)
        # A member may add nodes, which must be the same each time that it is asked for.
        self._formulas: dict[int, Formula] = {}
        width = len(family.names)
        template: Template | Bag | None = family.bag
        if family.dtype is not None and width <= _MOST_STACKED:
            template = _template(family.member, family.dtype, width.bit_length() > 8)
        inputs = [self.shared] * width
        self.block = Block(inputs, None, template, family.bag) if template else None

    def __len__(self) -> int:
        return len(self.family.names)

    def __getitem__(self, at: int) -> Formula:  # type: ignore[override]
        if at not in self._formulas:
            self._formulas[at] = self._builder.formula(self.family.member(self.shared.ref, at))
        return self._formulas[at]


class BagColumns(NamedTuple):
    """Some outputs of a bag: their `positions` in it, and their `places` in a list of columns."""

    shared: ColumnNode
    bag: Bag
    positions: list[int]
    places: list[int]


def by_bag(nodes: Sequence[ColumnNode]) -> tuple[list[BagColumns], list[int]]:
    """The nodes that are outputs of each bag, and the places of the others."""
    bags: dict[Bag, BagColumns] = {}
    others = []
    for place, node in enumerate(nodes):
        block = node.definition and node.definition.block
        if not block or (bag := block.bag) is None:
            others.append(place)
            continue
        if (own := bags.get(bag)) is None:
            own = bags[bag] = BagColumns(block.inputs[0], bag, [], [])
        own.positions.append(node.position)
        own.places.append(place)
    return list(bags.values()), others


@cache
def _template(member: Member, dtype: pl.DataType, is_large: bool) -> Template:
    positions = (
        np.arange(_MOST_STACKED, dtype=np.uint32) if is_large else np.arange(256, dtype=np.uint8)
    )
    return Template(
        "#shared", dtype, {"#at": positions[None]}, (), member(pl.col("#shared"), pl.col("#at"))
    )
