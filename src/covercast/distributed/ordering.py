"""The orders of one partition."""

import inspect
import warnings
from dataclasses import dataclass
from typing import Any

import pandas as pd

from covercast.distributed.routing import Tables
from covercast.distributed.state import ClusterState
from covercast.distributed.terms import SHARED_LIMITS, SplitTerms, supplier_is_partition
from covercast.errors import DataWarning
from covercast.forecast.forecast import Forecast
from covercast.inventory.items import Items
from covercast.inventory.life_cycle import gets_no_order
from covercast.inventory.orders import newsvendor
from covercast.inventory.replenishment import DEFAULT_TERMS, repeat_orders, replenish
from covercast.models.forecaster import ConformalForecaster

SINGLE_BUY_TERMS = ("service_level", "on_hand", "on_order", "pack_size", "minimum_order")
REPEAT_TERMS = tuple(
    name for name in inspect.signature(replenish).parameters if name not in ("forecast", *SHARED_LIMITS)
)


@dataclass(frozen=True)
class Ordering:
    """What both kinds of order put to a partition's model."""

    state: ClusterState
    terms: SplitTerms
    h: int | None
    model: str | None

    def __call__(self, partition: str, fitted: ConformalForecaster, tables: Tables) -> pd.DataFrame:
        forecast = fitted.predict_distribution(self.h, tables.get("X_df"), self.model)
        # A mapping also names the items of other partitions. The driver has named the true strangers.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The tables name items with no history", DataWarning)
            return self.orders(partition, forecast, self.terms.values(tables))

    def orders(self, partition: str, forecast: Forecast, terms: dict[str, Any]) -> pd.DataFrame:
        raise NotImplementedError

    def today(self, forecast: Forecast) -> int | None:
        """The latest period of any partition, as a whole one may have fallen behind the others."""
        latest = max(self.state.last_dates.values(), default=None)
        return int(forecast.keys.calendar.periods(pd.DatetimeIndex([latest]))[0][0]) if latest else None


class SingleBuy(Ordering):
    def orders(self, partition: str, forecast: Forecast, terms: dict[str, Any]) -> pd.DataFrame:
        total = forecast.total(steps=terms.pop("lead_time"))
        orders = newsvendor(total, **terms)
        return orders.assign(order=orders["order"].mask(gets_no_order(total, self.today(total)), 0.0))


class RepeatOrder(Ordering):
    def orders(self, partition: str, forecast: Forecast, terms: dict[str, Any]) -> pd.DataFrame:
        keys, id_col = forecast.keys, self.state.id_col
        if supplier_is_partition(self.state, terms) and terms["supplier"] != id_col:
            # The model has the partition column only if it is a feature.
            terms["supplier"] = pd.DataFrame({id_col: keys.ids, terms["supplier"]: self.state.value_of(partition)})
        items = Items.of(forecast, is_partition=True, today=self.today(forecast))
        return repeat_orders(forecast, items, DEFAULT_TERMS | terms)
