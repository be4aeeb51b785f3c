import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import vl_convert
from scipy import stats
from sklearn.datasets import load_wine

import polars_fe as fe
from polars_fe import plot
from tests.helpers import limited


@pytest.fixture(scope="module")
def wine():
    return pl.from_pandas(load_wine(as_frame=True).frame)


def tables(chart):
    """The data that the chart embeds, in the order of use."""
    spec = chart.to_dict()
    datasets = spec.pop("datasets")
    names = dict.fromkeys(re.findall(r'"name": "(data-\w+)"', json.dumps(spec)))
    return [pl.DataFrame(datasets[name], infer_schema_length=None) for name in names]


def drawn(chart):
    """The texts of the rendered chart. Its data must be valid JSON."""
    spec = json.dumps(chart.to_dict(), allow_nan=False)
    svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    return re.findall(r"<text[^>]*>([^<]*)</text>", svg)


def scanned(df, tmp_path):
    df.write_parquet(tmp_path / "data.parquet")
    return pl.scan_parquet(tmp_path / "data.parquet")


def test_scores_show_the_best_in_order(wine):
    table = fe.anova_f(wine, target="target")
    chart = plot.scores(table.reverse(), top=4)
    assert tables(chart)[0]["length"].to_list() == table["score"].head(4).to_list()
    texts = drawn(chart)
    assert [text for text in texts if text in wine.columns] == table["feature"].head(4).to_list()
    assert "Scores of the best 4 of 13 features" in texts


def test_scores_may_be_infinite_negative_or_missing():
    table = pl.DataFrame({"feature": list("abcd"), "score": [np.inf, 2.5, -1.5, None]})
    assert {"inf", "2.5", "-1.5", "no score"} <= set(drawn(plot.scores(table)))


def test_the_worst_come_first_where_lower_is_better():
    df = pl.DataFrame(np.random.default_rng(0).normal(size=(200, 32)))
    gaps = df.with_columns(z=pl.when(pl.col("column_0") > 0).then(1))
    twins = df.with_columns(z=pl.col("column_0") + pl.col("column_1"))
    for table, worst in [
        (fe.missing_rate(gaps), ["z"]),
        (fe.drop_missing(0.2).fit(gaps).scores, ["z"]),
        (fe.drop_constant().fit(df.with_columns(z=1)).scores, ["z"]),
        (fe.vif(twins), ["column_0", "column_1", "z"]),
    ]:
        chart = plot.scores(table)
        assert tables(chart)[0]["feature"].to_list()[: len(worst)] == worst
        assert "Scores of the worst 30 of 33 features" in drawn(chart)


def test_rising_scores_stay_in_order_where_higher_is_better(wine):
    negative = fe.correlation(wine, ["flavanoids", "hue", "ash"], target="target")
    for table in negative, fe.keep_forward(13).fit(wine, target="target").scores:
        assert tables(plot.scores(table))[0]["feature"][0] == table["feature"][0]


def test_correlation_cells(wine):
    df = wine[:, :4].with_columns(constant=1.0)
    chart = plot.correlation(fe.correlation_matrix(df), cluster=False)
    cells = tables(chart)[0]["r"].to_numpy().reshape(5, 5)
    np.testing.assert_allclose(cells[:4, :4], np.corrcoef(df[:, :4].to_numpy().T))
    assert np.isnan(cells[4, :4]).all()
    assert {"0.44", "constant"} <= set(drawn(chart))


def test_a_wide_matrix_shows_its_most_correlated(wine):
    chart = plot.correlation(fe.correlation_matrix(wine.drop("target")), top=2)
    assert set(tables(chart)[0]["row"]) == {"total_phenols", "flavanoids"}


def test_distribution_is_exact_on_a_streamed_file(tmp_path):
    x = np.random.default_rng(0).lognormal(size=20_000)
    df = pl.DataFrame({"a.b[0]": [*x.tolist(), None, np.nan, np.inf]})
    with limited(BATCH_CELLS=3_000, HELD_VALUES=5_000, HELD_VALUES_PER_COLUMN=5_000):
        chart = plot.distribution(scanned(df, tmp_path), "a.b[0]", bins=25)
    bars, points = tables(chart)
    counts, edges = np.histogram(x, 25)
    assert bars["rows"].to_list() == counts[counts > 0].tolist()
    np.testing.assert_allclose(bars["from"], edges[:-1][counts > 0])
    np.testing.assert_allclose(points["value"], np.quantile(x, stats.norm.cdf(points["z"])))
    np.testing.assert_allclose(points["normal"], x.mean() + x.std() * points["z"])
    assert any(text.endswith("3 missing or infinite") for text in drawn(chart))


