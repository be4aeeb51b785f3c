"""Embeddings that place all rows at once, and so have no row-wise form."""

from __future__ import annotations

import numpy as np
import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import as_number
from polars_fe.errors import FeatureError, blaming, import_extra
from polars_fe.frames import Frame, as_polars
from polars_fe.graph import ROW_NUMBER, ColumnNode, Formula
from polars_fe.numerics import Array
from polars_fe.scan.sample import check_sampling, sample
from polars_fe.scan.streamed import source_of
from polars_fe.selection.score import any_type, check_types, columns_of


def tsne(
    frame: Frame,
    columns: Columns | None = None,
    n_components: int = 2,
    *,
    perplexity: float = 30,
    passthrough: Columns = (),
    max_rows: int | None = 10_000,
    seed: int = 0,
    n_jobs: int = 1,
) -> pl.DataFrame:
    """Embed the numeric columns by t-SNE, as `tsne1`, `tsne2` and so on. Needs the `tsne` extra.

    It draws at most `max_rows` of the complete rows, and `row` has their numbers in the frame.
    `passthrough` columns, such as a label to colour by, come along and aren't embedded. Columns
    aren't scaled, so `standardize` them first if their units differ. `perplexity` is lowered to a
    third of the other rows where it is more than that.

    >>> df = pl.DataFrame({"a": [0, 1, None, 8, 9], "b": [1, 0, 5, 9, 8], "kind": list("ppqqq")})
    >>> embedded = fe.tsne(df, ["a", "b"], passthrough="kind")
    >>> embedded.columns, embedded["row"].to_list()
    (['row', 'tsne1', 'tsne2', 'kind'], [0, 1, 3, 4])
    """
    with blaming("tsne"):
        checks.count("n_components", n_components, 1, 3)
        checks.number("perplexity", perplexity, 1)
        checks.require(
            checks.is_count(n_jobs) and n_jobs != 0, "n_jobs", "be a count or -1", n_jobs
        )
        check_sampling(max_rows, seed)
        open_tsne = import_extra("openTSNE", "tsne")
        source = source_of(as_polars(frame))
        carried = columns_of(source.schema, passthrough, any_type)
        names, skipped = [f"tsne{i + 1}" for i in range(n_components)], {x.name for x in carried}
        if clashes := skipped & {"row", *names}:
            raise FeatureError(f"an output would overwrite the column {min(clashes)!r}; rename it")
        chosen = columns_of(source.schema, columns, exprs.is_number)
        inputs = [x for x in chosen if columns is not None or x.name not in skipped]
        check_types(inputs, exprs.is_number)
        checks.require(bool(inputs), "columns", "match a numeric column", columns)
        inputs = [as_number(x) for x in inputs]
        all_finite = pl.when(pl.all_horizontal(x.ref.is_finite() for x in inputs)).then(True)
        complete = ColumnNode("complete", pl.Boolean(), Formula(all_finite, inputs))
        values = [ROW_NUMBER, *inputs, *carried]
        rows, *drawn = source.learn(sample(values, max_rows, seed, required=[complete])).columns
        if len(rows) < 4:
            raise FeatureError(
                f"it needs four complete rows; use `impute` if values are missing, got {len(rows)}"
            )
        points = _centred(np.column_stack([series.to_numpy() for series in drawn[: len(inputs)]]))
    embedding = np.zeros((len(points), n_components))
    if points.any():
        # A start from principal components needs that many directions of spread.
        is_flat = np.linalg.matrix_rank(points) < n_components
        embedding[:] = open_tsne.TSNE(
            n_components,
            perplexity=min(perplexity, (len(points) - 1) / 3),
            initialization="random" if is_flat else "pca",
            negative_gradient_method="bh" if n_components > 2 else "auto",
            n_jobs=n_jobs,
            random_state=seed,
        ).fit(points)
    axes = map(pl.Series, names, embedding.T)
    others = (series.alias(x.name) for series, x in zip(drawn[len(inputs) :], carried, strict=True))
    return pl.DataFrame([rows.alias("row"), *axes, *others])


def _centred(points: Array) -> Array:
    """The same shape about the origin, of a size at which squared distances keep their digits."""
    gaps: Array = points / 2 - np.median(points / 2, axis=0)
    sizes = np.abs(gaps).max(axis=1)
    return gaps / np.median(sizes[sizes > 0]) if sizes.any() else gaps
