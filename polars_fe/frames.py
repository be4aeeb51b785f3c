"""The one place where pandas, Arrow, NumPy and Python data become Polars data.

Order, categories and missing values keep their meaning.
"""

from __future__ import annotations

import datetime as dt
import decimal
import itertools
import numbers
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
import polars as pl

from polars_fe import _polars
from polars_fe.errors import FeatureError, blaming, located, polars_message


class ArrowTable(Protocol):
    """A pandas frame or a PyArrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class ArrowDataset(Protocol):
    def scanner(self) -> Any: ...


Frame: TypeAlias = pl.DataFrame | pl.LazyFrame | ArrowTable | ArrowDataset
_PANDAS_ARRAY = ("pandas.api.extensions", "ExtensionArray")
_ARROW_ARRAY = ("pyarrow", "Array", "ChunkedArray")
# PyArrow's own errors derive from the built-in ones.
_CONVERSION_ERRORS = (
    ValueError,
    TypeError,
    OverflowError,
    NotImplementedError,
    pl.exceptions.PolarsError,
)


def as_polars(frame: Any) -> pl.DataFrame | pl.LazyFrame:
    """A dataset becomes a scan; other tables, records and single rows become a `DataFrame`."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame
    if isinstance(frame, Mapping):
        return _table(frame.items()) if _holds_columns(frame) else _from_records([frame])
    if _are_records(frame):
        return _from_records(frame)
    if _is(frame, "pandas", "DataFrame"):
        return _table(frame.items(), len(frame))
    if _is(frame, "pyarrow", "Table", "RecordBatch"):
        return _table(zip(frame.column_names, frame.columns, strict=True), len(frame))
    if _is(frame, "pyarrow.dataset", "Dataset"):
        return _from_dataset(frame)
    raise FeatureError(
        "`frame` must be a Polars or pandas frame, a PyArrow table or dataset, or dicts, "
        f"got {type(frame).__name__}"
    )


def as_series(column: Any, name: str = "") -> pl.Series:
    """One column as a series of that name: a list, an array, or any library's own series."""
    if isinstance(column, pl.Series):
        return column.alias(name)
    if isinstance(column, list | tuple | range):
        return _from_cells(column, name)
    if _is(column, "pandas", "Series", "Index") or _is(column, *_PANDAS_ARRAY):
        return _from_pandas(column, name)
    if _is(column, *_ARROW_ARRAY):
        return _from_arrow(column, name)
    return _from_numpy(np.asanyarray(column), name)


def as_table(data: Any, checked: Callable[[Any], Any]) -> tuple[pl.DataFrame, bool]:
    """Any table, series or matrix in memory, and whether its columns had names.

    Those without are called `x0`, `x1`, … `checked` makes other arrays 2-D, or raises.
    """
    if _is(data, "pandas", "DataFrame") and not any(isinstance(c, str) for c in data.columns):
        return _by_position((column for _, column in data.items()), len(data)), False
    if isinstance(data, pl.Series) or _is(data, "pandas", "Series"):
        if isinstance(data.name, str) and data.name:
            return _table([(data.name, data)]), True
        return _by_position([data], len(data)), False
    # One of SciPy's sparse arrays is a dict too.
    is_dict = isinstance(data, Mapping) and not hasattr(data, "shape")
    is_table = isinstance(data, pl.LazyFrame) or is_dict or _are_records(data)
    if is_table or hasattr(data, "columns") or hasattr(data, "scanner"):
        frame = as_polars(data)
        return frame.collect() if isinstance(frame, pl.LazyFrame) else frame, True
    if _is(data, *_PANDAS_ARRAY) or _is(data, *_ARROW_ARRAY):
        return _by_position([data], len(data)), False
    # NumPy would turn the numbers in a list of mixed rows into text.
    matrix = checked(np.array(data, dtype=object) if isinstance(data, list | tuple) else data)
    if np.ma.isMaskedArray(data):
        matrix = np.ma.array(matrix, mask=data.mask)
    return _by_position(matrix.T, len(matrix)), False


