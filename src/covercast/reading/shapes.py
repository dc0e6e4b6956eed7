"""Bring a table of any shape to a row for each item and date: dates across, items across, or a date in parts."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from covercast.errors import InputError
from covercast.reading.dates import looks_like_date
from covercast.reading.margins import TOTAL, adds_up, without_margins, without_totals
from covercast.reading.months import with_english_months
from covercast.reading.table import UNNAMED, Table, column_name, tidy
from covercast.reading.values import holds_numbers, rough_numbers

log = logging.getLogger(__name__)

DATE, ITEM = "date", "item"
_MEASURES = ("measure", "variable", "feature", "metric", "kpi", "key_figure")
_PARTS = {
    "year": ("year", "yr", "iso_year", "fiscal_year", "jahr", "année", "annee", "año", "anno", "jaar"),
    "quarter": ("quarter", "qtr", "quartal", "trimestre"),
    "month": ("month", "mon", "month_number", "month_name", "monat", "mois", "mes", "mese", "maand"),
    "week": ("week", "wk", "week_number", "week_no", "week_num", "iso_week", "kw", "woche", "semaine", "semana"),
    "day": ("day", "day_of_month", "tag", "jour", "día", "dia"),
    "hour": ("hour", "hr", "stunde", "heure", "hora"),
}
PART_NAMES = tuple(name for names in _PARTS.values() for name in names)
_PART = re.compile(r"(?:(?:k?w|wk|week|q|m)\W?)?(\d{1,4})|([A-Z][a-z]{2})\.?", re.IGNORECASE)
# The parts that make a date, from the finest, and how it is then spelt.
_SPELLINGS = {
    ("year", "month", "day", "hour"): "{}-{}-{} {}:00",
    ("year", "month", "day"): "{}-{}-{}",
    ("year", "week"): "{}-W{}",
    ("year", "month"): "{}-{}",
    ("year", "quarter"): "{}-Q{}",
}
_NUMBERED = re.compile(r"(d|day|w|wk|week|m|month|p|period|t)?_?(\d{1,4})")
_NEARLY_DATE = re.compile(r"\d_\d|\d{5}|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*_\d")
_FEWEST_STEPS = 6
# Enough columns to tell a total by.
_SAMPLE = 60


def as_long(table: Table, time: str, value: str | None = None, others: Collection[str] = ()) -> Table:
    """The table's data, with any dates in one column.

    Args:
        table: As it was read.
        time: The name for that column.
        value: The name for the cells of a sheet with dates across; None where there is no such shape.
        others: The other names under which a column of whole dates may be found.
    """
    present = [name for name in (time, *others) if name in table.cells]
    if value is not None and (dates := _dates_across(table, bool(present))):
        return _by_date(table, dates, time, value)
    if UNNAMED in table.cells:
        is_time = not present and _holds_dates(table, UNNAMED)
        cells = table.cells.rename(columns={UNNAMED: time}) if is_time else table.cells.drop(columns=UNNAMED)
        table = replace(table, cells=cells)
    table = without_margins(table, next((name for name in (time, *others) if name in table.cells), time))
    return _with_joined_parts(table, time) if value is not None and set(present) <= set(PART_NAMES) else table


def by_item(table: Table, columns: Sequence[str], key: str, value: str) -> Table:
    """A sheet with items across. A column that adds up the others is no item."""
    headings = [tidy(table.headings[name]) for name in columns]
    is_total = adds_up(rough_numbers(table, columns).T, np.array([bool(TOTAL.search(each)) for each in headings]))
    if is_total.any():
        log.info("Left out the totals in column %s of %s.", ", ".join(np.array(headings)[is_total]), table.path)
    table = replace(table, cells=table.cells.drop(columns=np.array(columns)[is_total]))
    items = {name: heading for name, heading in zip(columns, headings, strict=True) if name in table.cells}
    return table.melted(items, key, value)


def columns_of_dates(table: Table, more_than: int) -> list[str]:
    """Those that hold more than so many different dates."""
    timed = (name for name in table.cells if re.search("dat|time|day|fecha|jour", name) and name not in PART_NAMES)
    return [name for name in timed if _holds_dates(table, name) and len(table.column(name).values) > more_than]


def _are_weeks_of_months(weeks: pd.Series, months: pd.Series) -> bool:
    return bool(weeks.dropna().astype(int).max() <= 6 and months.nunique() > 2)


def _holds_dates(table: Table, name: str) -> bool:
    return table.column(name).values.head(_SAMPLE).map(looks_like_date).mean() > 0.5


def _dates_across(table: Table, has_time: bool) -> dict[str, object]:
    """The columns that are periods, with their times. Among months, a quarter or a year is a subtotal."""
    dated = {name: each for name, each in table.headings.items() if name in table.cells and looks_like_date(each)}
    quarters = {name for name in dated if re.search(r"(?<![a-z])q[1-4]", name)}
    if len(dated) > has_time:
        return {name: each for name, each in dated.items() if name not in quarters} or dated
    numbered = {name: match for name in table.cells if (match := _NUMBERED.fullmatch(name))}
    for prefix, count in Counter(match[1] for match in numbered.values()).most_common(1):
        # Items may be numbered too, but then the dates run down a column.
        labels = (name for name in table.cells if name not in numbered)
        if count >= _FEWEST_STEPS and not has_time and not any(_holds_dates(table, name) for name in labels):
            steps = {name: int(match[2]) for name, match in numbered.items() if match[1] == prefix}
            if sorted(steps.values()) != list(steps.values()):
                raise InputError(
                    f"The numbers of the periods across {table.path} do not rise, so their order in time is not clear."
                    " Head the columns with dates, or with weeks such as 2024-W05."
                )
            return dict(steps)
    return {}


def _by_date(table: Table, dates: dict[str, object], time: str, value: str) -> Table:
    # Numbers beside the dates sum them up, and would show the future to the past.
    later = table.cells.columns[table.cells.columns.get_loc(next(iter(dates))) :].difference(list(dates), sort=False)
    summaries = [name for name in later if holds_numbers(table.column(name))]
    summaries += [name for name in table.cells if name not in dates and TOTAL.fullmatch(name)]
    others = (name for name in table.cells if name not in dates and not TOTAL.search(name.replace("_", " ")))
    if odd := [tidy(table.headings[name]) for name in others if _NEARLY_DATE.search(name)]:
        raise InputError(f"{table.path} has dates across, but the header {odd[0]!r} is none. Correct or delete it.")
    if summaries:
        log.info("Left out the columns %s of %s.", ", ".join(dict.fromkeys(summaries)), table.path)
    cells = table.cells.drop(columns=summaries)
    has_labels = UNNAMED in cells and (cells.shape[1] == len(dates) + 1 or not holds_numbers(table.column(UNNAMED)))
    cells = cells.rename(columns={UNNAMED: ITEM}) if has_labels else cells.drop(columns=UNNAMED, errors="ignore")
    sample = list(dates)[:: -(-len(dates) // _SAMPLE)]
    kept = without_totals(replace(table, cells=cells.drop(columns=list(set(dates) - set(sample)))), sample).cells.index
    table = replace(table, cells=cells.loc[kept]).melted(dates, time, value)
    if not (measures := [name for name in _MEASURES if name in table.cells]):
        return table
    # Each item has a row for each measure, such as its sales and its price.
    names, keys = table.cells[measures[0]].map(column_name), table.cells.columns.drop([measures[0], value]).tolist()
    parts = (
        rows.rename(columns={value: name})[[*keys, name]] for name, rows in table.cells.groupby(names, observed=True)
    )
    joined = reduce(lambda left, right: left.merge(right, on=keys, how="outer"), parts)
    places = table.cells[keys].drop_duplicates().reset_index(names=UNNAMED)
    return replace(table, cells=places.merge(joined, on=keys).set_index(UNNAMED).rename_axis(None))


def _with_joined_parts(table: Table, time: str) -> Table:
    parts = {}
    for part, names in _PARTS.items():
        for name in (name for name in names if name in table.cells and part not in parts):
            column = table.column(name)
            text = column.values.map(lambda cell: _PART.fullmatch(with_english_months(tidy(cell))))
            if text.notna().all():
                parts[part] = name, column.spread(text.map(lambda match: match[1] or match[2]).astype("category"))
    if (used := next((each for each in _SPELLINGS if set(each) <= set(parts)), None)) is None:
        return table
    if "week" in used and "month" in parts and _are_weeks_of_months(parts["week"][1], parts["month"][1]):
        raise InputError(f"{table.path} numbers its weeks within each month. Give weeks of the year, or dates.")
    for part in used:
        table.filled(parts[part][0])
    codes, distinct = pd.MultiIndex.from_arrays([parts[part][1] for part in used]).factorize()
    if columns_of_dates(table, len(distinct)):
        return table
    dates = np.array([_SPELLINGS[used].format(*each) for each in distinct], object)[codes]
    return replace(table, cells=table.cells.drop(columns=[name for name, _ in parts.values()]).assign(**{time: dates}))
