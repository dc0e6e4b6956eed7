"""Find the table in a CSV, Parquet or Excel file."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
from python_calamine import CalamineError, CalamineWorkbook

from covercast import limits
from covercast.cli.files.dialect import Dialect
from covercast.cli.files.table import Table, column_name, tidy
from covercast.errors import InputError

log = logging.getLogger(__name__)

PARQUET = (".parquet", ".pq")
EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SEPARATORS = ",;\t|"
HEADER_WITHIN = 30
MAX_COLUMNS = 1_000
TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt)\b", re.IGNORECASE)


class _Header(NamedTuple):
    """A row that may be the header. Tuples compare by how well they fit the part."""

    known: int
    filled: int
    rows_above: int
    cells: list[str]


def read_table(path: Path, expected: Collection[str], dialect: Dialect, may_be_empty: bool = False) -> Table:
    """Read a file's cells, leaving out titles, blank rows and a closing row of totals.

    Args:
        path: A Parquet file or folder, an Excel workbook, or delimited text.
        expected: Column names that the caller hopes for. They tell the header from a title, the
            separator from punctuation, and the sheet of data from a sheet of notes.
        dialect: The encoding and the sheet.
        may_be_empty: Whether a header alone has a meaning.

    Raises:
        InputError: If the file cannot be read, holds no rows, or holds too many.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    try:
        if path.is_dir() or path.suffix.lower() in PARQUET:
            table = _read_parquet(path)
        elif path.suffix.lower() in EXCEL:
            table = _read_excel(path, expected, dialect.sheet)
        else:
            table = _read_text(path, expected, dialect.encoding or "utf-8-sig")
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {dialect.encoding or 'UTF-8'} text. Save it as UTF-8, or pass --encoding"
            " (cp1252 for Excel's plain CSV, utf-16 for its Unicode text)."
        ) from error
    except (OSError, pa.ArrowException, CalamineError, csv.Error) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    return _data_rows(table, may_be_empty)


def _check_size(path: Path, rows: int, columns: int) -> None:
    if rows > limits.MAX_ROWS:
        raise InputError(f"{path} has more than the limit of {limits.MAX_ROWS:,} rows. Split it by series.")
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{path} has more than the limit of {MAX_COLUMNS:,} columns. Give one row to each item and date."
        )


def _find_header(rows: Iterable[Sequence[object]], expected: Collection[str]) -> _Header:
    """The first row that names the most expected columns, and among those has the most cells."""
    candidates = [_Header(0, 0, 0, [])]
    for position, row in enumerate(islice(rows, HEADER_WITHIN)):
        cells = [column_name(cell) for cell in row]
        filled = sum(map(bool, cells))
        known = len(set(cells).intersection(expected)) if filled > 1 else 0
        candidates.append(_Header(known, filled, position, cells))
    return max(candidates, key=lambda header: (header.known, header.filled))


