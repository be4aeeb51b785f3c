"""What the reader of expressions assumes of Polars' JSON, and of the order of `meta.pop`."""

import math

import polars as pl
import pytest

from polars_fe._polars.reader import Reader

A, B, C = map(pl.col, "abc")
SCHEMA = {"a": pl.Float32(), "b": pl.Int8(), "c": pl.Boolean()}


def shape(tree):
    if tree.name in ("column", "literal"):
        return tree.detail if tree.name == "column" else tree.detail.item()
    return tree.name, tree.dtype, *map(shape, tree.args)


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        ((A - B).alias("x"), ("minus", pl.Float32, "a", "b")),
        (pl.when(C).then(A).otherwise(B).name.suffix("x"), ("when", pl.Float32, "c", "a", "b")),
        (A.clip(B, math.inf).name.keep(), ("clip", pl.Float32, "a", "b", math.inf)),
        (A.is_nan().cast(pl.UInt8), ("cast", pl.UInt8, ("is_nan", pl.Boolean, "a"))),
        (B * (pl.lit(0.1) + 0.2), ("multiply", pl.Float64, "b", 0.1 + 0.2)),
        (A.sqrt(), ("pow.sqrt", pl.Float32, "a")),
        (A.map_batches(abs, pl.Float32), ("anonymous_function", pl.Float32)),
    ],
)
def test_a_tree_has_names_types_and_arguments_in_order(expr, expected):
    assert shape(Reader().read(expr, SCHEMA)) == expected


def test_a_branch_fails_only_on_the_rows_that_take_it():
    frame = pl.DataFrame({"a": [1.0, math.inf]})
    assert frame.select(pl.when(A.is_finite()).then(A.cast(pl.Int8)))["a"].to_list() == [1, None]
