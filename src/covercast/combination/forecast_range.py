"""How far a backtest's forecasts strayed from recent history, and how errors follow a forecast that strays further."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from covercast import tuning
from covercast.backtesting.cases import Cases
from covercast.core.arrays import Bools, Floats, Ints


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
        history, meant_below = self.cases.history, (self.cases.floored < 0).any(axis=1) & ~self.cases.is_count[:, 0]
        returns = -np.fmin(history, 0).sum(axis=1)
        return ((returns <= tuning.MOST_RETURNS * np.nansum(history, axis=1)) & ~meant_below)[:, None]

    def size(self, values: Floats) -> Floats:
        """Values as amounts that are safe to divide by."""
        return np.maximum(values, 0) + np.where(
            self.cases.discrete, tuning.COUNT_OFFSET, tuning.UNIT_OFFSET * self.unit
        )

    def error_ratio(self, size: Floats, other: Floats, power: float) -> Floats:
        """The errors at one size over those at another. Under one unit, a count's follow no more than its root."""
        below = np.where(self.cases.discrete, min(power, tuning.COUNT_POWER), power)
        ratio = (size / other) ** below * (np.maximum(size, 1) / np.maximum(other, 1)) ** (power - below)
        return np.where(self.is_positive, ratio, 1.0)

    def growth(self, point: Floats, before: Floats, power: float) -> Floats:
        """The errors midway between this level and a forecast, over those at the level `before`."""
        return self.error_ratio((self.size(point) + self.size(self.level)) / 2, self.size(before), power)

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
class Nearest:
    """(P, H) forecasts, and the nearest ones inside a backtest's range.

    Attributes:
        point: each forecast, held to its floor.
        factor: the size of its errors over that of the nearest's.
        familiarity: one inside the range, and fading with the distance from it.
    """

    point: Floats
    inside: Floats
    factor: Floats
    familiarity: Floats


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
            expected.distance(expected.cases.floored)[known], [tuning.FORECAST_TAIL, 1 - tuning.FORECAST_TAIL]
        )
        return cls(min(float(low), 0.0), max(float(high), 0.0), _power(expected, known & expected.is_positive))

    def nearest(self, expected: Expectation) -> Nearest:
        point = expected.cases.floored
        distance = expected.distance(point)
        edge = distance.clip(self.low, self.high)
        inside = np.where(np.abs(distance - edge) > 0, expected.at(edge), point)
        return Nearest(point, inside, self.factor(expected, inside), np.exp(-np.abs(distance - edge)))

    def factor(self, expected: Expectation, other: Floats) -> Floats:
        """The size of each forecast's errors over that of another's, were both right."""
        return expected.error_ratio(expected.size(expected.cases.floored), expected.size(other), self.power)


def _power(expected: Expectation, known: Bools) -> float:
    """The elasticity of errors to the level: between series, and then within them as far as forecasts show it."""
    cases, (pair, step) = expected.cases, np.nonzero(known)
    if not len(pair):
        return tuning.USUAL_POWER
    # Errors grow with the step for reasons of their own, so each series' step is a group.
    keys, group = np.unique(
        np.unique(cases.series, return_inverse=True)[1][pair] * known.shape[1] + step, return_inverse=True
    )
    sizes = [expected.size(cases.actual), np.abs(cases.errors) + tuning.UNIT_OFFSET * expected.unit]
    level, error = (_means(each[known], group) for each in sizes)

    # A count that seldom sells errs by whatever the learner's least forecast is, which says nothing of growth.
    usual = _means(expected.size(expected.level)[known], group)
    sells = usual >= cases.mostly_counts
    x, y = (_departures(np.log(each[sells]), keys[sells] % known.shape[1]) for each in (usual, error))
    prior = tuning.BETWEEN_PRIOR * known.shape[1]
    between = (x @ y + prior * tuning.USUAL_POWER) / (x @ x + prior)

    if cases.mostly_counts:
        # Counts share their unit, so an item that grows tenfold can be told by those that sell ten times as much.
        return float(np.clip(between, tuning.COUNT_POWER, 1))

    # A forecast's moves count only as far as outcomes moved with them, or its noise would pull the power to zero.
    moves = _departures(np.log(expected.size(cases.point))[known], group)
    by_level, by_error = moves @ (sizes[0][known] / level[group]), moves @ (sizes[1][known] / error[group])
    share, prior = np.maximum(by_level, 0) / (moves @ moves + 1e-12), tuning.WITHIN_PRIOR * known.shape[1]
    power = (share * by_error + prior * between) / (share * by_level + prior)
    return float(np.clip(power, 0, 1))


def _means(values: Floats, group: Ints) -> Floats:
    return np.bincount(group, values) / np.maximum(np.bincount(group), 1)


def _departures(values: Floats, group: Ints) -> Floats:
    return values - _means(values, group)[group]
