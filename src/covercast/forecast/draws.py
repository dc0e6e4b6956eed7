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

_MOST_RANKS = 20_000_000
_FEWEST_ORIGINS = 20


def sample(
    calibration: Calibration, backtest: Backtest, cells: Cells, rows: Distribution, n: int, seed: int | None
) -> Floats:
    """(n, rows) draws. A series that the backtest lacks follows another, chosen afresh for each draw."""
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
    """The series that have errors, and (origins, series, steps) the rank of each among the origins."""
    pairs = np.flatnonzero(backtest.is_complete(n_steps))
    if not len(pairs):
        raise InputError("The backtest has no complete window to take the dependence between steps from.")
    origins = np.unique(backtest.origin[pairs])
    wanted = min(len(origins), max(_FEWEST_ORIGINS, _MOST_RANKS // (len(backtest.panel.keys) * n_steps)))
    origins = origins[np.linspace(0, len(origins) - 1, wanted).astype(int)]
    pairs = pairs[np.isin(backtest.origin[pairs], origins)]
    series, column = np.unique(backtest.series[pairs], return_inverse=True)
    when = np.searchsorted(origins, backtest.origin[pairs])
    errors = np.full((len(series), n_steps, len(origins)), np.nan)
    errors[column, :, when] = _errors(calibration, backtest.take(pairs))[:, :n_steps]
    # Ties fall at random, and so does a step without an error.
    shuffled = random.permuted(np.broadcast_to(np.arange(len(origins)), errors.shape), axis=2)
    order = np.take_along_axis(shuffled, np.take_along_axis(errors, shuffled, 2).argsort(kind="stable"), 2)
    known, chance = ~np.isnan(errors), random.random(errors.shape)
    shares = np.where(known, (order.argsort() + chance) / np.maximum(known.sum(axis=2, keepdims=True), 1), chance)
    # At an origin that a series lacks, another stands in.
    first, stop = (np.searchsorted(when, np.arange(len(origins)), side=side)[:, None] for side in ("left", "right"))
    donors = column[random.integers(first, stop, (len(origins), len(series)))]
    donors[when, column] = column
    shares = shares[donors, :, np.arange(len(origins))[:, None]]
    return series, shares.argsort(axis=0).argsort(axis=0).astype(np.int32)


def _errors(calibration: Calibration, pairs: Backtest) -> Floats:
    """Ranks are taken within a series, so they need no scale. A learner's own errors last longer than a mix's."""
    if calibration.spread.has_baselines:
        return calibration.locate(pairs).scores(pairs.actual)
    return pairs.actual - calibration.point(pairs)
