"""A pipeline as a scikit-learn transformer."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from polars_fe import checks
from polars_fe.core.call import Labels
from polars_fe.core.resolve import Columns, parts_of
from polars_fe.core.step import Drop, Fittable, Selection
from polars_fe.core.transform import Transform, made
from polars_fe.errors import FeatureError, blaming, import_extra
from polars_fe.frames import as_polars
from polars_fe.pipeline.pipeline import Pipeline
from polars_fe.stats.base import Array
from polars_fe.stats.target import Task

if not TYPE_CHECKING:
    import_extra("sklearn", "sklearn")

from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_array, check_is_fitted

__all__ = ["Transformer"]

_Called = Transform | Selection | Drop
_POSITION = re.compile(r"(?<![^ *])x(\d+)(?![^_ *^])")


class Transformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fit a pipeline, or one step, inside scikit-learn's pipelines and searches.

    `X` is a Polars, pandas or PyArrow table, or an array, whose columns are `x0`, `x1`, …
    `y` is the target, under its own name if it has one that `X` lacks, and else `y`.
    `fit_transform` gives out-of-fold values. The output is `fitted_.columns`: a float array, or a
    frame that keeps their types after `set_output`.

    Each option of each step, nested ones too, is a parameter `{function}__{option}`. The second
    call of a function is `{function}_2`. The parameter `{function}` replaces the whole call, and
    `"passthrough"` skips it.

    >>> from polars_fe.sklearn import Transformer
    >>> scaler = Transformer(fe.min_max("x")).set_params(min_max__feature_range=(0, 10))
    >>> scaler.fit_transform(pl.DataFrame({"x": [1, 2, 5]})).ravel().tolist()
    [0.0, 2.5, 10.0]
    """

    def __init__(
        self, pipeline: Fittable | pl.Expr, *, passthrough: Columns = (), task: Task = None
    ) -> None:
        self.pipeline = pipeline
        self.passthrough = passthrough
        self.task = task

    def fit(self, X: Any, y: Any = None) -> Self:
        self._fit(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return self._output(self._fit(X, y), X, training=True)

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        frame, named = _frame_of(X)
        if not (named and hasattr(self, "feature_names_in_")):
            if frame.width != self.n_features_in_:
                raise FeatureError(
                    f"X has {frame.width} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input"
                )
            frame = frame.rename(dict(zip(frame.columns, self._names, strict=True)))
        return self._output(frame, X, training=False)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        check_is_fitted(self)
        names = self.fitted_.columns
        if input_features is not None:
            given = list(input_features)
            if hasattr(self, "feature_names_in_") and given != self._names:
                raise FeatureError(f"input_features is not equal to feature_names_in_, got {given}")
            if len(given) != self.n_features_in_:
                raise FeatureError(
                    "input_features should have length equal to number of features "
                    f"({self.n_features_in_}), got {len(given)}"
                )
            renamed = dict(zip(self._names, given, strict=True))
            names = [_POSITION.sub(lambda x: renamed.get(x[0], x[0]), name) for name in names]
        return np.asarray(names, dtype=object)

    def _fit(self, X: Any, y: Any) -> pl.DataFrame:
        frame, named = _frame_of(X)
        names, target = frame.columns, _target_of(y, frame)
        frame = frame if target is None else frame.with_columns(target)
        self.fitted_ = self._pipeline().fit(
            frame,
            target=None if target is None else target.name,
            passthrough=self.passthrough,
            task=self.task,
            progress=False,
        )
        self._names, self.n_features_in_ = names, len(names)
        if named:
            self.feature_names_in_ = np.asarray(names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return frame

    def _output(self, frame: pl.DataFrame, X: Any, *, training: bool) -> Any:
        # Scikit-learn would build the frame from a float array, and so lose the types.
        own = getattr(self, "_sklearn_output_config", {})
        container = own.get("transform", get_config()["transform_output"])
        if container == "default":
            return self.fitted_.to_numpy(frame, training=training)
        features = self.fitted_.transform(frame, training=training)[:, self.fitted_.columns]
        if container == "polars":
            return features
        table = features.to_pandas()
        return table.set_axis(X.index) if hasattr(X, "iloc") else table

    def _pipeline(self) -> Pipeline:
        return Pipeline(self.pipeline)  # type: ignore[arg-type]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params: dict[str, Any] = super().get_params(deep=False)
        if deep and isinstance(self.pipeline, Fittable):
            _rebuilt(self._pipeline().steps, Labels(), lambda *seen: _listed(params, *seen))
        return params

    def set_params(self, **params: Any) -> Self:
        own = super().get_params(deep=False)
        super().set_params(**{key: params.pop(key) for key in own if key in params})
        if not params:
            return self
        changes: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        for key, value in params.items():
            label, _, option = key.partition("__")
            changes[label][option] = value
        labels = Labels()
        steps = _rebuilt(
            self._pipeline().steps,
            labels,
            lambda label, step: _changed(step, changes.pop(label, {})),
        )
        if changes:
            raise FeatureError(
                f"set_params: the parameters are {list(own)} and those of the steps "
                f"{labels.given}, got {min(changes)!r}"
            )
        self.pipeline = Pipeline(*steps)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fitted_")


@dataclass(frozen=True)
class _Skipped:
    step: _Called


def _rebuilt(
    value: Any, labels: Labels, change: Callable[[str, _Called], Any], *, nested: bool = False
) -> Any:
    """`value` with `change` applied to each call in it, labelled in the order of writing."""
    if isinstance(value, list | tuple):
        items = [_rebuilt(item, labels, change, nested=nested) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return type(value)(part for item in items for part in _remains(item, nested))
    if not isinstance(value, _Called):
        return value
    label, inner = labels.next(value.call.name), {}
    for name, option in value.call.options.items():
        new = _rebuilt(option, labels, change, nested=isinstance(value, Transform))
        if new is not option:
            inner[name] = new.step.columns if isinstance(new, _Skipped) else new
    return change(label, _with_options(value, inner))


def _remains(item: Any, nested: bool) -> list[Any]:
    """A skipped call inside a transform hands its columns on."""
    if not isinstance(item, _Skipped):
        return [item]
    return parts_of(item.step.columns) if nested else []


def _with_options(step: _Called, options: Mapping[str, Any]) -> Any:
    if not options:
        return step
    # Through the function, so that NumPy's numbers from a search's grid become plain ones.
    bare = step.call.changed(**options).run()
    return made(bare.call, step.keys, step.modifiers) if isinstance(step, Transform) else bare


def _listed(params: dict[str, Any], label: str, step: _Called) -> _Called:
    params[label] = step
    params.update((f"{label}__{name}", value) for name, value in _options(step))
    return step


def _options(step: _Called) -> Iterator[tuple[str, Any]]:
    for name, value in step.call.options.items():
        yield name, value
        if isinstance(value, BaseEstimator):
            yield from ((f"{name}__{key}", inner) for key, inner in value.get_params().items())


def _changed(step: Any, changes: dict[str, Any]) -> Any:
    """The change under the empty name replaces the step."""
    old, step = step, changes.pop("", step)
    if step is None or (isinstance(step, str) and step == "passthrough"):
        return _Skipped(old)
    if changes and not isinstance(step, _Called):
        raise FeatureError(f"set_params: {step!r} has no options, got {list(changes)}")
    options = {name: value for name, value in changes.items() if "__" not in name}
    for key in changes.keys() - options.keys():
        name, _, inner = key.partition("__")
        estimator = options.get(name, step.call.options.get(name))
        checks.require(isinstance(estimator, BaseEstimator), name, "be an estimator", estimator)
        options[name] = clone(estimator).set_params(**{inner: changes[key]})
    return _with_options(step, options)


def _frame_of(X: Any) -> tuple[pl.DataFrame, bool]:
    """The table, and whether its columns had names."""
    if hasattr(X, "iloc") and X.ndim == 2 and not any(isinstance(c, str) for c in X.columns):
        return _frame_of(X.set_axis(_positions(X.shape[1]), axis=1))[0], False
    if isinstance(X, pl.LazyFrame) or hasattr(X, "columns") or hasattr(X, "scanner"):
        with blaming("Transformer"):
            frame = as_polars(X)
            return frame.collect() if isinstance(frame, pl.LazyFrame) else frame, True
    # NumPy would turn the numbers in a list of mixed rows into text.
    rows = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
    array = check_array(rows, dtype=None, ensure_all_finite=False, input_name="X")
    names = _positions(array.shape[1])
    return pl.DataFrame([_series(*pair) for pair in zip(names, array.T, strict=True)]), False


def _positions(width: int) -> list[str]:
    return [f"x{index}" for index in range(width)]


def _series(name: str, values: Array) -> pl.Series:
    if values.dtype != object:
        return pl.Series(name, values)
    # An array of objects marks missing text with NaN.
    cells = [None if isinstance(cell, float) and np.isnan(cell) else cell for cell in values]
    return pl.Series(name, cells, strict=False)


def _target_of(y: Any, frame: pl.DataFrame) -> pl.Series | None:
    if y is None:
        return None
    if hasattr(y, "to_frame") or hasattr(y, "columns"):
        table, named = _frame_of(y if hasattr(y, "columns") else y.to_frame())
        columns = [column if named else column.alias("") for column in table]
    else:
        array = np.asarray(y)
        columns = [_series("", column) for column in array.reshape(len(array), -1).T]
    # No step learns from several targets, but the others may precede a model that does.
    if len(columns) != 1:
        return None
    (target,) = columns
    must = f"have one value for each of the {frame.height:,} rows of `X`"
    checks.require(len(target) == frame.height, "y", must, len(target))
    name = target.name if target.name and target.name not in frame.schema else "y"
    while name in frame.schema:
        name += "_"
    return target.alias(name)
