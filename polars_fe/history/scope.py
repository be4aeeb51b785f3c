"""Named intermediate columns inside one expression."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import count

import polars as pl


class Scope:
    """The fields of a struct, so that each is computed once for each partition of a window."""

    def __init__(self, columns: Mapping[str, pl.Expr]) -> None:
        self._struct = pl.struct(expr.alias(name) for name, expr in columns.items())
        self._names = (f"#field{number}" for number in count())

    def let(self, expr: pl.Expr) -> pl.Expr:
        """Compute a column from the fields so far, and return the field that holds it."""
        name = next(self._names)
        self._struct = self._struct.struct.with_fields(expr.alias(name))
        return pl.field(name)

    def result(self, expr: pl.Expr) -> pl.Expr:
        """An expression of the fields, for use outside the scope."""
        return self._struct.struct.with_fields(expr.alias("#result")).struct.field("#result")
