"""The calibration behind TSCQR, whose scores are distances from a learner's own quantile forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from covercast.backtesting.result import Backtest
from covercast.core.arrays import Floats
from covercast.core.distribution import Distribution
from covercast.errors import InputError
from covercast.methods.calibration import Bounds, Calibration
from covercast.methods.cells import Cells
from covercast.methods.pooling import Layout
from covercast.methods.scales.cases import Shape
from covercast.methods.tracking import Edge


@dataclass(frozen=True, eq=False)
class QuantileCalibration(Calibration):
    """A channel of scores for each pair of quantile columns, or without symmetry for each column."""

    def distribution(self, cells: Cells) -> Distribution:
        raise InputError("TSCQR gives intervals only. For a distribution or orders, use another engine.")

    def intervals(self, cells: Cells, levels: Sequence[float]) -> Bounds:
        # The fitted levels are always on the ladder, so that the repair does not depend on what is asked for.
        ladder = sorted({*levels, *self.source.levels})
        lows, highs = (cells.of(values) for values in self._anchors(cells.pairs, cells.shape))
        plain = self._distribution(cells, self._pools(0, cells), self.pool_of(cells))
        bounds: Bounds = {}
        for level in ladder:
            at, edges = self.source.nearest(level), self._edges(level)
            below, above = (self._correction(cells, edge) for edge in (edges[0], edges[-1]))
            low, high = lows[at] - plain.scale * below, highs[at] + plain.scale * above
            # Ends that cross are an empty set. Its nearest interval is the point between them.
            with np.errstate(invalid="ignore"):
                middle = np.nan_to_num((low + high) / 2, nan=0, posinf=0, neginf=0)
            low, high = np.where(low > high, middle, low), np.where(low > high, middle, high)
            if bounds:
                inner_low, inner_high = bounds[max(bounds)]
                low, high = np.minimum(low, inner_low), np.maximum(high, inner_high)
            bounds[level] = low, high
        return {level: (plain.settled(bounds[level][0]), plain.settled(bounds[level][1])) for level in levels}

    @cached_property
    def scores(self) -> list[Floats]:
        lows, highs = ((self.actual - values) / self.shape.scale for values in self._anchors(self.backtest, self.shape))
        return list(np.maximum(-lows, highs)) if self.layout.symmetric else [*lows, *highs]

    @property
    def mirrors(self) -> bool:
        return False

    @staticmethod
    def _adjusted(layout: Layout) -> Layout:
        # Quantile forecasts are too narrow or too wide by different amounts at each step, whatever the scale.
        return replace(layout, block=np.arange(len(layout.block)), bands=layout.bands[1::2])

    def _anchors(self, pairs: Backtest, shape: Shape) -> tuple[Floats, Floats]:
        """The quantile forecasts, moved as the scale model moves the point forecast."""
        shift = shape.location - self.source.point(pairs.paths)
        lows, highs = self.source.quantiles(pairs.paths)
        return lows + shift, highs + shift

    def _edges(self, level: float) -> list[Edge]:
        alpha = (100 - level) / 100
        at = self.source.nearest(level)
        if self.layout.symmetric:
            return [Edge(at, 1, alpha)]
        return [Edge(at, -1, alpha / 2), Edge(len(self.source.levels) + at, 1, alpha / 2)]

    def _correction(self, cells: Cells, edge: Edge) -> Floats:
        """How far outwards an edge moves its quantile forecast, in scales."""
        pools, pool = self._pools(edge.channel, cells), self.pool_of(cells)
        if self.tracking is None:
            return edge.side * pools.bound(np.arange(len(pools)), edge.probability, edge.side)[pool]
        moves = self.tracking.moves(cells.issued_at, self._slots(cells))
        return edge.side * self.tracking.bounds(pools, pool, moves, np.array([edge.probability]), edge.side)[:, 0]
