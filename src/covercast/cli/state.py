"""The command line's state folder: one run at a time, and each run's changes land whole or not at all."""

import copy
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from covercast.cli.exits import BusyError
from covercast.errors import StateError
from covercast.storage.atomic import write_bytes
from covercast.storage.migrations import with_order_rule, with_sales_decimal
from covercast.storage.store import Store

log = logging.getLogger(__name__)

ISSUED = "issued/"
_COPY, _SET_ASIDE = "state-copy.json", "recovered"
LINES = "lines.parquet"
"""The rows as they came, so that a period is summed whole when its last ones arrive."""


class State(Store):
    """A locked state folder.

    Attributes:
        loaded: The notes and files as this run found them.
    """

    manifest = "state.json"
    owned = re.compile(r"\.?(model|scores|lines|closures|(issued|undo)/.+)\.[0-9a-f]{16}\.(zip|parquet)($|.*\.draft)")
    folders = ("issued", "undo")
    mend = (
        f"delete {manifest} and {_COPY} and run `covercast forecast` on the whole history, which keeps what was issued"
    )
    loaded: tuple[dict[str, Any], dict[str, str]] = ({}, {})

    def load(self) -> None:
        super().load()
        self.loaded = copy.deepcopy(self.notes), dict(self.files)

    def commit(self, keep_previous: bool = False) -> None:
        super().commit(keep_previous)
        write_bytes(self.path(_COPY), Path(self.path(self.manifest)).read_bytes())

    def recover(self) -> None:
        """With no manifest: take up the record of what was issued, and put the old sales out of a commit's way."""
        folder = Path(self.root)
        for path in sorted(
            [*folder.glob("*.*.*"), *folder.glob(f"{ISSUED}*.*.*")], key=lambda path: path.stat().st_mtime
        ):
            file = path.relative_to(folder).as_posix()
            if not self.owned.match(file) or ".draft" in file:
                continue
            if file.startswith(("model", "lines")):
                (folder / _SET_ASIDE).mkdir(exist_ok=True)
                log.warning("%s had no %s, so %s is set aside in %s/.", folder, self.manifest, file, _SET_ASIDE)
                path.replace(folder / _SET_ASIDE / file)
            else:
                name = re.sub(r"\.[0-9a-f]{16}\.", ".", file)
                self.files[file if name in self.files else name] = file

    def migrated(self, notes: dict[str, Any]) -> dict[str, Any]:
        return with_sales_decimal(with_order_rule(notes))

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
    manifest = folder / State.manifest
    if not (create or manifest.is_file() or (folder / _COPY).is_file()):
        raise StateError(
            f"{folder} holds no {State.manifest}. Make one with `covercast forecast --state {folder}` on the whole"
            " history, which keeps any forecasts issued there."
        )
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".covercast-lock").acquire(timeout=wait)
    except Timeout as error:
        raise BusyError(f"Another run is using {folder}. Try again later, or raise --wait.") from error
    with held:
        if not manifest.is_file() and (folder / _COPY).is_file():
            log.warning("%s was missing, and is restored from its copy.", manifest)
            write_bytes(manifest, (folder / _COPY).read_bytes())
        state = State(folder.absolute())
        if not fresh and manifest.is_file():
            state.load()
        elif not fresh:
            state.recover()
        try:
            yield state
        finally:
            state.discard()
