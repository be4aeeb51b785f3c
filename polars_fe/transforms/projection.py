"""Projections of several columns on a few axes, learned from one scan of cross-products."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import compress

import numpy as np
import polars as pl

from polars_fe import _polars, checks
from polars_fe.core.data import Data
from polars_fe.core.learned import Learned, Params
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Outputs, Rule, Supervision, from_data
from polars_fe.core.transform import transform
from polars_fe.errors import FeatureError
from polars_fe.numerics import Array
from polars_fe.stats.base import Learning
from polars_fe.stats.cross_products import Products, cross_products, require_rows
from polars_fe.stats.target import learn_classes

# Below this share of the largest, an eigenvalue of a correlation matrix is rounding error.
_NOISE = 1e-14
# scikit-learn's cut-off for the singular values of a discriminant analysis.
_LDA_TOLERANCE = 1e-4
_TIED = 1e-9
# From this width, finding all axes costs more than the scan. An eigenvalue of the covariance keeps
# twelve digits down to this share of the largest.
_MANY_COLUMNS, _LEAST_LEADING = 100, 1e-4
# In standard deviations.
_NEAR = 64


@transform
def pca(columns: Columns, n_components: int | float) -> Rule:
    """Project on the principal axes, as `pc1`, `pc2` and so on.

    `n_components` is a count, or the share of variance to exceed, between 0 and 1. The columns
    are centred but not scaled: nest `standardize` if their units differ. It learns from complete
    rows. Components beyond the rank of the data are zero. `fitted.params` has each axis's
    `explained_variance`, `explained_variance_ratio` and weights.

    >>> df = pl.DataFrame({"a": [0, 3, 6], "b": [0, 4, 8]})
    >>> df.select(fe.pca(["a", "b"], 1).round(9))["pc1"].to_list()
    [-5.0, 0.0, 5.0]
    """
    count = int(n_components) if checks.is_count(n_components) else None
    holds = checks.is_number(n_components) and n_components > 0 and (count or n_components < 1)
    checks.require(
        bool(holds), "n_components", "be a count, or a share between 0 and 1", n_components
    )

    def learn(data: Data) -> Learning[Learned]:
        _refuse_groups(data)
        products = require_rows((yield from cross_products(data.columns)), data.columns)
        axes, spreads, shares = _leading_axes(products, count) or _principal_axes(products)
        names = [x.name for x in data.columns]
        enough = int(np.searchsorted(shares.cumsum(), n_components + 1e-13, side="right")) + 1
        size = count or max(min(enough, len(axes)), 1)
        axes = _signed(axes, axes[:, np.argsort(names)], _largest)
        figures = {"explained_variance": spreads**2, "explained_variance_ratio": shares}
        return _learned("pc", size, names, products, axes, figures)

    def invert(ys: Mapping[str, pl.Expr], p: Params) -> list[pl.Expr]:
        axes = dict(zip(p.table["category"], _axes(p), strict=True))
        parts = p.dot(list(ys.values()), np.array([axes[name] for name in ys]).T)
        return [x + p[key] for x, key in zip(parts, _keys("mean", p.names), strict=True)]

    return Rule(_project, learn, invert, names=_names("pc", count), joint=True, replaces=True)


@transform
def lda(columns: Columns, n_components: int | None = None, *, target: str | None = None) -> Rule:
    """Project on the axes that best separate the target's classes, as `ld1`, `ld2` and so on.

    There are at most as many as columns, and one fewer than classes, which is the default. Each
    has unit variance within the classes, and puts the first class on its negative side. It learns
    from complete rows. Columns that tell classes apart with no spread within them have no such
    scale, so they raise. Components beyond the rank of the data are zero. `fitted.params` has
    `explained_variance_ratio` and the weights.

    >>> df = pl.DataFrame({"a": [0, 2, 4, 6], "b": [1, 3, 3, 1], "y": ["p", "p", "q", "q"]})
    >>> df.select(fe.lda(["a", "b"], 1, target="y").round(9))["ld1"].to_list()
    [-3.0, -1.0, 1.0, 3.0]
    """
    if n_components is not None:
        checks.count("n_components", n_components)
    checks.require(isinstance(target, str | None), "target", "be the name of a column", target)

    def learn(data: Data) -> Learning[Learned]:
        _refuse_groups(data)
        y, classes = yield from learn_classes(data.target, data.task)
        size = n_components or min(len(classes) - 1, len(data.columns))
        checks.require(
            size < len(classes), "n_components", f"be less than the {len(classes)} classes", size
        )
        crossed = yield from cross_products(data.columns, by=y, groups=len(classes))
        by_class = require_rows(crossed, data.columns)
        if np.count_nonzero(by_class.n) < 2:
            raise FeatureError("only one class has complete rows; use `impute` first")
        whole = by_class.pooled()
        names = [x.name for x in data.columns]
        axes, spreads = _discriminant_axes(by_class, whole, names)
        figures = {"explained_variance_ratio": _shares(spreads)}
        return _learned("ld", size, names, whole, axes, figures)

    return Rule(
        _project,
        learn,
        names=_names("ld", n_components),
        joint=True,
        replaces=True,
        supervision=Supervision(target),
    )


def _refuse_groups(data: Data) -> None:
    if data.keys:
        raise FeatureError(
            "it can't learn `.over` groups, whose axes would mean different things in one column; "
            "scale by group in a step before it"
        )


def _names(prefix: str, count: int | None) -> Callable[[Sequence[str]], Sequence[str] | None]:
    def names(inputs: Sequence[str]) -> list[str]:
        assert count is not None
        must = f"be at most the number of columns, {len(inputs)}"
        checks.require(count <= len(inputs), "n_components", must, count)
        return _numbered(prefix, count)

    return from_data if count is None else names


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{i + 1}" for i in range(count)]


def _deviations(products: Products) -> Array:
    return np.asarray(np.sqrt(products.squares[0] / max(products.n[0] - 1, 1)) * products.unit[0])


def _leading_axes(products: Products, count: int | None) -> tuple[Array, Array, Array] | None:
    """`_principal_axes` for a few of many, from the covariance. None if one is too small for it."""
    std, width = _deviations(products), products.unit.shape[1]
    if count is None or width < _MANY_COLUMNS or 4 * count > width or not std.any():
        return None
    from scipy.linalg import eigh

    relative = std / std.max()
    covariance = np.nan_to_num(products.correlations()[0], copy=False) * np.outer(
        relative, relative
    )
    values, vectors = eigh(covariance, subset_by_index=[width - count, width - 1])
    if values[0] < _LEAST_LEADING * values[-1]:
        return None
    values, axes = values[::-1], vectors.T[::-1]
    return axes * (std > 0), np.sqrt(values) * std.max(), values / covariance.trace()


def _principal_axes(products: Products) -> tuple[Array, Array, Array]:
    """The axes that have any spread, as rows, their standard deviations and shares of variance.

    Eigenvalues of the covariance would lose the small components of columns in mixed units. So
    this factors the correlations, and takes the singular values of the rescaled factor.
    """
    std = _deviations(products)
    values, vectors = np.linalg.eigh(np.nan_to_num(products.correlations()[0]))
    real = values > _NOISE * values[-1]
    factor = (vectors[:, real] * np.sqrt(values[real])).T * std
    _, spreads, axes = np.linalg.svd(factor, full_matrices=False)
    return axes * (std > 0), spreads, _shares(spreads)


def _discriminant_axes(
    by_class: Products, whole: Products, names: Sequence[str]
) -> tuple[Array, Array]:
    """The axes that separate any classes, as rows, and the spread of the classes along each."""
    within = by_class.centred.sum(0) / whole.n[0]
    scale = np.where(within.diagonal() > 0, 1 / np.sqrt(within.diagonal()), 0)
    values, vectors = np.linalg.eigh(within * scale[:, None] * scale)
    real = values > _LDA_TOLERANCE**2
    gaps, weights = by_class.gaps(whole), np.sqrt(by_class.n / whole.n)[:, None]
    separating = (scale == 0) & (gaps * weights).any(axis=0)
    # With too few rows for the columns, some combination always separates, and means nothing.
    if max(whole.n[0], whole.rows[0]) - np.count_nonzero(by_class.n) > real.sum():
        flat = vectors[:, ~real]
        along_flat = (gaps * weights * scale) @ flat @ flat.T
        separating |= np.linalg.norm(along_flat, axis=0) > 10 * _LDA_TOLERANCE
    if separating.any():
        culprits = list(compress(names, separating))
        raise FeatureError(
            f"{culprits[:10]} tell classes apart with no spread within them, which may be a leak "
            "of the target; leave one or more of them out of `columns`"
        )
    whitening = scale[:, None] * vectors[:, real] / np.sqrt(values[real])
    centres = gaps @ whitening
    weighted = centres * weights
    _, spreads, turns = np.linalg.svd(weighted, full_matrices=False)
    real = spreads > max(_LDA_TOLERANCE * spreads.max(initial=0), _NOISE)
    axes = turns[real] @ whitening.T / whole.unit
    return _signed(axes, -turns[real] @ centres.T, _first), spreads[real]


def _largest(shares: Array) -> Array:
    return shares > 1 - _TIED


def _first(shares: Array) -> Array:
    return shares > _TIED


def _signed(axes: Array, marks: Array, counts: Callable[[Array], Array]) -> Array:
    """Turn each axis so that the first of its marks that counts, by relative size, is positive."""
    sizes = np.abs(marks)
    chosen = counts(sizes / sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    return np.where(marks[np.arange(len(marks)), chosen][:, None] < 0, -axes, axes)


def _shares(spreads: Array) -> Array:
    squares = (spreads / spreads.max(initial=0)) ** 2
    return np.asarray(squares / squares.sum())


def _keys(kind: str, names: Sequence[str]) -> list[str]:
    """What `params` calls each input's value. Two expressions may bring the same name."""
    repeats = Counter(names)
    return [
        f"{kind}:{name}" if repeats[name] == 1 else f"{kind} {i + 1}:{name}"
        for i, name in enumerate(names)
    ]


