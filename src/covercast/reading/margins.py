"""Leave out what stands around a table's data: totals, units, repeated headers and closing notes."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from covercast.core.arrays import Bools, Floats, Ints
from covercast.reading.dates import looks_like_date
from covercast.reading.table import Table, column_name, tidy
from covercast.reading.values import rough_numbers

log = logging.getLogger(__name__)

TOTAL = re.compile(r"\b((sub)?tota(a?l|ls|le|ux)|sum(me)?|(ins)?gesamt\w*|ergebnis)\b", re.IGNORECASE)
_MOST_NOTES = 10
# A row that adds up in so many columns does not do so by chance.
_CONVINCING = 3
# Shown values may be rounded.
_ROUNDING = 0.002


def without_margins(table: Table, time: str) -> Table:
    """A long table's data. Where rows have dates, a total is a row so called that has none."""
    if time in table.cells and table.cells[time].dtype.kind in "Mi" and not table.cells[time].hasnans:
        return table
    table = _without(table, _repeats_header(table), "the repeated header")
    table = _without(table, _units(table), "the units")
    table = _without(table, _notes(table, time), "the note")
    if time not in table.cells:
        return without_totals(table, list(table.cells))
    undated = table.column(time).where(lambda cell: bool(TOTAL.search(tidy(cell))), blank=True)
    some = replace(table, cells=table.cells[undated])
    undated[undated] = _is_called_total(some, list(table.cells))
    return _without(table, undated, "the totals")


def without_totals(table: Table, columns: Sequence[str]) -> Table:
    """Without the rows whose values in these columns add up the others', or those of a run of them."""
    labels = [name for name in table.cells if name not in columns] or list(columns)
    return _without(table, adds_up(rough_numbers(table, columns), _is_called_total(table, labels)), "the totals")


def without_total_series(rows: pd.DataFrame, id_col: str, time: str, target: str) -> pd.DataFrame:
    """Without the series called totals, if on most dates they come to the sum of the others."""
    ids = [name for name in rows[id_col].unique() if TOTAL.search(name)]
    if not ids:
        return rows
    sums = rows[target].groupby(rows[time]).sum()
    # The shortest name may be the grand total; or each place has its own.
    for names in ([min(ids, key=len)], ids):
        is_total = rows[id_col].isin(names)
        own = rows.loc[is_total, target].groupby(rows[time]).sum()
        if own.any() and np.isclose(2 * own, sums[own.index], rtol=_ROUNDING)[own != 0].mean() > 0.9:
            log.info("Left out %s, which is the sum of the other series.", ", ".join(names))
            return rows[~is_total]
    return rows


def adds_up(values: Floats, is_named: Bools) -> Bools:
    """Which rows of (rows, columns) values are totals. A name such as "Total" only lowers the proof that it takes."""
    values, found = np.nan_to_num(values), np.zeros(len(values), bool)

    def matches(rows: Floats, sums: Floats, tolerance: float) -> tuple[Ints, Ints]:
        return ((rows != 0) & np.isclose(rows, sums, rtol=tolerance, atol=0)).sum(axis=-1), (rows != 0).sum(axis=-1)

    if len(values) < 2:
        return found
    # A subtotal follows its run of rows, or leads it.
    for order in (np.arange(len(values)), np.arange(len(values))[::-1]):
        running, before = np.cumsum(values[order], axis=0), 0
        for place in np.flatnonzero(is_named[order]):
            agree, filled = matches(values[order[place]], running[place] - values[order[place]] - before, _ROUNDING)
            if found[order[place]] or agree == filled >= _CONVINCING:
                found[order[place]], before = True, running[place]
    found |= _unnamed_subtotals(values)
    ends = [row for row in (len(values) - 1, 0) if not found[row]]
    for row in ends:
        others = ~found & (np.arange(len(values)) != row)
        agree, filled = matches(values[row], values[others].sum(axis=0), _ROUNDING if is_named[row] else 1e-9)
        is_plain = agree == filled >= _CONVINCING and np.ptp(values[row]) > 0 and values[others].any(axis=1).sum() > 1
        found[row] = is_plain or (is_named[row] and 2 * agree >= filled > 0)
    return found


