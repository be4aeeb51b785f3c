"""Making frames, and running queries."""

import threading
from collections.abc import Generator, Iterable, Sequence

import numpy as np
import polars as pl
from polars.lazyframe.group_by import LazyGroupBy

from polars_fe._polars.expressions import column

_AS_WRITTEN = pl.QueryOptFlags.none()
# Below this, handing work to threads or to the streaming engine costs more than it gains.
SMALL_ROWS = 30_000
_USUAL_TYPES = {"f64": pl.Float64(), "f32": pl.Float32(), "i64": pl.Int64(), "str": pl.String()}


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


def dtypes_of(frame: pl.DataFrame) -> list[pl.DataType]:
    """`frame.dtypes`, with one object for all columns of a usual type, which may be thousands."""
    spelled = enumerate(frame._df.dtype_strings())
    return [_USUAL_TYPES.get(name) or frame.to_series(at).dtype for at, name in spelled]


def series_of(numbers: np.ndarray, name: str = "") -> pl.Series:
    """A view of contiguous numbers, less the checks that `pl.Series` spends its time on."""
    make = getattr(pl._plr.PySeries, f"new_{numbers.dtype.kind}{8 * numbers.itemsize}")
    return pl.Series._from_pyseries(make(name, numbers, False))


def frame_of(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """Columns with distinct names as a frame; `pl.DataFrame` takes quadratic time over them."""
    return pl.DataFrame._from_pydf(pl._plr.PyDataFrame([column._s for column in columns]))


def frame_of_slices(parts: Iterable[tuple[tuple[pl.Series, int], str]], rows: int) -> pl.DataFrame:
    """From each series, `rows` from a start under a name, with no Python object for each."""
    columns = []
    for (series, start), name in parts:
        columns.append(column := series._s.slice(start, rows))
        column.rename(name)
    return pl.DataFrame._from_pydf(pl._plr.PyDataFrame(columns))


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