def _learned(
    prefix: str,
    size: int,
    names: Sequence[str],
    whole: Products,
    axes: Array,
    figures: Mapping[str, Array],
) -> Learned:
    """A table with `size` rows, one per axis, and the means."""
    numbers = np.column_stack([*figures.values(), axes])[:size]
    numbers = np.pad(numbers, [(0, size - len(numbers)), (0, 0)])
    table = _polars.frame_of(
        [
            pl.Series("group", np.zeros(size, np.uint32)),
            pl.Series("category", _numbered(prefix, size)),
            *map(pl.Series, [*figures, *_keys("weight", names)], numbers.T.copy()),
        ]
    )
    return Learned(table, **dict(zip(_keys("mean", names), whole.mean.T, strict=True)))


def _axes(p: Params) -> Array:
    return p.table[_keys("weight", p.names)].to_numpy()


def _project(xs: Sequence[pl.Expr], p: Params) -> Outputs:
    axes, means = _axes(p), np.concatenate([p.scalars[key] for key in _keys("mean", p.names)])
    are_small = bool((np.abs(axes) @ np.abs(means) <= _NEAR * _spreads(p)).all())
    projected = p.dot(xs, axes, means, centres_are_small=are_small)
    return list(zip(p.table["category"], projected, strict=True))


def _spreads(p: Params) -> Array | float:
    """The standard deviation along each axis; for `lda`, within the classes."""
    is_pca = "explained_variance" in p.table.columns
    return np.sqrt(p.table["explained_variance"].to_numpy()) if is_pca else 1.0
