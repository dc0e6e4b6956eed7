"""Every feature of the library as a job to time, with the peer's call that does the same.

Each family yields its jobs in order, and a job may rely on those before it having run.
"""

import copy
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import arena
import crepes
import numpy as np
import pandas as pd
import polars as pl
from mlforecast import MLForecast
from mlforecast.utils import PredictionIntervals
from sklearn.dummy import DummyRegressor
from statsforecast import StatsForecast
from statsforecast.models import SimpleExponentialSmoothing
from statsforecast.utils import ConformalIntervals
from tinyconformal import series as tiny
from tinyconformal.utils import NewsvendorSolver
from utilsforecast import evaluation, losses

import covercast as cc
from covercast.report import write_report
from timing.inputs import HORIZON, LEVELS, REPEAT_ORDER, stock_for, stockouts_in, with_a_night

TINY = "tinyconformal"
TINY_OPTIONS = {"horizon": HORIZON, "n_windows": 15, "step_size": 3, "static_features": ["department"], "n_jobs": 1}
PERCENTILES = np.arange(1, 100) / 100
N_REVIEWS = 4


class Job(NamedTuple):
    name: str
    ours: Callable
    peer: str = ""
    theirs: Callable | None = None


class Shop:
    """A simulated panel, cut into the frames that jobs take. `frame` makes them pandas or Polars ones."""

    def __init__(self, panel, frame, folder, runs_tinyconformal):
        self.panel, self.frame, self.folder, self.runs_tinyconformal = panel, frame, folder, runs_tinyconformal
        self.sales, night, later = with_a_night(panel)
        actuals = pd.concat([night, later[later["ds"] < later["ds"].max()]]).sort_values(arena.KEYS, ignore_index=True)
        self.history, self.night, self.actuals = map(frame, (self.sales, night, actuals))
        self.plan, self.next_plan = frame(panel.future(actuals)), frame(panel.future(later))
        self.model = cc.ConformalForecaster(panel.learner(), HORIZON)

    @cached_property
    def tiny_forecast(self):
        # Only its queries are timed, and the model of the spread takes no part in those.
        system = tiny.DiscreteTimeSeriesConformalPredictiveSystem(self.panel.learner(), DummyRegressor())
        return system.fit(self.history, **TINY_OPTIONS).predict_distribution(X_df=self.plan)

    def fit(self, model, **options):
        return model.fit(self.history, self.panel.static, **options).predict_interval(LEVELS, X_df=self.plan)

    def update(self, model):
        return model.update(self.night).predict_interval(LEVELS, X_df=self.next_plan)

    def fit_and_update(self, name, learner, peer=(), fit_options=None, **options):
        model = cc.ConformalForecaster(learner, HORIZON, **options)
        yield Job(f"{name}: fit and intervals", partial(self.fit, model, **fit_options or {}), *peer)
        yield Job(f"{name}: update and intervals", partial(self.update, model))


def default_method(shop):
    """One fit serves all the queries."""
    model, peer, path = shop.model, shop.panel.learner(), shop.folder / "model.zip"

    def peer_intervals(plan=shop.plan):
        return peer.predict(HORIZON, level=LEVELS, X_df=plan)

    def peer_fit():
        peer.fit(shop.history, static_features=shop.panel.static, prediction_intervals=PredictionIntervals(h=HORIZON))
        return peer_intervals()

    def peer_update():
        peer.update(shop.night)
        return peer_intervals(shop.next_plan)

    yield Job("MSCP: fit and intervals", partial(shop.fit, model), "MLForecast", peer_fit)
    yield Job(
        "`predict_interval`", partial(model.predict_interval, LEVELS, X_df=shop.plan), "MLForecast", peer_intervals
    )
    yield Job("`save`", partial(model.save, path), "MLForecast", partial(peer.save, shop.folder))
    yield Job("`load`", partial(model.load, path), "MLForecast", partial(MLForecast.load, shop.folder))
    forecast = model.predict_distribution(X_df=shop.plan)
    for family in (distributions, orders, reviews):
        yield from family(shop, forecast)
    yield Job("MSCP: update and intervals", partial(shop.update, model), "MLForecast", peer_update)
    new_item = shop.frame(pd.DataFrame({"unique_id": ["new"], "department": 0}))
    yield Job("`add_items`", partial(copy.copy(model).add_items, new_item))
    yield Job("`retrain`", copy.copy(model).retrain)


