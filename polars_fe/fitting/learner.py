"""A learner in progress."""

from __future__ import annotations

from typing import Any

import numpy as np

from polars_fe.errors import FeatureError, blaming
from polars_fe.stats.base import Learning, Request


class Learner:
    """Holds a generator between scans. An error waits here until the step is known to need it.

    `reshapes` says that later steps see other columns once it is done.
    """

    def __init__(self, learning: Learning[Any], place: str, *, reshapes: bool = False) -> None:
        self._learning = learning
        self.place, self.reshapes = place, reshapes
        self.requests: list[Request] = []
        self.done = False
        self.result: Any = None
        self.error: FeatureError | None = None
        self.advance(None)

    def advance(self, answers: Any) -> None:
        self.requests = []
        try:
            with blaming(self.place), np.errstate(all="ignore"):
                while not self.requests:
                    self.requests, answers = self._learning.send(answers), []
        except StopIteration as stop:
            self.done, self.result = True, stop.value
        except FeatureError as error:
            self.error = error

    def is_ready(self) -> bool:
        inputs = (value for request in self.requests for value in request.inputs)
        return bool(self.requests) and all(value.is_ready() for value in inputs)
