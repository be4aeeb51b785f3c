"""Which names a step frees and takes, and that it overwrites none by accident."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from polars_fe.core.specification import Specification
from polars_fe.errors import FeatureError
from polars_fe.fitting.learner import Fitting
from polars_fe.fitting.view import View
from polars_fe.graph import ColumnNode


class NameChanges:
    def __init__(self, view: View) -> None:
        self._view = view
        # Columns that new ones take the place of.
        self.replaced: dict[str, None] = {}
        # Outputs whose names the user didn't choose.
        self.invented: set[ColumnNode] = set()

    def note(self, fitting: Fitting, *, is_aliased: bool) -> None:
        spec, outputs = fitting.spec, fitting.outputs or []
        if spec.is_block and self.invented:
            pairs = zip(spec.inputs, outputs, strict=True)
            self.invented.update(output for node, output in pairs if node in self.invented)
        elif not self.invented.isdisjoint(spec.inputs):
            self.invented.update(outputs)
        if spec.rule.learned_type and fitting.outputs is None:
            # Until its type is known, later steps must not take the input for the output.
            self.replaced.update(dict.fromkeys(x.name for x in spec.inputs if self._is_named(x)))
        # Only the data tells whether some rules write new columns or work in place.
        if spec.rule.names and fitting.written != [spec.inputs[0].name]:
            if spec.rule.replaces:
                own = spec.inputs[: len(spec.inputs) - spec.others]
                self.replaced.update(dict.fromkeys(x.name for x in own if self._is_named(x)))
            if not is_aliased:
                self.invented.update(outputs)

    def _is_named(self, node: ColumnNode) -> bool:
        """Whether the input was given by name or selector, perhaps through inner transforms."""
        while not self._view.shows(node) and isinstance(node.origin, Specification):
            same = [source for source in _made_from(node) if source.name == node.name]
            if not same:
                return False
            node = same[0]
        return self._view.shows(node)


def _made_from(node: ColumnNode) -> Sequence[ColumnNode]:
    origin = node.origin
    assert origin is not None
    is_block = isinstance(origin, Specification) and origin.is_block
    return [origin.inputs[node.position]] if is_block else origin.inputs


def check_outputs(
    columns: Mapping[str, ColumnNode], writes: Sequence[ColumnNode], changes: NameChanges
) -> None:
    makers: dict[str, ColumnNode] = {}
    for node in writes:
        if (other := makers.setdefault(node.name, node)) is not node:
            raise FeatureError(
                f"{_maker(other)} and {_maker(node)} would both write {node.name!r}; "
                "rename one of them"
            )
        if node in changes.invented and node.name in columns and node.name not in changes.replaced:
            raise FeatureError(
                f"{_maker(node)} would overwrite the column {node.name!r}; rename one of "
                "them, for instance with `.name.suffix` on this step"
            )


def _maker(node: ColumnNode) -> str:
    return "the output of " + ", ".join(repr(source.name) for source in _made_from(node)[:3])
