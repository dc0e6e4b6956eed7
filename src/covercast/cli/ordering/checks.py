"""Refuse, before any training, terms that cannot give an order or could be taken two ways."""

import logging
import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from covercast.cli.ordering.names import (
    AIMS,
    REPEAT_COSTS,
    REPEAT_ONLY,
    REVIEW,
    SINGLE_COSTS,
    STOCK,
    SUPPLIER,
    flag,
    unit_of,
)
from covercast.cli.ordering.orders import in_periods
from covercast.cli.ordering.purchases import QUANTITY
from covercast.cli.ordering.terms import GivenTerms
from covercast.core.levels import check_levels
from covercast.errors import InputError
from covercast.panel.calendar import Calendar
from covercast.panel.frames import a_few, has_match
from covercast.panel.frequency import frequency_of
from covercast.reading.layout import Layout

log = logging.getLogger(__name__)

# The frequencies whose steps are in each unit.
_STEPS_IN = {"hours": "h", "days": "D|B", "weeks": "W-.*", "months": "B?M[SE]|1mo"}
_MEANINGS = {
    True: "With a review period, the lead time is the wait for a delivery alone, and holding is a cost per period.",
    False: "For a single order, the lead time is all the steps that it must cover, and holding is paid once.",
}


def check_terms(terms: GivenTerms) -> None:
    """The terms must be those of one rule, and enough for it."""
    if REVIEW not in terms and terms.stock:
        raise InputError(
            "Stock is given, but no review period. Which is meant? If you order again every N steps and stock carries"
            " over, pass --review-period N, with a --lead-time that is the wait for a delivery alone. For a single"
            " order that covers --lead-time, pass --review-period 0."
        )
    if terms.repeats:
        _check_repeat_order(terms)
    elif unusable := [term for term in REPEAT_ONLY if term in terms]:
        instead = {"open_orders": "--on-order", "fill_rate": "--service-level"}
        instead |= dict.fromkeys(REPEAT_COSTS, "--underage-cost and --overage-cost")
        mend = f"for a single order give {instead[unusable[0]]}" if unusable[0] in instead else "leave it out"
        raise InputError(
            f"A single order cannot use {terms.spelt(unusable[0])}. Pass --review-period N to order every N steps,"
            f" or {mend}. `--ignore {unusable[0]}` drops a column or a remembered option."
        )
    if tuple(term for aim in AIMS for term in aim if term in terms) not in AIMS:
        choice = "--holding-cost and --shortage-cost, or --fill-rate" if terms.repeats else None
        raise InputError(
            f"Orders need either {choice or '--underage-cost and --overage-cost'}, or --service-level, as options or"
            " in --costs."
        )
    for term, number in terms.numbers.items():
        if term in ("fill_rate", "service_level"):
            check_levels(number, flag(term))
        elif not (np.isfinite(number) or term in ("budget", "capacity")) or (number < 0 and term != "on_hand"):
            raise InputError(f"{flag(term)} must be a number that is not negative, not {number:g}.")


def _check_repeat_order(terms: GivenTerms) -> None:
    if unusable := [term for term in SINGLE_COSTS if term in terms]:
        raise InputError(
            f"With a review period, {terms.spelt(unusable[0])} cannot be used: a unit left over is not lost, but is"
            " held for later. Give --holding-cost (a unit, for a period) and --shortage-cost (a unit), or --fill-rate"
            " or --service-level. `--ignore underage_cost,overage_cost` drops such columns."
        )
    if "lead_time" not in terms:
        raise InputError(
            "A review period needs --lead-time: the steps that pass before an order is on the shelf, without the"
            " review period. With 0 it is there for the next step."
        )
    if "lead_time_spread" in terms and "deliveries" in terms:
        raise InputError(f"Give either {terms.spelt('lead_time_spread')} or --deliveries, not both.")
    if "shelf_life" in terms and "holding_cost" in terms and "unit_cost" not in terms:
        raise InputError("With a shelf life and costs, give --unit-cost too: it is what a wasted unit costs.")


