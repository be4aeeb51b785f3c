import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.manifold import trustworthiness

import polars_fe as fe
from tests.helpers import Counted, assert_same, limited


def dataset(load):
    x, y = load(return_X_y=True)
    return pl.DataFrame(x, [f"x{i}" for i in range(x.shape[1])]).with_columns(y=y), x, y


WINE, X, Y = dataset(load_wine)
XS = cs.starts_with("x")


def learned(fitted, name):
    return fitted.params.filter(name=name)["value"].to_numpy()


@pytest.mark.parametrize(
    ("load", "size"), [(load_wine, 3), (load_breast_cancer, 30), (load_digits, 0.9)]
)
def test_pca_matches_scikit_learn_with_signs(load, size):
    df, x, _ = dataset(load)
    fitted, reference = fe.pca(XS, size).fit(df[::2], target="y"), PCA(size, svd_solver="full")
    expected = reference.fit(x[::2]).transform(x)
    assert fitted.columns == [f"pc{i + 1}" for i in range(expected.shape[1])]
    assert_allclose(fitted.to_numpy(df) / expected.std(0), expected / expected.std(0), atol=1e-8)
    for name in ("explained_variance", "explained_variance_ratio"):
        assert_allclose(learned(fitted, name), getattr(reference, f"{name}_"), rtol=1e-9)
    back = fitted.inverse_transform(fitted.transform(df)).select(df.select(XS).columns)
    assert_allclose(back.to_numpy(), reference.inverse_transform(expected), atol=1e-8)


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer, load_digits])
def test_lda_matches_scikit_learn_up_to_sign(load):
    df, x, y = dataset(load)
    fitted, reference = fe.lda(XS).fit(df, target="y"), LinearDiscriminantAnalysis().fit(x, y)
    expected = reference.transform(x)
    # Versions of scikit-learn scale it differently; ours has a spread of one within classes.
    means = np.array([expected[y == label].mean(0) for label in range(y.max() + 1)])
    expected /= (expected - means[y]).std(0)
    assert_allclose(fitted.to_numpy(df), expected * -np.sign(expected[y == 0].mean(0)), atol=1e-8)
    assert_allclose(
        learned(fitted, "explained_variance_ratio"), reference.explained_variance_ratio_
    )


@pytest.mark.parametrize("step", [fe.pca(XS, 2), fe.lda(XS, 2, target="y")], ids=str)
class TestBoth:
    def test_inline_streamed_and_saved(self, step, tmp_path):
        WINE.write_parquet(tmp_path / "wine.parquet")
        with limited(BATCH_CELLS=300):
            fitted = step.fit(pl.scan_parquet(tmp_path / "wine.parquet"), target="y")
        fitted.save(tmp_path / "fit.json")
        assert_same(fe.load(tmp_path / "fit.json").transform(WINE).drop("y"), WINE.select(step))

    def test_an_offset_costs_no_digits(self, step):
        whole = WINE.with_columns((XS * 100).round())
        with limited(BATCH_CELLS=300):
            far = step.fit(Counted(whole.with_columns(XS + 1e9)).scan(), target="y")
        near = step.fit(whole, target="y")
        name = "explained_variance_ratio"
        assert_allclose(learned(far, name), learned(near, name), rtol=1e-12)

    def test_incomplete_rows_are_skipped_and_stay_missing(self, step):
        holed = WINE.with_columns(WINE["x3"].clone().scatter([0, 1], [None, np.nan]))
        result = holed.select(step)
        assert np.isnan(result[:2].to_numpy()).all()
        assert_same(result[2:], WINE[2:].select(step))

    def test_column_order_changes_nothing(self, step):
        assert_same(WINE.select(WINE.columns[::-1]).select(step), WINE.select(step))

    def test_constants_give_zeros(self, step):
        flat = pl.DataFrame({"x0": 0.1, "x1": 7, "y": Y})
        assert not flat.select(step).to_numpy().any()

    def test_groups_are_refused(self, step):
        with pytest.raises(fe.FeatureError, match="over"):
            step.over("g").fit(WINE.with_columns(g=1), target="y")


def test_pca_is_one_scan_and_native():
    source = Counted(WINE)
    fitted = fe.pca(XS, 2).fit(source.scan(), target="y")
    assert source.scans == 1
    assert "python" not in fitted.transform(WINE.lazy()).explain().lower()
    fitted.transform(source.scan()).select("y").collect()
    assert source.read[-1] == ["y"]
    plan = fitted.transform(WINE.lazy()).filter(y=1).explain()
    assert plan.index("FILTER") > plan.rindex("WITH_COLUMNS")


