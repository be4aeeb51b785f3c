"""What weights cost: each job with and without them, and scikit-learn's weighted fit beside it."""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs
from sklearn.preprocessing import KBinsDiscretizer, StandardScaler

import polars_fe as fe

NUMBERS = cs.starts_with("x")
STEPS = {
    "standardize": fe.standardize(NUMBERS),
    "standardize, by group": fe.standardize(NUMBERS).over("group"),
    "min_max": fe.min_max(NUMBERS),
    "yeo_johnson": fe.yeo_johnson(NUMBERS),
    "frequency_encode": fe.frequency_encode("city"),
    "target_encode": fe.target_encode("city"),
    "pca": fe.pca(NUMBERS, 3),
    "keep_lasso": fe.keep_lasso(columns=NUMBERS),
    "anova_f": fe.keep_best(fe.anova_f, k=3, columns=NUMBERS),
    "correlation": fe.keep_best(fe.correlation, k=3, columns=NUMBERS),
    "spearman": fe.keep_best(partial(fe.correlation, method="spearman"), k=3, columns=NUMBERS),
    "chi2 of categories": fe.keep_best(fe.chi2, k=1, columns="city"),
    "robust_scale (quantiles)": fe.robust_scale(NUMBERS),
    "bin_quantile (quantiles)": fe.bin_quantile(NUMBERS),
    "mutual_info (quantiles)": fe.keep_best(fe.mutual_info, k=3, columns=NUMBERS),
}
PEERS = {
    "standardize": StandardScaler(),
    "bin_quantile (quantiles)": KBinsDiscretizer(
        10, encode="ordinal", quantile_method="averaged_inverted_cdf", subsample=None
    ),
}


def table(rows):
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            **{f"x{i}": random.lognormal(size=rows) for i in range(10)},
            "city": pl.Series(random.integers(1000, size=rows)).cast(pl.String),
            "group": random.integers(20, size=rows),
            "y": random.integers(2, size=rows),
            "w": random.lognormal(size=rows),
        }
    )


def best_times(jobs, repeats):
    """The jobs take turns, so that a busy machine slows them alike."""
    times = np.empty((repeats, len(jobs)))
    for turn, at in np.ndindex(times.shape):
        start = time.perf_counter()
        jobs[at]()
        times[turn, at] = time.perf_counter() - start
    return 1000 * times.min(axis=0)


def main():
    parser = argparse.ArgumentParser("python -m benches.weights", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("-k", "--name", default="", help="only jobs whose name has this text")
    options = parser.parse_args()
    frame = table(options.rows)
    print("| Job | In memory, ms | Weighted | Parquet, ms | Weighted | scikit-learn, weighted |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        frame.write_parquet(path := Path(folder, "table.parquet"))
        for name, step in STEPS.items():
            if options.name not in name:
                continue
            jobs = [
                partial(step.fit, source, target="y", weight=weight, progress=False)
                for source in (frame, pl.scan_parquet(path))
                for weight in (None, "w")
            ]
            if name in PEERS:
                x = frame.select(NUMBERS).to_numpy()
                jobs.append(partial(PEERS[name].fit, x, sample_weight=frame["w"].to_numpy()))
            memory, weighted, file, weighted_file, *peer = best_times(jobs, options.repeats)
            print(
                f"| {name} | {memory:.0f} | {weighted:.0f} ({weighted / memory:.1f}×) | {file:.0f} "
                f"| {weighted_file:.0f} ({weighted_file / file:.1f}×) "
                f"| {''.join(f'{ms:.0f}' for ms in peer)} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
