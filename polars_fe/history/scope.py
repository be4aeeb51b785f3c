"""Named intermediate columns inside one expression."""

from __future__ import annotations

from collections.abc import Mapping

import polars as pl


class Scope:
    """The fields of a struct, so that each is computed once for each partition of a window."""

    def __init__(self, columns: Mapping[str, pl.Expr]) -> None:
        self._struct = pl.struct(expr.alias(name) for name, expr in columns.items())
        self._names = list(columns)

    def let(self, expr: pl.Expr) -> pl.Expr:
        """Compute a column from the fields so far, and return the field that holds it."""
        self._names.append(name := f"#field{len(self._names)}")
        self._struct = self._struct.struct.with_fields(expr.alias(name))
        return pl.field(name)

    def result(self, outputs: Mapping[str, pl.Expr]) -> pl.Expr:
        """A struct of only the outputs."""
        named = (expr.alias(name) for name, expr in outputs.items())
        return self._struct.struct.with_fields(named).struct.drop(self._names)
