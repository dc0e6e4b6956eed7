"""Read the tables of stock-outs, plans and items, as the library takes them."""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from covercast.errors import InputError
from covercast.panel.frames import a_few_rows, has_match
from covercast.panel.marks import STOCKOUT_COLUMN
from covercast.reading.dialect import Dialect
from covercast.reading.flags import CLOSED, STOCKOUT_NAMES, stockouts_in
from covercast.reading.layout import JOINT, Layout
from covercast.reading.spacing import in_periods
from covercast.reading.summing import periods_of, summed
from covercast.reading.table import Table, column_name
from covercast.reading.values import holds_numbers, parse_flags, parse_text

log = logging.getLogger(__name__)

PREDECESSOR = "predecessor"
# What the name of a wide sheet of flags may say of them. The later outranks the earlier, as it may negate it.
_SENSES = {
    "in_stock": r"in_?stock|availab",
    STOCKOUT_COLUMN: r"stock_?out|out_?of|(^|_)((oos|not|non?)(_|$)|un_?avail)",
}
_FLAG = "flag"


def read_stockouts(path: Path | None, layout: Layout, dialect: Dialect) -> pd.DataFrame | None:
    """Items and dates, with their flags if the file has any. A header alone says that nothing ran out."""
    if path is None:
        return None
    dialect = replace(dialect, sheet=None)
    table = replace(layout, across=[]).open(path, dialect, STOCKOUT_NAMES, may_be_empty=True, value=_FLAG)
    table = table if table.across or stockouts_in(table) is not None else layout.by_item(table, _FLAG)
    if table.across and _FLAG in table.cells:
        table = replace(table, cells=table.cells.rename(columns={_FLAG: _sense(table)}))
    if table.cells.empty:
        return pd.DataFrame(columns=[layout.id, layout.time])
    rows = layout.parse(table, [layout.time], dialect).assign(**{layout.id: layout.ids(table, dialect)})
    rows = in_periods(rows, layout, rows[layout.id])
    if (flags := stockouts_in(table)) is not None:
        return summed(rows.assign(**{STOCKOUT_COLUMN: flags}), layout)
    # A stock count, or the end of a span, would be misread as a list of stock-outs.
    others = table.cells.columns.difference(list(map(column_name, [*layout.keys, layout.time])))
    if doubtful := [
        name for name in others if holds_numbers(table.column(name)) or _holds_times(table.column(name).values)
    ]:
        raise InputError(
            f"{path} must list the items and dates that were out of stock, or have a column stockout or in_stock of"
            f" 1 and 0. It is not clear what {', '.join(doubtful)} would mean."
        )
    return summed(rows, layout)


def _sense(table: Table) -> str:
    """Whether a wide sheet's true cells are stock-outs or the opposite. Its name says, or else stock-outs are rare."""
    flags = parse_flags(table.column(_FLAG))
    share = 0.0 if flags is None else flags.mean()
    named = [sense for sense, words in _SENSES.items() if re.search(words, column_name(table.path.stem))]
    if not named and 0.5 < share < 1:
        raise InputError(
            f"{share:.0%} of the cells in {table.path} are true, which may mean in stock or out of it. Put in_stock or"
            " stockouts in the file's name."
        )
    sense = named[-1] if named else STOCKOUT_COLUMN
    log.info("True in %s means %s.", table.path, "in stock" if sense == "in_stock" else "out of stock")
    return sense


def open_plan(
    path: Path, layout: Layout, dialect: Dialect, features: Sequence[str], others: Collection[str] = ()
) -> Table:
    """A wide sheet is of the one of these `features` that its name has, or the only one, or else one of that name."""
    stem = column_name(path.stem)
    value = next((name for name in features if name in stem), features[0] if len(features) == 1 else stem)
    table = replace(layout, across=[]).open(path, replace(dialect, sheet=None), others, value=value)
    is_calendar = table.cells.shape[1] < 3 or set(table.cells) & {*features, *others, CLOSED}
    return table if table.across or is_calendar or not features else replace(layout, dynamic=[]).by_item(table, value)


def read_future(path: Path | None, layout: Layout, dialect: Dialect) -> pd.DataFrame | None:
    """The known-future features and closures. A file without id columns, such as a calendar, holds for every item."""
    if path is None:
        if layout.dynamic:
            raise InputError(f"Pass --future with the coming values of {', '.join(layout.dynamic)}.")
        return None
    if (future := _plan_rows(path, layout, dialect)) is None or layout.summed_to is None:
        return future
    is_finer = periods_of(future[layout.time].drop_duplicates(), layout.summed_to).duplicated().any()
    return summed(future, layout) if is_finer else future


