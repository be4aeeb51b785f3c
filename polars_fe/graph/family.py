"""Many outputs that are all read off one value, such as the indicators of a code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.graph.node import Block, ColumnNode, Formula
from polars_fe.graph.stages import Template

Member = Callable[[pl.Expr, pl.Expr], pl.Expr]


class Family(NamedTuple):
    """Output `i` is `member(shared, i)`, and its formula isn't made until something asks for it.

    On a few rows, all families with the same `member` and `dtype`, which is that of `shared`, are
    computed as one stack. So pass the same function each time, or no `dtype` if stacks don't pay.
    """

    names: Sequence[str]
    shared: pl.Expr
    member: Member
    dtype: pl.DataType | None = None

    def outputs(self, shared: pl.Expr) -> list[tuple[str, pl.Expr]]:
        return [(name, self.member(shared, pl.lit(at))) for at, name in enumerate(self.names)]


class Members(Sequence[Formula]):
    """The formulas of a family whose shared value is the node `shared`."""

    def __init__(self, family: Family, shared: ColumnNode) -> None:
        self.family, self.shared = family, shared
        self.block = None
        if family.dtype is not None:
            template = _template(family.member, family.dtype, len(family.names).bit_length() > 8)
            self.block = Block([shared] * len(family.names), None, template)

    def __len__(self) -> int:
        return len(self.family.names)

    def __getitem__(self, at: int) -> Formula:  # type: ignore[override]
        return Formula(self.family.member(self.shared.ref, pl.lit(at)), (self.shared,))


@cache
def _template(member: Member, _dtype: pl.DataType, is_large: bool) -> Template:
    positions = np.arange(1 << 20, dtype=np.uint32) if is_large else np.arange(256, dtype=np.uint8)
    return Template(
        "#shared", {"#at": positions[None]}, (), member(pl.col("#shared"), pl.col("#at"))
    )
