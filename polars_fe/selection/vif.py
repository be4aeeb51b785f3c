"""Variance inflation factors: how well the other columns explain each one."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_fe import checks
from polars_fe.core.resolve import Columns
from polars_fe.core.step import Candidates, Choice, selection
from polars_fe.graph import ColumnNode
from polars_fe.numerics import Array
from polars_fe.numerics.inflation import Elimination, inflation_factors
from polars_fe.numerics.least_squares import ALIASED, TIED, last_best
from polars_fe.numerics.weights import as_counts
from polars_fe.selection.score import Measure, score, score_table
from polars_fe.stats.base import Learning
from polars_fe.stats.cross_products import cross_products, require_rows


def _correlations(c: Candidates) -> Learning[tuple[Sequence[ColumnNode], Array, int, float]]:
    """The columns in name order, their correlations, the highest rank that their complete rows
    allow, and the weight of those rows.
    """
    columns = sorted(c.columns, key=lambda x: x.name)
    products = require_rows((yield from cross_products(columns)), columns)
    return (
        columns,
        products.correlations()[0],
        int(products.rows[0]) - 1,
        as_counts(products.n).item(),
    )


@score
def vif(columns: Columns | None = None, *, weight: str | None = None) -> Measure:
    """1 / (1 - R²) of each numeric column on the others and an intercept, lowest first.

    It is infinite for a column that the others explain exactly, and null for a constant. Only
    complete rows count, and `rows` says how many there were.

    >>> df = pl.DataFrame({"u": [1, 1, -1, -1], "v": [1, -1, 1, -1], "twice_u": [2, 2, -2, -2]})
    >>> fe.vif(df).select("feature", "score").rows()
    [('v', 1.0), ('twice_u', inf), ('u', inf)]
    """

    def learn(c: Candidates) -> Learning[pl.DataFrame]:
        ordered, r, rank, rows = yield from _correlations(c)
        factors = inflation_factors(r, rank, ALIASED)
        return score_table(ordered, factors, rows=np.full(len(ordered), rows))

    return Measure(learn, better="lower")


@selection
def drop_high_vif(threshold: float = 10, *, columns: Columns | None = None) -> Choice:
    """Drop the numeric column with the highest `vif`, again and again, until none is too high.

    A factor equal to `threshold` may stay. Of tied columns the last by name goes, so a full
    one-hot set loses its last. Constants go too, as they repeat the intercept. The `score` is a
    column's factor when it went, or at the end.

    >>> df = pl.DataFrame({"u": [1, 1, -1, -1], "v": [1, -1, 1, -1], "w": [2, 0, 0, -2]})
    >>> fe.drop_high_vif().fit(df).columns
    ['u', 'v']
    """
    checks.number("threshold", threshold, 1)

    def learn(c: Candidates) -> Learning[pl.DataFrame]:
        ordered, r, rank, rows = yield from _correlations(c)
        # Dropping the last infinite factor in turn leaves the basis that name order gives.
        left, scores = Elimination(r, rank, ALIASED), r.diagonal() * np.inf
        while left.factors.max(initial=0) > threshold * (1 + TIED):
            worst = last_best(left.factors)
            scores[left.columns[worst]] = left.factors[worst]
            left.drop(worst)
        kept = np.isin(np.arange(len(r)), left.columns[left.factors > 0])
        scores[kept] = left.factors[left.factors > 0].clip(1)
        reasons = np.select(
            [kept, np.isnan(scores), np.isinf(scores)],
            [
                f"its VIF is {threshold} or less",
                f"it is constant on the {rows:,} complete rows",
                "it is a linear combination of other columns",
            ],
            f"its VIF was the highest, and above {threshold}",
        )
        return score_table(ordered, scores, kept=kept, reason=reasons.tolist())

    return Choice(Measure(learn, better="lower").table, supervised=False)
