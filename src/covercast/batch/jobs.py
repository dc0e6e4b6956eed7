"""The first run and the nightly run."""

import logging
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import covercast
from covercast.batch import ledger, models
from covercast.batch.arrivals import take_in
from covercast.batch.destinations import check_results
from covercast.batch.drift import detect_drift
from covercast.batch.files.dialect import Dialect
from covercast.batch.files.writing import drafts, write_table
from covercast.batch.layout import Layout
from covercast.batch.orders import STOCK, Terms, check_terms, merge_terms, read_terms
from covercast.batch.results import predict, read_future, write_results
from covercast.batch.roles import read_sales
from covercast.batch.settings import LEVELS, Destinations, Method, Request, Retraining, Training
from covercast.batch.state import MANIFEST, State, locked_state
from covercast.core.levels import check_levels, check_probabilities
from covercast.errors import InputError, StateError

log = logging.getLogger(__name__)

Summary = dict[str, Any]


def forecast(
    training: Training,
    method: Method,
    request: Request,
    to: Destinations,
    folder: Path | None,
    wait: float,
    overwrite: bool,
) -> Summary:
    """Fit on a history, write the results, and start a state folder if one is named."""
    models.check_horizon(training.horizon)
    request = _checked(request, training.sales, folder, to)
    if method is Method.tscqr and (request.quantiles or request.terms):
        raise InputError("--method tscqr gives intervals only. For quantiles or orders, use another method.")
    future_file = Path(request.future) if request.future else None
    sales, layout = read_sales(training.sales, training.columns, training.dialect, future_file)
    future = read_future(request.future, layout, training.dialect)
    terms = _terms(request, to, layout, training.dialect)
    totals = ledger.date_totals(sales, layout)
    log.info("Read %s rows from %s, up to %s.", f"{len(sales):,}", training.sales, ledger.stamp(totals.index[-1]))
    with locked_state(folder, wait, create=True, fresh=overwrite) if folder else nullcontext() as state:
        if state and state.notes:
            _check_nothing_is_lost(state, sales, layout, totals)
        model = models.fit(training, sales, layout, method, request.levels)
        if state:
            if training.gaps == "zero":
                # The dates that were filled in are actuals too.
                sales = model.history()
                totals = ledger.date_totals(sales, layout)
            state.notes |= {"learner": training.learner, "trained": str(totals.index[-1])}
            ledger.score(state, layout, sales, totals.index)
        del sales
        return _issue(model, layout, training.dialect, request, future, terms, to, state, totals)


def update(
    path: Path,
    folder: Path,
    dialect: Dialect,
    retraining: Retraining,
    request: Request,
    to: Destinations,
    wait: float,
) -> Summary:
    """Take in new actuals, score what was issued for them, and issue the next forecast."""
    with locked_state(folder, wait) as state:
        layout, dialect, request = _recall(state, dialect, request)
        request = _checked(request, path, folder, to)
        table = layout.open(path, dialect, [layout.target])
        sales = layout.sales(table, dialect)
        future = read_future(request.future, layout, dialect)
        terms = _tonights_terms(state, request, to, layout, dialect)
        model = models.load(state)
        totals, news = take_in(model, sales, layout, state)
        log.info("Read %s rows from %s. New or changed dates: %d.", f"{len(sales):,}", path, news["new_dates"])

        last = totals.index[-1]
        untrained = int((totals.index > type(last)(state.notes["trained"])).sum())
        retrain = retraining.now or (retraining.every is not None and untrained >= retraining.every)
        if retrain:
            log.info("Retraining.")
            model.retrain()
            state.notes["trained"] = str(last)
        summary = _issue(model, layout, dialect, request, future, terms, to, state, totals)
        return summary | news | {"retrained": retrain} | _judge(state)


def _checked(request: Request, sales: Path, folder: Path | None, to: Destinations) -> Request:
    tables = [Path(file) for file in (request.future, *request.terms.values()) if isinstance(file, str)]
    check_results(to, bool(request.terms), [sales, *tables, *([folder / MANIFEST] if folder else [])])
    quantiles = check_probabilities(request.quantiles) if request.quantiles else []
    return replace(request, levels=check_levels(request.levels or LEVELS, "--level"), quantiles=quantiles)


def _terms(request: Request, to: Destinations, layout: Layout, dialect: Dialect) -> Terms | None:
    if not request.terms and not to.orders:
        return None
    terms = read_terms(request.terms, layout, dialect)
    check_terms(terms)
    return terms


