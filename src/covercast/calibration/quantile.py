"""The textbook calibration of TSCQR, whose scores are distances from a learner's own quantile forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from covercast.backtesting.result import Backtest
from covercast.calibration.calibration import Calibration
from covercast.calibration.cells import Cells
from covercast.calibration.launches import is_launch
from covercast.calibration.placement import stand_in_gap
from covercast.calibration.specification import Specification
from covercast.calibration.spreads.learned import LearnedSpread
from covercast.calibration.spreads.protocol import LocationScale
from covercast.calibration.strata import Strata
from covercast.calibration.tracking import Tail
from covercast.core.arrays import Floats
from covercast.core.columns import Bounds
from covercast.core.levels import nearest_level
from covercast.learners.prediction import intervals_of


@dataclass(frozen=True, eq=False)
class QuantileCalibration(Calibration):
    """A channel of scores for each pair of quantile columns, or without symmetry for each column."""

    gives_distributions = False

    @cached_property
    def levels(self) -> list[float]:
        """The rising levels of the pairs of quantiles."""
        return list(intervals_of(self.prediction(self.backtest).quantiles))

    @cached_property
    def with_distributions(self) -> Calibration:
        specification = replace(self.specification, spread=LearnedSpread(follows_quantiles=True))
        return Calibration.fit(
            specification, self.model, self.target, self.combine, self.backtest, self.window, self.random_state
        )

    def intervals(self, cells: Cells, levels: Sequence[float]) -> Bounds:
        # The fitted levels are always on the ladder, so that the repair does not depend on what is asked for.
        ladder = sorted({*levels, *self.levels})
        lows, highs = (cells.of(values) for values in self._anchors(cells.pairs, cells.located))
        plain = self._distribution(cells, self._pools(0, cells), self.pool_of(cells))
        bounds: Bounds = {}
        for level in ladder:
            at, ends = nearest_level(self.levels, level), self._tails(level)
            below, above = (self._correction(cells, tail) for tail in (ends[0], ends[-1]))
            low, high = lows[at] - plain.scale * below, highs[at] + plain.scale * above
            # Ends that cross are an empty set. Its nearest interval is the point between them.
            with np.errstate(invalid="ignore"):
                middle = np.nan_to_num((low + high) / 2, nan=0, posinf=0, neginf=0)
            low, high = np.where(low > high, middle, low), np.where(low > high, middle, high)
            if bounds:
                inner_low, inner_high = bounds[max(bounds)]
                low, high = np.minimum(low, inner_low), np.maximum(high, inner_high)
            bounds[level] = low, high
        if (new := is_launch(cells.pairs)[cells.pair, 0]).any():
            bounds = {level: tuple(np.where(new, plain.interval(level), bounds[level])) for level in levels}
        return {level: (plain.settled(bounds[level][0]), plain.settled(bounds[level][1])) for level in levels}

    @cached_property
    def scores(self) -> list[Floats]:
        anchors = self._anchors(self.backtest, self.held_out)
        lows, highs = ((self.backtest.actual - values) / self.held_out.scale for values in anchors)
        return list(np.maximum(-lows, highs)) if self.strata.symmetric else [*lows, *highs]

    @property
    def mirrors(self) -> bool:
        return False

    @staticmethod
    def _adjusted(strata: Strata) -> Strata:
        # Quantile forecasts are too narrow or too wide by different amounts at each step, whatever the scale.
        return replace(strata, block=np.arange(len(strata.block)), edges=strata.edges[1::2])

    def _anchors(self, pairs: Backtest, located: LocationScale) -> tuple[Floats, Floats]:
        """(levels, pairs, horizon) lower and upper forecasts, sorted so that none cross.

        They move with a combined centre. Otherwise they only reach out to a young series' recent mean.
        """
        prediction = self.prediction(pairs)
        ordered = np.sort(np.concatenate(list(intervals_of(prediction.quantiles).values())), axis=0)
        if self.combine:
            lows, highs = np.split(ordered + (located.location - prediction.point), 2)
            return lows[::-1], highs
        (lows, highs), gap = np.split(ordered, 2), stand_in_gap(pairs, prediction)
        return lows[::-1] + np.minimum(gap, 0), highs + np.maximum(gap, 0)

    def _tails(self, level: float) -> list[Tail]:
        alpha = (100 - level) / 100
        at = nearest_level(self.levels, level)
        if self.strata.symmetric:
            return [Tail(at, 1, alpha)]
        return [Tail(at, -1, alpha / 2), Tail(len(self.levels) + at, 1, alpha / 2)]

    def _correction(self, cells: Cells, tail: Tail) -> Floats:
        """How far outwards a tail moves its quantile forecast, in scales."""
        pools, pool = self._pools(tail.channel, cells), self.pool_of(cells)
        if self.tracking is None:
            return tail.side * pools.bound(np.arange(len(pools)), tail.probability, tail.side)[pool]
        moves = self.tracking.moves(cells.issued_at, self._slots(cells))
        return tail.side * self.tracking.bounds(pools, pool, moves, np.array([tail.probability]), tail.side)[:, 0]


def calibration_class(specification: Specification) -> type[Calibration]:
    """With the learned scale, quantiles are corrected by a factor, which the plain calibration does."""
    by_factor = specification.intervals is None or isinstance(specification.spread, LearnedSpread)
    return Calibration if by_factor else QuantileCalibration
