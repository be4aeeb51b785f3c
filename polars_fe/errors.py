"""The errors that the library raises."""

import importlib
import re
from types import ModuleType

import polars as pl

# Opens the message of a check that runs inside a query, so that it can be found again.
QUERY_CHECK_MARK = "polars_fe: "


class FeatureError(ValueError):
    """Bad arguments, or data that a step can't use."""

    # Set by code that works on several columns, when one of them is at fault.
    column: str | None = None


class ArgumentError(FeatureError, TypeError):
    """A call that doesn't fit the function's signature."""


class LimitError(FeatureError):
    """A job beyond one of the limits in `polars_fe.limits`."""


class MissingExtraError(FeatureError, ImportError):
    """An optional dependency isn't installed."""


def located(error: FeatureError, place: str) -> FeatureError:
    """Return the error with the step and column where it arose in front."""
    place += "" if error.column is None else f", column {error.column!r}"
    return type(error)(f"{place}: {error}").with_traceback(error.__traceback__)


class blaming:  # A generator would cost four times as much, for each of thousands of columns.
    """Name `place` in every error of ours, or of Polars, that the block raises."""

    def __init__(self, place: str) -> None:
        self.place = place

    def __enter__(self) -> None:
        return None

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, FeatureError):
            raise located(error, self.place) from error.__cause__
        if isinstance(error, pl.exceptions.PolarsError):
            raise FeatureError(f"{self.place}: {polars_message(error)}") from error


def polars_message(error: Exception) -> str:
    """The cause that a Polars error states, without the plan that it prints after it."""
    cause, _, context = str(error).partition("\n\n")
    if QUERY_CHECK_MARK in cause:
        return cause.split(QUERY_CHECK_MARK)[1].split('", "')[0].removesuffix('"]')
    # `pl.Config` can hide the quoted values, and with them our message. The expression has it too.
    if check := re.search(
        f'following expression:\n\t.{{0,2}}"{QUERY_CHECK_MARK}(.*?), got "', context
    ):
        return check[1]
    # Inside a query, a column's name ends in the number of its node.
    return re.sub(r"#\d+(?=['\"])", "", cause)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs the package {module.split('.')[0]!r}; in a clone of polars_fe, run: "
            f'pip install ".[{extra}]"'
        ) from error