def test_components_beyond_the_rank_are_zero():
    fitted = fe.pca(XS, 6).fit(WINE[:4], target="y")
    result = fitted.to_numpy(WINE)
    assert_allclose(result[:, :3], PCA(3, svd_solver="full").fit(X[:4]).transform(X), atol=1e-8)
    assert not result[:, 3:].any()


def test_lda_ignores_copies():
    copied = WINE.with_columns(x_sum=pl.col("x0") + pl.col("x1"))
    assert_same(copied.select(fe.lda(XS, 2, target="y")), WINE.select(fe.lda(XS, 2, target="y")))


def test_tied_weights_take_their_sign_by_name():
    df = pl.DataFrame({"b": [3.0, 2, 0, 1], "a": [0.0, 1, 2, 3]})
    fitted = fe.pca(["b", "a"], 1).fit(df)
    assert learned(fitted, "weight:a") == pytest.approx(0.5**0.5)


def test_inputs_may_share_a_name():
    fitted = fe.pca([pl.col("x0"), pl.col("x0").log()], 1).fit(WINE.select("x0"))
    expected = PCA(1).fit_transform(np.column_stack([X[:, 0], np.log(X[:, 0])]))
    assert_allclose(fitted.transform(WINE)["pc1"], expected[:, 0], atol=1e-10)


@pytest.mark.parametrize("size", [0, -1, 1.0, 1.5, True, None, "2"])
def test_bad_sizes_raise_at_the_call(size):
    with pytest.raises(fe.FeatureError, match="n_components"):
        fe.pca(XS, size)


@pytest.mark.parametrize(
    ("step", "df", "message"),
    [
        (fe.pca(XS, 14), WINE, "number of columns, 13"),
        (fe.lda(XS, 3), WINE, "3 classes"),
        (fe.lda(XS), WINE.with_columns(y=pl.col("x0")), "needs classes"),
        (fe.lda(XS), WINE.with_columns(x0=pl.when(y=0).then("x0")), "only one class"),
        (fe.pca(XS, 2), WINE.with_columns(x5=np.nan), "impute.*'x5'"),
    ],
)
def test_unusable_data_raises(step, df, message):
    with pytest.raises(fe.FeatureError, match=message):
        step.fit(df, target="y")


def test_tsne_keeps_neighbours_and_names_its_rows():
    df, x, y = dataset(load_iris)
    df = df.with_columns(XS + 1e9)
    df[list(range(0, len(df), 5)), "x0"] = None
    result = fe.tsne(df, passthrough="y", max_rows=60)
    rows = result["row"].to_numpy()
    assert result.columns == ["row", "tsne1", "tsne2", "y"]
    assert len(set(rows)) == 60
    assert (rows % 5).all()
    assert result["y"].to_list() == y[rows].tolist()
    assert trustworthiness(x[rows], result.select("tsne1", "tsne2").to_numpy()) > 0.95
    with limited(BATCH_CELLS=100):
        assert_same(fe.tsne(Counted(df).scan(), passthrough="y", max_rows=60), result)


@pytest.mark.parametrize("values", [[7.0] * 6, [1.0, 2, 3, 4, 5, 6], [0.0] * 5 + [1e300]])
def test_tsne_of_flat_data_is_finite(values):
    assert np.isfinite(fe.tsne(pl.DataFrame({"a": values})).to_numpy()).all()


def test_tsne_errors():
    with pytest.raises(fe.FeatureError, match="four complete rows"):
        fe.tsne(WINE[:3])
    with pytest.raises(fe.FeatureError, match="'row'"):
        fe.tsne(WINE.with_columns(row=1), passthrough="row")
    with pytest.raises(fe.FeatureError, match="numeric column"):
        fe.tsne(pl.DataFrame({"s": list("abcde")}))


@pytest.mark.parametrize(
    ("columns", "culprits"),
    [
        (["y2"], ["y2"]),
        (["a", "y2"], ["y2"]),
        (["a", "last class"], ["last class"]),
        (["a", "b", "a plus y"], ["a", "a plus y"]),
    ],
)
def test_lda_refuses_a_perfect_separator_and_the_advice_works(columns, culprits):
    y = np.arange(60) % 3
    a, b = np.random.default_rng(0).normal(size=(2, 60)) + y
    df = pl.DataFrame({"a": a, "b": b, "y2": y * 0.1, "last class": y == 2, "a plus y": a + y})
    df = df.with_columns(y=y)
    with pytest.raises(fe.FeatureError, match="no spread within") as error:
        fe.lda(columns, 1).fit(df, target="y")
    assert str(culprits) in str(error.value)
    if rest := [name for name in columns if name != culprits[-1]]:
        assert df.select(fe.lda(rest, 1, target="y"))["ld1"].std() > 1
