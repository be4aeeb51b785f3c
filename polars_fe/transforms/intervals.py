"""What each code of a binned column stands for."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from polars_fe import _polars
from polars_fe.core.operation import Operation
from polars_fe.graph import ColumnNode
from polars_fe.stats.groups import Groups
from polars_fe.transforms.special_values import digits, special_numbers

MEANINGS = pl.Schema(
    {
        "group": pl.UInt32(),
        "bin": pl.UInt32(),
        "lower": pl.Float64(),
        "upper": pl.Float64(),
        "values": pl.List(pl.String),
        "label": pl.String(),
    }
)
_BINNERS = ("bin_edges", "bin_uniform", "bin_quantile", "bin_kmeans", "bin_by_target")
_NAMED_CATEGORIES = 4


def intervals(edges: Sequence[float], right_closed: bool) -> list[str]:
    """The exact interval of each bin between these inner edges."""
    starts, ends = ["(-inf"], []
    for edge in edges:
        # An edge right beside a tied value reads better as that value, closed on the other side.
        beside = math.nextafter(edge, math.inf if right_closed else -math.inf)
        text, other = digits(edge), digits(beside)
        flips = beside == 0 or len(other) + 4 < len(text)
        text, closes = (other, not right_closed) if flips else (text, right_closed)
        ends.append(f"{text}]" if closes else f"{text})")
        starts.append(f"({text}" if closes else f"[{text}")
    return [f"{start}, {end}" for start, end in zip(starts, [*ends, "inf)"], strict=True)]


def binner_of(x: ColumnNode) -> Operation | None:
    """The operation that made the column, if it holds bins, perhaps renamed or as other numbers."""
    cut = x.definition
    if not isinstance(cut, Operation):
        return None
    name, source = cut.spec.call.name, cut.inputs[0]
    if name == "renamed" or (name == "cast" and x.dtype.is_numeric() and source.dtype.is_numeric()):
        return binner_of(source)
    return cut if name in _BINNERS else None


def meanings(cut: Operation) -> pl.DataFrame:
    """A table in `MEANINGS` of each group's bins, in order. Missing values have no row."""
    table = cut.learned.table
    assert table is not None
    if "category" in table.columns:
        return _merged_meanings(table, pl.Series(cut.learned.scalars["unseen_bin"]))
    return pl.DataFrame(list(_interval_meanings(cut, table)), MEANINGS, orient="row")


def _interval_meanings(cut: Operation, table: pl.DataFrame) -> Iterator[tuple[Any, ...]]:
    options, table = cut.spec.call.options, table.drop_nulls("edge")
    special = [(v, v, [digits(v)], digits(v)) for v in special_numbers(options.get("special", ()))]
    starts = (
        table["group"].to_numpy().searchsorted(np.arange(cut.groups.size + 2 if cut.groups else 2))
    )
    all_edges = table["edge"].to_list()
    for group, (start, stop) in enumerate(pairwise(starts)):
        edges = all_edges[start:stop]
        texts = intervals(edges, options["right_closed"])
        bins = zip([-math.inf, *edges], [*edges, math.inf], [None] * len(texts), texts, strict=True)
        yield from ((group, code, *own) for code, own in enumerate([*bins, *special]))


def _merged_meanings(table: pl.DataFrame, unseen: pl.Series) -> pl.DataFrame:
    values, more = pl.col("values"), pl.col("values").list.len() - _NAMED_CATEGORIES
    rest = pl.when(values.list.len() > _NAMED_CATEGORIES).then(pl.format("{} more", more))
    others = pl.when(pl.col("bin") == pl.lit(unseen).gather("group")).then(pl.lit("(unseen)"))
    named = values.list.head(_NAMED_CATEGORIES).list.join(", ")
    label = pl.concat_str(others, named, rest, separator=", ", ignore_nulls=True)
    by_bin = _polars.group_by(table.drop_nulls("bin"), ["group", "bin"])
    bins = by_bin.agg(values=pl.col("category").sort()).sort("group", "bin")
    blank = pl.lit(None, pl.Float64)
    return _polars.collect_small(
        bins.select("group", "bin", lower=blank, upper=blank, values=values, label=label)
    )


def with_intervals(table: pl.DataFrame, x: ColumnNode, groups: Groups | None) -> pl.DataFrame:
    """Add `interval` to a table of `group` and `category`, if `x` holds the codes of bins."""
    cut = binner_of(x)
    if cut is None or not x.dtype.is_numeric() or cut.groups not in (None, groups):
        return table
    texts = {
        (group, code): text for group, code, text in meanings(cut)["group", "bin", "label"].rows()
    }

    def text(group: int, code: int | None) -> str:
        if code is None:
            return "missing"
        # Over all groups together, a code stands for a different interval in each.
        if cut.groups and group == cut.groups.size:
            return f"bin {code}"
        return str(texts.get((group if cut.groups else 0, code), f"bin {code}"))

    labels = [text(*row) for row in table.select("group", "category").rows()]
    return table.with_columns(interval=pl.Series(labels, dtype=pl.String))
