"""The progress bar of one scan."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from polars_fe.errors import import_extra
from polars_fe.scan.job import OnRows

# By default, a scan that ends sooner than this shows nothing.
QUIET_SECONDS = 1.0


@contextmanager
def scan_progress(
    progress: bool | None, scan_number: int, total_rows: int | None
) -> Iterator[OnRows]:
    """Yield a function to call with the rows of each batch.

    `progress=None` shows a bar once the scan proves long, if tqdm is there and someone watches.
    """
    bar = _bar(scan_number, total_rows, 0, leave=True) if progress else None
    due = time.monotonic() + QUIET_SECONDS if progress is None else float("inf")
    done = 0

    def on_rows(rows: int) -> None:
        nonlocal bar, due, done
        done += rows
        if bar is not None:
            bar.update(rows)
        elif time.monotonic() >= due:
            due = float("inf")
            if done != total_rows and _is_watched() and find_spec("tqdm"):
                bar = _bar(scan_number, total_rows, done, leave=False)

    try:
        yield on_rows
    finally:
        if bar is not None:
            bar.close()


def _bar(scan_number: int, total_rows: int | None, done: int, *, leave: bool) -> Any:
    # `tqdm.auto` warns in a notebook that lacks widgets; the text bar works there too.
    module = "tqdm.auto" if _in_notebook() and find_spec("ipywidgets") else "tqdm"
    return import_extra(module, "progress").tqdm(
        desc=f"fit, scan {scan_number}",
        total=total_rows,
        initial=done,
        unit=" rows",
        unit_scale=True,
        leave=leave,
    )


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def _is_watched() -> bool:
    return _in_notebook() or (sys.stderr is not None and sys.stderr.isatty())
