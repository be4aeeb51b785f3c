import datetime as dt
import decimal
import io
import pickle
from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline

import polars_fe as fe
from polars_fe.sklearn import Transformer
from tests.catalogue import table
from tests.helpers import limited

ROWS = 300
RANDOM = np.random.default_rng(0)
models = pytest.mark.parametrize("model", ["linear", "trees"])

PRICE = RANDOM.uniform(-500, 4000, ROWS).round(2)
DAYS = [dt.date(2020, 1, 1) + dt.timedelta(int(i)) for i in RANDOM.integers(900, size=ROWS)]
CITY = RANDOM.choice(["Nîmes", "New York", "Oslo"], ROWS)
CLEAN = pl.DataFrame(
    {"price": PRICE, "day": DAYS, "city": CITY, "y": 3000 * RANDOM.random(ROWS) < PRICE}
)
CLEAN = CLEAN.with_columns(pl.when(pl.int_range(ROWS) % 11 > 0).then(pl.exclude("y")))
SWAPPED = str.maketrans(",.", ".,")
WIDE = str.maketrans("0123456789", "０１２３４５６７８９")
# For one column: how a value is written, and how a gap is.
SPELLINGS = {
    "dollars": ("price", lambda x: f"${x:,.2f}" if x >= 0 else f"(${-x:,.2f})", "#DIV/0!"),
    "euros": ("price", lambda x: f"{x:,.2f} €".translate(SWAPPED), "-"),
    "spaces": ("price", lambda x: f"{x:,.2f}".replace(",", "\xa0").replace(".", ","), "n/a"),
    "percent": ("price", lambda x: f"{x}%", "unknown"),
    "units": ("price", lambda x: f"{x} kg", "NA"),
    "full width": ("price", lambda x: str(x).translate(WIDE), ""),
    "day first": ("day", lambda day: f"{day:%d/%m/%Y}", "TBD"),
    "month first": ("day", lambda day: f"{day.month}/{day.day}/{day:%y} 12:00 AM", "?"),
    "month names": ("day", lambda day: f"{day:%B %d, %Y}", ""),
    "digits": ("day", lambda day: f"{day:%Y%m%d}", None),
    "zero dates": ("day", str, "0000-00-00"),
    "typing": ("city", lambda c: RANDOM.choice([c.upper(), f" {c}", c.replace(" ", "  ")]), "N/A"),
}


def features(frame, model, **options):
    fitted = fe.suggest(frame, target="y", model=model, **options).fit(frame)
    return fitted.transform(frame, training=True)


def pasted(suggestion):
    return eval(repr(suggestion), {"fe": fe, "pl": pl})


@models
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_messy_file_gives_the_features_of_the_clean_one(spelling, model):
    name, write, gap = SPELLINGS[spelling]
    texts = pl.Series(name, [gap if value is None else write(value) for value in CLEAN[name]])
    messy = pl.read_csv(io.StringIO(CLEAN.with_columns(texts).write_csv()))
    assert_frame_equal(features(messy, model), features(CLEAN, model))


@pytest.mark.parametrize(
    ("texts", "comment", "cause"),
    [
        (["01/02/2024", "03/04/2024"], "Add the format", "order of day, month and year"),
        (["2024-01-25", "25/01/2024"], "mixed formats", "no format reads every value"),
        (["1,234", "5,678"], "Add thousands", "set `decimal=` or `thousands=`"),
        (["$5", "€7"], "mixed spellings or units", "isn't a number"),
        (["5%", "0.07"], "mixed spellings or units", "isn't a number"),
    ],
)
def test_what_is_ambiguous_is_never_guessed(texts, comment, cause):
    frame = pl.DataFrame({"x": texts * 20})
    suggestion = fe.suggest(frame)
    assert comment in repr(suggestion)
    with pytest.raises(fe.FeatureError, match=f"'x'.*{cause}"):
        suggestion.fit(frame).transform(frame)


def test_empty_lines_and_lines_of_spaces_change_nothing():
    text = CLEAN.select("city", "price", "y").write_csv()
    clean, gappy = (pl.read_csv(each.encode()) for each in (text, text + "\n  \n,,\n"))
    suggestion = fe.suggest(gappy, target="y")
    assert "3 of the rows" in repr(suggestion)
    assert_frame_equal(suggestion.fit(gappy).transform(clean), features(clean, "linear"))


def test_rows_of_units_and_of_totals_are_named():
    frame = pl.DataFrame({"item": list("abcdefgh"), "kg": PRICE[:8], "n": range(8)})
    header, rows = frame.write_csv().split("\n", 1)
    for text, cause, repaired in [
        (f"{header}\n,(kg),(pieces)\n{rows}", "units.*'kg'", {"skip_rows_after_header": 1}),
        (f"{header}\n{rows}Total,{PRICE[:8].sum():.2f},28\n", "totals.*'kg'", {"n_rows": 8}),
    ]:
        with pytest.raises(fe.FeatureError, match=cause):
            fe.suggest(pl.read_csv(text.encode()))
        with pytest.warns(UserWarning, match=cause):
            fe.profile(pl.read_csv(text.encode()))
        assert repr(fe.suggest(pl.read_csv(text.encode(), **repaired))) == repr(fe.suggest(frame))


