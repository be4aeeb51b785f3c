"""Bins as text."""

import math
from collections.abc import Sequence

import polars as pl

from polars_fe import _polars
from polars_fe.core.operation import Operation
from polars_fe.graph import ColumnNode
from polars_fe.stats.groups import Groups


def intervals(edges: Sequence[float], right_closed: bool) -> list[str]:
    """The exact interval of each bin between these inner edges."""
    starts, ends = ["(-inf"], []
    for edge in edges:
        # An edge right beside a tied value reads better as that value, closed on the other side.
        beside = math.nextafter(edge, math.inf if right_closed else -math.inf)
        text, other = (repr(value + 0.0).removesuffix(".0") for value in (edge, beside))
        flips = beside == 0 or len(other) + 4 < len(text)
        text, closes = (other, not right_closed) if flips else (text, right_closed)
        ends.append(f"{text}]" if closes else f"{text})")
        starts.append(f"({text}" if closes else f"[{text}")
    return [f"{start}, {end}" for start, end in zip(starts, [*ends, "inf)"], strict=True)]


def with_intervals(table: pl.DataFrame, x: ColumnNode, groups: Groups | None) -> pl.DataFrame:
    """Add `interval` to a table of `group` and `category`, if `x` holds the codes of bins."""
    cut = x.definition
    if not (isinstance(cut, Operation) and "right_closed" in cut.spec.call.options):
        return table
    if cut.learned.table is None or x.dtype != pl.UInt32 or cut.groups not in (None, groups):
        return table
    by_group = _polars.group_by(cut.learned.table.drop_nulls("edge"), ["group"])
    edges = _polars.collect_small(by_group.agg("edge"))
    texts = {g: intervals(own, cut.spec.call.options["right_closed"]) for g, own in edges.rows()}

    def text(group: int, code: int | None) -> str | None:
        if code is None:
            return "missing"
        # Over all groups together, a code stands for a different interval in each.
        if cut.groups and group == cut.groups.size:
            return f"bin {code}"
        return texts.get(group if cut.groups else 0, ["(-inf, inf)"])[code]

    labels = [text(*row) for row in table.select("group", "category").rows()]
    return table.with_columns(interval=pl.Series(labels, dtype=pl.String))
