"""Small seeded panels and learners that the tests share."""

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean
from scipy import stats
from seeds import margin, rng, seed, slack
from sklearn.linear_model import LinearRegression

from covercast import ConformalForecaster, newsvendor

KEYS = ["unique_id", "ds"]


def long_frame(values, times=None, ids=None):
    """A panel from a (series, periods) array."""
    n_series, length = np.shape(values)
    times = pd.date_range("2023-01-01", periods=length) if times is None else pd.Index(times)
    ids = [f"s{i:03}" for i in range(n_series)] if ids is None else ids
    rows = np.tile(np.arange(length), n_series)
    return pd.DataFrame({"unique_id": np.repeat(ids, length), "ds": times[rows], "y": np.ravel(values)})


def _sales_rate(n_series, series, day, promo):
    return np.geomspace(2, 40, n_series)[series] * (1 + 0.3 * np.sin(day * 2 * np.pi / 7)) * (1 + promo)


def sales(n_series=6, length=90, seed=0, features=False, times=None, counts=True):
    """Weekly-seasonal demand; with `features`, a static `store` and a known-future `promo` and `price`."""
    random = rng(seed)
    promo = random.random((n_series, length)) < 0.2 * features
    rate = _sales_rate(n_series, np.arange(n_series)[:, None], np.arange(length), promo)
    df = long_frame(random.poisson(rate) if counts else random.gamma(9, rate / 9), times)
    if features:
        df["store"] = np.repeat(np.arange(n_series) % 2, length)
        df["promo"] = promo.ravel().astype(int)
        df["price"] = random.uniform(1, 2, len(df)).round(2)
    return df


def sales_law(rows, n_series, counts=True):
    """The true law of some rows of a daily `sales` panel."""
    series, day = rows["unique_id"].str[1:].astype(int), (rows["ds"] - pd.Timestamp("2023-01-01")).dt.days
    rate = np.asarray(_sales_rate(n_series, series, day, rows.get("promo", 0)))
    return stats.poisson(rate) if counts else stats.gamma(9, scale=rate / 9)


def split(df, periods):
    """The history, and the last `periods` dates."""
    late = df["ds"] >= np.sort(df["ds"].unique())[-periods]
    return df[~late], df[late]


def linear(freq="D", **options):
    options = {"lags": [1, 7], "lag_transforms": {1: [RollingMean(7)]}, **options}
    return MLForecast({"m": LinearRegression()}, freq, **options)


def trees(n_estimators=10):
    return LGBMRegressor(n_estimators=n_estimators, min_child_samples=5, verbosity=-1, n_jobs=1)


def boosted(freq="D", **options):
    return MLForecast({"m": trees()}, freq, **{"lags": [1, 7], **options})


def fitted(df, learner=None, horizon=4, static_features=None, **options):
    options = {"random_state": seed(), **options}
    return ConformalForecaster(learner or linear(), horizon, **options).fit(df, static_features=static_features)


def numbers(frame):
    """A result's answers as an array, for pandas or Polars."""
    return np.column_stack([frame[c].to_numpy() for c in frame.columns if c == "m" or c.startswith("m-")])


def true_coverage(intervals, law, level, model="m"):
    """Each row's chance of holding a draw from `law`, which is free of the luck of one test set."""
    low, high = (intervals[f"{model}-{side}-{level}"].to_numpy() for side in ("lo", "hi"))
    return law.cdf(high) - law.cdf(np.nextafter(low, -np.inf))


def n_outcomes(model):
    """The distinct outcomes behind a model's scores, since windows that overlap score the same ones again.

    Where errors persist along a path, as a walk's do, only this many over the horizon are independent.
    """
    return len(model.backtest_.to_frame().drop_duplicates(KEYS))


def coverage_slack(p, n_scores, by_series):
    """How far mean true coverage may stray from `p`, by the luck of the scores and of each series' history."""
    return np.hypot(slack(p, n_scores), margin(by_series))


def cv_frame(errors, step_size=1):
    """A cross-validation frame of one series whose (origins, horizon) errors are given; time is integer."""
    n_origins, horizon = np.shape(errors)
    cutoff = np.repeat(np.arange(n_origins) * step_size, horizon)
    ds = cutoff + np.tile(np.arange(1, horizon + 1), n_origins)
    return pd.DataFrame({"unique_id": "a", "ds": ds, "cutoff": cutoff, "y": 0.0, "m": -np.ravel(errors)})


def next_points(cv, horizon=1, value=0.0):
    """Point forecasts for the steps after a cross-validation frame."""
    ids, steps = cv["unique_id"].unique(), cv["ds"].max() + np.arange(1, horizon + 1)
    return pd.DataFrame({"unique_id": np.repeat(ids, horizon), "ds": np.tile(steps, len(ids)), "m": value})


def changed(df, item, first, last, **columns):
    """With new values for one series, from one step to another, counted back from the last date as 1."""
    back = df["ds"].rank(method="dense", ascending=False)
    rows = (df["unique_id"] == item) & back.between(last, first)
    df = df.assign(**{name: False for name in columns if name not in df}).astype({"y": float})
    for name, value in columns.items():
        df.loc[rows, name] = value
    return df


def orders(model, steps=None, X_df=None):
    """Each series' 95% order."""
    total = model.predict_distribution(X_df=X_df).total(steps)
    return newsvendor(total, service_level=95).set_index("unique_id")["order"]