def test_other_columns_tell_what_a_comma_is():
    for other, first in ((["0,5", "1,25"], 1.234), ([0.5, 1.25], 1234)):
        frame = pl.DataFrame({"x": ["1,234", "5,678"], "other": other})
        assert fe.suggest(frame, model="trees").fit(frame).to_numpy(frame)[0, 0] == first


def every_kind():
    frame = table(rows=ROWS).select(
        "x", "w", "v", "holes", "city", "digits", "text", "tags", "when", "fold", "y"
    )
    row, code = pl.int_range(ROWS), pl.Series(RANDOM.integers(60, size=ROWS))
    return frame.with_columns(
        pl.col("city").alias('* "odd"\nname'),
        pl.col("when").dt.date().alias("^a.*$"),
        pl.col("when").dt.strftime("%H:%M").alias("clock"),
        pl.col("when").dt.replace_time_zone("Asia/Tokyo").alias("zoned"),
        (pl.col("when") - pl.col("when").min()).alias("took"),
        ("shop " + code.cast(pl.String)).cast(pl.Categorical).alias("shop"),
        pl.format("{} says {}", row, "text").alias("note"),
        pl.when(row == 3).then(np.inf).otherwise("x").alias("ratio"),
        pl.when(row % 5 == 0).then(-999).otherwise(row % 50).alias("age"),
        pl.when(row % 4 == 0).then(row % 3 == 0).alias("flag"),
        pl.when(row % 4 == 0).then(1).alias("ticked"),
        pl.Series(
            "size", RANDOM.choice(["S", "missing", None], ROWS).tolist(), pl.Enum(["S", "missing"])
        ),
        pl.Series("sum", [decimal.Decimal(i % 17) / 4 for i in range(ROWS)]),
        pl.struct("x").alias("struct"),
        pl.lit(b"b").alias("bytes"),
        pl.lit(None).alias("nothing"),
        *(
            pl.col("v").alias(name) + at + 1
            for at, name in enumerate(["city_a", "holes_missing", "when_hour", "shop_is"])
        ),
    )


@models
@pytest.mark.parametrize("target", [None, "y", "w", "fold"])
def test_every_kind_of_column_reaches_the_model_and_the_code_is_the_pipeline(
    model, target, tmp_path
):
    frame = every_kind()
    train, test = frame[:240], pl.concat([frame[240:], frame[pl.Series([None], dtype=pl.UInt32)]])
    suggestion = fe.suggest(train, target=target, model=model)
    fitted = suggestion.fit(train)
    assert target not in fitted.columns
    assert all(name.isidentifier() for name in fitted.columns)
    unused = {*train.columns} - {*fitted.required_columns, target}
    assert unused - {"ratio"} == {'* "odd"\nname', "struct", "bytes", "nothing"}
    matrix = fitted.to_numpy(test, training=False)
    assert not np.isinf(matrix).any()
    assert model == "trees" or np.abs(matrix).max() < 20
    pasted(pickle.loads(pickle.dumps(suggestion))).fit(train, target=target).save(
        tmp_path / "p.json"
    )
    np.testing.assert_equal(fe.load(tmp_path / "p.json").to_numpy(test, training=False), matrix)


def test_new_rows_may_bring_strays_but_not_another_notation():
    train = pl.DataFrame(
        {"n": ["1.5", "2", "4"], "day": ["2024-01-25", "2024-03-02", "2023-01-01"]}
    )
    fitted = fe.suggest(train, model="trees").fit(train)
    assert np.isnan(fitted.to_numpy({"n": "about 3", "day": "soon"})).all()
    with pytest.raises(fe.FeatureError, match=r"'n'.*1,5"):
        fitted.to_numpy({"n": "1,5", "day": None})


def test_it_drops_only_what_tells_nothing():
    y = np.arange(ROWS) >= ROWS / 2
    frame = pl.DataFrame(
        {
            "id": RANDOM.permutation(ROWS),
            "order": np.arange(ROWS) + RANDOM.choice([0, 2 * ROWS], ROWS, p=[0.7, 0.3]),
            "code": [f"{'AB'[int(late)]}{i}" for i, late in enumerate(y ^ (PRICE < 0))],
            "token": [f"t{i}" for i in range(ROWS)],
            "same": 1,
            "x": PRICE,
            "copy": PRICE,
            "answer": y.astype(int),
            "y": y,
        }
    ).rename({"order": "order_id"})
    suggestion = fe.suggest(frame, target="y", model="trees")
    assert suggestion.fit(frame).columns == ["order_id", "x", "answer", "code_start"]
    assert "Suspected leak" in repr(suggestion) and "'answer'" in repr(suggestion)


