"""Documents of earlier formats, rewritten so that today's code gives the outputs that they gave."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from polars_fe.json_shapes import item

Document: TypeAlias = dict[str, Any]


def _uses(document: Document, *functions: str) -> Iterator[tuple[Document, Document]]:
    """Each operation of these transforms, and the options of its call."""
    for operation in document["operations"]:
        if "call" in operation:
            call = item(document["calls"], operation["call"])
            if call["function"] in functions:
                yield operation, call["options"]


def _spell_out_marks(document: Document) -> None:
    """`mark_missing` had one default list for all columns, and learned no further spellings."""
    texts = ["", "na", "n/a", "#n/a", "null", "none", "empty", "?", "-", "nan"]
    for operation, options in _uses(document, "mark_missing"):
        if options["values"] is None:
            options["values"] = [*texts, {"float": "inf"}, {"float": "-inf"}]
        options["decimal"] = "."
        operation["table"] = [
            {"name": "group", "type": "UInt32", "values": []},
            {"name": "_text", "type": "String", "values": []},
        ]


def _drop_ignored_options(document: Document) -> None:
    """`keep` did nothing for a single encoding, and stop words only shaped the vocabulary."""
    for operation, options in _uses(document, "target_encode"):
        if any(column["name"] == "encoding" for column in operation["table"]):
            options["keep"] = False
    for _, options in _uses(document, "count_words", "tf_idf"):
        options["stop_words"] = []


def _keep_accents_apart(document: Document) -> None:
    """A composed and a decomposed accent made different words."""
    for _, options in _uses(document, "count_words", "tf_idf"):
        options["normalize"] = None


def _widen_before_comparing(document: Document) -> None:
    """Thresholds and edges met a column as `Float64`, so a cast goes before each."""
    comparisons = {id(operation) for operation, _ in _uses(document, "binarize", "bin_edges")}
    if not comparisons:
        return
    cast = len(document["calls"])
    document["calls"].append({"function": "cast", "options": {"dtype": {"type": "Float64"}}})
    names = [name for name, _ in document["sources"]]
    # For each old number of a column, its new one.
    moved = list(range(len(names)))
    operations = []
    for operation in document["operations"]:
        for key in operation.keys() & {"inputs", "keys"}:
            operation[key] = [item(moved, number) for number in operation[key]]
        if isinstance(folds := operation.get("folds"), dict):
            folds["column"] = item(moved, folds["column"])
        if id(operation) in comparisons:
            step, (column,) = operation["step"], operation["inputs"]
            name = names[column]
            operations.append({"step": step, "call": cast, "inputs": [column], "outputs": [name]})
            operation["inputs"] = [len(names)]
            names.append(name)
        operations.append(operation)
        moved += range(len(names), len(names) + len(operation["outputs"]))
        names += operation["outputs"]
    document["operations"] = operations
    document["outputs"] = [item(moved, number) for number in document["outputs"]]


def _keep_rotated_folds(document: Document) -> None:
    """Counted folds took turns within each run of rows, and the learned values are by those."""
    for operation in document["operations"]:
        if isinstance(folds := operation.get("folds"), int):
            operation["folds"] = {"count": folds, "rotated": True}


# By format, the changes that turn one of its documents into one of the next format.
_CHANGES: dict[int, list[Callable[[Document], None]]] = {
    1: [
        _spell_out_marks,
        _drop_ignored_options,
        _keep_accents_apart,
        _widen_before_comparing,
        _keep_rotated_folds,
    ],
}


def migrate(document: Document, version: int) -> None:
    """Bring a document of format `version` up to the present format, in place."""
    for earlier, changes in _CHANGES.items():
        if earlier >= version:
            for change in changes:
                change(document)
