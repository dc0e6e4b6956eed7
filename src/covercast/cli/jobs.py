"""The first run and the nightly run."""

import logging
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

import covercast
from covercast.cli import closures, ledger, models
from covercast.cli.arrivals import take_in
from covercast.cli.destinations import check_results, set_aside_old_orders
from covercast.cli.earlier import check_nothing_is_lost, recall, time_type
from covercast.cli.guards import Doubt, plan_doubts, stock_doubts, stop_at, with_known_labels
from covercast.cli.options import (
    LEVELS,
    Contents,
    Destinations,
    MethodName,
    Night,
    Retraining,
    SideTables,
    Training,
)
from covercast.cli.ordering.terms import GivenTerms, read_terms
from covercast.cli.ordering.tonight import check_against_sales, stock_notes, tonights_terms, wanted_terms
from covercast.cli.results import RANKING, predict, write_results
from covercast.cli.state import LINES, State, locked_state
from covercast.cli.undo import keep_for_undo
from covercast.cli.writing import to_parquet, write_table
from covercast.core.levels import check_levels, check_probabilities
from covercast.errors import InputError
from covercast.evaluation.drift import drift_in
from covercast.models.calibrated import saved_bytes
from covercast.reading.dialect import Dialect
from covercast.reading.events import read_events
from covercast.reading.layout import Layout
from covercast.reading.sales import read_later
from covercast.reading.side_tables import read_future, read_new_items, read_stockouts
from covercast.reading.spacing import Spacing, keep_calendar
from covercast.reading.summing import whole_periods
from covercast.reading.table import stamp
from covercast.storage.atomic import drafts

log = logging.getLogger(__name__)

Summary = dict[str, Any]


def forecast(
    training: Training,
    side: SideTables,
    method: MethodName,
    contents: Contents,
    to: Destinations,
    folder: Path | None,
    wait: float,
    overwrite: bool,
) -> Summary:
    """Fit on a history, write the results, and start a state folder if one is named."""
    models.check_horizon(training.horizon)
    contents = _checked(contents, [training.sales, training.items, training.events, *side.paths], folder, to)
    future_file = Path(contents.future) if contents.future else None
    lines, layout = models.read_history(training, future_file)
    sales, (stockouts, new_items) = whole_periods(lines, layout), _side_tables(side, layout, training.dialect)
    if sales.empty:
        raise InputError(f"{training.sales} does not span one whole period of --freq {training.freq}.")
    future = read_future(future_file, layout, training.dialect)
    terms = wanted_terms(read_terms(contents.terms, contents.terms, layout, training.dialect), contents, to)
    future, doubts = _plan_against(future, sales, layout)
    if terms:
        calendar = models.calendar_of(sales, layout)
        doubts += check_against_sales(terms, sales, new_items, layout, calendar, training.horizon)
    stop_at(doubts, side.accept)
    last = pd.Index(sales[layout.time].agg(["max"]))
    log.info("Read %s rows from %s, up to %s.", f"{len(sales):,}", training.sales, stamp(last[0]))
    with locked_state(folder, wait, create=True, fresh=overwrite) if folder else nullcontext() as state:
        if state and state.notes:
            check_nothing_is_lost(state, lines, layout, last, side.accept)
        elif state:
            ledger.take_up_issued(state, layout)
        model = models.build(training, sales, layout, method, contents.levels)
        options = models.fit_options(training, sales, layout)
        model.fit(sales, **options, stockouts=stockouts, closures=closures.remembered(state))
        model = model if new_items is None else model.add_items(new_items)
        totals = ledger.date_totals(model.backtest_.panel)
        if state:
            if layout.summed_to:
                state.put(LINES, to_parquet(lines))
            state.notes |= {"learner": training.learner, "trained": str(totals.index[-1]), RANKING: {}}
            ledger.score(state, layout, model.backtest_.panel, totals.index)
        del sales, lines
        return _issue(model, layout, training.dialect, contents, future, terms, to, state, totals)


