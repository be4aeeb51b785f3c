"""Checks that a piece of a JSON file has the expected shape, and floats that JSON lacks."""

import math
import reprlib
from collections.abc import Sequence
from typing import Any, TypeVar

from polars_fe.errors import FeatureError

T = TypeVar("T")
_NON_FINITE = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}


def expect(holds: object, what: str, got: object) -> None:
    if not holds:
        raise FeatureError(f"expected {what}, got {reprlib.repr(got)}")


def a(kind: type[T], value: Any) -> T:
    expect(type(value) is kind, f"a value of type {kind.__name__}", value)
    checked: T = value
    return checked


def list_of(kind: type[T], values: Any) -> list[T]:
    return [a(kind, value) for value in a(list, values)]


def item(items: Sequence[T], index: Any) -> T:
    expect(0 <= a(int, index) < len(items), f"an index below {len(items)}", index)
    return items[int(index)]


def tagged(value: Any) -> tuple[str, Any]:
    """The only key of an object, and its content."""
    expect(len(a(dict, value)) == 1, "an object with one key", value)
    ((tag, content),) = value.items()
    return tag, content


def write_float(number: float) -> float | str:
    return number if math.isfinite(number) else str(number)


def read_float(written: Any) -> float:
    if isinstance(written, str) and written in _NON_FINITE:
        return _NON_FINITE[written]
    expect(type(written) in (float, int), "a number", written)
    return float(written)
