"""Write results so that a reader sees the old file or the new one, and users' text stays text."""

import glob
import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from covercast.cli.files.reading import PARQUET
from covercast.cli.files.values import FORMULA
from covercast.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", *PARQUET)
EXCEL_ROWS = 1_048_575


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write a frame in the format that the path's suffix names."""
    suffix = path.suffix.lower()
    text = [name for name in frame if frame[name].dtype.kind == "O"]
    frame = frame.astype(dict.fromkeys(text, object))
    if suffix in PARQUET:
        frame.to_parquet(path, index=False)
    elif suffix == ".xlsx":
        _write_excel(frame, path)
    else:
        guarded = frame.assign(**{name: _guard(frame[name]) for name in text})
        header = list(_guard(frame.columns.to_series()))
        guarded.to_csv(path, sep="\t" if suffix == ".tsv" else ",", header=header, index=False)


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


def sync(path: Path) -> None:
    """Push a file, or a folder's list of names, to the disk, so that a power cut cannot undo it."""
    # Windows opens no folders, and syncs only what is open for writing.
    if os.name == "posix" or path.is_file():
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class Drafts:
    """Files written under hidden names beside their destinations, to be put in place together."""

    def __init__(self) -> None:
        self._started = time.time()
        self.pending: dict[Path, Path] = {}

    def write(self, path: Path, writer: Callable[[Path], object]) -> None:
        """Have `writer` write what will become `path`."""
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        # The suffix comes last because writers choose the format by it.
        draft = self.pending[path] = path.with_name(f".{path.name}.{uuid.uuid4().hex}.draft{path.suffix}")
        writer(draft)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        sync(draft)

    def publish(self) -> None:
        """Put each draft in place, and delete those that killed runs left behind."""
        for path, draft in self.pending.items():
            draft.replace(path)
            sync(path.parent)
            for stale in path.parent.glob(f".{glob.escape(path.name)}.*.draft{path.suffix}"):
                if stale.stat().st_mtime < self._started:
                    stale.unlink(missing_ok=True)


@contextmanager
def drafts() -> Iterator[Drafts]:
    """Publish the files written in the block if it succeeds, and none of them otherwise."""
    batch = Drafts()
    try:
        yield batch
        batch.publish()
    finally:
        for draft in batch.pending.values():
            draft.unlink(missing_ok=True)
