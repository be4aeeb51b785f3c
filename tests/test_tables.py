import datetime as dt

import polars as pl
import pytest

import polars_fe as fe

DF = pl.DataFrame(
    {
        "a": [1.0, 3.0, 5.0, 9.0],
        "b": [2.0, 2.0, 2.0, 2.0],
        "g": ["p", "p", None, None],
        "day": [dt.date(2020, 1, 2)] * 4,
        "id": [2**60 + 1] * 4,
    }
)


def test_params_has_a_row_for_each_number_in_the_order_of_the_steps():
    fitted = fe.Pipeline(fe.impute("a").over("g", "b"), fe.max_abs("a"), fe.max_abs("b")).fit(DF)
    assert fitted.params.columns == ["step", "column", "group", "name", "value", "label"]
    assert fitted.params.rows() == [
        ("impute", "a", "p, 2.0", "median", 2.0, None),
        ("impute", "a", "null, 2.0", "median", 7.0, None),
        ("impute", "a", None, "median", 4.0, None),
        ("max_abs", "a", None, "scale", 9.0, None),
        ("max_abs_2", "b", None, "scale", 2.0, None),
    ]


def test_labels_hold_categories_and_what_a_float_cannot():
    modes = fe.impute(["day", "id"], "mode").fit(DF).params
    assert modes["value", "label"].rows() == [(None, "2020-01-02"), (2.0**60, str(2**60 + 1))]
    assert fe.one_hot("g").fit(DF).params["label"].to_list() == ["p", None]
    shares = fe.frequency_encode("g").fit(DF).params
    assert {(0.5, "p"), (0.5, None)} <= set(shares["value", "label"].rows())


def test_hidden_values_stay_hidden_and_empty_tables_keep_their_schema():
    learned, empty = fe.box_cox("a").fit(DF), fe.log("a").fit(DF)
    assert learned.params["name"].to_list() == ["lambda"]
    assert empty.params.is_empty()
    assert empty.params.schema == learned.params.schema
    assert empty.scores.schema == fe.drop_constant().fit(DF).scores.schema


def test_scores_name_their_step():
    steps = fe.Pipeline(fe.drop_low_variance(columns=["a", "b"]), fe.drop_missing(0.5, columns="g"))
    assert steps.fit(DF).scores["step", "feature", "kept"].rows() == [
        ("drop_low_variance", "a", True),
        ("drop_low_variance", "b", False),
        ("drop_missing", "g", False),
    ]


def test_lineage_follows_each_output_to_its_own_inputs():
    steps = fe.Pipeline(
        fe.impute("a").over("g"),
        fe.polynomial(["a", "b"]),
        (pl.col("b^2") + pl.col("id")).alias("sum"),
        fe.drop(["day", "id", "g", "a^2"]),
    )
    assert steps.fit(DF).lineage.rows() == [
        ("a", ["a", "g"], ["impute"]),
        ("b", ["b"], []),
        ("a*b", ["a", "b", "g"], ["impute", "polynomial"]),
        ("b^2", ["b"], ["polynomial"]),
        ("sum", ["b", "id"], ["polynomial", "expression"]),
    ]


def test_explain_lists_the_scans():
    lines = fe.Pipeline(fe.impute("a", "mean"), fe.min_max("a")).fit(DF).explain().splitlines()
    assert [line.split(":")[0] for line in lines] == [
        "2 scans of 4 rows",
        "Scan 1",
        "  impute, column 'a'",
        "Scan 2",
        "  min_max, column 'a'",
    ]
    assert fe.log("a").fit(DF).explain().startswith("No scans")
    wide = pl.DataFrame({f"x{i}": [0, 1] for i in range(50)})
    assert fe.min_max(pl.all()).fit(wide).explain().endswith("min_max, 50 columns: extremes")
    assert fe.bin_uniform(pl.all()).fit(wide).explain().endswith("… 10 more")


@pytest.mark.parametrize("labels", [None, ["low", "high"]])
def test_nested_bins_are_counted_once(labels):
    df = pl.DataFrame({"x": range(40), "y": [0] * 25 + [1] * 15})
    bins = fe.bin_by_target("x", labels=labels)
    nested, alone = (step.fit(df, target="y").params for step in (fe.woe_encode(bins), bins))
    for name in ("count", "positives", "woe", "iv", "edge"):
        values = [table.filter(name=name)["value"].to_list() for table in (nested, alone)]
        assert values[0] == pytest.approx(values[1])
