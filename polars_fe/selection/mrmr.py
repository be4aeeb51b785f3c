"""Selection for most relevance and least redundancy."""

from __future__ import annotations

import numpy as np
import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.resolve import Columns
from polars_fe.core.step import Candidates, Choice, selection
from polars_fe.numerics import Array
from polars_fe.numerics.least_squares import ALIASED
from polars_fe.numerics.ties import rounded
from polars_fe.selection.anova import anova_f
from polars_fe.selection.correlation import f_regression
from polars_fe.selection.score import check_types, measure_of, score_table
from polars_fe.stats.base import Learning, both
from polars_fe.stats.contingency import where_target
from polars_fe.stats.cross_products import pairwise_correlations
from polars_fe.stats.target import learn_target

# A correlation counts as at least this, or chance would decide among unrelated columns.
_LEAST_REDUNDANCY = 0.001
# How often any column of noise may pass for relevant.
_FALSE_ALARMS = 0.05


@selection
def keep_mrmr(k: int, *, columns: Columns | None = None) -> Choice:
    """Keep `k` numeric columns that tell much about the target and little about each other.

    Each round takes the column with the highest F statistic (`anova_f` or `f_regression`) over its
    mean absolute correlation with those taken before. That quotient is its score.

    Noise is unlike everything, so a column scores 0, and waits for the others, if its F could be
    chance: if its p-value is above 0.05 over the number of candidates. Exact copies come last.

    >>> a, b = np.array([1, 1, -1, -1] * 5), np.array([1, -1, 1, -1] * 5)
    >>> df = pl.DataFrame({"a": a, "a_again": 2 * a, "b": b, "y": 2.0 * a + b})
    >>> fe.keep_mrmr(2).fit(df, target="y").columns
    ['a', 'b']
    """
    checks.count("k", k)

    def choose(c: Candidates) -> Learning[pl.DataFrame]:
        check_types(c.columns, exprs.is_number)
        c = c._replace(columns=sorted(c.columns, key=lambda x: x.name))
        target = yield from learn_target(c.target, c.task)
        measure = measure_of(f_regression if target.classes is None else anova_f)
        assert measure is not None and c.target is not None
        known = [where_target(x, c.target, c.task) for x in c.columns]
        relevance, r = yield from both(measure.learn(c), pairwise_correlations(known))
        real = relevance["p_value"].to_numpy() <= _FALSE_ALARMS / len(c.columns)
        order, quotients = _rounds(relevance["score"].to_numpy(), real, r, k)
        table = score_table([c.columns[i] for i in order], quotients[order]).fill_nan(None)
        kept = pl.col("rank") <= k
        reason = (
            pl.when(kept)
            .then(pl.format("taken in round {}", "rank"))
            .otherwise(pl.lit(f"not among the {k} most relevant and least redundant"))
        )
        return table.with_row_index("rank", offset=1).with_columns(kept=kept, reason=reason)

    return Choice(choose)


def _rounds(relevance: Array, real: Array, r: Array, k: int) -> tuple[list[int], Array]:
    """The columns as they are taken, then the rest as they stood in the last round; and scores."""
    waiting, taken = np.arange(len(relevance)), list[int]()
    quotients, redundancy = relevance.copy(), np.zeros(len(relevance))
    copies = np.zeros(len(relevance), bool)
    while len(waiting) and len(taken) < k:
        if taken:
            likeness = np.abs(r[taken[-1]])
            redundancy += np.fmax(likeness, _LEAST_REDUNDANCY)
            # Where gaps differ, a few shared rows could make two columns look the same.
            alike = rounded(relevance) == rounded(relevance[taken[-1:]])
            copies |= alike & (likeness >= 1 - ALIASED)
            shares = relevance[waiting] / redundancy[waiting] * len(taken)
            quotients[waiting] = np.where(copies[waiting], 0, shares)
        # NaN sorts last, and ties keep the order of the names.
        keys = waiting, -rounded(quotients[waiting]), (copies | ~real)[waiting]
        waiting = waiting[np.lexsort(keys)]
        taken.append(int(waiting[0]))
        waiting = waiting[1:]
    return taken + waiting.tolist(), np.where(real | np.isnan(quotients), quotients, 0)
