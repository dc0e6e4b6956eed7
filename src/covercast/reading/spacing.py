"""Settle which periods a history's rows belong to, and ask where they repeat or stray."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from covercast.errors import InputError
from covercast.panel.calendar import Calendar, distinct_times
from covercast.panel.frames import a_few_rows
from covercast.panel.frequency import frequency_of, usual_times
from covercast.reading.layout import Layout
from covercast.reading.summing import are_moments, repeated
from covercast.reading.table import stamp

log = logging.getLogger(__name__)

# A word for a period, the frequencies of data that already has it, and the one to sum to otherwise.
_WORDS = {
    "day|daily|days": ("D", "D"),
    "w|week|weekly|weeks": ("W-.*", "W-SUN"),
    "m|month|monthly|months": ("B?M[SE]|1mo", "MS"),
    "q|quarter|quarterly|quarters": ("Q.*", "QS"),
    "y|year|yearly|years": ("Y.*", "YS"),
}
# A series with this many rows on one weekday keeps that day.
_OWN_WEEKDAY = 3


@dataclass
class Spacing:
    """What the user said of the periods.

    Attributes:
        freq: Their frequency. Finer rows are summed to it, and a stray date is moved into its period.
        adds: Whether several rows for an item and period are added up.
        is_inferred: Whether the frequency is left to the rows, and not to a learner that has its own.
    """

    freq: str | None = None
    adds: bool = False
    is_inferred: bool = True


def settle_periods(lines: pd.DataFrame, layout: Layout, spacing: Spacing, path: Path) -> None:
    """Note in the layout how these rows, and all later ones, become one for each item and period."""
    codes, times = distinct_times(lines[layout.time])
    layout.adds = spacing.adds
    if times.dtype.kind != "M" or len(times) < 2:
        layout.freq = spacing.freq
        return
    usual = usual_times(lines[layout.id], codes, times)
    own, are_lines = frequency_of(usual), are_moments(usual)
    if spacing.freq is None:
        is_sparse = 2 * len(lines) < lines[layout.id].nunique() * len(times) and _days(usual, own) < 1
        if spacing.adds and (are_lines or is_sparse):
            layout.freq = layout.summed_to = "D"
        elif are_lines and spacing.is_inferred and not repeated(lines, layout).any():
            raise InputError(
                f"{path} has times of day such as {times[-1]}, which keep no rhythm. If its rows are order lines, pass"
                " --sum for days, or --freq W or --freq M for weeks or months."
            )
        elif spacing.is_inferred and not are_lines:
            _place(lines, layout, own, usual)
        return
    layout.freq = freq = _spelt_out(spacing.freq, own)
    anchor = _on_grid(usual, freq)
    if are_lines or _days(usual, own) < 0.75 * _days(usual, freq) or 2 * len(anchor) < len(usual):
        layout.summed_to, layout.adds = freq, True
        return
    # Copies of whole rows are more likely an export that was run twice than two sales.
    repeats = repeated(lines, layout)
    layout.adds |= bool(repeats.any() and (lines.duplicated() != repeats).any())
    layout.moves = True
    _place(lines, layout, freq, anchor)


def keep_calendar(layout: Layout, calendar: Calendar, spacing: Spacing) -> None:
    """Hold later files to a model's calendar, with what the user now says of their rows."""
    layout.adds |= spacing.adds
    if calendar.days is None or layout.summed_to:
        return
    times = calendar.times(np.arange(24))
    own = frequency_of(times)
    if spacing.freq and not Calendar.through(times, _spelt_out(spacing.freq, own)).times(np.arange(24)).equals(times):
        raise InputError(
            f"The state has the frequency {own}. For --freq {spacing.freq}, run `covercast forecast` again."
        )
    layout.freq, layout.anchor = str(own), times[0].tz_localize(None).isoformat()
    layout.moves |= spacing.freq is not None


