"""Orders, and statistics along an axis of rising integers."""

import polars as pl


def places(x: pl.Expr) -> pl.Expr:
    """0, 1, 2, … for the values of `x`, in a form that Polars knows to keep their number."""
    return x.is_null().cum_count() - 1


def stable_order(x: pl.Expr) -> pl.Expr:
    """The places that sort `x`, with ties in their own order."""
    return x.arg_sort()


def rolling(x: pl.Expr, statistic: str, axis: pl.Expr, width: int) -> pl.Expr:
    """Over the values at `[place - width, place)`; null if there are none."""
    options = {"ddof": 0} if statistic == "std" else {}
    method = getattr(x, f"rolling_{statistic}_by")
    rolled: pl.Expr = method(axis, f"{width}i", closed="left", min_samples=1, **options)
    return rolled


def halving_sum(x: pl.Expr, axis: pl.Expr) -> pl.Expr:
    """The running sum, which halves with each step along the axis. Ties keep their order."""
    return x.ewm_sum_by(axis, half_life="1i")
