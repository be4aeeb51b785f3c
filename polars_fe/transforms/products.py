"""Products of columns, and spline bases: what lets a linear model bend."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import mul

import polars as pl

from polars_fe import checks
from polars_fe.core.data import Data, as_divisor
from polars_fe.core.learned import Learned, Params
from polars_fe.core.resolve import Columns, parts_of
from polars_fe.core.rule import Outputs, Rule, from_data
from polars_fe.core.transform import transform
from polars_fe.stats.base import Learning

# A product, as the power of each input that it uses.
Term = Sequence[tuple[int, int]]


def _name(term: Term, names: Sequence[str]) -> str:
    return "*".join(names[i] if power == 1 else f"{names[i]}^{power}" for i, power in term)


def _products(terms: Iterator[Term], xs: Sequence[pl.Expr], names: Sequence[str]) -> Outputs:
    return [
        (_name(term, names), reduce(mul, (xs[i] if n == 1 else xs[i].pow(n) for i, n in term)))
        for term in terms
    ]


@transform
def polynomial(columns: Columns, degree: int = 2) -> Rule:
    """Add every product of 2 to `degree` of the columns, named like `a^2` and `a*b`.

    The inputs stay, and no constant column is written.

    >>> df = pl.DataFrame({"a": [1, 2], "b": [4, 5]})
    >>> df.with_columns(fe.polynomial(["a", "b"])).row(1, named=True)
    {'a': 2, 'b': 5, 'a^2': 4.0, 'a*b': 10.0, 'b^2': 25.0}
    """
    checks.count("degree", degree, 2, 100)

    def terms(width: int) -> Iterator[Term]:
        products = math.comb(width + degree, degree) - width - 1
        checks.output_width(products, "use fewer columns or a lower `degree`")
        for size in range(2, degree + 1):
            for factors in itertools.combinations_with_replacement(range(width), size):
                yield list(Counter(factors).items())

    return Rule(
        lambda xs, p: _products(terms(len(xs)), xs, p.names),
        names=lambda names: [_name(term, names) for term in terms(len(names))],
        joint=True,
    )


@transform
def interactions(columns: Columns, others: Columns | None = None) -> Rule:
    """Add the product of each pair of the columns, or of each column with each of `others`.

    `others` may be a transform: `interactions("age", one_hot(bin_quantile("income")))` gives
    age a slope of its own in each band of income.

    >>> df = pl.DataFrame({"a": [2], "b": [3], "c": [5]})
    >>> df.select(fe.interactions(cs.all())).row(0, named=True)
    {'a*b': 6.0, 'a*c': 10.0, 'b*c': 15.0}
    """
    if others is not None:
        parts_of(others, "others")

    def terms(width: int, split: int) -> Iterator[Term]:
        products = math.comb(width, 2) if others is None else split * (width - split)
        checks.output_width(products, "use fewer columns")
        pairs: Iterator[tuple[int, int]] = (
            itertools.combinations(range(width), 2)
            if others is None
            else itertools.product(range(split), range(split, width))
        )
        return ([(i, 1), (j, 1)] for i, j in pairs)

    def names(inputs: Sequence[str]) -> list[str]:
        return [_name(term, inputs) for term in terms(len(inputs), len(inputs))]

    return Rule(
        lambda xs, p: _products(terms(len(xs), p.split), xs, p.names),
        names=names if others is None else from_data,
        joint=True,
        others=others,
    )


@transform
def spline(columns: Columns, n_knots: int = 5, *, degree: int = 3, keep: bool = False) -> Rule:
    """A B-spline basis on knots spread evenly from the minimum to the maximum.

    It writes `n_knots + degree - 1` columns, `{column}_sp_0` and on, which sum to 1. Values beyond
    the range get the basis at its nearer end. In a pipeline, `keep=True` keeps the input.

    >>> df = pl.DataFrame({"x": [0.0, 1.0, 4.0]})
    >>> df.select(fe.spline("x", 3, degree=1)).to_dict(as_series=False)
    {'x_sp_0': [1.0, 0.5, 0.0], 'x_sp_1': [0.0, 0.5, 0.0], 'x_sp_2': [0.0, 0.0, 1.0]}
    """
    checks.count("n_knots", n_knots, 2)
    checks.count("degree", degree, 1, 10)
    width = n_knots + degree - 1
    checks.output_width(width, "use fewer knots")

    def names(inputs: Sequence[str]) -> list[str]:
        return [f"{inputs[0]}_sp_{i}" for i in range(width)]

    def learn(data: Data) -> Learning[Learned]:
        low, high = yield from data.extremes()
        return Learned(min=low, range=as_divisor(high - low))

    def apply(x: pl.Expr, p: Params) -> Outputs:
        knot = p.compute_once(
            p.divide(x - p["min"], p.scalars["range"]).clip(0.0, 1.0) * (n_knots - 1)
        )
        centres = (i - (degree - 1) / 2 for i in range(width))
        bells = (_bell(p.compute_once((knot - centre).abs()), degree) for centre in centres)
        return list(zip(names(p.names), bells, strict=True))

    return Rule(apply, learn, names=names, replaces=not keep)


def _bell(distance: pl.Expr, degree: int) -> pl.Expr:
    """The B-spline on unit knots at a distance from its centre, as a sum of truncated powers.

    Summing from the nearer end of its support halves the terms, and gives exact zeros outside.
    """
    pieces = (
        ((degree + 1) / 2 - k - distance).clip(0.0).pow(degree)
        * ((-1) ** k * math.comb(degree + 1, k) / math.factorial(degree))
        for k in range(degree // 2 + 1)
    )
    return pl.sum_horizontal(pieces, ignore_nulls=False)
