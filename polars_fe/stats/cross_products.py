"""Means and centred cross-products of many columns: all that a linear method needs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe import checks
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.numerics import Array
from polars_fe.numerics.spread import typical
from polars_fe.numerics.weights import or_one, taken
from polars_fe.stats.base import (
    Batch,
    Learning,
    Statistic,
    Weights,
    ask,
    finite,
    numbers_or,
    together,
    with_nans,
)
from polars_fe.stats.tallies import for_numpy, runs_for_numpy
from polars_fe.stats.target import Target

# A block of this many cells stays in cache. Wide blocks still need enough rows to pay for a call.
_BLOCK_CELLS = 1 << 19
_LEAST_BLOCK_ROWS = 2048
# BLAS does this many multiplications in the calling thread.
_SLAB_PRODUCTS = 200_000
_LEAST_SLAB_ROWS, _MOST_SLAB_ROWS = 64, 4096
# Columns that share a pass over the target. Their products with each other are wasted.
_COLUMNS_TOGETHER = 7
_TINY = float(np.finfo(float).tiny)


class Products(NamedTuple):
    """Every field has one entry per group first. `centred` sums products about the group's means.

    Each column is measured in a `unit`, a power of two, so that squares neither overflow nor
    vanish. Its mean is `anchor + offset` units, with a data value as the anchor: so a large offset
    costs no digits, and a constant has products of exactly zero. `n` is the weight of the `rows`.
    """

    n: Array
    unit: Array
    anchor: Array
    offset: Array
    centred: Array
    rows: Array

    @property
    def mean(self) -> Array:
        """In the data's own units."""
        mean: Array = (self.anchor + self.offset) * self.unit
        return mean

    @property
    def squares(self) -> Array:
        return self.centred.diagonal(axis1=1, axis2=2)

    def correlations(self) -> Array:
        """NaN in the row and column of a constant."""
        root = np.sqrt(np.where(self.squares > 0, self.squares, np.nan))
        r: Array = np.clip(self.centred / (root[:, :, None] * root[:, None, :]), -1, 1)
        np.einsum("gii->gi", r)[:] = root / root
        return r

    def take(self, groups: Sequence[int] | Array) -> Products:
        return Products(*(field[np.asarray(groups)] for field in self))

    def in_units(self, unit: Array) -> Products:
        ratio = self.unit / unit
        if (ratio == 1).all():
            return self
        centred = self.centred * ratio[:, :, None]
        centred *= ratio[:, None, :]
        unit = np.broadcast_to(unit, ratio.shape)
        return Products(self.n, unit, self.anchor * ratio, self.offset * ratio, centred, self.rows)

    def gaps(self, origin: Products) -> Array:
        """The means less those of `origin`, which has the same units; zero for an empty group."""
        gaps = (self.anchor - origin.anchor) + (self.offset - origin.offset)
        return np.where(self.n[:, None] > 0, gaps, 0.0)

    def merged(self, other: Products) -> Products:
        """Each group joined with the same group of `other`."""
        unit = np.maximum(self.unit, other.unit)
        left, right = self.in_units(unit), other.in_units(unit)
        n = left.n + right.n
        share = (right.n / or_one(n))[:, None]
        left = left._replace(anchor=np.where(left.n[:, None] > 0, left.anchor, right.anchor))
        gap = right.gaps(left)
        weighted = gap * np.sqrt(left.n[:, None] * share)
        centred = weighted[:, :, None] * weighted[:, None, :]
        centred += left.centred
        centred += right.centred
        return Products(
            n, unit, left.anchor, left.offset + gap * share, centred, left.rows + right.rows
        )

    def pooled(self) -> Products:
        """All groups as one. They must share their units, as those of `cross_products` do."""
        largest, n = self.take([int(self.n.argmax())]), self.n.sum(keepdims=True)
        gaps = self.gaps(largest)
        shift = self.n @ gaps / or_one(n)
        between = (gaps - shift) * np.sqrt(self.n)[:, None]
        centred = self.centred.sum(0, keepdims=True) + between.T @ between
        rows = self.rows.sum(keepdims=True)
        return Products(n, largest.unit, largest.anchor, largest.offset + shift, centred, rows)


class Crossed(NamedTuple):
    """The products over complete rows, and each column's number of missing or infinite values."""

    products: Products
    missing: Array


def _unit_for(size: Array) -> Array:
    unit: Array = np.ldexp(1.0, np.frexp(np.maximum(size, _TINY))[1] - 1)
    return unit