@pytest.mark.parametrize(
    ("values", "rows"),
    [
        (range(90), [3] * 30),
        ([True, False, True], [1, 2]),
        ([0.1] * 3, [3]),
        ([5], [1]),
        ([1e30] * 2, [2]),
        ([1.0, 1.0 + 2**-52], [2]),
    ],
)
def test_histograms_of_integers_and_constants(values, rows):
    bars = tables(plot.distribution(pl.DataFrame({"x": values}), "x"))[0]
    assert bars["rows"].to_list() == rows
    assert (bars["to"] > bars["from"]).all()


def test_before_and_after(wine):
    fitted = fe.Pipeline(fe.min_max("ash").alias("unit"), fe.drop("ash")).fit(wine)
    chart = plot.before_after(fitted, wine, "ash", output="unit")
    before, _, after, _ = tables(chart)
    assert (before["from"].min(), before["to"].max()) == (wine["ash"].min(), wine["ash"].max())
    assert (after["from"].min(), after["to"].max()) == (0, 1)
    assert {"Before: ash", "After: unit"} <= set(drawn(chart))
    with pytest.raises(fe.FeatureError, match="no column 'ash'; pass `output=`"):
        plot.before_after(fitted, wine, "ash")


@pytest.mark.parametrize("color", [None, "kind", "id", "heat"])
def test_a_projection_of_many_rows_stays_small_and_loses_none(tmp_path, color):
    random, rows = np.random.default_rng(0), 30_000
    df = pl.DataFrame(random.normal(size=(rows, 3)), schema=["heat", "pc1", "pc2"]).with_columns(
        kind=pl.Series(random.choice(list("abc"), rows)).replace("c", None),
        id=pl.int_range(rows).cast(pl.String),
    )
    chart = plot.projection(scanned(df, tmp_path), color=color)
    (marks,) = tables(chart)
    assert len(marks) <= 5_000
    assert marks["rows"].sum() == rows
    assert (marks["x"] * marks["rows"]).sum() == pytest.approx(df["pc1"].sum())
    if color == "heat":
        assert (marks["tint"] * marks["rows"]).sum() == pytest.approx(df["heat"].sum())
    elif color == "kind":
        assert marks.filter(tint="(missing)")["rows"].sum() == df["kind"].null_count()
    elif color == "id":
        assert marks.filter(tint="(other)")["rows"].sum() == rows - 9


def test_a_small_projection_shows_its_rows():
    df = pl.DataFrame({"a": [0, 1, 2, None], "b": [5.0] * 4, "class": [3, 10, 3, 3]})
    chart = plot.projection(df, color="class")
    assert tables(chart)[0].select("x", "tint").rows() == [(0, "3"), (1, "10"), (2, "3")]
    assert "b against a" in drawn(chart)


def test_selection_path(wine):
    steps = fe.Pipeline(fe.keep_best(fe.anova_f, k=6), fe.drop("proline"), fe.keep_forward(3))
    fitted = steps.fit(wine, target="target")
    chart = plot.selection_path(fitted)
    bars, path, choice = tables(chart)
    assert bars["verdict"].to_list() == ["kept"] * 6 + ["dropped"] * 7
    assert (
        path.rows()
        == fitted.scores.filter(pl.col("feature").is_null()).select("size", "score").rows()
    )
    assert choice.item() == 3
    assert "keep_forward kept 3 of 5 features" in drawn(chart)


def test_a_long_selection_shows_both_sides_of_the_cut():
    df = pl.DataFrame({f"x{i}": [0, i] for i in range(100)})
    (bars,) = tables(plot.selection_path(fe.keep_best(fe.variance, k=60).fit(df)))
    assert bars["feature"].to_list() == [f"x{i}" for i in range(54, 24, -1)]


