"""Fitting and transforming on a Dask cluster, one task for each partition."""

from __future__ import annotations

import itertools
import os
import pickle
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_fe import checks, limits
from polars_fe._polars.repeatable import check_repeatable
from polars_fe.core.operation import Expression
from polars_fe.core.resolve import Columns
from polars_fe.core.step import Fittable
from polars_fe.errors import FeatureError, blaming, import_extra
from polars_fe.fitted import FittedPipeline
from polars_fe.fitting.planner import fit_source
from polars_fe.history.plan import HistoryPlan
from polars_fe.model.history import checked_history
from polars_fe.model.order import check_order
from polars_fe.model.state import State
from polars_fe.pipeline import Pipeline
from polars_fe.scan.job import Job, OnRows
from polars_fe.scan.streamed import Streamed
from polars_fe.stats.target import Task

if TYPE_CHECKING:
    from distributed import Client

distributed = import_extra("distributed", "dask")
cloudpickle = import_extra("cloudpickle", "dask")

__all__ = ["fit", "sink_parquet"]


def fit(
    pipeline: Fittable,
    partitions: Sequence[pl.LazyFrame],
    *,
    client: Client,
    target: str | None = None,
    weight: str | None = None,
    passthrough: Columns = (),
    task: Task = None,
    progress: bool | None = None,
) -> FittedPipeline:
    """Fit on the partitions, as `pipeline.fit` would on their concatenation.

    Each partition is a scan, such as `pl.scan_parquet(path)`, that both this process and the
    workers can read. Only summaries travel.

    >>> from polars_fe import dask
    >>> parts = [pl.scan_parquet(path) for path in paths]  # doctest: +SKIP
    >>> fitted = dask.fit(fe.robust_scale("x"), parts, client=client)  # doctest: +SKIP
    """
    with blaming("dask.fit"):
        steps = Pipeline(pipeline).steps  # type: ignore[arg-type]
        source = _OnCluster(partitions, client)
    state = fit_source(steps, source, target, passthrough, task, progress, weight)
    with blaming("dask.fit"):
        _check_same_on_workers(state)
    return FittedPipeline(state)


def sink_parquet(
    fitted: FittedPipeline,
    partitions: Sequence[pl.LazyFrame],
    folder: str | os.PathLike[str],
    *,
    client: Client,
    training: bool | None = None,
    history: pl.LazyFrame | None = None,
    **options: Any,
) -> list[Path]:
    """Transform each partition into one file in `folder`, and return their paths, in order.

    The folder must be new or empty, on a file system that the workers share with this process.
    It gets its files once all are written, or none. `options` go to `LazyFrame.sink_parquet`.
    Each task reads all of `history`; with `training=True`, that is all the partitions.

    >>> from polars_fe import dask
    >>> dask.sink_parquet(fitted, parts, "features", client=client)  # doctest: +SKIP
    """
    with blaming("dask.sink_parquet"):
        checks.require(isinstance(fitted, FittedPipeline), "fitted", "come from `fit`", fitted)
        checks.require(not options.keys() & {"lazy", "mkdir"}, "options", "be Parquet's", options)
        _check_same_on_workers(fitted.state)
        destination = _vacant(folder)
        source = _OnCluster(partitions, client)
        training, history = checked_history(fitted.state, training, history)
        if training and fitted.state.lookbacks:
            history = pl.concat(source.partitions)
        starts = source.first_rows(bool(training and fitted.state.order))
        queries = [
            fitted.query(partition, training, first_row, history)
            for partition, first_row in zip(source.partitions, starts, strict=True)
        ]
        if training:
            check_order(fitted.state, source)
        digits = max(len(str(len(queries) - 1)), 5)
        names = [f"part-{index:0{digits}}.parquet" for index in range(len(queries))]
        with _staged(destination) as staging:
            written = source.map(_write, [(query, str(staging), options) for query in queries])
            for name, draft in zip(names, written, strict=True):
                (staging / draft).rename(staging / name)
    return [destination / name for name in names]


def _vacant(folder: str | os.PathLike[str]) -> Path:
    checks.require("://" not in str(folder), "folder", "be a path, not a URL", folder)
    path = Path(folder).expanduser().resolve()
    vacant = not path.exists() or (path.is_dir() and not any(path.iterdir()))
    checks.require(vacant, "folder", "be new or empty, lest old files mix with new", str(folder))
    return path


@contextmanager
def _staged(destination: Path) -> Iterator[Path]:
    """A hidden folder, whose files reach the destination if all goes well.

    A new destination is that folder, renamed. One that exists holds it instead, and so keeps its
    owner, its mode and its place, even as a mount or a working folder.
    """
    exists = destination.exists()
    home = destination if exists else destination.parent
    staging = home / f".{destination.name[:50]}.{uuid.uuid4().hex}.partial"
    staging.mkdir(parents=True)
    moved: list[Path] = []
    try:
        yield staging
        # A worker that died left its draft behind.
        for draft in staging.glob("*.partial"):
            draft.unlink()
        if exists:
            for file in sorted(staging.glob("*.parquet")):
                moved.append(file.rename(destination / file.name))
        else:
            staging.rename(destination)
    except BaseException:
        for file in moved:
            file.unlink()
        raise
    finally:
        if staging.exists():
            # A cancelled task may still be running. Once the folder has moved, it can't add a file.
            shutil.rmtree(staging.rename(staging.with_suffix(".done")), ignore_errors=True)


