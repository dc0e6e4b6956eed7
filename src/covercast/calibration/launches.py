"""How far the first sales of new items have been from what like items, or their predecessors, suggested."""

from dataclasses import dataclass, replace

import numpy as np

from covercast import tuning
from covercast.backtesting.result import Backtest
from covercast.calibration.cells import Cells
from covercast.calibration.spreads.protocol import LocationScale
from covercast.core.arrays import NEVER, Bools, Floats, Ints
from covercast.core.distribution import Distribution
from covercast.core.pools import ScorePools
from covercast.panel.knowledge.kinds import is_count
from covercast.panel.knowledge.likeness import is_launching, launch_levels, level_at, predecessors_of
from covercast.panel.panel import Panel


def is_launch(pairs: Backtest) -> Bools:
    """(pairs, 1) whether each forecast is today's, of an item that is being launched."""
    return (is_launching(pairs.panel)[pairs.series] & (pairs.origin >= pairs.panel.end[pairs.series]))[:, None]


def around_launches(located: LocationScale, pairs: Backtest, point: Floats, discrete: Bools) -> LocationScale:
    """With new items centred on their forecasts, and sized as launches are."""
    if not (new := is_launch(pairs)).any():
        return located
    variation = np.array([each.variation for each in _launches(pairs)])[_kinds(pairs.panel, pairs.series), None]
    return located.where(~new, LocationScale(point, _scale(point, variation, discrete), located.stratum))


def with_launches(rows: Distribution, cells: Cells) -> Distribution:
    """With the rows of new items on pools of their own."""
    pairs = cells.pairs
    if not (new := is_launch(pairs)[cells.pair, 0]).any():
        return rows
    pool = len(rows.pools) + _kinds(pairs.panel, pairs.series)[cells.pair] * pairs.horizon + cells.step
    pools = ScorePools.joined([rows.pools, *(each.pools for each in _launches(pairs))])
    return replace(rows, pools=pools, pool=np.where(new, pool, rows.pool))


@dataclass(frozen=True)
class Launches:
    """The scores of one kind of launch in a pool for each step, and the typical relative error behind their scale."""

    pools: ScorePools
    variation: float


def _kinds(panel: Panel, series: Ints) -> Ints:
    """Zero for an item that goes by like items, and one for a successor."""
    return (predecessors_of(panel, series) >= 0).astype(np.int64)


def _scale(point: Floats, variation: Floats | float, discrete: Bools) -> Floats:
    return np.sqrt((variation * point) ** 2 + discrete * np.abs(point) + np.finfo(float).tiny)


def _launches(like: Backtest) -> list[Launches]:
    """Both kinds, in the steps of these forecasts. Established items lend the tails that launches are too few for."""
    panel, silences = like.panel, like.panel.knowledge.silences
    began = panel.launch.copy()
    late = (silences.resumed < NEVER) & np.isin(silences.rows, panel.offsets)
    owner = panel.series_of(silences.rows[late])
    began[owner] = panel.start[owner] + silences.sizes[late]
    launched = np.flatnonzero((began > panel.launch.min() + tuning.RECENT_PERIODS) & (began <= panel.end))
    kinds, expected = _kinds(panel, launched), launch_levels(panel, launched)

    old = panel.likeness.established
    n_windows = -(-tuning.STAND_IN_LAUNCHES // len(old))
    series = np.repeat(old, n_windows)
    origin = panel.end[series] - like.horizon - np.tile(np.arange(n_windows), len(old))
    origin = np.maximum(origin, began[series])
    series, origin = np.unique([series, origin], axis=1)
    # An item is as like its predecessor as it is like itself some months before.
    earlier = np.maximum(origin - panel.keys.calendar.periods_in(tuning.STOPPED), (began[series] + origin) // 2)

    def errors(series: Ints, origin: Ints, level: Floats) -> tuple[Floats, Floats, Bools]:
        point = np.where(level > 0, level, np.nan)[:, None] * like.periods
        outcomes = like.accumulate(panel.knowledge.outcomes(series, origin + 1, like.horizon, like.is_total))
        return outcomes - point, point, is_count(panel, series, panel.end[series])[:, None]

    def pools(error: Floats, point: Floats, discrete: Bools, variation: float) -> ScorePools:
        pair, step = np.nonzero(np.isfinite(error))
        return ScorePools.from_scores((error / _scale(point, variation, discrete))[pair, step], step, like.horizon)

    found = []
    for kind, level in enumerate((panel.likeness.levels[series], level_at(panel, series, earlier))):
        own = errors(launched[kinds == kind], began[launched[kinds == kind]] - 1, expected[kinds == kind])
        error, point, discrete = errors(series, origin, level)
        # Among the larger half, a count's own noise matters least.
        large = np.isfinite(error) & (level >= np.median(level))[:, None]
        variation = max(
            float(np.mean(np.abs(error / point)[large].clip(max=1))) if large.any() else 1, tuning.STEADIEST
        )
        wider = pools(error, point, discrete, variation).thinned()
        found.append(
            Launches(pools(own[0], own[1], own[2], variation).extended(wider, np.arange(like.horizon)), variation)
        )
    return found
