"""Hands a sample of the rows, and the search, to scikit-learn or mlxtend."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.step import Candidates
from polars_fe.errors import FeatureError, import_extra
from polars_fe.selection.score import rounded
from polars_fe.selection.searches import Subset
from polars_fe.selection.validation import fold_pairs, folds_of, incomplete, no_targets
from polars_fe.stats.base import Array, Learning, both
from polars_fe.stats.sample import check_sampling, sample
from polars_fe.stats.target import Target, learn_classes, learn_target

MAX_ROWS = 100_000


class Rows(NamedTuple):
    """`splits` holds each fold's training and held-out row numbers."""

    x: Array
    y: Array
    splits: list[tuple[Array, Array]]
    out_of: int

    @property
    def note(self) -> str:
        sampled = f" of {self.out_of:,}" if len(self.y) < self.out_of else ""
        return f"on {len(self.y):,}{sampled} rows"


@dataclass(frozen=True)
class Model:
    """A user's estimator, and how to run it. The estimator itself is never fitted."""

    estimator: Any
    max_rows: int | None
    seed: int
    scoring: Any = None
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        methods = all(hasattr(self.estimator, name) for name in ("fit", "get_params"))
        must = "be a scikit-learn estimator, such as `Ridge()`"
        checks.require(
            methods and not isinstance(self.estimator, type), "estimator", must, self.estimator
        )
        check_sampling(self.max_rows, self.seed)
        jobs = self.n_jobs is None or (checks.is_count(self.n_jobs) and self.n_jobs != 0)
        checks.require(jobs, "n_jobs", "be an integer other than 0", self.n_jobs)
        if not (self.scoring is None or callable(self.scoring)):
            named = self.scoring in _sklearn("metrics").get_scorer_names()
            must = "be a scorer, or one of `sklearn.metrics.get_scorer_names()`"
            checks.require(named, "scoring", must, self.scoring)

    def _fresh(self) -> Any:
        """An unfitted copy, seeded wherever the user left the seed open."""
        copy = _sklearn("base").clone(self.estimator)
        unset = [name for name, value in copy.get_params().items() if value is None]
        return copy.set_params(**{n: self.seed for n in unset if n.endswith("random_state")})

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            yield
        except FeatureError:
            raise
        except ValueError as error:
            raise FeatureError(f"{type(self.estimator).__name__} failed: {error}") from error

    def _target(self, c: Candidates) -> Learning[Target]:
        base = _sklearn("base")
        if base.is_classifier(self.estimator):
            yield from learn_classes(c.target, c.task)
        numeric = c.target is not None and exprs.is_number(c.target.dtype)
        regresses = base.is_regressor(self.estimator)
        task = c.task or ("regression" if regresses and numeric else None)
        target = yield from learn_target(c.target, task)
        if regresses and target.classes is not None:
            if len(target.classes) > 2:
                raise FeatureError(
                    f"the target {target.name!r} holds classes, so `estimator` must be a "
                    f"classifier, got {self.estimator!r}"
                )
            return target._replace(classes=None)
        return target

    def rows(self, c: Candidates, *, ordered: bool = False) -> Learning[Rows]:
        """The rows that have a target. Without folds, gaps pass if the estimator takes them."""
        target, folds = yield from both(self._target(c), folds_of(c))
        values = [*c.columns, target.value, *([folds.number] if folds else [])]
        drawn = yield from sample(values, self.max_rows, self.seed, required=[target.value])
        if not drawn.rows:
            raise no_targets(target.name)
        *features, y = drawn.columns[: len(c.columns) + 1]
        x = np.array([series.cast(pl.Float64).to_numpy() for series in features]).T
        takes_gaps = not folds and _sklearn("utils").get_tags(self.estimator).input_tags.allow_nan
        if (bad := (np.isinf(x) if takes_gaps else ~np.isfinite(x)).any(axis=0)).any():
            raise incomplete(c.columns[int(bad.argmax())].name)
        labels = y if target.classes is None else target.classes.gather(y)
        splits = []
        if folds:
            checks.table_cells(folds.size * drawn.rows, "the folds and the sampled rows")
            fold = drawn.columns[-1].to_numpy()
            for train, test in fold_pairs(np.bincount(fold), ordered):
                splits.append((np.flatnonzero(np.isin(fold, train)), np.flatnonzero(fold == test)))
        return Rows(x, labels.to_numpy(), splits, drawn.out_of)

    def importances(self, rows: Rows) -> Array:
        with self._running():
            return _importances(self._fresh().fit(_standardized(rows.x), rows.y))

    def _options(self, rows: Rows) -> dict[str, Any]:
        return {"cv": rows.splits, "scoring": self.scoring, "n_jobs": self.n_jobs or 1}

    def sequential(
        self, rows: Rows, stop: int, *, forward: bool, floating: bool
    ) -> dict[int, Subset]:
        search = _mlxtend().SequentialFeatureSelector(
            self._fresh(), stop, forward=forward, floating=floating, **self._options(rows)
        )
        return self._best_by_size(search, rows)

    def exhaustive(self, rows: Rows, sizes: range) -> dict[int, Subset]:
        search = _mlxtend().ExhaustiveFeatureSelector(
            self._fresh(), sizes[0], sizes[-1], print_progress=False, **self._options(rows)
        )
        return self._best_by_size(search, rows)

    def _best_by_size(self, search: Any, rows: Rows) -> dict[int, Subset]:
        with self._running():
            search.fit(rows.x, rows.y)
        # mlxtend swallows Ctrl-C, and returns a partial search as if it were whole.
        if search.interrupted_:
            raise KeyboardInterrupt
        best: dict[int, Subset] = {}
        for tried in search.subsets_.values():
            subset = _scored(sorted(tried["feature_idx"]), tried["avg_score"])
            size = len(subset.columns)
            if size not in best or subset.score > best[size].score:
                best[size] = subset
        return best

    def elimination(self, rows: Rows, stop: int) -> dict[int, Subset]:
        x, width = _standardized(rows.x), rows.x.shape[1]
        if width == 1:
            return self.exhaustive(rows, range(1, 2))
        selectors, getter = _sklearn("feature_selection"), {"importance_getter": _standing}
        final = selectors.RFE(self._fresh(), n_features_to_select=stop, **getter)
        validated = selectors.RFECV(
            self._fresh(), min_features_to_select=stop, **getter, **self._options(rows)
        )
        with self._running():
            ranks = final.fit(x, rows.y).ranking_
            results = validated.fit(x, rows.y).cv_results_
        return {
            int(size): _scored(np.flatnonzero(ranks <= size - stop + 1).tolist(), score)
            for size, score in zip(results["n_features"], results["mean_test_score"], strict=True)
        }


