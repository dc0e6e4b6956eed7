"""Follow each tutorial as a reader would, shell commands included, and check what it shows.

- A `text` block straight after code is that code's output. Its lines must be printed, in that order.
- `<!-- from FILE -->` above a table says that its rows are in that file.
- `<!-- exits 3 -->` above shell commands gives their exit code, and `<!-- not run: the reason -->` skips them.
- `<!-- learned -->` above code, or `, learned` after a file, lets numbers move a little, as a trained model's do from
  one release of LightGBM to the next. Words and dates must always match.
- A number in bold must be one that the page shows, or that rounded to a whole number.

`COVERCAST_REFRESH=1 pytest tests/manual/test_tutorials.py` writes today's output into the pages.
"""

import contextlib
import io
import math
import os
import re
import shutil
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest

DOCS = Path(__file__).parents[2] / "docs"
PAGES = [*sorted(DOCS.glob("tutorial-*.md")), DOCS / "worked-order.md"]
STEP = re.compile(
    r"(?:<!-- (?P<note>.+) -->\n)?```(?P<language>python|bash)\n(?P<code>(?s:.*?))^```\n"
    r"(?:\n```text\n(?P<output>(?s:.*?))^```\n)?"
    r"|<!-- from (?P<file>[^\s,]+)(?P<learned>, learned)? -->\n\n(?P<header>\|.*\n)\|.*\n(?P<rows>(?:\|.*\n)+)",
    re.MULTILINE,
)
NUMBER = re.compile(r"(?<![\w.-])(-?\d(?:,?\d)*(?:\.\d+)?)(?![\w-])")
LOG_TIME = re.compile(r"^[\d-]{10} [\d:]{8} (?=[A-Z]+ )", re.MULTILINE)


def agrees(shown, real, learned):
    shown, real = (NUMBER.split(" ".join(line.split())) for line in (shown, real))
    if not learned or shown[::2] != real[::2]:
        return shown == real
    for ours, theirs in zip(shown[1::2], real[1::2], strict=True):
        last_digit = 10.0 ** -len(ours.partition(".")[2])
        values = (float(number.replace(",", "")) for number in (ours, theirs))
        if not math.isclose(*values, rel_tol=0.15, abs_tol=2 * last_digit):
            return False
    return True


def cells(row):
    return [cell.strip(" `") for cell in row.strip()[1:-1].split("|")]


def as_text(cell, dates="{0:%Y-%m-%d}"):
    if isinstance(cell, datetime):
        return dates.format(cell)
    return "" if pd.isna(cell) else f"{cell:g}" if isinstance(cell, float) else str(cell)


class Reader:
    """Someone at a terminal in a checkout, with one Python session open."""

    def __init__(self, folder):
        shutil.copytree(DOCS / "samples", folder / "covercast/docs/samples")
        self.folder, self.last_folder = folder / "covercast", folder / "pwd"
        self.names = {"__name__": "__main__"}

    def python(self, code, note):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, self.names)
        plt.close("all")
        return printed.getvalue()

    def bash(self, code, note):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        done = subprocess.run(
            ["bash", "-ec", f"trap 'pwd -P > \"{self.last_folder}\"' EXIT\n{code}"],
            cwd=self.folder,
            env=os.environ | {"PATH": path, "OMP_NUM_THREADS": "1", "LC_ALL": "C"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        expected = re.search(r"exits (\d+)", note)
        assert done.returncode == (int(expected[1]) if expected else 0), code + done.stdout
        self.folder = Path(self.last_folder.read_text().strip())
        return LOG_TIME.sub("", done.stdout).replace(f"{self.folder}/", "")

    def table(self, file, header, rows):
        """The file's rows for the products shown, in the columns shown."""
        read = pd.read_excel if file.endswith(".xlsx") else pd.read_csv
        sheet = read(self.folder / file, header=None, dtype=object)
        top = sheet.notna().all(axis=1).idxmax()
        names = [as_text(name, "{0.day} {0:%b %Y}") for name in sheet.loc[top]]
        sheet = sheet.loc[top + 1 :].set_axis(names, axis=1).map(as_text).assign(**{"…": "…"})[cells(header)]
        sheet = sheet[sheet.iloc[:, 0].isin([cells(row)[0] for row in rows.splitlines()])]
        return "".join(f"| {' | '.join(row)} |\n" for row in sheet.replace(r"^(\d+)\.0$", r"\1", regex=True).values)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tutorial_runs_and_shows_its_real_output(page, tmp_path):
    reader, text, refresh = Reader(tmp_path), page.read_text("utf-8"), os.environ.get("COVERCAST_REFRESH")

    def follow(step):
        note, part = step["note"] or step["learned"] or "", "rows" if step["file"] else "output"
        if note.startswith("not run"):
            return step[0]
        if step["file"]:
            real = reader.table(step["file"], step["header"], step["rows"])
        else:
            real = getattr(reader, step["language"])(step["code"], note)
        if step[part] is None:
            return step[0]
        real = real.rstrip() + "\n"
        lines = iter(real.splitlines())
        for shown in [] if refresh else step[part].splitlines():
            assert any(agrees(shown, line, "learned" in note) for line in lines), f"{shown}\nis not in\n{real}"
        return text[step.start() : step.start(part)] + real + text[step.end(part) : step.end()]

    renewed = STEP.sub(follow, text)
    if refresh:
        page.write_text(renewed, "utf-8")


@pytest.mark.parametrize("page", sorted(DOCS.glob("tutorial-*.md")), ids=lambda page: page.name)
def test_numbers_in_bold_are_shown(page):
    text = page.read_text("utf-8")
    shown = NUMBER.findall(" ".join(step["output"] or step["rows"] or "" for step in STEP.finditer(text)))
    shown += [f"{float(number.replace(',', '')):.0f}" for number in shown]
    assert set(re.findall(r"\*\*([\d,.]+)%?\*\*", text)) <= set(shown)


@pytest.mark.parametrize(
    ("real", "exactly", "if_learned"),
    [
        ("Apples  2017-10-01  1,200  0.80", True, True),
        ("Apples 2017-10-01 1,250 0.82", False, True),
        ("Apples 2017-10-01 2,400 0.80", False, False),
        ("Apples 2017-10-01 1,200 0.50", False, False),
        ("Apples 2017-10-02 1,200 0.80", False, False),
        ("Pears 2017-10-01 1,200 0.80", False, False),
    ],
)
def test_only_learned_numbers_may_move(real, exactly, if_learned):
    shown = "Apples 2017-10-01 1,200 0.80"
    assert (agrees(shown, real, False), agrees(shown, real, True)) == (exactly, if_learned)
