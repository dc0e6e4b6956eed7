"""Gather costs, lead times and stock from options and files, and turn a forecast into orders."""

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

import covercast
from covercast.cli.files.dialect import Dialect
from covercast.cli.files.table import Table, column_name
from covercast.cli.files.values import parse_numbers
from covercast.cli.layout import JOINT, Layout
from covercast.errors import InputError
from covercast.panel.frames import has_match

log = logging.getLogger(__name__)

# The units that a column of lead times may name, and the frequencies whose steps are in each.
UNITS = {"hours": "h", "days": "D|B", "weeks": "W-.*", "months": "B?M[SE]|1mo"}
# The terms of an order, each with the other names that its column may have.
TERMS = {
    "underage_cost": ("underage", "shortage_cost", "stockout_cost", "cu"),
    "overage_cost": ("overage", "holding_cost", "co"),
    "service_level": (),
    "lead_time": tuple(
        f"{name}{unit}" for name in ("lead_time", "leadtime", "lead") for unit in ("", *(f"_{u}" for u in UNITS))
    ),
    "on_hand": ("stock", "inventory", "stock_on_hand"),
    "on_order": ("in_transit",),
    "pack_size": ("pack", "case_size"),
    "minimum_order": ("min_order", "moq"),
    "unit_cost": (),
}
STOCK = ("on_hand", "on_order")
COSTS = ("underage_cost", "overage_cost")
# What an item gets where a table leaves it out. A missing cost or stock count has no safe stand-in.
_NEUTRAL = {"on_order": 0.0, "pack_size": 1.0, "minimum_order": 0.0}

Given = dict[str, float | str]


def merge_terms(remembered: Given, tonight: Given) -> Given:
    """Tonight's order options over the remembered ones. A service level and costs displace each other."""
    rivals = {"service_level": COSTS, "costs": ("service_level",), **dict.fromkeys(COSTS, ("service_level",))}
    displaced = {rival for option in tonight for rival in rivals.get(option, ())}
    return {**{name: value for name, value in remembered.items() if name not in displaced}, **tonight}


@dataclass(frozen=True)
class GivenTerms:
    """The terms of ordering.

    Attributes:
        numbers: The terms that were given one value for all items.
        tables: The terms that were given by item: each has id columns, and last the term's column as it is named
            in the file.
        lasting: The options worth remembering, which are those that say nothing about tonight's stock.
    """

    numbers: dict[str, float]
    tables: dict[str, pd.DataFrame]
    lasting: Given

    def __contains__(self, term: str) -> bool:
        return term in self.numbers or term in self.tables

    def strangers(self, items: pd.DataFrame, layout: Layout) -> pd.Series:
        """The ids in the tables that match none of the items. A key that a table lacks is left blank."""
        known, found = layout.with_keys(items).astype(object), [pd.Series([], dtype=object)]
        for table in self.tables.values():
            keys = list(table.columns[:-1])
            rows = table[~has_match(table, known, keys)]
            first, *rest = (rows[key] if key in keys else pd.Series("", rows.index) for key in layout.keys)
            found.append(first.str.cat(rest, JOINT) if rest else first)
        return pd.concat(found).drop_duplicates().reset_index(drop=True)

    def by_item(self, term: str, items: pd.DataFrame, layout: Layout) -> pd.DataFrame | float:
        """A term as the library takes it. Its number stands in for items that a table lacks."""
        if term not in self.tables:
            return self.numbers[term]
        *keys, column = self.tables[term]
        values = layout.with_keys(items).merge(self.tables[term], on=keys, how="left")[column]
        values = values.fillna(self.numbers.get(term, _NEUTRAL.get(term, float("nan")))).to_numpy()
        if len(lacking := items[layout.id][pd.isna(values)]):
            raise InputError(
                f"{len(lacking):,} items have no {term}, such as {', '.join(map(repr, lacking[:3]))}. Add them"
                f" to the table, or give it as {'--stock' if term in STOCK else '--costs'} and pass"
                f" --{term.replace('_', '-')} NUMBER for the rest."
            )
        return items.assign(**{term: values})


