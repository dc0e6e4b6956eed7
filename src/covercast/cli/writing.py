"""Write tables so that users' text stays text."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd

from covercast.errors import InputError
from covercast.reading.files import PARQUET
from covercast.reading.values import FORMULA

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", *PARQUET)
EXCEL_ROWS = 1_048_575


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write a frame in the format that the path's suffix names."""
    suffix, frame = path.suffix.lower(), _plain_text(frame)
    if suffix in PARQUET:
        frame.to_parquet(path, index=False)
    elif suffix == ".xlsx":
        _write_excel(frame, path)
    else:
        guarded = frame.assign(**{name: _guard(frame[name]) for name in frame.select_dtypes(object)})
        header = list(_guard(frame.columns.to_series()))
        # Python quotes only the line end that it writes, and a spreadsheet starts a row at a bare carriage return.
        texts = (guarded[name].cat.categories for name in frame.select_dtypes(object))
        has_return = any("\r" in "".join(each) for each in (header, *texts))
        quoting = csv.QUOTE_NONNUMERIC if has_return else csv.QUOTE_MINIMAL
        guarded.to_csv(path, sep="\t" if suffix == ".tsv" else ",", header=header, index=False, quoting=quoting)


def to_parquet(frame: pd.DataFrame) -> bytes:
    return _plain_text(frame).to_parquet(index=False)


def _plain_text(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.astype({name: object for name in frame if frame[name].dtype.kind == "O"})


def _guard(text: pd.Series) -> pd.Series:
    """Put an apostrophe before whatever a spreadsheet would run as a formula."""
    distinct = text.astype("category")
    return distinct.cat.rename_categories(distinct.cat.categories.str.replace(f"^(?={FORMULA})", "'", regex=True))


def _write_excel(frame: pd.DataFrame, path: Path) -> None:
    if len(frame) > EXCEL_ROWS:
        raise InputError(f"{len(frame):,} rows do not fit in a sheet of {EXCEL_ROWS:,}. Write .parquet or .csv.")
    frame = frame.assign(**{name: _for_reading(frame[name]) for name in frame})
    timed = any((stamps > stamps.dt.normalize()).any() for _, stamps in frame.select_dtypes("datetime").items())
    with pd.ExcelWriter(path, "xlsxwriter", datetime_format="yyyy-mm-dd" + " hh:mm:ss" * timed) as writer:
        sheet = writer.book.add_worksheet("covercast")
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        for position, name in enumerate(frame):
            # The filter's button covers the end of a header.
            sheet.set_column(position, position, max(len(name) + 5, 12 if frame[name].dtype.kind in "biuf" else 19))
        sheet.autofilter(0, 0, len(frame), frame.shape[1] - 1)
        frame.to_excel(writer, sheet_name="covercast", index=False, freeze_panes=(1, 0))


def _for_reading(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        # Excel has no time zones, so an hour that a clock change repeats can be told apart only as text.
        local = column.dt.tz_localize(None)
        return local if local.nunique() == column.nunique() else column.astype(str)
    return _rounded(column.astype(float)) if column.dtype.kind == "f" else column


def _rounded(numbers: pd.Series) -> pd.Series:
    """To two decimals, or three digits if that is finer. A short number, such as a multiple of a pack, stays."""
    size = numbers.abs().where(np.isfinite(numbers) & (numbers != 0), 1)
    scale = 10.0 ** (2 - np.floor(np.log10(size))).clip(2, 300)
    short = numbers.round(4)
    return short.where(np.isclose(short, numbers, rtol=1e-14, atol=0), (numbers * scale).round() / scale)