def distributions(shop, forecast):
    peer = shop.tiny_forecast if shop.runs_tinyconformal else None
    for name, ours, theirs in [
        ("`interval`", lambda: forecast.interval(80), lambda: peer.interval(0.8)),
        ("`ppf`, 99 quantiles", lambda: forecast.ppf(PERCENTILES), lambda: peer.ppf(PERCENTILES)),
        ("`cdf`", lambda: forecast.cdf(3), lambda: peer.cdf(3)),
        ("`pmf`", lambda: forecast.pmf(3), lambda: peer.pmf(3)),
    ]:
        yield Job(name, ours, TINY, theirs)
    yield Job("`interval(joint=True)`", partial(forecast.interval, 90, joint=True))
    yield Job("`mean`", forecast.mean)
    yield Job("`total`, 7 steps", lambda: forecast.total(7).interval(LEVELS))
    yield Job("`total(by=)`", lambda: forecast.total(7, "department").interval(LEVELS))
    yield Job("`sample`, 20 draws", partial(forecast.sample, 20, 0))
    yield Job("`explain`", forecast.explain)
    change = shop.frame(pd.DataFrame({"ds": [shop.sales["ds"].max() + pd.Timedelta(2, "D")], "factor": 1.5}))
    yield Job("`adjust` and intervals", lambda: forecast.adjust(change).interval(LEVELS))


def orders(shop, forecast):
    peer = shop.tiny_forecast if shop.runs_tinyconformal else None
    costs = {"underage_cost": 4, "overage_cost": 1}
    week, stock = forecast.total(7), shop.frame(stock_for(shop.sales))
    limits = {"pack_size": 6, "budget": 20 * len(week)}
    yield Job(
        "`newsvendor`, each row",
        partial(cc.newsvendor, forecast, **costs),
        TINY,
        partial(NewsvendorSolver.optimize_distribution, peer, **costs),
    )
    yield Job("`newsvendor`, a week's with packs and a budget", partial(cc.newsvendor, week, **costs, **limits))
    yield Job("`marginal_benefit`, 50 units of a week's", partial(cc.marginal_benefit, week, 4, 1, 50))
    yield Job("`replay_orders`", partial(cc.replay_orders, week, shop.actuals, **costs))
    replenish = partial(cc.replenish, forecast, on_hand=stock, **REPEAT_ORDER)
    yield Job("`replenish` to a fill rate", replenish)
    yield Job(
        "`replenish` by costs, with an uncertain lead time, packs and a budget",
        partial(replenish, fill_rate=None, holding_cost=0.02, shortage_cost=1, lead_time_spread=1, **limits),
    )


def reviews(shop, forecast):
    model, intervals = shop.model, forecast.interval(LEVELS)

    def peer_scores():
        metrics = [losses.coverage, losses.winkler_score, losses.quantile_loss]
        rows = intervals.merge(shop.actuals[[*arena.KEYS, "y"]])
        return evaluation.evaluate(rows, metrics, [arena.MODEL], level=LEVELS, agg_fn="mean")

    yield Job("`evaluate` intervals", partial(cc.evaluate, intervals, shop.actuals), "utilsforecast", peer_scores)
    yield Job("`evaluate` distributions by step", partial(cc.evaluate, forecast, shop.actuals, "step"))
    yield Job("`summary`", model.summary)
    yield Job("`exceptions`", model.exceptions)
    yield Job("`backtest_intervals` and `detect_drift`", lambda: cc.detect_drift(model.backtest_intervals(LEVELS)))
    yield Job("`write_report`", partial(write_report, model, shop.folder / "report.html", forecast=forecast))


def own_forecaster(shop):
    yield from shop.fit_and_update('`"auto"`', "auto")


def logged_forecasts(shop):
    windows = {"n_windows": 3, "step_size": 7, "refit": False, "static_features": shop.panel.static}
    logs = []
    yield Job(
        "`backtest`, 3 windows",
        lambda: logs.append(cc.backtest(shop.panel.learner(), shop.history, HORIZON, **windows).to_frame()),
        "MLForecast",
        partial(shop.panel.learner().cross_validation, shop.history, h=HORIZON, **windows),
    )
    log = logs[0][[*arena.KEYS, "cutoff", "y", arena.MODEL]]
    points = shop.model.load(shop.folder / "model.zip").predict_interval(80, X_df=shop.plan)[[*arena.KEYS, arena.MODEL]]
    calibrator = cc.Calibrator()
    plain = cc.Calibrator(cc.MSCP(scale=None, symmetric=True), discrete=False, minimum=None, clean=False)

    def peer_intervals():
        steps = (log["ds"] - log["cutoff"]).dt.days.to_numpy()
        fitted = crepes.ConformalRegressor().fit((log["y"] - log[arena.MODEL]).to_numpy(), bins=steps)
        ahead = (points["ds"] - log["ds"].max()).dt.days.to_numpy()
        return fitted.predict_int(points[arena.MODEL].to_numpy(), bins=ahead, confidence=0.8)

    yield Job(
        "`Calibrator`: fit and intervals",
        lambda: calibrator.fit(log, shop.history).predict_interval(points, LEVELS, X_df=shop.plan),
    )
    yield Job("`Calibrator`: update", partial(calibrator.update, history=shop.night))
    yield Job(
        "`Calibrator` on plain errors by step: fit and an interval",
        lambda: plain.fit(log).predict_interval(points, 80),
        "crepes",
        peer_intervals,
    )


