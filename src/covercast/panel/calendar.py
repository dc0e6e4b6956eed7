"""Time stamps as whole periods on a regular calendar, and back."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from covercast.core.arrays import Bools, Ints
from covercast.core.frozen import Frozen
from covercast.errors import InputError

_POLARS_FREQUENCY = re.compile(r"(\d+)(ns|us|ms|s|m|h|d|w|mo|q|y)")
_MONTHS = {"mo": 1, "q": 3, "y": 12}
_DAY = pd.Timedelta(1, "D")
_CYCLES = {"day": _DAY, "week": 7 * _DAY, "year": 365.25 * _DAY}


def is_polars_frequency(freq: Any) -> bool:
    return isinstance(freq, str) and _POLARS_FREQUENCY.fullmatch(freq) is not None


def distinct_times(times: pd.Series) -> tuple[Ints, pd.Index]:
    """A time column as codes into its distinct values, which are integers or time stamps."""
    codes, values = pd.factorize(times)
    if (codes < 0).any():
        raise InputError(f"Column '{times.name}' is empty in rows {np.flatnonzero(codes < 0)[:5].tolist()}.")
    if isinstance(values, pd.DatetimeIndex):
        return codes, values
    values = pd.Index(np.asarray(values) if isinstance(values, pd.CategoricalIndex) else values)
    if pd.api.types.is_integer_dtype(values):
        return codes, values.astype(np.int64)
    if not pd.api.types.is_numeric_dtype(values):
        try:
            return codes, pd.DatetimeIndex(pd.to_datetime(values, format="ISO8601"))
        except TypeError, ValueError:
            pass
    raise InputError(
        f"Column '{times.name}' must hold time stamps, dates or integers, not values such as {values[0]!r}. "
        "Convert it first, for example with pandas.to_datetime."
    )


def time_ranks(times: pd.Series) -> pd.Series:
    """Each time's place among the distinct ones, from 0."""
    codes, values = distinct_times(times)
    return pd.Series(values.argsort().argsort()[codes])


