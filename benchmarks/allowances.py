"""What each allowance of the default calibration earns: losses and coverage with it switched off.

    python benchmarks/allowances.py --panels DIR --seeds 5 --jobs 2 [--combine]

Each is measured on the arena's panels as they are, on cuts of them, and on simulations of the cases that the
allowances were made for, for single steps and for the horizon's total. An allowance earns its place if, somewhere,
switching it off adds 0.5% to the loss or half a point to the shortfall from 95% coverage, by over three standard
errors between seeds.
"""

import warnings
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import arena
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from mlforecast import MLForecast
from mlforecast.target_transforms import LocalStandardScaler
from sklearn.linear_model import LinearRegression

from covercast import ConformalForecaster, Forecast, tuning
from covercast.combination.features import Featurizer
from covercast.combination.mixing import Combination
from covercast.core.metrics import covers, pinball
from covercast.learners import Learner, Prediction

OFF = {
    "none": {},
    "symmetry": {"PATHS_FOR_SIGNS": 0},
    "margin": {"HISTORY_MARGIN": 0, "NETWORK_MARGIN": 0},
    "shrinkage": {"SHORTAGE_POWER": 0},
    "hindsight": {"HINDSIGHT_PATHS": 0},
    "youth": {"YOUNG_POWER": 0},
}
QUANTILES = [0.5 + side * level / 200 for level in arena.LEVELS for side in (-1, 1)]
LEAST_LOSS, LEAST_POINTS, ERRORS = 0.5, 0.5, 3


@dataclass
class Trial:
    """One fit. Its scores count for each situation in `focus`, on the series that it names, or on all for None."""

    source: str
    train: pd.DataFrame
    test: pd.DataFrame
    learner: object
    static: list
    focus: dict
    futures: object = None  # For a simulation: (draws, rows) further outcomes of the same forecasts.


class LastValue(Learner):
    needs_training = False
    is_batched = True

    def predict(self, request):
        return Prediction(np.repeat(request.history.targets(1), request.horizon, axis=1))


