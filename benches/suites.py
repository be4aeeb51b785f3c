"""Which cases run, at what size, through which interfaces."""

from dataclasses import replace

import numpy as np
import polars as pl
import polars.selectors as cs
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import polars_fe as fe
from benches import cases
from benches.cases import CASES, FIRST_PIPELINE
from benches.contenders import (
    GATORS,
    NUMPY,
    POLARS,
    POLARS_DS,
    SKLEARN,
    Contender,
    blueprint,
    call,
    polars_ds,
    sklearn,
    transform_interfaces,
)
from benches.harness import Case

SIZES = ("row", "10k", "2m", "4m", "40m", "wide")
_HUGE = 40_000_000


def size_of(case):
    """`2m` is each case's usual size, which is smaller where a peer would take minutes."""
    if case.one_row or case.width > 100:
        return "row" if case.one_row else "wide"
    return {10_000: "10k", 4_000_000: "4m", _HUGE: "40m"}.get(case.rows, "2m")


def _through(case, interface):
    return [contender for contender in case.ours if contender.name == interface]


def goal(case, peer, ratio, interface=None, **changes):
    case = CASES[case] if isinstance(case, str) else case
    ours = _through(case, interface) if interface else case.ours[:1]
    peers = [contender for contender in case.peers if contender.name == peer]
    return replace(case, ours=ours, peers=peers, goals={peer: ratio}, **changes)


def _fit_then_head(fit):
    """Time a fit from Parquet, and transform a few rows to compare."""
    return lambda scan: fit(scan.select(cs.float())).transform(
        scan.select(cs.float()).head(500).collect()
    )


def _polars_ds_fit(scan):
    floats = scan.collect_schema().names()
    return cases.polars_ds_numeric_steps(blueprint(scan), floats).materialize()


NUMERIC_FIT = Case(
    "Pipeline: fit impute, winsorize, standardize on Parquet",
    "events",
    [call("parquet", _fit_then_head(lambda scan: cases.numeric_steps().fit(scan)))],
    [call(POLARS_DS, _fit_then_head(_polars_ds_fit))],
    rows=_HUGE,
    width=9,
)

WIDE_SELECTION = cases.transform(
    "Pipeline: log1p, standardize, keep best",
    "positive",
    sklearn(make_pipeline(FunctionTransformer(np.log1p), StandardScaler(), SelectKBest(k=100))),
    step=lambda: fe.Pipeline(
        fe.log1p(cases.ALL), fe.standardize(cases.ALL), fe.keep_best(fe.anova_f, k=100)
    ),
    target="y",
    rows=500,
    width=20_000,
)
SMALL_TABLE = cases.transform(
    "Pipeline: impute, standardize, one-hot",
    "mixed",
    polars_ds(
        lambda blueprint, names: (
            blueprint.impute(names[:20], "median")
            .scale(names[:20], "standard")
            .one_hot_encode(names[20:])
        )
    ),
    step=lambda: fe.Pipeline(
        fe.impute(cs.float()), fe.standardize(cs.float()), fe.one_hot(cs.string())
    ),
    rows=3000,
    width=25,
)

TARGETS = [
    goal(FIRST_PIPELINE, POLARS_DS, 1.5),
    goal(NUMERIC_FIT, POLARS_DS, 2),
    goal("box_cox", SKLEARN, 50),
    goal("yeo_johnson", SKLEARN, 10),
    goal("quantile_transform to normal", SKLEARN, 5),
    goal("one_hot", POLARS_DS, 2),
    goal("target_encode, out of fold", SKLEARN, 10),
    goal("robust_scale", POLARS_DS, 1.2),
    goal("min_max", POLARS_DS, 0.8),
    goal("standardize", POLARS_DS, 0.8),
    goal("standardize", POLARS, 0.5, "lazy", name="standardize, inline"),
    goal("log1p", POLARS, 1.5, "lazy", name="log1p, inline"),
    goal("bin_quantile", POLARS, 1, "lazy", name="bin_quantile, inline"),
    goal("variance", SKLEARN, 8),
    goal("chi2 on counts", SKLEARN, 5),
    goal("anova_f", SKLEARN, 4),
    goal("chi2 on categories", POLARS_DS, 4),
    goal("mutual_info, knn", SKLEARN, 20),
    goal("mutual_info, binned", GATORS, 3),
    goal("correlation_matrix", NUMPY, 1.5),
    goal("keep_forward", SKLEARN, 200),
    goal("pca", SKLEARN, 1),
    goal("lda", SKLEARN, 5),
    goal("standardize", SKLEARN, 1, name="standardize, 5,000 columns", rows=5000, width=5000),
    goal(WIDE_SELECTION, SKLEARN, 0.5),
    goal(SMALL_TABLE, POLARS_DS, 1),
    goal(FIRST_PIPELINE, SKLEARN, 2, name="Pipeline: one row", rows=10_000, one_row=True),
]


def _main_job():
    return fe.Pipeline(
        fe.impute(cs.float(), "median"),
        fe.box_cox(cs.float()),
        fe.robust_scale(cs.float()),
        fe.one_hot(fe.group_rare(cs.string())),
        fe.keep_best(fe.mutual_info, k=10),
    )


