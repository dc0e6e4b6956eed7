"""Replace a file whole, or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from fsspec.implementations.local import LocalFileSystem


@contextmanager
def replacing(target: str, files: Any = None) -> Iterator[IO[bytes]]:
    """Write beside the target and then rename, so that a kill leaves the old file whole.

    Args:
        target: the file's path.
        files: its fsspec file system; by default the local one, where the old file's permissions are kept.
    """
    files = files or LocalFileSystem()
    local = isinstance(files, LocalFileSystem)
    files.makedirs(files._parent(target), exist_ok=True)
    draft = f"{target}.{uuid.uuid4().hex}.tmp"
    try:
        with files.open(draft, "wb") as file:
            if local and files.exists(target):
                shutil.copymode(target, draft)
            yield file
            if local:
                file.flush()
                os.fsync(file.fileno())
        (os.replace if local else files.mv)(draft, target)
    finally:
        if files.exists(draft):
            files.rm_file(draft)
