"""Types, columns and options as plain JSON, with nothing lost."""

from __future__ import annotations

import datetime as dt
import decimal
import math
from typing import Any

import numpy as np
import polars as pl

from polars_fe import checks
from polars_fe.errors import FeatureError
from polars_fe.json_shapes import a, expect, list_of, read_float, tagged, write_float

_PLAIN_TYPES: dict[str, pl.DataType] = {
    kind.__name__: kind()
    for kind in (
        pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128, pl.UInt8, pl.UInt16, pl.UInt32,
        pl.UInt64, pl.UInt128, pl.Float16, pl.Float32, pl.Float64, pl.Boolean, pl.String,
        pl.Binary, pl.Date, pl.Time, pl.Null, pl.Object,
    )
}  # fmt: skip
# Most readers of JSON round integers beyond this, so those are written as text.
_LARGEST_EXACT = 2**53


def write_dtype(dtype: Any) -> Any:
    name = dtype.base_type().__name__
    if name in _PLAIN_TYPES:
        return name
    match dtype:
        case pl.Datetime():
            return {name: [dtype.time_unit, dtype.time_zone]}
        case pl.Duration():
            return {name: dtype.time_unit}
        case pl.Decimal():
            return {name: [dtype.precision, dtype.scale]}
        case pl.Enum():
            return {name: dtype.categories.to_list()}
        case pl.Categorical():
            own = dtype.categories
            return {name: [own.name(), own.namespace(), write_dtype(own.physical())]}
        case pl.List():
            return {name: write_dtype(dtype.inner)}
        case pl.Array():
            return {name: [write_dtype(dtype.inner), dtype.size]}
        case pl.Struct():
            return {name: [[field.name, write_dtype(field.dtype)] for field in dtype.fields]}
        case pl.Map():
            return {name: [write_dtype(dtype.key), write_dtype(dtype.value)]}
    raise FeatureError(f"a file can't hold this type; cast or drop it before the fit, got {dtype}")


def read_dtype(written: Any) -> pl.DataType:
    if isinstance(written, str) and written in _PLAIN_TYPES:
        return _PLAIN_TYPES[written]
    unit: Any
    match written:
        case {"Datetime": ["ms" | "us" | "ns" as unit, str() | None as zone]}:
            return pl.Series(dtype=pl.Datetime(unit, zone)).dtype
        case {"Duration": "ms" | "us" | "ns" as unit}:
            return pl.Duration(unit)
        case {"Decimal": [int(precision), int(scale)]} if 0 <= scale <= precision <= 38:
            return pl.Decimal(precision, scale)
        case {"Enum": categories}:
            return pl.Enum(list_of(str, categories))
        case {"Categorical": [str(name), str(space), "UInt8" | "UInt16" | "UInt32" as physical]}:
            code: Any = type(_PLAIN_TYPES[physical])
            return pl.Categorical(pl.Categories(name, space, code))
        case {"List": inner}:
            return pl.List(read_dtype(inner))
        case {"Array": [inner, int(size)]} if size >= 0:
            return pl.Array(read_dtype(inner), size)
        case {"Struct": list(fields)}:
            return pl.Struct({a(str, name): read_dtype(inner) for name, inner in fields})
        case {"Map": [key, value]}:
            return pl.Map(read_dtype(key), read_dtype(value))
    expect(False, "a type", written)
    raise AssertionError


def write_column(column: pl.Series) -> dict[str, Any]:
    return {"name": column.name, "type": write_dtype(column.dtype), "values": _write_cells(column)}


def read_column(written: Any) -> pl.Series:
    cells = _read_cells(a(list, written["values"]), read_dtype(written["type"]))
    return cells.alias(a(str, written["name"]))


def _write_cells(column: pl.Series) -> list[Any]:
    dtype = column.dtype
    if isinstance(dtype, pl.Struct):
        fields = [_write_cells(field) for field in column.struct.unnest()]
        return [None if gone else [f[i] for f in fields] for i, gone in enumerate(column.is_null())]
    if isinstance(dtype, pl.List | pl.Array):
        return [None if cell is None else _write_cells(cell) for cell in column]
    if isinstance(dtype, pl.Object | pl.Map):
        raise FeatureError(f"a file can't hold learned values of this type, got {dtype}")
    if dtype.is_decimal():
        return column.cast(pl.String).to_list()
    if dtype.is_temporal():
        column = column.to_physical()
    cells = column.to_list()
    if isinstance(dtype, pl.Binary):
        return [None if cell is None else cell.hex() for cell in cells]
    if dtype.is_float() and not column.is_finite().all():
        return [None if cell is None else write_float(cell) for cell in cells]
    if column.dtype.is_integer() and (column.cast(pl.Float64).abs() >= _LARGEST_EXACT).any():
        return column.cast(pl.String).to_list()
    return cells


