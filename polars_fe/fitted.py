"""The pipeline after it is fitted."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any, TypeVar, overload

import numpy as np
import polars as pl

from polars_fe import _polars, exprs, storage
from polars_fe.core.learned import LONG_ROWS
from polars_fe.core.operation import Operation
from polars_fe.errors import FeatureError, blaming
from polars_fe.frames import ArrowDataset, ArrowTable, Frame, as_polars
from polars_fe.graph import ColumnNode, Plan, layered, sources_of, with_row_numbers
from polars_fe.model import inverse
from polars_fe.model.compiled import Compiled, compile_for, features_of
from polars_fe.model.state import State
from polars_fe.report import display, tables
from polars_fe.scan.checksum import RowOrder
from polars_fe.scan.in_memory import run_plan
from polars_fe.scan.source import Source
from polars_fe.scan.streamed import source_of
from polars_fe.stats.base import Array, Request

F = TypeVar("F", pl.DataFrame, pl.LazyFrame)
P = TypeVar("P", pl.DataFrame, pl.LazyFrame, pl.Series, Array, list[float])


class FittedPipeline:
    """Frozen steps, which apply to any frame as one row-wise query. `fit` and `load` make it."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._features = features_of(state)
        self._compile = lru_cache(maxsize=16)(self._compile_for)

    @property
    def columns(self) -> list[str]:
        """The names of the outputs, less target and passthrough."""
        return list(self._features)

    @property
    def required_columns(self) -> list[str]:
        """The inputs that those outputs need."""
        needed = set(sources_of(self._features.values()))
        return [name for name, value in self.state.sources.items() if value in needed]

    @property
    def params(self) -> pl.DataFrame:
        """What was learned, one value to a row."""
        return tables.params(self.state)

    @property
    def scores(self) -> pl.DataFrame:
        """Why each candidate of each selection step stayed or went."""
        return tables.scores(self.state)

    @property
    def lineage(self) -> pl.DataFrame:
        """Which inputs and steps made each output."""
        return tables.lineage(self.state)

    def explain(self) -> str:
        """The scans that the fit made, and what each learned."""
        return tables.explain(self.state)

    @overload
    def transform(self, frame: pl.LazyFrame, *, training: bool | None = None) -> pl.LazyFrame: ...
    @overload
    def transform(
        self, frame: pl.DataFrame | ArrowTable | Mapping[str, Any], *, training: bool | None = None
    ) -> pl.DataFrame: ...
    @overload
    def transform(self, frame: ArrowDataset, *, training: bool | None = None) -> pl.LazyFrame: ...
    def transform(self, frame: Any, *, training: bool | None = None) -> Any:
        """Apply the steps: lazy in, lazy out; eager in, eager out. A dict is one row.

        If a step encodes by the target, say whether these are the `training` rows, which get
        out-of-fold values. With counted folds, `training=True` reads the encoded columns at once,
        to check that the rows are in their fitted order.
        """
        with blaming("transform"):
            frame = as_polars(frame)
            out_of_fold = self._out_of_fold(training)
            if out_of_fold:
                self.check_order(source_of(frame))
            if isinstance(frame, pl.LazyFrame):
                return self.query(frame, training)
            long = frame.height >= LONG_ROWS
            plan = self._compile(tuple(frame.columns), tuple(frame.dtypes), out_of_fold, long)
            if plan.numbers_rows:
                frame = with_row_numbers(frame.lazy()).collect(engine="in-memory")
            return run_plan(frame, plan.layers, plan.outputs, frame.height < _polars.SMALL_ROWS)

    def query(self, frame: pl.LazyFrame, training: bool | None, first_row: int = 0) -> pl.LazyFrame:
        """The query for one partition that starts at `first_row`, with no check of order."""
        schema = frame.collect_schema()
        # The length of a query is unknown; that of the training data is the best guess.
        out_of_fold, long = self._out_of_fold(training), (self.state.rows or 0) >= LONG_ROWS
        plan = self._compile(tuple(schema), tuple(schema.values()), out_of_fold, long)
        frame = with_row_numbers(frame, first_row) if plan.numbers_rows else frame
        return layered(frame, plan.layers).select(plan.outputs)

    def _compile_for(
        self, names: tuple[str, ...], dtypes: tuple[pl.DataType, ...], training: bool, long: bool
    ) -> Compiled:
        return compile_for(self.state, dict(zip(names, dtypes, strict=True)), training, long)

    @cached_property
    def _encoders(self) -> list[Operation]:
        return [op for op in self.state.operations if isinstance(op, Operation) and op.folds]

    def _out_of_fold(self, training: bool | None) -> bool:
        if self._encoders and not isinstance(training, bool):
            raise FeatureError(
                f"{self._encoders[0].call.name} learned from the target, so pass `training=True` "
                f"for the training rows, or `training=False` for any others, got {training!r}"
            )
        return bool(self._encoders and training)

    def check_order(self, source: Source) -> None:
        """Raise if counted folds need the training rows in their order, and these differ."""
        names = [name for name in self.state.order if name in source.schema]
        if not names or not Plan(self.state.outputs.values(), training=True).numbers_rows:
            return
        values = [ColumnNode(name, source.schema[name], source=True) for name in names]
        (orders,) = source.answer([Request(RowOrder(), tuple(values))])
        for name, order in zip(names, orders, strict=True):
            if not order.matches(self.state.order[name]):
                raise FeatureError(
                    "`training=True` needs the training rows, all of them and in their fitted "
                    "order, or their own targets would leak. To move rows freely, give `folds=` a "
                    f"column of fold labels; the difference is in column {name!r}"
                )

    def to_numpy(self, frame: Frame | Mapping[str, Any], *, training: bool | None = None) -> Array:
        """The model matrix, as float64 in the order of `columns`, with NaN for missing."""
        for name, value in self._features.items():
            if not exprs.is_number(value.dtype) and value.dtype != pl.Null:
                raise FeatureError(
                    f"to_numpy: column {name!r} must be encoded, dropped or passed through, since "
                    f"it holds no numbers, got {value.dtype}"
                )
        transformed = self.transform(as_polars(frame), training=training).lazy()
        with blaming("to_numpy"):
            if not self._features:
                return np.empty((transformed.select(pl.len()).collect().item(), 0))
            numbers = transformed.select(pl.selectors.by_name(self.columns).cast(pl.Float64))
            return numbers.collect().to_numpy(writable=True)

    def inverse_transform(self, frame: F) -> F:
        """Undo the steps that have an inverse, on whichever outputs the frame holds."""
        with blaming("inverse_transform"):
            undone: F = inverse.inverse_transform(self.state, frame)
        return undone

    def inverse_target(self, predictions: P) -> P:
        """Bring predictions of the transformed target back to the target's own units."""
        with blaming("inverse_target"):
            undone: P = inverse.inverse_target(self.state, predictions)
        return undone

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the pipeline as JSON. A failed save leaves an older file whole."""
        storage.save(self.state, path)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (storage.to_document(self.state, portable=False),)

    def __repr__(self) -> str:
        return display.fitted_text(self.state)

    def _repr_html_(self) -> str:
        return display.fitted_html(self.state)


def _unpickled(document: Any) -> FittedPipeline:
    return FittedPipeline(storage.from_document(document, portable=False))


def load(path: str | os.PathLike[str]) -> FittedPipeline:
    """Open a saved pipeline. Whatever the file says, this runs no code from it.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "features.json")
    ...     fe.min_max("x").fit(pl.DataFrame({"x": [0, 10]})).save(path)
    ...     fe.load(path).transform({"x": 5}).item()
    0.5
    """
    return FittedPipeline(storage.load(path))
