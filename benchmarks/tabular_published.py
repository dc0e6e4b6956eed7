"""Reproduce the full conformal rows of Barber, Candès, Ramdas and Tibshirani (2023), Tables 1 and 2.

    OMP_NUM_THREADS=1 python benchmarks/tabular_published.py --data FOLDER

FOLDER holds `elec2.parquet`: ELEC2 (Harries, 1999) cut to the paper's 3,444 rows, which are those from 9:00
to 12:00 after the first 17,760. Without it, only the simulation runs. Each point from the 101st on is
predicted at 90% from all earlier ones. The published figures are second-hand, not read from the paper.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

from covercast.tabular import ConformalRegressor

DECAY = 0.99
# Whether scores decay, and whether the fit does too.
METHODS = {"CP+LS": (False, False), "NexCP+LS": (True, False), "NexCP+WLS": (True, True)}
PUBLISHED = {
    "ELEC2": ["0.852 / 0.565", "0.890 / 0.606", "0.893 / 0.527"],
    "i.i.d.": ["0.900 / 3.31", "0.907 / 3.39", "0.907 / 3.42"],
    "change points": ["0.835 / 5.99", "0.884 / 6.83", "0.906 / 4.13"],
    "drift": ["0.838 / 3.73", "0.888 / 4.29", "0.907 / 3.45"],
}


def online(X: Any, y: Any, decay_scores: bool, decay_fit: bool, seed: int) -> tuple[float, float]:
    """Coverage and mean width, refitting before each point."""
    model = ConformalRegressor(
        LinearRegression(fit_intercept=False),
        cv="full",
        decay=DECAY if decay_scores else None,
        random_state=seed,
    )
    bounds = np.empty((len(y) - 100, 2))
    for t in range(100, len(y)):
        options = {"sample_weight": DECAY ** np.arange(t, 0, -1)} if decay_fit else {}
        bounds[t - 100] = model.fit(X[:t], y[:t], **options).predict_interval(X[t : t + 1], 90)
    return ((bounds[:, 0] <= y[100:]) & (y[100:] <= bounds[:, 1])).mean(), np.diff(bounds).mean()


def simulate(setting: str, seed: int) -> tuple[Any, Any]:
    first, middle, last = [2, 1, 0, 0], [0, -2, -1, 0], [0, 0, 2, 1]
    coefficients = {
        "i.i.d.": np.array(first),
        "change points": np.repeat([first, middle, last], [500, 1000, 500], axis=0),
        "drift": np.linspace(first, last, 2000),
    }[setting]
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2000, 4))
    return X, (X * coefficients).sum(axis=1) + rng.normal(size=2000)


def report(name: str, repeats: list[tuple[Any, Any]]) -> None:
    cells = []
    for options, published in zip(METHODS.values(), PUBLISHED[name], strict=True):
        coverage, width = np.mean([online(X, y, *options, seed) for seed, (X, y) in enumerate(repeats)], axis=0)
        cells.append(f"{coverage:.3f} / {width:#.3g} ({published})")
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="the folder with elec2.parquet")
    parser.add_argument("--repeats", type=int, default=4, help="seeds for each row; the paper simulates 200")
    arguments = parser.parse_args()
    print(f"| Coverage / width (published) | {' | '.join(METHODS)} |\n|---|---|---|---|")
    if arguments.data:
        table = pd.read_parquet(arguments.data / "elec2.parquet")
        features = table[["nswprice", "nswdemand", "vicprice", "vicdemand"]]
        # The weighted fit makes a random swap, so real data gains from repeats too.
        report("ELEC2", [(features.to_numpy(), table["transfer"].to_numpy())] * arguments.repeats)
    for setting in ("i.i.d.", "change points", "drift"):
        report(setting, [simulate(setting, seed) for seed in range(arguments.repeats)])


if __name__ == "__main__":
    main()
