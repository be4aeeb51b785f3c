"""Every public function beside its peers. `suites.py` chooses sizes and interfaces."""

import numpy as np
import polars as pl
import polars.selectors as cs
from scipy import stats
from sklearn import feature_selection as fs
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.pipeline import make_pipeline

import polars_fe as fe
from benches.contenders import (
    GATORS,
    NUMPY,
    POLARS,
    POLARS_DS,
    SCIPY,
    SKLEARN,
    call,
    frame_interfaces,
    gators,
    polars,
    polars_ds,
    sklearn,
    sklearn_selector,
    transform_interfaces,
)
from benches.harness import Case
from benches.history import HISTORY
from benches.text_and_arrays import TEXT_AND_ARRAYS

ALL = cs.starts_with("x")
EDGES = [-1.0, 0.0, 0.5, 2.0]


def _function(name):
    return getattr(fe, name.split()[0].rstrip(","))


def transform(name, kind, *peers, args=(), options=None, step=None, inline=True, **case):
    """By default, the step is the function that `name` starts with, on all columns."""
    make = step or (lambda: _function(name)(ALL, *args, **options or {}))
    eager, lazy, fitted, parquet = transform_interfaces(make)
    ours = [fitted, eager, lazy, parquet] if inline else [fitted, parquet]
    return Case(name, kind, ours, peers, **case)


def score(name, kind, *peers, options=None, columns=ALL, **case):
    def scores(frame, table):
        target = {"target": table.target} if table.target else {}
        result = _function(name)(frame, columns, **target, **options or {})
        if "score" not in result.columns:
            return result.drop("feature")
        # Peers give the textbook value, with no allowance for chance.
        textbook = next(c for c in ("raw", "statistic", "score") if c in result.columns)
        return result.sort("feature")[textbook].to_numpy()

    return Case(name, kind, frame_interfaces(scores), peers, **case)


def selection(name, kind, *peers, args=(), options=None, step=None, **case):
    def kept(frame, table):
        made = step() if step else _function(name)(*args, **options or {})
        return np.isin(table.names, fe.Pipeline(made).fit(frame, target=table.target).columns)

    return Case(name, kind, frame_interfaces(kept), peers, **case)


def numpy(function):
    return call(NUMPY, lambda X: function(X))


def elementwise(name, plain, vectorized, **case):
    return transform(name, "positive", polars(plain), numpy(vectorized), **case)


def last(width):
    """Leaves out the inputs, which some contenders repeat in front of the new columns."""
    return lambda sample: sample[:, -width:]


def flags(sample):
    """Leaves out the inputs, if they stand in front of their Boolean flags."""
    return sample if sample.dtype == bool else sample[:, sample.shape[1] // 2 :]


def cyclic(X):
    angles = X * (np.pi / 12)
    return np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(X), -1)


def month_and_hour(df, names):
    parts = ("month", "hour")
    columns = (getattr(pl.col(n).dt, part)().alias(n + part) for n in names for part in parts)
    return df.lazy().select(columns).collect()


def binner(strategy):
    estimator = pre.KBinsDiscretizer(10, encode="ordinal", strategy=strategy, subsample=None)
    # Not an argument, since scikit-learn 1.6 has no other method and so no such option.
    estimator.quantile_method = "linear"
    return sklearn(estimator)


def vectorizer(estimator):
    return call(SKLEARN, lambda X: estimator.fit_transform(X["x0000"]))


def clipped(x, low, high):
    return x.clip(x.quantile(low, "linear"), x.quantile(high, "linear"))


def fenced(x):
    low, high = x.quantile(0.25, "linear"), x.quantile(0.75, "linear")
    return x.clip(low - 1.5 * (high - low), high + 1.5 * (high - low))


def grouped_rare(x):
    return pl.when(pl.len().over(x) >= 0.02 * pl.len()).then(x).otherwise(pl.lit("rare"))


