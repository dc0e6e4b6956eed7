"""Numbers and times as a planner reads them."""

import math

import pandas as pd

from covercast.panel.calendar import Calendar

_NOTHING = "\N{EN DASH}"
_UNITS = {"D": "day", "B": "working day", "W": "week", "h": "hour", "MS": "month", "ME": "month"}


def number(value: float) -> str:
    """Whole numbers and large ones in full, and others to three figures."""
    if not math.isfinite(value):
        return _NOTHING
    return f"{value + 0.0:,.0f}" if value % 1 == 0 or abs(value) >= 100 else f"{value:.3g}"


def amount(value: float) -> str:
    """A quantity to act on, which keeps at least two decimals unless it is whole."""
    return f"{value:,.2f}" if math.isfinite(value) and value % 1 and abs(value) >= 1 else number(value)


def units(value: float) -> str:
    """An expected number of units, in which a trace or a rounding error is nothing."""
    return number(round(value, 2))


def percent(share: float) -> str:
    return f"{share:.1%}" if math.isfinite(share) else _NOTHING


def span(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys([number(low), number(high)]))


def times(values: pd.Index) -> list[str]:
    """Integers as they are, and dates with a time of day only if some have one."""
    if not isinstance(values, pd.DatetimeIndex):
        return [str(value) for value in values]
    clock = values.tz_localize(None)
    pattern = "%d %b %Y" if (clock == clock.normalize()).all() else "%d %b %Y %H:%M"
    return [text.removeprefix("0") for text in clock.strftime(pattern)]


def unit(calendar: Calendar) -> str:
    """What one period is called."""
    return _UNITS.get(getattr(calendar.offset, "freqstr", "").split("-")[0], "period")


def periods(count: int, calendar: Calendar) -> str:
    """A number of periods in the calendar's own unit, such as "14 days"."""
    return f"{count:,} {unit(calendar)}{'s' * (count != 1)}"
