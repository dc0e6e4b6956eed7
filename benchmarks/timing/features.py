"""Every feature, through each interface, on small and large simulated panels."""

import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import arena
import numpy as np
import polars as pl
from statsforecast import StatsForecast
from statsforecast.models import SeasonalNaive, SimpleExponentialSmoothing

import covercast as cc
from covercast.report import write_report
from timing.peers import warm_up
from timing.tools import seconds, show, simulated, timed, with_a_night

DAYS = 150
ENGINES = {
    "MSCP": cc.MSCP(),
    "TSCQR": cc.TSCQR(),
    "NexCP": cc.NexCP(),
    "ACI": cc.ACI(),
    "PID": cc.PID(),
    "EnbPI": cc.EnbPI(),
}
# These train five and twenty regressors, which is the learner's time and not ours.
SLOW_TO_TRAIN, MOST_SERIES_FOR_THOSE = ("TSCQR", "EnbPI"), 3000


def learner_for(panel, library, engine):
    if library == "StatsForecast":
        model = SeasonalNaive(7) if engine == "TSCQR" else SimpleExponentialSmoothing(0.1)
        return StatsForecast([model], panel.freq)
    learner = panel.learner()
    if engine == "TSCQR":
        learner.models = cc.quantile_models(learner.models[arena.MODEL], name=arena.MODEL)
    return learner


def engine_times(panel, library, frames, engine):
    history, night, future, X_df = frames
    model = cc.ConformalForecaster(learner_for(panel, library, engine), panel.horizon, method=ENGINES[engine])
    times = {
        f"{engine} fit": seconds(model.fit, history, panel.static),
        f"{engine} predict": seconds(model.predict_interval, X_df=X_df),
        f"{engine} update": seconds(model.update, night),
    }
    return times | (query_times(model, future) if engine == "MSCP" else {})


def query_times(model, future):
    forecast = model.predict_distribution(X_df=future)
    week, spent = timed(forecast.total, 7)
    with tempfile.TemporaryDirectory() as folder:
        jobs = {
            "interval": forecast.interval,
            "joint band": lambda: forecast.interval(90, joint=True),
            "99 quantiles": lambda: forecast.ppf(np.arange(1, 100) / 100),
            "cdf, sf and pmf": lambda: (forecast.cdf(3), forecast.sf(3), forecast.pmf(3)),
            "mean": forecast.mean,
            "total by group": lambda: forecast.total(7, "department"),
            "20 samples": lambda: forecast.sample(20, 0),
            "orders": lambda: cc.newsvendor(forecast, 4, 1),
            "orders on a budget": lambda: cc.newsvendor(week, 4, 1, pack_size=6, budget=20 * len(week)),
            "repeat orders": lambda: cc.replenish(forecast, lead_time=3, review_period=7, on_hand=20, fill_rate=95),
            "marginal benefit": lambda: cc.marginal_benefit(week, 4, 1, 50),
            "replay orders": lambda: cc.replay_orders(week, future, 4, 1),
            "evaluate": lambda: cc.evaluate(forecast, future, "step"),
            "summary": model.summary,
            "save": lambda: model.save(f"{folder}/model"),
            "load": lambda: cc.ConformalForecaster.load(f"{folder}/model"),
            "report": lambda: write_report(model, f"{folder}/report.html", forecast=forecast),
        }
        return {"total over steps": spent, **{job: seconds(call) for job, call in jobs.items()}}


def library(options):
    warm_up()
    rows = {}
    for n_series in options.series:
        panel = simulated(n_series, DAYS)
        frames = [*with_a_night(panel), panel.df[panel.df["ds"] >= panel.df["ds"].unique()[-panel.horizon - 1]]]
        setups = [
            ("pandas", "MLForecast", frames),
            ("Polars", "MLForecast", [pl.from_pandas(frame) for frame in frames]),
            ("StatsForecast", "StatsForecast", frames),
        ]
        for column, name, given in setups:
            for engine in ENGINES:
                too_slow = engine in SLOW_TO_TRAIN and name == "MLForecast" and n_series > MOST_SERIES_FOR_THOSE
                if not too_slow and (name, engine) != ("StatsForecast", "EnbPI"):
                    for job, spent in engine_times(panel, name, given, engine).items():
                        rows.setdefault(job, {"Job": job})[f"{n_series:,} {column}"] = spent
    show(list(rows.values()))


def commands(options):
    """CPU seconds of whole processes, imports included."""

    def run(folder, *arguments):
        process = subprocess.Popen(
            [sys.executable, "-m", "covercast", *arguments], cwd=folder, stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"covercast {' '.join(arguments)} failed")
        return usage.ru_utime + usage.ru_stime

    jobs = {
        "--help": ["--help"],
        "forecast": ["forecast", "sales.csv", "--horizon", "14", "--state", "state", "--out", "out.parquet", "--quiet"],
        "update": ["update", "night.csv", "--state", "state", "--out", "out.parquet", "--quiet"],
        "compare": ["compare", "sales.csv", "--horizon", "14", "--quiet"],
    }
    rows = {job: {"Command": job} for job in jobs}
    for n_series in options.series:
        history, night, _ = with_a_night(simulated(n_series, DAYS))
        with tempfile.TemporaryDirectory() as folder:
            for name, frame in (("sales", history), ("night", night)):
                frame.drop(columns="promotion").to_csv(f"{folder}/{name}.csv", index=False)
            for job, arguments in jobs.items():
                rows[job][f"{n_series:,} series"] = run(folder, *arguments)
    show(list(rows.values()))


def tabular(options):
    sys.argv = sys.argv[:1]
    runpy.run_path(str(Path(__file__).parents[1] / "tabular.py"), run_name="__main__")
