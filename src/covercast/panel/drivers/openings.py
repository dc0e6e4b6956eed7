"""Items that sell nothing out of season, and so have no level for a season to multiply."""

from typing import TYPE_CHECKING

import numpy as np

from covercast import tuning
from covercast.core.arrays import Ints, Reals
from covercast.panel.drivers.demand import level_span, spell_mean
from covercast.panel.knowledge.kinds import is_count

if TYPE_CHECKING:
    from covercast.panel.panel import Panel


def openings(panel: Panel, series: Ints, origin: Ints, horizon: int) -> Reals:
    """(P, H) last year's steady sales, for each item that is silent at its origin as it was then; and else zero."""
    calendar, opening = panel.keys.calendar, np.zeros((len(series), horizon))
    year, quiet = calendar.periods_in(tuning.YEAR), level_span(panel)
    rows = np.flatnonzero(origin - panel.launch[series] >= year + quiet / 2)
    rows = rows[(panel.targets(series[rows], origin[rows] - quiet + 1, quiet) == 0).all(axis=1)]
    past = panel.knowledge.evidence(series[rows], origin[rows], year + quiet)
    known, ahead = np.isfinite(past), slice(quiet, quiet + horizon)
    sold, selling = (spell_mean(panel, each, known)[:, ahead] for each in (past, past > 0))
    # A season may open a little earlier or later than last year's.
    was_quiet = (past[:, :quiet] == 0).mean(axis=1, keepdims=True) > 0.5
    is_steady = (selling > tuning.STEADY_SHARE).any(axis=1, keepdims=True)
    # Otherwise a slow seller's silences may have been chance.
    would_have_sold = quiet * sold.max(axis=1, keepdims=True)
    counts = is_count(panel, series[rows], origin[rows])[:, None]
    is_steady &= ~counts | (would_have_sold > -np.log(tuning.ABSURD_CHANCE))
    opening[rows, :year] = np.maximum(sold, 0) * (was_quiet & is_steady)
    return opening
