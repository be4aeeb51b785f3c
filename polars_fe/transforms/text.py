"""Bags of words: one column for each word of a learned vocabulary."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from polars_fe import checks
from polars_fe.core.data import Data, with_group
from polars_fe.core.learned import Learned, Params
from polars_fe.core.resolve import Columns
from polars_fe.core.rule import Outputs, Rule, always, as_text, from_data
from polars_fe.core.transform import transform
from polars_fe.errors import FeatureError
from polars_fe.graph import ColumnNode
from polars_fe.graph.bag import Bag
from polars_fe.graph.family import Family
from polars_fe.graph.lowering import gather, look_up
from polars_fe.stats.base import Learning, ask, both, known
from polars_fe.stats.counts import Counts, count
from polars_fe.stats.items import ItemCounts
from polars_fe.transforms.words import WORD, Splitter


@dataclass(frozen=True)
class _Vocabulary:
    """The options that say which words get a column."""

    split: Splitter
    max_words: int | None
    min_frequency: float

    def __post_init__(self) -> None:
        if self.max_words is not None:
            checks.count("max_words", self.max_words)
        least = self.min_frequency
        holds = checks.is_number(least) and (0 <= least <= 1 if self.is_share else least >= 1)
        must = "be a count of at least 1, or a float from 0 to 1 for a share"
        checks.require(holds, "min_frequency", must, least)

    @property
    def is_share(self) -> bool:
        return not checks.is_count(self.min_frequency)

    def tally(self, x: ColumnNode, **keys: ColumnNode) -> Learning[pl.DataFrame]:
        """In no order: most runs of words are too rare to be worth sorting."""
        counts = ItemCounts((*keys, "category"), split=self.split)
        return counts.compacted((yield from ask(counts, *keys.values(), x))).parts[0]

    def choose(self, tally: pl.DataFrame, texts: float) -> pl.DataFrame:
        """The rows of a tally that get a column, sorted."""
        kept = tally
        # A count of 1 asks for nothing, even of texts that weigh less.
        if self.is_share or self.min_frequency > 1:
            found = tally["n"].to_numpy() / (texts if self.is_share else 1)
            kept = tally.filter(found >= self.min_frequency)
        if kept.is_empty():
            raise FeatureError(
                "it has no words to learn from; drop it, or loosen `min_frequency`, `ngrams`, "
                f"`stop_words` or `pattern`, which is {self.split.pattern!r}"
            )
        if self.max_words is not None:
            kept = kept.top_k(self.max_words, by=["count", "category"], reverse=[False, True])
        return kept.sort("category").rename({"n": "texts"})

    def columns(self, x: pl.Expr, p: Params) -> tuple[list[str], pl.Expr]:
        """The names of the outputs, and each text as the positions of its known words."""
        words = p.table["category"].unique(maintain_order=True)
        places = self.split(x).list.eval(look_up(pl.element(), pl.String(), words))
        return [f"{p.name}_{word}" for word in words.to_list()], places.list.drop_nulls()


def _is_present(x: ColumnNode) -> ColumnNode:
    return x.derive(x.ref.is_not_null(), pl.Boolean())


def _uses(places: pl.Expr, at: int) -> pl.Expr:
    return places.list.count_matches(pl.lit(at, pl.UInt32)).cast(pl.UInt32)


@transform
def count_words(
    columns: Columns,
    *,
    max_words: int | None = 1000,
    min_frequency: float = 1,
    ngrams: tuple[int, int] = (1, 1),
    analyzer: Literal["word", "char"] = "word",
    stop_words: Collection[str] = (),
    lowercase: bool = True,
    normalize: Literal["NFC", "NFKC"] | None = "NFC",
    pattern: str = WORD,
    keep: bool = False,
) -> Rule:
    """Count each word in each text, into columns named `{column}_{word}`. It needs a fit.

    A word is a match of `pattern` that isn't among the `stop_words`. A stop word that `pattern`
    would cut up, like "won't" or "New York", is skipped as a whole. `ngrams=(1, 2)` counts pairs
    of words too. With `analyzer="char"`, it counts runs of that many characters within each word,
    padded with spaces. `normalize` is the Unicode form in which texts are compared.

    The vocabulary is the `max_words` most used words that occur in at least `min_frequency` texts,
    or in that share of them if it is a float; groups of `.over` share it. With `max_words=None` it
    may be of any size, for `fitted.to_sparse`. Other words are ignored, and a missing text gives
    nulls. `keep=True` keeps the input.

    >>> df = pl.DataFrame({"note": ["Late, very late", "on time"]})
    >>> fe.count_words("note").fit(df).transform(df).row(0, named=True)
    {'note_late': 2, 'note_on': 0, 'note_time': 0, 'note_very': 1}
    """
    split = Splitter.checked(analyzer, ngrams, stop_words, lowercase, normalize, pattern)
    vocabulary = _Vocabulary(split, max_words, min_frequency)

    def count_texts(x: ColumnNode) -> Learning[float]:
        rows = yield from count(Counts(("present",)), _is_present(x))
        return float(rows.filter("present")["n"].sum())

    def learn(data: Data) -> Learning[Learned]:
        texts = count_texts(data.x) if vocabulary.is_share else known(0.0)
        found = yield from both(vocabulary.tally(data.x), texts)
        return Learned(with_group(vocabulary.choose(*found)))

    def apply(x: pl.Expr, p: Params) -> Outputs:
        names, places = vocabulary.columns(x, p)
        return Family(names, places, _uses, bag=Bag(len(names), pl.UInt32()))

    return Rule(
        apply, learn, takes=as_text, gives=always(pl.UInt32), names=from_data, replaces=not keep
    )


@transform
def tf_idf(
    columns: Columns,
    *,
    max_words: int | None = 1000,
    min_frequency: float = 1,
    ngrams: tuple[int, int] = (1, 1),
    analyzer: Literal["word", "char"] = "word",
    stop_words: Collection[str] = (),
    lowercase: bool = True,
    normalize: Literal["NFC", "NFKC"] | None = "NFC",
    pattern: str = WORD,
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
    split = Splitter.checked(analyzer, ngrams, stop_words, lowercase, normalize, pattern)
    vocabulary = _Vocabulary(split, max_words, min_frequency)

    def learn(data: Data) -> Learning[Learned]:
        groups = yield from data.learn_groups()
        by = {"group": groups.number} if groups else {}
        counted = both(vocabulary.tally(data.x, **by), data.counts(present=_is_present(data.x)))
        tally, rows = yield from counted
        rows, texts = rows.filter("present"), np.zeros((data.size, 1))
        texts[rows["group"], 0] = rows["n"]
        overall = tally
        if groups:
            overall = tally.group_by("category").agg(pl.col("n", "count").sum())
        chosen = vocabulary.choose(overall, texts[-1, 0])
        words = chosen["category"]
        checks.table_cells(data.size * len(words), "the groups and words")
        holding = np.zeros((data.size, len(words)))
        holding[-1] = chosen["texts"]
        if groups:
            tally = tally.filter(tally["category"].is_in(words.implode()))
            holding[tally["group"], words.search_sorted(tally["category"])] = tally["n"]
        idf = 1 + np.log((1 + texts) / (1 + holding))
        group, word = np.indices(idf.shape, np.uint32).reshape(2, -1)
        idf = np.where(texts > 0, idf, idf[-1]).ravel()
        return Learned(pl.DataFrame({"group": group, "category": words.gather(word), "idf": idf}))

    def apply(x: pl.Expr, p: Params) -> Outputs:
        names, places = vocabulary.columns(x, p)
        idf = p.table["idf"].to_numpy().reshape(-1, len(names))
        places = p.compute_once(places)
        table_rows = p.compute_once(places + p.first_row) if p.groups else places
        distinct = table_rows.list.unique(maintain_order=True)
        weights = distinct.list.eval(gather(p.table["idf"], pl.element()))
        weights = weights * table_rows.list.eval(pl.element().unique_counts())
        # A weight is at least 1, so the floor changes only rows of zeros.
        length = p.compute_once(weights.list.eval(pl.element().pow(2)).list.sum().sqrt().clip(1.0))

        def member(_: pl.Expr, at: int) -> pl.Expr:
            return _uses(places, at) * p.of(idf[:, at]) / length

        return Family(names, table_rows, member, bag=Bag(len(names), pl.Float64(), idf))

    return Rule(
        apply, learn, takes=as_text, gives=always(pl.Float64), names=from_data, replaces=not keep
    )
