"""Exact counts of the distinct rows of some columns: categories and contingency tables."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe import _polars, limits
from polars_fe.errors import FeatureError, LimitError
from polars_fe.graph import ColumnNode
from polars_fe.graph.lowering import look_up
from polars_fe.graph.node import conversion_of
from polars_fe.stats.base import Batch, Learning, Statistic, Weights, ask
from polars_fe.stats.keys import joined_key

# Summaries wait to be added up until they have doubled and hold this many rows.
_LOOSE_ROWS = 200_000


class Tables(NamedTuple):
    """Partial tables. A count may be short by `error` if rare rows were dropped."""

    parts: list[pl.DataFrame]
    compact_rows: int
    # Of all the rows that were counted: their number, if they have no weights.
    weight: float
    error: float = 0


@dataclass(frozen=True)
class Counts(Statistic[Tables]):
    """A table of the `keys` inputs, their count `n`, and the `sums` of the inputs after them.

    With weights, `n` is their total, as a float, and the sums are weighted.
    With `frequent`, it keeps at most that many rows, the most frequent among them (the Misra-Gries
    summary). With `enough`, it stops growing once it has more rows than that.
    """

    keys: tuple[str, ...]
    sums: tuple[str, ...] = ()
    frequent: int | None = None
    enough: int | None = None
    label = "counts"
    weights = Weights.HONOURED

    def summarize(self, batch: Batch) -> Tables:
        names = self.keys + self.sums
        columns = [s.alias(n) for s, n in zip(batch.values, names, strict=True)]
        if (weight := batch.weight) is not None:
            keys, summed = columns[: len(self.keys)], columns[len(self.keys) :]
            columns = [*keys, *(series * weight for series in summed), weight.alias("n")]
        frame = _polars.frame_of(columns)
        table = self._grouped(frame, batch.may_stream)
        # Categorical codes differ between processes.
        table = table.cast({pl.Categorical: pl.String}) if pl.Categorical in table.dtypes else table
        return self._bounded(table, table["n"].to_numpy().sum().item(), 0, whole=batch.room is None)

    def merge(self, left: Tables, right: Tables) -> Tables:
        if self.enough is not None and left.compact_rows > self.enough:
            return left
        joined = Tables(
            left.parts + right.parts,
            max(left.compact_rows, right.compact_rows),
            left.weight + right.weight,
            left.error + right.error,
        )
        loose = sum(map(len, joined.parts))
        most_loose = min(max(2 * joined.compact_rows, _LOOSE_ROWS), 1.25 * limits.DISTINCT_VALUES)
        if len(joined.parts) < 64 and loose < most_loose:
            return joined
        return self.compacted(joined)

    def compacted(self, tables: Tables) -> Tables:
        if len(tables.parts) == 1:
            return tables
        loose = pl.concat(tables.parts)
        if len(loose) > limits.DISTINCT_VALUES and not self.frequent:
            # Hashes show that there are too many in a fraction of the memory that grouping takes.
            hashes = np.sort(np.concatenate([p[self.keys].hash_rows() for p in tables.parts]))
            if np.count_nonzero(hashes[1:] != hashes[:-1]) >= limits.DISTINCT_VALUES:
                raise too_many_values()
        table = self._grouped(loose)
        return self._bounded(table, tables.weight, tables.error, whole=False)

    def _grouped(self, frame: pl.DataFrame, stream: bool = False) -> pl.DataFrame:
        sums = [pl.col(name).sum() for name in self.sums]
        grouped = _polars.group_by(frame, self.keys)
        if "n" in frame:
            query = grouped.agg(pl.col("n").sum(), *sums)
        else:
            # A cast inside `agg` would turn off Polars' fast path.
            query = grouped.agg(pl.len().alias("n"), *sums).cast({"n": pl.Int64})
        return query.collect(engine="streaming") if stream else _polars.collect_small(query)

    def _bounded(self, table: pl.DataFrame, weight: float, error: float, *, whole: bool) -> Tables:
        if self.frequent is not None and not whole and len(table) > self.frequent:
            cut: float = table["n"].sort(descending=True)[self.frequent]
            table, error = (
                table.with_columns(pl.col("n") - cut).filter(pl.col("n") > 0),
                error + cut,
            )
        if self.enough is not None:
            table = table.head(self.enough + 1)
        if len(table) > limits.DISTINCT_VALUES and not (whole and self.frequent):
            raise too_many_values()
        return Tables([table], len(table), weight, error)


class RowCounts(Counts):
    """Counts rows whatever they weigh, for a question about the rows themselves."""

    weights = Weights.IRRELEVANT


def too_many_values() -> FeatureError:
    return LimitError(
        f"it needs the counts of more than {limits.DISTINCT_VALUES:,} distinct values, which is "
        "the limit; if it is an identifier, drop it or pass it through, else use `group_rare` first"
    )


def count(statistic: Counts, *inputs: ColumnNode) -> Learning[pl.DataFrame]:
    """The finished table, sorted by its keys, with missing last."""
    tables = statistic.compacted((yield from ask(statistic, *inputs)))
    return _polars.collect_small(tables.parts[0].lazy().sort(statistic.keys, nulls_last=True))


class Frequent(NamedTuple):
    """Exact counts of some categories. No other category has a count above `others`."""

    table: pl.DataFrame
    weight: float
    others: float


def count_frequent(x: ColumnNode, held: int, kind: type[Counts] = Counts) -> Learning[Frequent]:
    """Count a column with any number of categories, holding no more than `held` of them."""
    sketch = kind(("category",), frequent=held)
    tables = sketch.compacted((yield from ask(sketch, x)))
    table = tables.parts[0]
    if tables.error:
        candidates = table["category"].drop_nulls()
        is_candidate = look_up(x.ref, x.dtype, candidates).is_not_null()
        candidate = x.derive(pl.when(is_candidate).then(x.ref), x.dtype)
        missing = x.derive(x.ref.is_null(), pl.Boolean())
        table = yield from count(kind(("category", "missing")), candidate, missing)
        table = table.filter(pl.col("category").is_not_null() | pl.col("missing")).drop("missing")
    return Frequent(table.sort("category", nulls_last=True), tables.weight, tables.error)


def as_category(x: ColumnNode) -> ColumnNode:
    """The column with NaN as null, and with one zero. A struct's fields become one text."""
    if isinstance(x.dtype, pl.Struct) and x.dtype.fields:
        return _as_key(x, x.dtype.to_schema())  # type: ignore[arg-type]
    if x.dtype.is_nested() or isinstance(x.dtype, pl.Object):
        raise FeatureError(f"it has type {x.dtype}, and categories must be of a plain type")
    if isinstance(x.dtype, pl.Null):
        return x.converted("category", lambda ref: ref.cast(pl.String), pl.String())
    if not x.dtype.is_float():
        return x
    zero = pl.lit(0.0, x.dtype)
    return x.converted(
        "category",
        lambda ref: pl.when(ref == 0).then(zero).when(ref.is_not_nan()).then(ref),
        x.dtype,
    )


def _as_key(x: ColumnNode, schema: dict[str, pl.DataType]) -> ColumnNode:
    fields = [ColumnNode(name, dtype) for name, dtype in schema.items()]
    pairs = [(as_category(field), field) for field in fields]

    def key(ref: pl.Expr) -> pl.Expr:
        parts = [(conversion_of(c, f, ref.struct.field(f.name)), c.dtype) for c, f in pairs]
        return pl.when(ref.is_not_null()).then(joined_key(parts))

    return x.converted("category", key, pl.String())
