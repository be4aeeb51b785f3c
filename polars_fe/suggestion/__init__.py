"""A pipeline for a raw table, to use as it is or to paste and edit."""

from __future__ import annotations

from typing import Literal

from polars_fe import checks
from polars_fe.errors import FeatureError, blaming
from polars_fe.explore.odd_rows import odd_row
from polars_fe.explore.survey import MAX_ROWS, survey
from polars_fe.frames import Frame
from polars_fe.pipeline import Pipeline
from polars_fe.stats.target import Task
from polars_fe.suggestion import features, repairs
from polars_fe.suggestion.draft import Draft, Suggestion, call
from polars_fe.transforms.safe_names import safe_names


def suggest(
    frame: Frame,
    *,
    target: str | None = None,
    model: Literal["linear", "trees"] = "linear",
    task: Task = None,
    max_rows: int | None = MAX_ROWS,
    seed: int = 0,
) -> Pipeline:
    """An unfitted pipeline whose outputs a `"linear"` or a `"trees"` model can take as they are.

    It reads numbers and dates held as text, unifies spellings, drops identifiers, constants and
    copies, and encodes categories by how many there are. For a linear model it also fills and
    marks gaps, tames long tails, adds splines where the target bends, and scales. A suspected leak
    stays, with a comment. Printed, the pipeline is code to paste and edit.

    It sees what `profile` sees, and it looks at the target, so give it only training rows. It
    raises if the table starts with a row of units or ends in a row of totals.

    >>> df = pl.DataFrame({"price": ["$5", "$7", "?"], "shop": ["A"] * 3})
    >>> fe.suggest(df, model="trees")
    fe.Pipeline(
        # The same in every row.
        fe.drop("shop"),
        # Numbers held as text. Stray words become missing.
        fe.to_number("price", strip="$", errors="null_words"),
        # Names that any model takes.
        fe.safe_names(),
    )
    """
    with blaming("suggest"):
        checks.one_of("model", model, ("linear", "trees"))
        columns, blank_rows, outcome = survey(frame, target, task, max_rows, seed)
        if fault := odd_row(columns):
            raise FeatureError(fault)
        names, inputs = [x.name for x in columns], [x for x in columns if x.name != target]
        draft = Draft(inputs, names, outcome, is_linear=model == "linear")
        if blank_rows:
            draft.say(f"No value at all is in {blank_rows:,} of the rows; filter those out.")
        repairs.drop_useless(draft)
        repairs.read_types(draft)
        repairs.unify_spellings(draft)
        repairs.take_pieces(draft)
        repairs.drop_identifiers(draft)
        features.split_dates(draft)
        features.encode_lists(draft)
        features.count_words(draft)
        features.encode_by_target(draft)
        features.encode_categories(draft)
        features.prepare_numbers(draft)
        draft.say("Names that any model takes.", call(safe_names))
    options = {"target": target, "task": task}
    return Suggestion(draft.lines, {k: v for k, v in options.items() if v is not None})
