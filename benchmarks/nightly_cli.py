"""Run sixty nights of the grocery data through the command line, and check that kills and repeats change nothing."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from covercast.cli.exits import Exit
from covercast.datasets import load_grocery

COMMAND = [sys.executable, "-m", "covercast"]
ORDERS = ["--underage-cost", "4", "--overage-cost", "1", "--lead-time", "7"]
RESULTS = ["--state", "state", "--out", "forecast.parquet", "--json", "--quiet"]


def start(folder, *arguments):
    folder.mkdir(exist_ok=True)
    command = [*COMMAND, *map(str, arguments), *RESULTS]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, env=os.environ | {"OMP_NUM_THREADS": "1"})


def finish(process):
    summary = json.loads(process.communicate()[0])
    if summary["exit_code"] not in (Exit.OK, Exit.DRIFT) and "guards" not in summary:
        raise SystemExit(summary)
    return summary


def kill(process, folder, rng, usual_seconds):
    """Kill a run at any moment, or just after it starts to write, where a kill could do harm."""
    if rng.random() < 0.3:
        time.sleep(rng.uniform(0, usual_seconds))
    else:
        drafts = set(folder.glob(".*.draft.*"))
        while process.poll() is None and not set(folder.glob(".*.draft.*")) - drafts:
            time.sleep(0.002)
        time.sleep(rng.uniform(0, 0.15))
    process.kill()
    return process.wait() < 0


def nights(count, folder):
    sales = load_grocery()
    days = sales["ds"].unique()[-count:]
    sales[sales["ds"] < days[0]].to_csv(folder / "history.csv", index=False)
    clean, rough = folder / "clean", folder / "rough"
    for place in (clean, rough):
        finish(start(place, "forecast", "../history.csv", "--horizon", 14, *ORDERS))
    rng = random.Random(0)
    kills = repeats = 0
    alarms, stops = [], []
    for day in days:
        nightly = ["update", "../night.csv", "--scores", "scores.parquet"]
        sales[sales["ds"] == day].to_csv(folder / "night.csv", index=False)
        run = finish(start(clean, *nightly))
        if "guards" in run:
            stops.append(f"{day:%d %b}")
            nightly += ["--accept", ",".join(run["guards"])]
            run = finish(start(clean, *nightly))
        alarms += [f"{day:%d %b}"] * bool(run["drift"])
        if rng.random() < 0.6:
            before = (rough / "forecast.parquet").read_bytes()
            kills += kill(start(rough, *nightly), rough, rng, run["seconds"])
            if (rough / "forecast.parquet").read_bytes() not in (
                before,
                (clean / "forecast.parquet").read_bytes(),
            ):
                raise SystemExit(f"A kill on {day:%d %b} left a forecast that is neither the old nor the new.")
        together = [start(rough, *nightly) for _ in range(1 + (rng.random() < 0.25))]
        repeats += len([finish(process) for process in together]) - 1
    for name in ("forecast.parquet", "orders.parquet", "scores.parquet"):
        pd.testing.assert_frame_equal(pd.read_parquet(rough / name), pd.read_parquet(clean / name), check_exact=True)
    print(f"{count} nights with {kills} kills and {repeats} simultaneous repeats equal {count} clean ones.")
    print("Coverage of what was issued:", {row["level"]: round(row["coverage"], 3) for row in run["coverage"]})
    print("Stopped by a guard, and accepted:", ", ".join(stops) or "none")
    print("Drift alarms:", ", ".join(alarms) or "none")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=60)
    with tempfile.TemporaryDirectory() as folder:
        nights(parser.parse_args().count, Path(folder))


if __name__ == "__main__":
    main()