def _tonights_terms(state: State, request: Request, to: Destinations, layout: Layout, dialect: Dialect) -> Terms | None:
    """As `_terms`, but orders that allowed for stock are never made again without tonight's."""
    terms = read_terms(request.terms, layout, dialect)
    if stale := [term for term in state.notes["stock"] if term not in terms]:
        reason = f"Earlier orders allowed for {' and '.join(stale)}, so new ones need tonight's (0 for none)."
        if to.orders or request.terms != state.notes["request"]["terms"]:
            raise InputError(reason)
        log.warning("No orders were written. %s", reason)
        return None
    return _terms(request, to, layout, dialect)


def _recall(state: State, dialect: Dialect, request: Request) -> tuple[Layout, Dialect, Request]:
    """The state's settings, overruled by those given tonight."""
    try:
        layout = Layout(**state.notes["layout"])
        known, earlier = Dialect(**state.notes["dialect"]), Request(**state.notes["request"])
    except (KeyError, TypeError) as error:
        raise state.damaged(MANIFEST) from error
    dialect = replace(known, **{name: value for name, value in asdict(dialect).items() if value is not None})
    given = {name: value for name, value in asdict(request).items() if value}
    given["terms"] = merge_terms(earlier.terms, request.terms)
    return layout, dialect, replace(earlier, **given)


def _check_nothing_is_lost(state: State, sales: pd.DataFrame, layout: Layout, totals: pd.DataFrame) -> None:
    """A refit may replace a state only with history of the same kind that spans all its sales."""
    stored, _, _ = _recall(state, Dialect(), Request())
    last = totals.index[-1]
    if (stored.keys, stored.roles, state.notes["time_type"]) != (layout.keys, layout.roles, _time_type(totals)):
        lost = "under other columns or another type or zone of time"
    elif last < type(last)(state.notes["last"]):
        lost = f"after {ledger.stamp(last)}"
    else:
        history = models.load(state).history()
        # An extract may omit the dates with no sale.
        old = _spans(history[history[layout.target] != 0], layout)
        new = old.join(_spans(sales, layout), how="left", rsuffix="_new")
        shorter = new.index[~((new["min_new"] <= new["min"]) & (new["max_new"] >= new["max"]))]
        if shorter.empty:
            return
        lost = f"for {len(shorter):,} series, such as {shorter[0]!r}"
    raise StateError(
        f"{state.folder} holds history that this file does not, {lost}. Add new sales with `covercast update`,"
        " or pass --overwrite to discard it."
    )


def _spans(sales: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    spans = sales.groupby(layout.id, observed=True)[layout.time].agg(["min", "max"])
    return spans.set_axis(spans.index.astype(object))


def _time_type(totals: pd.DataFrame) -> str:
    return f"{totals.index.dtype.kind} {getattr(totals.index, 'tz', None)}"


def _issue(
    model: "covercast.ConformalForecaster",
    layout: Layout,
    dialect: Dialect,
    request: Request,
    future: pd.DataFrame | None,
    terms: Terms | None,
    to: Destinations,
    state: State | None,
    totals: pd.DataFrame,
) -> Summary:
    """Draft the results, commit the state, then publish: results never run ahead of the state."""
    results = predict(model, layout, request, future, terms)
    last = totals.index[-1]
    with drafts() as batch:
        write_results(batch, model, results, layout, request, to)
        if state:
            if to.scores:
                batch.write(to.scores, partial(write_table, ledger.read_scores(state)))
            ledger.record(state, layout, totals, results.table, results.orders)
            state.put(models.MODEL, model.save)
            state.notes |= {
                "layout": asdict(layout),
                "dialect": asdict(replace(dialect, sheet=None)),
                "request": asdict(replace(request, terms=terms.lasting if terms else request.terms)),
                "stock": [term for term in STOCK if term in terms] if terms else state.notes.get("stock", []),
                "last": str(last),
                "time_type": _time_type(totals),
            }
            state.commit()
    log.info("Wrote %s.", ", ".join(map(str, batch.pending)))
    return {
        "series": int(results.table[layout.id].nunique()),
        "last_date": ledger.stamp(last),
        "horizon": model.horizon,
        "levels": request.levels,
        "forecast_rows": len(results.table),
        "units_ordered": None if results.orders is None else float(results.orders["order"].sum()),
        "files": [str(path) for path in batch.pending],
    }


def _judge(state: State) -> Summary:
    """How the issued forecasts have done so far."""
    scores = ledger.read_scores(state)
    if scores.empty:
        return {"coverage": [], "drift": None}
    overall = ledger.pooled(scores, ["model", "level"])
    for row in overall.itertuples():
        log.info("So far, %g%% intervals cover %.1f%% of %s.", row.level, 100 * row.coverage, f"{row.n:,} actuals")
    alarms = (detect_drift(rows) for _, rows in scores.groupby("model"))
    drift = next(filter(None, alarms), None)
    return {"coverage": overall.to_dict("records"), "drift": drift and asdict(drift)}
