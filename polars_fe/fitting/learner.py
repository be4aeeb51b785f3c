"""Learning in progress."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np

from polars_fe.core.operation import Operation, learn
from polars_fe.core.specification import Specification
from polars_fe.errors import FeatureError, blaming
from polars_fe.graph import ColumnNode
from polars_fe.graph.node import are_ready
from polars_fe.stats.base import Learning, Request
from polars_fe.stats.target import Task

T = TypeVar("T")


class Learner(Generic[T]):
    """Holds a generator between scans. An error waits here until the step is known to need it.

    `reshapes` says that later steps see other columns once it is done.
    """

    def __init__(self, learning: Learning[T], place: str, *, reshapes: bool = False) -> None:
        self._learning = learning
        self.place, self.reshapes = place, reshapes
        self.requests: list[Request] = []
        self.result: T | None = None
        self.error: FeatureError | None = None
        self.advance(None)

    @property
    def done(self) -> bool:
        return self.result is not None

    def advance(self, answers: list[object] | None) -> None:
        self.requests = []
        try:
            with blaming(self.place), np.errstate(all="ignore"):
                while not self.requests:
                    self.requests, answers = self._learning.send(answers), []  # type: ignore[arg-type]
        except StopIteration as stop:
            self.result = stop.value
        except FeatureError as error:
            self.error = error

    def is_ready(self) -> bool:
        return bool(self.requests) and all(are_ready(request.inputs) for request in self.requests)


class Fitting(Learner[Operation]):
    """From a specification to its operation. Outputs whose names are known exist from the start."""

    def __init__(self, spec: Specification, task: Task, *, short: bool) -> None:
        self.spec = spec
        written = spec.expected_names()
        outputs = None if written is None else spec.outputs(written)
        self._declared = written, outputs

        def fit() -> Learning[Operation]:
            return (yield from learn(spec, task, short=short)).define(written, outputs)

        super().__init__(fit(), spec.place, reshapes=outputs is None)

    @property
    def written(self) -> Sequence[str] | None:
        return self.result.written if self.result else self._declared[0]

    @property
    def outputs(self) -> list[ColumnNode] | None:
        return self.result.outputs if self.result else self._declared[1]