def in_periods(rows: pd.DataFrame, layout: Layout, ids: Any = None) -> pd.DataFrame:
    """With each time on the calendar, or an error that names one that is not. `ids` are the rows' items, if any."""
    times = rows[layout.time]
    if layout.anchor is None or rows.empty or times.dtype.kind != "M":
        return rows
    wall = times.dt.tz_localize(None)
    if layout.lags and ids is not None:
        wall = wall + pd.to_timedelta(_lags(ids, wall, layout), unit="D")
    calendar, (codes, distinct) = Calendar(layout.freq, pd.Series([pd.Timestamp(layout.anchor)])), distinct_times(wall)
    period, on_grid = calendar.periods(distinct)
    if not on_grid.all():
        strays = a_few_rows(rows, ~on_grid[codes], [name for name in (layout.id, layout.time) if name in rows])
        if not layout.moves:
            raise InputError(
                f"Most dates have the frequency {layout.freq}, but not {strays}. Correct them, or pass --freq"
                f" {layout.freq} to move them into their periods."
            )
        log.info("Moved into the nearest period: %s.", strays)
    elif not layout.lags:
        return rows
    before, after = calendar.times(period), calendar.times(period + 1)
    is_late = after - distinct < distinct - before
    if float(calendar.days or 0) > 27:
        # A date in the middle of a month is that month's, whichever end it is nearer.
        is_far = np.minimum(after - distinct, distinct - before) > pd.Timedelta(7, "D")
        is_late = np.where(is_far, after.month == distinct.month, is_late)
    placed = pd.Series(before.where(~is_late, after)[codes], rows.index)
    if not (moved := placed != times.dt.tz_localize(None)).any():
        return rows
    placed = placed[moved].dt.tz_localize(
        times.dt.tz, ambiguous=np.ones(moved.sum(), bool), nonexistent="shift_forward"
    )
    return rows.assign(**{layout.time: times.mask(moved, placed)})


def on_own_weekdays(rows: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Results dated as each weekly series was."""
    if not layout.lags or layout.time not in rows:
        return rows
    lags = rows[layout.id].astype(object).map(layout.lags).fillna(0)
    times = rows[layout.time].dt.tz_localize(None) - pd.to_timedelta(lags, unit="D")
    return rows.assign(**{layout.time: times.dt.tz_localize(rows[layout.time].dt.tz)})


def _place(lines: pd.DataFrame, layout: Layout, freq: Any, usual: pd.Index) -> None:
    """Anchor the calendar. Weekly series on different weekdays share the weeks that end with the latest of them."""
    layout.freq, anchor = freq, usual.min().tz_localize(None)
    if Calendar.through(usual, freq).days == 7:
        dated = pd.DataFrame(
            {"id": lines[layout.id], "day": lines[layout.time].dt.dayofweek, "time": lines[layout.time]}
        )
        counts = dated.groupby(["id", "day"], observed=True)["time"].agg(["size", "max"]).sort_values("size")
        own = counts[counts["size"] >= _OWN_WEEKDAY].reset_index().drop_duplicates("id", keep="last")
        if own["day"].nunique() > 1:
            anchor = own["max"].max().tz_localize(None)
            layout.freq = f"W-{anchor.day_name()[:3].upper()}"
            layout.lags = dict(zip(own["id"], ((anchor.dayofweek - own["day"]) % 7).tolist(), strict=True))
            log.info("The series are dated on different weekdays. The last week ends on %s.", stamp(anchor))
    layout.anchor = anchor.isoformat()


def _lags(ids: Any, wall: pd.Series, layout: Layout) -> pd.Series:
    """A series first seen tonight keeps the weekday of its first row."""
    ids = pd.Series(ids, wall.index).astype(object)
    weekday = pd.Timestamp(str(layout.anchor)).dayofweek
    first = ((weekday - wall.dt.dayofweek) % 7).groupby(ids).first()
    layout.lags = {name: int(lag) for name, lag in first.items()} | layout.lags
    return ids.map(layout.lags)


def _spelt_out(freq: str, own: Any) -> str:
    for words, (fitting, summed) in _WORDS.items():
        if re.fullmatch(words, freq.lower()):
            return own if re.fullmatch(fitting, own) else summed
    return freq


def _days(times: pd.Index, freq: Any) -> float:
    return float(Calendar.through(times, freq).days or 0)


def _on_grid(times: pd.Index, freq: str) -> pd.Index:
    return times[Calendar.through(times, freq).periods(times)[1]]
