"""Signals, images and embeddings, held in `Array` columns."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Literal

import numpy as np
import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.learned import Params
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Outputs, Rule, float_like, from_data
from polars_fe.core.transform import transform
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.numerics import Array

Shape = tuple[int, ...]


def _shape(dtype: pl.DataType) -> Shape:
    assert isinstance(dtype, pl.Array)
    return dtype.shape


def _cell_type(dtype: Any) -> pl.DataType:
    cell: pl.DataType = _cell_type(dtype.inner) if isinstance(dtype, pl.Array) else dtype
    return cell


def _as_array(x: ColumnNode) -> ColumnNode:
    if isinstance(_cell_type(x.dtype), pl.List):
        raise FeatureError(
            f"it needs arrays of one shape, but has type {x.dtype}; convert it with "
            "`.cast(pl.Array(pl.Float64, shape))`"
        )
    if not (isinstance(x.dtype, pl.Array) and all(x.dtype.shape)):
        raise FeatureError(
            f"it needs arrays with cells, but has type {x.dtype}; leave it out, or join columns "
            "with `pl.concat_arr`"
        )
    return x


def _sliding(
    window: Callable[[Shape], Shape],
    result: Callable[[int, int], int],
    formula: Callable[[pl.Expr, Shape, Params], pl.Expr],
    option: str,
) -> Rule:
    """A rule that moves a window over each array.

    `window` gives its shape from the array's. `result` gives the output's length along an axis,
    from those of the array and the window. `formula` gets the floats, and the output's shape.
    """

    def takes(x: ColumnNode) -> ColumnNode:
        shape = _shape(_as_array(x).dtype)
        if not exprs.is_number(_cell_type(x.dtype)) or len(shape) > 2:
            raise FeatureError(
                f"it needs arrays of numbers with one or two axes, but has type {x.dtype}; cast "
                "it, or take one channel with `.arr.get`"
            )
        own = window(shape)
        if len(own) != len(shape) or any(map(operator.gt, own, shape)):
            raise FeatureError(
                f"`{option}` must have as many axes as its arrays, of shape {shape}, and be no "
                f"larger along any, got the shape {own}"
            )
        return x

    def gives(dtypes: Sequence[pl.DataType]) -> pl.DataType:
        shape = _shape(dtypes[0])
        cell = float_like([_cell_type(dtypes[0])])
        return pl.Array(cell, tuple(map(result, shape, window(shape))))

    def apply(x: pl.Expr, p: Params) -> Outputs:
        floats, dtype = (
            p.compute_once(x.cast(pl.Array(pl.Float64, _shape(p.dtype)))),
            gives(p.dtypes),
        )
        return pl.when(x.is_not_null()).then(formula(floats, _shape(dtype), p).cast(dtype))

    return Rule(apply, takes=takes, gives=gives)


def _total(terms: Sequence[pl.Expr]) -> pl.Expr:
    """Added in halves, since a long chain would nest too deep. One null makes it null."""
    half = len(terms) // 2
    return _total(terms[:half]) + _total(terms[half:]) if half > 4 else reduce(operator.add, terms)


def _correlated(x: pl.Expr, weights: Array, shape: Shape) -> pl.Expr:
    """A sum of shifted copies of the array, one for each weight."""
    # With `as_array=True`, `slice` panics at a null.
    shifted = [x.arr.slice(at, shape[0]).list.to_array(shape[0]) for at in range(len(weights))]
    if weights.ndim == 1:
        return _total(list(map(operator.mul, shifted, weights.tolist())))
    inner = (_correlated(pl.element(), row, shape[1:]) for row in weights)
    return _total([rows.arr.eval(each) for rows, each in zip(shifted, inner, strict=True)])


def _as_kernel(kernel: Any) -> Array:
    cells = np.array(kernel, object)
    is_valid = cells.ndim in (1, 2) and cells.size > 0 and all(map(checks.is_number, cells.flat))
    must = "be a list of finite numbers, or a list of such lists of one length"
    checks.require(is_valid, "kernel", must, kernel)
    return cells.astype(float)


@transform
def convolve(columns: Columns, kernel: Sequence[float] | Sequence[Sequence[float]] | Array) -> Rule:
    """Convolve each `Array` of one or two axes with a `kernel` that has as many.

    It is `scipy.signal.convolve(mode="valid")`: the kernel is flipped, and never leaves the array.
    A missing cell makes missing those outputs whose window holds it.

    >>> df = pl.DataFrame({"signal": np.array([[1, 2, 4, 8]])})
    >>> df.select(fe.convolve("signal", [1, -1])).row(0)
    ([1.0, 2.0, 4.0],)
    """
    weights = np.flip(_as_kernel(kernel))
    return _sliding(
        lambda _: weights.shape,
        lambda length, window: length - window + 1,
        lambda x, shape, _: _correlated(x, weights, shape),
        "kernel",
    )


def _largest(cells: Sequence[pl.Expr]) -> pl.Expr:
    # The maximum alone would skip missing cells.
    is_complete = pl.all_horizontal(cell.is_not_nan() for cell in cells)
    return pl.when(is_complete).then(pl.max_horizontal(cells))


def _mean(cells: Sequence[pl.Expr]) -> pl.Expr:
    return _total(cells) / len(cells)


@transform
def pool(
    columns: Columns, size: int | tuple[int, int] = 2, how: Literal["max", "mean"] = "max"
) -> Rule:
    """Shrink each `Array` of one or two axes to the `"max"` or `"mean"` of each window.

    `size` is a window's length along every axis, or its height and width. Windows don't overlap,
    and a remainder is dropped. A window with a missing cell gives a missing cell.

    >>> df = pl.DataFrame({"image": np.array([[[1, 2, 5, 6, 9], [3, 4, 8, 7, 9]]])})
    >>> df.select(fe.pool("image")).row(0)
    ([[4.0, 8.0]],)
    """
    sizes = tuple(size) if isinstance(size, list | tuple) else (size,)
    checks.require(len(sizes) in (1, 2), "size", "be an integer or a pair of them", size)
    for length in sizes:
        checks.count("size", length)
    checks.one_of("how", how, ("max", "mean"))
    reduced = _largest if how == "max" else _mean

    def windows(x: pl.Expr, length: int, count: int) -> list[pl.Expr]:
        starts = range(0, count * length, length)
        return [reduced([x.arr.get(start + at) for at in range(length)]) for start in starts]

    def formula(x: pl.Expr, shape: Shape, p: Params) -> pl.Expr:
        if len(shape) == 1:
            return pl.concat_arr(windows(x, sizes[0], shape[0]))
        # Polars can't compare arrays cell by cell. So pool within the rows, into a transposed
        # image, and then do that again.
        for length, count in ((sizes[-1], shape[1]), (sizes[0], shape[0])):
            lines = (x.arr.eval(each).repeat_by(1) for each in windows(pl.element(), length, count))
            x = p.compute_once(pl.concat_list(lines).list.to_array(count))
        return x

    return _sliding(
        lambda shape: sizes * len(shape) if len(sizes) == 1 else sizes,
        operator.floordiv,
        formula,
        "size",
    )


@transform
def flatten(columns: Columns, *, keep: bool = False) -> Rule:
    """One column for each cell of an `Array`, named `{column}_{i}` in row-major order.

    The cells keep their type. In a pipeline, `keep=True` keeps the input. For hundreds of cells,
    use a fit: inline, Polars takes seconds to plan them, and may compute the input again for each.

    >>> df = pl.DataFrame({"image": np.array([[[1, 2], [3, 4]]])})
    >>> df.select(fe.flatten("image")).row(0, named=True)
    {'image_0': 1, 'image_1': 2, 'image_2': 3, 'image_3': 4}
    """

    def apply(x: pl.Expr, p: Params) -> Outputs:
        shape, parts = _shape(p.dtype), [x]
        checks.output_width(math.prod(shape), "shrink it with `pool` first")
        for length in shape:
            wholes = map(p.compute_once, parts)
            parts = [whole.arr.get(at) for whole in wholes for at in range(length)]
        return [(f"{p.name}_{at}", cell) for at, cell in enumerate(parts)]

    return Rule(
        apply,
        takes=_as_array,
        gives=lambda dtypes: _cell_type(dtypes[0]),
        names=from_data,
        replaces=not keep,
    )
