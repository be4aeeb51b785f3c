"""Scores: one definition serves as a function of a frame, and inside a selection step."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, ParamSpec, Protocol, TypeAlias, TypeVar

import numpy as np
import polars as pl

from polars_fe import _polars, checks, exprs
from polars_fe.core.call import Call
from polars_fe.core.resolve import (
    Columns,
    Schema,
    check_weight_name,
    no_such_column,
    weight_is_no_feature,
)
from polars_fe.core.step import Candidates, candidate_names
from polars_fe.errors import FeatureError, blaming
from polars_fe.frames import Frame, as_polars
from polars_fe.graph import ColumnNode
from polars_fe.numerics import Array
from polars_fe.numerics.ties import rounded
from polars_fe.scan.source import Source
from polars_fe.scan.streamed import source_of
from polars_fe.stats.base import Learning, together
from polars_fe.stats.target import TASKS

P = ParamSpec("P")
T = TypeVar("T")
Suits: TypeAlias = Callable[[pl.DataType], bool]
Better: TypeAlias = Literal["higher", "lower", "larger"]


@dataclass(frozen=True)
class Measure:
    """The definition of a score.

    learn
        A generator from the candidates to a table of `feature`, `score` and any other columns;
        see `score_table`. A `_merit` column, higher first, ranks in place of `score`.
    suits
        Which types it can score.
    better
        Which scores come first; "larger" ignores the sign.
    supervised
        Whether it reads the target. `score` sets it, from the signature.
    folds
        A count of folds, or the name of the column of their labels.
    """

    learn: Callable[[Candidates], Learning[pl.DataFrame]]
    suits: Suits = exprs.is_number
    better: Better = "higher"
    supervised: bool = False
    folds: int | str | None = None

    def table(self, candidates: Candidates) -> Learning[pl.DataFrame]:
        """The ranked scores."""
        check_types(candidates.columns, self.suits)
        if not candidates.columns:
            return ranked(score_table([], []))
        return ranked((yield from self.learn(candidates)), self.better)


class Score(Protocol[P]):
    __name__: str

    def __call__(self, frame: Frame, *args: P.args, **kwargs: P.kwargs) -> pl.DataFrame: ...


_DEFINITIONS: dict[object, Callable[..., Measure]] = {}


def score(define: Callable[P, Measure]) -> Score[P]:
    """Turn a definition into the public function of a score, which takes a frame first.

    The definition takes `columns`, then `target` and `task` if it is supervised, then `weight`,
    then its options. The source applies the weights.
    """
    signature = inspect.signature(define)

    def measure(**options: Any) -> Measure:
        checks.one_of("task", options.get("task"), TASKS)
        definition: Callable[..., Measure] = define
        return replace(definition(**options), supervised="target" in options)

    @functools.wraps(define)
    def public(frame: Frame, *args: P.args, **kwargs: P.kwargs) -> pl.DataFrame:
        options = Call.bound(public, signature, args, kwargs).options
        with blaming(define.__name__):
            defined = measure(**options)
            target, task, weight = map(options.get, ("target", "task", "weight"))
            source = weighted_source(frame, weight, target)
            columns = columns_of(source.schema, options["columns"], defined.suits, target, weight)
            y = None if target is None else ColumnNode(target, source.schema[target], source=True)
            candidates = Candidates(columns, y, task, None, source.is_presampled)
            return source.learn(
                defined.table(_with_folds(candidates, defined.folds, source.schema))
            )

    first = inspect.Parameter("frame", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation="Frame")
    public.__signature__ = signature.replace(  # type: ignore[attr-defined]
        parameters=[first, *signature.parameters.values()], return_annotation="pl.DataFrame"
    )
    _DEFINITIONS[public] = measure
    return public


def _with_folds(c: Candidates, folds: int | str | None, schema: Schema) -> Candidates:
    """A column of fold labels is no candidate."""
    if not isinstance(folds, str):
        return c._replace(folds=folds)
    if folds not in schema:
        raise no_such_column(folds, schema)
    if c.target and folds == c.target.name:
        raise FeatureError(f"the folds can't be the target, got {folds!r}")
    labels = ColumnNode(folds, schema[folds], source=True)
    return c._replace(columns=[x for x in c.columns if x.name != folds], folds=labels)


def measure_of(function: Callable[..., Any]) -> Measure | None:
    """The definition behind one of our scores, or a `functools.partial` of one."""
    options: dict[str, Any] = {}
    if isinstance(function, functools.partial) and not function.args:
        options, function = function.keywords, function.func
    if not inspect.isfunction(function) or function not in _DEFINITIONS:
        return None
    if fixed := sorted(options.keys() & {"frame", "columns", "target", "task", "weight"}):
        raise FeatureError(
            "pass `columns` to the step, and `target`, `task` and `weight` to `fit`; "
            f"the score got {fixed}"
        )
    signature = inspect.signature(inspect.unwrap(function))
    if "target" in signature.parameters:
        options = {**options, "target": None}
    try:
        call = Call.bound(function, signature, (), options)
    except TypeError as error:
        raise FeatureError(
            f"give the options of {function.__name__} with `functools.partial`: {error}"
        ) from None
    return _DEFINITIONS[function](**call.options)


def weighted_source(frame: Frame, weight: str | None, target: str | None = None) -> Source:
    source = source_of(as_polars(frame))
    if weight is None:
        return source
    check_weight_name(weight, source.schema, [target])
    return source.weighted(ColumnNode(weight, source.schema[weight], source=True))


def columns_of(
    schema: Schema,
    columns: Columns | None,
    suits: Suits,
    target: str | None = None,
    weight: str | None = None,
) -> list[ColumnNode]:
    """The columns of a frame that were asked for, or else all that suit, but target and weight."""
    checks.require(isinstance(target, str | None), "target", "be the name of a column", target)
    if target is not None and target not in schema:
        raise no_such_column(target, schema)
    names = candidate_names(schema, columns, suits, [n for n in (target, weight) if n is not None])
    if weight is not None and weight in names:
        raise weight_is_no_feature(weight)
    return [ColumnNode(name, schema[name], source=True) for name in names]


def is_plain(dtype: pl.DataType) -> bool:
    return not (dtype.is_nested() or isinstance(dtype, pl.Object))


def any_type(dtype: pl.DataType) -> bool:
    return not isinstance(dtype, pl.Object)


def check_types(columns: Iterable[ColumnNode], suits: Suits) -> None:
    for x in {id(x.dtype): x for x in reversed(list(columns))}.values():
        if not suits(x.dtype):
            raise FeatureError(
                f"column {x.name!r}: it has a type that can't be scored this way; "
                f"convert or encode it, or leave it out of `columns`, got {x.dtype}"
            )


def refuse_unused(when: str, **options: tuple[object, ...]) -> None:
    """Each option comes as its value, and then the values that ask for nothing."""
    for name, (value, *neutral) in options.items():
        checks.require(value in neutral, name, f"be left out {when}, where it does nothing", value)


def each_column(
    columns: Iterable[ColumnNode], learner: Callable[[ColumnNode], Learning[T]]
) -> Learning[list[T]]:
    """Run a learner on every column, in shared scans. An error names its column."""

    def named(x: ColumnNode) -> Learning[T]:
        with blaming(f"column {x.name!r}"):
            return (yield from learner(x))

    return together(map(named, columns))


def score_table(
    columns: Sequence[ColumnNode], scores: Sequence[float] | Array, **others: Any
) -> pl.DataFrame:
    """One row per column. Each of `others` has a value per column, or one for all."""
    names = pl.Series("feature", [x.name for x in columns], pl.String)
    return pl.DataFrame({"feature": names, "score": np.asarray(scores, float), **others})


def merit(scores: Array, better: Better) -> Array:
    """The scores on a scale where higher is better."""
    return {"higher": scores, "lower": -scores, "larger": np.abs(scores)}[better]


def ranked(table: pl.DataFrame, better: Better = "higher") -> pl.DataFrame:
    """Best first, with a `rank` from 1. Ties go by name, and NaN becomes null and goes last."""
    if "_merit" in table.columns:
        merits = table["_merit"].to_numpy()
    else:
        merits = merit(table["score"].to_numpy(), better)
    keys = _polars.frame_of(
        [pl.Series("_merit", rounded(merits), nan_to_null=True), table["feature"]]
    )
    order = pl.arg_sort_by("_merit", "feature", descending=[True, False], nulls_last=True)
    table = table[_polars.collect_small(keys.lazy().select(order)).to_series()]
    columns = {
        s.name: s.fill_nan(None) if s.dtype.is_float() else s for s in table if s.name != "_merit"
    }
    rank = pl.Series("rank", np.arange(1, len(table) + 1, dtype=np.uint32))
    return _polars.frame_of([columns.pop("feature"), columns.pop("score"), rank, *columns.values()])
