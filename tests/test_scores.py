import datetime
import inspect
import pickle
from decimal import Decimal
from functools import partial

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn import feature_selection, metrics
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_wine
from sklearn.metrics.cluster import contingency_matrix, expected_mutual_information

import polars_fe as fe
from polars_fe.graph import ColumnNode
from polars_fe.numerics.association import chi2_tail
from polars_fe.scan.sample import sample
from polars_fe.scan.streamed import source_of
from tests.helpers import Counted, limited


def frame_of(load):
    x, y = load(return_X_y=True)
    return x, y, pl.DataFrame(x, [f"x{i:02}" for i in range(x.shape[1])]).with_columns(y=y)


def by_name(table, column="score"):
    return table.sort("feature")[column].to_numpy()


def messy(rows=3000):
    random = np.random.default_rng(0)
    y = random.integers(3, size=rows)
    holes = random.choice([0, np.nan, np.inf], rows, p=[0.85, 0.1, 0.05])
    frame = pl.DataFrame(
        {
            "skew": random.gamma(2 + y),
            "holes": random.random(rows) + y / 4 + holes,
            "ties": random.poisson(0.2 + y / 8),
            "flag": random.random(rows) < 0.3 + y / 10,
            "text": np.array(list("abcdef"))[random.integers(4, size=rows) + y],
            "y": y,
            "price": y + random.normal(size=rows),
        }
    )
    return frame.with_columns(
        pl.when(pl.Series(random.random(rows) > 0.1)).then(name)
        for name in ("holes", "ties", "text", "y", "price")
    )


SUPERVISED = {
    "chi2 of counts": partial(fe.chi2, columns=["skew", "holes", "ties", "flag"], target="y"),
    "chi2": partial(fe.chi2, target="y"),
    "binned": partial(fe.mutual_info, target="y"),
    "binned numbers": partial(fe.mutual_info, target="price"),
    "knn": partial(fe.mutual_info, target="y", method="knn"),
    "knn numbers": partial(fe.mutual_info, target="price", method="knn"),
    "anova_f": partial(fe.anova_f, target="y"),
    "fisher_score": partial(fe.fisher_score, target="y"),
    "information_value": partial(fe.information_value, target="y", positive=2),
}
SCORES = {
    "variance": fe.variance,
    "mean_abs_deviation": fe.mean_abs_deviation,
    "missing_rate": fe.missing_rate,
    **SUPERVISED,
}


@pytest.mark.parametrize("name", SCORES)
def test_streaming_and_order_change_nothing(name, tmp_path):
    frame = messy()
    shuffled = frame.sample(fraction=1, shuffle=True, seed=1).select(frame.columns[::-1])
    shuffled.write_parquet(tmp_path / "a.parquet", row_group_size=700)
    with limited(BATCH_CELLS=6000, HELD_VALUES=1, HELD_VALUES_PER_COLUMN=800):
        streamed = SCORES[name](pl.scan_parquet(tmp_path / "a.parquet"))
    assert_frame_equal(streamed, SCORES[name](frame), rel_tol=1e-10, abs_tol=0)


@pytest.mark.parametrize("name", SUPERVISED)
def test_rows_with_no_target_are_skipped(name):
    frame, score = messy(), SUPERVISED[name]
    known = frame.drop_nulls(score.keywords["target"])
    assert_frame_equal(score(frame), score(known), rel_tol=1e-10, abs_tol=0)


@pytest.mark.parametrize("name", ["variance", "mean_abs_deviation", *SUPERVISED])
@pytest.mark.parametrize(
    "dtype", [pl.Int8, pl.UInt64, pl.Int128, pl.Float16, pl.Float32, pl.Decimal(9, 2)]
)
def test_every_numeric_type_scores_alike(name, dtype):
    frame = messy(200).select("y", "price", x=(pl.col("skew") * 5).round())
    expected = SCORES[name](frame, columns="x")
    assert_frame_equal(SCORES[name](frame.cast({"x": dtype}), columns="x"), expected, rel_tol=1e-12)


