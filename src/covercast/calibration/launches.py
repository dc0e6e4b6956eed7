"""How far the first sales of new items have been from what like items, or their predecessors, suggested."""

from dataclasses import replace

import numpy as np

from covercast import tuning
from covercast.backtesting.result import Backtest
from covercast.calibration.cells import Cells
from covercast.calibration.spreads.protocol import LocationScale
from covercast.core.arrays import NEVER, Bools, Floats, Ints
from covercast.core.distribution import Distribution
from covercast.core.pools import ScorePools
from covercast.panel.knowledge.likeness import established, launch_levels, level_at, like_levels, predecessors_of


def is_launch(pairs: Backtest) -> Bools:
    """(pairs, 1) whether each forecast is of an item that has not been on sale."""
    return pairs.panel.is_new[pairs.series, None]


def around_launches(located: LocationScale, pairs: Backtest, point: Floats) -> LocationScale:
    """A launch's errors are in proportion to its forecast."""
    if not (new := is_launch(pairs)).any():
        return located
    return located.where(~new, LocationScale(point, np.abs(point) + np.finfo(float).tiny ** 0.5, located.stratum))


def with_launches(rows: Distribution, cells: Cells) -> Distribution:
    """With the rows of new items on pools of their own."""
    pairs = cells.pairs
    if not (new := is_launch(pairs)[cells.pair, 0]).any():
        return rows
    has_predecessor = predecessors_of(pairs.panel, pairs.series)[cells.pair] >= 0
    pool = np.where(new, len(rows.pools) + has_predecessor * pairs.horizon + cells.step, rows.pool)
    return replace(rows, pools=ScorePools.joined([rows.pools, *_launch_pools(pairs)]), pool=pool)


def _launch_pools(like: Backtest) -> list[ScorePools]:
    """A pool for each step: by like items, and by predecessors. Established items lend the tails that launches lack."""
    panel, silences = like.panel, like.panel.knowledge.silences
    began = panel.launch.copy()
    late = (silences.resumed < NEVER) & np.isin(silences.rows, panel.offsets)
    owner = panel.series_of(silences.rows[late])
    began[owner] = panel.start[owner] + silences.sizes[late]
    launched = np.flatnonzero((began > panel.launch.min() + tuning.RECENT_PERIODS) & (began <= panel.end))
    expected, named = launch_levels(panel, launched), predecessors_of(panel, launched) >= 0

    old = established(panel)
    n_windows = -(-tuning.STAND_IN_LAUNCHES // len(old))
    series = np.repeat(old, n_windows)
    origin = panel.end[series] - like.horizon - np.tile(np.arange(n_windows), len(old))
    series, origin = series[origin >= began[series]], origin[origin >= began[series]]
    # An item is as like its predecessor as it is like itself some months before.
    earlier = np.maximum(origin - panel.keys.calendar.periods_in(tuning.STOPPED), began[series])

    def pools(series: Ints, origin: Ints, level: Floats) -> ScorePools:
        outcomes = panel.knowledge.outcomes(series, origin + 1, like.horizon, like.is_total)
        scores = like.accumulate(outcomes) / (np.where(level > 0, level, np.nan)[:, None] * like.periods) - 1
        pair, step = np.nonzero(np.isfinite(scores))
        return ScorePools.from_scores(scores[pair, step], step, like.horizon)

    stand_ins = like_levels(panel)[series], level_at(panel, series, earlier)
    return [
        pools(launched[kind], began[launched[kind]] - 1, expected[kind]).extended(
            pools(series, origin, level).thinned(), np.arange(like.horizon)
        )
        for kind, level in zip((~named, named), stand_ins, strict=True)
    ]
