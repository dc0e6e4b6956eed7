"""Run the manual's Python: each page's blocks in order, in an empty folder.

A block opts out with `<!-- not run: the reason -->` on the line above its fence. The pages that show their output
are run by `test_tutorials.py`.
"""

import re
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from covercast import limits

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(?P<skip><!-- not run: .+ -->\n+)?^ *```python\n(?P<code>(?s:.*?))^ *```$", re.MULTILINE)


def blocks(text):
    """Each block to run, padded so that a traceback gives the page's own line numbers."""
    matches = (match for match in BLOCK.finditer(text) if not match["skip"])
    return ["\n" * text.count("\n", 0, match.start("code")) + textwrap.dedent(match["code"]) for match in matches]


GUIDES = sorted(set(ROOT.glob("docs/*.md")) - {*ROOT.glob("docs/tutorial-*.md"), ROOT / "docs/worked-order.md"})
PAGES = [page for page in (ROOT / "README.md", *GUIDES) if blocks(page.read_text("utf-8"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page):
    names = {"__name__": "__main__"}
    for block in blocks(page.read_text("utf-8")):
        exec(compile(block, str(page), "exec"), names)
    plt.close("all")


def test_only_marked_blocks_are_left_out():
    text = (
        "```python\na\n```\n<!-- not run: no cluster -->\n```python\nb\n```\n```bash\nc\n```\n  ```python\n  d\n  ```"
    )
    assert blocks(text) == ["\na\n", "\n" * 11 + "d\n"]


def test_the_stated_limits_are_the_real_ones():
    stated = re.findall(r"^\| `(MAX_\w+)` \| ([\d,]+) \|", (ROOT / "docs/data.md").read_text("utf-8"), re.MULTILINE)
    assert dict(stated) == {name: f"{value:,}" for name, value in vars(limits).items() if name.startswith("MAX_")}
