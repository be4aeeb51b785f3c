"""Answering for later steps from one summary of the source column that they start from.

Filling gaps, clipping and rising formulas keep the order of values. So the quantiles of the result
are the formula's values at known ranks of the source, and its moments after filling and clipping
differ from the source's only in the tails. An outline that can't tell exactly gives no answer, and
the request then gets a scan.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe.graph import ColumnNode, Form, Plan
from polars_fe.graph.node import Conversion
from polars_fe.numerics import Array
from polars_fe.numerics.ranks import brackets, thinned
from polars_fe.numerics.spread import Spread
from polars_fe.scan.threads import in_parallel
from polars_fe.scan.workspace import Workspace
from polars_fe.stats.base import Batch, Request, Statistic, finite, floats
from polars_fe.stats.moments import Extremes, Moments, Range
from polars_fe.stats.quantiles import CellCounts, Cells, RankSearch, ranks_of

# More brackets than this would hold too much of a column.
_MOST_LEVELS = 12
# Clipping is expected at quantiles nearer to an end than this.
_TAIL = 0.2


class _Chain(NamedTuple):
    """The source of a node, and what the transforms between them do to its order."""

    source: ColumnNode
    effects: set[str]


def _chain(node: ColumnNode) -> _Chain | None:
    effects = set()
    while not node.is_source:
        definition, origin = node.definition, node.origin
        if isinstance(definition, Conversion) and definition.purpose == "number":
            node = definition.source
        elif origin and origin.monotone and node.dtype.is_float():
            # Rounding to `Float32` keeps the order, but not the values.
            effects.add(origin.monotone if node.dtype == pl.Float64 else "rises")
            node = origin.inputs[node.position]
        else:
            return None
    is_plain = node.dtype in (pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Int16, pl.Int8)
    return _Chain(node, effects) if is_plain else None


def _chains(request: Request) -> list[_Chain]:
    """One for each of its columns, if outlines could answer the request; else none."""
    statistic = request.statistic
    is_few = isinstance(statistic, Cells) and statistic.is_unaimed(_MOST_LEVELS)
    if request.roles or not (is_few or isinstance(statistic, Moments)):
        return []
    chains = [_chain(node) for node in request.values]
    usable = [c for c in chains if c and (is_few or "rises" not in c.effects)]
    return usable if len(usable) == len(chains) else []


class Wants(NamedTuple):
    """The levels that are asked of a source, before and after gaps are filled, and all effects."""

    levels: list[float]
    filled_levels: list[float]
    effects: set[str]


def wants_of(ready: Iterable[Request], upcoming: Iterable[Request]) -> dict[ColumnNode, Wants]:
    """By source, for those that an upcoming request starts from."""
    wants: defaultdict[ColumnNode, Wants] = defaultdict(lambda: Wants([], [], set()))
    for is_upcoming, requests in ((True, upcoming), (False, ready)):
        for request in requests:
            statistic = request.statistic
            for source, effects in _chains(request):
                if isinstance(statistic, Cells) and (is_upcoming or source in wants):
                    assert statistic.levels is not None
                    own = wants[source]
                    (own.filled_levels if "fills" in effects else own.levels).extend(
                        statistic.levels
                    )
                    own.effects.update(effects)
                elif is_upcoming:
                    wants[source].effects.update({*effects, "moments"})
    return {
        x: own for x, own in wants.items() if len(own.levels + own.filled_levels) <= _MOST_LEVELS
    }


class Tracing(NamedTuple):
    """What a scan finds of one source. `present` counts the values that aren't missing."""

    counts: CellCounts
    present: int
    gaps: int
    range: Range | None
    spread: Spread | None


@dataclass(frozen=True, eq=False)
class Trace(Statistic[Tracing]):
    """Counts in `cells`, perhaps the extremes, and the moments once clipped to any `middle`.

    One statistic for all of them rids the values of their nulls only once.
    """

    cells: Cells
    with_range: bool
    middle: Array | None
    label = "outline"
    holds_values = True

    def summarize(self, batch: Batch) -> Tracing:
        (series,) = batch.values
        series = series.drop_nulls() if series.has_nulls() else series
        own = batch._replace(values=[series])
        counts = self.cells.summarize(own)
        present = len(series) - (
            0 if counts.sizes[0] == len(series) else int(series.is_nan().sum())
        )
        ends = Extremes().summarize(own) if self.with_range else None
        spread = None if self.middle is None else Moments(0, tuple(self.middle)).summarize(own)
        return Tracing(counts, present, batch.rows - present, ends, spread)

    def merge(self, left: Tracing, right: Tracing) -> Tracing:
        return Tracing(
            self.cells.merge(left.counts, right.counts),
            left.present + right.present,
            left.gaps + right.gaps,
            left.range and right.range and Extremes().merge(left.range, right.range),
            left.spread and right.spread and left.spread.merged(right.spread),
        )


