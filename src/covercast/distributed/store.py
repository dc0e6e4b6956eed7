"""The state folder: files that never change, and an index that says which of them are in use.

A run writes new files and then replaces the index. So a retried task starts from the same state as its first
try, a run that fails changes nothing, and what an earlier fit left behind is never read.
"""

import hashlib
import os
import re
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from covercast.errors import StateError
from covercast.storage import archive

Index = dict[str, Any]

_INDEX = "index.zip"
_FOLDER = "partitions"
_OURS = re.compile(r"\w*-[0-9a-f]{16}-[0-9a-f]{32}\.zip")


def new_run() -> str:
    return uuid.uuid4().hex


def file_name(partition: str, run: str) -> str:
    """A name that is safe whatever the partition's value; the digest tells apart those that look alike."""
    readable = re.sub(r"[^A-Za-z0-9]+", "_", partition)[:40]
    return f"{readable}-{hashlib.sha256(partition.encode()).hexdigest()[:16]}-{run}.zip"


class Store:
    """A state folder at any fsspec path."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        files, root = fsspec.core.url_to_fs(os.fspath(path))
        # Workers have working directories of their own.
        self.root: str = root if isinstance(files, LocalFileSystem) else os.fspath(path).rstrip("/")

    def path(self, file: str) -> str:
        return f"{self.root}/{_FOLDER}/{file}"

    def read(self) -> Index:
        index = self.read_if_any()
        if index is None:
            raise StateError(f"There is no fitted state in {self.root}: call fit first.")
        return index

    def read_if_any(self) -> Index | None:
        files, root = fsspec.core.url_to_fs(self.root)
        files.invalidate_cache()
        return archive.read(f"{self.root}/{_INDEX}") if files.exists(f"{root}/{_INDEX}") else None

    def commit(self, index: Index, before: Index | None) -> None:
        """Put `index` in the place of `before`, whose files stay for the lazy frames that still name them."""
        files, root = fsspec.core.url_to_fs(self.root)
        if (self.read_if_any() or {}).get("run") != (before or {}).get("run"):
            raise StateError(f"Another run changed {self.root} meanwhile, so this one was not saved. Run it again.")
        present = {path.rsplit("/", 1)[-1] for path in files.find(f"{root}/{_FOLDER}", maxdepth=1)}
        if not present >= _files([index]):
            raise StateError(f"Some partitions are not in {self.root}. Use a path that every machine shares.")
        archive.write(f"{self.root}/{_INDEX}", index)
        for file in filter(_OURS.match, present - _files([index, before] if before else [index])):
            files.rm_file(f"{root}/{_FOLDER}/{file}")


def _files(indexes: Iterable[Mapping[str, Any]]) -> set[str]:
    return {entry["file"] for index in indexes for entry in index["partitions"].values()}
