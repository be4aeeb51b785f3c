"""The first steps of a suggestion: drop what is useless, and give each column its proper type."""

from __future__ import annotations

from functools import partial
from typing import Any

import polars as pl

from polars_fe.core.step import drop
from polars_fe.explore.column import Column
from polars_fe.explore.quantities import Clock, Dates, Numbers
from polars_fe.explore.text_kinds import words_of
from polars_fe.report.code import Written
from polars_fe.selection.score import is_plain
from polars_fe.suggestion.draft import (
    Draft,
    call,
    col,
    grouped,
    has_many_categories,
    listed,
    polars,
)
from polars_fe.transforms.cleaning import clean_text
from polars_fe.transforms.dates import to_datetime
from polars_fe.transforms.marks import mark_missing
from polars_fe.transforms.numbers import Notation, to_number

_PIECES = {"start": r"(\pL+|\d)", "end": r"[\s@/_-]([^\s@/_-]+)$"}
_STRAYS = {"null_words": "Stray words", "null": "Stray words and the few misfits"}


def drop_useless(draft: Draft) -> None:
    dropping = partial(call, drop)
    draft.add("The same in every row.", draft.take(lambda x: x.is_constant), dropping)
    for original, copies in grouped(
        draft.take(lambda x: x.copy_of is not None), lambda x: x.copy_of
    ).items():
        draft.add(f"Equal to {original!r} in every row.", copies, dropping)
    comment = "No step suits this type. To use it, make plain columns of it first."
    draft.add(comment, draft.take(lambda x: not _is_usable(x)), dropping)
    if leaks := [x for x in draft.columns if x.is_leak]:
        draft.say(
            f"Suspected leak: {listed(leaks)} can tell the target too well. Unless that is known "
            "when you predict, drop it and ask for a new suggestion."
        )


def _is_usable(x: Column) -> bool:
    if isinstance(x.dtype, pl.List | pl.Array):
        return x.dtype.inner in (pl.String, pl.Categorical, pl.Enum) and 0 < _items(x) <= 200
    return is_plain(x.dtype) and x.dtype != pl.Binary


def _items(x: Column) -> int:
    return x.values.explode(empty_as_null=False).drop_nulls().n_unique()


def read_types(draft: Draft) -> None:
    def holding(kind: type) -> list[Column]:
        return [x for x in draft.columns if isinstance(x.holds, kind)]

    def holds(x: Column) -> Any:
        return x.holds

    for (notations, errors, misfit), own in grouped(holding(Numbers), holds).items():
        comment = f"Numbers held as text. {_STRAYS[errors]} become missing."
        if len(notations) > 1:
            comment = 'Numbers held as text, like 1,234. Add thousands="," or decimal=",".'
            notations = [Notation(strip=notations[0].strip)]
        elif misfit:
            comment = f"Numbers in mixed spellings or units, as in {misfit!r}. The fit will say so."
        options = {k: v for k, v in notations[0]._asdict().items() if v != getattr(Notation(), k)}
        draft.add(comment, own, partial(call, to_number, **options, errors=errors))
    for (formats, errors, misfit), own in grouped(holding(Dates), holds).items():
        comment = f"Dates held as text. {_STRAYS[errors]} become missing."
        if misfit:
            comment = f"Dates in mixed formats, as in {misfit!r}. The fit will say so."
        elif len(formats) > 1:
            comment = f"Dates held as text. Add the format: {' or '.join(map(repr, formats))}."
        inputs = [col(x.name).cast(polars.String) if x.dtype.is_integer() else x.name for x in own]
        form = formats if len(formats) == 1 and not misfit else ()
        draft.say(
            comment, call(to_datetime, inputs[0] if len(own) == 1 else inputs, *form, errors=errors)
        )
    for x in holding(Clock):
        text = col(x.name).cast(polars.String).str.strip_chars()
        draft.say("Times of day held as text.", text.str.to_time(holds(x).format, strict=False))
    for x in draft.columns:
        if isinstance(x.dtype, pl.Duration):
            draft.say("A duration, as a number.", col(x.name).dt.total_microseconds())
            at = draft.columns.index(x)
            draft.columns[at] = Column(x.name, x.raw.dt.total_microseconds(), x.outcome)


def take_pieces(draft: Draft) -> None:
    """The first or last word of a code or a name, as a category of its own where it predicts."""
    varied = [x for x in draft.columns if x.outcome and has_many_categories(x)]
    for end, pattern in _PIECES.items():
        pieces = {x: _piece(x, pattern) for x in varied}
        telling = [
            x for x, piece in pieces.items() if piece.levels <= x.levels / 2 and piece.predicts
        ]
        comment = f"The {end} of the text predicts."
        suffix = draft.beside(comment, telling, f"_{end}", partial(_extraction, pattern))
        for x in telling:
            pieces[x].name = x.name + suffix
            draft.columns.append(pieces[x])


def _piece(x: Column, pattern: str) -> Column:
    assert x.words
    labels = pl.Series(x.words.labels, dtype=pl.String).str.extract(pattern)
    words = words_of(labels.to_list(), x.words.codes)
    return Column(x.name, x.raw, x.outcome, words)


def _extraction(pattern: str, names: str | list[str], suffix: str) -> Written:
    return col(names).str.extract(pattern).name.suffix(suffix)


def drop_identifiers(draft: Draft) -> None:
    comment = "An identifier: nearly every row has a value of its own."
    draft.add(
        comment, draft.take(lambda x: x.is_identifier and not x.predicts), partial(call, drop)
    )
    if kept := [x for x in draft.columns if x.is_identifier and not x.is_leak]:
        draft.say(
            f"Like an identifier, but kept since it predicts: {listed(kept)}. If it only shows how "
            "the rows were sorted, that is a leak."
        )


def unify_spellings(draft: Draft) -> None:
    words = [x for x in draft.columns if x.words]
    # An `Enum` in good order keeps the order of its categories.
    typed = [
        x
        for x in words
        if x.dtype != pl.Enum
        or has_many_categories(x)
        or (x.words and (x.words.has_spellings or x.words.marks))
    ]
    for keeps_case, own in grouped(typed, lambda x: bool(x.words and x.words.case_matters)).items():
        comment = "One spelling for each text, whatever its spaces"
        comment += "; capitals tell codes apart here." if keeps_case else " and capitals."
        draft.add(
            comment, own, partial(call, clean_text, **({"case": False} if keeps_case else {}))
        )

    def marks(x: Column) -> tuple[str, ...]:
        assert x.words
        # `one_hot` gives this name to the gaps.
        return (*x.words.marks, *(label for label in x.words.labels if label == "missing"))

    for texts, own in grouped(words, marks).items():
        if texts:
            draft.add("These stand for missing.", own, partial(call, mark_missing, values=[*texts]))
