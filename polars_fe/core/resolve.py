"""From names, selectors and expressions to particular columns."""

from __future__ import annotations

import difflib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import polars as pl
import polars.selectors as cs

from polars_fe import _polars, checks
from polars_fe.errors import FeatureError

Columns: TypeAlias = str | pl.Expr | Sequence[str | pl.Expr]
Schema: TypeAlias = Mapping[str, pl.DataType]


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
            named = _named(_tree(part))
            if absent := [name for name in part.meta.root_names() if name not in schema]:
                raise no_such_column(absent[0], schema)
            names += [name for name in _expand(part, schema) if name in named or name not in hidden]
    return list(dict.fromkeys(names))


def _empty(schema: Schema) -> pl.LazyFrame:
    blanks = {dtype: pl.Series(dtype=dtype) for dtype in set(schema.values())}
    return _polars.frame_of([blanks[dtype].alias(name) for name, dtype in schema.items()]).lazy()


def _expand(expr: pl.Expr, schema: Schema) -> list[str]:
    return _polars.collect_small(_empty(schema).select(expr)).columns


def _tree(selection: pl.Expr) -> Any:
    return json.loads(selection.meta.serialize(format="json"))


def _named(tree: Any, *, subtracted: bool = False) -> set[str]:
    """The names that a selection asks for; with `subtracted`, also those that it leaves out."""
    if not isinstance(tree, dict):
        return set()
    ((kind, content),) = tree.items()
    if kind == "Column":
        return {content}
    if kind == "ByName":
        return set(content["names"])
    if kind == "Selector":
        return _named(content, subtracted=subtracted)
    if kind in ("Union", "Intersect", "ExclusiveOr", "Difference"):
        sides = content[:1] if kind == "Difference" and not subtracted else content
        return {name for side in sides for name in _named(side, subtracted=subtracted)}
    return set()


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
    selections = [(node, _tree(node)) for node in _selections(expr)]
    mentioned = {name for _, tree in selections for name in _named(tree, subtracted=True)}
    for _, tree in selections:
        if isinstance(tree.get("Column"), str) and tree["Column"] not in schema:
            raise no_such_column(tree["Column"], schema)
    if all("Column" in tree for _, tree in selections):
        visible = {name: schema[name] for name in mentioned}
    else:
        visible = {n: dtype for n, dtype in schema.items() if n in mentioned or n not in hidden}
    outputs = _captured(expr, visible)
    # A hidden column that the expression names has to be in the schema, where a selector sees it.
    if exposed := mentioned.intersection(hidden):
        kept = [True] * len(outputs)
        for node, tree in selections:
            matches, unwanted = _expand(node, visible), exposed - _named(tree)
            if caught := unwanted.intersection(matches):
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
        named = cs.by_name(_named(_tree(part)), require_all=False)
        part = part.meta.as_selector() - (union_of(skipped) - named)
    return part.meta.as_expression()
