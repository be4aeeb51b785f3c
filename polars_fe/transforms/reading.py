"""What the readers of numbers and of dates share."""

from __future__ import annotations

from typing import Literal, TypeAlias

import polars as pl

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


def must_be_read(text: pl.Expr, errors: Errors, lookalike: str) -> pl.Expr:
    """Whether it is an error if the text can't be read. `lookalike` matches other spellings."""
    return text.str.contains(lookalike) if errors != "raise" else ~is_among(text, MISSING_TEXTS)
