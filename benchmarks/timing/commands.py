"""The command line on simulated sales, as whole processes."""

import tempfile
from pathlib import Path
from statistics import median

import arena
import polars as pl

from covercast.cli.exits import Exit
from timing.clocks import python
from timing.inputs import DAYS, HORIZON, REPEAT_ORDER, shrunk, simulated, stock_for, stockouts_in, with_nights

N_REPEATS, N_REVIEWS, LARGE = 5, 4, 10_000
TERMS = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in REPEAT_ORDER.items())
FORECAST = f"forecast sales.csv --horizon {HORIZON}"


def covercast(folder, command, n_cores=1):
    # A drift alarm comes after all the work is done.
    return python(folder, "-m", "covercast", *command.split(), n_cores=n_cores, accepted=(Exit.OK, Exit.DRIFT))


def write_csv(df, path):
    pl.from_pandas(df).write_csv(path, datetime_format="%Y-%m-%d")


def _write_files(folder, n_series, n_nights):
    history, nights = with_nights(simulated(n_series).df.drop(columns="promotion"), n_nights)
    tables = {"sales": history, "stock": stock_for(history), "stockouts": stockouts_in(history)[arena.KEYS]}
    for name, table in (tables | {f"night{number}": night for number, night in enumerate(nights, 1)}).items():
        write_csv(table, Path(folder, f"{name}.csv"))


def small(options):
    runs = {
        "`covercast --help`": lambda _: covercast(folder, "--help"),
        "`covercast forecast`": lambda _: covercast(folder, f"{FORECAST} --state state --overwrite"),
        "`covercast update`": lambda number: covercast(
            folder, f"update night{number}.csv --state state --accept volume"
        ),
        "Python, only importing pandas and LightGBM": lambda _: python(folder, "-c", "import pandas, lightgbm"),
    }
    with tempfile.TemporaryDirectory() as folder:
        _write_files(folder, 1, N_REPEATS)
        rows = [
            {"Command": name, "Wall seconds": median(run(number).wall for number in range(1, N_REPEATS + 1))}
            for name, run in runs.items()
        ]
    yield f"""
From start to end by the wall clock, on a CSV file of one series and {DAYS} days. The median of {N_REPEATS} runs.
"""
    yield rows


def every(n_series, options):
    is_large = n_series >= LARGE
    orders = f"{TERMS} --stock stock.csv"
    night = "update night{}.csv --state state --accept volume,stock"
    usual = {
        "`forecast`, keeping a state": f"{FORECAST} --state state",
        "`update`": night.format(1),
        "`update` with repeat orders": f"{night.format(2)} {orders}",
        "`update` with repeat orders and a report": f"{night.format(3)} {orders} --report report.html",
        "`undo`": "undo --state state",
        "`forecast` with stock-outs, holidays and single orders": (
            f"{FORECAST} --stockouts stockouts.csv --country US --underage-cost 4 --overage-cost 1"
        ),
    }
    slow = {
        "`compare`": f"compare sales.csv --horizon {HORIZON}",
        f"`simulate`, {N_REVIEWS} reviews": f"simulate sales.csv {TERMS} --reviews {N_REVIEWS}",
    }
    commands = usual if is_large and not options.thorough else usual | slow
    with tempfile.TemporaryDirectory() as folder:
        _write_files(folder, shrunk(n_series, options), 3)
        usages = {name: covercast(folder, command) for name, command in commands.items()}
    if n_series == 1:
        yield f"""
Whole processes, imports included, with the default forecaster. Sales are simulated, with {DAYS} days. They are read
from CSV, and the results are written to CSV.
"""
    elif commands is usual:
        yield "The same commands. `--thorough` adds `compare` and `simulate`, which are timed above in Python."
    else:
        yield "The same commands."
    yield [{"Command": name, "Seconds": usage.cpu, "Peak GiB": usage.gib} for name, usage in usages.items()]