def test_correlated_features_stand_together():
    random = np.random.default_rng(0)
    factors = random.normal(size=(3, 500))
    df = pl.DataFrame(
        {f"{i % 3} {i}": factors[i % 3] * (-1) ** i + random.normal(size=500) for i in range(12)}
    )
    (cells,) = tables(plot.correlation(fe.correlation_matrix(df)))
    order = cells["row"].unique(maintain_order=True)
    assert order.str.head(1).rle().struct.field("len").to_list() == [4, 4, 4]
    np.testing.assert_allclose(cells["r"], np.corrcoef(df[order.to_list()].to_numpy().T).ravel())


def test_partners_are_named_as_they_are():
    x, z = np.random.default_rng(0).normal(size=(2, 100))
    odd = 'it\'s "x", r = 1\\'
    df = pl.DataFrame({odd: x, "copy": -x + z / 5, "z": z, "y": x})
    fitted = fe.drop_correlated().fit(df, target="y")
    for chart in (plot.partners(fitted), plot.selection_path(fitted)):
        r = pytest.approx(np.corrcoef(x, df["copy"])[0, 1], abs=1e-4)
        assert tables(chart)[0]["feature", "partner", "r"].rows() == [("copy", odd, r)]
    none = plot.partners(fe.drop_correlated(1).fit(df, target="y"))
    assert "drop_correlated dropped 0 of 3 features" in drawn(none)


def test_counts_keep_a_category_apart_from_the_others(tmp_path):
    df = pl.DataFrame({"c": ["(other)"] * 3 + ['a"b'] * 4 + ["p", "q", None], "w": 0.5})
    chart = plot.counts(scanned(df, tmp_path), "c", top=2)
    expected = [('a"b', 4), ("(other)", 3), ("(other)", 2), ("(missing)", 1)]
    assert tables(chart)[0]["label", "rows"].rows() == expected
    assert drawn(chart).count("(other)") == 2
    assert tables(plot.counts(df, "c", top=2, weight="w"))[0]["rows"].to_list() == [2, 1.5, 1, 0.5]


def test_a_numeric_target_shows_its_mean_in_each_bin(wine, tmp_path):
    chart = plot.against_target(scanned(wine, tmp_path), "ash", target="proline", bins=4)
    code = np.digitize(wine["ash"], np.quantile(wine["ash"], [0.25, 0.5, 0.75]))
    for row in tables(chart)[0].iter_rows(named=True):
        y = wine["proline"].filter(code == row["place"])
        expected = [len(y), y.mean(), *stats.ttest_1samp(y, 0).confidence_interval()]
        assert [row[name] for name in ("rows", "value", "low", "high")] == pytest.approx(expected)
    assert "[2.21, 2.36)" in drawn(chart)


def test_classes_show_their_rates():
    df = pl.DataFrame({"c": [*"aaaabb", None, "b"], "y": [0, 0, 1, 0, 1, 1, 0, None]})
    rows = tables(plot.against_target(df, "c", target="y"))[0]
    assert rows["label", "value"].rows() == [("a", 0.25), ("b", 1), ("(missing)", 0)]
    assert rows["low", "high"].row(1) == pytest.approx(
        stats.binomtest(2, 2).proportion_ci(method="wilson"), abs=1e-4
    )
    many = pl.DataFrame({"c": np.arange(600) % 2, "y": (np.arange(600) % 30).astype(str)})
    shares = tables(plot.against_target(many, "c", target="y", task="classification"))[0]
    assert shares["kind"].n_unique() == 10
    assert shares.group_by("place").agg(pl.sum("share"))["share"].to_list() == pytest.approx([1, 1])


@pytest.mark.parametrize(
    "dtype", [pl.Date, pl.Datetime("ms", "UTC"), pl.Duration, pl.Time, pl.Boolean, pl.Decimal(9, 2)]
)
def test_any_type_can_be_drawn_against_the_target(dtype):
    df = pl.DataFrame({"x": pl.Series([*range(30), None]).cast(dtype), "y": np.arange(31.0)})
    chart = plot.against_target(df, "x", target="y", bins=3)
    rows = tables(chart)[0]
    assert rows["rows"].to_list() == ([29, 1, 1] if dtype == pl.Boolean else [10, 10, 10, 1])
    assert set(rows["label"]) <= set(drawn(chart))


