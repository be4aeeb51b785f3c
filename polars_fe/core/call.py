"""A call of a public function, kept so that it can be shown, changed, pickled and saved."""

from __future__ import annotations

import inspect
from collections import Counter, deque
from collections.abc import Callable, Mapping, Set, ValuesView
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe import checks
from polars_fe.errors import ArgumentError, FeatureError, blaming


class Call(NamedTuple):
    """`options` holds every argument by name, defaults too."""

    function: Callable[..., Any]
    options: Mapping[str, Any]

    @classmethod
    def bound(
        cls, function: Callable[..., Any], signature: inspect.Signature, args: Any, kwargs: Any
    ) -> Call:
        try:
            arguments = signature.bind(*args, **kwargs)
        except TypeError as error:
            names = ", ".join(signature.parameters)
            raise ArgumentError(f"{function.__name__}: {error}; it takes {names}") from None
        arguments.apply_defaults()
        options = {name: _plain(value) for name, value in arguments.arguments.items()}
        for name, parameter in signature.parameters.items():
            if isinstance(parameter.default, bool) and "bool" in str(parameter.annotation):
                with blaming(function.__name__):
                    checks.one_of(name, options[name], (True, False))
        return cls(function, options)

    @property
    def name(self) -> str:
        return self.function.__name__

    def changed(self, **options: Any) -> Call:
        if unknown := options.keys() - self.options.keys():
            raise FeatureError(
                f"{self.name} has the options {list(self.options)}, got {sorted(unknown)}"
            )
        return Call(self.function, {**self.options, **options})

    def run(self, function: Callable[..., Any] | None = None) -> Any:
        """Call the function, or another with its signature, with these arguments."""
        arguments = inspect.BoundArguments(inspect.signature(self.function), dict(self.options))
        return (function or self.function)(*arguments.args, **arguments.kwargs)

    def __str__(self) -> str:
        parts: list[str] = []
        for name, parameter in inspect.signature(self.function).parameters.items():
            value = self.options[name]
            if parameter.kind is parameter.VAR_POSITIONAL:
                parts += map(shown, value)
            elif parameter.default is parameter.empty and parameter.kind != parameter.KEYWORD_ONLY:
                parts.append(shown(value))
            elif shown(value) != shown(parameter.default):
                parts.append(f"{name}={shown(value)}")
        return f"{self.name}({', '.join(parts)})"


class Labels:
    """Names for calls in turn: the second call of a function is `{function}_2`."""

    def __init__(self) -> None:
        self.given: list[str] = []
        self._seen: Counter[str] = Counter()

    def next(self, name: str) -> str:
        self._seen[name] += 1
        self.given.append(name if self._seen[name] == 1 else f"{name}_{self._seen[name]}")
        return self.given[-1]


def _plain(value: Any) -> Any:
    """A private copy in Python's own types, so that later changes to the argument do nothing."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    # A series of Polars or pandas.
    if hasattr(type(value), "to_list"):
        return value.to_list()
    if isinstance(value, Set):
        return frozenset(map(_plain, value))
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | range | deque | ValuesView):
        return [_plain(item) for item in value]
    return tuple(map(_plain, value)) if isinstance(value, tuple) else value


def shown(value: Any) -> str:
    if isinstance(value, pl.Expr):
        return str(value)
    if isinstance(value, frozenset):
        return shown(sorted(value, key=repr))
    if isinstance(value, list):
        more = f", … {len(value) - 8:,} more" if len(value) > 8 else ""
        return f"[{', '.join(map(shown, value[:8]))}{more}]"
    if isinstance(value, pl.LazyFrame) or hasattr(value, "shape"):
        return f"<{type(value).__name__}>"
    if isinstance(value, partial):
        options = [f"{name}={shown(option)}" for name, option in value.keywords.items()]
        return f"partial({', '.join([*map(shown, (value.func, *value.args)), *options])})"
    return value.__name__ if inspect.isfunction(value) else repr(value)
