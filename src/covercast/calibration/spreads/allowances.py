"""Allowances for what a backtest cannot show. Each only widens intervals."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covercast import tuning
from covercast.backtesting.cases import Cases
from covercast.backtesting.volatility import row_mean
from covercast.calibration.spreads.protocol import LocationScale
from covercast.core.arrays import Bools, Floats


def _ages(cases: Cases) -> Floats:
    """(P, 1) how many periods of history each pair has, counting none as one."""
    return np.maximum(np.isfinite(cases.history).sum(axis=1, keepdims=True), 1.0)


def _heights(cases: Cases) -> Floats:
    """(P, H) each forecast over the root mean square of its history; zero where that is nothing to go by."""
    usual = np.sqrt(row_mean(cases.history**2))[:, None] + cases.discrete
    return np.abs(cases.point) / cases.periods / np.where(usual > 0, usual, np.inf)


@dataclass(frozen=True)
class TrainingRange:
    """The range of forecasts that a backtest held. Beyond it, the scale is widened.

    Attributes:
        least_age: the periods of history that all but a few of its pairs had.
        most_height: how many times their histories' size its highest forecasts were.
    """

    least_age: float
    most_height: float

    @classmethod
    def of(cls, cases: Cases, known: Bools) -> Self:
        height = np.quantile(np.append(_heights(cases)[known], 0), tuning.HIGH_QUANTILE)
        return cls(float(np.quantile(_ages(cases), tuning.YOUNG_QUANTILE)), max(1.0, float(height)))

    def widened(self, located: LocationScale, cases: Cases) -> LocationScale:
        def doubt(age: Floats | float) -> Floats:
            # A young series' volatility is unsure, and so is its level, whose error repeats in a total.
            return ((1 + tuning.YOUNG_DOUBT / age) * (1 + cases.periods / age)) ** tuning.YOUNG_POWER

        young = np.maximum(doubt(_ages(cases)) / doubt(self.least_age), 1)
        # Errors grow by between the root of the forecast, as for counts, and all of it.
        high = np.clip(_heights(cases) / self.most_height, 1, tuning.HIGHEST_RATIO) ** tuning.HIGH_POWER
        return replace(located, scale=_floored(located.scale, cases.discrete) * young * high)


def _floored(scale: Floats, discrete: bool) -> Floats:
    return np.maximum(scale, tuning.LEAST_COUNT_SCALE) if discrete else scale


def blurred(location: Floats, unit: Floats, rng: np.random.Generator) -> Floats:
    """Held-out centres, moved at random by a sliver of their unit.

    On a near-exact series, a stale learner's bias can cancel the baselines' to the last digit, and will not once
    it is refitted. On noisy series this changes next to nothing.
    """
    return location + tuning.BLUR * unit * rng.standard_normal(unit.shape)


def for_scoring(located: LocationScale, discrete: bool, margin: float, rng: np.random.Generator) -> LocationScale:
    """The centre and spread by which to score the backtest's own cells, whose scores grow by a share `margin`.

    A few quiet counts are scored as if they had sold one more, since a dormant item can sell even if none did
    in the backtest.
    """
    scale = _floored(located.scale, discrete)
    woken = discrete & (scale <= tuning.LEAST_COUNT_SCALE) & (rng.random(scale.shape) < tuning.CHANCE_OF_WAKING)
    return LocationScale(located.location - woken, scale / (1 + margin), located.stratum)
