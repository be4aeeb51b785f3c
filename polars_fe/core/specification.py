"""What one transform is to do with particular columns, before it has learned anything."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import polars as pl

from polars_fe.core.call import Call
from polars_fe.core.rule import Rule
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode


@dataclass(frozen=True, eq=False)
class Specification:
    """The inputs are one column, the columns of a joint rule, or a block of like columns."""

    step: int
    call: Call
    rule: Rule
    inputs: Sequence[ColumnNode]
    # How many of the inputs, at the end, are the rule's `others`.
    others: int = 0
    keys: Sequence[ColumnNode] = ()
    target: ColumnNode | None = None
    # A count of folds, or the column of their labels.
    folds: int | ColumnNode | None = None
    # What the call's `.alias` and `.name` do to the name of an output.
    rename: Callable[[str], str] | None = None
    # For an aggregate, its own type; the rule then gets this instead of the types of the inputs.
    given_type: pl.DataType | None = None
    # The inputs as the rule takes them. For a block, the first stands for all.
    prepared: Sequence[ColumnNode] = field(init=False)
    dtype: pl.DataType = field(init=False)
    wave: int = field(init=False)

    def __post_init__(self) -> None:
        inputs = self.inputs[:1] if self.is_block else self.inputs
        learns = self.rule.learn is not None
        vars(self).update(
            prepared=list(map(self._prepared, inputs)),
            dtype=self.rule.gives(
                [self.given_type] if self.given_type else [x.dtype for x in inputs]
            ),
            wave=max(node.wave for node in (*inputs, *self.keys)) + learns,
        )

    @property
    def is_block(self) -> bool:
        return not self.rule.joint and len(self.inputs) > 1

    @property
    def monotone(self) -> str | None:
        return None if self.keys else self.rule.monotone

    @property
    def place(self) -> str:
        return place_of(self.call, [node.name for node in self.inputs[:2]])

    def _prepared(self, node: ColumnNode) -> ColumnNode:
        try:
            return self.rule.takes(node)
        except FeatureError as error:
            error.column = node.name if len(self.inputs) > 1 else None
            raise

    def expected_names(self, *, inline: bool = False) -> Sequence[str] | None:
        """The outputs' names as the formula gives them; None if the outputs must wait for it."""
        if self.rule.learned_type and not (inline and self.rule.inline_names):
            return None
        names = (inline and self.rule.inline_names) or self.rule.names
        own = [node.name for node in self.inputs]
        if not self.is_block:
            return names(own) if names else own[:1] if self.rule.learn else None
        return [(names([name]) or own)[0] for name in own] if names else own

    def outputs(self, written: Sequence[str], dtype: pl.DataType | None = None) -> list[ColumnNode]:
        """New nodes, with no definition yet. Later steps can be planned on them meanwhile."""
        if not self.is_block:
            check_new_names(written)
        names = map(self.rename, written) if self.rename else written
        typed = zip(names, self.types_of(written, dtype), strict=True)
        return [ColumnNode(name, own, None, self, at) for at, (name, own) in enumerate(typed)]

    def types_of(
        self, written: Sequence[str], dtype: pl.DataType | None = None
    ) -> list[pl.DataType]:
        types = self.rule.types
        return [types[name] for name in written] if types else [dtype or self.dtype] * len(written)


def place_of(call: Call, names: Sequence[str]) -> str:
    return f"{call.name}, column {names[0]!r}" if len(names) == 1 else call.name


def check_new_names(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        name, _ = Counter(names).most_common(1)[0]
        raise FeatureError(f"two of its outputs would be called {name!r}; rename one's source")
