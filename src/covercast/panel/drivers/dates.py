"""The calendar as regressors: waves for each natural cycle, and the days around each event."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from covercast import tuning
from covercast.core.arrays import Ints, Reals
from covercast.panel.calendar import Calendar
from covercast.panel.events import Days, Events

# The holidays that people shop for, by the English names that the holidays package gives them.
FEAST = re.compile(
    r"Christmas|Easter|Good Friday|Thanksgiving|Eid|Diwali|Deepavali|Dussehra|Lunar New Year|Chinese New Year|"
    r"Korean New Year|Chuseok|Mid-Autumn|Songkran|Pesach|Passover|Rosh Hashanah|Nowruz|Midsummer"
)
# Weekly figures may follow the year, or a trade calendar of whole weeks.
_CYCLE_DAYS = {"week": 7, "month": 365 / 12, "year": 365, "52 weeks": 364}
_DAY = np.timedelta64(1, "D")
_NO_DAYS = np.zeros(0, "datetime64[D]")
# A Monday starts its week, and any other day ends one, as in pandas.
_LABELLED_BY_END = re.compile(r"\d*(W-(?!MON)|B?[MQY]E)")


@dataclass(frozen=True)
class Wave:
    """An octave of a cycle's harmonics, which share one prior variance."""

    cycle: str
    harmonics: range


def waves_for(days: float, n_periods: int) -> list[Wave]:
    """The harmonics that periods of so many days can show, of the cycles that so many periods hold."""
    waves = []
    for cycle, length in _CYCLE_DAYS.items():
        if n_periods * days >= tuning.CYCLES_SEEN[cycle] * length and (cycle != "52 weeks" or round(days) == 7):
            # The weekdays that a month holds move its total, although it cannot show a week.
            shown = length if cycle == "week" and round(days) % length else length / days
            most = min(round(shown) // 2, tuning.MOST_HARMONICS[cycle])
            waves += [Wave(cycle, range(2**k, min(2 ** (k + 1), most + 1))) for k in range(most.bit_length())]
    return waves


@dataclass(frozen=True)
class Dates:
    """A run of periods on a calendar of time stamps. One that lasts several days gets the mean of its days."""

    calendar: Calendar
    first: int
    length: int

    @property
    def days(self) -> Days:
        return self._days[0]

    def waves(self, waves: Sequence[Wave]) -> list[Reals]:
        """(length, columns) the sines and cosines of each."""
        days = pd.DatetimeIndex(self._days[0])
        phases = {
            "week": days.dayofweek / _CYCLE_DAYS["week"],
            "52 weeks": self._days[0].astype(np.int64) / _CYCLE_DAYS["52 weeks"] % 1,
            "month": (days.day - 1) / days.days_in_month,
            "year": (days.dayofyear - 1 - (days.is_leap_year & (days.month > 2))) / _CYCLE_DAYS["year"],
        }
        angles = [(2 * np.pi * np.outer(phases[wave.cycle], wave.harmonics)).astype(np.float32) for wave in waves]
        return [self._by_period(np.hstack([np.sin(each), np.cos(each)])) for each in angles]

    def events(self, events: Events | None) -> dict[str, Days]:
        """The events that reach these dates. With no country, Easter and Christmas are tried."""
        reach = _DAY * max(abs(day) for spell in tuning.EVENT_SPELLS for day in spell[:2])
        first, last = self._days[0][0] - reach, self._days[0][-1] + reach
        declared = {} if events is None else events.between(first, last)
        if events is not None and events.country is not None:
            # What the feasts so far had in common is the best guess at the next.
            great = [days for name, days in declared.items() if FEAST.search(name)]
            return declared | ({"any feast": np.unique(np.concatenate(great))} if great else {})
        starts = np.arange(first.astype("datetime64[Y]"), last.astype("datetime64[Y]") + np.timedelta64(1, "Y"))
        feasts = {
            "Christmas Day": [pd.Timestamp(f"{start}-12-25") for start in starts],
            "Easter Sunday": [pd.Timestamp(start) + pd.offsets.Easter() for start in starts],
        }
        return {name: np.array(days, "datetime64[D]") for name, days in feasts.items()} | declared

    def around(self, event: Days | None, spells: Sequence[Sequence[float]]) -> Reals:
        """(length, spells) the share of each period that is in each spell around an event, times that spell's size."""
        first, last, size = np.array(spells).T
        event, days = _NO_DAYS if event is None else event, self._days[0][:, None]
        begun = np.searchsorted(event, days - first.astype(int) * _DAY, side="right")
        over = np.searchsorted(event, days - last.astype(int) * _DAY)
        return self._by_period(((begun > over) * size).astype(np.float32))

    def n_times(self, event: Days) -> int:
        """How often the event began within these dates."""
        held = event[(event >= self._days[0][0]) & (event <= self._days[0][-1])].astype(np.int64)
        return len(held) - int(np.count_nonzero(np.diff(held) == 1))

    @cached_property
    def _days(self) -> tuple[Days, Ints]:
        """The days covered, and where each period starts among them, followed by their number."""
        calendar = self.calendar
        back = int(bool(_LABELLED_BY_END.match(calendar.offset.freqstr)))
        edges = calendar.times(self.first - back + np.arange(self.length + 1)).tz_localize(None)
        days = edges.to_numpy().astype("datetime64[D]")
        if (calendar.days or 0) < 2:
            return days[back : back + self.length], np.arange(self.length + 1)
        return days[0] + (back + np.arange((days[-1] - days[0]) // _DAY)) * _DAY, (days - days[0]).astype(np.int64)

    def _by_period(self, values: Reals) -> Reals:
        edges = self._days[1]
        if len(values) == self.length:
            return values
        return np.add.reduceat(values, edges[:-1]) / np.diff(edges)[:, None].astype(np.float32)
