"""Read a history of sales, and work out which of its columns is which."""

import logging
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from covercast.errors import InputError
from covercast.panel.marks import REGULAR_CLOSURES, STOCKOUT_COLUMN, sells_nothing
from covercast.reading.dates import parse_dates
from covercast.reading.dialect import Dialect, NamedColumns
from covercast.reading.files import read_table
from covercast.reading.flags import CLOSED, CLOSURE_NAMES, STOCKOUT_NAMES, closure_column, stockout_column
from covercast.reading.layout import ALL, Layout
from covercast.reading.margins import without_margins, without_total_series
from covercast.reading.shapes import DATE, ITEM, PART_NAMES, as_long, columns_of_dates
from covercast.reading.side_tables import open_plan
from covercast.reading.table import Table, column_name, stamp
from covercast.reading.values import holds_numbers

log = logging.getLogger(__name__)


def _names(words: str, suffixes: str = "") -> list[str]:
    endings = [joint + suffix for suffix in suffixes.split() for joint in ("_", "")]
    return [word + ending for word in words.split() for ending in (*endings, "")]


_CODES = "id code no nbr number"
SERIES = _names("unique series", "id")
ITEMS = [*_names("sku item product article material part upc ean artikel produit producto", _CODES), "stock_code"]
PLACES = _names("store shop location warehouse site branch outlet filiale", _CODES)
LABELS = _names("id item_name product_name name category family dept department region country key")
TIMES = _names(
    "ds date timestamp datetime date_time datum fecha sales_date sale_date order_date invoice_date"
    " transaction_date week_start week_ending time period day week month quarter year step t tag woche monat"
)
TARGETS = _names(
    "y target demand units units_sold unit_sales quantity qty quantity_sold qty_sold sales_qty sales sold"
    " daily_sales weekly_sales monthly_sales volume menge absatz verkauf ventes ventas value count"
    " order_quantity quantity_ordered order_qty order_demand"
)
_MAY_BE_MONEY = ("sales", "daily_sales", "weekly_sales", "monthly_sales", "verkauf", "ventes", "ventas", "value")
_COUNT = re.compile("qty|quantity|units|pcs|pieces|menge|stück")
_NOT_SOLD = re.compile("stock|hand|inventory|transit|per_|pack|price|cost|return|min|max")
# Such a column names an item or a place, where no code does.
_NAMING = re.compile(r"(item|product|sku|article|store|shop|location|warehouse|branch|site)_?(name|desc\w*|title|ref)")
# The name for the cells of a wide sheet.
_SALES = "sales"
# Series have at least this many rows on average, which an invoice's number would not give them.
_FEWEST_ROWS, _FEWEST_SELLERS = 5, 3


def _first(table: Table, names: Sequence[str], taken: Collection[str]) -> list[str]:
    return [name for name in names if name in table.cells and name not in taken][:1]


def _repeats(table: Table, name: str) -> bool:
    column = table.column(name)
    return bool(len(column.values) < (column.codes >= 0).sum())


def _find_keys(table: Table, taken: Collection[str]) -> list[str]:
    if items := _first(table, ITEMS, taken):
        # A store tells series apart even if it is also named as a static feature.
        return _first(table, PLACES, ()) + items
    # An `id` that never repeats numbers the rows.
    labels = [name for name in LABELS if name in table.cells and _repeats(table, name)]
    return _first(table, PLACES, taken) + _first(table, labels, taken)


def _find_roles(table: Table, options: NamedColumns) -> Layout:
    given = [*options.id_col, options.time_col, options.target_col]
    taken = {column_name(name) for name in [*given, *options.static] if name}

    keys = options.id_col or _first(table, SERIES, taken) or _find_keys(table, taken)
    times = [options.time_col] if options.time_col else _first(table, TIMES, taken)
    targets = [options.target_col] if options.target_col else _first(table, TARGETS, taken)
    if not options.time_col and set(times) <= set(PART_NAMES):
        # Beside whole dates, a column such as `month` only repeats a part of them.
        dated = columns_of_dates(table, len(table.column(times[0]).values) if times else 0)
        times = dated if len(dated) == 1 else [] if dated else times
    if not options.target_col and set(targets) <= set(_MAY_BE_MONEY):
        counts = [
            name for name in table.cells if _COUNT.search(name) and not _NOT_SOLD.search(name) and name not in taken
        ]
        if targets and counts:
            raise InputError(
                f"{table.path} has both {targets[0]!r}, which may be money, and {counts[0]!r}. Name the one to forecast"
                f" with --target-col; orders take units."
            )
        targets = counts if len(counts) == 1 else targets
    spare = [name for name in table.cells if name not in {*taken, *keys, *times, *targets, *STOCKOUT_NAMES}]
    # A lone column with an unusual name can only be the one that is missing.
    lone = spare if len(spare) == 1 else []
    for found, role, option in ((times, "dates", "--time-col"), (targets, "sales", "--target-col")):
        if not (found or lone):
            across = ", or --target-col all if each column is an item" * (found is targets and not keys)
            raise InputError(
                f"{table.path} has no column known to hold {role}: pass {option}{across}. {table.listing()}"
            )
        if not found:
            found.append(lone.pop())
    (time,), (target,) = times, targets
    if not keys and lone:
        keys = lone if _repeats(table, column_name(time)) and not holds_numbers(table.column(lone[0])) else []
    if table.across and not options.id_col and table.cells.duplicated([*keys, column_name(time)]).any():
        # Each row of a wide sheet is a series, whatever its labels are called.
        for name in table.cells.columns.drop([*keys, column_name(time), column_name(target)]):
            keys = [*keys, name] if table.cells.duplicated([*keys, column_name(time)]).any() else keys
    if len({column_name(name) for name in (*keys, time, target)}) < len(keys) + 2:
        raise InputError("--id-col, --time-col and --target-col must name different columns.")
    return Layout(list(keys), time, target)


