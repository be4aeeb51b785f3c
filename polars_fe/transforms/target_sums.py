"""Sums of the target by group, category and fold, which supervised transforms learn from."""

from __future__ import annotations

import math
from operator import methodcaller
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe import checks
from polars_fe.core.data import Data
from polars_fe.errors import FeatureError, LimitError
from polars_fe.graph import ColumnNode, made_once
from polars_fe.numerics import Array
from polars_fe.stats.base import Learning, ask, both, known
from polars_fe.stats.groups import Folds
from polars_fe.stats.moments import Extremes
from polars_fe.stats.target import Target, learn_classes, learn_target
from polars_fe.stats.weights import check_enough_weight
from polars_fe.transforms.categories import has_many_fractions, refuse_continuous

MOST_FOLDS = 10_000


class Outcome(NamedTuple):
    """The target, ready to be summed. A number is summed as `(y - anchor) / unit`.

    The sums of a number are those of its powers, from 0 to `degree`.
    """

    target: Target
    anchor: float = 0.0
    unit: float = 1.0
    degree: int = 2

    @property
    def width(self) -> int:
        return self.degree + 1 if self.target.classes is None else len(self.target.classes)

    def rows(self, sums: Array) -> Array:
        return np.asarray(sums[0] if self.target.classes is None else sums.sum(axis=0))


class TargetSums(NamedTuple):
    """`cells` has a `group` and a `category` for each entry on the last axis of `sums`.

    The axes before it are the kind of sum and the fold. The kinds are the count of each class, or
    for a number, the count, the sum, the sum of squares and so on. With weights, a count is
    their total, and the other sums are weighted.
    """

    cells: pl.DataFrame
    sums: Array


def learn_outcome(data: Data, *, needs_classes: bool = False) -> Learning[Outcome]:
    """Describe the target, while the groups and folds are learned too."""

    def outcome() -> Learning[Outcome]:
        if needs_classes:
            yield from learn_classes(data.target, data.task)
        target = yield from learn_target(data.target, data.task)
        if target.classes is not None:
            return Outcome(target)
        low, high = (end.item() for end in (yield from ask(Extremes(), target.value)))
        if not low <= high:
            raise FeatureError(f"the target has no values to learn from, got {target.name!r}")
        # No value is further from this anchor than from zero, so no row loses digits to it.
        anchor = min(max(0.0, float(low)), float(high))
        power = math.frexp(max(high - anchor, anchor - low))[1]
        return Outcome(target, anchor, 2.0 ** (power - 1) if abs(power) > 200 else 1.0)

    folds = known(None) if data.fold_source is None else data.learn_folds()
    described, _ = yield from both(outcome(), both(data.learn_groups(), folds))
    if data.folds and data.folds.size > MOST_FOLDS:
        raise LimitError(f"it takes at most {MOST_FOLDS:,} folds, got {data.folds.size:,}")
    return described


def target_sums(data: Data, x: ColumnNode, outcome: Outcome) -> Learning[TargetSums]:
    """Sum the target for each category of `x`, over the rows that have one."""
    target, folds = outcome.target, data.folds.size if data.folds else 1
    parts = _summands(outcome) if target.classes is None else {}
    table = yield from data.counts(parts, category=x, slot=_slot(outcome, data.folds))
    table = table.drop_nulls("slot")
    yield from check_enough_weight(
        target.value, table["n"].to_numpy().sum() / (1 + bool(data.groups))
    )
    changes = (pl.col(key).ne_missing(pl.col(key).shift()) for key in ("group", "category"))
    is_new = table.select(pl.any_horizontal(changes)).to_series()
    cells = table.select("group", "category").filter(is_new)
    if has_many_fractions(cells["category"]):
        yield from refuse_continuous(x, table.group_by("group", "category").agg(pl.col("n").sum()))
    checks.table_cells(len(cells) * folds * outcome.width, "the categories, folds and classes")
    cell, slot = is_new.cum_sum().to_numpy() - 1, table["slot"].to_numpy()
    sums = np.zeros((outcome.width, folds, len(cells)))
    if target.classes is None:
        sums[:, slot, cell] = table.select("n", *parts).to_numpy().T
    else:
        sums.reshape(-1, len(cells))[slot, cell] = table["n"].to_numpy()
    return TargetSums(cells, sums)


def _summands(outcome: Outcome) -> dict[str, ColumnNode]:
    y, anchor, unit = outcome.target.value, outcome.anchor, outcome.unit
    if anchor or unit != 1:
        y = y.converted("anchored", lambda ref: (ref - anchor) / unit, pl.Float64())
    powers = [y]
    for degree in range(2, outcome.degree + 1):
        power = methodcaller("pow", degree)
        powers.append(y.converted(f"power {degree}", power, pl.Float64()))
    return {f"power {degree}": value for degree, value in enumerate(powers, 1)}


def _slot(outcome: Outcome, folds: Folds | None) -> ColumnNode:
    """Class and fold as one number, null where the target is; all columns share it."""
    y = outcome.target.value
    if outcome.target.classes is None:
        y = y.converted("one class", lambda ref: ref.is_nan().cast(pl.UInt32), pl.UInt32())
    return y if folds is None else _by_fold(y, folds)


@made_once
def _by_fold(y: ColumnNode, folds: Folds) -> ColumnNode:
    return y.derive(y.ref * folds.size + folds.number.ref, pl.UInt32(), folds.number)
