"""Binding a step to the columns that it finds: what it reads, writes, removes and must learn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import polars as pl

from polars_fe.core.lookback import Lookback
from polars_fe.core.operation import Expression
from polars_fe.core.resolve import select_names
from polars_fe.core.step import SCORES_SCHEMA, Candidates, Drop, Rename, Selection, candidate_names
from polars_fe.core.transform import Transform, renamed
from polars_fe.errors import blaming
from polars_fe.fitting import leaks, names
from polars_fe.fitting.learner import Fitting, Learner
from polars_fe.fitting.nests import NestBinder
from polars_fe.fitting.view import NotYet, View
from polars_fe.graph import ColumnNode

Step = pl.Expr | Selection | Drop | Rename


@dataclass(frozen=True)
class Binding:
    """One step, as far as it is known yet. It is bound again until it is `complete`."""

    reads: Sequence[str] = ()
    writes: Sequence[ColumnNode] = ()
    removes: Sequence[str] = ()
    # In an order that has each after those that make its inputs.
    work: Sequence[Fitting | Expression | Lookback] = ()
    learners: Sequence[Learner[Any]] = ()
    scores: pl.DataFrame | None = None
    # False while a learner has yet to name some outputs, or to choose.
    complete: bool = True
    # Whether so little is known of the columns that it leaves that later steps shouldn't guess.
    stops_speculation: bool = False
    # For some columns that it removes, the name of the one that it writes in their place.
    renames: Mapping[str, str] = field(default_factory=dict)

    def change(self, columns: dict[str, ColumnNode]) -> None:
        """Turn the columns before the step into those after it."""
        if self.renames:
            placed = {self.renames.get(name, name): node for name, node in columns.items()}
            columns.clear()
            columns.update(placed)
        for name in self.removes:
            if name not in self.renames:
                del columns[name]
        columns.update({node.name: node for node in self.writes})


def bind(step: Step, view: View) -> Binding:
    try:
        if isinstance(step, Selection):
            return _selection(step, view)
        if isinstance(step, Rename):
            return _renaming(step, view)
        if isinstance(step, Drop):
            with blaming("drop"):
                return Binding(removes=select_names(step.columns, view.schema, view.hidden))
        return _writing(step, view)
    except NotYet as waiting:
        return Binding(learners=waiting.learners, complete=False, stops_speculation=True)


def _writing(step: pl.Expr, view: View) -> Binding:
    binder = NestBinder(view)
    writes = binder.step(step)
    reads = list({**binder.read_when_known, **binder.reads})
    with blaming(step.call.name if isinstance(step, Transform) else str(step)):
        view.refuse_weight(chain(reads, binder.read_as_keys, (x.name for x in writes)))
        leaks.check_target(view.setting.targets, binder, writes)
        names.check_outputs(view.columns, writes, binder.names)
    fittings = [each for each in binder.work if isinstance(each, Fitting)]
    removes = list(binder.names.replaced)
    return Binding(reads, writes, removes, binder.work, fittings, complete=binder.is_complete)


def _renaming(step: Rename, view: View) -> Binding:
    view.need_all(None)
    features = [name for name in view.columns if name not in view.hidden]
    names = step.new_names(features, view.hidden)
    changed = {name: names[name] for name in features if names[name] != name}
    binding = _writing(renamed(list(changed)).name.map(changed.__getitem__), view)
    return replace(binding, removes=list(changed), renames=changed)


def _selection(step: Selection, view: View) -> Binding:
    view.need_all(step.columns)
    choice, targets = step.choice, view.setting.targets
    with blaming(step.call.name):
        folds = view.folds(choice.folds)
        skipped = {*view.hidden, *([choice.folds] if isinstance(choice.folds, str) else [])}
        chosen = candidate_names(view.schema, step.columns, choice.suits, skipped, targets)
        view.refuse_weight(chosen)
        target = view.target() if choice.supervised else None
    if not chosen:
        return Binding(scores=SCORES_SCHEMA.to_frame())
    candidates = Candidates(
        [view.columns[name] for name in chosen],
        target,
        view.setting.task,
        folds,
        view.setting.source.is_presampled and not view.setting.weight,
    )
    learner = view.once(
        (*candidates.columns, target, folds),
        lambda: Learner(choice.choose(candidates), step.call.name, reshapes=True),
    )
    if learner.result is None:
        return Binding(chosen, learners=[learner], complete=False, stops_speculation=True)
    table = learner.result.select(pl.selectors.by_name(*SCORES_SCHEMA, require_all=False))
    table = table.cast({name: SCORES_SCHEMA[name] for name in table.columns})
    scores = pl.concat([SCORES_SCHEMA.to_frame(), table], how="diagonal")
    dropped = scores["feature"].filter(~scores["kept"]).drop_nulls().to_list()
    return Binding(chosen, removes=list(dict.fromkeys(dropped)), scores=scores)
