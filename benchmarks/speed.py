"""Time covercast beside its peers, print the tables, and with --write put them in docs/timings.md.

    python benchmarks/speed.py library-300 stream                # these sections
    python benchmarks/speed.py --panels DIR --data DIR --write   # all but the cluster's
    python benchmarks/speed.py m5-night --data DIR --shrink 100  # a quick trial, on a hundredth of the series

It needs Linux and the `bench` extra. It keeps to the first core that it may use, so `taskset` chooses which.
"""

import argparse
import pkgutil
import sys
import time
import traceback
import warnings
from pathlib import Path
from typing import NamedTuple

from timing import clocks, page


class Section(NamedTuple):
    title: str
    function: str
    folders: tuple[str, ...] = ()
    arguments: tuple[int, ...] = ()


SIZES = {1: "one series", 300: "300 series", 30_000: "30,000 series"}
SECTIONS = {
    "arena": Section("A fit against tinyconformal", "peers:fits", ("panels", "data")),
    "backtest": Section("A backtest against MLForecast", "peers:backtests", ("panels",)),
    "night": Section("A night against MLForecast", "peers:nights", ("panels",)),
    "stream": Section("A lone series, live", "stream:live_loops"),
    "queries": Section("Totals and samples", "queries:totals_and_samples"),
    "startup": Section("A small command", "commands:small"),
    "m5": Section("All of M5 in Python", "m5:library", ("data",)),
    "m5-cores": Section("All of M5 on one core and two", "m5_commands:cores", ("data",)),
    "m5-night": Section("A night on all of M5", "m5_commands:nights", ("data",)),
    "cluster": Section("Ten times M5 in partitions", "cluster:ten_times_m5", ("data",)),
    "growth": Section("Growth with the data", "growth:default_method"),
    "engines": Section("Engines that train many models", "growth:engines_of_many_models"),
    **{f"library-{n}": Section(f"Every feature on {size}", "features:library", (), (n,)) for n, size in SIZES.items()},
    **{f"commands-{n}": Section(f"Every command on {size}", "commands:every", (), (n,)) for n, size in SIZES.items()},
    "tabular": Section("Tabular models", "peers:tabular_models"),
}
ONLY_BY_NAME = ("cluster",)


def read_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", choices=SECTIONS, metavar="SECTION", help=" ".join(SECTIONS))
    parser.add_argument("--panels", type=Path, metavar="DIR", help="the arena's panels")
    parser.add_argument("--data", type=Path, metavar="DIR", help="folder of m5_all.parquet and vn2.parquet")
    parser.add_argument("--thorough", action="store_true", help="also run what takes minutes on 30,000 series")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--write", action="store_true", help="replace these sections of docs/timings.md")
    either.add_argument("--shrink", type=int, default=1, metavar="N", help="use one in N of a large panel's series")
    options = parser.parse_args()
    options.sections = options.sections or [name for name in SECTIONS if name not in ONLY_BY_NAME]
    for name in options.sections:
        if missing := [folder for folder in SECTIONS[name].folders if not getattr(options, folder)]:
            parser.error(f"{name} needs --{missing[0]}")
    return options


def measure(name, options):
    """A section's Markdown."""
    section = SECTIONS[name]
    parts = pkgutil.resolve_name(f"timing.{section.function}")(*section.arguments, options)
    flags = [f"--{folder} DIR" for folder in section.folders] + ["--thorough"] * options.thorough
    command = " ".join(["python benchmarks/speed.py", name, *flags])
    return "\n\n".join([*map(page.markdown, parts), f"```sh\n{command}\n```"])


def main():
    options, failed = read_options(), []
    warnings.simplefilter("ignore")
    clocks.keep_to_one_core()
    for name in options.sections:
        start = time.perf_counter()
        try:
            text = measure(name, options)
        except Exception:
            # The other sections are still worth their time.
            traceback.print_exc()
            failed.append(name)
            continue
        print(f"## {SECTIONS[name].title}\n\n{text}\n", flush=True)
        print(f"{name} took {time.perf_counter() - start:.0f} s.", file=sys.stderr)
        if options.write:
            page.write(name, text, {each: section.title for each, section in SECTIONS.items()})
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
