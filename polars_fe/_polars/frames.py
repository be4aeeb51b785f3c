"""Making frames, and running queries."""

import threading
from collections.abc import Generator, Sequence

import polars as pl
from polars.lazyframe.group_by import LazyGroupBy

from polars_fe._polars.expressions import column

_AS_WRITTEN = pl.QueryOptFlags.none()
# Below this, handing work to threads or to the streaming engine costs more than it gains.
SMALL_ROWS = 30_000


def batches(query: pl.LazyFrame, rows: int) -> Generator[pl.DataFrame, None, None]:
    """At most `rows` at a time. Polars' own pieces stay whole if they can, to save a copy."""
    waiting: list[pl.DataFrame] = []
    held = 0
    for piece in query.collect_batches(engine="streaming"):
        waiting.append(piece)
        held += piece.height
        if held + piece.height > rows:
            yield from pl.concat(waiting).iter_slices(rows)
            waiting, held = [], 0
    if held:
        yield pl.concat(waiting)


def is_below(floats: pl.Series, bound: float, *, or_at: bool = False) -> pl.Series:
    """`floats < bound`, less the checks of type that would hold up other threads."""
    return pl.Series._from_pyseries((floats._s.lt_eq_f64 if or_at else floats._s.lt_f64)(bound))


def frame_of(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """Columns with distinct names as a frame; `pl.DataFrame` takes quadratic time over them."""
    return pl.DataFrame._from_pydf(pl._plr.PyDataFrame([column._s for column in columns]))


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
