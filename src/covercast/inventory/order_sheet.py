"""A repeat order as rows that a buyer can check."""

import numpy as np
import pandas as pd

from covercast import tuning
from covercast.core.arrays import Bools, Floats
from covercast.core.columns import REPLENISHMENT_COLUMNS, REPLENISHMENT_DATES
from covercast.inventory.buyer import Decision, on_cycles
from covercast.inventory.cycle import Cycle
from covercast.inventory.items import Items, OpenOrders
from covercast.inventory.policy import Policy
from covercast.panel.frames import Frame, to_native


def order_sheet(decision: Decision, on_hand: Floats, coming: OpenOrders) -> Frame:
    """The result of `replenish`. `on_hand` is as it was given."""
    items, policy, order = decision.prospects.items, decision.policy, decision.order
    parts = on_cycles(decision.prospects, policy, decision.stock, lambda rows, cycle: _expected(cycle, order[rows]))
    demand, on_arrival, cycle_demand, short, in_stock, wasted, after_expiry = np.concatenate(parts, axis=1)
    calendar, columns, sells = items.keys.calendar, items.keys.columns, cycle_demand > 0
    lots_force = decision.wanted > tuning.FORCED_RATIO * np.maximum(np.ceil(decision.need), cycle_demand)
    is_put_off = (decision.suppliers.falls_short(order) & (decision.suppliers.total(order) == 0))[decision.suppliers.of]
    flags = {
        "discontinued": decision.prospects.is_over,
        "sales end before the order date": (items.behind > 0) & ~decision.prospects.is_over,
        "expires before the next arrival": after_expiry > tuning.EXPIRED_SHARE * cycle_demand,
        "negative stock taken as zero": on_hand < decision.stock.on_hand,
        "overdue order expected next period": coming.overdue(len(items)),
        "pack or minimum is far over the need": lots_force & (order > 0),
        "need is far over its best sales": (order > 0) & (on_arrival + decision.need > _most_plausible(items, policy)),
        "pack or minimum is too large to pay": (decision.wanted == 0)
        & (order == 0)
        & (2 * short > cycle_demand)
        & (decision.need > 0),
        "topped up to the supplier's minimum": order > decision.wanted,
        "put off by the supplier's minimum": (order < decision.wanted) & is_put_off,
        "cut by the budget or capacity": (order < decision.wanted) & ~is_put_off,
    }
    arrival = items.ordered + 1 + policy.lead.mean.astype(np.int64)
    answers = (
        calendar.times(items.ordered),
        calendar.times(arrival),
        calendar.times(arrival + policy.review),
        order,
        order * decision.suppliers.price,
        demand,
        on_hand,
        np.bincount(coming.row, coming.quantity, len(items)).astype(float),
        on_arrival,
        cycle_demand,
        on_arrival + order - cycle_demand,
        np.divide((on_arrival + order).clip(0) * policy.review, cycle_demand, out=np.nan * order, where=sells),
        1 - np.divide(short, cycle_demand, out=0 * order, where=sells).clip(0, 1),
        in_stock,
        wasted,
        policy.critical_ratio,
        _joined(flags),
    )
    table = items.keys.table(items.series, items.origin, dict(zip(REPLENISHMENT_COLUMNS, answers, strict=True)))
    table = table if columns.time in REPLENISHMENT_COLUMNS else table.drop(columns=columns.time)
    return to_native(table, columns.polars, REPLENISHMENT_DATES if columns.dates else ())


def _expected(cycle: Cycle, order: Floats) -> Floats:
    shelf = cycle.shelf
    on_arrival = shelf.balance(cycle.start) + shelf.arriving(cycle.start, cycle.stop)
    means = cycle.mean(shelf.paths.until(cycle.stop)), cycle.mean(on_arrival), cycle.demand
    return np.array([*means, cycle.short(order), cycle.in_stock(order), cycle.wasted(order), cycle.after_expiry])


def _most_plausible(items: Items, policy: Policy) -> Floats:
    """Well over the item's best period, for every period of a cycle; NaN for an item with no sales on record."""
    panel = items.points.pairs.panel
    best = np.where(panel.sizes > 0, np.fmax.reduceat(np.append(panel.y, np.nan), panel.offsets[:-1]), np.nan)
    return tuning.FORCED_RATIO * (best[items.series] + items.discrete) * policy.review


def _joined(flags: dict[str, Bools]) -> pd.Series:
    """The names of the flags that each row has."""
    has = np.array(list(flags.values()))
    _, examples, kind = np.unique(2 ** np.arange(len(has)) @ has, return_index=True, return_inverse=True)
    names = ["; ".join(np.array(list(flags))[each]) for each in has.T[examples]]
    return pd.Series(names).take(kind.ravel()).reset_index(drop=True)
