"""The items that are past ordering for."""

import numpy as np

from covercast import tuning
from covercast.core.arrays import Bools
from covercast.forecast.forecast import Forecast
from covercast.panel.knowledge.endings import periods_behind


def gets_no_order(forecast: Forecast, today: int | None = None) -> Bools:
    """Whether each row's item has stopped selling, or its rows ended long ago, or a while ago and its dates are past.

    A forecast that has it sell again, such as a planner's, overrules the first. `today` is by default the panel's.
    """
    cells = forecast.cells
    panel, series, origin = cells.pairs.panel, cells.series, cells.pairs.origin[cells.pair]
    silences, demand = panel.knowledge.silences, forecast.distribution
    nothing = np.maximum(0.5 * demand.discrete, tuning.STOPPED_SHARE * silences.level_before(series, origin))
    stopped = silences.has_stopped(series, origin) & (demand.location <= nothing * cells.pairs.periods[cells.step])

    behind, today = periods_behind(panel, today)
    is_past = (behind[series] >= tuning.PERSISTENCE) & (cells.period <= today)
    ended = is_past | (behind[series] >= panel.keys.calendar.periods_in(tuning.ENDED))
    return stopped | (ended & (origin == panel.end[series]))
