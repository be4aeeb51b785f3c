"""Categories as what the target did in them, without letting a row see its own target."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import polars as pl

from polars_fe import checks
from polars_fe.core.data import Data
from polars_fe.core.learned import Learned, Params
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Outputs, Rule, Supervision, always, from_data
from polars_fe.core.transform import transform
from polars_fe.errors import FeatureError
from polars_fe.graph.lowering import positions
from polars_fe.numerics import Array
from polars_fe.numerics.weights import as_counts
from polars_fe.numerics.woe import evidence
from polars_fe.stats.base import Learning
from polars_fe.stats.counts import as_category
from polars_fe.stats.target import positive_class
from polars_fe.transforms.categories import labels_of, row_of, with_overall
from polars_fe.transforms.intervals import with_intervals
from polars_fe.transforms.target_sums import MOST_FOLDS, learn_outcome, target_sums

# What a table's columns of encoded values are called; a class may follow.
_ENCODING = "encoding"


class _Views:
    """The ways to look at the data: once for each fold's rows, and last for new rows.

    Arrays have views on their second last axis, and cells or groups on their last.
    """

    def __init__(self, cells: pl.DataFrame, groups: int, ordered: bool) -> None:
        self.cells, self.groups, self.ordered = cells, groups, ordered
        self.group = cells["group"].to_numpy()

    def visible(self, sums: Array) -> Array:
        """The sums that each view may see.

        Folds before and after are added up. Subtracting a fold from the total would leave the
        rounding of its own targets behind, and that is a leak.
        """
        kinds, folds, cells = sums.shape
        if folds == 1:
            return sums
        seen = np.zeros((kinds, folds + 1, cells))
        after = np.zeros((kinds, cells))
        for fold in range(folds):
            np.add(seen[:, fold], sums[:, fold], out=seen[:, fold + 1])
        for fold in () if self.ordered else reversed(range(folds)):
            seen[:, fold] += after
            after += sums[:, fold]
        return seen

    def by_group(self, values: Array) -> Array:
        present, starts = np.unique(self.group, return_index=True)
        totals = np.zeros((*values.shape[:-1], self.groups))
        totals[..., present] = np.add.reduceat(values, starts, axis=-1)
        return totals

    def by_cell(self, totals: Array) -> Array:
        return totals if self.groups == 1 else totals[..., self.group]

    def fill_blind(self, values: Array, rows: Array) -> Array:
        """Where a view has none of a group's `rows`, use the category's value over all groups."""
        if self.groups == 1 or rows.all():
            return values
        first = int(self.group.searchsorted(self.groups - 1))
        categories = self.cells["category"]
        overall = positions(categories, categories[first:]).to_numpy() + first
        return np.where(self.by_cell(rows) > 0, values, values[..., overall])


def _by_view(name: str, values: Array) -> dict[str, Array]:
    return {name: values[-1], **{f"_{name} {fold}": v for fold, v in enumerate(values[:-1])}}


def _for_each_row(name: str, read: Callable[[str], Any], index: pl.Expr, p: Params) -> pl.Expr:
    """The value at `index` in the view that suits each row."""
    if p.folds is None:
        return p.gather(pl.Series(read(name)).fill_nan(None), index)
    views = [pl.Series(read(f"_{name} {fold}")).alias("") for fold in range(p.folds.size)]
    values = pl.concat(views, rechunk=True).fill_nan(None)
    return p.gather(values, p.folds.number.ref * len(views[0]) + index)


def _supervision(target: str | None, folds: int | str | None, ordered: bool) -> Supervision:
    checks.require(isinstance(target, str | None), "target", "be a column's name", target)
    if not isinstance(folds, str):
        if folds is not None:
            checks.count("folds", folds, 2, MOST_FOLDS)
        must = "name a column of periods, such as months, when `ordered=True`"
        checks.require(not ordered, "folds", must, folds)
    checks.require(folds is None or folds != target, "folds", "not be the target", folds)
    return Supervision(target, folds, ordered)


def _shrunk(cell: Array, total: Array, smooth: float | str) -> Array:
    """Means, drawn towards the prior. Both arrays hold a count, a sum and a sum of squares."""
    n, prior = cell[0], total[1] / total[0]
    mean = cell[1] / n
    if smooth == "auto":
        spread = n * np.maximum(total[2] / total[0] - prior * prior, 0)
        trust = spread / (spread + np.maximum(cell[2] / n - mean * mean, 0))
    else:
        trust = n / (n + smooth)
    means: Array = np.where(trust > 0, trust * mean + (1 - trust) * prior, prior)
    return means


@transform
def target_encode(
    columns: Columns,
    *,
    target: str | None = None,
    folds: int | str | None = 5,
    smooth: float | Literal["auto"] = "auto",
    ordered: bool = False,
    keep: bool = False,
) -> Rule:
    """Replace each category with its mean target, drawn towards the overall mean.

    Two classes give the rate of the later one. More give a column `{column}_{class}` for each,
    which needs a fit. `keep=True` keeps the input, and a single result is then `{column}_encoded`.
    Missing is a category, and an unseen one gets the overall mean. `smooth` is the weight of that
    mean in rows, or "auto" for scikit-learn's empirical Bayes estimate, which fully trusts a
    category whose targets all agree.

    Training rows, and all rows inline, get values from the other `folds`: a count, or a column of
    labels. With `ordered`, they see only folds with smaller labels, so the first fold gets null.
    With `folds=None` all rows get the same values, which hold their own targets: that is safe only
    for a few large categories, such as bins.

    >>> df = pl.DataFrame({"c": ["a", "a", "a"], "month": [1, 2, 3], "y": [2.0, 4.0, 9.0]})
    >>> df.select(fe.target_encode("c", target="y", folds="month", ordered=True))
    shape: (3, 1)
    ┌──────┐
    │ c    │
    │ ---  │
    │ f64  │
    ╞══════╡
    │ null │
    │ 2.0  │
    │ 3.0  │
    └──────┘
    """
    supervision = _supervision(target, folds, ordered)
    usable = smooth == "auto" or (checks.is_number(smooth) and float(smooth) >= 0)
    checks.require(usable, "smooth", 'be "auto" or a number of at least 0', smooth)
    single = "_encoded" if keep else ""

    def learn(data: Data) -> Learning[Learned]:
        outcome = yield from learn_outcome(data)
        cells, sums = yield from target_sums(data, data.x, outcome)
        views, classes = _Views(cells, data.size, ordered), outcome.target.classes
        seen = views.visible(sums)
        n = outcome.rows(seen)
        if classes is None:
            suffixes = {"": 0}
        else:
            each = {f"_{label}": i for i, label in enumerate(labels_of(classes))}
            suffixes = each if len(each) > 2 else {"": 1}
        table = {"count": as_counts(n[-1])}
        priors: dict[str, Array] = {}
        for suffix, i in suffixes.items():
            cell = seen if classes is None else np.stack([n, seen[i], seen[i]])
            total = views.by_group(cell)
            means = views.fill_blind(_shrunk(cell, views.by_cell(total), smooth), total[0])
            prior = total[1] / total[0]
            prior = np.where(total[0] > 0, prior, prior[:, -1:])
            table |= _by_view(_ENCODING + suffix, means * outcome.unit + outcome.anchor)
            priors |= _by_view(f"prior{suffix}", prior * outcome.unit + outcome.anchor)
        return Learned(_finished(cells, table, data), **priors)

    def apply(x: pl.Expr, p: Params) -> Outputs:
        suffixes = [c.removeprefix(_ENCODING) for c in p.table.columns if c.startswith(_ENCODING)]
        row = p.compute_once(row_of(x, p))
        group = p.groups.number.ref if p.groups else pl.lit(0, pl.UInt32)
        return {
            p.name + (suffix or single): _for_each_row(
                _ENCODING + suffix, p.table.get_column, row, p
            ).fill_null(_for_each_row(f"prior{suffix}", p.scalars.__getitem__, group, p))
            for suffix in suffixes
        }

    return Rule(
        apply,
        learn,
        takes=as_category,
        gives=always(pl.Float64),
        names=from_data,
        inline_names=lambda names: [names[0] + single],
        replaces=not keep,
        any_type=True,
        supervision=supervision,
    )


def _finished(cells: pl.DataFrame, columns: dict[str, Array], data: Data) -> pl.DataFrame:
    table = cells.hstack([pl.Series(name, values) for name, values in columns.items()])
    return with_overall(with_intervals(table, data.x, data.groups), data.size)


@transform
def woe_encode(
    columns: Columns,
    *,
    target: str | None = None,
    positive: Any = None,
    folds: int | str | None = 5,
    smooth: float = 0.5,
    ordered: bool = False,
) -> Rule:
    """Replace each category with its weight of evidence: ln(share of positives / of negatives).

    `positive` is the later of two classes unless it is named; all others are negative. Each
    category gains `smooth` rows of the rarer class, and as many of the other as keep the base rate,
    which draws small categories towards 0. Missing is a category, and an unseen one gives 0.
    `params` shows the scorecard, by interval if the input is binned.

    Training rows, and all rows inline, get values from the other `folds`: a count, or a column of
    labels. With `ordered`, they see only folds with smaller labels, so the first fold gets 0.
    With `folds=None` all rows get the scorecard's values, which hold their own targets: that is
    safe only for a few large categories, such as bins.

    >>> df = pl.DataFrame({"c": list("aaaabbbb"), "y": [1, 1, 1, 0, 0, 0, 0, 1]})
    >>> fitted = fe.woe_encode("c").fit(df, target="y")
    >>> fitted.transform(pl.DataFrame({"c": ["a", "b", "new"]}), training=False)
    shape: (3, 1)
    ┌───────────┐
    │ c         │
    │ ---       │
    │ f64       │
    ╞═══════════╡
    │ 0.847298  │
    │ -0.847298 │
    │ 0.0       │
    └───────────┘
    """
    supervision = _supervision(target, folds, ordered)
    checks.number("smooth", smooth, 0)

    def learn(data: Data) -> Learning[Learned]:
        outcome = yield from learn_outcome(data, needs_classes=True)
        assert outcome.target.classes is not None
        chosen = positive_class(outcome.target.name, outcome.target.classes, positive)
        cells, sums = yield from target_sums(data, data.x, outcome)
        views = _Views(cells, data.size, ordered)
        good, n = views.visible(np.stack([sums[chosen], outcome.rows(sums)]))
        woe, iv = evidence(good, n - good, smooth, lambda v: views.by_cell(views.by_group(v)))
        if not np.isfinite(woe).all():
            category = cells["category"][int(np.isfinite(woe).all(axis=0).argmin())]
            raise FeatureError(
                "a category with one class, in all or outside a fold, has no finite weight; "
                f"set `smooth` above 0, got {category!r}"
            )
        table = {
            "count": as_counts(n[-1]),
            "positives": as_counts(good[-1]),
            **_by_view("woe", views.fill_blind(woe, views.by_group(n))),
            "iv": iv[-1],
        }
        return Learned(_finished(cells, table, data))

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        return _for_each_row("woe", p.table.get_column, row_of(x, p), p).fill_null(0.0)

    return Rule(
        apply, learn, None, as_category, always(pl.Float64), any_type=True, supervision=supervision
    )
