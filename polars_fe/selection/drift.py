"""How far a column's distribution has moved: the population stability index."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.resolve import Columns, no_such_column
from polars_fe.core.step import Candidates, Choice, candidate_names, selection
from polars_fe.errors import FeatureError, blaming
from polars_fe.frames import Frame, as_polars
from polars_fe.graph import ColumnNode
from polars_fe.numerics import Array
from polars_fe.numerics.ties import rounded
from polars_fe.scan.source import Source
from polars_fe.selection.cells import Cells, as_float, learn_cells
from polars_fe.selection.score import (
    Measure,
    check_types,
    each_column,
    is_plain,
    ranked,
    score_table,
    weighted_source,
)
from polars_fe.stats.base import Learning, ask, both
from polars_fe.stats.contingency import BinnedCounts
from polars_fe.stats.counts import Counts, RowCounts, as_category, count
from polars_fe.stats.groups import Groups
from polars_fe.transforms.categories import labels_of

RESULTS = ("feature", "score", "rank", "missing", "unseen")
_BINS, _MOST_BINS = 10, 10_000
# Up to this many cells of all periods, a dense table is the faster way to count numbers.
_MOST_DENSE_CELLS = 100_000
# What a share of zero is taken as.
_NO_SHARE = 1e-4


class _Tally(NamedTuple):
    """The count `n` of each `period` and `cell` that has rows."""

    period: Array
    cell: Array
    n: Array

    def shares(self, cells: Cells) -> Array:
        """Of each cell, over all periods."""
        return np.asarray(np.bincount(self.cell, self.n, cells.missing + 1) / self.n.sum())

    def share_of(self, cell: int) -> Array:
        """In each period."""
        return np.bincount(self.period, self.n * (self.cell == cell)) / self._sums(self.n)

    def indices(self, reference: Array) -> Array:
        """Each period's index against the shares of a reference."""
        expected = np.where(reference > 0, reference, _NO_SHARE)
        found = _terms(self.n / self._sums(self.n)[self.period], expected[self.cell])
        # The cells that a period lacks aren't listed, since there may be millions for each.
        if_empty = _terms(_NO_SHARE, expected)
        lacks_any = self._sums(reference[self.cell] > 0) < np.count_nonzero(reference)
        empty = lacks_any * np.maximum(if_empty.sum() - self._sums(if_empty[self.cell]), 0)
        return np.asarray(self._sums(found) + empty)

    def _sums(self, values: Array) -> Array:
        return np.bincount(self.period, values)


def _terms(found: Array | float, expected: Array) -> Array:
    # Shares that differ only by rounding are the same.
    differ = np.abs(found - expected) > 1e-12 * expected
    return np.asarray(differ * (found - expected) * np.log(found / expected))


def _tally(x: ColumnNode, cells: Cells, periods: Groups | None = None) -> Learning[_Tally]:
    size = periods.size if periods else 1
    if cells.are_edges and size * cells.missing <= _MOST_DENSE_CELLS:
        x = as_float(x)
        number = (
            periods.number
            if periods
            else x.derive(x.ref.is_null().cast(pl.UInt32) * 0, pl.UInt32())
        )
        dense = yield from ask(BinnedCounts(cells.marks.to_numpy(), size), x, target=number)
        period, row = np.nonzero(dense.T)
        return _Tally(period, row + (row == cells.unseen), dense[row, period])
    keys = {**({"period": periods.number} if periods else {}), "cell": cells.of(x)}
    table = yield from count(Counts(tuple(keys)), *keys.values())
    period = table["period"].to_numpy() if periods else np.zeros(len(table), int)
    return _Tally(period, table["cell"].to_numpy(), table["n"].to_numpy())


def _learn_periods(by: ColumnNode) -> Learning[Groups]:
    with blaming(f"`by`, column {by.name!r}"):
        table = yield from count(RowCounts(("period",)), as_category(by))
    if (table["n"] == 1).sum() > max(table["n"].sum() / 2, 1):
        raise FeatureError(
            f"`by` must name a column of periods, but most rows are alone in their {by.name!r}; "
            'make a coarser one, as with `.dt.truncate("1mo")`'
        )
    return Groups([by], table.drop("n"))


