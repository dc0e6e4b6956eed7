"""Write tables so that users' text stays text."""

from pathlib import Path

import pandas as pd

from covercast.cli.files.reading import PARQUET
from covercast.cli.files.values import FORMULA
from covercast.errors import InputError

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
        guarded.to_csv(path, sep="\t" if suffix == ".tsv" else ",", header=header, index=False)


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
    # Excel has no time zones.
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("datetimetz"), str))
    timed = any((stamps != stamps.dt.normalize()).any() for _, stamps in frame.select_dtypes("datetime").items())
    with pd.ExcelWriter(path, "xlsxwriter", datetime_format="yyyy-mm-dd" + " hh:mm:ss" * timed) as writer:
        sheet = writer.book.add_worksheet("covercast")
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.set_column(0, frame.shape[1] - 1, 19)
        frame.to_excel(writer, sheet_name="covercast", index=False, freeze_panes=(1, 0))
