"""One zip file: `manifest.json`, and the arrays, tables and pickles that it names."""

import io
import json
import os
import zipfile
from typing import IO, Any

import fsspec

from covercast.errors import StateError
from covercast.storage.atomic import replacing
from covercast.storage.codec import Decoder, Encoder

FORMAT_VERSION = 1
_MANIFEST = "manifest.json"
_NAME_IN_FOLDER = "model.zip"


def write(path: str | os.PathLike[str], value: Any) -> None:
    files, target = _locate(path)
    with replacing(target, files) as file:
        _dump(value, file, zipfile.ZIP_DEFLATED)


def read(path: str | os.PathLike[str]) -> Any:
    files, target = _locate(path)
    if not files.exists(target):
        raise StateError(f"There is no saved model at {path}.")
    with files.open(target, "rb") as file:
        try:
            return _load(file)
        except StateError as error:
            raise StateError(f"{path}: {error}") from None
        except ImportError as error:
            raise StateError(f"{path} needs a library that is not installed: {error}.") from error
        except Exception as error:
            raise StateError(f"{path} is damaged, or is not a saved covercast model: {error!r}.") from error


def dumps(value: Any) -> bytes:
    file = io.BytesIO()
    _dump(value, file, zipfile.ZIP_STORED)
    return file.getvalue()


def loads(data: bytes) -> Any:
    return _load(io.BytesIO(data))


def _locate(path: str | os.PathLike[str]) -> tuple[Any, str]:
    files, target = fsspec.core.url_to_fs(os.fspath(path))
    return files, f"{target}/{_NAME_IN_FOLDER}" if files.isdir(target) else target


def _dump(value: Any, file: IO[bytes], compression: int) -> None:
    with zipfile.ZipFile(file, "w") as archive:

        def put(name: str, data: bytes) -> None:
            # A bare ZipInfo has a fixed date, so equal states give equal bytes.
            archive.writestr(zipfile.ZipInfo(name), data, compression, compresslevel=1)

        manifest = {"format": "covercast", "version": FORMAT_VERSION, "state": Encoder(put).encode(value)}
        put(_MANIFEST, json.dumps(manifest).encode())


def _load(file: IO[bytes]) -> Any:
    with zipfile.ZipFile(file) as archive:
        manifest = json.loads(archive.read(_MANIFEST))
        if manifest["version"] > FORMAT_VERSION:
            raise StateError(
                f"it was saved by a newer release, in format version {manifest['version']}; this one reads up to "
                f"version {FORMAT_VERSION}. Upgrade covercast."
            )
        return Decoder(archive.read).decode(manifest["state"])
