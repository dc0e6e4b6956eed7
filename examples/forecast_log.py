"""Intervals from nothing but a table of past forecasts: `python examples/forecast_log.py`."""

import pandas as pd

from covercast import Calibrator, evaluate
from covercast.datasets import load_grocery

HORIZON = 7
TODAY = pd.Timestamp("2017-09-30")
grocery = load_grocery().query("department == 'PRODUCE'")[["unique_id", "ds", "y"]]


def forecast(cutoff: pd.Timestamp) -> pd.DataFrame:
    """Each weekday's mean over the last four weeks. A neural network or a planner's sheet would do as well."""
    recent = grocery[(grocery.ds <= cutoff) & (grocery.ds > cutoff - pd.Timedelta(28, "D"))]
    means = recent.groupby(["unique_id", recent.ds.dt.dayofweek.rename("weekday")]).y.mean().rename("weekday_mean")
    dates = pd.date_range(cutoff, periods=HORIZON + 1)[1:]
    future = pd.DataFrame({"ds": dates, "weekday": dates.dayofweek, "cutoff": cutoff})
    return means.reset_index().merge(future).drop(columns="weekday")


history = grocery[grocery.ds <= TODAY]
cutoffs = pd.date_range(end=TODAY - pd.Timedelta(HORIZON, "D"), periods=20, freq="5D")
past = pd.concat(map(forecast, cutoffs)).merge(history)

intervals = Calibrator().fit(past, history=history).predict_interval(forecast(TODAY), level=[80, 95])
print(evaluate(intervals, grocery).round(3).to_string(index=False))