def each(formula):
    """A plain expression for each column in turn."""
    return call(
        POLARS,
        lambda df, names: df.lazy().select(formula(pl.col(n)).alias(n) for n in names).collect(),
    )


def plain_score(formula):
    return call(POLARS, lambda df, names: df.select(formula(pl.col(n)) for n in names).row(0))


def polars_ds_chi2(df, names):
    import polars_ds

    tests = df.select(polars_ds.chi2(name, "y").alias(name) for name in names).row(0)
    return [test["statistic"] for test in tests]


def gators_mutual_info(df, names):
    from gators.feature_selection import MutualInformationSelector

    return list(MutualInformationSelector(subset=names).fit(df, df["y"]).mi_values_.values())


def fisher(X, y):
    return fs.f_classif(X, y)[0] / (len(y) - 2)


def by_column(test):
    return call(SCIPY, lambda X, y: [test(x, y).statistic for x in X.T])


def numeric_steps():
    return fe.standardize(fe.winsorize(fe.impute(cs.float(), "median")))


def polars_ds_numeric_steps(blueprint, floats):
    clipping = blueprint.impute(floats, "median").winsorize(floats, 0.01, 0.99, "linear")
    return clipping.scale(floats, "standard")


class Winsorizer(pre.FunctionTransformer):
    """scikit-learn has none of its own."""

    def fit(self, X, y=None):
        self.bounds_ = np.quantile(X, [0.01, 0.99], axis=0)
        return self

    def transform(self, X):
        return np.clip(X, *self.bounds_)


def joined(df):
    return df.lazy().join(CITIES.lazy(), "x0000", "left", maintain_order="left").collect()


CITIES = pl.DataFrame(
    {"x0000": [f"c{i:04}" for i in range(30)], "size": range(30), "height": np.arange(30) / 2}
)
ONE_HOT = pre.OneHotEncoder(sparse_output=False, dtype=np.uint8, handle_unknown="ignore")
FIRST_PIPELINE = transform(
    "Pipeline: impute, winsorize, standardize, one-hot",
    "mixed",
    polars_ds(lambda b, names: polars_ds_numeric_steps(b, names[:20]).one_hot_encode(names[20:])),
    sklearn(
        make_column_transformer(
            (
                make_pipeline(SimpleImputer(strategy="median"), Winsorizer(), pre.StandardScaler()),
                slice(0, 20),
            ),
            (ONE_HOT, slice(20, None)),
        )
    ),
    step=lambda: fe.Pipeline(numeric_steps(), fe.one_hot(cs.string())),
    inline=False,
    width=25,
)

