"""Values that are codes, like -999, so that each gets a bin of its own after the others."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_fe import checks
from polars_fe.core.learned import Params


def check_special(special: Sequence[float | str]) -> None:
    checks.listed("special", special)
    plain = all(isinstance(value, str) or checks.is_number(value) for value in special)
    must = "hold finite numbers or text; missing values stay apart anyway"
    checks.require(plain, "special", must, special)
    differ = len(set(special_texts(special))) == len(special)
    checks.require(differ, "special", "hold values that all differ", special)


def special_numbers(special: Sequence[float | str]) -> list[float]:
    must = "hold only numbers for a numeric column; bin text in a step of its own"
    checks.require(all(map(checks.is_number, special)), "special", must, special)
    return [float(value) + 0.0 for value in special]


def special_texts(special: Sequence[float | str]) -> list[str]:
    """In a text column, a number stands for its digits."""
    return [value if isinstance(value, str) else digits(value) for value in special]


def digits(number: float) -> str:
    return repr(number + 0).removesuffix(".0")


def special_place(x: pl.Expr, special: Sequence[float | str], p: Params) -> pl.Expr:
    """Where each number stands among the special ones, or null."""
    return p.look_up(x, pl.Float64(), pl.Series(special_numbers(special), dtype=pl.Float64))
