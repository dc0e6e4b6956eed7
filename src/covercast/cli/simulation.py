"""Play the orders over past dates, and say what they would have done."""

import copy
import logging
import math
from pathlib import Path
from typing import Any

import pandas as pd

import covercast
from covercast.cli import models
from covercast.cli.destinations import check_destinations
from covercast.cli.options import LEVELS, MethodName, Playback, Training
from covercast.cli.ordering.checks import check_items, check_lengths, check_terms, span
from covercast.cli.ordering.names import REVIEW
from covercast.cli.ordering.orders import arguments, in_periods
from covercast.cli.ordering.terms import Given, GivenTerms, read_terms
from covercast.cli.writing import write_table
from covercast.errors import InputError
from covercast.inventory.simulation import OURS
from covercast.reading.side_tables import read_stockouts
from covercast.reading.summing import whole_periods
from covercast.storage.atomic import drafts

log = logging.getLogger(__name__)

_FILL_RATES = (0.8, 0.9, 0.95, 0.98, 0.99)
_HEADINGS = {
    "policy": "ordering by",
    "cost": "cost",
    "fill_rate": "demand served",
    "service_level": "cycles with no shortage",
    "stock": "mean stock",
    "wasted": "wasted",
}


def simulate_orders(
    training: Training, stockouts: Path | None, method: MethodName, given: Given, playback: Playback
) -> tuple[str, dict[str, Any]]:
    """Simulate, and write the results. Returns what to print, and the same facts for a JSON summary."""
    files = (training.sales, training.events, stockouts, *given.values())
    inputs = [Path(file) for file in files if isinstance(file, str | Path)]
    tables = [path for path in (playback.out, playback.curve) if path]
    check_destinations(tables, [playback.report] if playback.report else [], inputs)
    lines, layout = models.read_history(training)
    sales, ran_out = whole_periods(lines, layout), read_stockouts(stockouts, layout, training.dialect)
    terms = _playable(read_terms(given, given, layout, training.dialect))
    rows, calendar = sales.drop_duplicates(layout.id), models.calendar_of(sales, layout)
    items = terms.items(rows, layout)
    check_items(terms, items, layout)
    if not training.horizon:
        # A copy keeps the learner that has been built already.
        training = copy.copy(training)
        training.horizon = span(terms, items, calendar)
    models.check_horizon(training.horizon)
    check_lengths(terms, terms.items(models.latest(sales, layout), layout), calendar, training.horizon)

    model = models.build(training, sales, layout, method, list(LEVELS))
    if (every := playback.retrain_every) is None:
        review = in_periods(terms, REVIEW, items, calendar).round().fillna(training.horizon).min()
        every = math.ceil(models.steps_to_retrain(calendar) / review)
    log.info("Playing %d reviews.", playback.reviews)
    result = covercast.simulate(
        model,
        sales,
        n_reviews=playback.reviews,
        retrain_every=every or None,
        **arguments(terms, items, layout, calendar, sales[layout.time].max()),
        **models.fit_options(training, sales, layout),
        stockouts=ran_out,
    )
    with drafts() as batch:
        for path, table in ((playback.out, layout.with_keys(result.by_item)), (playback.curve, result.curve)):
            if path:
                write_table(table, batch.add(path))
        if playback.report:
            from covercast.report import write_report

            write_report(model, batch.add(playback.report), simulation=result)
    if batch.pending:
        log.info("Wrote %s.", ", ".join(map(str, batch.pending)))
    n_series = int(result.by_item[layout.id].nunique())
    facts = {"series": n_series, "reviews": playback.reviews, "horizon": training.horizon}
    records = {"summary": result.summary.to_dict("records"), "curve": result.curve.to_dict("records")}
    text = f"Over the last {playback.reviews} reviews of {n_series:,} series:\n\n{_in_words(result)}"
    return text, facts | records | {"files": [str(path) for path in batch.pending]}


def _playable(terms: GivenTerms) -> GivenTerms:
    if not terms.repeats:
        raise InputError("`simulate` plays repeat orders. Pass --review-period N, the steps from one to the next.")
    if coming := [term for term in ("on_order", "open_orders") if term in terms]:
        raise InputError(
            f"`simulate` starts in the past with nothing on order, so it cannot use {terms.spelt(coming[0])}."
        )
    check_terms(terms)
    return terms


def _in_words(result: covercast.Simulation) -> str:
    shown = result.summary.filter(list(_HEADINGS))
    shown = shown if shown["wasted"].any() else shown.drop(columns="wasted")
    rates = {_HEADINGS[name]: "{:.1%}".format for name in ("fill_rate", "service_level")}
    table = shown.rename(columns=_HEADINGS).to_string(index=False, formatters=rates, float_format=_amount)
    curve: pd.DataFrame = result.curve[result.curve["policy"] == OURS]
    # The points that were played, nearest to the usual targets: nothing is interpolated.
    nearest = curve.loc[[(curve["fill_rate"] - rate).abs().idxmin() for rate in _FILL_RATES]].drop_duplicates()
    points = [
        f"  Serving {row.fill_rate:.1%} of demand took a mean stock of {_amount(row.stock)}"
        + (f", and cost {_amount(row.cost)}." if "cost" in curve else ".")
        for row in nearest.itertuples()
    ]
    return "\n".join([table, "", "With covercast set to hold less or more:", *points])


def _amount(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"
