"""Reading a raw table: counts from all its rows, and a sample for a closer look."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

import polars as pl

from polars_fe import checks, exprs, limits
from polars_fe.explore.column import Column, Counted, Outcome
from polars_fe.explore.quantities import Dates
from polars_fe.explore.text_kinds import Quantities, read_texts
from polars_fe.frames import Frame, as_polars
from polars_fe.graph import ColumnNode, Formula
from polars_fe.graph.lowering import positions
from polars_fe.scan.sample import check_sampling, sample
from polars_fe.scan.source import has_a_value
from polars_fe.scan.streamed import source_of
from polars_fe.selection.duplicates import find_copies
from polars_fe.selection.score import any_type, columns_of, each_column, is_plain
from polars_fe.stats.base import Learning, ask, both, known, together, with_nans
from polars_fe.stats.distinct import LeastHashes
from polars_fe.stats.skew import Skew
from polars_fe.stats.tallies import Missing, for_numpy
from polars_fe.stats.target import TASKS, Task, learn_target

MAX_ROWS = 50_000
_GLANCE = 200
_HELD_HASHES, _LEAST_HELD = 100_000, 1000


class Survey(NamedTuple):
    """`columns` has the target too. `outcome` is None if the sample has none to learn from."""

    columns: list[Column]
    blank_rows: int
    outcome: Outcome | None


def survey(frame: Frame, target: str | None, task: Task, max_rows: int | None, seed: int) -> Survey:
    """One scan, and two more if some columns may be copies."""
    checks.one_of("task", task, TASKS)
    checks.require(task is None or target is not None, "task", "come with a `target`", task)
    check_sampling(max_rows, seed)
    source = source_of(as_polars(frame))
    source.check_has_rows()
    columns_of(source.schema, [], any_type, target)
    nodes = {name: ColumnNode(name, dtype, source=True) for name, dtype in source.schema.items()}
    checks.require(bool(nodes), "frame", "have columns", 0)
    every, y = list(nodes.values()), None if target is None else nodes[target]
    # A wide table holds less of each column.
    room = max(limits.HELD_VALUES // len(nodes), _LEAST_HELD)
    max_rows, hashes = max_rows and min(max_rows, room), LeastHashes(min(_HELD_HASHES, room))
    has_value = pl.when(has_a_value(source.schema)).then(True)
    filled = ColumnNode("filled", pl.Boolean(), Formula(has_value, every))
    is_small = source.rows is not None and source.rows <= (max_rows or source.rows)
    learners: list[Learning[Any]] = [
        sample(every, max_rows, seed, required=[filled]),
        ask(Missing(), filled),
        each_column([] if is_small else every, lambda x: _counted(x, hashes)),
        learn_target(y, task) if y else known(None),
    ]
    drawn, (blank_rows, _), counts, described = source.learn(together(learners))
    checks.require(drawn.out_of > 0, "frame", "have a row with a value", 0)
    raw = dict(zip(nodes, drawn.columns, strict=True))
    features = {x: raw[x.name] for x in every if x is not y and is_plain(x.dtype)}
    copies = source.learn(find_copies(suspects)) if (suspects := _alike(features)) else {}
    outcome = None if target is None else _outcome(raw[target], described.classes)
    columns = [
        Column(name, series, None if name == target else outcome, copy_of=copies.get(name))
        for name, series in raw.items()
    ]
    if drawn.rows < drawn.out_of:
        for column, own in zip(columns, counts, strict=True):
            column.counted = own._replace(missing=own.missing - int(blank_rows))
    _read_texts(columns)
    return Survey(columns, int(blank_rows), outcome)


def _counted(x: ColumnNode, hashes: LeastHashes) -> Learning[Counted]:
    distinct = ask(hashes, x) if any_type(x.dtype) else known(None)
    skew = ask(Skew(), for_numpy(x)) if x.dtype.is_numeric() else known(None)
    (missing, rows), (least, shape) = yield from both(ask(Missing(), x), both(distinct, skew))
    present = int(rows - missing)
    count = None if least is None else min(hashes.count(least), present)
    return Counted(int(missing), present, count, shape)


def _alike(samples: dict[ColumnNode, pl.Series]) -> list[ColumnNode]:
    """The columns that agree with another in some rows from all over the sample."""
    groups = defaultdict(list)
    for x, series in samples.items():
        cells = series.gather_every(len(series) // _GLANCE + 1).to_list()
        groups[tuple(cell if cell == cell else None for cell in cells)].append(x)
    return [x for group in groups.values() if len(group) > 1 for x in group]


def _outcome(y: pl.Series, classes: pl.Series | None) -> Outcome | None:
    numbers = y.cast(pl.Float64) if classes is None else positions(y, classes)
    outcome = Outcome(with_nans(numbers).astype(float), None if classes is None else len(classes))
    return outcome if outcome.entropy > 0 else None


def _read_texts(columns: list[Column]) -> None:
    has_floats = any(x.dtype.is_float() and x.levels for x in columns)
    texts = [x for x in columns if exprs.is_text(x.dtype) or _is_like_days(x)]
    for x, text in zip(
        texts, read_texts([x.raw for x in texts], has_floats=has_floats), strict=True
    ):
        if exprs.is_text(x.dtype) or (
            isinstance(text, Quantities) and isinstance(text.holds, Dates)
        ):
            x.text = text


def _is_like_days(x: Column) -> bool:
    """Readers take 20240309 for an integer."""
    ends: list[Any] = [x.raw.min(), x.raw.max()] if x.dtype.is_integer() else [None]
    return all(end is not None and 1900_01_01 <= end <= 2100_12_31 for end in ends)
