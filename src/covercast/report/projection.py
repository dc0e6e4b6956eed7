"""Each item's stock under its repeat order, from today to the next order's arrival."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.columns import REPLENISHMENT_DATES
from covercast.forecast.forecast import Forecast, running_totals
from covercast.inventory.items import Items, OpenOrders

# Equally likely courses of demand. Two of them bound the middle 80%.
_COURSES = (np.arange(25) + 0.5) / 25
_SLOW, _FAST = 2, 22


@dataclass(frozen=True)
class Projection:
    """For some rows of `replenish`. Arrays by period are (rows, periods), and NaN after the next order's arrival.

    Attributes:
        rows: those whose item is forecast from the date of its order.
        lead: the whole periods before the order arrives.
        opening: the stock that it starts from, which is negative for back orders.
        due: the open orders that arrive at the start of each period.
        is_undated: whether some of those had no date, and were shared among the earlier reviews.
        stock: the expected stock at each period's end.
        low: the same if demand runs high, and `high` if it runs low.
    """

    rows: Ints
    lead: Ints
    opening: Floats
    due: Floats
    is_undated: Bools
    stock: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, forecast: Forecast, orders: pd.DataFrame, open_orders: Any) -> Self:
        """`orders` is the table of an `OrderList`."""
        items, calendar = Items.of(forecast), forecast.keys.calendar
        item = pd.Index(items.keys.ids.astype(str).iloc[items.series]).get_indexer(orders["id"].astype(str))
        placed, arrives, following = (calendar.periods(pd.Index(orders[name]))[0] for name in REPLENISHMENT_DATES)
        rows = np.flatnonzero((item >= 0) & (placed == items.origin[item]))
        sheet, item, lead = orders.iloc[rows], item[rows], (arrives - placed - 1)[rows].clip(0)
        review = (following - arrives)[rows].clip(1)
        span = np.minimum(lead + review, items.n_steps[item])
        n_steps = int(span.max(initial=1))

        due, is_undated = _due(items, item, open_orders, sheet["on_order"].to_numpy(), lead, review, n_steps)
        step, waits = np.arange(n_steps), _has_back_orders(orders)
        arrivals = due + (step == lead[:, None]) * sheet["order"].to_numpy()[:, None]
        # The row's stock on arrival includes the open orders that come within the cycle.
        later = (due * ((step >= lead[:, None]) & (step < span[:, None]))).sum(axis=1)
        before = np.array([sheet["forecast_demand"] - sheet["cycle_demand"], sheet["stock_on_arrival"] - later])
        opening = sheet["on_hand"].to_numpy().clip(-np.inf if waits else 0)
        walked = _walk(forecast, items.points.pair[item], opening, arrivals, lead, before, waits)
        stock, low, high = np.where(step < span[:, None], walked, np.nan)
        return cls(rows, lead, opening, np.where(step < span[:, None], due, np.nan), is_undated, stock, low, high)


def _has_back_orders(orders: pd.DataFrame) -> bool:
    """Stock goes below zero only where unmet demand waits, and that holds for all rows or none."""
    owes = (orders["on_hand"] < 0) & ~orders["flag"].str.contains("negative stock")
    return bool((owes | (orders["stock_on_arrival"] < -1e-3 * orders["forecast_demand"] - 1e-9)).any())


def _due(
    items: Items, item: Ints, given: Any, on_order: Floats, lead: Ints, review: Ints, n_steps: int
) -> tuple[Floats, Bools]:
    """What arrives in each period. Whatever is on order beyond the table is placed as `replenish` places a total."""
    leads, reviews, rest = np.zeros(len(items)), np.ones(len(items), np.int64), np.zeros(len(items))
    leads[item], reviews[item] = lead, review
    listed = OpenOrders.read(items, given, leads, reviews)
    rest[item] = on_order - np.bincount(listed.row, listed.quantity, len(items))[item]
    rest[item] *= rest[item] > 1e-6 * on_order
    undated = OpenOrders.read(items, pd.Series(rest, items.ids), leads, reviews)
    return (listed.due(len(items), n_steps) + undated.due(len(items), n_steps))[item], rest[item] > 0


def _walk(
    forecast: Forecast, pair: Ints, opening: Floats, arrivals: Floats, lead: Ints, before: Floats, waits: bool
) -> Floats:
    """(3, rows, periods) the mean, low and high stock over the courses of the running totals.

    Just before the order comes, mean demand and stock are moved to the row's own figures, `before`, which also know of
    expiry and of lead times that vary or end within a period.
    """
    totals = running_totals(forecast, arrivals.shape[1])
    place = np.nan_to_num(totals.points.by_pair(np.arange(len(totals), dtype=float)))[pair].astype(np.int64)
    stock, sold = np.tile(opening, (len(_COURSES), 1)), np.zeros((len(_COURSES), len(pair)))
    walked = np.empty((3, *arrivals.shape))
    for step, arriving in enumerate(arrivals.T):
        total, now = totals.distribution.take(place[:, step]), lead == step + 1
        so_far = np.array([total.finite_ppf(q) for q in _COURSES], float)
        so_far[:, now] += before[0, now] - so_far[:, now].mean(axis=0)
        so_far = np.maximum(so_far, sold)
        stock, sold = (stock + arriving - (so_far - sold)).clip(-np.inf if waits else 0), so_far
        mean, wanted = stock[:, now].mean(axis=0), before[1, now]
        if waits:
            stock[:, now] += wanted - mean
        else:
            stock[:, now] *= np.divide(wanted.clip(0), mean, out=np.ones_like(mean), where=mean > wanted.clip(0))
            stock[:, now] += (wanted - mean).clip(0)
        walked[:, :, step] = stock.mean(axis=0), stock[_FAST], stock[_SLOW]
    return walked