@pytest.mark.parametrize("name", SCORES)
def test_columns_with_nothing_to_tell_come_last(name):
    frame = messy(200).select("skew", "y", "price", none=pl.lit(None, pl.Float64), flat=0.1)
    table = SCORES[name](frame, columns=["none", "flat", "skew"])
    assert table["feature"][-1 if name == "missing_rate" else 0] == (
        "none" if name == "missing_rate" else "skew"
    )
    assert not table["score"].is_nan().any()


def test_spreads_match_numpy():
    frame = messy().select("flag", "holes", "skew", "ties")
    columns = [s.cast(pl.Float64).to_numpy() for s in frame]
    usable = [x[np.isfinite(x)] for x in columns]
    assert_allclose(by_name(fe.variance(frame)), [x.var() for x in usable], 1e-12)
    deviations = [np.abs(x - x.mean()).mean() for x in usable]
    assert_allclose(by_name(fe.mean_abs_deviation(frame)), deviations, 1e-12)
    assert_allclose(by_name(fe.missing_rate(frame)), [np.isnan(x).mean() for x in columns])


def test_spreads_at_the_ends_of_the_range():
    frame = pl.DataFrame({"far": [1e15, 1e15 + 1, 1e15 + 1], "flat": [0.1] * 3})
    assert_allclose(by_name(fe.variance(frame)), [2 / 9, 0], 1e-14)
    assert_allclose(by_name(fe.mean_abs_deviation(frame)), [4 / 9, 0], 1e-14)
    assert fe.mean_abs_deviation(pl.DataFrame({"x": [1e307, -1e307] * 50}))["score"][0] == (
        pytest.approx(1e307)
    )


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine, load_digits])
def test_chi2_and_anova_match_scikit_learn(load):
    x, y, frame = frame_of(load)
    varies = x.std(0) > 0
    for ours, theirs in (
        (fe.chi2, feature_selection.chi2),
        (fe.anova_f, feature_selection.f_classif),
    ):
        table, (scores, p) = ours(frame, target="y"), theirs(x[:, varies], y)
        assert_allclose(by_name(table)[varies], scores, 1e-8)
        assert_allclose(by_name(table, "p_value")[varies], p, 1e-7, 1e-300)
        assert table["score"].null_count() == (~varies).sum()
        assert table["score"].drop_nulls().is_sorted(descending=True)


def test_missing_values_are_skipped_column_by_column():
    frame = messy(60_000)
    known = frame.filter(pl.col("holes").is_finite(), pl.col("y").is_not_null())
    x, y = known["holes"].to_numpy(), known["y"].to_numpy()
    parts = [x[y == label] for label in range(3)]
    within = sum(len(part) * part.var() for part in parts)
    for score, expected in (
        (fe.anova_f, stats.f_oneway(*parts).statistic),
        (fe.fisher_score, len(x) * x.var() / within - 1),
        (fe.chi2, feature_selection.chi2(x[:, None], y)[0][0]),
    ):
        assert_allclose(by_name(score(frame, ["holes", "skew"], target="y"))[0], expected, 1e-10)


@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (0, 1e300), (0, 1e-200)])
def test_anova_keeps_its_digits(offset, unit):
    frame = pl.DataFrame({"x": offset + np.arange(1.0, 7) * unit, "y": [0, 0, 0, 1, 1, 1]})
    with limited(BATCH_CELLS=6):
        for source in frame, Counted(frame).scan():
            assert_allclose(fe.anova_f(source, target="y")["score"], 13.5, 1e-13)


def test_anova_of_classes_far_apart():
    y = np.array([0, 0, 0, 1, 1, 1])
    frame = pl.DataFrame({"apart": y * 1e9 + [0, 1, 2] * 2, "copy": y * 0.1, "y": y})
    assert_allclose(by_name(fe.anova_f(frame, target="y")), [1.5e18, np.inf], 1e-13)


def codes_of(series):
    """What a contingency table should see."""
    if series.dtype.is_float():
        x = series.to_numpy()
        # Whole ranks stay whole, where `np.linspace(0, 1, 11)` would miss them by a hair.
        ordered = np.sort(x[np.isfinite(x)])
        ranks = np.arange(len(ordered))
        edges = np.interp(np.arange(1, 10) * ranks[-1] / 10, ranks, ordered)
        return np.where(np.isnan(x), -1, np.digitize(x, edges))
    return series.cast(pl.String).fill_null("missing").to_numpy().astype(str)


