import functools
import itertools

import numpy as np
import polars as pl
import polars.selectors as cs
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import polars_fe as fe
from polars_fe.stats.base import Batch
from polars_fe.stats.counts import Counts
from polars_fe.stats.moments import Extremes, Moments
from tests.catalogue import table
from tests.helpers import Counted, assert_same, limited

quick = settings(max_examples=80, deadline=None, derandomize=True)
COLUMNS = ["x", "z", "holes", "city", "group", "y"]
TRAIN, TEST = table().select(COLUMNS), table(seed=1, rows=40).select(COLUMNS)
POOL = [
    fe.impute(cs.float()),
    fe.impute(cs.string(), "mode"),
    fe.standardize(cs.numeric()),
    fe.min_max(cs.float()).over("group"),
    fe.robust_scale(fe.winsorize(cs.float())),
    fe.max_abs(cs.last() & cs.numeric()),
    fe.clip_std(cs.by_name("x", require_all=False)).name.suffix("_clipped"),
    fe.one_hot(cs.by_name("city", require_all=False) & cs.string()),
    fe.frequency_encode(cs.by_name("city", require_all=False) & cs.string()),
    fe.group_rare(cs.string(), min_frequency=0.06),
    fe.drop(cs.by_name("z", require_all=False)),
    fe.keep_best(fe.variance, k=3, columns=cs.by_name("x", "z", "holes", "sum", require_all=False)),
    fe.drop_missing(0.1),
    pl.sum_horizontal(cs.numeric()).alias("sum"),
    cs.float().as_expr() * 2 + 1,
]


@quick
@given(st.lists(st.sampled_from(range(len(POOL))), max_size=7, unique=True))
def test_a_pipeline_equals_its_steps_fitted_one_by_one(chosen):
    steps = [POOL[index] for index in chosen]
    train, test = TRAIN, TEST
    for step in steps:
        fitted = fe.Pipeline(step).fit(train, target="y")
        train, test = fitted.transform(train), fitted.transform(test)
    with limited(BATCH_CELLS=500, HELD_VALUES=100, HELD_VALUES_PER_COLUMN=1):
        for source in (TRAIN, Counted(TRAIN).scan()):
            assert_same(fe.Pipeline(*steps).fit(source, target="y").transform(TEST), test)


def merged(statistic, columns, cuts, random):
    """Summarize the pieces, and merge them in a random order."""
    bounds = [0, *sorted(cut % (len(columns[0]) + 1) for cut in cuts), len(columns[0])]
    pieces = [
        Batch([columns[0][start:stop]], *(c[start:stop] for c in columns[1:]), room=1000)
        for start, stop in itertools.pairwise(bounds)
    ]
    with np.errstate(all="ignore"):
        summaries = [statistic.summarize(piece) for piece in pieces]
        random.shuffle(summaries)
        return functools.reduce(statistic.merge, summaries)


@quick
@given(
    st.lists(st.integers(-1000, 1000) | st.none(), min_size=1).map(lambda v: [0, *v]),
    st.sampled_from([0, 1e9, -1e12]),
    st.lists(st.integers(0, 1000), max_size=6),
    st.randoms(use_true_random=False),
)
def test_summaries_merge_over_any_split(values, offset, cuts, random):
    small = np.array([value for value in values if value is not None])
    column = pl.Series(values, dtype=pl.Float64) + offset
    zeros = pl.zeros(len(values), pl.UInt32, eager=True)
    for groups, columns in ((0, [column]), (1, [column, zeros])):
        spread = merged(Moments(groups), columns, cuts, random)
        assert_allclose((spread.anchor - offset) + spread.offset, small.mean(), atol=1e-10)
        assert_allclose(spread.std, small.std(), rtol=1e-12)
        low, high = merged(Extremes(groups), columns, cuts, random)
        assert (low, high) == (small.min() + offset, small.max() + offset)
    counts = Counts(("value",))
    (counted,) = counts.compacted(merged(counts, [pl.Series(values)], cuts, random)).parts
    assert dict(counted.rows()) == {value: values.count(value) for value in values}
