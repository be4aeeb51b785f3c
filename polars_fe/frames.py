"""The kinds of table that `fit`, `transform` and the scores take."""

from typing import Any, Protocol, TypeAlias

import polars as pl

from polars_fe.errors import FeatureError


class ArrowTable(Protocol):
    """A pandas frame or a PyArrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class ArrowDataset(Protocol):
    def scanner(self) -> Any: ...


Frame: TypeAlias = pl.DataFrame | pl.LazyFrame | ArrowTable | ArrowDataset


def as_polars(frame: Any) -> pl.DataFrame | pl.LazyFrame:
    """A dataset becomes a scan; other tables become a `DataFrame`."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame
    packages = {kind.__module__.split(".")[0] for kind in type(frame).__mro__}
    if "pandas" in packages and hasattr(frame, "columns"):
        return pl.from_pandas(frame)
    if "pyarrow" in packages and hasattr(frame, "scanner"):
        return pl.scan_pyarrow_dataset(frame)
    if "pyarrow" in packages and hasattr(frame, "schema"):
        return pl.DataFrame(frame)
    if isinstance(frame, dict):
        return pl.DataFrame([frame]) if _is_one_row(frame) else pl.DataFrame(frame)
    if isinstance(frame, list) and frame and all(isinstance(row, dict) for row in frame):
        return pl.DataFrame(frame, infer_schema_length=None)
    raise FeatureError(
        "`frame` must be a Polars or pandas frame, a PyArrow table or dataset, or dicts, "
        f"got {type(frame).__name__}"
    )


def _is_one_row(cells: dict[str, Any]) -> bool:
    return any(isinstance(cell, str) or not hasattr(cell, "__len__") for cell in cells.values())
