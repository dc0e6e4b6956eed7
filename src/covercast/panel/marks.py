"""What a user declares about a cell: that it was out of stock, in stock, or closed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covercast.core.arrays import Floats
from covercast.errors import InputError
from covercast.panel.frames import Columns, a_few_rows, plain

Marks = NDArray[np.uint8]
"""A sum of the bits below for each row."""

STOCKOUT, IN_STOCK, CLOSED, ABSENT = (np.uint8(bit) for bit in (1, 2, 4, 8))
"""`IN_STOCK` is a stock-out column that says no, and `ABSENT` a date that came with no row."""

STOCKOUT_COLUMN = "stockout"
"""The name of the flag in results, which `evaluate` reads."""
IN_STOCK_NAMES = ("in_stock", "instock", "is_in_stock")
CLOSED_NAMES = ("closed", "is_closed", "store_closed", "shop_closed")
OPEN_NAMES = ("open", "is_open", "store_open", "shop_open")
REGULAR_CLOSURES = 0.05
"""With this share of periods closed, a forecast cannot take it that the coming ones are open."""
_SOLD_WHILE_CLOSED = 0.05


def as_flags(values: pd.Series) -> Floats | None:
    """Ones, zeros and NaN for blanks, or None if the column holds anything else."""
    values = plain(values.astype(object) if values.dtype == "category" else values)
    if not (pd.api.types.is_numeric_dtype(values) or values.isna().all()):
        return None
    flags = values.to_numpy(float, na_value=np.nan)
    return flags if ((flags == 0) | (flags == 1) | np.isnan(flags)).all() else None


def checked_flags(table: pd.DataFrame, column: str, columns: Columns, name: str) -> Floats:
    if (flags := as_flags(table[column])) is None:
        odd = table[column].notna() & ~table[column].isin([0, 1])
        where = a_few_rows(table, odd, [key for key in (columns.id, columns.time, column) if key in table])
        raise InputError(f"Column '{column}' of {name} must hold True and False, or 1 and 0, but not at {where}.")
    return flags


def closed_flags(column: str, flags: Floats) -> Floats:
    """One where a column of this name says that a row is closed, zero where it is open, and NaN for a blank."""
    return 1 - flags if str(column).lower() in OPEN_NAMES else flags


def sells_nothing(closed: Floats, y: Floats) -> bool:
    """Whether rows that a column calls closed sold next to nothing. If not, it means something else."""
    sold = [np.nansum(np.abs(y[rows])) / max(int(rows.sum()), 1) for rows in (closed == 1, closed != 1)]
    return bool(sold[0] <= _SOLD_WHILE_CLOSED * sold[1])


def with_closures(columns: Columns, table: pd.DataFrame, y: Floats) -> Columns:
    """With the column that declares closures: the one that was named, or else a feature of a usual name that fits."""
    if columns.closed is not None:
        return columns
    for column, flags in _usually_named(table, columns.dynamic):
        if sells_nothing(closed_flags(column, flags), y):
            return replace(columns, closed=column)
    return replace(columns, shows_closures=False)


def closures_in(table: pd.DataFrame, columns: Columns, name: str) -> Floats | None:
    """Each row's `closed_flags`, or None if the table does not say. A first closure needs no column in the history."""
    if columns.closed is not None and columns.closed in table:
        return closed_flags(columns.closed, checked_flags(table, columns.closed, columns, name))
    new = [column for column in table if column not in (*columns.order, columns.target)]
    return next((closed_flags(*found) for found in _usually_named(table, new)), None)


def marks_in(table: pd.DataFrame, columns: Columns, name: str) -> tuple[Marks | None, int]:
    """Each row's marks, and the bits on which the table has a say."""
    marks, stated = np.zeros(len(table), np.uint8), np.uint8(0)
    if columns.stockout is not None and columns.stockout in table:
        if str(columns.stockout).lower() in IN_STOCK_NAMES:
            raise InputError(
                f"stockout_col must be true where stock ran out. Pass the opposite of '{columns.stockout}'."
            )
        flags = checked_flags(table, columns.stockout, columns, name)
        marks |= (flags == 1) * STOCKOUT | (flags == 0) * IN_STOCK
        stated |= STOCKOUT | IN_STOCK
    if (closed := closures_in(table, columns, name)) is not None:
        marks |= (closed == 1) * CLOSED
        stated |= CLOSED
    return marks if stated else None, int(stated)


def with_flags(table: pd.DataFrame, marks: Marks | None, columns: Columns) -> pd.DataFrame:
    """The inverse of `marks_in`."""
    marks, flags = np.zeros(len(table), np.uint8) if marks is None else marks, {}
    if columns.stockout is not None:
        ran_out, unsaid = marks & STOCKOUT > 0, marks & (STOCKOUT | IN_STOCK) == 0
        flags[columns.stockout] = pd.arrays.BooleanArray(ran_out, unsaid) if unsaid.any() else ran_out
    if (name := columns.closed or CLOSED_NAMES[0]) not in table and (columns.closed or (marks & CLOSED).any()):
        flags[name] = closed_flags(name, np.sign(marks & CLOSED).astype(float)) == 1
    return table.assign(**flags) if flags else table


def _usually_named(table: pd.DataFrame, names: Iterable[str]) -> Iterator[tuple[str, Floats]]:
    for name in names:
        if str(name).lower() in (*CLOSED_NAMES, *OPEN_NAMES) and (flags := as_flags(table[name])) is not None:
            yield name, flags
