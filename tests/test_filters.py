import datetime
import pickle
from functools import partial

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from sklearn import feature_selection as sk
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris
from sklearn.model_selection import train_test_split

import polars_fe as fe
from tests.helpers import Counted, limited
from tests.test_scores import frame_of, messy


def kept(step, frame, **options):
    return step.fit(frame, **options).columns


def numbers(names):
    return [int(name[1:]) for name in names]


def test_published_results():
    iris = frame_of(load_iris)[2].cast(pl.Int64)
    assert numbers(kept(fe.keep_best(fe.chi2, k=2), iris, target="y")) == [2, 3]
    cancer = frame_of(load_breast_cancer)[2]
    train = cancer[train_test_split(np.arange(len(cancer)), test_size=0.2, random_state=2021)[0]]
    names = kept(fe.keep_best(fe.anova_f, percentile=30), train, target="y")
    assert numbers(names) == [0, 2, 3, 6, 7, 20, 22, 23, 27]


@pytest.mark.parametrize(
    ("step", "theirs"),
    [
        (fe.keep_best(fe.anova_f, k=7), sk.SelectKBest(k=7)),
        (fe.keep_best(fe.anova_f, k=99), sk.SelectKBest(k="all")),
        (fe.keep_best(fe.chi2, max_p=0.01), sk.SelectFpr(sk.chi2, alpha=0.01)),
        (fe.keep_best(fe.variance, threshold=0.5), sk.VarianceThreshold(0.5)),
        (fe.drop_low_variance(0.01), sk.VarianceThreshold(0.01)),
        *(
            (fe.keep_best(fe.anova_f, percentile=p), sk.SelectPercentile(percentile=p))
            for p in (1, 12.5, 25, 50, 66, 99, 100)
        ),
    ],
    ids=lambda x: repr(x).split(" at 0x")[0],
)
def test_filters_match_scikit_learn(step, theirs):
    x, y, frame = frame_of(load_breast_cancer)
    expected = theirs.fit(x, y).get_support(indices=True).tolist()
    assert numbers(kept(step, frame, target="y")) == expected


@pytest.mark.parametrize(
    "step",
    [
        fe.keep_best(partial(fe.mutual_info, bins=4), k=3),
        fe.keep_best(partial(fe.mutual_info, method="knn", max_rows=500), k=3),
        fe.drop_low_variance(0.5),
        fe.drop_missing(0.15),
        fe.drop_constant(0.59),
        fe.drop_constant(),
        fe.drop_duplicated(),
        fe.keep_mrmr(2),
    ],
    ids=lambda x: repr(x).split(" at 0x")[0],
)
def test_a_streamed_fit_chooses_the_same(step, tmp_path):
    frame = messy().with_columns(copy="holes", flat=pl.lit("k"))
    frame.write_parquet(tmp_path / "a.parquet")
    pipeline = fe.Pipeline(fe.standardize("skew"), pickle.loads(pickle.dumps(step)))
    whole = pipeline.fit(frame, target="y")
    with limited(BATCH_CELLS=6000):
        streamed = pipeline.fit(pl.scan_parquet(tmp_path / "a.parquet"), target="y")
    assert streamed.columns == whole.columns
    assert 0 < len(whole.columns) < frame.width - 1
    assert_frame_equal(streamed.scores, whole.scores, rel_tol=1e-10)


def test_limits_combine_and_say_why():
    frame = pl.DataFrame({"a": [0, 6], "b": [0, 4], "c": [0, 2], "d": [0, 0], "t": ["p", "q"]})
    fitted = fe.keep_best(fe.variance, k=2, threshold=1).fit(frame)
    assert fitted.columns == ["a", "b", "t"]
    assert fitted.scores["reason"].to_list()[2:] == [
        "not among the best 2",
        "its score misses the threshold of 1",
    ]
    assert kept(fe.keep_best(fe.variance, k=1, columns=["c", "d"]), frame) == ["a", "b", "c", "t"]


