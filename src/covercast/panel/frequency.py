"""Work out the frequency that a time column has."""

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from covercast.errors import InputError
from covercast.panel.calendar import distinct_times
from covercast.panel.frames import Frame, to_pandas

# Fewer weekdays than this may lack a weekend by chance.
_BUSINESS_DAY_EVIDENCE = 10


def infer_frequency(df: Frame, id_col: str = "unique_id", time_col: str = "ds") -> str | int:
    """The coarsest frequency that holds every time in a panel; gaps and row order do not matter.

    Args:
        df: a long pandas or Polars frame.
        id_col: the id column.
        time_col: the time column.

    Returns:
        A pandas alias such as `"D"`, `"W-MON"` or `"MS"`, or the step of integer times.

    Raises:
        InputError: `df` lacks one of those columns, or has fewer than two different times.

    Examples:
        >>> from covercast import infer_frequency
        >>> from covercast.datasets import load_grocery
        >>> infer_frequency(load_grocery())
        'D'
    """
    table = to_pandas(df, "df", [id_col, time_col])
    return frequency_of(distinct_times(table[time_col])[1])


def frequency_of(times: pd.Index) -> str | int:
    """As `infer_frequency`, for time stamps or integers."""
    times = times.unique().sort_values()
    if len(times) < 2:
        raise InputError("It takes at least two different times to tell the frequency.")
    if pd.api.types.is_integer_dtype(times):
        return _step(times)
    wall = times.tz_localize(None)
    days = wall.normalize()
    # Where a clock change skips midnight, that one day starts an hour late.
    if days.has_duplicates or (wall - days).value_counts().iloc[0] < 0.9 * len(wall):
        return str(to_offset(pd.Timedelta(_step(times.asi8), unit=times.unit)).freqstr)
    monthly = _monthly(days)
    if monthly:
        return monthly
    step = _step((days - days[0]).days)
    if step % 7 == 0:
        return _times(step // 7, f"W-{days[0].day_name()[:3].upper()}")
    if step == 1 and len(days) >= _BUSINESS_DAY_EVIDENCE and (days.dayofweek < 5).all():
        return "B"
    return _times(step, "D")


def _monthly(days: pd.DatetimeIndex) -> str | None:
    months = days.year * 12 + days.month
    if months.has_duplicates:
        return None
    step = _step(months)
    for edge, at_edge, quarter in (("S", days.is_month_start, 1), ("E", days.is_month_end, 0)):
        if at_edge.all():
            if step == 12:
                return f"Y{edge}-{days[0].month_name()[:3].upper()}"
            return f"Q{edge}" if step == 3 and days[0].month % 3 == quarter else _times(step, f"M{edge}")
    for alias in ("BMS", "BME"):
        if len(days) > 2 and all(map(to_offset(alias).is_on_offset, days)):
            return _times(step, alias)
    return f"{step}mo" if days.day.nunique() == 1 else None


def _step(numbers: pd.Index) -> int:
    return int(np.gcd.reduce(np.diff(np.asarray(numbers, np.int64))))


def _times(count: int, alias: str) -> str:
    return alias if count == 1 else f"{count}{alias}"
