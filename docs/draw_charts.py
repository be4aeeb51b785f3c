"""Draw the pictures of docs/charts.md, each from the code block above it."""

import ast
import io
import re
from pathlib import Path

from PIL import Image

DOCS = Path(__file__).parent
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n!\[.*?\]\((.*?)\))?", re.S | re.M)


def draw(folder: Path = DOCS) -> None:
    names = {}
    for code, picture in BLOCK.findall((DOCS / "charts.md").read_text("utf-8")):
        statements = ast.parse(code).body
        chart = statements.pop() if picture else None
        exec(ast.unparse(statements), names)
        if chart:
            (folder / picture).parent.mkdir(exist_ok=True)
            eval(ast.unparse(chart), names).save(png := io.BytesIO(), format="png")
            # With a palette, the file is a fifth of the size.
            image = Image.open(png).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
            image.save(folder / picture, optimize=True)


if __name__ == "__main__":
    draw()
