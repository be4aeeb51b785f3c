"""Checks of arguments, made at the call."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

from polars_fe import limits
from polars_fe.errors import FeatureError, LimitError


def require(holds: bool, name: str, must: str, value: object) -> None:
    if not holds:
        raise FeatureError(f"`{name}` must {must}, got {value!r}")


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def is_count(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> None:
    span = f" from {low} to {high}" if high < math.inf else f" of at least {low}"
    must = "be a finite number" + (span if low > -math.inf else "")
    require(is_number(value) and low <= value <= high, name, must, value)


def positive(name: str, value: Any) -> None:
    require(is_number(value) and value > 0, name, "be a number above 0", value)


def count(name: str, value: Any, low: int = 1, high: float = math.inf) -> None:
    span = f"from {low} to {high}" if high < math.inf else f"of at least {low}"
    require(is_count(value) and low <= value <= high, name, f"be an integer {span}", value)


def one_of(name: str, value: object, choices: Sequence[object]) -> None:
    require(value in choices, name, f"be one of {', '.join(map(repr, choices))}", value)


def rising_pair(name: str, pair: Any, low: float = -math.inf, high: float = math.inf) -> None:
    require(isinstance(pair, Sequence) and len(pair) == 2, name, "be a pair of numbers", pair)
    for value in pair:
        number(name, value, low, high)
    require(pair[0] < pair[1], name, "have the smaller number first", pair)


def listed(name: str, values: Any, of: type = object) -> None:
    is_list = isinstance(values, list | tuple) and all(isinstance(v, of) for v in values)
    require(is_list, name, "be a list" + ("" if of is object else f" of {of.__name__}"), values)


def distinct(name: str, values: Any, of: type = object) -> None:
    listed(name, values, of)
    require(0 < len(values) == len(set(values)), name, "hold values that all differ", values)


def output_width(width: int, advice: str) -> None:
    if width > limits.OUTPUT_COLUMNS:
        raise LimitError(
            f"it would write {width:,} columns, and the limit is {limits.OUTPUT_COLUMNS:,}; "
            f"{advice}"
        )


def table_cells(cells: int, what: str) -> None:
    if cells > limits.TABLE_CELLS:
        raise LimitError(
            f"{what} make {cells:,} cells, and the limit is {limits.TABLE_CELLS:,}; use fewer"
        )
