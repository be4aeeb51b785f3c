"""Rows in order of group and time, and what each of them sees of those before it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import polars as pl

from polars_fe import _polars
from polars_fe.graph import ColumnNode
from polars_fe.graph.recall import Decay, Lag, Length, Measure, Recall, Since, Timing, Window
from polars_fe.history import windows
from polars_fe.history.scope import Scope
from polars_fe.history.spans import as_ticks, moved

# Polars pays for each partition of a window, so groups are dealt into this many, and laid end to
# end in each. It holds few partitions in memory at a time, and can spill the others to disk.
_PARTITIONS = 256
# After this many half-lives, the largest float has decayed to zero.
_FORGOTTEN = 2200


def recalled(
    recalls: Mapping[str, Recall], told: Callable[[ColumnNode], pl.Expr] = lambda x: x.ref
) -> list[pl.Expr]:
    """Structs, whose fields have the names of the recalls: one, and one sort, for each timing.

    `told` gives the column of a value or a `known_at`.
    """
    alike: defaultdict[tuple[tuple[ColumnNode, ...], Timing], dict[str, Recall]] = defaultdict(dict)
    for name, recall in recalls.items():
        alike[tuple(sorted(recall.keys, key=lambda x: x.serial)), recall.timing][name] = recall
    structs = []
    for number, ((keys, timing), own) in enumerate(alike.items()):
        values = {recall.value: told(recall.value) for recall in own.values()}
        known_at = told(timing.known_at) if timing.known_at else None
        struct = _Timeline(keys, timing, values, known_at).measured(own)
        if keys:
            key = keys[0].ref if len(keys) == 1 else pl.struct(key.ref for key in keys)
            struct = struct.over(key.hash() % _PARTITIONS)
        structs.append(struct.alias(f"#recalled{number}"))
    return structs


class _Timeline:
    """Entries, each of which asks at its time, tells values at its time, or does both.

    A row that becomes known later than its time makes two entries. An entry sees those before it
    in its group, but not those that tie with it. An `early` one tells in time for those that ask
    at the same instant, so it stands before them.
    """

    def __init__(
        self,
        keys: Sequence[ColumnNode],
        timing: Timing,
        values: Mapping[ColumnNode, pl.Expr],
        known_at: pl.Expr | None,
    ) -> None:
        self._clock = clock = timing.clock
        time = as_ticks(timing.time.ref, clock)
        known = moved(time, timing.gap, clock) if timing.gap else time
        if known_at is not None:
            known = as_ticks(known_at, clock)
        is_dated = time.is_not_null() & known.is_not_null()
        groups = {f"#key{number}": key.ref for number, key in enumerate(keys)}
        told = {f"#value{n}": pl.when(is_dated).then(x) for n, x in enumerate(values.values())}
        columns = {**groups, **told, "#at": time}
        self._is_doubled = known is not time
        if self._is_doubled:
            early = (known > time).fill_null(False)
            columns = {
                **{name: key.append(key) for name, key in groups.items()},
                **{name: pl.when(is_dated & False).then(x).append(x) for name, x in told.items()},
                "#at": time.append(pl.max_horizontal(known, time)),
                "#time": time.append(time),
                "#early": (early & False).append(early),
            }
        self._scope = Scope(columns)
        self._let = let = self._scope.let
        at = let(pl.field("#at").fill_null(0))
        self._place = order = let(_polars.places(at))
        for by in [*[~pl.field("#early")] * self._is_doubled, at, *map(pl.field, groups)]:
            is_first = order is self._place
            then = _polars.stable_order(by if is_first else by.gather(order))
            order = let(then if is_first else order.gather(then))
        self._order, self._at = order, let(at.gather(order))
        self._back = let(pl.when(pl.field("#at").is_not_null()).then(order.arg_sort()))
        self._early = let(pl.field("#early").gather(order)) if self._is_doubled else None
        self._values = {
            node: let(pl.field(name).gather(order)) for node, name in zip(values, told, strict=True)
        }
        changes = (_changes(let(pl.field(name).gather(order))) for name in groups)
        self._opens_group = let(pl.any_horizontal(self._place == 0, *changes))

    def measured(self, recalls: Mapping[str, Recall]) -> pl.Expr:
        """A struct of the measures, in the order of the rows; null with nothing to see."""
        asked: defaultdict[ColumnNode, set[Measure]] = defaultdict(set)
        for recall in recalls.values():
            asked[recall.value].add(recall.measure)
        found = self._windows(recalls)
        for node, measures in asked.items():
            x = self._values[node]
            lags = sorted(each.n for each in measures if isinstance(each, Lag))
            found.update(((node, Lag(n)), lag) for n, lag in self._lags(node, lags).items())
            for measure in sorted(measures, key=repr):
                if isinstance(measure, Decay):
                    found[node, measure] = self._decayed(x, measure.half_life)
                elif isinstance(measure, Since):
                    since = self._at - self._at.gather(self._latest(x))
                    found[node, measure] = _exact_ratio(since, measure.unit)
        outputs = (found[each.value, each.measure].alias(name) for name, each in recalls.items())
        # Polars gathers the fields one by one faster than it does their struct.
        struct = self._scope.result(pl.struct(x.gather(self._back) for x in outputs))
        return struct.gather(pl.int_range(pl.len())) if self._is_doubled else struct

    def _start_of(self, opens: pl.Expr) -> pl.Expr:
        return self._let(pl.when(opens).then(self._place).forward_fill())

    @cached_property
    def _group_start(self) -> pl.Expr:
        return self._start_of(self._opens_group)

    @cached_property
    def _tie_start(self) -> pl.Expr:
        """The first entry that each one doesn't see."""
        opens = self._opens_group | _changes(self._at)
        return self._start_of(opens if self._early is None else opens | _changes(self._early))

    def _latest(self, x: pl.Expr) -> pl.Expr:
        """The last entry with a value that each one sees."""
        told = pl.when(x.is_not_null()).then(self._place).forward_fill().shift()
        last = self._let(told.gather(self._tie_start))
        return self._let(pl.when(last >= self._group_start).then(last))

    def _lags(self, node: ColumnNode, lags: Sequence[int]) -> dict[int, pl.Expr]:
        if not lags:
            return {}
        x = self._values[node]
        before = self._let(x.is_not_null().cast(pl.Int64).cum_sum().shift(fill_value=0))
        seen = self._let(before.gather(self._tie_start))
        own = self._let(seen - before.gather(self._group_start))
        ties: list[pl.Expr] = [pl.when(x.is_not_null()).then(self._tie_start)]
        ties += [pl.field("#time").gather(self._order)] * self._is_doubled
        # In a window, Polars would sort categories by their codes, which differ between processes.
        ties += [x.cast(pl.String) if node.dtype == pl.Categorical else x]
        told = self._let(x.sort_by(ties, nulls_last=True))
        return {n: told.gather(pl.when(own >= n).then(seen - n)) for n in lags}

    def _decayed(self, x: pl.Expr, half_life: float) -> pl.Expr:
        """Polars decays the sums by whole half-lives, and the weights make up for the rest."""
        whole, rest = windows.divided(self._scope, self._at, pl.lit(half_life))
        axis = self._let(windows.end_to_end(whole, self._opens_group, _FORGOTTEN))
        # Small, so that the sum of large values stays finite.
        weight = self._let(pl.when(x.is_not_null()).then(pl.lit(2.0).pow(rest / half_life - 32)))
        mean = _polars.halving_sum(x * weight, axis) / _polars.halving_sum(weight, axis)
        return mean.gather(self._latest(x))

    def _windows(self, recalls: Mapping[str, Recall]) -> dict[tuple[ColumnNode, Measure], pl.Expr]:
        asked: defaultdict[Length | None, dict[tuple[ColumnNode, Measure], windows.Asked]]
        asked = defaultdict(dict)
        for _, _, node, measure in recalls.values():
            if isinstance(measure, Window):
                asked[measure.length][node, measure] = self._values[node], measure.statistic
        entries = windows.Entries(self._scope, self._at, self._opens_group, self._early)
        on_axis = windows.Axes(entries, self._clock, list(asked))
        found: dict[tuple[ColumnNode, Measure], pl.Expr] = {}
        for length, own in asked.items():
            if length is None:
                made = on_axis.unbounded(self._tie_start, list(own.values()))
            else:
                made = on_axis.within(length, list(own.values()))
            found.update(zip(own, made, strict=True))
        return found


def _changes(x: pl.Expr) -> pl.Expr:
    return x.ne_missing(x.shift())


def _exact_ratio(ticks: pl.Expr, unit: int) -> pl.Expr:
    """Polars may multiply by the reciprocal, which would spoil whole seconds."""
    return ticks.cast(pl.Float64) if unit == 1 else ticks // unit + ticks % unit / unit
