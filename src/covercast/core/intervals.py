"""Intervals of scores, one for each pool."""

import numpy as np

from covercast.core.arrays import Floats
from covercast.core.levels import tails
from covercast.core.pools import ScorePools

_LADDER = np.array([0.0, 0.2, 0.5, 0.8, 0.9, 0.95, 0.99, 1.0])
# Shares of the miss rate to try in the lower tail, the even split first so that it wins ties.
_SPLITS = np.array([0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.1, 0.9])


def central(pools: ScorePools, level: float) -> tuple[Floats, Floats]:
    """The interval with equal tails."""
    every = np.arange(len(pools))
    low, high = tails(level)
    return pools.quantile(every, low), pools.quantile(every, high)


def narrowest(pools: ScorePools, level: float) -> tuple[Floats, Floats]:
    """The interval whose split between the tails makes it narrowest (Xu and Xie, 2023).

    The search runs down a fixed ladder of levels, each within the one above, and other levels are
    interpolated. So intervals nest, whichever levels are asked for.
    """
    every = np.arange(len(pools))
    starts = np.zeros((len(_LADDER), len(pools)))
    for rung in range(len(_LADDER) - 2, -1, -1):
        inside, outer = _LADDER[rung], starts[rung + 1][:, None]
        tried = np.clip(_SPLITS * (1 - inside), outer, outer + _LADDER[rung + 1] - inside)
        widths = pools.upper_bound(every[:, None], tried + inside) - pools.lower_bound(every[:, None], tried)
        starts[rung] = tried[every, widths.argmin(axis=1)]
    start = interpolation_weights(np.array([level / 100]), _LADDER)[0] @ starts
    return pools.lower_bound(every, start), pools.upper_bound(every, start + level / 100)


def interpolation_weights(x: Floats, knots: Floats) -> Floats:
    """(x, knots) weights that interpolate linearly between rising knots, and hold flat beyond them."""
    return np.column_stack([np.interp(x, knots, unit) for unit in np.eye(len(knots))])
