"""A recursive LightGBM with the lags that suit a calendar: what "auto" is where an MLForecast is needed."""

from dataclasses import replace
from typing import Any

from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean, RollingStd, SeasonalRollingMean

from covercast.learners.adapters import AdapterOptions
from covercast.learners.ml import MLLearner
from covercast.panel.calendar import Calendar

# Past five minutes, a day is too many lags.
_LONGEST_SEASON = 288


def recursive_learner(options: AdapterOptions, calendar: Calendar, n_times: int) -> MLLearner:
    # Rows that lack their longer lags are most of what a short history has.
    options = replace(options, fit={**options.fit, "dropna": False})
    return MLLearner(recursive_forecaster(calendar, n_times), options, relative=True)


def recursive_forecaster(calendar: Calendar, n_times: int) -> MLForecast:
    """The features, with the seasons that so many times can show. Its model is for a `RelativeRegressor`."""
    seasons, windows, date_parts = _features(calendar)
    seasons = [season for season in seasons if 1.5 * season <= n_times]
    transforms: dict[int, list[Any]] = {season: [SeasonalRollingMean(season, 4, min_samples=1)] for season in seasons}
    recent = [*(RollingMean(size, min_samples=1) for size in windows), RollingStd(windows[-1], min_samples=2)]
    # One thread: on a busy machine LightGBM's threads wait for each other, at many times the cost.
    model = LGBMRegressor(
        learning_rate=0.08, colsample_bytree=0.6, reg_lambda=20, n_jobs=1, random_state=0, verbosity=-1
    )
    return MLForecast(
        models={"lgbm": model},
        freq=calendar.offset,
        lags=sorted({1, 2, 3, *seasons, *(season + 1 for season in seasons)}),
        lag_transforms={1: recent, **transforms},
        date_features=date_parts if seasons else [],
    )


def _features(calendar: Calendar) -> tuple[list[int], list[int], list[str]]:
    """The seasons; a short, a middling and a long average; and the parts of a date that place it in its season."""
    season = calendar.season
    if calendar.cycle is None:
        return [], [4, 12, 36], []
    if season == 1:
        return [], [2, 4, 8], []
    if season > _LONGEST_SEASON:
        return [], [5, 20, 60], []
    if calendar.cycle == "day":
        return [season, 7 * season], [season, 3 * season, 7 * season], ["hour", "dayofweek"]
    if calendar.cycle == "week":
        return [season], [season, 4 * season, (13 if season == 7 else 12) * season], ["dayofweek"]
    if season > 18:
        return [season], [4, 13, 52], ["week"]
    return [season], [max(season // 4, 2), season, 2 * season], ["month"]
