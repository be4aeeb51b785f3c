from functools import partial

import pytest

import polars_fe as fe
from tests import catalogue


@pytest.mark.parametrize("name", catalogue.HISTORY)
def test_exports_refuse_a_step_that_reads_earlier_rows(name):
    fitted = fe.Pipeline(catalogue.HISTORY[name]("x"), fe.drop("when")).fit(
        catalogue.table().select("x", "when")
    )
    for export in (fitted.to_onnx, partial(fitted.to_sql, "t")):
        with pytest.raises(fe.FeatureError, match=f"{name}.*reads earlier rows"):
            export()
