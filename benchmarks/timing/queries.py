"""Totals and samples: the queries that need more than the forecast's own rows."""

import tempfile
from pathlib import Path

import arena
from lightgbm import LGBMRegressor

import covercast as cc
from timing.clocks import seconds
from timing.inputs import DAYS, HORIZON, LEVELS, shrunk, simulated, with_a_night
from timing.warm_up import warm_up

QUERIES = {
    "`total`, 7 steps": lambda forecast: forecast.total(7).interval(LEVELS),
    "`total(by=)`": lambda forecast: forecast.total(7, "department").interval(LEVELS),
    "`sample`, 20 draws": lambda forecast: forecast.sample(20, 0),
}


class CountedRegressor(LGBMRegressor):
    n_fits = 0

    def fit(self, X, y, sample_weight=None):
        CountedRegressor.n_fits += 1
        return super().fit(X, y, sample_weight=sample_weight)


def totals_and_samples(options):
    warm_up()
    yield f"""
On simulated daily panels of {DAYS} days around a LightGBM, {HORIZON} steps ahead. A large panel's backtest holds only
a sample of the series. Each query gets its own copy of the fitted model. It is asked once, then again, and then once
after a night's `update`. Fits counts the trainings of the learner during all three.
"""
    yield [row for n_series in (300, 30_000) for row in _rows(shrunk(n_series, options))]


def _rows(n_series):
    panel = simulated(n_series)
    history, night, later = with_a_night(panel)
    learner = panel.learner()
    learner.models = {arena.MODEL: CountedRegressor(**learner.models[arena.MODEL].get_params())}
    before = CountedRegressor.n_fits
    fitted = cc.ConformalForecaster(learner, HORIZON).fit(history, panel.static)
    if CountedRegressor.n_fits == before:
        raise RuntimeError("Fits are not being counted.")
    plan = panel.future(panel.df[panel.df["ds"] > history["ds"].max()])
    with tempfile.TemporaryDirectory() as folder:
        fitted.save(path := Path(folder, "model.zip"))
        for name, query in QUERIES.items():
            model, before = fitted.load(path), CountedRegressor.n_fits
            forecast = model.predict_distribution(X_df=plan)
            times = {"First": seconds(query, forecast), "Again": seconds(query, forecast)}
            forecast = model.update(night).predict_distribution(X_df=panel.future(later))
            times["First after an update"] = seconds(query, forecast)
            size = {"Series": n_series, "Rows": len(forecast)}
            yield {"Query": name, **size, **times, "Fits": CountedRegressor.n_fits - before}
