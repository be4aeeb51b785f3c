"""The later steps of a suggestion: from columns of proper types to what a model takes."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from polars_fe.explore.column import Column
from polars_fe.report.code import Written
from polars_fe.suggestion.draft import Draft, call, col, grouped, has_many_categories
from polars_fe.transforms.categorical import categorical
from polars_fe.transforms.distribution import yeo_johnson
from polars_fe.transforms.encoding import frequency_encode, group_rare, ordinal
from polars_fe.transforms.indicators import multi_hot, one_hot
from polars_fe.transforms.marks import mark_missing
from polars_fe.transforms.missing import impute, is_missing
from polars_fe.transforms.outliers import clip_std
from polars_fe.transforms.products import spline
from polars_fe.transforms.quantile_transform import quantile_transform
from polars_fe.transforms.scaling import standardize
from polars_fe.transforms.target_encoding import target_encode
from polars_fe.transforms.temporal import cyclic, date_parts
from polars_fe.transforms.text import tf_idf

_PERIODS = {"month": 12, "day": 31, "weekday": 7, "hour": 24}
# A category with fewer rows is too rare to learn from by itself.
_RARE_ROWS = 5
# Boosters take up to 255.
_MOST_CATEGORIES = 200
# Beyond these, the tables of target encoding would be too large.
_MOST_CLASSES, _MOST_ENCODED = 20, 100_000


def _filled(inputs: Any, value: object) -> Written:
    return call(impute, inputs, "constant", value=value)


def _scaled(inputs: Any) -> Written:
    return call(standardize, call(clip_std, inputs, factor=5))


def split_dates(draft: Draft) -> None:
    by_part: dict[str, list[Column]] = defaultdict(list)
    for x in draft.take(lambda x: x.values.dtype.is_temporal()):
        is_clock, suffix = x.values.dtype == pl.Time, draft.suffix_for(x)
        offered = ["hour"] if is_clock else list(_PERIODS)[: 3 if x.values.dtype == pl.Date else 4]
        made = {
            part: Column(f"{x.name}_{part}{suffix}", getattr(x.values.dt, part)(), x.outcome)
            for part in offered
        }
        parts = [part for part in offered if made[part].levels > 1]
        if draft.is_linear and "day" in parts and not made["day"].predicts:
            parts.remove("day")
        if parts:
            step = call(date_parts, x.name, parts, keep=True)
            draft.say("What comes round again.", step.name.suffix(suffix) if suffix else step)
        for part in parts:
            by_part[part].append(made[part])
        number = col(x.name).to_physical() if is_clock else col(x.name).dt.epoch("s")
        draft.say("Time as a number, for trends.", number)
        ticks = x.values.to_physical() if is_clock else x.values.dt.epoch("s")
        draft.columns.append(Column(x.name, ticks, x.outcome))
    for part, columns in by_part.items() if draft.is_linear else ():
        by_use = grouped(columns, lambda x: x.predicts)
        comment = f"The {part} predicts: a column for each."
        draft.expand(comment, by_use[True], partial(call, one_hot))
        circle = partial(_on_circle, period=_PERIODS[part])
        draft.expand(f"The {part}, on a circle.", by_use[False], circle)


def _on_circle(names: Any, period: int) -> Written:
    return _filled(call(cyclic, names, period), 0)


def encode_lists(draft: Draft) -> None:
    lists = draft.take(lambda x: x.dtype.is_nested())
    draft.expand("A column for each item.", lists, lambda names: _filled(call(multi_hot, names), 0))


def _has_telling_words(x: Column) -> bool:
    """Whether it has phrases, and many rows whose whole text is too rare to learn from."""
    assert x.words
    sizes = np.bincount(x.words.codes[x.is_present])
    is_varied = sizes[sizes < _RARE_ROWS].sum() > sizes.sum() / 10
    has_words = any(re.search(r"\w\w", label) for label in x.words.labels)
    return bool(x.words.per_row >= 1.5 and is_varied and has_words)


def count_words(draft: Draft) -> None:
    def weights(names: Any, suffix: str = "") -> Written:
        text = _filled(names, "")
        return call(tf_idf, text.name.suffix(suffix) if suffix else text, max_words=50)

    def is_prose(x: Column) -> bool:
        return x.is_free_text and x.is_nearly_unique and _has_telling_words(x)

    draft.expand("Free text: weigh its most used words.", draft.take(is_prose), weights)
    phrases = [x for x in draft.columns if has_many_categories(x) and _has_telling_words(x)]
    draft.beside("Many rare phrases: weigh their most used words.", phrases, "_word", weights)


def _has_countless_categories(x: Column) -> bool:
    in_table = (x.counted and x.counted.distinct) or 0
    return bool(x.words) and (x.levels > _MOST_CATEGORIES or in_table > 5 * _MOST_CATEGORIES)


def _grouping(columns: list[Column], most: int) -> Callable[[Any], Written]:
    is_taken = any("rare" in x.words.labels for x in columns if x.words)
    label = {"label": "(rare)"} if is_taken else {}
    return partial(call, group_rare, min_frequency=2, max_categories=most, **label)


def encode_by_target(draft: Draft) -> None:
    """These get no indicators as well: from both, a model could work out a row's own target."""
    countless = [x for x in draft.columns if _has_countless_categories(x)]
    draft.beside(
        "How common each category is.",
        [] if draft.is_linear else countless,
        "_share",
        lambda names, suffix: call(frequency_encode, _held(names, countless)).name.suffix(suffix),
    )
    if not draft.outcome or (classes := draft.outcome.classes or 0) > _MOST_CLASSES:
        return
    # A sample has too few rows of each category to show that they don't predict.
    encoded = draft.take(lambda x: x in countless and (x.counted or x.predicts))

    def means(names: Any) -> Written:
        step = call(target_encode, _held(names, encoded), folds=10, smooth=10)
        return _scaled(step) if draft.is_linear else step

    # Beyond two classes, each gets a column.
    write = draft.expand if classes > 2 else draft.add
    write("Very many categories: the mean target of each, from other rows.", encoded, means)


