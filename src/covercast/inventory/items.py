"""The items that a repeat order is for, and the stock that each holds or is due."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from covercast.core.arrays import Bools, Floats, Ints
from covercast.errors import InputError
from covercast.forecast.forecast import Forecast
from covercast.forecast.points import PointForecasts
from covercast.inventory.terms import OrderRows
from covercast.panel.calendar import distinct_times
from covercast.panel.frames import Frame, a_few_rows, is_frame, numeric_column, to_pandas
from covercast.panel.knowledge.endings import periods_behind
from covercast.panel.lookup import match_rows

ARRIVAL = "arrival_date"


class Items(OrderRows):
    """Series from one origin each, a row for each.

    Attributes:
        n_steps: how many steps each is forecast for.
        discrete: whether its demand is a count.
        is_partition: whether they are part of a larger panel, so that a table may well name only other items.
        today: the latest period of that panel; None for this one's own.
        behind: the periods by which each one's rows end before today.
        ordered: the period of its order, which is today even so, as its stock is today's.
    """

    points: PointForecasts

    def __init__(
        self,
        points: PointForecasts,
        n_steps: Ints,
        discrete: Bools,
        is_partition: bool = False,
        today: int | None = None,
    ) -> None:
        super().__init__(points, len(n_steps))
        self.is_partition, self.today, panel = is_partition, today, points.pairs.panel
        self.n_steps, self.discrete, self.keys = n_steps, discrete, points.pairs.panel.keys
        self.series, self.origin = points.pairs.series[points.pair], points.pairs.origin[points.pair]
        self.ids = self.keys.ids.array.take(self.series)
        unrecorded, now = periods_behind(panel, today)
        is_behind = (unrecorded[self.series] > 0) & (self.origin == panel.end[self.series])
        self.behind = np.maximum(now - self.origin, 0) * is_behind
        self.ordered = self.origin + self.behind

    @classmethod
    def of(cls, forecast: Any, is_partition: bool = False, today: int | None = None) -> Self:
        if not isinstance(forecast, Forecast):
            raise InputError(f"Repeat orders need the result of predict_distribution, not {type(forecast).__name__}.")
        points, pairs = forecast.points, forecast.points.pairs
        if pairs.is_total:
            raise InputError("This is a total over steps. Pass the forecast itself, or total(by=...) without steps.")
        if len(np.unique(pairs.series)) < len(pairs):
            raise InputError("Repeat orders need forecasts from a single cutoff.")
        n_steps, first = np.bincount(points.pair)[points.pair], np.flatnonzero(points.step == 0)
        if (points.step >= n_steps).any():
            raise InputError("Repeat orders need every step from the first on.")
        discrete = np.broadcast_to(forecast.distribution.discrete, len(forecast))
        return cls(points.take(first), n_steps[first], discrete[first], is_partition, today)

    def has_column(self, name: str) -> bool:
        return name in self.points.extras or name in self.keys.statics

    def row_of(self, series: Ints) -> Ints:
        """The row of each series, or -1."""
        rows = np.full(len(self.keys) + 1, -1)
        rows[self.series] = np.arange(len(self))
        return rows[series]

    def names(self, value: Any, name: str) -> pd.Series:
        """A name for each item: from a static column, a mapping by id or a keyed frame."""
        id_col = self.keys.columns.id
        if isinstance(value, str):
            return self.keys.static(value).iloc[self.series].reset_index(drop=True)
        if isinstance(value, Mapping | pd.Series):
            value = pd.Series(value).rename_axis(id_col).rename(name).reset_index()
        table = self.keyed(value, name)
        others = [name] if name in table else [column for column in table if column != id_col]
        if len(others) != 1:
            raise InputError(f"The {name} table needs a column '{name}' or a single value column, not {others}.")
        return table[others[0]].iloc[match_rows(pd.DataFrame({id_col: self.ids}), table, name)].reset_index(drop=True)

    def keyed(self, frame: Frame, name: str) -> pd.DataFrame:
        """A table with the id column, for which a group's own column may stand."""
        table, id_col = to_pandas(frame, name), self.keys.columns.id
        if id_col not in table and len(self.keys.labels) == 1:
            table = table.rename(columns={self.keys.labels[0]: id_col})
        return to_pandas(table, name, [id_col])


