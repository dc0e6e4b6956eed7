"""What every saved file promises."""

import json
import zipfile
from pathlib import Path


def assert_format_2(path):
    """The file is of today's format, and pickles nothing of covercast's. Returns its manifest."""
    with zipfile.ZipFile(path) as archive:
        manifest = json.loads(archive.read("manifest.json"))
        assert manifest["version"] == 2
        assert {Path(name).suffix for name in archive.namelist()} <= {".json", ".npy", ".parquet", ".pickle"}
        assert not any(b"covercast" in archive.read(name) for name in archive.namelist() if name.endswith(".pickle"))
    return manifest
