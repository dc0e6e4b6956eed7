"""Repeat orders, where stock carries over from one to the next."""

import inspect
from typing import Any

import numpy as np

from covercast.forecast.forecast import Forecast
from covercast.inventory.buyer import Buyer
from covercast.inventory.items import Items, OpenOrders, Stock
from covercast.inventory.order_sheet import order_sheet
from covercast.inventory.prospects import Prospects
from covercast.panel.frames import Frame

_BY_ITEM = ("on_hand", "open_orders", "lead_time", "holding_cost", "shortage_cost", "pack_size", "unit_cost")


def replenish(
    forecast: Any,
    *,
    lead_time: Any,
    review_period: Any,
    on_hand: Any,
    open_orders: Any = None,
    holding_cost: Any = None,
    shortage_cost: Any = None,
    fill_rate: Any = None,
    service_level: Any = None,
    backorders: bool = False,
    pack_size: Any = 1,
    minimum_order: Any = 0,
    lead_time_spread: Any = 0,
    deliveries: Frame | None = None,
    shelf_life: Any = None,
    unit_cost: Any = None,
    budget: float | None = None,
    capacity: float | None = None,
    unit_volume: Any = 1,
    supplier: Any = None,
    supplier_minimum: Any = 0,
    calibrate: bool = True,
) -> Frame:
    """Today's order for each item that is ordered again and again, and whose stock carries over.

    The shelf is projected to the order's arrival along paths of demand. A unit is bought while the shortage that it
    prevents before the next arrival outweighs the cost of holding it. That policy is first played over the backtest,
    and corrected so that it cost the least there, or met the target.

    A term is a number, a mapping by id, a frame keyed by id, or the name of a static column or a column of `X_df`. A
    length of time is in the forecast's periods; or it is a duration such as `"10 days"`, or is in a column whose name
    ends in `_hours`, `_days`, `_weeks` or `_months`. A discontinued item gets no order.

    Args:
        forecast: a `Forecast` of single steps, or its `total(by=...)`, that spans the lead time and review period.
        lead_time: the periods that pass before an order is on the shelf, fractions too. An order is placed once a
            period's sales are known, so with 0 it is there for the next.
        review_period: the whole periods from this order to the next.
        on_hand: the stock now. Below zero it is back orders, or without `backorders` is taken as zero.
        open_orders: a table of the id, the time and the `quantity` of each order on its way. Its time is the first
            period in which it can be sold. Totals without times are shared among the earlier reviews.
        holding_cost: the cost of a unit in stock at the end of a period.
        shortage_cost: the cost of a unit of demand that is lost, or that is waiting at the end of a review cycle.
        fill_rate: in place of costs, the percentage of units to serve from the shelf. Items that share a target meet
            it together, with the least stock: fast sellers get more than it, and slow ones less.
        service_level: or the percentage of review cycles that are to have no shortage, on average over such items.
        backorders: whether unmet demand waits. By default it is lost.
        pack_size: an order is a multiple of this. At 1, amounts that are not counts stay unrounded.
        minimum_order: an order is zero, or at least this.
        lead_time_spread: the standard deviation of the lead time.
        deliveries: in its place, a table of past deliveries: the dates `ordered` and `received`, or a `lead_time`; and
            the id, the supplier, or neither. `lead_time` counts as one more.
        shelf_life: the periods in which a unit can be sold, from its arrival; 0 for one that keeps.
        unit_cost: what a unit is worth in `order_value`, the budget and a supplier's minimum, and costs if it is
            wasted. By default 1.
        budget: the most that all orders together may cost. Items then share it by marginal benefit.
        capacity: the most room that all orders together may take.
        unit_volume: what a unit takes of the capacity.
        supplier: each item's supplier: a static column, a mapping by id or a keyed frame. By default there is one.
        supplier_minimum: the least value of an order from a supplier: a number, a mapping or frame by supplier, or a
            term by item. A smaller order is topped up, or put off if that costs less.
        calibrate: False skips the correction, which a `fill_rate` cannot do without.

    Returns:
        A row for each series: the id, `order_date`, `arrival_date` and `next_arrival_date`; `order` and `order_value`;
        `forecast_demand` until the next arrival; `on_hand`, `on_order` and the expected `stock_on_arrival`;
        `cycle_demand`, between the two arrivals; `safety_stock`, which is `stock_on_arrival + order - cycle_demand`;
        `periods_of_cover`; `expected_fill_rate` and `in_stock_probability` in that cycle; `expected_waste`; the
        corrected `critical_ratio`; and a `flag`, which is empty or says what to check.

    Raises:
        InputError: `forecast` is a total over steps or is too short, there is not exactly one of a pair of costs, a
            fill rate and a service level, or a term is missing or out of range for some item.
        UnsupportedLevelError: a target is beyond what the scores support.

    Warns:
        DataWarning: a table names items that have no history.

    Examples:
        >>> from covercast import ConformalForecaster, replenish
        >>> from covercast.datasets import load_grocery
        >>> forecast = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730)).predict_distribution()
        >>> stock = {"ADULT INCONTINENCE": 40, "AIR CARE": 5}
        >>> orders = replenish(forecast, lead_time=1, review_period=2, on_hand=stock, fill_rate=95, pack_size=6)
        >>> (orders.order > 0).tolist(), (orders.order % 6).tolist()
        ([False, True], [0.0, 0.0])
    """
    terms = {name: value for name, value in locals().items() if name != "forecast"}
    return repeat_orders(forecast, Items.of(forecast), terms)


DEFAULT_TERMS = {
    name: parameter.default
    for name, parameter in inspect.signature(replenish).parameters.items()
    if parameter.default is not parameter.empty
}


def repeat_orders(forecast: Forecast, items: Items, terms: dict[str, Any]) -> Frame:
    """`terms` are all the other arguments of `replenish`."""
    buyer = Buyer.read(items, **terms)
    policy, held = buyer.policy, items.values(terms["on_hand"], "on_hand", signed=True)
    coming = OpenOrders.read(items, terms["open_orders"], policy.lead.mean, policy.review)
    items.name_strangers(*(terms[name] for name in _BY_ITEM))
    stock = Stock(held if policy.backorders else np.maximum(held, 0), coming.due(len(items), policy.reach))
    decision = buyer.decide(Prospects.of(forecast, items, policy), stock)
    return order_sheet(decision, held, coming)