def _shaped(path: Path, options: NamedColumns, dialect: Dialect) -> tuple[Table, Layout]:
    """The file as a long table, and its keys, time and target."""
    named = [*options.id_col, options.time_col, options.target_col, *options.static, *options.dynamic]
    expected = {*SERIES, *ITEMS, *PLACES, *LABELS, *TIMES, *TARGETS, *PART_NAMES}
    table = read_table(path, {*expected, *map(column_name, filter(None, named))}, dialect)
    target = options.target_col or _SALES
    is_list = column_name(target) not in table.cells and (target.lower() == ALL or "," in target)
    time, others = (column_name(options.time_col), ()) if options.time_col else (DATE, TIMES)
    table = as_long(table, time, _SALES if is_list else column_name(target), others)
    if not is_list or table.across:
        layout = _find_roles(table, replace(options, target_col=_SALES) if is_list else options)
        return without_margins(table, column_name(layout.time)), layout
    # The first column of such a sheet holds its dates.
    time = options.time_col or [*_first(table, TIMES, ()), *table.cells][0]
    across = [ALL] if target.lower() == ALL else [name for name in target.split(",") if name.strip()]
    layout = Layout([ITEM], time, _SALES, across=across, dynamic=options.dynamic)
    return layout.by_item(without_margins(table, column_name(time)), _SALES, across), replace(layout, dynamic=[])


def read_with_roles(
    path: Path, options: NamedColumns, dialect: Dialect, future: Path | None = None, blanks: bool = False
) -> tuple[pd.DataFrame, Layout, Callable[[], list[str]]]:
    """Read a history of sales, and work out the role of each column that the options leave open.

    A further column is a known-future feature if the `future` file has it too, a static feature if it
    groups the series, and is otherwise left out: its coming values are unknown.

    Returns:
        The rows, their layout, and a way to find the columns left out that would tell repeated rows apart.
    """
    table, layout = _shaped(path, options, dialect)
    layout.blanks = blanks
    if len(layout.keys) > 1:
        asked = set(map(column_name, options.static))
        layout.static = [name for name in layout.keys if options.find_static or column_name(name) in asked]
    frame = layout.sales(table, dialect)
    flag = stockout_column(table) if STOCKOUT_COLUMN in frame else None

    roles = set(map(column_name, [*layout.keys, layout.id, layout.time, layout.target, flag or ""]))
    static, dynamic = (
        [name for name in dict.fromkeys(map(column_name, names)) if name not in roles]
        for names in (options.static, options.dynamic)
    )
    spare = [name for name in table.cells if name not in {*roles, *static, *dynamic}]
    series = frame[layout.id].astype("category").cat.codes.to_numpy()
    constant = [name for name in spare if _is_constant(table, name, series)]
    plans_closures, planned_numbers = False, []
    if future and not dynamic:
        planned = open_plan(future, layout, dialect, [name for name in spare if name not in constant], spare)
        constant = [name for name in constant if not _is_yet_to_move(table, planned, name, layout.keys)]
        dynamic = [name for name in spare if name not in constant and _is_planned(table, planned, name)]
        plans_closures = closure_column(planned) is not None
        # A plan that reaches back over the history gives a feature that the sales lack.
        if _reaches_back(parse_dates(planned.filled(column_name(layout.time)), replace(dialect)), frame[layout.time]):
            taken = {*roles, *table.cells, closure_column(planned)}
            layout.planned = [
                name for name in planned.cells if name not in taken and len(planned.column(name).values) > 1
            ]
            planned_numbers = [name for name in layout.planned if holds_numbers(planned.column(name))]
        if not (set(planned.cells) & set(spare) or plans_closures or layout.planned):
            raise InputError(f"{future} shares no feature column with {path}. {planned.listing()}")
    closure = _closures(table, frame, layout, [*static, *dynamic], plans_closures)
    spare, constant = ([name for name in names if name != closure] for names in (spare, constant))
    layout.numeric = [name for name in (*static, *dynamic) if holds_numbers(table.column(name))] + planned_numbers
    if options.find_static and not options.static:
        # A column with one value, or one for each series, groups nothing.
        static = [name for name in constant if 1 < len(table.column(name).values) <= series.max()]
    layout.static, layout.dynamic = static + layout.static, dynamic + layout.planned
    for name, values in layout.parse(table, static + dynamic, dialect).items():
        frame[name] = values.array
    unused = [name for name in spare if name not in static + dynamic]
    _explain(layout, {"stock-outs": flag, "closures": closure}, unused)
    layout.drops_totals, lines = True, without_total_series(frame, *layout.roles.values())

    def telling() -> list[str]:
        varying = (name for name in unused if name not in constant)
        return [
            name for name in varying if _NAMING.fullmatch(name) or _tells_apart(table.column(name).codes, frame, layout)
        ]

    return (_without_placeholders(lines, layout) if table.across else lines).reset_index(drop=True), layout, telling


