"""Find the columns that flag stock-outs and closures, under their usual names."""

import pandas as pd

from covercast.panel.marks import CLOSED_NAMES, IN_STOCK_NAMES, OPEN_NAMES, closed_flags
from covercast.reading.table import Table
from covercast.reading.values import holds_numbers, parse_flags

STOCKOUT_NAMES = (
    "stockout",
    "stock_out",
    "stockouts",
    "is_stockout",
    "out_of_stock",
    "is_out_of_stock",
    "oos",
    *IN_STOCK_NAMES,
)
CLOSURE_NAMES = (*CLOSED_NAMES, *OPEN_NAMES)
CLOSED = CLOSED_NAMES[0]


def stockout_column(table: Table) -> str | None:
    """One that says `in_stock` of other numbers than 1 and 0 counts units, and is no flag."""
    for name in STOCKOUT_NAMES:
        if name in table.cells:
            may_count_units = name in IN_STOCK_NAMES and holds_numbers(table.column(name))
            if parse_flags(table.column(name), must=not may_count_units) is not None:
                return name
    return None


def stockouts_in(table: Table) -> pd.Series | None:
    """One where stock ran out, zero where it did not, and NaN for a blank."""
    if (name := stockout_column(table)) is None or (flags := parse_flags(table.column(name))) is None:
        return None
    return 1 - flags if name in IN_STOCK_NAMES else flags


def closure_column(table: Table) -> str | None:
    names = (name for name in CLOSURE_NAMES if name in table.cells)
    return next((name for name in names if parse_flags(table.column(name), must=False) is not None), None)


def closures_in_file(table: Table) -> pd.Series | None:
    """One where a row is closed."""
    if (name := closure_column(table)) is None or (flags := parse_flags(table.column(name))) is None:
        return None
    return pd.Series(closed_flags(name, flags.to_numpy()), flags.index)
