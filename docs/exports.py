"""Write the table of docs/serving.md, by trying each export: `python -m docs.exports`."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from unittest.mock import patch

import polars as pl

import polars_fe as fe
from tests import catalogue

PAGE = Path(__file__).with_name("serving.md")
DIALECTS = {"DuckDB": "duckdb", "PostgreSQL": "postgres", "SQLite": "sqlite", "Spark": "spark"}
x, text, when = pl.col("x"), pl.col("city"), pl.col("when")
EXPRESSIONS = {
    "arithmetic": (x * 2 + 1) // 3 % 5,
    "comparisons": (x > 1) & x.is_between(0, 2),
    "`when`": pl.when(x > 1).then(x),
    "`cast`": x.cast(pl.Int32),
    "`is_in`": text.is_in(["a"]),
    "`replace_strict`": text.replace_strict({"a": 1}, default=0),
    "`dt.week` and other parts": when.dt.week(),
    "`dt.truncate`": when.dt.truncate("1mo").dt.day(),
    "`struct` keys": fe.ordinal(pl.struct("city", "fold")),
    "`concat_str`": pl.concat_str(text, text),
    "`str.starts_with`": text.str.starts_with("a"),
    "`str.strip_chars`": text.str.strip_chars(),
    "`multi_hot` of `str.split`": fe.multi_hot(text.str.split(","), ["a"]),
    "`str.extract`": text.str.extract(r"^(\w)"),
    "`str.splitn` in two": text.str.splitn(" ", 2).struct.field("field_0"),
    "`str.slice`": text.str.slice(1),
    "`str.to_lowercase`": text.str.to_lowercase(),
    "regular expressions": text.str.contains("a|b"),
}


def outcome(export):
    try:
        export()
    except fe.FeatureError:
        return "no"
    return "yes"


def tried(step, train):
    made = fe.Pipeline(step).fit(train, target="y").state.features
    steps = [step, fe.drop([name for name, node in made.items() if node.is_source])]
    fitted = fe.Pipeline(*steps).fit(train, target="y")
    with patch.object(fe.FittedPipeline, "transform", side_effect=fe.FeatureError):
        is_quick = outcome(partial(fitted.transform_row, train.row(1, named=True))) == "yes"
    queries = [partial(fitted.to_sql, "t", dialect=dialect) for dialect in DIALECTS.values()]
    texts = [name for name in fitted.columns if made[name].dtype == pl.String]
    numbers = fe.ordinal(texts), fe.date_parts(pl.selectors.datetime())
    encoded = fe.Pipeline(*steps, *numbers).fit(train, target="y")
    return "yes" if is_quick else "in Polars", *map(outcome, [*queries, encoded.to_onnx])


def page():
    train, names = catalogue.table(), defaultdict(dict)
    for name in catalogue.TRANSFORMS:
        names["Steps", *tried(catalogue.step_of(name), train)][f"`{name.split()[0]}`"] = None
    for name, expr in EXPRESSIONS.items():
        names["Expressions", *tried(expr.alias("new"), train)][name] = None
    for name, make in catalogue.HISTORY.items():
        names["Steps", *tried(make("x"), train)][f"`{name}`"] = None
    rows = [["What", "`transform_row`", *DIALECTS, "ONNX"], ["---"] * 7]
    for (kind, *outcomes), alike in sorted(names.items(), reverse=True):
        rows.append([f"{kind}: {', '.join(sorted(alike, key=lambda n: n.strip('`')))}", *outcomes])
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    between = r"(?<=<!-- table -->\n).*(?=<!-- end -->)"
    return re.sub(between, f"\n{table}\n", PAGE.read_text("utf-8"), flags=re.S)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
