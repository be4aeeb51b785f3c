import importlib
import re
import runpy
from pathlib import Path
from unittest.mock import patch

import pytest

from polars_fe.core.registry import TRANSFORMS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", [p for p in PAGES if python_blocks(p)], ids=lambda p: p.name)
def test_the_code_of_each_page_runs(page, tmp_path, monkeypatch):
    importlib.import_module("polars_fe.api")
    monkeypatch.chdir(tmp_path)
    # A page may define a transform, which other tests must not take for the library's.
    with patch.dict(TRANSFORMS):
        exec(compile("\n".join(python_blocks(page)), page.name, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_function_reference_is_current():
    reference = runpy.run_path(str(ROOT / "docs/reference.py"))["reference"]
    assert (ROOT / "docs/functions.md").read_text("utf-8") == reference(), "run `make docs`"
