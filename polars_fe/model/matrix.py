"""Transformed rows in the forms that models take: a matrix of floats, dense or sparse."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from polars_fe import _polars, exprs, limits
from polars_fe.errors import FeatureError, LimitError
from polars_fe.graph import ColumnNode
from polars_fe.graph.bag import Cells
from polars_fe.graph.family import by_bag
from polars_fe.model.state import State
from polars_fe.numerics import Array
from polars_fe.pause import collector_paused
from polars_fe.stats.slices import text_slices

if TYPE_CHECKING:
    from scipy.sparse import csr_array

AnyFrame = pl.DataFrame | pl.LazyFrame
_MOST_BATCH_ROWS = 1 << 16


def float_type(dtype: Any) -> pl.DataType:
    for kind, name in ((pl.Float64(), "float64"), (pl.Float32(), "float32")):
        with suppress(TypeError):
            if kind == dtype or np.dtype(dtype) == name:
                return kind
    raise FeatureError(f"`dtype` must be float64 or float32, which hold NaN, got {dtype!r}")


def dense(result: AnyFrame, features: Mapping[str, ColumnNode], kind: pl.DataType) -> Array:
    """These features of a transformed frame, with NaN for missing."""
    if not features:
        rows = result.lazy().select(pl.len()).collect(engine="streaming").item()
        return np.empty((rows, 0), str(kind).lower())
    query = result.lazy().select(pl.selectors.by_name(list(features)))
    if codes := [_codes(name, x) for name, x in features.items() if isinstance(x.dtype, pl.Enum)]:
        query = query.with_columns(codes)
    is_lazy = isinstance(result, pl.LazyFrame)
    table = query.collect(engine="streaming") if is_lazy else _polars.collect_small(query)
    # A column that no step reads has come through in whatever type it had.
    schema = table.schema
    if texts := [name for name, dtype in schema.items() if exprs.is_text(dtype)]:
        table = table.cast(dict.fromkeys(texts, pl.String))
    if odd := [name for name, dtype in schema.items() if dtype.is_temporal() or dtype.is_nested()]:
        raise FeatureError(f"column {odd[0]!r} was fitted as numbers, got {schema[odd[0]]}")
    return table.cast(kind).to_numpy(writable=True)


def _codes(name: str, fitted: ColumnNode) -> pl.Expr:
    x = exprs.column(name)
    # A column that no step writes has come through in whatever type it had.
    return (
        x.cast(pl.String).cast(fitted.dtype, strict=False) if fitted.is_source else x
    ).to_physical()


class SparseLayout:
    """Where the cells of each feature come from.

    Its `state` is that of a pipeline which gives, for the outputs of each bag, only the value that
    they share. That value has the name of the first of them.
    """

    @collector_paused()
    def __init__(self, state: State) -> None:
        names, nodes = list(state.features), list(state.features.values())
        bags, others = by_bag(nodes)
        self._names, self._width = names, len(names)
        self._bags = {names[own.places[0]]: own for own in bags}
        self._inputs = {name: state.features[name].origin.inputs[0].name for name in self._bags}  # type: ignore[union-attr]
        self._moves = [own.bag.places(own.positions, own.places) for own in bags]
        self._dense = {names[place]: nodes[place] for place in others}
        self._dense_places = np.array(others, np.int32)
        shared = {name: own.shared for name, own in self._bags.items()}
        self.state = replace(state, outputs=shared | self._dense)

    def matrix(
        self, frame: AnyFrame, transform: Callable[[Any], AnyFrame], kind: pl.DataType
    ) -> csr_array[Any]:
        """`transform` is that of a pipeline with this layout's `state`."""
        from scipy.sparse import vstack

        parts, missing = [], dict.fromkeys(self._bags, 0)
        for batch in self._batches(frame, transform):
            pieces = [self._dense_cells(batch, kind)] if self._dense or not self._bags else []
            for (name, own), moves in zip(self._bags.items(), self._moves, strict=True):
                shared = exprs.plainly_named(batch.get_column(name))
                pieces.append(own.bag.cells(shared).moved(moves))
                if shared.has_nulls():
                    missing[name] += shared.null_count() * len(own.places)
                    self._check_missing(name, missing[name])
                    pieces.append(_nans(np.flatnonzero(shared.is_null().to_numpy()), own.places))
            parts.append(_compressed(pieces, (batch.height, self._width), str(kind).lower()))
        return parts[0] if len(parts) == 1 else vstack(parts, format="csr")

    def row(self, result: pl.DataFrame) -> dict[str, Any]:
        """All the features of the only row that a pipeline with this layout's `state` gave."""
        row = self._zeros.copy()
        for (name, own), moves in zip(self._bags.items(), self._moves, strict=True):
            shared = exprs.plainly_named(result.get_column(name))
            _, places, values = own.bag.cells(shared).moved(moves)
            cells = zip(places.tolist(), map(own.bag.dtype.to_python(), values), strict=True)
            for place, value in zip(own.places, repeat(None)) if shared.has_nulls() else cells:
                row[self._names[place]] = value
        if self._dense:
            given = result.row(0, named=True)
            row.update((name, given[name]) for name in self._dense)
        return row

    @cached_property
    def _zeros(self) -> dict[str, Any]:
        zeros: dict[str, Any] = dict.fromkeys(self._names)
        for own in self._bags.values():
            zero = own.bag.dtype.to_python()()
            zeros.update((self._names[place], zero) for place in own.places)
        return zeros

    def _batches(
        self, frame: AnyFrame, transform: Callable[[Any], AnyFrame]
    ) -> Iterator[pl.DataFrame]:
        """The transformed rows, in at least one batch."""
        rows = max(min(limits.BATCH_CELLS // max(len(self._dense), 1), _MOST_BATCH_ROWS), 1)
        if isinstance(frame, pl.DataFrame) and len(slices := text_slices(frame, rows)) > 1:
            # The streaming engine takes these as its batches.
            frame = pl.concat([part.lazy() for part in slices])
        result = transform(frame)
        if isinstance(result, pl.DataFrame):
            yield result
            return
        if self.state.outputs:
            result = result.select(pl.selectors.by_name(list(self.state.outputs)))
        yield from _polars.batches(result, rows)
        yield result.collect_schema().to_frame()

    def _dense_cells(self, batch: pl.DataFrame, kind: pl.DataType) -> Cells:
        matrix = dense(batch, self._dense, kind)
        rows, columns = matrix.nonzero()
        return Cells(rows, self._dense_places[columns], matrix[rows, columns])

    def _check_missing(self, name: str, cells: int) -> None:
        if cells > limits.TABLE_CELLS:
            origin = self._inputs[name]
            raise LimitError(
                f"column {origin!r}: each missing value gives a whole row of NaN, and those make "
                f"more than the limit of {limits.TABLE_CELLS:,} cells; fill them in an earlier "
                f'step, for texts with `pl.col({origin!r}).fill_null("")`'
            )


def _compressed(pieces: list[Cells], shape: tuple[int, int], dtype: str) -> csr_array[Any]:
    """Each piece is in the order of its rows, and no two have a cell in common."""
    from scipy.sparse import csr_array

    rows, columns, values = pieces[0]
    if len(pieces) > 1:
        rows, columns, values = (np.concatenate(field) for field in zip(*pieces, strict=True))
        order = rows.argsort(kind="stable")
        columns, values = columns[order], values[order]
    # scikit-learn's linear models refuse wider indices.
    starts = np.zeros(shape[0] + 1, np.int32)
    np.bincount(rows, minlength=shape[0]).cumsum(out=starts[1:])
    compressed = csr_array((values.astype(dtype, copy=False), columns, starts), shape)
    compressed.sort_indices()
    return compressed


def _nans(rows: Array, columns: list[int]) -> Cells:
    every = np.tile(np.array(columns, np.int32), len(rows))
    return Cells(rows.repeat(len(columns)), every, np.full(len(every), np.nan))
