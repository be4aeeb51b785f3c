"""A fitted pipeline for frames of one schema: as a query, or as stages for a few rows."""

from __future__ import annotations

from collections.abc import Mapping

import polars as pl

from polars_fe import _polars, exprs
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode, Form, Plan, sources_of, with_row_numbers
from polars_fe.graph.plan import layered
from polars_fe.graph.stages import MOST_STACKED_ROWS
from polars_fe.model.history import Recalling
from polars_fe.model.state import State
from polars_fe.model.types import Retyping
from polars_fe.pause import collector_paused
from polars_fe.scan.in_memory import has_work_for_threads
from polars_fe.scan.workspace import Workspace, run_layers


class Compiled:
    """For frames in memory of at most so many `rows`, it computes blocks at once if that pays."""

    @collector_paused()
    def __init__(
        self,
        state: State,
        schema: Mapping[str, pl.DataType],
        form: Form,
        *,
        rows: int | None = None,
        history: Mapping[str, pl.DataType] | None = None,
    ) -> None:
        unknown = [name for name in schema if name not in state.sources]
        if clash := [name for name in unknown if name in state.outputs]:
            raise FeatureError(
                f"the frame has a column {clash[0]!r}, which the pipeline's output {clash[0]!r} "
                "would overwrite; rename or drop it"
            )
        earlier = None if history is None else Retyping(state, history, "`history`")
        types = Retyping(state, schema, history=earlier)
        computed = {
            name: types.output(node)
            for name, node in state.outputs.items()
            if name in state.features or (not node.is_source and _can_compute(name, node, schema))
        }
        stacking = rows is not None
        self.plan = plan = Plan(
            computed.values(), form, overrides=types.overrides, stacking=stacking, rows=rows or 0
        )
        recalled = plan.recalled if state.lookbacks else []
        self._recalling = Recalling(recalled, types, plan) if recalled else None
        self._stacking, self._is_short = stacking, rows == MOST_STACKED_ROWS
        # By key, the columns of the frame that are first copied under it.
        self._copies = types.copies_for([plan])
        # A user's expression may borrow the name of a column that only comes through.
        borrowed = {read.name for f in plan.formulas.values() if f.by_name for read in f.reads}
        self.outputs: dict[str, ColumnNode] = {}
        for name in (*state.outputs, *unknown):
            if name in computed or name in schema:
                node = computed.get(name) or ColumnNode(name, schema[name], source=True)
                if node.is_source and name in borrowed and node not in plan:
                    node = ColumnNode(name, node.dtype)
                    self._copies[node.key] = name
                self.outputs[name] = node
        self._keys = [node.key for node in self.outputs.values()]
        if not stacking:
            copies = [exprs.column(name).alias(key) for key, name in self._copies.items()]
            self._layers = [copies, *plan.layers] if copies else plan.layers
            self._selected = [
                node.ref if node.key == name else node.ref.alias(name)
                for name, node in self.outputs.items()
            ]

    def query(
        self, frame: pl.LazyFrame, first_row: int = 0, history: pl.LazyFrame | None = None
    ) -> pl.LazyFrame:
        frame = self._recalling.query(frame, history) if self._recalling else frame
        frame = with_row_numbers(frame, first_row) if self.plan.numbers_rows else frame
        return layered(frame, self._layers).select(self._selected)

    def run(self, frame: pl.DataFrame, history: pl.LazyFrame | None = None) -> pl.DataFrame:
        if self._recalling:
            query = self._recalling.query(frame.lazy(), history, is_short=self._is_short)
            frame = query.collect(engine="streaming")
        if self.plan.numbers_rows:
            frame = _polars.collect_small(with_row_numbers(frame.lazy()))
        if not self._stacking:
            return run_layers(frame, self._layers, self._selected, streams=True)
        workspace = Workspace(frame)
        for key, name in self._copies.items():
            workspace.add(key, frame.get_column(name))
        threads = has_work_for_threads(frame)
        workspace.run(self.plan.stages, streams=not self._is_short, threads=threads)
        return workspace.frame(self._keys, list(self.outputs))


def _can_compute(name: str, node: ColumnNode, schema: Mapping[str, pl.DataType]) -> bool:
    """Whether a transformed target or passthrough column is there to be transformed."""
    return name in schema or all(source.name in schema for source in sources_of([node]))
