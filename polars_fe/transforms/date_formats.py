"""The usual spellings of dates, and finding which of them a column uses."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from polars_fe import _polars
from polars_fe.errors import FeatureError
from polars_fe.stats.base import Batch, Statistic, Weights
from polars_fe.transforms.reading import Errors, must_be_read, plainly_typed

_DAYS = (
    *(
        mark.join(f"%{field}" for field in order)
        for mark in ("-", "/", ".")
        for order in ("Ymd", "dmY", "mdY", "dmy", "mdy", "ymd")
        # Where points part the fields, a short year comes last.
        if (mark, order) != (".", "ymd")
    ),
    *("%Y%m%d", "%Y年%m月%d日", "%d. %m. %Y", "%Y-%m", "%Y/%m", "%m/%Y", "%B %Y", "%B-%Y"),
    *("%d %B %Y", "%d %B, %Y", "%d. %B %Y", "%d %B %y", "%d-%B-%Y", "%d-%B-%y", "%d/%B/%Y"),
    *("%d%B%Y", "%Y-%B-%d", "%B %d, %Y", "%B %d %Y", "%A, %B %d, %Y", "%A, %d %B %Y"),
    *("%A %d %B %Y", "%A %B %d %Y"),
)
_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p")
_WITH_OFFSETS = [f"{day}{gap}{clock}%#z" for day in _DAYS for gap in "T " for clock in _CLOCKS[:2]]

# A text's shape has 0 for each digit, and "a" for each word.
_SHAPES = {
    "%Y": "0000", "%y": "00", "%B": r"a\.?", "%A": "a", "%d": "00?a?", "%m": "00?", "%H": "00?",
    "%M": "00", "%S": "00", "%.f": r"(\.0+)?", "%#z": " ?(a|[-+]00(:?00)?)", "T": "a", " ": " +",
    ".": r"\.",
}  # fmt: skip
_FIELD = re.compile("|".join(map(re.escape, _SHAPES)))
_TIME_FIELD = re.compile(r"%[-_0]?[HIklTRrXcs+]")
_OFFSET_FIELD = re.compile(r"%(#|:*)z|%\+")

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
ANY_DATE = (
    r"(?i)^(\d{1,4}([-/.年] ?\d\d?)[-/.月] ?\d|\d{4}[-/]\d\d?$|\d\d?/\d{4}$|\d{8}\b)"
    rf"|^([a-z]+,? )?(\d+(st|nd|rd|th)?[-/. ]*)?{_MONTH}[-/., ]*\d\d?(\d|\b|st|nd|rd|th)"
)
_PLAIN_CLOCK = r"[0-9][ T]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]{1,9})?)?$"
_EXAMPLES = 20


def _shape(form: str, rest: str = "") -> str:
    return _FIELD.sub(lambda field: _SHAPES[field[0]], form) + rest


_SHAPE_OF = {day: _shape(day, "((a|,? +)00?:.*)?") for day in _DAYS}


def has_offset(form: str) -> bool:
    return bool(_OFFSET_FIELD.search(form))


def clocks_after(form: str) -> tuple[str, ...]:
    """Any clock may follow a format that has none."""
    return () if _TIME_FIELD.search(form) else _CLOCKS


def read_moment(
    text: pl.Expr, form: str, once: Callable[[pl.Expr], pl.Expr] = lambda x: x
) -> pl.Expr:
    """Plainly typed text as a datetime, or null."""
    if "%B" in form:
        text = text.str.replace(r"(\d)(st|nd|rd|th)\b", "${1}").str.replace(r"(?i)\bsept\b", "Sep")
        text = text if "%B." in form else text.str.replace(r"([A-Za-z]{3})\.", "${1}")
    if "%#z" in form:
        text = text.str.replace(r"\s*(UTC|GMT)$", "Z")

    def parsed(text: pl.Expr, form: str) -> pl.Expr:
        # Polars' parser of fixed widths takes "4Z" for a year. A space sends text to its other.
        lead = " " if "%y" in form and "%d" in form else ""
        return text.str.to_datetime(lead + form, time_unit="us", strict=False)

    text = once(text)
    if clocks := clocks_after(form):
        # A parse that fails is slow, so each text meets only the formats that may suit it.
        day = text if ":" in form else pl.when(~text.str.contains(":", literal=True)).then(text)
        moment = once(parsed(day, form))
        rest = once(pl.when(moment.is_null()).then(text))
        is_joined = rest.str.contains(r"\d[T,]")
        timed = once(
            pl.when(is_joined).then(rest).str.replace(r"(\d)[T,] ?(\d+:)", "$1 $2").fill_null(rest)
        )
        if "%Y" in form and "%d" in form:
            # Polars has a quicker parser for fixed widths, which is lax about other days.
            whole = pl.when(timed.str.contains(r" \d\d:\d\d:[0-5]\d$")).then(timed)
            moment = once(moment.fill_null(parsed(whole, f"{form} %H:%M:%S")))
        for clock in clocks:
            rest = pl.when(moment.is_null()).then(timed)
            moment = once(moment.fill_null(parsed(rest, f"{form} {clock}")))
    else:
        moment = once(parsed(text, form))
    # Polars would take 1/2/24 for a day of the year 24.
    return pl.when((moment.dt.year() >= 100) | text.str.contains(r"\b00\d\d\b")).then(moment)


def read_dates(text: pl.Series, form: str) -> pl.Series:
    """`read_moment`, with each of its shared parts as a column."""
    query, names = text.alias("0").to_frame().lazy(), map(str, range(1, 99))

    def once(part: pl.Expr) -> pl.Expr:
        nonlocal query
        query = query.with_columns(part.alias(name := next(names)))
        return pl.col(name)

    moment = read_moment(pl.col("0"), form, once)
    return _polars.collect_small(query.select(moment)).to_series()


def possible_formats(text: pl.Series) -> list[str]:
    dates = text.filter(text.str.contains(ANY_DATE))
    shapes = dates.str.replace_all(r"\d", "0").str.replace_all("[A-Za-z]+", "a").unique().to_list()

    def occurs(shape: str) -> bool:
        return any(map(re.compile(shape).fullmatch, shapes))

    days = tuple(day for day, shape in _SHAPE_OF.items() if occurs(shape))
    return [*days, *(f for f in _WITH_OFFSETS if f.startswith(days) and occurs(_shape(f)))]


class Readings(NamedTuple):
    """How many of the `rows` each format reads, with the first few texts that it reads and not."""

    rows: float
    counts: Counter[str]
    examples: list[str]
    # By format, the first text that it doesn't read; under "", the first text of all.
    misfits: dict[str, str]

    @classmethod
    def of(cls, values: pl.Series, errors: Errors, weight: pl.Series | None = None) -> Readings:
        text = plainly_typed(pl.col("text"))
        frame = pl.DataFrame({"text": values, "rows": 1 if weight is None else weight}).lazy()
        total = pl.len() if weight is None else pl.col("rows").sum()
        # Texts that differ only in a sound clock are read alike, so one stands for them all.
        raw = pl.col("text")
        has_clock = raw.str.contains(_PLAIN_CLOCK)
        day = pl.when(has_clock).then(raw.str.strip_chars_end("0123456789:.")).otherwise(raw)
        alike = frame.group_by(day=day, has_clock=has_clock).agg(raw.min(), total)
        query = alike.drop("day", "has_clock").with_columns(text)
        query = query.filter(must_be_read(pl.col("text"), errors, ANY_DATE)).sort("text")
        texts, rows = _polars.collect_small(query).get_columns()
        counts, misfits = Counter[str](), {"": texts[0]} if len(texts) else {}
        for form in possible_formats(texts):
            is_read = read_dates(texts, form).is_not_null()
            counts[form] = rows.filter(is_read).to_numpy().sum().item()
            misfits[form] = texts.filter(~is_read).first()
        examples = texts.unique(maintain_order=True).head(_EXAMPLES).to_list()
        return cls(
            rows.to_numpy().sum().item(), counts, examples, {k: v for k, v in misfits.items() if v}
        )

    def merged(self, other: Readings) -> Readings:
        misfits = {}
        for form in {"", *self.counts, *other.counts}:
            own = (side.misfits.get(form if form in side.counts else "") for side in (self, other))
            if first := min(filter(None, own), default=None):
                misfits[form] = first
        counts = self.counts.copy()
        counts.update(other.counts)
        examples = sorted({*self.examples, *other.examples})[:_EXAMPLES]
        return Readings(self.rows + other.rows, counts, examples, misfits)

    @property
    def best(self) -> list[str]:
        """The formats that read the most rows."""
        most = max(self.counts.values(), default=0)
        return sorted(form for form, rows in self.counts.items() if rows == most > 0)

    def only_format(self, errors: Errors) -> str:
        if not self.rows:
            raise FeatureError("it has no dates to learn a format from; pass `format=`, or drop it")
        if not (best := self.best):
            raise FeatureError(
                f"it knows no format for this text; pass `format=`, got {self.misfits[''][:60]!r}"
            )
        if self.counts[best[0]] < self.rows and errors != "null":
            raise FeatureError(
                f"no format reads every value: {best[0]!r} reads {self.counts[best[0]]:,} of "
                f"{self.rows:,}; correct the others, or pass `errors='null'` to make them missing, "
                f"got {self.misfits[best[0]][:60]!r}"
            )
        if len(best) > 1:
            read = [read_dates(pl.Series(self.examples), form).dt.date() for form in best]
            at = (read[0] != read[1]).arg_max() or 0
            ways = (f"{days[at]} with `format={f!r}`" for f, days in zip(best, read, strict=True))
            raise FeatureError(
                "its values don't tell the order of day, month and year; pass the format that "
                f"is meant: {self.examples[at]!r} is {', or '.join(ways)}"
            )
        return best[0]


@dataclass(frozen=True)
class FormatSearch(Statistic[Readings]):
    errors: Errors
    label = "formats of dates"
    weights = Weights.HONOURED

    def summarize(self, batch: Batch) -> Readings:
        # Unless misfits are let through, a format must read every row, however light.
        weight = batch.weight if self.errors == "null" else None
        return Readings.of(batch.values[0], self.errors, weight)

    def merge(self, left: Readings, right: Readings) -> Readings:
        return left.merged(right)
