"""Scores that compare the spread between classes with the spread within them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.core.resolve import Columns
from polars_fe.core.step import Candidates
from polars_fe.numerics import Array
from polars_fe.numerics.spread import Spread
from polars_fe.selection.score import Measure, score, score_table
from polars_fe.stats.base import Learning
from polars_fe.stats.moments import Moments
from polars_fe.stats.sparse import ask_by_column
from polars_fe.stats.target import Task, learn_classes
from polars_fe.stats.weights import check_enough_weight


class Separation(NamedTuple):
    """By column: the between-class over the within-class sum of squares, and their freedom."""

    ratio: Array
    dof: Array
    dof_within: Array

    @property
    def f(self) -> Array:
        f: Array = self.ratio * self.dof_within / self.dof
        return f


def separation(c: Candidates) -> Learning[Separation]:
    y, classes = yield from learn_classes(c.target, c.task)
    by_class = yield from ask_by_column(Moments(len(classes)), c.columns, y)
    yield from check_enough_weight(y, by_class.weight.sum(0).max(), len(classes))
    m = Spread(*(field.T for field in by_class))
    largest = m.weight.argmax(1)[:, None]
    anchor, offset = (np.take_along_axis(field, largest, 1) for field in (m.anchor, m.offset))
    means = np.where(m.weight > 0, (m.anchor - anchor) + (m.offset - offset), 0)
    # In units of the widest spread, squares neither overflow nor vanish.
    unit = np.maximum(np.abs(means), m.std).max(1, keepdims=True)
    means, std, rows = means / unit, m.std / unit, m.weight.sum(1)
    means -= ((m.weight * means).sum(1) / rows)[:, None]
    dof = np.maximum(np.count_nonzero(m.weight, axis=1) - 1, 0)
    # With one row to a class, any column would seem to separate them.
    tested = (dof > 0) & (rows > dof + 1)
    ratio = np.where(tested, (m.weight * means**2).sum(1) / (m.weight * std**2).sum(1), np.nan)
    return Separation(ratio, dof, np.maximum(rows - dof - 1, 0))


@score
def anova_f(
    columns: Columns | None = None, *, target: str, task: Task = None, weight: str | None = None
) -> Measure:
    """The F statistic of a one-way analysis of variance of each numeric column by class.

    `dof` counts the degrees of freedom between classes. A constant has a null score, and a column
    that varies only between classes has an infinite one.

    >>> df = pl.DataFrame({"x": [1, 2, 3, 4, 5, 6], "y": [0, 0, 0, 1, 1, 1]})
    >>> fe.anova_f(df, target="y")
    shape: (1, 5)
    ┌─────────┬───────┬──────┬──────────┬─────┐
    │ feature ┆ score ┆ rank ┆ p_value  ┆ dof │
    │ ---     ┆ ---   ┆ ---  ┆ ---      ┆ --- │
    │ str     ┆ f64   ┆ u32  ┆ f64      ┆ i64 │
    ╞═════════╪═══════╪══════╪══════════╪═════╡
    │ x       ┆ 13.5  ┆ 1    ┆ 0.021312 ┆ 1   │
    └─────────┴───────┴──────┴──────────┴─────┘
    """

    def learn(c: Candidates) -> Learning[pl.DataFrame]:
        from scipy.special import fdtrc

        s = yield from separation(c)
        return score_table(c.columns, s.f, p_value=fdtrc(s.dof, s.dof_within, s.f), dof=s.dof)

    return Measure(learn)


@score
def fisher_score(
    columns: Columns | None = None, *, target: str, task: Task = None, weight: str | None = None
) -> Measure:
    """Each numeric column's between-class sum of squares over its within-class sum of squares.

    >>> df = pl.DataFrame({"x": [0, 2, 4, 6], "y": ["p", "p", "q", "q"]})
    >>> fe.fisher_score(df, target="y").rows()
    [('x', 4.0, 1)]
    """

    def learn(c: Candidates) -> Learning[pl.DataFrame]:
        return score_table(c.columns, (yield from separation(c)).ratio)

    return Measure(learn)
