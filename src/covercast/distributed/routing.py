"""Bring each partition's rows of several frames together in one task.

A worker cuts its share of a frame into one Arrow parcel for each partition. Parcels have the same three columns
whatever they hold, so one shuffle joins any number of frames, and reaches partitions that have no rows at all.
"""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import fugue
import pandas as pd
import pyarrow as pa
from fugue.execution.factory import infer_execution_engine

from covercast.errors import InputError
from covercast.panel.frames import is_frame, to_pandas

Tables = dict[str, pd.DataFrame]
Task = Callable[[str, Tables], pd.DataFrame]

_PARCELS = "partition:str,frame:str,rows:bytes"
# Spark cannot hold a value of over 2 GB.
_ROWS_A_PARCEL = 500_000
# Partitions fall into tasks by hash, so spare tasks keep two from queueing in one.
_TASKS_A_CORE = 4
# Fugue has no type for durations, so they travel as seconds, in a column whose name ends in this.
_IN_SECONDS = "__covercast_seconds"


@dataclass(frozen=True)
class Partitioning:
    """Which partition a row belongs to: the value of `column`, or one of `count` by a hash of the id's text."""

    column: str
    count: int | None

    def of(self, table: pd.DataFrame, name: str) -> pd.Series:
        codes, values = pd.factorize(table[self.column])
        if (codes < 0).any():
            raise InputError(f"Column '{self.column}' of {name} has nulls. Drop or name those rows.")
        text = values.astype(str).to_numpy(object)
        names = text if self.count is None else (pd.util.hash_array(text) % self.count).astype(str)
        return pd.Series(pd.Categorical(names).take(codes), table.index)


def is_cluster_frame(value: object) -> bool:
    return not is_frame(value) and infer_execution_engine([value]) is not None


def is_table(value: object) -> bool:
    return is_frame(value) or is_cluster_frame(value)


def engine_for(engine: Any, frames: Sequence[Any]) -> Any:
    """The engine named, or else that of the first Spark or Dask frame, or else this process."""
    return fugue.make_execution_engine(engine, infer_by=list(filter(is_cluster_frame, frames))[:1])


def on_engine(engine: Any, frame: Any, name: str, required: Sequence[str], durations: bool = False) -> Any:
    """A user's frame as Fugue's, without running anything. With `durations`, tasks get such columns intact."""
    if is_frame(frame):
        frame = to_pandas(frame, name)
    elif not is_cluster_frame(frame):
        raise InputError(f"{name} must be a Spark, Dask, pandas or Polars DataFrame, not {type(frame).__name__}.")
    missing = [column for column in dict.fromkeys(required) if column not in frame.columns]
    if missing:
        raise InputError(f"{name} lacks the columns {missing}; it has {list(frame.columns)}.")
    if hasattr(frame, "reset_index"):
        # Fugue takes neither the categories nor the index of a pandas or Dask frame.
        categories = frame.select_dtypes("category").dtypes.items()
        frame = frame.astype({column: dtype.categories.dtype for column, dtype in categories}).reset_index(drop=True)
    return engine.to_df(_in_seconds(frame) if durations else frame)


def collect(engine: Any, frame: Any, name: str) -> pd.DataFrame:
    """A small frame of the engine, on the driver."""
    return _to_pandas(on_engine(engine, frame, name, [], durations=True).as_arrow())


def check_key_types(schema: Any, keys: Sequence[str]) -> None:
    """Names must have one spelling as text, and times must compare. The time column is the last of `keys`."""
    for column in keys:
        kind, is_time = schema[column].type, column == keys[-1]
        if not (pa.types.is_integer(kind) or (pa.types.is_temporal if is_time else pa.types.is_string)(kind)):
            wanted = "dates, time stamps" if is_time else "text"
            raise InputError(f"Column '{column}' must hold {wanted} or integers, not {kind}. Cast it first.")


def distinct(engine: Any, frame: Any, column: str) -> pd.Series:
    """The values of a column that has few, in order."""
    values = frame[[column]]
    found = _map(engine, values, lambda table: table.dropna().drop_duplicates(), values.schema).as_arrow()
    return _to_pandas(found)[column].drop_duplicates().sort_values()


