"""A pipeline as a scikit-learn transformer."""

from __future__ import annotations

import inspect
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from polars_fe import checks
from polars_fe.core.call import Labels
from polars_fe.core.operation import Operation
from polars_fe.core.resolve import Columns, parts_of, select_names
from polars_fe.core.step import Drop, Fittable, Rename, Selection
from polars_fe.core.transform import Transform, made
from polars_fe.errors import FeatureError, blaming, import_extra
from polars_fe.frames import as_table
from polars_fe.model.history import TrainingHistory
from polars_fe.model.state import State
from polars_fe.numerics import Array
from polars_fe.pipeline import Pipeline
from polars_fe.stats.target import Task

if not TYPE_CHECKING:
    import_extra("sklearn", "sklearn")

from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_array, check_is_fitted

__all__ = ["Transformer"]

_Called = Transform | Selection | Drop | Rename
_POSITION = re.compile(r"(?<![^ *])x(\d+)(?![^_ *^])")


class Transformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fit a pipeline, or one step, inside scikit-learn's pipelines and searches.

    `X` is a table, a series, a list of dicts, or an array, whose columns are `x0`, `x1`, …
    `y` is the target, under its own name if it has one that `X` lacks, and else `y`. Steps may
    learn from it, but not change it: for that, use a `Transformer` in `TransformedTargetRegressor`.
    `sample_weight` is the `weight=` of a fit. `fit_transform` gives out-of-fold values. The output
    is `fitted_.columns`: a float array, or a frame that keeps their types after `set_output`.
    With `sparse_output`, it is a SciPy CSR array, from `to_sparse`.

    `pipeline` may be a function, such as `fe.suggest` or `partial(fe.suggest, model="trees")`. Each
    fit calls it with its own rows and `target=`, so no fold's steps are chosen on its test rows.
    `pipeline_` is what it returned.

    Steps that read earlier rows look in the training rows, which it keeps, and in those of `X`
    that are later than all of them.

    Each option of each step, nested ones too, is a parameter `{function}__{option}`. The second
    call of a function is `{function}_2`. The parameter `{function}` replaces the whole call, and
    `"passthrough"` skips it.

    >>> from polars_fe.sklearn import Transformer
    >>> scaler = Transformer(fe.min_max("x")).set_params(min_max__feature_range=(0, 10))
    >>> scaler.fit_transform(pl.DataFrame({"x": [1, 2, 5]})).ravel().tolist()
    [0.0, 2.5, 10.0]
    """

    def __init__(
        self,
        pipeline: Fittable | pl.Expr | Callable[..., Fittable],
        *,
        passthrough: Columns = (),
        task: Task = None,
        sparse_output: bool = False,
    ) -> None:
        self.pipeline = pipeline
        self.passthrough = passthrough
        self.task = task
        self.sparse_output = sparse_output

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        self._fit(X, y, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self._output(self._fit(X, y, sample_weight), X, training=True)

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        frame, named = _frame_of(X)
        if not (named and hasattr(self, "feature_names_in_")):
            frame = _renamed(frame, self._names)
        history = self._history and self._history.extended(self.fitted_.state, frame)
        return self._output(frame, X, training=False, history=history)

    def inverse_transform(self, X: Any) -> Any:
        """The inputs that gave these outputs. Each must have come through steps with inverses."""
        check_is_fitted(self)
        outputs = self.fitted_.columns
        _refuse_lost_inputs(self.fitted_.state, outputs, self._names)
        frame, named = _frame_of(X.toarray() if hasattr(X, "tocsr") else X)
        if not (named and set(frame.columns) == set(outputs)):
            frame = _renamed(frame, outputs)
        inputs = self.fitted_.inverse_transform(frame)[:, self._names]
        if self._container() == "default":
            return inputs.to_numpy(writable=True)
        return self._contained(inputs, X)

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

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> pl.DataFrame:
        frame, named = _frame_of(X)
        names, target = frame.columns, _target_of(y, frame)
        frame = frame if target is None else frame.with_columns(target)
        name = None if target is None else target.name
        pipeline = self._made(frame, name) if callable(self.pipeline) else self._pipeline()
        weight = None if sample_weight is None else _weight_of(sample_weight, frame)
        frame = frame if weight is None else frame.with_columns(weight)
        fitted = pipeline.fit(
            frame,
            target=name,
            weight=None if weight is None else weight.name,
            passthrough=self.passthrough,
            task=self.task,
            progress=False,
        )
        _refuse_steps_on_target(fitted.state)
        self.fitted_, self._names, self.n_features_in_ = fitted, names, len(names)
        self.pipeline_ = pipeline
        self._history = TrainingHistory(fitted.state, frame) if fitted.state.lookbacks else None
        if named:
            self.feature_names_in_ = np.asarray(names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return frame

    def _output(self, frame: pl.DataFrame, X: Any, **options: Any) -> Any:
        container = self._container()
        with blaming("Transformer"):
            checks.one_of("sparse_output", self.sparse_output, (True, False))
            must = f"be False for {container} output, which has no sparse form"
            checks.require(
                container == "default" or not self.sparse_output, "sparse_output", must, True
            )
        if container == "default":
            as_matrix = self.fitted_.to_sparse if self.sparse_output else self.fitted_.to_numpy
            return as_matrix(frame, **options)
        features = self.fitted_.transform(frame, **options)[:, self.fitted_.columns]
        return self._contained(features, X)

    def _container(self) -> str:
        own = getattr(self, "_sklearn_output_config", {})
        return str(own.get("transform", get_config()["transform_output"]))

    def _contained(self, frame: pl.DataFrame, X: Any) -> Any:
        # Scikit-learn would build the frame from a float array, and so lose the types.
        if self._container() == "polars":
            return frame
        table = frame.to_pandas()
        return table.set_axis(X.index) if hasattr(X, "iloc") else table

    def _made(self, frame: pl.DataFrame, target: str | None) -> Fittable:
        assert callable(self.pipeline)
        with blaming("Transformer"):
            hidden = select_names(self.passthrough, frame.schema, [target] if target else [])
            options = {} if self.task is None else {"task": self.task}
            must = "be a pipeline, or a function that takes a frame and `target=`, like `suggest`"
            takes = inspect.signature(self.pipeline).parameters
            checks.require(
                "target" in takes and "columns" not in takes, "pipeline", must, self.pipeline
            )
        made = self.pipeline(frame.drop(pl.selectors.by_name(hidden)), target=target, **options)
        return made if isinstance(made, Pipeline) else Pipeline(made)  # type: ignore[arg-type]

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
    step: Any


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
    with blaming("Transformer"):
        return as_table(
            X, partial(check_array, dtype=None, ensure_all_finite=False, input_name="X")
        )


def _renamed(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    if frame.width != len(names):
        raise FeatureError(
            f"X has {frame.width} features, but Transformer is expecting {len(names)} features as "
            "input"
        )
    return frame.rename(dict(zip(frame.columns, names, strict=True)))


def _target_of(y: Any, frame: pl.DataFrame) -> pl.Series | None:
    if y is None:
        return None
    with blaming("Transformer, `y`"):
        table, named = as_table(y, lambda array: np.atleast_2d(np.asarray(array).T).T)
    # No step learns from several targets, but the others may precede a model that does.
    if table.width != 1:
        return None
    target = table.to_series()
    must = f"have one value for each of the {frame.height:,} rows of `X`"
    checks.require(len(target) == frame.height, "y", must, len(target))
    name = target.name if named and target.name not in frame.schema else "y"
    return target.alias(_free(name, frame))


def _weight_of(sample_weight: Any, frame: pl.DataFrame) -> pl.Series:
    try:
        weights = np.asarray(sample_weight, float)
    except (TypeError, ValueError) as error:
        raise FeatureError(f"Transformer: `sample_weight` must hold numbers: {error}") from None
    must = f"have one value for each of the {frame.height:,} rows of `X`"
    checks.require(weights.shape in ((), (frame.height,)), "sample_weight", must, weights.shape)
    return pl.Series(_free("sample_weight", frame), np.broadcast_to(weights, frame.height).copy())


def _free(name: str, frame: pl.DataFrame) -> str:
    while name in frame.schema:
        name += "_"
    return name


def _refuse_steps_on_target(state: State) -> None:
    for target in state.targets:
        if target in state.outputs and (origin := state.outputs[target].origin):
            raise FeatureError(
                f"Transformer: scikit-learn gives the model the target {target!r} as it was, so a "
                "step can't change it. Convert `y` beforehand, or wrap the model in "
                "`TransformedTargetRegressor(model, transformer=Transformer(step))`, where the "
                f"step's column is 'x0', got {state.steps[origin.step].text}"
            )


def _refuse_lost_inputs(state: State, outputs: Sequence[str], inputs: Sequence[str]) -> None:
    """`fitted.inverse_transform` undoes what it can, but scikit-learn expects all of `X`."""
    restored = {state.outputs[name] for name in outputs}
    for operation in reversed(state.by_column):
        undoes = isinstance(operation, Operation) and operation.spec.rule.invert is not None
        if undoes and restored.intersection(operation.outputs):
            restored.update(operation.inputs)
    for name in inputs:
        if state.sources[name] not in restored:
            raise FeatureError(
                f"inverse_transform: column {name!r} can't be restored, since it was left out of "
                "the output or went through a step that has no inverse; "
                "`fitted_.inverse_transform` undoes what it can"
            )