def real_trials(panel, rng):
    splits = list(panel.splits())
    for train, test in splits:
        recent = train.groupby("unique_id").tail(3 * max(panel.horizon, panel.season)).groupby("unique_id")["y"].max()
        focus = {"panels": None, "dormant items": recent.index[recent == 0]}
        yield Trial(panel.name, train, test, panel.learner(), panel.static, focus)

    def some_split():
        return splits[rng.integers(len(splits))]

    ids = panel.df["unique_id"].unique()
    train, test = some_split()
    new = rng.choice(ids, max(1, len(ids) // 5), replace=False)
    age = train.groupby("unique_id").cumcount(ascending=False)
    kept = ~(age >= train["unique_id"].map(dict(zip(new, rng.integers(2, 22, len(new)), strict=True))).astype(float))
    yield Trial(panel.name, train[kept], test, panel.learner(), panel.static, {"new items": new})
    for name, size, repeats in (("lone series", 1, 6), ("five series", 5, 3)):
        for _ in range(repeats):
            chosen = rng.choice(ids, size, replace=False)
            train, test = (part[part["unique_id"].isin(chosen)] for part in some_split())
            yield Trial(panel.name, train, test, panel.learner(), panel.static, {name: None})


def simulated(name, past, futures, learner, **features):
    """A trial from a (series, periods) history and (draws, series, horizon) futures."""
    values = np.hstack([past, futures[0]])
    n_series, length = values.shape
    days = pd.date_range("2023-01-01", periods=length)
    columns = {key: np.broadcast_to(each, values.shape).ravel() for key, each in {"y": values, **features}.items()}
    df = pd.DataFrame({"unique_id": np.repeat(range(n_series), length), "ds": np.tile(days, n_series), **columns})
    later = df["ds"] >= days[past.shape[1]]
    return Trial(name, df[~later], df[later], learner, [], {name: None}, futures.reshape(len(futures), -1))


def simulated_trials(rng):
    def walks(n_series, length, draws=()):
        return (rng.normal(size=(*draws, 1, length)) + rng.normal(0, 0.3, (*draws, n_series, length))).cumsum(axis=-1)

    for name, n_series, repeats in (("lone walks", 1, 20), ("walks that move together", 20, 10)):
        for _ in range(repeats):
            past = walks(n_series, 150)
            yield simulated(name, past, past[:, -1:] + walks(n_series, 12, (200,)), LastValue())

    def around(name, mean, draw, learner, **features):
        return simulated(name, draw(mean[:, :-7]), draw(np.repeat(mean[None, :, -7:], 50, axis=0)), learner, **features)

    def linear(**options):
        return MLForecast({"m": LinearRegression()}, "D", target_transforms=[LocalStandardScaler()], **options)

    for _ in range(3):
        event, level = np.zeros(300), rng.lognormal(3, 0.5, (80, 1))
        event[10:70:5] = event[-7:] = 1
        lifted = level * (1 + rng.uniform(1, 5) * event)
        yield around(
            "an event that the backtest lacks", lifted, lambda mean: rng.gamma(16, mean / 16), linear(), event=event
        )
        time = np.arange(200.0)
        trend = rng.uniform(10, 50, (40, 1)) + rng.uniform(0.5, 2, (40, 1)) * time
        for noise in (0.001, 0.05):
            for learner, features in ((linear(lags=[1]), {}), (linear(), {"time": time})):
                yield around(
                    "near-exact trends", trend, lambda mean, sd=noise: rng.normal(mean, sd), learner, **features
                )


def remembering(owner, name, key):
    """Most allowances leave this work as it was, so it is done once for each trial."""
    original, found = getattr(owner, name), {}

    def method(*args):
        rng = args[-1] if isinstance(args[-1], np.random.Generator) else None
        if key(*args) not in found:
            found[key(*args)] = original(*args), rng and rng.bit_generator.state
        result, state = found[key(*args)]
        if rng:
            rng.bit_generator.state = state
        return result

    return patch.object(owner, name, method)


def scores(trial, seed, combine):
    """A row for each situation, quantity and allowance switched off."""
    horizon = trial.test["ds"].nunique()
    model = ConformalForecaster(trial.learner, horizon, combine=combine, random_state=seed).fit(
        trial.train, trial.static
    )
    state, rows = model.state_, []
    points = state.points(state.chosen_series(None), horizon, trial.test)
    ids = points.table({})["unique_id"].to_numpy()
    outcomes = trial.test["y"].to_numpy(float)[None] if trial.futures is None else trial.futures
    unit = trial.train.groupby("unique_id")["y"].agg(lambda y: y.diff().abs().mean()).reindex(ids).to_numpy()
    with (
        remembering(Combination, "fit", lambda cases, *rest: (cases.is_total, rest[3], tuning.SHORTAGE_POWER)),
        remembering(
            Featurizer,
            "describe",
            lambda own, cases: (
                own.dormant,
                own.profile.tobytes(),
                cases.is_total,
                cases.origin.tobytes(),
                cases.series.tobytes(),
            ),
        ),
    ):
        for allowance, values in OFF.items():
            with patch.multiple(tuning, **values) if values else nullcontext():
                forecast = Forecast(state.calibrations[0].refitted(), points, state.complete_backtest)
                totals = outcomes.reshape(len(outcomes), -1, horizon).sum(axis=2)
                laws = {
                    "steps": (forecast, outcomes, slice(None)),
                    "totals": (forecast.total(), totals, slice(None, None, horizon)),
                }
            for quantity, (each, y, at) in laws.items():
                law = each.distribution
                loss = np.mean([pinball(y, law.finite_ppf(q), q) for q in QUANTILES], axis=(0, 1))
                covered = covers(y, *law.interval(95)).mean(axis=0)
                for situation, chosen in trial.focus.items():
                    kept = np.full(len(loss), True) if chosen is None else np.isin(ids[at], chosen)
                    # A series that has never moved has no scale, and counts in units.
                    scaled = (loss / np.where(unit[at] > 0, unit[at], 1))[kept]
                    sums = {"loss": scaled.sum(), "covered": covered[kept].sum(), "n": kept.sum()}
                    rows.append({"situation": situation, "quantity": quantity, "off": allowance, **sums})
    return pd.DataFrame(rows).assign(source=trial.source, seed=seed)


def one_seed(folder, only, seed, combine):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(seed)
    real = (trial for panel in arena.load(folder, only) for trial in real_trials(panel, rng))
    return pd.concat([scores(trial, seed, combine) for trials in (simulated_trials(rng), real) for trial in trials])


def effects(rows):
    """What switching each allowance off does in each situation: means over seeds, and their standard errors."""
    sums = (
        rows.groupby(["off", "situation", "quantity", "seed", "source"])[["loss", "covered", "n"]].sum().query("n > 0")
    )
    sources = pd.DataFrame({"loss": 100 * np.log(sums["loss"] + 1e-9), "cover": 100 * sums["covered"] / sums["n"]})
    seeds = sources.groupby(["off", "situation", "quantity", "seed"]).mean()
    seeds["shortfall"] = (95 - sources["cover"]).clip(lower=0).groupby(seeds.index.names).mean()
    changes = (seeds - seeds.loc["none"]).reorder_levels(seeds.index.names).drop("none", level="off")
    by_case = changes.groupby(["off", "situation", "quantity"])
    table = by_case[["loss", "shortfall"]].mean().join(by_case[["loss", "shortfall"]].sem(), rsuffix="_error")
    cover = seeds["cover"].groupby(["off", "situation", "quantity"]).mean()
    table = (
        table.join(cover.loc["none"].rename("cover_on"))
        .reorder_levels(cover.index.names)
        .join(cover.rename("cover_off"))
    )
    gains = [
        table[name] > np.maximum(least, ERRORS * table[f"{name}_error"])
        for name, least in (("loss", LEAST_LOSS), ("shortfall", LEAST_POINTS))
    ]
    return table.assign(earns=gains[0] | gains[1]).sort_index()


def main():
    parser = arena.panel_options(__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--combine", action="store_true")
    parser.add_argument("--out", type=Path, help="write every trial's sums to this CSV file")
    args = parser.parse_args()
    rows = pd.concat(
        Parallel(args.jobs)(delayed(one_seed)(args.panels, args.only, seed, args.combine) for seed in range(args.seeds))
    )
    if args.out:
        rows.to_csv(args.out, index=False)
    table = effects(rows)
    print("Switched off: the change in loss, in percent, and in the shortfall from 95%, in points.")
    print(table.round(2).to_string())
    earns = table["earns"].groupby("off").any()
    print("Earns nothing:", ", ".join(earns.index[~earns]) or "none")


if __name__ == "__main__":
    main()
