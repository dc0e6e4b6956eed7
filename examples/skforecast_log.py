"""Orders from skforecast's backtest and its own bounds: `python examples/skforecast_log.py`. Needs skforecast."""

import pandas as pd
from skforecast.model_selection import TimeSeriesFold, backtesting_forecaster_multiseries
from skforecast.recursive import ForecasterRecursiveMultiSeries
from sklearn.linear_model import Ridge

from covercast import Calibrator, evaluate, newsvendor
from covercast.datasets import load_grocery

HORIZON = 5  # not a week, so that each step falls on every weekday in turn
grocery = load_grocery().query("department == 'PRODUCE'")[["unique_id", "ds", "y"]]
history = grocery[grocery.ds < "2017-10-01"]
series = dict(history.pivot(index="ds", columns="unique_id", values="y").asfreq("D").astype(float).items())


def long(forecasts: pd.DataFrame) -> pd.DataFrame:
    return forecasts.rename_axis("ds").reset_index().rename(columns={"level": "unique_id"})


forecaster = ForecasterRecursiveMultiSeries(Ridge(), lags=14, encoding=None)
bounds = {"interval": [0.1, 0.9], "interval_method": "conformal", "show_progress": False}
folds = TimeSeriesFold(steps=HORIZON, initial_train_size=140)
log = long(backtesting_forecaster_multiseries(forecaster, series, folds, "mean_absolute_error", **bounds)[1])
log["cutoff"] = log.groupby("fold").ds.transform("min") - pd.Timedelta(1, "D")
calibrator = Calibrator().fit(log, history=history)

forecaster.fit(series, store_in_sample_residuals=True)
forecast = calibrator.predict_distribution(long(forecaster.predict_interval(HORIZON, interval=[0.1, 0.9])))
print(evaluate(forecast, grocery).round(3).to_string(index=False))
print(newsvendor(forecast.total(), service_level=90)[["unique_id", "order"]].head().to_string(index=False))
