"""The days on which a shop is expected to be shut, as it was the last times."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from covercast import tuning
from covercast.core.arrays import Bools, Ints
from covercast.panel.drivers.dates import ANY_FEAST, FEAST, Dates

if TYPE_CHECKING:
    from covercast.panel.panel import Panel


def closings(panel: Panel, series: Ints, origin: Ints, horizon: int) -> Bools:
    """(P, H) the steps on a date or a yearly one-day event that was shut the last times. For a feast, once will do."""
    shut = panel.knowledge.shut_days
    if not (len(shut.periods) and (origin >= shut.periods[0]).any()):
        return np.zeros((len(series), horizon), bool)
    first = min(int(shut.telling[0]), int(origin.min()))
    dates = Dates(panel.keys.calendar, first, int(origin.max()) + horizon + 1 - first)
    periods, times = first + np.arange(dates.length), pd.DatetimeIndex(dates.days)
    in_year = np.asarray(times.month * 100 + times.day)
    number = pd.Index(shut.periods).get_indexer(pd.Index(periods))
    occasions = [(in_year == day, tuning.TIMES_SHUT) for day in np.unique(in_year[number >= 0])]
    for name, days in dates.events(panel.events).items():
        is_due = np.isin(dates.days, days)
        # One day of a longer event says nothing of its others.
        if name != ANY_FEAST and not (np.diff(np.flatnonzero(is_due)) <= tuning.YEAR // 2).any():
            occasions.append((is_due, 1 if FEAST.search(name) else tuning.TIMES_SHUT))
    # For each date, the number of the shut day that it is expected to repeat.
    like, is_telling = np.full(dates.length, -1), np.isin(periods, shut.telling)
    for is_due, needed in occasions:
        due, seen = np.flatnonzero(is_due), np.flatnonzero(is_due & is_telling)
        record = np.pad(number[seen], (needed, 0), constant_values=-1)
        latest = record[np.searchsorted(seen, due)[:, None] + np.arange(needed)]
        like[due] = np.maximum(like[due], np.where((latest >= 0).all(axis=1), latest[:, -1], -1))
    repeated = like[origin[:, None] + 1 - first + np.arange(horizon)]
    return np.take_along_axis(shut.is_known(series, origin[:, None]), repeated, axis=1) & (repeated >= 0)
