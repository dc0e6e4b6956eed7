"""Replay real nights past the nightly job's guards, as they were and with slips made in them.

python benchmarks/guards.py --panels DIR
"""

import arena
import numpy as np
import pandas as pd

from covercast.cli.night_guards import NightCheck, Stored
from covercast.datasets import load_grocery
from covercast.reading.layout import Layout

NIGHTS, SLIP_EVERY = 200, 10
LAYOUT = Layout(["unique_id"], "ds", "y")
SLIPS = {
    "a tenth of the rows": lambda night: night.sample(frac=0.1, random_state=0),
    "the first half": lambda night: night.head(len(night) // 2),
    "other ids": lambda night: night.assign(unique_id="new " + night["unique_id"]),
    "one row nine days ahead": lambda night: night.assign(
        ds=night["ds"] + pd.to_timedelta(9 * (np.arange(len(night)) == 0), "D")
    ),
    "in dozens": lambda night: night.assign(y=12 * night["y"]),
    "ten weeks early": lambda night: night.assign(ds=night["ds"] - pd.Timedelta(70, "D")),
}


def guards(stored, night):
    return [doubt.guard.value for doubt in NightCheck(Stored.of(stored, LAYOUT), night, LAYOUT, True, None).doubts()]


def replay(name, sales):
    """The night's file lists only what sold, as with --gaps zero, unless the shop was closed."""
    sales = sales.astype({"unique_id": str, "y": float}).filter(["unique_id", "ds", "y", "closed"])
    raised, caught = [], []
    for count, day in enumerate(np.sort(sales["ds"].unique())[-NIGHTS:]):
        stored, night = sales[sales["ds"] < day], sales[sales["ds"] == day]
        night = night[night["y"] != 0] if night["y"].any() else night
        raised += [f"{pd.Timestamp(day):%d %b %Y} ({', '.join(found)})" for found in [guards(stored, night)] if found]
        if count % SLIP_EVERY == 0 and night["y"].any():
            caught.append({slip: bool(guards(stored, make(night))) for slip, make in SLIPS.items()})
    print(f"{name}: {len(raised)} of {NIGHTS} nights stop. {'; '.join(raised)}")
    return pd.DataFrame(caught).sum().astype(str) + f" of {len(caught)}"


def main():
    args = arena.panel_options(__doc__).parse_args()
    panels = {name: pd.read_parquet(args.panels / f"{name}.parquet") for name in args.only or ["pasta", "m5_items"]}
    print(pd.DataFrame({name: replay(name, df) for name, df in {"grocery": load_grocery(), **panels}.items()}))


if __name__ == "__main__":
    main()