def _without_placeholders(frame: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """A wide sheet may show periods to come as zero for every item, which no period before them was."""
    sellers = (frame[layout.target] != 0).groupby(frame[layout.time]).sum()
    sold = sellers.index[sellers > 0]
    if len(sold) in (0, len(sellers)) or sellers.iloc[: len(sold)].min() < _FEWEST_SELLERS:
        return frame
    log.warning("The periods after %s are zero for every item, so they are taken as still to come.", stamp(sold[-1]))
    return frame[frame[layout.time] <= sold[-1]]


def _tells_apart(codes: object, frame: pd.DataFrame, layout: Layout) -> bool:
    rows = pd.DataFrame({"id": frame[layout.id], "part": codes, "time": frame[layout.time]})
    is_needed = rows.duplicated(["id", "time"]).any()
    return (
        is_needed
        and not rows.duplicated().any()
        and len(rows.drop_duplicates(["id", "part"])) * _FEWEST_ROWS <= len(rows)
    )


def _closures(table: Table, frame: pd.DataFrame, layout: Layout, features: list[str], is_planned: bool) -> str | None:
    """The column that declares closures and is no feature. If there is none, the frame loses what was taken for one.

    Regular closures that no plan foretells are left to be learned as a season.
    """
    if CLOSED not in layout.flags(table):
        return None
    name, closed = closure_column(table), frame[CLOSED].to_numpy()
    foreseen = is_planned or (closed == 1).mean() < REGULAR_CLOSURES
    layout.closures = name not in features and foreseen and sells_nothing(closed, frame[layout.target].to_numpy(float))
    if not layout.closures:
        del frame[CLOSED]
    return name if layout.closures else None


def _reaches_back(planned: pd.Series, sold: pd.Series) -> bool:
    return planned.dtype.kind == sold.dtype.kind and bool(planned.to_numpy().min() <= sold.to_numpy().min())


def _is_planned(table: Table, planned: Table, name: str) -> bool:
    """A column left blank in a plan is unknown, such as revenue, unless blank is its usual value, as for an event."""
    if name not in planned.cells:
        return False
    return bool(len(planned.column(name).values) or (table.column(name).codes < 0).mean() > 0.5)


def _is_yet_to_move(table: Table, planned: Table, name: str, keys: Sequence[str]) -> bool:
    """Whether a number that was constant, such as a promotion that never ran, is one that plans are to change."""
    if name not in planned.cells or name in CLOSURE_NAMES or not holds_numbers(table.column(name)):
        return False
    ids = [key for key in map(column_name, keys) if key in planned.cells]
    n_items = len(planned.cells[ids].drop_duplicates()) if ids else 1
    return len(table.column(name).values) == 1 or len(planned.cells[[*ids, name]].drop_duplicates()) > n_items


def _is_constant(table: Table, name: str, series: object) -> bool:
    """A department is still one if some items have none."""
    codes = pd.Series(table.column(name).codes).groupby(series)
    return bool(codes.min().equals(highest := codes.max()) and highest.max() >= 0)


def _explain(layout: Layout, flags: dict[str, str | None], unused: list[str]) -> None:
    roles = {
        "id": layout.keys,
        "time": [layout.time],
        "target": [layout.target],
        "static": layout.static,
        "known ahead": layout.dynamic,
        **{role: [name] for role, name in flags.items() if name},
        "not used": unused,
    }
    log.info("Columns: %s.", "; ".join(f"{role} {', '.join(names)}" for role, names in roles.items() if names))
