"""The cluster's state folder: a saved model for each partition, and an index of them."""

import hashlib
import os
import re
from collections.abc import Sequence
from typing import Any

import fugue
import pandas as pd
import pyarrow as pa

from covercast.distributed.routing import Partitioning
from covercast.errors import StateError
from covercast.panel.events import Events
from covercast.panel.frames import Columns, Frame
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

    @property
    def id_col(self) -> str:
        return self.notes["fit"]["id_col"]

    @property
    def keys(self) -> Any:
        """The schema of any partition column, the id and the time, in that order."""
        return fugue.Schema(self.notes["keys"])

    @property
    def events(self) -> pd.DataFrame | None:
        """All the user's events so far, which a partition that joins later needs too."""
        return self.notes["events"].table(self.keys.names[-1]) if "events" in self.notes else None

    def add_events(self, events: Frame) -> None:
        time = self.keys.fields[-1]
        known = self.notes.get("events", Events())
        self.notes["events"] = known.updated(events, Columns(self.id_col, time.name), getattr(time.type, "tz", None))

    @property
    def partitioning(self) -> Partitioning:
        return Partitioning(self.notes["partition_by"] or self.id_col, self.notes["n_partitions"])

    @property
    def last_dates(self) -> dict[str, pd.Timestamp]:
        """That of each fitted partition. Integer times have none, as they need not share a calendar."""
        if pa.types.is_integer(self.keys.types[-1]):
            return {}
        return {name: pd.Timestamp(entry["last"]) for name, entry in self.fitted.items()}

    def with_keys(self, columns: Sequence[str], **types: type) -> Any:
        """The schema of an answer, whose columns are floats unless `types` says otherwise."""
        return self.keys + [(column, types.get(column, float)) for column in columns]

    def value_of(self, partition: str) -> int | str:
        """What the `partition_by` column holds in a partition's rows."""
        return int(partition) if pa.types.is_integer(self.keys.types[0]) else partition


def fitted_state(path: str | os.PathLike[str]) -> ClusterState:
    (state := ClusterState(path)).load()
    if not state.notes:
        raise StateError(f"There is no fitted state in {state.root}: call fit first.")
    return state
