"""Results don't depend on the process, the thread, Polars' configuration or its context."""

import pickle
import subprocess
import sys

import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from tests.helpers import Counted

DF = pl.DataFrame({"y": [0, 1, 1], "a": [1.0, 2.0, 4.0], "b": [10.0, 30.0, 50.0]})


def run(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=120, **options)
    assert not done.stderr, done.stderr.decode()
    return done.stdout.decode().strip()


@pytest.mark.parametrize("imports", ["import polars_fe", "pass"])
def test_a_pickle_loads_in_a_fresh_process(imports):
    fitted = fe.Pipeline(fe.min_max("b"), fe.drop(["a", "y"])).fit(DF)
    code = (
        f"import pickle, sys; {imports}; print(pickle.load(sys.stdin.buffer).to_numpy({{'b': 20}}))"
    )
    assert run(code, input=pickle.dumps(fitted)) == "[[0.25]]"


@pytest.mark.parametrize("warm", [False, True])
def test_a_fit_in_a_thread_that_outlives_the_main_one(warm):
    code = f"""
import threading, polars as pl, polars_fe as fe
frame = pl.select(a=pl.int_range(500_001), b=pl.int_range(500_001) * 2)
def fit():
    sources = frame, frame.lazy().filter(pl.col("a") >= 0)
    return [fe.robust_scale(pl.all()).fit(rows).params["value"][0] for rows in sources]
step = fe.robust_scale
if {warm}: fit()
threading.Thread(target=lambda: (threading.main_thread().join(), print(fit()))).start()
"""
    assert run(code) == "[250000.0, 250000.0]"


def test_a_fit_streams_whatever_the_engine_affinity(tmp_path):
    code = f"""
import resource, polars as pl, polars_fe as fe
pl.Config.set_engine_affinity("in-memory")
scan = pl.scan_parquet([{str(tmp_path / "part.parquet")!r}] * 30)
fe.Pipeline(fe.standardize(pl.all()), fe.aggregate(pl.col("a").max())).fit(scan)
print([line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line][0])
"""
    pl.select(**{name: pl.int_range(10**6) * 0.5 for name in "abcd"}).write_parquet(
        tmp_path / "part.parquet"
    )
    # The columns take 960 MB.
    assert int(run(code)) < 600_000


@pytest.mark.parametrize(
    "config",
    [{"engine_affinity": "in-memory"}, {"fmt_table_cell_list_len": 0, "fmt_str_lengths": 3}],
)
@pytest.mark.parametrize("rows", [1, 40_000])
def test_errors_keep_their_text_whatever_the_configuration(config, rows):
    frame = pl.DataFrame({"s": ["twelve"] * rows})
    with pl.Config(**config):
        for source in (frame, Counted(frame).scan()):
            with pytest.raises(fe.FeatureError, match="to_number, column 's': some text isn't"):
                fe.standardize(fe.to_number("s")).fit(source)


@pytest.mark.parametrize(
    "step",
    [
        fe.sqrt("a").cast(pl.Enum(["x"])),
        fe.square("b").cast(pl.Int8),
        pl.col("b").pow(2).cast(pl.Int8),
    ],
)
def test_a_failed_cast_names_the_users_column(step):
    with pytest.raises(fe.FeatureError, match=r"column '[ab]'|Enum|enum") as caught:
        fe.Pipeline(fe.impute(cs.float()), step).fit(DF).transform(DF)
    assert "#" not in str(caught.value)


@pytest.mark.parametrize("name", ["log", "log1p", "sqrt"])
def test_transforms_work_in_polars_own_contexts(name):
    frame = pl.LazyFrame({"g": [1, 1, 2, 2], "x": [1.0, 2, 3, 4]})
    ours, theirs, x = getattr(fe, name), getattr(pl.Expr, name), pl.col("x")
    for use in (
        lambda f: frame.group_by("g").agg(f(x.filter(x > 1)).sum()).sort("g"),
        lambda f: frame.group_by("g").agg(f(x.sum())).sort("g"),
        lambda f: frame.group_by("g").agg(f(x)).sort("g"),
        lambda f: frame.select(f(x.filter(x > 1)).sum().over("g")),
        lambda f: frame.select(x.implode().list.eval(f(pl.element()))),
        lambda f: frame.select(pl.struct(x).struct.with_fields(f(pl.field("x")))),
    ):
        for engine in ("streaming", "in-memory"):
            assert_frame_equal(use(ours).collect(engine=engine), use(theirs).collect())


def test_a_transform_that_learns_works_on_each_list():
    frame = pl.DataFrame({"x": [[1, 3], [10, 20, 30]]})
    scaled = frame.select(pl.col("x").list.eval(fe.min_max(pl.element())))
    assert scaled["x"].to_list() == [[0, 1], [0, 0.5, 1]]


@pytest.mark.parametrize(
    "step",
    [pl.nth(1) * 2, pl.nth(-2) + pl.nth(2), cs.by_index(1, 2).as_expr() * 2, fe.min_max(pl.nth(1))],
)
def test_positions_count_the_target_as_they_do_inline(step):
    assert_frame_equal(fe.Pipeline(step).fit(DF, target="y").transform(DF), DF.with_columns(step))


@pytest.mark.parametrize("step", [pl.nth(0) * 2, pl.nth(1) + pl.first(), fe.min_max(cs.first())])
def test_the_position_of_the_target_is_refused(step):
    with pytest.raises(fe.FeatureError, match="is 'y', which selectors skip"):
        fe.Pipeline(step).fit(DF, target="y")


def test_nested_categoricals_are_no_change_between_scans():
    frames = [
        pl.DataFrame({"t": [["p", "q"], ["q"]]}).cast(pl.List(pl.Categorical("tags")))
        for _ in range(2)
    ]
    steps = fe.multi_hot("t"), fe.standardize(cs.numeric())
    assert fe.Pipeline(*steps).fit(Counted(*frames).scan()).to_numpy(frames[0]).tolist() == [
        [1, 0],
        [-1, 0],
    ]