def _is(thing: Any, module: str, *classes: str) -> bool:
    """`isinstance` without the import: nothing comes from a module that isn't loaded."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(thing, tuple(getattr(loaded, c) for c in classes))


def _table(columns: Iterable[tuple[Any, Any]], height: int = 0) -> pl.DataFrame:
    converted: dict[str, pl.Series] = {}
    for label, column in columns:
        name = str(label)
        if name in converted:
            raise FeatureError(f"two columns are called {name!r}; rename or drop one")
        try:
            converted[name] = as_series(column, name)
        except FeatureError as error:
            raise located(error, f"column {name!r}") from error.__cause__
        except _CONVERSION_ERRORS as error:
            raise FeatureError(
                f"Polars can't hold column {name!r}; convert or drop it ({polars_message(error)})"
            ) from error
    return _polars.frame_of(list(converted.values())) if converted else pl.DataFrame(height=height)


def _by_position(columns: Iterable[Any], height: int) -> pl.DataFrame:
    return _table(((f"x{index}", column) for index, column in enumerate(columns)), height)


def _are_records(rows: Any) -> bool:
    is_filled = isinstance(rows, list | tuple) and len(rows) > 0
    return is_filled and all(isinstance(row, Mapping) for row in rows)


def _holds_columns(cells: Mapping[Any, Any]) -> bool:
    """Whether a dict has a column under each name. If not, it is one row."""
    lengths = set()
    for cell in cells.values():
        is_scalar = isinstance(cell, str | bytes) or not hasattr(cell, "__len__")
        if (
            is_scalar
            or isinstance(cell, Mapping | set | frozenset)
            or getattr(cell, "ndim", 1) == 0
        ):
            return False
        if isinstance(cell, list | tuple) and not cell:
            return False
        lengths.add(len(cell))
    return len(lengths) == 1


def _from_records(rows: Sequence[Mapping[Any, Any]]) -> pl.DataFrame:
    names = dict.fromkeys(itertools.chain.from_iterable(rows))
    # A row to serve is converted in one call, which is seven times as fast as one for each cell.
    if len(rows) == 1 and set(map(type, names)) == {str} and _kinds(rows[0].values()) <= _PLAIN:
        return pl.DataFrame([dict(rows[0])])
    return _table(((name, [row.get(name) for row in rows]) for name in names), len(rows))


def _from_numpy(array: Any, name: str) -> pl.Series:
    if array.ndim == 0:
        raise FeatureError(f"a column must be a list, an array or a series, got {array.item()!r}")
    if array.dtype == object:
        return _from_cells(array.tolist(), name)
    return pl.Series(name, array.astype(_nearest_type(array.dtype), copy=False))


def _nearest_type(dtype: Any) -> Any:
    """The NumPy type that Polars can read."""
    if dtype.type is np.longdouble:
        return np.float64
    if dtype.kind in "mM" and (unit := np.datetime_data(dtype)[0]) not in ("ms", "us", "ns"):
        return "M8[D]" if dtype.kind == "M" and unit in "YMWD" else f"{dtype.kind}8[us]"
    return dtype


def _from_pandas(column: Any, name: str) -> pl.Series:
    import pandas as pd
    import pyarrow as pa

    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        values = pd.Categorical(column)
        codes = pl.Series(name, np.ma.masked_less(values.codes, 0))
        return _categorical(codes, _from_pandas(values.categories, name), bool(values.ordered))
    if isinstance(dtype, pd.IntervalDtype):
        codes, intervals = pd.factorize(column, sort=True)
        labels = pl.Series([str(interval) for interval in intervals], dtype=pl.String)
        return _categorical(pl.Series(name, np.ma.masked_less(codes, 0)), labels, ordered=True)
    if isinstance(dtype, pd.PeriodDtype):
        return _from_pandas(pd.PeriodIndex(column).to_timestamp(), name)
    if isinstance(dtype, pd.SparseDtype):
        return _from_pandas(pd.Series(np.asarray(column)), name)
    if isinstance(column, pd.api.extensions.ExtensionArray):
        return _from_pandas(pd.Series(column), name)
    if not isinstance(dtype, np.dtype) or dtype.kind in "mM":
        return _from_arrow(pa.array(column), name)
    if dtype.kind != "O":
        return pl.Series(name, column.to_numpy(_nearest_type(dtype)), nan_to_null=True)
    # Text is the usual content, and Arrow reads it without a loop in Python.
    if pd.api.types.infer_dtype(column) in ("string", "empty"):
        return pl.Series(name, pa.array(column.to_numpy(na_value=None), pa.large_string()))
    return _from_cells(column.tolist(), name)


def _from_arrow(column: Any, name: str) -> pl.Series:
    import pyarrow as pa

    kind = column.type
    if pa.types.is_dictionary(kind):
        chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
        chunks = chunks or [pa.array([], kind)]
        categories = _arrow_categories(chunks, kind.ordered)
        places = pl.int_range(len(categories), eager=True)
        codes = pl.concat(
            _dictionary(chunk)
            .replace_strict(categories, places, default=None, return_dtype=pl.Int64)
            .gather(pl.Series(chunk.indices))
            for chunk in chunks
        )
        return _categorical(codes.alias(name), categories, kind.ordered)
    if getattr(kind, "extension_name", "").startswith("pandas."):
        return _from_pandas(kind.to_pandas_dtype().__from_arrow__(column), name)
    try:
        return pl.Series(name, column)
    except pl.exceptions.ComputeError as error:
        if not getattr(kind, "tz", None):
            raise
        raise FeatureError(
            "Polars needs the name of a time zone, not an offset; drop the column or convert it, "
            f'in pandas with `.dt.tz_convert("Asia/Kolkata")` or the like, got {kind.tz!r}'
        ) from error


def _dictionary(chunk: Any) -> pl.Series:
    values = _from_arrow(chunk.dictionary, "")
    return values.cast(pl.String) if values.dtype == pl.Enum else values


def _arrow_categories(chunks: Iterable[Any], ordered: bool) -> pl.Series:
    """The categories of all the chunks, each of which has a dictionary of its own."""
    merged = pl.Series()
    for chunk in chunks:
        own = _dictionary(chunk).drop_nulls().drop_nans()
        merged = merged.cast(own.dtype)
        shorter, longer = sorted([merged, own], key=len)
        if not ordered:
            longer = pl.concat([merged, own])
        elif not longer.filter(longer.is_in(shorter.implode())).equals(shorter):
            raise FeatureError(
                "its parts order their categories differently; give them all the same categories, "
                f"got {merged[:10].to_list()} and {own[:10].to_list()}"
            )
        merged = longer.unique(maintain_order=True)
    return merged


def _from_dataset(dataset: Any) -> pl.LazyFrame:
    """A schema doesn't list ordered categories, so those columns are read for them."""
    scan = pl.scan_pyarrow_dataset(dataset)
    for field in dataset.schema:
        if getattr(field.type, "ordered", False):
            with blaming(f"column {field.name!r}"):
                chunks = (batch.column(0) for batch in dataset.to_batches(columns=[field.name]))
                labels = _labels(_arrow_categories(chunks, ordered=True))
            column = pl.selectors.by_name(field.name)
            scan = scan.with_columns(column.cast(pl.String).cast(pl.Enum(labels)))
    return scan


