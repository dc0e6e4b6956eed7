"""Work out the frequency that a time column has."""

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from covercast.core.arrays import Bools, Ints
from covercast.errors import InputError
from covercast.panel.calendar import distinct_times
from covercast.panel.frames import Frame, to_pandas

# Fewer weekdays than this may lack a weekend by chance.
_BUSINESS_DAY_EVIDENCE = 10
# A rhythm takes so many gaps between one series' rows, and this share of them. One stray date spoils two.
_FEWEST_GAPS, _USUAL_SHARE = 8, 0.75
_SAMPLED_ROWS = 200_000
_DAY, _MONTH = pd.Timedelta(1, "D"), 365.25 / 12
_CLOCK_STEPS = pd.to_timedelta(["1D", "1h", "15min", "5min"])


def infer_frequency(df: Frame, id_col: str = "unique_id", time_col: str = "ds") -> str | int:
    """The frequency of each series' usual spacing. Gaps, row order and a stray date do not matter.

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
    return frequency_of(usual_times(table[id_col], *distinct_times(table[time_col])))


def usual_times(ids: pd.Series, codes: Ints, times: pd.Index) -> pd.Index:
    """The distinct `times` that keep the rhythm which most rows follow within their series. `codes` are the rows'."""
    if not isinstance(times, pd.DatetimeIndex) or len(times) < _FEWEST_GAPS:
        return times
    wall, series = times.tz_localize(None), pd.factorize(ids)[0]
    sampled = series % (len(series) // _SAMPLED_ROWS + 1) == 0
    rows = pd.DataFrame({"series": series[sampled], "time": wall[codes[sampled]]}).drop_duplicates()
    rows = rows.sort_values(["series", "time"])
    gaps = (rows["time"].diff() / _DAY)[rows["series"].diff() == 0]
    if len(gaps) < _FEWEST_GAPS:
        return times
    days, clock, weight = wall.normalize(), wall - wall.normalize(), np.bincount(codes, minlength=len(times))

    def commonest(phase: pd.Index) -> Bools:
        return phase == pd.Series(weight).groupby(phase).sum().idxmax()

    def mostly(step: float) -> bool:
        return bool(np.isclose(gaps / step, (gaps / step).round(), rtol=0, atol=1e-6).mean() >= _USUAL_SHARE)

    if mostly(7):
        return times[commonest(days.dayofweek) & commonest(clock)]
    if ((gaps / _MONTH - (gaps / _MONTH).round().clip(lower=1)).abs() < 0.14).mean() >= _USUAL_SHARE:
        edges = [np.array([to_offset(alias).is_on_offset(day) for day in days]) for alias in ("MS", "ME", "BMS", "BME")]
        on_edge = max([*edges, commonest(days.day)], key=lambda each: weight[each].sum())
        return times[on_edge] if weight[on_edge].sum() > weight.sum() / 2 and gaps.nunique() > 1 else times
    for step in _CLOCK_STEPS:
        if mostly(step / _DAY):
            return times[commonest(clock % step)]
    return times


def frequency_of(times: pd.Index) -> str | int:
    """As `infer_frequency`, for time stamps or integers."""
    times = times.unique().sort_values()
    if len(times) < 2:
        raise InputError("It takes at least two different times to tell the frequency.")
    if pd.api.types.is_integer_dtype(times):
        return _step(times)
    wall = times.tz_localize(None)
    # With the business frequency that pandas would infer, it takes the last weekday for the month's end.
    days = pd.DatetimeIndex(wall.normalize(), freq=None)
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
