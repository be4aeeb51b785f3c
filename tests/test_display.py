import io
import sys
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe
from polars_fe.fitting import progress

DF = pl.DataFrame({"id": [1, 2, 3], "x": [1.0, None, 5.0], "c": list("aba"), "k": 7, "y": 0.5})
STEPS = fe.Pipeline(fe.impute("x"), fe.one_hot("c"), fe.drop_constant())


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_a_pipeline_prints_as_the_code_that_makes_it():
    text = "Pipeline(\n    impute('x'),\n    one_hot('c'),\n    drop_constant(),\n)"
    assert repr(STEPS) == text
    assert repr(fe.Pipeline()) == "Pipeline()"
    assert "one_hot('c')" in Page(STEPS._repr_html_()).text


def test_a_fitted_pipeline_tells_what_it_learned_and_dropped():
    fitted = STEPS.fit(DF, target="y", passthrough="id")
    reason = fitted.scores.filter(feature="k")["reason"].item()
    for text in (repr(fitted), Page(fitted._repr_html_()).text):
        assert "3 steps, learned from 3 rows" in text
        assert "x: median 3" in text
        assert "c: 2 categories ['a', 'b']" in text
        assert f"k: {reason}" in text
    assert repr(fitted).splitlines()[-4:] == [
        "needs        x, c",
        "gives        x, c_a, c_b",
        "target       y",
        "passthrough  id",
    ]


def test_groups_and_nests():
    fitted = fe.standardize(fe.impute("x")).over("c").fit(DF)
    assert "impute(x): median 3 overall; also for 2 groups" in repr(fitted)


def test_a_loaded_pipeline_looks_the_same(tmp_path):
    fitted = STEPS.fit(DF, target="y")
    fitted.save(tmp_path / "steps.json")
    assert fe.load(tmp_path / "steps.json")._repr_html_() == fitted._repr_html_()


def test_users_text_stays_text():
    name, label = "<img src=x> & co\x1b[2J", "<script>\n</table>"
    df = pl.DataFrame({name: [label, "b"], f"{name}2": 1})
    steps = fe.Pipeline(pl.col(name).alias("<i>"), fe.one_hot(name), fe.drop_constant())
    fitted = steps.fit(df)
    for shown in (steps, fitted):
        page = Page(shown._repr_html_())
        assert not page.tags & {"img", "script", "i"}
        assert "<img src=x> & co" in page.text
        assert "\x1b" not in repr(shown)
    assert repr(label) in Page(fitted._repr_html_()).text


def test_a_wide_pipeline_stays_short():
    fitted = fe.standardize(cs.all()).fit(pl.DataFrame(np.ones((2, 1_000))))
    lines = repr(fitted).splitlines()
    assert len(lines) < 15
    assert max(map(len, lines)) <= 100
    assert "… 996 more" in repr(fitted)
    assert "column_200" not in fitted._repr_html_()
    assert "… 800 more" in fitted._repr_html_()


class Terminal(io.StringIO):
    def isatty(self):
        return True


def notebook():
    return SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=None))


@pytest.mark.parametrize(
    ("option", "place", "long", "shows"),
    [
        (None, "terminal", True, True),
        (None, "notebook", True, True),
        (None, "terminal", False, False),
        (None, "log", True, False),
        (False, "terminal", True, False),
        (True, "log", False, True),
    ],
)
def test_when_the_bar_shows(monkeypatch, tmp_path, option, place, long, shows):
    DF.write_parquet(tmp_path / "data.parquet")
    monkeypatch.setattr(sys, "stderr", Terminal() if place == "terminal" else io.StringIO())
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0 if long else 1e6)
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "IPython", notebook())
        monkeypatch.setitem(sys.modules, "ipywidgets", None)
    fe.min_max("x").fit(pl.scan_parquet(tmp_path / "data.parquet"), progress=option)
    assert ("fit, scan 1" in sys.stderr.getvalue()) == shows


def test_tqdm_is_needed_only_on_request(monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm", None)
    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    with progress.scan_progress(None, 1, None) as on_rows:
        on_rows(5)
    assert sys.stderr.getvalue() == ""
    with pytest.raises(fe.FeatureError, match=r"pip install .*\[progress\]"):
        fe.min_max("x").fit(DF, progress=True)
