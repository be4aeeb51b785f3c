"""The work that computes some nodes that read earlier rows: row-wise stages, each ended by some."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

import polars as pl
import polars.selectors as cs

from polars_fe import exprs
from polars_fe.graph import ColumnNode, Formula, Plan, layered
from polars_fe.graph.recall import Recall, recall_of
from polars_fe.history.timeline import recalled

_ASKS = "#asks"


class HistoryPlan:
    """Adds the nodes, under their keys, to a frame that has the `columns`.

    The frame's rows are their own history, unless they look in an `earlier` table: that must hold
    the nodes that are `told`. Those already among the columns aren't computed again.
    """

    def __init__(
        self,
        nodes: Iterable[ColumnNode],
        columns: Collection[str],
        overrides: Mapping[ColumnNode, Formula] | None = None,
        *,
        earlier: bool = False,
    ) -> None:
        # As inputs, columns keep their names even if a user's expression borrows them.
        kept = [ColumnNode(name, pl.Unknown(), source=True) for name in columns]

        def plan_for(ends: Iterable[ColumnNode], *more: ColumnNode) -> Plan:
            recalls = map(recall_of, ends)
            reads = [x for each in recalls for x in (each.asks_with if earlier else each.reads)]
            return Plan([*more, *reads], overrides=overrides)

        needs: dict[ColumnNode, set[ColumnNode]] = {}
        done: set[ColumnNode] = set()
        for node in (waiting := list(nodes)):
            if node.key in columns:
                done.add(node)
            elif node not in needs:
                waiting += (before := plan_for([node]).recalled)
                needs[node] = set(before)
        self.told = list(dict.fromkeys(x for node in needs for x in recall_of(node).reads))
        self.stages: list[tuple[Plan, list[ColumnNode]]] = []
        while ends := [node for node in needs if node not in done and needs[node] <= done]:
            self.stages.append((plan_for(ends, *kept), ends))
            done.update(ends)

    @property
    def plans(self) -> list[Plan]:
        return [plan for plan, _ in self.stages]

    def query(
        self, frame: pl.LazyFrame, earlier: pl.LazyFrame | None = None, *, is_short: bool = False
    ) -> pl.LazyFrame:
        """The rows keep their order. If they are few, only their own groups' history is sorted."""
        for plan, ends in self.stages:
            # A column that is brought to its fitted type keeps its name, so set the original aside.
            written = {node.key for node in plan.formulas}
            homes = {n: f"{n}#given" if n in written else n for n in frame.collect_schema()}
            aside = [exprs.column(name).alias(home) for name, home in homes.items() if home != name]
            frame = layered(frame, [aside, *plan.layers])
            recalls = {node.key: recall_of(node) for node in ends}
            if earlier is None:
                frame = _with_fields(frame, recalled(recalls))
            else:
                frame = _looking_in(earlier, frame, recalls, is_short)
            originals = [exprs.column(home).alias(name) for name, home in homes.items()]
            frame = frame.select(*originals, *(node.ref for node in ends))
        return frame


def _with_fields(frame: pl.LazyFrame, structs: Sequence[pl.Expr]) -> pl.LazyFrame:
    return frame.with_columns(structs).unnest([x.meta.output_name() for x in structs])


def _looking_in(
    earlier: pl.LazyFrame, frame: pl.LazyFrame, recalls: Mapping[str, Recall], is_short: bool
) -> pl.LazyFrame:
    """The earlier rows join the frame's for a while. Only they have values to tell."""
    by_keys: defaultdict[frozenset[ColumnNode], dict[str, Recall]] = defaultdict(dict)
    for name, recall in recalls.items():
        by_keys[frozenset(recall.keys)][name] = recall
    asking = frame
    for keys, own in by_keys.items():
        shared = {x.key: x.ref for recall in own.values() for x in recall.asks_with}
        told = {_told_name(x): x.ref for recall in own.values() for x in recall.tells}
        past = earlier.select(x.alias(name) for name, x in (shared | told).items())
        if keys and is_short:
            on = [key.ref.cast(pl.String) if key.dtype == pl.Enum else key.ref for key in keys]
            past = past.join(asking, on=on, how="semi", nulls_equal=True, maintain_order="left")
        marked = frame.with_columns(pl.lit(True).alias(_ASKS))
        both = pl.concat([marked, past], how="diagonal_relaxed")
        structs = recalled(own, lambda node: exprs.column(_told_name(node)))
        frame = _with_fields(both, structs).filter(_ASKS)
        frame = frame.drop(cs.by_name(_ASKS, *told))
    return frame


def _told_name(node: ColumnNode) -> str:
    return f"{node.key}#told"
