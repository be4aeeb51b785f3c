"""The pipeline after it is fitted."""

from __future__ import annotations

import datetime as dt
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeGuard, TypeVar, overload

import numpy as np
import polars as pl

from polars_fe import _polars, exprs, storage
from polars_fe.core.operation import Operation
from polars_fe.errors import FeatureError, blaming
from polars_fe.export.onnx import to_onnx
from polars_fe.export.row import RowFunction, row_function
from polars_fe.export.sql import to_sql
from polars_fe.frames import ArrowDataset, ArrowTable, Frame, as_polars
from polars_fe.graph import Form, sources_of
from polars_fe.graph.bag import Bag
from polars_fe.graph.lowering import LONG_ROWS
from polars_fe.graph.stages import MOST_STACKED_ROWS
from polars_fe.model import inverse, matrix
from polars_fe.model.compiled import Compiled
from polars_fe.model.history import checked_history
from polars_fe.model.order import check_order
from polars_fe.model.state import State
from polars_fe.numerics import Array
from polars_fe.report import display, scorecard, tables
from polars_fe.scan.streamed import source_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array

F = TypeVar("F", pl.DataFrame, pl.LazyFrame)
P = TypeVar("P", pl.DataFrame, pl.LazyFrame, pl.Series, Array, list[float])

_MOST_SCHEMAS = 16
_STACKED_SIZES = MOST_STACKED_ROWS, Bag.most_rows
_PLAIN = frozenset({float, int, bool, str, type(None), dt.date, dt.datetime})


