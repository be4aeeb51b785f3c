"""Values that a scan holds on to: all of them while they fit, and else a sample."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from polars_fe.numerics import Array

_AMPLE_SAMPLE = 1 << 19


class Held(NamedTuple):
    """One in `stride` of the `seen` values, so as to fit in `room`."""

    parts: list[Array]
    seen: int
    stride: int
    room: int
    # What can't be kept whole is only a sample, and a smaller one does as well.
    sample_room: int

    @classmethod
    def of(cls, values: Array, room: int, ranks_sought: int) -> Held:
        # Progress needs a few sampled values per rank, however small the budget.
        least = max(8 * ranks_sought, 1)
        sample_room = max(min(room, _AMPLE_SAMPLE), least)
        return cls([values], len(values), 1, max(room, least), sample_room)._within_room()

    def merged(self, other: Held) -> Held:
        stride = max(self.stride, other.stride)
        parts = self._thinned(stride).parts + other._thinned(stride).parts
        return self._replace(parts=parts, seen=self.seen + other.seen, stride=stride)._within_room()

    def _within_room(self) -> Held:
        size = sum(map(len, self.parts))
        if size <= (self.room if self.stride == 1 else self.sample_room):
            return self
        return self._thinned(self.stride << (-(-size // self.sample_room) - 1).bit_length())

    def _thinned(self, stride: int) -> Held:
        if stride == self.stride:
            return self
        random = np.random.default_rng([self.seen, stride])
        step, parts = stride // self.stride, []
        for part in self.parts:
            # One at random from each run of `step`, so that periodic data can't fool the sample.
            places = np.arange(0, len(part), step)
            places += random.integers(step, size=len(places))
            parts.append(part[places[places < len(part)]])
        return self._replace(parts=parts, stride=stride)
