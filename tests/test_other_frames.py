import importlib
import sys

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from polars.testing import assert_frame_equal
from sklearn.preprocessing import StandardScaler

import polars_fe as fe

DF = pl.DataFrame(
    {
        "x": [1.0, None, 4.0, 8.0, 3.0, 5.0],
        "n": [3, 1, 4, 1, 5, 9],
        "city": ["a", "b", None, "a", "b", "b"],
        "y": [0, 1, 0, 0, 1, 1],
    }
)


def dataset(folder):
    for index, part in enumerate(DF.iter_slices(4)):
        part.write_parquet(folder / f"{index}.parquet")
    return ds.dataset(folder)


KINDS = {
    "pandas": lambda _: DF.to_pandas().set_axis(list("uvwxyz")),
    "pandas, nullable": lambda _: DF.to_pandas().convert_dtypes(),
    "pandas, categorical": lambda _: DF.to_pandas().astype({"city": "category"}),
    "pandas, objects": lambda _: DF.to_pandas().astype({"city": object}),
    "pandas, arrow": lambda _: DF.to_pandas(use_pyarrow_extension_array=True),
    "table": lambda _: pa.concat_tables(part.to_arrow() for part in DF.iter_slices(4)),
    "record batch": lambda _: DF.to_arrow().to_batches()[0],
    "dataset": dataset,
}


@pytest.fixture(params=KINDS)
def frame(request, tmp_path):
    return KINDS[request.param](tmp_path)


def test_fit_and_transform_agree_with_polars_input(frame):
    steps = fe.Pipeline(
        pl.col("city").alias("rate"),
        fe.target_encode("rate", folds=2),
        fe.impute("x"),
        fe.standardize(cs.numeric()),
        fe.one_hot("city"),
    )
    theirs, ours = steps.fit(frame, target="y"), steps.fit(DF, target="y")
    for training in (True, False):
        expected = ours.to_numpy(DF, training=training)
        for fitted, rows in [(theirs, frame), (theirs, DF), (ours, frame)]:
            np.testing.assert_allclose(fitted.to_numpy(rows, training=training), expected)


def test_only_a_dataset_stays_lazy(frame):
    result = fe.standardize("x").fit(frame).transform(frame)
    assert isinstance(result, pl.LazyFrame if isinstance(frame, ds.Dataset) else pl.DataFrame)
    expected = StandardScaler().fit_transform(DF.select("x").to_numpy())
    np.testing.assert_allclose(result.lazy().select("x").collect(), expected)


@pytest.mark.parametrize("score", ["chi2", "mutual_info", "anova_f"])
def test_scores_agree_with_polars_input(frame, score):
    assert_frame_equal(*(getattr(fe, score)(each, target="y") for each in (frame, DF)))


@pytest.mark.parametrize("other", [np.ones((2, 2)), pd.Series([1.0]), "data.parquet"])
def test_anything_else_is_refused(other):
    with pytest.raises(fe.FeatureError, match=f"`frame` must be .*got {type(other).__name__}"):
        fe.standardize("x").fit(other)


@pytest.mark.parametrize(
    ("module", "package"), [("plot", "altair"), ("sklearn", "sklearn"), ("dask", "distributed")]
)
def test_a_missing_extra_gives_its_install_command(monkeypatch, module, package):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"polars_fe.{module}", raising=False)
    with pytest.raises(ImportError, match=rf"pip install .*\[{module}\]"):
        importlib.import_module(f"polars_fe.{module}")