def _categorical(codes: pl.Series, categories: pl.Series, ordered: bool) -> pl.Series:
    """Categories with an order, their own or that of numbers, make an `Enum`."""
    dtype = categories.dtype
    if dtype.is_numeric():
        labelled = pl.Enum(_labels(categories if ordered else categories.sort()))
        categories = _labels(categories).cast(labelled)
    elif dtype in (pl.String, pl.Enum):
        labels = _labels(categories)
        has_order = ordered or dtype == pl.Enum
        categories = labels.cast(pl.Enum(labels) if has_order else pl.Categorical)
    elif ordered and not (dtype.is_nested() or dtype.is_object() or categories.is_sorted()):
        categories = _labels(categories).cast(pl.Enum(_labels(categories)))
    return categories.gather(codes).alias(codes.name)


def _labels(categories: pl.Series) -> pl.Series:
    labels = categories.cast(pl.String)
    # One gap makes floats of pandas' integers, and that mustn't rename the categories.
    return labels.str.strip_suffix(".0") if categories.dtype.is_float() else labels


# Cells of these types need no work, if a column has no others.
_PLAIN = {str, float, int, bool, dt.date}
_LISTS = (list, tuple, set, frozenset, np.ndarray, pl.Series)
# The types that can share a column without loss.
_FAMILIES = (
    (int, float, decimal.Decimal),
    (dt.date, np.datetime64),
    (dt.timedelta, np.timedelta64),
    (dt.time,),
    (bytes,),
)


