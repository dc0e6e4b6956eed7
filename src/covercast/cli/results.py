"""Ask a fitted model for its next forecast and orders, and write them out."""

import logging
from dataclasses import dataclass
from typing import Any

import pandas as pd

import covercast
from covercast.cli.options import Contents, Destinations
from covercast.cli.ordering.orders import arguments, check_complete, make_orders
from covercast.cli.ordering.terms import GivenTerms
from covercast.cli.writing import EXCEL_ROWS, write_table
from covercast.errors import InputError
from covercast.reading.flags import CLOSED
from covercast.reading.layout import Layout
from covercast.reading.spacing import on_own_weekdays
from covercast.reading.table import stamp
from covercast.storage.atomic import Drafts

log = logging.getLogger(__name__)

RANKING = "ranking"


@dataclass(frozen=True)
class Results:
    """A forecast as a distribution and as a table, its orders and exceptions, and what lay behind them."""

    distribution: covercast.Forecast
    table: pd.DataFrame
    orders: pd.DataFrame | None
    exceptions: pd.DataFrame
    plan: pd.DataFrame | None
    open_orders: Any = None


def _plan(model: covercast.ConformalForecaster, future: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    wanted = model.future_frame()[[layout.id, layout.time]]
    if wanted[layout.time].dtype.kind != future[layout.time].dtype.kind:
        raise InputError(f"Column {layout.time!r} must be dates in both the sales and --future, or in neither.")
    rows = layout.with_keys(wanted).assign(**{layout.id: wanted[layout.id]})
    values = [name for name in future if name in (*layout.dynamic, CLOSED)]
    keys = [name for name in future if name not in values]
    # A plan of closures alone may list just the closed dates.
    return rows.merge(future, on=keys, how="inner" if layout.dynamic else "left")[[layout.id, layout.time, *values]]


def _warn(ids: pd.Series, what: str) -> None:
    if len(ids):
        log.warning("%d series, such as %r, %s.", len(ids), ids.iloc[0], what)


def _series_to_forecast(model: covercast.ConformalForecaster, plan: pd.DataFrame | None, layout: Layout) -> pd.Series:
    """All but those that end early and have no plan, so that a discontinued item does not stop the run."""
    ends = model.history(last=1)
    ids, last = ends[layout.id], ends[layout.time].max()
    behind = ends[layout.time] < last
    planned = model.horizon if plan is None else ids.map(plan[layout.id].value_counts()).astype(float)
    unplanned = behind & (planned != model.horizon)
    early, mend = f"end before {stamp(last)}", "If they sold nothing since, give --gaps zero to `forecast`"
    _warn(ids[behind & ~unplanned], f"{early} and are forecast from their own ends. {mend}")
    _warn(ids[unplanned], f"{early} and are left out, as --future lacks the dates after their own ends")
    return ids[~unplanned]


def _series_to_order(model: covercast.ConformalForecaster, table: pd.DataFrame, layout: Layout) -> pd.Series:
    """All but those whose whole forecast is in the past. Integer steps need not share a calendar."""
    reach, recent = table.drop_duplicates(layout.id, keep="last"), model.history(last=2)
    # A series of one row may be a mistyped date.
    last = recent[layout.time][recent.duplicated(layout.id)].max()
    past = (reach[layout.time] <= last) & isinstance(last, pd.Timestamp)
    _warn(reach[layout.id][past], "get no order, as they ended a whole horizon or more ago")
    return reach[layout.id][~past]


def predict(
    model: covercast.ConformalForecaster,
    layout: Layout,
    contents: Contents,
    future: pd.DataFrame | None,
    terms: GivenTerms | None,
) -> Results:
    """Intervals for every model of the learner; quantiles and orders from the first."""
    plan = None if future is None else _plan(model, future, layout)
    ids, exceptions = _series_to_forecast(model, plan, layout), model.exceptions()
    distributions = [model.predict_distribution(X_df=plan, model=name, ids=ids) for name in model.models_]
    parts = []
    for distribution in distributions:
        parts.append(distribution.interval(contents.levels))
        if contents.quantiles:
            parts.append(distribution.ppf(contents.quantiles))
    table = pd.concat(parts, axis=1)
    table = table.loc[:, ~table.columns.duplicated()]
    if terms is None:
        return Results(distributions[0], table, None, exceptions, plan)
    first, live = distributions[0], _series_to_order(model, table, layout)
    demand = first if len(live) == len(ids) else model.predict_distribution(X_df=plan, model=first.model, ids=live)
    latest = model.history(last=1)
    items = terms.items(latest, layout)
    strangers = terms.strangers(items, layout)
    _warn(strangers, "are in the tables but have no history, and so no order. To order for them, use --new-items")
    if len(strangers):
        named = pd.DataFrame({layout.id: strangers, layout.time: table[layout.time].min(), "reason": "no history"})
        exceptions = pd.concat([exceptions.astype({layout.id: object}), named], ignore_index=True)
    items = items[items[layout.id].isin(live)]
    check_complete(terms, items, layout)
    values = arguments(terms, items, layout, first.keys.calendar, latest[layout.time].max())
    orders = make_orders(demand, values, terms.repeats)
    return Results(first, table, orders, exceptions, plan, values.get("open_orders"))


def write_results(
    batch: Drafts,
    model: covercast.ConformalForecaster,
    results: Results,
    layout: Layout,
    contents: Contents,
    to: Destinations,
    notes: dict[str, Any],
) -> None:
    """Draft the forecast, the orders, the exceptions and the report, whose ranking is kept in `notes`."""
    write_table(layout.with_keys(on_own_weekdays(results.table, layout)), batch.add(to.forecast_or_default()))
    if results.orders is not None:
        write_table(layout.with_keys(results.orders), batch.add(to.orders_or_default()))
    # An empty table still replaces yesterday's.
    if len(results.exceptions) or to.exceptions or to.exceptions_or_default().exists():
        write_table(layout.with_keys(results.exceptions.head(EXCEL_ROWS)), batch.add(to.exceptions_or_default()))
    if to.report:
        from covercast.report import write_report

        page = batch.add(to.report)
        orders = {"orders": results.orders, "open_orders": results.open_orders}
        cache = notes.setdefault(RANKING, {})
        write_report(model, page, forecast=results.distribution, level=contents.levels, cache=cache, **orders)
