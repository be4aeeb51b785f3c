"""The transforms, one family to a file."""

# A saved pipeline finds them by name, once they are imported.
from polars_fe.transforms import (  # noqa: F401
    aggregate,
    arrays,
    binning,
    categorical,
    cleaning,
    dates,
    distribution,
    encoding,
    functions,
    history,
    indicators,
    lookup,
    marks,
    missing,
    numbers,
    outliers,
    products,
    projection,
    quantile_transform,
    scaling,
    supervised_binning,
    target_encoding,
    temporal,
    text,
)