@dataclass(frozen=True)
class Stock:
    """What each item holds, which is negative for back orders, and is due.

    Attributes:
        due: (items, periods) what arrives at the start of each coming period.
    """

    on_hand: Floats
    due: Floats

    def take(self, rows: Ints | slice) -> Stock:
        return Stock(self.on_hand[rows], self.due[rows])


@dataclass(frozen=True)
class OpenOrders:
    """Orders on their way: each one's row, quantity, and the periods that pass before it can be sold."""

    row: Ints
    wait: Ints
    quantity: Floats

    @classmethod
    def read(cls, items: Items, given: Any, lead_time: Floats, review_period: Ints) -> Self:
        """From a table of orders with their dates, or from each item's undated total."""
        if given is None or (is_frame(given) and not len(given)):
            return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
        if not is_frame(given):
            return cls._undated(items.values(given, "open_orders"), lead_time, review_period)
        table, columns = items.keyed(given, "open_orders"), items.keys.columns
        time = next((column for column in (ARRIVAL, columns.time) if column in table), None)
        others = [column for column in table if column not in (columns.id, time, *items.keys.labels)]
        named = [column for column in ("quantity", "order") if column in others]
        # A date under another name would be taken for none.
        if len(others) != 1 and not (named and time):
            raise InputError(
                f"open_orders needs '{columns.id}', '{columns.time}' and 'quantity'; it has {list(table)}."
            )
        quantity, series = (
            numeric_column(table, (named or others)[0], "open_orders"),
            items.keys.find(table[columns.id]),
        )
        if (wrong := ~(np.isfinite(quantity) & (quantity >= 0))).any():
            raise InputError(
                f"An open order's quantity is missing or negative for {a_few_rows(table, wrong, [columns.id])}."
            )
        is_foreign = (series < 0).all() if items.points.members is None else (series < 0).any()
        if is_foreign and not items.is_partition:
            where = a_few_rows(table, series < 0, [columns.id])
            raise InputError(f"open_orders names {where}, but the forecast is of {items.describe(items.series >= 0)}.")
        row = items.row_of(series)
        kept = (row >= 0) & (quantity > 0)
        if time is None:
            return cls._undated(
                np.bincount(row[kept], quantity[kept], len(items)).astype(float), lead_time, review_period
            )
        wait = _first_periods(items, table[time]) - items.ordered[row] - 1
        return cls(row[kept], wait[kept], quantity[kept])

    @classmethod
    def _undated(cls, total: Floats, lead_time: Floats, review_period: Ints) -> Self:
        """Shared among the earlier reviews whose orders have yet to come."""
        lead = lead_time.astype(np.int64)
        n_open = np.maximum(lead // review_period, 1)
        row, earlier = np.nonzero(np.arange(n_open.max()) < np.where(total > 0, n_open, 0)[:, None])
        return cls(row, np.maximum(lead[row] - (earlier + 1) * review_period[row], 0), (total / n_open)[row])

    def due(self, n_items: int, n_periods: int) -> Floats:
        """(items, periods) what arrives in each. An overdue order is expected in the first."""
        soon = self.wait < n_periods
        cell = self.row[soon] * n_periods + np.maximum(self.wait[soon], 0)
        return np.bincount(cell, self.quantity[soon], n_items * n_periods).reshape(n_items, n_periods).astype(float)

    def overdue(self, n_items: int) -> Bools:
        return np.bincount(self.row[self.wait < 0], minlength=n_items) > 0


def _first_periods(items: Items, times: pd.Series) -> Ints:
    """The first period that is dated on or after each time."""
    calendar, (codes, values) = items.keys.calendar, distinct_times(times)
    periods, on_grid = calendar.periods(values)
    if isinstance(values, pd.DatetimeIndex) and (calendar.days or 0) >= 1:
        on_grid = np.asarray(values - calendar.times(periods) < pd.Timedelta(1, "D"))
    return (periods + ~on_grid)[codes]
