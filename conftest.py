import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace.update(np=np, pl=pl, cs=cs, fe=fe)
