import os
from functools import partial

import dask
import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from distributed import Client, LocalCluster
from polars.testing import assert_frame_equal
from sklearn.preprocessing import RobustScaler

import polars_fe as fe
from polars_fe import dask as fe_dask
from polars_fe import limits

SIZES = [700, 0, 1301, 1, 998]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    environment = dict(os.environ)
    settings = {
        "temporary-directory": str(tmp_path_factory.mktemp("dask")),
        "distributed.nanny.pre-spawn-environ.POLARS_MAX_THREADS": "2",
    }
    with (
        dask.config.set(settings),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            protocol="tcp://",
            processes=True,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        # Dask leaves the workers' settings in this process's environment.
        os.environ.clear()
        os.environ.update(environment)
        yield client
    os.environ.clear()
    os.environ.update(environment)


@pytest.fixture(scope="module")
def df():
    random, rows = np.random.default_rng(0), sum(SIZES)
    x = random.lognormal(size=rows) + np.linspace(0, 5, rows)
    return pl.DataFrame(
        {
            "row": np.arange(rows),
            "x": pl.Series(np.where(random.random(rows) < 0.1, np.nan, x), nan_to_null=True),
            "z": random.normal(size=rows),
            "city": pl.Series([*random.choice(list("abcd"), rows - 50), *"e" * 50]),
            "shop": pl.Series(random.choice(list("pqr"), rows), dtype=pl.Categorical),
            "y": (x + random.normal(size=rows) > 4).astype(int),
        }
    )


@pytest.fixture
def parts(df, tmp_path):
    starts = np.cumsum([0, *SIZES])
    for index, size in enumerate(SIZES):
        df.slice(starts[index], size).write_parquet(tmp_path / f"{index}.parquet")
    return [pl.scan_parquet(tmp_path / f"{index}.parquet") for index in range(len(SIZES))]


def dying_once(frame, marker):
    """The frame, but the first worker to read it dies."""
    driver, marker = os.getpid(), str(marker)

    def die(batch):
        if os.getpid() != driver and not os.path.exists(marker):
            open(marker, "w").close()
            os._exit(1)
        return batch

    return frame.map_batches(die, streamable=True)


def test_a_fit_equals_the_local_one(client, df, parts):
    pipeline = fe.Pipeline(
        fe.aggregate(pl.col("z").median()).over("city").alias("typical"),
        fe.impute("x"),
        fe.yeo_johnson("x"),
        fe.robust_scale("z").over("shop"),
        fe.target_encode("city"),
        fe.one_hot("shop"),
        fe.keep_best(fe.mutual_info, k=4),
        fe.keep_forward(3),
    )
    options = {"target": "y", "passthrough": "row"}
    fitted = fe_dask.fit(pipeline, parts, client=client, **options)
    local = pipeline.fit(df, **options)
    assert_frame_equal(fitted.scores, local.scores)
    for training in (True, False):
        assert_frame_equal(*(each.transform(df, training=training) for each in (fitted, local)))


@pytest.mark.parametrize(
    "step",
    [
        fe.Pipeline(fe.bin_kmeans("x", 3), fe.quantile_transform("z"), fe.impute("city", "mode")),
        fe.Pipeline(fe.bin_by_target("x"), fe.woe_encode("shop")),
        fe.Pipeline(fe.pca(["z", "row"], 1), fe.drop_duplicated(), fe.drop_correlated(0.1)),
        fe.keep_best(partial(fe.correlation, method="spearman", max_rows=500), k=1),
        fe.keep_lasso(0.05, columns=["z", "row"]),
    ],
)
def test_each_kind_of_summary_merges_across_workers(client, df, parts, step):
    fitted, local = fe_dask.fit(step, parts, client=client, target="y"), step.fit(df, target="y")
    assert_frame_equal(fitted.params, local.params)
    assert_frame_equal(fitted.scores, local.scores)


def test_quantiles_stay_exact_within_the_callers_limits(client, df, parts, monkeypatch):
    roomy = fe_dask.fit(fe.robust_scale("x"), parts, client=client)
    monkeypatch.setattr(limits, "HELD_VALUES", 300)
    monkeypatch.setattr(limits, "HELD_VALUES_PER_COLUMN", 300)
    fitted = fe_dask.fit(fe.robust_scale("x"), parts, client=client)
    assert len(fitted.state.scans) > len(roomy.state.scans)
    expected = RobustScaler().fit_transform(df.select("x").to_numpy())
    np.testing.assert_allclose(fitted.transform(df).select("x"), expected, atol=1e-12)


def test_workers_use_the_callers_limits(client, parts, monkeypatch):
    monkeypatch.setattr(limits, "DISTINCT_VALUES", 100)
    with pytest.raises(fe.LimitError, match="ordinal, column 'row'"):
        fe_dask.fit(fe.Pipeline(fe.ordinal("row"), fe.min_max("x")), parts, client=client)


def test_bad_data_in_one_partition_names_step_and_column(client, parts):
    parts[3] = parts[3].with_columns(x=-1.0)
    with pytest.raises(fe.FeatureError, match=r"box_cox, column 'x'.*yeo_johnson"):
        fe_dask.fit(fe.Pipeline(fe.min_max("z"), fe.box_cox("x")), parts, client=client)


def test_a_rewritten_file_is_read_again(client, tmp_path):
    for high in (10.0, 20.0):
        pl.DataFrame({"x": [0.0, high]}).write_parquet(tmp_path / "x.parquet")
        scans = [pl.scan_parquet(tmp_path / "x.parquet")]
        assert fe_dask.fit(fe.min_max("x"), scans, client=client).transform({"x": high}).item() == 1


def test_progress_counts_every_partition(client, parts, capsys):
    fe_dask.fit(fe.min_max("x"), parts, client=client, progress=True)
    assert "3.00k" in capsys.readouterr().err


@pytest.mark.parametrize("training", [True, False])
def test_the_sink_equals_the_local_query(client, df, parts, tmp_path, training):
    fitted = fe.Pipeline(fe.target_encode("city"), fe.standardize("x")).fit(df, target="y")
    folder = tmp_path / "deep" / "out"
    paths = fe_dask.sink_parquet(fitted, parts, folder, client=client, training=training)
    assert sorted(folder.iterdir()) == paths
    assert list(folder.parent.iterdir()) == [folder]
    assert [len(pl.read_parquet(path)) for path in paths] == SIZES
    assert_frame_equal(pl.read_parquet(folder), fitted.transform(df, training=training))


def test_the_sink_guards_out_of_fold_values(client, df, parts, tmp_path):
    fitted = fe.target_encode("city").fit(df, target="y")
    with pytest.raises(fe.FeatureError, match="training=True"):
        fe_dask.sink_parquet(fitted, parts, tmp_path / "out", client=client)
    with pytest.raises(fe.FeatureError, match="folds="):
        fe_dask.sink_parquet(fitted, parts[::-1], tmp_path / "out", client=client, training=True)


def test_a_failed_sink_leaves_nothing(client, df, parts, tmp_path):
    fitted = fe.standardize("x").fit(df)
    parts[-1] = parts[-1].with_columns(z=pl.col("city").cast(pl.Float64))
    with pytest.raises(fe.FeatureError, match=r"dask\.sink_parquet: conversion"):
        fe_dask.sink_parquet(fitted, parts, tmp_path / "new" / "out", client=client)
    assert list((tmp_path / "new").iterdir()) == []


def test_the_sink_takes_an_empty_folder_but_no_other(client, df, parts, tmp_path):
    fitted, folder = fe.standardize("x").fit(df), tmp_path / "out"
    folder.mkdir()
    paths = fe_dask.sink_parquet(fitted, parts, folder, client=client, compression="uncompressed")
    with pytest.raises(fe.FeatureError, match="new or empty"):
        fe_dask.sink_parquet(fitted, parts[:1], folder, client=client)
    assert sorted(folder.iterdir()) == paths
    with pytest.raises(fe.FeatureError, match="not a URL"):
        fe_dask.sink_parquet(fitted, parts, f"file://{tmp_path}/url", client=client)


@pytest.mark.parametrize("name", [".", "../out"])
def test_an_existing_folder_stays_as_it_was(client, df, parts, tmp_path, monkeypatch, name):
    fitted, folder = fe.standardize("x").fit(df), tmp_path / "out"
    folder.mkdir(mode=0o700)
    before = folder.stat()
    monkeypatch.chdir(folder)
    failing = [*parts, parts[0].with_columns(z=pl.col("city").cast(pl.Float64))]
    with pytest.raises(fe.FeatureError, match="conversion"):
        fe_dask.sink_parquet(fitted, failing, name, client=client)
    assert os.listdir() == []
    paths = fe_dask.sink_parquet(fitted, parts, name, client=client)
    assert sorted(os.listdir()) == [path.name for path in paths]
    assert (folder.stat().st_ino, folder.stat().st_mode) == (before.st_ino, before.st_mode)
    assert_frame_equal(pl.read_parquet(paths), fitted.transform(df))


def test_codes_that_differ_between_workers_are_refused(client, df, parts, tmp_path):
    codes = fe.Pipeline(pl.col("shop").to_physical(), fe.standardize("shop"))
    with pytest.raises(fe.FeatureError, match=r"shop.*each process"):
        fe_dask.fit(codes, parts, client=client)
    with pytest.raises(fe.FeatureError, match=r"shop.*each process"):
        fe_dask.sink_parquet(codes.fit(df), parts, tmp_path / "out", client=client)


def test_partitions_are_matched_by_name(client, df, parts):
    parts[2] = parts[2].select(df.columns[::-1])
    step = fe.standardize(cs.float())
    fitted = fe_dask.fit(step, parts, client=client)
    assert_frame_equal(fitted.transform(df), step.fit(df).transform(df))
    parts[2] = parts[2].cast({"x": pl.Float32})
    with pytest.raises(fe.FeatureError, match=r"'x'.*Float32 in partition 2"):
        fe_dask.fit(step, parts, client=client)


def test_bad_arguments(client, df, parts):
    for partitions in ([], parts[0], [df]):
        with pytest.raises(fe.FeatureError, match="`partitions` must"):
            fe_dask.fit(fe.min_max("x"), partitions, client=client)
    with pytest.raises(fe.FeatureError, match="`client` must"):
        fe_dask.fit(fe.min_max("x"), parts, client=None)
    with pytest.raises(fe.FeatureError, match="no rows"):
        fe_dask.fit(fe.min_max("x"), [parts[1], parts[1]], client=client)


def test_workers_need_the_same_polars(client, parts, monkeypatch):
    monkeypatch.setattr(pl, "__version__", "0.1")
    with pytest.raises(fe.FeatureError, match=r"install Polars 0\.1 on the workers"):
        fe_dask.fit(fe.min_max("x"), parts, client=client)


def test_a_worker_may_die_during_a_fit(client, df, parts, tmp_path):
    pipeline = fe.Pipeline(fe.impute("x"), fe.standardize("x"), fe.one_hot("city"))
    parts[-1] = dying_once(parts[-1], tmp_path / "died")
    fitted = fe_dask.fit(pipeline, parts, client=client)
    assert (tmp_path / "died").exists()
    assert_frame_equal(fitted.transform(df), pipeline.fit(df).transform(df))


def test_a_worker_may_die_during_a_sink(client, df, parts, tmp_path):
    fitted = fe.standardize("x").fit(df)
    parts[-1] = dying_once(parts[-1], tmp_path / "died")
    paths = fe_dask.sink_parquet(fitted, parts, tmp_path / "out", client=client)
    assert (tmp_path / "died").exists()
    assert sorted((tmp_path / "out").iterdir()) == paths
    assert_frame_equal(pl.read_parquet(paths), fitted.transform(df))
    client.wait_for_workers(2)


def test_weights_give_the_local_result(client, df, parts):
    weight = pl.when(pl.col("row") % 7 > 0).then(pl.col("z").abs()).otherwise(0).alias("w")
    local, parts = df.with_columns(weight), [part.with_columns(weight) for part in parts]
    pipeline = fe.Pipeline(
        fe.impute("x"),
        fe.robust_scale("z").over("shop"),
        fe.target_encode("city"),
        fe.keep_best(partial(fe.correlation, method="spearman", max_rows=500), k=3),
    )
    fitted = fe_dask.fit(pipeline, parts, client=client, target="y", weight="w")
    expected = pipeline.fit(local, target="y", weight="w")
    assert_frame_equal(fitted.scores, expected.scores)
    assert_frame_equal(fitted.transform(df, training=True), expected.transform(df, training=True))
    parts[-1] = parts[-1].with_columns(w=-pl.col("w"))
    with pytest.raises(fe.FeatureError, match="the weight 'w' can't be negative"):
        fe_dask.fit(pipeline, parts, client=client, target="y", weight="w")


def test_history_crosses_partitions_in_a_sink_and_is_refused_in_a_fit(client, df, parts, tmp_path):
    lag = fe.lag("z", time="row").over("city")
    with pytest.raises(fe.FeatureError, match=r"'z_lag1'.*pipeline.fit\(pl.concat"):
        fe_dask.fit(fe.impute(lag), parts, client=client)
    fitted = fe_dask.fit(fe.Pipeline(lag), parts, client=client)
    for name, how in {"training": True, "history": pl.concat(parts)}.items():
        paths = fe_dask.sink_parquet(fitted, parts, tmp_path / name, client=client, **{name: how})
        expected = df.select(z_lag1=pl.col("z").shift().over("city"))
        assert_frame_equal(pl.read_parquet(paths, columns=["z_lag1"]), expected)
