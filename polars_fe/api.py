"""The public names."""

from polars_fe.core.step import Selection, drop
from polars_fe.core.transform import Transform
from polars_fe.errors import FeatureError, LimitError
from polars_fe.explore.embedding import tsne
from polars_fe.explore.profile import profile
from polars_fe.fitted import FittedPipeline, load
from polars_fe.pipeline import Pipeline
from polars_fe.selection.anova import anova_f, fisher_score
from polars_fe.selection.correlation import (
    correlation,
    correlation_matrix,
    drop_correlated,
    f_regression,
)
from polars_fe.selection.dependence import chi2, information_value, mutual_info
from polars_fe.selection.drift import drift, drop_drifting
from polars_fe.selection.duplicates import drop_duplicated
from polars_fe.selection.embedded import keep_by_model, keep_by_vote, keep_lasso, model_importance
from polars_fe.selection.filters import drop_constant, drop_low_variance, drop_missing, keep_best
from polars_fe.selection.mrmr import keep_mrmr
from polars_fe.selection.spread import mean_abs_deviation, missing_rate, variance
from polars_fe.selection.vif import drop_high_vif, vif
from polars_fe.selection.wrappers import (
    keep_backward,
    keep_best_first,
    keep_exhaustive,
    keep_forward,
    keep_hill_climb,
    keep_rfe,
)
from polars_fe.suggestion import suggest
from polars_fe.transforms.aggregate import aggregate
from polars_fe.transforms.arrays import convolve, flatten, pool
from polars_fe.transforms.binning import bin_edges, bin_kmeans, bin_quantile, bin_uniform, binarize
from polars_fe.transforms.categorical import categorical
from polars_fe.transforms.cleaning import clean_text
from polars_fe.transforms.dates import to_datetime
from polars_fe.transforms.distribution import box_cox, yeo_johnson
from polars_fe.transforms.encoding import frequency_encode, group_rare, ordinal
from polars_fe.transforms.functions import log, log1p, power, reciprocal, sqrt, square
from polars_fe.transforms.history import ewm, lag, rolling, time_since
from polars_fe.transforms.indicators import multi_hot, one_hot
from polars_fe.transforms.lookup import lookup
from polars_fe.transforms.marks import mark_missing
from polars_fe.transforms.missing import impute, is_missing
from polars_fe.transforms.numbers import to_number
from polars_fe.transforms.outliers import clip_iqr, clip_std, winsorize
from polars_fe.transforms.products import interactions, polynomial, spline
from polars_fe.transforms.projection import lda, pca
from polars_fe.transforms.quantile_transform import quantile_transform
from polars_fe.transforms.safe_names import safe_names
from polars_fe.transforms.scaling import max_abs, min_max, normalize, robust_scale, standardize
from polars_fe.transforms.supervised_binning import bin_by_target
from polars_fe.transforms.target_encoding import target_encode, woe_encode
from polars_fe.transforms.temporal import cyclic, date_parts
from polars_fe.transforms.text import count_words, tf_idf

__all__ = [
    "FeatureError",
    "FittedPipeline",
    "LimitError",
    "Pipeline",
    "Selection",
    "Transform",
    "aggregate",
    "anova_f",
    "bin_by_target",
    "bin_edges",
    "bin_kmeans",
    "bin_quantile",
    "bin_uniform",
    "binarize",
    "box_cox",
    "categorical",
    "chi2",
    "clean_text",
    "clip_iqr",
    "clip_std",
    "convolve",
    "correlation",
    "correlation_matrix",
    "count_words",
    "cyclic",
    "date_parts",
    "drift",
    "drop",
    "drop_constant",
    "drop_correlated",
    "drop_drifting",
    "drop_duplicated",
    "drop_high_vif",
    "drop_low_variance",
    "drop_missing",
    "ewm",
    "f_regression",
    "fisher_score",
    "flatten",
    "frequency_encode",
    "group_rare",
    "impute",
    "information_value",
    "interactions",
    "is_missing",
    "keep_backward",
    "keep_best",
    "keep_best_first",
    "keep_by_model",
    "keep_by_vote",
    "keep_exhaustive",
    "keep_forward",
    "keep_hill_climb",
    "keep_lasso",
    "keep_mrmr",
    "keep_rfe",
    "lag",
    "lda",
    "load",
    "log",
    "log1p",
    "lookup",
    "mark_missing",
    "max_abs",
    "mean_abs_deviation",
    "min_max",
    "missing_rate",
    "model_importance",
    "multi_hot",
    "mutual_info",
    "normalize",
    "one_hot",
    "ordinal",
    "pca",
    "polynomial",
    "pool",
    "power",
    "profile",
    "quantile_transform",
    "reciprocal",
    "robust_scale",
    "rolling",
    "safe_names",
    "spline",
    "sqrt",
    "square",
    "standardize",
    "suggest",
    "target_encode",
    "tf_idf",
    "time_since",
    "to_datetime",
    "to_number",
    "tsne",
    "variance",
    "vif",
    "winsorize",
    "woe_encode",
    "yeo_johnson",
]
