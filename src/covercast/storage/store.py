"""A state folder: files that never change, and a manifest that says which of them are in use.

Files are named after their contents, so replacing the manifest is the commit. A run that fails or is killed before
it has changed nothing, and a task that is tried twice writes the same file twice.
"""

import hashlib
import json
import os
import posixpath
import re
from typing import Any, ClassVar

import fsspec
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem

from covercast.errors import StateError
from covercast.storage import archive
from covercast.storage.atomic import write_bytes
from covercast.storage.schema import FORMAT_VERSION


class Store:
    """A state folder at any fsspec path.

    Attributes:
        manifest: the manifest's name. It is JSON, or a saved file where its notes hold more than JSON can.
        owned: matches the files that the store may delete.
        folders: where such files may lie, even if none there is in use.
        mend: what a user can do about a damaged folder.
        notes: what the next run needs to know.
        files: the stored file for each name, relative to the folder.
    """

    manifest: ClassVar[str]
    owned: ClassVar[re.Pattern[str]]
    folders: ClassVar[tuple[str, ...]] = ()
    mend: ClassVar[str]

    def __init__(self, path: str | os.PathLike[str]) -> None:
        system, root = fsspec.core.url_to_fs(os.fspath(path))
        self.root, self._folder = absolute(path), DirFileSystem(root, system)
        self.notes: dict[str, Any] = {}
        self.files: dict[str, str] = {}
        self._seen, self._before, self._added = self._read(self.manifest), set[str](), set[str]()

    def load(self) -> None:
        """Take the notes and files of the last commit."""
        if self._seen is None:
            return
        name = self.path(self.manifest)
        saved = None if name.endswith(".json") else archive.loads(self._seen, name)
        try:
            if saved is None:
                saved = json.loads(self._seen)
                archive.check_version(saved["format"], self.root)
            self.notes, self.files = self.migrated({**saved["notes"]}), {**saved["files"]}
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
            raise self.damaged(self.manifest) from error
        self._before = set(self.files.values())

    def migrated(self, notes: dict[str, Any]) -> dict[str, Any]:
        """Notes of any earlier release, as this one writes them."""
        return notes

    def path(self, file: str) -> str:
        return f"{self.root}/{file}"

    def damaged(self, file: str) -> StateError:
        return StateError(f"{self.path(file)} is missing or damaged. Restore the folder from a backup, or {self.mend}.")

    def get(self, name: str) -> str:
        """The path of a stored file, once its contents are checked."""
        file = self.files.get(name, name)
        if (data := self._read(file)) is None or f".{_digest(data)}." not in file:
            raise self.damaged(file)
        return self.path(file)

    def write(self, name: str, data: bytes) -> str:
        """Write a file, and give its stored name. It is part of the state once `files` has it at a commit."""
        stem, suffix = posixpath.splitext(name)
        file = f"{stem}.{_digest(data)}{suffix}"
        if not self.has(file):
            self._added.add(file)
        write_bytes(self.path(file), data)
        return file

    def commit(self, keep_previous: bool = False) -> None:
        """Make these notes and files the state, and delete other files: all, or all but the last commit's."""
        if self._read(self.manifest) != self._seen:
            raise StateError(f"Another run changed {self.root} meanwhile, so this one was not saved. Run it again.")
        current, present = set(self.files.values()), self._present()
        if not present >= current - self._before:
            raise StateError(f"Some files are not in {self.root}. Use a path that every machine shares.")
        saved = {"notes": self.notes, "files": self.files}
        is_json = self.manifest.endswith(".json")
        data = json.dumps({"format": FORMAT_VERSION, **saved}, indent=2).encode() if is_json else archive.dumps(saved)
        # From here on the new files may be in use, whatever goes wrong.
        self._added.clear()
        write_bytes(self.path(self.manifest), data)
        kept, self._seen, self._before = current | self._before if keep_previous else current, data, current
        for file in present - kept:
            self._folder.rm_file(file)

    def discard(self) -> None:
        """Delete the files that this run has added and not committed."""
        for file in filter(self.has, self._added):
            self._folder.rm_file(file)

    def has(self, file: str) -> bool:
        self._folder.fs.invalidate_cache()
        return bool(self._folder.isfile(file))

    def _present(self) -> set[str]:
        """The store's own files that are in the folder, in use or not."""
        folders = filter(self._folder.isdir, {*self.folders, *map(posixpath.dirname, self.files.values())})
        return {file for folder in folders for file in self._folder.ls(folder, detail=False) if self.owned.match(file)}

    def _read(self, file: str) -> bytes | None:
        return self._folder.cat_file(file) if self.has(file) else None


def absolute(path: str | os.PathLike[str]) -> str:
    """A path that means the same from any working directory, as workers have their own."""
    system, root = fsspec.core.url_to_fs(os.fspath(path))
    return root if isinstance(system, LocalFileSystem) else os.fspath(path).rstrip("/")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
