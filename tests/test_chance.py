"""Chance isn't taken for signal: not in a rank, a threshold, a vote or a chart."""

import itertools
from functools import partial

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import polars_fe as fe
from polars_fe import plot
from tests.test_plot import tables


def with_identifiers(share=0.5, rows=4000):
    random = np.random.default_rng(0)
    y = random.random(rows) < share
    return pl.DataFrame(
        {
            "id": np.arange(rows).astype(str),
            "pairs": (random.permutation(rows) // 2).astype(str),
            "users": random.integers(rows // 10, size=rows).astype(str),
            "real": random.normal(size=rows) + 0.7 * y,
            "y": y,
        }
    )


@pytest.mark.parametrize("share", [0.5, 0.05])
@pytest.mark.parametrize("score", [fe.mutual_info, fe.information_value, fe.chi2])
def test_one_number_ranks_meets_thresholds_and_is_drawn(score, share):
    df = with_identifiers(share)
    table = score(df, target="y")
    assert table["score"].is_sorted(descending=True)
    for limit in {"k": 1}, {"percentile": 25}, {"threshold": table["score"][0] / 2}:
        assert fe.keep_best(score, **limit).fit(df, target="y").columns == ["real"]
    bars = tables(plot.scores(table))[0]
    assert bars["feature"][bars["length"].arg_max()] == "real"


@pytest.mark.parametrize("smooth", [0, 0.5, 3])
def test_the_chance_of_information_value_is_its_mean_over_all_shuffles(smooth):
    categories = list("ppppqqqq" if smooth == 0 else "pqqrrrrr")
    found = []
    for positives in itertools.combinations(range(8), 4):
        df = pl.DataFrame({"c": categories, "y": np.isin(range(8), positives)})
        if smooth or 0 < df["y"][:4].sum() < 4:
            found.append(fe.information_value(df, target="y", smooth=smooth))
    found = pl.concat(found)
    assert_allclose(found["chance"], found["raw"].mean(), 1e-12)


def test_the_chance_of_large_categories_follows_the_chi_squared_law():
    df = pl.select(c=pl.int_range(400_000) % 7, y=pl.int_range(400_000) % 10 == 0)
    assert_allclose(fe.information_value(df, target="y")["chance"], 6 / (400_000 * 0.09), 2e-3)


def test_infinite_evidence_is_refused():
    with pytest.raises(fe.FeatureError, match=r"'id'.*`smooth` above 0"):
        fe.information_value(with_identifiers(), "id", target="y", smooth=0)


def test_neighbours_among_a_few_rows_count_for_those_rows():
    random, rows = np.random.default_rng(0), 3000
    y = random.normal(size=rows)
    columns = {"real": y + 3 * random.normal(size=rows), "id": np.arange(rows).astype(str)}
    for i in range(20):
        columns[f"sparse{i}"] = np.where(
            random.permutation(rows) < 10, random.normal(size=rows), np.nan
        )
        columns[f"nearly_id{i}"] = (random.permutation(rows) % (rows - 4)).astype(str)
    table = fe.mutual_info(pl.DataFrame(columns).with_columns(y=y), target="y", method="knn")
    assert table["feature"][0] == "real" != table["feature"][table["raw"].arg_max()]


@pytest.mark.parametrize("score", [fe.correlation, fe.fisher_score, fe.anova_f, fe.f_regression])
def test_two_rows_prove_nothing(score):
    df = pl.DataFrame(
        {"two": [1, None, None, None, None, 2], "x": [1, 2, 4, 3, 5, 6], "y": [0, 0, 0, 1, 1, 1]}
    )
    assert score(df, target="y")["feature"].to_list() == ["x", "two"]


def test_mrmr_does_not_prefer_noise_for_being_unlike_the_rest():
    random, rows = np.random.default_rng(0), 5000
    real = random.normal(size=(rows, 3)) + random.normal(size=(rows, 1))
    df = pl.DataFrame(np.hstack([real, random.normal(size=(rows, 100))])).with_columns(
        id=pl.row_index(), y=real.sum(1) + 20 * random.normal(size=rows)
    )
    assert fe.keep_mrmr(3).fit(df, target="y").columns == df.columns[:3]


@pytest.mark.parametrize("min_votes", [None, 1, 3])
def test_steps_that_cannot_judge_a_column_do_not_vote_for_it(min_votes):
    df = with_identifiers().with_columns(sign=(pl.col("real") > 0).cast(pl.String))
    steps = fe.keep_best(fe.mutual_info, k=2), fe.keep_lasso(0.01), fe.keep_forward(1)
    vote = fe.keep_by_vote(*steps, min_votes=min_votes)
    assert vote.fit(df, target="y").columns == ["real", "sign"]


def test_a_threshold_against_a_users_ranks_is_refused():
    step = fe.keep_best(lambda frame: fe.missing_rate(frame), threshold=0.25)
    with pytest.raises(fe.FeatureError, match="`rank` that `score` returned"):
        step.fit(pl.DataFrame({"a": [None, 1], "b": [1, 2]}))


@pytest.mark.parametrize(
    ("call", "option"),
    [
        (partial(fe.mutual_info, max_rows=50), "max_rows"),
        (partial(fe.mutual_info, n_neighbors=5), "n_neighbors"),
        (partial(fe.mutual_info, seed=1), "seed"),
        (partial(fe.mutual_info, method="knn", bins=5), "bins"),
        (partial(fe.chi2, method="counts", bins=5), "bins"),
        (partial(fe.chi2, bins=5), "bins"),
        (partial(fe.correlation, max_rows=50), "max_rows"),
        (partial(fe.correlation, seed=1), "seed"),
    ],
)
def test_an_option_that_a_score_would_ignore_is_refused(call, option):
    with pytest.raises(fe.FeatureError, match=f"`{option}` must be left out"):
        call(pl.DataFrame({"x": [1, 2, 3], "y": [0, 0, 1]}), target="y")
