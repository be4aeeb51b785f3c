"""What every function does with arguments and columns that it can't use."""

import inspect

import polars as pl
import pytest

import polars_fe as fe
from tests.catalogue import CANDIDATES, SCORES, STEPS, TRANSFORMS, step_of, table

TRAIN = table()


class Junk:
    """No option can mean anything by it."""


@pytest.mark.parametrize("name", STEPS)
def test_an_unknown_option_names_the_function_and_its_options(name):
    call = step_of(name).call
    with pytest.raises(fe.FeatureError, match=rf"^{call.name}: .*'colour'; it takes \w+"):
        call.function(colour="red", **{k: v for k, v in call.options.items() if k != "steps"})


@pytest.mark.parametrize("name", STEPS)
def test_no_option_of_a_step_goes_unread(name):
    call = step_of(name).call
    for option in call.options.keys() - {"steps"}:
        with pytest.raises(fe.FeatureError, match=call.name):
            call.changed(**{option: Junk()}).run().fit(TRAIN, target="y")


@pytest.mark.parametrize("name", SCORES)
def test_no_option_of_a_score_goes_unread(name):
    score = SCORES[name]
    for option in list(inspect.signature(score).parameters)[2:]:
        with pytest.raises(fe.FeatureError, match=name.split()[0]):
            score(TRAIN, CANDIDATES, **{option: Junk()})


@pytest.mark.parametrize("name", STEPS)
def test_an_absent_column_is_named_with_its_step(name):
    with pytest.raises(fe.FeatureError, match=rf"(?s){name.split()[0]}.*missing_one"):
        step_of(name, "missing_one").fit(TRAIN, target="y")


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_key_or_target_that_is_absent_is_never_ignored(name):
    step = step_of(name)
    with pytest.raises(fe.FeatureError, match="no column 'shop'"):
        step.over("shop").fit(TRAIN, target="y")
    with pytest.raises(fe.FeatureError, match="no column 'label'"):
        step.fit(TRAIN, target="label")


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_computed_column_is_called_by_its_own_name(name):
    odd = pl.struct(part=pl.col("tags")).alias("odd")
    try:
        fitted = fe.Pipeline(odd, step_of(name, "odd")).fit(TRAIN, target="y")
        result = fitted.transform(TRAIN, training=False)
    except fe.FeatureError as error:
        assert name.split()[0] in str(error)
        assert "odd" in str(error)
        assert "odd#" not in str(error)
    else:
        assert result.height == TRAIN.height
