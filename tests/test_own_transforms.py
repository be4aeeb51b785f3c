"""Transforms that users write as the architecture page shows."""

import json
from unittest.mock import patch

import polars as pl
import pytest

import polars_fe as fe
from polars_fe.core.learned import Learned
from polars_fe.core.registry import TRANSFORMS
from polars_fe.core.rule import Rule
from polars_fe.core.transform import transform

DF = pl.DataFrame({"g": ["a", "a", "b"], "x": [1.0, 4.0, 9.0], "z": [2.0, 4.0, 12.0]})


@pytest.fixture(autouse=True)
def _forget_them():
    with patch.dict(TRANSFORMS):
        yield


def reloaded(step, path):
    step.fit(DF).save(path / "p.json")
    return fe.load(path / "p.json").transform(DF)["x"].to_list()


def test_a_namesake_of_ours_is_another_transform(tmp_path):
    fe.sqrt("x").fit(DF).save(tmp_path / "before.json")

    @transform
    def sqrt(columns):
        return Rule(lambda x, _: -x)

    assert fe.load(tmp_path / "before.json").transform(DF)["x"].to_list() == [1, 2, 3]
    assert DF.select(fe.sqrt("x"))["x"].to_list() == [1, 2, 3]
    assert reloaded(sqrt(fe.sqrt("x")), tmp_path) == [-1, -2, -3]
    del TRANSFORMS[__name__, "sqrt"]
    with pytest.raises(fe.FeatureError, match=f"'sqrt' of the module '{__name__}'; import"):
        fe.load(tmp_path / "p.json")


@pytest.mark.parametrize("option", ["others", "steps", "target", "default"])
def test_an_option_may_have_any_name(option, tmp_path):
    space = {"Rule": Rule, "__name__": "mine"}
    exec(f"def add(columns, {option}=0): return Rule(lambda x, _: x + {option})", space)
    assert reloaded(transform(space["add"])("x", **{option: 10}), tmp_path) == [11, 14, 19]


def test_a_transform_that_moved_to_another_module_is_found(tmp_path):
    def negate(columns):
        return Rule(lambda x, _: -x)

    transform(negate)("x").fit(DF).save(tmp_path / "p.json")
    assert json.loads((tmp_path / "p.json").read_text())["pipeline"]["calls"][0]["module"]
    del TRANSFORMS[__name__, "negate"]
    for module in ("here", "there"):
        negate.__module__ = module
        transform(negate)
        if module == "here":
            assert fe.load(tmp_path / "p.json").transform({"x": 1.0, "g": "", "z": 0})["x"][0] == -1
    with pytest.raises(fe.FeatureError, match="each define a transform 'negate'"):
        fe.load(tmp_path / "p.json")


@pytest.mark.parametrize("blocks", [False, True])
@pytest.mark.parametrize(
    "formula",
    [lambda x, _: x.shift(), lambda x, _: x - x.mean(), lambda x, p: p.compute_once(x.rank()) * 2],
)
def test_a_formula_that_reads_other_rows_is_refused(formula, blocks):
    @transform
    def peek(columns):
        return Rule(formula, blocks=blocks)

    for use in (peek(["x", "z"]).fit, lambda frame: frame.select(peek("x").over("g"))):
        with pytest.raises(fe.FeatureError, match=r"peek.*looks at other rows"):
            use(DF)


@pytest.mark.parametrize("blocks", [False, True])
def test_one_definition_serves_columns_and_blocks(blocks):
    @transform
    def centre(columns):
        def learn(data):
            found = yield from data.quantiles([0.5])
            return Learned(median=found.values[:, 0])

        return Rule(lambda x, p: x - p["median"], learn, blocks=blocks)

    result = centre(["x", "z"]).over("g").fit(DF).transform(DF)
    assert result.rows() == [("a", -1.5, -1), ("a", 1.5, 1), ("b", 0, 0)]