def check_change_of_rule(terms: GivenTerms, tonight: Collection[str]) -> None:
    """What was remembered under the other rule meant something else, so it must be said again."""
    terms_in_doubt = [term for term in ("lead_time", *SINGLE_COSTS, *REPEAT_COSTS) if term in terms]
    if old := sorted({option for term in terms_in_doubt for option in terms.sources[term]} - set(tonight)):
        raise InputError(
            f"The state remembers {' and '.join(map(flag, old))} from {'single' if terms.repeats else 'repeat'}"
            f" orders. {_MEANINGS[terms.repeats]} Give the lead time and costs again, as they now apply."
        )
    log.warning("The rule of ordering has changed. %s", _MEANINGS[terms.repeats])


def check_items(terms: GivenTerms, items: pd.DataFrame, layout: Layout) -> None:
    """The tables must be about these items, and say each one's stock once."""
    for term, table in terms.tables.items():
        if not table.keys or table.rows.empty:
            continue
        if not set(table.keys) <= set(items):
            raise InputError(f"{table.path} goes by supplier. Name each item's in a column {SUPPLIER} of --costs.")
        if not has_match(table.rows, items, table.keys).any():
            theirs, ours = (a_few(rows[table.keys[-1]].drop_duplicates().tolist()) for rows in (table.rows, items))
            raise InputError(
                f"No row of {table.path} matches an item. Its {table.keys[-1]} has {theirs}, where the items have"
                f" {ours}."
            )
        if term in STOCK and items[has_match(items, table.rows, table.keys)].duplicated(table.keys).any():
            raise InputError(
                f"{table.path} gives {term} by {' and '.join(table.keys)}, so several series would each count all of"
                f" it. Give it by {' and '.join(layout.keys)}."
            )
    if "on_order" in terms and "open_orders" in terms:
        dated = terms.tables["open_orders"].of(items)[QUANTITY].groupby(level=0).sum()
        differs = ~np.isclose(terms.values("on_order", items), dated.reindex(items.index, fill_value=0))
        if differs.any():
            raise InputError(
                f"{terms.spelt('on_order')} is not the sum of --open-orders for"
                f" {a_few(items[layout.id][differs].tolist())}. Give one of them; `--ignore on_order` drops a column."
            )


def span(terms: GivenTerms, items: pd.DataFrame, calendar: Calendar) -> int:
    """The most steps that any item's lead time and review period come to."""
    lead, review = (in_periods(terms, term, items, calendar) for term in ("lead_time", REVIEW))
    # Months differ in length, so the library is left to judge what is nearly whole.
    slack = 0.02 if (calendar.days or 0) > 27 else 1e-6
    if (wrong := ((review - review.round()).abs() > slack * review) | (review < 1 - slack)).any():
        raise InputError(f"A review period must be a whole number of steps, not {review[wrong].iloc[0]:g}.")
    lead = lead.mask((lead - lead.round()).abs() <= slack * lead, lead.round()) if "lead_time" in terms.tables else lead
    return int(np.ceil((lead + review.round()).fillna(1).max()))


def check_lengths(terms: GivenTerms, items: pd.DataFrame, calendar: Calendar, horizon: int) -> None:
    """The forecast must reach as far as the orders do."""
    if terms.repeats:
        if (steps := span(terms, items, calendar)) > horizon:
            raise InputError(
                f"The lead time and review period come to {steps} steps, but the horizon is {horizon}. Give"
                f" --horizon {steps} or more to `forecast` or `simulate`."
            )
        return
    column = terms.tables["lead_time"].column if "lead_time" in terms.tables else ""
    if unit := unit_of(column):
        # One frequency has many spellings.
        freq = frequency_of(calendar.times(np.arange(12)))
        if isinstance(freq, str) and not re.fullmatch(_STEPS_IN[unit], freq):
            raise InputError(
                f"Column {column!r} is in {unit}, but the sales have the frequency {freq}. Give lead times in"
                " steps of that frequency, in a column named lead_time."
            )