def _plan_rows(path: Path, layout: Layout, dialect: Dialect) -> pd.DataFrame | None:
    dialect = replace(dialect, sheet=None)
    table = open_plan(path, layout, dialect, layout.dynamic)
    closed = replace(layout, closures=True).flags(table).filter([CLOSED])
    if not layout.dynamic and closed.columns.empty:
        log.warning("%s is not used: none of its features changed within a series in the history.", path)
        return None
    keys = [name for name in layout.keys if column_name(name) in table.cells]
    future = layout.parse(table, [*keys, layout.time, *layout.dynamic], dialect).join(closed)
    ids = layout.ids(table, dialect) if keys == layout.keys else None
    future = in_periods(future, replace(layout, moves=True), ids) if layout.moves or layout.lags else future
    if (repeats := future.duplicated([*keys, layout.time]).to_numpy()).any():
        table.refuse(repeats, f"{' and '.join([*keys, layout.time])} repeat. Keep one row for each.")
    return future


def with_planned(lines: pd.DataFrame, path: Path | None, layout: Layout, dialect: Dialect) -> pd.DataFrame:
    """With the features that only the plan has, on the dates of these lines."""
    if not layout.planned or path is None or (plan := _plan_rows(path, layout, dialect)) is None:
        return lines
    keys = [name for name in (*layout.keys, layout.time) if name in plan]
    wanted = layout.with_keys(lines[[layout.id, layout.time]])
    if (lacking := ~has_match(wanted, plan, keys)).any():
        rows = a_few_rows(wanted, lacking, keys)
        raise InputError(f"{path} gives {', '.join(layout.planned)} for the sales too, but not for {rows}.")
    found = wanted[keys].merge(plan[[*keys, *layout.planned]], how="left")
    return lines.assign(**{name: found[name].array for name in layout.planned})


def with_items(
    lines: pd.DataFrame, path: Path | None, layout: Layout, dialect: Dialect, is_first: bool = False
) -> pd.DataFrame:
    """With the static features in a table by item. At the first reading, its columns that group items become so."""
    if path is None:
        return lines
    dialect = replace(dialect, sheet=None)
    table = layout.open(path, dialect)
    if not (keys := [name for name in layout.keys if column_name(name) in table.cells]):
        raise InputError(
            f"{path} must name its items as the sales do, with {' or '.join(layout.keys)}. {table.listing()}"
        )
    names = table.cells.columns.difference(list(map(column_name, [*layout.keys, *lines])), sort=False)
    if is_first:
        layout.static = [
            *layout.static,
            *(name for name in names if 1 < len(table.column(name).values) < len(table.cells)),
        ]
    rows = layout.parse(table, [*keys, *(name for name in names if name in layout.static)], dialect)
    if (repeats := rows.duplicated(keys).to_numpy()).any():
        table.refuse(repeats, "an item appears twice. Keep one row for it.")
    codes, ids = pd.factorize(lines[layout.id])
    wanted = layout.with_keys(pd.DataFrame({layout.id: np.asarray(ids, object)}))
    if not has_match(wanted, rows, keys).any():
        raise InputError(f"No row of {path} matches an item, such as {ids[0]!r}.")
    found = wanted[keys].merge(rows, how="left").drop(columns=keys)
    return lines.assign(**{name: values.array.take(codes) for name, values in found.items()})


def read_new_items(path: Path | None, layout: Layout, dialect: Dialect) -> pd.DataFrame | None:
    """A row for each item. Where ids span several columns, a predecessor replaces the last of them."""
    if path is None:
        return None
    dialect = replace(dialect, sheet=None)
    table = layout.open(path, dialect, [PREDECESSOR, *layout.static], may_be_empty=True)
    if table.cells.empty:
        return None
    items = layout.parse(table, [name for name in layout.static if column_name(name) in table.cells], dialect)
    items[layout.id] = layout.ids(table, dialect)
    if PREDECESSOR in table.cells:
        place = items[layout.id].astype(str).str.rpartition(JOINT)
        items[PREDECESSOR] = place[0] + place[1] + parse_text(table.column(PREDECESSOR)).astype(object)
    return items.reset_index(drop=True)


def _holds_times(values: pd.Series) -> bool:
    return bool(values.astype(str).str.match(r"\d{1,4}[-./]\d{1,2}[-./]\d{1,4}").any())
