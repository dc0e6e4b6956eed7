"""All of M5 through the library, beside MLForecast. Each contender has a process of its own."""

import arena
import numpy as np
import pandas as pd
from mlforecast.utils import PredictionIntervals

import covercast as cc
from timing import inputs
from timing.clocks import in_fresh_process, peak_gib, seconds, timed
from timing.warm_up import warm_up

HORIZON, N_WINDOWS = 28, 5


def library(options):
    (bare, _), (peer, peer_later), (ours, later) = (
        in_fresh_process(_run, contender, options) for contender in (_bare, _mlforecast, _covercast)
    )
    yield f"""
A fit and a forecast of {HORIZON} steps around the same LightGBM, on the {ours.pop("n_series"):,} series that are long
enough for MLForecast's intervals. Those are pooled over the series, from {N_WINDOWS} windows with a training each. GiB
is the process's peak, data included. The scores are [the arena's](benchmarks.md#every-engine), on the {HORIZON} days
that follow.
"""
    yield [bare, peer, ours]
    yield """
Then, on the fitted models. Neither side trains at night. MLForecast keeps its old errors, and covercast scores the
forecasts that came due. Repeat orders have a lead time of 3 days and a weekly review, and a later one may reuse an
earlier one's work.
"""
    yield [{"Job": job, "Seconds": spent} for job, spent in (peer_later | later).items()]


def _run(contender, options):
    warm_up()
    df = inputs.m5(options)
    # MLForecast refuses a panel in which any series is shorter than its windows, so all contenders go without.
    df = inputs.only(df, df.groupby("unique_id", observed=True)["y"].transform("size") > (N_WINDOWS + 1) * HORIZON + 1)
    panel = arena.Panel("m5", df, "D", 7, HORIZON, 1, "none", [], [])
    return contender(panel, *inputs.with_a_night(panel))


def _scored(name, spent, intervals, panel, history, night, later):
    row = {"Contender": name, "Seconds": spent, "GiB": peak_gib()}
    test = pd.concat([night, later[later["ds"] < later["ds"].max()]]).astype({"unique_id": object})
    rows = arena.score_rows(panel, history, test, intervals)
    return row | {
        "95% covers": 100 * rows["in95"].mean(),
        "In the worst quartile by volume": 100 * rows.groupby("tier")["in95"].mean().min(),
        "Scaled pinball": f"{rows['scaled'].mean():.4f}",
        "Newsvendor": f"{rows['newsvendor'].sum() / rows['y'].sum():.4f}",
    }


def _bare(panel, history, night, later):
    spent = seconds(lambda: panel.learner().fit(history).predict(HORIZON))
    return {"Contender": "The learner, with no intervals", "Seconds": spent, "GiB": peak_gib()}, {}


def _mlforecast(panel, history, night, later):
    model, windows = panel.learner(), PredictionIntervals(N_WINDOWS, HORIZON, scale_estimator="std")

    def pooled(sales):
        return model.predict(HORIZON, level=arena.LEVELS, new_df=sales, transfer_conformal="scale_aligned")

    fitting = seconds(model.fit, history, static_features=[], prediction_intervals=windows)
    intervals, predicting = timed(pooled, history)
    row = _scored("MLForecast, pooled", fitting + predicting, intervals, panel, history, night, later)
    return row, {"A night in MLForecast: pooled intervals": seconds(pooled, pd.concat([history, night]))}


def _covercast(panel, history, night, later):
    model, fitting = timed(arena.fit, panel, history)
    intervals, predicting = timed(model.predict_interval, arena.LEVELS)
    row = _scored("covercast", fitting + predicting, intervals, panel, history, night, later)
    updating = seconds(lambda: model.update(night).predict_interval(arena.LEVELS))
    forecast = model.predict_distribution()
    terms = inputs.REPEAT_ORDER | {"on_hand": inputs.stock_for(history)}
    costs = terms | {"fill_rate": None, "holding_cost": 0.02, "shortage_cost": 1}
    limits = {"lead_time_spread": 1, "pack_size": 6, "budget": 5 * len(terms["on_hand"])}
    jobs = {
        f"`interval`, {len(forecast):,} rows": forecast.interval,
        "`ppf`, 99 quantiles": lambda: forecast.ppf(np.arange(1, 100) / 100),
        "`cdf`": lambda: forecast.cdf(3),
        "`newsvendor`, each row": lambda: cc.newsvendor(forecast, 4, 1),
        "`replenish` to a fill rate": lambda: cc.replenish(forecast, **terms),
        "`replenish` by costs": lambda: cc.replenish(forecast, **costs),
        "The same with an uncertain lead time, packs and a budget": lambda: cc.replenish(forecast, **costs, **limits),
    }
    times = {"A night in covercast: `update` and `predict_interval`": updating}
    return row | {"n_series": len(terms["on_hand"])}, times | {job: seconds(call) for job, call in jobs.items()}
