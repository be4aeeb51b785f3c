"""One `SELECT` that computes the features, as a chain of common table expressions.

A term that is shared, or nested too deep, becomes a column of one of them. The user's names appear
only in the first and the last, and sqlglot writes every name and text.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from polars_fe import checks
from polars_fe.errors import QUERY_CHECK_MARK, FeatureError, LimitError, import_extra
from polars_fe.export.dialects import DIALECTS
from polars_fe.export.patterns import Pattern
from polars_fe.export.program import Program
from polars_fe.export.rewrites import fits_int64
from polars_fe.export.terms import Term, in_order, raw
from polars_fe.export.types import is_plain_list
from polars_fe.model.state import State

# A longer table is joined, since an engine tries the branches of a `CASE` one by one.
_MOST_BRANCHES = 32
_LONGEST_SEARCHED_MAP = 4096
# SQLite parses 100 levels of brackets, and joins 64 tables.
_DEEPEST, _MOST_JOINS = 8, 30
# How many parts a column may have if the engine writes out all that it is made from.
_MOST_REPEATS = 200
_PREFIX = "_fe_"


class _Code(NamedTuple):
    text: str
    # The columns that it mentions, as often as it does, and the first query that can read them.
    reads: tuple[str, ...] = ()
    level: int = 1
    depth: int = 0


class _Join(NamedTuple):
    name: str
    key: _Code
    # By the name of each column of the table, its value for each key.
    columns: dict[str, dict[Any, str]]


def to_sql(state: State, table: str, dialect: str, keep: str | Sequence[str]) -> str:
    checks.one_of("dialect", dialect, tuple(DIALECTS))
    kept = [keep] if isinstance(keep, str) else keep
    is_listed = isinstance(kept, list | tuple) and all(isinstance(name, str) for name in kept)
    checks.require(is_listed, "keep", "be names of columns", keep)
    writer = _Writer(dialect)
    source = writer.table(table)
    program = Program(state, writer.knows, rough=writer.dialect.is_rough)
    program.refuse_gaps(writer.dialect.title)
    outputs = {
        name: raw(node) if node.is_source else program.rewritten(program.features[name])
        for name, node in state.features.items()
    }
    writer.check_names([*kept, *outputs])
    writer.check_names([node.name for node in program.sources])
    writer.write(list(outputs.values()))
    selected = [(writer.first(writer.source(name)), name) for name in kept]
    for name, each in outputs.items():
        selected.append((writer.output(each, name, state.features[name].dtype), name))
    if not selected:
        raise FeatureError("the pipeline gives no columns; name one in `keep`")
    return writer.query(source, selected)


def _time_kind(dtype: pl.DataType) -> str:
    return "zoned" if getattr(dtype, "time_zone", None) else type(dtype).__name__.lower()


def _input_kind(each: Term) -> str:
    dtype = each.detail.dtype
    return _time_kind(dtype) if dtype.is_temporal() else each.kind.__name__


class _Writer:
    def __init__(self, name: str) -> None:
        self._sqlglot = import_extra("sqlglot", "sql")
        self._name, self.dialect = name, DIALECTS[name]
        self._generator = self._sqlglot.Dialect.get_or_raise(name).generator()
        self._code: dict[Term, _Code] = {}
        # By level, the columns that each query adds, and the tables that it joins.
        self._columns: defaultdict[int, dict[str, _Code]] = defaultdict(dict)
        self._joins: defaultdict[int, dict[str, _Join]] = defaultdict(dict)
        self._count = 0

    def knows(self, each: Term) -> bool:
        if each.op == "input":
            return _input_kind(each) in self.dialect.readers or is_plain_list(each.detail.dtype)
        if each.op == "search" and each.detail.is_one_class:
            return True
        is_ours = each.op in ("constant", "map", "gather", "bucketize")
        return (is_ours or each.op in self.dialect.operations) and fits_int64(each)

    # Names and values

    def table(self, name: str) -> str:
        must = 'name a table as SQL does, like `sales.orders` or `"my table"`'
        checks.require(isinstance(name, str), "table", must, name)
        exp = self._sqlglot.exp
        try:
            parsed = self._sqlglot.parse_one(name, dialect=self._name, into=exp.Table)
            is_name = all(isinstance(part, exp.Identifier) for _, part in _present(parsed.args))
        except self._sqlglot.errors.SqlglotError:
            is_name = False
        checks.require(is_name, "table", must, name)
        return str(parsed.sql(self._name, comments=False))

    def check_names(self, names: Sequence[str]) -> None:
        title, longest = self.dialect.title, self.dialect.longest_name
        advice = "rename it, or end the pipeline with `safe_names()`"
        seen: dict[str, str] = {}
        for name in names:
            if longest and len(name.encode()) > longest:
                raise FeatureError(f"{title} cuts names at {longest} bytes; {advice}, got {name!r}")
            # Spark puts the value of a setting in place of `${...}`, even inside quotes.
            if not name or "\0" in name or (self._name == "spark" and "${" in name):
                raise FeatureError(f"{title} can't hold a column's name; {advice}, got {name!r}")
            folded = name.lower() if self.dialect.ignores_case else name
            if folded in seen:
                way = "leave it out of `keep`" if seen[folded] == name else advice
                raise FeatureError(
                    f"to {title}, the columns {seen[folded]!r} and {name!r} have one name; {way}"
                )
            seen[folded] = name

    def _quoted(self, name: str) -> str:
        return str(self._generator.sql(self._sqlglot.exp.to_identifier(name, quoted=True)))

    def source(self, name: str) -> str:
        """Qualified, or SQLite would take the name of an absent column for text."""
        return f"{_PREFIX}source.{self._quoted(name)}"

    def _literal(self, value: Any, kind: type) -> str:
        words = self.dialect.words
        if value is None:
            name = words.get(kind.__name__, "BIGINT" if kind is int else "BOOLEAN")
            return f"CAST(NULL AS {name})"
        if kind is str:
            if "\0" in value:
                raise FeatureError(f"SQL can't hold text with a zero byte, got {value!r}")
            text = str(self._generator.sql(self._sqlglot.exp.Literal.string(value)))
            return text.replace("${", r"$\u007B") if self._name == "spark" else text
        if kind is not float:
            text = str(value).upper()
        elif math.isfinite(value):
            text = self.dialect.finite(value)
        else:
            text = words["nan"] if math.isnan(value) else "-" * (value < 0) + words["inf"]
        return f"({text})" if text.startswith("-") else text

    def _filled(self, template: str, **parts: str) -> str:
        return template.format(**self.dialect.words, **parts)

    # Terms

    def write(self, roots: Sequence[Term]) -> None:
        terms = list(in_order(roots))
        uses = Counter([*roots, *(arg for each in terms for arg in each.args)])
        for each in terms:
            self._code[each] = code = self._translated(each)
            if uses[each] > 1 or code.depth >= _DEEPEST:
                self._column(each)

    def _translated(self, each: Term) -> _Code:
        if each.is_constant:
            return _Code(self._literal(each.detail, each.kind))
        if each.op == "input":
            return self.first(self._input(each))
        if each.op == "bucketize":
            edges = [self._literal(edge, each.args[0].kind) for edge in each.detail.values]
            x = self._column(each.args[0])
            search = _search(x.text, edges, 0)
            text = f"CASE WHEN {x.text} IS NOT NULL THEN {search} END"
            return _Code(text, x.reads * min(len(edges) + 1, _MOST_REPEATS), x.level, _DEEPEST)
        if each.op in ("map", "gather"):
            return self._looked_up(each)
        template = self._template(each)
        parts = {"message": self._message(each.detail)} if each.op == "check" else {}
        if isinstance(found := each.detail, Pattern):
            end, group = self.dialect.marks
            parts["pattern"] = self._literal(found.spelled(end), str)
            parts["replacement"] = self._literal(found.template(group), str)
        return self._applied(template, each.args, **parts)

    def _template(self, each: Term) -> str:
        operations, args = self.dialect.operations, each.args
        if each.op == "divide" and args[1].is_constant and args[1].detail:
            return operations["divide_by_constant"]
        if each.op == "search" and each.op not in operations:
            return operations["search_class"]
        if each.op == "multiply" and each.kind is float and args[0] is args[1]:
            return operations.get("square", operations["multiply"])
        template = operations.get(f"{each.op}.{args[0].kind.__name__}") or operations[each.op]
        # Small literals have 32 bits.
        if each.op in ("add", "subtract", "multiply") and each.kind is int:
            is_wide = max(map(abs, each.bounds)) >= 2**31 > max(map(abs, args[0].bounds))
            return template.replace("{a}", "CAST({a} AS BIGINT)") if is_wide else template
        return template

    def _applied(self, template: str, args: Sequence[Term], **others: str) -> _Code:
        reads: tuple[str, ...] = ()
        parts = {}
        for slot, arg in zip("abc", args, strict=False):
            mentions = template.count(f"{{{slot}}}")
            parts[slot] = self._column(arg) if mentions > 1 else self._code[arg]
            reads += parts[slot].reads * mentions
        text = self._filled(template, **others, **{slot: x.text for slot, x in parts.items()})
        depth = max(x.depth for x in parts.values()) + max(template.count("CASE"), 1)
        return _Code(text, reads, max(x.level for x in parts.values()), depth)

    def _message(self, message: str) -> str:
        return self._literal(QUERY_CHECK_MARK + message, str)

    def _input(self, each: Term) -> str:
        column = self.source(each.detail.name)
        if each.kind is object:
            return column
        read, is_lost = self.dialect.readers[_input_kind(each)]
        value = self._filled(read, a=column)
        if is_lost is None:
            return value
        message = f"column {each.detail.name!r} must hold values of type {each.detail.dtype}"
        parts = {"b": self._filled(is_lost, a=column), "message": self._message(message)}
        return self._filled(self.dialect.operations["check"], a=value, **parts)

    def _looked_up(self, each: Term) -> _Code:
        (x,), table = each.args, each.detail
        keys = table.keys if each.op == "map" else range(len(table.values))
        pairs = {
            self._literal(key, x.kind): self._literal(value, each.kind)
            for key, value in zip(keys, table.values, strict=True)
            if value is not None
        }
        key = self._column(x)
        if len(pairs) <= _MOST_BRANCHES:
            branches = " ".join(f"WHEN {key} THEN {value}" for key, value in pairs.items())
            return _Code(f"CASE {key.text} {branches} END", key.reads * len(pairs), key.level, 1)
        template = self.dialect.operations.get(each.op)
        if template and (each.op == "gather" or len(pairs) <= _LONGEST_SEARCHED_MAP):
            values = ", ".join(self._literal(value, each.kind) for value in table.values)
            return self._applied(template, [x], keys=", ".join(pairs), values=values)
        level = key.level
        while key.text not in self._joins[level] and len(self._joins[level]) >= _MOST_JOINS:
            level += 1
        join = self._joins[level].setdefault(key.text, _Join(self._new("table"), key, {}))
        join.columns[name := f"value{len(join.columns)}"] = pairs
        return self._named(_Code(f"{join.name}.{name}", key.reads, level))

    def output(self, each: Term, name: str, dtype: pl.DataType) -> _Code:
        if each.kind is object or not dtype.is_temporal():
            return self._code[each]
        if (template := self.dialect.writers.get(_time_kind(dtype))) is None:
            raise FeatureError(
                f"column {name!r} has type {dtype.base_type()}, which SQL engines don't share; "
                "make it a number, as with `.dt.total_seconds()` or `date_parts`"
            )
        return self._applied(template, [each])

    # Queries

    def _new(self, what: str) -> str:
        self._count += 1
        return f"{_PREFIX}{what}{self._count}" if what != "v" else f"v{self._count}"

    def first(self, text: str) -> _Code:
        """As a column of the query that reads the user's table."""
        return self._named(_Code(text, level=0))

    def _named(self, code: _Code) -> _Code:
        self._columns[code.level][name := self._new("v")] = code
        return _Code(name, (name,), code.level + 1)

    def _column(self, each: Term) -> _Code:
        if self._code[each].depth:
            self._code[each] = self._named(self._code[each])
        return self._code[each]

    def query(self, table: str, selected: Sequence[tuple[_Code, str]]) -> str:
        last = max(code.level for code, _ in selected)
        # From the end, so that each query hands on only what later ones read.
        wanted = dict.fromkeys(name for code, _ in selected for name in code.reads)
        lists: list[list[str]] = []
        for level in reversed(range(last)):
            made = self._columns[level]
            lists.append([f"{made[n].text} AS {n}" if n in made else n for n in wanted] or ["1"])
            wanted = dict.fromkeys(
                read for name in wanted for read in (made[name].reads if name in made else [name])
            )
        parts: list[str] = []
        source = f"{table} AS {_PREFIX}source"
        for (level, items), fence in zip(enumerate(lists[::-1]), self._fences(last), strict=True):
            joins = self._joins[level].values()
            parts += map(_values, joins)
            mark = self.dialect.before_key
            lines = [f"LEFT JOIN {j.name} ON {mark}{j.key.text} = {j.name}.found" for j in joins]
            select = self._select(items, "\n".join([source, *lines, *fence]))
            source = f"{_PREFIX}step{level}"
            parts.append(f"{source} AS (\n{select}\n)")
        items = [f"{code.text} AS {self._quoted(name)}" for code, name in selected]
        return "WITH " + ",\n".join(parts) + "\n" + self._select(items, source)

    def _select(self, items: Sequence[str], source: str) -> str:
        if (most := self.dialect.most_columns) and len(items) > most:
            raise LimitError(
                f"{self.dialect.title} selects at most {most:,} columns at a time; use "
                f"`group_rare` or a selection step to make fewer, got {len(items):,}"
            )
        return "SELECT\n  " + ",\n  ".join(items) + f"\nFROM {source}"

    def _fences(self, count: int) -> Iterator[list[str]]:
        """Only where they are needed, since a fence also stops a filter from reaching the table."""
        sizes: dict[str, int] = {}
        joins = 0
        for level in range(count):
            joins += len(self._joins[level])
            for name, code in self._columns[level].items():
                sizes[name] = 1 + sum(sizes.get(read, 1) for read in code.reads)
            is_due = joins >= _MOST_JOINS or max(sizes.values(), default=0) > _MOST_REPEATS
            if is_due:
                sizes, joins = {}, 0
            yield [self.dialect.fence] if is_due and self.dialect.fence else []


def _present(parts: dict[str, Any]) -> list[tuple[str, Any]]:
    return [(name, part) for name, part in parts.items() if part]


def _values(join: _Join) -> str:
    columns = join.columns.values()
    keys = dict.fromkeys(key for column in columns for key in column)
    rows = (", ".join([key, *(column.get(key, "NULL") for column in columns)]) for key in keys)
    return (
        f"{join.name}(found, {', '.join(join.columns)}) AS (VALUES\n  ("
        + "),\n  (".join(rows)
        + ")\n)"
    )


def _search(x: str, edges: Sequence[str], passed: int) -> str:
    """How many edges `x` has passed, with at most 16 branches at each level."""
    if not edges:
        return str(passed)
    step, start, branches = -(-len(edges) // 15), 0, []
    for at in range(step - 1, len(edges), step):
        branches.append(
            f"WHEN {x} < {edges[at]} THEN {_search(x, edges[start:at], passed + start)}"
        )
        start = at + 1
    return f"CASE {' '.join(branches)} ELSE {_search(x, edges[start:], passed + start)} END"
