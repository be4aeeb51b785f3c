"""One column of a raw table, and what its sample shows. Nothing is worked out until it is asked."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe import exprs
from polars_fe.explore import signs
from polars_fe.explore.quantities import Clock, Dates, Numbers
from polars_fe.explore.text_kinds import Quantities, Words
from polars_fe.numerics import Array
from polars_fe.numerics.association import Table, chance_information, information
from polars_fe.selection.score import any_type, is_plain
from polars_fe.stats.base import finite, with_nans
from polars_fe.stats.contingency import is_ordered
from polars_fe.stats.skew import Shape

_BINS = 10
# The share of the target's information from which one column is too good to be true.
_LEAKING = 0.8


class Counted(NamedTuple):
    """From all the rows, less those that are blank."""

    missing: int
    present: int
    distinct: int | None
    shape: Shape | None


class Outcome:
    """The sample's target where it `is_known`: numbers, or the numbers of so many `classes`."""

    def __init__(self, values: Array, classes: int | None) -> None:
        self.is_known, self.classes = np.isfinite(values), classes
        self.values = values[self.is_known]
        self.labels = self.values.astype(np.intp) if classes else _binned(self.values)
        shares = np.unique(self.labels, return_counts=True)[1] / max(len(self.labels), 1)
        self.entropy = float(-(shares * np.log(shares)).sum())


def _binned(values: Array) -> Array:
    """The levels that `mutual_info` gives to numbers. The last is for NaN."""
    ordered = np.sort(finite(values))
    edges = ordered[1:][ordered[1:] != ordered[:-1]]
    if len(edges) >= _BINS:
        at = np.arange(1, _BINS) / _BINS * (len(ordered) - 1)
        inner = np.interp(at, np.arange(len(ordered)), ordered)
        edges = inner[inner > ordered[0]] if inner[-1] > ordered[0] else edges[:1]
    return np.where(np.isnan(values), _BINS, edges.searchsorted(values, "right"))