def _term_columns(table: Table, option: str, keys: list[str]) -> dict[str, str]:
    option = "on_hand" if option == "stock" else option
    found = {}
    for term, others in TERMS.items():
        if names := [name for name in (term, *others) if name in table.cells]:
            found[term] = names[0]
    spare = [name for name in table.cells if name not in {*map(column_name, keys), *found.values()}]
    if option in TERMS and option not in found and len(spare) == 1:
        found[option] = spare.pop()
    if not found or (option in TERMS and option not in found):
        wanted = option if option in TERMS else f"any of {', '.join(TERMS)}"
        raise InputError(f"{table.path} needs a column named {wanted}. {table.listing()}")
    if spare:
        # A misspelt term would otherwise pass for one that was not given.
        log.warning("%s: the columns %s are not used. Terms are named as in --help.", table.path, ", ".join(spare))
    return found


def _read_terms(path: Path, option: str, layout: Layout, dialect: Dialect) -> dict[str, pd.DataFrame]:
    dialect = replace(dialect, sheet=None)
    table = layout.open(path, dialect, [name for term, others in TERMS.items() for name in (term, *others)])
    keys = [name for name in layout.keys if column_name(name) in table.cells]
    if not keys:
        wanted = " or ".join(layout.keys) or "a sales file with an id column"
        raise InputError(f"{path} must name its items as the sales do, with {wanted}. {table.listing()}")
    ids = layout.parse(table, keys, dialect).astype(object)
    if (repeats := ids.duplicated().to_numpy()).any():
        table.refuse(repeats, "an item appears twice. Keep one row for it.")
    columns = _term_columns(table, option, [*keys, layout.time])
    return {term: ids.assign(**{name: parse_numbers(table.column(name), dialect)}) for term, name in columns.items()}


def read_terms(given: Given, layout: Layout, dialect: Dialect) -> GivenTerms:
    """Read the order options. A term's own table outranks its column in another."""
    numbers = {term: value for term, value in given.items() if not isinstance(value, str)}
    files = {
        option: _read_terms(Path(value), option, layout, dialect)
        for option, value in given.items()
        if isinstance(value, str)
    }
    tables = {term: table for found in files.values() for term, table in found.items()}
    tables |= {option: found[option] for option, found in files.items() if option in found}
    lasting = {
        option: value
        for option, value in given.items()
        if not any(term == option or term in files.get(option, ()) for term in STOCK)
    }
    return GivenTerms(numbers, tables, lasting)


def check_terms(terms: GivenTerms) -> None:
    """Refuse, before any training, terms that cannot give an order."""
    if any((cost in terms) == ("service_level" in terms) for cost in COSTS):
        raise InputError(
            "Orders need either --underage-cost and --overage-cost, or --service-level, as options or in --costs."
        )


def check_lead_unit(terms: GivenTerms, model: "covercast.ConformalForecaster", layout: Layout) -> None:
    """Refuse a column such as `lead_time_days` if the steps are not in the unit that it names."""
    column = terms.tables["lead_time"].columns[-1] if "lead_time" in terms.tables else ""
    if (unit := column.rpartition("_")[2]) in UNITS:
        freq = covercast.infer_frequency(model.history(last=12), id_col=layout.id, time_col=layout.time)
        if isinstance(freq, str) and not re.fullmatch(UNITS[unit], freq):
            raise InputError(
                f"Column {column!r} is in {unit}, but the sales have the frequency {freq}. Give lead times in"
                " steps of that frequency, in a column named lead_time."
            )


def make_orders(forecast: "covercast.Forecast", ids: pd.Series, terms: GivenTerms, layout: Layout) -> pd.DataFrame:
    """One order for each item, to meet demand over its lead time, or else over the horizon."""
    items = pd.DataFrame({layout.id: ids.to_numpy(object)})
    values = {term: terms.by_item(term, items, layout) for term in (*TERMS, "budget") if term in terms}
    steps = values.pop("lead_time", None)
    if isinstance(steps, float) and steps.is_integer():
        steps = int(steps)
    return covercast.newsvendor(forecast.total(steps=steps), **values)
