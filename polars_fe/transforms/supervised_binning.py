"""Cutting numbers where the target changes, and merging categories where it doesn't."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.data import Data
from polars_fe.core.learned import Learned, Params
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Rule, Supervision, always
from polars_fe.core.transform import transform
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.numerics import Array
from polars_fe.stats.base import Learning, no_values
from polars_fe.stats.target import positive_class
from polars_fe.stats.weights import check_enough_weight
from polars_fe.transforms.bin_search import CANDIDATES, DIRECTIONS, BinSearch, Monotonic, scorecard
from polars_fe.transforms.binning import bin_type, labelled
from polars_fe.transforms.categories import with_overall
from polars_fe.transforms.intervals import intervals
from polars_fe.transforms.merged_categories import learn_merged, merged_code
from polars_fe.transforms.narrow_floats import compared_with
from polars_fe.transforms.special_values import (
    check_special,
    special_numbers,
    special_place,
    special_texts,
)
from polars_fe.transforms.target_sums import learn_outcome, target_sums


def _candidates(
    data: Data, y: ColumnNode, special: list[float], right_closed: bool
) -> Learning[list[Array]]:
    """For each group, the edges to choose from: values at percentiles, and beside ties."""
    checks.table_cells(data.size * CANDIDATES * 2, "the groups and candidate edges")
    x, counts = data.x, y.ref.is_not_null()
    counts = counts & ~x.ref.is_in(special) if special else counts
    plain = replace(data, columns=[x.derive(pl.when(counts).then(x.ref), x.dtype, y)])
    try:
        found = yield from plain.quantiles(np.linspace(0, 1, CANDIDATES + 1))
    except FeatureError as error:
        # Special values may be all that it has, and inline a blank column stays blank.
        if error.args != no_values().args or not (special or data.inline):
            raise
        return [np.zeros(1)] * data.size
    edges = []
    for marks in found.under if right_closed else found.over:
        values, times = np.unique(marks + 0.0, return_counts=True)
        beside = np.nextafter(values[times > 1], -np.inf if right_closed else np.inf)
        edges.append(np.union1d(values, beside[np.isfinite(beside)]))
    return edges


def _learn_intervals(
    data: Data, search: BinSearch, special: list[float], right_closed: bool
) -> Learning[Learned]:
    """A table with a row for each bin: the intervals, the special values, and any missing."""
    edges = yield from _candidates(data, search.outcome.target.value, special, right_closed)

    def cell_of(x: pl.Expr, p: Params) -> pl.Expr:
        passed = p.edges_passed(x, "edge", right_closed=right_closed)
        return special_place(x, special, p).fill_null(passed + len(special)) if special else passed

    def table(group: int, cells: Array, sums: Array) -> pl.DataFrame:
        """`cells` are the edges passed: below 0 for special values, and NaN for missing."""
        plain, is_special, is_missing = cells[cells >= 0].astype(int), cells < 0, np.isnan(cells)
        cuts = np.array(search.cuts(sums[:, cells >= 0]), int)
        # Empty cells leave a choice of edges; the one on the closed side is a value of the data.
        inner = edges[group][plain[cuts - 1] if right_closed else plain[cuts] - 1].tolist()
        apart = special_texts(special) + ["missing"] * int(is_missing.sum())
        bins = np.zeros((len(sums), len(inner) + 1 + len(apart)))
        bins[:, len(inner) + 1 + len(special) + cells[is_special].astype(int)] = sums[:, is_special]
        bins[:, len(inner) + 1 + len(special) :] = sums[:, is_missing]
        if len(plain):
            bins[:, : len(inner) + 1] = np.add.reduceat(sums[:, cells >= 0], [0, *cuts], axis=1)
        totals = search.totals(bins)
        return pl.DataFrame(
            {
                "group": np.full(bins.shape[1], group, np.uint32),
                "interval": intervals(inner, right_closed) + apart,
                "edge": pl.Series([None, *inner] + [None] * len(apart), dtype=pl.Float64),
                "_start": pl.Series([None, *inner] + [math.inf] * len(apart), dtype=pl.Float64),
                **totals,
                **(scorecard(**totals) if "positives" in totals else {}),
            }
        )

    def tables(groups: int, *_: object) -> Learning[list[pl.DataFrame]]:
        # Each group has cells of its own, so all rows together are counted apart.
        first = 0 if groups else data.size - 1
        part = data if groups else replace(data, keys=(), groups=None)
        numbers = np.arange(data.size - first, dtype=np.uint32).repeat(
            list(map(len, edges[first:]))
        )
        fine = Learned(pl.DataFrame({"group": numbers, "edge": np.concatenate(edges[first:])}))
        code = part.derive(fine, cell_of, pl.UInt32())
        cells, sums = yield from target_sums(part, code, search.outcome)
        yield from check_enough_weight(data.x, search.outcome.rows(sums).sum())
        codes = cells["category"].to_numpy().astype(float) - len(special)
        if not data.inline and np.isnan(codes).all():
            raise no_values()
        bounds = cells["group"].to_numpy().searchsorted(np.arange(max(groups, 1) + 1))
        return [
            table(group, codes[start:stop], sums[:, 0, start:stop])
            for group, (start, stop) in enumerate(pairwise(bounds), first)
            if not groups or (codes[start:stop] >= 0).any()
        ]

    parts = yield from data.each_and_all(tables)
    return Learned(
        with_overall(
            pl.concat([t for part in parts for t in part], how="vertical_relaxed"), data.size
        )
    )


def _bin_counts(table: pl.DataFrame, special: int) -> Array:
    """How many bins each group has, with the special ones."""
    groups = table["group"].to_numpy()
    if "category" not in table.columns:
        return np.asarray(np.bincount(groups, table["edge"].is_not_null()) + 1 + special, int)
    starts = np.unique(groups, return_index=True)[1]
    return np.asarray(np.maximum.reduceat(table["bin"].fill_null(0).to_numpy(), starts) + 1)


def _interval_code(x: pl.Expr, p: Params, special: list[float], right_closed: bool) -> pl.Expr:
    # The rows for special and missing values start at infinity, which no value may reach.
    finite = x.clip(upper_bound=sys.float_info.max)
    code = p.edges_passed(finite, "_start", right_closed=right_closed) - 1
    if not special:
        return code
    first = p.of(pl.Series(_bin_counts(p.table, 0), dtype=pl.UInt32))
    return (special_place(x, special, p) + first).fill_null(code)


@transform
def bin_by_target(
    columns: Columns,
    *,
    target: str | None = None,
    positive: Any = None,
    min_share: float = 0.05,
    max_bins: int | None = None,
    monotonic: Monotonic = False,
    special: Sequence[float | str] = (),
    labels: Sequence[str] | None = None,
    right_closed: bool = False,
) -> Rule:
    """Cut numbers where the target changes, and merge categories of text where it doesn't.

    Of all ways to cut at percentiles, it takes the one that explains the target best, and each
    cut must explain more than chance would: a column of noise stays one bin. There are at most
    `max_bins`, and each holds at least `min_share` of the values. With `monotonic`, the mean
    target only rises or only falls from bin to bin; `"ascending"` or `"descending"` says which.

    Each `special` value, such as -999, gets a bin of its own after the others. Missing values
    stay missing. Neither count towards `min_share`, `max_bins` or `monotonic`.

    Bins of categories rise with the mean target, unless they are `"descending"`. Categories with
    under 20 rows and under 5% of them share one bin, whatever their own targets. An unseen
    category joins those, or if there are none, the bin nearest to the overall mean.

    The target holds classes or numbers. With two classes, or a named `positive` one,
    `fitted.bins` is a scorecard. The bins come from all training rows. A weight counts as that
    many rows of evidence, so divide a survey's weights by their mean.

    >>> df = pl.DataFrame({"x": range(40), "y": [0] * 25 + [1] * 15})
    >>> fitted = fe.bin_by_target("x").fit(df, target="y")
    >>> fitted.transform(pl.DataFrame({"x": [24, 25]}))
    shape: (2, 1)
    ┌─────┐
    │ x   │
    │ --- │
    │ u32 │
    ╞═════╡
    │ 0   │
    │ 1   │
    └─────┘
    """
    checks.require(isinstance(target, str | None), "target", "be a column's name", target)
    checks.number("min_share", min_share, 0, 0.5)
    if max_bins is not None:
        checks.count("max_bins", max_bins, 2)
    checks.one_of("monotonic", monotonic, list(DIRECTIONS))
    check_special(special)

    def takes(x: ColumnNode) -> ColumnNode:
        return x if exprs.is_text(x.dtype) else compared_with(special_numbers(special))(x)

    def learn(data: Data) -> Learning[Learned]:
        outcome = yield from learn_outcome(data, needs_classes=positive is not None)
        outcome = outcome._replace(degree=4)
        classes, chosen = outcome.target.classes, None
        if classes is not None and (len(classes) == 2 or positive is not None or monotonic):
            chosen = positive_class(outcome.target.name, classes, positive)
        checks.table_cells((2 * CANDIDATES) ** 2 * outcome.width, "the candidate bins and classes")
        search = BinSearch(outcome, chosen, min_share, max_bins, monotonic)
        if exprs.is_text(data.x.dtype):
            learned = yield from learn_merged(data, search, special_texts(special))
        else:
            numbers = special_numbers(special)
            learned = yield from _learn_intervals(data, search, numbers, right_closed)
        assert learned.table is not None
        if labels is not None and (
            odd := {*_bin_counts(learned.table, len(special))} - {len(labels)}
        ):
            raise FeatureError(
                f"the {len(labels)} labels must name each bin that it finds"
                f"{' in every group' * bool(data.groups)}, special ones too; leave out `labels`, "
                f"or set the bins with `bin_edges`, got {min(odd)} bins"
            )
        return learned

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        if "category" in p.table.columns:
            return labelled(merged_code(x, p), labels, p)
        if exprs.is_text(p.dtype):
            raise FeatureError(f"its bins are of numbers, got {p.dtype}")
        return labelled(_interval_code(x, p, special_numbers(special), right_closed), labels, p)

    gives, supervision = always(bin_type(labels)), Supervision(target)
    return Rule(apply, learn, takes=takes, gives=gives, any_type=True, supervision=supervision)
