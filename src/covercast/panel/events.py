"""Named days that hold for all series: a country's holidays, and the user's own events."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covercast.core.frozen import Frozen
from covercast.errors import InputError
from covercast.limits import MAX_EVENT_NAMES
from covercast.panel.calendar import distinct_times
from covercast.panel.countries import holidays_in
from covercast.panel.frames import Columns, Frame, a_few_rows, to_pandas

EVENT_COLUMN = "event"
FOR_SINGLE_ITEMS = "Events hold for all series. For those of single items, add a known-future feature to the sales."

Days = NDArray[np.datetime64]
"""Local days, in the unit "D"."""


@dataclass(frozen=True, eq=False)
class Events(Frozen):
    """Holidays and events, past and future alike.

    Attributes:
        country: a checked code such as "US" or "DE-BW", or None.
        days: the rising days of each of the user's own events, by its name.
    """

    country: str | None = None
    days: Mapping[str, Days] = field(default_factory=dict)

    def between(self, first: np.datetime64, last: np.datetime64) -> dict[str, Days]:
        """The rising days of each event that falls from `first` to `last`, inclusive, by sorted name.

        A user's event that has a holiday's name adds to its days.
        """
        found = defaultdict[str, list[Any]](list, {name: list(days) for name, days in self.days.items()})
        if self.country is not None:
            for year in range(pd.Timestamp(first).year, pd.Timestamp(last).year + 1):
                for name, day in holidays_in(self.country, year):
                    found[name].append(day)
        every = {name: np.unique(np.array(found[name], "datetime64[D]")) for name in sorted(found)}
        inside = {name: days[(days >= first) & (days <= last)] for name, days in every.items()}
        return {name: days for name, days in inside.items() if len(days)}

    def updated(self, events: Frame, columns: Columns, zone: Any) -> Self:
        """With a table's days in place of those of the names that it holds. `zone` is that of the sales, or None."""
        table = _checked(events, columns)
        if table.empty:
            return self
        codes, times = distinct_times(table[columns.time])
        if not isinstance(times, pd.DatetimeIndex):
            raise InputError(f"Column '{columns.time}' of events must hold dates, not integers such as {times[0]}.")
        local = times if zone is None or times.tz is None else times.tz_convert(zone)
        days = local.tz_localize(None).to_numpy().astype("datetime64[D]")[codes]
        rows = table.groupby(EVENT_COLUMN).indices
        if (n_names := len({*self.days, *rows})) > MAX_EVENT_NAMES:
            raise InputError(
                f"There are {n_names:,} names of events, and the limit is {MAX_EVENT_NAMES}. Give events of one kind "
                "the same name each time, with no year or number in it."
            )
        return replace(self, days={**self.days, **{name: np.unique(days[at]) for name, at in rows.items()}})

    def table(self, time_col: str) -> pd.DataFrame:
        """The user's own events, as `fit` takes them."""
        days = np.concatenate([np.zeros(0, "datetime64[D]"), *self.days.values()])
        names = np.repeat(np.array(list(self.days), object), [len(each) for each in self.days.values()])
        return pd.DataFrame({time_col: days, EVENT_COLUMN: names})


def _checked(events: Frame, columns: Columns) -> pd.DataFrame:
    """The table, with its names as text."""
    table = to_pandas(events, "events", [columns.time, EVENT_COLUMN])
    others = [name for name in table if name not in (columns.time, EVENT_COLUMN)]
    if columns.id in others:
        raise InputError(f"events cannot have the id column '{columns.id}'. {FOR_SINGLE_ITEMS}")
    if others:
        raise InputError(f"events has a row for each day, with '{columns.time}' and '{EVENT_COLUMN}'. Drop {others}.")
    names = table[EVENT_COLUMN].astype(str).str.strip()
    if (blank := table[EVENT_COLUMN].isna() | (names == "")).any():
        where = a_few_rows(table.astype(str), blank, [columns.time])
        raise InputError(f"Column '{EVENT_COLUMN}' of events is empty at {where}. Name those days, or drop them.")
    return table.assign(**{EVENT_COLUMN: names})
