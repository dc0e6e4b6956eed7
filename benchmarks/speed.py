"""Time covercast on one core, beside its peers. Prints Markdown tables.

    python benchmarks/speed.py --panels DIR --data DIR              # everything
    python benchmarks/speed.py --panels DIR --data DIR backtest m5  # some of it

Times are CPU seconds. The peers are the `bench` extra.
"""

import argparse
import os
import warnings
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", POLARS_MAX_THREADS="1")

from timing import features, large, peers

SECTIONS = {
    "backtest": peers.backtest_against_cross_validation,
    "arena": peers.arena_against_tinyconformal,
    "night": peers.night_against_refit,
    "stream": peers.stream_against_mapie,
    "m5": large.all_of_m5,
    "orders": large.repeat_orders,
    "scaling": large.scaling,
    "features": features.library,
    "commands": features.commands,
    "tabular": features.tabular,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=" ".join(SECTIONS))
    parser.add_argument("--panels", type=Path, required=True, metavar="DIR", help="the arena's panels")
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="folder of m5_all.parquet")
    parser.add_argument("--series", type=int, nargs="+", default=[1, 300, 30_000], help="sizes of simulated panels")
    options = parser.parse_args()
    if not set(options.sections) <= set(SECTIONS):
        parser.error(f"the sections are {', '.join(SECTIONS)}")
    warnings.simplefilter("ignore")
    for name in options.sections or SECTIONS:
        print(f"\n## {name}\n", flush=True)
        SECTIONS[name](options)


if __name__ == "__main__":
    main()
