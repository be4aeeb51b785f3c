"""Statistics of windows, for many groups in one call of Polars' rolling functions.

Those take one rising column of integers, and one width. So the entries get places on an axis where
groups lie too far apart to see each other, and every window is `[place - width, place)`.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

import polars as pl

from polars_fe import _polars
from polars_fe.graph.recall import Length
from polars_fe.history.scope import Scope
from polars_fe.history.spans import moved

STATISTICS = ("count", "sum", "mean", "std", "min", "max", "median")
# Values, and the name of a statistic.
Asked: TypeAlias = tuple[pl.Expr, str]

# Up to this many ticks, ticks serve as places, and an axis has room for 500,000 such windows.
_MOST_PLAIN_TICKS = 2**44
# The width of a window on the other axes, which is over twice the entries of a partition.
_WIDTH = 2**32
# A running sum keeps a trace of several values this large, long after they have left the window.
_SPIKE = 1e15


class Entries(NamedTuple):
    """Fields of a scope, in order of group and time. `timeline.py` explains them."""

    scope: Scope
    at: pl.Expr
    opens_group: pl.Expr
    early: pl.Expr | None


class Axes:
    """Chooses an axis for each of the `lengths`."""

    def __init__(
        self, entries: Entries, clock: pl.DataType, lengths: Sequence[Length | None]
    ) -> None:
        self._entries, self._clock = entries, clock
        whole = [] if clock.is_float() else [each for each in lengths if isinstance(each, int)]
        self._plain = [ticks for ticks in whole if ticks <= _MOST_PLAIN_TICKS]
        self._roller = _Roller(entries.scope)

    def unbounded(self, tie_start: pl.Expr, asked: Sequence[Asked]) -> list[pl.Expr]:
        scope, _, opens_group, _ = self._entries
        group = opens_group.cast(pl.Int64).cum_sum()
        axis = scope.let(group * (2 * _WIDTH) + tie_start.cast(pl.Int64))
        return self._roller.rolled(asked, axis, _WIDTH)

    def within(self, length: Length, asked: Sequence[Asked]) -> list[pl.Expr]:
        if isinstance(length, str):
            return self._by_calendar(length, asked)
        if length in self._plain:
            return self._roller.rolled(asked, self._ticks, int(length))
        return self._roller.rolled(asked, _ranked(self._entries, pl.lit(length)), _WIDTH)

    @cached_property
    def _ticks(self) -> pl.Expr:
        scope, at, opens_group, early = self._entries
        axis = end_to_end(at, opens_group, max(self._plain) + 1)
        return scope.let(axis if early is None else axis - early)

    def _by_calendar(self, span: str, asked: Sequence[Asked]) -> list[pl.Expr]:
        """Such windows have a few lengths. Each gets a copy of the entries, as further groups.

        Polars' own calendar windows never start before an earlier row's does, which is wrong at
        the end of a long month, and on the day after clocks change.
        """
        scope, at, opens_group, early = self._entries
        length = scope.let((at - moved(at, f"-{span}", self._clock)).clip(1))
        lengths, size = length.unique().sort(), at.len().cast(pl.Int64)
        places = pl.int_range(size * lengths.len().cast(pl.Int64))
        copied = {
            "#copied_at": at,
            "#copied_opens": opens_group,
            **({} if early is None else {"#copied_early": early}),
            **{f"#copied{number}": x for number, (x, _) in enumerate(asked)},
        }
        copies = Scope(
            {name: x.gather(places % size) for name, x in copied.items()}
            | {"#length": lengths.gather(places // size)}
        )
        early = None if early is None else pl.field("#copied_early")
        entries = Entries(copies, pl.field("#copied_at"), pl.field("#copied_opens"), early)
        axis = _ranked(entries, pl.field("#length"))
        own = [(pl.field(f"#copied{number}"), name) for number, (_, name) in enumerate(asked)]
        made = [x.alias(str(n)) for n, x in enumerate(_Roller(copies).rolled(own, axis, _WIDTH))]
        copy = length.rank("dense") - 1
        found = scope.let(
            copies.result(pl.struct(made)).gather(copy * at.len() + _polars.places(at))
        )
        return [found.struct.field(str(n)) for n in range(len(made))]


def end_to_end(at: pl.Expr, opens_group: pl.Expr, longest: int) -> pl.Expr:
    """Whole times with each step cut to the `longest` that matters, which also parts the groups."""
    steps = pl.when(opens_group).then(longest).otherwise(at.diff().clip(upper_bound=longest))
    # A sum that wrapped around would be negative, and fail the first cast.
    return steps.cast(pl.Int64).cum_sum().cast(pl.UInt64).cast(pl.Int64)


def divided(scope: Scope, at: pl.Expr, length: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """How many whole lengths lie in each time, and the rest."""
    whole = scope.let(at // length)
    # With floats, the quotient may have been rounded across a whole number.
    rest = at - whole * length
    whole = scope.let(whole + (rest >= length).cast(pl.Int8) - (rest < 0).cast(pl.Int8))
    return whole, scope.let(rest)


def _ranked(entries: Entries, length: pl.Expr) -> pl.Expr:
    """An axis for any times: each whole length is one `_WIDTH`, in which the rests go by rank."""
    scope, at, opens_group, early = entries
    whole, rest = divided(scope, at, length)
    axis = end_to_end(whole, opens_group, 2) * _WIDTH + 2 * rest.rank("dense").cast(pl.Int64)
    return scope.let(axis if early is None else axis - early)


class _Roller:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._parts: dict[str, tuple[pl.Expr, pl.Expr]] = {}

    def rolled(self, asked: Sequence[Asked], axis: pl.Expr, width: int) -> list[pl.Expr]:
        """Null where a window holds no value."""
        return [self._one(x, statistic, axis, width) for x, statistic in asked]

    def _one(self, x: pl.Expr, statistic: str, axis: pl.Expr, width: int) -> pl.Expr:
        if statistic == "count":
            return _polars.rolling(x.is_not_null().cast(pl.UInt32), "sum", axis, width)
        if statistic not in ("sum", "mean"):
            return _polars.rolling(x, statistic, axis, width)
        # Only the windows that hold a spike are summed with it, and only if there is one at all.
        calm, place = self._without_spikes(x)
        x, rare_axis = (each.filter(place.is_not_null()) for each in (x, axis))
        holds_spike = _polars.rolling(x.abs(), "max", rare_axis, width) >= _SPIKE
        spiked = pl.when(holds_spike).then(_polars.rolling(x, statistic, rare_axis, width))
        return pl.coalesce(spiked.gather(place), _polars.rolling(calm, statistic, axis, width))

    def _without_spikes(self, x: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
        """Those values, and each one's place if there are any spikes."""
        if str(x) not in self._parts:
            is_spike = self._scope.let(x.abs() >= _SPIKE)
            calm, place = (
                pl.when(~is_spike).then(x),
                pl.when(is_spike.any()).then(_polars.places(x)),
            )
            self._parts[str(x)] = self._scope.let(calm), self._scope.let(place)
        return self._parts[str(x)]
