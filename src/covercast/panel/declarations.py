"""Stock-outs, closures and events that come apart from the sales: under another name, or in a table of their own."""

from dataclasses import replace

import numpy as np

from covercast.core.arrays import ranges
from covercast.errors import InputError
from covercast.panel.countries import checked_country
from covercast.panel.events import Events
from covercast.panel.frames import Frame, check_frame, to_pandas
from covercast.panel.marks import CLOSED, IN_STOCK, STOCKOUT, STOCKOUT_COLUMN, checked_flags
from covercast.panel.panel import Panel


def expecting(panel: Panel, df: Frame, column: str | None) -> Panel:
    """The panel, reading stock-outs from this column of `df` and of later frames. None keeps the one that it has."""
    columns = panel.keys.columns
    check_frame(df, "df", [] if column is None else [column])
    if column in (None, columns.stockout):
        return panel
    if column in (*columns.order, columns.time, columns.target):
        raise InputError(f"'{column}' had another role in fit. Fit again with stockout_col={column!r}.")
    return replace(panel, keys=replace(panel.keys, columns=replace(columns, stockout=column)))


def with_stockouts(panel: Panel, stockouts: Frame | None, before: Panel | None = None) -> Panel:
    """The panel with the flags in a table. Rows outside the history are ignored.

    A table with no flag lists the stock-outs. All else was then in stock, on the dates that are new since `before`.
    """
    if stockouts is None:
        return panel
    columns = replace(panel.keys.columns, stockout=panel.keys.columns.stockout or STOCKOUT_COLUMN)
    if columns.stockout in columns.order:
        raise InputError(f"'{columns.stockout}' is a feature. Name it in stockout_col, or drop it.")
    table = to_pandas(stockouts, "stockouts", [columns.id, columns.time])
    others = [name for name in table if name not in (columns.id, columns.time)]
    if others and others not in ([STOCKOUT_COLUMN], [columns.stockout]):
        raise InputError(f"Beside the id and the time, stockouts may have only '{STOCKOUT_COLUMN}', not {others}.")
    series, periods = panel.keys.find(table[columns.id]), panel.keys.periods(table, "stockouts")
    if len(table) and (series < 0).all():
        raise InputError(f"No id in stockouts, such as {table[columns.id].iloc[0]!r}, is a series in the history.")
    flags = checked_flags(table, others[0], columns, "stockouts") if others else np.ones(len(table))
    inside = panel.holds(series, periods) & ~np.isnan(flags)
    rows, flags = panel.row_of(series, periods)[inside], flags[inside]

    marks = np.zeros(len(panel.y), np.uint8) if panel.marks is None else panel.marks.copy()
    if not others:
        old = np.zeros(len(panel.keys), np.int64)
        if before is not None:
            old[: len(before.keys)] = np.maximum(before.end + 1 - panel.start[: len(before.keys)], 0)
        new = ranges(panel.offsets[:-1] + old, panel.sizes - old)
        marks[new[marks[new] & STOCKOUT == 0]] |= IN_STOCK
    marks[rows] = marks[rows] & ~(STOCKOUT | IN_STOCK) | IN_STOCK
    marks[rows[flags == 1]] ^= STOCKOUT | IN_STOCK
    return replace(panel, keys=replace(panel.keys, columns=columns), marks=marks)


def with_closed_dates(panel: Panel, closures: Frame | None) -> Panel:
    """The panel with these dates closed, for the ids beside them or for all. One that sold was open after all."""
    if closures is None or not len(closures):
        return panel
    columns = panel.keys.columns
    table = to_pandas(closures, "closures", [columns.time])
    if others := [name for name in table if name not in (columns.id, columns.time)]:
        raise InputError(f"closures lists closed dates, with or without '{columns.id}'. It cannot have {others}.")
    periods, on_grid = panel.keys.periods_or_not(table[columns.time])
    if not on_grid.all():
        raise InputError(
            f"closures has dates that are off the calendar, such as {table[columns.time][~on_grid].iloc[0]}."
        )
    if columns.id in table:
        series = panel.keys.find(table[columns.id])
    else:
        series, periods = (each.ravel() for each in np.meshgrid(np.arange(len(panel.keys)), np.unique(periods)))
    rows = panel.row_of(series, periods)[panel.holds(series, periods)]
    marks = np.zeros(len(panel.y), np.uint8) if panel.marks is None else panel.marks.copy()
    marks[rows[~(panel.y[rows] > 0)]] |= CLOSED
    return replace(panel, marks=marks)


def with_events(panel: Panel, events: Frame | None, country: str | None = None) -> Panel:
    """The panel with a country's holidays, and with a table's days in place of those that its names had."""
    if events is None and country is None:
        return panel
    columns, calendar = panel.keys.columns, panel.keys.calendar
    if calendar.days is None:
        raise InputError(
            f"A country and events need dates, but column '{columns.time}' holds integers. Give dates there, or mark "
            "the events in a known-future feature."
        )
    known = panel.events or Events()
    known = known if country is None else replace(known, country=checked_country(country))
    known = known if events is None else known.updated(events, columns, getattr(calendar.anchor.dtype, "tz", None))
    return replace(panel, events=known if known.country or known.days else None)
