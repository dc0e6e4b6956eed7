"""The predictive distributions of a panel's forecasts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from covercast.backtesting.result import Backtest
from covercast.calibration.calibration import Calibration
from covercast.core.arrays import Floats
from covercast.core.distribution import Distribution
from covercast.core.levels import check_count, check_levels, check_probabilities, label
from covercast.errors import InputError
from covercast.forecast import paths, totals
from covercast.forecast.points import PointForecasts, interval_columns, warn_if_infinite
from covercast.limits import MAX_VALUES
from covercast.panel.frames import Frame, is_frame, numeric_column
from covercast.panel.keys import Keys
from covercast.panel.lookup import keyed_values


class Forecast:
    """One model's predictive distribution for each series and date. It does not change when its model does.

    Each query returns a frame of the id and time columns and the answer, in the kind of frame that went in.

    Attributes:
        model: the name of the point forecast, which starts each answer's column name.
        distribution: the same distributions as arrays, row for row.
    """

    def __init__(self, calibration: Calibration, points: PointForecasts, complete: Callable[[], Backtest]) -> None:
        self.calibration, self.points = calibration, points
        self._complete = complete
        self.model = calibration.model
        self.cells = points.cells(calibration)
        self.distribution: Distribution = calibration.distribution(self.cells)

    def __len__(self) -> int:
        return len(self.distribution)

    def __repr__(self) -> str:
        kind = "counts" if self.distribution.discrete else "continuous"
        return f"Forecast(model={self.model!r}, series={len(np.unique(self.cells.series))}, rows={len(self)}, {kind})"

    @property
    def keys(self) -> Keys:
        return self.points.pairs.panel.keys

    @property
    def point(self) -> Floats:
        """The learner's own forecast of each row."""
        return self.cells.of(self.calibration.point(self.points.pairs))

    def to_frame(self) -> Frame:
        """The point forecast, and the distribution's mean and median."""
        summary = {"mean": self.distribution.mean(), "q-50": self.distribution.ppf(0.5)}
        return self.points.frame({self.model: self.point, **self._named(summary)})

    def interval(self, level: ArrayLike = (80, 95), joint: bool = False) -> Frame:
        """The point forecast and closed intervals, as `{model}-lo-80` and `{model}-hi-80`.

        Args:
            level: one or more levels, in percent.
            joint: whether the band is to hold each series' whole path, and not each date by itself.
        """
        levels = check_levels(level)
        if joint:
            bounds = paths.joint_bands(self.calibration, self.cells, self.distribution, levels)
        else:
            bounds = {value: self.distribution.interval(value) for value in levels}
        return self.points.frame(interval_columns(self.model, self.point, bounds))

    def ppf(self, q: ArrayLike) -> Frame:
        """Quantiles at one or more probabilities, as `{model}-q-10` for 0.1."""
        quantiles = {p: self.distribution.ppf(p) for p in check_probabilities(q)}
        for p, values in quantiles.items():
            warn_if_infinite(f"{label(p)} quantile of {self.model}", max(p, 1 - p), values)
        return self.points.frame(self._named({f"q-{label(100 * p)}": v for p, v in quantiles.items()}))

    def cdf(self, x: Any) -> Frame:
        """P(Y <= x). A number or list applies to all rows (`{model}-cdf-3`), and a keyed frame row by row."""
        return self._at(x, "cdf", self.distribution.cdf)

    def sf(self, x: Any) -> Frame:
        """P(Y > x), with `x` as in `cdf`."""
        return self._at(x, "sf", lambda values: 1 - self.distribution.cdf(values))

    def pmf(self, x: Any) -> Frame:
        """P(Y = x) for counts, with `x` as in `cdf`."""
        if not self.distribution.discrete:
            raise InputError("pmf is for counts, and this forecast is continuous. Use cdf, or pass discrete=True.")
        return self._at(x, "pmf", self.distribution.pmf)

    def mean(self) -> Frame:
        """The distribution's mean, as `{model}-mean`."""
        return self.points.frame(self._named({"mean": self.distribution.mean()}))

    def sample(self, n: int, seed: int | None = None) -> Frame:
        """Draws with these marginals and the backtest's dependence over time and between series.

        Each column, `{model}-sample-0` onwards, is one future of the whole panel.
        """
        if check_count(n, "n") * len(self) > MAX_VALUES:
            raise InputError(
                f"{n:,} draws of {len(self):,} rows is over the limit of {MAX_VALUES:,} values. "
                f"Ask for at most {MAX_VALUES // len(self):,} at a time, with different seeds."
            )
        draws = paths.sample(self.calibration, self.complete_backtest(), self.cells, self.distribution, n, seed)
        return self.points.frame(self._named({f"sample-{i}": draw for i, draw in enumerate(draws)}))

    def total(self, steps: Any = None, by: str | Sequence[str] | None = None) -> "Forecast":
        """The calibrated forecast of a sum. With no arguments it is each series' total over all steps.

        Args:
            steps: how many of the first steps to add up: one lead time, or one a series as a mapping, a keyed
                frame or a column's name. A total's time is that of its last step.
            by: static columns whose groups of series to add up, or "all". Without `steps`, there is a total
                for each group and date.
        """
        if self.points.pairs.is_total:
            raise InputError("This is already a total over steps. Pass steps and by in one call to total.")
        forecast = self
        if by is not None:
            groups = totals.Groups.of(self.points, by)
            backtest = groups.backtest(self.complete_backtest(), self.model)
            calibration = self.calibration.on(backtest, np.bincount(groups.of_series[groups.of_series >= 0]))
            forecast = Forecast(calibration, groups.points(self.model), calibration.own_backtest)
            if steps is None:
                return forecast
        lead_times = None if steps is None else forecast.values(steps, "steps")
        points = totals.over_steps(forecast.points, lead_times)
        return Forecast(forecast.calibration.of_totals, points, forecast._complete)

    def realised(self, actuals: Frame) -> Floats:
        """What each row turned out to be, from a long frame of the original series. Totals add it up."""
        return totals.realised(self.points, actuals)

    def values(self, value: Any, name: str) -> Floats:
        """One number a row, from a number, a mapping, a keyed frame, or a static or `X_df` column's name."""
        if not isinstance(value, str):
            return keyed_values(self.keys, self.cells.series, self.cells.period, value, name)
        if value in self.points.extras:
            return numeric_column(self.points.extras, value, "X_df")
        if value in self.keys.statics:
            return numeric_column(self.keys.statics, value, "the static columns")[self.cells.series]
        known = list(dict.fromkeys([*self.points.extras, *self.keys.statics]))
        raise InputError(f"{name}='{value}' is not a column of X_df or a static column; those are {known}.")

    def complete_backtest(self) -> Backtest:
        return replace(self._complete(), is_total=self.points.pairs.is_total)

    def _at(self, x: Any, name: str, function: Callable[[Any], Floats]) -> Frame:
        if self.points.is_sum and is_frame(x) and self.keys.columns.target in x.columns and len(x) > len(self):
            asked: dict[str, Any] = {name: self.realised(x)}
        elif is_frame(x) or isinstance(x, Mapping | pd.Series | str):
            asked = {name: self.values(x, "x")}
        else:
            asked = {f"{name}-{label(value)}": value for value in np.asarray(x, float).ravel()}
        if any(np.isnan(values).any() for values in asked.values()):
            raise InputError("x has missing values.")
        return self.points.frame(self._named({column: function(values) for column, values in asked.items()}))

    def _named(self, answers: Mapping[str, Floats]) -> dict[str, Floats]:
        return {f"{self.model}-{name}": values for name, values in answers.items()}
