"""Whether each series is a count, and whether it can be negative, by what it had shown at a period."""

from typing import TYPE_CHECKING

import numpy as np

from covercast import tuning
from covercast.core.arrays import Bools, Ints

if TYPE_CHECKING:
    from covercast.panel.panel import Panel


def is_count(panel: Panel, series: Ints, at: Ints) -> Bools:
    """Whole but for the odd value. A series with nothing but zeros goes with most of the panel."""
    if not len(panel.fractions) or not len(series):
        return np.ones(len(series), bool)
    odd, sold = (panel.count(rows, series, at) for rows in (panel.fractions, panel.nonzero))
    found = (odd <= 1 + tuning.ODD_SHARE * sold) & (2 * odd <= sold)
    if (blank := sold == 0).any():
        found[blank] = _mostly_whole(panel, at[blank])
    return found


def is_signed(panel: Panel, series: Ints, at: Ints) -> Bools:
    """Below zero too often, or for too long, for returns. So is any measurement in a panel of such series."""
    signed = _goes_negative(panel, series, at)
    if len(panel.negatives) and len(series) and len(doubtful := np.flatnonzero(~signed & ~is_count(panel, series, at))):
        periods, which = np.unique(at[doubtful], return_inverse=True)
        # Which series are signed changes slowly, so a sample of them is enough.
        every = panel.keys.training_order[:: 1 + len(panel.keys) // tuning.PANEL_SAMPLE]
        others, when = np.tile(every, len(periods)), np.repeat(periods, len(every))
        votes = [_goes_negative(panel, others, when), panel.launch[others] <= when]
        n_signed, n_started = np.reshape(votes, (2, len(periods), -1)).sum(axis=2)
        signed[doubtful] = (n_signed > tuning.SIGNED_PANEL * n_started)[which]
    return signed


def _goes_negative(panel: Panel, series: Ints, at: Ints) -> Bools:
    negatives = panel.negatives
    if not len(negatives):
        return np.zeros(len(series), bool)
    n_periods = np.minimum(at, panel.end[series]) - panel.launch[series] + 1
    n_negative, n_nonzero = (panel.count(rows, series, at) for rows in (negatives, panel.nonzero))
    # Sales are whole, or pile up at zero. Any other measurement gets less benefit of the doubt.
    like_sales = (is_count(panel, series, at) | (n_periods - n_nonzero > n_negative)).astype(int)
    often = n_negative > np.take(tuning.RETURNS_SHARE, like_sales) * n_periods
    often &= (n_negative >= tuning.PERSISTENCE) | (2 * n_negative > n_periods)
    lasting = [
        panel.count(negatives[run - 1 :][negatives[run - 1 :] - negatives[: 1 - run] == run - 1], series, at) > 0
        for run in tuning.RETURNS_RUN
    ]
    return often | (np.choose(like_sales, lasting) & (n_negative >= tuning.PERSISTENCE))


def _mostly_whole(panel: Panel, at: Ints) -> Bools:
    first, n_periods = panel.start.min(), panel.end.max() - panel.start.min() + 1
    odd, sold = (
        np.bincount(panel.period_of(rows, panel.series_of(rows)) - first, minlength=n_periods).cumsum()
        for rows in (panel.fractions, panel.nonzero)
    )
    return (2 * odd <= sold)[np.clip(at - first, 0, n_periods - 1)]
