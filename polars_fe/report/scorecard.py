"""The bins of a fitted pipeline, with what the target did in each."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from polars_fe.core.operation import Operation
from polars_fe.model.state import State
from polars_fe.report.tables import group_names
from polars_fe.transforms.bin_search import scorecard
from polars_fe.transforms.categories import labels_of
from polars_fe.transforms.intervals import MEANINGS, binner_of, meanings

_FIGURES = {
    "count": pl.Int64(),
    "positives": pl.Int64(),
    **dict.fromkeys(("woe", "iv", "mean"), pl.Float64()),
}
_BLANK = pl.Schema({**MEANINGS, **_FIGURES}).to_frame()
_SHOWN = ["feature", "bin", "lower", "upper", "values", "count", "positives", "woe", "iv"]
_KEYS = ["group", "bin"]


class Card(NamedTuple):
    """One feature: its binner, its `woe_encode`, or both."""

    feature: str
    cut: Operation | None
    encoder: Operation | None

    @property
    def steps(self) -> list[Operation]:
        return [each for each in (self.cut, self.encoder) if each]

    def table(self) -> pl.DataFrame:
        """The columns of `MEANINGS` and the figures. `group` is a name, as in `params`."""
        cut, groups = self.cut, self.steps[-1].groups
        if self.encoder:
            figures = _encoded(self.encoder)
        else:
            assert cut is not None
            figures = _binned(cut)
        if cut and cut.groups in (None, groups):
            bins = meanings(cut)
            if groups and not cut.groups:
                numbers = pl.int_range(groups.size + 1, dtype=pl.UInt32, eager=True)
                bins = numbers.to_frame("group").join(bins.drop("group"), how="cross")
            counted = [name for name in figures.columns if name in _FIGURES and name != "mean"]
            figures = bins.join(figures, _KEYS, how="full", nulls_equal=True, coalesce=True)
            # An encoder has no row for an empty bin.
            figures = figures.with_columns(pl.col(counted).fill_null(0))
        table = pl.concat([_BLANK, figures], how="diagonal_relaxed").sort(_KEYS, nulls_last=True)
        code = pl.format("bin {}", "bin").fill_null("missing")
        return table.with_columns(
            feature=pl.lit(self.feature),
            group=group_names(groups).gather(table["group"]),
            label=pl.col("label").fill_null(code),
            mean=pl.col("mean").fill_nan(None),
        )


def cards(state: State) -> Iterator[Card]:
    operations = [each for each in dict.fromkeys(state.operations) if isinstance(each, Operation)]
    encoded = {
        each: binner_of(each.inputs[0])
        for each in operations
        if each.spec.call.name == "woe_encode"
    }
    read = set(encoded.values())
    renamed = {
        old: new
        for each in operations
        if each.spec.call.name == "renamed"
        for old, new in zip(each.inputs, each.outputs, strict=True)
    }
    for each in operations:
        last = each.outputs[0] if each.outputs else None
        is_binner = last is not None and binner_of(last) is each
        if last and (each in encoded or (is_binner and each not in read)):
            while last in renamed:
                last = renamed[last]
            yield Card(last.name, encoded.get(each, each), each if each in encoded else None)


def bins(state: State) -> pl.DataFrame:
    blank = _BLANK.with_columns(pl.lit("").alias(name) for name in ("feature", "group"))
    table = pl.concat([blank, *map(Card.table, cards(state))], how="diagonal_relaxed")
    return table.select(*_SHOWN, *["group"] * bool(table["group"].count()))


def _encoded(encoder: Operation) -> pl.DataFrame:
    table = encoder.learned.table
    assert table is not None
    category, figures = pl.col("category"), pl.col("count", "positives", "woe", "iv")
    if binner_of(encoder.inputs[0]):
        return table.select("group", category.to_physical().cast(pl.UInt32).alias("bin"), figures)
    place = pl.int_range(pl.len(), dtype=pl.UInt32).over("group")
    return table.with_columns(label=labels_of(table["category"])).select(
        "group",
        pl.when(category.is_not_null()).then(place).alias("bin"),
        pl.when(category.is_not_null()).then(pl.concat_list("label")).alias("values"),
        "label",
        figures,
    )


def _binned(cut: Operation) -> pl.DataFrame:
    """The figures that the binner learned itself, if it had a target."""
    table = cut.learned.table
    assert table is not None
    if "category" in table.columns:
        return _merged(table)
    if "interval" not in table.columns:
        return _BLANK.select(_KEYS)
    place = pl.int_range(pl.len(), dtype=pl.UInt32).over("group")
    code = pl.when(pl.col("interval") != "missing").then(place).alias("bin")
    return table.select("group", code, pl.selectors.by_name(*_FIGURES, require_all=False))


def _merged(table: pl.DataFrame) -> pl.DataFrame:
    count, totals = pl.col("_count"), {"count": pl.sum("_count")}
    if "_mean" in table.columns:
        totals["mean"] = (count / count.sum() * pl.col("_mean")).sum()
    if "_positives" not in table.columns:
        return table.group_by(_KEYS).agg(**totals)
    parts = table.group_by(_KEYS).agg(**totals, positives=pl.sum("_positives")).sort(_KEYS)
    return pl.concat(
        part.with_columns(**scorecard(part["count"].to_numpy(), part["positives"].to_numpy()))
        for part in parts.partition_by("group")
    )