def test_bins_show_the_scorecard(wine):
    df = wine.with_columns(
        pl.col("ash").shift(5), y=pl.col("target") == 1, kind=pl.col("target").cast(str)
    )
    step = fe.bin_by_target(["ash", "kind"], special=[2.3, 99]).name.suffix("_bin")
    fitted = step.fit(df, target="y")
    for column, feature in (("ash", "ash_bin"), ("kind_bin", "kind_bin")):
        chart, table = plot.bins(fitted, column), fitted.bins.filter(feature=feature)
        rows = tables(chart)[0]
        assert rows["rows"].to_list() == table["count"].to_list()
        assert rows["value"].fill_null(0).to_list() == table["woe"].to_list()
        assert rows.filter("apart")["label"].to_list()[:2] == ["2.3", "99"]
        assert set(rows["label"]) <= set(drawn(chart))
    by_kind = fe.bin_by_target("hue", min_share=0.5).over("kind").fit(df, target="proline")
    rows = tables(plot.bins(by_kind, "hue", group="2"))[0]
    assert rows["value"].item() == pytest.approx(df.filter(kind="2")["proline"].mean())


def test_drift_shows_the_worst_first(wine):
    table = fe.drift(wine, wine.head(120))
    worst = table["feature"].tail(3).reverse().to_list()
    assert [text for text in drawn(plot.drift(table, top=3)) if text in wine.columns] == worst
    table = fe.drift(wine, wine, ["hue", "ash"], by="target")
    chart = plot.drift(table)
    assert (
        tables(chart)[0]["feature", "score", "place"].rows()
        == table["feature", "score", "target"].rows()
    )
    assert f"{table['score'].max():.2f}" in drawn(chart)


def test_the_manual_shows_every_chart():
    page = (Path(__file__).parents[1] / "docs/charts.md").read_text("utf-8")
    assert set(re.findall(r"plot\.(\w+)\(.*\n```\n\n!\[", page)) == set(plot.__all__)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda df: plot.scores(df), "must have the columns"),
        (lambda df: plot.scores(df.lazy()), "must be a DataFrame"),
        (lambda df: plot.correlation(fe.variance(df)), "must be square"),
        (lambda df: plot.distribution(df, "xx"), "did you mean 'x'"),
        (lambda df: plot.distribution(df, "text"), "must hold numbers, got String"),
        (lambda df: plot.distribution(df, "x", bins=0), "`bins` must"),
        (lambda df: plot.distribution(df.clear(2), "x"), "column 'x': it has no values"),
        (lambda df: plot.projection(df), "two numeric columns"),
        (lambda df: plot.projection(df.clear(), x="x", y="x"), "no row has"),
        (lambda df: plot.projection(df, x="x", y="x", color="tex"), "did you mean 'text'"),
        (lambda df: plot.selection_path(fe.min_max("x").fit(df)), "add a selection step"),
        (lambda df: plot.selection_path(fe.min_max("x")), "come from `fit`"),
        (lambda df: plot.partners(fe.min_max("x").fit(df)), "no `drop_correlated`"),
        (lambda df: plot.counts(df, "tex"), "did you mean 'text'"),
        (lambda df: plot.counts(df.clear(), "text"), "no rows"),
        (lambda df: plot.against_target(df, "text", target="xx"), "did you mean 'x'"),
        (lambda df: plot.against_target(df.clear(2), "text", target="x"), "target has no values"),
        (lambda df: plot.bins(fe.bin_edges("x", [1]).fit(df), "x"), "add `woe_encode`"),
        (lambda df: plot.bins(fe.bin_edges("x", [1]).fit(df), "text"), r"binned \['x'\]"),
        (lambda df: plot.bins(fe.bin_edges("x", [1]).fit(df), "x", group="a"), "`group` must"),
        (lambda df: plot.drift(fe.variance(df)), "must have the columns"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(fe.FeatureError, match=rf"^plot\.\w+: .*{message}"):
        call(pl.DataFrame({"x": [1.0, 2.0], "text": ["a", "b"]}))
