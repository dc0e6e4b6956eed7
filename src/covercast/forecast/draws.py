"""Draws of a whole panel's future, by a Schaake shuffle (Clark et al., 2004).

A draw takes one backtest origin. Each row's probability lies in the slice that its error's rank among the origins
gives it, so marginals are exact, and rows rise and fall together as their errors did.
"""

import numpy as np

from covercast.backtesting.result import Backtest
from covercast.calibration.calibration import Calibration
from covercast.calibration.cells import Cells
from covercast.core.arrays import Floats, Ints, in_chunks
from covercast.core.distribution import Distribution
from covercast.errors import InputError

_MOST_RANKS, _FEWEST_ORIGINS = 3_000_000, 30
_JITTER = 1e-9


def sample(
    calibration: Calibration, backtest: Backtest, cells: Cells, rows: Distribution, n: int, seed: int | None
) -> Floats:
    """(n, rows) draws. A series without ranks follows another, chosen afresh for each draw."""
    random, n_steps = np.random.default_rng(seed), int(cells.step.max()) + 1
    ranked, ranks = _ranks(calibration, backtest, n_steps, random)
    (n_origins, n_ranked, _), asked = ranks.shape, cells.pairs.series
    follows = np.full((n, len(asked)), np.searchsorted(ranked, asked))
    absent = ~np.isin(asked, ranked)
    follows[:, absent] = random.integers(n_ranked, size=(n, np.count_nonzero(absent)))
    paths = (random.integers(n_origins, size=(n, 1)) * n_ranked + follows) * n_steps
    entropy = int(random.integers(2**63))

    def draws(at: slice) -> Floats:
        slices = ranks.take(paths[:, cells.pair[at]] + cells.step[at])
        within = np.random.default_rng([entropy, at.start]).random(slices.shape)
        return rows.take(np.arange(*at.indices(len(rows)))).drawn((slices + within) / n_origins)

    return in_chunks(draws, len(rows), 4 * n)


def _ranks(
    calibration: Calibration, backtest: Backtest, n_steps: int, random: np.random.Generator
) -> tuple[Ints, Ints]:
    """The series with most errors, and (origins, series, steps) the rank of each error among the origins.

    At an origin that a series lacks, another stands in.
    """
    pairs = np.flatnonzero(backtest.is_complete(n_steps))
    if not len(pairs):
        raise InputError("The backtest has no complete window to take the dependence between steps from.")
    origins = np.unique(backtest.origin[pairs])
    wanted = min(len(origins), max(_FEWEST_ORIGINS, _MOST_RANKS // (len(backtest.panel.keys) * n_steps)))
    origins = origins[np.linspace(0, len(origins) - 1, wanted).astype(int)]
    pairs = pairs[np.isin(backtest.origin[pairs], origins)]
    series, column = np.unique(backtest.series[pairs], return_inverse=True)
    when, counts = np.searchsorted(origins, backtest.origin[pairs]), np.bincount(column)
    errors = np.nan_to_num(_errors(calibration, backtest.take(pairs))[:, :n_steps])
    # Each in units of its series' own errors, so that one can stand in for another.
    sizes = np.bincount(column, np.abs(errors).mean(axis=1)) / counts
    errors /= np.where(sizes > 0, sizes, 1)[column, None]
    first, stop = (np.searchsorted(when, np.arange(len(origins)), side=side) for side in ("left", "right"))
    donors = random.integers(first, stop, (len(series), len(origins)))
    donors[column, when] = np.arange(len(pairs))
    kept = np.sort(np.argsort(-counts, kind="stable")[: max(1, _MOST_RANKS // (len(origins) * n_steps))])
    # Ties fall at random.
    table = errors[donors[kept]].mT + _JITTER * random.random((len(kept), n_steps, len(origins)))
    ranks = np.empty(table.shape, np.int32)
    np.put_along_axis(ranks, table.argsort(), np.arange(len(origins)), axis=2)
    return series[kept], np.ascontiguousarray(ranks.transpose(2, 0, 1))


def _errors(calibration: Calibration, pairs: Backtest) -> Floats:
    """A learner's own errors last longer than those of its mix with baselines, so that has to be worked out."""
    if calibration.spread.has_baselines:
        return calibration.locate(pairs).scores(pairs.actual)
    return pairs.actual - calibration.point(pairs)
