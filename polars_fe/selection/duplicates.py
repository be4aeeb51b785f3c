"""Finding columns that repeat another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from polars_fe import exprs
from polars_fe.core.resolve import Columns
from polars_fe.core.step import Candidates, Choice, selection
from polars_fe.graph import ColumnNode
from polars_fe.selection.score import check_types, each_column, is_plain
from polars_fe.stats.base import Learning, ask, together
from polars_fe.stats.tallies import Differences, Fingerprint


@selection
def drop_duplicated(*, columns: Columns | None = None) -> Choice:
    """Of columns that are equal in every row, keep the first by name.

    Numbers compare by value whatever their type, as do texts, and missing equals missing. One scan
    finds the suspects, and a second compares them exactly.

    >>> df = pl.DataFrame({"b": [1, 2, None], "a": [1.0, 2.0, np.nan], "c": [2, 1, None]})
    >>> fe.drop_duplicated().fit(df).columns
    ['a', 'c']
    """

    def choose(c: Candidates) -> Learning[pl.DataFrame]:
        check_types(c.columns, is_plain)
        columns = sorted(c.columns, key=lambda x: x.name)
        copies = yield from find_copies(columns)
        reasons = {copy: f"it equals {first!r}" for copy, first in copies.items()}
        rows = [
            (x.name, x.name not in reasons, reasons.get(x.name, "it repeats no earlier column"))
            for x in columns
        ]
        return pl.DataFrame(rows, ["feature", "kept", "reason"], orient="row")

    return Choice(choose, is_plain, supervised=False)


def find_copies(columns: Sequence[ColumnNode]) -> Learning[dict[str, str]]:
    """By the name of each copy, that of the first column that it equals."""
    prints = yield from each_column(columns, lambda x: ask(Fingerprint(), x))
    suspects = defaultdict(list)
    for x, fingerprint in zip(columns, prints, strict=True):
        suspects[_kind(x.dtype), int(fingerprint[0])].append(x)
    found = yield from together(map(_copies, suspects.values()))
    return dict(pair for copies in found for pair in copies)


def _kind(dtype: pl.DataType) -> str:
    return "number" if exprs.is_number(dtype) else "text" if exprs.is_text(dtype) else str(dtype)


def _copies(columns: list[ColumnNode]) -> Learning[list[tuple[str, str]]]:
    """The name of each copy, with that of the first column that it equals."""
    copies: list[tuple[str, str]] = []
    while len(columns) > 1:
        first, *others = columns
        counts = yield from together(ask(Differences(), first, x) for x in others)
        copies += [(x.name, first.name) for x, n in zip(others, counts, strict=True) if not n[0]]
        columns = [x for x, n in zip(others, counts, strict=True) if n[0]]
    return copies
