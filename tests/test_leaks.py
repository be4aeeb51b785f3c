"""No training row's feature reveals its own target or the future, whatever the order of rows."""

import datetime as dt

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

import polars_fe as fe
from tests.catalogue import STEPS, TRANSFORMS, step_of, table

ROWS = 100_000
# Four standard errors of the AUC of so many rows.
CHANCE = 4 * np.sqrt(1 / (3 * ROWS))


def noise(seed=0, rows=ROWS):
    random = np.random.default_rng(seed)
    codes = random.integers(rows // 20, size=rows)
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "c": pl.Series(codes).cast(pl.String).str.zfill(4),
            "x": random.normal(size=rows),
            "z": random.normal(size=rows),
            "g": random.integers(3, size=rows),
            "y": random.integers(2, size=rows),
        }
    )


def periodic(frame, period):
    place = pl.int_range(pl.len()).over("y")
    return frame.sort("c").sort(place // period, "y", maintain_order=True)


ORDERS = {
    "shuffled": lambda frame: frame,
    "by target and category": lambda frame: frame.sort("y", "c"),
    "by category and target": lambda frame: frame.sort("c", "y"),
    "alternating": lambda frame: periodic(frame, 1),
    "runs of five": lambda frame: periodic(frame, 5),
}
SUPERVISED = {
    "target_encode": fe.target_encode("c", target="y"),
    "target_encode, two folds": fe.target_encode("c", target="y", folds=2, smooth=0),
    "target_encode by group": fe.target_encode("c", target="y").over("g"),
    "woe_encode": fe.woe_encode("c", target="y"),
    "woe_encode of bins": fe.woe_encode(fe.bin_by_target("x", target="y"), target="y"),
    "bin_by_target": fe.bin_by_target("x", target="y"),
    "lda": fe.lda(["x", "z"], 1, target="y"),
}


def test_every_transform_that_learns_from_the_target_is_tried():
    learning = {name.split()[0] for name in TRANSFORMS if step_of(name).rule.supervision}
    assert learning == {step.call.name for step in SUPERVISED.values()}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("name", SUPERVISED)
def test_noise_gives_no_signal_on_the_training_rows(name, order):
    frame, step = ORDERS[order](noise()), SUPERVISED[name]
    (inline,) = frame.select(step)
    fitted = step.fit(frame).transform(frame, training=True)[inline.name]
    for feature in (inline, fitted):
        assert roc_auc_score(frame["y"], feature) == pytest.approx(0.5, abs=CHANCE)


@pytest.mark.parametrize("name", sorted(set(STEPS) & TRANSFORMS.keys()))
def test_a_rows_own_target_moves_none_of_its_features(name):
    frame, step = table(), step_of(name)
    use = step.rule.supervision
    if use and use.folds is None:
        pytest.skip("a few values learned from all rows; the test on noise covers it")
    flipped = frame.with_columns(frame["y"].clone().scatter(5, 1 - frame["y"][5]))
    one, other = (
        step.fit(rows, target="y").transform(rows, training=True).drop("y")[5]
        for rows in (frame, flipped)
    )
    assert_frame_equal(one, other, check_exact=True)


@pytest.mark.parametrize("rows", range(2, 12))
def test_no_counted_fold_of_a_few_rows_is_alone(rows):
    frame = pl.DataFrame({"c": ["a"] * rows, "y": np.arange(rows, dtype=float)})
    assert frame.select(fe.target_encode("c", target="y", folds=2))["c"].null_count() == 0


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("noise"), noise(1)
    frame.drop("y").write_parquet(folder / "left.parquet", row_group_size=5000)
    frame.select("id", "y").write_parquet(folder / "right.parquet", row_group_size=5000)
    return pl.scan_parquet(folder / "left.parquet"), pl.scan_parquet(folder / "right.parquet")


@pytest.mark.parametrize(
    ("method", "query"),
    [
        ("join", lambda a, b: a.join(b, on="id")),
        ("join", lambda a, b: a.join(b, on="id", how="left").with_columns(pl.col("x") * 2)),
        ("join", lambda a, b: a.join(b, on="id").sort("g")),
        ("unique", lambda a, b: a.join(b, on="id", maintain_order="left").unique("id")),
        (
            "group_by",
            lambda a, b: pl.concat([a, b.drop("id")], how="horizontal").group_by("id").first(),
        ),
    ],
)
def test_counted_folds_refuse_a_source_that_may_change_its_order(method, query, files):
    source = query(*files)
    fitted = fe.target_encode("c").fit(source, target="y")
    with pytest.raises(fe.FeatureError, match=f"`{method}` may give them in another order"):
        fitted.transform(source, training=True)
    assert fitted.transform(source, training=False).collect().height == ROWS
    later = fe.aggregate(pl.col("c").std()).alias("spread")
    with pytest.raises(fe.FeatureError, match="another order"):
        fe.Pipeline(fe.target_encode("c"), later).fit(source, target="y")


@pytest.mark.parametrize(
    "query",
    [
        lambda a, b: a.join(b, on="id", maintain_order="left"),
        lambda a, b: a.join(b, on="id").sort("id"),
        lambda a, b: a.join(b, on="id").collect().lazy(),
    ],
)
def test_each_way_to_keep_the_order_gives_the_values_of_the_frame(query, files):
    source, step = query(*files), fe.target_encode("c", target="y")
    encoded = step.fit(source).transform(source, training=True).collect()
    assert_frame_equal(encoded, source.collect().with_columns(step))


def test_a_fold_column_takes_any_order(files):
    source = files[0].join(files[1], on="id").with_columns(fold=pl.col("id") % 5)
    fitted = fe.target_encode("c", folds="fold").fit(source, target="y")
    encoded = fitted.transform(source, training=True).collect()
    assert roc_auc_score(encoded["y"], encoded["c"]) == pytest.approx(0.5, abs=CHANCE)


def test_rows_that_moved_within_their_categories_are_refused():
    frame = noise(rows=2000).select("c", "y").sort("c")
    fitted, moved = fe.target_encode("c").fit(frame, target="y"), frame.sort("c", "y")
    with pytest.raises(fe.FeatureError, match="needs the target 'y'"):
        fitted.transform(moved.drop("y"), training=True)
    with pytest.raises(fe.FeatureError, match="difference is in column 'y'"):
        fitted.transform(moved, training=True)


def test_the_check_of_order_outlives_a_change_of_polars_hash(monkeypatch):
    frame = noise(rows=2000).select("c", "y").sort("y")
    fitted, original = fe.target_encode("c").fit(frame, target="y"), pl.Series.hash
    expected = fitted.transform(frame, training=True)
    monkeypatch.setattr(pl.Series, "hash", lambda series: original(series, 7))
    assert_frame_equal(fitted.transform(frame, training=True), expected)
    with pytest.raises(fe.FeatureError, match="difference is in column 'c'"):
        fitted.transform(frame.sort("y", "c"), training=True)


MONTHS = ["Jan-2018", "Feb-2018", "Mar-2018"]
BY_MONTH = pl.DataFrame({"c": ["a"] * 3, "x": [1.0, 2, 3], "month": MONTHS, "y": [2.0, 4, 9]})


def ordered(columns="c"):
    return fe.target_encode(columns, target="y", folds="month", ordered=True)


@pytest.mark.parametrize("labels", [MONTHS, ["9", "10", "11"], ["2018-9", "2018-10", "2018-11"]])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_text_has_no_order_in_time(labels, dtype):
    frame = BY_MONTH.with_columns(month=pl.Series(labels, dtype=dtype))
    for use in (ordered().fit, lambda rows: rows.select(ordered())):
        with pytest.raises(fe.FeatureError, match=r"'month'.*dates.*`Enum`"):
            use(frame)


@pytest.mark.parametrize(
    "months",
    [
        pl.Series(MONTHS, dtype=pl.Enum(MONTHS)),
        pl.Series([dt.date(2018, month, 1) for month in (1, 2, 3)]),
        pl.Series(["2018-11", "2018-12", "2019-01"]),
    ],
)
def test_periods_with_an_order_see_only_the_past(months):
    encoded = BY_MONTH.with_columns(month=months).reverse().select(ordered())
    assert encoded["c"].to_list() == [3, 2, None]


@pytest.mark.parametrize(
    "steps",
    [
        [ordered(fe.bin_by_target("x"))],
        [fe.bin_by_target("x"), (pl.col("x") + 1).alias("c"), ordered()],
        [fe.bin_by_target("x"), ordered().over("x")],
        [ordered(fe.bin_edges(fe.target_encode("c", folds=2), [3]))],
        [fe.standardize("y"), ordered()],
    ],
)
def test_an_ordered_encoder_refuses_what_saw_later_targets(steps):
    frame = BY_MONTH.with_columns(month=pl.int_range(3))
    with pytest.raises(fe.FeatureError, match="no row may see later targets"):
        fe.Pipeline(*steps).fit(frame, target="y")
    if len(steps) == 1:
        with pytest.raises(fe.FeatureError, match="no row may see later targets"):
            frame.select(steps)


def test_later_targets_move_no_earlier_value():
    frame = noise(rows=900).with_columns(month=pl.col("g"), y=pl.col("z").exp())
    changed = frame.with_columns(y=pl.when(month=2).then(pl.col("y") * 9).otherwise("y"))
    pipeline = fe.Pipeline(fe.log("y"), ordered(fe.bin_quantile("x")))
    one, other = (
        pipeline.fit(rows, target="y").transform(rows, training=True)["x"]
        for rows in (frame, changed)
    )
    assert one.count() == (frame["month"] > 0).sum()
    assert_frame_equal(one.to_frame(), other.to_frame(), rel_tol=0, abs_tol=1e-12)


STORES = pl.DataFrame({"store": list("aaabbb"), "x": [1, 4, 9, 100, 400, 900]})
X = pl.col("x")


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (fe.sqrt(X.shift()), [None, 1, 2, None, 10, 20]),
        (fe.sqrt(fe.square(X.cum_sum())), [1, 5, 14, 100, 500, 1400]),
        (fe.min_max(X.diff()), [None, 0, 1, None, 0, 1]),
        (fe.sqrt(X / X.min()), [1, 2, 3, 1, 2, 3]),
        (fe.square(fe.max_abs(X) * 9), [1, 16, 81, 1, 16, 81]),
        (fe.interactions(X, X.first().alias("first")), [1, 4, 9, 1e4, 4e4, 9e4]),
        (fe.square(fe.max_abs(X).over(X.rank() > 1)), [1, 16 / 81, 1, 1, 16 / 81, 1]),
        (fe.sqrt(cs.integer().as_expr().shift()), [None, 1, 2, None, 10, 20]),
    ],
)
def test_over_reaches_plain_expressions(step, expected):
    for frame in (STORES, STORES.lazy()):
        result = frame.select(step.over("store")).lazy().collect().to_series()
        assert result.to_list() == pytest.approx(expected)


def test_inline_selectors_skip_the_target_however_deep():
    frame = noise(rows=500).select("x", "z", "y")
    for inner in (fe.bin_quantile(cs.numeric()), cs.numeric().as_expr().sign().cast(pl.Int8)):
        step = fe.woe_encode(inner, target="y")
        fitted = step.fit(frame).transform(frame, training=True)
        assert_frame_equal(frame.with_columns(step), fitted)


@pytest.mark.parametrize(
    "step",
    [
        fe.target_encode(fe.bin_quantile("y"), target="y"),
        fe.target_encode(pl.col("g") + pl.col("y"), target="y"),
        fe.target_encode("g", target="y").over("y"),
        fe.target_encode("g", target="y").over(pl.col("y") > 0),
    ],
)
def test_the_target_is_no_input_or_key(step):
    frame = noise(rows=100)
    for use in (step.fit, lambda rows: rows.select(step)):
        with pytest.raises(fe.FeatureError, match="target"):
            use(frame)
