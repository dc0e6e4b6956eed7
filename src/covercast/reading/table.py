"""A file's cells before they are typed, with what it takes to point at one."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covercast.errors import InputError

UNNAMED = " "
"""The first column, where it has no header. In a pivot table it holds the items or the dates."""


def column_name(header: object) -> str:
    """A header without regard to case, spacing or punctuation: `Unique Id` is `unique_id`."""
    return re.sub(r"\W+", "_", unicodedata.normalize("NFC", str(header)).lower()).strip("_")


def stamp(time: Any) -> str:
    """A time as short text: midnight goes without saying."""
    return time.isoformat().partition("T00:00:00")[0] if isinstance(time, pd.Timestamp) else str(time)


def tidy(cell: object) -> str:
    """A cell as text, without the differences that nobody can see. A spreadsheet's 12.0 is `12`."""
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return unicodedata.normalize("NFC", str(cell)).replace("\xa0", " ").strip()


@dataclass(frozen=True)
class Column:
    """One column as its distinct values, so that each is parsed once however many rows hold it.

    Attributes:
        table: Where the column comes from.
        name: Its name there.
        values: The distinct cells. Text is tidied, and blank cells are left out.
        codes: Each row's position in `values`, or -1 for a blank.
    """

    table: Table
    name: str
    values: pd.Series
    codes: NDArray[np.integer]

    def is_text(self) -> NDArray[np.bool_]:
        """Which of the distinct values are text, as opposed to a file's own numbers and dates."""
        return np.array([isinstance(value, str) for value in self.values], dtype=bool)

    def where(self, test: Callable[[Any], bool], blank: bool = False) -> NDArray[np.bool_]:
        """Which rows hold text that passes a test, or are `blank`."""
        passes = [isinstance(value, str) and test(value) for value in self.values]
        return np.array([*passes, blank], dtype=bool)[self.codes]

    def spread(self, parsed: pd.Series) -> pd.Series:
        """One parsed value for each row, given one for each distinct value."""
        return pd.Series(parsed.array.take(self.codes, allow_fill=True), index=self.table.cells.index)

    def refuse(self, wrong: NDArray[np.bool_], problem: str) -> None:
        """Raise an error at the first row that holds one of the `wrong` distinct values, if any does."""
        if wrong.any():
            rows = np.isin(self.codes, np.flatnonzero(wrong))
            value = self.values.iloc[self.codes[rows.argmax()]]
            self.table.refuse(rows, f"{tidy(value)[:60]!r} in column {self.name!r} {problem}")


@dataclass(frozen=True)
class Table:
    """Untyped cells under normalised column names, indexed by their row number in the file.

    Attributes:
        path: The file.
        cells: Its data rows.
        separator: The field separator, if the file is text.
        headings: Each column's header as it was written.
        across: For a sheet that was melted, the headers of those columns. The index then counts their cells.
        usual_decimal: The decimal mark of earlier files from the same source.
    """

    path: Path
    cells: pd.DataFrame
    separator: str | None = None
    headings: Mapping[str, Any] = field(default_factory=dict)
    across: tuple[str, ...] = ()
    usual_decimal: str | None = None

    def column(self, name: str) -> Column:
        """The named column, ready to parse."""
        if name not in self.cells:
            raise InputError(f"{self.path} has no column {name!r}. {self.listing()}")
        codes, distinct = pd.factorize(self.cells[name])
        values = pd.Series(distinct, dtype=distinct.dtype)
        if values.dtype.kind == "O":
            tidied = [(tidy(value) or None) if isinstance(value, str) else value for value in values]
            merged, distinct = pd.factorize(pd.Series(tidied, dtype=object))
            codes, values = np.append(merged, -1)[codes], pd.Series(distinct, dtype=object)
        return Column(self, name, values, codes)

    def filled(self, name: str) -> Column:
        """The named column, which must have a value in every row."""
        column = self.column(name)
        if (blank := column.codes < 0).any():
            self.refuse(blank, f"column {name!r} is empty. Fill it in, or delete the row.")
        return column

    def melted(self, columns: Mapping[str, Any], label: str, value: str) -> Table:
        """A row for each cell of these columns that is not blank, with its column's label beside it."""
        stacked = self.stacked(list(columns))
        row, position = np.divmod(np.flatnonzero(stacked.codes >= 0), len(columns))
        labels = pd.Series(list(columns.values()), dtype=object).to_numpy()
        values = pd.Categorical.from_codes(
            stacked.codes[stacked.codes >= 0], pd.Index(stacked.values, dtype=stacked.values.dtype)
        )
        cells = self.cells.drop(columns=list(columns)).iloc[row].assign(**{label: labels[position], value: values})
        cells.index = cells.index * len(columns) + position
        return replace(self, cells=cells, across=tuple(tidy(self.headings[name]) for name in columns))

    def stacked(self, names: list[str]) -> Column:
        """These columns as one, row by row."""
        return replace(self, cells=pd.DataFrame({"": self.cells[names].to_numpy(object).ravel()})).column("")

    def listing(self) -> str:
        """The sentence that names the columns in an error."""
        names = list(self.cells.columns)
        return f"Its columns are: {', '.join(names[:15])}{', ...' if len(names) > 15 else ''}."

    def refuse(self, rows: NDArray[np.bool_], problem: str) -> NoReturn:
        """Raise an error that points at the first of the marked rows."""
        more = f" (and {rows.sum() - 1:,} more)" if rows.sum() > 1 else ""
        row, position = divmod(self.cells.index[rows.argmax()], len(self.across) or 1)
        under = f" under {self.across[position]}" if self.across else ""
        raise InputError(f"{self.path}, row {row}{under}{more}: {problem}")
