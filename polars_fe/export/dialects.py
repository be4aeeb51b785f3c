"""What each SQL engine calls the operations, with guards where it would raise or give null.

In a template, `{a}`, `{b}` and `{c}` are the arguments. A name with a kind, like `to_int.bool`,
goes before the plain name if the first argument is of that kind.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import NamedTuple


class Dialect(NamedTuple):
    title: str
    operations: Mapping[str, str]
    # By kind of column: how it is read, and when that would lose its value. Times as microseconds.
    readers: Mapping[str, tuple[str, str | None]]
    writers: Mapping[str, str]
    # The names of `float` and `str`, the spellings of `inf` and `nan`, and the way to `find` text.
    words: Mapping[str, str]
    finite: Callable[[float], str]
    most_columns: int | None = None
    longest_name: int | None = None
    ignores_case: bool = True
    # Keeps the engine from merging a query into the next, which repeats whatever is shared.
    fence: str = ""
    # Whether its logarithms come from another library than that of C.
    is_rough: bool = False
    # Goes before the key of a join. SQLite indexes a table only if the key has no type of its own.
    before_key: str = ""
    # In a regular expression, the end of the text; and in a replacement, what goes before a group.
    marks: tuple[str, str] = (r"\z", "\\")


_FLOAT = "'[-+]?(([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-9]+)?|inf|infinity|nan)'"
_WHOLE = "CAST({a} AS BIGINT)", "{a} <> CAST({a} AS BIGINT)"

_COMMON = {
    "add": "({a} + {b})",
    "subtract": "({a} - {b})",
    "multiply": "({a} * {b})",
    # The angle tells the two zeros apart.
    "divide": "CASE WHEN {b} = 0 THEN {a} * ATAN2({b}, -1) * {inf} ELSE {a} / {b} END",
    "divide_by_constant": "({a} / {b})",
    "truncated_quotient": "({a} / {b})",
    "truncated_remainder": "({a} % {b})",
    "abs": "ABS({a})",
    "floor": "FLOOR({a})",
    "power": "POWER({a}, {b})",
    "sqrt": "SQRT({a})",
    "ln": "CASE WHEN {a} > 0 THEN LN({a}) WHEN {a} = 0 THEN -{inf} WHEN {a} < 0 THEN {nan} END",
    **{
        name: name.upper() + "({a})"
        for name in ("exp", "sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    "arc_tan": "ATAN({a})",
    "to_int": "CAST({a} AS BIGINT)",
    "to_int.bool": "CAST({a} AS INTEGER)",
    "to_float": "CAST({a} AS {float})",
    "to_text": "CAST({a} AS {str})",
    "less": "({a} < {b})",
    "at_most": "({a} <= {b})",
    "equal": "({a} = {b})",
    "is_nan": "({a} = {nan})",
    "is_null": "({a} IS NULL)",
    "not": "(NOT {a})",
    "and": "({a} AND {b})",
    "or": "({a} OR {b})",
    "when": "CASE WHEN {a} THEN {b} ELSE {c} END",
    "coalesce": "COALESCE({a}, {b})",
    "fill_missing": "COALESCE(NULLIF({a}, {nan}), {b})",
    "join": "({a} || {b})",
    "strip_start": "LTRIM({a}, {b})",
    "strip_end": "RTRIM({a}, {b})",
    "count_characters": "LENGTH({a})",
    "count_bytes": "OCTET_LENGTH({a})",
    "starts_with": "(SUBSTR({a}, 1, LENGTH({b})) = {b})",
    "ends_with": "(RIGHT({a}, LENGTH({b})) = {b})",
    "contains": "({find}({a}, {b}) > 0)",
    "before": "CASE WHEN {find}({a}, {b}) > 0 THEN SUBSTR({a}, 1, {find}({a}, {b}) - 1) "
    "ELSE {a} END",
    "after": "SUBSTR({a}, {find}({a}, {b}) + LENGTH({b}))",
    "replace": "REPLACE({a}, {b}, {c})",
    "slice": "SUBSTR({a}, {b} + 1, {c})",
}
# For the engines that raise outside a function's domain, and round in a cast.
_STRICT = {
    "sqrt": "CASE WHEN {a} < 0 THEN {nan} ELSE SQRT({a}) END",
    **{
        name: "CASE WHEN ABS({a}) = {inf} THEN {nan} ELSE " + name.upper() + "({a}) END"
        for name in ("sin", "cos", "tan")
    },
    "to_int": "CAST(TRUNC({a}) AS BIGINT)",
    "translate": "TRANSLATE({a}, {b}, {c})",
    "substitute_first": "REGEXP_REPLACE({a}, {pattern}, {replacement})",
    "substitute_all": "REGEXP_REPLACE({a}, {pattern}, {replacement}, 'g')",
}
_READERS: dict[str, tuple[str, str | None]] = {
    "float": ("CAST({a} AS {float})", None),
    "int": _WHOLE,
    "bool": ("CAST({a} AS BOOLEAN)", None),
    "str": ("CAST({a} AS {str})", None),
}


def _with_exponent(number: float) -> str:
    """Without one, it would be a decimal."""
    return repr(number) if "e" in repr(number) else f"{number!r}e0"


def _for_sqlite(number: float) -> str:
    """Its parser may misread the shortest form by a last digit, and tiny numbers by more."""
    if 0 < abs(number) < 1e-200:
        return f"({number * 2.0**600:.17e} * {2.0**-600:.17e})"
    return repr(number) if Decimal(repr(number)) == number else f"{number:.17e}"


_DUCKDB = Dialect(
    "DuckDB",
    _COMMON
    | _STRICT
    | {
        "divide": "({a} / {b})",
        "truncated_quotient": "({a} // {b})",
        "to_float32": "CAST(COALESCE(TRY_CAST({a} AS FLOAT), {a} * {inf}) AS DOUBLE)",
        "check": "CASE WHEN {b} THEN ERROR({message}) ELSE {a} END",
        "count_bytes": "STRLEN({a})",
        "search": "REGEXP_MATCHES({a}, {pattern})",
        "extract": "CASE WHEN REGEXP_MATCHES({a}, {pattern}) "
        "THEN REGEXP_EXTRACT({a}, {pattern}, 1) END",
        "has_item": "LIST_CONTAINS({a}, {b})",
        "normalize_nfc": "NFC_NORMALIZE({a})",
        "read_float": "CASE WHEN REGEXP_FULL_MATCH({a}, " + _FLOAT + ", 'i') "
        "THEN TRY_CAST({a} AS DOUBLE) END",
        "read_int": "CASE WHEN REGEXP_FULL_MATCH({a}, '[-+]?[0-9]+') "
        "THEN TRY_CAST({a} AS BIGINT) END",
    },
    _READERS
    | {
        "date": ("EPOCH_US(CAST({a} AS TIMESTAMP))", None),
        "datetime": ("EPOCH_US(CAST({a} AS TIMESTAMP))", None),
        "zoned": ("EPOCH_US(CAST({a} AS TIMESTAMPTZ))", None),
        "time": ("EPOCH_US(CAST({a} AS TIME))", None),
        "duration": ("EPOCH_US({a})", None),
    },
    {
        "date": "CAST(MAKE_TIMESTAMP({a}) AS DATE)",
        "datetime": "MAKE_TIMESTAMP({a})",
        "zoned": "MAKE_TIMESTAMPTZ({a})",
    },
    {
        "float": "DOUBLE",
        "str": "VARCHAR",
        "inf": "'inf'::DOUBLE",
        "nan": "'nan'::DOUBLE",
        "find": "INSTR",
    },
    _with_exponent,
)

_SINCE_1970 = "(TIMESTAMP '1970-01-01' + CAST({a} || ' microseconds' AS INTERVAL))"
_POSTGRES = Dialect(
    "PostgreSQL",
    _COMMON
    | _STRICT
    | {
        "exp": "CASE WHEN {a} > 709.782712893384 THEN {a} * {inf} "
        "WHEN {a} < -745.13 THEN 0 ELSE EXP({a}) END",
        "power": "CASE WHEN {a} IS NULL OR {b} IS NULL THEN NULL "
        "WHEN {a} = 0 AND {b} < 0 THEN POWER(ATAN2({a}, -1) * {inf} * "
        "CASE WHEN {b} = FLOOR({b}) THEN 1 ELSE ATAN2({a}, -1) END, -{b}) "
        "WHEN {a} < 0 AND {b} <> FLOOR({b}) "
        "THEN CASE WHEN {a} = -{inf} THEN POWER({inf}, {b}) ELSE {nan} END "
        "WHEN {a} = 0 OR ABS({a}) >= {inf} OR ABS({b}) >= {inf} THEN POWER({a}, {b}) "
        "WHEN {b} * LN(ABS({a})) > 709.78 THEN POWER(SIGN({a}), {b}) * {inf} "
        "WHEN {b} * LN(ABS({a})) < -745.13 THEN 0 ELSE POWER({a}, {b}) END",
        "square": "CASE WHEN ABS({a}) < 1.6e-162 THEN 0 "
        "WHEN ABS({a}) > 1.3407807929942596e154 THEN ABS({a}) * {inf} ELSE {a} * {a} END",
        "nearest": "ROUND({a})",
        # It has no function that raises, but a failed cast quotes its text.
        "check": "CASE WHEN CAST(CASE WHEN {b} THEN {message} END AS INTEGER) IS NULL THEN {a} END",
        "has_item": "CASE WHEN {a} IS NOT NULL THEN ARRAY_POSITION({a}, {b}) IS NOT NULL END",
        "extract": "(REGEXP_MATCH({a}, {pattern}))[1]",
        "search": "({a} ~ {pattern})",
        "lowercase": '(LOWER({a} COLLATE "und-x-icu") COLLATE "C")',
        "uppercase": '(UPPER({a} COLLATE "und-x-icu") COLLATE "C")',
        **{
            f"normalize_{form.lower()}": "NORMALIZE({a}, " + form + ")"
            for form in ("NFC", "NFKC", "NFD", "NFKD")
        },
        "read_float": "CASE WHEN {a} ~* '^" + _FLOAT[1:-1] + "$' THEN CAST({a} AS {float}) END",
        "read_int": "CASE WHEN {a} ~ '^[-+]?[0-9]+$' THEN CAST({a} AS NUMERIC) END",
        "truncated_quotient": "(CAST({a} AS BIGINT) / CAST({b} AS BIGINT))",
    },
    _READERS
    | {"str": ('(CAST({a} AS TEXT) COLLATE "C")', None)}
    | {
        kind: ("CAST(EXTRACT(EPOCH FROM CAST({a} AS " + name + ")) * 1000000 AS BIGINT)", None)
        for kind, name in {
            "date": "TIMESTAMP",
            "datetime": "TIMESTAMP",
            "zoned": "TIMESTAMPTZ",
            "time": "TIME",
            "duration": "INTERVAL",
        }.items()
    },
    {
        "date": f"CAST({_SINCE_1970} AS DATE)",
        "datetime": _SINCE_1970,
        "zoned": f"({_SINCE_1970} AT TIME ZONE 'UTC')",
    },
    {
        "float": "FLOAT8",
        "str": "TEXT",
        "inf": "'Infinity'::FLOAT8",
        "nan": "'NaN'::FLOAT8",
        "find": "STRPOS",
    },
    "'{!r}'::FLOAT8".format,
    most_columns=1664,
    longest_name=63,
    ignores_case=False,
    fence="OFFSET 0",
    marks=(r"\Z", "\\"),
)


def _sqlite_time(text: str) -> tuple[str, str]:
    """Its own functions round to milliseconds, so the fraction is read apart."""
    rest = f"SUBSTR({text}, 20)"
    seconds = f"STRFTIME('%s', SUBSTR({text}, 1, 19) || LTRIM({rest}, '.0123456789'))"
    fraction = f"CAST(ROUND(CAST('0' || {rest} AS REAL) * 1e6) AS INTEGER)"
    is_lost = f"{{a}} <> '' AND ({seconds} IS NULL OR {text} NOT GLOB '????-??-??*')"
    return f"({seconds} * 1000000 + {fraction})", is_lost


_SQLITE_MOMENT = (
    "(DATETIME(({a} - ({a} % 1000000 + 1000000) % 1000000) / 1000000, 'unixepoch') "
    "|| PRINTF('.%06d', ({a} % 1000000 + 1000000) % 1000000))"
)
_SQLITE = Dialect(
    "SQLite",
    _COMMON
    | {
        "is_nan": "({a} <> {a})",
        "fill_missing": "COALESCE({a}, {b})",
        # It has no function that raises, but a bad JSON path is quoted.
        "check": "CASE WHEN JSON_EXTRACT('0', CASE WHEN {b} THEN {message} END) IS NULL "
        "THEN {a} END",
        "search_class": "({a} GLOB ('*' || {pattern} || '*'))",
        # A list is JSON text.
        "has_item": "CASE WHEN {a} IS NOT NULL "
        "THEN EXISTS (SELECT 1 FROM JSON_EACH({a}) AS item WHERE item.value = {b}) END",
        "count_bytes": "LENGTH(CAST({a} AS BLOB))",
        "ends_with": "(SUBSTR({a}, -LENGTH({b}), LENGTH({b})) = {b})",
        # Beside a cast, text is compared as a number if all of it is one.
        "read_float": "CASE WHEN CAST({a} AS REAL) = {a} AND {a} NOT GLOB '*[^-+.0-9eE]*' "
        "THEN CAST({a} AS REAL) WHEN LOWER({a}) IN ('inf', '+inf', 'infinity', '+infinity') "
        "THEN {inf} WHEN LOWER({a}) IN ('-inf', '-infinity') THEN -{inf} END",
        "read_int": "CASE WHEN CAST({a} AS INTEGER) = {a} AND {a} NOT GLOB '*[^-+0-9]*' "
        "THEN CAST({a} AS INTEGER) END",
    },
    {
        # Any column may hold text, which a cast would take for zero.
        "float": ("CAST(NULLIF({a}, '') AS REAL)", "CAST({a} AS NUMERIC) <> NULLIF({a}, '')"),
        "int": ("CAST(NULLIF({a}, '') AS INTEGER)", "CAST({a} AS INTEGER) <> NULLIF({a}, '')"),
        "bool": ("CAST({a} AS INTEGER)", "{a} NOT IN (0, 1)"),
        "str": ("(CAST({a} AS TEXT) COLLATE BINARY)", None),
        **dict.fromkeys(("date", "datetime", "zoned"), _sqlite_time("{a}")),
        "time": _sqlite_time("('1970-01-01 ' || {a})"),
    },
    {
        "date": "DATE({a} / 1000000, 'unixepoch')",
        "datetime": _SQLITE_MOMENT,
        "zoned": f"({_SQLITE_MOMENT} || '+00:00')",
    },
    {"float": "REAL", "str": "TEXT", "inf": "9e999", "nan": "NULL", "find": "INSTR"},
    _for_sqlite,
    most_columns=2000,
    fence="LIMIT -1 OFFSET 0",
    before_key="+",
)

_NO_ZONE = "TIMESTAMP_NTZ '1970-01-01 00:00:00'"
_SPARK_TIME = "TIMESTAMPDIFF(MICROSECOND, " + _NO_ZONE + ", CAST({a} AS TIMESTAMP_NTZ))", None
_SPARK_MOMENT = (
    "("
    + _NO_ZONE
    + " + MAKE_DT_INTERVAL(0, 0, CAST({a} DIV 60000000 AS INT), {a} % 60000000 * 0.000001))"
)
_SPARK = Dialect(
    "Spark",
    # Its own `FLOOR` gives integers.
    {name: template for name, template in _COMMON.items() if name != "floor"}
    | {
        "divide": "CASE WHEN {b} = 0 THEN {a} * POWER({b}, -1) ELSE {a} / {b} END",
        "truncated_quotient": "({a} DIV {b})",
        # Java has NaN for 1 to the power of NaN or infinity.
        "power": "CASE WHEN {a} = 1 AND {b} IS NOT NULL OR {a} = -1 AND ABS({b}) = {inf} "
        "THEN 1e0 ELSE POWER({a}, {b}) END",
        # To plan a join, it writes out all that the key is made from, which may be vast.
        "gather": "GET(ARRAY({values}), CAST({a} AS INT))",
        "map": "TRY_ELEMENT_AT(MAP_FROM_ARRAYS(ARRAY({keys}), ARRAY({values})), {a})",
        "nearest": "RINT({a})",
        "search": "({a} RLIKE {pattern})",
        "extract": "CASE WHEN {a} RLIKE {pattern} THEN REGEXP_EXTRACT({a}, {pattern}, 1) END",
        "has_item": "CASE WHEN {a} IS NOT NULL THEN COALESCE(ARRAY_CONTAINS({a}, {b}), FALSE) END",
        "substitute_all": "REGEXP_REPLACE({a}, {pattern}, {replacement})",
        "to_float32": "CAST(CAST({a} AS FLOAT) AS DOUBLE)",
        "check": "CASE WHEN {b} THEN RAISE_ERROR({message}) ELSE {a} END",
        "strip_start": "TRIM(LEADING {b} FROM {a})",
        "strip_end": "TRIM(TRAILING {b} FROM {a})",
        "lowercase": "LOWER({a})",
        "uppercase": "UPPER({a})",
        "translate": "TRANSLATE({a}, {b}, {c})",
        "read_float": "CASE WHEN {a} RLIKE '(?i)^" + _FLOAT[1:-1] + r"\\z' "
        "THEN COALESCE(TRY_CAST({a} AS DOUBLE), {nan}) END",
        "read_int": r"CASE WHEN {a} RLIKE '^[-+]?[0-9]+\\z' THEN TRY_CAST({a} AS BIGINT) END",
    },
    _READERS
    | {
        "date": _SPARK_TIME,
        "datetime": _SPARK_TIME,
        "zoned": ("UNIX_MICROS(CAST({a} AS TIMESTAMP))", None),
        "duration": ("CAST(CAST({a} AS DECIMAL(25, 6)) * 1000000 AS BIGINT)", None),
    },
    {
        "date": f"CAST({_SPARK_MOMENT} AS DATE)",
        "datetime": _SPARK_MOMENT,
        "zoned": "TIMESTAMP_MICROS({a})",
    },
    {
        "float": "DOUBLE",
        "str": "STRING",
        "inf": "DOUBLE('Infinity')",
        "nan": "DOUBLE('NaN')",
        "find": "INSTR",
    },
    _with_exponent,
    is_rough=True,
    marks=(r"\z", "$"),
)

DIALECTS = {"duckdb": _DUCKDB, "postgres": _POSTGRES, "sqlite": _SQLITE, "spark": _SPARK}
