"""A user's scikit-learn estimator, and the sample of rows and the folds that it runs on."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.step import Candidates
from polars_fe.errors import FeatureError, import_extra
from polars_fe.numerics import Array
from polars_fe.numerics.weights import or_one, weighed
from polars_fe.scan.sample import check_sampling, sample
from polars_fe.selection.importances import importances
from polars_fe.selection.validation import fold_pairs, folds_of, incomplete, no_targets
from polars_fe.stats.base import Learning, both
from polars_fe.stats.target import Target, learn_classes, learn_target

MAX_ROWS = 100_000


class Rows(NamedTuple):
    """`splits` holds each fold's training and held-out row numbers."""

    x: Array
    y: Array
    splits: list[tuple[Array, Array]]
    out_of: int
    # The first column that has missing values.
    gappy: str | None
    weights: Array | None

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
            named = self.scoring in sklearn("metrics").get_scorer_names()
            must = "be a scorer, or one of `sklearn.metrics.get_scorer_names()`"
            checks.require(named, "scoring", must, self.scoring)

    def fresh(self) -> Any:
        """An unfitted copy, seeded wherever the user left the seed open."""
        copy = sklearn("base").clone(self.estimator)
        unset = [name for name, value in copy.get_params().items() if value is None]
        return copy.set_params(**{n: self.seed for n in unset if n.endswith("random_state")})

    def fitted(self, x: Array, y: Array, weights: Array | None) -> Any:
        estimator = self.fresh()
        if weights is None:
            return estimator.fit(x, y)
        with _without_routing():
            return estimator.fit(x, y, **dict.fromkeys(_weight_parameters(estimator), weights))

    def score(self, fitted: Any, x: Array, y: Array, weights: Array | None) -> float:
        scorer = sklearn("metrics").check_scoring(fitted, self.scoring)
        if weights is None:
            return float(scorer(fitted, x, y))
        if (
            self.scoring is None
            and "sample_weight" not in inspect.signature(fitted.score).parameters
        ):
            raise FeatureError(
                f"the fit has weights, and the `score` of {type(fitted).__name__} takes none; "
                'pass `scoring=`, such as "r2" or "accuracy"'
            )
        with _without_routing():
            return float(scorer(fitted, x, y, sample_weight=weights))

    @contextmanager
    def running(self, rows: Rows) -> Iterator[None]:
        """Gaps are tried, since the tags of a scikit-learn `Pipeline` deny that it takes them."""
        try:
            yield
        except FeatureError:
            raise
        except (ValueError, TypeError, AttributeError, LookupError, ArithmeticError) as error:
            if rows.gappy is not None and "NaN" in str(error):
                raise incomplete(rows.gappy) from error
            raise FeatureError(f"{type(self.estimator).__name__} failed: {error}") from error

    def _target(self, c: Candidates) -> Learning[Target]:
        base = sklearn("base")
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
        """The rows that have a target."""
        labelled = c._replace(folds=None) if isinstance(c.folds, int) else c
        target, folds = yield from both(self._target(c), folds_of(labelled, ordered))
        values = [*c.columns, target.value, *([folds.number] if folds else [])]
        drawn = yield from sample(
            values, self.max_rows, self.seed, required=[target.value], takes_weights=True
        )
        if not drawn.rows:
            raise no_targets(target.name)
        *features, y = drawn.columns[: len(c.columns) + 1]
        x = np.array([series.cast(pl.Float64).to_numpy() for series in features]).T
        if (infinite := np.isinf(x).any(axis=0)).any():
            raise incomplete(c.columns[int(infinite.argmax())].name)
        gaps = np.isnan(x).any(axis=0)
        gappy = c.columns[int(gaps.argmax())].name if gaps.any() else None
        splits = []
        if c.folds is not None:
            if isinstance(c.folds, int):
                # A regressor sees two classes as numbers.
                by_class = target.classes is not None or y.n_unique() == 2
                fold = _dealt(x, y.to_numpy(), drawn.weights, c.folds, self.seed, by_class=by_class)
            else:
                fold = drawn.columns[-1].to_numpy()
            sizes = np.bincount(fold)
            checks.table_cells(len(sizes) * drawn.rows, "the folds and the sampled rows")
            for train, test in fold_pairs(sizes, ordered):
                splits.append((np.flatnonzero(np.isin(fold, train)), np.flatnonzero(fold == test)))
        labels = y if target.classes is None else target.classes.gather(y)
        return Rows(x, labels.to_numpy(), splits, drawn.out_of, gappy, drawn.weights)

    def importances(self, rows: Rows) -> Array:
        with self.running(rows):
            fitted = self.fitted(standardized(rows.x, rows.weights), rows.y, rows.weights)
            return importances(fitted, rows.x.shape[1])


def sklearn(module: str) -> Any:
    return import_extra(f"sklearn.{module}", "sklearn")


def _without_routing() -> Any:
    """Weights go where they are sent, whatever the estimator has asked metadata routing for."""
    return import_extra("sklearn", "sklearn").config_context(enable_metadata_routing=False)


def _weight_parameters(estimator: Any, *, is_model: bool = True) -> list[str]:
    """The keywords of `fit` that bring weights to the model, and to each step that takes them."""
    if hasattr(estimator, "steps"):
        return [
            f"{name}__{keyword}"
            for at, (name, step) in enumerate(estimator.steps, 1)
            if hasattr(step, "fit")
            for keyword in _weight_parameters(
                step, is_model=is_model and at == len(estimator.steps)
            )
        ]
    takes = inspect.signature(estimator.fit).parameters
    # A search or another wrapper hands any keyword on to the model inside it.
    hands_on = is_model and any(p.kind is p.VAR_KEYWORD for p in takes.values())
    if "sample_weight" in takes or hands_on:
        return ["sample_weight"]
    if is_model:
        raise FeatureError(
            f"the fit has weights, so `estimator` must take `sample_weight`, got {estimator!r}"
        )
    return []


def _dealt(
    x: Array, y: Array, weights: Array | None, folds: int, seed: int, *, by_class: bool
) -> Array:
    """Each row's fold: the rows are shuffled, and dealt out like cards, class after class."""
    # Shuffling from sorted rows makes the folds the same for any order of the input.
    keys = [*x.T, y] if weights is None else [weights, *x.T, y]
    order = np.random.default_rng(seed).permutation(np.lexsort(keys))
    if by_class:
        order = order[np.argsort(y[order], kind="stable")]
    return np.argsort(order) % folds


def standardized(x: Array, weights: Array | None) -> Array:
    """So that coefficients don't depend on units. Gaps stay, and a constant becomes zeros."""
    known = ~np.isnan(x)
    weights = None if weights is None else weights[:, None]
    counts = or_one(weighed(known, weights).sum(axis=0))
    x = x - np.fmin.reduce(x, axis=0)
    # Within [0, 1], squares neither overflow nor vanish.
    x /= np.where((span := np.fmax.reduce(x, axis=0)) > 0, span, 1.0)
    x -= np.sum(weighed(x, weights), axis=0, where=known) / counts
    spread = np.sqrt(np.sum(weighed(x * x, weights), axis=0, where=known) / counts)
    return np.asarray(x / np.where(spread > 0, spread, 1.0))