def _held(names: Any, columns: list[Column]) -> Any:
    """The columns, with no more categories than a table of them should hold."""
    most = max((x.counted.distinct or 0 for x in columns if x.counted), default=0)
    return _grouping(columns, _MOST_ENCODED)(names) if most > _MOST_ENCODED else names


def encode_categories(draft: Draft) -> None:
    many, few = draft.take(has_many_categories), draft.take(lambda x: x.words)
    # Boosters don't split on a category of few rows, but can on a run of such categories.
    draft.beside(
        "Names that sort together are often alike.",
        [x for x in many if not (draft.is_linear or _has_countless_categories(x))],
        "_place",
        lambda names, suffix: call(ordinal, names).name.suffix(suffix),
    )
    write, encode = (draft.expand, one_hot) if draft.is_linear else (draft.add, categorical)
    how = "a column for each" if draft.is_linear else "the trees split on them"
    write(f"Few categories: {how}.", few, partial(call, encode))
    common = _grouping(many, _MOST_CATEGORIES)
    comment = f"Many categories: the rare ones become one, and {how}."
    write(comment, many, lambda names: call(encode, common(names)))


def prepare_numbers(draft: Draft) -> None:
    numbers = draft.take(lambda _: True)

    def marks(x: Column) -> tuple[float, ...]:
        # Trees set a value like -999 apart by themselves.
        sentinels = x.sentinels if draft.is_linear else ()
        return (*sentinels, *((math.inf, -math.inf) if x.has_infinities else ()))

    for values, own in grouped(numbers, marks).items():
        if values:
            comment = "Far from all other values, so taken for missing."
            draft.add(comment, own, partial(call, mark_missing, values=[*values]))
    if not draft.is_linear:
        return

    def curve(names: Any) -> Written:
        return call(spline, call(quantile_transform, names, n_quantiles=20), degree=1, keep=True)

    gappy = [x for x in numbers if x.has_gaps or marks(x)]
    bent = [x for x in numbers if x.bends]
    skewed = [x for x in numbers if x.is_skewed and not x.has_telling_tail]
    draft.expand("A gap may tell something.", gappy, partial(call, is_missing))
    draft.add("Fill gaps, also those that only new rows have.", numbers, partial(call, impute))
    draft.expand("The target doesn't follow a line here: let the model bend.", bent, curve)
    draft.add("Draw long tails in.", skewed, partial(call, yeo_johnson))
    draft.add("One scale for all, with wild values held back.", numbers, _scaled)
