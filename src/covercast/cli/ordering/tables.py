"""Read a table of terms, whose rows are items, or what items share, such as a store or a supplier."""

import difflib
import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from covercast.cli.ordering.names import DUE_DATES, SUPPLIER, TELLING, TERMS
from covercast.errors import InputError
from covercast.reading.dialect import Dialect
from covercast.reading.layout import Layout
from covercast.reading.table import Table, column_name
from covercast.reading.values import parse_keys, parse_numbers, parse_text

log = logging.getLogger(__name__)

# A name this like a term's is a misspelling of it.
_NEARLY = 0.85
SUPPLIER_NAMES = (SUPPLIER, *TERMS[SUPPLIER])


@dataclass(frozen=True)
class Keyed:
    """Typed rows of a file: the `keys` that say whose they are, and last a value, under its name in the file."""

    path: Path
    keys: list[str]
    rows: pd.DataFrame

    @property
    def column(self) -> str:
        return str(self.rows.columns[-1])

    def of(self, items: pd.DataFrame) -> pd.DataFrame:
        """The rows of each item, indexed as `items` is."""
        if not self.keys:
            return self.rows.set_axis(items.index[:1].repeat(len(self.rows)))
        return items[self.keys].join(self.rows.set_index(self.keys), on=self.keys, how="inner").drop(columns=self.keys)


def first_of(table: Table, names: Sequence[str]) -> str | None:
    return next((name for name in names if name in table.cells), None)


def open_terms(path: str, layout: Layout, dialect: Dialect) -> Table:
    names = [name for term, others in TERMS.items() for name in (term, *others)]
    return layout.open(Path(path), replace(dialect, sheet=None), names)


def key_names(table: Table, layout: Layout) -> list[str]:
    """Whichever id columns of the sales the table has, or else its supplier's."""
    keys = [name for name in map(column_name, layout.keys) if name in table.cells]
    return keys or [name for name in SUPPLIER_NAMES if name in table.cells][:1]


def read_keys(table: Table, layout: Layout) -> pd.DataFrame:
    """Those columns, under the names that the items have for them."""
    names = {column_name(key): key for key in layout.keys}
    keys = {names.get(name, SUPPLIER): parse_keys(table, name) for name in key_names(table, layout)}
    return pd.DataFrame(keys, table.cells.index).astype(object)


def read_columns(table: Table, columns: Mapping[str, str], layout: Layout, dialect: Dialect) -> dict[str, Keyed]:
    """Each term's column beside the keys."""
    keys = read_keys(table, layout)
    if keys.columns.empty:
        wanted = " or ".join(layout.keys) or "a sales file with an id column"
        raise InputError(f"{table.path} must name its items as the sales do, with {wanted}. {table.listing()}")
    if (repeats := keys.duplicated().to_numpy()).any():
        table.refuse(repeats, "an item appears twice. Keep one row for it, or give dated orders as --open-orders.")
    found = {}
    for term, name in columns.items():
        column = table.column(name)
        values = parse_text(column).astype(object) if term == SUPPLIER else parse_numbers(column, dialect)
        found[term] = Keyed(table.path, list(keys), keys.assign(**{name: values}))
    return found


def term_columns(
    table: Table, option: str, names: Mapping[str, Sequence[str]], ignored: Collection[str], layout: Layout
) -> dict[str, str]:
    """The column of each term in an option's table. The option's own may have any name, if no other is left over."""
    own, keys = "on_hand" if option == "stock" else option, key_names(table, layout)
    skipped = {name for term, others in names.items() if term in ignored and term != own for name in (term, *others)}
    skipped |= {*ignored, *(DUE_DATES if DUE_DATES[0] in ignored else ())} - {own}
    found = {
        term: first_of(table, [name for name in (term, *others) if name not in (*skipped, *keys)])
        for term, others in names.items()
    }
    columns = {term: name for term, name in found.items() if name}
    if own in TERMS and own not in columns:
        if own.endswith("_cost") and columns.get("unit_cost") == "cost":
            del columns["unit_cost"]  # It is whichever cost the option asks for.
        spare = [name for name in table.cells if name not in (*keys, column_name(layout.time), *columns.values())]
        if len(spare) > 1:
            spare = [name for name in spare if name not in (*skipped, *DUE_DATES)]
        if len(spare) != 1:
            raise InputError(f"{table.path} needs a column named {own}. {table.listing()}")
        columns[own] = spare[0]
    if not columns and not skipped & set(table.cells):
        raise InputError(f"{table.path} needs a column named any of {', '.join(TERMS)}. {table.listing()}")
    dates = [*DUE_DATES, column_name(layout.time)] if own == "on_order" else DUE_DATES
    if due := first_of(table, [name for name in dates if name not in (*skipped, *columns.values())]):
        raise InputError(
            f"{table.path} has due dates in {due!r}, which are not read from such a table. Give the dated orders as"
            f" --open-orders, with a --review-period; or pass --ignore {due}."
        )
    return columns


def check_unused(
    table: Table, used: Collection[str], given: Collection[str], ignored: Collection[str], layout: Layout
) -> None:
    """Refuse a column that plainly bears on the order, unless its term was `given` another way. Name the others."""
    known = {*used, *key_names(table, layout), column_name(layout.time)}
    spare = [name for name in table.cells if name not in known]
    spellings = {name: term for term, others in TERMS.items() for name in (term, *others)}
    for name in (name for name in spare if name not in ignored and name not in spellings):
        terms = [term for words, term in TELLING.items() if re.search(words, name)]
        terms += [spellings[near] for near in difflib.get_close_matches(name, spellings, 1, _NEARLY)]
        if terms and not {*given, *ignored} & set(terms):
            mend = f"Rename it {terms[0]}" if terms[0] else "Allow for it in the stock or the order"
            raise InputError(
                f"Column {name!r} of {table.path} bears on the order, but is no term. {mend}, or pass --ignore {name}."
            )
    if spare:
        why = f", and --ignore is set to {','.join(ignored)}" if ignored else ""
        log.warning(
            "%s: the columns %s are not used. Terms are named as in --help%s.", table.path, ", ".join(spare), why
        )
