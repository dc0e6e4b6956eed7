"""Which column of a sales file is which, and files read under that layout."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from covercast.batch.files.dates import parse_dates
from covercast.batch.files.dialect import Dialect
from covercast.batch.files.reading import read_table, without_totals
from covercast.batch.files.table import Table, column_name
from covercast.batch.files.values import holds_numbers, parse_numbers, parse_text
from covercast.batch.settings import ColumnOptions
from covercast.errors import InputError

log = logging.getLogger(__name__)


def _names(words: str, suffixes: str = "") -> list[str]:
    endings = [joint + suffix for suffix in suffixes.split() for joint in ("_", "")]
    return [word + ending for word in words.split() for ending in (*endings, "")]


_CODES = "id code no nbr number"
SERIES = _names("unique series", "id")
ITEMS = _names("sku item product article material part upc ean artikel produit producto", _CODES)
PLACES = _names("store shop location warehouse site branch outlet filiale", _CODES)
LABELS = _names("id item_name product_name name category family dept department region country key")
TIMES = _names(
    "ds date timestamp datetime date_time datum fecha sales_date sale_date order_date invoice_date"
    " week_start week_ending time period day week month quarter year step t"
)
TARGETS = _names(
    "y target demand units units_sold unit_sales quantity qty quantity_sold qty_sold sales_qty sales sold"
    " daily_sales weekly_sales monthly_sales volume menge absatz verkauf ventes ventas value count"
)
# Between the parts of an id that spans several columns.
JOINT = " ¦ "


@dataclass
class Layout:
    """The roles of a source's columns, under the names that results carry.

    Attributes:
        keys: The columns that together name a series; none if the file is one series.
        time: The column of dates.
        target: The column to forecast.
        static: Features that are constant within a series.
        dynamic: Features that change and are known ahead.
        numeric: Those features that are numbers; the others are labels.
    """

    keys: list[str]
    time: str
    target: str
    static: list[str] = field(default_factory=list)
    dynamic: list[str] = field(default_factory=list)
    numeric: list[str] = field(default_factory=list)

    @property
    def id(self) -> str:
        """The one id column that the library sees."""
        return self.keys[0] if len(self.keys) == 1 else "unique_id"

    @property
    def roles(self) -> dict[str, str]:
        """The library's column arguments."""
        return {"id_col": self.id, "time_col": self.time, "target_col": self.target}

    def open(self, path: Path, dialect: Dialect, others: Collection[str] = ()) -> Table:
        """Read a further file that shares some of these columns."""
        names = [*self.keys, self.time, *self.dynamic, *others]
        return without_totals(read_table(path, set(map(column_name, names)), dialect), column_name(self.time))

    def parse(self, table: Table, names: Sequence[str], dialect: Dialect) -> pd.DataFrame:
        """Type the named columns as their roles require."""
        columns = {}
        for name in names:
            source = column_name(name)
            if name == self.time:
                columns[name] = parse_dates(table.filled(source), dialect)
            elif name == self.target:
                # Counts go in as integers, which learners train on in half the memory.
                values = parse_numbers(table.filled(source), dialect)
                columns[name] = values.astype(int) if (values % 1 == 0).all() and values.abs().max() < 2**53 else values
            elif name in self.numeric:
                columns[name] = parse_numbers(table.column(source), dialect)
            else:
                columns[name] = parse_text(table.filled(source) if name in self.keys else table.column(source))
        return pd.DataFrame(columns, index=table.cells.index, copy=False)

    def sales(self, table: Table, dialect: Dialect) -> pd.DataFrame:
        """A sales file as the library takes it. Static columns that the file lacks are left out."""
        static = [name for name in self.static if column_name(name) in table.cells and name not in self.keys]
        frame = self.parse(table, [*self.keys, self.time, self.target, *static, *self.dynamic], dialect)
        if not self.keys:
            if (repeats := frame[self.time].duplicated().to_numpy()).any():
                table.refuse(repeats, f"a date repeats. Name the item column with --id-col. {table.listing()}")
            frame.insert(0, self.id, self.target)
        elif len(self.keys) > 1:
            frame.insert(0, self.id, self._joined(table, frame))
        return frame.reset_index(drop=True)

    def _joined(self, table: Table, frame: pd.DataFrame) -> pd.Categorical:
        for name in self.keys:
            if (clash := frame[name].str.contains(JOINT.strip()).to_numpy(bool)).any():
                table.refuse(clash, f"{JOINT.strip()!r} cannot be part of an id that spans several columns.")
        groups = frame.groupby(self.keys, observed=True)
        return pd.Categorical.from_codes(groups.ngroup(), groups.size().index.map(JOINT.join))

    def with_keys(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The frame with the source's own id columns in front, in place of their joined form."""
        if len(self.keys) < 2:
            return frame
        ids = frame[self.id].astype("category")
        parts = ids.cat.categories.to_series().str.split(JOINT, expand=True).set_axis(self.keys, axis=1)
        keys = parts.iloc[ids.cat.codes].set_axis(frame.index)
        return pd.concat([keys, frame.drop(columns=[self.id, *self.keys], errors="ignore")], axis=1)


def _first(table: Table, names: Sequence[str], taken: Collection[str]) -> list[str]:
    return [name for name in names if name in table.cells and name not in taken][:1]


def _find_roles(table: Table, options: ColumnOptions) -> Layout:
    given = [*options.id_col, options.time_col, options.target_col]
    taken = {column_name(name) for name in [*given, *options.static] if name}

    items, places = _first(table, ITEMS, taken), _first(table, PLACES, taken)
    keys = options.id_col or _first(table, SERIES, taken)
    if not keys and places:
        keys = places + (items or _first(table, LABELS[1:], taken))
    keys = keys or items or _first(table, LABELS, taken)
    times = [options.time_col] if options.time_col else _first(table, TIMES, taken)
    targets = [options.target_col] if options.target_col else _first(table, TARGETS, taken)
    spare = [name for name in table.cells if name not in {*taken, *keys, *times, *targets}]
    # A lone column with an unusual name can only be the one that is missing.
    lone = spare if len(spare) == 1 else []
    for found, role, option in ((times, "dates", "--time-col"), (targets, "sales", "--target-col")):
        if not (found or lone):
            raise InputError(f"{table.path} has no column known to hold {role}: pass {option}. {table.listing()}")
        if not found:
            found.append(lone.pop())
    (time,), (target,) = times, targets
    if not keys and lone:
        dates = table.column(column_name(time))
        keys = lone if len(dates.values) < (dates.codes >= 0).sum() and not holds_numbers(table.column(lone[0])) else []
    if len({column_name(name) for name in (*keys, time, target)}) < len(keys) + 2:
        raise InputError("--id-col, --time-col and --target-col must name different columns.")
    return Layout(list(keys), time, target)


def read_sales(
    path: Path, options: ColumnOptions, dialect: Dialect, future: Path | None = None
) -> tuple[pd.DataFrame, Layout]:
    """Read a history of sales, and work out the role of each column that the options leave open.

    A further column is a known-future feature if the `future` file has it too, a static feature if it
    groups the series, and is otherwise left out: its coming values are unknown.
    """
    named = [*options.id_col, options.time_col, options.target_col, *options.static, *options.dynamic]
    expected = {*SERIES, *ITEMS, *PLACES, *LABELS, *TIMES, *TARGETS, *map(column_name, filter(None, named))}
    table = read_table(path, expected, dialect)
    layout = _find_roles(table, options)
    table = without_totals(table, column_name(layout.time))
    frame = layout.sales(table, dialect)

    roles = set(map(column_name, [*layout.keys, layout.id, layout.time, layout.target]))
    static, dynamic = (
        [name for name in dict.fromkeys(map(column_name, names)) if name not in roles]
        for names in (options.static, options.dynamic)
    )
    spare = [name for name in table.cells if name not in {*roles, *static, *dynamic}]
    series = frame[layout.id].astype("category").cat.codes.to_numpy()
    constant = [name for name in spare if _is_constant(table, name, series)]
    if future and not dynamic:
        planned = layout.open(future, replace(dialect, sheet=None), spare)
        dynamic = [name for name in spare if name in planned.cells and name not in constant]
        if not set(planned.cells) & set(spare):
            raise InputError(f"{future} shares no feature column with {path}. {planned.listing()}")
    layout.numeric = [name for name in (*static, *dynamic) if holds_numbers(table.column(name))]
    if not options.static:
        # A column with one value, or one for each series, groups nothing.
        static = [name for name in constant if 1 < len(table.column(name).values) <= series.max()]
    layout.static, layout.dynamic = static + (layout.keys if len(layout.keys) > 1 else []), dynamic
    for name, values in layout.parse(table, static + dynamic, dialect).items():
        frame[name] = values.array
    _explain(layout, [name for name in spare if name not in static + dynamic])
    return frame, layout


def _is_constant(table: Table, name: str, series: object) -> bool:
    codes = pd.Series(table.column(name).codes).groupby(series)
    return bool(codes.min().equals(codes.max()) and codes.min().min() >= 0)


def _explain(layout: Layout, unused: list[str]) -> None:
    roles = {
        "id": layout.keys,
        "time": [layout.time],
        "target": [layout.target],
        "static": layout.static,
        "known ahead": layout.dynamic,
        "not used": unused,
    }
    log.info("Columns: %s.", "; ".join(f"{role} {', '.join(names)}" for role, names in roles.items() if names))
