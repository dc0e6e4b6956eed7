"""Replace files whole, or not at all."""

import glob
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem


class Drafts:
    """Local files written under hidden names beside their destinations, to be put in place together."""

    def __init__(self) -> None:
        self._started = time.time()
        self.pending: dict[Path, Path] = {}

    def add(self, path: Path) -> Path:
        """Where to write what will become `path`. It is as private as the file that it replaces."""
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        # The suffix comes last because writers choose the format by it.
        draft = self.pending[path] = path.with_name(f".{path.name}.{uuid.uuid4().hex}.draft{path.suffix}")
        draft.touch(path.stat().st_mode | 0o600 if path.exists() else 0o666)
        return draft

    def publish(self) -> None:
        """Put each draft in place, and delete those that killed runs left behind."""
        for path, draft in self.pending.items():
            _sync(draft)
            if path.exists():
                shutil.copymode(path, draft)
        for path, draft in self.pending.items():
            draft.replace(path)
            _sync(path.parent)
            for stale in path.parent.glob(glob.escape(f".{path.name}.") + "*.draft*"):
                with suppress(FileNotFoundError):
                    if stale.stat().st_mtime < self._started:
                        stale.unlink()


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


def write_bytes(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace one file at any fsspec path."""
    files, target = fsspec.core.url_to_fs(os.fspath(path))
    if isinstance(files, LocalFileSystem):
        with drafts() as batch:
            batch.add(Path(target)).write_bytes(data)
        return
    files.makedirs(files._parent(target), exist_ok=True)
    draft = f"{target}.{uuid.uuid4().hex}.draft"
    try:
        files.pipe_file(draft, data)
        _replace(files, draft, target)
    finally:
        if files.exists(draft):
            files.rm_file(draft)


def _replace(files: fsspec.AbstractFileSystem, draft: str, target: str) -> None:
    # Where files cannot be renamed, `mv` copies them, and reads brackets and stars in the path as a pattern.
    if glob.has_magic(target):
        with suppress(NotImplementedError):
            files.cp_file(draft, target)
            return
    files.mv(draft, target)


def _sync(path: Path) -> None:
    """Push a file, or a folder's list of names, to the disk, so that a power cut cannot undo it."""
    # Windows opens no folders, and syncs only what is open for writing.
    if os.name == "posix" or path.is_file():
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
