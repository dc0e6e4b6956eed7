"""Allowances for what a backtest cannot show. Each only widens intervals."""

from dataclasses import dataclass

import numpy as np

from covercast.core.arrays import Bools, Floats
from covercast.methods.scales.cases import Cases, Shape
from covercast.methods.scales.history import row_mean, running

_LEAST_COUNT_SCALE = 0.1
_CHANCE_OF_WAKING = 1 / 300
_BLUR = 0.015


def _ages(cases: Cases) -> Floats:
    """(P, 1) how many periods of history each pair has, counting none as one."""
    return np.maximum(np.isfinite(cases.history).sum(axis=1, keepdims=True), 1.0)


def _periods(cases: Cases) -> Floats:
    """(H,) how many periods each step's target covers."""
    steps = np.arange(1.0, cases.point.shape[1] + 1)
    return steps if cases.cumulative else np.ones_like(steps)


def _heights(cases: Cases) -> Floats:
    """(P, H) each forecast over the root mean square of its history; zero where that is nothing to go by."""
    usual = np.sqrt(row_mean(cases.history**2))[:, None] + cases.discrete
    return np.abs(running(cases.point, cases)) / _periods(cases) / np.where(usual > 0, usual, np.inf)


@dataclass(frozen=True)
class Experience:
    """The range of forecasts that a backtest held. Beyond it, the scale is widened.

    Attributes:
        youngest: the periods of history that all but a tenth of its pairs had.
        tallest: how many times their histories' size its highest forecasts were.
    """

    youngest: float
    tallest: float

    @classmethod
    def of(cls, cases: Cases, known: Bools) -> "Experience":
        """The range of the known cells."""
        tallest = np.quantile(np.append(_heights(cases)[known], 0), 0.999)
        return cls(float(np.quantile(_ages(cases), 0.1)), max(1.0, float(tallest)))

    def widened(self, shape: Shape, cases: Cases) -> Shape:
        """The shape of new forecasts, with these allowances."""

        def doubt(age: Floats | float) -> Floats:
            # A young series' volatility is unsure, and so is its level, whose error repeats in a total.
            return np.sqrt((1 + 2 / age) * (1 + _periods(cases) / age))

        young = np.maximum(doubt(_ages(cases)) / doubt(self.youngest), 1)
        # Errors grow by between the root of the forecast, as for counts, and all of it.
        tall = np.clip(_heights(cases) / self.tallest, 1, 10) ** 0.75
        return Shape(shape.location, _floored(shape.scale, cases.discrete) * young * tall, shape.kind)


def _floored(scale: Floats, discrete: bool) -> Floats:
    """A scale at which a quiet count can still move by a whole unit."""
    return np.maximum(scale, _LEAST_COUNT_SCALE) if discrete else scale


def hedged(location: Floats, scale: Floats, weight: Floats, learner: Floats, reach: Floats) -> Floats:
    """A centre and spread that allow for a forecast which strays from the baselines by more than any before.

    The learner may know of an event that the backtest lacked, or it may be lost, so intervals hold both outcomes.

    Args:
        location: the blend's centre, as a distance from the baselines.
        scale: its spread.
        weight: its weight on the learner.
        learner: the learner's distance from the baselines.
        reach: the lowest and highest such distance in the backtest.
    """
    excess = np.abs(learner - learner.clip(*reach))
    ignored = (1 - weight) * learner.clip(-2 * excess, 2 * excess)
    return np.array([location + ignored / 2, scale + np.abs(ignored) / 3])


def blurred(location: Floats, unit: Floats, rng: np.random.Generator) -> Floats:
    """Held-out centres, moved at random by a sliver of their unit.

    On a near-exact series, a stale learner's bias can cancel the baselines' to the last digit, and will not once
    it is refitted. On noisy series this changes next to nothing.
    """
    return location + _BLUR * unit * rng.standard_normal(unit.shape)


def for_scoring(shape: Shape, discrete: bool, margin: float, rng: np.random.Generator) -> Shape:
    """The shape by which to score the backtest's own cells, whose scores it enlarges by a share `margin`.

    A few quiet counts are scored as if they had sold one more, since a dormant item can sell even if none did
    in the backtest.
    """
    scale = _floored(shape.scale, discrete)
    woken = discrete & (scale <= _LEAST_COUNT_SCALE) & (rng.random(scale.shape) < _CHANCE_OF_WAKING)
    return Shape(shape.location - woken, scale / (1 + margin), shape.kind)
