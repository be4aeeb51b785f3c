"""Every call that Polars marks unstable or keeps private, and all reading of its JSON and plans.

`tests/test_polars_assumptions.py` has a test of what each one assumes.
"""

from polars_fe._polars.expressions import (
    DeferredExpr,
    at_plan_time,
    bin_index,
    column,
    is_pattern,
    is_row_wise,
    is_scalar,
    off_the_streaming_engine,
    scalar_literal,
    seems_row_wise,
)
from polars_fe._polars.frames import (
    SMALL_ROWS,
    batches,
    collect_small,
    dtypes_of,
    frame_of,
    frame_of_slices,
    group_by,
    is_below,
    is_polars_worker,
    series_of,
)
from polars_fe._polars.plans import is_bare_frame, is_plain_parquet, row_order, scanned_paths
from polars_fe._polars.trees import Selector, is_arithmetic, output_name, read_selector
from polars_fe._polars.windows import halving_sum, places, rolling, stable_order

__all__ = [
    "SMALL_ROWS",
    "DeferredExpr",
    "Selector",
    "at_plan_time",
    "batches",
    "bin_index",
    "collect_small",
    "column",
    "dtypes_of",
    "frame_of",
    "frame_of_slices",
    "group_by",
    "halving_sum",
    "is_arithmetic",
    "is_bare_frame",
    "is_below",
    "is_pattern",
    "is_plain_parquet",
    "is_polars_worker",
    "is_row_wise",
    "is_scalar",
    "off_the_streaming_engine",
    "output_name",
    "places",
    "read_selector",
    "rolling",
    "row_order",
    "scalar_literal",
    "scanned_paths",
    "seems_row_wise",
    "series_of",
    "stable_order",
]
