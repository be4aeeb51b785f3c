"""Names that any model and any database takes."""

from __future__ import annotations

import inspect
import itertools
import keyword
import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import lru_cache

from polars_fe.core.call import Call
from polars_fe.core.step import Rename

# PostgreSQL cuts longer names short.
_MOST_BYTES = 63
_WORDS = {
    "<=": "le", ">=": "ge", "<": "lt", ">": "gt", "%": "pct", "+": "plus", "*": "x", "^": "pow",
}  # fmt: skip
_SYMBOL = re.compile("|".join(map(re.escape, _WORDS)))
_MINUS = re.compile(r"(?<![^\W_])-(?=\d)")


@lru_cache(maxsize=4096)
def _identifier(name: str, suffix: str) -> str:
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    name = unicodedata.normalize("NFC", unaccented)
    if not name.isidentifier():
        name = _MINUS.sub(" minus ", _SYMBOL.sub(lambda found: f" {_WORDS[found[0]]} ", name))
        kept = "".join(letter if f"_{letter}".isidentifier() else "_" for letter in name)
        name = "_".join(filter(None, kept.split("_"))) or "column"
        name = name if name.isidentifier() else f"_{name}"
    name += "_" * keyword.iskeyword(name)
    return name.encode()[: _MOST_BYTES - len(suffix)].decode(errors="ignore") + suffix


def _safe(names: Sequence[str], others: Collection[str]) -> dict[str, str]:
    taken, chosen = {name.casefold() for name in others}, {}
    # Names that are safe already choose first, and the order of the columns decides nothing.
    for name in sorted(names, key=lambda name: (_identifier(name, "") != name, name)):
        suffixes = itertools.chain([""], (f"_{number}" for number in itertools.count(2)))
        options = (_identifier(name, suffix) for suffix in suffixes)
        chosen[name] = next(option for option in options if option.casefold() not in taken)
        taken.add(chosen[name].casefold())
    return chosen


def safe_names() -> Rename:
    """Make every feature's name a unique identifier, as LightGBM and SQL need.

    A name keeps its letters, without accents, and its digits, up to 63 bytes. Signs of comparison
    and arithmetic become words, and the rest underscores. Names that would then be equal in any
    case get a number. The order of the columns, the target and passthrough columns don't change.

    >>> df = pl.DataFrame({"price (€)": [1], "price": [2], "pay_<=50K": [3], "2nd": [4]})
    >>> fe.safe_names().fit(df).columns
    ['price_2', 'price', 'pay_le_50K', '_2nd']
    """
    return Rename(Call.bound(safe_names, inspect.signature(safe_names), (), {}), _safe)
