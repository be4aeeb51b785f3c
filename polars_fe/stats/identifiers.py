"""Counting by class, in bounded memory, a column with more categories than memory holds.

A cell is a 64-bit key: the hash of the category, with the class in its last bits. Each scan counts
the keys from where the one before stopped, as far as its room allows. No score needs to know which
category is which, so those with the same counts are then kept once, with their number.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polars_fe import limits
from polars_fe.graph import ColumnNode
from polars_fe.numerics import Array
from polars_fe.stats.base import (
    Batch,
    Learning,
    Statistic,
    Weights,
    ask,
    numbers_or,
    scrambled,
    without_codes,
)
from polars_fe.stats.counts import too_many_values

_LAST_KEY = 2**64 - 1
# A key, its count and the work of sorting them take as much memory as this many numbers.
_COST_OF_A_KEY = 6


class Keys(NamedTuple):
    """Sorted runs of keys with their counts, complete up to the key `last`."""

    runs: list[tuple[Array, Array]]
    last: int
    room: int


@dataclass(frozen=True)
class KeyCounts(Statistic[Keys]):
    first: int
    class_bits: int
    label = "counts of hashed categories"
    holds_values = True
    weights = Weights.HONOURED

    def summarize(self, batch: Batch) -> Keys:
        (x,), y = batch.values, batch.target
        assert y is not None
        hashes = without_codes(x).hash().to_numpy()
        keys = scrambled(hashes) << np.uint64(self.class_bits) | numbers_or(y, 0)
        counted = (keys >= self.first) & y.is_not_null().to_numpy()
        keys, weights = keys[counted], batch.weights
        # Room for every class of two categories makes sure of progress.
        room = max((batch.room or 0) // _COST_OF_A_KEY, 4 << self.class_bits)
        run = (
            np.unique(keys, return_counts=True)
            if weights is None
            else _added_up([(keys, weights[counted])])
        )
        return Keys([run], _LAST_KEY, room if batch.room else len(keys))

    def merge(self, left: Keys, right: Keys) -> Keys:
        last = min(left.last, right.last)
        runs = (left.runs if left.last == last else _up_to(left.runs, last)) + _up_to(
            right.runs, last
        )
        if sum(len(keys) for keys, _ in runs) <= left.room:
            return Keys(runs, last, left.room)
        keys, counts = _added_up(runs)
        if len(keys) > (most := left.room * 3 // 4):
            # Stop between two categories, so that each is counted whole.
            last = (int(keys[most]) >> self.class_bits << self.class_bits) - 1
        return Keys(_up_to([(keys, counts)], last), last, left.room)


def _up_to(runs: list[tuple[Array, Array]], last: int) -> list[tuple[Array, Array]]:
    stops = [keys.searchsorted(np.uint64(last), "right") for keys, _ in runs]
    return [(keys[:i].copy(), n[:i].copy()) for (keys, n), i in zip(runs, stops, strict=True)]


def _starts(ordered: Array) -> Array:
    """Where each run of equal values starts."""
    changes = np.ones(len(ordered), bool)
    changes[1:] = ordered[1:] != ordered[:-1]
    return np.flatnonzero(changes)


def _added_up(runs: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    keys, counts = map(np.concatenate, zip(*runs, strict=True))
    order = np.argsort(keys, kind="stable")
    keys, counts = keys[order], counts[order]
    del order
    starts = _starts(keys)
    return keys[starts], np.add.reduceat(counts, starts)


def _profiles(keys: Array, counts: Array, class_bits: int) -> tuple[Array, Array, Array, Array]:
    starts = _starts(keys >> np.uint64(class_bits))
    labels = keys & np.uint64((1 << class_bits) - 1)
    marks = np.add.reduceat(scrambled(scrambled(counts.view(np.uint64)) + labels), starts)
    _, firsts, times = np.unique(marks, return_index=True, return_counts=True)
    widths = np.diff(starts, append=len(keys))[firsts]
    cells = np.repeat(starts[firsts] - (np.cumsum(widths) - widths), widths)
    cells += np.arange(len(cells))
    return widths, labels[cells].astype(np.intp), counts[cells], times


def count_profiles(
    x: ColumnNode, y: ColumnNode, classes: int
) -> Learning[tuple[Array, Array, Array, Array]]:
    """Each cell's level, class and count; and how many categories each level stands for."""
    class_bits, first, parts = (classes - 1).bit_length(), 0, []
    while first <= _LAST_KEY:
        runs, last, _ = yield from ask(KeyCounts(first, class_bits), x, target=y)
        parts.append(_profiles(*_added_up(runs), class_bits))
        # Categories with fractional weights seldom have the same counts.
        if sum(len(cells) for _, cells, _, _ in parts) > max(
            limits.DISTINCT_VALUES, limits.HELD_VALUES
        ):
            raise too_many_values()
        first = last + 1
    widths, labels, counts, times = map(np.concatenate, zip(*parts, strict=True))
    return np.repeat(np.arange(len(widths)), widths), labels, counts.astype(float), times
