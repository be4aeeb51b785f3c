"""Bags of words: one column for each word of a learned vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from polars_fe import _polars, checks
from polars_fe.core.data import Data, with_group
from polars_fe.core.learned import Learned, Params
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Outputs, Rule, always, as_text, from_data
from polars_fe.core.transform import transform
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.graph.lowering import look_up
from polars_fe.stats.base import Batch, Learning, both
from polars_fe.stats.counts import Counts, Tables, count

_WORD = r"\w\w+"


class WordCounts(Counts):
    """Takes any keys, then lists of words: `n` is the texts that hold a word, `count` its uses."""

    def summarize(self, batch: Batch) -> Tables:
        frame = pl.DataFrame([s.alias(key) for s, key in zip(batch.values, self.keys, strict=True)])
        words = frame.lazy().with_row_index().explode("category").drop_nulls("category")
        uses = words.group_by("index", *self.keys).agg(count=pl.len().cast(pl.Int64))
        columns = _polars.collect_small(uses).drop("index").get_columns()
        return super().summarize(batch._replace(values=columns))


@dataclass(frozen=True)
class _Vocabulary:
    """The options that say what a word is, and which words get a column."""

    max_words: int | None
    min_frequency: int
    stop_words: Sequence[str]
    lowercase: bool
    pattern: str

    def __post_init__(self) -> None:
        if self.max_words is not None:
            checks.count("max_words", self.max_words)
        checks.count("min_frequency", self.min_frequency)
        checks.listed("stop_words", self.stop_words, str)
        _check_pattern(self.pattern)

    @cached_property
    def stops(self) -> pl.Series:
        given = pl.Series(self.stop_words, dtype=pl.String)
        given = given.str.to_lowercase() if self.lowercase else given
        return pl.concat([given, given.str.strip_chars()]).unique().sort()

    @cached_property
    def word(self) -> str:
        """The pattern, after the stop words that it would cut up, as "won't" into "won"."""
        pieces = self.stops.str.extract_all(self.pattern).to_list()
        whole = [s for s, own in zip(self.stops, pieces, strict=True) if own not in ([], [s])]
        return "|".join([*map(_as_pattern, sorted(whole, key=len, reverse=True)), self.pattern])

    def split(self, x: pl.Expr) -> pl.Expr:
        return (x.str.to_lowercase() if self.lowercase else x).str.extract_all(self.word)

    def tally(self, x: ColumnNode, **keys: ColumnNode) -> Learning[pl.DataFrame]:
        words = x.converted(f"words {self.lowercase} {self.word}", self.split, pl.List(pl.String))
        return count(WordCounts((*keys, "category"), ("count",)), *keys.values(), words)

    def choose(self, tally: pl.DataFrame) -> pl.DataFrame:
        """The rows of a sorted tally that get a column."""
        is_stop_word = tally["category"].is_in(self.stops.implode())
        kept = tally.filter(~is_stop_word & (tally["n"] >= self.min_frequency))
        if kept.is_empty():
            raise FeatureError(
                "it has no words to learn from; drop it, or loosen `min_frequency`, "
                f"`stop_words` or `pattern`, which is {self.pattern!r}"
            )
        if self.max_words is not None:
            kept = kept.sort("count", descending=True, maintain_order=True).head(self.max_words)
        checks.output_width(len(kept), "set a lower `max_words`")
        return kept.sort("category").rename({"n": "texts"})

    def counts(self, x: pl.Expr, p: Params) -> dict[str, pl.Expr]:
        words = p.table["category"].unique(maintain_order=True)
        # Every column searches every text, so shrink the texts to the numbers of known words.
        place = look_up(pl.element(), pl.String(), words)
        known = p.compute_once(self.split(x).list.eval(place).list.drop_nulls())
        return {
            f"{p.name}_{word}": known.list.count_matches(pl.lit(i, pl.UInt32)).cast(pl.UInt32)
            for i, word in enumerate(words)
        }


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


@transform
def count_words(
    columns: Columns,
    *,
    max_words: int | None = 1000,
    min_frequency: int = 1,
    stop_words: Sequence[str] = (),
    lowercase: bool = True,
    pattern: str = _WORD,
    keep: bool = False,
) -> Rule:
    """Count each word in each text, into columns named `{column}_{word}`. It needs a fit.

    A word is a match of `pattern`. The vocabulary is the `max_words` most used words that aren't
    `stop_words` and occur in at least `min_frequency` texts; groups of `.over` share it. Other
    words are ignored, and a missing text gives nulls. A stop word that `pattern` would cut up,
    like "won't" or "New York", is skipped as a whole. `keep=True` keeps the input.

    >>> df = pl.DataFrame({"note": ["Late, very late", "on time"]})
    >>> fe.count_words("note").fit(df).transform(df).row(0, named=True)
    {'note_late': 2, 'note_on': 0, 'note_time': 0, 'note_very': 1}
    """
    vocabulary = _Vocabulary(max_words, min_frequency, stop_words, lowercase, pattern)

    def learn(data: Data) -> Learning[Learned]:
        return Learned(with_group(vocabulary.choose((yield from vocabulary.tally(data.x)))))

    return Rule(
        vocabulary.counts,
        learn,
        takes=as_text,
        gives=always(pl.UInt32),
        names=from_data,
        replaces=not keep,
    )


@transform
def tf_idf(
    columns: Columns,
    *,
    max_words: int | None = 1000,
    min_frequency: int = 1,
    stop_words: Sequence[str] = (),
    lowercase: bool = True,
    pattern: str = _WORD,
    keep: bool = False,
) -> Rule:
    """Like `count_words`, with rare words weighted up and each row scaled to length 1.

    The weight is `1 + ln((1 + texts) / (1 + texts with the word))`, by group under `.over`.
    A text with no known word gives zeros.

    A thousand words take 8 kB a row, too much for Polars' usual batches. To write a long file, call
    `sink_parquet(path, row_group_size=10_000)` inside `with pl.Config(streaming_chunk_size=5000)`.

    >>> df = pl.DataFrame({"note": ["late again", "late"]})
    >>> fe.tf_idf("note").fit(df).transform(df).select(pl.all().round(2)).to_dict(as_series=False)
    {'note_again': [0.81, 0.0], 'note_late': [0.58, 1.0]}
    """
    vocabulary = _Vocabulary(max_words, min_frequency, stop_words, lowercase, pattern)

    def learn(data: Data) -> Learning[Learned]:
        groups = yield from data.learn_groups()
        by = {"group": groups.number} if groups else {}
        present = data.x.derive(data.x.ref.is_not_null(), pl.Boolean())
        tally, rows = yield from both(vocabulary.tally(data.x, **by), data.counts(present=present))
        overall = tally.group_by("category").agg(pl.col("n", "count").sum()).sort("category")
        chosen = vocabulary.choose(overall)
        words = chosen["category"]
        checks.table_cells(data.size * len(words), "the groups and words")
        holding, texts = np.zeros((data.size, len(words))), np.zeros((data.size, 1))
        holding[-1] = chosen["texts"]
        if groups:
            tally = tally.filter(tally["category"].is_in(words.implode()))
            holding[tally["group"], words.search_sorted(tally["category"])] = tally["n"]
        rows = rows.filter("present")
        texts[rows["group"], 0] = rows["n"]
        idf = 1 + np.log((1 + texts) / (1 + holding))
        group, word = np.indices(idf.shape, np.uint32).reshape(2, -1)
        idf = np.where(texts > 0, idf, idf[-1]).ravel()
        return Learned(pl.DataFrame({"group": group, "category": words.gather(word), "idf": idf}))

    def apply(x: pl.Expr, p: Params) -> Outputs:
        counts = vocabulary.counts(x, p)
        idf = p.table["idf"].to_numpy().reshape(-1, len(counts)).T
        weights = [
            p.compute_once(n * p.of(own)) for n, own in zip(counts.values(), idf, strict=True)
        ]
        # A weight is 0 or at least 1, so the floor changes only rows of zeros.
        length = p.compute_once(pl.sum_horizontal(w * w for w in weights).sqrt().clip(1.0))
        return {name: weight / length for name, weight in zip(counts, weights, strict=True)}

    return Rule(
        apply, learn, takes=as_text, gives=always(pl.Float64), names=from_data, replaces=not keep
    )