def _from_cells(cells: Sequence[Any], name: str) -> pl.Series:
    """Polars alone would take the type from the first cell, and read NaN among text as a word."""
    kinds = _kinds(cells)
    if len(kinds) == 1 and kinds <= _PLAIN:
        return _inferred(cells, name)
    if not kinds <= {list, dict}:
        cells = [_plain(cell) for cell in cells]
    present = [cell for cell in cells if cell is not None]
    kinds = _kinds(present)

    def are(*family: type) -> bool:
        return all(issubclass(kind, family) for kind in kinds)

    if not present:
        return pl.Series(name, cells)
    if are(*_LISTS) or are(Mapping):
        whole = _lists(present) if are(*_LISTS) else _from_records(present).to_struct()
        if not whole.dtype.is_object():
            there = np.array([cell is not None for cell in cells])
            return whole.gather(pl.Series(np.ma.array(there.cumsum() - 1, mask=~there))).alias(name)
    elif any(are(*family) for family in _FAMILIES):
        return _inferred(cells, name)
    elif str in kinds and are(str, *itertools.chain(*_FAMILIES)):
        return pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)
    return pl.Series(name, cells, pl.Object)


def _inferred(cells: Sequence[Any], name: str) -> pl.Series:
    series = pl.Series(name, cells, strict=False)
    # Polars writes null for a value that no type of its own can hold.
    is_whole = not series.has_nulls() or series.count() == sum(c is not None for c in cells)
    return series if is_whole else pl.Series(name, cells, pl.Object)


def _kinds(cells: Iterable[Any]) -> set[type]:
    return set(map(type, cells)) - {type(None)}


def _plain(cell: Any) -> Any:
    """The cell as one of Python's own types, or None if it is missing."""
    if isinstance(cell, str):
        return str.__str__(cell)
    if isinstance(cell, np.ndarray):
        return cell if cell.ndim else _plain(cell[()])
    if isinstance(cell, numbers.Number | dt.date | np.generic) and cell != cell:
        return None
    if isinstance(cell, decimal.Decimal) and cell.is_infinite():
        return float(cell)
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return _from_numpy(np.array([cell]), "").item()
    if isinstance(cell, np.generic):
        return float(cell) if isinstance(cell, np.floating) else cell.item()
    pandas = sys.modules.get("pandas")
    return None if pandas and cell is pandas.NA else cell


def _lists(cells: Sequence[Any]) -> pl.Series:
    """The elements of all the lists are converted together, so that they get one type."""
    import pyarrow as pa

    lists = [sorted(cell, key=str) if isinstance(cell, set | frozenset) else cell for cell in cells]
    # Arrays of one type, such as embeddings, needn't become Python objects.
    if _kinds(cells) == {np.ndarray} and len({(c.dtype, c.shape[1:]) for c in cells}) == 1:
        elements = _from_numpy(np.concatenate(cells), "")
    else:
        elements = _from_cells(list(itertools.chain.from_iterable(lists)), "")
    if elements.dtype.is_object():
        return elements
    offsets = np.cumsum([0, *map(len, lists)])
    return pl.Series(pa.LargeListArray.from_arrays(offsets, elements.to_arrow()))