def run(
    engine: Any, partitioning: Partitioning, frames: Mapping[str, Any], always: Sequence[str], task: Task, schema: Any
) -> Any:
    """The lazy frame of what `task` returns for each partition that has rows, or is named in `always`."""
    parcels = [_parcels(engine, partitioning, frame, name) for name, frame in frames.items()]
    if always:
        calls = engine.to_df(pd.DataFrame({"partition": list(always)}))
        parcels.append(_map(engine, calls, lambda table: table.assign(frame="", rows=b""), _PARCELS))
    together = parcels[0]
    for more in parcels[1:]:
        together = engine.union(together, more, distinct=False)
    empty = {name: frame.schema.create_empty_arrow_table() for name, frame in frames.items()}

    def unpack(table: pd.DataFrame) -> pd.DataFrame:
        tables = {}
        for name, blank in empty.items():
            parts = [pa.ipc.open_stream(data).read_all() for data in table["rows"][table["frame"] == name]]
            tables[name] = _to_pandas(pa.concat_tables([blank, *parts]))
        return task(table["partition"].iloc[0], tables)

    # Naming the number of tasks stops Spark from merging a small shuffle into one. A task holds the parcels of all its
    # partitions, so there are as many tasks as partitions, where those can be counted without a pass over the rows.
    n_tasks = max(len(always), partitioning.count or 0, _TASKS_A_CORE * engine.get_current_parallelism())
    return _map(engine, together, unpack, schema, fugue.PartitionSpec(by=["partition"], algo="hash", num=n_tasks))


def _parcels(engine: Any, partitioning: Partitioning, frame: Any, name: str) -> Any:
    schema = frame.schema.pa_schema

    def pack(table: pd.DataFrame) -> pd.DataFrame:
        whole = pa.Table.from_pandas(table, schema, preserve_index=False).replace_schema_metadata()
        # A shuffle may hold every parcel at once. Ids and dates repeat, so they shrink to a small part of their size.
        packing = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        parcels = []
        for partition, rows in table.groupby(partitioning.of(table, name), observed=True).indices.items():
            for start in range(0, len(rows), _ROWS_A_PARCEL):
                file = io.BytesIO()
                with pa.ipc.new_stream(file, whole.schema, options=packing) as writer:
                    writer.write_table(whole.take(rows[start : start + _ROWS_A_PARCEL]))
                parcels.append((partition, name, file.getvalue()))
        return pd.DataFrame(parcels, columns=["partition", "frame", "rows"])

    return _map(engine, frame, pack, _PARCELS)


def _map(engine: Any, frame: Any, function: Callable[[pd.DataFrame], pd.DataFrame], schema: Any, by: Any = None) -> Any:
    schema = fugue.Schema(schema)

    def apply(cursor: Any, part: Any) -> Any:
        # Fugue's cursor refers to the rows and outlives the task, so a Dask worker would keep every row it has read.
        cursor.set([], cursor.partition_no, cursor.slice_no)
        table = None if part.empty else function(part.as_pandas())
        if table is None or table.empty:
            return fugue.ArrowDataFrame(schema.create_empty_arrow_table())
        answer = pa.Table.from_pandas(table[schema.names], preserve_index=False).replace_schema_metadata()
        return fugue.ArrowDataFrame(answer.cast(schema.pa_schema))

    return engine.map_engine.map_dataframe(frame, apply, schema, by or fugue.PartitionSpec())


def _in_seconds(frame: Any) -> Any:
    if hasattr(frame, "reset_index"):
        names = [name for name, dtype in frame.dtypes.items() if dtype.kind == "m"]
        seconds = {name + _IN_SECONDS: frame[name].dt.total_seconds().astype(float) for name in names}
        return frame.assign(**seconds).drop(columns=names) if names else frame
    for name, kind in frame.dtypes:
        if kind.startswith("interval") and "year" not in kind and "month" not in kind:
            # Spark casts an interval to a number of its last unit.
            seconds = frame[name].cast("interval day to second").cast("decimal(24,6)").cast("double")
            frame = frame.withColumn(name + _IN_SECONDS, seconds).drop(name)
    return frame


def _to_pandas(table: pa.Table) -> pd.DataFrame:
    """Plain NumPy columns on every engine. Decimals would come as objects, and be taken for text."""
    fields = [field.with_type(pa.float64()) if pa.types.is_decimal(field.type) else field for field in table.schema]
    frame = table.cast(pa.schema(fields)).to_pandas(coerce_temporal_nanoseconds=True, date_as_object=False)
    for name in [name for name in frame if name.endswith(_IN_SECONDS)]:
        frame[name.removesuffix(_IN_SECONDS)] = pd.to_timedelta(frame.pop(name), unit="s")
    return frame
