"""Cutting numbers into bins, at given or learned edges."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from polars_fe import _polars, checks
from polars_fe.core.data import Data
from polars_fe.core.learned import Learned, Params
from polars_fe.core.resolve import Columns, parts_of
from polars_fe.core.rule import Rule, always
from polars_fe.core.transform import transform
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.numerics import Array
from polars_fe.numerics.ranks import useful_edges, useful_quantile_edges
from polars_fe.stats.base import Learning, known
from polars_fe.stats.kmeans import MOST_CLUSTERS, cluster_edges
from polars_fe.stats.quantiles import Quantiles
from polars_fe.transforms.narrow_floats import compared_with
from polars_fe.transforms.special_values import check_special, special_numbers, special_place

MOST_BINS = 100_000


def bin_type(labels: Sequence[str] | None, bins: int | None = None) -> pl.DataType:
    """The type of the output. The labels must suit the number of `bins`, if that is known."""
    if labels is None:
        return pl.UInt32()
    checks.distinct("labels", labels, str)
    checks.require(bins in (None, len(labels)), "labels", f"name each of the {bins} bins", labels)
    return pl.Enum(labels)


def labelled(code: pl.Expr, labels: Sequence[str] | None, p: Params) -> pl.Expr:
    return code if labels is None else p.gather(pl.Series(labels, dtype=pl.Enum(labels)), code)


def binner(
    learn_edges: Callable[[Data], Learning[pl.DataFrame]],
    bins: int,
    labels: Sequence[str] | None,
    right_closed: bool,
    special: Sequence[float] = (),
) -> Rule:
    """The rule that cuts at the inner edges of a table of `group` and rising `edge`."""
    dtype = bin_type(labels, bins + len(special))

    def learn(data: Data) -> Learning[Learned]:
        table = yield from learn_edges(data)
        if labels is None:
            return Learned(table)
        fewest = np.bincount(table["group"].to_numpy(), minlength=data.size).min() + 1
        if fewest != bins:
            raise FeatureError(
                f"ties leave fewer bins than the {bins} labels{' in a group' * bool(data.groups)}; "
                f"ask for fewer bins, leave out `labels`, or use `bin_edges`, got {fewest}"
            )
        return Learned(table)

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        code = p.edges_passed(x, "edge", right_closed=right_closed)
        if special:
            code = (special_place(x, special, p) + (len(p.table) + 1)).fill_null(code)
        return labelled(code, labels, p)

    return Rule(apply, learn, gives=always(dtype))


def _edge_table(edges: Array, kept: Array) -> pl.DataFrame:
    group = np.nonzero(kept)[0].astype(np.uint32)
    return _polars.frame_of([pl.Series("group", group), pl.Series("edge", edges[kept] + 0.0)])


def _table_by_group(edges: Array, kept: Array, is_flat: Array) -> pl.DataFrame:
    """A group with no spread takes the overall edges."""
    edges[is_flat], kept[is_flat] = edges[-1], kept[-1]
    return _edge_table(edges, kept)


def quantile_edges(found: Quantiles, right_closed: bool = False) -> pl.DataFrame:
    """The table of edges at quantiles whose levels go from 0 to 1, with no bin empty."""
    _, values, under, over = found
    edges, kept = useful_quantile_edges(values, under, over, right_closed)
    return _table_by_group(edges, kept, values[:, 0] == values[:, -1])


def _fits_in_a_table(data: Data, bins: int) -> Learning[None]:
    yield from data.learn_groups()
    checks.table_cells(data.size * bins, "the groups and bins")


@transform
def binarize(columns: Columns, threshold: float) -> Rule:
    """1 above the threshold, and 0 at or below it. A `Float32` 0.1 is at the threshold 0.1.

    >>> pl.DataFrame({"x": [0, 3, None]}).select(fe.binarize("x", 0))
    shape: (3, 1)
    ┌──────┐
    │ x    │
    │ ---  │
    │ u8   │
    ╞══════╡
    │ 0    │
    │ 1    │
    │ null │
    └──────┘
    """
    checks.number("threshold", threshold)
    zero, one = (_polars.scalar_literal(pl.Series([code], dtype=pl.UInt8)) for code in (0, 1))
    return Rule(
        lambda x, _: pl.when(x <= float(threshold)).then(zero).when(x.is_not_nan()).then(one),
        takes=compared_with([threshold]),
        gives=always(pl.UInt8),
        any_type=True,
        blocks=True,
    )


@transform
def bin_edges(
    columns: Columns,
    edges: Sequence[float] | Mapping[str, Sequence[float]],
    *,
    special: Sequence[float] = (),
    labels: Sequence[str] | None = None,
    right_closed: bool = False,
) -> Rule:
    """Cut at the given inner edges, into codes from 0 or an `Enum` of `labels`.

    The outer bins have no end. A value on an edge goes up, or down if `right_closed`. A
    `Float32` 0.1 is on the edge 0.1. `edges` may be a dict with a list for each column. Each
    `special` value gets a bin of its own, after the others.

    >>> pl.DataFrame({"age": [9, 18, 70]}).select(fe.bin_edges("age", [18], labels=["no", "yes"]))
    shape: (3, 1)
    ┌──────┐
    │ age  │
    │ ---  │
    │ enum │
    ╞══════╡
    │ no   │
    │ yes  │
    │ yes  │
    └──────┘
    """
    check_special(special)
    codes = special_numbers(special)
    is_dict = isinstance(edges, Mapping)
    lists = list(edges.values()) if isinstance(edges, Mapping) else [edges]
    checks.require(bool(lists), "edges", "name a column", edges)
    for own in lists:
        checks.listed("edges", own)
        finite = bool(own or special or is_dict) and all(map(checks.is_number, own))
        checks.require(finite, "edges", "hold the inner edges, as finite numbers", own)
        checks.require(all(a < b for a, b in pairwise(map(float, own))), "edges", "rise", own)
        bin_type(labels, len(own) + 1 + len(special))
    if isinstance(edges, Mapping):
        checks.listed("the keys of edges", list(edges), str)
        parts = parts_of(columns)
        if parts and all(isinstance(part, str) for part in parts):
            spare = [name for name in edges if name not in parts]
            checks.require(not spare, "edges", "name only columns that are in `columns`", spare)

    def edges_of(x: ColumnNode) -> Sequence[float]:
        if not isinstance(edges, Mapping):
            return edges
        checks.require(x.name in edges, "edges", "have an entry for the column", list(edges)[:20])
        return edges[x.name]

    def learn_edges(data: Data) -> Learning[pl.DataFrame]:
        own = np.array([edges_of(data.x)], float)
        return known(_edge_table(own, np.ones(own.shape, bool)))

    rule = binner(learn_edges, len(lists[0]) + 1, labels, right_closed, codes)
    return replace(rule, takes=lambda x: compared_with([*edges_of(x), *codes])(x), any_type=True)


@transform
def bin_uniform(
    columns: Columns,
    bins: int = 10,
    *,
    labels: Sequence[str] | None = None,
    right_closed: bool = False,
) -> Rule:
    """Cut the range into bins of equal width. New values beyond it go to the outer bins.

    >>> pl.DataFrame({"x": [0, 1, 5, 9]}).select(fe.bin_uniform("x", 3))
    shape: (4, 1)
    ┌─────┐
    │ x   │
    │ --- │
    │ u32 │
    ╞═════╡
    │ 0   │
    │ 0   │
    │ 1   │
    │ 2   │
    └─────┘
    """
    checks.count("bins", bins, 2, MOST_BINS)

    def learn_edges(data: Data) -> Learning[pl.DataFrame]:
        yield from _fits_in_a_table(data, bins)
        low, high = yield from data.extremes()
        # `np.linspace`, in halves so that the widest range doesn't overflow.
        steps = np.outer((high / 2 - low / 2) / bins, np.arange(1, bins))
        edges = 2 * (steps + low[:, None] / 2)
        return _table_by_group(*useful_edges(edges, edges, low, high, right_closed), low == high)

    return binner(learn_edges, bins, labels, right_closed)


@transform
def bin_quantile(
    columns: Columns,
    bins: int = 10,
    *,
    labels: Sequence[str] | None = None,
    right_closed: bool = False,
) -> Rule:
    """Cut at exact quantiles, into bins of about equal count.

    Ties may give fewer bins, but none is empty, and a column with two values has two bins.

    >>> pl.DataFrame({"x": [1, 2, 30, 400]}).select(fe.bin_quantile("x", 2))
    shape: (4, 1)
    ┌─────┐
    │ x   │
    │ --- │
    │ u32 │
    ╞═════╡
    │ 0   │
    │ 0   │
    │ 1   │
    │ 1   │
    └─────┘
    """
    checks.count("bins", bins, 2, MOST_BINS)
    levels = np.linspace(0, 1, bins + 1)

    def learn_edges(data: Data) -> Learning[pl.DataFrame]:
        yield from _fits_in_a_table(data, bins)
        return quantile_edges((yield from data.quantiles(levels)), right_closed)

    return binner(learn_edges, bins, labels, right_closed)


@transform
def bin_kmeans(
    columns: Columns,
    bins: int = 10,
    *,
    labels: Sequence[str] | None = None,
    right_closed: bool = False,
) -> Rule:
    """Cut between the clusters of one-dimensional k-means.

    There is no random start: dynamic programming finds the least sum of squares, over single
    values up to 512 rows and over about a thousand fine cells beyond. No bin is empty.

    >>> pl.DataFrame({"x": [1, 2, 3, 50, 99]}).select(fe.bin_kmeans("x", 3))
    shape: (5, 1)
    ┌─────┐
    │ x   │
    │ --- │
    │ u32 │
    ╞═════╡
    │ 0   │
    │ 0   │
    │ 0   │
    │ 1   │
    │ 2   │
    └─────┘
    """
    checks.count("bins", bins, 2, MOST_CLUSTERS)

    def learn_edges(data: Data) -> Learning[pl.DataFrame]:
        parts = yield from data.each_and_all(
            lambda groups, *number: cluster_edges(data.x, bins, right_closed, groups, *number)
        )
        edges = np.concatenate(parts)
        edges[np.isnan(edges[:, 0])] = edges[-1]
        return _edge_table(edges, ~np.isnan(edges))

    return binner(learn_edges, bins, labels, right_closed)
