"""The days on which a shop is expected to be shut, as it was the last times."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from covercast import tuning
from covercast.core.arrays import Bools, Ints
from covercast.panel.drivers.dates import Dates

if TYPE_CHECKING:
    from covercast.panel.panel import Panel

_CHRISTMAS = 1225


def closings(panel: Panel, series: Ints, origin: Ints, horizon: int) -> Bools:
    """(P, H) the steps on a date that was shut in each of the last years. For Christmas Day, once will do.

    Events are not taken to be shut again: an outage in one would leave the shelf empty when it matters most.
    """
    shut = panel.knowledge.shut_days
    if not (len(shut.periods) and (origin >= shut.periods[0]).any()):
        return np.zeros((len(series), horizon), bool)
    first = min(int(shut.telling[0]), int(origin.min()))
    dates = Dates(panel.keys.calendar, first, int(origin.max()) + horizon + 1 - first)
    periods, times = first + np.arange(dates.length), pd.DatetimeIndex(dates.days)
    in_year = np.asarray(times.month * 100 + times.day)
    number = pd.Index(shut.periods).get_indexer(pd.Index(periods))
    # For each date, the number of the shut day that it is expected to repeat.
    like, is_telling = np.full(dates.length, -1), np.isin(periods, shut.telling)
    for day in np.unique(in_year[number >= 0]):
        is_due, needed = in_year == day, 1 if day == _CHRISTMAS else tuning.TIMES_SHUT
        due, seen = np.flatnonzero(is_due), np.flatnonzero(is_due & is_telling)
        record = np.pad(number[seen], (needed, 0), constant_values=-1)
        latest = record[np.searchsorted(seen, due)[:, None] + np.arange(needed)]
        like[due] = np.maximum(like[due], np.where((latest >= 0).all(axis=1), latest[:, -1], -1))
    repeated = like[origin[:, None] + 1 - first + np.arange(horizon)]
    return np.take_along_axis(shut.is_known(series, origin[:, None]), repeated, axis=1) & (repeated >= 0)
