"""Bands that hold whole paths."""

from collections.abc import Sequence

import numpy as np

from covercast.calibration.calibration import Calibration
from covercast.calibration.cells import Cells
from covercast.core.arrays import Floats, Ints
from covercast.core.columns import Bounds
from covercast.core.distribution import Distribution
from covercast.core.levels import tails
from covercast.core.pools import ScorePools
from covercast.core.weights import weights_at


def joint_bands(calibration: Calibration, cells: Cells, rows: Distribution, levels: Sequence[float]) -> Bounds:
    """Each date's interval, stretched by the conformal quantile of the stretch that whole backtest paths needed."""
    if np.bincount(cells.pair).max() == 1:
        return {level: rows.interval(level) for level in levels}
    n_steps = int(cells.step.max()) + 1
    scores, pool = calibration.scores[0][:, :n_steps], calibration.cell_pools[:, :n_steps]
    complete = calibration.backtest.is_complete(n_steps)
    scores, pool = scores[complete], pool[complete]
    age = calibration.now + 1 - n_steps - calibration.backtest.origin[complete]
    weights = weights_at(calibration.specification.weights or np.ones_like, age)
    bounds: Bounds = {}
    for level in levels:
        # The arms are near where the band will end, so that it follows each pool's own tails.
        reference = 100 - (100 - level) / np.sqrt(n_steps)
        middle, down, up = _arms(calibration.pools[0], pool, reference)
        needed = np.nan_to_num(np.maximum((scores - middle) / up, (middle - scores) / down), nan=np.inf)
        needed = np.where(np.isnan(scores), 0, needed).max(axis=1)
        stretch = ScorePools.from_scores(needed, weights=weights).upper_bound(np.zeros(1, np.int64), level / 100)[0]
        middle, down, up = _arms(rows.pools, rows.pool, reference)
        low, high = bounds[max(bounds)] if bounds else (np.inf, -np.inf)
        single_low, single_high = rows.interval(level)
        bounds[level] = (
            np.fmin(rows.outcome(middle - stretch * down), np.minimum(low, single_low)),
            np.fmax(rows.outcome(middle + stretch * up), np.maximum(high, single_high)),
        )
    return bounds


def _arms(pools: ScorePools, pool: Ints, level: float) -> tuple[Floats, Floats, Floats]:
    low, high = (pools.finite_quantile(pool, q) for q in tails(level))
    middle = pools.finite_quantile(pool, 0.5)
    # Ties can leave an arm with no length, which no stretch would mend.
    shortest = np.where(high > low, 0.05 * (high - low), 1.0)
    return middle, np.maximum(middle - low, shortest), np.maximum(high - middle, shortest)
