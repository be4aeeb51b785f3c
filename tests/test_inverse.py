import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.decomposition import PCA
from sklearn.preprocessing import PowerTransformer

import polars_fe as fe

rng = np.random.default_rng(0)
DF = pl.DataFrame(
    {
        "a": rng.lognormal(size=60),
        "city": rng.choice(["p", "q", "r"], 60),
        "b": rng.lognormal(size=60),
        "shop": rng.integers(1, 4, 60) * 7,
        "y": rng.lognormal(size=60),
    }
)


def round_trip(*steps, given=None):
    fitted = fe.Pipeline(*steps).fit(DF, target="y")
    outputs = fitted.transform(DF).select(given or pl.all())
    undone = fitted.inverse_transform(outputs)
    assert_frame_equal(fitted.inverse_transform(outputs.lazy()).collect(), undone)
    return undone


@pytest.mark.parametrize(
    "steps",
    [
        [fe.log("a"), fe.standardize(["a", "b"]), fe.sqrt("y")],
        [fe.min_max(fe.box_cox("a")).alias("scaled"), fe.drop("a")],
        [fe.log("a").name.suffix("_log")],
        [fe.standardize("a").cast(pl.Float32)],
        [fe.one_hot("city"), fe.standardize(pl.selectors.starts_with("city"))],
        [fe.min_max(fe.ordinal("city"))],
        [fe.pca(fe.standardize(["a", "b"]), 2)],
        [fe.standardize("a").over("city", "shop"), fe.one_hot("city"), fe.standardize("shop")],
        [fe.standardize("a").over(pl.col("b") > 1), fe.log("b")],
        [fe.standardize("a").over(fe.bin_quantile("b", 2))],
        [fe.winsorize("a", upper=0.6).alias("copy"), fe.log("a"), fe.square("copy")],
    ],
    ids=range(11),
)
def test_the_inputs_come_back(steps):
    assert_frame_equal(round_trip(*steps), DF, check_column_order=False, check_dtypes=False)


def test_whichever_outputs_are_given():
    assert_frame_equal(round_trip(fe.log(["a", "b"]), given=["b"]), DF.select("b"))
    assert_frame_equal(round_trip(fe.log("a").alias("l"), given=["l", "y"]), DF.select("a", "y"))


def test_fewer_components_give_the_projection():
    peer = PCA(1).fit(DF["a", "b"].to_numpy())
    expected = peer.inverse_transform(peer.transform(DF["a", "b"].to_numpy()))
    assert round_trip(fe.pca(["a", "b"], 1))["a", "b"].to_numpy() == pytest.approx(expected)


def test_it_stops_at_a_step_without_an_inverse():
    ratio = pl.col("a") / pl.col("b")
    undone = round_trip(fe.standardize(ratio).alias("ratio"), fe.binarize("b", 1), fe.max_abs("b"))
    expected = DF.with_columns(ratio=ratio, b=(pl.col("b") > 1).cast(pl.Float64))
    assert_frame_equal(undone, expected)


def test_other_columns_come_through_and_float32_stays():
    train = pl.DataFrame({"*": pl.Series([1, 3], dtype=pl.Float32)})
    fitted = fe.min_max("*").fit(train)
    undone = fitted.inverse_transform(pl.DataFrame({"id": ["k"], "*": [1]}))
    assert undone.schema == {"id": pl.String, "*": pl.Float32}
    assert undone.row(0) == ("k", 3.0)


def test_predictions_keep_their_container():
    fitted = fe.yeo_johnson("y").fit(DF, target="y")
    given = np.array([-1.0, 0.0, 1.0])
    expected = PowerTransformer().fit(DF["y"].to_numpy()[:, None]).inverse_transform(given[:, None])
    for shaped in (given, given[:, None], given.astype(np.int64), given.tolist(), pl.Series(given)):
        undone = fitted.inverse_target(shaped)
        assert (type(undone), np.shape(undone)) == (type(shaped), np.shape(shaped))
        assert np.ravel(undone) == pytest.approx(expected[:, 0], rel=1e-5)
    assert fitted.inverse_target(0.0) == pytest.approx(expected[1, 0], rel=1e-5)
    assert fitted.inverse_target([]) == []
    assert fitted.inverse_target([None, 0.0])[0] is None


def test_classes_and_an_untouched_target():
    assert fe.ordinal("city").fit(DF, target="city").inverse_target([2.0, 0.0]) == ["r", "p"]
    assert fe.log("a").fit(DF, target="y").inverse_target([2.5]) == [2.5]


def test_a_target_scaled_by_group_needs_its_keys():
    steps = fe.Pipeline(fe.standardize(fe.log("y")).over("city"), fe.one_hot("city"), fe.log("a"))
    fitted = steps.fit(DF, target="y")
    outputs = fitted.transform(DF)
    for frame in (outputs, outputs.select("y", DF["city"])):
        assert_frame_equal(fitted.inverse_target(frame), frame.with_columns(DF["y"]))
    with pytest.raises(fe.FeatureError, match=r"standardize.*also has the column 'city'"):
        fitted.inverse_target([0.0])


@pytest.mark.parametrize(
    ("step", "target", "predictions", "cause"),
    [
        (fe.log("y"), None, [1.0], "has no target"),
        (pl.col("y") * 2, "y", [1.0], "has no inverse"),
        (fe.binarize("y", 1), "y", [1.0], "has no inverse.*binarize"),
        (fe.drop("y"), "y", [1.0], "dropped the target"),
        (fe.log("y"), "y", np.ones((2, 2)), r"one column, got the shape \(2, 2\)"),
        (fe.log("y"), "y", DF.select("a"), "a column called 'y'"),
        (fe.log("y"), "y", ["high"], "needs numbers"),
    ],
    ids=range(7),
)
def test_what_cannot_be_undone_raises(step, target, predictions, cause):
    with pytest.raises(fe.FeatureError, match=cause):
        fe.Pipeline(step).fit(DF, target=target).inverse_target(predictions)
