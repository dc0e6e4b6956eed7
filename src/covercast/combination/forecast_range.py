"""How far a backtest's forecasts strayed from recent history, and how errors follow a forecast that strays further."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from covercast import tuning
from covercast.backtesting.cases import Cases
from covercast.core.arrays import Bools, Floats


@dataclass(frozen=True)
class Expectation:
    """What recent history alone suggests for each (P, H) cell, against which a forecast is measured.

    Attributes:
        level: the outcome that it suggests.
        unit: a rough size of the error.
    """

    cases: Cases
    level: Floats
    unit: Floats

    @cached_property
    def is_positive(self) -> Bools:
        """(P, 1) whether values are amounts, but for a few returns, so that ratios mean something."""
        history, meant_below = self.cases.history, (self.cases.floored < 0).any(axis=1) & (not self.cases.discrete)
        returns = -np.fmin(history, 0).sum(axis=1)
        return ((returns <= tuning.MOST_RETURNS * np.nansum(history, axis=1)) & ~meant_below)[:, None]

    def size(self, values: Floats) -> Floats:
        """Values as amounts that are safe to divide by."""
        return np.maximum(values, 0) + (tuning.COUNT_OFFSET if self.cases.discrete else tuning.UNIT_OFFSET * self.unit)

    def growth(self, point: Floats, before: Floats) -> Floats:
        """The ratio to `before` of the level at which errors are made, which is midway to a forecast."""
        return np.where(self.is_positive, (self.size(point) + self.size(self.level)) / (2 * self.size(before)), 1)

    def distance(self, point: Floats) -> Floats:
        """In units near the level, but on a log scale: a forecast of nothing is far away, however noisy the series."""
        by_ratio = np.log(self.size(point) / self.size(self.level)) / np.log1p(self.unit / self.size(self.level))
        return np.where(self.is_positive, by_ratio, (point - self.level) / self.unit)

    def at(self, distance: Floats) -> Floats:
        """The inverse of `distance`."""
        size = self.size(self.level)
        by_ratio = np.maximum(self.level, 0) + size * np.expm1(distance * np.log1p(self.unit / size))
        return np.where(self.is_positive, by_ratio, self.level + distance * self.unit)


@dataclass(frozen=True)
class ForecastRange:
    """A backtest says nothing of a forecast outside its range, so that forecast is believed.

    It is treated as the nearest forecast inside, with every error multiplied by a power of the ratio between the two.

    Attributes:
        low: the least distance of a forecast from what recent history suggested.
        high: the greatest.
        power: a half for Poisson counts, one for errors in proportion, and zero for errors of a fixed size.
    """

    low: float
    high: float
    power: float

    @classmethod
    def fit(cls, expected: Expectation, known: Bools) -> Self:
        """The range of the known cells, less a sliver at each end."""
        low, high = np.quantile(
            expected.distance(expected.cases.floored)[known], [tuning.RANGE_TAIL, 1 - tuning.RANGE_TAIL]
        )
        return cls(min(float(low), 0.0), max(float(high), 0.0), _power(expected, known & expected.is_positive))

    def nearest(self, expected: Expectation) -> tuple[Floats, Floats, Floats]:
        """(P, H) each forecast held to its floor, the nearest one inside the range, and the factor on its errors."""
        point = expected.cases.floored
        distance = expected.distance(point)
        outside = (distance < self.low) | (distance > self.high)
        inside = np.where(outside, expected.at(distance.clip(self.low, self.high)), point)
        factor = (expected.size(point) / expected.size(inside)) ** self.power
        return point, inside, np.where(expected.is_positive, factor, 1.0)


def _power(expected: Expectation, known: Bools) -> float:
    """The slope of log error on log forecast within series, pulled to a prior as far as forecasts have not varied."""
    cases = expected.cases
    least = tuning.COUNT_POWER * cases.discrete
    if not known.any():
        return tuning.USUAL_POWER
    size = np.log(expected.size(cases.point) + expected.size(expected.level))
    error = np.log(np.abs(cases.errors) + tuning.UNIT_OFFSET * expected.unit)
    # Errors grow with the step for reasons of their own, so each series' step is a group.
    series = np.unique(cases.series, return_inverse=True)[1]
    group = (series[:, None] * known.shape[1] + np.arange(known.shape[1]))[known]
    x, y = size[known], error[known]
    x -= (np.bincount(group, x) / np.maximum(np.bincount(group), 1))[group]
    prior = tuning.POWER_PRIOR * known.shape[1]
    return float(np.clip((x @ y + prior * tuning.USUAL_POWER) / (x @ x + prior), least, 1))
