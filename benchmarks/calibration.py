"""Check the default's calibration where planners look: by step, volume, promotion, sparsity and age.

    python benchmarks/calibration.py --panels DIR

A closed interval of counts over-covers by construction, so the `pit` columns give the share of randomised PIT
values under each probability, which should be that probability. The `q` columns give the shares of outcomes under
and at-or-under a quantile, which should lie on either side of it.
"""

import warnings

import arena
import numpy as np
import pandas as pd

PROBABILITIES = [0.025, 0.1, 0.5, 0.9, 0.975]
QUANTILES = [0.1, 0.9, 0.975]
PROMOTIONS = ["promotion", "promo"]
NEW_SHARE, NEW_DAYS = 0.1, 21


def with_new_items(panel, train, rng):
    """A daily panel's history with a tenth of its series cut to their last three weeks, and those series."""
    ids = train["unique_id"].unique()
    new = rng.choice(ids, int(NEW_SHARE * len(ids)) * (panel.freq == "D"), replace=False)
    old = train["ds"] <= train["ds"].max() - pd.Timedelta(NEW_DAYS, "D")
    return train[~(old & train["unique_id"].isin(new))], new


def sliced_rows(panel, train, test, rng):
    """Each test row's hits, once for every slice that it belongs to."""
    train, new = with_new_items(panel, train, rng)
    forecast = arena.fit(panel, train).predict_distribution(X_df=panel.future(test))
    rows = forecast.mean()[arena.KEYS].merge(test, on=arena.KEYS, how="left")
    y, law = rows["y"].to_numpy(float), forecast.distribution
    pit = law.below(y) + rng.random(len(y)) * law.pmf(y)
    low, high = law.interval(95)
    hits = pd.DataFrame({"cover95": (low <= y) & (y <= high), **{f"pit<{p:g}": pit < p for p in PROBABILITIES}})
    for q in QUANTILES:
        hits[f"y<q{q:g}"], hits[f"y<=q{q:g}"] = y < law.ppf(q), y <= law.ppf(q)

    ids = rows["unique_id"]
    by_id = train.assign(idle=train["y"] == 0).groupby("unique_id", observed=True)[["y", "idle"]].mean()
    quartile = np.ceil(by_id["y"].rank(method="first", pct=True) * 4).reindex(ids).to_numpy()
    step = rows.groupby("unique_id", observed=True).cumcount()
    slices = {
        "all": step >= 0,
        "first step": step == 0,
        "middle step": step == panel.horizon // 2,
        "last step": step == panel.horizon - 1,
        **{f"volume quartile {k}": quartile == k for k in range(1, 5)},
        "promotion days": rows.filter(PROMOTIONS).any(axis=1),
        "intermittent": by_id["idle"].reindex(ids).to_numpy() > 0.5,
        "three weeks old": ids.isin(new),
    }
    return pd.concat({name: hits[chosen] for name, chosen in slices.items()}, names=["slice", "row"])


def main():
    parser = arena.panel_options(__doc__)
    parser.add_argument("--each", action="store_true", help="print every panel as well as their mean")
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    tables = []
    for panel in arena.load(args.panels, args.only):
        rng = np.random.default_rng(0)
        slices = pd.concat(sliced_rows(panel, *split, rng) for split in panel.splits()).groupby("slice", sort=False)
        # A share of a few dozen rows is mostly noise.
        tables.append(100 * slices.mean()[slices.size() >= 100])
        if args.each:
            print(panel.name, tables[-1].round(1).to_string(), sep="\n")
    panels = pd.concat(tables).groupby("slice", sort=False)
    print(panels.mean().assign(panels=panels.size(), lowest95=panels["cover95"].min()).round(1).to_string())


if __name__ == "__main__":
    main()
