"""The call of a transform with all that is nested in it, as both of its uses see it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from polars_fe import _polars, exprs
from polars_fe.core.call import Call, shown
from polars_fe.core.lookback import HistoryRule
from polars_fe.core.resolve import Columns, parts_of
from polars_fe.core.rule import Rule


class Modifier(NamedTuple):
    """A call of `.alias`, `.cast` or a method of `.name`."""

    method: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def on(self, expr: pl.Expr) -> pl.Expr:
        owner = expr if self.method in ("alias", "cast") else expr.name
        modified: pl.Expr = getattr(owner, self.method)(*self.args, **self.kwargs)
        return modified

    def __str__(self) -> str:
        arguments = [*map(shown, self.args), *(f"{k}={shown(v)}" for k, v in self.kwargs.items())]
        space = "" if self.method in ("alias", "cast") else ".name"
        return f"{space}.{self.method}({', '.join(arguments)})"


class Nest(_polars.DeferredExpr):
    call: Call
    rule: Rule
    columns: Columns
    keys: tuple[str | pl.Expr, ...]
    modifiers: tuple[Modifier, ...]
    depth: int

    def walk(self) -> Iterator[Nest]:
        """Itself, and every transform among its inputs and keys, however deep."""
        yield self
        others = [] if self.rule.others is None else parts_of(self.rule.others)
        for part in (*parts_of(self.columns), *others, *self.keys):
            if isinstance(part, Nest):
                yield from part.walk()

    @cached_property
    def targets(self) -> list[str]:
        """The targets that it names. The first serves any transform in it that names none."""
        uses = (nest.rule.supervision for nest in self.walk())
        return list(dict.fromkeys(use.target for use in uses if use and use.target))

    @cached_property
    def reserved(self) -> list[str]:
        """The columns that have a role in it, so that its selectors skip them."""
        uses = (nest.rule.supervision for nest in self.walk())
        folds = [use.folds for use in uses if use and isinstance(use.folds, str)]
        rules = (nest.rule for nest in self.walk())
        times = [x for rule in rules if isinstance(rule, HistoryRule) for x in rule.time_names]
        return [*self.targets, *folds, *times]

    def modified(self, expr: pl.Expr) -> pl.Expr:
        for modifier in self.modifiers:
            expr = modifier.on(expr)
        return expr

    @property
    def is_aliased(self) -> bool:
        return any(modifier.method == "alias" for modifier in self.modifiers)

    def renamed(self, name: str) -> str:
        """What an output that the formula calls `name` is called in the end."""
        return self.modified(exprs.column(name)).meta.output_name()

    def __str__(self) -> str:
        over = f".over({', '.join(map(shown, self.keys))})" if self.keys else ""
        return f"{self.call}{over}{''.join(map(str, self.modifiers))}"

    __repr__ = __str__
