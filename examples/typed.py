"""The whole API in one script, which passes `mypy --strict` and keeps its frame types."""

from typing import assert_type

import polars as pl
import polars.selectors as cs
from distributed import Client
from sklearn.linear_model import Ridge

import polars_fe as fe


def transforms() -> list[fe.Transform]:
    numbers, text = cs.numeric(), cs.string()
    return [
        fe.to_number(fe.mark_missing(text), decimal=","),
        fe.is_missing(numbers),
        fe.impute(numbers, "mean").over("store"),
        fe.winsorize(fe.clip_iqr(fe.clip_std("x", factor=4)), upper=0.95),
        fe.log(fe.log1p(fe.sqrt(fe.square(fe.power(fe.reciprocal("x"), 2))))).alias("z"),
        fe.box_cox(fe.quantile_transform(fe.yeo_johnson("x")), 0.5).name.suffix("_t"),
        fe.min_max(fe.standardize(fe.robust_scale(fe.max_abs("x")))).cast(pl.Float32),
        fe.normalize(["x", "z"], "l1"),
        fe.binarize(fe.bin_edges(fe.bin_uniform(fe.bin_quantile(fe.bin_kmeans("x"))), [1]), 0),
        fe.woe_encode(fe.bin_by_target("x", monotonic=True)),
        fe.one_hot(fe.group_rare(text, min_frequency=5), drop_first=True),
        fe.multi_hot("tags"),
        fe.ordinal("size", ["S", "M"]),
        fe.frequency_encode(text),
        fe.target_encode(text, folds="month", ordered=True),
        fe.polynomial(numbers, 3),
        fe.interactions("x", "z"),
        fe.spline("x"),
        fe.cyclic(fe.date_parts("when", ["hour"], time_zone="UTC"), 24),
        fe.count_words("note"),
        fe.tf_idf("note"),
        fe.aggregate(pl.col("x").mean(), default=0).over("store"),
        fe.pca(numbers, 0.9),
        fe.lda(numbers),
    ]


def selections() -> list[fe.Selection]:
    return [
        fe.drop_missing(0.5),
        fe.drop_constant(),
        fe.drop_duplicated(),
        fe.drop_low_variance(),
        fe.drop_correlated(),
        fe.drop_high_vif(),
        fe.keep_mrmr(5),
        fe.keep_forward(5, floating=True),
        fe.keep_backward(None),
        fe.keep_exhaustive(1, 3),
        fe.keep_rfe(3, estimator=Ridge()),
        fe.keep_by_model(Ridge(), threshold="median"),
        fe.keep_by_vote(fe.keep_lasso(), fe.keep_best(fe.chi2, k=3), min_votes=2),
    ]


def scores(lf: pl.LazyFrame) -> list[pl.DataFrame]:
    return [
        fe.variance(lf),
        fe.mean_abs_deviation(lf, cs.float()),
        fe.missing_rate(lf, ["x"]),
        fe.vif(lf),
        fe.correlation_matrix(lf),
        fe.chi2(lf, target="y", method="contingency"),
        fe.mutual_info(lf, target="y", method="knn"),
        fe.anova_f(lf, target="y"),
        fe.f_regression(lf, target="y"),
        fe.fisher_score(lf, target="y"),
        fe.correlation(lf, target="y", method="kendall"),
        fe.information_value(lf, target="y"),
        fe.model_importance(lf, target="y", estimator=Ridge()),
        fe.tsne(lf, cs.float()),
    ]


def pipelines(lf: pl.LazyFrame, df: pl.DataFrame, client: Client) -> None:
    pipeline = fe.Pipeline(*transforms(), pl.col("x") * 2, *selections(), fe.drop("z"))
    pipeline.fit(lf, target="y", passthrough=["id"], task="regression").save("features.json")
    fitted = fe.load("features.json")
    assert_type(fitted.transform(lf), pl.LazyFrame)
    assert_type(fitted.transform(df, training=True), pl.DataFrame)
    assert_type(fitted.inverse_transform(lf), pl.LazyFrame)
    assert_type(fitted.inverse_target(df["y"]), pl.Series)
    assert_type(fitted.columns + fitted.required_columns, list[str])
    print(fitted.to_numpy(df).shape, fitted.params, fitted.lineage, fitted.explain())
    fe.plot.scores(fitted.scores)
    fe.sklearn.Transformer(pipeline).fit(df, df["y"])
    fe.dask.sink_parquet(fe.dask.fit(pipeline, [lf], client=client), [lf], "out", client=client)
