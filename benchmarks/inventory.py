"""Score lead-time orders, joint bands and group totals on the arena's panels.

python benchmarks/inventory.py --panels DIR
"""

import warnings
from dataclasses import replace

import arena
import numpy as np
import pandas as pd

import covercast as cc

PANELS = ["m5_items", "pasta", "carparts", "hospital"]
UNDERAGE, OVERAGE = 9, 1
LEVEL = 90


def inside(bounds, actual):
    return (bounds[f"{arena.MODEL}-lo-{LEVEL}"] <= actual) & (actual <= bounds[f"{arena.MODEL}-hi-{LEVEL}"])


def forecasts(panel, combine=False):
    for train, test in panel.splits():
        yield arena.fit(panel, train, combine=combine).predict_distribution(X_df=panel.future(test)), test


def orders_and_bands(panel):
    """Orders for the whole horizon's demand under three policies, and how often a band holds a whole path."""
    policies, held, exceeded = [], [], []
    for forecast, test in forecasts(panel):
        total = forecast.total()
        daily = cc.newsvendor(forecast, UNDERAGE, OVERAGE).groupby("unique_id", observed=True)["order"].sum()
        summed = cc.replay_orders(total, test, UNDERAGE, OVERAGE, orders=daily.reset_index())
        policies += [cc.replay_orders(total, test, UNDERAGE, OVERAGE), summed[:1].assign(policy="summed daily")]
        exceeded.append(np.mean(cc.newsvendor(total, UNDERAGE, OVERAGE)["order"] > total.realised(test)))
        band = forecast.interval(LEVEL, joint=True)
        held.append(inside(band, forecast.realised(test)).groupby(band["unique_id"], observed=True).all().mean())
    for forecast, test in forecasts(panel, combine=True):
        policies.append(cc.replay_orders(forecast.total(), test, UNDERAGE, OVERAGE)[:1].assign(policy="combined"))
    means = pd.concat(policies).groupby("policy").mean()
    ours = means.loc["covercast"]
    return {
        "enough": 100 * ours["in_stock_rate"],
        "more_than_enough": 100 * np.mean(exceeded),
        "stock_vs_daily": ours["ordered"] / means.loc["summed daily", "ordered"],
        "cost_vs_daily": ours["cost"] / means.loc["summed daily", "cost"],
        "cost_vs_normal": ours["cost"] / means.loc["normal safety stock", "cost"],
        "combined_cost": means.loc["combined", "cost"] / ours["cost"],
        "paths_held": 100 * np.mean(held),
    }


def group_totals(panel):
    """Coverage of each static column's totals, date by date and over the first week and the horizon."""
    rows = []
    for forecast, test in forecasts(panel):
        for by in [*panel.static, "all"]:
            for steps in (None, 7, panel.horizon):
                total = forecast.total(steps, by=by)
                coverage = 100 * inside(total.interval(LEVEL), total.realised(test)).mean()
                rows.append({"by": by, "steps": steps or 1, "coverage": coverage})
    return pd.DataFrame(rows).pivot_table("coverage", "by", "steps")


def main():
    parser = arena.panel_options(__doc__)
    parser.add_argument("--groups", default="m5_items", metavar="PANEL", help="the panel whose groups to add up")
    parser.add_argument("--origins", type=int, default=9, help="test origins for group totals; 0 skips them")
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    table = pd.DataFrame({p.name: orders_and_bands(p) for p in arena.load(args.panels, args.only or PANELS)}).T
    table.loc["geometric mean"] = table.apply(arena.geometric_mean)
    print(table.round(3).to_string())
    if args.origins:
        (panel,) = arena.load(args.panels, [args.groups])
        print(group_totals(replace(panel, origins=args.origins)).round(1).to_string())


if __name__ == "__main__":
    main()
