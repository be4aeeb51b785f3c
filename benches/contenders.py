"""The ways to run a job: our interfaces, and the peers.

A contender takes a `Table`, loads what it needs in its own best form, and returns the call to time.
"""

import importlib
import inspect
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import polars as pl

import polars_fe as fe

SKLEARN, SCIPY, NUMPY, POLARS = "scikit-learn", "SciPy", "NumPy", "Polars"
POLARS_DS, GATORS = "polars-ds", "gators"


class Contender(NamedTuple):
    name: str
    whole: Callable
    # Fits, and returns the function that transforms and the data, to time single rows.
    one_row: Callable | None = None


def call(name, function):
    """A function whose parameters name forms of the table: `df`, `scan`, `X`, `y` or `names`."""
    forms = inspect.signature(function).parameters
    return Contender(name, lambda table: partial(function, *(getattr(table, f) for f in forms)))


def _estimator(name, fit, form):
    """`fit(table, data)` returns a function that transforms."""

    def whole(table):
        data = form(table)
        return lambda: fit(table, data)(data)

    return Contender(name, whole, lambda t: (fit(t, form(t)), form(t)))


def sklearn(estimator, name=SKLEARN):
    return Contender(
        name,
        lambda t: partial(estimator.fit_transform, t.X, t.y),
        lambda t: (estimator.fit(t.X, t.y).transform, t.X),
    )


def sklearn_selector(selector):
    return call(SKLEARN, lambda X, y: selector.fit(X, y).get_support())


def blueprint(frame):
    from polars_ds.pipeline import Blueprint

    return Blueprint(frame)


def polars_ds(steps):
    """`steps(blueprint, names)` adds the steps."""
    return _estimator(
        POLARS_DS,
        lambda t, df: steps(blueprint(df), t.names).materialize().transform,
        lambda t: t.df,
    )


def gators(path, **options):
    def fit(_, df):
        module, name = path.split(".")
        kind = getattr(importlib.import_module(f"gators.{module}"), name)
        return kind(**options).fit(df).transform

    return _estimator(GATORS, fit, lambda t: t.df)


def polars(formula):
    """A plain lazy expression of all columns."""
    return call(POLARS, lambda df: df.lazy().select(formula(pl.all())).collect())


def _fit(step, table, frame):
    fitted = fe.Pipeline(step).fit(frame, target=table.target)
    return lambda new, training=True: fitted.transform(new, training=training)


def _sunk(step, table, frame):
    path = table.folder / "output.parquet"
    _fit(step, table, frame)(frame).sink_parquet(path, compression="lz4")
    return path


def transform_interfaces(make):
    """Ours, for a transform or pipeline that `make()` returns. All but `parquet` are in memory."""
    return [
        call("eager", lambda df: df.select(make())),
        call("lazy", lambda df: df.lazy().select(make()).collect()),
        Contender(
            "fitted",
            lambda t: partial(lambda df: _fit(make(), t, df)(df), t.df),
            lambda t: (partial(_fit(make(), t, t.df), training=False), t.df),
        ),
        Contender("parquet", lambda t: lambda: _sunk(make(), t, t.scan)),
    ]


def frame_interfaces(function):
    """Ours, for a score or a fit: `function(frame, table)`."""
    return [
        Contender("eager", lambda t: partial(function, t.df, t)),
        Contender("parquet", lambda t: partial(function, t.scan, t)),
    ]
