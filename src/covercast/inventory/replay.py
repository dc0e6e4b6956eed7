"""Score orders against what happened, beside the usual ways of ordering."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

from covercast.core.arrays import Floats
from covercast.errors import InputError
from covercast.forecast.forecast import Forecast
from covercast.inventory.orders import best_order
from covercast.inventory.terms import Demand, Terms
from covercast.panel.frames import Frame

_FEWEST_ERRORS = 3
_RECENT = 56


def replay_orders(
    forecast: Forecast,
    actuals: Frame,
    underage_cost: Any = None,
    overage_cost: Any = None,
    *,
    service_level: Any = None,
    on_hand: Any = 0,
    on_order: Any = 0,
    pack_size: Any = 1,
    minimum_order: Any = 0,
    orders: Frame | None = None,
) -> Frame:
    """What ordering from a forecast would have cost, beside two policies that need no distribution.

    "point forecast" stocks the learner's forecast. "normal safety stock" adds `z` times the root mean square of
    each item's own backtest errors over the same steps.

    Args:
        forecast: any `Forecast`, totals included.
        actuals: the target of each series and date in the forecast; a total adds them up itself.
        underage_cost: as in `newsvendor`.
        overage_cost: as in `newsvendor`.
        service_level: as in `newsvendor`.
        on_hand: as in `newsvendor`.
        on_order: as in `newsvendor`.
        pack_size: as in `newsvendor`.
        minimum_order: as in `newsvendor`.
        orders: a keyed frame with an `order` column, to score in place of the newsvendor orders. If they were
            placed under a budget, mind that the other two policies have none.

    Returns:
        A row for each `policy`: total `cost`, the share of rows without a stock-out (`in_stock_rate`),
        `fill_rate`, and the units `ordered`, `short` and `left_over`.

    Raises:
        InputError: `forecast` is not a `Forecast`, `actuals` lacks a row, or a term is refused as in `newsvendor`.
        UnsupportedLevelError: a critical ratio is beyond what the scores support, and `orders` is not given.

    Examples:
        >>> from covercast import ConformalForecaster, replay_orders
        >>> from covercast.datasets import load_grocery
        >>> sales = load_grocery().head(730)
        >>> model = ConformalForecaster("auto", horizon=3).fit(sales[sales.ds < "2017-12-01"])
        >>> replay_orders(model.predict_distribution().total(), sales, underage_cost=4, overage_cost=1).policy.tolist()
        ['covercast', 'point forecast', 'normal safety stock']
    """
    if not isinstance(forecast, Forecast):
        raise InputError(f"replay_orders needs a Forecast, not {type(forecast).__name__}.")
    demand = Demand(forecast)
    deal = Terms.read(demand, underage_cost, overage_cost, service_level, on_hand, on_order, pack_size, minimum_order)
    y = forecast.realised(actuals)
    safety = norm.ppf(np.clip(deal.ratio, 1e-9, 1 - 1e-9)) * _own_error(forecast)

    def nearest(values: Floats) -> Floats:
        return np.where(forecast.distribution.discrete, np.rint(values), values)

    policies = {
        "covercast": best_order(demand, deal) if orders is None else demand.values(orders, "order"),
        "point forecast": deal.reaching(nearest(forecast.point)),
        "normal safety stock": deal.reaching(nearest(forecast.point + safety)),
    }
    rows = []
    for policy, order in policies.items():
        short, over = np.maximum(y - deal.position - order, 0), np.maximum(deal.position + order - y, 0)
        rows.append(
            {
                "policy": policy,
                "cost": deal.underage @ short + deal.overage @ over,
                "in_stock_rate": np.mean(short == 0),
                "fill_rate": 1 - short.sum() / y.sum() if y.sum() > 0 else 1.0,
                "ordered": order.sum(),
                "short": short.sum(),
                "left_over": over.sum(),
            }
        )
    return forecast.keys.to_native(pd.DataFrame(rows))


def _own_error(forecast: Forecast) -> Floats:
    """Each row's error size. An item with too few backtest errors falls back on the spread of its history."""
    backtest, cells = forecast.complete_backtest(), forecast.cells
    squares = pd.DataFrame((backtest.actual - forecast.calibration.point(backtest)) ** 2).groupby(backtest.series)
    everyone = range(len(forecast.keys))
    mean, count = (
        table.reindex(everyone).to_numpy()[cells.series, cells.step] for table in (squares.mean(), squares.count())
    )
    pairs = cells.pairs
    recent = pd.DataFrame(pairs.panel.knowledge.evidence(pairs.series, pairs.origin, _RECENT))
    variance = recent.var(axis=1).fillna(0).to_numpy()[cells.pair] * pairs.periods[cells.step]
    return np.sqrt(np.where(count >= _FEWEST_ERRORS, mean, variance))
