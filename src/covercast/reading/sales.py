"""A file of sales, as a row for each item and period."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pandas as pd

from covercast.errors import InputError
from covercast.panel.declarations import with_stockouts
from covercast.panel.frames import Columns
from covercast.panel.marks import STOCKOUT_COLUMN
from covercast.panel.read import read_panel
from covercast.reading.dialect import Dialect, NamedColumns
from covercast.reading.flags import CLOSED
from covercast.reading.layout import Layout
from covercast.reading.roles import read_with_roles
from covercast.reading.side_tables import read_stockouts, with_items, with_planned
from covercast.reading.spacing import Spacing, in_periods, settle_periods
from covercast.reading.summing import one_row_each, whole_periods

# The command line's words for the arguments of `read_sales`.
_ARGUMENTS = {
    r"--monthfirst": "dayfirst=False",
    r"--(sum|dayfirst)\b": r"\1=True",
    r"--(freq|gaps|target-col|decimal) ([A-Z0-9][\w-]*|zero|unknown|all|point|comma)\b": r'--\1="\2"',
    r"--(\w+)-(\w+)": r"\1_\2",
    r" to `forecast`|--(?=[a-z])": "",
}


def read_history(
    path: Path,
    columns: NamedColumns,
    dialect: Dialect,
    spacing: Spacing,
    *,
    blanks: bool = False,
    items: Path | None = None,
    future: Path | None = None,
) -> tuple[pd.DataFrame, Layout]:
    """A source's first file: its lines, one for each item and time, and the layout by which later ones are read."""
    lines, layout, hint = read_with_roles(path, columns, dialect, future, blanks)
    settle_periods(lines, layout, spacing, path)
    if (layout.adds or layout.summed_to) and not columns.id_col and (others := hint()):
        own = f", or --id-col {','.join(layout.keys)} to add them up" * bool(layout.keys)
        raise InputError(
            f"Column {others[0]!r} of {path} seems to tell series apart. Pass --id-col"
            f" {','.join([*layout.keys, others[0]])}{own}."
        )
    lines = with_items(lines, items, layout, dialect, is_first=True)
    return with_planned(
        one_row_each(in_periods(lines, layout, lines[layout.id]), layout, path, hint), future, layout, dialect
    ), layout


def read_later(path: Path, layout: Layout, dialect: Dialect, items: Path | None, future: Path | None) -> pd.DataFrame:
    """The lines of a further file from that source."""
    lines = with_items(
        layout.sales(layout.open(path, dialect, [layout.target], value=layout.target), dialect), items, layout, dialect
    )
    return with_planned(
        one_row_each(in_periods(lines, layout, lines[layout.id]), layout, path), future, layout, dialect
    )


def read_sales(
    path: str | os.PathLike[str],
    *,
    freq: str | None = None,
    sum: bool = False,
    gaps: Literal["error", "zero", "unknown"] = "error",
    id_col: str | Sequence[str] = (),
    time_col: str | None = None,
    target_col: str | Sequence[str] | None = None,
    dynamic: Sequence[str] = (),
    stockouts: str | os.PathLike[str] | None = None,
    items: str | os.PathLike[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: Literal["point", "comma"] | None = None,
    dayfirst: bool | None = None,
    date_format: str | None = None,
) -> pd.DataFrame:
    """Read a file of sales as the command line does: order lines, a sheet with dates or items across, or long rows.

    Args:
        path: a CSV or other delimited text, which may be compressed; a workbook; or a Parquet file or folder.
        freq: a pandas frequency, or "day", "week" or "month". Finer rows are summed to it, and a stray date is moved
            into its period. By default it is each series' usual spacing.
        sum: whether to add up several rows for an item and period.
        gaps: what a missing date means: "zero" for no sale, "unknown" for no record. Among sums it is no sale.
        id_col: the column or columns that name a series. By default, as for the next two, it is found by its name.
        time_col: the column of dates.
        target_col: the column of sales; or for items across, "all" or a list of their columns.
        dynamic: the columns to keep as known-future features. Other columns are kept only if they group the series.
        stockouts: a file of the items and dates that were out of stock.
        items: a file of static features, with a row for each item.
        sheet: the workbook's sheet, if several hold sales.
        encoding: that of text which is neither Unicode nor Western.
        decimal: settles numbers such as 1,234.
        dayfirst: settles dates such as 01/02/2024.
        date_format: a strptime pattern, "serial" or "steps", for dates that are not recognised.

    Returns:
        A pandas frame with a row for each series and period: `unique_id`, `ds` and `y`; any features, under their names
        in lower case; and any `stockout`, to name in `stockout_col`, or `closed`. An id of several columns is joined.

    Raises:
        InputError: the file cannot be read, or could be read in two ways. The message names the argument to pass.

    Examples:
        >>> import tempfile
        >>> from pathlib import Path
        >>> from covercast import read_sales
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = (path := Path(folder, "sales.csv")).write_text("Product,Jan-24,Feb-24,Mar-24,Total\\nTea,5,7,6,18")
        ...     read_sales(path)
          unique_id         ds    y
        0       Tea 2024-01-01  5.0
        1       Tea 2024-02-01  7.0
        2       Tea 2024-03-01  6.0
    """
    if gaps not in ("error", "zero", "unknown") or decimal not in (None, "point", "comma"):
        raise InputError('gaps must be "error", "zero" or "unknown", and decimal "point" or "comma".')
    targets = target_col if target_col is None or isinstance(target_col, str) else ",".join([*target_col, ""])
    named = NamedColumns([id_col] if isinstance(id_col, str) else [*id_col], time_col, targets, dynamic=[*dynamic])
    dialect = Dialect(encoding, sheet, decimal and {"point": ".", "comma": ","}[decimal], dayfirst, date_format)
    try:
        known = {"blanks": gaps == "unknown", "items": None if items is None else Path(items)}
        lines, layout = read_history(Path(path), named, dialect, Spacing(freq, sum), **known)  # type: ignore[arg-type]
        ran_out = read_stockouts(None if stockouts is None else Path(stockouts), layout, dialect)
    except InputError as error:
        message = str(error)
        for option, argument in _ARGUMENTS.items():
            message = re.sub(option, argument, message)
        raise InputError(message) from None
    sales = whole_periods(lines, layout)
    if sales[layout.time].nunique() > 1:
        flags = {"stockout": STOCKOUT_COLUMN, "closed": CLOSED}
        roles = {role: name for role, name in flags.items() if name in sales and name not in layout.dynamic}
        names = Columns(layout.id, layout.time, layout.target, **roles)  # type: ignore[arg-type]
        panel = read_panel(sales, names, layout.step, layout.static, layout.gaps(gaps), str(path))
        sales = with_stockouts(panel, ran_out).as_given()
    sales = sales.astype({layout.id: object, layout.target: float})
    return sales.rename(columns={layout.id: "unique_id", layout.time: "ds", layout.target: "y"})
