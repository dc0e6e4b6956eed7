"""All of M5 through the command line, by the wall clock."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from timing import inputs
from timing.clocks import CORES
from timing.commands import TERMS, covercast, write_csv

HORIZON = 28
FORECAST = f"forecast sales.parquet --horizon {HORIZON} --state state --overwrite --out forecast.parquet"
NIGHTS = [("The first night, on one core", 1), ("The second, on one core", 1), ("The third, on two", 2)]


@cache
def _folder():
    """Both sections work here, so that one `forecast` can serve both. It is deleted at exit."""
    return tempfile.TemporaryDirectory()


def _with_files(options):
    folder = Path(_folder().name)
    if not (folder / "sales.parquet").exists():
        history, nights = inputs.with_nights(inputs.m5(options), len(NIGHTS))
        history.to_parquet(folder / "sales.parquet", index=False)
        for number, night in enumerate(nights):
            write_csv(night, folder / f"night{number}.csv")
            stock = inputs.stock_for(history)
            # Stock that has not moved since last night is taken for a stale file.
            write_csv(stock.assign(on_hand=stock["on_hand"] + number), folder / f"stock{number}.csv")
    return folder


def _row(name, usage):
    return {"Run": name, "Wall seconds": usage.wall, "CPU seconds": usage.cpu, "Peak GiB": usage.gib}


@contextmanager
def _busy(core):
    with subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) as spinner:
        try:
            os.sched_setaffinity(spinner.pid, [core])
            yield
        finally:
            spinner.kill()


def cores(options):
    folder = _with_files(options)
    usages = {"Two idle cores": covercast(folder, FORECAST, 2), "One core": covercast(folder, FORECAST)}
    with _busy(CORES[1]):
        usages["Two cores, one kept busy by another program"] = covercast(folder, FORECAST, 2)
    yield f"""
`covercast forecast` on all of M5 from Parquet, {HORIZON} steps ahead, with the default forecaster and a state folder.
The command is given its cores and no limit on threads.
"""
    yield [
        _row(name, usage) | {"Times as fast as on one": usages["One core"].wall / usage.wall}
        for name, usage in usages.items()
    ]


def nights(options):
    folder, rows = _with_files(options), []
    if not (folder / "state").exists():
        covercast(folder, FORECAST, 2)
    for number, (name, n_cores) in enumerate(NIGHTS):
        command = f"update night{number}.csv --state state --out forecast.parquet --stock stock{number}.csv {TERMS}"
        rows.append(_row(name, covercast(folder, command, n_cores)))
    _folder.cache_clear()
    yield f"""
`covercast update` from start to end. It reads the state, a day's sales and the stock. It scores past forecasts,
forecasts {HORIZON} steps, works out repeat orders to a fill rate, and writes the results and the state.
"""
    yield rows
