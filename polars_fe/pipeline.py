"""The pipeline before it is fitted."""

from __future__ import annotations

from collections.abc import Iterator

from polars_fe.core.resolve import Columns
from polars_fe.core.step import Fittable
from polars_fe.errors import FeatureError, blaming
from polars_fe.fitted import FittedPipeline
from polars_fe.fitting.binding import Step
from polars_fe.fitting.planner import fit_source
from polars_fe.frames import Frame, as_polars
from polars_fe.report import display
from polars_fe.scan.streamed import source_of
from polars_fe.stats.target import Task


class Pipeline(Fittable):
    """Steps that run in order, each like one `with_columns`.

    A step is a transform, a selection step, `drop`, a row-wise Polars expression, or another
    pipeline. A pipeline never changes: `fit` returns a new object.

    >>> train, test = pl.DataFrame({"x": [1, None, 5]}), pl.DataFrame({"x": [None, 9]})
    >>> fitted = fe.Pipeline(fe.impute("x"), fe.min_max("x")).fit(train)
    >>> fitted.transform(test)["x"].to_list()
    [0.5, 2.0]
    """

    def __init__(self, *steps: Step | Pipeline) -> None:
        self._steps = tuple(leaf for step in steps for leaf in _flattened(step))

    @property
    def steps(self) -> tuple[Step, ...]:
        return self._steps

    def __repr__(self) -> str:
        return display.pipeline_text(self.steps)

    def _repr_html_(self) -> str:
        return display.pipeline_html(self.steps)


def _flattened(step: object) -> Iterator[Step]:
    if isinstance(step, Pipeline):
        yield from step.steps
    elif isinstance(step, Step):
        yield step
    else:
        raise FeatureError(
            "Pipeline: each argument must be a transform, a selection step, an expression or a "
            f"pipeline; call a function, and unpack a list with `*`, got {step!r}"
        )


def fit(
    step: Fittable,
    frame: Frame,
    target: str | None,
    passthrough: Columns,
    task: Task,
    progress: bool | None,
    weight: str | None,
) -> FittedPipeline:
    with blaming("fit"):
        source = source_of(as_polars(frame))
    steps = tuple(_flattened(step))
    return FittedPipeline(fit_source(steps, source, target, passthrough, task, progress, weight))
