"""A backtest that speaks for the final learner.

One fit on the first half of the history can know far less than the final one. Its staleness is its error over the final
learner's on the same forecasts. The final learner has seen those outcomes, so a learner that overfits looks stale too;
a refit tells the two apart, because only true staleness goes away.
"""

from dataclasses import replace

import numpy as np

from covercast import tuning
from covercast.backtesting.backtester import Backtester, Run
from covercast.backtesting.plan import Sample, out_of_step
from covercast.backtesting.result import Backtest
from covercast.core.arrays import Ints


def freshened(backtest: Backtest, final: Backtester, sample: Sample, progress: bool | None) -> Run | None:
    """If the backtest is stale, one from refits as far back as they know what the final learner does."""
    panel, learner = backtest.panel, final.learner
    runs, n_needed = _runs(backtest)
    if not (runs and learner.needs_training) or learner.scores_out_of_bag:
        return None
    if (stale := staleness(backtest, final)) < tuning.STALE:
        return None
    if sample.pairs is not None:
        fewer = len(np.unique(backtest.origin)) / sum(map(len, runs))
        sample = replace(sample, pairs=sample.pairs * max(1, 2 * fewer))
    parts = [final.run(panel, runs[0], False, sample, progress)]
    fresh = staleness(parts[0].backtest, final)
    if stale < tuning.STALE * fresh:
        return None
    for number, origins in enumerate(runs[1:], start=1):
        part = final.run(panel, origins, False, sample, progress)
        if number >= n_needed and staleness(part.backtest, final) > tuning.STALE * fresh:
            break
        parts.append(part)
    learners = {cut: learner for part in parts for cut, learner in part.learners.items()}
    return Run(Backtest.joined([part.backtest for part in parts]), learners)


def staleness(backtest: Backtest, final: Backtester) -> float:
    """The backtest's absolute error over the final learner's, for the stalest model. Each series counts alike."""
    size = tuning.STALENESS_CELLS // max(backtest.horizon, tuning.STALENESS_CELLS // tuning.STALENESS_PAIRS)
    rows = np.unique(np.linspace(0, len(backtest) - 1, size).astype(np.int64))
    theirs = backtest.take(rows)
    ours, ratios = final.repeated(theirs), []
    for model in theirs.predictions:
        errors = np.abs(theirs.actual - np.array([theirs.point(model), ours.point(model)]))
        by_series = np.array([np.bincount(theirs.series, each) for each in np.nansum(errors, axis=2)])
        # Rounding errors are no evidence.
        sizes = np.bincount(theirs.series, np.nansum(np.abs(theirs.actual), axis=1))
        by_series = by_series + 1e-6 * sizes + np.finfo(float).tiny
        old, new = (by_series / by_series.sum(axis=0)) @ np.bincount(theirs.series)
        ratios.append(old / new)
    return float(max(ratios))


def _runs(backtest: Backtest) -> tuple[list[Ints], int]:
    """The origins that each refit would serve, and how many of those runs a backtest cannot do without.

    The first run is the latest whose windows are complete. Later ones follow, and then earlier ones, going back.
    """
    keys, first, end = backtest.panel.keys, int(backtest.origin[0]), int(backtest.origin[-1]) + 1
    spacing = -(-(end - first) // tuning.REFITS)
    length = min(spacing, max(tuning.ORIGINS_A_REFIT, tuning.PAIRS_A_REFIT // len(keys)))
    # Runs with gaps between them must not always fall on the same weekdays.
    spacing = max(length, out_of_step(spacing, keys.calendar.season))
    latest = end - backtest.horizon - length + 1
    later, earlier = range(latest, end - length // 2, spacing), range(latest - spacing, first - 1, -spacing)
    runs = [np.arange(split, min(split + length, end)) for split in (*later, *earlier)]
    return runs if latest > first else [], len(later)
