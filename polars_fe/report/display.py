"""Pipelines and fitted pipelines as text and as HTML."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

import polars as pl

from polars_fe.core.operation import Operation
from polars_fe.graph import sources_of
from polars_fe.model.state import State, StepRecord

_LINE = 100
_LONGEST_VALUE = 40
# Items of one list in text, and in HTML, where the rest of a long list folds away.
_FEW, _MANY = 4, 200
# Only borders and opacity, so that it reads on light and dark themes.
_STYLE = """<style>
.polars-fe {font: 13px/1.5 system-ui, sans-serif; max-width: 64em; overflow-wrap: anywhere}
.polars-fe .fe-step {border-top: 1px solid #8885; margin-top: 5px; padding-top: 5px}
.polars-fe .fe-call, .polars-fe .fe-call code {font-weight: 600}
.polars-fe .fe-fact {display: flex; margin-left: 1.4em}
.polars-fe .fe-name {flex: 0 0 7.5em; opacity: .65}
.polars-fe .fe-items {flex: 1 1 0; min-width: 0}
.polars-fe code {font: 12px ui-monospace, monospace; background: none; white-space: pre-wrap}
.polars-fe summary {cursor: pointer; opacity: .65}
</style>"""


class _Fact(NamedTuple):
    """A column's name, and perhaps something about it."""

    name: str
    detail: str = ""


def pipeline_text(steps: Sequence[object]) -> str:
    lines = "".join(f"\n    {_printable(str(step))}," for step in steps)
    return f"Pipeline({lines}\n)" if steps else "Pipeline()"


def pipeline_html(steps: Sequence[object]) -> str:
    sections = [_section(f"{n}. {_code(str(step))}", {}) for n, step in enumerate(steps, 1)]
    title = f"<b>Pipeline</b>: {_counted(len(steps), 'step')}, not fitted"
    return _page(title, *sections)


def fitted_text(state: State) -> str:
    lines = [f"FittedPipeline: {_headline(state)}"]
    for number, (step, facts) in enumerate(zip(state.steps, _facts(state), strict=True), 1):
        lines.append(_cut(f"{number:>2}. {_printable(step.text)}", _LINE))
        for heading, items in facts.items():
            lines += _text_lines(f"    {heading:<9}", items)
    for heading, items in _ends(state).items():
        lines += _text_lines(f"{heading:<13}", items)
    return "\n".join(lines)


def fitted_html(state: State) -> str:
    sections = [
        _section(f"{number}. {_code(step.text)}", facts)
        for number, (step, facts) in enumerate(zip(state.steps, _facts(state), strict=True), 1)
    ]
    ends = _section("In all", _ends(state))
    return _page(f"<b>FittedPipeline</b>: {_headline(state)}", *sections, ends)


def _headline(state: State) -> str:
    rows = "" if state.rows is None else f" from {_counted(state.rows, 'row')}"
    learned = f", learned{rows} in {_counted(len(state.scans), 'scan')}" if state.scans else ""
    return _counted(len(state.steps), "step") + learned


def _ends(state: State) -> dict[str, list[_Fact]]:
    features = state.features
    needed = {value.name for value in sources_of(features.values())}
    return {
        "needs": [_Fact(name) for name in state.sources if name in needed],
        "gives": [_Fact(name) for name in features],
        "target": [_Fact(name) for name in state.targets],
        "weight": [_Fact(name) for name in state.passthrough if name == state.weight],
        "passthrough": [_Fact(name) for name in state.passthrough if name != state.weight],
    }


def _facts(state: State) -> list[dict[str, list[_Fact]]]:
    by_step: defaultdict[int, list[object]] = defaultdict(list)
    for operation in state.by_column:
        by_step[operation.step].append(operation)
    return [
        {
            "reads": [_Fact(name) for name in step.reads],
            "writes": [_Fact(name) for name in step.writes],
            "learned": _learned(by_step[index]),
            "dropped": _dropped(step, replaced=bool(by_step[index])),
        }
        for index, step in enumerate(state.steps)
    ]


def _dropped(step: StepRecord, *, replaced: bool) -> list[_Fact]:
    reasons: dict[str, str | None] = {}
    if step.scores is not None and "reason" in step.scores.columns:
        reasons = dict(step.scores.select("feature", "reason").iter_rows())
    # An input that a transform replaces lives on in the outputs.
    return [] if replaced else [_Fact(name, reasons.get(name) or "") for name in step.removes]


def _learned(operations: Sequence[object]) -> list[_Fact]:
    transforms = [operation for operation in operations if isinstance(operation, Operation)]
    nested = len({operation.spec.call.name for operation in transforms}) > 1
    facts: list[_Fact] = []
    for index, operation in enumerate(transforms):
        # What lies beyond the longest list is only counted.
        if len(facts) >= _MANY:
            return facts + [_Fact("")] * (len(transforms) - index)
        if detail := _summary(operation):
            names = [value.name for value in operation.inputs]
            name = names[0] if len(names) == 1 else _counted(len(names), "column")
            facts.append(_Fact(f"{operation.spec.call.name}({name})" if nested else name, detail))
    return facts


def _summary(operation: Operation) -> str:
    """What was learned from all rows together. `fitted.params` has the whole of it."""
    scalars, table = operation.learned.scalars, operation.learned.table
    parts = [f"{name} {_value(by[-1])}" for name, by in scalars.items() if name[0] != "_"]
    if table is not None and len(table):
        if "group" in table.columns:
            table = table.filter(pl.col("group") == pl.col("group").max())
        shown = [name for name in table.columns if name != "group" and name[0] != "_"]
        if "category" in shown:
            labels = _counted(len(table), "category", "categories")
            parts.append(f"{labels} {_values(table['category'])}")
        else:
            parts += [f"{name} {_values(table[name])}" for name in shown[:2]]
    if parts and operation.groups:
        return f"{', '.join(parts)} overall; also for {_counted(operation.groups.size, 'group')}"
    return ", ".join(parts)


def _values(series: pl.Series) -> str:
    more = ", …" if len(series) > _FEW else ""
    return f"[{', '.join(map(_value, series.head(_FEW)))}{more}]"


def _value(value: Any) -> str:
    if isinstance(value, pl.Series):
        return _values(value)
    if isinstance(value, float):
        return f"{value:.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
    if isinstance(value, str):
        return repr(_cut(value, _LONGEST_VALUE))
    return "null" if value is None else _cut(str(value), _LONGEST_VALUE)


def _counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def _printable(text: str) -> str:
    """Control characters in a name could break lines, or drive a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _text_lines(heading: str, facts: Sequence[_Fact]) -> list[str]:
    if any(fact.detail for fact in facts):
        lines = [f"{name}: {detail}" if detail else name for name, detail in facts[:_FEW]]
        lines += [f"… {len(facts) - _FEW:,} more"] * (len(facts) > _FEW)
    else:
        lines = [_names_within(facts, _LINE - len(heading))] if facts else []
    margins = [heading, *[" " * len(heading)] * _FEW]
    return [_cut(m + _printable(line), _LINE) for m, line in zip(margins, lines, strict=False)]


def _names_within(facts: Sequence[_Fact], width: int) -> str:
    text = _cut(facts[0].name, width - 16)
    for index, (name, _) in enumerate(facts[1:], 1):
        more = f", … {len(facts) - index:,} more"
        if len(text) + len(name) + 2 + (len(more) if index < len(facts) - 1 else 0) > width:
            return text + more
        text += f", {name}"
    return text


def _code(text: str) -> str:
    return f"<code>{escape(_printable(text))}</code>"


def _cell(facts: Sequence[_Fact]) -> str:
    items = [
        _code(name) + (f": {escape(_printable(detail))}" if detail else "")
        for name, detail in facts[:_MANY]
    ]
    items += [f"… {len(facts) - _MANY:,} more"] * (len(facts) > _MANY)
    detailed = any(fact.detail for fact in facts)
    joined, visible = ("<br>".join, _FEW) if detailed else (", ".join, 4 * _FEW)
    if len(items) <= visible + 1:
        return joined(items)
    rest = f"<summary>{len(facts) - visible:,} more</summary>{joined(items[visible:])}"
    return f"{joined(items[:visible])}<details>{rest}</details>"


def _section(title: str, facts: Mapping[str, Sequence[_Fact]]) -> str:
    lines = "".join(
        f'<div class="fe-fact"><div class="fe-name">{heading}</div>'
        f'<div class="fe-items">{_cell(items)}</div></div>'
        for heading, items in facts.items()
        if items
    )
    return f'<div class="fe-step"><div class="fe-call">{title}</div>{lines}</div>'


def _page(*parts: str) -> str:
    # The last two classes keep a notebook from typesetting text between dollar signs.
    return f'<div class="polars-fe tex2jax_ignore mathjax_ignore">{_STYLE}{"".join(parts)}</div>'