@dataclass(frozen=True, eq=False)
class Calendar(Frozen):
    """A regular grid of times, numbered from an anchor.

    Steps of a day or more follow the local wall clock across clock changes; shorter ones follow elapsed time.

    Attributes:
        freq: an integer step, or a pandas or Polars frequency.
        anchor: the one time that is period 0, in the dtype of the time column.
    """

    freq: Any
    anchor: pd.Series

    @classmethod
    def through(cls, times: pd.Index, freq: Any, dtype: Any = None) -> Self:
        """The calendar that starts at the earliest of these times."""
        integers = pd.api.types.is_integer_dtype(times)
        if integers != isinstance(freq, int | np.integer):
            kind = "integers" if integers else "time stamps"
            raise InputError(f"The frequency {freq!r} does not suit times that are {kind}.")
        if integers:
            return cls(int(freq), pd.Series([times.min()], dtype=dtype))
        match = _POLARS_FREQUENCY.fullmatch(freq) if isinstance(freq, str) else None
        if match and match[2] in _MONTHS and times.is_month_end.all():
            freq = f"{int(match[1]) * _MONTHS[match[2]]}ME"
        return cls(freq, pd.Series(times[[times.argmin()]]))

    @cached_property
    def offset(self) -> Any:
        """One period, as an integer or a pandas offset."""
        match = _POLARS_FREQUENCY.fullmatch(self.freq) if isinstance(self.freq, str) else None
        if match is None:
            try:
                return self.freq if isinstance(self.freq, int) else to_offset(self.freq)
            except ValueError:
                raise InputError(f"{self.freq!r} is not a pandas or Polars frequency, such as 'D' or '1d'.") from None
        count, unit = int(match[1]), match[2]
        if unit in _MONTHS:
            return pd.DateOffset(months=count * _MONTHS[unit])
        return to_offset(f"{7 * count}D" if unit == "w" else f"{count}{ {'m': 'min', 'd': 'D'}.get(unit, unit) }")

    @cached_property
    def cycle(self) -> str | None:
        """The shortest natural cycle: "day", "week" or "year". Integer times have none."""
        if isinstance(self.offset, int):
            return None
        return "day" if self._period < 0.9 * _DAY else "week" if self._period < 4 * _DAY else "year"

    @cached_property
    def season(self) -> int:
        """The periods in that cycle, or 1."""
        return max(1, round(_CYCLES[self.cycle] / self._period)) if self.cycle else 1

    def periods_in(self, days: float) -> int:
        """The nearest number of periods, and at least one. Integer times count as days, the slowest to judge by."""
        return max(1, round(days / (self.days or 1)))

    @cached_property
    def days(self) -> float | None:
        """The mean length of a period, unless times are integers."""
        return None if isinstance(self.offset, int) else self._period / _DAY

    @cached_property
    def _period(self) -> pd.Timedelta:
        first, last = self.times(np.array([0, 20]))
        return (last - first) / 20

    def period_of(self, time: Any) -> int:
        """The period of one time that a user wrote. Without a zone, it is in the calendar's."""
        times = distinct_times(pd.Series([time], name="until"))[1]
        if isinstance(times, pd.DatetimeIndex) and times.tz is None:
            times = times.tz_localize(getattr(self.anchor.dtype, "tz", None))
        period = int(self.periods(times)[0][0])
        # A time between two of the calendar's may be in either's period, so it counts as the later.
        return period + bool(self.times(np.array([period]))[0] < times[0])

    def times(self, periods: Ints) -> pd.Index:
        """The time of each period."""
        first = self._first
        if isinstance(self.offset, int):
            wide, limits = int(first) + periods * self.offset, np.iinfo(self.anchor.to_numpy().dtype)
            fits = limits.min <= wide.min(initial=0) and wide.max(initial=0) <= limits.max
            return pd.Index(wide, dtype=self.anchor.dtype if fits else None)
        if self._is_elapsed:
            elapsed = periods * pd.Timedelta(self.offset).as_unit(first.unit).to_timedelta64()
            return pd.TimedeltaIndex(elapsed) + first
        low = int(periods.min(initial=0))
        return self._grid(low, int(periods.max(initial=0)))[periods - low]

    def periods(self, times: pd.Index) -> tuple[Ints, Bools]:
        """The period of each time, and whether the time is on the grid at all."""
        first = self._first
        if isinstance(self.offset, int) != pd.api.types.is_integer_dtype(times):
            raise InputError(f"Times such as {times[0]} are not of the same type as the panel's ({first}).")
        if isinstance(self.offset, int):
            periods, rest = np.divmod(times.to_numpy() - int(first), self.offset)
            return periods, rest == 0
        if (times.tz is None) != (first.tz is None):
            raise InputError(f"Times are in the time zone {times.tz}, but the panel's are in {first.tz}.")
        times = times if first.tz is None else times.tz_convert(first.tz)
        if self._is_elapsed:
            periods = ((times.as_unit(first.unit) - first) // pd.Timedelta(self.offset)).to_numpy()
        elif (found := self._found(times)) is not None:
            return found, np.ones(len(times), bool)
        else:
            wall, start = times.tz_localize(None), first.tz_localize(None)
            before = pd.date_range(start, wall.min(), freq=-1 * self.offset, unit=first.unit)[1:]
            after = pd.date_range(start, max(start, wall.max()), freq=self.offset, unit=first.unit)
            grid = before[::-1].append(after)
            periods = grid.searchsorted(wall.as_unit(first.unit), side="right") - 1 - len(before)
        return periods.astype(np.int64), np.asarray(self.times(periods) == times)

    @cached_property
    def _first(self) -> Any:
        return self.anchor.iloc[0]

    def _grid(self, low: int, high: int) -> pd.Index:
        """The times from one period to at least another. Pandas steps through weeks and months one by one."""
        kept = vars(self).get("_longest_grid")
        if low == 0 and kept is not None and high < len(kept):
            return kept
        first = self._first
        start = first.tz_localize(None) + low * self.offset if low else first.tz_localize(None)
        grid = pd.date_range(start, periods=high - low + 1, freq=self.offset, unit=first.unit)
        grid = grid.tz_localize(first.tz, ambiguous=np.ones(len(grid), bool), nonexistent="shift_forward")
        if low == 0:
            vars(self)["_longest_grid"] = grid
        return grid

    def _found(self, times: pd.Index) -> Ints | None:
        """The periods of these times, if all are on the grid as far as it has been laid out."""
        grid, wanted = self._grid(0, 0).values, times.values
        if grid.dtype != wanted.dtype:
            return None
        at = np.minimum(np.searchsorted(grid, wanted), len(grid) - 1)
        return at if (grid[at] == wanted).all() else None

    @property
    def follows_local_clock(self) -> bool:
        """Whether a clock change makes a period longer or shorter."""
        return isinstance(self.anchor.dtype, pd.DatetimeTZDtype) and not self._is_elapsed

    @property
    def _is_elapsed(self) -> bool:
        return isinstance(self.offset, pd.offsets.Tick) and not isinstance(self.offset, pd.offsets.Day)
