"""Refusing steps that would let a training row's features reveal its target, or the future."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from polars_fe.core.lookback import Lookback, learned_from_target
from polars_fe.core.operation import learn
from polars_fe.core.specification import Specification
from polars_fe.errors import FeatureError
from polars_fe.fitting.learner import Fitting
from polars_fe.fitting.nests import NestBinder
from polars_fe.graph import ColumnNode


def check_target(targets: Sequence[str], step: NestBinder, writes: Sequence[ColumnNode]) -> None:
    if not targets:
        return
    specs = [each.spec for each in step.work if isinstance(each, Fitting)]
    supervised = [spec for spec in specs if spec.rule.supervision]
    written = [node.name for node in writes]
    for target in targets:
        alone = not supervised and written == [target] and list(step.reads) == [target]
        if target in step.read_as_keys or (target in step.reads and not alone):
            raise FeatureError(
                f"it reads the target {target!r}, which would leak into the features. To learn "
                "from the target, use `target_encode`; to transform the target, name it alone "
                "in a step that keeps its name"
            )
        if target in written and not alone:
            raise FeatureError(f"it would overwrite the target; alias it, got {target!r}")
    for spec in supervised:
        _check_look_ahead(spec)
    for each in step.work:
        if isinstance(each, Lookback):
            _check_history(each, targets)


def _check_history(lookback: Lookback, targets: Sequence[str]) -> None:
    for earlier in _upstream(lookback.inputs):
        if earlier.rule.supervision or (_holds_target(earlier, targets) and _learns(earlier)):
            raise learned_from_target(earlier.call.name)


def _holds_target(spec: Specification, targets: Sequence[str]) -> bool:
    """Whether it works on a row's own target."""
    waiting, seen = list(spec.inputs), set(spec.inputs)
    for node in waiting:
        if node.origin and not isinstance(node.origin, Lookback):
            waiting += set(node.origin.inputs) - seen
            seen.update(node.origin.inputs)
    return any(node.is_source and node.name in targets for node in seen)


def _learns(spec: Specification) -> bool:
    return bool(spec.rule.learn and next(learn(spec, None), None))


def _check_look_ahead(spec: Specification) -> None:
    use = spec.rule.supervision
    if not (use and use.ordered and spec.target):
        return
    for earlier in _upstream([*spec.inputs, *spec.keys]):
        if earlier.rule.supervision:
            use.check_may_read(earlier.call.name, earlier.rule.supervision)
    for earlier in _upstream([spec.target]):
        if _learns(earlier):
            use.check_may_read(earlier.call.name, None)


def _upstream(nodes: Sequence[ColumnNode]) -> Iterator[Specification]:
    """The transforms that the nodes went through."""
    waiting, seen = list(nodes), set(nodes)
    while waiting:
        node = waiting.pop()
        if (origin := node.origin) is None:
            continue
        reads = origin.inputs
        if isinstance(origin, Specification):
            yield origin
            own = [origin.inputs[node.position]] if origin.is_block else origin.inputs
            reads = [*own, *origin.keys]
        waiting += set(reads) - seen
        seen.update(reads)
