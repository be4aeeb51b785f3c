"""Cutting numbers where the target changes."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from polars_fe import checks
from polars_fe.core.data import Data
from polars_fe.core.learned import Learned, Params
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Rule, Supervision
from polars_fe.core.transform import transform
from polars_fe.numerics import Array
from polars_fe.numerics.partition import best_cuts
from polars_fe.numerics.woe import evidence
from polars_fe.stats.base import Learning, known
from polars_fe.stats.target import positive_class
from polars_fe.transforms.binning import binner
from polars_fe.transforms.categories import with_overall
from polars_fe.transforms.intervals import intervals
from polars_fe.transforms.target_sums import Outcome, learn_outcome, target_sums

_CANDIDATES = 100
# The default of `woe_encode`, so that both show the same scorecard.
_SMOOTH = 0.5
# As good as none, and safe to divide by.
_LEAST_KURTOSIS = 1e-6


def _candidates(data: Data, outcome: Outcome, right_closed: bool) -> Learning[list[Array]]:
    """For each group, the edges to choose from: values at percentiles, and beside ties."""
    x, y = data.x, outcome.target.value
    checks.table_cells(data.size * _CANDIDATES * 2, "the groups and candidate edges")
    labelled = x.derive(pl.when(y.ref.is_not_null()).then(x.ref), x.dtype, y)
    levels = np.linspace(0, 1, _CANDIDATES + 1)
    found = yield from replace(data, columns=[labelled]).quantiles(levels)
    edges = []
    for marks in found.under if right_closed else found.over:
        values, times = np.unique(marks + 0.0, return_counts=True)
        beside = np.nextafter(values[times > 1], -np.inf if right_closed else np.inf)
        edges.append(np.union1d(values, beside[np.isfinite(beside)]))
    return edges


def _surprise(gap: Array, rows: Array, jump: float) -> Array:
    """Twice the log-likelihood ratio of `rows` standardized targets that sum to `gap`.

    The normal law's `gap**2 / rows` takes a few large targets in one bin for signal. This is
    Bennett's form of it, for a sum of rare jumps, whose size is the root of the excess kurtosis.
    """
    excess = jump * np.abs(gap) / rows
    return np.asarray(2 * rows / jump**2 * ((1 + excess) * np.log1p(excess) - excess))


@dataclass(frozen=True)
class _Scorecard:
    """Chooses and describes the bins of one group. `chosen` is the positive class, if any."""

    outcome: Outcome
    chosen: int | None
    min_share: float
    monotonic: bool
    right_closed: bool

    def table(self, group: int, edges: Array, cells: Array, sums: Array) -> pl.DataFrame:
        """`cells` numbers the columns of `sums` by the edges passed; a last -1 is for missing."""
        valued = int((cells >= 0).sum())
        cuts = np.array(self._cuts(sums[:, :valued]), int)
        # Empty cells leave a choice of edges; the one on the closed side is a value of the data.
        inner = edges[cells[cuts - 1] if self.right_closed else cells[cuts] - 1].tolist()
        missing = len(cells) - valued
        bins = np.add.reduceat(sums, [0, *cuts] + [valued] * missing, axis=1)
        return pl.DataFrame(
            {
                "group": np.full(bins.shape[1], group, np.uint32),
                "interval": intervals(inner, self.right_closed) + ["missing"] * missing,
                "edge": pl.Series([None, *inner] + [None] * missing, dtype=pl.Float64),
                "_start": pl.Series([None, *inner] + [math.inf] * missing, dtype=pl.Float64),
                **self._described(bins),
            }
        )

    def _described(self, bins: Array) -> dict[str, Array]:
        n = self.outcome.rows(bins)
        columns = {"count": n.astype(np.int64)}
        if self.outcome.target.classes is None:
            columns["mean"] = bins[1] / n * self.outcome.unit + self.outcome.anchor
        elif self.chosen is not None:
            good = bins[self.chosen]
            columns["positives"] = good.astype(np.int64)
            columns["woe"], columns["iv"] = evidence(good, n - good, _SMOOTH)
        return columns

    def _cuts(self, sums: Array) -> list[int]:
        n, is_number = self.outcome.rows(sums), self.outcome.target.classes is None
        rows = n.sum()
        if is_number:
            mean, squares, cubes, fourths = sums[1:].sum(axis=1) / rows
            variance = squares - mean**2
            if not variance > 1e-12 * squares:
                return []
            fourth_moment = fourths - 4 * mean * cubes + 6 * mean**2 * squares - 3 * mean**4
            jump = math.sqrt(max(fourth_moment / variance**2 - 3, _LEAST_KURTOSIS))
            sums = np.stack([n, (sums[1] - n * mean) / math.sqrt(variance)])
        elif self.chosen is not None:
            sums = np.stack([n, sums[self.chosen], n - sums[self.chosen]])
        else:
            sums = np.vstack([n, sums[sums.any(axis=1)]])

        def merit(bins: Array) -> Array:
            """Twice the log-likelihood, up to a constant."""
            size, rest = bins[0], bins[1:]
            terms = _surprise(rest, size, jump) if is_number else 2 * rest * np.log(rest / size)
            return np.where(size / rows >= self.min_share, np.nansum(terms, axis=0), -np.inf)

        # What the best of so many cuts gains on noise one time in twenty, or BIC's price if that
        # is higher; each class beyond two is one more free parameter.
        price = max(min(3.84 + 2 * math.log(max(len(n) - 1, 1)), 10), math.log(rows))
        penalty = price + max(len(sums) - 3, 0) * max(math.log(rows), 3)
        return best_cuts(sums, merit, penalty, sums[:2] if self.monotonic else None)


@transform
def bin_by_target(
    columns: Columns,
    *,
    target: str | None = None,
    positive: Any = None,
    min_share: float = 0.05,
    monotonic: bool = False,
    labels: Sequence[str] | None = None,
    right_closed: bool = False,
) -> Rule:
    """Cut where the target changes, into bins that each hold at least `min_share` of the values.

    Of all ways to cut at percentiles, it takes the one that explains the target best, and each
    cut must explain more than chance would: a column of noise stays one bin. With `monotonic`,
    the mean target only rises or only falls from bin to bin. Missing values stay missing,
    and don't count towards `min_share`.

    The target holds classes or numbers. With two classes, or a named `positive` one, `params` is
    a scorecard: interval, count, positives, WoE and IV. The edges come from all training rows.

    >>> df = pl.DataFrame({"x": range(40), "y": [0] * 25 + [1] * 15})
    >>> fitted = fe.bin_by_target("x").fit(df, target="y")
    >>> fitted.transform(pl.DataFrame({"x": [24, 25]}))
    shape: (2, 1)
    ┌─────┐
    │ x   │
    │ --- │
    │ u32 │
    ╞═════╡
    │ 0   │
    │ 1   │
    └─────┘
    """
    checks.require(isinstance(target, str | None), "target", "be a column's name", target)
    checks.number("min_share", min_share, 0, 0.5)
    checks.one_of("monotonic", monotonic, (True, False))

    def cutter(edges: pl.DataFrame) -> Rule:
        bins = len(labels) if isinstance(labels, Sequence) else 0
        return binner(lambda _: known(edges), bins, labels, right_closed)

    gives = cutter(pl.DataFrame()).gives

    def learn(data: Data) -> Learning[Learned]:
        outcome = yield from learn_outcome(data, needs_classes=positive is not None)
        outcome = outcome._replace(degree=4)
        classes, chosen = outcome.target.classes, None
        if classes is not None and (len(classes) == 2 or positive is not None or monotonic):
            chosen = positive_class(outcome.target.name, classes, positive)
        checks.table_cells((2 * _CANDIDATES) ** 2 * outcome.width, "the candidate bins and classes")
        edges = yield from _candidates(data, outcome, right_closed)
        numbers = np.arange(data.size, dtype=np.uint32).repeat([len(own) for own in edges])
        fine = Learned(pl.DataFrame({"group": numbers, "edge": np.concatenate(edges)}))
        card = _Scorecard(outcome, chosen, min_share, monotonic, right_closed)

        def tables(groups: int, *_: object) -> Learning[list[pl.DataFrame]]:
            # Each group has cells of its own, so all rows together are counted apart.
            first = 0 if groups else data.size - 1
            part = data if groups else replace(data, keys=(), groups=None)
            own = fine if groups else Learned(pl.DataFrame({"edge": edges[-1]}))
            code = part.derive(
                own, lambda x, p: p.edges_passed(x, "edge", right_closed=right_closed), pl.UInt32()
            )
            cells, sums = yield from target_sums(part, code, outcome)
            codes = cells["category"].cast(pl.Int64).fill_null(-1).to_numpy()
            bounds = cells["group"].to_numpy().searchsorted(np.arange(max(groups, 1) + 1))
            return [
                card.table(g, edges[g], codes[start:stop], sums[:, 0, start:stop])
                for g, (start, stop) in enumerate(pairwise(bounds), first)
                if start < stop and codes[start] >= 0
            ]

        parts = yield from data.each_and_all(tables)
        table = with_overall(pl.concat([t for part in parts for t in part]), data.size)
        # The other binners' check that the labels fit.
        check = cutter(table.drop_nulls("edge")).learn
        assert check is not None
        yield from check(data)
        return Learned(table)

    def apply(x: pl.Expr, p: Params) -> pl.Expr:
        # The row for missing values starts at infinity, which no value may reach.
        finite = x.clip(upper_bound=sys.float_info.max)
        code = p.edges_passed(finite, "_start", right_closed=right_closed) - 1
        return code if labels is None else p.gather(pl.Series(labels, dtype=gives(())), code)

    return Rule(apply, learn, gives=gives, supervision=Supervision(target))
