"""The values that forecasts' outcomes can take."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covercast import tuning
from covercast.backtesting.result import Backtest
from covercast.backtesting.volatility import row_mean
from covercast.core.arrays import Floats
from covercast.panel.target import Target


@dataclass(frozen=True)
class Support:
    """Of single steps.

    Attributes:
        floor: (pairs, 1) or minus infinity.
    """

    floor: Floats
    ceiling: float
    discrete: bool

    @classmethod
    def of(cls, pairs: Backtest, point: Floats, target: Target, undershoot: float, as_issued: bool = False) -> Self:
        """An inferred floor gives way to a forecast that is further below it than the backtest's `undershoot`.

        With `as_issued`, the history counts only up to each origin, and the pairs must be `Target.alike`.
        """
        at = pairs.origin if as_issued else None
        floor = target.floors(pairs.panel, pairs.series, at)
        if target.is_discrete(pairs.panel, None if at is None else int(at[0])):
            return cls(np.ceil(floor)[:, None], float(np.floor(target.ceiling)), True)
        if target.minimum == "auto":
            floor = np.where(depth_below_zero(pairs, point) > max(undershoot, tuning.LEAST_UNDERSHOOT), -np.inf, floor)
        return cls(floor[:, None], target.ceiling, False)


def depth_below_zero(pairs: Backtest, point: Floats) -> Floats:
    """How far below zero each pair's forecast goes, over its series' recent mean.

    A series that has lately been at zero has shown that its floor is real, so its depth is zero.
    """
    depth, below = np.zeros(len(pairs)), np.flatnonzero((point < 0).any(axis=1))
    series, length = pairs.series[below], tuning.SHORTEST_WINDOW
    recent = pairs.panel.targets(series, np.minimum(pairs.origin[below], pairs.panel.end[series]) - length + 1, length)
    level = np.where((recent <= 0).any(axis=1), 0, row_mean(recent))
    depth[below] = -np.fmin.reduce(point[below], axis=1) / np.where(level > 0, level, np.inf)
    return depth