class Outline:
    """If it `fits` in memory, its `request` is for the scan, and `take` gets the summary."""

    def __init__(
        self, source: ColumnNode, presample: pl.Series, wants: Wants, rows: int, room: int
    ) -> None:
        self._source = source
        sample = finite(floats(presample))
        # Gaps go below or above a quantile, which is unknown until their filling is.
        present = max(len(sample), 1) / max(len(presample), 1)
        filled = np.array(wants.filled_levels)
        levels = np.concatenate([wants.levels, filled / present, 1 - (1 - filled) / present])
        levels = np.unique(levels[(levels >= 0) & (levels <= 1)])
        sample = np.sort(thinned(sample, levels, room / rows))
        cells = Cells(sample[len(sample) // 2 :][:1], np.zeros(1 + bool(len(sample)), bool), 0, 0)
        self._middle = np.array([-np.inf, np.inf])
        self.fits = not presample.is_infinite().any()
        if len(levels) and len(sample):
            cells = Cells.whole(levels).aimed(pl.Series(sample), int(rows * present), room)
            self.fits &= cells.fits
            lows, highs = brackets(sample, self._middle[:1], self._middle[1:], levels)
            ends = (
                highs[levels < _TAIL].max(initial=-np.inf),
                lows[levels > 1 - _TAIL].min(initial=np.inf),
            )
            self._middle = (
                np.array(ends) if "clips" in wants.effects and ends[0] <= ends[1] else self._middle
            )
        middle = self._middle if "moments" in wants.effects else None
        self.request = Request(Trace(cells, "rises" in wants.effects, middle), (source,))

    def take(self, summary: Tracing) -> bool:
        """Return whether it is of use. Clipping would bring back the infinities that it skipped."""
        self._counts, present, self._gaps, self._range, self._spread = summary
        self._size = int(self._counts.sizes[0])
        return 0 < self._size == present and self._counts.held.stride == 1

    def _through(self, node: ColumnNode, values: Array) -> Array:
        """What the node makes of these values of the source, which needn't be of its type."""
        stand_in = pl.Series(self._source.key, values, pl.Float64, nan_to_null=True)
        workspace = Workspace(stand_in.to_frame())
        workspace.run(Plan([node], Form(training=True)).stages)
        return workspace.columns([node.key])[0].cast(pl.Float64).to_numpy()

    def _filling(self, node: ColumnNode) -> tuple[float, int]:
        """What the gaps become, and how many then count as values."""
        (fill,) = self._through(node, np.array([np.nan]))
        return (fill, self._gaps) if np.isfinite(fill) else (0.0, 0)

    def quantiles(self, node: ColumnNode, cells: Cells) -> CellCounts | None:
        chain = _chain(node)
        assert chain is not None and cells.levels is not None
        least, most = -np.inf, np.inf
        if "rises" in chain.effects:
            if self._range is None:
                return None
            least, most = self._range.low.item(), self._range.high.item()
            # A formula that leaves its domain leaves some values out of the ranks.
            if not np.isfinite(self._through(node, np.array([least, most]))).all():
                return None
        fill, gaps = self._filling(node)
        sizes = np.array([self._size + gaps])
        ranks = ranks_of(sizes, cells.levels, cells.shrink)
        # The value at a rank is the filling, within the source's at that rank and `gaps` below.
        both = np.concatenate([ranks - gaps, ranks])
        search = RankSearch(self._counts, both.clip(0, self._size - 1))
        bounds = np.concatenate([[least], self._counts.cells.edges, [most]]).clip(least, most)
        ends = [
            np.where(search.settled, search.values, bounds[search.cell + side]) for side in (0, 1)
        ]
        mapped = self._through(node, np.concatenate(ends)).reshape(2, -1)
        mapped = np.where(both < 0, -np.inf, np.where(both >= self._size, np.inf, mapped))
        low, high = np.maximum(mapped[:, : len(ranks)], np.minimum(fill, mapped[:, len(ranks) :]))
        return cells.answered(sizes, low) if (low == high).all() else None

    @np.errstate(all="ignore")
    def moments(self, node: ColumnNode) -> Spread | None:
        if self._spread is None:
            return None
        counts, (low, high) = self._counts, self._middle
        if (self._through(node, self._middle) != self._middle).any():
            return None
        # The cells beyond the middle must be known value by value, or all be clipped to one.
        bounds = np.concatenate([[-np.inf], counts.cells.edges, [np.inf]])
        sizes = np.append(counts.below, self._size) - np.append(0, counts.up_to)
        beyond = (sizes > 0) & ~counts.cells.watched & ((bounds[:-1] < low) | (bounds[1:] > high))
        starts, stops = bounds[:-1][beyond], bounds[1:][beyond]
        if (self._through(node, starts) != self._through(node, stops)).any():
            return None
        kept = np.concatenate([part[(part < low) | (part > high)] for part in counts.held.parts])
        values = np.concatenate([starts, counts.cells.edges, kept])
        times = np.concatenate([sizes[beyond], counts.up_to - counts.below, np.ones(len(kept))])
        fill, gaps = self._filling(node)
        moved = (values < low) | (values > high)
        values, times = values[moved], times[moved]
        at_ends = [-times[values < low].sum(), -times[values > high].sum()]
        return self._spread.corrected(
            np.append(self._through(node, values), [fill, low, high]),
            np.append(times, [gaps, *at_ends]),
        )


def recall(outlines: Mapping[ColumnNode, Outline], request: Request) -> Any:
    """The request's summary, or None."""
    chains = _chains(request) if outlines else []
    if not chains or any(source not in outlines for source, _ in chains):
        return None
    statistic, own = request.statistic, [outlines[source] for source, _ in chains]
    if isinstance(statistic, Cells):
        return own[0].quantiles(request.values[0], statistic)
    spreads = in_parallel(lambda at: own[at].moments(request.values[at]), range(len(own)))
    known = [spread for spread in spreads if spread is not None]
    return Moments().side_by_side(known) if len(known) == len(spreads) else None


def sources_in(requests: Sequence[Request]) -> set[ColumnNode]:
    """The sources whose outlines could answer these."""
    return {source for request in requests for source, _ in _chains(request)}
