"""The cluster's state folder: a saved model for each partition, and an index of them."""

import hashlib
import re
from typing import Any

from covercast.storage.store import Store


class ClusterState(Store):
    """Its notes hold the options and a line about each partition, and its files go by partition."""

    manifest = "index.zip"
    owned = re.compile(r"partitions/\.?\w*-[0-9a-f]{16}[-.][0-9a-f]{16,32}\.zip")
    mend = "call fit again"

    def write_partition(self, partition: str, data: bytes) -> str:
        """Under a name that is safe whatever the partition's value; the digest tells apart those that look alike."""
        readable = re.sub(r"[^A-Za-z0-9]+", "_", partition)[:40]
        return self.write(f"partitions/{readable}-{hashlib.sha256(partition.encode()).hexdigest()[:16]}.zip", data)

    def path_of(self, partition: str) -> str:
        return self.path(self.files[partition])

    @property
    def fitted(self) -> dict[str, dict[str, Any]]:
        """The lines about the partitions that are not waiting."""
        return {name: entry for name, entry in self.notes["partitions"].items() if not entry["waiting"]}
