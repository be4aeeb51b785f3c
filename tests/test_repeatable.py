"""A pipeline that leaves its process gives the same values in the next."""

import pickle
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import polars_fe as fe

DF = pl.DataFrame(
    {
        "c": pl.Series(["a", "b"], dtype=pl.Categorical),
        "e": pl.Series(["a", "b"], dtype=pl.Enum(["b", "a"])),
        "s": ["a", "b"],
        "day": pl.Series([3, 4]).cast(pl.Date),
        "numbers": [[1, 1], [2, 3]],
    }
).with_columns(tags=pl.concat_list("c"))
c, element = pl.col("c"), pl.element()


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (c.to_physical(), "Categorical"),
        (c.cat.physical() + 1, "Categorical"),
        (fe.standardize(c.to_physical()), "Categorical"),
        (fe.standardize(pl.col("day").to_physical()).over(c.to_physical()), "Categorical"),
        (pl.col("s").cast(pl.Categorical).to_physical(), "Categorical"),
        (pl.col("e").to_physical().cast(pl.UInt32).cat.to(pl.Categorical), "Categorical"),
        (pl.struct("c", "s").to_physical(), "Categorical"),
        (pl.col("tags").list.eval(element.to_physical()), "Categorical"),
        (pl.col("tags").hash(), "Categorical|hash"),
        (pl.col("numbers").list.eval(element.rank("random")), "seed="),
        (pl.col("numbers").list.eval(element.mode()), "maintain_order=True"),
    ],
)
def test_values_that_depend_on_the_process_are_refused(step, cause, tmp_path):
    fitted = fe.Pipeline(step).fit(DF)
    for keep in (pickle.dumps, lambda fitted: fitted.save(tmp_path / "file.json")):
        with pytest.raises(fe.FeatureError, match=f"({cause})"):
            keep(fitted)


def test_a_hash_may_be_pickled_but_not_saved(tmp_path):
    fitted = fe.Pipeline(c.hash(), pl.col("s").hash(7)).fit(DF.select("c", "s"))
    with pytest.raises(fe.FeatureError, match="changes between its versions"):
        fitted.save(tmp_path / "file.json")
    script = (
        "import pickle, sys, polars as pl, polars_fe.api;"
        "others = pl.Series(['z', 'b'], dtype=pl.Categorical);"
        "print(pickle.load(sys.stdin.buffer).transform({'c': 'a', 's': 'a'}).row(0))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(fitted))
    assert printed.decode().strip() == str(fitted.transform(DF).select("c", "s").row(0))


@pytest.mark.parametrize(
    "step",
    [
        pl.col("e").to_physical(),
        pl.col("e").cat.physical(),
        c.cast(pl.Enum(["a", "b"])).to_physical(),
        pl.when(c == "a").then(pl.col("day").to_physical()),
        pl.col("numbers").list.eval(element.rank()),
        pl.col("numbers").list.eval(element.rank("random", seed=1)),
        pl.col("numbers").list.eval(element.mode(maintain_order=True)),
    ],
)
def test_their_steady_kin_are_saved(step, tmp_path):
    fe.Pipeline(step).fit(DF).save(tmp_path / "file.json")
    assert fe.load(tmp_path / "file.json").transform(DF).equals(DF.with_columns(step))


def test_a_file_of_format_1_that_holds_them_still_loads():
    fitted = fe.load(Path(__file__).with_name("golden") / "codes-and-hash.format-1.json")
    expected = DF.select(c.to_physical(), pl.col("s").hash())
    assert fitted.transform(DF.select("c", "s")).equals(expected)
