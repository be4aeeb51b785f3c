"""Whether a target holds numbers or classes, and which."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

import polars as pl

from polars_fe import exprs, limits
from polars_fe.errors import FeatureError, LimitError
from polars_fe.graph import ColumnNode
from polars_fe.graph.operations import LookUp
from polars_fe.stats.base import Learning, ask, learned_once
from polars_fe.stats.counts import as_category
from polars_fe.stats.tallies import FewValues

Task: TypeAlias = Literal["classification", "regression"] | None
TASKS = (None, "classification", "regression")
_MOST_INTEGER_CLASSES = 20


class Target(NamedTuple):
    """`value` is the class number or the finite number; it is null where the target is missing."""

    name: str
    value: ColumnNode
    classes: pl.Series | None


def learn_target(y: ColumnNode | None, task: Task) -> Learning[Target]:
    if y is None:
        raise FeatureError("it needs a target; pass `target=`")
    return (yield from _learn_target(y, task))


@learned_once
def _learn_target(y: ColumnNode, task: Task) -> Learning[Target]:
    return _described(y, (yield from _classes(y, task)))


def learn_classes(y: ColumnNode | None, task: Task) -> Learning[tuple[ColumnNode, pl.Series]]:
    """Each row's class number, and the classes, for work that has no meaning on numbers."""
    target = yield from learn_target(y, task)
    if target.classes is None:
        raise FeatureError(
            f"it needs classes, but the target {target.name!r} holds numbers; "
            'bin it, or pass task="classification" if they are labels'
        )
    return target.value, target.classes


def _described(y: ColumnNode, classes: pl.Series | None) -> Target:
    if classes is None:
        number = y.ref.cast(pl.Float64)
        return Target(
            y.name, y.derive(pl.when(number.is_finite()).then(number), pl.Float64()), None
        )
    is_numbered = classes.to_list() == list(range(len(classes))) and not y.dtype.is_float()
    code = y.ref.cast(pl.UInt32) if is_numbered else LookUp(y.ref, y.dtype, classes)
    return Target(y.name, y.derive(code, pl.UInt32()), classes)


def _classes(y: ColumnNode, task: Task) -> Learning[pl.Series | None]:
    if task == "regression" and not exprs.is_number(y.dtype):
        raise FeatureError(
            f"regression needs numbers, but the target {y.name!r} has type {y.dtype}; "
            "convert it with `to_number`"
        )
    if task == "regression" or (task is None and (y.dtype.is_float() or y.dtype.is_decimal())):
        return None
    if y.dtype.is_nested():
        raise FeatureError(f"the target {y.name!r} must have a plain type, got {y.dtype}")
    may_be_numbers = task is None and y.dtype.is_integer()
    most = _MOST_INTEGER_CLASSES if may_be_numbers else limits.CLASSES
    classes = (yield from ask(FewValues(most + 1), as_category(y))).drop_nulls().alias("class")
    if may_be_numbers and len(classes) > most:
        return None
    if (
        task is None
        and y.dtype in (pl.String, pl.Categorical)
        and len(classes) > _MOST_INTEGER_CLASSES
    ):
        text = classes.cast(pl.String).str.strip_chars().str.replace(",", ".")
        if text.cast(pl.Float64, strict=False).count() > len(classes) / 2:
            raise FeatureError(
                f"the target {y.name!r} is text, but most of its values are numbers; convert it "
                'with `to_number`, or pass task="classification" if they are labels'
            )
    if len(classes) > most:
        raise LimitError(
            f"the target {y.name!r} has more than {most:,} classes, which is the limit"
        )
    if len(classes) < 2:
        raise FeatureError(f"the target {y.name!r} needs two classes, got {classes.to_list()}")
    return classes


def positive_class(name: str, classes: pl.Series, positive: object) -> int:
    """The number of the positive class: the one named, or else the later of two."""
    labels = classes.to_list()
    if positive is None and len(labels) == 2:
        return 1
    if isinstance(positive, int) and exprs.is_text(classes.dtype):
        # Categories that were numbers in pandas are their digits here.
        positive = str(positive)
    if positive is None or positive not in labels:
        raise FeatureError(
            f"`positive` must name a class of the target {name!r}, {labels[:20]}, got {positive!r}"
        )
    return labels.index(positive)