@pytest.mark.parametrize("target", ["y", "price"])
@pytest.mark.parametrize("rows", [150, 3000])
def test_contingency_scores_match_scipy_and_scikit_learn(target, rows):
    frame = messy(rows).drop_nulls(target)
    information = fe.mutual_info(frame, target=target)
    y = codes_of(frame[target])
    for row in fe.chi2(frame, target=target).join(information, on="feature").rows(named=True):
        x = codes_of(frame[row["feature"]])
        table = contingency_matrix(x, y)
        test = stats.chi2_contingency(table, correction=False)
        assert_allclose(
            [row["statistic"], row["p_value"], row["dof"], row["min_expected"], row["raw"]],
            [*test[:3], test.expected_freq.min(), metrics.mutual_info_score(x, y)],
            1e-9,
        )
        assert_allclose(stats.chi2.sf(row["score"], table.shape[1] - 1), test.pvalue, 1e-9)
        assert_allclose(row["score_right"], row["raw"] - row["chance"])
        # Large cells take a second-order approximation.
        exact = expected_mutual_information(table, len(y))
        assert_allclose(row["chance"], exact, 1e-9 if rows == 150 else 5e-3)


@pytest.mark.parametrize("smooth", [0.5, 3])
def test_information_value_follows_its_definition(smooth):
    frame = messy().drop_nulls("y")
    table = fe.information_value(frame, target="y", positive=0, smooth=smooth)
    for name, score in table["feature", "raw"].rows():
        counts = contingency_matrix(codes_of(frame[name]), frame["y"] == 0)
        negatives, positives = (counts + smooth * counts.sum(0) / counts.sum(0).min()).T
        # It is the sum of the Kullback-Leibler divergences in both directions.
        expected = stats.entropy(positives, negatives) + stats.entropy(negatives, positives)
        assert_allclose(score, expected, 1e-12)


def test_codes_are_not_counts():
    frame = pl.DataFrame({"x": [0, 0, 2, 2, 1, 1, 1, 1], "y": [0] * 4 + [1] * 4})
    shown = ["statistic", "dof", "method"]
    assert fe.chi2(frame, target="y", method="contingency")[shown].row(0) == (8, 2, "contingency")
    assert fe.chi2(frame, target="y")[shown].row(0) == (0, 1, "counts")


def test_chi2_ranks_by_significance_where_p_underflows():
    row = np.arange(20_000)
    y = row % 2
    # `wide` has the higher statistic, and far more degrees of freedom.
    columns = {"wide": row % 8000, "weak": y * (row < 6000), "strong": y * (row < 19_000)}
    table = fe.chi2(pl.DataFrame(columns).cast(pl.String).with_columns(y=y), target="y")
    assert table["feature"].to_list() == ["strong", "wide", "weak"]
    assert table["p_value"].to_list() == [0, 0, 0]
    assert table["statistic"].arg_max() == 1
    # At one degree of freedom, the tail is that of a normal curve.
    tails = np.log(2) + stats.norm.logsf(table["score"].sqrt())
    assert_allclose(tails, chi2_tail(*table["statistic", "dof"].to_numpy().T)[1], 1e-12)


def test_the_far_tail_of_chi2():
    dof = np.array([1.0, 7, 500, 1e6])
    assert_allclose(chi2_tail(stats.chi2.isf(1e-290, dof), dof)[1], np.log(1e-290), 1e-9)


def test_information_bounds():
    frame = pl.DataFrame({"flat": [7] * 8, "same": [0, 1] * 4, "y": [0, 1] * 4})
    assert_allclose(by_name(fe.mutual_info(frame, target="y"), "raw"), [0, np.log(2)], 1e-15)


@pytest.mark.parametrize("method", ["binned", "knn"])
def test_an_identifier_does_not_beat_a_weak_feature(method):
    frame = messy().select("y", "flag", id=pl.row_index().cast(pl.String))
    table = fe.mutual_info(frame, target="y", method=method)
    assert table["feature"].to_list() == ["flag", "id"]
    assert table["raw"][1] > 1
    assert table["score"][1] == 0