@dataclass(eq=False)
class Column:
    name: str
    # The sample, as the table has it.
    raw: pl.Series
    outcome: Outcome | None = None
    text: Quantities | Words | None = None
    # None if the sample is the whole table.
    counted: Counted | None = None
    copy_of: str | None = None

    @cached_property
    def dtype(self) -> pl.DataType:
        return self.raw.dtype

    @property
    def words(self) -> Words | None:
        return self.text if isinstance(self.text, Words) else None

    @property
    def holds(self) -> Numbers | Dates | Clock | None:
        return self.text.holds if isinstance(self.text, Quantities) else None

    @cached_property
    def values(self) -> pl.Series:
        """The sample, with numbers and dates read from text."""
        return self.text.values if isinstance(self.text, Quantities) else self.raw

    @cached_property
    def numbers(self) -> Array | None:
        """The values as floats with NaN for missing, if they have an order."""
        dtype = self.values.dtype
        if not (is_ordered(dtype) or exprs.is_number(dtype)):
            return None
        values = self.values.to_physical() if dtype.is_temporal() else self.values
        return with_nans(values.cast(pl.Float64))

    @cached_property
    def ordered(self) -> Array:
        """The finite numbers, sorted."""
        return np.empty(0) if self.numbers is None else np.sort(finite(self.numbers))

    @cached_property
    def is_present(self) -> Array:
        if self.words:
            return self.words.codes >= 0
        if self.numbers is not None:
            return np.isfinite(self.numbers)
        return self.values.is_not_null().to_numpy()

    @cached_property
    def levels(self) -> int:
        """The distinct values in the sample."""
        if self.words:
            return len(self.words.labels)
        # Floats can't tell long identifiers apart.
        if self.numbers is None or (self.dtype.is_integer() and (self.ordered > 2**53).any()):
            return self.distinct_in_sample if any_type(self.dtype) else len(self.raw)
        return int(np.count_nonzero(self.ordered[1:] != self.ordered[:-1])) + bool(
            len(self.ordered)
        )

    @cached_property
    def _known(self) -> pl.Series:
        return (self.raw.drop_nans() if self.dtype.is_float() else self.raw).drop_nulls()

    @property
    def distinct_in_sample(self) -> int:
        return self._known.n_unique()

    @property
    def counts(self) -> Counted:
        if self.counted:
            return self.counted
        present = len(self._known)
        distinct = self.distinct_in_sample if any_type(self.dtype) else None
        return Counted(len(self.raw) - present, present, distinct, None)

    @cached_property
    def has_gaps(self) -> bool:
        return not self.is_present.all() or bool(self.counted and self.counted.missing)

    @property
    def has_infinities(self) -> bool:
        if self.counted and self.counted.shape:
            return self.counted.shape.n < self.counted.present
        return self.numbers is not None and bool(np.isinf(self.numbers).any())

    @cached_property
    def skew(self) -> float | None:
        if not self.values.dtype.is_numeric():
            return None
        return ((self.counted and self.counted.shape) or Shape.of(self.ordered)).skew

    @property
    def is_skewed(self) -> bool:
        return self.levels > 20 and abs(self.skew or 0) > 2

    @cached_property
    def sentinels(self) -> list[float]:
        return signs.sentinels(self.ordered) if self.values.dtype.is_numeric() else []

    @cached_property
    def is_constant(self) -> bool:
        """One value beside gaps is a flag, and no constant."""
        levels = self.counted.distinct if self.counted else self.levels
        return levels is not None and levels + self.has_gaps <= 1

    @property
    def is_free_text(self) -> bool:
        is_varied = self.levels > max(self.is_present.sum(), signs.LEAST_ROWS) / 2
        return bool(self.words and self.words.per_row >= 3 and is_varied)

    @property
    def is_nearly_unique(self) -> bool:
        if self.counted and (self.counted.distinct or 0) < 0.9 * self.counted.present:
            return False
        return bool(self.levels >= (0.95 if self.words else 0.99) * self.is_present.sum())

    @cached_property
    def is_identifier(self) -> bool:
        if self.is_present.sum() < signs.LEAST_ROWS or not self.is_nearly_unique:
            return False
        if not self.values.dtype.is_numeric():
            return bool(self.words) and not self.is_free_text
        is_whole = (self.ordered == np.floor(self.ordered)).all()
        return bool(is_whole and signs.counts_rows(self.name, self.ordered))

    @cached_property
    def _table(self) -> Table | None:
        if not (self.outcome and is_plain(self.dtype)):
            return None
        is_known, labels = self.outcome.is_known, self.outcome.labels
        if self.words:
            levels = self.words.codes[is_known] + 1
        elif self.numbers is not None:
            levels = _binned(self.numbers[is_known])
        else:
            levels = self.values.cast(pl.Binary).rank("dense").fill_null(0).to_numpy()[is_known]
        width = int(labels.max()) + 1
        cells, n = np.unique(levels.astype(np.intp) * width + labels, return_counts=True)
        return Table.of_cells(*np.divmod(cells, width), n)

    @cached_property
    def _information(self) -> float:
        return information(self._table) if self._table else 0.0

    @cached_property
    def _chance(self) -> float:
        return chance_information(self._table) if self._table else 0.0

    @property
    def score(self) -> float | None:
        """The mutual information with the target, beyond chance."""
        return round(self._information - self._chance, 12) + 0.0 if self._table else None

    @property
    def predicts(self) -> bool:
        if not (y := self.outcome) or self.score is None:
            return False
        if signs.is_beyond_chance(self.score, self._chance, len(y.values)):
            return True
        return self.numbers is not None and signs.has_trend(self.numbers[y.is_known], y.values)

    @cached_property
    def is_leak(self) -> bool:
        if not (y := self.outcome):
            return False
        if y.classes and signs.is_filled_by_outcome(self.is_present[y.is_known], y.labels):
            return True
        if self._information < 0.2 * y.entropy or not self.predicts:
            return False
        if self._information - self._chance > _LEAKING * (y.entropy - self._chance):
            return True
        if self.numbers is None or (y.classes or 2) > 2:
            return False
        x = self.numbers[y.is_known]
        return signs.follows_target(x, y.values, has_two_classes=y.classes == 2)

    @property
    def bends(self) -> bool:
        if not (y := self.outcome) or self.numbers is None or self.levels < 3:
            return False
        x = np.where(np.isin(self.numbers, self.sentinels), np.nan, self.numbers)[y.is_known]
        return signs.bends(x, self.ordered, y.values, y.classes)

    @property
    def has_telling_tail(self) -> bool:
        if not (y := self.outcome) or y.classes or self.numbers is None:
            return False
        return signs.tail_carries_target(self.numbers[y.is_known], y.values)
