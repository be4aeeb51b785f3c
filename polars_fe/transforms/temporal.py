"""Calendar parts of dates and times, and quantities that come round again."""

import math
from collections.abc import Sequence

import polars as pl

from polars_fe import checks, exprs
from polars_fe.core.data import Data
from polars_fe.core.learned import Learned, Params
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Outputs, Rule, always, from_data
from polars_fe.core.transform import transform
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.stats.base import Learning, known

_CALENDAR = ("year", "quarter", "month", "week", "day", "weekday", "ordinal_day", "is_weekend")
_CLOCK = ("hour", "minute", "second")
_PARTS: dict[type, tuple[str, ...]] = {
    pl.Date: _CALENDAR,
    pl.Time: _CLOCK,
    pl.Datetime: _CALENDAR + _CLOCK,
}
_USUAL = ("year", "month", "day", "weekday", "hour", "minute")


def _is_time_zone(name: str) -> bool:
    try:
        pl.Series([0], dtype=pl.Datetime).dt.convert_time_zone(name)
    except (pl.exceptions.PolarsError, TypeError):
        return False
    return bool(name)


def _way_to_dates(dtype: pl.DataType) -> str:
    if exprs.is_text(dtype):
        text = "" if dtype == pl.String else ".cast(pl.String)"
        return f'read it with its format, as in `{text}.str.to_datetime("%Y-%m-%d %H:%M:%S")`'
    if dtype.is_numeric():
        return 'read seconds since 1970 with `pl.from_epoch(column, "s")`'
    if isinstance(dtype, pl.Duration):
        return "make it a number with `.dt.total_seconds()` instead"
    return "leave it out"


def _part(x: pl.Expr, part: str) -> pl.Expr:
    value: pl.Expr = x.dt.weekday() > 5 if part == "is_weekend" else getattr(x.dt, part)()
    return value.cast(pl.Int32)


@transform
def date_parts(
    columns: Columns,
    parts: Sequence[str] | None = None,
    *,
    time_zone: str | None = None,
    keep: bool = False,
) -> Rule:
    """Split dates, times and datetimes into integer columns named `{column}_{part}`.

    The parts are `year`, `quarter`, `month`, `week` (ISO), `day`, `weekday` (Monday is 1),
    `ordinal_day`, `is_weekend`, `hour`, `minute` and `second`. The default is those of year, month,
    day, weekday, hour and minute that the type has. With `time_zone`, datetimes are read on that
    zone's clock; as in Polars, one without a zone counts as UTC, and other types raise. In a
    pipeline, `keep=True` keeps the input.

    >>> df = pl.select(t=pl.datetime(2024, 3, 1, 2, time_zone="UTC"))
    >>> df.select(fe.date_parts("t", ["day", "hour"], time_zone="America/Lima")).row(0, named=True)
    {'t_day': 29, 't_hour': 21}
    """
    if parts is not None:
        checks.distinct("parts", parts, str)
        for part in parts:
            checks.one_of("parts", part, _PARTS[pl.Datetime])
    if time_zone is not None:
        must = "name a time zone, like 'Europe/Paris'"
        checks.require(_is_time_zone(time_zone), "time_zone", must, time_zone)

    def takes(x: ColumnNode) -> ColumnNode:
        if isinstance(x.dtype, pl.Null):
            return x.converted("datetime", lambda ref: ref.cast(pl.Datetime), pl.Datetime())
        if type(x.dtype) not in _PARTS:
            advice = _way_to_dates(x.dtype)
            raise FeatureError(f"it needs dates or times, but has type {x.dtype}; {advice}")
        if absent := [part for part in parts or () if part not in _PARTS[type(x.dtype)]]:
            raise FeatureError(f"its type {x.dtype} lacks some `parts`; leave out {absent}")
        return x

    def check_zone(data: Data) -> Learning[Learned]:
        if not isinstance(data.x.dtype, pl.Datetime):
            raise FeatureError(
                f"`time_zone` moves only datetimes, but it has type {data.x.dtype}; "
                "split it in a call without `time_zone`"
            )
        return known(Learned())

    def apply(x: pl.Expr, p: Params) -> Outputs:
        if time_zone and isinstance(p.dtype, pl.Datetime):
            # Dropping the zone looks up each row's offset once, instead of once per part.
            x = p.compute_once(x.dt.convert_time_zone(time_zone).dt.replace_time_zone(None))
        offered = _PARTS[type(p.dtype)]
        chosen = parts or [part for part in _USUAL if part in offered]
        return {f"{p.name}_{part}": _part(x, part) for part in chosen}

    return Rule(
        apply,
        check_zone if time_zone else None,
        takes=takes,
        gives=always(pl.Int32),
        names=(lambda names: [f"{names[0]}_{part}" for part in parts]) if parts else from_data,
        replaces=not keep,
    )


@transform
def cyclic(columns: Columns, period: float, *, keep: bool = False) -> Rule:
    """Put a repeating number on a circle, as `{column}_sin` and `{column}_cos`.

    With a period of 24, hour 23 lies as near to hour 0 as hour 1 does. In a pipeline, `keep=True`
    keeps the input.

    >>> df = pl.DataFrame({"hour": [0, 6, 23]})
    >>> df.select(fe.cyclic("hour", 24).round(2)).to_dict(as_series=False)
    {'hour_sin': [0.0, 1.0, -0.26], 'hour_cos': [1.0, 0.0, 0.97]}
    """
    checks.positive("period", period)

    def names(inputs: Sequence[str]) -> list[str]:
        return [f"{inputs[0]}_sin", f"{inputs[0]}_cos"]

    def apply(x: pl.Expr, p: Params) -> Outputs:
        # Whole periods go first, so that a large value such as a timestamp keeps its digits.
        angle = p.compute_once((x % float(period)) * (math.tau / period))
        return list(zip(names(p.names), (angle.sin(), angle.cos()), strict=True))

    return Rule(apply, names=names, replaces=not keep)
