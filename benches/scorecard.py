"""Compare `bin_by_target` with optbinning on a table: information value, and time to fit.

Both get the same constraints, and the same formula scores the bins that each gives the rows.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl

import polars_fe as fe

MIN_SHARE = 0.05
# By the usual rule of thumb, a column with less information value than this predicts nothing.
SIGNAL = 0.02
CONSTRAINTS = {
    "free": {},
    "monotonic": {"monotonic": True},
    "monotonic, 5 bins": {"monotonic": True, "max_bins": 5},
}


def information_value(codes, y):
    """With no smoothing. As in optbinning, a bin that holds one class adds nothing."""
    codes = np.unique(codes, return_inverse=True)[1]
    good, bad = (np.bincount(codes, side) / side.sum() for side in (y, ~y))
    both = (good > 0) & (bad > 0)
    return float((good - bad)[both] @ np.log(good[both] / bad[both]))


def timed(work, repeats):
    """The result, and the least wall time and CPU time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter(), time.process_time()
        result = work()
        times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    return result, np.min(times, axis=0)


def ours(features, y, repeats, **constraints):
    table = features.with_columns(pl.Series("#target", y))
    step = fe.bin_by_target(features.columns, min_share=MIN_SHARE, **constraints)
    fitted, seconds = timed(lambda: step.fit(table, target="#target"), repeats)
    return [codes.to_numpy() for codes in fitted.transform(features)], seconds


def theirs(features, y, repeats, monotonic=False, max_bins=None):
    from optbinning import OptimalBinning

    def fit(x, is_number):
        return OptimalBinning(
            dtype="numerical" if is_number else "categorical",
            min_bin_size=MIN_SHARE,
            max_n_bins=max_bins,
            monotonic_trend="auto_asc_desc" if monotonic else None,
        ).fit(x, labels)

    labels, columns = y.astype(int), [(x.to_numpy(), x.dtype.is_numeric()) for x in features]
    fitted, seconds = timed(lambda: [fit(*column) for column in columns], repeats)
    options = dict.fromkeys(["metric_missing", "metric_special"], "empirical")
    pairs = zip(fitted, columns, strict=True)
    return [each.transform(x, "indices", **options) for each, (x, _) in pairs], seconds


def compare(features, y, repeats=5):
    for name, constraints in CONSTRAINTS.items():
        (own, fast), (peer, slow) = (f(features, y, repeats, **constraints) for f in (ours, theirs))
        print(f"\n{name}: {fast[0] * 1e3:.0f} ms against {slow[0] * 1e3:.0f} ms, ", end="")
        print("{:.1f} times as fast, and {:.1f} in CPU time\n".format(*slow / fast))
        print("| Column | Bins | optbinning's | IV | optbinning's | Share |\n" + "|---" * 6 + "|")
        for column, *codes in zip(features.columns, own, peer, strict=True):
            a, b = (information_value(each, y) for each in codes)
            share = f"{a / b:.1%}" if b >= SIGNAL else "no signal for optbinning"
            bins = " | ".join(str(len(np.unique(each))) for each in codes)
            print(f"| {column} | {bins} | {a:.4f} | {b:.4f} | {share} |")


def main():
    parser = argparse.ArgumentParser("python -m benches.scorecard", description=__doc__)
    parser.add_argument("table", type=Path, help="a Parquet or CSV file")
    parser.add_argument("target", help="a column of two classes")
    parser.add_argument("--skip", nargs="+", default=[], help="columns to leave out")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    read = pl.read_csv if options.table.suffix == ".csv" else pl.read_parquet
    table = read(options.table).drop(options.skip).drop_nulls(options.target)
    target = table[options.target]
    if target.n_unique() != 2:
        parser.error(f"the target must have two classes, got {target.n_unique()}")
    compare(table.drop(options.target), (target == target.max()).to_numpy(), options.repeats)


if __name__ == "__main__":
    main()
