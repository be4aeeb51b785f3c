"""Write docs/functions.md from the docstrings."""

import inspect
import re
from collections import defaultdict
from pathlib import Path

import polars_fe as fe

TITLES = {
    "transforms": "Transforms",
    "scores": "Scores",
    "selection": "Selection steps",
    "other": "Other functions",
}


def call_of(function) -> str:
    signature = inspect.signature(function)
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return f"{function.__name__}{inspect.Signature(bare)}"


def entry(name: str, call: str, owner) -> str:
    text = inspect.getdoc(owner) or ""
    text = re.sub(r"^(>>> .*?)(?=\n\n|\Z)", r"```pycon\n\1\n```", text, flags=re.S | re.M)
    return f"### {name}\n\n`{call}`\n\n{text}\n"


def kind_of(function) -> str:
    returned = str(inspect.signature(function).return_annotation)
    if returned in ("Selection", "Drop"):
        return "selection"
    if returned in ("Transform", "Rename"):
        return "transforms"
    return "scores" if ".selection." in function.__module__ else "other"


def reference() -> str:
    functions = defaultdict(list)
    for name in fe.__all__:
        if inspect.isfunction(function := getattr(fe, name)):
            functions[kind_of(function)].append(function)
    parts = [
        "# Functions\n\n`make docs` writes this page from the docstrings. "
        "The examples use `pl`, `cs` (`polars.selectors`), `np` and `fe`.\n"
    ]
    for kind, title in TITLES.items():
        members = sorted(functions[kind], key=lambda f: (f.__module__, f.__name__))
        parts += [
            f"## {title}\n",
            ", ".join(f"[{f.__name__}](#{f.__name__})" for f in members) + "\n",
        ]
        parts += [entry(f.__name__, f"fe.{call_of(f)}", f) for f in members]
    parts += ["## Pipelines\n", entry("Pipeline", "fe.Pipeline(*steps)", fe.Pipeline)]
    parts.append(entry("fit", f"pipeline.{call_of(fe.Pipeline.fit)}", fe.Pipeline.fit))
    for name, member in vars(fe.FittedPipeline).items():
        if not name.startswith("_"):
            call = name if isinstance(member, property) else call_of(member)
            parts.append(entry(name, f"fitted.{call}", member))
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("functions.md").write_text(reference(), "utf-8")