@pytest.mark.parametrize("name", ["chi2", "binned", "binned numbers", "information_value"])
def test_more_categories_than_memory_holds(name):
    row = pl.row_index()
    frame = messy().select(
        "y",
        "price",
        id=row.cast(pl.String),
        user=pl.when(row % 3 > 0).then(row // 7).cast(pl.String).cast(pl.Categorical),
    )
    expected, source = SCORES[name](frame), Counted(frame)
    with limited(
        DISTINCT_VALUES=4000, BATCH_CELLS=4000, HELD_VALUES=6000, HELD_VALUES_PER_COLUMN=1
    ):
        for data in frame, source.scan():
            assert_frame_equal(SCORES[name](data), expected, rel_tol=1e-10, abs_tol=0)
    assert source.scans > 4


def test_a_failed_scan_names_the_column_at_fault():
    frame = pl.DataFrame({f"x{i}": [1, 2 - i // 11 * 3] for i in range(12)}).with_columns(y="x0")
    with pytest.raises(fe.FeatureError, match=r"'x11'.*negative"):
        fe.chi2(Counted(frame).scan(), target="y")


@pytest.mark.parametrize(
    "values",
    [
        [2**60, 2**60 + 1],
        [Decimal("1.00000000000000000001"), Decimal("1.00000000000000000002")],
        [datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)],
        [np.inf, 1e308],
        [-np.inf, None],
        ["null", None],
        [b"a", b"b"],
        pl.Series(["p", "q"], dtype=pl.Categorical),
        pl.Series(["p", "q"], dtype=pl.Enum(["z", "q", "p"])),
    ],
)
def test_categories_stay_exact(values):
    frame = pl.DataFrame({"x": values, "y": ["no", "yes"]})
    assert fe.mutual_info(frame, target="y")["raw"][0] == pytest.approx(np.log(2))


def test_nan_is_null_and_zero_has_no_sign():
    frame = pl.DataFrame({"x": [np.nan, None, 0.0, -0.0], "y": [0, 1, 0, 1]})
    assert fe.mutual_info(frame, target="y")["raw"][0] == 0


@pytest.mark.parametrize("sign", [1, -1])
def test_a_column_that_is_mostly_one_value_keeps_its_signal(sign):
    x = np.append(np.zeros(950), np.arange(1, 51)) * sign
    table = fe.mutual_info(pl.DataFrame({"x": x, "y": x != 0}), target="y")
    assert_allclose(table["raw"], stats.entropy([950, 50]), 1e-12)


@pytest.mark.parametrize("bins", [4, 10, 300])
def test_times_are_cut_as_bin_quantile_cuts_numbers(bins):
    frame = messy().drop_nulls("y").select("y", x=(pl.col("skew").clip(2, 6) * 1e9).cast(pl.Int64))
    codes = frame.select(fe.bin_quantile("x", bins))["x"]
    table = fe.mutual_info(frame.cast({"x": pl.Datetime}), target="y", bins=bins)
    assert_allclose(table["raw"], metrics.mutual_info_score(codes, frame["y"]), 1e-9)


@pytest.mark.parametrize("k", [1, 3, 6])
def test_knn_matches_scikit_learn(k):
    random = np.random.default_rng(0)
    y = np.append(random.integers(3, size=800), [3, 4, 4])
    x = random.normal(size=(len(y), 3)) + y[:, None] * [0, 0.5, 2]
    frame = pl.DataFrame(x, ["a", "b", "c"]).with_columns(y=y)
    score = partial(fe.mutual_info, method="knn", n_neighbors=k)
    options = {"n_neighbors": k, "random_state": 0}
    # scikit-learn measures distances in tiny classes another way, which moves a few counts.
    expected = feature_selection.mutual_info_classif(x[:-2], y[:-2], **options)
    assert_allclose(by_name(score(frame[:-2], target="y")), expected, 1e-10)
    expected = feature_selection.mutual_info_classif(x, y, **options)
    assert_allclose(by_name(score(frame, target="y")), expected, atol=2 / len(y))
    expected = feature_selection.mutual_info_regression(
        np.column_stack([x[:, :2], y])[:-2], x[:-2, 2], discrete_features=[2], **options
    )
    table = score(frame[:-2].cast({"y": pl.String}), target="c")
    assert_allclose(by_name(table, "raw"), expected, 1e-10)


def test_knn_on_tied_values():
    random = np.random.default_rng(0)
    y = random.integers(2, size=20_000)
    x = random.integers(3, size=len(y)) + y
    frame = pl.DataFrame({"plain": x, "far": 1e4 + x * 1e-9, "y": y})
    table = fe.mutual_info(frame, target="y", method="knn")
    assert_allclose(table["score"], metrics.mutual_info_score(x, y), atol=0.015)


def test_knn_reports_the_rows_that_it_drew():
    frame = frame_of(load_diabetes)[2]
    score = partial(fe.mutual_info, frame, "x02", target="y", method="knn", max_rows=100)
    assert score()["rows"][0] == 100
    assert score().equals(score())
    assert not score().equals(score(seed=1))


def test_a_sample_is_uniform_and_ignores_batches():
    frame = pl.DataFrame({"i": range(20_000)}).with_columns(y=pl.when(pl.col("i") % 2 == 0).then(1))
    i, y = (ColumnNode(name, dtype, source=True) for name, dtype in frame.schema.items())
    drawn = source_of(frame).learn(sample([i], 1000, required=[y]))
    with limited(BATCH_CELLS=1400):
        streamed = source_of(Counted(frame).scan()).learn(sample([i], 1000, required=[y]))
    assert (drawn.rows, drawn.out_of) == (streamed.rows, streamed.out_of) == (1000, 10_000)
    assert drawn.columns[0].equals(streamed.columns[0])
    assert (drawn.columns[0] % 2 == 0).all()
    assert stats.kstest(drawn.columns[0] / 20_000, "uniform").pvalue > 0.01


def test_ties_go_by_name_despite_rounding():
    x = np.random.default_rng(0).normal(size=100)
    frame = pl.DataFrame({name: x * (i + 0.1) for i, name in enumerate("fbdaec")})
    table = fe.anova_f(frame.with_columns(y=x > 0), target="y")
    assert table["feature"].to_list() == list("abcdef")


def test_which_columns_are_scored():
    frame = pl.DataFrame({"*": [1, 3], "^a.*$": [1, 5], "ab": ["p", "q"], "y": [0, 1]})
    assert fe.variance(frame).rows() == [("^a.*$", 4, 1), ("*", 1, 2), ("y", 0.25, 3)]
    assert set(fe.chi2(frame, cs.numeric(), target="y")["feature"]) == {"*", "^a.*$"}
    assert fe.variance(frame.to_pandas(), "y").rows() == [("y", 0.25, 1)]
    assert fe.variance(frame, cs.float()).columns == ["feature", "score", "rank"]


@pytest.mark.parametrize(("name", "scans"), [("variance", 1), ("anova_f", 2), ("binned", 2)])
def test_scans_do_not_grow_with_the_columns(name, scans):
    source = Counted(messy())
    SCORES[name](source.scan())
    assert source.scans == scans


def test_a_score_is_a_plain_function():
    assert pickle.loads(pickle.dumps(fe.chi2)) is fe.chi2
    assert list(inspect.signature(fe.chi2).parameters)[:3] == ["frame", "columns", "target"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: fe.variance(f, "text"), "variance: column 'text'.*got String"),
        (lambda f: fe.variance(f, "skwe"), "did you mean 'skew'"),
        (lambda f: fe.chi2(f, target="z"), "no column 'z'"),
        (lambda f: fe.chi2(f, target=None), "needs a target"),
        (lambda f: fe.chi2(f, "price", target="y"), "'price'.*negative.*contingency"),
        (lambda f: fe.chi2(f, target="y", method="exact"), "`method` must"),
        (lambda f: fe.information_value(f, target="y"), "`positive` must name a class"),
        (lambda f: fe.anova_f(f, target="price"), "needs classes"),
        (lambda f: fe.anova_f(f, target="y", task="ranking"), "`task` must"),
        (lambda f: fe.mutual_info(f, target="y", bins=1), "`bins` must"),
        (lambda f: fe.mutual_info(f, target="y", max_rows=0), "`max_rows` must"),
        (lambda f: fe.mutual_info(f.clear(5), target="price"), "no row has a value"),
        (lambda f: fe.mutual_info(f.clear(5), target="price", method="knn"), "no row has a value"),
    ],
)
def test_errors(call, message):
    with pytest.raises(fe.FeatureError, match=message):
        call(messy(100))
