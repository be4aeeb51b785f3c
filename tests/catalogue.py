"""One call of every exported function, for the checks that all must pass."""

import datetime as dt
from functools import partial

import numpy as np
import polars as pl
from sklearn.linear_model import Ridge

import polars_fe as fe

ROWS = 240


def table(seed=0, rows=ROWS):
    random = np.random.default_rng(seed)
    x, z = random.lognormal(size=rows), random.normal(3, 1, rows)
    words = ["red", "green", "blue", "café", "tall"]
    return pl.DataFrame(
        {
            "x": x,
            "z": np.abs(z),
            "w": np.abs(x + z + random.normal(0, 0.3, rows)),
            "v": random.random(rows),
            "holes": pl.Series(random.lognormal(size=rows)).scatter(range(0, rows, 7), None),
            "city": random.choice(
                ["a", "b", "c", "d", None], rows, p=[0.4, 0.3, 0.15, 0.05, 0.1]
            ).tolist(),
            "digits": random.choice(["1", " 2.5", "?", "40"], rows),
            "text": [" ".join(random.choice(words, 3)) for _ in range(rows)],
            "tags": [random.choice(words, 2).tolist() for _ in range(rows)],
            "when": [dt.datetime(2020, 1, 1) + dt.timedelta(hours=37 * i) for i in range(rows)],
            "day": [f"{i % 28 + 1}/{i % 12 + 1}/2024" for i in range(rows)],
            "group": random.choice(["p", "q"], rows),
            "fold": np.arange(rows) % 3,
            "y": (np.log(x) + z + random.normal(size=rows) > 3).astype(np.int64),
            "signal": random.random((rows, 6)),
        }
    )


def _with(function, *args, **options):
    return lambda column: function(column, *args, **options)


def _beside_z(function, *args, **options):
    return lambda column: function([column, "z"], *args, **options)


def _drift_of_positives(frame, columns, bins=10, by=None, weight=None):
    return fe.drift(frame, frame.filter(y=1), columns, bins=bins, by=by, weight=weight)


def _lookup(column):
    key = column if isinstance(column, str) else "key"
    rates = {key: [7, 1, 2], f"{key}_rate": [0.5, None, 2.0], f"{key}_rank": [3, 1, 2]}
    return fe.lookup(column, pl.DataFrame(rates))


# Each takes the name of the column under test, and comes with the column that suits it.
TRANSFORMS = {
    **{
        name: (getattr(fe, name), "holes")
        for name in [
            "mark_missing", "is_missing", "impute", "winsorize", "clip_iqr", "clip_std", "log",
            "log1p", "sqrt", "square", "reciprocal", "box_cox", "yeo_johnson",
            "quantile_transform", "min_max", "standardize", "robust_scale", "max_abs",
            "bin_uniform", "bin_quantile", "bin_kmeans", "spline",
        ]
    },
    "to_number": (fe.to_number, "digits"),
    "to_datetime": (fe.to_datetime, "day"),
    "clean_text": (fe.clean_text, "digits"),
    "categorical": (fe.categorical, "city"),
    "impute mean": (_with(fe.impute, "mean"), "holes"),
    "impute mode": (_with(fe.impute, "mode"), "city"),
    "impute constant": (_with(fe.impute, "constant", value=1), "holes"),
    "power": (_with(fe.power, 1.5), "holes"),
    "quantile_transform normal": (_with(fe.quantile_transform, "normal"), "holes"),
    "normalize": (_beside_z(fe.normalize), "holes"),
    "binarize": (_with(fe.binarize, 1), "holes"),
    "bin_edges": (_with(fe.bin_edges, [0.5, 2]), "holes"),
    "bin_by_target": (_with(fe.bin_by_target, target="y"), "holes"),
    "bin_by_target special": (_with(fe.bin_by_target, target="y", special=[3]), "fold"),
    "bin_by_target text": (_with(fe.bin_by_target, target="y", max_bins=2), "city"),
    "one_hot": (fe.one_hot, "city"),
    "multi_hot": (fe.multi_hot, "tags"),
    "ordinal": (fe.ordinal, "city"),
    "group_rare": (_with(fe.group_rare, min_frequency=0.12), "city"),
    "frequency_encode": (fe.frequency_encode, "city"),
    "target_encode": (_with(fe.target_encode, target="y", folds="fold"), "city"),
    "woe_encode": (_with(fe.woe_encode, target="y", folds="fold"), "city"),
    "polynomial": (_beside_z(fe.polynomial), "holes"),
    "interactions": (_with(fe.interactions, "z"), "holes"),
    "date_parts": (fe.date_parts, "when"),
    "cyclic": (_with(fe.cyclic, 7), "holes"),
    "count_words": (fe.count_words, "text"),
    "tf_idf": (fe.tf_idf, "text"),
    "convolve": (_with(fe.convolve, [1, 2, -1]), "signal"),
    "pool": (fe.pool, "signal"),
    "flatten": (fe.flatten, "signal"),
    "aggregate": (lambda name: fe.aggregate(pl.selectors.by_name(name).as_expr().max()), "holes"),
    "lookup": (_lookup, "fold"),
    "pca": (_beside_z(fe.pca, 2), "x"),
    "lda": (_beside_z(fe.lda, 1, target="y"), "x"),
}  # fmt: skip

