"""From names, selectors and expressions to particular columns."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import polars as pl
import polars.selectors as cs

from polars_fe import _polars, checks
from polars_fe.errors import FeatureError

Columns: TypeAlias = str | pl.Expr | Sequence[str | pl.Expr]
Schema: TypeAlias = Mapping[str, pl.DataType]

_BY_TYPE = {"ByDType", "Wildcard", "Empty"}


def parts_of(columns: Any, argument: str = "columns") -> list[str | pl.Expr]:
    parts = list(columns) if isinstance(columns, list | tuple) else [columns]
    valid = all(isinstance(part, str | pl.Expr) for part in parts)
    checks.require(valid, argument, "be names, a selector or an expression", columns)
    names = [part for part in parts if isinstance(part, str)]
    checks.require(len(set(names)) == len(names), argument, "name each column once", columns)
    return parts


def no_such_column(name: str, names: Collection[str]) -> FeatureError:
    close = difflib.get_close_matches(name, list(names), n=1)
    hint = f"; did you mean {close[0]!r}?" if close else f"; the columns are {list(names)[:20]}"
    return FeatureError(f"there is no column {name!r}{hint}")


def check_weight_name(weight: str, schema: Schema, targets: Collection[str | None]) -> None:
    checks.require(isinstance(weight, str), "weight", "be a column's name", type(weight).__name__)
    checks.require(weight not in targets, "weight", "not be the target", weight)
    if weight not in schema:
        raise no_such_column(weight, schema)


def weight_is_no_feature(weight: str) -> FeatureError:
    return FeatureError(
        f"the weight {weight!r} is never a feature, so nothing may read or change it; "
        "to use its values, copy them to another column beforehand"
    )


def is_selection(expr: pl.Expr) -> bool:
    return expr.meta.is_column_selection()


def select_names(columns: Columns, schema: Schema, hidden: Collection[str]) -> list[str]:
    """The columns meant. A `hidden` one counts only where it is named."""
    names: list[str] = []
    for part in parts_of(columns):
        if isinstance(part, str):
            if part not in schema:
                raise no_such_column(part, schema)
            names.append(part)
        elif not is_selection(part):
            raise FeatureError(f"`columns` must be names or a selector, got {part}")
        else:
            selector = _polars.read_selector(part)
            if absent := [name for name in part.meta.root_names() if name not in schema]:
                raise no_such_column(absent[0], schema)
            matches = _by_type(part, schema) if selector.ways <= _BY_TYPE else _expand(part, schema)
            skipped = set(hidden) - selector.named
            own = [name for name in matches if name not in skipped]
            if matches and not own and selector.ways == {"ByIndex"}:
                raise _hidden_position(part, matches[0])
            names += own
    return list(dict.fromkeys(names))


def _empty(schema: Schema) -> pl.LazyFrame:
    blanks = {dtype: pl.Series(dtype=dtype) for dtype in set(schema.values())}
    return _polars.frame_of([blanks[dtype].alias(name) for name, dtype in schema.items()]).lazy()


def _expand(expr: pl.Expr, schema: Schema) -> list[str]:
    return _polars.collect_small(_empty(schema).select(expr)).columns


def distinct_types(schema: Schema) -> dict[int, pl.DataType]:
    """By `id`, which is quick over thousands of columns, as most of their types are one object."""
    return {id(dtype): dtype for dtype in schema.values()}


def _by_type(selection: pl.Expr, schema: Schema) -> list[str]:
    """One column of each type tells what all of them would."""
    types = {str(number): dtype for number, dtype in distinct_types(schema).items()}
    matching = set(map(int, _expand(selection, types)))
    return [name for name, dtype in schema.items() if id(dtype) in matching]


def _hidden_position(selection: pl.Expr, name: str) -> FeatureError:
    return FeatureError(
        f"{selection} is {name!r}, which selectors skip, as they do the target, passthrough "
        "columns, keys and folds; name the column that you mean"
    )


def named_in(expr: pl.Expr) -> set[str]:
    """The columns that an expression asks for by name."""
    return {name for node in _selections(expr) for name in _polars.read_selector(node).named}


def _selections(expr: pl.Expr) -> Iterator[pl.Expr]:
    stack = [expr]
    while stack:
        node = stack.pop()
        inputs = node.meta.pop()
        stack += inputs
        if not inputs and is_selection(node):
            yield node


def resolve(
    expr: pl.Expr, schema: Schema, hidden: Collection[str]
) -> list[tuple[pl.Expr, pl.DataType]]:
    """One expression per output, free of selectors. They never match a `hidden` column."""
    selections = [(node, _polars.read_selector(node)) for node in _selections(expr)]
    mentioned = {name for _, selector in selections for name in selector.mentioned}
    ways = {way for _, selector in selections for way in selector.ways}
    for _, selector in selections:
        if selector.ways == {"Column"} and (name := min(selector.named)) not in schema:
            raise no_such_column(name, schema)
    if "ByIndex" in ways:
        # Positions count every column, as they do inline.
        mentioned.update(name for name in hidden if name in schema)
    if ways <= {"Column"}:
        visible = {name: schema[name] for name in mentioned}
    else:
        visible = {n: dtype for n, dtype in schema.items() if n in mentioned or n not in hidden}
    outputs = _captured(expr, visible)
    # A hidden column that the expression names has to be in the schema, where a selector sees it.
    if exposed := mentioned.intersection(hidden):
        kept = [True] * len(outputs)
        for node, selector in selections:
            matches, unwanted = _expand(node, visible), exposed - selector.named
            if caught := unwanted.intersection(matches):
                if selector.ways == {"ByIndex"} and len(caught) == len(matches):
                    raise _hidden_position(node, matches[0])
                if len(matches) != len(outputs):
                    raise FeatureError(
                        f"{node} would match {min(caught)!r}, which the expression also names; "
                        f"write `{node} - cs.by_name({min(caught)!r})`"
                    )
                kept = [k and name not in caught for k, name in zip(kept, matches, strict=True)]
        outputs = [output for output, keep in zip(outputs, kept, strict=True) if keep]
    return outputs


def _captured(expr: pl.Expr, schema: Schema) -> list[tuple[pl.Expr, pl.DataType]]:
    outputs: list[tuple[pl.Expr, pl.DataType]] = []

    def capture(inputs: list[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
        outputs.append(inputs[0])
        return inputs[0][0].alias(f"#{len(outputs)}")

    query = _empty(schema).select(_polars.at_plan_time([expr], capture))
    # The schema of the query, unlike the callback, has settled the types of bare literals.
    return [
        (outputs[int(name[1:]) - 1][0], dtype) for name, dtype in query.collect_schema().items()
    ]


def union_of(parts: Sequence[str | pl.Expr]) -> cs.Selector:
    union = cs.by_name([part for part in parts if isinstance(part, str)])
    for part in parts:
        if not isinstance(part, str):
            union |= part.meta.as_selector()
    return union


def as_expression(part: str | pl.Expr, skipped: Sequence[str | pl.Expr] = ()) -> pl.Expr:
    """A name or selector as an expression for inline use; a selector leaves out `skipped`."""
    if isinstance(part, str):
        return cs.by_name(part).as_expr()
    if not is_selection(part):
        return part
    if skipped:
        named = cs.by_name(_polars.read_selector(part).named, require_all=False)
        part = part.meta.as_selector() - (union_of(skipped) - named)
    return part.meta.as_expression()