def _comparable(old: ColumnNode, new: ColumnNode) -> tuple[ColumnNode, ColumnNode] | None:
    """The column of each frame, in types whose values match; None if they are of two kinds."""
    a, b = old.dtype, new.dtype
    if a == b or (exprs.is_text(a) and exprs.is_text(b)):
        return old, new
    if a.is_float() and b.is_float():
        common: pl.DataType = next(t for t in (pl.Float16(), pl.Float32()) if t in (a, b))
    elif exprs.is_number(a) and exprs.is_number(b):
        common = pl.Int128() if a.is_integer() and b.is_integer() else pl.Float64()
    elif _clock(a) and _clock(a) == _clock(b):
        common = a
    else:
        return None
    return old.derive(old.ref.cast(common), common), new.derive(new.ref.cast(common), common)


def _clock(dtype: pl.DataType) -> str | None:
    if isinstance(dtype, pl.Date | pl.Datetime):
        return "instant" if getattr(dtype, "time_zone", None) else "local"
    return "span" if isinstance(dtype, pl.Duration) else None


def _presence(x: ColumnNode) -> ColumnNode:
    return x.derive(pl.when(~exprs.is_missing(x.ref, x.dtype)).then(True), pl.Boolean())


def _column(source: Source, name: str, frame: str) -> ColumnNode:
    with blaming(f"`{frame}`"):
        if name not in source.schema:
            raise no_such_column(name, source.schema)
        check_types([x := ColumnNode(name, source.schema[name], source=True)], is_plain)
    return x


def _sources(reference: Frame, current: Frame, weight: str | None) -> list[Source]:
    checks.require(isinstance(weight, str | None), "weight", "be a column's name", weight)
    frames = as_polars(reference), as_polars(current)
    has_it = [weight in frame.collect_schema() for frame in frames]
    pairs = zip(frames, has_it, strict=True)
    return [weighted_source(f, weight if has or not any(has_it) else None) for f, has in pairs]


def drift(
    reference: Frame,
    current: Frame,
    columns: Columns | None = None,
    *,
    bins: int = _BINS,
    by: str | None = None,
    weight: str | None = None,
) -> pl.DataFrame:
    """Each column's population stability index between two frames of any size, steadiest first.

    It sums (current share - reference share) × ln(their ratio) over the reference's categories, or
    its quantile bins for numbers and dates with more than `bins` values. Missing and unseen values
    are cells of their own, and a share of zero is taken as 1e-4. Below 0.1 is commonly read as
    stable, and above 0.25 as a large shift. `missing` and `unseen` are the current shares.

    `by` names a column of periods in `current`, and each period then has rows and ranks of its
    own. `weight` names a column that either frame, or both, may have.

    >>> old, new = pl.DataFrame({"c": list("aabb")}), pl.DataFrame({"c": list("aaab")})
    >>> fe.drift(old, new)
    shape: (1, 5)
    ┌─────────┬──────────┬──────┬─────────┬────────┐
    │ feature ┆ score    ┆ rank ┆ missing ┆ unseen │
    │ ---     ┆ ---      ┆ ---  ┆ ---     ┆ ---    │
    │ str     ┆ f64      ┆ u32  ┆ f64     ┆ f64    │
    ╞═════════╪══════════╪══════╪═════════╪════════╡
    │ c       ┆ 0.274653 ┆ 1    ┆ 0.0     ┆ 0.0    │
    └─────────┴──────────┴──────┴─────────┴────────┘
    """
    with blaming("drift"):
        checks.count("bins", bins, 2, _MOST_BINS)
        checks.require(isinstance(by, str | None), "by", "be a column's name", by)
        checks.require(by not in RESULTS, "by", "not be named like a column of the result", by)
        old, new = _sources(reference, current, weight)
        roles = [name for name in (by, weight) if name is not None]
        names = candidate_names(old.schema, columns, is_plain, roles)
        checks.require(not {*roles} & {*names}, "columns", "leave out `by` and `weight`", roles)
        pairs = [(_column(old, n, "reference"), _column(new, n, "current")) for n in names]
        periods = None if by is None else new.learn(_learn_periods(_column(new, by, "current")))
        figures = _compare(old, new, pairs, bins, periods)
    scored = [x for x, _ in pairs]
    table = pl.concat(
        ranked(score_table(scored, scores, missing=missing, unseen=unseen), "lower")
        for scores, missing, unseen in figures.T
    )
    if periods is None:
        return table
    return table.with_columns(
        periods.table["period"].gather(np.arange(periods.size).repeat(len(names))).alias(str(by))
    )