def _sklearn(module: str) -> Any:
    return import_extra(f"sklearn.{module}", "sklearn")


def _mlxtend() -> Any:
    return import_extra("mlxtend.feature_selection", "sklearn")


def _scored(columns: list[int], score: float) -> Subset:
    if not np.isfinite(score):
        raise FeatureError(
            "the estimator couldn't be fitted or scored on every fold; use fewer folds with "
            f"`cv=`, or another `scoring`, got a score of {score}"
        )
    return Subset(columns, float(score))


def _standardized(x: Array) -> Array:
    """So that coefficients don't depend on units. Gaps stay, and a constant becomes zeros."""
    known = ~np.isnan(x)
    counts = np.maximum(known.sum(axis=0), 1)
    x = x - np.fmin.reduce(x, axis=0)
    # Within [0, 1], squares neither overflow nor vanish.
    x /= np.where((span := np.fmax.reduce(x, axis=0)) > 0, span, 1.0)
    x -= np.sum(x, axis=0, where=known) / counts
    spread = np.sqrt(np.sum(x * x, axis=0, where=known) / counts)
    return np.asarray(x / np.where(spread > 0, spread, 1.0))


def _importances(fitted: Any, order: int = 1) -> Array:
    """Coefficients for several classes are combined by the norm of this order."""
    last = fitted.steps[-1][1] if hasattr(fitted, "steps") else fitted
    if hasattr(last, "coef_"):
        found = np.linalg.norm(np.atleast_2d(last.coef_), order, axis=0)
    elif hasattr(last, "feature_importances_"):
        found = np.asarray(last.feature_importances_, float)
    else:
        raise FeatureError(
            "`estimator` must have `coef_` or `feature_importances_` once fitted (`keep_forward` "
            f"takes any estimator), got {last!r}"
        )
    if len(found) != getattr(fitted, "n_features_in_", len(found)):
        raise FeatureError(f"`estimator` must give one importance per column, got {len(found)}")
    return np.asarray(found)


def _standing(fitted: Any) -> Array:
    """The importances as ranks, in which the later name loses a tie."""
    return np.argsort(np.argsort(-rounded(_importances(fitted, 2)), kind="stable")[::-1]) + 1.0