def test_a_threshold_follows_the_direction_of_the_score():
    frame = pl.DataFrame({"a": [1, 2, 3, 4], "b": [1, None, 3, 4], "c": [None, None, 3, 4]})
    assert kept(fe.keep_best(fe.missing_rate, threshold=0.25), frame) == ["a", "b"]


def test_a_score_sees_the_output_of_earlier_steps():
    frame = pl.DataFrame({"a": [0, 500, 1000], "b": [0, 0, 1]})
    step = fe.keep_best(fe.variance, k=1)
    assert kept(step, frame) == ["a"]
    assert kept(fe.Pipeline(fe.min_max(cs.all()), step), frame) == ["b"]


def gap(frame, *, target):
    means = frame.group_by(target).agg(cs.numeric().mean()).drop(target)
    spans = means.select(pl.all().max() - pl.all().min())
    return spans.unpivot(variable_name="feature", value_name="score")


@pytest.mark.parametrize(
    "score",
    [
        gap,
        lambda frame, columns, *, target, task: fe.anova_f(frame, columns[:2], target=target),
        lambda frame, **options: fe.fisher_score(frame, **options),
        lambda frame: fe.variance(frame),
    ],
)
def test_a_users_own_score(score):
    frame = pl.DataFrame(
        {"a": [1, 2, 1, 3], "b": [1, 2, 8, 9], "t": list("pqpq"), "y": [0, 0, 1, 1]}
    )
    pipeline = fe.Pipeline(pl.col("b") * 2, fe.keep_best(score, k=1))
    for source in frame, Counted(frame).scan():
        assert kept(pipeline, source, target="y") == ["b", "t"]


def test_a_users_own_ranks_count():
    frame = pl.DataFrame({"a": [None, 1], "b": [1, 2]})
    assert kept(fe.keep_best(lambda frame: fe.missing_rate(frame), k=1), frame) == ["b"]


@pytest.mark.parametrize(
    ("load", "test", "task"),
    [(load_breast_cancer, sk.f_classif, None), (load_diabetes, sk.f_regression, "regression")],
)
def test_mrmr_follows_its_definition(load, test, task):
    x, y, frame = frame_of(load)
    f, r = test(x, y)[0], np.abs(np.corrcoef(x.T)).clip(0.001)
    taken, scores = [f.argmax()], [f.max()]
    for _ in range(5):
        quotients = f / r[taken].mean(0)
        quotients[taken] = 0
        taken.append(quotients.argmax())
        scores.append(quotients.max())
    unlabelled = frame.head(50).with_columns(pl.all().shuffle(seed=0) * 9).with_columns(y=None)
    frame = pl.concat([frame, unlabelled], how="vertical_relaxed").with_columns(flat=1)
    fitted = fe.keep_mrmr(6).fit(frame, target="y", task=task)
    assert numbers(fitted.columns) == sorted(taken)
    assert numbers(fitted.scores["feature"][:6]) == taken
    np.testing.assert_allclose(fitted.scores["score"][:6], scores, 1e-9)
    assert fitted.scores["feature"][-1] == "flat"
    assert len(kept(fe.keep_mrmr(99), frame, target="y", task=task)) == frame.width - 1


def test_a_signed_score_passes_by_its_size():
    frame = pl.DataFrame({"down": [4, 3, 2, 1], "weak": [1, 3, 1, 2], "y": [1.0, 2, 3, 4]})
    assert kept(fe.keep_best(fe.correlation, threshold=0.9), frame, target="y") == ["down"]


def test_low_variance():
    frame = pl.DataFrame(
        {"flat": [0.1] * 4, "tiny": [1e-200, 0, 0, 0], "half": [0, 1, 0, 1], "none": [np.nan] * 4}
    )
    assert kept(fe.drop_low_variance(), frame) == ["tiny", "half"]
    assert kept(fe.drop_low_variance(0.25), frame) == []


def test_missing_at_the_threshold_goes():
    frame = pl.DataFrame(
        {"a": [np.nan, None, np.nan] + [1.0] * 7, "b": [None] * 2 + [[1]] * 8, "c": [None] * 10}
    )
    assert kept(fe.drop_missing(0.3), frame) == ["b"]
    assert kept(fe.drop_missing(1), frame) == ["a", "b"]


