"""Bins of categories in which the target behaves alike."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from polars_fe.core.data import Data
from polars_fe.core.learned import Learned, Params
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.graph.lowering import positions
from polars_fe.numerics import Array
from polars_fe.stats.base import Learning, no_values
from polars_fe.stats.counts import RowCounts, count
from polars_fe.stats.weights import check_enough_weight
from polars_fe.transforms.bin_search import CANDIDATES, BinSearch
from polars_fe.transforms.categories import row_of, with_overall
from polars_fe.transforms.target_sums import target_sums

# A category with fewer rows than both of these would be placed by little but a row's own target.
_LEAST_ROWS, _LEAST_SHARE = 20, 0.05


def learn_merged(data: Data, search: BinSearch, special: Sequence[str]) -> Learning[Learned]:
    """A table of each category's `bin` and totals, and each group's `unseen_bin`."""
    cells, sums = yield from target_sums(data, data.x, search.outcome)
    categories = cells["category"].cast(pl.String)
    if not data.inline and not categories.count():
        raise no_values()
    bounds = cells["group"].to_numpy().searchsorted(np.arange(data.size + 1))
    overall = sums[:, 0, bounds[-2] :]
    yield from check_enough_weight(data.x, search.outcome.rows(overall).sum())
    yield from _refuse_heavy_identifiers(data.x, search, overall)
    # Each category's place among the special values, which missing follows; -1 for the others.
    apart = pl.Series([*special, None], dtype=pl.String)
    places = positions(categories, apart).cast(pl.Int64).fill_null(-1).to_numpy()
    names, tables, unseen = pl.concat([categories, apart]), [], np.full(data.size, -1)
    for group, (start, stop) in enumerate(pairwise(bounds)):
        own, own_sums = places[start:stop], sums[:, 0, start:stop]
        plain, others = np.flatnonzero(own < 0), np.flatnonzero(own >= 0)
        if not len(plain) and group < data.size - 1:
            continue
        bins, unseen[group] = _merged(own_sums[:, plain], search) if len(plain) else (plain, 0)
        # A special value has a row even if the data lacks it.
        rest = np.zeros((len(sums), len(special) + (len(special) in own)))
        rest[:, own[others]] = own_sums[:, others]
        codes = np.r_[bins, bins.max(initial=0) + 1 + np.arange(len(special))].astype(np.uint32)
        rows = np.r_[start + plain, len(categories) + np.arange(rest.shape[1])]
        totals = search.totals(np.hstack([own_sums[:, plain], rest]))
        columns = {
            "group": np.full(len(rows), group, np.uint32),
            "category": names[rows],
            "bin": pl.Series(codes).append(
                pl.Series([None] * (len(rows) - len(codes)), dtype=pl.UInt32)
            ),
            **{f"_{name}": values for name, values in totals.items()},
        }
        tables.append(pl.DataFrame(columns))
    table = with_overall(pl.concat(tables, how="vertical_relaxed"), data.size)
    unseen = np.where(unseen < 0, unseen[-1], unseen)
    return Learned(table, unseen_bin=pl.Series(unseen.astype(np.uint32)))


def merged_code(x: pl.Expr, p: Params) -> pl.Expr:
    return pl.when(x.is_not_null()).then(p.at("bin", row_of(x, p)).fill_null(p["unseen_bin"]))


def _refuse_heavy_identifiers(x: ColumnNode, search: BinSearch, sums: Array) -> Learning[None]:
    """One row of a great weight looks like many that agree, and its bin would tell its target."""
    n = search.outcome.rows(sums)
    if search.outcome.target.classes is None:
        agree = np.isclose(sums[1] ** 2, n * sums[2], atol=0)
    else:
        agree = np.count_nonzero(sums, axis=0) == 1
    if (suspects := np.count_nonzero(agree & ~_is_rare(n))) > _LEAST_ROWS:
        rows = (yield from count(RowCounts(("category",)), x))["n"].to_numpy()
        # Of the lone rows, no more than the rare categories can be light.
        if np.count_nonzero(rows == 1) - np.count_nonzero(_is_rare(n)) > suspects / 2:
            raise FeatureError(
                "many of its categories are one row of a great weight, whose bin would reveal its "
                "target; divide the weights by their mean, or leave the column out"
            )


def _is_rare(n: Array) -> Array:
    return np.asarray(n < min(_LEAST_ROWS, max(_LEAST_SHARE * n.sum(), 2)))


def _merged(sums: Array, search: BinSearch) -> tuple[Array, int]:
    """The bin of each category, and that of an unseen one."""
    n = search.outcome.rows(sums)
    is_rare = _is_rare(n)
    # Rare categories move as one unit, the first.
    unit = np.unique(np.where(is_rare, -1, np.arange(len(n))), return_inverse=True)[1]
    units = _added(sums, unit)
    levels = search.levels(units) * (-1 if search.monotonic == "descending" else 1)
    sizes = search.outcome.rows(units)
    cell = _cells(levels, sizes)
    cuts = search.cuts(_added(units, cell), np.bincount(cell))
    bins = np.searchsorted(cuts, cell, "right")
    if is_rare.any():
        return bins[unit], int(bins[0])
    means = np.bincount(bins, levels * sizes) / np.bincount(bins, sizes)
    gaps = np.abs(means - np.average(levels, weights=sizes))
    return bins[unit], int(np.isclose(gaps, gaps.min(), atol=0).argmax())


def _cells(levels: Array, rows: Array) -> Array:
    """Numbers that rise with the levels. Ties share one, and so do neighbours if there are many."""
    scale = np.abs(levels).max() or 1
    cell: Array = np.unique((levels / scale).round(12), return_inverse=True)[1]
    if cell.max() < 2 * CANDIDATES:
        return cell
    running = np.bincount(cell, rows).cumsum()
    percentile = np.floor((running / running[-1] * CANDIDATES).round(9))
    # Each that crosses a percentile stands alone.
    crosses = np.diff(percentile, prepend=0) > 0
    return np.asarray(np.r_[0, (crosses[1:] | crosses[:-1]).cumsum()][cell])


def _added(sums: Array, into: Array) -> Array:
    return np.array([np.bincount(into, row) for row in sums])
