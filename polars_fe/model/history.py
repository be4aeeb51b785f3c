"""A fitted pipeline's nodes that read earlier rows, for a frame and a history of any types."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_fe import exprs
from polars_fe.errors import FeatureError, blaming
from polars_fe.frames import Frame, as_polars
from polars_fe.graph import ColumnNode, Plan, layered, sources_of
from polars_fe.history.plan import HistoryPlan
from polars_fe.model.state import State
from polars_fe.model.types import Retyping


def checked_history(
    state: State, training: bool | None, history: Frame | None
) -> tuple[bool | None, pl.LazyFrame | None]:
    """`training`, which a history implies is false, and the history as a query."""
    if history is None:
        if state.needed_lookbacks and training is not True:
            raise FeatureError(
                f"{state.needed_lookbacks[0].call.name} reads earlier rows, so pass `history=`, "
                "the table that holds them, or `training=True` for the training rows, which are "
                "their own history"
            )
        return training, None
    if not state.lookbacks:
        raise FeatureError("no step reads earlier rows, so leave out `history=`")
    if training:
        raise FeatureError(
            "the training rows are their own history; pass `history=` or `training=True`, not both"
        )
    with blaming("`history`"):
        return False, as_polars(history).lazy()


class Recalling:
    """Adds the nodes to a frame, which looks in the history of its `types` or else in itself."""

    def __init__(self, nodes: Sequence[ColumnNode], types: Retyping, *also: Plan) -> None:
        earlier = types.history
        self._plan = HistoryPlan(nodes, types.schema, types.overrides, earlier=bool(earlier))
        copies = types.copies_for([*self._plan.plans, *also])
        self._copies = [exprs.column(name).alias(key) for key, name in copies.items()]
        if earlier:
            # The history's rows are their own history.
            self._told = Plan(self._plan.told, overrides=earlier.overrides)
            self._earlier = Recalling(self._told.recalled, earlier, self._told)

    def query(
        self, frame: pl.LazyFrame, history: pl.LazyFrame | None, *, is_short: bool = False
    ) -> pl.LazyFrame:
        if history is not None:
            history = layered(self._earlier.query(history, None), self._told.layers)
        return self._plan.query(frame.with_columns(self._copies), history, is_short=is_short)


class TrainingHistory:
    """The training rows, as the history of rows that come with none."""

    def __init__(self, state: State, frame: pl.DataFrame) -> None:
        read = sources_of(node for each in state.lookbacks for node in each.inputs)
        self._rows = frame.select(node.ref for node in read)
        self._ends = [times.implode().list.max() for times in _times(state, self._rows)]

    def extended(self, state: State, frame: pl.DataFrame) -> pl.DataFrame:
        """With the frame's rows that are later than all of them, in every column of times."""
        later = frame.select(pl.selectors.by_name(self._rows.columns, require_all=False))
        pairs = zip(_times(state, frame), self._ends, strict=True)
        is_later = [(times > end).fill_null(end.has_nulls()) for times, end in pairs]
        return pl.concat([self._rows, later.filter(*is_later)], how="diagonal_relaxed")


def _times(state: State, frame: pl.DataFrame) -> list[pl.Series]:
    types, nodes = Retyping(state, frame.schema), dict.fromkeys(x.time for x in state.lookbacks)
    plan = Plan(nodes, overrides=types.overrides)
    query = layered(Recalling(plan.recalled, types, plan).query(frame.lazy(), None), plan.layers)
    return query.select(node.ref for node in nodes).collect().get_columns()