def _read_cells(cells: list[Any], dtype: Any) -> pl.Series:
    kinds = set(map(type, cells)) - {type(None)}
    if dtype.is_nested():
        expect(kinds <= {list}, "lists", cells)
        return _read_nested(cells, dtype)
    if dtype.is_float():
        if not kinds <= {float}:
            cells = [None if cell is None else read_float(cell) for cell in cells]
        return pl.Series(cells, dtype=pl.Float64).cast(dtype)
    if dtype.is_integer() or dtype.is_temporal():
        expect(kinds in ({int}, {str}, set()), "integers", cells)
        whole = pl.Series(cells, dtype=pl.String if str in kinds else pl.Int64)
        return (whole.cast(pl.Int64) if dtype.is_temporal() else whole).cast(dtype)
    if isinstance(dtype, pl.Boolean | pl.Null):
        expect(kinds <= {bool}, "booleans", cells)
        return pl.Series(cells, dtype=dtype)
    expect(kinds <= {str} and dtype != pl.Object, "text", cells)
    text = pl.Series(cells, dtype=pl.String)
    return text.str.decode("hex") if isinstance(dtype, pl.Binary) else text.cast(dtype)


def _read_nested(cells: list[Any], dtype: Any) -> pl.Series:
    present = [cell for cell in cells if cell is not None]
    checks.table_cells(len(cells) * _width(dtype), "nested values")
    if not present:
        return pl.Series(dtype=dtype).clear(len(cells))
    if isinstance(dtype, pl.Struct):
        fields = zip(dtype.fields, zip(*present, strict=True), strict=True)
        columns = {field.name: _read_cells(list(own), field.dtype) for field, own in fields}
        whole = pl.DataFrame(columns).to_struct()
    else:
        lists = [_read_cells(cell, dtype.inner).implode() for cell in present]
        whole = pl.concat(lists).cast(dtype)
    is_there = pl.Series([cell is not None for cell in cells])
    return whole.gather((is_there.cum_sum().cast(pl.Int64) - 1).set(~is_there, None))


def _width(dtype: Any) -> int:
    """The cells that one null takes in memory."""
    if isinstance(dtype, pl.Struct):
        return sum(_width(field.dtype) for field in dtype.fields)
    return dtype.size * _width(dtype.inner) if isinstance(dtype, pl.Array) else 1


def write_table(table: pl.DataFrame) -> list[dict[str, Any]]:
    return [write_column(column) for column in table.get_columns()]


def read_table(written: Any) -> pl.DataFrame:
    columns = [read_column(column) for column in a(list, written)]
    lengths = {len(column) for column in columns}
    expect(len(lengths) == 1, "columns of one length", lengths)
    return pl.DataFrame(columns)


def write_scalars(scalars: dict[str, Any]) -> list[dict[str, Any]]:
    """Formulas treat arrays and series differently, so the file says which each was."""
    written = []
    for name, values in scalars.items():
        if isinstance(values, pl.Series):
            written.append(write_column(values.alias(name)))
        elif values.dtype == np.float64 and values.ndim == 1:
            written.append({"name": name, "array": list(map(write_float, values.tolist()))})
        else:
            written.append({"name": name, "array": write_column(pl.Series(values))})
    return written


def read_scalars(written: Any) -> dict[str, Any]:
    scalars: dict[str, Any] = {}
    for entry in list_of(dict, written):
        name, array = a(str, entry["name"]), entry.get("array")
        if array is None:
            scalars[name] = read_column(entry)
        elif isinstance(array, list):
            scalars[name] = np.array(list(map(read_float, array)), np.float64)
        else:
            scalars[name] = read_column(array).to_numpy(writable=True)
    return scalars


def write_option(value: Any) -> Any:
    if value is None or type(value) in (bool, str):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value) if abs(value) < _LARGEST_EXACT else {"integer": str(int(value))}
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else {"float": str(value)}
    if isinstance(value, list):
        return [write_option(each) for each in value]
    if isinstance(value, frozenset):
        return write_option(sorted(value, key=repr))
    if isinstance(value, tuple):
        return {"tuple": [write_option(each) for each in value]}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": {key: write_option(each) for key, each in value.items()}}
    if isinstance(value, dt.date | dt.time | dt.timedelta | decimal.Decimal | bytes):
        return {"cell": write_column(pl.Series([value]))}
    if isinstance(value, pl.DataFrame):
        return {"table": write_table(value)}
    if isinstance(value, pl.DataType | type):
        return {"type": write_dtype(pl.Series(dtype=value).dtype)}  # type: ignore[arg-type]
    raise FeatureError(f"a file can't hold an option of this kind, got {value!r}")


def read_option(written: Any) -> Any:
    if isinstance(written, list):
        return [read_option(each) for each in written]
    if not isinstance(written, dict):
        return written
    tag, content = tagged(written)
    if tag == "integer":
        return int(a(str, content))
    if tag == "float":
        return read_float(content)
    if tag == "tuple":
        return tuple(read_option(a(list, content)))
    if tag == "dict":
        return {key: read_option(each) for key, each in a(dict, content).items()}
    if tag == "table":
        return read_table(content)
    if tag == "cell":
        return read_column(content).item()
    expect(tag == "type", "an option", written)
    return read_dtype(content)
