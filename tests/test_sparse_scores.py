"""Words and indicators are ranked from their cells, and score as their columns would."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import chi2, f_classif

import polars_fe as fe
from tests.catalogue import ROWS, table
from tests.helpers import assert_same, limited

RANDOM = np.random.default_rng(0)
FRAME = table().select(
    "x",
    "tags",
    "city",
    "group",
    text=pl.when(pl.col("v") > 0.1).then(pl.col("text") + " always"),
    y=pl.when(pl.col("z") > 1.5).then(pl.col("y") + pl.col("fold") // 2),
    w=RANDOM.random(ROWS) * 3,
)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("score", [fe.chi2, fe.anova_f, fe.variance])
@pytest.mark.parametrize(
    "words", [fe.count_words("text"), fe.tf_idf("text").over("group")], ids=str
)
def test_scores_equal_those_of_the_dense_columns(words, score, weight, tmp_path):
    steps = [words, fe.multi_hot("tags"), fe.one_hot("city", drop_first=True), fe.drop("text_red")]
    options = {"target": "y", "weight": weight, "passthrough": "group"}
    columns = fe.Pipeline(*steps).fit(FRAME, **options).transform(FRAME)
    expected = fe.keep_best(score, k=4).fit(columns, **options).scores
    FRAME.write_parquet(tmp_path / "t.parquet", row_group_size=30)
    for source in (FRAME, pl.scan_parquet(tmp_path / "t.parquet")):
        with limited(BATCH_CELLS=100, OUTPUT_COLUMNS=1):
            fitted = fe.Pipeline(*steps, fe.keep_best(score, k=4)).fit(source, **options)
        assert_same(fitted.scores.drop("step"), expected.drop("step"))


@pytest.mark.parametrize(("ours", "theirs"), [(fe.chi2, chi2), (fe.anova_f, f_classif)])
def test_a_vocabulary_beyond_the_limit_is_ranked_as_scikit_learn_does(ours, theirs):
    texts = [" ".join(f"w{i}" for i in RANDOM.integers(0, 40_000, 40)) for _ in range(900)]
    frame = pl.DataFrame({"t": texts, "y": np.arange(900) % 3})
    pipeline = fe.Pipeline(fe.tf_idf("t", max_words=None), fe.keep_best(ours, k=50))
    fitted = pipeline.fit(frame, target="y")
    vectorizer = TfidfVectorizer()
    expected, _ = theirs(vectorizer.fit_transform(texts), frame["y"])
    assert len(expected) > 20_000
    assert_allclose(fitted.scores.sort("feature")["score"], expected, atol=1e-9)
    kept = [vectorizer.vocabulary_[name[2:]] for name in fitted.columns]
    dense = vectorizer.transform(texts)[:, kept].toarray()
    assert_allclose(fitted.to_numpy(frame), dense)
    assert_allclose(fitted.to_numpy(frame.lazy()), dense)


@pytest.mark.parametrize("step", [fe.standardize(pl.all()), fe.drop_constant()], ids=str)
def test_other_steps_on_too_many_words_are_refused(step):
    with limited(OUTPUT_COLUMNS=4), pytest.raises(fe.LimitError, match=r"'text'.*`max_words`"):
        fe.Pipeline(fe.count_words("text"), step).fit(FRAME.select("text"))
