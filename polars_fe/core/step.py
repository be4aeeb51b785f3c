"""What all pipeline steps share, and the steps that remove or rename columns."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec

import polars as pl

from polars_fe import exprs
from polars_fe.core.call import Call
from polars_fe.core.resolve import Columns, Schema, distinct_types, parts_of, select_names
from polars_fe.errors import FeatureError, blaming
from polars_fe.frames import Frame
from polars_fe.graph import ColumnNode
from polars_fe.stats.base import Learning
from polars_fe.stats.target import Task

if TYPE_CHECKING:
    from polars_fe.fitted import FittedPipeline

P = ParamSpec("P")


class Fittable:
    def fit(
        self,
        frame: Frame,
        *,
        target: str | None = None,
        weight: str | None = None,
        passthrough: Columns = (),
        task: Task = None,
        progress: bool | None = None,
    ) -> FittedPipeline:
        """Learn from a frame of any size, and freeze what was learned.

        Selectors never match the `target` or a `passthrough` column. `task` says whether the
        target holds classes or numbers, where its type would mislead. `progress=None` shows a
        bar for long fits in terminals and notebooks, if tqdm is installed.

        `weight` names a column that says how many times each row counts. It is never a feature,
        and new data needn't have it. A step that can't honour weights raises.
        """
        from polars_fe.pipeline import fit

        return fit(self, frame, target, passthrough, task, progress, weight)


class Candidates(NamedTuple):
    """The columns that a score or a selection step looks at, and what else it may read."""

    columns: Sequence[ColumnNode]
    target: ColumnNode | None
    task: Task
    # A count of folds, or the column of their labels.
    folds: int | ColumnNode | None = None
    # Whether the source is so long that scans count, and can aim its first one.
    is_presampled: bool = False


def candidate_names(
    schema: Schema,
    columns: Columns | None,
    suits: Callable[[pl.DataType], bool],
    skipped: Collection[str] = (),
    targets: Collection[str] = (),
) -> list[str]:
    """The columns asked for, or else all that suit. Only a name gets one that is `skipped`."""
    skipped = {*skipped, *targets}
    if columns is None:
        suited = {number for number, dtype in distinct_types(schema).items() if suits(dtype)}
        return [n for n, dtype in schema.items() if id(dtype) in suited and n not in skipped]
    names = select_names(columns, schema, skipped)
    if leaked := set(targets).intersection(names):
        raise FeatureError(f"the target can't be a candidate, got {min(leaked)!r}")
    return names


@dataclass(frozen=True)
class Choice:
    """The definition of a selection step.

    choose
        A generator from the candidates to a table with the columns of `SCORES_SCHEMA`; those
        left out are null. A row with `kept` false removes its `feature`. A wrapper adds one row
        per `size`, with a null `feature`.
    suits
        Which types are candidates when the step names no columns.
    supervised
        Whether it reads the target, if there is one.
    folds
        A count of folds, or the name of the column of their labels.
    """

    choose: Callable[[Candidates], Learning[pl.DataFrame]]
    suits: Callable[[pl.DataType], bool] = exprs.is_number
    supervised: bool = True
    folds: int | str | None = None


SCORES_SCHEMA = pl.Schema(
    {
        "feature": pl.String(),
        "kept": pl.Boolean(),
        "score": pl.Float64(),
        "rank": pl.UInt32(),
        "p_value": pl.Float64(),
        "reason": pl.String(),
        "size": pl.UInt32(),
    }
)


class Selection(Fittable):
    """A step that removes columns. Its `columns` option narrows the candidates."""

    def __init__(self, call: Call, choice: Choice) -> None:
        self.call, self.choice = call, choice
        self.columns: Columns | None = call.options["columns"]

    def __reduce__(self) -> tuple[Any, ...]:
        return Call.run, (self.call,)

    def __repr__(self) -> str:
        return str(self.call)


def selection(define: Callable[P, Choice]) -> Callable[P, Selection]:
    """Turn a definition into the public function of a selection step."""
    signature = inspect.signature(define)

    @functools.wraps(define)
    def step(*args: P.args, **kwargs: P.kwargs) -> Selection:
        call = Call.bound(step, signature, args, kwargs)
        with blaming(call.name):
            if call.options["columns"] is not None:
                parts_of(call.options["columns"])
            return Selection(call, call.run(define))

    step.__signature__ = signature.replace(return_annotation="Selection")  # type: ignore[attr-defined]
    return step


@dataclass(frozen=True, eq=False, repr=False)
class Rename(Fittable):
    """A step that gives features other names, and keeps their places.

    `new_names` gets the names of the features, and those of the other columns, which are taken.
    """

    call: Call
    new_names: Callable[[Sequence[str], Collection[str]], Mapping[str, str]]

    def __repr__(self) -> str:
        return str(self.call)


class Drop(Fittable):
    def __init__(self, call: Call) -> None:
        self.call = call
        self.columns: Columns = call.options["columns"]

    def __repr__(self) -> str:
        return str(self.call)


def _dropping(define: Callable[P, None]) -> Callable[P, Drop]:
    signature = inspect.signature(define)

    @functools.wraps(define)
    def step(*args: P.args, **kwargs: P.kwargs) -> Drop:
        call = Call.bound(step, signature, args, kwargs)
        with blaming(call.name):
            call.run(define)
        return Drop(call)

    step.__signature__ = signature.replace(return_annotation="Drop")  # type: ignore[attr-defined]
    return step


@_dropping
def drop(columns: Columns) -> None:
    """Remove columns. What only they need is neither read nor computed at transform time.

    >>> df = pl.DataFrame({"id": [7, 8], "x": [1.0, 2.0]})
    >>> fe.drop("id").fit(df).required_columns
    ['x']
    """
    parts_of(columns)
