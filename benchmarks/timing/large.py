"""All of M5, and how time and memory grow."""

import tracemalloc
import warnings

import arena
import numpy as np
import pandas as pd
import polars as pl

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


def m5_orders(folder, interface, aim):
    """Stock is five days' sales, and two days' more are due."""
    warnings.simplefilter("ignore")
    df = pd.read_parquet(folder / "m5_all.parquet")
    daily = df.groupby("unique_id", observed=True)["y"].mean()
    stock = np.ceil(5 * daily).rename("on_hand").reset_index()
    due = np.ceil(2 * daily).rename("quantity").reset_index().assign(ds=df["ds"].max() + pd.Timedelta(2, "D"))
    if interface == "Polars":
        df, stock, due = map(pl.from_pandas, (df, stock, due))
    forecast = cc.ConformalForecaster("auto", 14).fit(df).predict_distribution()
    before = peak_gib()
    spent = seconds(cc.replenish, forecast, lead_time=3, review_period=7, on_hand=stock, open_orders=due, **aim)
    return {"Frames": interface, "Terms": ", ".join(aim), "Seconds": spent, "GiB before": before, "GiB": peak_gib()}


def repeat_orders(options):
    costs = {"holding_cost": 0.02, "shortage_cost": 1}
    jobs = [
        ("pandas", costs),
        ("Polars", {"fill_rate": 95}),
        ("pandas", costs | {"lead_time_spread": 1, "pack_size": 6, "budget": 150_000}),
    ]
    show([in_fresh_process(m5_orders, options.data, *job) for job in jobs])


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