def _check_same_on_workers(state: State) -> None:
    for operation in state.operations:
        if isinstance(operation, Expression):
            with blaming(operation.text):
                check_repeatable(operation.expr, operation.schema, across_versions=False)


class _OnCluster(Streamed):
    def __init__(self, partitions: Sequence[pl.LazyFrame], client: Client) -> None:
        checks.listed("partitions", partitions, pl.LazyFrame)
        checks.require(len(partitions) > 0, "partitions", "hold at least one frame", partitions)
        is_client = isinstance(client, distributed.Client)
        checks.require(is_client, "client", "be a `distributed.Client`", client)
        first = partitions[0].collect_schema()
        super().__init__([_like(first, frame, index) for index, frame in enumerate(partitions)])
        self._client: Any = client

    def _with_history(self, history: HistoryPlan) -> list[pl.LazyFrame]:
        step = history.stages[0][1][0].name
        raise FeatureError(
            f"a step learns from {step!r}, and a row's history may lie in another partition. Fit "
            "on one machine, with `pipeline.fit(pl.concat(partitions))`, which spills to disk"
        )

    def first_rows(self, needed: bool) -> Sequence[int]:
        return self._starts if needed else [0] * len(self.partitions)

    @cached_property
    def _starts(self) -> list[int]:
        tables = self._collect([partition.select(pl.len()) for partition in self.partitions[:-1]])
        return list(itertools.accumulate((table.item() for table in tables), initial=0))

    def _collect(self, queries: list[pl.LazyFrame]) -> list[pl.DataFrame]:
        return self.map(pl.LazyFrame.collect, [(query,) for query in queries])

    def map(self, function: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        futures = [self._submit(function, each) for each in arguments]
        with self._cancelling(futures):
            return [pickle.loads(result) for result in self._client.gather(futures)]

    def _run(self, job: Job, scans: list[tuple[pl.LazyFrame, int]], on_rows: OnRows) -> list[Any]:
        level = [self._submit(_summarize, (job, *scan)) for scan in scans]
        counts = [self._submit(_rows, (), future, priority=1) for future in level]
        # A fixed tree gives the same rounding in every run. Its merges go before further scans,
        # and only its root is held, so workers forget each summary once it is merged.
        while len(level) > 1:
            pairs = zip(level[::2], level[1::2], strict=False)
            odd = level[-1:] if len(level) % 2 else []
            level = [self._submit(_merge, (job,), *pair, priority=1) for pair in pairs] + odd
        with self._cancelling([*level, *counts]):
            for future in distributed.as_completed(counts, loop=self._client.loop):
                on_rows(pickle.loads(future.result()))
            summaries: list[Any] = pickle.loads(level[0].result())[1]
        return summaries

    def _submit(
        self,
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        *after: Any,
        priority: int = 0,
    ) -> Any:
        sizes = {name: value for name, value in vars(limits).items() if name.isupper()}
        call = cloudpickle.dumps((sizes, function, arguments))
        # A key of its own each time, or a file that was rewritten would give a stale result.
        key = f"polars_fe.{function.__name__.strip('_')}-{uuid.uuid4().hex}"
        return self._client.submit(
            _work, pl.__version__, call, *after, key=key, pure=False, priority=priority
        )

    @contextmanager
    def _cancelling(self, futures: list[Any]) -> Iterator[None]:
        try:
            yield
        except BaseException:
            for future in futures:
                future.release()
            raise


def _like(first: pl.Schema, frame: pl.LazyFrame, index: int) -> pl.LazyFrame:
    schema = frame.collect_schema()
    for name in (*first, *schema):
        if name not in first or name not in schema or first[name] != schema[name]:
            raise FeatureError(
                f"partitions must have the same columns and types; select or cast column {name!r}, "
                f"which is {first.get(name, 'absent')} in partition 0 and "
                f"{schema.get(name, 'absent')} in partition {index}"
            )
    return frame if schema == first else frame.select(pl.selectors.by_name(first.names()))


def _work(version: str, call: bytes, *earlier: bytes) -> bytes:
    """Run a call on a worker, with the caller's limits.

    It travels as bytes, so that Dask neither looks inside nor opens it before the version is
    checked, and so that a merge can't change a summary which a retry would need again.
    """
    if version != pl.__version__:
        raise FeatureError(f"install Polars {version} on the workers too, got {pl.__version__}")
    sizes, function, arguments = pickle.loads(call)
    vars(limits).update(sizes)
    result: bytes = cloudpickle.dumps(function(*arguments, *map(pickle.loads, earlier)))
    return result


# The rows that were read, and a summary for each statistic.
_Summaries = tuple[int, list[Any]]


def _summarize(job: Job, query: pl.LazyFrame, first_row: int) -> _Summaries:
    batches: list[int] = []
    summaries = job.stream(query, first_row, batches.append)
    return sum(batches), summaries


def _rows(part: _Summaries) -> int:
    return part[0]


def _merge(job: Job, left: _Summaries, right: _Summaries) -> _Summaries:
    return left[0] + right[0], job.merge(left[1], right[1])


def _write(query: pl.LazyFrame, staging: str, options: dict[str, Any]) -> str:
    if not os.path.isdir(staging):
        raise FeatureError(f"`folder` must be on a file system that workers share, got {staging}")
    # Each attempt has its own file, since a worker that was given up for dead may write on.
    draft = f"{uuid.uuid4().hex}.partial"
    query.sink_parquet(Path(staging, draft), **options)
    return draft
