"""Gather the terms of ordering from tonight's options, the remembered ones, and their tables."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from covercast.cli.ordering.names import (
    AIMS,
    IGNORE,
    NEUTRAL,
    REPEAT_COSTS,
    REVIEW,
    SINGLE_TERMS,
    STOCK,
    SUPPLIER,
    TERMS,
    flag,
)
from covercast.cli.ordering.purchases import in_transit, read_deliveries, read_in_transit, read_open_orders
from covercast.cli.ordering.tables import SUPPLIER_NAMES, Keyed, check_unused, open_terms, read_columns, term_columns
from covercast.errors import InputError
from covercast.panel.frames import has_match
from covercast.reading.dialect import Dialect
from covercast.reading.layout import JOINT, Layout
from covercast.reading.table import Table
from covercast.reading.values import rough_numbers

Given = dict[str, Any]
"""Order options in the order in which they were given: numbers, flags, the paths of tables, and what to ignore."""

_PURCHASES = {"open_orders": read_open_orders, "deliveries": read_deliveries}
_RIVALS = (AIMS, (("lead_time_spread",), ("deliveries",)))


@dataclass(frozen=True)
class GivenTerms:
    """The terms of ordering.

    Attributes:
        numbers: The terms that were given one value for all items.
        tables: The terms that were given in a file.
        sources: The options that gave each term.
        lasting: The options worth remembering: those in force that say nothing about tonight's stock.
        repeats: Whether there is a review period, so that stock carries over.
    """

    numbers: dict[str, float]
    tables: dict[str, Keyed]
    sources: dict[str, list[str]]
    lasting: Given
    repeats: bool

    def __contains__(self, term: str) -> bool:
        return term in self.sources

    @property
    def stock(self) -> list[str]:
        """What is known of tonight's stock. Orders on their way are one fact, with dates or without."""
        known = {"on_hand": "on_hand" in self, "on_order": "on_order" in self or "open_orders" in self}
        return [term for term, is_known in known.items() if is_known]

    def spelt(self, term: str) -> str:
        """A term as the user gave it."""
        if term in self.sources[term]:
            return flag(term)
        return f"column {self.tables[term].column!r} of {self.tables[term].path}"

    def items(self, rows: pd.DataFrame, layout: Layout) -> pd.DataFrame:
        """What the tables may be keyed by, for rows of one item each: the id, its parts and any supplier."""
        rows = rows.reset_index(drop=True)
        items = layout.with_keys(rows[[layout.id]]).assign(**{layout.id: rows[layout.id]}).astype(object)
        if SUPPLIER in self.tables:
            items[SUPPLIER] = self.tables[SUPPLIER].of(items).iloc[:, 0]
        elif names := [name for name in SUPPLIER_NAMES if name in rows or name in items]:
            items[SUPPLIER] = (items if names[0] in items else rows)[names[0]].astype(object)
        return items

    def values(self, term: str, items: pd.DataFrame, per_period: float = 1) -> pd.Series:
        """Each item's term, or NaN. Its number, times `per_period`, stands in for items that a table lacks."""
        rest = self.numbers.get(term, NEUTRAL.get(term, float("nan")))
        if term not in self.tables:
            return pd.Series(rest, items.index)
        return self.tables[term].of(items).iloc[:, 0].reindex(items.index).fillna(rest * per_period)

    def strangers(self, items: pd.DataFrame, layout: Layout) -> pd.Series:
        """The ids in the tables that match none of the items. A key that a table lacks is left blank."""
        found = [pd.Series([], dtype=object)]
        for term, table in self.tables.items():
            # Past deliveries may well be of items that have since gone.
            if term != "deliveries" and set(table.keys) & set(layout.keys) and len(table.rows):
                rows = table.rows[~has_match(table.rows, items, table.keys)]
                first, *rest = (rows[key] if key in table.keys else pd.Series("", rows.index) for key in layout.keys)
                found.append(first.str.cat(rest, JOINT) if rest else first)
        return pd.concat(found).drop_duplicates().reset_index(drop=True)


def merge_terms(remembered: Given, tonight: Given) -> Given:
    """Tonight's order options after the remembered ones that they neither replace, displace nor ignore."""
    dropped = {*tonight, *tonight.get(IGNORE, ()), *_displaced_by(tonight)}
    merged = {name: value for name, value in remembered.items() if name not in dropped} | tonight
    # Columns were set aside from one table, or because a single order has no use for them.
    is_new = merged.get("costs") != remembered.get("costs") or remembered.get(REVIEW) == 0 != merged.get(REVIEW)
    ignored = sorted({*(() if is_new else remembered.get(IGNORE, ())), *tonight.get(IGNORE, ())})
    return {name: value for name, value in (merged | {IGNORE: ignored}).items() if value != []}


