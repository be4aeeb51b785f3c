"""The threads that NumPy's share of the work runs on."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from functools import cache
from typing import Any, TypeVar

import polars as pl

T = TypeVar("T")
R = TypeVar("R")


@cache
def _pool() -> Executor:
    from concurrent.futures import ThreadPoolExecutor

    # One pool for good: allocators keep freed memory for each thread that ever ran.
    return ThreadPoolExecutor(pl.thread_pool_size(), "polars_fe")


def submit(function: Callable[..., R], *arguments: Any) -> Future[R]:
    try:
        return _pool().submit(function, *arguments)
    except RuntimeError:
        # Python closes its pools when the main thread ends, and other threads may work on.
        future: Future[R] = Future()
    future.set_result(function(*arguments))
    return future


def in_parallel(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The results, in order. The caller works too, so a busy pool never holds it up."""
    results: list[Any] = [None] * len(items)
    numbers = iter(range(len(items)))

    def work() -> None:
        for number in numbers:
            results[number] = function(items[number])

    helpers = [submit(work) for _ in range(min(pl.thread_pool_size(), len(items)) - 1)]
    try:
        work()
    finally:
        # After an error or an interrupt, the helpers must find nothing left.
        deque(numbers, maxlen=0)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return results
