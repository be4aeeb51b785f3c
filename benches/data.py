"""Seeded tables, cached as Parquet, and the forms in which contenders take them."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import ndtr

_FILE_ROWS = 2_000_000
# Classes, and a number. Both depend on the first ten columns, less and less.
TARGETS = ("y", "z")

# Each column is a function of a standard normal one; the columns take these in turn.
_POSITIVE = (
    np.exp,
    lambda v: -np.log(ndtr(-v)),  # exponential
    lambda v: 1 + 9 * ndtr(v),  # uniform
    lambda v: (v + 8) ** 2,
)
_SIGNED = (lambda v: v, lambda v: 50 + 12 * v, np.sinh, lambda v: np.exp(v / 2) - 1, ndtr)


def _labels(prefix, size, share):
    """The label at each share of the way through a list of them."""
    codes = np.minimum(share * size, size - 1).astype(np.uint32)
    return pl.Series([f"{prefix}{i:04}" for i in range(size)]).gather(codes)


def _with_nulls(values, rng):
    return pl.Series(values).scatter(np.flatnonzero(rng.random(len(values)) < 0.05), None)


def _words(v, rng):
    words = [_labels("w", 100, rng.random(len(v)) ** 2) for _ in range(8)]
    return pl.select(pl.concat_str(words, separator=" ")).to_series()


def _documents(v, rng):
    """Fifteen words each, of 50,000 whose frequencies follow Zipf's law."""
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = pl.Series(["".join(rng.choice(letters, size)) for size in rng.integers(4, 11, 50_000)])
    shares = 1 / np.arange(1, len(words) + 1)
    drawn = rng.choice(len(words), len(v) * 15, p=shares / shares.sum())
    return words.gather(drawn).reshape((len(v), 15)).arr.join(" ")


def _log(keys):
    """A key, a time within one year, and a value."""
    year = 365 * 86_400 * 10**6
    return lambda v, i, rng: (
        rng.integers(0, keys, len(v)),
        pl.Series(rng.integers(50 * year, 51 * year, len(v))).cast(pl.Datetime("us")),
        v,
    )[i]


KINDS = {
    **{f"log of {keys}": _log(keys) for keys in (200, 200_000, 500_000)},
    "documents": lambda v, i, rng: _documents(v, rng),
    "images": lambda v, i, rng: pl.Series(rng.random((len(v), 28, 28))),
    "numbers": lambda v, i, rng: _SIGNED[i % 5](v),
    "gaps": lambda v, i, rng: _with_nulls(_SIGNED[i % 5](v), rng),
    "positive": lambda v, i, rng: _POSITIVE[i % 4](v),
    "uniform": lambda v, i, rng: ndtr(v),
    "counts": lambda v, i, rng: np.floor(np.exp(1 + v / 2)).astype(np.int64),
    "strings": lambda v, i, rng: _labels("c", 30, ndtr(v) ** 2),
    "digits": lambda v, i, rng: _with_nulls(v.round(3), rng).cast(pl.String).fill_null("?"),
    "times": lambda v, i, rng: pl.Series((1.7e15 + v * 1e14).astype(np.int64)).cast(pl.Datetime),
    "dates as text": lambda v, i, rng: KINDS["times"](v, i, rng).dt.strftime("%d/%m/%Y %T"),
    "texts": lambda v, i, rng: _words(v, rng),
    "lists": lambda v, i, rng: _words(v, rng).str.split(" "),
    # Twenty numbers with nulls, then strings.
    "mixed": lambda v, i, rng: KINDS["gaps" if i < 20 else "strings"](v, i, rng),
    # Eight positive numbers, two with nulls, then a string of 5,000 categories with a long tail.
    "events": lambda v, i, rng: (
        _labels("c", 5000, (5001 ** ndtr(v) - 1) / 5000)
        if i == 8
        else (_with_nulls(_POSITIVE[i % 4](v), rng) if i in (6, 7) else _POSITIVE[i % 4](v))
    ),
}
# The same, with four values in five at zero; `Table` makes the other kind drift.
KINDS["sparse events"] = lambda v, i, rng: (
    KINDS["events"](v, i, rng)
    if i == 8
    else pl.Series(KINDS["events"](v, i, rng)) * pl.Series(v > 0.84)
)
KINDS["drifting events"] = KINDS["events"]


@dataclass(frozen=True)
class Table:
    kind: str
    rows: int
    width: int
    folder: Path
    seed: int = 0
    target: str | None = None

    @property
    def path(self):
        return self.folder / f"{self.kind}-{self.rows}x{self.width}-seed{self.seed}"

    @property
    def names(self):
        return [f"x{i:04}" for i in range(self.width)]

    def write(self):
        if self.path.exists():
            return
        partial = self.path.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        for number, start in enumerate(range(0, self.rows, _FILE_ROWS)):
            part = self._part(number, min(_FILE_ROWS, self.rows - start))
            part.write_parquet(partial / f"{number:04}.parquet", compression="lz4")
        partial.rename(self.path)

    def _part(self, number, rows):
        rng = np.random.default_rng([self.seed, number])
        columns, z = {}, rng.standard_normal(rows) / 2
        for i, name in enumerate(self.names):
            latent = rng.standard_normal(rows)
            shift = (number / 10 - 1) * (self.kind == "drifting events")
            columns[name] = KINDS[self.kind](latent + shift, i, rng)
            if i < 10:
                z += 0.8**i * latent
        return pl.DataFrame({**columns, "y": (z > 0).astype(np.int32), "z": z})

    def _read(self, name):
        # A column at a time, so that reading doesn't set the peak memory.
        return pl.scan_parquet(self.path).select(name).collect().to_series().rechunk()

    @property
    def scan(self):
        """The features and the case's target, on disk."""
        return pl.scan_parquet(self.path).drop(set(TARGETS) - {self.target})

    @cached_property
    def df(self):
        """The features and the case's target, in memory."""
        if self.width > 100:
            return self.scan.collect().rechunk()
        return pl.DataFrame([self._read(name) for name in self.scan.collect_schema()])

    @cached_property
    def X(self):
        """The features for scikit-learn: a column-major matrix, or pandas if some are text."""
        features = self.scan.select(self.names)
        if not all(dtype.is_numeric() for dtype in features.collect_schema().dtypes()):
            return features.collect().to_pandas()
        matrix, step = np.empty((self.rows, self.width), order="F"), max(self.width // 20, 1)
        for i in range(0, self.width, step):
            matrix[:, i : i + step] = features.select(self.names[i : i + step]).collect().to_numpy()
        return matrix

    @cached_property
    def y(self):
        return self._read(self.target).to_numpy() if self.target else None