# They need `history=`, so tests/test_history_pipelines.py has their common checks.
HISTORY = {
    "lag": _with(fe.lag, [1, 2], time="when"),
    "rolling": _with(fe.rolling, ["9d", "all"], ["count", "mean"], time="when", gap="2d"),
    "ewm": _with(fe.ewm, dt.timedelta(days=5), time="when"),
    "time_since": lambda _: fe.time_since("when"),
}

# Each takes a frame and a list of columns.
SCORES = {
    **{
        name: getattr(fe, name)
        for name in ["variance", "mean_abs_deviation", "missing_rate", "vif", "correlation_matrix"]
    },
    **{
        name: partial(getattr(fe, name), target="y")
        for name in [
            "chi2", "mutual_info", "anova_f", "f_regression", "fisher_score", "correlation",
            "information_value",
        ]
    },
    "drift": _drift_of_positives,
    "chi2 contingency": partial(fe.chi2, target="y", method="contingency"),
    "mutual_info knn": partial(fe.mutual_info, target="y", method="knn"),
    "correlation spearman": partial(fe.correlation, target="y", method="spearman"),
    "correlation kendall": partial(fe.correlation, target="y", method="kendall"),
    "model_importance": partial(fe.model_importance, target="y", estimator=Ridge()),
}  # fmt: skip

# Each takes `columns=`.
SELECTIONS = {
    "keep_best": partial(fe.keep_best, fe.anova_f, k=2),
    "drop_missing": partial(fe.drop_missing, 0.1),
    "drop_low_variance": partial(fe.drop_low_variance, 0.5),
    "drop_constant": fe.drop_constant,
    "drop_drifting": partial(fe.drop_drifting, "fold", 0.07),
    "drop_duplicated": fe.drop_duplicated,
    "drop_correlated": partial(fe.drop_correlated, 0.7),
    "drop_high_vif": fe.drop_high_vif,
    "keep_mrmr": partial(fe.keep_mrmr, 2),
    "keep_forward": partial(fe.keep_forward, 2, cv="fold"),
    "keep_backward": partial(fe.keep_backward, 2, cv="fold"),
    "keep_exhaustive": partial(fe.keep_exhaustive, 1, 2, cv="fold"),
    "keep_best_first": partial(fe.keep_best_first, cv="fold"),
    "keep_hill_climb": partial(fe.keep_hill_climb, restarts=2, cv="fold"),
    "keep_rfe": partial(fe.keep_rfe, 2, cv="fold"),
    "keep_lasso": partial(fe.keep_lasso, 0.05),
    "keep_by_model": partial(fe.keep_by_model, Ridge()),
    "keep_by_vote": partial(
        fe.keep_by_vote, fe.keep_best(fe.anova_f, k=2), fe.drop_low_variance(0.5), min_votes=2
    ),
    "drop": lambda columns: fe.drop(columns[:1]),
}
CANDIDATES = ["x", "z", "w", "v"]


def step_of(name, column=None):
    """The step, at work on `column` or else on one that suits it."""
    if name in TRANSFORMS:
        make, suited = TRANSFORMS[name]
        return make(column or suited)
    return SELECTIONS[name](columns=[column or "x", *CANDIDATES[1:]])


STEPS = [*TRANSFORMS, *SELECTIONS]
