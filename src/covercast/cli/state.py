"""The command line's state folder: one run at a time, and each run's changes land whole or not at all."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from covercast.cli.exits import BusyError
from covercast.errors import StateError
from covercast.storage.migrations import with_order_rule
from covercast.storage.store import Store


class State(Store):
    """A locked state folder."""

    manifest = "state.json"
    owned = re.compile(r"\.?(model|scores|lines|closures|issued/.+)\.[0-9a-f]{16}\.(zip|parquet)($|.*\.draft)")
    mend = "start again with `covercast forecast --overwrite`"

    def migrated(self, notes: dict[str, Any]) -> dict[str, Any]:
        return with_order_rule(notes)

    def put(self, name: str, data: bytes) -> None:
        """Write the file that `name` will stand for after the commit."""
        self.files[name] = self.write(name, data)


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
    if not create and not (folder / State.manifest).is_file():
        raise StateError(f"{folder} holds no state. Make one with `covercast forecast --state {folder}`.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".covercast-lock").acquire(timeout=wait)
    except Timeout as error:
        raise BusyError(f"Another run is using {folder}. Try again later, or raise --wait.") from error
    with held:
        state = State(folder.absolute())
        if not fresh:
            state.load()
        try:
            yield state
        finally:
            state.discard()
