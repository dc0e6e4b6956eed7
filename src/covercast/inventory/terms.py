"""The terms of an order: costs, stock and packs, one value a row."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.distribution import Distribution
from covercast.core.levels import check_levels
from covercast.errors import DataWarning, InputError, caller_stacklevel
from covercast.forecast.forecast import Forecast
from covercast.forecast.points import PointForecasts
from covercast.inventory.life_cycle import gets_no_order
from covercast.panel.frames import Frame, a_few
from covercast.panel.lookup import ids_in


class OrderRows:
    """What is ordered for: the rows of some point forecasts, which have keys, or so many that have only positions."""

    def __init__(self, points: PointForecasts | None, n_rows: int) -> None:
        self.points, self._n_rows = points, n_rows

    def __len__(self) -> int:
        return self._n_rows

    def values(self, value: Any, name: str, positive: bool = False, signed: bool = False) -> Floats:
        """One finite number a row, which is not negative unless it is `signed`."""
        if self.points is not None:
            values = self.points.values(value, name)
        elif np.shape(value) in ((), (len(self),)) and np.asarray(value).dtype.kind in "iuf":
            values = np.zeros(len(self)) + np.asarray(value)
        else:
            raise InputError(f"{name} must be a number, or one for each of the {len(self)} rows.")
        wrong = ~np.isfinite(values) | (values <= 0 if positive else (values < 0) & (not signed))
        if wrong.any():
            fault = "" if signed else " or not above zero" if positive else " or negative"
            raise InputError(f"{name} is missing{fault} for {self.describe(wrong)}.")
        return values

    def percentages(self, value: Any, name: str) -> Floats:
        """One target a row."""
        level = self.values(value, name)
        check_levels([level.min(), level.max()], name)
        return level

    def name_strangers(self, *values: Any) -> None:
        """Warn of the items in these tables that have no history, and so no order."""
        if self.points is None or self.points.members is not None:
            return
        keys = self.points.pairs.panel.keys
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
        if self.points is None:
            return "rows " + a_few(np.flatnonzero(rows).tolist())
        pairs = self.points.pairs
        return "the series " + pairs.panel.keys.describe(pairs.series[self.points.pair[rows]])

    def frame(self, answers: dict[str, Any], rows: Ints | None = None) -> Frame:
        """The answers beside their keys: for every row, or for `rows`."""
        if self.points is None:
            return pd.DataFrame(answers if rows is None else {"row": rows, **answers})
        return (self.points if rows is None else self.points.take(rows)).frame(answers)


class Demand(OrderRows):
    """The rows of a `Forecast` or of a tabular distribution, with their distributions."""

    def __init__(self, forecast: Any) -> None:
        if not isinstance(getattr(forecast, "distribution", None), Distribution):
            raise InputError(f"Orders need the result of predict_distribution, not {type(forecast).__name__}.")
        self.distribution: Distribution = forecast.distribution
        self._keyed = forecast if isinstance(forecast, Forecast) else None
        super().__init__(None if self._keyed is None else self._keyed.points, len(self.distribution))

    @property
    def is_over(self) -> Bools:
        """The rows that get no order: their item is discontinued, or its rows have ended."""
        return np.zeros(len(self), bool) if self._keyed is None else gets_no_order(self._keyed)


@dataclass(frozen=True)
class Lots:
    """The orders that can be placed.

    Attributes:
        pack: an order is a multiple of this; 0 allows any amount.
        smallest: the smallest order above zero.
    """

    pack: Floats
    smallest: Floats

    @classmethod
    def read(cls, rows: OrderRows, discrete: Bools | bool, pack_size: Any, minimum_order: Any) -> Self:
        pack = rows.values(pack_size, "pack_size", positive=True)
        pack = np.where((pack != 1) | discrete, pack, 0.0)
        return cls(pack, np.maximum(in_packs(rows.values(minimum_order, "minimum_order"), pack, up=True), pack))

    def take(self, rows: Ints) -> Lots:
        return Lots(self.pack[rows], self.smallest[rows])

    def above(self, need: Floats) -> Floats:
        """The smallest order that meets a need."""
        return np.where(need > 0, np.maximum(in_packs(np.maximum(need, 0), self.pack, up=True), self.smallest), 0.0)

    def below(self, need: Floats) -> Floats:
        """The largest order that does not pass it."""
        order = in_packs(np.maximum(need, 0), self.pack, up=False)
        return np.where(order < self.smallest, 0.0, order)


@dataclass(frozen=True)
class Terms:
    """What a unit short or over costs, and which orders can be placed.

    Attributes:
        by_service: whether the costs only stand for a service level, which an order has to reach.
        position: the stock on hand and on order.
    """

    underage: Floats
    overage: Floats
    by_service: bool
    position: Floats
    lots: Lots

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
            level = demand.percentages(service_level, "service_level")
            underage, overage = level / 100, (100 - level) / 100
        # Stock on hand is negative where there are back orders.
        position = demand.values(on_hand, "on_hand", signed=True) + demand.values(on_order, "on_order")
        return cls(
            underage,
            overage,
            service_level is not None,
            position,
            Lots.read(demand, demand.distribution.discrete, pack_size, minimum_order),
        )

    @property
    def ratio(self) -> Floats:
        """The critical ratio."""
        return self.underage / (self.underage + self.overage)

    def reaching(self, stock: Floats) -> Floats:
        """The smallest order that can be placed and brings the stock up to this much."""
        return self.lots.above(stock - self.position)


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
