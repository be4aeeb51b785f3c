"""One column of a frame of any size, as labelled cells with their counts."""

from __future__ import annotations

import polars as pl

from polars_fe import checks
from polars_fe.core.resolve import no_such_column
from polars_fe.graph import ColumnNode
from polars_fe.scan.source import Source
from polars_fe.selection.cells import Cells
from polars_fe.stats.base import Learning
from polars_fe.stats.counts import as_category, count_frequent
from polars_fe.transforms.categories import labels_of
from polars_fe.transforms.intervals import intervals

# Among more categories than this, those with a smaller share than one in this many are "other".
_HELD_CATEGORIES = 100_000


def column_of(source: Source, name: str, argument: str = "column") -> ColumnNode:
    checks.require(isinstance(name, str), argument, "be a name", name)
    if name not in source.schema:
        raise no_such_column(name, source.schema)
    return ColumnNode(name, source.schema[name], source=True)


def frequent_cells(x: ColumnNode, top: int) -> Learning[Cells]:
    """The most frequent categories, in that order."""
    table, _, others = yield from count_frequent(as_category(x), _HELD_CATEGORIES)
    table = table.drop_nulls().filter(pl.col("n") > others)
    return Cells(table.sort("n", descending=True, maintain_order=True)["category"].head(top))


def labelled(table: pl.DataFrame, cells: Cells, dtype: pl.DataType) -> pl.DataFrame:
    """Add each `cell`'s `label`, and whether it stands `apart` from the plain ones."""
    if not cells.are_edges:
        labels = labels_of(cells.marks).to_list()
    elif dtype.is_temporal():
        ticks = cells.marks.ceil().cast(pl.Int64).cast(dtype)
        texts = [text.removesuffix(" 00:00:00") for text in map(str, ticks)]
        labels = [f"before {texts[0]}", *(f"from {text}" for text in texts)]
    else:
        labels = interval_labels(
            (cells.marks.ceil() if dtype.is_integer() else cells.marks).to_list()
        )
    names = pl.Series([*labels, "(other)", "(missing)"])
    return table.with_columns(
        label=names.gather(table["cell"]), apart=pl.col("cell") >= cells.unseen
    )


def interval_labels(edges: list[float], right_closed: bool = False) -> list[str]:
    """With as few digits as tell the edges apart."""
    exact = intervals(edges, right_closed)
    if max(map(len, exact)) <= 18:
        return exact
    rounded = ([float(f"{edge:.{digits}g}") for edge in edges] for digits in range(4, 18))
    return intervals(next(r for r in rounded if len(set(r)) == len(set(edges))), right_closed)
