"""One zip file: `manifest.json`, and the arrays, tables and pickles that it names."""

import io
import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import fsspec

from covercast.errors import StateError
from covercast.storage.codec import CORE_LIBRARIES, Decoder, Encoder, build, versions
from covercast.storage.migrations import MIGRATIONS, Unpickler
from covercast.storage.schema import FORMAT_VERSION, map_records

_MANIFEST = "manifest.json"


def read(path: str | os.PathLike[str]) -> Any:
    files, target = fsspec.core.url_to_fs(in_folder(path))
    if not files.exists(target):
        raise StateError(f"There is no saved model at {path}.")
    return loads(files.cat_file(target), os.fspath(path))


def dumps(value: Any, compress: bool = True) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:

        def put(name: str, data: bytes) -> None:
            # A bare ZipInfo has a fixed date, so equal states give equal bytes.
            # The manifest stays plain, so that any release can read its version.
            method = zipfile.ZIP_ZSTANDARD if compress and name != _MANIFEST else None
            archive.writestr(zipfile.ZipInfo(name), data, method, compresslevel=1)

        state = (encoder := Encoder(put)).encode(value)
        manifest = {"format": "covercast", "version": FORMAT_VERSION, "libraries": versions(encoder.libraries)}
        put(_MANIFEST, json.dumps({**manifest, "state": state}).encode())
    return file.getvalue()


def loads(data: bytes, name: str) -> Any:
    """What `dumps` gave, in this release or an earlier one. Errors call it `name`."""
    with _as_damage(name):
        archive = zipfile.ZipFile(io.BytesIO(data))
        manifest = json.loads(archive.read(_MANIFEST))
        check_version(manifest["version"], name)
        state, saved = manifest["state"], dict(manifest.get("libraries", {}))

    def get(part: str) -> bytes:
        with _as_damage(name):
            return archive.read(part)

    try:
        tree = Decoder(get, Unpickler).decode(state)
        for version in range(manifest["version"], FORMAT_VERSION):
            tree = MIGRATIONS[version](tree)
        return map_records(build, tree)
    except StateError:
        raise
    except Exception as error:
        raise StateError(f"{name} {_why_unreadable(error, saved)} The error was {error!r:.200}.") from error


@contextmanager
def _as_damage(name: str) -> Iterator[None]:
    """Around reading bytes. Each part has a checksum, so what fails after that is not damage."""
    try:
        yield
    except StateError:
        raise
    except Exception as error:
        raise StateError(f"{name} is damaged, or is not a saved covercast model: {error!r}.") from error


def _why_unreadable(error: Exception, saved: dict[str, str]) -> str:
    """Why a whole file does not open, given the versions that it records."""
    cause = (
        "needs a library that is not installed, or a class that has been moved or renamed"
        if isinstance(error, ImportError | AttributeError)
        else "does not open with the libraries installed here"
    )
    here = versions(saved or CORE_LIBRARIES)
    if changed := [f"{lib} {saved[lib]} (here {now})" for lib, now in here.items() if saved.get(lib, now) != now]:
        return f"{cause}. It was saved with {', '.join(changed)}: open it with those versions, or fit again."
    installed = ", ".join(f"{lib} {now}" for lib, now in here.items())
    return f"{cause}. Here there are {installed}: open it where it was saved, or fit again."


def check_version(version: int, name: str) -> None:
    if version > FORMAT_VERSION:
        raise StateError(
            f"{name} was saved by a newer release, in format version {version}; this one reads up to version "
            f"{FORMAT_VERSION}. Upgrade covercast."
        )


def in_folder(path: str | os.PathLike[str]) -> str:
    files, target = fsspec.core.url_to_fs(os.fspath(path))
    return f"{os.fspath(path).rstrip('/')}/model.zip" if files.isdir(target) else os.fspath(path)
