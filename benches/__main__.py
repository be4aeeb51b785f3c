"""Time the library beside its peers, print the ratios, and save them as JSON."""

import argparse
import json
import os
import platform
import re
import shlex
import sys
from importlib.metadata import distributions
from pathlib import Path

from benches.harness import run_case
from benches.report import summary
from benches.suites import SIZES, SUITES, size_of

_PACKAGES = ("polars", "numpy", "scipy", "scikit-learn", "polars-ds", "gators")


def machine():
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    versions = {d.name.replace("_", "-"): d.version for d in distributions()}
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB, "
        f"{platform.system()}; Python {platform.python_version()}, "
        + ", ".join(f"{name} {versions[name]}" for name in _PACKAGES if name in versions)
    )


def main(argv):
    parser = argparse.ArgumentParser("python -m benches", description=__doc__)
    add = parser.add_argument
    add("suite", nargs="?", default="targets", choices=SUITES)
    add("-k", "--name", default="", help="only cases whose name matches this regular expression")
    add("--size", nargs="+", choices=SIZES, help="only cases of these sizes")
    add("--only", nargs="+", help="only these interfaces and peers, such as parquet")
    add("--scale", type=float, default=1.0, help="shrink the tables, for a quick trial")
    add("--seed", type=int, default=0, help="draw other data")
    add("--budget", type=float, default=0.5, help="seconds of repeats for each contender")
    add("--limit", type=int, default=120, help="seconds after which a peer is stopped")
    add("--folder", type=Path, default=Path("build/bench"), help="for cached data and results")
    add("--update", action="store_true", help="keep the saved results of cases that don't run")
    options = parser.parse_args(argv)

    chosen = [
        (number, case)
        for number, case in enumerate(SUITES[options.suite])
        if re.search(options.name, case.name) and size_of(case) in (options.size or SIZES)
    ]
    if not chosen:
        parser.error(f"no case of the suite {options.suite!r} matches")
    trial = "" if options.scale == 1 else f"-scale{options.scale:g}"
    path = options.folder / f"{options.suite}{trial}.json"
    saved = {
        "command": shlex.join(["python", "-m", "benches", *argv]),
        "machine": machine(),
        "results": {},
    }
    if options.update and path.exists():
        saved = json.loads(path.read_text())
    failed = False
    for number, case in chosen:
        table = case.table(options.folder / "data", options.seed, options.scale)
        timing = options.budget, options.limit, options.only
        result = run_case(options.suite, number, case, table, *timing)
        print(summary(result), flush=True)
        failed |= any("error" in run for run in result["runs"])
        saved["results"][f"{case.name}, {case.kind}, {size_of(case)}"] = result
        path.write_text(json.dumps(saved, indent=1))
    print(f"Saved {path}; render it with `python -m benches.report {path}`")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
