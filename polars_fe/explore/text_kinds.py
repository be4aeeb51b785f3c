"""What columns of text hold: numbers, dates, categories in several spellings, or prose."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from polars_fe import _polars
from polars_fe.explore.quantities import Clock, Dates, Numbers, find_quantities
from polars_fe.numerics import Array
from polars_fe.transforms.cleaning import cleaned
from polars_fe.transforms.marks import MISSING_TEXTS, SURE_TEXTS, is_among
from polars_fe.transforms.reading import plainly_typed


@dataclass
class Quantities:
    holds: Numbers | Dates | Clock
    values: pl.Series
    has_marks: bool


@dataclass
class Words:
    # The distinct texts, once cleaned, and each row's place among them, or -1 if it is missing.
    labels: list[str]
    codes: Array
    # The texts in it that stand for "missing".
    marks: list[str] = field(default_factory=list)
    has_spellings: bool = False
    # Whether its capitals tell codes apart, as in "a" and "A".
    case_matters: bool = False
    per_row: float = 0.0

    @property
    def has_marks(self) -> bool:
        return bool(self.marks)


def read_texts(columns: Sequence[pl.Series], *, has_floats: bool) -> list[Quantities | Words]:
    """The columns are of one length. `has_floats` tells of a decimal point in their table."""
    if not columns:
        return []
    stacked = pl.concat([series.cast(pl.String).alias("raw") for series in columns]).fill_null("")
    distinct = stacked.unique().sort()
    places = stacked.cast(pl.Enum(distinct)).to_physical().to_numpy().reshape(len(columns), -1)
    facts = _facts(distinct)
    texts = [_read(series, own, facts) for series, own in zip(columns, places, strict=True)]
    _settle_commas([text for text in texts if isinstance(text, Quantities)], has_floats)
    return texts


def _facts(texts: pl.Series) -> dict[str, Array]:
    """One query serves all columns."""
    raw, tidy, plain = pl.col("raw"), pl.col("tidy"), pl.col("plain")
    query = texts.to_frame().lazy().select(tidy=cleaned(raw, case=False), plain=plainly_typed(raw))
    query = query.with_columns(
        folded=tidy.str.to_uppercase().str.to_lowercase(),
        words=tidy.str.count_matches(" ") + 1,
        is_mark=is_among(tidy, SURE_TEXTS),
        has_value=~is_among(plain, MISSING_TEXTS) & ~plain.str.starts_with("0000-00-00"),
        has_digit=plain.str.contains("[0-9]"),
    )
    return {series.name: series.to_numpy() for series in _polars.collect_small(query)}


def _read(series: pl.Series, places: Array, facts: dict[str, Array]) -> Quantities | Words:
    """`places` has each row's place in the `facts`, where a null is the empty text."""
    present, rows, n = np.unique(places, return_inverse=True, return_counts=True)
    own = {name: values[present] for name, values in facts.items()}
    if series.has_nulls():
        n[0] -= series.null_count()
    has_value, has_digit = own["has_value"], own["has_digit"] & own["has_value"]
    if n[has_digit].sum() >= max(n[has_value].sum() / 2, 1):
        text = pl.Series(own["plain"].tolist(), dtype=pl.String)
        if found := find_quantities(text, n, has_value, has_digit):
            return Quantities(found[0], found[1].gather(rows), bool(n[~has_value].any()))
    is_real = ~own["is_mark"]
    tidy, folded = own["tidy"][is_real].tolist(), own["folded"][is_real].tolist()
    spellings: dict[str, str] = {}
    differing = [f for t, f in zip(tidy, folded, strict=True) if spellings.setdefault(f, t) != t]
    case_matters = bool(differing) and all(len(text) == 1 for text in differing)
    codes = np.where(is_real, np.cumsum(is_real) - 1, -1)[rows]
    words = words_of(tidy if case_matters else folded, codes)
    return replace(
        words,
        marks=sorted(set(own["folded"][~is_real & (n > 0)])),
        has_spellings=len(words.labels) < len(tidy),
        case_matters=case_matters,
        per_row=(own["words"] * n)[is_real].sum() / max(n[is_real].sum(), 1),
    )


def _settle_commas(texts: list[Quantities], has_floats: bool) -> None:
    """Where 1,234 could be either, the table's other columns tell its decimal mark."""
    held = [text.holds for text in texts if isinstance(text.holds, Numbers)]
    sure = [numbers.notations[0] for numbers in held if len(numbers.notations) == 1]
    has_commas = any(notation.decimal == "," for notation in sure)
    has_points = has_floats or any(notation.thousands == "," for notation in sure)
    for text in texts:
        if isinstance(numbers := text.holds, Numbers) and len(numbers.notations) > 1:
            # A point is a decimal mark unless something says otherwise.
            is_point = not numbers.notations[0].thousands
            if has_commas != has_points or is_point:
                decimal = "," if has_commas and not has_points else "."
                fitting = tuple(each for each in numbers.notations if each.decimal == decimal)
                text.holds = numbers._replace(notations=fitting or numbers.notations)


def words_of(texts: Sequence[str | None], codes: Array) -> Words:
    """Rows whose `codes` point into these texts, which may repeat, or are -1 for missing."""
    numbers: dict[str, int] = {}
    own = [-1 if text is None else numbers.setdefault(text, len(numbers)) for text in texts]
    return Words(list(numbers), np.array([*own, -1])[codes])