def test_a_linear_model_can_follow_a_curve_and_many_categories():
    x, shop = RANDOM.uniform(-3, 3, 900), RANDOM.integers(60, size=900)
    y = np.abs(x) + RANDOM.normal(size=60)[shop]
    frame = pl.DataFrame({"x": x, "shop": [f"s{i}" for i in shop]})
    assert (
        cross_val_score(make_pipeline(Transformer(fe.suggest), Ridge()), frame, y, cv=3).min() > 0.9
    )


def test_each_fold_makes_its_own_suggestion_and_noise_stays_noise():
    frame = pl.DataFrame(
        {f"c{i}": [f"k{k}" for k in RANDOM.integers(100, size=600)] for i in range(4)}
    )
    frame = frame.with_columns(once=pl.int_range(600) == 0)
    model = make_pipeline(Transformer(partial(fe.suggest, model="linear")), LogisticRegression())
    y = np.arange(600) % 2
    done = cross_validate(model, frame, y, cv=3, scoring="roc_auc", return_estimator=True)
    dropped = ['fe.drop("once")' in repr(each[0].pipeline_) for each in done["estimator"]]
    assert dropped == [True, False, False]
    assert abs(done["test_score"].mean() - 0.5) < 0.07


def test_the_transformer_keeps_passthrough_and_weights_from_the_suggestion():
    X, weights = CLEAN.drop("y"), RANDOM.integers(1, 9, ROWS)
    step = Transformer(partial(fe.suggest, model="trees"), passthrough="day")
    step.fit(X.to_pandas(), CLEAN["y"].to_numpy(), sample_weight=weights)
    assert step.get_feature_names_out().tolist() == ["price", "city"]
    with pytest.raises(fe.FeatureError, match="`pipeline`"):
        Transformer(fe.target_encode).fit(X)


def test_a_sample_hides_no_rare_value_of_a_scan(tmp_path):
    row = pl.int_range(5000)
    pl.select(
        rare=pl.when(row == 4321).then(1).otherwise(0),
        tail=pl.when(row % 4 == 0).then(pl.format("k{}", row)).otherwise(pl.lit("k")),
        ratio=pl.when(row == 77).then(np.inf).otherwise(row % 9),
        sparse=pl.when(row < 2).then(pl.format("k{}", row)),
    ).write_parquet(tmp_path / "t.parquet")
    scan = pl.scan_parquet(tmp_path / "t.parquet")
    with limited(BATCH_CELLS=4000):
        fitted = fe.suggest(scan, max_rows=30).fit(scan)
    assert fitted.required_columns == ["rare", "tail", "ratio", "sparse"]
    assert np.isfinite(fitted.to_numpy(scan)).all()


def test_a_category_may_be_called_like_an_output():
    codes = RANDOM.choice(["IS", "share", "rare", *(f"c{i}" for i in range(50))], 600)
    frame = pl.DataFrame({"country": codes, "y": RANDOM.normal(size=600)})
    for model in ("linear", "trees"):
        fitted = fe.suggest(frame, target="y", model=model).fit(frame)
        assert np.isfinite(fitted.to_numpy(frame, training=True)).all()


def test_a_short_series_keeps_the_count_that_carries_its_trend():
    frame = pl.DataFrame({"index": range(24), "y": np.arange(24) + RANDOM.normal(0, 4, 24)})
    assert fe.suggest(frame, target="y", model="trees").fit(frame).columns == ["index"]


def test_a_long_tail_is_drawn_in_unless_the_target_follows_it():
    x = RANDOM.lognormal(size=ROWS)
    for y, is_tamed in ((np.log(x), True), (x, False)):
        frame = pl.DataFrame({"x": x, "y": y + RANDOM.normal(0, 0.5, ROWS)})
        assert ("yeo_johnson" in repr(fe.suggest(frame, target="y"))) == is_tamed


@models
@pytest.mark.parametrize("classes", [2, 3, None])
def test_very_many_categories_are_encoded_by_the_target_alone(model, classes):
    shop = RANDOM.integers(300, size=3000)
    y = shop % classes if classes else shop % 7 + RANDOM.normal(0, 0.1, 3000)
    frame = pl.DataFrame({"shop": [f"s{i}" for i in shop], "y": y})
    fitted = fe.suggest(frame[:2400], target="y", model=model).fit(frame[:2400])
    assert len(fitted.columns) == (3 if classes == 3 else 1) + (model == "trees")
    known = fitted.to_numpy(frame[:2400], training=True)
    new = fitted.to_numpy(frame[2400:], training=False)
    assert Ridge().fit(known, y[:2400]).score(new, y[2400:]) > 0.8
