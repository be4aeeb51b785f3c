"""What the model-based steps share: their folds, their one scan, and their table of results."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.step import Candidates
from polars_fe.errors import FeatureError, LimitError
from polars_fe.numerics import Array
from polars_fe.numerics.least_squares import Problem, Split
from polars_fe.selection.score import check_types, ranked, score_table
from polars_fe.stats.base import Learning, both, known
from polars_fe.stats.cross_products import cross_products
from polars_fe.stats.groups import Folds, learn_folds
from polars_fe.stats.target import learn_target

_MOST_FOLDS = 1_000


def check_cv(cv: int | str, ordered: bool) -> None:
    if not isinstance(cv, str):
        checks.count("cv", cv, 2, _MOST_FOLDS)
        checks.require(not ordered, "cv", "name a column of fold labels when `ordered`", cv)


def by_name(c: Candidates) -> Candidates:
    """Numeric candidates in name order, so that the frame's column order decides nothing."""
    check_types(c.columns, exprs.is_number)
    return c._replace(columns=sorted(c.columns, key=lambda x: x.name))


def folds_of(c: Candidates, ordered: bool) -> Learning[Folds | None]:
    folds = yield from known(None) if c.folds is None else learn_folds(c.folds, ordered=ordered)
    if folds and folds.size > _MOST_FOLDS:
        raise LimitError(f"`cv` may have up to {_MOST_FOLDS:,} fold labels, got {folds.size:,}")
    return folds


def fold_pairs(rows: Array, ordered: bool) -> Iterator[tuple[Array, int]]:
    """The training folds and the held-out fold of each split, given the rows in each fold."""
    used = np.flatnonzero(rows)
    if len(used) < 2:
        raise FeatureError(f"cross-validation needs rows in two folds, got {len(used)}")
    for fold in used[1:] if ordered else used:
        yield used[used < fold if ordered else used != fold], int(fold)


def incomplete(name: str) -> FeatureError:
    return FeatureError(
        f"column {name!r}: a model can't use its missing or infinite values; fill them first with "
        "`impute`, after `mark_missing` for infinities"
    )


def no_targets(name: str) -> FeatureError:
    return FeatureError(f"the target {name!r} has no values to learn from")


def learn_problem(c: Candidates, ordered: bool) -> Learning[Problem]:
    """Scan the candidates and the target into cross-products, by fold if there are folds."""
    target, folds = yield from both(learn_target(c.target, c.task), folds_of(c, ordered))
    by = (folds.number, folds.size) if folds else (None, 1)
    products, missing = yield from cross_products(c.columns, target, *by)
    if missing.any():
        raise incomplete(c.columns[int(np.flatnonzero(missing)[0])].name)
    if not products.n.any():
        raise no_targets(target.name)
    width, whole = len(c.columns), products.pooled()
    spread = np.sqrt(whole.squares[0] / whole.n[0])
    if not spread[width:].any():
        raise FeatureError(f"the target {target.name!r} is constant, so nothing can predict it")
    # Indicators share one unit, so that every class weighs the same.
    unit = float((spread * whole.unit[0])[width:].max())
    spread[width:] = unit / whole.unit[0, width:]
    # Of two classes, the first indicator only mirrors the second.
    used = np.arange(len(spread))
    used = np.delete(used, width) if len(used) == width + 2 else used
    divisors = np.where(spread > 0, spread, 1.0)[used]

    def scaled(sums: Array) -> Array:
        return np.asarray(sums[np.ix_(used, used)] / divisors / divisors[:, None])

    splits = []
    for others, fold in fold_pairs(products.n, ordered) if folds else ():
        train, held = products.take(others).pooled(), products.take([fold])
        gap = held.gaps(train)[0]
        test = held.centred[0] / held.n[0] + np.outer(gap, gap)
        splits.append(Split(scaled(train.centred[0] / train.n[0]), scaled(test)))
    return Problem(width, scaled(whole.centred[0] / whole.n[0]), splits, unit)


def report(
    c: Candidates,
    kept: Array,
    scores: Array,
    reasons: Sequence[str],
    *,
    merits: Array | None = None,
    path: Mapping[int, float] | None = None,
) -> pl.DataFrame:
    """A row for each candidate, best first, and then one for the score at each size."""
    order = np.asarray(scores if merits is None else merits, float)
    why = pl.Series(reasons, dtype=pl.String)
    table = ranked(score_table(c.columns, scores, kept=kept, reason=why, _merit=order))
    schema = {"size": pl.UInt32(), "score": pl.Float64()}
    sizes = pl.DataFrame(sorted((path or {}).items()), schema, orient="row")
    return pl.concat([table, sizes], how="diagonal")