def _unnamed_subtotals(values: Floats) -> Bools:
    """The rows that are exactly the sum of a run next to them, as a pivot table's groups are."""
    found = np.zeros(len(values), bool)
    # With unrelated weights, rows are equal if these numbers are.
    size = np.abs(values) @ (1 + np.sqrt(2 + np.arange(values.shape[1])) % 1)
    is_telling = ((values != 0).sum(axis=1) >= 2 * _CONVINCING) & (np.ptp(values, axis=1) > 0)
    for order in (np.arange(len(values)), np.arange(len(values))[::-1]):
        # Each round finds the groups of the next level up.
        while len(rows := order[~found[order]]) > 2:
            running = np.cumsum(size[rows])
            wanted = running + size[rows]
            end = np.searchsorted(running, wanted * (1 - 1e-12)).clip(max=len(rows) - 1)
            leads = is_telling[rows] & np.isclose(running[end], wanted, rtol=1e-12, atol=0)
            # A group of one is a copy, which proves nothing by itself.
            if not (leads & (end > np.arange(len(rows)) + 1)).any():
                break
            found[rows[leads]] = True
    return found


def _is_called_total(table: Table, labels: Sequence[str]) -> Bools:
    called = (table.column(name).where(lambda cell: bool(TOTAL.search(tidy(cell)))) for name in labels)
    return np.logical_or.reduce([np.zeros(len(table.cells), bool), *called])


def _repeats_header(table: Table) -> Bools:
    """As where files were joined end to end."""
    repeats = np.full(len(table.cells), table.cells.shape[1] > 1)
    for name in table.cells.columns[:2]:
        if repeats.any() and table.cells[name].dtype.kind == "O":
            heading = column_name(table.headings.get(name, name))
            repeats &= table.column(name).where(lambda cell, heading=heading: column_name(cell) == heading)  # type: ignore[misc]
        else:
            repeats[:] = False
    return repeats


def _units(table: Table) -> Bools:
    """The first row, if it has nothing but words in brackets, or a word under each number and no item or date."""
    found = np.zeros(len(table.cells), bool)
    if len(found) > 1:
        first, second = (_texts(table.cells.iloc[[row]])[0] for row in (0, 1))
        is_bracketed = first.str.fullmatch(r"[(\[].*[)\]]|-").all()
        over_numbers = second.reindex(first.index, fill_value="").str.fullmatch(r"[-\d.,]+").all()
        found[0] = (
            len(first)
            and not first.str.contains(r"\d").any()
            and (is_bracketed or over_numbers)
            and len(first) <= len(second) - (not is_bracketed)
        )
    return found


def _texts(cells: pd.DataFrame) -> list[pd.Series]:
    """Each row's cells that are not blank."""
    cells = cells.astype(object)
    return [row[row != ""] for _, row in cells.where(cells.notna(), "").map(tidy).astype(object).iterrows()]


def _notes(table: Table, time: str) -> Bools:
    """The last rows, if they are a few words with no date; or in a table without dates, after a blank row."""
    cells, found = table.cells, np.zeros(len(table.cells), bool)
    rows = _texts(cells.tail(_MOST_NOTES + 1))
    for back, row in enumerate(rows[:0:-1], 1):
        is_words = " " in row.iloc[0] and (len(row) == 1 or ":" in row.iloc[0]) and len(row) < cells.shape[1]
        if not is_words or looks_like_date(row.get(time, "")):
            break
        # A file that was cut off ends in the start of an id.
        if table.column(row.index[0]).where(lambda cell, start=row.iloc[0]: tidy(cell).startswith(start)).sum() > 1:  # type: ignore[misc]
            break
        if time in cells or cells.index[-back] > cells.index[-back - 1] + 1:
            found[-back:] = True
    return found


def _without(table: Table, rows: Bools, what: str) -> Table:
    if not rows.any() or rows.all():
        return table
    log.info("Left out %s in row %s of %s.", what, ", ".join(map(str, table.cells.index[rows][:5])), table.path)
    return replace(table, cells=table.cells[~rows])
