"""Selection by what a fitted model leans on, and by a vote among other steps."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
import polars as pl

from polars_fe import checks
from polars_fe.core.resolve import Columns, select_names
from polars_fe.core.step import Candidates, Choice, Selection, selection
from polars_fe.errors import blaming
from polars_fe.graph import ColumnNode
from polars_fe.numerics import lasso
from polars_fe.numerics.least_squares import TIED, first_best
from polars_fe.numerics.ties import rounded
from polars_fe.selection.estimators import MAX_ROWS, Model
from polars_fe.selection.score import (
    Measure,
    check_types,
    refuse_unused,
    score,
    score_table,
)
from polars_fe.selection.scorers import EstimatorScorer
from polars_fe.selection.validation import by_name, check_cv, learn_problem, report
from polars_fe.stats.base import Learning, together
from polars_fe.stats.target import Task

_REPEATS = 5


@score
def model_importance(
    columns: Columns | None = None,
    *,
    target: str,
    task: Task = None,
    weight: str | None = None,
    estimator: Any,
    method: Literal["fitted", "permutation"] = "fitted",
    repeats: int = _REPEATS,
    cv: int | str = 5,
    ordered: bool = False,
    scoring: Any = None,
    n_jobs: int | None = None,
    max_rows: int | None = MAX_ROWS,
    seed: int = 0,
) -> Measure:
    """How much a scikit-learn estimator leans on each column.

    `"fitted"` is its own importances, or its coefficients' sizes on standardized columns.
    `"permutation"` takes any estimator. It is how far the score on a held-out fold falls when the
    column is shuffled, as a mean over the folds and `repeats` shuffles, with its `std`. `cv`,
    `ordered`, `scoring` and `n_jobs` are as in `keep_forward`.

    It uses at most `max_rows` rows, drawn by `seed`; the column `rows` says how many.

    >>> from sklearn.linear_model import LinearRegression
    >>> df = pl.DataFrame({"u": [100, 100, -100, -100], "v": [1, -1, 1, -1]})
    >>> df = df.with_columns(y=pl.col("u") / 10 + pl.col("v"))
    >>> fe.model_importance(df, target="y", estimator=LinearRegression())
    shape: (2, 4)
    ┌─────────┬───────┬──────┬──────┐
    │ feature ┆ score ┆ rank ┆ rows │
    │ ---     ┆ ---   ┆ ---  ┆ ---  │
    │ str     ┆ f64   ┆ u32  ┆ i32  │
    ╞═════════╪═══════╪══════╪══════╡
    │ u       ┆ 10.0  ┆ 1    ┆ 4    │
    │ v       ┆ 1.0   ┆ 2    ┆ 4    │
    └─────────┴───────┴──────┴──────┘
    """
    checks.one_of("method", method, ("fitted", "permutation"))
    checks.count("repeats", repeats)
    check_cv(cv, ordered)
    if method == "fitted":
        refuse_unused(
            'unless method="permutation"',
            repeats=(repeats, _REPEATS),
            cv=(cv, 5),
            scoring=(scoring, None),
            n_jobs=(n_jobs, None),
        )
    model = Model(estimator, max_rows, seed, scoring, n_jobs)

    def learn(candidates: Candidates) -> Learning[pl.DataFrame]:
        c = by_name(candidates)
        rows = yield from model.rows(c, ordered=ordered)
        if method == "fitted":
            return score_table(c.columns, model.importances(rows), rows=len(rows.y))
        losses = EstimatorScorer(model, rows).losses_from_shuffles(repeats)
        return score_table(c.columns, losses.mean(0), std=losses.std(0), rows=len(rows.y))

    return Measure(learn, folds=None if method == "fitted" else cv)


@selection
def keep_lasso(
    alpha: float | None = None,
    *,
    l1_ratio: float = 1.0,
    cv: int | str = 5,
    ordered: bool = False,
    columns: Columns | None = None,
) -> Choice:
    """Keep the columns that a lasso on standardized columns gives a coefficient, in one scan.

    `alpha` is on scikit-learn's scale, and `None` picks it by cross-validation, with `cv` and
    `ordered` as in `keep_forward`. An `l1_ratio` below 1 gives the elastic net. Each class is
    fitted as an indicator, and a column stays if any class uses it.

    >>> df = pl.DataFrame({"u": [100, 100, -100, -100], "v": [1, -1, 1, -1]})
    >>> df = df.with_columns(y=pl.col("u") / 10 + pl.col("v"))
    >>> fe.keep_lasso(2).fit(df, target="y").scores.select("feature", "kept", "score")
    shape: (2, 3)
    ┌─────────┬───────┬───────┐
    │ feature ┆ kept  ┆ score │
    │ ---     ┆ ---   ┆ ---   │
    │ str     ┆ bool  ┆ f64   │
    ╞═════════╪═══════╪═══════╡
    │ u       ┆ true  ┆ 8.0   │
    │ v       ┆ false ┆ 0.0   │
    └─────────┴───────┴───────┘
    """
    if alpha is not None:
        checks.positive("alpha", alpha)
        refuse_unused("beside `alpha`", cv=(cv, 5), ordered=(ordered, False))
    checks.positive("l1_ratio", l1_ratio)
    checks.number("l1_ratio", l1_ratio, 0, 1)
    check_cv(cv, ordered)

    def choose(candidates: Candidates) -> Learning[pl.DataFrame]:
        c = by_name(candidates)
        problem = yield from learn_problem(c, ordered)
        alphas, path = lasso.penalties(problem, l1_ratio), dict[int, float]()
        if alpha is not None:
            # Each solution starts the next, so a few larger penalties lead the way.
            alphas = np.append(alphas[alphas > alpha / problem.unit][::10], alpha / problem.unit)
        solved = lasso.path(problem, problem.whole, alphas, l1_ratio)
        best = len(alphas) - 1
        if alpha is None:
            scores = lasso.cross_validated(problem, alphas, l1_ratio)
            best = first_best(scores)
            for size, value in zip(solved.any(axis=2).sum(axis=1), scores, strict=True):
                path[int(size)] = max(value, path.get(size, -np.inf))
        weights = np.abs(solved[best]).sum(axis=1) * problem.unit
        at = f"at alpha={alphas[best] * problem.unit:.6g}"
        reasons = [f"{'has a' if weight else 'has no'} coefficient {at}" for weight in weights]
        return report(c, weights > 0, weights, reasons, path=path)

    return Choice(choose, folds=cv if alpha is None else None)


@selection
def keep_by_model(
    estimator: Any,
    *,
    threshold: Literal["mean", "median"] | float | None = None,
    k: int | None = None,
    max_rows: int | None = MAX_ROWS,
    seed: int = 0,
    columns: Columns | None = None,
) -> Choice:
    """Keep the columns whose `model_importance` is at or above `threshold`.

    `k` keeps no more than the `k` most important. With neither, the threshold is "mean".

    >>> from sklearn.linear_model import Ridge
    >>> df = pl.DataFrame({"u": [100, 100, -100, -100], "v": [1, -1, 1, -1]})
    >>> df = df.with_columns(y=pl.col("u") / 10 + pl.col("v"))
    >>> fe.keep_by_model(Ridge()).fit(df, target="y").columns
    ['u']
    """
    valid = checks.is_number(threshold) or threshold in ("mean", "median", None)
    checks.require(valid, "threshold", 'be "mean", "median" or a number', threshold)
    if k is not None:
        checks.count("k", k)
    model = Model(estimator, max_rows, seed)

    def choose(candidates: Candidates) -> Learning[pl.DataFrame]:
        c = by_name(candidates)
        rows = yield from model.rows(c)
        found = model.importances(rows)
        rule = "mean" if threshold is None else threshold
        bar = getattr(np, rule)(found) if isinstance(rule, str) else rule
        by_count = k is not None and threshold is None
        enough = by_count | (found >= bar - TIED * abs(bar))
        places = np.argsort(np.argsort(-rounded(found), kind="stable"))
        among = places < (k or len(found))
        reasons = np.select(
            [~enough, ~among, np.full(len(found), by_count)],
            [f"importance below {bar:.4g}", f"not in the top {k}", f"in the top {k}"],
            f"importance at least {bar:.4g}",
        )
        return report(c, enough & among, found, [f"{why}, {rows.note}" for why in reasons])

    return Choice(choose)


@selection
def keep_by_vote(
    *steps: Selection, min_votes: int | None = None, columns: Columns | None = None
) -> Choice:
    """Keep the columns that at least `min_votes` of the steps would keep; by default, most.

    The steps see the same columns and share scans. A step abstains on a column that isn't among
    its candidates, and the votes of the others are scaled up to the number of steps.

    >>> df = pl.DataFrame({"a": range(10), "b": [3, 1] * 5, "c": [0, 0, 1, 5, 2] * 2})
    >>> df = df.with_columns(y=2.0 * pl.col("a") - pl.col("c"))
    >>> vote = fe.keep_by_vote(fe.keep_forward(1), fe.keep_rfe(2), fe.keep_lasso(0.1))
    >>> vote.fit(df, target="y").columns
    ['a', 'c']
    """
    valid = bool(steps) and all(isinstance(step, Selection) for step in steps)
    checks.require(valid, "steps", "be one or more selection steps", steps)
    if min_votes is not None:
        checks.count("min_votes", min_votes, 1, len(steps))
    needed = "a majority" if min_votes is None else f"{min_votes} in {len(steps)}"
    labels = sorted({step.choice.folds for step in steps if isinstance(step.choice.folds, str)})
    checks.require(len(labels) < 2, "steps", "share one fold column", labels)

    def suits(dtype: pl.DataType) -> bool:
        return any(step.columns is not None or step.choice.suits(dtype) for step in steps)

    def choose(c: Candidates) -> Learning[pl.DataFrame]:
        check_types(c.columns, suits)
        ballots = yield from together(_ballot(step, c) for step in steps)
        judged = [x for x in c.columns if any(x.name in ballot for ballot in ballots)]
        votes, reasons = np.zeros(len(judged)), []
        for i, x in enumerate(judged):
            cast = [(s, b[x.name]) for s, b in zip(steps, ballots, strict=True) if x.name in b]
            against = [step.call.name for step, keeps in cast if not keeps]
            ayes = len(cast) - len(against)
            votes[i] = ayes * len(steps) / len(cast)
            dissent = f"; dropped by {', '.join(against)}" if against else ""
            reasons.append(f"{ayes} of {len(cast)} votes, {needed} needed{dissent}")
        kept = votes > len(steps) / 2 if min_votes is None else votes >= min_votes
        return report(c._replace(columns=judged), kept, votes, reasons)

    return Choice(
        choose,
        suits,
        supervised=any(step.choice.supervised for step in steps),
        folds=labels[0] if labels else None,
    )


def _ballot(step: Selection, c: Candidates) -> Learning[dict[str, bool]]:
    """Whether the step keeps each column that it judges."""
    choice = step.choice
    with blaming(step.call.name):
        own: list[ColumnNode] = [x for x in c.columns if choice.suits(x.dtype)]
        if step.columns is not None:
            offered = {x.name: x for x in c.columns}
            schema = {name: x.dtype for name, x in offered.items()}
            own = [offered[name] for name in select_names(step.columns, schema, ())]
        if not own:
            return {}
        folds = c.folds if isinstance(choice.folds, str) else choice.folds
        target = c.target if choice.supervised else None
        table = yield from choice.choose(c._replace(columns=own, target=target, folds=folds))
    return dict(table.drop_nulls("feature").select("feature", "kept").iter_rows())
