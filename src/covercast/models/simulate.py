"""Play a forecaster and its orders over past dates."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from tqdm.auto import tqdm

from covercast.backtesting.result import Backtest
from covercast.backtesting.run import read_for
from covercast.core.arrays import Ints, row_mean
from covercast.core.levels import check_count
from covercast.errors import InputError
from covercast.forecast.forecast import Forecast
from covercast.forecast.points import PointForecasts
from covercast.inventory.buyer import Buyer, orders_under
from covercast.inventory.items import Items
from covercast.inventory.prospects import Prospects
from covercast.inventory.replenishment import DEFAULT_TERMS
from covercast.inventory.simulation import Simulation
from covercast.inventory.stockroom import Stockroom, Trade
from covercast.inventory.textbook import Textbook, memory_of
from covercast.learners.adapters import AdapterOptions
from covercast.models.calibrated import check_seed
from covercast.models.forecaster import ConformalForecaster
from covercast.panel.frames import Columns, Frame, to_pandas
from covercast.panel.knowledge.endings import periods_behind
from covercast.panel.lookup import match_rows
from covercast.panel.panel import Panel
from covercast.panel.target import Target

_NAMES = {
    "id_col": "id",
    "time_col": "time",
    "target_col": "target",
    "stockout_col": "stockout",
    "closed_col": "closed",
}
_TABLES = ("stockouts", "closures")
# The odds of a cycle with no shortage, at each point of the curve of stock against fill.
_CURVE_ODDS = np.geomspace(0.25, 256, 11)


def simulate(
    model: ConformalForecaster,
    df: Frame,
    *,
    lead_time: Any,
    review_period: Any,
    n_reviews: int = 12,
    on_hand: Any = None,
    retrain_every: int | None = None,
    **options: Any,
) -> Simulation:
    """What ordering with `replenish` would have done over the last dates of a history, beside the textbook rules.

    A copy of the model is fitted on the dates before the first review, and is updated at each later one, so every
    order is out of sample. Stock carries over. Outcomes count from the first order's arrival, for the items that were
    on sale at the first review. Where sales were flagged as cut short, or are unknown, demand is estimated. The rules
    keep to packs and minimum orders, but not to a budget, a capacity or a supplier's minimum.

    Args:
        model: a forecaster with one model, whose horizon spans the lead time and review period. It is never changed.
            If it is fitted, the names and roles of its columns, and its events, are the default.
        df: the history, as `fit` takes it.
        lead_time: as in `replenish`. An uncertain one is drawn for each order, alike for all policies.
        review_period: as in `replenish`.
        n_reviews: how many orders to place; of the items that are reviewed least often, if that differs.
        on_hand: the stock at the first review. By default it is recent mean demand over the lead time and one period.
        retrain_every: the reviews after which the learner is trained again; by default never.
        **options: the other terms of `replenish`, such as its costs or `fill_rate`; and any options of `fit`.

    Returns:
        A `Simulation`, with frames of cost, fill, service and stock in all and by item, and the curve of stock
        against fill.

    Raises:
        InputError: the history is too short for so many reviews, or a term, `df` or an option is refused as in
            `replenish` and `fit`.

    Examples:
        >>> from covercast import ConformalForecaster, simulate
        >>> from covercast.datasets import load_grocery
        >>> model, sales = ConformalForecaster("auto", horizon=3), load_grocery().head(730)
        >>> result = simulate(model, sales, lead_time=1, review_period=2, fill_rate=95, n_reviews=2)
        >>> result.summary.policy.tolist()
        ['covercast', 'normal safety stock', 'best rule in hindsight']
    """
    if not isinstance(model, ConformalForecaster):
        raise InputError(f'simulate needs a model such as ConformalForecaster("auto", 14), not {type(model).__name__}.')
    if "open_orders" in options:
        raise InputError("simulate starts with nothing on order, so it takes no open_orders.")
    check_count(n_reviews, "n_reviews")
    if retrain_every is not None:
        check_count(retrain_every, "retrain_every")
    terms = {name: options.pop(name, default) for name, default in DEFAULT_TERMS.items()}
    terms |= {"lead_time": lead_time, "review_period": review_period}
    panel, options = _read(model, df, options)
    table = panel.as_given().filter([*df.columns])
    items, last_review = _items_and_span(model, panel, terms, n_reviews)
    buyer = Buyer.read(items, **terms)

    origin, first, calendar = int(items.origin[0]), int(panel.start.min()), panel.keys.calendar
    positions, real = panel.grid(items.series, np.full(len(items), first), periods_behind(panel)[1] - first + 1)
    demand, start = np.where(real, panel.knowledge.completed()[positions].clip(0), np.nan), origin + 1 - first
    demand[first + np.arange(demand.shape[1]) < panel.launch[items.series, None]] = np.nan
    memory = memory_of(calendar.days)
    if on_hand is None:
        opening = row_mean(demand[:, :start][:, -memory:]) * (buyer.policy.lead.mean + 1)
        opening = np.where(items.discrete, np.ceil(opening), opening)
    else:
        opening = items.values(on_hand, "on_hand", signed=buyer.policy.backorders)
    trade = Trade.of(
        buyer.policy, items.discrete, opening, demand[:, start:], last_review, check_seed(model.random_state)
    )
    times = np.flatnonzero(trade.is_review.any(axis=0))

    ours, others = Stockroom(trade), [Stockroom(trade) for _ in _CURVE_ODDS]
    settings = [buyer.policy.at_odds(odds) for odds in _CURVE_ODDS]
    forecasts = _forecasts(model, panel, table, items, origin + times, retrain_every, options)
    hidden = None if model.progress is None else not model.progress
    for now, forecast in zip(times.tolist(), tqdm(forecasts, "Reviews", len(times), disable=hidden), strict=True):
        prospects = Prospects.of(forecast, Items.of(forecast), buyer.policy)
        for room in (ours, *others):
            room.advance(now)
        ours.place(buyer.decide(prospects, ours.position, trade.is_review[:, now]).order)
        for room, order in zip(
            others, orders_under(prospects, settings, [room.position for room in others]), strict=True
        ):
            room.place(order)
    for room in (ours, *others):
        room.advance(trade.demand.shape[1])
    return Simulation.of(items, ours, others, Textbook.of(demand, start, times, buyer.policy, calendar.season, memory))


def _read(model: ConformalForecaster, df: Frame, options: dict[str, Any]) -> tuple[Panel, dict[str, Any]]:
    """The whole history, and the options of `fit` that give each column the role that it has there."""
    if hasattr(model, "state_"):
        own, present = model.columns_, to_pandas(df, "df").columns
        named = {
            option: getattr(own, role)
            for option, role in _NAMES.items()
            if option != "closed_col" or own.closed not in own.dynamic
        }
        named = {option: name for option, name in named.items() if name in present}
        options = named | {"static_features": own.static_features} | options
        if (events := model.backtest_.panel.events) is not None:
            options = {"events": events.table(options.get("time_col", Columns.time))} | options
    names = Columns(**{role: options[option] for option, role in _NAMES.items() if option in options})
    ours = (*_NAMES, *_TABLES, "static_features", "events")
    learners = {name: value for name, value in options.items() if name not in ours}
    asked = AdapterOptions(learners), names, options.get("static_features"), model.gaps, model.clean
    tables = map(options.get, _TABLES)
    panel = read_for(model.learner, df, *asked, *tables, country=model.country, events=options.get("events"))[-1]
    return panel, options | {"static_features": panel.keys.columns.static_features}


def _items_and_span(
    model: ConformalForecaster, panel: Panel, terms: dict[str, Any], n_reviews: int
) -> tuple[Items, int]:
    """The items that are on sale at the first review, and the periods from that to the last."""

    def on_sale(origin: int) -> Items:
        series = panel.keys.order[((panel.launch <= origin) & (panel.end >= origin))[panel.keys.order]]
        if not len(series):
            raise InputError(f"The history is too short for {n_reviews} reviews. Use more of it, or lower n_reviews.")
        at, pairs = np.full(len(series), origin), np.arange(len(series))
        features = panel.future(series, at, 1)
        points = PointForecasts(Backtest(panel, series, at, {}), np.zeros(0), pairs, 0 * pairs, features)
        discrete = Target(model.discrete, model.minimum, model.maximum).is_discrete(panel, series, at)
        return Items(points, np.full(len(series), model.horizon), discrete)

    today = periods_behind(panel)[1]
    policy = Buyer.read(on_sale(today - model.horizon), **terms).policy
    last_review = (n_reviews - 1) * int(policy.review.max())
    return on_sale(today - last_review - int(policy.cover.max())), last_review


def _forecasts(
    model: ConformalForecaster,
    panel: Panel,
    table: pd.DataFrame,
    items: Items,
    origins: Ints,
    retrain_every: int | None,
    options: dict[str, Any],
) -> Iterator[Forecast]:
    """The items' forecasts from each origin in turn, by a model that has seen nothing later."""
    keys, columns = panel.keys, panel.keys.columns
    period, model = keys.periods(table, "df"), clone(model)
    declared = {name: to_pandas(options[name], name) for name in _TABLES if options.get(name) is not None}
    planned = [name for name in table if name in (*columns.dynamic, columns.closed)]
    for k, origin in enumerate(origins):
        seen = {name: rows[keys.periods_or_not(rows[columns.time])[0] <= origin] for name, rows in declared.items()}
        if not k:
            model.fit(table[period <= origin], **options | seen)
        else:
            model.update(table[(period > origins[k - 1]) & (period <= origin)], **seen)
        if k and retrain_every and k % retrain_every == 0:
            model.retrain()
        plan = None
        if planned:
            # Past an item's last row, that row's features stand in.
            wanted = model.future_frame(ids=items.ids)
            series = keys.find(wanted[columns.id])
            held = keys.table(series, np.minimum(keys.periods(wanted, "df"), panel.end[series]))
            plan = wanted.join(table[planned].iloc[match_rows(held, table, "df")].reset_index(drop=True))
        yield model.predict_distribution(X_df=plan, ids=items.ids)
