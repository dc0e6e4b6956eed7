"""Find the table in a CSV, Parquet or Excel file."""

import csv
import io
import logging
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset

from covercast import limits
from covercast.errors import InputError
from covercast.reading.dates import looks_like_date
from covercast.reading.dialect import Dialect
from covercast.reading.table import UNNAMED, Table, column_name, tidy

log = logging.getLogger(__name__)

PARQUET = (".parquet", ".pq")
# Calamine alone reads the last two with their dates, but it takes a formula's error for a blank.
WORKBOOKS = {".xlsx": "openpyxl", ".xlsm": "openpyxl", ".xls": "xlrd", ".xlsb": "calamine", ".ods": "calamine"}
SEPARATORS = ",;\t|"
HEADER_WITHIN = 30
_BLOCK = 1 << 24


class _Header(NamedTuple):
    """A row that may be the header. Tuples compare by how well they fit the part."""

    known: int
    filled: int
    rows_above: int
    cells: list[Any]


def read_table(path: Path, expected: Collection[str], dialect: Dialect, may_be_empty: bool = False) -> Table:
    """Read a file's cells, leaving out titles and blank rows.

    Args:
        path: A Parquet file or folder, an Excel workbook, or delimited text, which may be compressed.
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
        else:
            data, suffix = _unpacked(path)
            if suffix in WORKBOOKS:
                table = _read_workbook(path, data, WORKBOOKS[suffix], expected, dialect.sheet)
            else:
                table = _read_text(path, data, expected, dialect.encoding)
    except InputError, MemoryError:
        raise
    except Exception as error:
        # Each library has errors of its own for a damaged file.
        raise InputError(f"{path} cannot be read: {error}") from error
    return _data_rows(_respelt(table, expected), may_be_empty)


def _unpacked(path: Path) -> tuple[bytes, str]:
    """The file's bytes and suffix, or those of the one file in an archive."""
    if path.suffix.lower() == ".zip":
        archive = zipfile.ZipFile(io.BytesIO(path.read_bytes()))
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.", name)]
        if len(names) != 1:
            raise InputError(f"{path} must hold one file, but has {len(names)}. Unpack it, and name the one to read.")
        path, opened = path / names[0], archive.open(names[0])
    else:
        opened = fsspec.filesystem("file").open(str(path), compression="infer")
    with opened as file:
        data = b"".join(islice(iter(partial(file.read, _BLOCK), b""), limits.MAX_FILE_BYTES // _BLOCK + 1))
    if len(data) > limits.MAX_FILE_BYTES:
        raise InputError(f"{path} holds more than the limit of {limits.MAX_FILE_BYTES:,} bytes. Save it as Parquet.")
    return data, path.suffix.lower()


def _check_size(path: Path, rows: int, columns: int) -> None:
    if rows > limits.MAX_ROWS:
        raise InputError(f"{path} has more than the limit of {limits.MAX_ROWS:,} rows. Split it by series.")
    if columns > limits.MAX_COLUMNS or rows * columns > limits.MAX_CELLS:
        raise InputError(
            f"{path} has more than the limit of {limits.MAX_COLUMNS:,} columns or {limits.MAX_CELLS:,} cells."
        )


def _squashed(name: str) -> str:
    return name.replace("_", "")


def _find_header(rows: Iterable[Sequence[object]], expected: Collection[str]) -> _Header:
    """The first row that names the most expected columns, and among those has the most cells. Dates count as one."""
    candidates, names = [_Header(0, 0, 0, [])], set(map(_squashed, expected))
    for position, row in enumerate(islice(rows, HEADER_WITHIN)):
        filled = [cell for cell in row if tidy(cell)]
        known = len(names.intersection(map(_squashed, map(column_name, filled)))) if len(filled) > 1 else 0
        last = filled[-HEADER_WITHIN:]
        is_dates = len(last) > 2 and len(set(filter(looks_like_date, last))) > 0.7 * len(last)
        candidates.append(_Header(known + is_dates, len(filled), position, list(row)))
    return max(candidates, key=lambda header: (header.known, header.filled))


def _named(path: Path, cells: pd.DataFrame, headers: list[Any], separator: str | None = None) -> Table:
    """The columns that have a header, and the one before them, under their names."""
    names = [column_name(header) or tidy(header) for header in headers]
    if first := next((position for position, name in enumerate(names) if name), 0):
        names[first - 1] = UNNAMED
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"{path} has more than one column named {repeated[0]!r}. Rename or delete one.")
    cells.columns = names
    return Table(
        path, cells.drop(columns="") if "" in names else cells, separator, dict(zip(names, headers, strict=True))
    )


def _respelt(table: Table, expected: Collection[str]) -> Table:
    """With a name such as `InvoiceDate` as the `invoice_date` that is expected."""
    wanted = {_squashed(name): name for name in sorted(expected) if name not in table.cells}
    names = {name: wanted.pop(_squashed(name), name) for name in table.cells if name not in expected}
    headings = {names.get(name, name): heading for name, heading in table.headings.items()}
    table.cells.columns = [names.get(name, name) for name in table.cells]
    return replace(table, headings=headings)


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
    flat = [
        field.name
        for field in dataset.schema
        if not (pa.types.is_nested(field.type) or field.name.startswith("__index_level"))
    ]
    _check_size(path, dataset.count_rows(), len(flat))
    cells = dataset.to_table(columns=flat).to_pandas(strings_to_categorical=True, date_as_object=False)
    cells.index += 1
    return _named(path, cells, flat)


def _read_workbook(path: Path, data: bytes, engine: str, expected: Collection[str], sheet: str | None) -> Table:
    # Imported late, as it is slow to load.
    from openpyxl.utils.escape import unescape

    def unescaped(cell: object) -> object:
        return unescape(cell) if isinstance(cell, str) and "_x0" in cell else cell

    book = pd.ExcelFile(io.BytesIO(data), engine=engine)
    if sheet is not None and sheet not in book.sheet_names:
        raise InputError(f"{path} has no sheet {sheet!r}. Its sheets are: {', '.join(book.sheet_names)}.")

    def cells_of(name: str, nrows: int | None = None) -> pd.DataFrame:
        # A blank comes as empty text, so what is missing was a formula's error.
        cells = book.parse(name, header=None, dtype=object, na_filter=False, nrows=nrows)
        texts = cells.to_numpy(object)
        texts[pd.isna(texts)] = "#ERROR!"
        return pd.DataFrame(np.frompyfunc(unescaped, 1, 1)(texts), dtype=object)

    headers = {
        name: _find_header(cells_of(name, HEADER_WITHIN).to_numpy().tolist(), expected)
        for name in ([sheet] if sheet else book.sheet_names)
    }
    name = max(headers, key=lambda name: (headers[name].known, headers[name].filled))
    header = headers[name]
    rivals = [other for other in headers if headers[other].known == header.known > 0]
    if len(rivals) > 1:
        raise InputError(
            f"{path} has several sheets that fit: {', '.join(rivals)}. Keep one, or for sales pass --sheet."
        )
    cells = cells_of(name)
    _check_size(path, *cells.shape)
    cells.index += 1
    return _named(
        path,
        cells.iloc[header.rows_above + 1 :],
        cells.iloc[header.rows_above : header.rows_above + 1].to_numpy().ravel().tolist(),
    )


def _read_text(path: Path, data: bytes, expected: Collection[str], legacy: str | None) -> Table:
    # Among all encodings, a few accents would pass for another language's, and differently from night to night.
    text = charset_normalizer.from_bytes(
        data, cp_isolation=["ascii", "utf_8", "utf_16", legacy or "cp1252"], threshold=1 if legacy else 0.2
    ).best()
    if text is None:
        raise InputError(f"{path} is not UTF-8 or {legacy or 'Western'} text. Save it as UTF-8, or pass --encoding.")
    data = data if text.encoding in ("ascii", "utf_8") else text.output()
    head = list(islice(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline=""), HEADER_WITHIN))
    headers = {mark: _find_header((_split(line, mark) for line in head), expected) for mark in SEPARATORS}
    separator = max(headers, key=lambda mark: (headers[mark].known, headers[mark].filled))
    header = headers[separator]
    if not header.filled:
        return Table(path, pd.DataFrame())
    _check_size(path, 0, len(header.cells))
    cells = _text_cells(path, data, separator, header)
    table = _named(path, cells, header.cells, separator)
    whole_row = re.compile(rf"[\r\n](?:[^\r\n{separator}]*[{separator}]){{{header.filled - 1}}}")
    for column in map(table.column, table.cells if b'"' in data else ()):
        swallowed = np.array([bool(whole_row.search(value)) for value in column.values])
        column.refuse(swallowed, "runs on into the next row. Close its quotation mark.")
    return table


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _text_cells(path: Path, data: bytes, separator: str, header: _Header) -> pd.DataFrame:
    """Every cell below the header as text, so that nothing is typed before its column's role is known."""
    width, first = len(header.cells), header.rows_above + 2
    names = [str(position) for position in range(width)]
    uneven: dict[int, list[str]] = {}

    def set_aside(row: Any) -> str:
        uneven[row.number] = _split(row.text, separator)
        return "skip"

    batches, n_rows = [], 0
    reader = pyarrow.csv.open_csv(
        pa.BufferReader(data),
        # One thread, because Arrow numbers rows only then.
        pyarrow.csv.ReadOptions(use_threads=False, block_size=1 << 22, skip_rows=first - 1, column_names=names),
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

    # Spare separators and ruled lines are harmless. A short row may be a file cut off mid-number, and a long one a
    # decimal comma that split in two.
    named = max(position for position, name in enumerate(header.cells) if tidy(name)) + 1
    for name in names[named:]:
        overflow = cells[cells[name].str.fullmatch(r"\d+")].head(1)
        uneven |= {number: list(row) for number, row in overflow.iterrows()}
    kept = {number: row for number, row in uneven.items() if any(tidy(cell).strip("`-=_") for cell in row)}
    for number, row in kept.items():
        is_note = " " in row[0].strip() and (len(row) == 1 or ": " in row[0])
        if (len(row) < named and not is_note) or any(map(tidy, row[named:])):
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
