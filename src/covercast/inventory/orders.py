"""Newsvendor orders, and the gain of each further unit."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from covercast.core.arrays import Floats, Ints
from covercast.core.columns import ORDER_COLUMNS
from covercast.core.levels import check_count
from covercast.core.ranks import scores_needed
from covercast.errors import InputError, UnsupportedLevelError
from covercast.inventory.allocation import allocate, read_limits
from covercast.inventory.terms import Demand, Terms, expected_gain
from covercast.limits import MAX_VALUES
from covercast.panel.frames import Frame


def newsvendor(
    forecast: Any,
    underage_cost: Any = None,
    overage_cost: Any = None,
    *,
    service_level: Any = None,
    on_hand: Any = 0,
    on_order: Any = 0,
    pack_size: Any = 1,
    minimum_order: Any = 0,
    budget: float | None = None,
    unit_cost: Any = 1,
    capacity: float | None = None,
    unit_volume: Any = 1,
) -> Frame:
    """The order for each row with the lowest expected cost, or the smallest that reaches a service level.

    This is for a single buy; where stock carries over to the next order, use `replenish`.
    Each row is a decision of its own, so order for a lead time from `forecast.total(steps=...)`. Apart from
    `budget` and `capacity`, each value is a number, a mapping by id, a frame keyed by id (and perhaps time),
    or the name of a static column or a column of `X_df`. A discontinued item gets no order.

    Args:
        forecast: any `Forecast`, totals included, or a tabular predictive distribution.
        underage_cost: the cost of a unit of unmet demand.
        overage_cost: the cost of a unit left over.
        service_level: in place of costs, the chance of no stock-out to reach, in percent. Costs are then
            reported as if a unit short cost that fraction, and a unit over the rest.
        on_hand: stock already held; negative for back orders.
        on_order: stock that will arrive in time.
        pack_size: an order is a multiple of this. At 1, amounts that are not counts stay unrounded.
        minimum_order: an order is zero, or at least this.
        budget: the most that all orders together may cost. Items then share it by marginal benefit.
        unit_cost: what a unit takes of the budget.
        capacity: the most room that all orders together may take.
        unit_volume: what a unit takes of the capacity.

    Returns:
        A row for each of the forecast's: its keys, `critical_ratio`, `order`, `expected_cost`, `expected_shortage`,
        `expected_leftover`, `fill_rate` and `in_stock_probability`. A tabular distribution has no keys.

    Raises:
        InputError: `forecast` is not a distribution, there is not exactly one of a pair of costs and a service level,
            or a term is missing or out of range for some row.
        UnsupportedLevelError: a critical ratio is beyond what the scores support.

    Warns:
        DataWarning: a table names items that have no history.

    Examples:
        >>> from covercast import ConformalForecaster, newsvendor
        >>> from covercast.datasets import load_grocery
        >>> forecast = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730)).predict_distribution()
        >>> orders = newsvendor(forecast.total(steps=3), underage_cost=4, overage_cost=1, pack_size=6)
        >>> orders.critical_ratio.tolist(), (orders.order % 6).tolist()
        ([0.8, 0.8], [0.0, 0.0])
    """
    demand = Demand(forecast)
    terms = Terms.read(demand, underage_cost, overage_cost, service_level, on_hand, on_order, pack_size, minimum_order)
    demand.name_strangers(
        underage_cost, overage_cost, service_level, on_hand, on_order, pack_size, minimum_order, unit_cost
    )
    order = best_order(demand, terms)
    limits = read_limits(demand, budget, unit_cost, capacity, unit_volume)

    def gain(rows: Ints, before: Floats, after: Floats) -> Floats:
        stocks = terms.position[rows] + before, terms.position[rows] + after
        return expected_gain(demand.distribution.take(rows), terms.underage[rows], terms.overage[rows], *stocks)

    order = allocate(gain, terms.lots, order, limits)

    stock, distribution = terms.position + order, demand.distribution
    shortage, mean = distribution.shortage(stock), distribution.mean()
    leftover = np.maximum(stock - mean + shortage, 0)
    cost = terms.underage * shortage + terms.overage * leftover
    fill_rate = np.clip(1 - np.divide(shortage, mean, out=np.zeros_like(mean), where=mean > 0), 0, 1)
    answers = terms.ratio, order, cost, shortage, leftover, fill_rate, distribution.cdf(stock)
    return demand.frame(dict(zip(ORDER_COLUMNS, answers, strict=True)))


def best_order(demand: Demand, terms: Terms) -> Floats:
    """Cost is convex in the stock, so the best order is one of the two that can be placed around the quantile."""
    distribution = demand.distribution
    stock = distribution.ppf(terms.ratio)
    beyond = (stock == np.inf) | (distribution.pools.sizes[distribution.pool] == 0)
    if beyond.any():
        ratio, highest = terms.ratio[beyond].max(), distribution.highest_probability()[beyond].min()
        needs = f"takes {scores_needed(ratio):,} scores in a pool" if ratio < 1 else "has no finite order"
        raise UnsupportedLevelError(
            f"A critical ratio of {ratio:.6g} is beyond what the scores support for {demand.describe(beyond)}: it "
            f"{needs}, and the highest available is {np.floor(highest * 1e6) / 1e6:g}. Lower it, or use more "
            "windows or a wider pool."
        )
    stock = np.where(demand.is_over, terms.position, stock)
    above = terms.reaching(stock)
    if terms.by_service:
        return above
    below = terms.lots.below(stock - terms.position)
    rows = np.flatnonzero(below < above)
    if len(rows):
        stocks = terms.position[rows] + below[rows], terms.position[rows] + above[rows]
        worse = rows[expected_gain(distribution.take(rows), terms.underage[rows], terms.overage[rows], *stocks) <= 0]
        above[worse] = below[worse]
    return above


def marginal_benefit(forecast: Any, underage_cost: Any, overage_cost: Any, units: ArrayLike) -> Frame:
    """The expected gain of stocking each further unit: what it saves if it sells, less what it costs if not.

    Args:
        forecast: as in `newsvendor`.
        underage_cost: as in `newsvendor`.
        overage_cost: as in `newsvendor`.
        units: a maximum, for every unit from 1 up to it, or a list of units.

    Returns:
        A row for each forecast row and unit: the keys, `unit`, `sale_probability` and `marginal_benefit`. The key of a
        tabular distribution is `row`.

    Raises:
        InputError: `forecast` or a cost is refused as in `newsvendor`, or the units are negative or too many.

    Examples:
        >>> from covercast import ConformalForecaster, marginal_benefit
        >>> from covercast.datasets import load_grocery
        >>> forecast = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730)).predict_distribution()
        >>> list(marginal_benefit(forecast.total(), underage_cost=4, overage_cost=1, units=50))
        ['unique_id', 'ds', 'unit', 'sale_probability', 'marginal_benefit']
    """
    demand = Demand(forecast)
    terms, n_rows = Terms.read(demand, underage_cost, overage_cost), len(demand.distribution)
    n_units = check_count(units, "units") if np.ndim(units) == 0 else np.size(units)
    if n_rows * n_units > MAX_VALUES // 5:
        raise InputError(
            f"{n_rows:,} rows by {n_units:,} units is over the limit of {MAX_VALUES // 5:,}. Use fewer units."
        )
    grid = np.arange(1, n_units + 1) if np.ndim(units) == 0 else np.ravel(units)
    if not n_units or grid.dtype.kind not in "iuf" or not (np.isfinite(grid) & (grid >= 0)).all():
        raise InputError(f"units must be a maximum or a list of numbers that are not negative, not {units!r}.")
    rows, unit = np.repeat(np.arange(n_rows), n_units), np.tile(grid, n_rows)
    underage, overage = terms.underage[rows], terms.overage[rows]
    gain = expected_gain(demand.distribution.take(rows), underage, overage, unit - 1.0, unit + 0.0)
    sold = np.clip((gain + overage) / (underage + overage), 0, 1)
    return demand.frame({"unit": unit, "sale_probability": sold, "marginal_benefit": gain}, rows)
