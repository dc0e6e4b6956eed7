"""Clocks, tables and simulated panels."""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import arena
import numpy as np
import pandas as pd


def timed(function, *arguments, **options):
    """The result, and the CPU seconds that it took."""
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def seconds(function, *arguments, **options):
    return timed(function, *arguments, **options)[1]


def peak_gib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def in_fresh_process(function, *arguments):
    """So that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def show(rows):
    """Print dicts as a Markdown table."""
    names = list(dict.fromkeys(name for row in rows for name in row))

    def cell(value):
        return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}" if isinstance(value, float) else str(value)

    lines = [names, ["---"] * len(names), *([cell(row.get(name, "")) for name in names] for row in rows)]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n", flush=True)


def simulated(n_series, length, horizon=14):
    """Daily demand with promotions and departments, as an arena task. Nothing was tuned to it."""
    random = np.random.default_rng(0)
    promotion = random.random((n_series, length)) < 0.1
    level = random.lognormal(1, 1.2, (n_series, 1)) * np.exp(random.normal(0, 0.02, promotion.shape).cumsum(axis=1))
    rate = level * (1 + 0.3 * np.sin(np.arange(length) * 2 * np.pi / 7)) * (1 + promotion)
    df = pd.DataFrame(
        {
            "unique_id": np.repeat(np.array([f"item {i:06}" for i in range(n_series)], object), length),
            "ds": np.tile(pd.date_range("2010-01-01", periods=length), n_series),
            "y": random.negative_binomial(5, 5 / (5 + rate)).ravel(),
            "department": np.repeat(np.arange(n_series) % 10, length),
            "promotion": promotion.ravel().astype(int),
        }
    )
    return arena.Panel("simulated", df, "D", 7, horizon, 1, "none", ["department"], ["promotion"])


def with_a_night(panel):
    """The history, the next date, and a horizon of dates after that."""
    times = np.sort(panel.df["ds"].unique())
    night = times[-panel.horizon - 1]
    return (
        panel.df[compare(night)].reset_index(drop=True)
        for compare in (panel.df["ds"].lt, panel.df["ds"].eq, panel.df["ds"].gt)
    )
