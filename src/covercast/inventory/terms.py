"""The terms of an order: costs, stock and packs, one value a row."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.distribution import Distribution
from covercast.core.levels import check_levels
from covercast.errors import DataWarning, InputError, caller_stacklevel
from covercast.forecast.forecast import Forecast
from covercast.inventory.life_cycle import gets_no_order
from covercast.panel.frames import Frame, a_few
from covercast.panel.lookup import ids_in


class Demand:
    """A `Forecast`, whose rows have keys, or a tabular distribution, whose rows have positions."""

    def __init__(self, forecast: Any) -> None:
        if not isinstance(getattr(forecast, "distribution", None), Distribution):
            raise InputError(f"Orders need the result of predict_distribution, not {type(forecast).__name__}.")
        self.distribution: Distribution = forecast.distribution
        self._keyed = forecast if isinstance(forecast, Forecast) else None

    def values(self, value: Any, name: str, positive: bool = False, signed: bool = False) -> Floats:
        """One finite number a row, which is not negative unless it is `signed`."""
        if self._keyed is not None:
            values = self._keyed.values(value, name)
        elif np.shape(value) in ((), (len(self.distribution),)) and np.asarray(value).dtype.kind in "iuf":
            values = np.zeros(len(self.distribution)) + np.asarray(value)
        else:
            raise InputError(f"{name} must be a number, or one for each of the {len(self.distribution)} rows.")
        wrong = ~np.isfinite(values) | (values <= 0 if positive else (values < 0) & (not signed))
        if wrong.any():
            fault = "" if signed else " or not above zero" if positive else " or negative"
            raise InputError(f"{name} is missing{fault} for {self.describe(wrong)}.")
        return values

    @property
    def is_over(self) -> Bools:
        """The rows that get no order: their item is discontinued, or its rows have ended."""
        return np.zeros(len(self.distribution), bool) if self._keyed is None else gets_no_order(self._keyed)

    def name_strangers(self, *values: Any) -> None:
        """Warn of the items in these tables that have no history, and so no order."""
        if self._keyed is None or self._keyed.points.members is not None:
            return
        keys = self._keyed.keys
        named = (ids_in(value, keys.columns).dropna() for value in values)
        strangers = dict.fromkeys(name for ids in named if len(ids) for name in ids[keys.find(ids) < 0].tolist())
        if strangers:
            warnings.warn(
                f"The tables name items with no history, and so no order: {a_few(list(map(repr, strangers)))}. "
                "To order for new items, give them to add_items.",
                DataWarning,
                stacklevel=caller_stacklevel(),
            )

    def describe(self, rows: Bools) -> str:
        if self._keyed is None:
            return "rows " + a_few(np.flatnonzero(rows).tolist())
        return "the series " + self._keyed.keys.describe(self._keyed.cells.series[rows])

    def frame(self, answers: dict[str, Any], rows: Ints | None = None) -> Frame:
        """The answers beside their keys: for every row, or for `rows`."""
        if self._keyed is None:
            return pd.DataFrame(answers if rows is None else {"row": rows, **answers})
        points = self._keyed.points
        return (points if rows is None else replace(points, pair=points.pair[rows], step=points.step[rows])).frame(
            answers
        )


@dataclass(frozen=True)
class Terms:
    """What a unit short or over costs, and which orders can be placed.

    Attributes:
        by_service: whether the costs only stand for a service level, which an order has to reach.
        position: the stock on hand and on order.
        pack: an order is a multiple of this; 0 allows any amount.
        smallest: the smallest order above zero.
    """

    underage: Floats
    overage: Floats
    by_service: bool
    position: Floats
    pack: Floats
    smallest: Floats

    @classmethod
    def read(
        cls,
        demand: Demand,
        underage_cost: Any,
        overage_cost: Any,
        service_level: Any = None,
        on_hand: Any = 0,
        on_order: Any = 0,
        pack_size: Any = 1,
        minimum_order: Any = 0,
    ) -> Self:
        given = (underage_cost is not None, overage_cost is not None, service_level is not None)
        if given not in ((True, True, False), (False, False, True)):
            raise InputError("Give either both underage_cost and overage_cost, or a service_level.")
        if service_level is None:
            underage, overage = (
                demand.values(underage_cost, "underage_cost"),
                demand.values(overage_cost, "overage_cost"),
            )
            if (underage + overage == 0).any():
                raise InputError(f"Both costs are zero for {demand.describe(underage + overage == 0)}.")
        else:
            level = demand.values(service_level, "service_level")
            check_levels([level.min(), level.max()], "service_level")
            underage, overage = level / 100, (100 - level) / 100
        # Stock on hand is negative where there are back orders.
        position = demand.values(on_hand, "on_hand", signed=True) + demand.values(on_order, "on_order")
        pack = demand.values(pack_size, "pack_size", positive=True)
        pack = np.where((pack != 1) | demand.distribution.discrete, pack, 0.0)
        smallest = in_packs(demand.values(minimum_order, "minimum_order"), pack, up=True)
        return cls(underage, overage, service_level is not None, position, pack, np.maximum(smallest, pack))

    @property
    def ratio(self) -> Floats:
        """The critical ratio."""
        return self.underage / (self.underage + self.overage)

    def reaching(self, stock: Floats) -> Floats:
        """The smallest order that can be placed and brings the stock up to this much."""
        need = stock - self.position
        return np.where(need > 0, np.maximum(in_packs(np.maximum(need, 0), self.pack, up=True), self.smallest), 0.0)


def in_packs(amount: Floats, pack: Floats, up: bool) -> Floats:
    """An amount rounded to whole packs; the slack keeps 0.3 / 0.1 at three."""
    packs = amount / np.where(pack > 0, pack, 1)
    return np.where(pack > 0, pack * (np.ceil(packs - 1e-9) if up else np.floor(packs + 1e-9)) + 0.0, amount)


def expected_gain(
    distribution: Distribution, underage: Floats, overage: Floats, before: Floats, after: Floats
) -> Floats:
    """The expected cost saved by raising each row's stock from `before` to `after`."""
    sold = 1 - distribution.cdf(before)
    # One more whole unit sells exactly when demand passes the stock; any other step takes an integral.
    rows = np.flatnonzero((after - before != 1) | (before % 1 != 0) | np.logical_not(distribution.discrete))
    if len(rows):
        part = distribution.take(rows)
        sold[rows] = part.shortage(before[rows]) - part.shortage(after[rows])
    return underage * sold - overage * (after - before - sold)
