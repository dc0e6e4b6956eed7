"""Read the tables of stock-outs and of new items, as the library takes them."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from covercast.cli.files.dialect import Dialect
from covercast.cli.files.table import column_name
from covercast.cli.files.values import holds_numbers, parse_text
from covercast.cli.flags import STOCKOUT_NAMES, stockouts_in
from covercast.cli.layout import JOINT, Layout
from covercast.cli.summing import summed
from covercast.errors import InputError
from covercast.panel.marks import STOCKOUT_COLUMN

PREDECESSOR = "predecessor"


def read_stockouts(path: Path | None, layout: Layout, dialect: Dialect) -> pd.DataFrame | None:
    """Items and dates, with their flags if the file has any. A header alone says that nothing ran out."""
    if path is None:
        return None
    dialect = replace(dialect, sheet=None)
    table = layout.open(path, dialect, STOCKOUT_NAMES, may_be_empty=True)
    if table.cells.empty:
        return pd.DataFrame(columns=[layout.id, layout.time])
    rows = layout.parse(table, [layout.time], dialect).assign(**{layout.id: layout.ids(table, dialect)})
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