def recent_mean(df, h, X_df=None):
    """A function learner for either kind of frame: the mean of the last four weeks."""
    sales = df if isinstance(df, pd.DataFrame) else df.to_pandas()
    recent = sales.groupby("unique_id", observed=True).tail(28).groupby("unique_id", observed=True, as_index=False)
    ends = recent.agg(ds=("ds", "max"), recent=("y", "mean"))
    future = pd.concat(ends.assign(ds=ends["ds"] + pd.Timedelta(step, "D")) for step in range(1, h + 1))
    return future if sales is df else pl.from_pandas(future)


def other_learners(shop):
    def smoothing():
        return StatsForecast([SimpleExponentialSmoothing(0.1)], "D")

    def peer_intervals():
        sales, windows = shop.history[[*arena.KEYS, "y"]], ConformalIntervals(h=HORIZON)
        return smoothing().forecast(HORIZON, sales, level=LEVELS, prediction_intervals=windows)

    yield from shop.fit_and_update("A StatsForecast", smoothing(), ("StatsForecast", peer_intervals))
    yield from shop.fit_and_update("A function", recent_mean)


def options(shop):
    flagged = {"stockouts": shop.frame(stockouts_in(shop.sales))}
    yield from shop.fit_and_update("`combine=True`", shop.panel.learner(), combine=True)
    yield from shop.fit_and_update("Stock-outs", shop.panel.learner(), fit_options=flagged)
    yield from shop.fit_and_update('`"auto"` with holidays', "auto", country="US")


def adaptive_engines(shop):
    def peer_intervals():
        model = tiny.MultiStepConformalTimeSeriesRegressor(shop.panel.learner())
        model.fit(shop.history, **TINY_OPTIONS, nexcp=True, weighted_refit=False)
        return [model.predict_interval(X_df=shop.plan, alpha=1 - level / 100) for level in LEVELS]

    yield from shop.fit_and_update("NexCP", shop.panel.learner(), (TINY, peer_intervals), method=cc.NexCP())
    yield from shop.fit_and_update("ACI", shop.panel.learner(), method=cc.ACI())
    yield from shop.fit_and_update("PID", shop.panel.learner(), method=cc.PID())


def engines_of_many_models(shop):
    def peer_intervals():
        pairs = [(f"{arena.MODEL}-lo-{level}", f"{arena.MODEL}-hi-{level}") for level in LEVELS]
        model = tiny.ConformalizedQuantileTimeSeriesRegressor(shop.panel.learner(quantiles=True), pairs)
        return model.fit(shop.history, **TINY_OPTIONS).predict_interval(X_df=shop.plan)

    yield from shop.fit_and_update(
        "TSCQR", shop.panel.learner(quantiles=True), (TINY, peer_intervals), method=cc.TSCQR()
    )
    yield from shop.fit_and_update("EnbPI", shop.panel.learner(), method=cc.EnbPI())


def studies(shop):
    static = {"static_features": shop.panel.static}
    model = cc.ConformalForecaster(shop.panel.learner(), HORIZON)
    yield Job("`compare`", partial(cc.compare, shop.panel.learner(), shop.history, HORIZON, **static))
    yield Job(
        f"`simulate`, {N_REVIEWS} reviews",
        partial(cc.simulate, model, shop.history, n_reviews=N_REVIEWS, **REPEAT_ORDER, **static),
    )


def files(shop):
    long, wide, lines = (shop.folder / f"{name}.csv" for name in ("long", "wide", "lines"))
    sales = shop.sales[[*arena.KEYS, "y"]]
    pl.from_pandas(sales).write_csv(long, datetime_format="%Y-%m-%d")
    sales.pivot(index="unique_id", columns="ds", values="y").rename(columns="{:%Y-%m-%d}".format).to_csv(wide)
    pl.from_pandas(sales[sales["y"] > 0]).sort("ds").write_csv(lines, datetime_format="%Y-%m-%d")

    def peer_wide():
        return pd.read_csv(wide, index_col=0).rename(columns=pd.Timestamp).stack().reset_index()

    def peer_lines():
        rows = pd.read_csv(lines, parse_dates=["ds"])
        return rows.groupby(["unique_id", pd.Grouper(key="ds", freq="W")])["y"].sum().unstack(fill_value=0).stack()

    read = cc.read_sales
    yield Job("`read_sales`, long rows", partial(read, long), "pandas", partial(pd.read_csv, long, parse_dates=["ds"]))
    yield Job("`read_sales`, dates across", partial(read, wide), "pandas", peer_wide)
    yield Job("`read_sales`, summed to weeks", partial(read, lines, freq="W", sum=True), "pandas", peer_lines)
