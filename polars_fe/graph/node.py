"""One column at one point of a pipeline, and how it is computed."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from functools import wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar

import polars as pl

from polars_fe import exprs
from polars_fe.graph.bag import Bag
from polars_fe.graph.operations import NamedOperation
from polars_fe.graph.stages import Template

P = ParamSpec("P")
T = TypeVar("T")
_serials = itertools.count()


class Form(NamedTuple):
    """Which of its formulas a node is asked for."""

    # For the training rows, which get out-of-fold values.
    training: bool = False
    # For so many rows that the Polars back end takes its long forms.
    long: bool = False
    # With each named operation as a node of its own, for a translator to read.
    named: bool = False


class Block(NamedTuple):
    """Like columns with one formula. Output `i` reads `inputs[i]`, and any numbers of `groups`."""

    inputs: Sequence[ColumnNode]
    groups: ColumnNode | None
    template: Template | Bag
    # For a bag, any formula that gives every output from the shared input and a position.
    member: Callable[[pl.Expr, pl.Expr], pl.Expr] | None = None

    @property
    def bag(self) -> Bag | None:
        """If the outputs are mostly zero, how their cells follow from the one input they share."""
        return self.template if isinstance(self.template, Bag) else None


class Definition(Protocol):
    """How some nodes are computed. Each knows its `position` among them."""

    @property
    def reads(self) -> Sequence[ColumnNode]:
        """All that any of the nodes reads, on the training rows."""

    @property
    def block(self) -> Block | None:
        """The nodes as a block, if they can be computed all at once."""

    def formula(self, position: int, form: Form, /) -> Formula: ...


class Formula(NamedTuple):
    """The definition of one node.

    A user's expression knows what it reads by name. Ours know it by key.
    """

    expr: pl.Expr | NamedOperation
    reads: Sequence[ColumnNode]
    by_name: bool = False

    @property
    def block(self) -> None:
        return None

    def formula(self, _position: int, _form: Form, /) -> Formula:
        return self


class Origin(Protocol):
    """The transform or expression of a step that writes a node."""

    @property
    def step(self) -> int: ...

    @property
    def inputs(self) -> Sequence[ColumnNode]: ...

    @property
    def place(self) -> str:
        """How an error names it."""

    @property
    def monotone(self) -> str | None:
        """What it does to the order of an input's values, if it keeps it. `Rule` lists the ways."""

    @property
    def wave(self) -> int:
        """How many transforms, one after another, must learn before the node can be computed."""


class ColumnNode:
    """Its `key` names it inside queries, uniquely.

    It has no definition if the data supplies it, or while its step is still learning. A wide table
    has thousands, so a node makes nothing until it is asked.
    """

    __slots__ = (
        "_key", "_memo", "_ready", "_ref", "definition", "dtype", "is_source", "name", "origin",
        "position", "serial",
    )  # fmt: skip

    def __init__(
        self,
        name: str,
        dtype: pl.DataType,
        definition: Definition | None = None,
        origin: Origin | None = None,
        position: int = 0,
        *,
        source: bool = False,
    ) -> None:
        self.name = name
        self.dtype = dtype
        self.definition = definition
        self.origin = origin
        self.position = position
        self.is_source = self._ready = source
        self.serial = next(_serials)
        self._key = name if source else None
        self._ref: pl.Expr | None = None
        self._memo: dict[Hashable, Any] | None = None

    @property
    def key(self) -> str:
        if self._key is None:
            self._key = f"{self.name}#{self.serial}"
        return self._key

    @property
    def ref(self) -> pl.Expr:
        if self._ref is None:
            self._ref = exprs.column(self.key)
        return self._ref

    @property
    def wave(self) -> int:
        return self.origin.wave if self.origin else 0

    def derive(
        self, expr: pl.Expr | NamedOperation, dtype: pl.DataType, *others: ColumnNode
    ) -> ColumnNode:
        return ColumnNode(self.name, dtype, Formula(expr, (self, *others)))

    def converted(
        self, purpose: str, how: Callable[[pl.Expr], pl.Expr], dtype: pl.DataType
    ) -> ColumnNode:
        """The column in another form, made once for all who need it for this purpose."""
        return self.remember(
            purpose, lambda: ColumnNode(self.name, dtype, Conversion(self, how, purpose))
        )

    def remember(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` returned when it was first called for this key."""
        if self._memo is None:
            self._memo = {}
        if key not in self._memo:
            self._memo[key] = make()
        made: T = self._memo[key]
        return made

    def is_ready(self) -> bool:
        """Whether everything upstream has finished learning."""
        return are_ready([self])


class Conversion(NamedTuple):
    """The definition of a node that is a function of one other, and of nothing learned."""

    source: ColumnNode
    how: Callable[[pl.Expr], pl.Expr]
    purpose: str

    @property
    def reads(self) -> Sequence[ColumnNode]:
        return (self.source,)

    @property
    def block(self) -> None:
        return None

    def formula(self, _position: int, _form: Form, /) -> Formula:
        return Formula(self.how(self.source.ref), self.reads)


def conversion_of(node: ColumnNode, source: ColumnNode, expr: pl.Expr) -> pl.Expr:
    """The conversions that lead from `source` to `node`, applied to another expression."""
    if node is source:
        return expr
    assert isinstance(node.definition, Conversion)
    return node.definition.how(conversion_of(node.definition.source, source, expr))


def made_once(
    make: Callable[Concatenate[ColumnNode, P], T],
) -> Callable[Concatenate[ColumnNode, P], T]:
    """Keep a function's result with its first argument, for all steps to share."""

    @wraps(make)
    def once(node: ColumnNode, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return node.remember((make, *args, *kwargs.items()), lambda: make(node, *args, **kwargs))

    return once


def are_ready(nodes: Sequence[ColumnNode]) -> bool:
    """Whether everything upstream of the nodes has finished learning."""
    waiting = [node for node in nodes if not node._ready]
    visited, seen = [], set()
    while waiting:
        node = waiting.pop()
        if node.definition is None:
            return False
        visited.append(node)
        if id(node.definition) not in seen:
            seen.add(id(node.definition))
            waiting += [read for read in node.definition.reads if not read._ready]
    for node in visited:
        node._ready = True
    return True


# The number of each row, from which counted folds are drawn.
ROW_NUMBER = ColumnNode("#row", pl.UInt64(), source=True)
