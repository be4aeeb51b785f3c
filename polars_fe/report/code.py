"""Calls that are made and written down at once, so that the code shown is the code that ran."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from typing import Any

_LINE, _INDENT = 100, "    "


class Written:
    """Stands for a value. Its attributes and calls are those of the value, written down too."""

    def __init__(self, value: Any, head: str, parts: Sequence[Any] | None = None) -> None:
        self.value, self._head, self._parts = value, head, parts

    def __getattr__(self, name: str) -> Written:
        return Written(getattr(self.value, name), f"{_flat(self)}.{name}")

    def __call__(self, *args: Any, **options: Any) -> Written:
        value = self.value(*map(_value, args), **{k: _value(v) for k, v in options.items()})
        return Written(value, self._head, [*(("", each) for each in args), *options.items()])


def _value(thing: Any) -> Any:
    if isinstance(thing, list):
        return list(map(_value, thing))
    return thing.value if isinstance(thing, Written) else thing


def _opened(thing: Any) -> tuple[str, list[tuple[str, Any]], str]:
    """The text before its parts, the parts with their keywords, and the text after them."""
    if isinstance(thing, list):
        return "[", [("", each) for each in thing], "]"
    if isinstance(thing, str):
        text = repr(thing)
        if "\\" in thing and thing.isprintable() and '"' not in thing and thing[-1] != "\\":
            return f'r"{thing}"', [], ""
        return text if '"' in thing or "'" in thing else f'"{text[1:-1]}"', [], ""
    if isinstance(thing, float) and math.isinf(thing):
        return f'float("{thing}")', [], ""
    if not isinstance(thing, Written):
        return repr(thing), [], ""
    if thing._parts is None:
        return thing._head, [], ""
    return f"{thing._head}(", [(key and f"{key}=", each) for key, each in thing._parts], ")"


def _flat(thing: Any) -> str:
    start, parts, end = _opened(thing)
    return start + ", ".join(key + _flat(each) for key, each in parts) + end


def lines_of(thing: Any, indent: str = _INDENT, key: str = "") -> list[str]:
    """The code as an argument, with its comma, broken where it is too long for a line."""
    start, parts, end = _opened(thing)
    if len(line := f"{indent}{key}{_flat(thing)},") <= _LINE or not parts:
        return [line]
    lines: list[str] = []
    for own_key, each in parts:
        own = lines_of(each, indent + _INDENT, own_key)
        is_name = isinstance(thing, list) and isinstance(each, str)
        if is_name and lines and len(joined := f"{lines[-1]} {own[0].lstrip()}") <= _LINE:
            lines[-1] = joined
        else:
            lines += own
    return [indent + key + start, *lines, f"{indent}{end},"]


def comment_lines(text: str, indent: str = _INDENT) -> list[str]:
    """Names in the text must be written with `repr`, which leaves nothing unprintable."""
    start = f"{indent}# "
    return textwrap.wrap(text, _LINE, initial_indent=start, subsequent_indent=start)
