"""Past volatility that follows the forecast, and what it tells a total about its steps."""

from dataclasses import dataclass, replace

import numpy as np

from covercast import tuning
from covercast.backtesting.cases import Cases
from covercast.calibration.spreads.history import HistorySpread
from covercast.calibration.spreads.protocol import LocationScale, SpreadModel, WrappingSpread
from covercast.combination.forecast_range import Expectation, ForecastRange
from covercast.core.arrays import Floats, row_mean
from covercast.core.sums import stretch


@dataclass(frozen=True)
class PlainSpread(SpreadModel):
    """Past volatility, which rises and falls with the forecast."""

    history: HistorySpread
    forecast_range: ForecastRange

    description = "errors over past volatility (a learned scale did not prove better)"

    @classmethod
    def of(cls, cases: Cases) -> PlainSpread:
        history, located = HistorySpread().cross_fit(cases, 0)
        known = np.isfinite(cases.errors)
        return cls(history, ForecastRange.fit(_recent_mean(cases, located.scale), known))

    def locate(self, cases: Cases) -> LocationScale:
        located = self.history.locate(cases)
        expected = _recent_mean(cases, located.scale)
        near = self.forecast_range.nearest(expected)
        # Volatility was measured at the level of the whole window.
        growth = expected.growth(near.inside, _mean(cases, cases.history), self.forecast_range.power)
        return replace(located, location=near.point, scale=located.scale * near.factor * growth)

    def as_usual(self, cases: Cases) -> tuple[Floats, Floats, Floats]:
        """Forecasts with recent history in the place of those far outside the range.

        Returns:
            Those, the factor on their errors, and for the ones replaced a rough error, up to an ordinary step's.
        """
        expected = _recent_mean(cases, self.history.locate(cases).scale)
        near = self.forecast_range.nearest(expected)
        usual = near.inside + (1 - near.familiarity) * (expected.level - near.inside)
        factor = self.forecast_range.factor(expected, usual)
        return usual, factor, (1 - near.familiarity) * np.minimum(factor, 1) * expected.unit


@dataclass(frozen=True)
class StepwiseTotal(WrappingSpread):
    """A model of totals that believes single steps outside the range, such as closed days, which a sum would hide."""

    steps: PlainSpread
    growth: float

    def locate(self, cases: Cases) -> LocationScale:
        usual, factor, unusual_error = self.steps.as_usual(cases.steps())
        located = self.model.locate(replace(cases, step_point=usual))
        scale = located.scale * stretch(factor, np.abs(usual), cases.accumulate, self.growth)
        # Unusual steps are most likely one event, so that part of their error repeats.
        scale = np.hypot(scale, cases.accumulate(unusual_error))
        return replace(located, location=cases.floored, scale=scale)


def _mean(cases: Cases, history: Floats) -> Floats:
    """(P, H) the mean of some history as a forecast; without any, the learner's."""
    blank = np.isnan(history).all(axis=1, keepdims=True)
    return np.where(blank, cases.point, row_mean(history)[:, None] * cases.periods)


def _recent_mean(cases: Cases, unit: Floats) -> Expectation:
    return Expectation(cases, _mean(cases, cases.history[:, -max(cases.season, tuning.TREND_WIDTH) :]), unit)
