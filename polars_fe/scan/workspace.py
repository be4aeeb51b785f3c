"""Columns in memory, and running the stages of a plan on them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe import _polars, exprs
from polars_fe.graph import layered
from polars_fe.graph.bag import Bag
from polars_fe.graph.stages import Layers, Query, Stack, Stage, Template
from polars_fe.scan.threads import in_parallel
from polars_fe.stats.slices import array_slices

# Columns are stacked this many cells at a time, which stay in cache from one operation to the next.
_STACKED_CELLS = 1 << 18
# On fewer rows, starting the streaming engine costs more than its use of the cache gains.
_LEAST_STREAMED_ROWS = 100_000
# A deeper plan runs in parts, which keeps Polars' recursion shallow.
_DEEPEST_PLAN = 200


def columns_per_stack(rows: int) -> int:
    return max(_STACKED_CELLS // max(rows, 1), 1)


class _Stacked(NamedTuple):
    """Columns that were computed end to end. They are cut apart only when asked for."""

    keys: list[str]
    series: pl.Series


class Workspace:
    """Holds a frame, and what is computed from it, by key."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.rows = frame.height
        self._frame = frame
        self._computed: dict[str, pl.Series | _Stacked] = {}
        self._last_stack: _Stacked | None = None

    def add(self, key: str, series: pl.Series) -> None:
        self._computed[key] = series.alias(key)

    def forget(self, keys: Iterable[str]) -> None:
        for key in keys:
            del self._computed[key]

    def _located(self, keys: Sequence[str]) -> Iterator[tuple[pl.Series, int]]:
        """The series that holds each column, and where it starts there."""
        places: dict[str, int] = {}
        for key in keys:
            held = self._computed.get(key)
            if not isinstance(held, _Stacked):
                yield self._frame.get_column(key) if held is None else held, 0
                continue
            if key not in places:
                places.update(zip(held.keys, range(len(held.keys)), strict=True))
            yield held.series, places[key] * self.rows

    def columns(self, keys: Sequence[str]) -> list[pl.Series]:
        """Each has its key for a name, unless it was cut from a stack."""
        rows = self.rows
        return [s if len(s) == rows else s.slice(start, rows) for s, start in self._located(keys)]

    def frame(self, keys: Sequence[str], names: Sequence[str] | None = None) -> pl.DataFrame:
        if not keys:
            return pl.DataFrame(height=self.rows)
        return _polars.frame_of_slices(
            zip(self._located(keys), names or keys, strict=True), self.rows
        )

    def stack(self, keys: list[str]) -> pl.Series:
        """The columns end to end; as floats, if their types differ."""
        held = self._computed.get(keys[0])
        if isinstance(held, _Stacked) and held.keys == keys:
            return held.series
        # A narrow table is stacked for a statistic, and then again for the formula.
        if (last := self._last_stack) and last.keys == keys:
            return last.series
        columns = self.columns(keys)
        try:
            series = exprs.plainly_named(pl.concat(columns, rechunk=True))
        except pl.exceptions.SchemaError:
            series = pl.concat([s.cast(pl.Float64) for s in columns], rechunk=True).alias("")
        self._last_stack = _Stacked(keys, series)
        return series

    def run(self, stages: Iterable[Stage], *, streams: bool = False, threads: bool = False) -> None:
        for stage in stages:
            if isinstance(stage, Query):
                outputs = list(map(exprs.column, stage.outputs))
                made = run_layers(self.frame(stage.inputs), stage.layers, outputs, streams=streams)
                self._computed.update(made.to_dict())
            elif isinstance(stage.template, Bag):
                dense = stage.template.stacked(self.columns(stage.inputs[:1])[0], stage.positions)
                self._computed.update(dict.fromkeys(stage.outputs, _Stacked(stage.outputs, dense)))
            else:
                self._run_stack(stage, stage.template, threads)

    def _run_stack(self, stack: Stack, template: Template, threads: bool) -> None:
        step = columns_per_stack(self.rows)
        places = self._places(stack, template, min(step, len(stack.inputs)))

        def of_part(start: int) -> _Stacked:
            part = slice(start, start + step)
            stacked = self.stack(stack.inputs[part]).alias(template.input)
            columns = [stacked if stacked.dtype == template.dtype else stacked.cast(template.dtype)]
            for key, values in template.parameters.items():
                own = _polars.series_of(values[:, stack.positions[part]].T.ravel(), key)
                columns.append(own[places.slice(0, len(stacked))])
            made = run_layers(_polars.frame_of(columns), template.layers, [template.output])
            return _Stacked(stack.outputs[part], made.to_series())

        starts = range(0, len(stack.inputs), step)
        for stacked in (in_parallel if threads else map)(of_part, starts):
            self._computed.update(dict.fromkeys(stacked.keys, stacked))

    def _places(self, stack: Stack, template: Template, width: int) -> pl.Series:
        """Where each cell of `width` stacked columns finds its value of a parameter.

        Polars gathers into memory that it reuses, where `np.repeat` would pay for fresh pages.
        """
        size = max(map(len, template.parameters.values()), default=0)
        places = (np.arange(width, dtype=np.uint32) * size).repeat(self.rows if size else 0)
        if size and stack.groups is not None:
            places += np.tile(self.columns([stack.groups])[0].to_numpy(), width)
        return _polars.series_of(places)


def run_layers(
    frame: pl.DataFrame, layers: Layers, outputs: list[pl.Expr], *, streams: bool = False
) -> pl.DataFrame:
    while len(layers) > _DEEPEST_PLAN:
        frame = _polars.collect_small(layered(frame.lazy(), layers[:_DEEPEST_PLAN]))
        layers = layers[_DEEPEST_PLAN:]
    parts = array_slices(frame, chain(*layers)) if streams else [frame]
    rows = pl.concat([part.lazy() for part in parts]) if len(parts) > 1 else frame.lazy()
    query = layered(rows, layers).select(outputs)
    if len(parts) > 1 or (streams and frame.height >= _LEAST_STREAMED_ROWS):
        return query.collect(engine="streaming")
    return _polars.collect_small(query)
