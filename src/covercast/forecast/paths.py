"""Whole paths: bands that hold them, and draws of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from covercast.backtesting.result import Backtest
from covercast.calibration.calibration import Calibration
from covercast.calibration.cells import Cells
from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.columns import Bounds
from covercast.core.distribution import Distribution
from covercast.core.levels import tails
from covercast.core.pools import ScorePools
from covercast.core.weights import weights_at
from covercast.errors import InputError

_TEMPLATE_VALUES = 20_000_000
_FEWEST_TEMPLATES = 20
_DRAWN_AT_ONCE = 500_000


def joint_bands(calibration: Calibration, cells: Cells, rows: Distribution, levels: Sequence[float]) -> Bounds:
    """Each date's interval, stretched by the conformal quantile of the stretch that whole backtest paths needed."""
    if np.bincount(cells.pair).max() == 1:
        return {level: rows.interval(level) for level in levels}
    n_steps = int(cells.step.max()) + 1
    scores, pool = calibration.scores[0][:, :n_steps], calibration.cell_pools[:, :n_steps]
    complete = _is_complete(calibration.backtest, n_steps)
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


def _is_complete(backtest: Backtest, n_steps: int) -> Bools:
    """The windows that are over, and whose first steps are known but for closed days and short holes."""
    return replace(backtest, is_total=True).scored[:, n_steps - 1]


def _arms(pools: ScorePools, pool: Ints, level: float) -> tuple[Floats, Floats, Floats]:
    low, high = (pools.finite_quantile(pool, q) for q in tails(level))
    middle = pools.finite_quantile(pool, 0.5)
    # Ties can leave an arm with no length, which no stretch would mend.
    shortest = np.where(high > low, 0.05 * (high - low), 1.0)
    return middle, np.maximum(middle - low, shortest), np.maximum(high - middle, shortest)


def sample(
    calibration: Calibration, backtest: Backtest, cells: Cells, rows: Distribution, n: int, seed: int | None
) -> Floats:
    """(n, rows) draws by a Schaake shuffle (Clark et al., 2004).

    A draw takes one backtest origin. Each row's probability lies in the slice that its score's rank among the
    origins gives it, so marginals are exact, and rows rise and fall together as their errors did.
    """
    random = np.random.default_rng(seed)
    templates = _templates(calibration, backtest, cells, random)
    # Ties and rows without a score are ranked at random.
    order = np.lexsort((random.random(templates.shape), np.nan_to_num(templates)), axis=0)
    ranks = order.argsort(axis=0)
    draws, origins = np.empty((n, len(rows))), random.integers(len(ranks), size=n)
    at_once = max(1, _DRAWN_AT_ONCE // len(rows))
    for start in range(0, n, at_once):
        slices = ranks[origins[start : start + at_once]]
        draws[start : start + at_once] = rows.finite_ppf((slices + random.random(slices.shape)) / len(ranks))
    return draws


def _templates(calibration: Calibration, backtest: Backtest, cells: Cells, random: np.random.Generator) -> Floats:
    """(origins, rows) each row's score at past origins; where its series has none, another series stands in."""
    complete = backtest.take(np.flatnonzero(_is_complete(backtest, int(cells.step.max()) + 1)))
    if not len(complete):
        raise InputError("The backtest has no complete window to take the dependence between steps from.")
    origins = np.unique(complete.origin)
    wanted = min(len(origins), max(_FEWEST_TEMPLATES, _TEMPLATE_VALUES // len(cells.pair)))
    origins = origins[np.linspace(0, len(origins) - 1, wanted).astype(int)]
    complete = complete.take(np.flatnonzero(np.isin(complete.origin, origins)))
    scores = calibration.locate(complete).scores(complete.actual)
    first, stop = (np.searchsorted(complete.origin, origins, side=side)[:, None] for side in ("left", "right"))
    donors = random.integers(first, stop, (len(origins), len(cells.pairs.panel.keys)))
    donors[np.searchsorted(origins, complete.origin), complete.series] = np.arange(len(complete))
    return scores[donors[:, cells.series], cells.step]
