"""What each way of ordering did over the same past dates."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from covercast.core.arrays import Floats
from covercast.inventory.items import Items
from covercast.inventory.policy import Aim
from covercast.inventory.stockroom import Stockroom
from covercast.inventory.textbook import NORMAL, SETTINGS, Textbook
from covercast.panel.frames import Frame

OURS, TUNED = "covercast", "best rule in hindsight"
_COSTS = ["holding_cost", "shortage_cost", "waste_cost"]


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """The result of `simulate`. Its frames are of the kind that went in, and rates are fractions.

    The policies are "covercast"; "normal safety stock", a seasonal moving average plus the standard deviations that
    the textbook formula gives; and "best rule in hindsight", which is that rule or some periods of cover, with the one
    setting that did best on these very dates.

    Attributes:
        summary: a row for each `policy`: its `cost` and the parts of that, if costs were given; `fill_rate`;
            `service_level`, the share of review cycles with no shortage; the mean `stock`; and the units of `demand`,
            and `ordered`, `short` and `wasted`.
        by_item: the same for each policy and item.
        curve: `fill_rate`, `service_level`, `stock` and any `cost`, as each `policy` is set to hold more and more.
            Its rules are "normal safety stock" and "periods of cover".
        by_date: for each policy and time, all items' `demand`, `ordered`, `short`, and `stock` at its end.
        orders: a row for each of covercast's orders: the id, the time of the last sales known, and `order`.
        aim: "cost", "fill_rate" or "service_level".
        target: the rate that was asked for, or the items' mean where it differs; None for a cost.

    Examples:
        >>> from covercast import ConformalForecaster, simulate
        >>> from covercast.datasets import load_grocery
        >>> model, sales = ConformalForecaster("auto", horizon=3), load_grocery().head(730)
        >>> list(simulate(model, sales, lead_time=1, review_period=2, fill_rate=95, n_reviews=2).curve)
        ['policy', 'fill_rate', 'service_level', 'stock']
    """

    summary: Frame
    by_item: Frame
    curve: Frame
    by_date: Frame
    orders: Frame
    aim: str
    target: float | None

    def __repr__(self) -> str:
        return f"Simulation of {len(self.by_item) // len(self.summary):,} items\n{self.summary}"

    @classmethod
    def of(cls, items: Items, ours: Stockroom, others: list[Stockroom], textbook: Textbook) -> Self:
        """`others` are covercast's stockrooms under a range of settings."""
        trade, keys, origin = ours.trade, items.keys, int(items.origin[0])
        costs = trade.policy.costs
        settings = [(rule, setting) for rule, values in SETTINGS.items() for setting in values]
        points = [(OURS, _in_all(room)) for room in others]
        points += [(rule, _in_all(textbook.play(trade, textbook.levels(rule, value)))) for rule, value in settings]
        curve = _measures(pd.DataFrame([{"policy": name, **sums} for name, sums in points]), costs.aim)
        target = round(float(costs.target.mean()), 9)
        best = settings[_best(curve[len(others) :], costs.aim, target)]
        rooms = {
            OURS: ours,
            NORMAL: textbook.play(trade, textbook.by_the_book(trade.policy)),
            TUNED: textbook.play(trade, textbook.levels(*best)),
        }
        summary = pd.DataFrame([{"policy": name, **_in_all(room)} for name, room in rooms.items()])
        by_item = [
            pd.DataFrame({"policy": name, keys.columns.id: items.ids, **room.totals()}) for name, room in rooms.items()
        ]
        times = {keys.columns.time: keys.calendar.times(origin + 1 + np.arange(trade.demand.shape[1]))}
        by_date = [
            pd.DataFrame({"policy": name, **times, **_by_date(room)})[trade.is_scored.any(axis=0)]
            for name, room in rooms.items()
        ]
        now, row = np.nonzero(trade.is_review.T)
        tables = (
            _measures(summary, costs.aim),
            _measures(pd.concat(by_item, ignore_index=True), costs.aim),
            curve.filter(["policy", "fill_rate", "service_level", "stock", "cost"]),
            pd.concat(by_date, ignore_index=True),
            keys.table(items.series[row], origin + now, {"order": ours.ordered[row, now]}),
        )
        in_all, each, curves, dated, orders = map(keys.to_native, tables)
        return cls(in_all, each, curves, dated, orders, costs.aim.value, None if costs.aim is Aim.COST else target)


def _in_all(room: Stockroom) -> dict[str, float]:
    return {name: float(values.sum()) for name, values in room.totals().items()}


def _by_date(room: Stockroom) -> dict[str, Floats]:
    by_item = {"demand": room.trade.demand, "ordered": room.ordered, "short": room.short, "stock": room.stock.clip(0)}
    return {name: values.sum(axis=0) for name, values in by_item.items()}


def _measures(sums: pd.DataFrame, aim: Aim) -> pd.DataFrame:
    """The keys, and what a planner reads off each row's sums."""
    costs = {"cost": sums[_COSTS].sum(axis=1), **sums[_COSTS]} if aim is Aim.COST else {}
    rates = {
        "fill_rate": 1 - (sums["short"] / sums["demand"]).fillna(0),
        "service_level": 1 - (sums["cycles_short"] / sums["cycles"]).fillna(0),
    }
    units = sums[["stock", "demand", "ordered", "short", "wasted"]]
    return sums.iloc[:, : list(sums).index("demand")].assign(**costs, **rates, **units)


def _best(curve: pd.DataFrame, aim: Aim, target: float) -> int:
    """The cheapest point; or the one that met the target with the least stock, or came nearest."""
    if aim is Aim.COST:
        return int(curve["cost"].argmin())
    return int(np.lexsort((curve["stock"], (target - curve[aim.value]).clip(lower=0)))[0])
