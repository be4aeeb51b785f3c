"""Every call that Polars marks unstable or keeps private."""

import threading
from collections.abc import Callable, Generator, Mapping, Sequence

import polars as pl
from polars.lazyframe.group_by import LazyGroupBy

_AS_WRITTEN = pl.QueryOptFlags.none()
# Below this, handing work to threads or to the streaming engine costs more than it gains.
SMALL_ROWS = 30_000


def at_plan_time(
    exprs: Sequence[pl.Expr], build: Callable[[list[tuple[pl.Expr, pl.DataType]]], pl.Expr]
) -> pl.Expr:
    """Let `build` replace the expressions once their types are known."""
    return pl.pipe_with_dtype(exprs, build)


def is_row_wise(expr: pl.Expr, schema: Mapping[str, pl.DataType]) -> bool:
    if not expr.meta.is_row_separable(schema=schema):
        return False
    return expr.meta.is_length_preserving(schema=schema) or (
        is_scalar(expr, schema) and not expr.meta.root_names()
    )


def is_scalar(expr: pl.Expr, schema: Mapping[str, pl.DataType]) -> bool:
    return expr.meta.is_scalar(schema=schema)


def bin_index(x: pl.Expr, edges: pl.Series, *, right_closed: bool = False) -> pl.Expr:
    return x.bin_intervals(edges, labels=False, right_closed=right_closed)


def batches(query: pl.LazyFrame, rows: int) -> Generator[pl.DataFrame, None, None]:
    """At most `rows` at a time. Polars' own pieces stay whole if they can, to save a copy."""
    waiting: list[pl.DataFrame] = []
    held = 0
    for piece in query.collect_batches():
        waiting.append(piece)
        held += piece.height
        if held > rows // 4:
            yield from pl.concat(waiting).iter_slices(rows)
            waiting, held = [], 0
    if held:
        yield pl.concat(waiting)


def column(name: str) -> pl.Expr:
    """`pl.col` less its checks of type."""
    return pl.Expr._from_pyexpr(pl._plr.col(name))


def scalar_literal(one: pl.Series) -> pl.Expr:
    """The only value of a series; `pl.lit` would go through a Python object, and lose its type."""
    return pl.Expr._from_pyexpr(pl._plr.lit(one._s, False, True))


def number_literal(number: float) -> pl.Expr:
    """`pl.lit` less its dozen checks of type, which add up over thousands of columns."""
    return pl.Expr._from_pyexpr(pl._plr.lit(number, False, True))


def is_below(floats: pl.Series, bound: float, *, or_at: bool = False) -> pl.Series:
    """`floats < bound`, less the checks of type that would hold up other threads."""
    return pl.Series._from_pyseries((floats._s.lt_eq_f64 if or_at else floats._s.lt_f64)(bound))


def frame_of(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """Columns with distinct names as a frame; `pl.DataFrame` takes quadratic time over them."""
    return pl.DataFrame._from_pydf(pl._plr.PyDataFrame([column._s for column in columns]))


def adopt(instance: pl.Expr, expr: pl.Expr) -> None:
    """Make an instance of a subclass be this expression."""
    instance._pyexpr = expr._pyexpr


def collect_small(query: pl.LazyFrame) -> pl.DataFrame:
    """Run a query as written, in the calling thread's engine: planning would cost more."""
    return query.collect(engine="in-memory", optimizations=_AS_WRITTEN)


def is_polars_worker() -> bool:
    """Whether this thread is one of Polars' own, which is running a callback."""
    return isinstance(threading.current_thread(), threading._DummyThread)


def group_by(frame: pl.DataFrame, keys: Sequence[str]) -> LazyGroupBy:
    """For `collect_small`, whose engine hands plain keys over to the streaming one.

    That is slow on a small frame. And a worker that waits for it runs other callbacks meanwhile,
    each inside the last, until the stack is full. A key that isn't plain keeps the work in place.
    """
    stays = frame.height < SMALL_ROWS or is_polars_worker()
    return frame.lazy().group_by(column(key).slice(0) if stays else key for key in keys)
