"""Copies of M5 through `covercast.distributed`, on a Dask cluster of this machine."""

import os
import sys
import tempfile
import time
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from dask.distributed import Client, LocalCluster

from covercast import ConformalForecaster
from covercast.distributed import DistributedForecaster
from timing.clocks import CORES, forget_peak, in_fresh_process, peak_gib
from timing.inputs import HORIZON, REPEAT_ORDER, m5, stock_for

COPIES = (1, 10)
FILES_A_COPY, PARTITIONS_A_COPY = 10, 2
N_WORKERS, WORKER_MEMORY = 2, "4GiB"


def ten_times_m5(options):
    sizes, rows = [], []
    for n_copies in COPIES:
        with tempfile.TemporaryDirectory() as folder:
            n_series, n_rows = in_fresh_process(_write_copies, Path(folder), n_copies, options)
            sizes.append(f"{n_series:,} series and {n_rows:,} rows in {PARTITIONS_A_COPY * n_copies} partitions")
            rows += in_fresh_process(_run, Path(folder), n_copies, n_series, CORES)
    yield f"""
[`DistributedForecaster`](clusters.md) around `"auto"`, {HORIZON} steps ahead, on {N_WORKERS} Dask workers of one thread
and {WORKER_MEMORY} each. The sales are copies of M5 with new ids, and each series is scaled by a random factor:
{", then ".join(sizes)}. The workers read them from Parquet files, {FILES_A_COPY} to a copy, and write the orders to
Parquet. The driver's process holds Dask's scheduler too. Seconds are CPU seconds, and GiB is each process's peak during
the call.
"""
    yield rows


def _write_copies(folder, n_copies, options):
    sales, random = m5(options), np.random.default_rng(0)
    for name in ("history", "night", "stock"):
        (folder / name).mkdir()
    for number, part in sales.groupby(sales["unique_id"].cat.codes % FILES_A_COPY):
        ids = part["unique_id"].cat.remove_unused_categories()
        for copy in range(n_copies):
            factor = random.lognormal(0, 0.2, len(ids.cat.categories))[ids.cat.codes]
            rows = part.assign(
                unique_id=ids.cat.rename_categories(f"{{}}_{copy}".format),
                y=(part["y"] * factor + random.random(len(part))).astype("int16"),
            )
            tonight = rows["ds"] == sales["ds"].max()
            for name, table in {"history": rows[~tonight], "night": rows[tonight], "stock": stock_for(rows)}.items():
                _write_with_text_ids(table, folder / name / f"{copy}-{number}.parquet")
    return n_copies * sales["unique_id"].nunique(), n_copies * len(sales)


def _write_with_text_ids(df, path):
    table = pa.Table.from_pandas(df, preserve_index=False).replace_schema_metadata()
    pq.write_table(table.set_column(0, "unique_id", table["unique_id"].cast(pa.string())), path)


def _run(folder, n_copies, n_series, cores):
    os.sched_setaffinity(0, cores)
    # Dask's own profiler would take a share of each worker's time. A worker short of memory should fail, not wait.
    dask.config.set({"distributed.worker.profile.enabled": False, "distributed.worker.memory.pause": False})
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    sizes = {"n_workers": N_WORKERS, "threads_per_worker": 1, "memory_limit": WORKER_MEMORY}
    with LocalCluster(local_directory=str(folder / "dask"), **local, **sizes) as workers, Client(workers) as client:
        model = ConformalForecaster("auto", HORIZON, n_jobs=1)
        cluster = DistributedForecaster(
            model, folder / "state", n_partitions=PARTITIONS_A_COPY * n_copies, engine=client
        )

        def read(name):
            return dd.read_parquet(folder / name)

        calls = {
            "`fit`": lambda: cluster.fit(read("history")),
            "`update`": lambda: cluster.update(read("night")),
            "`replenish`": lambda: cluster.replenish(on_hand=read("stock"), **REPEAT_ORDER).to_parquet(
                folder / "orders"
            ),
        }
        rows = [{"Series": n_series, "Call": name, **_usage(client, call)} for name, call in calls.items()]
        if len(read("orders")) != n_series:
            raise RuntimeError("Some series have no order.")
    return rows


def _start():
    forget_peak()
    return time.process_time()


def _read():
    return time.process_time(), peak_gib()


def _usage(client, call):
    before = {"driver": _start(), **client.run(_start)}
    call()
    after = {"driver": _read(), **client.run(_read)}
    if set(after) != set(before):
        raise RuntimeError("A worker was restarted, so its figures are lost.")
    names = {address: f"Worker {number}" for number, address in enumerate(sorted(set(after) - {"driver"}), 1)}
    row = {}
    for address, name in (names | {"driver": "Driver"}).items():
        cpu, gib = after[address]
        row |= {f"{name}: seconds": cpu - before[address], f"{name}: GiB": gib}
    print(row, file=sys.stderr, flush=True)
    return row