class FittedPipeline:
    """Frozen steps, which apply to any frame as one row-wise query. `fit` and `load` make it."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._features = state.features
        self._cache: dict[Hashable, Compiled] = {}

    @property
    def columns(self) -> list[str]:
        """The names of the outputs, less target and passthrough."""
        return list(self._features)

    @property
    def categorical_columns(self) -> list[str]:
        """The `Enum`s among `columns`, whose codes `to_numpy` gives and a booster can split on."""
        return [name for name, node in self._features.items() if isinstance(node.dtype, pl.Enum)]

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
    def bins(self) -> pl.DataFrame:
        """The scorecard: a row for each bin of a binning step, or category of `woe_encode`.

        `bin` is the code, which is null for missing values. An interval has `lower` and `upper`;
        categories and special values are in `values`. `count`, `positives`, `woe` and `iv` come
        from the `woe_encode` that reads the bins, or else from `bin_by_target`.
        A step with `.over` adds the column `group`.
        """
        return scorecard.bins(self.state)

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
    def transform(
        self, frame: pl.LazyFrame, *, training: bool | None = None, history: Frame | None = None
    ) -> pl.LazyFrame: ...
    @overload
    def transform(
        self,
        frame: pl.DataFrame | ArrowTable | Mapping[str, Any],
        *,
        training: bool | None = None,
        history: Frame | None = None,
    ) -> pl.DataFrame: ...
    @overload
    def transform(
        self, frame: ArrowDataset, *, training: bool | None = None, history: Frame | None = None
    ) -> pl.LazyFrame: ...
    def transform(
        self, frame: Any, *, training: bool | None = None, history: Frame | None = None
    ) -> Any:
        """Apply the steps: lazy in, lazy out; eager in, eager out. A dict is one row.

        If a step encodes by the target, say whether these are the `training` rows, which get
        out-of-fold values. With counted folds, `training=True` reads the encoded columns and the
        target at once, to check that the rows are in their fitted order.

        If a step reads earlier rows, pass `history`: the whole table that rows look in, as raw as
        the training data. The frame's own rows count only if they are in it. With `training=True`
        instead, they are their own history.
        """
        with blaming("transform"):
            frame = self._as_frame(frame)
            training, earlier = checked_history(self.state, training, history)
            out_of_fold = self._out_of_fold(training)
            if out_of_fold:
                check_order(self.state, source_of(frame))
            if isinstance(frame, pl.LazyFrame):
                return self.query(frame, training, history=earlier)
            form = Form(out_of_fold, frame.height >= LONG_ROWS)
            rows = next((most for most in _STACKED_SIZES if frame.height <= most), None)
            compiled = self._compiled(frame.columns, _polars.dtypes_of(frame), form, rows, earlier)
            return compiled.run(frame, earlier)

    def transform_row(
        self, row: Mapping[str, Any], *, history: Frame | None = None
    ) -> dict[str, Any]:
        """The features of one new row, in microseconds: a dict of `columns`, with None for null.

        It takes plain Python or JSON values, and gives what `transform` does with
        `training=False`. The first call generates the code. Threads may share the pipeline.
        With `history`, it runs in Polars, and sorts the history of the row's groups.

        >>> fitted = fe.min_max("x").fit(pl.DataFrame({"x": [0.0, 10.0]}))
        >>> fitted.transform_row({"x": 5})
        {'x': 0.5}
        """
        return self._row_function(row) if history is None else self._slow_row(row, history)

    @cached_property
    def _row_function(self) -> RowFunction:
        if self.state.needed_lookbacks:
            return self._slow_row
        return row_function(self.state, _row_in_polars)

    @cached_property
    def _slow_row(self) -> Callable[..., dict[str, Any]]:
        return _row_in_polars(self.state)

    def query(
        self,
        frame: pl.LazyFrame,
        training: bool | None,
        first_row: int = 0,
        history: pl.LazyFrame | None = None,
    ) -> pl.LazyFrame:
        """The query for one partition that starts at `first_row`, with no check of order."""
        schema = frame.collect_schema()
        # The length of a query is unknown; that of the training data is the best guess.
        form = Form(self._out_of_fold(training), (self.state.rows or 0) >= LONG_ROWS)
        compiled = self._compiled(schema.names(), schema.dtypes(), form, None, history)
        return compiled.query(frame, first_row, history)

    def _as_frame(self, frame: Any) -> pl.DataFrame | pl.LazyFrame:
        return as_polars([frame] if self._is_row_of_lists(frame) else frame)

    def _is_row_of_lists(self, frame: object) -> bool:
        """A dict of lists is a table, unless the fit saw a list in each cell of those columns."""
        if not (isinstance(frame, dict) and frame):
            return False
        sources = self.state.sources
        return all(
            name in sources
            and isinstance(sources[name].dtype, pl.List | pl.Array)
            and isinstance(cells, list | np.ndarray)
            and not _nests_deeper(cells, sources[name].dtype)
            for name, cells in frame.items()
        )

    def _compiled(
        self,
        names: list[str],
        dtypes: list[pl.DataType],
        form: Form,
        rows: int | None,
        history: pl.LazyFrame | None = None,
    ) -> Compiled:
        # A type with no parameters is known by its class, which is far quicker to compare.
        types = tuple(t if vars(t) else type(t) for t in dtypes)
        earlier = None if history is None else history.collect_schema()
        key = (tuple(names), types, form, rows, earlier is None, *(earlier or {}).items())
        if (compiled := self._cache.get(key)) is None:
            schema = dict(zip(names, dtypes, strict=True))
            if len(self._cache) >= _MOST_SCHEMAS:
                self._cache.clear()
            compiled = Compiled(self.state, schema, form, rows=rows, history=earlier)
            self._cache[key] = compiled
        return compiled

    @cached_property
    def _encoders(self) -> list[Operation]:
        return [op for op in self.state.operations if isinstance(op, Operation) and op.folds]

    def _out_of_fold(self, training: bool | None) -> bool:
        if self._encoders and not isinstance(training, bool):
            name = self._encoders[0].spec.call.name
            raise FeatureError(
                f"{name} learned from the target, so pass `training=True` "
                f"for the training rows, or `training=False` for any others, got {training!r}"
            )
        return bool(self._encoders and training)

    def to_numpy(
        self,
        frame: Frame | Mapping[str, Any],
        *,
        training: bool | None = None,
        history: Frame | None = None,
        dtype: Any = "float64",
    ) -> Array:
        """The model matrix, in the order of `columns`, with NaN for missing.

        `dtype` is float64 or float32. Each of `categorical_columns` gives its codes.
        """
        with blaming("to_numpy"):
            kind = matrix.float_type(dtype)
            self._check_numbers()
        if _is_plain_row(frame) and not training and history is None:
            # Whatever is wrong with it, the way for frames says so.
            with suppress(KeyError, TypeError, ValueError):
                self._out_of_fold(training)
                row = self.transform_row(frame)
                row.update((name, codes[row[name]]) for name, codes in self._code_tables.items())
                return np.array([list(row.values())], str(kind).lower())
        result = self.transform(frame, training=training, history=history)
        with blaming("to_numpy"):
            return matrix.dense(result, self._features, kind)

    def to_sparse(
        self,
        frame: Frame | Mapping[str, Any],
        *,
        training: bool | None = None,
        history: Frame | None = None,
        dtype: Any = "float64",
    ) -> csr_array[Any]:
        """What `to_numpy` gives, as a SciPy CSR array that is never dense on the way.

        Words and indicators go straight into it, however many there are. A missing text gives a
        whole row of NaN, which is stored, so fill it first with `fill_null("")`.

        >>> df = pl.DataFrame({"note": ["late, late", "on time"], "stars": [0, 5]})
        >>> fe.count_words("note").fit(df).to_sparse(df).toarray().tolist()
        [[0.0, 2.0, 0.0, 0.0], [5.0, 0.0, 1.0, 1.0]]
        """
        with blaming("to_sparse"):
            kind = matrix.float_type(dtype)
            self._check_numbers()
            layout, compact = self._sparse
            transform = partial(compact.transform, training=training, history=history)
            return layout.matrix(self._as_frame(frame), transform, kind)

    @cached_property
    def _sparse(self) -> tuple[matrix.SparseLayout, FittedPipeline]:
        layout = matrix.SparseLayout(self.state)
        return layout, FittedPipeline(layout.state)

    def _check_numbers(self) -> None:
        for name, dtype in self._not_numbers.items():
            raise FeatureError(
                f"column {name!r} must be encoded, dropped or passed through, since "
                f"it holds no numbers, got {dtype}"
            )

    @cached_property
    def _not_numbers(self) -> dict[str, pl.DataType]:
        dtypes = ((name, node.dtype) for name, node in self._features.items())
        return {n: t for n, t in dtypes if not exprs.is_number(t) and t not in (pl.Null, pl.Enum)}

    @cached_property
    def _code_tables(self) -> dict[str, dict[str | None, int | None]]:
        return {
            name: {None: None, **{text: code for code, text in enumerate(node.dtype.categories)}}
            for name, node in self._features.items()
            if isinstance(node.dtype, pl.Enum)
        }

    def to_sql(self, table: str, *, dialect: str = "duckdb", keep: Sequence[str] = ()) -> str:
        """One `SELECT` from `table` of the `keep` columns and `columns`, with values for new rows.

        `dialect` is "duckdb", "postgres", "sqlite" or "spark", and `table` is spelled as in that
        SQL. A step that the engine can't compute raises. It needs the extra `sql`.
        """
        with blaming("to_sql"):
            return to_sql(self.state, table, dialect, keep)

    def to_onnx(self, *, dtype: Any = "float64") -> Any:
        """An ONNX `ModelProto` whose output, `features`, equals `to_numpy` for new rows.

        It has an input of shape `[n]` for each of `required_columns`: double (NaN is missing),
        string (empty is missing), or int64 for integers used as categories and for times
        (microseconds; the least int64 is missing). A step that ONNX can't compute raises.
        It needs the extra `onnx`.
        """
        with blaming("to_onnx"):
            self._check_numbers()
            return to_onnx(self.state, np.dtype(str(matrix.float_type(dtype)).lower()))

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


def _is_plain_row(frame: object) -> TypeGuard[dict[str, Any]]:
    return type(frame) is dict and bool(frame) and _PLAIN.issuperset(map(type, frame.values()))


def _row_in_polars(state: State) -> Callable[..., dict[str, Any]]:
    layout = matrix.SparseLayout(state)
    fitted = FittedPipeline(layout.state)
    # Other columns would only vary the schema, which is slow. Those named like outputs must raise.
    read = {*fitted.required_columns, *(state.outputs.keys() - state.sources.keys())}

    def transform_row(row: Mapping[str, Any], history: Frame | None = None) -> dict[str, Any]:
        if not isinstance(row, Mapping):
            raise FeatureError(f"transform_row: `row` must be a dict, got {type(row).__name__}")
        cells = {name: cell for name, cell in row.items() if name in read} or {"#none": None}
        rows: Any = [cells]
        return layout.row(fitted.transform(rows, training=False, history=history))

    return transform_row


def _nests_deeper(value: Any, dtype: Any) -> bool:
    """Whether it has more levels of lists than a value of the type."""
    if not isinstance(value, list | tuple | set | np.ndarray):
        return False
    is_nested = isinstance(dtype, pl.List | pl.Array)
    return not is_nested or any(_nests_deeper(item, dtype.inner) for item in value)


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
