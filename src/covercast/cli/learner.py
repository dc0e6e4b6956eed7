"""The forecaster that the command line uses unless it is given one."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean, RollingStd, SeasonalRollingMean
from numpy.typing import NDArray

MAX_TRAINING_ROWS = 1_500_000
_PAST_VALUE = re.compile(r"lag\d+$|(seasonal_)?rolling_mean_lag\d")


@dataclass(frozen=True)
class Rhythm:
    """What tends to repeat at one frequency.

    Attributes:
        seasons: The lengths of its cycles in steps, shortest first.
        windows: The lengths of a short, a middling and a long average.
        calendar: The parts of the date that place a step within the first cycle.
    """

    seasons: tuple[int, ...]
    windows: tuple[int, int, int]
    calendar: tuple[str, ...] = ()


def rhythm(freq: str | int, times: pd.Index) -> Rhythm:
    """The cycles to look for in data of this frequency, whose distinct times are given in order."""
    if isinstance(freq, int) or len(times) < 2:
        return Rhythm((), (4, 12, 36))
    if freq == "B":
        return Rhythm((5,), (5, 20, 60), ("dayofweek",))
    days = np.median(np.diff(times.values) / np.timedelta64(1, "D"))
    if days < 1 / 288:
        return Rhythm((), (5, 20, 60))
    if days < 1:
        day = max(round(1 / days), 2)
        return Rhythm((day, 7 * day), (day, 3 * day, 7 * day), ("hour", "dayofweek"))
    if days < 2:
        return Rhythm((7,), (7, 28, 91), ("dayofweek",))
    if days < 20:
        return Rhythm((round(364 / days),), (4, 13, 52), ("week",))
    if days < 200:
        year = round(365 / days)
        return Rhythm((year,), (max(year // 4, 2), year, 2 * year), ("month",))
    return Rhythm((), (2, 4, 8))


class RelativeLGBM(LGBMRegressor):
    """LightGBM on each row's departure from its own recent level, in units of its own recent spread.

    Trees cannot extrapolate, and learn nothing about a small seller from a large one. Seen this way all
    series share one pattern, a trend stays within the range seen in training, and a new item needs no
    fitted scaler.
    """

    def _relative(self, X: pd.DataFrame) -> tuple[pd.DataFrame, NDArray[np.float64], NDArray[np.float64]]:
        _, middling, _ = (name for name in X if name.startswith("rolling_mean_lag1_"))
        past = [name for name in X if _PAST_VALUE.match(name)]
        (deviation,) = (name for name in X if name.startswith("rolling_std_lag1_"))
        level = np.nan_to_num(X[middling].to_numpy(float))
        spread = np.nan_to_num(X[deviation].to_numpy(float)) + 0.05 * np.abs(level)
        unit = np.where(spread > 0, spread, self.least_unit_)
        relative = {name: ((X[name] - level) / unit).astype(np.float32) for name in past}
        return X.assign(**relative, **{deviation: np.abs(level) / unit}, _unit=spread), level, unit

    def fit(self, X: pd.DataFrame, y: Any, sample_weight: Any = None) -> "RelativeLGBM":  # type: ignore[override]
        """Train on at most `MAX_TRAINING_ROWS` rows, past which more rows add time and little else."""
        # A spread from one or two values can be near zero by chance, and such rows would drown the rest.
        settled = X["lag3"].notna()
        rows = np.flatnonzero(settled) if settled.sum() > 1 else np.arange(len(X))
        if len(rows) > MAX_TRAINING_ROWS:
            rows = np.sort(np.random.default_rng(0).choice(rows, MAX_TRAINING_ROWS, replace=False))
        y = np.asarray(y)[rows].astype(float)
        self.least_unit_ = np.quantile(np.abs(y[y != 0]), 0.05) / 2 if y.any() else 1.0
        features, level, unit = self._relative(X.iloc[rows])
        weight = None if sample_weight is None else np.asarray(sample_weight)[rows]
        super().fit(features, np.clip((y - level) / unit, -10, 10), sample_weight=weight)
        return self

    def predict(self, X: pd.DataFrame) -> NDArray[np.float64]:  # type: ignore[override]
        """Forecast in the target's own units."""
        features, level, unit = self._relative(X)
        return level + unit * np.asarray(super().predict(features))


def default_estimator() -> RelativeLGBM:
    """The regressor inside the default learner."""
    # One thread: on a busy machine LightGBM's threads wait for each other, at many times the cost.
    return RelativeLGBM(learning_rate=0.08, colsample_bytree=0.6, reg_lambda=20, n_jobs=1, random_state=0, verbosity=-1)


def default_learner(freq: str | int, times: pd.Series) -> MLForecast:
    """A global LightGBM forecaster with the cycles that this time column is long enough to show."""
    distinct = pd.Index(times.unique()).sort_values()
    cycle = rhythm(freq, distinct)
    seasons = [season for season in cycle.seasons if 1.5 * season <= len(distinct)]
    transforms: dict[int, list[Any]] = {1: [RollingMean(size, min_samples=1) for size in cycle.windows]}
    transforms[1].append(RollingStd(cycle.windows[-1], min_samples=2))
    for season in seasons:
        transforms[season] = [SeasonalRollingMean(season, 4, min_samples=1)]
    return MLForecast(
        models={"lgbm": default_estimator()},
        freq=freq,
        lags=sorted({1, 2, 3, *seasons, *(season + 1 for season in seasons)}),
        lag_transforms=transforms,
        date_features=list(cycle.calendar) if seasons else [],
    )
