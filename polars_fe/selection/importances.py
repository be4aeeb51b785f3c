"""What a fitted scikit-learn estimator leans on, traced back to the columns that it was given."""

from __future__ import annotations

from typing import Any

import numpy as np

from polars_fe.errors import FeatureError
from polars_fe.numerics import Array


def importances(fitted: Any, width: int, order: int = 1) -> Array:
    """One for each of `width` columns. The norm of this `order` combines several classes."""
    *transformers, last = _steps(fitted)
    if hasattr(last, "coef_"):
        found = np.linalg.norm(np.atleast_2d(last.coef_), order, axis=0)
    elif hasattr(last, "feature_importances_"):
        found = np.asarray(last.feature_importances_, float)
    else:
        raise FeatureError(
            "`estimator` must have `coef_` or `feature_importances_` once fitted (`keep_forward` "
            f"takes any estimator), got {last!r}"
        )
    sources = _sources(transformers, width)
    if len(found) != len(sources) or not np.isfinite(found).all():
        raise FeatureError(f"`estimator` must give one finite importance per column, got {found}")
    # A column that the pipeline drops has no importance.
    return np.bincount(sources, found, width)


def _steps(estimator: Any) -> list[Any]:
    if estimator is None or isinstance(estimator, str):
        return []
    if not hasattr(estimator, "steps"):
        return [estimator]
    return [inner for _, step in estimator.steps for inner in _steps(step)]


def _sources(transformers: list[Any], width: int) -> Array:
    """The input behind each output of the transformers, by the names that they give them."""
    places = {f"x{i}": i for i in range(width)}
    names = sources = list(places)
    for step in transformers:
        named = hasattr(step, "get_feature_names_out")
        names = step.get_feature_names_out(names) if named else []
        # A `ColumnTransformer` puts the name of its part in front.
        sources = [name.rpartition("__")[2] for name in names]
        if not named or len(places.keys() & sources) < len(sources):
            raise FeatureError(
                f"the importances can't be traced back through {type(step).__name__}, whose "
                "`get_feature_names_out` must show that each output is one of the columns; run it "
                "before this step, or use `keep_forward`, which takes any estimator"
            )
    return np.array([places[name] for name in sources], int)