def _products_of_rows(left: Array, right: Array) -> Array:
    """`left @ right.T`. BLAS serves large calls one at a time, so narrow blocks go in slabs."""
    step = min(_SLAB_PRODUCTS // (len(left) * len(right)), _MOST_SLAB_ROWS) // 8 * 8
    whole = left.shape[1] // step * step if step >= _LEAST_SLAB_ROWS else 0
    rest: Array = left[:, whole:] @ right[:, whole:].T
    if not whole:
        return rest
    one, other = (side[:, :whole].reshape(len(side), -1, step) for side in (left, right))
    total: Array = (one.transpose(1, 0, 2) @ other.transpose(1, 2, 0)).sum(0) + rest
    return total


def _blocks(rows: int, width: int) -> Iterator[tuple[slice, Array]]:
    """Runs of rows, each with room for `width` columns of it."""
    step = max(_BLOCK_CELLS // width, _LEAST_BLOCK_ROWS)
    scratch = np.empty((width, min(step, rows)))
    for start in range(0, rows, step):
        yield slice(start, start + step), scratch[:, : min(step, rows - start)]


def _products(
    arrays: Sequence[Array],
    rows: Array | None = None,
    classes: int = 0,
    weights: Array | None = None,
    *,
    unit: Array | None = None,
) -> Products | None:
    """One group, from the numbered `rows` or all. With `classes`, the last array holds labels.

    None if a value isn't finite. Columns of extreme size get a second pass, in their own `unit`.
    """
    numbers = arrays[:-1] if classes else arrays
    count, width = len(numbers), len(numbers) + classes
    n = len(arrays[0] if rows is None else rows)
    chosen = slice(None) if rows is None else rows
    anchor, sums, raw = np.zeros(width), np.zeros(width), np.zeros((width, width))
    if n:
        few = np.arange(5) * (n - 1) // 4
        few = few if rows is None else rows[few]
        anchor[:count] = np.sort([array[few] for array in numbers])[:, 2]
    if unit is not None:
        anchor /= unit
    weight = float(n) if weights is None else 0.0
    for run, block in _blocks(n, width):
        index = run if rows is None else rows[run]
        for i, array in enumerate(numbers):
            values = array[index] if unit is None else array[index] / unit[i]
            np.subtract(values, anchor[i], out=block[i])
        if classes:
            block[count:] = arrays[-1][index] == np.arange(classes)[:, None]
        if (own := taken(weights, index)) is None:
            sums += np.einsum("ij->i", block)
        else:
            weight += own.sum()
            sums += np.einsum("ij,j->i", block, own)
            block *= np.sqrt(own)
        raw += _products_of_rows(block, block)
        if not np.isfinite(sums).all():
            break
    squares = raw.diagonal()
    if unit is None:
        vanished = np.flatnonzero((squares[:count] < 1e-200) & (np.abs(anchor[:count]) < 1e-80))
        if not (squares < 1e200).all() or any(
            (numbers[i][chosen] != anchor[i]).any() for i in vanished.tolist()
        ):
            sizes = [np.abs(array[chosen], dtype=float).max() for array in numbers]
            if not np.isfinite(sizes).all():
                return None
            unit = _unit_for(np.array(sizes + [1] * classes))
            return _products(arrays, rows, classes, weights, unit=unit)
        unit = np.ones(width)
    offset = sums / (weight or 1)
    size = np.maximum(np.abs(anchor), np.sqrt(squares / (weight or 1))) * unit
    own = _unit_for(np.minimum(size, np.finfo(float).max))
    # A column of zeros has no size, and must not impose a unit on other batches.
    unit = np.where(size > 0, unit, own)
    raw -= np.outer(sums, sums) / (weight or 1)
    fields = np.array(weight), unit, anchor, offset, raw, np.array(n)
    return Products(*(field[None] for field in fields)).in_units(own)


def _complete(
    arrays: Sequence[Array],
    rows: Array | None = None,
    classes: int = 0,
    weights: Array | None = None,
    *,
    holes: bool = False,
) -> Crossed:
    """Like `_products`, less the incomplete rows. `holes` says that there are surely some."""
    missing = np.zeros(len(arrays) - bool(classes), np.int64)
    products = None if holes else _products(arrays, rows, classes, weights)
    if products is None:
        complete = np.ones(len(arrays[0] if rows is None else rows), bool)
        for i in range(len(missing)):
            usable = np.isfinite(arrays[i] if rows is None else arrays[i][rows])
            missing[i] = len(usable) - np.count_nonzero(usable)
            complete &= usable
        rows = np.flatnonzero(complete) if rows is None else rows[complete]
        products = _products(arrays, rows, classes, weights)
    assert products is not None
    return Crossed(products, missing)


@dataclass(frozen=True)
class CrossProducts(Statistic[Crossed]):
    """Of the values and then any target, in each of the request's `groups` if it has any.

    A target of `classes` stands for one indicator per class. Rows with a null target or group take
    no part.
    """

    classes: int = 0
    groups: int = 0
    label = "cross-products"
    weights = Weights.HONOURED
    splits = True

    def summarize(self, batch: Batch) -> Crossed:
        roles = [series for series in (batch.target, batch.group) if series is not None]
        columns = [*batch.values, *roles[: batch.target is not None]]
        present = [series.is_not_null().to_numpy() for series in roles if series.has_nulls()]
        rows = np.flatnonzero(np.all(present, axis=0)) if present else None
        members = [rows] if batch.group is None else self._members(batch.group, rows)
        holes = any(series.has_nulls() for series in columns)
        arrays, weights = list(map(with_nans, columns)), batch.weights
        parts = [_complete(arrays, rows, self.classes, weights, holes=holes) for rows in members]
        fields = zip(*(part.products for part in parts), strict=True)
        missing = np.sum([part.missing for part in parts], axis=0)
        return Crossed(Products(*map(np.concatenate, fields)), missing)

    def _members(self, groups: pl.Series, rows: Array | None) -> Sequence[Array | None]:
        # NumPy sorts narrow integers by radix.
        numbers = numbers_or(groups, 0).astype(np.min_scalar_type(self.groups))
        numbers = numbers if rows is None else numbers[rows]
        order = np.argsort(numbers, kind="stable")
        ends = np.bincount(numbers, minlength=self.groups).cumsum()
        return np.split(order if rows is None else rows[order], ends[:-1])

    def merge(self, left: Crossed, right: Crossed) -> Crossed:
        return Crossed(left.products.merged(right.products), left.missing + right.missing)


def cross_products(
    columns: Sequence[ColumnNode],
    target: Target | None = None,
    by: ColumnNode | None = None,
    groups: int = 1,
) -> Learning[Crossed]:
    """The products of the columns and then the target, or its indicators, in shared units.

    `by` numbers each row's group, such as its fold or class, from 0 to `groups - 1`.
    """
    classes = 0 if target is None or target.classes is None else len(target.classes)
    width = len(columns) + (classes or target is not None)
    what = f"the products of {width:,} columns" + (f" in {groups:,} groups" if by else "")
    checks.table_cells(groups * width**2, what)
    statistic, y = CrossProducts(classes, groups if by else 0), target.value if target else None
    products, missing = yield from ask(statistic, *map(for_numpy, columns), group=by, target=y)
    return Crossed(products.in_units(products.unit.max(0)), missing[: len(columns)])


def require_rows(crossed: Crossed, columns: Sequence[ColumnNode]) -> Products:
    """The products, if any row was complete."""
    if crossed.products.n.any():
        return crossed.products
    if not crossed.missing.any():
        raise FeatureError("there are no rows to learn from")
    worst = columns[int(crossed.missing.argmax())]
    raise FeatureError(
        "it learns from complete rows, and there are none; use `impute` or `drop_missing` first, "
        f"as the most values are missing or infinite in {worst.name!r}"
    )


@dataclass(frozen=True)
class PairwiseProducts(Statistic[Products]):
    """Products over the rows where both columns of a pair are finite.

    A summary is one group of all columns until a value is missing. From then on it has a group of
    two columns for each pair of the upper triangle.
    """

    label = "pairwise cross-products"
    weights = Weights.HONOURED
    splits = True

    def summarize(self, batch: Batch) -> Products:
        arrays = list(map(with_nans, batch.values))
        holes = any(series.has_nulls() for series in batch.values)
        whole = None if holes else _products(arrays, weights=batch.weights)
        return whole or _pairwise(arrays, batch.weights)

    def merge(self, left: Products, right: Products) -> Products:
        if len(left.n) != len(right.n):
            left, right = _as_pairs(left), _as_pairs(right)
        return left.merged(right)


def _pairs(width: int) -> Array:
    checks.table_cells(5 * width**2, f"the pairs of {width:,} columns with missing values")
    return np.column_stack(np.triu_indices(width))


def _as_pairs(whole: Products) -> Products:
    if len(whole.n) > 1:
        return whole
    pairs = _pairs(whole.unit.shape[1])
    return Products(
        whole.n.repeat(len(pairs)),
        whole.unit[0, pairs],
        whole.anchor[0, pairs],
        whole.offset[0, pairs],
        whole.centred[0, pairs[:, :, None], pairs[:, None, :]],
        whole.rows.repeat(len(pairs)),
    )


def _pairwise(arrays: Sequence[Array], weights: Array | None) -> Products:
    width = len(arrays)
    if width == 1:
        return _complete(arrays, weights=weights, holes=True).products
    pairs = _pairs(width)
    anchor, size, holed = np.zeros(width), np.zeros(width), []
    for i, array in enumerate(arrays):
        values = finite(array)
        if len(values):
            anchor[i], size[i] = typical(values), max(-float(values.min()), float(values.max()))
        if len(values) < len(array):
            holed.append(i)
    unit = _unit_for(size)
    anchor /= unit
    # The complete columns share the last mask, which is all ones.
    mask_of = np.full(width, len(holed))
    mask_of[holed] = np.arange(len(holed))
    masks = len(holed) + 1
    raw, (counts, totals) = np.zeros((width, width)), np.zeros((2, masks, masks))
    sums, squares = np.zeros((2, width, masks))
    for run, block in _blocks(len(arrays[0]), width + masks):
        gaps, present = block[:width], block[width:]
        for i, array in enumerate(arrays):
            np.divide(array[run], unit[i], out=gaps[i])
        gaps -= anchor[:, None]
        present[-1] = 1
        for mask, i in zip(present, holed, strict=False):
            mask[:] = usable = np.isfinite(gaps[i])
            gaps[i, ~usable] = 0
        counts += _products_of_rows(present, present)
        shares = present
        if weights is not None:
            roots = np.sqrt(weights[run])
            gaps *= roots
            shares = present * roots
            totals += _products_of_rows(shares, shares)
        raw += _products_of_rows(gaps, gaps)
        sums += _products_of_rows(gaps, shares)
        squares += _products_of_rows(np.square(gaps, out=gaps), present)
    partner = mask_of[pairs[:, ::-1]]
    rows, sums, squares = counts[*partner.T], sums[pairs, partner], squares[pairs, partner]
    n = (counts if weights is None else totals)[*partner.T]
    offset = sums / or_one(n)[:, None]
    centred = raw[pairs[:, :, None], pairs[:, None, :]]
    centred[:, [0, 1], [0, 1]] = squares
    centred -= sums[:, :, None] * offset[:, None, :]
    products = Products(n, unit[pairs], anchor[pairs], offset, centred, rows.astype(np.int64))
    # A pair's rows may all lie far from a column's anchor. Its sums then cancel, so it starts anew.
    for pair in np.flatnonzero((products.squares < 1e-5 * squares).any(1)):
        alone = _complete([arrays[i] for i in pairs[pair]], weights=weights, holes=True).products
        for field, values in zip(products, alone, strict=True):
            field[pair] = values[0]
    return products


def pairwise_correlations(columns: Sequence[ColumnNode]) -> Learning[Array]:
    """Pearson's r over each pair's complete rows; NaN where either is constant there."""
    width = len(columns)
    checks.table_cells(width**2, f"the products of {width:,} columns")
    products = yield from ask(PairwiseProducts(), *map(for_numpy, columns))
    r = products.correlations()
    if len(r) == 1:
        return np.asarray(r[0])
    first, second = _pairs(width).T
    matrix = np.empty((width, width))
    matrix[first, second] = matrix[second, first] = r[:, 0, 1]
    np.fill_diagonal(matrix, r[first == second, 0, 0])
    return matrix


def target_correlations(columns: Sequence[ColumnNode], y: ColumnNode) -> Learning[Array]:
    """Each column's r with `y`; and the weight and the number of the rows where both are finite."""

    def of_few(few: Sequence[ColumnNode]) -> Learning[Array]:
        products = _as_pairs((yield from ask(PairwiseProducts(), *few, y)))
        with_y = products.take(np.flatnonzero(_pairs(len(few) + 1)[:, 1] == len(few))[:-1])
        return np.array([with_y.correlations()[:, 0, 1], with_y.n, with_y.rows])

    parts = yield from together(map(of_few, runs_for_numpy(columns, _COLUMNS_TOGETHER)))
    return np.concatenate(parts, axis=1)