def _named(path: Path, cells: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The columns that have a header, under that header."""
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"{path} has more than one column named {repeated[0]!r}. Rename or delete one.")
    cells.columns = names
    return cells.drop(columns="") if "" in names else cells


def _read_parquet(path: Path) -> Table:
    found = pyarrow.dataset.dataset(path, partitioning="hive")
    stored = [fragment.physical_schema.remove_metadata() for fragment in found.get_fragments()]
    if not stored:
        raise InputError(f"{path} holds no Parquet files.")
    schema = pa.unify_schemas(stored, promote_options="permissive")
    # Left to itself, Arrow reads the folder `item=001` as the number 1.
    folders = pa.schema([(name, pa.string()) for name in found.schema.names if name not in schema.names])
    dataset = pyarrow.dataset.dataset(
        path,
        schema=pa.unify_schemas([schema, folders]),
        partitioning=pyarrow.dataset.partitioning(folders, flavor="hive"),
    )
    flat = [field.name for field in dataset.schema if not pa.types.is_nested(field.type)]
    _check_size(path, dataset.count_rows(), len(flat))
    cells = dataset.to_table(columns=flat).to_pandas(strings_to_categorical=True, date_as_object=False)
    cells.index += 1
    return Table(path, _named(path, cells, [column_name(name) for name in flat]))


def _read_excel(path: Path, expected: Collection[str], sheet: str | None) -> Table:
    with CalamineWorkbook.from_path(path) as book:
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"{path} has no sheet {sheet!r}. Its sheets are: {', '.join(book.sheet_names)}.")
        names = [sheet] if sheet else book.sheet_names
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    headers = {
        name: _find_header(cells.to_python(skip_empty_area=False, nrows=HEADER_WITHIN), expected)
        for name, cells in sheets.items()
    }
    name = max(headers, key=lambda name: (headers[name].known, headers[name].filled))
    header = headers[name]
    rivals = [other for other in headers if headers[other].known == header.known > 0]
    if len(rivals) > 1:
        raise InputError(
            f"{path} has several sheets that fit: {', '.join(rivals)}. Keep one, or for sales pass --sheet."
        )
    _check_size(path, sheets[name].height, len(header.cells))
    rows = sheets[name].to_python(skip_empty_area=False)[header.rows_above + 1 :]
    cells = pd.DataFrame(rows, columns=range(len(header.cells)), dtype=object)
    cells.index += header.rows_above + 2
    return Table(path, _named(path, cells, header.cells))


def _read_text(path: Path, expected: Collection[str], encoding: str) -> Table:
    with io.TextIOWrapper(pa.input_stream(path), encoding, newline="") as file:
        head = list(islice(file, HEADER_WITHIN))
    headers = {mark: _find_header((_split(line, mark) for line in head), expected) for mark in SEPARATORS}
    separator = max(headers, key=lambda mark: (headers[mark].known, headers[mark].filled))
    header = headers[separator]
    if not header.filled:
        return Table(path, pd.DataFrame())
    _check_size(path, 0, len(header.cells))
    cells = _text_cells(path, encoding, separator, header)
    table = Table(path, _named(path, cells, header.cells), separator)
    whole_row = re.compile(rf"[\r\n](?:[^\r\n{separator}]*[{separator}]){{{header.filled - 1}}}")
    for column in map(table.column, table.cells):
        swallowed = np.array([bool(whole_row.search(value)) for value in column.values])
        column.refuse(swallowed, "runs on into the next row. Close its quotation mark.")
    return table


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _text_cells(path: Path, encoding: str, separator: str, header: _Header) -> pd.DataFrame:
    """Every cell below the header as text, so that nothing is typed before its column's role is known."""
    width, first = len(header.cells), header.rows_above + 2
    names = [str(position) for position in range(width)]
    uneven: dict[int, list[str]] = {}

    def set_aside(row: Any) -> str:
        uneven[row.number] = _split(row.text, separator)
        return "skip"

    batches, n_rows = [], 0
    reader = pyarrow.csv.open_csv(
        path,
        # One thread, because Arrow numbers rows only then.
        pyarrow.csv.ReadOptions(
            use_threads=False, block_size=1 << 22, skip_rows=first - 1, column_names=names, encoding=encoding
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.dictionary(pa.int32(), pa.string()))),
    )
    for batch in reader:
        batches.append(batch)
        n_rows += len(batch)
        _check_size(path, n_rows + len(uneven), width)
    cells = pa.Table.from_batches(batches, reader.schema).to_pandas()
    numbers = np.arange(first, first + n_rows + len(uneven))
    cells.index = np.delete(numbers, np.array(list(uneven), dtype=int) - first)

    # Spare separators are harmless. A short row may be a file cut off mid-number, and a long one a
    # decimal comma that split in two.
    named = max(position for position, name in enumerate(header.cells) if name) + 1
    for name in names[named:]:
        overflow = cells[cells[name].str.fullmatch(r"\d+")].head(1)
        uneven |= {number: list(row) for number, row in overflow.iterrows()}
    kept = {number: row for number, row in uneven.items() if any(map(tidy, row))}
    for number, row in kept.items():
        if len(row) < named or any(map(tidy, row[named:])):
            raise InputError(
                f"{path}, row {number}: {separator.join(row)[:60]!r} has {len(row)} fields where the header"
                f" has {named}. Complete or delete the row, and quote any value that holds {separator!r}."
            )
    if kept:
        rows = [(row + [""] * width)[:width] for row in kept.values()]
        cells = pd.concat([cells, pd.DataFrame(rows, index=list(kept), columns=names)]).sort_index()
    return cells


def _data_rows(table: Table, may_be_empty: bool) -> Table:
    cells = table.cells
    blank = np.ones(len(cells), dtype=bool)
    for name in cells:
        if blank.any():
            blank &= table.column(name).codes < 0
    if blank.all() and not may_be_empty:
        raise InputError(f"{table.path} has no rows of data.")
    if blank.any():
        cells = cells[~blank]
    return replace(table, cells=cells)


def without_totals(table: Table, time: str) -> Table:
    """The table without its last row, if that row has no date and calls itself a total."""
    if table.cells.empty:
        return table
    last = table.cells.iloc[-1].dropna().map(tidy)
    date = last.get(time, "")
    if len(table.cells) == 1 or not any(map(TOTAL.match, last)) or (date and not TOTAL.match(date)):
        return table
    log.info("Left out the totals in row %s of %s.", last.name, table.path)
    return replace(table, cells=table.cells.iloc[:-1])
