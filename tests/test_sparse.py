"""`to_sparse` equals `to_numpy`, and is never dense on the way."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import polars_fe as fe
from polars_fe.sklearn import Transformer
from tests.catalogue import TRANSFORMS, step_of, table
from tests.helpers import limited

TRAIN, NEW = table(), table(1, 60)
MIXED = ["text", "x", "city", "tags", "holes", "group", "y"]


def assert_equals_dense(fitted, frame, **options):
    sparse, dense = fitted.to_sparse(frame, **options), fitted.to_numpy(frame, **options)
    assert isinstance(sparse, csr_array) and sparse.has_canonical_format and sparse.data.all()
    assert sparse.dtype == dense.dtype and sparse.indices.dtype == np.int32
    assert_allclose(sparse.toarray(), dense, rtol=1e-12, strict=True)


def only_numbers(*steps):
    others = ~pl.selectors.numeric() & ~pl.selectors.boolean() & ~pl.selectors.enum()
    return fe.Pipeline(*steps, fe.drop(others))


@pytest.mark.parametrize("name", TRANSFORMS)
def test_every_transform(name):
    fitted = only_numbers(step_of(name)).fit(TRAIN, target="y")
    assert_equals_dense(fitted, NEW, training=False)


@pytest.fixture(scope="module")
def mixed():
    return only_numbers(
        fe.tf_idf("text", ngrams=(1, 2), keep=True).over("group"),
        fe.count_words("text").name.prefix("n "),
        fe.log1p("n text_red"),
        fe.target_encode("group", folds=3),
        fe.one_hot("city", ["a", "b", "c"], drop_first=True, dtype=pl.Boolean),
        fe.multi_hot("tags", dtype=pl.Float32),
        fe.drop(["text_blue", "tags_green"]),
    ).fit(TRAIN.select(MIXED), target="y")


def test_mixed_columns_from_any_source_in_any_batches(mixed, tmp_path):
    gaps = NEW.with_columns(pl.when(pl.col("v") > 0.2).then(pl.col("text", "tags")))
    gaps.write_parquet(tmp_path / "new.parquet", row_group_size=7)
    row = gaps.select(MIXED).row(0, named=True)
    others = [gaps.clear(), gaps.clear().lazy(), gaps.to_pandas(), row, {**row, "text": None}]
    with limited(BATCH_CELLS=100):
        for frame in (gaps, pl.scan_parquet(tmp_path / "new.parquet"), *others):
            assert_equals_dense(mixed, frame, training=False)
        assert_equals_dense(mixed, TRAIN, training=True)
    assert_equals_dense(mixed, TRAIN, training=True)
    assert mixed.to_sparse(NEW, training=False, dtype="float32").dtype == np.float32


def test_it_asks_for_training_and_checks_the_order_as_transform_does(mixed):
    with pytest.raises(fe.FeatureError, match=r"to_sparse.*`training=True`"):
        mixed.to_sparse(NEW)
    with pytest.raises(fe.FeatureError, match="order"):
        mixed.to_sparse(TRAIN[::-1], training=True)
    with pytest.raises(fe.FeatureError, match=r"to_sparse.*lacks.*'text'"):
        mixed.to_sparse(NEW.drop("text"), training=False)
    with pytest.raises(fe.FeatureError, match=r"to_sparse: column 'city' must be encoded"):
        fe.count_words("text").fit(TRAIN["text", "city"]).to_sparse(NEW)


def test_new_types_and_unseen_categories():
    train = pl.DataFrame({"c": ["p", "q"], "n": [1, 2]}, {"c": pl.Enum(["p", "q"]), "n": pl.Int8})
    fitted = fe.one_hot(["c", "n"]).fit(train)
    new = pl.DataFrame({"c": ["q", "unseen"], "n": [7.0, 2.0]})
    assert fitted.to_sparse(new).toarray().tolist() == [[0, 1, 0, 0], [0, 0, 0, 1]]


def test_history_reaches_across_batches():
    steps = fe.lag("x", time="when"), fe.count_words("text")
    fitted = only_numbers(*steps).fit(TRAIN)
    with limited(BATCH_CELLS=100):
        assert_equals_dense(fitted, TRAIN, training=True)
        assert_equals_dense(fitted, NEW, history=TRAIN)


def test_no_features():
    fitted = fe.drop("x").fit(TRAIN.select("x"))
    assert fitted.to_sparse(NEW.select("x")).shape == fitted.to_sparse(NEW.lazy()).shape == (60, 0)


@pytest.mark.parametrize(
    ("step", "column"),
    [
        (fe.one_hot("x", max_categories=30_000), pl.col("x")),
        (fe.multi_hot("x", max_categories=30_000), pl.concat_list("x")),
        (fe.count_words("x", max_words=None), pl.col("x")),
    ],
    ids=["one_hot", "multi_hot", "count_words"],
)
def test_the_limit_on_columns_binds_only_dense_outputs(step, column):
    frame = pl.DataFrame({"x": [f"{i:05}" for i in range(21_000)]}).select(column)
    fitted = step.fit(frame)
    fitted.to_sparse(frame.head())
    tracemalloc.start()
    sparse = fitted.to_sparse(frame)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5e6 and sparse.nnz == 21_000 and (sparse.diagonal() == 1).all()
    with pytest.raises(fe.LimitError, match=rf"{step.call.name}, column 'x'.*20,000.*`to_sparse`"):
        fitted.transform(frame.head())


def test_rows_of_nan_are_limited_and_the_advice_works():
    frame = pl.DataFrame({"t": ["one two three", None, None]})
    with limited(TABLE_CELLS=5):
        with pytest.raises(fe.LimitError, match=r"""pl.col\('t'\).fill_null\(""\)"""):
            fe.tf_idf("t").fit(frame).to_sparse(frame)
        filled = fe.Pipeline(pl.col("t").fill_null(""), fe.tf_idf("t")).fit(frame)
        assert filled.to_sparse(frame).nnz == 3


def reviews(seed, rows=600):
    random = np.random.default_rng(seed)
    mood, price = random.integers(0, 2, rows), random.normal(size=rows)
    shop = random.choice(["north", "south", "web"], rows)
    filler = [" ".join(f"w{i}" for i in random.integers(0, 3000, 8)) for _ in range(rows)]
    text = [f"{words} {'very' if m else 'not'} good" for words, m in zip(filler, mood, strict=True)]
    liked = 4 * mood - 2 - 2 * price + 2 * (shop == "web") > 0
    return pl.DataFrame({"text": text, "price": price, "shop": shop, "liked": liked})


def test_text_numbers_and_categories_reach_a_linear_model_after_a_save_and_a_load(tmp_path):
    train, test = reviews(0), reviews(1)
    steps = [
        fe.tf_idf("text", max_words=None, ngrams=(1, 2)),
        fe.standardize("price"),
        fe.one_hot("shop"),
    ]
    fe.Pipeline(*steps).fit(train, target="liked").save(tmp_path / "all.json")
    fitted = fe.load(tmp_path / "all.json")
    theirs = make_column_transformer(
        (StandardScaler(), ["price"]),
        (TfidfVectorizer(ngram_range=(1, 2)), "text"),
        (OneHotEncoder(), ["shop"]),
    ).fit(train.to_pandas())
    assert abs(fitted.to_sparse(test) - theirs.transform(test.to_pandas())).max() < 1e-12

    selected = fe.Pipeline(*steps, fe.keep_best(fe.anova_f, k=10)).fit(train, target="liked")
    selected.save(tmp_path / "few.json")
    fitted = fe.load(tmp_path / "few.json")
    assert {"price", "text_not good"} <= set(fitted.columns)
    assert_equals_dense(fitted, test)
    model = LogisticRegression().fit(fitted.to_sparse(train), train["liked"])
    without_text = LogisticRegression().fit(train[["price"]], train["liked"])
    baseline = without_text.score(test[["price"]], test["liked"])
    assert model.score(fitted.to_sparse(test), test["liked"]) > baseline + 0.1


def test_a_transformer_gives_sparse_output():
    train, test = (reviews(seed).to_pandas() for seed in (0, 1))
    steps = fe.Pipeline(fe.count_words("text", max_words=None), fe.one_hot("shop"))
    model = make_pipeline(clone(Transformer(steps, sparse_output=True)), LinearSVC())
    model = pickle.loads(pickle.dumps(model.fit(train, train.pop("liked"))))
    liked = test.pop("liked")
    assert model.score(test, liked) > 0.9
    sparse = model[0].transform(test)
    assert isinstance(sparse, csr_array)
    assert_allclose(sparse.toarray(), Transformer(steps).fit(train).transform(test))


def test_a_transformer_undoes_its_sparse_output_and_puts_none_in_a_frame():
    frame = pd.DataFrame({"c": ["p", "q", "p"]})
    encoder = Transformer(fe.one_hot("c"), sparse_output=True)
    assert encoder.inverse_transform(encoder.fit_transform(frame)).tolist() == [["p"], ["q"], ["p"]]
    with pytest.raises(fe.FeatureError, match=r"`sparse_output`.*pandas"):
        encoder.set_output(transform="pandas").transform(frame)
