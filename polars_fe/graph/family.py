"""Many outputs that are all read off one value, such as the indicators of a code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import polars as pl

from polars_fe.graph.bag import Bag
from polars_fe.graph.builder import Builder
from polars_fe.graph.node import Block, ColumnNode, Formula

# Gets the shared value and an output's position.
Member = Callable[[pl.Expr, Any], pl.Expr]


class Family(NamedTuple):
    """Output `i` is `member(shared, i)`, and its formula isn't made until something asks for it.

    With `dtype`, the type of `shared`, the position may be an expression too. An export then reads
    one formula for all the outputs.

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
        inputs, member = [self.shared] * len(self), family.member if family.dtype else None
        self.block = Block(inputs, None, family.bag, member) if family.bag else None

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