# fmt: off
TRANSFORMS = [
    FIRST_PIPELINE,
    transform("lookup", "strings", call(POLARS, joined), width=1,
              step=lambda: fe.lookup("x0000", CITIES), canonical=last(2)),
    transform("mark_missing", "digits", polars(lambda x: pl.when(x != "?").then(x)), width=5),
    transform("to_number", "digits", polars(lambda x: x.cast(pl.Float64, strict=False)), width=5),
    transform("to_datetime", "dates as text", polars(lambda x: x.str.to_datetime("%d/%m/%Y %T")),
              width=5),
    transform("clean_text", "strings", polars(lambda x: x.str.strip_chars().str.to_lowercase()),
              width=5),
    transform("categorical", "strings", polars(lambda x: x.cast(pl.Categorical)), width=5,
              inline=False),
    transform("safe_names", "numbers", step=fe.safe_names, inline=False),
    transform("is_missing", "gaps", polars(lambda x: x.is_null()),
              sklearn(MissingIndicator(features="all")), canonical=flags),
    *(transform(f"impute, {how}", "gaps", sklearn(SimpleImputer(strategy=how)),
                polars_ds(lambda b, names, how=how: b.impute(names, how)),
                gators("imputers.NumericImputer", strategy=how), args=[how])
      for how in ("mean", "median")),
    transform("winsorize", "gaps", polars(lambda x: clipped(x, 0.01, 0.99)),
              polars_ds(lambda b, names: b.winsorize(names, 0.01, 0.99, "linear"))),
    transform("clip_iqr", "gaps", polars(fenced)),
    transform("clip_std", "gaps",
              polars(lambda x: x.clip(x.mean() - 3 * x.std(ddof=0), x.mean() + 3 * x.std(ddof=0)))),
    elementwise("log", pl.Expr.log, np.log),
    elementwise("log1p", pl.Expr.log1p, np.log1p),
    elementwise("sqrt", pl.Expr.sqrt, np.sqrt),
    elementwise("square", lambda x: x * x, np.square),
    elementwise("power", lambda x: x**1.7, lambda X: X**1.7, args=[1.7]),
    elementwise("reciprocal", lambda x: x**-1.0, np.reciprocal),
    # scikit-learn takes seconds for each column of these three.
    transform("box_cox", "positive", sklearn(pre.PowerTransformer("box-cox")),
              width=4, tolerance=1e-4),
    transform("yeo_johnson", "numbers", sklearn(pre.PowerTransformer()), width=4, tolerance=1e-4),
    transform("quantile_transform to normal", "numbers",
              sklearn(pre.QuantileTransformer(output_distribution="normal", subsample=None)),
              args=["normal"], width=4, tolerance=1e-6),
    transform("min_max", "numbers", polars_ds(lambda b, names: b.scale(names, "min_max")),
              sklearn(pre.MinMaxScaler()), gators("scalers.MinmaxScaler"),
              polars(lambda x: (x - x.min()) / (x.max() - x.min()))),
    transform("standardize", "numbers", polars_ds(lambda b, names: b.scale(names, "standard")),
              sklearn(pre.StandardScaler()), polars(lambda x: (x - x.mean()) / x.std(ddof=0))),
    # polars-ds subtracts the lower quartile, and puts quartiles midway between two values.
    transform("robust_scale", "numbers",
              polars_ds(lambda b, names: b.robust_scale(names, 0.25, 0.75)),
              sklearn(pre.RobustScaler()), canonical=lambda s: s - s[0], tolerance=1e-2),
    transform("max_abs", "numbers", polars_ds(lambda b, names: b.scale(names, "abs_max")),
              sklearn(pre.MaxAbsScaler())),
    transform("normalize", "numbers", sklearn(pre.Normalizer())),
    transform("binarize", "numbers", sklearn(pre.Binarizer(threshold=0.5)),
              polars(lambda x: x > 0.5), args=[0.5]),
    transform("bin_edges", "numbers", numpy(lambda X: np.digitize(X, EDGES)),
              polars(lambda x: x.bin_intervals(EDGES, labels=False)), args=[EDGES]),
    transform("bin_uniform", "numbers", binner("uniform")),
    transform("bin_quantile", "numbers",
              polars(lambda x: x.bin_quantiles(10, labels=False, right_closed=True)),
              binner("quantile")),
    transform("bin_kmeans", "numbers", width=4),
    transform("bin_by_target", "numbers", options={"target": "y"}, target="y", width=4),
    transform("one_hot", "strings", polars_ds(lambda b, names: b.one_hot_encode(names)),
              call(POLARS, lambda df: df.to_dummies()), sklearn(ONE_HOT), inline=False, width=5),
    transform("one_hot of given categories", "strings", call(POLARS, lambda df: df.to_dummies()),
              args=[[f"c{i:04}" for i in range(30)]], width=5),
    transform("multi_hot", "lists", inline=False, width=1),
    transform("ordinal", "strings", polars_ds(lambda b, names: b.ordinal_encode(names)),
              sklearn(pre.OrdinalEncoder()), width=5),
    transform("group_rare", "strings", each(grouped_rare), options={"min_frequency": 0.02},
              width=5),
    transform("frequency_encode", "strings", each(lambda x: pl.len().over(x) / pl.len()), width=5),
    transform("target_encode, out of fold", "strings", sklearn(pre.TargetEncoder()),
              options={"target": "y"}, target="y", width=5, noise=10),
    transform("woe_encode", "strings", options={"target": "y"}, target="y", width=5),
    transform("polynomial", "numbers", sklearn(pre.PolynomialFeatures(order="F")), width=6,
              canonical=last(21)),
    transform("interactions", "numbers",
              sklearn(pre.PolynomialFeatures(interaction_only=True, order="F")), width=6,
              canonical=last(15)),
    transform("spline", "numbers", sklearn(pre.SplineTransformer(order="F")), width=4),
    transform("date_parts", "times", call(POLARS, month_and_hour),
              args=[["month", "hour"]], width=1),
    transform("cyclic", "numbers", numpy(cyclic), args=[24], width=1),
    transform("count_words", "texts", vectorizer(CountVectorizer()), inline=False, rows=200_000,
              width=1),
    transform("tf_idf", "texts", vectorizer(TfidfVectorizer()), inline=False, rows=200_000,
              width=1),
    transform("aggregate", "counts", polars(lambda _: pl.col("x0001").mean().over("x0000")),
              step=lambda: fe.aggregate(pl.col("x0001").mean()).over("x0000"), width=2,
              canonical=last(1)),
    transform("pca", "numbers", sklearn(PCA(10, svd_solver="covariance_eigh")), args=[10],
              tolerance=1e-5),
    # The solvers scale, shift and sign the axis differently; `eigen` is the fastest that projects.
    transform("lda", "numbers", sklearn(LinearDiscriminantAnalysis("eigen")), args=[1],
              options={"target": "y"}, target="y", tolerance=1e-5,
              canonical=lambda s: np.abs(stats.zscore(s))),
]

