"""The terms of this run's orders: whether they are complete, and fit the sales."""

import logging
from typing import Any

import pandas as pd

import covercast
from covercast.cli import models
from covercast.cli.guards import Doubt, table_doubts
from covercast.cli.options import (
    Contents,
    Destinations,
)
from covercast.cli.ordering.checks import check_change_of_rule, check_items, check_lengths, check_terms
from covercast.cli.ordering.orders import check_complete
from covercast.cli.ordering.terms import Given, GivenTerms
from covercast.cli.state import State
from covercast.errors import InputError
from covercast.panel.calendar import Calendar
from covercast.reading.layout import Layout

log = logging.getLogger(__name__)


def wanted_terms(terms: GivenTerms, contents: Contents, to: Destinations) -> GivenTerms | None:
    """The terms, once checked, if orders are wanted."""
    if not contents.terms and not to.orders:
        return None
    check_terms(terms)
    if terms.repeats and "on_hand" not in terms:
        raise InputError("Orders with a review period need the stock: pass --stock, or --on-hand (0 for none).")
    return terms


def tonights_terms(
    state: State, terms: GivenTerms, tonight: Given, contents: Contents, to: Destinations
) -> GivenTerms | None:
    """As `wanted_terms`, but orders that allowed for stock are never made again without tonight's."""
    if stale := [term for term in state.notes["stock"] if term not in terms.stock]:
        ways = {"on_hand": "--stock or --on-hand", "on_order": "--open-orders or --on-order"}
        reason = (
            f"Earlier orders allowed for {' and '.join(stale)}, so new ones need tonight's: give"
            f" {', and '.join(ways[term] for term in stale)} (0 for none)."
        )
        if to.orders or contents.terms != state.notes["request"]["terms"]:
            raise InputError(reason)
        log.warning("No orders were written. %s", reason)
        return None
    checked = wanted_terms(terms, contents, to)
    if checked and state.notes["repeats"] not in (None, terms.repeats):
        check_change_of_rule(terms, tonight)
    return checked


def check_against_sales(
    terms: GivenTerms,
    sales: pd.DataFrame,
    new_items: pd.DataFrame | None,
    layout: Layout,
    calendar: Calendar,
    horizon: int,
) -> list[Doubt]:
    known = terms.items(pd.concat([sales.drop_duplicates(layout.id), new_items]).drop_duplicates(layout.id), layout)
    check_items(terms, known, layout)
    current = terms.items(models.latest(sales, layout), layout)
    check_lengths(terms, current, calendar, horizon)
    check_complete(terms, current, layout)
    return list(table_doubts(terms, known))


def stock_notes(
    terms: GivenTerms | None,
    orders: pd.DataFrame | None,
    model: covercast.ConformalForecaster,
    layout: Layout,
    totals: pd.DataFrame,
) -> dict[str, Any]:
    """What the next stock count will be checked against."""
    if terms is None or orders is None or "on_hand" not in terms:
        return {}
    items = terms.items(model.history(last=1), layout)
    due = orders["on_order"] if terms.repeats else terms.values("on_order", items)
    sums = {
        "on_hand": terms.values("on_hand", items),
        "coming": [due.sum(), orders["order"].sum()],
        "sold": totals["units"],
    }
    return {"last_stock": {name: float(pd.Series(values).sum()) for name, values in sums.items()}}