def _compare(
    old: Source,
    new: Source,
    pairs: list[tuple[ColumnNode, ColumnNode]],
    bins: int,
    periods: Groups | None,
) -> Array:
    """The index, and the shares of missing and unseen, shaped `[column, figure, period]`."""
    # Readers give an empty column any type, so two kinds are a fault only if both have values.
    matched = {a.name: _comparable(a, b) for a, b in pairs}
    olds, news = (
        [own[side] if (own := matched[p[0].name]) else _presence(p[side]) for p in pairs]
        for side in (0, 1)
    )

    def expected(x: ColumnNode) -> Learning[tuple[Cells, Array]]:
        cells = yield from learn_cells(x, bins)
        return cells, (yield from _tally(x, cells)).shares(cells)

    with blaming("`reference`"):
        learned = dict(zip(matched, old.learn(each_column(olds, expected)), strict=True))
    types = {a.name: (a.dtype, b.dtype) for a, b in pairs}

    def found(x: ColumnNode) -> Learning[list[Array]]:
        cells, shares = learned[x.name]
        tally = yield from _tally(x, cells, periods)
        if not matched[x.name] and (tally.cell < cells.unseen).any():
            before, now = types[x.name]
            raise FeatureError(f"it has type {before} in `reference`; cast one of them, got {now}")
        return [tally.indices(shares), tally.share_of(cells.missing), tally.share_of(cells.unseen)]

    with blaming("`current`"):
        figures = new.learn(each_column(news, found))
    return np.reshape(figures, (len(pairs), 3, periods.size if periods else 1))


@selection
def drop_drifting(
    by: str, threshold: float = 0.25, *, bins: int = _BINS, columns: Columns | None = None
) -> Choice:
    """Drop the columns whose `drift` exceeds `threshold` in any period, against all the rows.

    `by` names the column of periods, which stays. The score is the worst period's index. Chance
    alone gives a period of n rows about (cells - 1) / n, so each needs a few hundred rows.

    >>> df = pl.DataFrame({"year": [1, 1, 2, 2], "a": list("pqpq"), "b": list("ppqq")})
    >>> fe.drop_drifting("year").fit(df).columns
    ['year', 'a']
    """
    checks.require(isinstance(by, str), "by", "be a column's name", by)
    checks.number("threshold", threshold, 0)
    checks.count("bins", bins, 2, _MOST_BINS)

    def learn(c: Candidates) -> Learning[pl.DataFrame]:
        assert isinstance(c.folds, ColumnNode)
        checks.require(c.folds not in c.columns, "columns", "leave out `by`", by)
        each = each_column(c.columns, lambda x: learn_cells(x, bins))
        periods, learned = yield from both(_learn_periods(c.folds), each)
        if periods.size < 2:
            raise FeatureError(f"`by` needs two periods in {by!r} to compare, got {periods.size}")
        cells = dict(zip(c.columns, learned, strict=True))

        def indices(x: ColumnNode) -> Learning[Array]:
            tally = yield from _tally(x, cells[x], periods)
            return tally.indices(tally.shares(cells[x]))

        by_period = np.array((yield from each_column(c.columns, indices)))
        scores, labels = by_period.max(axis=1), labels_of(periods.table["period"])
        kept = rounded(scores) <= rounded(np.array(float(threshold)))
        reasons = [
            f"its index is {threshold} or less in every period"
            if stays
            else f"its index exceeds {threshold} where {by!r} is {worst or 'missing'}"
            for stays, worst in zip(kept, labels.gather(rounded(by_period).argmax(1)), strict=True)
        ]
        return score_table(c.columns, scores, kept=kept, reason=reasons)

    return Choice(Measure(learn, is_plain, "lower").table, is_plain, supervised=False, folds=by)