SCORES = [
    score("variance", "numbers",
          call(SKLEARN, lambda X: fs.VarianceThreshold(1e-9).fit(X).variances_),
          plain_score(lambda x: x.var(ddof=0))),
    score("mean_abs_deviation", "gaps", plain_score(lambda x: (x - x.mean()).abs().mean())),
    score("missing_rate", "gaps", plain_score(lambda x: x.is_null().mean())),
    score("chi2 on counts", "counts", call(SKLEARN, lambda X, y: fs.chi2(X, y)[0]), target="y"),
    score("chi2 on categories", "strings", call(POLARS_DS, polars_ds_chi2), target="y", width=5),
    # gators cuts equal widths and we cut equal counts, which is the same only on uniform data.
    score("mutual_info, binned", "uniform", call(GATORS, gators_mutual_info),
          options={"bins": 10}, target="y", noise=0.5),
    score("mutual_info, knn", "numbers",
          call(SKLEARN, lambda X, y: fs.mutual_info_classif(X, y, n_jobs=2, random_state=0)),
          options={"method": "knn", "max_rows": 200_000}, target="y", rows=200_000, width=8,
          tolerance=1e-4),
    score("anova_f", "numbers", call(SKLEARN, lambda X, y: fs.f_classif(X, y)[0]), target="y",
          tolerance=1e-5),
    score("fisher_score", "numbers", call(SKLEARN, fisher), target="y"),
    score("f_regression", "numbers", call(SKLEARN, lambda X, y: fs.f_regression(X, y)[0]),
          target="z", tolerance=1e-5),
    score("correlation, pearson", "numbers", plain_score(lambda x: pl.corr(x, "z")),
          call(SKLEARN, lambda X, y: fs.r_regression(X, y)), target="z"),
    *(score(f"correlation, {method}", "numbers", by_column(test), target="z", rows=200_000,
            width=8, options={"method": method, "max_rows": 200_000})
      for method, test in (("spearman", stats.spearmanr), ("kendall", stats.kendalltau))),
    score("correlation_matrix", "numbers", numpy(lambda X: np.corrcoef(X.T))),
    score("vif", "numbers", numpy(lambda X: np.linalg.inv(np.corrcoef(X.T)).diagonal())),
    score("information_value", "strings", target="y", width=5),
    score("model_importance", "numbers",
          call(SKLEARN, lambda X, y: np.abs(Ridge().fit(pre.scale(X), y).coef_)),
          options={"estimator": Ridge()}, target="z", rows=100_000),
]