def update(
    night: Night,
    side: SideTables,
    folder: Path,
    retraining: Retraining,
    contents: Contents,
    to: Destinations,
    wait: float,
) -> Summary:
    """Take in new actuals, score what was issued for them, and issue the next forecast."""
    with locked_state(folder, wait) as state:
        tonight = contents.terms
        layout, dialect, contents = recall(state, night.dialect, contents)
        contents = _checked(contents, [night.sales, night.items, night.events, *side.paths], folder, to)
        model, future_file = models.load(state), Path(contents.future) if contents.future else None
        calendar = model.backtest_.panel.keys.calendar
        keep_calendar(layout, calendar, Spacing(night.freq, night.sum))
        sales = read_later(night.sales, layout, dialect, night.items, future_file)
        (stockouts, new_items), future = _side_tables(side, layout, dialect), read_future(future_file, layout, dialect)
        terms = tonights_terms(state, read_terms(contents.terms, tonight, layout, dialect), tonight, contents, to)
        events = read_events(night.events, layout, dialect)
        totals, news, doubts = take_in(model, sales, stockouts, events, layout, state)
        model = model if new_items is None else model.add_items(new_items)
        log.info("Read %s rows from %s. New or changed dates: %d.", f"{len(sales):,}", night.sales, news["new_dates"])
        if layout.dynamic:
            future, in_plan = _plan_against(future, model.backtest_.panel.features, layout)
            doubts += in_plan
        if terms:
            latest = model.history(last=1)
            doubts += check_against_sales(terms, latest, None, layout, calendar, model.horizon)
            if "on_hand" in terms.tables and (earlier := state.notes.get("last_stock")):
                on_hand = terms.values("on_hand", terms.items(latest, layout)).sum()
                doubts += stock_doubts(on_hand, earlier, totals["units"].sum() - earlier["sold"])
        stop_at(doubts, side.accept)

        last = totals.index[-1]
        untrained = int((totals.index > type(last)(state.notes["trained"])).sum())
        every = models.steps_to_retrain(calendar) if retraining.every is None else retraining.every
        retrain = retraining.now or 0 < every <= untrained
        if retrain:
            log.info("Retraining.")
            model.retrain()
            state.notes["trained"] = str(last)
        summary = _issue(model, layout, dialect, contents, future, terms, to, state, totals)
        return summary | news | {"retrained": retrain} | _judge(state)


def _side_tables(side: SideTables, layout: Layout, dialect: Dialect) -> tuple[pd.DataFrame | None, pd.DataFrame | None]:
    return read_stockouts(side.stockouts, layout, dialect), read_new_items(side.new_items, layout, dialect)


def _checked(contents: Contents, inputs: list[Path | None], folder: Path | None, to: Destinations) -> Contents:
    tables = [Path(file) for file in (contents.future, *contents.terms.values()) if isinstance(file, str)]
    check_results(
        to, bool(contents.terms), [*filter(None, inputs), *tables, *([folder / State.manifest] if folder else [])]
    )
    quantiles = check_probabilities(contents.quantiles) if contents.quantiles else []
    return replace(contents, levels=check_levels(contents.levels or LEVELS, "--level"), quantiles=quantiles)


def _plan_against(
    future: pd.DataFrame | None, history: pd.DataFrame, layout: Layout
) -> tuple[pd.DataFrame | None, list[Doubt]]:
    if future is None:
        return None, []
    future = with_known_labels(future, history, layout)
    return future, list(plan_doubts(future, history, layout))


def _issue(
    model: covercast.ConformalForecaster,
    layout: Layout,
    dialect: Dialect,
    contents: Contents,
    future: pd.DataFrame | None,
    terms: GivenTerms | None,
    to: Destinations,
    state: State | None,
    totals: pd.DataFrame,
) -> Summary:
    """Draft the results, commit the state, then publish: results never run ahead of the state."""
    results = predict(model, layout, contents, future, terms)
    last = totals.index[-1]
    with drafts() as batch:
        write_results(batch, model, results, layout, contents, to, state.notes if state else {})
        if state:
            if to.scores:
                write_table(ledger.read_scores(state), batch.add(to.scores))
            ledger.record(state, layout, totals, results.table, results.orders)
            closures.remember(state, results.plan, layout)
            if terms:
                # The orders have trained the spread of totals, which tomorrow's update would otherwise do again.
                model.state_ = model.state_.keeping_totals()
            state.put(models.MODEL, saved_bytes(model))
            state.notes |= {
                "layout": asdict(layout),
                "dialect": asdict(replace(dialect, sheet=None)),
                "request": asdict(replace(contents, terms=terms.lasting if terms else contents.terms)),
                "stock": terms.stock if terms else state.notes.get("stock", []),
                "repeats": terms.repeats if terms else state.notes.get("repeats"),
                "last": str(last),
                "time_type": time_type(totals.index),
            }
            state.notes |= stock_notes(terms, results.orders, model, layout, totals)
            # A repeat of a run is no further night.
            sales = f"{totals['size'].sum()} {totals['sum'].sum()!r} {state.files.get(LINES)}"
            if sales != state.notes.get("sales"):
                keep_for_undo(state)
            state.notes["sales"] = sales
            state.commit()
        if results.orders is None:
            set_aside_old_orders(to)
    log.info("Wrote %s.", ", ".join(map(str, batch.pending)))
    return {
        "series": int(results.table[layout.id].nunique()),
        "last_date": stamp(last),
        "horizon": model.horizon,
        "levels": contents.levels,
        "forecast_rows": len(results.table),
        "units_ordered": None if results.orders is None else float(results.orders["order"].sum()),
        "exceptions": len(results.exceptions),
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
    drift = drift_in(scores)
    return {"coverage": overall.to_dict("records"), "drift": drift and asdict(drift)}