def _exact_robust_scale(scan):
    x = cs.float().as_expr()
    spread = x.quantile(0.75, "linear") - x.quantile(0.25, "linear")
    return scan.select(((x - x.median()) / spread).head(500)).collect()


def _from_parquet(case):
    """The job on Parquet, checked against the same job on the table read into memory."""
    memory = Contender("polars_fe in memory", case.ours[0].whole)
    return replace(case, ours=_through(case, "parquet"), peers=[memory], width=9)


def _after_impute(make):
    return lambda: fe.Pipeline(fe.drop(cs.string()), fe.impute(cs.float(), "mean"), make())


_MAIN_JOB = _from_parquet(
    Case(
        "Pipeline: impute, Box-Cox, robust scale, rare, one-hot, keep best",
        "events",
        transform_interfaces(_main_job)[2:],
        target="y",
        tolerance=1e-5,
    )
)
_EXACT_QUANTILES = Case(
    "robust_scale: fit exact quartiles",
    "events",
    [call("parquet", _fit_then_head(lambda scan: fe.robust_scale(pl.all()).fit(scan)))],
    [call(POLARS, _exact_robust_scale)],
    width=9,
    tolerance=1e-13,
)
_FLOATS = cases.ALL & cs.float()
_STREAMED = [
    cases.score("variance", "events", columns=_FLOATS),
    cases.score("anova_f", "events", columns=_FLOATS, target="y"),
    cases.score("chi2", "events", target="y"),
    cases.score("mutual_info", "events", target="y"),
    cases.score("correlation_matrix", "events", columns=_FLOATS),
    cases.selection(
        "keep_forward", "events", step=_after_impute(lambda: fe.keep_forward(4)), target="z"
    ),
    cases.selection(
        "keep_lasso", "events", step=_after_impute(lambda: fe.keep_lasso()), target="z"
    ),
    cases.transform("pca", "events", step=_after_impute(lambda: fe.pca(cs.float(), 3))),
]


def _large():
    for case in (_MAIN_JOB, _EXACT_QUANTILES):
        yield from (replace(case, rows=rows) for rows in (4_000_000, _HUGE))
    for case in map(_from_parquet, _STREAMED):
        yield from (replace(case, rows=4_000_000), replace(case, rows=_HUGE, peers=[]))


# At 40M rows, a table has five columns, or ten if the case picks several of them.
_PICKING = ("pca", "keep_forward", "keep_backward", "keep_rfe", "keep_by_vote", "keep_mrmr")
# Their input and output at 40M rows outgrow 24 GiB.
_ONLY_ON_DISK = (FIRST_PIPELINE.name, "multi_hot", "count_words", "tf_idf")
# At 40M rows they work on a sample, so no peer gives the same result.
_SAMPLING = (
    "mutual_info, knn", "correlation, spearman", "correlation, kendall", "model_importance",
    "keep_by_model",
)  # fmt: skip
# On 5,000 columns, they would write over 100,000 columns or pass a limit.
_NEVER_WIDE = (
    FIRST_PIPELINE.name, "polynomial", "interactions", "one_hot", "multi_hot", "count_words",
    "one_hot of given categories", "tf_idf", "keep_exhaustive", "aggregate", "keep_forward",
    "keep_backward", "keep_rfe", "keep_by_vote", "keep_best_first", "keep_hill_climb",
)  # fmt: skip
# A square table is singular: scikit-learn's `lda` fails on it, and NumPy's inverse gives negative
# VIFs. Among so many columns, other folds put some target encodings beyond the usual noise.
_NO_WIDE_PEER = ("lda", "vif", "target_encode, out of fold")


def _huge(case):
    width = 10 if case.name in _PICKING else (case.width if case.width <= 6 else 5)
    if case.name in _ONLY_ON_DISK:
        return replace(case, rows=_HUGE, ours=_through(case, "parquet"), peers=[])
    return replace(
        case, rows=_HUGE, width=width, peers=[] if case.name in _SAMPLING else case.peers
    )


def _every_size():
    for case in CASES.values():
        if case in cases.OF_ONE_SIZE:
            yield case
            continue
        if any(contender.one_row for contender in case.ours):
            yield replace(case, rows=10_000, one_row=True)
        yield from (replace(case, rows=10_000), case, _huge(case))
        if case.name not in _NEVER_WIDE:
            peers = [] if case.name in _NO_WIDE_PEER else case.peers
            yield replace(case, rows=5000, width=5000, peers=peers)


def _by_shape():
    for kind in ("events", "sparse events", "drifting events"):
        yield goal(NUMERIC_FIT, POLARS_DS, 2, kind=kind)
        # Box-Cox takes no zeros.
        jobs = [_MAIN_JOB] * (kind != "sparse events") + list(map(_from_parquet, _STREAMED[2:4]))
        yield from (replace(job, kind=kind, rows=_HUGE, peers=[]) for job in jobs)


SUITES = {
    "shapes": list(_by_shape()),
    "history": cases.HISTORY,
    "text": cases.TEXT_AND_ARRAYS,
    "targets": TARGETS,
    "large": list(_large()),
    "all": list(_every_size()),
}
