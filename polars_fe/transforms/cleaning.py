"""One spelling for texts that differ only in how they were typed."""

from __future__ import annotations

import polars as pl

from polars_fe.core.learned import Params
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Rule, always, as_text, unchanged
from polars_fe.core.transform import transform

_INVISIBLE = "[\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}\N{SOFT HYPHEN}\N{WORD JOINER}]"
# The accents of Latin, Greek and Cyrillic. The marks of other scripts tell words apart.
_ACCENTS = "[\u0300-\u036f]"
# Unicode doesn't take these apart.
_STROKED, _UNSTROKED = list("øØłŁđĐı"), list("oOlLdDi")
# Anything but printable ASCII with single spaces inside.
_UNTIDY = r"[^ -~]|  |^ | $"


def cleaned(
    text: pl.Expr, *, case: bool, accents: bool = False, punctuation: bool = False
) -> pl.Expr:
    text = text.str.replace_all(_INVISIBLE, "").str.normalize("NFKC")
    if case:
        # Lowering alone would keep STRASSE and Straße apart.
        text = text.str.to_uppercase().str.to_lowercase()
    if accents:
        text = text.str.normalize("NFD").str.replace_all(_ACCENTS, "").str.normalize("NFC")
        text = text.str.replace_many(_STROKED, _UNSTROKED)
    if punctuation:
        text = text.str.replace_all(r"(\p{L})['’.]", "${1}").str.replace_all(r"\p{P}", " ")
    return text.str.replace_all(r"\s+", " ").str.strip_chars()


@transform
def clean_text(
    columns: Columns, *, case: bool = True, accents: bool = False, punctuation: bool = False
) -> Rule:
    """Trim text, join runs of spaces, drop invisible characters, and apply Unicode's NFKC.

    `case` folds to lower case, and `accents` takes accents off. `punctuation` drops points and
    apostrophes after a letter, and turns other punctuation into spaces.

    >>> df = pl.DataFrame({"city": [" SÃO  Paulo", "sao-paulo"]})
    >>> df.select(fe.clean_text("city", accents=True, punctuation=True))["city"].to_list()
    ['sao paulo', 'sao paulo']
    """
    folds = {"case": case, "accents": accents, "punctuation": punctuation}

    def apply(x: pl.Expr, _: Params) -> pl.Expr:
        if punctuation:
            return cleaned(x, **folds)
        # Most text is tidy, and one search tells that sooner than the replacements do.
        untidy = cleaned(pl.when(x.str.contains(_UNTIDY)).then(x), **folds)
        return untidy.fill_null(x.str.to_lowercase() if case else x)

    return Rule(apply, None, unchanged, as_text, always(pl.String), blocks=True)
