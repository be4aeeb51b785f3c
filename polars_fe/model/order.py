"""Making sure that rows which get out-of-fold values by their place are in their fitted places."""

from __future__ import annotations

from polars_fe.errors import FeatureError
from polars_fe.graph import ROW_NUMBER, ColumnNode, Form, Plan
from polars_fe.model.state import State
from polars_fe.scan.source import Source
from polars_fe.stats.base import ask
from polars_fe.stats.order import RowOrder


def check_order(state: State, source: Source) -> None:
    if not state.order:
        return
    plan = Plan(state.outputs.values(), Form(training=True), stacking=True)
    if not plan.numbers_rows:
        return
    for name in state.targets:
        if name in state.order and name not in source.schema:
            raise FeatureError(
                f"`training=True` needs the target {name!r} too, to check that the rows are in "
                "their fitted order; keep it in the frame, or give `folds=` a column of fold labels"
            )
    source.check_keeps_order()
    names = [name for name in state.order if name in source.schema]
    nodes = [ColumnNode(name, source.schema[name], source=True) for name in names]
    statistic = RowOrder(first_format=any(order.rows for order in state.order.values()))
    for name, order in zip(names, source.learn(ask(statistic, ROW_NUMBER, *nodes)), strict=True):
        if not order.matches(state.order[name]):
            raise FeatureError(
                "`training=True` needs the training rows, all of them and in their fitted "
                "order, or their own targets would leak. To move rows freely, give `folds=` a "
                f"column of fold labels; the difference is in column {name!r}"
            )
