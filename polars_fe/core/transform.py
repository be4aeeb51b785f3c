"""The expression that remembers how it was made."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec

import polars as pl
from polars.expr.name import ExprNameNameSpace

from polars_fe import _polars, exprs, limits
from polars_fe.core.call import Call, shown
from polars_fe.core.inline import inline
from polars_fe.core.resolve import Columns, parts_of
from polars_fe.core.rule import Rule, always, as_is, unchanged
from polars_fe.core.step import Fittable
from polars_fe.errors import FeatureError, LimitError, blaming

P = ParamSpec("P")

# The definitions by name, which is all that a saved pipeline can ask for.
RULES: dict[str, tuple[Callable[..., Any], Callable[..., Rule]]] = {}


class Modifier(NamedTuple):
    """A call of `.alias`, `.cast` or a method of `.name`."""

    method: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def on(self, expr: pl.Expr) -> pl.Expr:
        owner = expr if self.method in ("alias", "cast") else expr.name
        modified: pl.Expr = getattr(owner, self.method)(*self.args, **self.kwargs)
        return modified

    def __str__(self) -> str:
        arguments = [*map(shown, self.args), *(f"{k}={shown(v)}" for k, v in self.kwargs.items())]
        space = "" if self.method in ("alias", "cast") else ".name"
        return f"{space}.{self.method}({', '.join(arguments)})"


class Transform(pl.Expr, Fittable):
    """A Polars expression that is also a pipeline step.

    It stays one through `.alias`, `.name.*`, `.cast` and `.over`. Any other method gives a plain
    expression.
    """

    call: Call
    rule: Rule
    columns: Columns
    keys: tuple[str | pl.Expr, ...]
    modifiers: tuple[Modifier, ...]
    depth: int

    def alias(self, name: str) -> Transform:
        return self._with(Modifier("alias", (name,), {}))

    def cast(self, dtype: Any, **options: Any) -> Transform:
        return self._with(Modifier("cast", (dtype,), options))

    @property
    def name(self) -> _Names:
        return _Names(self)

    def over(self, partition_by: Any = None, *more_exprs: Any, **options: Any) -> Transform:
        """Learn every statistic inside per group of the keys."""
        if partition_by is None or options:
            raise FeatureError(
                f"{self.call.name}: `.over` takes only the keys of groups, "
                f"got {options or partition_by}"
            )
        first = partition_by if isinstance(partition_by, Iterable) else [partition_by]
        given = [partition_by] if isinstance(partition_by, str) else list(first)
        keys = [
            key.meta.output_name() if isinstance(key, pl.Expr) and key.meta.is_column() else key
            for key in parts_of([*given, *more_exprs], "over")
        ]
        return made(self.call, (*self.keys, *keys), self.modifiers)

    def _with(self, modifier: Modifier) -> Transform:
        return made(self.call, self.keys, (*self.modifiers, modifier))

    def modified(self, expr: pl.Expr) -> pl.Expr:
        for modifier in self.modifiers:
            expr = modifier.on(expr)
        return expr

    @property
    def is_aliased(self) -> bool:
        return any(modifier.method == "alias" for modifier in self.modifiers)

    def renamed(self, name: str) -> str:
        """What an output that the formula calls `name` is called in the end."""
        return self.modified(exprs.column(name)).meta.output_name() if self.modifiers else name

    def __reduce__(self) -> tuple[Any, ...]:
        return made, (self.call, self.keys, self.modifiers)

    def __str__(self) -> str:
        over = f".over({', '.join(map(shown, self.keys))})" if self.keys else ""
        return f"{self.call}{over}{''.join(map(str, self.modifiers))}"

    __repr__ = __str__

    def _repr_html_(self) -> None:  # type: ignore[override]
        return None


class _Names(ExprNameNameSpace):
    def __init__(self, owner: Transform) -> None:
        super().__init__(owner)
        self._owner = owner

    if TYPE_CHECKING:

        def keep(self) -> Transform: ...
        def map(self, function: Callable[[str], str]) -> Transform: ...
        def prefix(self, prefix: str) -> Transform: ...
        def suffix(self, suffix: str) -> Transform: ...
        def strip_prefix(self, prefix: str) -> Transform: ...
        def strip_suffix(self, suffix: str) -> Transform: ...
        def to_lowercase(self) -> Transform: ...
        def to_uppercase(self) -> Transform: ...
        def replace(self, pattern: str, value: str, *, literal: bool = False) -> Transform: ...


def _remembered(method: str) -> Callable[..., Transform]:
    return lambda names, *args, **kwargs: names._owner._with(Modifier(method, args, kwargs))


for _method in vars(ExprNameNameSpace):
    if not _method.startswith("_") and not _method.endswith("_fields"):
        setattr(_Names, _method, _remembered(_method))


def rule_of(call: Call) -> Rule:
    with blaming(call.name):
        rule: Rule = call.run(RULES[call.name][1])
    return rule


def made(
    call: Call, keys: tuple[str | pl.Expr, ...] = (), modifiers: tuple[Modifier, ...] = ()
) -> Transform:
    self = Transform.__new__(Transform)
    self.call, self.keys, self.modifiers = call, keys, modifiers
    self.rule = rule_of(call)
    self.columns = next(iter(call.options.values()))
    with blaming(call.name):
        inner = [part.depth for part in parts_of(self.columns) if isinstance(part, Transform)]
        self.depth = 1 + max(inner, default=0)
        if self.depth > limits.TRANSFORM_NESTING:
            raise LimitError(
                f"transforms nest at most {limits.TRANSFORM_NESTING} deep; use pipeline steps"
            )
        _polars.adopt(self, inline(self))
    return self


def transform(define: Callable[P, Rule]) -> Callable[P, Transform]:
    """Turn a definition into a public function. Its first argument gives the columns."""
    signature = inspect.signature(define)

    @functools.wraps(define)
    def function(*args: P.args, **kwargs: P.kwargs) -> Transform:
        return made(Call.bound(function, signature, args, kwargs))

    function.__signature__ = signature.replace(return_annotation="Transform")  # type: ignore[attr-defined]
    RULES[define.__name__] = function, define
    return function


@transform
def cast(
    columns: Columns, dtype: Any, *, strict: bool = True, wrap_numerical: bool = False
) -> Rule:
    """What `.cast` on a transform does in a pipeline."""
    exact = pl.Series(dtype=dtype).dtype
    return Rule(
        lambda x, _: x.cast(exact, strict=strict, wrap_numerical=wrap_numerical),
        invert=unchanged,
        takes=as_is,
        gives=always(exact),
    )
