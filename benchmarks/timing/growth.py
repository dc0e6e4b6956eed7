"""How time and memory grow with the data. Each row has a process of its own."""

import arena

import covercast as cc
from timing.clocks import forget_peak, in_fresh_process, peak_gib, resident_gib, seconds
from timing.inputs import DAYS, FEW_TREES, HORIZON, LEVELS, LightPanel, shrunk, simulated, with_a_night
from timing.warm_up import warm_up

ABOUT_MEMORY = "Added GiB is the process's peak, less what it held before with its imports and the data."


def default_method(options):
    sizes = ((1000, 300), (10_000, 300), (1000, 3000))
    yield f"The default method around a LightGBM of {FEW_TREES} trees, on simulated daily panels. {ABOUT_MEMORY}"
    yield [in_fresh_process(_row, "default", shrunk(n_series, options), days) for n_series, days in sizes]


def engines_of_many_models(options):
    yield f"""
TSCQR trains a LightGBM of {FEW_TREES} trees for the centre and for each bound of {len(LEVELS)} intervals. EnbPI trains
{cc.EnbPI().n_estimators} of them. The panels are simulated. {ABOUT_MEMORY}
"""
    yield [
        in_fresh_process(_row, engine, shrunk(n_series, options), DAYS)
        for engine in ("tscqr", "enbpi")
        for n_series in (3000, 30_000)
    ]


def _row(engine, n_series, days):
    warm_up()
    panel, method = simulated(n_series, days, LightPanel), arena.METHODS[engine]
    history, night, later = with_a_night(panel)
    plan, next_plan = panel.future(panel.df[panel.df["ds"] > history["ds"].max()]), panel.future(later)
    model = cc.ConformalForecaster(panel.learner(quantiles=engine == "tscqr"), HORIZON, method=method)
    forget_peak()
    before = resident_gib()
    return {
        "Engine": type(method).__name__,
        "Series": n_series,
        "Days": days,
        "Fit and intervals": seconds(lambda: model.fit(history, panel.static).predict_interval(LEVELS, X_df=plan)),
        "Update and intervals": seconds(lambda: model.update(night).predict_interval(LEVELS, X_df=next_plan)),
        "Peak GiB": peak_gib(),
        "Added GiB": peak_gib() - before,
    }
