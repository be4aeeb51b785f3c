"""Time the first pipeline of the benchmarks as it is served: `python -m benches.serving`."""

import argparse
import pickle
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import polars.selectors as cs
from gators.clippers import QuantileClipper
from gators.encoders import OneHotEncoder
from gators.imputers import NumericImputer
from gators.onnx_converters import pipeline_to_onnx
from gators.pipeline import Pipeline as GatorsPipeline
from gators.scalers import StandardScaler
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn import preprocessing
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import polars_fe as fe
from benches import cases
from benches.__main__ import machine

ROWS = 10_000
_TYPES = {"tensor(double)": np.float64, "tensor(float)": np.float32}


def runs(model, frame):
    """Calls on one row and on all, with the inputs ready, so that only the runtime is timed."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def array(given, rows):
        column = rows[given.name.removesuffix("__in")]
        values = column.fill_null("") if column.dtype == pl.String else column
        values = values.to_numpy().astype(_TYPES.get(given.type, object))
        return values.reshape(-1, *[1] * (len(given.shape) - 1))

    feeds = [{x.name: array(x, rows) for x in session.get_inputs()} for rows in (frame[:1], frame)]
    return [partial(session.run, None, feed) for feed in feeds]


def sklearn_model(frame, floats, texts):
    """With no clipping, which scikit-learn lacks, and in the 32 bits that its operators need."""
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), preprocessing.StandardScaler()), floats),
        (preprocessing.OneHotEncoder(sparse_output=False, handle_unknown="ignore"), texts),
    ).fit(frame.with_columns(cs.string().fill_null("")))
    kinds = dict.fromkeys(floats, FloatTensorType) | dict.fromkeys(texts, StringTensorType)
    return to_onnx(steps, initial_types=[(name, kind([None, 1])) for name, kind in kinds.items()])


def gators_model(frame, floats, texts):
    steps = [
        ("impute", NumericImputer(strategy="median", subset=floats)),
        ("clip", QuantileClipper(lower_quantile=0.01, upper_quantile=0.99, subset=floats)),
        ("scale", StandardScaler(subset=floats)),
        ("encode", OneHotEncoder(subset=texts)),
    ]
    return pipeline_to_onnx(GatorsPipeline(steps=steps).fit(frame))


def microseconds(call, number):
    timer = timeit.Timer(call, timer=time.process_time)
    return min(timer.repeat(9, number)) / number * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("build/bench"), help="for cached data")
    table = cases.FIRST_PIPELINE.table(parser.parse_args().folder / "data", 0, 0.05)
    table.write()
    frame = table.df.select(table.names).head(ROWS)
    floats, texts = (frame.select(kind).columns for kind in (cs.float(), cs.string()))
    fitted = fe.Pipeline(cases.numeric_steps(), fe.one_hot(cs.string())).fit(frame)
    row = frame.row(0, named=True)
    fresh = [pickle.loads(pickle.dumps(fitted)) for _ in range(9)]
    first = microseconds(lambda: fresh.pop().transform_row(row), 1)
    print(machine(), f"ONNX Runtime {onnxruntime.__version__}", sep=", ")
    print(f"{len(row)} inputs, {len(fitted.columns)} outputs; CPU time on one thread")
    print(f"{'first call of transform_row':30}{first / 1000:10.1f} ms")
    for call in (fitted.transform_row, fitted.to_numpy, fitted.transform):
        number = 50 if call == fitted.transform else 2000
        print(f"{call.__name__:30}{microseconds(partial(call, row), number):10.1f} µs a row")
    models = {
        "to_onnx": fitted.to_onnx(),
        "skl2onnx": sklearn_model(frame, floats, texts),
        "gators": gators_model(frame, floats, texts),
    }
    for name, model in models.items():
        one, many = map(microseconds, runs(model, frame), (500, 3))
        times = f"{one:10.1f} µs a row{many / 1000:10.2f} ms for {len(frame):,}"
        print(f"{name:30}{times}, as {len(model.graph.output)} arrays")


if __name__ == "__main__":
    main()
