"""Variance inflation factors: how well the other columns explain each one."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_fe import checks
from polars_fe.core.resolve import Columns
from polars_fe.core.step import Candidates, Choice, selection
from polars_fe.graph import Value
from polars_fe.selection.least_squares import ALIASED, TIED, Regression, Split, last_best
from polars_fe.selection.score import Measure, score, score_table
from polars_fe.stats.base import Array, Learning
from polars_fe.stats.cross_products import cross_products, require_rows


def _regression(c: Candidates) -> Learning[tuple[Sequence[Value], Regression, int]]:
    """The columns in name order, their regression on each other, and the complete rows."""
    columns = sorted(c.columns, key=lambda x: x.name)
    products = require_rows((yield from cross_products(columns)), columns)
    r = np.nan_to_num(products.correlations()[0])
    return columns, Regression(Split(r, r), np.ones(len(r), bool)), int(products.n[0])


def _factors(fit: Regression) -> Array:
    """Infinite for every member that is a combination of others, and NaN for a constant."""
    spares = fit.members & ~fit.basis
    factors = np.maximum(-fit.train.diagonal(), 1)
    # A column outside the basis can stand in for each of those that it is made from.
    freed = (fit.train[:, spares] ** 2).max(axis=1, initial=0) / factors
    exact = spares | (freed > ALIASED) | (factors > 1 / ALIASED)
    return np.where(fit.variances > 0, np.where(exact, np.inf, factors), np.nan)


@score
def vif(columns: Columns | None = None) -> Measure:
    """1 / (1 - R²) of each numeric column on the others and an intercept, lowest first.

    It is infinite for a column that the others explain exactly, and null for a constant. Only
    complete rows count, and `rows` says how many there were.

    >>> df = pl.DataFrame({"u": [1, 1, -1, -1], "v": [1, -1, 1, -1], "twice_u": [2, 2, -2, -2]})
    >>> fe.vif(df).select("feature", "score").rows()
    [('v', 1.0), ('twice_u', inf), ('u', inf)]
    """

    def learn(c: Candidates) -> Learning[pl.DataFrame]:
        ordered, fit, rows = yield from _regression(c)
        return score_table(ordered, _factors(fit), rows=np.full(len(ordered), rows))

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
        ordered, fit, rows = yield from _regression(c)
        # Dropping the last infinite factor in turn leaves the basis that name order gives.
        scores = _factors(fit)
        fit = Regression(fit.split, fit.basis)
        while fit.members.any():
            factors = np.where(fit.members, np.maximum(-fit.train.diagonal(), 1), 0)
            scores[fit.members] = factors[fit.members]
            if factors.max() <= threshold * (1 + TIED):
                break
            fit.move(last_best(factors))
        reasons = np.select(
            [fit.members, np.isnan(scores), np.isinf(scores)],
            [
                f"its VIF is {threshold} or less",
                f"it is constant on the {rows:,} complete rows",
                "it is a linear combination of other columns",
            ],
            f"its VIF was the highest, and above {threshold}",
        )
        return score_table(ordered, scores, kept=fit.members, reason=reasons.tolist())

    return Choice(Measure(learn, better="lower").table, supervised=False)
