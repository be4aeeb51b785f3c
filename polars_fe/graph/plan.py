"""The work that computes some nodes, and nothing else."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain

import polars as pl

from polars_fe import checks, limits
from polars_fe.errors import blaming
from polars_fe.graph.lowering import lowered
from polars_fe.graph.node import ROW_NUMBER, Block, ColumnNode, Form, Formula
from polars_fe.graph.recall import Recall, recall_of
from polars_fe.graph.stages import Layers, Query, Stack, Stage

_WAYS_TO_FEWER = (
    "only `to_sparse`, and `keep_best` by `anova_f`, `variance` or `chi2` on counts, take more. "
    "Use those, or ask for fewer with `max_words` or `group_rare`"
)
# Nodes that have one template, each with its block.
_Stackable = list[tuple[ColumnNode, Block]]


class Plan:
    """Finds what the wanted nodes need, as `layers` of one query or as `stages`.

    `given` nodes are taken from the frame, under their keys, and `overrides` replace formulas.
    With `stacking`, a block is computed all at once, and its columns' own formulas aren't made,
    unless the frame has more `rows` than that pays for.
    """

    def __init__(
        self,
        wanted: Iterable[ColumnNode],
        form: Form = Form(),  # noqa: B008
        *,
        given: Collection[ColumnNode] = (),
        overrides: Mapping[ColumnNode, Formula] | None = None,
        stacking: bool = False,
        rows: int = 0,
    ) -> None:
        self.wanted = list(wanted)
        self.inputs: list[ColumnNode] = []
        # Each after all that it reads.
        self.formulas: dict[ColumnNode, Formula] = {}
        self._stacks: defaultdict[tuple[int, int], _Stackable] = defaultdict(list)
        self._depths: dict[ColumnNode, int] = {}
        depths, overrides = self._depths, overrides or {}
        waiting = self.wanted[::-1]
        while waiting:
            node = waiting.pop()
            if node in depths:
                continue
            definition = overrides.get(node) or node.definition
            if definition is None or node in given or isinstance(definition, Recall):
                depths[node] = 0
                self.inputs.append(node)
            elif stacking and (block := definition.block) and rows <= block.template.most_rows:
                read, groups = block.inputs[node.position], block.groups
                if read not in depths or (groups and groups not in depths):
                    waiting += (node, read, groups) if groups else (node, read)
                    continue
                depths[node] = 1 + (max(depths[read], depths[groups]) if groups else depths[read])
                self._stacks[depths[node], id(block.template)].append((node, block))
            else:
                formula = definition.formula(node.position, form)
                if unknown := [read for read in formula.reads if read not in depths]:
                    waiting += [node, *unknown]
                    continue
                depths[node] = 1 + max(map(depths.__getitem__, formula.reads), default=0)
                self.formulas[node] = formula

    def __contains__(self, node: ColumnNode) -> bool:
        return node in self._depths

    @property
    def recalled(self) -> list[ColumnNode]:
        """The inputs that read earlier rows, and so need a `HistoryPlan` first."""
        return [node for node in self.inputs if isinstance(node.definition, Recall)]

    @property
    def numbers_rows(self) -> bool:
        return ROW_NUMBER in self._depths

    @cached_property
    def layers(self) -> Layers:
        """The `with_columns` of one query, which leaves each node under its key."""
        assert not self._stacks
        self._check_width()
        return self._layers(self._levels.values(), self.inputs)

    @cached_property
    def stages(self) -> list[Stage]:
        """From the last to the first, so that a query keeps only what later stages read."""
        self._check_width()
        stacks: defaultdict[int, list[_Stackable]] = defaultdict(list)
        for (depth, _), nodes in self._stacks.items():
            stacks[depth].append(nodes)
        stages: list[Stage] = []
        needed = {node.key for node in self.wanted} if self.formulas else set()
        levels: list[list[ColumnNode]] = []
        for depth in range(max(self._depths.values(), default=0), -1, -1):
            if levels and (depth in stacks or not depth):
                stages.append(self._query(levels[::-1], needed))
                needed.update(stages[-1].inputs)
                levels = []
            for nodes in stacks.get(depth, ()):
                stages.append(stack := _stack(nodes))
                needed.update([*stack.inputs, stack.groups or ""] if self.formulas else ())
            levels += [self._levels[depth]] if depth in self._levels else []
        return stages[::-1]

    def _check_width(self) -> None:
        """A bag may have more outputs than can be made as columns."""
        if len(self._depths) <= limits.OUTPUT_COLUMNS:
            return
        bags = (nodes for nodes in self._stacks.values() if nodes[0][1].bag)
        made = chain(self.formulas, (x for nodes in bags for x, _ in nodes))
        blocks = ((x.origin, x.definition.block) for x in made if x.definition and x.origin)
        widths = Counter(origin for origin, block in blocks if block and block.bag)
        for origin, width in widths.items():
            with blaming(origin.place):
                checks.output_width(width, _WAYS_TO_FEWER)

    @cached_property
    def _levels(self) -> dict[int, list[ColumnNode]]:
        levels: defaultdict[int, list[ColumnNode]] = defaultdict(list)
        for node in self.formulas:
            levels[self._depths[node]].append(node)
        return dict(sorted(levels.items()))

    def _query(self, levels: list[list[ColumnNode]], needed: set[str]) -> Query:
        made = dict.fromkeys(node for level in levels for node in level)
        reads = (read for node in made for read in self.formulas[node].reads)
        inputs = [node for node in dict.fromkeys(reads) if node not in made]
        outputs = [node.key for node in made if node.key in needed]
        return Query([node.key for node in inputs], outputs, self._layers(levels, inputs))

    def _layers(self, levels: Iterable[list[ColumnNode]], inputs: Sequence[ColumnNode]) -> Layers:
        return [layer for level in levels for layer in self._of_level(level, inputs)]

    def _of_level(self, nodes: list[ColumnNode], inputs: Sequence[ColumnNode]) -> Layers:
        together: list[pl.Expr] = []
        apart: list[list[pl.Expr]] = []
        borrowers: list[tuple[dict[str, ColumnNode], list[pl.Expr]]] = []
        for node in nodes:
            expr, reads, by_name = self.formulas[node]
            expr = (expr if isinstance(expr, pl.Expr) else lowered(expr)).alias(node.key)
            if not by_name or all(read.key == read.name for read in reads):
                together.append(expr)
                continue
            if not borrowers or any(borrowers[-1][0].get(r.name, r) is not r for r in reads):
                borrowers.append(({}, []))
            borrowers[-1][0].update({read.name: read for read in reads})
            borrowers[-1][1].append(expr)
        # Users' expressions find their inputs by name, so lend them those names for one layer.
        held = {node.key: node for node in inputs} if borrowers else {}
        for names, user_exprs in borrowers:
            lent = [node for name, node in names.items() if node.key != name]
            owners = [held[node.name] for node in lent if node.name in held]
            apart.append(
                [node.ref.alias(node.name) for node in lent]
                + [owner.ref.alias(f"{owner.key}#kept") for owner in owners]
            )
            apart.append(user_exprs + [pl.col(f"{o.key}#kept").alias(o.key) for o in owners])
        return [together, *apart] if together else apart


def _stack(members: _Stackable) -> Stack:
    inputs = [block.inputs[node.position].key for node, block in members]
    outputs, positions = [node.key for node, _ in members], [node.position for node, _ in members]
    _, (_, groups, template, _) = members[0]
    return Stack(inputs, outputs, template, positions, groups.key if groups else None)


def layered(query: pl.LazyFrame, layers: Layers) -> pl.LazyFrame:
    for layer in layers:
        query = query.with_columns(layer)
    return query


def with_row_numbers(query: pl.LazyFrame, first: int = 0) -> pl.LazyFrame:
    numbers = ROW_NUMBER.ref.cast(pl.UInt64) + first
    return query.with_row_index(ROW_NUMBER.key).with_columns(numbers)


def sources_of(nodes: Iterable[ColumnNode], *, training: bool = False) -> list[ColumnNode]:
    """The columns of the data that the nodes are computed from."""
    plan = Plan(nodes, Form(training), stacking=True)
    own = [node for node in plan.inputs if node is not ROW_NUMBER and node.definition is None]
    earlier = [read for node in plan.recalled for read in recall_of(node).reads]
    return list(dict.fromkeys([*own, *sources_of(earlier)])) if earlier else own
