"""All of M5, and how time and memory grow."""

import tracemalloc
import warnings

import arena
import numpy as np
import pandas as pd

import covercast as cc
from timing.peers import warm_up
from timing.tools import in_fresh_process, peak_gib, seconds, show, simulated, timed, with_a_night


def m5_task(folder):
    warnings.simplefilter("ignore")
    warm_up()
    df = pd.read_parquet(folder / "m5_all.parquet")
    # MLForecast refuses a panel in which any series is shorter than its five windows, so all contenders go without.
    df = df[df.groupby("unique_id", observed=True)["y"].transform("size") > 6 * 28 + 1]
    df = df.assign(unique_id=df["unique_id"].cat.remove_unused_categories())
    panel = arena.Panel("m5", df, "D", 7, 28, 1, "none", [], [])
    return panel, *with_a_night(panel)


def quality(panel, history, test, intervals):
    rows = arena.score_rows(panel, history, test, intervals)
    return {
        "Cover 95": 100 * rows["in95"].mean(),
        "Worst quartile": 100 * rows.groupby("tier")["in95"].mean().min(),
        "Scaled pinball": f"{rows['scaled'].mean():.4f}",
        "Newsvendor": f"{rows['newsvendor'].sum() / rows['y'].sum():.4f}",
    }


def m5_contender(folder, name):
    panel, history, night, future = m5_task(folder)
    test = pd.concat([night, future[future["ds"] < future["ds"].max()]])
    if name == "bare learner":
        return {
            "Job": name,
            "Seconds": seconds(lambda: panel.learner().fit(history).predict(28)),
            "GiB": peak_gib(),
        }, []
    if name != "covercast":
        intervals, spent = timed(arena.CONTENDERS[name], panel, history, None)
        return {"Job": name, "Seconds": spent, "GiB": peak_gib(), **quality(panel, history, test, intervals)}, []
    model, fitting = timed(arena.fit, panel, history)
    intervals, predicting = timed(model.predict_interval, arena.LEVELS)
    row = {"Job": name, "Seconds": fitting + predicting, "GiB": peak_gib(), **quality(panel, history, test, intervals)}
    forecast = model.predict_distribution()
    jobs = {
        "update and predict": lambda: model.update(night).predict_interval(arena.LEVELS),
        "intervals": forecast.interval,
        "99 quantiles": lambda: forecast.ppf(np.arange(1, 100) / 100),
        "CDF": lambda: forecast.cdf(3),
        "orders": lambda: cc.newsvendor(forecast, 4, 1),
    }
    return row, [{"Job": job, "Seconds": seconds(call)} for job, call in jobs.items()]


def all_of_m5(options):
    results = [
        in_fresh_process(m5_contender, options.data, name)
        for name in ("bare learner", "mlforecast-pooled", "covercast")
    ]
    show([row for row, _ in results])
    show(results[-1][1])


def scaling(options):
    """Memory is the peak of what Python and NumPy allocate, which leaves out the imports."""
    warm_up()
    rows = []
    for n_series, length in ((1000, 300), (10_000, 300), (1000, 3000)):
        panel = simulated(n_series, length)
        train, test = next(panel.splits())
        spent = seconds(arena.covercast, panel, train, panel.future(test))
        tracemalloc.start()
        arena.covercast(panel, train, panel.future(test))
        size = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        first = rows[0] if rows else {"Seconds": spent, "MiB": size}
        growth = {"Time grows": spent / first["Seconds"], "Memory grows": size / first["MiB"]}
        rows.append({"Series": n_series, "Days": length, "Seconds": spent, "MiB": size, **growth})
    show(rows)
