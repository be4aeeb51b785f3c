"""The definition of a transform: what it learns, its formula, and perhaps an inverse."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import polars as pl

from polars_fe import exprs
from polars_fe.core.learned import Learned, Params
from polars_fe.core.resolve import Columns
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.graph.family import Family
from polars_fe.stats.base import Learning

if TYPE_CHECKING:
    from polars_fe.core.data import Data

Outputs: TypeAlias = pl.Expr | Mapping[str, pl.Expr] | Sequence[tuple[str, pl.Expr]] | Family

_PLAIN_INTEGERS = {pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}


def as_number(x: ColumnNode) -> ColumnNode:
    """The column as `Float64`, in which all arithmetic runs."""
    if isinstance(x.dtype, pl.Float64):
        return x
    if not (exprs.is_number(x.dtype) or isinstance(x.dtype, pl.Null)):
        raise FeatureError(f"it needs numbers, but has type {x.dtype}; {_way_to_numbers(x.dtype)}")
    return x.converted("number", lambda ref: ref.cast(pl.Float64), pl.Float64())


def _way_to_numbers(dtype: pl.DataType) -> str:
    encode = "encode categories with `one_hot`, `target_encode` or `woe_encode`"
    ways: dict[Any, str] = {
        pl.String: f"{encode}, or read numbers with `to_number`",
        pl.Categorical | pl.Enum: encode,
        pl.Date | pl.Datetime | pl.Time: "split it with `date_parts`",
        pl.Duration: "convert it with `.dt.total_seconds()`",
        pl.List: "encode its items with `multi_hot`, or take one with `.list.first()`",
        pl.Array: "spread its cells with `flatten`, or take one with `.arr.first()`",
        pl.Struct: "take its fields with `.struct.unnest()`",
    }
    return next((way for kinds, way in ways.items() if isinstance(dtype, kinds)), "leave it out")


def as_text(x: ColumnNode) -> ColumnNode:
    if not (exprs.is_text(x.dtype) or isinstance(x.dtype, pl.Null)):
        way = '`.list.join(" ")`' if x.dtype == pl.List(pl.String) else "`.cast(pl.String)`"
        is_convertible = x.dtype == pl.List(pl.String) or x.dtype.is_numeric()
        advice = f"convert it with {way}" if is_convertible else "leave it out"
        raise FeatureError(f"it needs text, but has type {x.dtype}; {advice}")
    if x.dtype == pl.String:
        return x
    return x.converted("text", lambda ref: ref.cast(pl.String), pl.String())


def as_is(x: ColumnNode) -> ColumnNode:
    return x


def float_like(dtypes: Sequence[pl.DataType]) -> pl.DataType:
    return pl.Float32() if all(isinstance(d, pl.Float32) for d in dtypes) else pl.Float64()


def always(dtype: Any) -> Callable[[Sequence[pl.DataType]], pl.DataType]:
    instance = dtype() if isinstance(dtype, type) else dtype
    return lambda _: instance


def unchanged(y: pl.Expr, _: Params) -> pl.Expr:
    """The inverse of a step that only repairs values: they stay repaired."""
    return y


class Supervision(NamedTuple):
    """A transform's use of the target. With `folds`, training rows get out-of-fold values."""

    target: str | None
    folds: int | str | None = None
    # Whether a row sees only the folds before its own.
    ordered: bool = False

    def check_may_read(self, name: str, earlier: Supervision | None) -> None:
        """Raise if what the transform `name` learned from the target would undo the order."""
        if self.ordered and not (earlier and earlier.ordered and earlier.folds == self.folds):
            raise FeatureError(
                f"with `ordered=True` no row may see later targets, but it reads what {name} "
                "learned from all of them; give it columns and a target that didn't learn from "
                "the target, such as those of `bin_quantile`"
            )


@dataclass(frozen=True)
class Rule:
    """
    apply
        The formula. It gets the prepared input (a list of them if `joint`) and the `Params`. It
        returns one expression, which keeps the input's name, or new columns by name, or a
        `Family` of them.
    learn
        A generator from the training `Data` to what is `Learned`.
    invert
        Gets the output, or a dict of the new columns that are at hand, and returns the input (a
        list of them if `joint`).
    takes
        Checks an input's type and prepares it.
    gives
        The type of the outputs, from the types of the inputs.
    types
        Replaces `gives` for the outputs of these names.
    learned_type
        Set if the type of the outputs depends on the data, and tells it from what was learned.
        Inline, such a rule needs a fit, unless it has `inline_names` and keeps to `gives` there.
    names
        Set if the formula writes new columns. From the names of the inputs, it returns those of
        the outputs, or None if they depend on the data.
    inline_names
        Replaces `names` inline, where data that gives other outputs raises.
    joint
        Whether all the columns go into one formula.
    others
        More columns for a joint formula; `Params.split` says where they start.
    replaces
        Whether, in a pipeline, new columns replace the input.
    any_type
        Whether new data may bring another type of input than the fit saw. A rule that takes
        `as_number` always accepts other types of number.
    monotone
        Set if the formula keeps the order of numbers: it only "fills" gaps, only "clips", or never
        falls, which "rises" says. Later steps may then learn with no scan of their own.
    blocks
        Whether it can work on a block of columns at once. The statistics and scalars then have a
        last axis for the columns. It must learn no table, write one output for each input, and
        keep `Params.name` out of its formula's values.
    saved
        From the names of the inputs, the options to save in place of those that were given.
    """

    apply: Callable[[Any, Params], Outputs]
    learn: Callable[[Data], Learning[Learned]] | None = None
    invert: Callable[[Any, Params], Any] | None = None
    takes: Callable[[ColumnNode], ColumnNode] = as_number
    gives: Callable[[Sequence[pl.DataType]], pl.DataType] = float_like
    names: Callable[[Sequence[str]], Sequence[str] | None] | None = None
    inline_names: Callable[[Sequence[str]], Sequence[str] | None] | None = None
    joint: bool = False
    others: Columns | None = None
    replaces: bool = False
    any_type: bool = False
    supervision: Supervision | None = None
    blocks: bool = False
    monotone: Literal["fills", "clips", "rises"] | None = None
    learned_type: Callable[[Learned], pl.DataType] | None = None
    types: Mapping[str, pl.DataType] | None = None
    saved: Callable[[Sequence[str]], Mapping[str, Any]] | None = None

    def block_type(self, dtype: pl.DataType) -> pl.DataType:
        """Columns for which this is the same can form a block, and are stacked in this type."""
        is_arithmetic = self.takes is as_number and self.gives is float_like
        return pl.Float64() if is_arithmetic and type(dtype) in _PLAIN_INTEGERS else dtype


class AggregateRule(Rule):
    """A rule whose first argument is an aggregate over its columns, instead of the columns."""


def from_data(_: Sequence[str]) -> None:
    """The `names` of a rule whose outputs depend on the data."""
