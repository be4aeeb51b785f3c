"""Every way of running a step gives the same result."""

import copy
import inspect
import pickle

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from tests.catalogue import CANDIDATES, HISTORY, SCORES, STEPS, TRANSFORMS, step_of, table
from tests.helpers import assert_same, limited

TRAIN, TEST = table(), table(seed=1, rows=60)
NEED_A_FIT = {"categorical", "one_hot", "multi_hot", "count_words", "tf_idf"}
INVERTIBLE = [
    "log", "log1p", "sqrt", "square", "power", "reciprocal", "box_cox", "yeo_johnson",
    "quantile_transform", "min_max", "standardize", "robust_scale", "max_abs", "ordinal",
    "one_hot", "pca",
]  # fmt: skip
steps = pytest.mark.parametrize("name", STEPS)


def outcome(fitted):
    both = [fitted.transform(TRAIN, training=True), fitted.transform(TEST, training=False)]
    return pl.concat(both)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("train")
    TRAIN.write_parquet(folder / "whole.parquet")
    for number, (start, rows) in enumerate([(0, 1), (1, 0), (1, 100), (101, 200)]):
        TRAIN.slice(start, rows).write_parquet(folder / f"part{number}.parquet")
    return pl.scan_parquet(folder / "whole.parquet"), pl.scan_parquet(folder / "part*.parquet")


def test_every_export_is_in_the_catalogue():
    functions = {name for name in fe.__all__ if inspect.isfunction(getattr(fe, name))}
    assert functions - {"load", "profile", "safe_names", "suggest", "tsne"} == {
        name.split()[0] for name in [*STEPS, *SCORES, *HISTORY]
    }


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("keys", [(), ("group",)])
def test_inline_equals_fitted(name, keys):
    if name in NEED_A_FIT:
        with pytest.raises(fe.FeatureError, match=r"\.fit\("):
            TRAIN.lazy().select(step_of(name)).collect_schema()
    elif keys and name in ("pca", "lda"):
        with pytest.raises(fe.FeatureError, match="over"):
            step_of(name).over(keys).fit(TRAIN, target="y")
    else:
        step = step_of(name).over(keys) if keys else step_of(name)
        eager = TRAIN.with_columns(step).select(pl.selectors.by_name(TRAIN.select(step).columns))
        fitted = step.fit(TRAIN, target="y").transform(TRAIN, training=True)
        assert eager.width
        assert_same(eager, fitted.select(pl.selectors.by_name(eager.columns)))
        assert_same(TRAIN.lazy().with_columns(step).collect()[eager.columns], eager)


@pytest.mark.parametrize("name", sorted(TRANSFORMS.keys() - {"pca", "lda"}))
def test_each_group_gets_what_a_fit_on_it_alone_gives(name, files):
    with limited(BATCH_CELLS=200):
        grouped = step_of(name).over("group").fit(files[1], target="y")
    for part in TRAIN.partition_by("group"):
        alone = step_of(name).fit(part, target="y")
        for training in (True, False):
            assert_same(
                grouped.transform(part, training=training), alone.transform(part, training=training)
            )


@steps
def test_eager_lazy_and_single_rows_agree(name):
    fitted = step_of(name).fit(TRAIN, target="y")
    eager = fitted.transform(TEST, training=False)
    query = fitted.transform(TEST.lazy(), training=False)
    assert "python" not in query.explain().lower()
    assert query.collect_schema() == eager.schema
    assert {n: value.dtype for n, value in fitted.state.outputs.items()} == eager.schema
    assert_same(query.collect(), eager)
    for row in (0, 1, 59):
        alone = fitted.transform(TEST.row(row, named=True), training=False)
        # An array that no step reads comes through as the list that it was given as.
        assert_same(alone.cast({pl.List(pl.Float64): TEST.schema["signal"]}), eager[row])


@steps
def test_files_batches_and_order_change_nothing(name, files):
    step = step_of(name)
    expected = outcome(step.fit(TRAIN, target="y"))
    assert_same(outcome(step.fit(files[0], target="y")), expected)
    with limited(BATCH_CELLS=100, HELD_VALUES=32, HELD_VALUES_PER_COLUMN=1):
        assert_same(outcome(step.fit(files[1], target="y")), expected)
    moved = TRAIN.sample(fraction=1, shuffle=True, seed=0).select(TRAIN.columns[::-1])
    assert_same(outcome(step.fit(moved, target="y")).select(expected.columns), expected)


@steps
def test_saved_pickled_and_copied_pipelines_are_equal(name, tmp_path):
    step = step_of(name)
    fitted = step.fit(TRAIN, target="y")
    fitted.save(tmp_path / "p.json")
    twins = [
        fe.load(tmp_path / "p.json"),
        pickle.loads(pickle.dumps(fitted)),
        copy.deepcopy(fitted),
    ]
    for twin in twins:
        assert_frame_equal(outcome(twin), outcome(fitted), check_exact=True)
        for view in ("params", "scores", "lineage"):
            assert_frame_equal(getattr(twin, view), getattr(fitted, view))
    for twin in (pickle.loads(pickle.dumps(step)), copy.deepcopy(step)):
        assert_same(outcome(twin.fit(TRAIN, target="y")), outcome(fitted))


@pytest.mark.parametrize("name", INVERTIBLE)
def test_inverses_return_the_input(name):
    fitted = step_of(name).fit(TRAIN, target="y")
    assert_same(fitted.inverse_transform(fitted.transform(TRAIN)).select(TRAIN.columns), TRAIN)


@pytest.mark.parametrize("name", SCORES)
def test_scores_are_the_same_from_any_source_and_order(name, files):
    score = SCORES[name]
    expected = score(TRAIN, CANDIDATES)
    assert sorted(expected["feature"]) == sorted(CANDIDATES)
    assert_same(score(TRAIN.lazy(), CANDIDATES), expected)
    assert_same(score(files[0], CANDIDATES), expected)
    with limited(BATCH_CELLS=100, HELD_VALUES=32, HELD_VALUES_PER_COLUMN=1):
        assert_same(score(files[1], CANDIDATES), expected)
    moved = score(TRAIN.sample(fraction=1, shuffle=True, seed=0), CANDIDATES[::-1])
    assert_same(moved.select(expected.columns).sort("feature"), expected.sort("feature"))
