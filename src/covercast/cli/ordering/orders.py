"""Put the terms as the library takes them, and turn a forecast into orders."""

from typing import Any

import pandas as pd

import covercast
from covercast.cli.ordering.names import LENGTHS, REVIEW, STOCK, SUPPLIER, TERMS, flag, unit_of
from covercast.cli.ordering.purchases import STEP
from covercast.cli.ordering.tables import Keyed
from covercast.cli.ordering.terms import GivenTerms
from covercast.errors import InputError
from covercast.inventory.items import ARRIVAL
from covercast.inventory.lead_times import DAYS_IN
from covercast.panel.calendar import Calendar
from covercast.reading.layout import Layout


def make_orders(forecast: covercast.Forecast, values: dict[str, Any], repeats: bool) -> pd.DataFrame:
    """An order for each item: until the next one arrives, or a single one for its lead time or else the horizon."""
    if repeats:
        return covercast.replenish(forecast, **values)
    steps = values.get("lead_time")
    if isinstance(steps, float) and steps.is_integer():
        steps = int(steps)
    others = {term: value for term, value in values.items() if term not in ("lead_time", REVIEW)}
    return covercast.newsvendor(forecast.total(steps=steps), **others)


def arguments(terms: GivenTerms, items: pd.DataFrame, layout: Layout, calendar: Calendar, last: Any) -> dict[str, Any]:
    """The library's argument for each term, as of the `last` sales. A table leaves out items that have no value."""
    ids = items[[layout.id]]
    values: dict[str, Any] = dict(terms.numbers)
    for term in terms.tables.keys() & TERMS.keys() - {SUPPLIER}:
        unit = _unit(terms, term)
        column = terms.values(term, items, _per_period(terms, term, calendar))
        values[term] = ids.assign(**{f"{term}_{unit}" if unit else term: column}).dropna()
    if deliveries := terms.tables.get("deliveries"):
        by_item = deliveries.keys not in ([], [SUPPLIER])
        values["deliveries"] = _with_ids(deliveries, items, layout) if by_item else deliveries.rows
    if SUPPLIER in items and ("supplier_minimum" in terms or (deliveries and deliveries.keys == [SUPPLIER])):
        values[SUPPLIER] = ids.assign(**{SUPPLIER: items[SUPPLIER]}).dropna()
    if terms.repeats and "on_order" in values:
        values["open_orders"] = values.pop("on_order")
    if "open_orders" in terms:
        coming = _with_ids(terms.tables["open_orders"], items, layout)
        if STEP in coming:
            today = calendar.periods(pd.Index([last]))[0]
            coming[ARRIVAL] = calendar.times(today + coming.pop(STEP).to_numpy())
        values["open_orders"] = _in_the_sales_zone(coming, calendar)
    return values


def check_complete(terms: GivenTerms, items: pd.DataFrame, layout: Layout) -> None:
    """Each of these items must have every term."""
    for term in (term for term in TERMS if term in terms.tables and term != SUPPLIER):
        if len(lacking := items[layout.id][terms.values(term, items).isna()]):
            raise InputError(
                f"{len(lacking):,} items have no {term}, such as {', '.join(map(repr, lacking.head(3)))}. Add them"
                f" to the table, or give it as {'--stock' if term in STOCK else '--costs'} and pass"
                f" {flag(term)} NUMBER for the rest."
            )


def in_periods(terms: GivenTerms, term: str, items: pd.DataFrame, calendar: Calendar) -> pd.Series:
    """Each item's length of time in steps."""
    per_period = _per_period(terms, term, calendar)
    return terms.values(term, items, per_period) / per_period


def _unit(terms: GivenTerms, term: str) -> str | None:
    return unit_of(terms.tables[term].column) if terms.repeats and term in LENGTHS and term in terms.tables else None


def _per_period(terms: GivenTerms, term: str, calendar: Calendar) -> float:
    """How many of its column's units make a step, since a number that stands in for a blank is in steps."""
    if (unit := _unit(terms, term)) is None:
        return 1.0
    if calendar.days is None:
        raise InputError(f"{terms.spelt(term)} is in {unit}, but the sales have no dates. Give {term} in steps.")
    return calendar.days / DAYS_IN[unit]


def _with_ids(table: Keyed, items: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    rows = table.of(items)
    return pd.concat([items.loc[rows.index, [layout.id]].reset_index(drop=True), rows.reset_index(drop=True)], axis=1)


def _in_the_sales_zone(orders: pd.DataFrame, calendar: Calendar) -> pd.DataFrame:
    """A due date seldom names a time zone, even where the sales do."""
    if ARRIVAL not in orders or orders[ARRIVAL].dtype.kind != "M":
        return orders
    due, zone = orders[ARRIVAL], getattr(calendar.anchor.dtype, "tz", None)
    if due.dt.tz is None or zone is None:
        due = due.dt.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    return orders.assign(**{ARRIVAL: due})
