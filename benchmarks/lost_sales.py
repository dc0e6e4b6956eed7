"""Repeat orders for Poisson demand, against the least cost that any policy can have.

    python benchmarks/lost_sales.py

The test bed is Zipkin's (Operations Research, 2008): a mean of 5, a review every period, and a holding cost of 1.
covercast is not told the law. It is fitted once, on a history drawn from it.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

from covercast import ConformalForecaster, replenish

MEAN, LEAD_TIMES, WARM_UP = 5, (1, 2, 3, 4), 10
# For each cost of a lost sale and each lead time, by value iteration.
LEAST_COSTS = {4: (4.04, 4.40, 4.60, 4.73), 9: (5.44, 6.09, 6.53, 6.84), 19: (6.68, 7.66, 8.36, 8.89)}


def mean_cost(forecast, ids, today, lead, shortage_cost, demand):
    """Demand is the same in law at every review, so one forecast serves them all."""
    on_hand, due, costs = np.full(len(ids), float(MEAN)), np.full((len(ids), lead), float(MEAN)), []
    coming = pd.DataFrame({"unique_id": np.repeat(ids, lead), "ds": np.tile(today + 1 + np.arange(lead), len(ids))})
    terms = {"lead_time": lead, "review_period": 1, "holding_cost": 1, "shortage_cost": shortage_cost}
    for wanted in demand:
        stock, open_orders = pd.Series(on_hand, ids), coming.assign(quantity=due.ravel())
        order = replenish(forecast, on_hand=stock, open_orders=open_orders, **terms)["order"]
        left, due = on_hand + due[:, 0] - wanted, np.column_stack([due[:, 1:], order])
        on_hand = left.clip(0)
        costs.append(np.mean(on_hand + shortage_cost * (on_hand - left)))
    return np.mean(costs[WARM_UP:])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--series", type=int, default=2000)
    parser.add_argument("--history", type=int, default=300, help="periods before the first order")
    parser.add_argument("--reviews", type=int, default=50)
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    random, ids = np.random.default_rng(0), np.arange(args.series)
    history = pd.DataFrame({"unique_id": np.repeat(ids, args.history), "ds": np.tile(range(args.history), len(ids))})
    history["y"] = random.poisson(MEAN, len(history))
    forecast = ConformalForecaster("auto", max(LEAD_TIMES) + 1).fit(history).predict_distribution()
    demand = random.poisson(MEAN, (WARM_UP + args.reviews, len(ids)))
    ratios = {
        shortage_cost: {
            lead: mean_cost(forecast, ids, args.history - 1, lead, shortage_cost, demand) / least
            for lead, least in zip(LEAD_TIMES, costs, strict=True)
        }
        for shortage_cost, costs in LEAST_COSTS.items()
    }
    print(pd.DataFrame(ratios).T.rename_axis(index="shortage cost", columns="lead time").round(3).to_string())


if __name__ == "__main__":
    main()
