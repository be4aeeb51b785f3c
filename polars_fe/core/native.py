"""An operation that needs no data, as one expression for the user's own query."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.operation import Operation
from polars_fe.core.resolve import as_expression
from polars_fe.core.specification import check_new_names
from polars_fe.graph.lowering import Lowering
from polars_fe.graph.node import conversion_of

# The nodes of a part that is repeated rather than shared: among many outputs, and many columns.
_SHORT, _SHORT_IF_WIDE = 24, 200


class _AsFields(Lowering):
    """Computes the parts that a formula repeats once, as the fields of a struct.

    Polars computes such fields again for each output, and plans many of them slowly, but shares
    plain parts that recur in a lazy query. So parts of up to `repeated` nodes stay as they are.
    """

    is_inline = True

    def __init__(self, repeated: int) -> None:
        super().__init__()
        self._repeated = repeated
        self._fields: list[pl.Expr] = []

    def compute_once(self, expr: pl.Expr) -> pl.Expr:
        if expr.meta.is_column() or (not self._fields and _has_at_most(expr, self._repeated)):
            return expr
        self._fields.append(expr.alias(f"#{len(self._fields)}"))
        return pl.field(f"#{len(self._fields) - 1}")

    def whole(self, result: pl.Expr) -> pl.Expr:
        if not self._fields:
            return result
        scope = pl.struct(self._fields[0])
        for expr in [*self._fields[1:], result.alias("#result")]:
            scope = scope.struct.with_fields(expr)
        return scope.struct.field("#result")


def _has_at_most(expr: pl.Expr, most: int) -> bool:
    nodes = [expr]
    for node in nodes:
        if len(nodes) > most:
            return False
        nodes += node.meta.pop()
    return True


def native(operation: Operation, arguments: Sequence[pl.Expr], *, is_wide: bool) -> pl.Expr:
    spec = operation.spec
    fields = _AsFields(_SHORT_IF_WIDE if is_wide else _SHORT if spec.rule.names else 0)
    refs = []
    for source, prepared, argument in zip(spec.inputs, spec.prepared, arguments, strict=True):
        ref = fields.compute_once(exprs.unnamed(argument))
        converted = prepared is not source
        refs.append(fields.compute_once(conversion_of(prepared, source, ref)) if converted else ref)
    pairs = operation.write(refs, operation.params(fields))
    checks.output_width(len(pairs), "ask for fewer, or use a fit and `to_sparse`")
    check_new_names([name for name, _ in pairs])
    if not pairs:
        return as_expression(pl.selectors.empty())
    if len(pairs) == 1:
        return fields.whole(pairs[0][1]).alias(pairs[0][0])
    return fields.whole(pl.struct(expr.alias(name) for name, expr in pairs)).struct.unnest()
