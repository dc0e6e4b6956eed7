#!/usr/bin/env python3
"""Orders from dirty sales, against those from the same sales when clean.

    dirty.py spoil --data DIR    # a tenth of the items are spoiled in each way; 95% orders for a week
    dirty.py shelf --data DIR    # sales are cut off by a shelf; quantiles against the true demand

DIR holds the arena's panels in `arena/panels`, and `grocery.parquet` and `vn2.parquet` in `data`.

`spoil` gives the sum of the spoiled items' orders over their clean sum, the same for the other items, and
the share of spoiled items for which the order was enough. `shelf` gives the share of true demand at or under each
quantile, with ties split at random, beside that of a model that saw demand. `--set BLIND_POWER=0` changes a constant.
"""

import argparse
import ast
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from arena import Panel, load

from covercast import ConformalForecaster, newsvendor, tuning

QUANTILES = [0.5, 0.8, 0.95]
MOST_SERIES = 400


def panels(folder, only, rng):
    """Real daily and weekly panels and two simulated ones, each with a horizon of a week or of two."""
    found = list(load(folder / "arena/panels", ["m5_items", "m5_store_dept", "pasta", "walmart_weekly"]))
    grocery, vn2 = (pd.read_parquet(folder / f"data/{name}.parquet") for name in ("grocery", "vn2"))
    found.append(Panel("grocery", grocery[grocery["ds"] < "2017-11-15"], "D", 7, 7, 1, "none", ["department"], []))
    vn2 = vn2[~vn2.groupby("unique_id", observed=True)["stockout"].transform("mean").gt(0.1)]
    found.append(
        Panel("vn2", vn2[["unique_id", "ds", "y", "department"]], "W-MON", 4, 2, 1, "none", ["department"], [])
    )
    for panel in [*found, *simulated(np.random.default_rng(0))]:
        if not only or panel.name in only:
            df = panel.df.astype({"unique_id": str, "y": float}).sort_values(["unique_id", "ds"])
            df = df[df["unique_id"].isin(rng.permutation(df["unique_id"].unique())[:MOST_SERIES])]
            yield replace(panel, df=df.reset_index(drop=True), horizon=7 if panel.freq == "D" else 2)


def simulated(rng):
    """Steady demand with a light tail, where a model of the tail has most room to overshoot."""
    mean, days = rng.lognormal(2.5, 0.8, (200, 1)).repeat(250, axis=1), pd.date_range("2023-01-01", periods=250)
    keys = pd.MultiIndex.from_product([range(200), days], names=["unique_id", "ds"]).to_frame(index=False)
    for name, y in {"poisson": rng.poisson(mean), "normal": rng.normal(10 * mean, 2 * mean)}.items():
        yield Panel(name, keys.assign(y=y.ravel() * 1.0), "D", 7, 7, 1, "none", [], [])


def as_grid(panel):
    return panel.df["y"].to_numpy().reshape(panel.df["unique_id"].nunique(), -1)


def forecast(panel, learner, y, columns, **options):
    """From the first dates of the panel, as many as `y` has, with these further (series, dates) columns."""
    step = panel.df.groupby("unique_id").cumcount()
    train = panel.df[step < y.shape[1]].assign(y=y.ravel(), **{name: each.ravel() for name, each in columns.items()})
    plan = panel.df[step.between(y.shape[1], y.shape[1] + panel.horizon - 1)][["unique_id", "ds", *panel.dynamic]]
    if "shut" in columns:
        plan = plan.assign(shut=False)
    model = ConformalForecaster("auto" if learner == "auto" else panel.learner(), panel.horizon, **options)
    roles = {"stockout_col": "stockout", "closed_col": "shut"}
    model.fit(train, static_features=panel.static, **{role: name for role, name in roles.items() if name in columns})
    return model.predict_distribution(X_df=plan)


def one_value(y, items, week, rng, back, change):
    """Change one value of each item, some weeks before the end."""
    at = y.shape[1] - 1 - back * week - (rng.integers(week, size=len(items)) if back else 0)
    y[items, at] = change(y[items, at], y[items].mean(axis=1))
    return {}


def bulk(y, items, week, rng, cancelled):
    size = np.maximum(500, 30 * y[items].mean(axis=1)).round()
    at = y.shape[1] - 2 - rng.integers(4 * week, size=len(items))
    y[items, at] += size
    y[items, at + 1] -= size * cancelled
    return {}


def span(y, items, week, rng, weeks, value, flag=None):
    """Set the periods between so many weeks before the end, and perhaps flag them."""
    cells = np.zeros(y.shape, bool)
    cells[items, max(y.shape[1] - weeks[0] * week, 0) : y.shape[1] - weeks[1] * week] = True
    y[cells] = value
    return {flag: cells} if flag else {}


def scattered(y, items, week, rng, share, change):
    cells = np.zeros(y.shape, bool)
    cells[items] = rng.random((len(items), y.shape[1])) < share
    y[cells] = change(y[cells])
    return {}


