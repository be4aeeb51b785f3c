from contextlib import contextmanager

import polars as pl
import pytest
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal

from polars_fe import limits


@contextmanager
def limited(**values):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in values.items():
            patch.setattr(limits, name, value)
        yield patch


class Counted:
    """A source that counts its scans. Each scan gives the next frame, and then the last again."""

    def __init__(self, *frames):
        self.frames = frames
        self.scans = 0
        self.read = []

    def scan(self):
        def batches(columns, predicate, rows, batch_size):
            frame = self.frames[min(self.scans, len(self.frames) - 1)]
            self.scans += 1
            self.read.append(columns)
            frame = frame if predicate is None else frame.filter(predicate)
            frame = frame if columns is None else frame.select(pl.selectors.by_name(columns))
            yield from frame.head(rows or len(frame)).iter_slices(50_000)

        return register_io_source(batches, schema=self.frames[0].schema)


def assert_same(result, expected, tolerance=1e-9):
    """Equal up to rounding, with NaN and null both as missing."""
    missing_alike = pl.selectors.float().fill_nan(None)
    assert_frame_equal(
        result.with_columns(missing_alike),
        expected.with_columns(missing_alike),
        rel_tol=tolerance,
        abs_tol=tolerance,
    )
