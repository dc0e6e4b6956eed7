"""Ask a fitted model for its next forecast and orders, and write them out."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

import covercast
from covercast.batch.files.dialect import Dialect
from covercast.batch.files.table import column_name
from covercast.batch.files.writing import Drafts, write_table
from covercast.batch.layout import Layout
from covercast.batch.orders import Terms, make_orders
from covercast.batch.settings import Destinations, Request
from covercast.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Results:
    """A forecast as a distribution (if its method gives one) and as a table, and the orders that follow from it."""

    distribution: "covercast.Forecast | None"
    table: pd.DataFrame
    orders: pd.DataFrame | None


def read_future(path: str | None, layout: Layout, dialect: Dialect) -> pd.DataFrame | None:
    """The known-future features. A file without id columns, such as a calendar, holds for every item."""
    if not layout.dynamic:
        if path:
            log.warning("%s is not used: none of its features changed within a series in the history.", path)
        return None
    if path is None:
        raise InputError(f"Pass --future with the coming values of {', '.join(layout.dynamic)}.")
    dialect = replace(dialect, sheet=None)
    table = layout.open(Path(path), dialect)
    keys = [*(name for name in layout.keys if column_name(name) in table.cells), layout.time]
    future = layout.parse(table, [*keys, *layout.dynamic], dialect)
    if (repeats := future.duplicated(keys).to_numpy()).any():
        table.refuse(repeats, f"{' and '.join(keys)} repeat. Keep one row for each.")
    return future


def _plan(model: "covercast.ConformalForecaster", future: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    wanted = model.future_frame()[[layout.id, layout.time]]
    if wanted[layout.time].dtype.kind != future[layout.time].dtype.kind:
        raise InputError(f"Column {layout.time!r} must be dates in both the sales and --future, or in neither.")
    rows = layout.with_keys(wanted).assign(**{layout.id: wanted[layout.id]})
    keys = [name for name in future if name not in layout.dynamic]
    return rows.merge(future, on=keys)[[layout.id, layout.time, *layout.dynamic]]


def predict(
    model: "covercast.ConformalForecaster",
    layout: Layout,
    request: Request,
    future: pd.DataFrame | None,
    terms: Terms | None,
) -> Results:
    """Intervals for every model of the learner; quantiles and orders from the first."""
    plan = None if future is None else _plan(model, future, layout)
    if isinstance(model.method, covercast.TSCQR) and not request.quantiles and terms is None:
        return Results(None, model.predict_interval(request.levels, X_df=plan), None)
    distributions = [model.predict_distribution(X_df=plan, model=name) for name in model.models_]
    parts = []
    for distribution in distributions:
        parts.append(distribution.interval(request.levels))
        if request.quantiles:
            parts.append(distribution.ppf(request.quantiles))
    table = pd.concat(parts, axis=1)
    table = table.loc[:, ~table.columns.duplicated()]
    orders = None if terms is None else make_orders(distributions[0], table[layout.id], terms, layout)
    return Results(distributions[0], table, orders)


def write_results(
    batch: Drafts,
    model: "covercast.ConformalForecaster",
    results: Results,
    layout: Layout,
    request: Request,
    to: Destinations,
) -> None:
    """Draft the forecast, the orders and the report."""
    batch.write(to.forecast, partial(write_table, layout.with_keys(results.table)))
    if results.orders is not None:
        batch.write(to.orders_or_default(), partial(write_table, layout.with_keys(results.orders)))
    if to.report:
        from covercast.report import write_report

        page = partial(write_report, model, forecast=results.distribution, orders=results.orders, level=request.levels)
        batch.write(to.report, page)
