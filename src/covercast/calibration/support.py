"""The values that forecasts' outcomes can take."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covercast import tuning
from covercast.backtesting.result import Backtest
from covercast.calibration.cells import Cells
from covercast.core.arrays import Bools, Floats, row_mean
from covercast.panel.target import Target


@dataclass(frozen=True)
class Support:
    """Of single steps.

    Attributes:
        floor: (pairs, 1) or minus infinity.
        ceiling: (pairs, 1) or infinity.
        discrete: (pairs, 1).
    """

    floor: Floats
    ceiling: Floats
    discrete: Bools

    @classmethod
    def of(cls, pairs: Backtest, point: Floats, target: Target, undershoot: float, as_issued: bool = False) -> Self:
        """An inferred floor gives way to a forecast that is further below it than the backtest's `undershoot`.

        With `as_issued`, the history counts only up to each origin.
        """
        asked = pairs.panel, pairs.series, pairs.origin if as_issued else np.full(len(pairs), pairs.panel.end.max())
        floor, discrete = target.floors(*asked), target.is_discrete(*asked)
        if target.minimum == "auto" and not discrete.all():
            gives_way = depth_below_zero(pairs, point) > max(undershoot, tuning.LEAST_UNDERSHOOT)
            floor = np.where(gives_way & ~discrete, -np.inf, floor)
        floor = np.where(discrete, np.ceil(floor), floor)
        ceiling = np.where(discrete, np.floor(target.ceiling), target.ceiling)
        return cls(floor[:, None], ceiling[:, None], discrete[:, None])

    def limits(self, cells: Cells) -> tuple[Floats, Floats, Bools | bool]:
        """Each cell's floor and ceiling, and whether it is a count. A closed step is zero."""
        pairs, discrete = cells.pairs, self.discrete[cells.pair, 0]
        n_open = cells.of(pairs.accumulate(np.where(pairs.closed, 0.0, 1.0)))
        floor, ceiling = (np.where(n_open > 0, each[cells.pair, 0], 0) * n_open for each in (self.floor, self.ceiling))
        # The fall to nothing makes a silent item look volatile. It is not stocked above what it used to sell, unless
        # the forecast itself is.
        former = pairs.panel.knowledge.silences.former_level(pairs.series, pairs.origin)[cells.pair]
        if len(silent := np.flatnonzero(np.isfinite(former))):
            most = former[silent] * n_open[silent]
            most += tuning.SPIKE_RATIO * np.maximum(cells.of(cells.located.location)[silent] - most, 0)
            most = np.maximum(np.where(discrete[silent], np.ceil(most), most), floor[silent])
            ceiling[silent] = np.minimum(ceiling[silent], most)
        return floor, ceiling, bool(discrete.all()) if discrete.all() == discrete.any() else discrete


def depth_below_zero(pairs: Backtest, point: Floats) -> Floats:
    """How far below zero each pair's forecast goes, over its series' recent mean.

    A series that has lately been at zero has shown that its floor is real, so its depth is zero.
    """
    depth, below = np.zeros(len(pairs)), np.flatnonzero((point < 0).any(axis=1))
    if not len(below):
        return depth
    series, length = pairs.series[below], tuning.SHORTEST_WINDOW
    recent = pairs.panel.targets(series, np.minimum(pairs.origin[below], pairs.panel.end[series]) - length + 1, length)
    level = np.where((recent == 0).any(axis=1), 0, row_mean(recent))
    depth[below] = -np.fmin.reduce(point[below], axis=1) / np.where(level > 0, level, np.inf)
    return depth
