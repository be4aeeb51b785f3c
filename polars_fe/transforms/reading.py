"""What the readers of numbers and of dates share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, TypeAlias

import polars as pl

from polars_fe.core.learned import Params
from polars_fe.graph.operations import Check
from polars_fe.transforms.marks import MISSING_TEXTS, is_among

Errors: TypeAlias = Literal["raise", "null", "null_words"]
ERRORS = ("raise", "null", "null_words")

# NFKC would also do this, but it turns 10² into 102.
_PLAIN_CHARACTERS = {
    **{chr(ord(plain) + 0xFEE0): plain for plain in "0123456789+-.,/:%$()"},
    **dict.fromkeys("\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}", " "),
    **dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}", "-"),
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "\N{ZERO WIDTH SPACE}": " ",
}


def plainly_typed(text: pl.Expr) -> pl.Expr:
    """Trimmed, with ASCII for full-width digits and for typeset signs and spaces."""
    typeset, plain = list(_PLAIN_CHARACTERS), list(_PLAIN_CHARACTERS.values())
    return text.str.replace_many(typeset, plain).str.strip_chars()


def only_plain(
    read: Callable[[pl.Expr], pl.Expr],
    x: pl.Expr,
    p: Params,
    errors: Errors,
    hint: str,
    message: str,
) -> Check:
    """For a target that can `read` only plain spellings: it refuses text that might be another.

    Every spelling of a value matches the `hint`.
    """
    text = p.with_fallback(plainly_typed(x), lambda: x.str.strip_chars(" "))
    value = p.compute_once(read(text))
    is_open = ~is_among(text, MISSING_TEXTS) if errors == "raise" else text.str.contains(hint)
    return Check(value, value.is_null() & is_open, x, message)


def must_be_read(text: pl.Expr, errors: Errors, lookalike: str) -> pl.Expr:
    """Whether it is an error if the text can't be read. `lookalike` matches other spellings."""
    return text.str.contains(lookalike) if errors != "raise" else ~is_among(text, MISSING_TEXTS)
