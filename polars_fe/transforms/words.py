"""What a word is: cutting texts into words, runs of words, or runs of characters."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from polars_fe import checks
from polars_fe.errors import FeatureError

WORD = r"\w\w+"
_LONGEST_NGRAM = 32
# What Python's `str.split` leaves, which takes four control codes for spaces too.
_NOT_SPACE = r"[^\s\x1c-\x1f]+"


@dataclass(frozen=True)
class Splitter:
    """From an expression of texts to one of their lists of words, in which nulls mean nothing."""

    analyzer: str
    ngrams: tuple[int, int]
    stop_words: frozenset[str]
    lowercase: bool
    normalize: str | None
    pattern: str

    @classmethod
    def checked(
        cls,
        analyzer: str,
        ngrams: Sequence[int],
        stop_words: Collection[str],
        lowercase: bool,
        normalize: str | None,
        pattern: str,
    ) -> Splitter:
        checks.one_of("analyzer", analyzer, ("word", "char"))
        checks.one_of("normalize", normalize, ("NFC", "NFKC", None))
        is_pair = isinstance(ngrams, list | tuple) and len(ngrams) == 2
        holds = is_pair and all(map(checks.is_count, ngrams))
        holds = holds and 1 <= ngrams[0] <= ngrams[1] <= _LONGEST_NGRAM
        must = f"be the least and the greatest length, from 1 to {_LONGEST_NGRAM}, like (1, 2)"
        checks.require(holds, "ngrams", must, ngrams)
        is_words = isinstance(stop_words, list | tuple | frozenset | dict)
        is_words = is_words and all(isinstance(word, str) for word in stop_words)
        must = "be a collection of words, such as scikit-learn's `ENGLISH_STOP_WORDS`"
        checks.require(is_words, "stop_words", must, stop_words)
        _check_pattern(pattern)
        if analyzer == "char":
            must = 'be left out with analyzer="char", where it does nothing'
            checks.require(not stop_words, "stop_words", must, sorted(stop_words)[:8])
            checks.require(pattern == WORD, "pattern", must, pattern)
        lengths = ngrams[0], ngrams[1]
        return cls(analyzer, lengths, frozenset(stop_words), lowercase, normalize, pattern)

    def __call__(self, x: pl.Expr) -> pl.Expr:
        text, (least, most) = self._folded(x), self.ngrams
        lengths = range(least, most + 1)
        if self.analyzer == "char":
            padded = text.str.extract_all(_NOT_SPACE).list.eval(" " + pl.element() + " ")
            return _joined(padded, [_characters(n, is_least=n == least) for n in lengths])
        words = text.str.extract_all(self._word)
        if self.stop_words:
            words = words.list.filter(~pl.element().is_in(self._stops.implode()))
        return words if most == 1 else _joined(words, list(map(_words, lengths)))

    def _folded(self, x: pl.Expr) -> pl.Expr:
        if self.normalize:
            # Normalizing takes longer than all the rest, and ASCII needs none.
            beyond_ascii = pl.when(x.str.len_bytes() != x.str.len_chars()).then(x)
            x = beyond_ascii.str.normalize(self.normalize).fill_null(x)  # type: ignore[arg-type]
        return x.str.to_lowercase() if self.lowercase else x

    @cached_property
    def _stops(self) -> pl.Series:
        given = pl.DataFrame({"word": list(self.stop_words)}, {"word": pl.String})
        folded = given.select(self._folded(pl.col("word"))).to_series()
        return pl.concat([folded, folded.str.strip_chars()]).unique().sort()

    @cached_property
    def _word(self) -> str:
        """The pattern, after the stop words that it would cut up, as "won't" into "won"."""
        pieces = self._stops.str.extract_all(self.pattern).to_list()
        whole = [s for s, own in zip(self._stops, pieces, strict=True) if own not in ([], [s])]
        return "|".join([*map(_as_pattern, sorted(whole, key=len, reverse=True)), self.pattern])


def _joined(words: pl.Expr, runs: list[pl.Expr]) -> pl.Expr:
    """Each of the `runs`, evaluated on each list of words, end to end."""
    if len(runs) == 1:
        return words.list.eval(runs[0])
    # As the only item of a list, the words are found once, however often they are read.
    each = (pl.element().list.eval(run) for run in runs)
    return words.repeat_by(1).list.eval(pl.concat_list(each)).list.first()


def _words(length: int) -> pl.Expr:
    """A run that would pass the end of the list is null."""
    following = (pl.element().shift(-ahead) for ahead in range(1, length))
    return pl.concat_str(pl.element(), *following, separator=" ") if length > 1 else pl.element()


def _characters(length: int, *, is_least: bool) -> pl.Expr:
    """A word that is shorter than the least length counts once, as a whole."""
    count = (pl.element().str.len_chars().cast(pl.Int64) - (length - 1)).clip(int(is_least))
    copies = pl.element().repeat_by(count).explode(empty_as_null=False)
    return copies.str.slice(pl.int_ranges(count).explode(empty_as_null=False), length)


def _as_pattern(phrase: str) -> str:
    """Matches the phrase, but not inside a longer word."""
    start, end = (r"\b" if letter.isalnum() else "" for letter in (phrase[0], phrase[-1]))
    return start + pl.escape_regex(phrase) + end


def _check_pattern(pattern: str) -> None:
    checks.require(isinstance(pattern, str), "pattern", "be a regular expression", pattern)
    try:
        matches_nothing = pl.Series([""]).str.contains(pattern).item()
    except pl.exceptions.PolarsError as error:
        cause = str(error).rpartition("error: ")[2].splitlines()[0]
        raise FeatureError(
            f"`pattern` must be a regular expression that Polars reads ({cause}); "
            f"it has `\\b` for the ends of words, got {pattern!r}"
        ) from None
    checks.require(not matches_nothing, "pattern", "match no empty text", pattern)