@pytest.mark.parametrize("share", [1, 0.99])
def test_missing_is_a_value_of_a_constant(share):
    frame = pl.DataFrame(
        {"gap": [1, None], "none": [np.nan, None], "zero": [0.0, -0.0], "null": [None, None]}
    )
    assert kept(fe.drop_constant(share), frame) == ["gap"]


def test_constants_among_identifiers():
    row = pl.int_range(10_000)
    frame = pl.select(id=row.cast(pl.String), most=row.clip(8999), late=row == 9999)
    with limited(BATCH_CELLS=6000, DISTINCT_VALUES=2000):
        fitted = fe.drop_constant(0.9).fit(Counted(frame).scan())
    assert fitted.scores["feature", "score", "kept"].rows() == [
        ("id", None, True),
        ("most", 0.9, False),
        ("late", 0.9999, False),
    ]
    assert kept(fe.drop_constant(), frame) == frame.columns


def test_duplicates_are_exact():
    frame = pl.DataFrame(
        {
            "a": [0, 1, None],
            "a_flag": [False, True, None],
            "a_float": [-0.0, 1.0, np.nan],
            "moved": [1, 0, None],
            "big": [2**60, 1, 1],
            "big_next": [2**60 + 1, 1, 1],
            "big_next_copy": pl.Series([2**60 + 1, 1, 1], dtype=pl.UInt64),
            "day": [datetime.date(1970, 1, 1), datetime.date(1970, 1, 2), None],
            "text": ["0", "1", None],
            "text_enum": pl.Series(["0", "1", None], dtype=pl.Enum(["1", "0"])),
        }
    )
    for columns in frame.columns, frame.columns[::-1]:
        fitted = fe.drop_duplicated().fit(frame.select(columns))
        assert fitted.scores.filter(~pl.col("kept"))["feature", "reason"].rows() == [
            ("a_flag", "it equals 'a'"),
            ("a_float", "it equals 'a'"),
            ("big_next_copy", "it equals 'big_next'"),
            ("text_enum", "it equals 'text'"),
        ]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fe.keep_best(fe.chi2), "say how many"),
        (lambda: fe.keep_best("chi2", k=1), "`score` must be a function"),
        (lambda: fe.keep_best(sk.f_classif, k=1), r"score\(frame, target=name\)"),
        (lambda: fe.keep_best(fe.chi2, k=0), "`k` must"),
        (lambda: fe.keep_best(fe.chi2, percentile=101), "`percentile` must"),
        (lambda: fe.keep_best(fe.chi2, max_p=5), "`max_p` must"),
        (lambda: fe.keep_best(partial(fe.chi2, method="x"), k=1), "`method` must"),
        (lambda: fe.keep_best(partial(fe.chi2, methd="x"), k=1), "methd"),
        (lambda: fe.keep_best(partial(fe.chi2, target="y"), k=1), "to `fit`"),
        (lambda: fe.drop_low_variance(-1), "`threshold` must"),
        (lambda: fe.drop_missing(50), "`threshold` must be a share"),
        (lambda: fe.drop_constant(0), "`max_share` must be a share"),
    ],
)
def test_bad_arguments_raise_at_the_call(make, message):
    with pytest.raises(fe.FeatureError, match=message):
        make()


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (fe.keep_best(fe.chi2, k=1), "keep_best.*needs a target"),
        (fe.keep_best(gap, k=1), "needs a target"),
        (fe.keep_best(fe.variance, max_p=0.1), "needs a score with p-values"),
        (fe.keep_best(lambda frame: [1.0], k=1), "must return a frame.*got list"),
        (fe.keep_best(lambda _: pl.select(feature=pl.lit("z"), score=1), k=1), "got 'z'"),
        (fe.drop_low_variance(columns="text"), "column 'text'.*got String"),
    ],
)
def test_errors_at_fit(step, message):
    with pytest.raises(fe.FeatureError, match=message):
        step.fit(messy(50))
