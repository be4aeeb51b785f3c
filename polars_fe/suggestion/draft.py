"""A suggestion while it is being written, and the pipeline that it becomes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from html import escape
from typing import Any, NamedTuple, TypeVar

import polars as pl

from polars_fe import _polars
from polars_fe.core.step import Fittable
from polars_fe.explore.column import Column, Outcome
from polars_fe.fitted import FittedPipeline
from polars_fe.frames import Frame
from polars_fe.pipeline import Pipeline
from polars_fe.report.code import Written, comment_lines, lines_of

K = TypeVar("K", bound=Hashable)
_FEW_CATEGORIES = 40
polars = Written(pl, "pl")
# What steps put after a column's name, besides its categories and words.
_SUFFIXES = ("missing", "rare", "sp_", "sin", "cos", "month", "day", "weekday", "hour")


def call(function: Callable[..., Any], *args: Any, **options: Any) -> Written:
    return Written(function, f"fe.{function.__name__}")(*args, **options)


def col(names: str | list[str]) -> Written:
    if any(map(_polars.is_pattern, [names] if isinstance(names, str) else names)):
        return polars.selectors.by_name(names).as_expr()
    return polars.col(names)


def names_of(columns: Sequence[Column]) -> str | list[str]:
    return columns[0].name if len(columns) == 1 else [x.name for x in columns]


def listed(columns: Sequence[Column]) -> str:
    more = f" and {len(columns) - 8:,} more" if len(columns) > 8 else ""
    return ", ".join(repr(x.name) for x in columns[:8]) + more


def has_many_categories(x: Column) -> bool:
    """The table may have rare ones that its sample lacks."""
    in_table = (x.counted and x.counted.distinct) or 0
    return bool(x.words) and (x.levels > _FEW_CATEGORIES or in_table > 5 * _FEW_CATEGORIES)


def grouped(columns: Iterable[Column], key: Callable[[Column], K]) -> dict[K, list[Column]]:
    groups = defaultdict(list)
    for x in columns:
        groups[key(x)].append(x)
    return groups


class Line(NamedTuple):
    """A step and why it is there, or only a remark."""

    comment: str
    step: Written | None = None


class Draft:
    """`columns` are the features that the steps so far leave to be dealt with."""

    def __init__(
        self,
        columns: list[Column],
        names: Iterable[str],
        outcome: Outcome | None,
        *,
        is_linear: bool,
    ) -> None:
        self.columns, self.outcome, self.is_linear = columns, outcome, is_linear
        self.lines: list[Line] = []
        # By the start of a name, up to an underscore, the ways in which it goes on.
        self._endings: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self._note(name)

    def _note(self, name: str) -> None:
        for at in (at for at, letter in enumerate(name) if letter == "_"):
            self._endings[name[:at]].append(name[at + 1 :].lower())

    def say(self, comment: str, step: Written | None = None) -> None:
        self.lines.append(Line(comment, step))

    def add(self, comment: str, columns: Sequence[Column], make: Callable[[Any], Written]) -> None:
        """A step on the columns, if there are any."""
        if columns:
            self.say(comment, make(names_of(columns)))

    def expand(
        self, comment: str, columns: Sequence[Column], make: Callable[[Any], Written]
    ) -> None:
        """A step that names its outputs after its inputs. None may take another column's name."""
        for suffix, own in grouped(columns, self.suffix_for).items():
            step = make(names_of(own))
            if suffix:
                self.say(f"{comment} The suffix keeps names apart.", step.name.suffix(suffix))
            else:
                self.say(comment, step)

    def suffix_for(self, x: Column) -> str:
        """What the outputs that are named after a column need, to differ from the other columns."""
        if not (endings := self._endings.get(x.name)):
            return ""
        labels = [label.lower() for label in x.words.labels] if x.words else []
        # Lists have items, and the target's classes may name outputs too.
        is_open = x.dtype.is_nested() or (
            self.outcome and (self.outcome.classes or 0) > 2 and has_many_categories(x)
        )
        words = {*labels, *re.findall(r"\w+", " ".join(labels))}
        may_clash = is_open or any(
            end.startswith(_SUFFIXES) or not end[:1].isalpha() or {end, end.split("_")[0]} & words
            for end in endings
        )
        # Of two columns that could write one name, the shorter has more endings.
        return "_" * len(endings) if may_clash else ""

    def beside(
        self,
        comment: str,
        columns: Sequence[Column],
        suffix: str,
        make: Callable[[Any, str], Written],
    ) -> str:
        """A step that keeps its inputs. Return `suffix`, lengthened until no other name has it."""
        while any(end.startswith(suffix[1:]) for x in columns for end in self._endings[x.name]):
            suffix += "_"
        if columns:
            self.say(comment, make(names_of(columns), suffix))
        for x in columns:
            self._note(x.name + suffix)
        return suffix

    def take(self, test: Callable[[Column], object]) -> list[Column]:
        """The columns that pass the test, which no later step then gets."""
        parts = grouped(self.columns, lambda x: bool(test(x)))
        self.columns = parts[False]
        return parts[True]


class Suggestion(Pipeline):
    """A pipeline that shows itself as code, and whose `fit` knows its target."""

    def __init__(self, lines: Sequence[Line], fit_options: dict[str, Any]) -> None:
        super().__init__(*(line.step.value for line in lines if line.step))
        self._fit_options = fit_options
        code = ["fe.Pipeline("]
        for comment, step in lines:
            code += [*comment_lines(comment), *(lines_of(step) if step else [])]
        options = ", ".join(f"{name}={value!r}" for name, value in fit_options.items())
        self._code = "\n".join([*code, f")  # Fit it with {options}." if options else ")"])

    def fit(self, frame: Frame, **options: Any) -> FittedPipeline:
        # Else a forgotten target would come through as a feature.
        known = self._fit_options if options.get("target") is None else {}
        given = {name: value for name, value in options.items() if value is not None}
        return Fittable.fit(self, frame, **{**known, **given})

    def __repr__(self) -> str:
        return self._code

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self._code)}</pre>"
