"""Numbers from text, as people and spreadsheets write them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.learned import Params
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Rule, as_number, as_text, unchanged
from polars_fe.core.transform import transform
from polars_fe.graph import ColumnNode
from polars_fe.graph.operations import Check
from polars_fe.transforms.marks import MISSING_TEXTS, NUMBER, is_among, read_number
from polars_fe.transforms.reading import ERRORS, Errors, must_be_read, only_plain, plainly_typed

THOUSANDS = (",", ".", " ", "'", "_")
ANY_NUMBER = rf"(?i)^{NUMBER}$"
_HINT = r"(?i)\d|inf"


class Notation(NamedTuple):
    """How a column spells its numbers."""

    decimal: str = "."
    thousands: str | None = None
    strip: str = ""

    def bare(self, text: pl.Expr, once: Callable[[pl.Expr], pl.Expr] = lambda x: x) -> pl.Expr:
        """Plainly typed text without its units, and with -5 for an accountant's (5) or 5-."""
        # It has no regular expression, which SQL and ONNX would lack.
        units = self.strip + " "
        text = once(text.str.strip_chars(units))
        starts, ends = text.str.starts_with, text.str.ends_with
        digits = (
            pl.when(starts("-") | starts("+"))
            .then(text.str.slice(1))
            .when(starts("(") & ends(")"))
            .then(text.str.strip_chars("()"))
            .when(ends("-"))
            .then(text.str.strip_chars_end("-"))
        )
        sign = pl.when(starts("+")).then(pl.lit("+")).otherwise(pl.lit("-"))
        return pl.concat_str(sign, digits.str.strip_chars(units)).fill_null(text)

    def read(self, bare: pl.Expr, once: Callable[[pl.Expr], pl.Expr] = lambda x: x) -> pl.Expr:
        """The number, or null. A thousands mark counts only where thousands are marked."""
        if self.thousands:
            mark, point = pl.escape_regex(self.thousands), pl.escape_regex(self.decimal)
            # Groups of two are Indian: 12,34,567.
            groups = rf"(\d{{0,2}}({mark}\d{{3}})*|\d?({mark}\d\d)+){mark}\d{{3}}"
            is_grouped = bare.str.contains(rf"^[-+]?[1-9]{groups}({point}\d*)?$")
            joined = bare.str.replace_all(self.thousands, "", literal=True)
            bare = once(pl.when(is_grouped).then(joined).otherwise(bare))
        return read_number(bare, self.decimal)


@transform
def to_number(
    columns: Columns,
    *,
    decimal: str = ".",
    thousands: str | None = None,
    strip: str = "",
    errors: Errors = "raise",
) -> Rule:
    """Read text as floats. The texts that `mark_missing` knows become null.

    Marks are never guessed, so "1,234" raises unless `thousands=","` or `decimal=","`. `strip`
    lists characters to ignore at either end, like "$%"; "12%" is then 12. Full-width digits and
    typeset minus signs are read, and "(5)" and "5-" are -5. Columns of numbers are only cast.

    Other text raises, or is null with `errors="null"`. With `errors="null_words"`, text like
    "unknown" is null, and a number that is spelled with other marks still raises.

    >>> df = pl.DataFrame({"price": ["1.200,5 €", "?", "-€20"]})
    >>> df.select(fe.to_number("price", decimal=",", thousands=".", strip="€"))
    shape: (3, 1)
    ┌────────┐
    │ price  │
    │ ---    │
    │ f64    │
    ╞════════╡
    │ 1200.5 │
    │ null   │
    │ -20.0  │
    └────────┘
    """
    checks.one_of("decimal", decimal, (".", ","))
    checks.one_of("thousands", thousands, (None, *THOUSANDS))
    must = 'differ from the decimal mark; "." goes with `decimal=","`'
    checks.require(thousands != decimal, "thousands", must, thousands)
    is_unit = isinstance(strip, str) and not set(strip) & {*"0123456789+-()", decimal}
    must = "be text with no digit, sign, bracket or decimal mark"
    checks.require(is_unit, "strip", must, strip)
    checks.one_of("errors", errors, ERRORS)
    notation = Notation(decimal, thousands, strip)

    def takes(x: ColumnNode) -> ColumnNode:
        return as_text(x) if exprs.is_text(x.dtype) else as_number(x)

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        if p.dtype.is_float():
            return exprs.nan_to_null(x)
        # Most text reads as it is. Only the rest is tidied and looked up.
        plain = p.compute_once(read_number(x, decimal))
        rest = p.compute_once(plainly_typed(pl.when(plain.is_null()).then(x)))
        unmarked = pl.when(~is_among(rest, MISSING_TEXTS)).then(rest)
        text = p.compute_once(notation.bare(unmarked, p.compute_once))
        number = p.compute_once(plain.fill_null(notation.read(text, p.compute_once)))
        if errors == "null":
            return exprs.nan_to_null(number)
        message = (
            f"to_number, column {p.name!r}: some text isn't a number with the decimal mark "
            f"{decimal!r}; set `decimal=` or `thousands=`, list units in `strip=`, or pass "
            "`errors='null'` to make such text missing"
        )
        bad = p.compute_once(number.is_null() & must_be_read(text, errors, ANY_NUMBER))
        best = p.check(exprs.nan_to_null(number), bad=bad, shown=x, message=message)
        if notation != Notation():
            return best

        def plainly() -> Check:
            message = f"to_number, column {p.name!r}: this export reads only numbers like -1.5e3"
            check = only_plain(partial(read_number, decimal="."), x, p, errors, _HINT, message)
            return replace(check, result=exprs.nan_to_null(check.result))

        return p.with_fallback(best, plainly)

    return Rule(apply, invert=unchanged, takes=takes, any_type=True)
