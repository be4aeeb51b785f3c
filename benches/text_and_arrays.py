"""Sparse text beside scikit-learn, and images beside SciPy and NumPy."""

import numpy as np
from scipy import ndimage, signal

import polars_fe as fe
from benches.contenders import NUMPY, SCIPY, Contender
from benches.harness import Case

COLUMN = "x0000"
KERNEL = np.array([[1.0, 2, 1], [0.5, 1, 0.5], [-1, -2, -1]])


def _images(name, step, peers):
    def ours(table):
        frame = table.df
        return lambda: step.fit(frame).transform(frame)

    def peer(function):
        def whole(table):
            images = table.df[COLUMN].to_numpy()
            return lambda: function(images)

        return whole

    contenders = [Contender(label, peer(function)) for label, function in peers.items()]
    return Case(
        name, "images", [Contender("fitted", ours)], contenders, rows=60_000, width=1,
        canonical=_cells,
    )  # fmt: skip


def _cells(sample):
    rows = np.stack(sample.ravel()) if sample.dtype == object else sample
    return rows.reshape(len(sample), -1)


def _windows(images):
    return images.reshape(-1, 14, 2, 14, 2)


TEXT_AND_ARRAYS = [
    _images(
        "convolve",
        fe.convolve(COLUMN, KERNEL),
        {
            SCIPY: lambda x: signal.convolve(x, KERNEL[None], "valid"),
            "SciPy's ndimage": lambda x: ndimage.convolve(x, KERNEL[None])[:, 1:-1, 1:-1],
        },
    ),
    _images(
        "pool",
        fe.pool(COLUMN),
        {
            SCIPY: lambda x: ndimage.maximum_filter(x, (1, 2, 2))[:, 1::2, 1::2],
            NUMPY: lambda x: _windows(x).max((2, 4)),
        },
    ),
    _images("pool, mean", fe.pool(COLUMN, how="mean"), {NUMPY: lambda x: _windows(x).mean((2, 4))}),
    _images(
        "flatten", fe.flatten(COLUMN), {NUMPY: lambda x: np.asfortranarray(x.reshape(-1, 784))}
    ),
]