def on_standardized(selector):
    return call(SKLEARN, lambda X, y: selector.fit(pre.scale(X), y).get_support())


def sequential(k, direction):
    options = {"n_features_to_select": k, "direction": direction, "n_jobs": 2}
    return sklearn_selector(fs.SequentialFeatureSelector(LinearRegression(), **options))


SELECTIONS = [
    selection("drop", "numbers", args=["x0000"]),
    selection("keep_best", "numbers", sklearn_selector(fs.SelectKBest(k=5)),
              step=lambda: fe.keep_best(fe.anova_f, k=5), target="y"),
    selection("drop_missing", "gaps", plain_score(lambda x: x.is_null().mean() < 0.05),
              args=[0.05]),
    selection("drop_low_variance", "numbers", sklearn_selector(fs.VarianceThreshold(0.6)),
              args=[0.6]),
    selection("drop_constant", "counts", plain_score(lambda x: x.min() != x.max())),
    selection("drop_duplicated", "numbers"),
    selection("drop_correlated", "numbers"),
    selection("drop_high_vif", "numbers"),
    selection("keep_mrmr", "numbers", args=[5], target="z"),
    selection("keep_forward", "numbers", sequential(8, "forward"), args=[8], target="z",
              rows=100_000, width=30),
    selection("keep_backward", "numbers", sequential(6, "backward"), args=[6], target="z",
              rows=100_000, width=12),
    selection("keep_exhaustive", "numbers", args=[1, 4], target="z"),
    selection("keep_best_first", "numbers", target="z"),
    selection("keep_hill_climb", "numbers", target="z"),
    selection("keep_rfe", "numbers",
              on_standardized(fs.RFE(LinearRegression(), n_features_to_select=8)),
              args=[8], target="z", rows=200_000),
    selection("keep_lasso", "numbers", on_standardized(fs.SelectFromModel(Lasso(0.15))),
              args=[0.15], target="z"),
    selection("keep_by_model", "numbers", on_standardized(fs.SelectFromModel(Ridge())),
              args=[Ridge()], target="z", rows=100_000),
    selection("keep_by_vote", "numbers", target="z",
              step=lambda: fe.keep_by_vote(fe.keep_forward(8), fe.keep_lasso(0.15), min_votes=2)),
]
# fmt: on

EMBEDDING = Case(
    "tsne",
    "numbers",
    frame_interfaces(lambda frame, _: [len(fe.tsne(frame, ALL))])[:1],
    rows=2_000,
)

# benches/raw_tables.py compares `suggest` with skrub.
FIRST_LOOKS = [
    Case(
        name,
        "mixed",
        frame_interfaces(lambda frame, _, look=look: [len(str(look(frame, target="y")))]),
        width=25,
        target="y",
    )
    for name, look in {"profile": fe.profile, "suggest": fe.suggest}.items()
]

OF_ONE_SIZE = (EMBEDDING, *FIRST_LOOKS, *TEXT_AND_ARRAYS, *HISTORY)
DRIFT = Case(
    "drift",
    "gaps",
    frame_interfaces(
        lambda frame, _: fe.drift(frame, frame.filter(y=1), ALL).sort("feature")["score"].to_numpy()
    ),
    target="y",
)
DRIFTING = Case(
    "drop_drifting",
    "gaps",
    frame_interfaces(lambda frame, _: [len(fe.drop_drifting("y").fit(frame).columns)]),
    target="y",
)

CASES = {
    case.name: case for case in (*TRANSFORMS, *SCORES, DRIFT, DRIFTING, *SELECTIONS, *OF_ONE_SIZE)
}
