"""Damaged, foreign and edited files. Edits get a right checksum, to reach the checks behind it."""

import base64
import io
import json
import pickle
import random
import sys

import polars as pl
import pyarrow as pa
import pytest

import polars_fe as fe
from polars_fe.storage import to_document
from polars_fe.storage.file import encode

DF = pl.DataFrame(
    {"x": [1.0, 2.0, 4.0, 8.0] * 3, "c": list("abc") * 4, "g": list("pq") * 6, "y": [0, 1, 1] * 4}
)


@pytest.fixture(scope="module")
def text():
    pipeline = fe.Pipeline(
        (pl.col("c").is_in(["a", "b"]) & (pl.col("x") > 1.5)).alias("flag"),
        fe.bin_quantile("x", 3).over("g").alias("bin"),
        fe.target_encode("g", folds=2),
        fe.polynomial(fe.standardize("x")).cast(pl.Float32),
        fe.one_hot("c"),
        fe.drop_constant(),
    )
    return json.dumps(to_document(pipeline.fit(DF, target="y").state))


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "model.json"
        path.write_bytes(content if isinstance(content, bytes) else encode(content))
        return fe.load(path)

    return load


def refused(cause):
    return pytest.raises(fe.FeatureError, match=rf"(?s)model\.json.*{cause}")


def with_tree(text, tree):
    document = json.loads(text)
    document["operations"][0]["expression"]["tree"] = tree
    return document


def test_truncated_foreign_edited_and_newer_files(text, load):
    data = encode(json.loads(text))
    assert load(data).columns
    for end in range(30, len(data) - 2, 97):
        with refused("cut short"):
            load(data[:end])
    for foreign in (b"", b"a,b\n1,2", pickle.dumps({}), b"[]", b'{"version": 1}', b"NaN"):
        with refused("a pipeline that `save` wrote"):
            load(foreign)
    for edit in (b'"bins":4', b'"bins":1e999'):
        with refused("edited"):
            load(data.replace(b'"bins":3', edit))
    with refused("upgrade it to read format 3"):
        load(data.replace(b'"version": 2', b'"version": 3'))
    with refused("nests at most"):
        load(b"[" * 1_000_000)


def test_only_our_transforms_can_be_named(text, load):
    with refused("a transform that this version"):
        load(json.loads(text.replace('"function": "one_hot"', '"function": "this.s"')))
    assert "this" not in sys.modules


def test_options_are_held_to_the_limits(text, load):
    with refused("degree|limit"):
        load(json.loads(text.replace('"degree": 2', '"degree": 1000000000')))


CALLBACK = pl.col("x").map_batches(abs, pl.Float64)


@pytest.mark.parametrize(
    "expr",
    [
        CALLBACK,
        pl.when(pl.col("x") > 1).then(CALLBACK),
        pl.col("x").list.eval(pl.element().map_elements(abs, pl.Float64)),
        pl.col("x").name.map(str.upper),
        pl.col("x").name.map_fields(str.upper),
        pl.fold(0, max, ["x"]),
        pl.reduce(max, ["x"]),
        fe.log("x"),
        pl.all(),
    ],
    ids=range(9),
)
def test_polars_never_sees_a_callback(expr, text, load, monkeypatch):
    document = with_tree(text, json.loads(expr.meta.serialize(format="json")))
    monkeypatch.setattr(pl.Expr, "deserialize", lambda *_, **__: pytest.fail("it was read"))
    with refused("no Python callback or plugin"):
        load(document)


def arrow_literal(array):
    sink, table = io.BytesIO(), pa.table({"": array})
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def test_polars_never_sees_plugins_or_unchecked_arrow_data(text, load, monkeypatch):
    monkeypatch.setattr(pl.Expr, "deserialize", lambda *_, **__: pytest.fail("it was read"))
    plugin = {"Function": {"input": [], "function": {"FfiPlugin": {"lib": "absent.so"}}}}
    with refused("FfiPlugin"):
        load(with_tree(text, plugin))
    whole = arrow_literal(pa.array(["abcd"]))
    extension = pa.ExtensionArray.from_storage(
        pa.fixed_shape_tensor(pa.int8(), [1]), pa.array([[1]], pa.list_(pa.int8(), 1))
    )
    for data in (whole[:-20], whole.replace(b"abcd", b"ab\xff\xff"), arrow_literal(extension)):
        with refused("valid pipeline|extension"):
            load(
                with_tree(text, {"Literal": {"Series": {"arrow": base64.b64encode(data).decode()}}})
            )
    for raw in (list(whole), whole.decode("latin-1")):
        for literal in ({"Series": raw}, {"Scalar": {"Null": {"Enum": [raw]}}}):
            with refused("expected"):
                load(with_tree(text, {"Literal": literal}))


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


ODD = [None, True, -1, 0, 1, 7, 2**70, 0.5, "", "x", "inf", "Object", [], [[]], [0], {}, {"a": 1}]


def mutated(text, rng):
    document = json.loads(text)
    spots = list(places(document))
    (parent, key), (other, other_key) = rng.choice(spots), rng.choice(spots)
    kind = rng.random()
    if kind < 0.2:
        del parent[key]
    elif kind < 0.4:
        parent[key] = json.loads(json.dumps(other[other_key]))
    elif isinstance(parent[key], str) and parent[key] and kind < 0.7:
        at = rng.randrange(len(parent[key]))
        parent[key] = parent[key][:at] + rng.choice("AQgw/9") + parent[key][at + 1 :]
    else:
        parent[key] = rng.choice(ODD)
    return document


def test_mutated_files_load_or_raise_our_error(text, load):
    rng, errors = random.Random(0), []
    for _ in range(300):
        try:
            fitted = load(mutated(text, rng))
        except fe.FeatureError as error:
            errors.append(str(error))
        else:
            assert fitted.explain()
            assert fitted.lineage["column"].to_list() == list(fitted.state.outputs)
    assert 150 < len(errors) < 300
    assert all("model.json" in error for error in errors)


def test_any_changed_byte_is_noticed(text, load):
    data, rng = encode(json.loads(text)), random.Random(0)
    for _ in range(300):
        changed = bytearray(data)
        changed[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        try:
            load(bytes(changed))
        except fe.FeatureError:
            continue
        # Another spelling of the same number.
        assert json.loads(changed) == json.loads(data)
