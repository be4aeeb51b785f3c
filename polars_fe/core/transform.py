"""The expression that remembers how it was made."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ParamSpec

import polars as pl
from polars.expr.name import ExprNameNameSpace

from polars_fe import limits
from polars_fe.core.call import Call
from polars_fe.core.inline import inline
from polars_fe.core.learned import Params
from polars_fe.core.nest import Modifier, Nest
from polars_fe.core.registry import register
from polars_fe.core.resolve import Columns, parts_of
from polars_fe.core.rule import Rule, always, as_is, unchanged
from polars_fe.core.step import Fittable
from polars_fe.errors import FeatureError, LimitError, blaming

P = ParamSpec("P")


class Transform(Nest, Fittable):
    """A Polars expression that is also a pipeline step.

    It stays one through `.alias`, `.name.*`, `.cast` and `.over`. Any other method gives a plain
    expression.
    """

    def _build(self) -> pl.Expr:
        return inline(self)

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
            key.meta.output_name() if _is_column(key) else key  # type: ignore[union-attr]
            for key in parts_of([*given, *more_exprs], "over")
        ]
        return made(self.call, (*self.keys, *keys), self.modifiers)

    def _with(self, modifier: Modifier) -> Transform:
        return made(self.call, self.keys, (*self.modifiers, modifier))

    def __reduce__(self) -> tuple[Any, ...]:
        return made, (self.call, self.keys, self.modifiers)

    def _repr_html_(self) -> None:  # type: ignore[override]
        return None


class _Names(ExprNameNameSpace):
    def __init__(self, owner: Transform) -> None:
        # Polars' own would build the inline form, which fails if only `fit` names the target.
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


def _plain(method: str) -> Callable[..., Any]:
    return lambda names, *args, **kwargs: getattr(ExprNameNameSpace(names._owner), method)(
        *args, **kwargs
    )


for _method in vars(ExprNameNameSpace):
    if not _method.startswith("_"):
        setattr(_Names, _method, (_plain if _method.endswith("_fields") else _remembered)(_method))


def _is_column(key: str | pl.Expr) -> bool:
    return not isinstance(key, str | Nest) and key.meta.is_column()


def rule_of(call: Call) -> Rule:
    with blaming(call.name):
        rule: Rule = call.run(call.function.__wrapped__)  # type: ignore[attr-defined]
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
    return self


def transform(define: Callable[P, Rule]) -> Callable[P, Transform]:
    """Turn a definition into a public function. Its first argument gives the columns."""
    signature = inspect.signature(define)

    @functools.wraps(define)
    def function(*args: P.args, **kwargs: P.kwargs) -> Transform:
        return made(Call.bound(function, signature, args, kwargs))

    function.__signature__ = signature.replace(return_annotation="Transform")  # type: ignore[attr-defined]
    register(function)
    return function


@transform
def cast(
    columns: Columns, dtype: Any, *, strict: bool = True, wrap_numerical: bool = False
) -> Rule:
    """What `.cast` on a transform does in a pipeline."""
    exact = pl.Series(dtype=dtype).dtype

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        is_plain = not any(t.is_nested() or t in (pl.Duration, pl.Binary) for t in (exact, p.dtype))
        if not strict or wrap_numerical or not is_plain:
            return x.cast(exact, strict=strict, wrap_numerical=wrap_numerical)
        # Polars' own error would name the column by its key.
        result = p.compute_once(x.cast(exact, strict=False))
        message = f"cast, column {p.name!r}: {exact} can't hold one of its {p.dtype} values"
        return p.check(result, bad=result.is_null() & x.is_not_null(), shown=x, message=message)

    return Rule(
        apply,
        invert=unchanged,
        takes=as_is,
        gives=always(exact),
    )


@transform
def renamed(columns: Columns) -> Rule:
    """The same values, to which a `Rename` step gives another name."""
    return Rule(unchanged, None, unchanged, as_is, lambda dtypes: dtypes[0], any_type=True)
