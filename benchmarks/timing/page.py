"""The timing page: its Markdown, and how one section of it is replaced."""

import os
import platform
import re
import textwrap
from importlib import metadata
from pathlib import Path

import covercast

PATH = Path(__file__).parents[2] / "docs" / "timings.md"
LIBRARIES = ["covercast", "numpy", "pandas", "polars", "lightgbm", "dask"]
PEERS = ["mlforecast", "statsforecast", "utilsforecast", "tinyconformal", "mapie", "crepes"]
OPENING = """\
# Timings

<!-- benchmarks/speed.py writes this page. Edit benchmarks/timing/, not this file. -->

How long each job takes, and how long another library takes for the same job in the same run.
[Benchmarks](benchmarks.md) says how good the answers are. Times are CPU seconds on one core unless a section says
otherwise. Most jobs run once, on a shared machine where a repeat can differ by a third.

Each section ends with the command that measures it, and adding `--write` puts the result on this page. The commands
need Linux and `pip install ".[bench,dask]"`. [Panels](panels.md) describes the folders that `--panels` and `--data`
name.
"""
_SECTION = re.compile(r"<!-- section (\S+): ([^\n]*) -->\n## [^\n]*\n\n(.*?)\n\n<!-- end -->", re.DOTALL)


def setup():
    """The hardware and the versions."""
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    installed = {each.name.lower(): each.version for each in metadata.distributions()}
    # An editable install's metadata keeps the version at which it was installed.
    installed["covercast"] = covercast.__version__
    versions = ", ".join(f"{name} {installed[name]}" for name in LIBRARIES + PEERS if name in installed)
    hardware = f"{processor[1] if processor else platform.machine()} with {os.cpu_count()} cores and {memory:.0f} GiB"
    return f"{hardware}; Python {platform.python_version()}, {versions}"


def markdown(part):
    if not isinstance(part, str):
        return _table(part)
    return "\n\n".join(each if each.startswith("- ") else _filled(each) for each in part.strip().split("\n\n"))


def _filled(paragraph):
    return textwrap.fill(paragraph, 120, break_long_words=False, break_on_hyphens=False)


def _table(rows):
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, *([_cell(row.get(name, "")) for name in names] for row in rows)]
    head, *body = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([head, "|---" * len(names) + "|", *body])


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.{sum(value < limit for limit in (100, 10, 1, 0.01))}f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def write(name, text, titles):
    """Replace one section, and keep the others. `titles` has every section's, in the page's order."""
    old = PATH.read_text() if PATH.exists() else ""
    sections = {found: (where, body) for found, where, body in _SECTION.findall(old)} | {name: (setup(), text)}
    setups, blocks = {}, []
    for each, title in titles.items():
        if each in sections:
            where, body = sections[each]
            setups.setdefault(where, []).append(f"`{each}`")
            blocks.append(f"<!-- section {each}: {where} -->\n## {title}\n\n{body}\n\n<!-- end -->")
        else:
            blocks.append(f"## {title}\n\nThere are no figures for this section, which `speed.py` calls `{each}`.")
    measured = [
        _filled(f"Measured on {where}" + (f": {', '.join(names)}." if len(setups) > 1 else "."))
        for where, names in setups.items()
    ]
    PATH.write_text("\n\n".join([OPENING.strip(), *measured, *blocks]) + "\n")
