import numpy as np
import onnx
import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe
from tests import catalogue
from tests.serving import cases

onnxruntime = pytest.importorskip("onnxruntime", reason="it has no build for the newest Python")


def fed(column, kind):
    column = column.alias("")
    if kind == "tensor(string)":
        return column.cast(pl.String).fill_null("").to_numpy()
    if kind == "tensor(double)":
        return column.cast(pl.Float64).to_numpy()
    column = column.dt.epoch("us") if column.dtype in (pl.Date, pl.Datetime) else column
    return column.cast(pl.Int64).fill_null(-(2**63)).to_numpy()


def runner(model):
    onnx.checker.check_model(model)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    inputs = session.get_inputs()
    return lambda new: session.run(None, {x.name: fed(new[x.name], x.type) for x in inputs})[0]


def check(case):
    fitted, new, refused = case
    run, new = runner(fitted.to_onnx()), new.with_columns(cs.float().fill_nan(None))
    for rows in (new, new.head(1), new.clear()):
        result, expected = run(rows), fitted.to_numpy(rows, training=False)
        assert result.shape == expected.shape
        for name, got, wanted in zip(fitted.columns, result.T, expected.T, strict=True):
            np.testing.assert_allclose(got, wanted, 1e-9, 1e-12, err_msg=name)
    for row in refused:
        with pytest.raises(Exception, match="polars_fe: "):
            run(row)


@pytest.mark.parametrize("name", catalogue.STEPS)
def test_the_catalogue(name):
    for fitted, new, refused in cases.variants(name):
        if name == "to_number":
            # ONNX can't replace characters, so the run fails on these, which `transform` reads.
            typeset = pl.col("digits").is_in(["−７", "12\n", "\r"], nulls_equal=True)
            new, refused = new.filter(~typeset), [*refused, *new.filter(typeset).iter_slices(1)]
        try:
            check((fitted, new, refused))
        except fe.FeatureError as error:
            is_text = "holds no numbers" in str(error)
            assert is_text or (name not in cases.EVERYWHERE and name.split()[0] in str(error))


@pytest.mark.parametrize("family", [f for f in cases.EXPRESSIONS if f not in ("text", "new times")])
def test_expressions(family):
    check(cases.from_expressions(family))


def test_text_on_its_way_to_numbers():
    s = pl.col("s")
    tests = [s.str.starts_with("a"), s.str.ends_with("\\"), s.str.contains("*/", literal=True)]
    steps = [test.alias(f"test{at}") for at, test in enumerate(tests)]
    steps += [pl.concat_str("s", "j").alias("both"), fe.impute("s", "mode")]
    steps += [fe.group_rare("both", min_frequency=2), fe.one_hot(["s", "both"])]
    check(cases.case(cases.typed_table().select("s", "j"), *steps))


@pytest.mark.parametrize("form", cases.DATE_FORMATS)
def test_dates_as_text(form):
    check(cases.dates_as_text(form))


def test_words_among_dates():
    check(cases.dates_as_text("%d/%m/%Y", "null_words"))


def test_items_of_split_text():
    check(cases.items("split"))
    with pytest.raises(fe.FeatureError, match=r"multi_hot.*List"):
        cases.items("texts").fitted.to_onnx()


@pytest.mark.parametrize(("errors", "word"), [("raise", "N/a"), ("null_words", "unknown")])
def test_plain_numbers_as_text(errors, word):
    new = pl.DataFrame({"n": ["  1 ", " ", "-2.5e3", ".5", "inf", "NaN", "?", word, None]})
    unusual = [pl.DataFrame({"n": [text]}) for text in ("\t1", "1 2", "(5)", "1,2", "\tinf")]
    check(cases.Case(fe.to_number("n", errors=errors).fit(new), new, unusual))


@pytest.mark.parametrize("seed", range(12))
def test_random_pipelines(seed):
    check(cases.at_random(seed))


def test_names_and_categories_stay_data():
    check(cases.odd_names())
    check(cases.odd_keys())


def test_many_categories():
    check(cases.many_categories(100_000))


def test_the_types_of_inputs_and_output():
    train = cases.typed_table().select("f", "i", "j", "flag", "size", "day")
    fitted = fe.Pipeline(fe.min_max("i"), fe.one_hot("j"), fe.date_parts("day")).fit(train)
    model = fitted.to_onnx(dtype="float32")
    name = onnx.TensorProto.DataType.Name
    assert {x.name: name(x.type.tensor_type.elem_type) for x in model.graph.input} == {
        **dict.fromkeys(["f", "i", "flag"], "DOUBLE"),
        "j": "INT64",
        "size": "STRING",
        "day": "INT64",
    }
    assert [output.name for output in model.graph.output] == ["features"]
    expected = fitted.to_numpy(train, dtype="float32")
    np.testing.assert_array_equal(runner(model)(train), expected, strict=True)


def test_like_columns_share_their_nodes():
    def nodes(width):
        train = pl.DataFrame(np.random.default_rng(0).normal(size=(50, width)))
        steps = fe.bin_quantile(fe.winsorize(fe.impute(cs.all())))
        return len(steps.fit(train).to_onnx().graph.node)

    assert nodes(200) == nodes(3)


@pytest.mark.parametrize(
    ("step", "options", "cause"),
    [
        (fe.drop("features"), {}, "column 'c' must be encoded"),
        (fe.ordinal("c"), {}, "no input can be called 'features'"),
        (fe.ordinal("c"), {"dtype": "int8"}, "`dtype` must"),
        (pl.col("c").str.len_chars(), {}, "column 'c': ONNX has no translation of `count_char"),
    ],
)
def test_what_cannot_be_faithful_is_refused(step, options, cause):
    fitted = fe.Pipeline(step).fit(pl.DataFrame({"features": [1.0], "c": ["a"]}))
    with pytest.raises(fe.FeatureError, match=f"to_onnx: .*{cause}"):
        fitted.to_onnx(**options)


@pytest.mark.parametrize("step", [fe.log, fe.log1p, fe.box_cox, fe.yeo_johnson])
def test_counts_on_the_edges_of_bins_after_a_logarithm(step):
    train = pl.DataFrame({"n": np.random.default_rng(0).geometric(0.02, 3000)})
    check(cases.Case(fe.bin_quantile(step("n"), 50).fit(train), train))