WAYS = {
    "typo, last period": partial(one_value, back=0, change=lambda y, mean: 1e5 * np.maximum(y, 1)),
    "typo, 4 months ago": partial(one_value, back=17, change=lambda y, mean: 1e5 * np.maximum(y, 1)),
    "two extra digits": partial(one_value, back=1, change=lambda y, mean: 100 * np.maximum(y, 1)),
    "one extra digit": partial(one_value, back=1, change=lambda y, mean: 10 * y),
    "bulk order": partial(bulk, cancelled=False),
    "bulk order, cancelled": partial(bulk, cancelled=True),
    "out of stock 4 weeks": partial(span, weeks=(4, 0), value=0, flag="stockout"),
    "the same, unflagged, over": partial(span, weeks=(6, 2), value=0),
    "not yet on sale": partial(span, weeks=(999, 16), value=0, flag="stockout"),
    "blank 2 weeks": partial(span, weeks=(2, 0), value=np.nan),
    "blank here and there": partial(scattered, share=0.1, change=lambda y: np.nan),
    "closed 2 weeks": partial(span, weeks=(2, 0), value=0, flag="shut"),
    "returns": partial(scattered, share=0.03, change=lambda y: -1 - y // 4),
    "a fraction": partial(one_value, back=1, change=lambda y, mean: y + 0.5),
}


def weekly_orders(panel, learner, y, columns):
    week = 7 if panel.freq == "D" else 1
    total = forecast(panel, learner, y, columns, gaps="unknown").total(steps=week)
    return newsvendor(total, service_level=95)["order"].to_numpy()


def spoil(panel, learner, rng, ways):
    y, week = as_grid(panel)[:, : -panel.horizon], 7 if panel.freq == "D" else 1
    spoiled = rng.permutation(len(y)) < len(y) / 10
    demand = as_grid(panel)[:, y.shape[1] :][:, :week].sum(axis=1)
    clean = weekly_orders(panel, learner, y, {})
    for way in ways or WAYS:
        dirty = y.copy()
        orders = weekly_orders(panel, learner, dirty, WAYS[way](dirty, np.flatnonzero(spoiled), week, rng))
        ratios = [orders[items].sum() / clean[items].sum() for items in (spoiled, ~spoiled)]
        yield {"way": way, "spoiled": ratios[0], "others": ratios[1], "enough": (demand <= orders)[spoiled].mean()}


def shelves(y, share, rng):
    """Shelves that run empty in about this share of periods: one that follows past demand, and one that is erratic."""
    past = pd.DataFrame(y.T).rolling(56, min_periods=1).mean().shift().bfill().to_numpy().T
    for name, shape in {"steady": past + np.sqrt(past), "random": past * rng.lognormal(0, 0.7, y.shape)}.items():
        candidates = [np.ceil(factor * shape + 1e-9) for factor in np.geomspace(0.1, 20, 200)]
        yield name, min(candidates, key=lambda shelf: abs((y >= shelf).mean() - share))


def shelf(panel, learner, rng, ways, n_origins=5):
    y = as_grid(panel)
    ends = y.shape[1] - panel.horizon * np.arange(1, 2 * n_origins, 2)

    def held(stock):
        ranks = []
        for end in ends:
            columns = {"stockout": (y >= stock)[:, :end]}
            rows = forecast(panel, learner, np.minimum(y, stock)[:, :end], columns).distribution
            demand = y[:, end : end + panel.horizon].ravel()
            ranks.append(rng.uniform(np.minimum(rows.below(demand), rows.cdf(demand)), rows.cdf(demand)))
        return {f"q{q:.0%}": 100 * (np.concatenate(ranks) <= q).mean() for q in QUANTILES}

    yield {"way": "no shelf", "short": 0.0, **held(np.inf)}
    for share in (0.1, 0.3):
        for name, stock in shelves(y, share, rng):
            yield {"way": f"{name} {share:.0%}", "short": 100 * (y >= stock).mean(), **held(stock)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("test", choices=["spoil", "shelf"])
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds arena/ and data/")
    parser.add_argument("--learner", choices=["auto", "wrapped"], default="auto")
    parser.add_argument("--only", nargs="+", metavar="PANEL")
    parser.add_argument("--ways", nargs="+", choices=WAYS, metavar="WAY")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE")
    args = parser.parse_args()
    for name, value in (each.split("=") for each in args.set):
        setattr(tuning, name, type(getattr(tuning, name))(ast.literal_eval(value)))
    warnings.simplefilter("ignore")

    rng, test = np.random.default_rng(args.seed), {"spoil": spoil, "shelf": shelf}[args.test]
    rows = [
        {"panel": panel.name, **row}
        for panel in panels(args.data, args.only, rng)
        for row in test(panel, args.learner, rng, args.ways)
    ]
    table = pd.DataFrame(rows)
    for column in table.columns[2:]:
        shown = table.pivot(index="way", columns="panel", values=column).loc[table["way"].unique()]
        print(shown.rename_axis(columns=column).round(2 if args.test == "spoil" else 1).to_string(), "\n")


if __name__ == "__main__":
    main()