def read_terms(given: Given, tonight: Collection[str], layout: Layout, dialect: Dialect) -> GivenTerms:
    """Read the order options, of which some are `tonight`'s. A term's own table outranks its column in another."""
    paths, ignored = {name: value for name, value in given.items() if isinstance(value, str)}, given.get(IGNORE, ())
    files = {option: open_terms(path, layout, dialect) for option, path in paths.items() if option not in _PURCHASES}
    repeats = _repeats(given, files, layout, dialect)
    names = TERMS if repeats else SINGLE_TERMS
    columns = {option: term_columns(table, option, names, ignored, layout) for option, table in files.items()}
    coming = {option: in_transit(table, ignored) for option, table in files.items() if option == "stock"}
    if repeats and "stock" in files:
        columns["stock"] = _without_costs_incurred(files["stock"], columns["stock"], given)
    stated = {
        option: [*columns.get(option, [option])]
        for option, value in given.items()
        if option != IGNORE and value is not False
    }
    displaced = _displaced(stated, tonight)
    stated = {option: [term for term in terms if term not in displaced] for option, terms in stated.items()}

    named = {term for terms in stated.values() for term in terms}
    named |= {"on_order"} if "open_orders" in named else set()
    tables: dict[str, Keyed] = {}
    for option, table in files.items():
        used = {term: columns[option][term] for term in stated[option]}
        check_unused(table, [*used.values(), *coming.get(option, ())], named, ignored, layout)
        read = read_columns(table, used, layout, dialect)
        tables |= {term: rows for term, rows in read.items() if term == option or term not in paths}
    tables |= {name: read(paths[name], layout, dialect) for name, read in _PURCHASES.items() if stated.get(name)}
    if coming.get("stock"):
        if "open_orders" in tables:
            raise InputError(
                f"{paths['stock']} says what is in transit, and so does --open-orders. Give one of them, or pass"
                f" --ignore {','.join(coming['stock'])}."
            )
        tables["open_orders"] = read_in_transit(files["stock"], coming["stock"], layout, dialect)
        stated["stock"].append("open_orders")
    sources: dict[str, list[str]] = {}
    for option, terms in stated.items():
        for term in terms:
            sources.setdefault(term, []).append(option)
    numbers = {term: given[term] for term in sources if term in given and term not in paths}
    lasting = {
        option: value
        for option, value in given.items()
        if option not in displaced and not set(stated.get(option, ())) & set(STOCK)
    }
    return GivenTerms(numbers, tables, sources, lasting, repeats)


def _without_costs_incurred(stock: Table, columns: dict[str, str], given: Given) -> dict[str, str]:
    """A stock report may list what holding and shortages have cost so far, which is not what a unit costs."""
    costs = {term: name for term, name in columns.items() if term in REPEAT_COSTS}
    if not costs or not np.nan_to_num(rough_numbers(stock, list(costs.values()))).any():
        return {term: name for term, name in columns.items() if term not in costs}
    if twice := [term for term, name in costs.items() if term in given and (stock.column(name).codes >= 0).all()]:
        raise InputError(
            f"Both {flag(twice[0])} and column {costs[twice[0]]!r} of {stock.path} give every item's cost. Leave out"
            f" the option, or pass --ignore {','.join(costs.values())}."
        )
    return columns


def _displaced_by(terms: Collection[str]) -> set[str]:
    """The terms that cannot stand beside these."""
    found = set()
    for rivals in _RIVALS:
        if any(term in terms for group in rivals for term in group):
            found |= {term for group in rivals if not set(group) & set(terms) for term in group}
    return found


def _displaced(stated: Mapping[str, list[str]], tonight: Collection[str]) -> set[str]:
    """The terms that give way to a rival given later. Tonight's options are all as late as each other."""
    turns = [terms for option, terms in stated.items() if option not in tonight]
    turns.append([term for option, terms in stated.items() if option in tonight for term in terms])
    displaced: set[str] = set()
    for terms in reversed(turns):
        displaced |= _displaced_by([term for term in terms if term not in displaced])
    return displaced


def _repeats(given: Given, files: Mapping[str, Table], layout: Layout, dialect: Dialect) -> bool:
    """Whether the review periods are above zero. That settles what the other columns mean, so it is read first."""
    periods = {flag(REVIEW): pd.Series([given[REVIEW]])} if REVIEW in given and REVIEW not in files else {}
    for option, table in files.items():
        names = SINGLE_TERMS if option in SINGLE_TERMS else TERMS
        if name := term_columns(table, option, names, given.get(IGNORE, ()), layout).get(REVIEW):
            periods[str(table.path)] = read_columns(table, {REVIEW: name}, layout, dialect)[REVIEW].rows[name].dropna()
    single = [where for where, values in periods.items() if (values == 0).any()]
    repeat = [where for where, values in periods.items() if (values != 0).any()]
    if single and repeat:
        mend = "Order the two kinds of item in two runs"
        if single[0] == flag(REVIEW):
            mend = f"Pass --review-period {repeat[0]}, or for single orders --review-period 0 --ignore {REVIEW}"
        raise InputError(
            f"{single[0]} gives a review period of 0 and {repeat[0]} one above it, but lead times and costs mean"
            f" different things for single and for repeat orders. {mend}."
        )
    return bool(repeat)
