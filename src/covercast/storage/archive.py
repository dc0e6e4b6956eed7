"""One zip file: `manifest.json`, and the arrays, tables and pickles that it names."""

import io
import json
import os
import zipfile
from typing import Any

import fsspec

from covercast.errors import StateError
from covercast.storage.codec import Decoder, Encoder, build, versions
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
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED if compress else None, compresslevel=1)

        state = (encoder := Encoder(put)).encode(value)
        manifest = {"format": "covercast", "version": FORMAT_VERSION, "libraries": versions(encoder.libraries)}
        put(_MANIFEST, json.dumps({**manifest, "state": state}).encode())
    return file.getvalue()


def loads(data: bytes, name: str) -> Any:
    """What `dumps` gave, in this release or an earlier one. Errors call it `name`."""
    saved: dict[str, str] = {}
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            check_version(manifest["version"], name)
            saved = manifest.get("libraries", {})
            tree = Decoder(archive.read, Unpickler).decode(manifest["state"])
        for version in range(manifest["version"], FORMAT_VERSION):
            tree = MIGRATIONS[version](tree)
        return map_records(build, tree)
    except StateError:
        raise
    except Exception as error:
        changed = [
            f"{lib} {saved[lib]} (here {now})" for lib, now in versions(saved).items() if saved.get(lib, now) != now
        ]
        cause = (
            "needs a library that is not installed, or a class that has been moved or renamed"
            if isinstance(error, ImportError | AttributeError)
            else "is damaged, or is not a saved covercast model"
        )
        hint = f" It was saved with {', '.join(changed)}: open it with those versions." if changed else ""
        raise StateError(f"{name} {cause}: {error!r}.{hint}") from error


def check_version(version: int, name: str) -> None:
    if version > FORMAT_VERSION:
        raise StateError(
            f"{name} was saved by a newer release, in format version {version}; this one reads up to version "
            f"{FORMAT_VERSION}. Upgrade covercast."
        )


def in_folder(path: str | os.PathLike[str]) -> str:
    files, target = fsspec.core.url_to_fs(os.fspath(path))
    return f"{os.fspath(path).rstrip('/')}/model.zip" if files.isdir(target) else os.fspath(path)
