"""Polars' regular expressions, written out so that other engines read them alike.

Engines disagree on what `\\d`, `\\s`, `.` and `(?i)` match. So Polars is asked for the characters
of each, and they are listed. What remains is classes, groups, repeats and the two ends of the text.
"""

from __future__ import annotations

import re
import string
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.export.terms import UntranslatableError

_ESCAPE = r"\\(?:[pP]\{\w+\}|[dDsSwWnrt]|[^\w<>])"
_TOKEN = re.compile(
    rf"(?P<characters>\[\^?(?:{_ESCAPE}|[^\\\[\]])+\]|{_ESCAPE}|[^\\\[(){{|*+?^$])"
    r"|(?P<group>\((?:\?:|(?!\?))|[)|^])|(?P<repeat>(?:[*+?]|\{\d\d?(?:,\d?\d?)?\})(?![*+?{]))|\$"
)
# Beyond this, Unicode has only tags and private characters.
_LAST_ASKED = 0x33FFF


class Pattern(NamedTuple):
    """The `pieces` lie between the marks for the end of the text, which each engine spells."""

    pieces: tuple[str, ...]
    # Texts, and the numbers of groups.
    replacement: tuple[str | int, ...] = ()

    @property
    def is_one_class(self) -> bool:
        """Whether it only lists characters, and none that needs an escape."""
        return re.fullmatch(r"\[[^\\\[\]]+\]", self.spelled("$")) is not None

    def spelled(self, end: str) -> str:
        return end.join(self.pieces)

    def template(self, group: str) -> str:
        """The replacement, where `group` goes before a group's number."""
        return "".join(f"{group}{p}" if isinstance(p, int) else p for p in self.replacement)


def portable(pattern: str, replacement: str | None = None) -> Pattern:
    flags = "(?i)" if pattern.startswith("(?i)") else ""
    tokens = list(_TOKEN.finditer(pattern, len(flags)))
    shape = "".join("c" if token["characters"] else token[0] for token in tokens)
    is_whole = flags + "".join(token[0] for token in tokens) == pattern
    # A repeat of a repeat or of a choice can take an engine that backtracks for ever.
    if not is_whole or re.search(r"([*+|,)][^()]*)\)[*+{]", shape):
        raise UntranslatableError("this regular expression")
    pieces = [""]
    for token in tokens:
        if token[0] == "$":
            pieces.append("")
        else:
            pieces[-1] += _listed(flags, token[0]) if token["characters"] else token[0]
    if replacement is None:
        return Pattern(tuple(pieces))
    parts = re.split(r"\$\{([1-9])\}(?!\d)", replacement)
    # Engines differ in which choice wins, unless all of the text must match, and
    # in where they find an empty match.
    may_be_empty = re.fullmatch(re.sub(r"[$^]", "", shape), "")
    is_anchored = shape[0] == "^" and shape[-1] == "$" and not _has_outer_choice(shape)
    if (
        ("|" in shape and not is_anchored)
        or may_be_empty
        or re.search(r"[$\\]", "".join(parts[::2]))
    ):
        raise UntranslatableError("a replacement by this regular expression")
    made = [int(part) if at % 2 else part for at, part in enumerate(parts)]
    if any(isinstance(part, int) and part > re.compile(shape).groups for part in made):
        raise UntranslatableError("a replacement by a group that isn't there")
    return Pattern(tuple(pieces), tuple(made))


def _has_outer_choice(shape: str) -> bool:
    before = (shape[:at] for at, mark in enumerate(shape) if mark == "|")
    return any(part.count("(") == part.count(")") for part in before)


@cache
def _alphabet() -> tuple[np.ndarray, pl.Series]:
    codes = np.r_[1:0xD800, 0xE000 : _LAST_ASKED + 1].astype(np.uint32)
    return codes, pl.Series([codes.tobytes().decode("utf-32-le")]).str.split("")[0]


@cache
def _listed(flags: str, characters: str) -> str:
    if not flags and len(characters) == 1 and characters not in ".\0":
        return _escaped(ord(characters))
    codes, alphabet = _alphabet()
    matches = alphabet.str.contains(flags + characters).to_numpy()
    is_negated = bool(matches[-1])
    edges = np.flatnonzero(np.diff(np.r_[False, matches != is_negated, False]))
    spans = zip(codes[edges[::2]], codes[edges[1::2] - 1], strict=True)
    listed = "".join(_escaped(a) + f"-{_escaped(b)}" * bool(a < b) for a, b in spans)
    if not listed:
        raise UntranslatableError("a regular expression with a class of all characters or none")
    return f"[{'^' * is_negated}{listed}]"


def _escaped(code: int) -> str:
    return "\\" * (chr(code) in string.punctuation) + chr(code)
