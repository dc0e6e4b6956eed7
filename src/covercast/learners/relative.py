"""A regressor that sees every series on one scale."""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from covercast.core.arrays import Floats
from covercast.errors import InputError

MAX_TRAINING_ROWS = 1_500_000
_PAST_VALUE = re.compile(r"lag\d+$|(seasonal_)?rolling_mean_lag\d")
_OWN_WINDOW = re.compile(r"rolling_(mean|std)_lag1_")


def check_names(features: Iterable[Any], own: Container[str]) -> None:
    """The regressor finds its inputs by name."""
    if taken := [name for name in map(str, features) if name in own or _OWN_WINDOW.match(name)]:
        raise InputError(f'"auto" names its own features as {taken} are named. Rename or drop those columns.')


@dataclass(eq=False, repr=False)
class RelativeRegressor(BaseEstimator):
    """A regressor on each row's departure from its own recent level, in units of its own recent spread.

    Trees cannot extrapolate, and learn nothing about a small seller from a large one. Seen this way all
    series share one pattern, a trend stays within the range seen in training, and a new item needs no
    fitted scaler.

    Attributes:
        least_unit: the spread of a row that has none.
    """

    regressor: Any
    least_unit: float = 1.0

    def _relative(self, X: pd.DataFrame) -> tuple[pd.DataFrame, Floats, Floats]:
        _, middling, _ = (name for name in X if name.startswith("rolling_mean_lag1_"))
        past = [name for name in X if _PAST_VALUE.match(name)]
        (deviation,) = (name for name in X if name.startswith("rolling_std_lag1_"))
        level = np.nan_to_num(X[middling].to_numpy(float))
        spread = np.nan_to_num(X[deviation].to_numpy(float)) + 0.05 * np.abs(level)
        unit = np.where(spread > 0, spread, self.least_unit)
        relative = {name: ((X[name] - level) / unit).astype(np.float32) for name in past}
        # Text reaches here only where the unwrapped MLForecast is given it.
        text = {name: X[name].astype("category") for name, dtype in X.dtypes.items() if dtype.type in (np.object_, str)}
        X = X.assign(**relative, **text, **{deviation: np.abs(level) / unit}, _unit=spread)
        # LightGBM takes neither dates nor names with punctuation.
        X = X.select_dtypes(exclude=["datetime", "datetimetz", "timedelta"])
        return X.set_axis([f"x{place}" for place in range(X.shape[1])], axis=1), level, unit

    def fit(self, X: pd.DataFrame, y: Any, sample_weight: Any = None) -> Self:
        """Train on at most `MAX_TRAINING_ROWS` rows, past which more rows add time and little else."""
        # A spread from one or two values can be near zero by chance, and such rows would drown the rest.
        settled = X["lag3"].notna() & (True if sample_weight is None else np.asarray(sample_weight) > 0)
        rows = np.flatnonzero(settled) if settled.sum() > 1 else np.arange(len(X))
        if len(rows) > MAX_TRAINING_ROWS:
            rows = np.sort(np.random.default_rng(0).choice(rows, MAX_TRAINING_ROWS, replace=False))
        y = np.asarray(y)[rows].astype(float)
        self.least_unit = np.quantile(np.abs(y[y != 0]), 0.05) / 2 if y.any() else 1.0
        features, level, unit = self._relative(X.iloc[rows])
        weight = None if sample_weight is None else np.asarray(sample_weight)[rows]
        self.regressor.fit(features, np.clip((y - level) / unit, -10, 10), sample_weight=weight)
        return self

    @property
    def feature_importances_(self) -> Floats:
        """The regressor's, for each feature that is not a date. The spread that is added here is left out."""
        return np.asarray(self.regressor.feature_importances_[:-1])

    def predict(self, X: pd.DataFrame) -> Floats:
        """Forecast in the target's own units."""
        features, level, unit = self._relative(X)
        return level + unit * np.asarray(self.regressor.predict(features))
