"""What each part of the repeat order's correction is worth: the shops' results without it.

python benchmarks/replenish_ablation.py --panels DIR --data DIR
"""

import warnings
from contextlib import nullcontext
from unittest.mock import patch

import arena
import numpy as np
import pandas as pd
import replenish

from covercast import tuning
from covercast.inventory import buyer, past_reviews

FILL_RATE = 95
VARIANTS = {
    "as it is": nullcontext,
    "no correction": lambda: patch.object(buyer, "correction", lambda *_: 1),
    "old reviews count in full": lambda: patch.object(tuning, "REVIEWS_IN_MEMORY", 10**9),
    "first sales count in full": lambda: patch.object(past_reviews, "_likeness", lambda *_: 1),
    "drawn demand counts in full": lambda: patch.object(tuning, "DRAWN_WEIGHT", 1),
    "independent steps": lambda: patch.object(tuning, "INDEPENDENT_PATHS", 1e12),
    "holding at periods' ends alone": lambda: patch.object(tuning, "EVENNESS", 0),
}


class Remembering(replenish.Covercast):
    """A shop that sees its demand makes the same forecasts whatever it orders, so all variants share them."""

    def __init__(self, shop, forecasts, **aim):
        super().__init__(shop, **aim)
        self.forecasts = forecasts

    def forecast(self, seen, empty):
        if (now := seen.shape[1]) not in self.forecasts:
            self.forecasts[now] = super().forecast(seen, empty)
        return self.forecasts[now]


def main():
    args = replenish.shop_options(__doc__).parse_args()
    warnings.simplefilter("ignore")

    rows = []
    for shop in replenish.shops(args):
        forecasts = {}
        for variant, context in VARIANTS.items():
            with context():
                cheapest = replenish.measure(shop, Remembering(shop, forecasts))
                aimed = replenish.measure(shop, Remembering(shop, forecasts, fill_rate=FILL_RATE))
            miss, stock = abs(aimed["fill_rate"] - FILL_RATE), aimed["stock_at_same_fill"]
            rows.append({"variant": variant, "cost": cheapest["cost_vs_rules"], "miss": miss, "stock": stock})
            print(shop.name, variant, np.round([rows[-1]["cost"], aimed["fill_rate"], stock], 3), flush=True)
    figures = {"cost": [arena.geometric_mean, "max"], "miss": ["mean", "max"], "stock": arena.geometric_mean}
    print(pd.DataFrame(rows).groupby("variant", sort=False).agg(figures).round(3).to_string())


if __name__ == "__main__":
    main()
