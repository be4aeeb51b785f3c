"""What counts as a word: n-grams, characters, accents, stop words and shares."""

import json
import unicodedata
from collections import deque
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer, TfidfVectorizer

import polars_fe as fe
from tests.helpers import limited

WORDS = ["the", "Crew", "crew", "was", "late", "a", "café", "on-time", "中文", "extraordinarily!"]
RANDOM = np.random.default_rng(0)
TEXTS = [
    *(" ".join(RANDOM.choice(WORDS, length)) for length in RANDOM.integers(0, 9, 120)),
    *["", " ", "x", "tab\tand\nline\x1cbreaks\u00a0here  too", "the the the"],
]
TRAIN = pl.DataFrame({"t": TEXTS})
NEW = pl.DataFrame({"t": ["", *TEXTS[::7], "unseen crew, unseen late"]})
THEIR_NAMES = {"ngrams": "ngram_range", "min_frequency": "min_df"}
PAIRS = [(fe.count_words, CountVectorizer), (fe.tf_idf, TfidfVectorizer)]


@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
@pytest.mark.parametrize(
    "options",
    [
        {"ngrams": (1, 2)},
        {"ngrams": (2, 2), "lowercase": False},
        {"ngrams": (2, 4), "min_frequency": 2},
        {"ngrams": (1, 3), "stop_words": ["the", "was"]},
        {"min_frequency": 0.3},
        {"analyzer": "char"},
        {"analyzer": "char", "ngrams": (2, 4)},
        {"analyzer": "char", "ngrams": (5, 7), "min_frequency": 0.05},
    ],
    ids=str,
)
def test_every_route_equals_scikit_learn(ours, theirs, options):
    theirs = theirs(
        **{THEIR_NAMES.get(k, k): "char_wb" if v == "char" else v for k, v in options.items()}
    ).fit(TEXTS)
    expected = theirs.transform(NEW["t"]).toarray()
    fitted = ours("t", max_words=None, **options).fit(TRAIN)
    assert fitted.columns == [f"t_{word}" for word in theirs.get_feature_names_out()]
    assert_allclose(fitted.to_numpy(NEW), expected, atol=1e-14)
    assert_allclose(fitted.to_numpy(NEW.lazy()), expected, atol=1e-14)
    assert_allclose(fitted.to_numpy({"t": NEW["t"][-1]}), expected[-1:], atol=1e-14)


@pytest.mark.parametrize("options", [{"ngrams": (1, 2)}, {"analyzer": "char", "ngrams": (2, 3)}])
def test_runs_of_a_missing_text_are_missing_and_batches_change_nothing(options, tmp_path):
    step = fe.tf_idf("t", min_frequency=0.1, **options)
    pl.concat([TRAIN.clear(40), TRAIN]).write_parquet(tmp_path / "t.parquet", row_group_size=20)
    with limited(BATCH_CELLS=20):
        fitted = step.fit(pl.scan_parquet(tmp_path / "t.parquet"))
    assert_allclose(fitted.to_numpy(NEW), step.fit(TRAIN).to_numpy(NEW))
    for missing in (NEW.clear(2), NEW.clear(2).lazy()):
        assert np.isnan(fitted.to_numpy(missing)).all()


def test_texts_too_long_for_one_slice_are_counted_whole():
    texts = [f"{'lengthy' * 3000} w{i % 7} w{i % 7} w{i % 11}" for i in range(150)]
    frame = pl.DataFrame({"t": texts})
    expected = TfidfVectorizer().fit_transform(texts).toarray()
    assert_allclose(fe.tf_idf("t").fit(frame).to_numpy(frame), expected)


def test_ties_at_the_limit_go_by_name():
    frame = pl.DataFrame({"t": ["zz yy xx zz", "bb aa"]})
    assert fe.count_words("t", max_words=3).fit(frame).columns == ["t_aa", "t_bb", "t_zz"]


COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "Café") for form in ("NFC", "NFD"))


@pytest.mark.parametrize("analyzer", ["word", "char"])
def test_composed_and_decomposed_accents_are_one_word(analyzer):
    frame = pl.DataFrame({"t": [COMPOSED, DECOMPOSED]})
    one, other = fe.count_words("t", analyzer=analyzer).fit(frame).to_numpy(frame)
    assert one.all() and (one == other).all()


def test_other_unicode_forms():
    frame = pl.DataFrame({"t": [f"{COMPOSED} {DECOMPOSED} ﬁn fin"]})
    widths = [
        len(fe.count_words("t", normalize=form).fit(frame).columns)
        for form in (None, "NFC", "NFKC")
    ]
    assert widths == [4, 3, 2]
    assert fe.count_words("t", stop_words=[DECOMPOSED]).fit(frame).columns == ["t_fin", "t_ﬁn"]


def test_a_file_of_format_1_keeps_accents_apart():
    fitted = fe.load(Path(__file__).parent / "golden" / "accents.format-1.json")
    frame = pl.DataFrame({"t": [COMPOSED, DECOMPOSED]})
    assert fitted.to_numpy(frame).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    "kind",
    [set, frozenset, tuple, deque, dict.fromkeys, pl.Series, pd.Series, np.array],
)
def test_stop_words_may_be_any_collection(kind, tmp_path):
    fe.count_words("t", stop_words=kind(sorted(ENGLISH_STOP_WORDS))).fit(TRAIN).save(tmp_path / "p")
    theirs = CountVectorizer(stop_words="english")
    expected = theirs.fit_transform(TEXTS).toarray()
    assert_allclose(fe.load(tmp_path / "p").to_numpy(TRAIN), expected)
    (call,) = json.loads((tmp_path / "p").read_text())["pipeline"]["calls"]
    assert kind is not set or call["options"]["stop_words"] == sorted(ENGLISH_STOP_WORDS)


@pytest.mark.parametrize(
    "options",
    [
        {"ngrams": 2},
        {"ngrams": (2, 1)},
        {"ngrams": (0, 1)},
        {"ngrams": (1, 2.0)},
        {"analyzer": "char_wb"},
        {"normalize": "NFD"},
        {"min_frequency": 1.5},
        {"min_frequency": 0},
        {"min_frequency": True},
        {"stop_words": {1, 2}},
        {"stop_words": ["the"], "analyzer": "char"},
        {"pattern": r"\w+", "analyzer": "char"},
    ],
    ids=str,
)
def test_bad_options_raise_at_the_call(options):
    with pytest.raises(fe.FeatureError, match=f"tf_idf: `{next(iter(options))}`"):
        fe.tf_idf("t", **options)
