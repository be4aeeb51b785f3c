"""What the plan of a user's query says about its rows."""

from contextlib import suppress
from typing import Any, NamedTuple

import polars as pl


def is_bare_frame(query: pl.LazyFrame) -> bool:
    """Whether it is `df.lazy()` and nothing more."""
    return query.explain(optimized=False).startswith("DF [")


def is_plain_parquet(query: pl.LazyFrame) -> bool:
    """Whether its length and its first rows cost next to nothing."""
    nodes = [line.strip() for line in query.explain().splitlines()]
    plain = ("Parquet SCAN", "PROJECT ", "ESTIMATED ROWS", "simple π")
    return all(node.startswith(plain) for node in nodes if node)


def scanned_paths(plain: pl.LazyFrame) -> list[str]:
    """The files of a query that `is_plain_parquet`."""
    plan = plain._ldf.visit()
    while inputs := plan.get_inputs():
        plan.set_node(inputs[0])
    # Polars shows no scan of bytes.
    with suppress(NotImplementedError):
        return list(plan.view_current_node().paths)
    return []


class RowOrder(NamedTuple):
    """`upset_by` names a method that may give its rows in another order in each run.

    If a later sort by columns settles that order, provided no rows tie, they are `sorted_by`.
    """

    upset_by: str | None = None
    sorted_by: tuple[str, ...] = ()


def row_order(query: pl.LazyFrame) -> RowOrder:
    plan = query._ldf.visit()

    def order_of(number: int) -> RowOrder:
        plan.set_node(number)
        inputs = plan.get_inputs()
        node: Any = None
        # Polars shows no Python callback, and no scan of bytes.
        with suppress(NotImplementedError):
            node = plan.view_current_node()
        if method := _upsetting_method(node):
            return RowOrder(method)
        upset = next((order for order in map(order_of, inputs) if order.upset_by), RowOrder())
        if upset.upset_by and type(node).__name__ == "Sort":
            keys = [plan.view_expression(key.node) for key in node.by_column]
            if all(type(key).__name__ == "Column" for key in keys):
                return RowOrder(upset.upset_by, tuple(key.name for key in keys))
        return upset if len(inputs) == 1 else RowOrder(upset.upset_by)

    return order_of(plan.get_node())


def _upsetting_method(node: Any) -> str | None:
    match type(node).__name__:
        case "Join" if node.options[5] == "none" and node.options[0][0] != "AsOf":
            return "join"
        case "GroupBy" if not (node.maintain_order or node.options.rolling or node.options.dynamic):
            return "group_by"
        case "Distinct" if not node.options[2]:
            return "unique"
        case "Union" if not node.maintain_order:
            return "union"
        case "MapFunction" if node.function[0] == "unpivot":
            return "unpivot"
    return None
