"""Altair charts. Each aggregates first, so a chart stays small however many rows it shows."""

from polars_fe.errors import import_extra

# Before the modules that import Altair, so that its absence is explained.
import_extra("altair", "plot")

from polars_fe.plot.bars import scores  # noqa: E402
from polars_fe.plot.categories import counts  # noqa: E402
from polars_fe.plot.choices import partners, selection_path  # noqa: E402
from polars_fe.plot.heat_map import correlation  # noqa: E402
from polars_fe.plot.histograms import before_after, distribution  # noqa: E402
from polars_fe.plot.scatter import projection  # noqa: E402
from polars_fe.plot.stability import drift  # noqa: E402
from polars_fe.plot.target import against_target, bins  # noqa: E402

__all__ = [
    "against_target", "before_after", "bins", "correlation", "counts", "distribution", "drift",
    "partners", "projection", "scores", "selection_path",
]  # fmt: skip
