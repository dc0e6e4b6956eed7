"""The state folder: one run at a time, and each run's changes land whole or not at all.

`state.json` lists the files that make up the state. They are named after their contents and never
altered, so replacing that one list is the commit, and a run killed before it has changed nothing.
"""

import hashlib
import json
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from covercast.cli.exits import BusyError
from covercast.cli.files.writing import sync
from covercast.errors import StateError

FORMAT = 1
MANIFEST = "state.json"
_STORED = re.compile(r"(model|scores|issued/.+)\.[0-9a-f]{16}\.(zip|parquet)")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


class State:
    """A locked state folder.

    Attributes:
        folder: Where it is.
        notes: What the next run needs to know, as JSON values. Empty in a new folder.
        files: The stored file for each name, relative to the folder.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.notes: dict[str, Any] = {}
        self.files: dict[str, str] = {}
        self.scratch = folder / ".covercast-scratch"

    def load(self) -> None:
        """Read the last commit."""
        try:
            manifest = json.loads((self.folder / MANIFEST).read_bytes())
            newer, notes, files = manifest["format"] > FORMAT, manifest.get("notes"), manifest.get("files")
        except (ValueError, KeyError, TypeError) as error:
            raise self.damaged(MANIFEST) from error
        if newer:
            raise StateError(f"{self.folder} was written by a newer covercast. Upgrade to use it.")
        if not (isinstance(notes, dict) and isinstance(files, dict)):
            raise self.damaged(MANIFEST)
        self.notes, self.files = notes, files

    def damaged(self, file: str) -> StateError:
        """The error for a file of the state that cannot be trusted."""
        return StateError(
            f"{self.folder / file} is missing or damaged. Restore the folder from a backup, or start again"
            " with `covercast forecast --overwrite`."
        )

    def get(self, name: str) -> Path:
        """The path of a stored file, once its contents are checked."""
        file = self.files.get(name, name)
        path = self.scratch / file if (self.scratch / file).exists() else self.folder / file
        if not path.is_file() or f".{_digest(path)}." not in path.name:
            raise self.damaged(file)
        return path

    def put(self, name: str, writer: Callable[[Path], object]) -> None:
        """Have `writer` write the file that `name` will stand for after the commit."""
        draft = self.scratch / name
        draft.parent.mkdir(parents=True, exist_ok=True)
        writer(draft)
        sync(draft)
        stored = draft.replace(draft.with_suffix(f".{_digest(draft)}{draft.suffix}"))
        self.files[name] = stored.relative_to(self.scratch).as_posix()

    def commit(self) -> None:
        """Make this run's files and notes the state, and delete the files that they replace."""
        for file in self.files.values():
            if (self.scratch / file).exists():
                (self.folder / file).parent.mkdir(exist_ok=True)
                sync((self.scratch / file).replace(self.folder / file).parent)
        draft = self.scratch / MANIFEST
        draft.write_text(json.dumps({"format": FORMAT, "notes": self.notes, "files": self.files}, indent=2))
        sync(draft)
        draft.replace(self.folder / MANIFEST)
        sync(self.folder)
        for path in [*self.folder.glob("*"), *self.folder.glob("issued/*")]:
            file = path.relative_to(self.folder).as_posix()
            if _STORED.fullmatch(file) and file not in self.files.values():
                path.unlink()


@contextmanager
def locked_state(folder: Path, wait: float, *, create: bool = False, fresh: bool = False) -> Iterator[State]:
    """Hold a state folder for the length of the block.

    Args:
        folder: The state folder.
        wait: Seconds to wait for another run to finish. The system frees the lock of a run that dies.
        create: Whether the folder may be new.
        fresh: Whether to disregard what it holds.

    Raises:
        StateError: If there is no usable state and none may be created.
        BusyError: If another run still holds the folder after `wait`.
    """
    if not create and not (folder / MANIFEST).is_file():
        raise StateError(f"{folder} holds no state. Make one with `covercast forecast --state {folder}`.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".covercast-lock").acquire(timeout=wait)
    except Timeout as error:
        raise BusyError(f"Another run is using {folder}. Try again later, or raise --wait.") from error
    with held:
        state = State(folder)
        shutil.rmtree(state.scratch, ignore_errors=True)
        state.scratch.mkdir()
        try:
            if not fresh and (folder / MANIFEST).exists():
                state.load()
            yield state
        finally:
            shutil.rmtree(state.scratch, ignore_errors=True)
