"""Read the orders that are on their way, and those that have been delivered."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from covercast.cli.ordering.names import DUE_DATES, IN_TRANSIT, TERMS, unit_of
from covercast.cli.ordering.tables import SUPPLIER_NAMES, Keyed, first_of, key_names, read_keys
from covercast.errors import InputError
from covercast.inventory.items import ARRIVAL
from covercast.reading.dates import parse_dates
from covercast.reading.dialect import Dialect
from covercast.reading.layout import Layout
from covercast.reading.table import Table, column_name
from covercast.reading.values import parse_numbers

QUANTITY, STEP = "quantity", "__step"
# What is still to come goes before what was ordered.
_QUANTITIES = (
    *("open_quantity", "open_qty", "outstanding", "outstanding_quantity", "remaining", "remaining_quantity"),
    *(QUANTITY, "qty", "units", "order", "order_quantity", "order_qty", "on_order", "in_transit"),
)
_ORDERED = ("ordered", "order_date", "date_ordered", "ordered_on", "ordered_date", "po_date")
_RECEIVED = (
    *("received", "received_date", "date_received", "received_on", "receipt_date"),
    *("delivered", "delivered_on", "delivery_date", "arrival_date"),
)


def read_open_orders(path: str, layout: Layout, dialect: Dialect) -> Keyed:
    """A row for each order, with its due date if the file has any. A header alone says that nothing is due."""
    table = layout.open(Path(path), replace(dialect, sheet=None), [*DUE_DATES, *_QUANTITIES], may_be_empty=True)
    if table.cells.columns.empty:
        raise InputError(f"{path} is empty. If nothing is on order, give the header alone.")
    keys = read_keys(table, layout) if layout.keys else pd.DataFrame(index=table.cells.index)
    if list(keys) != layout.keys:
        raise InputError(f"{path} must name its items as the sales do, with {' and '.join(layout.keys)}.")
    if len(dates := [name for name in DUE_DATES if name in table.cells]) > 1:
        raise InputError(f"{path} has both {dates[0]!r} and {dates[1]!r}. Keep the one date on which an order is due.")
    due = first_of(table, [name for name in (*dates, column_name(layout.time), "date", "ds") if name not in _ORDERED])
    others = [name for name in table.cells if name not in (*map(column_name, layout.keys), due)]
    quantity = others[0] if len(others) == 1 else first_of(table, [*_QUANTITIES, column_name(layout.target)])
    # A date under an unknown name must not pass for no date.
    if quantity is None or (due is None and len(others) > 1):
        raise InputError(f"{path} needs the columns due_date and quantity. {table.listing()}")
    if table.cells.empty:
        return Keyed(table.path, layout.keys, keys.assign(**{QUANTITY: 0.0}))
    rows = keys.assign(**{ARRIVAL: _dates(table, due, dialect)}) if due else keys
    rows[QUANTITY] = parse_numbers(table.filled(quantity), dialect)
    if (negative := (rows[QUANTITY] < 0).to_numpy()).any():
        table.refuse(negative, f"column {quantity!r} is negative. Correct it, or delete the row.")
    return Keyed(table.path, layout.keys, rows)


def in_transit(table: Table, ignored: Collection[str]) -> dict[str, int]:
    """The columns of a stock table that say what arrives in which coming step."""
    return {
        name: int(match[1]) for name in table.cells if name not in ignored and (match := IN_TRANSIT.fullmatch(name))
    }


def read_in_transit(table: Table, columns: dict[str, int], layout: Layout, dialect: Dialect) -> Keyed:
    """Those columns as open orders, with steps in place of dates."""
    table = replace(table, cells=table.cells[[*key_names(table, layout), *columns]]).melted(columns, STEP, QUANTITY)
    rows = read_keys(table, layout).assign(
        **{STEP: table.cells[STEP].astype(int), QUANTITY: parse_numbers(table.column(QUANTITY), dialect)}
    )
    return Keyed(table.path, list(rows)[:-2], rows)


def read_deliveries(path: str, layout: Layout, dialect: Dialect) -> Keyed:
    """The lead time of each past delivery: by item, by supplier, or for all alike."""
    expected = [*_ORDERED, *_RECEIVED, *TERMS["lead_time"], *SUPPLIER_NAMES]
    table = layout.open(Path(path), replace(dialect, sheet=None), expected)
    ordered, received, length = (first_of(table, names) for names in (_ORDERED, _RECEIVED, TERMS["lead_time"]))
    if ordered and received:
        lead, unit = _dates(table, received, dialect) - _dates(table, ordered, dialect), None
        if lead.dtype.kind == "m":
            lead, unit = lead / pd.Timedelta(1, "D"), "days"
    elif length:
        lead, unit = parse_numbers(table.filled(length), dialect), unit_of(length)
    else:
        raise InputError(f"{path} needs the dates ordered and received, or a lead_time. {table.listing()}")
    if (early := (lead < 0).to_numpy()).any():
        table.refuse(early, "it was received before it was ordered. Correct it, or delete the row.")
    # Items under an unknown name must not pass for deliveries that hold for all.
    if layout.keys and not key_names(table, layout) and set(table.cells) - {ordered, received, length}:
        raise InputError(
            f"{path} must name its items as the sales do, or have a supplier, or have no other columns."
            f" {table.listing()}"
        )
    keys = read_keys(table, layout) if layout.keys else pd.DataFrame(index=table.cells.index)
    return Keyed(table.path, list(keys), keys.assign(**{f"lead_time_{unit}" if unit else "lead_time": lead}))


def _dates(table: Table, name: str, dialect: Dialect) -> pd.Series:
    """Purchases may come from another system than sales, so their spelling is neither assumed nor remembered."""
    column = table.filled(name)
    with suppress(InputError):
        return parse_dates(column, replace(dialect))
    return parse_dates(column, replace(dialect, date_format=None))
