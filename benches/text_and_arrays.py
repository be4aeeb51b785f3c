"""Sparse text beside scikit-learn, and images beside SciPy and NumPy."""

import numpy as np
from scipy import ndimage, signal
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

import polars_fe as fe
from benches.contenders import NUMPY, SCIPY, SKLEARN, Contender
from benches.harness import Case

COLUMN = "x0000"
KERNEL = np.array([[1.0, 2, 1], [0.5, 1, 0.5], [-1, -2, -1]])


def _texts(name, step, vectorizer, goal=None, rows=200_000, **case):
    """A fit and `to_sparse`. Each side gets the texts in its own best form."""

    def ours(table):
        frame = table.df
        return lambda: step.fit(frame).to_sparse(frame)

    def theirs(table):
        texts = table.df[COLUMN].to_list()
        return lambda: vectorizer.fit_transform(texts)

    def our_row(table):
        return step.fit(table.df).to_sparse, table.df

    def their_row(table):
        texts = table.df[COLUMN].to_list()
        return vectorizer.fit(texts).transform, texts

    contenders = [Contender("to_sparse", ours, our_row)], [Contender(SKLEARN, theirs, their_row)]
    goals = {SKLEARN: goal} if goal else {}
    return Case(name, "documents", *contenders, rows=rows, width=1, goals=goals, **case)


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


_WORDS = fe.tf_idf(COLUMN, max_words=None)
TEXT_AND_ARRAYS = [
    _texts("tf_idf, sparse", _WORDS, TfidfVectorizer(), 2),
    _texts("tf_idf, sparse, one row", _WORDS, TfidfVectorizer(), one_row=True),
    _texts("count_words, sparse", fe.count_words(COLUMN, max_words=None), CountVectorizer()),
    _texts(
        "tf_idf, sparse, pairs of words",
        fe.tf_idf(COLUMN, max_words=None, min_frequency=3, ngrams=(1, 2)),
        TfidfVectorizer(min_df=3, ngram_range=(1, 2)),
    ),
    _texts(
        "tf_idf, sparse, 2 to 3 characters",
        fe.tf_idf(COLUMN, max_words=None, analyzer="char", ngrams=(2, 3)),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3)),
        1,
    ),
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
