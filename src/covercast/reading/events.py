"""Read a file of named days, as the library takes it."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from covercast.errors import InputError
from covercast.panel.events import EVENT_COLUMN, FOR_SINGLE_ITEMS
from covercast.reading.dates import looks_like_date, parse_dates
from covercast.reading.dialect import Dialect
from covercast.reading.layout import Layout
from covercast.reading.roles import TIMES
from covercast.reading.table import Column, column_name
from covercast.reading.values import parse_text

_NAMES = (EVENT_COLUMN, "events", "event_name", "holiday", "holiday_name", "name")


def read_events(path: Path | None, layout: Layout, dialect: Dialect) -> pd.DataFrame | None:
    """A date and a name for each row. Dates stay as they are, whatever the periods of the sales."""
    if path is None:
        return None
    dialect = replace(dialect, sheet=None)
    table = layout.open(path, dialect, [*_NAMES, *TIMES], may_be_empty=True)
    if table.cells.empty:
        return None
    name = next((each for each in _NAMES if each in table.cells), None)
    if keys := [key for key in map(column_name, layout.keys) if key in table.cells and key != name]:
        raise InputError(f"{path} cannot have the id column {keys[0]!r}. {FOR_SINGLE_ITEMS}")
    dated = [each for each in table.cells if each != name and _holds_dates(table.column(each))]
    if len(dated) > 1:
        raise InputError(f"{path} has dates in {' and '.join(dated)}. Give one column, with a row for each day.")
    time = next((each for each in (*dated, column_name(layout.time), *TIMES) if each in table.cells), None)
    others = [each for each in table.cells if each != time]
    if time is None or (name is None and len(others) != 1):
        raise InputError(f"{path} must have a column of dates, and one of names called event. {table.listing()}")
    names = parse_text(table.filled(name or others[0]))
    return pd.DataFrame({layout.time: _dates(table.filled(time), dialect), EVENT_COLUMN: names})


def _holds_dates(column: Column) -> bool:
    return bool(column.values.astype(object).map(looks_like_date).mean() > 0.5)


def _dates(column: Column, dialect: Dialect) -> pd.Series:
    try:
        return parse_dates(column, dialect)
    except InputError:
        # The pattern of the sales may be one of weeks or months.
        return parse_dates(column, replace(dialect, date_format=None))
