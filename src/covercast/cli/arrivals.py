"""Add a night's sales to the model, and say what they changed."""

import logging
from functools import partial

import pandas as pd

import covercast
from covercast.cli import closures, ledger
from covercast.cli.guards import Doubt, with_known_labels
from covercast.cli.models import flag_roles
from covercast.cli.night_guards import NightCheck, Stored
from covercast.cli.state import LINES, State
from covercast.cli.writing import to_parquet
from covercast.panel.calendar import Calendar
from covercast.panel.frames import restated
from covercast.panel.frequency import frequency_of
from covercast.reading.layout import Layout
from covercast.reading.summing import by_day, periods_of, whole_periods
from covercast.reading.table import stamp

log = logging.getLogger(__name__)


def take_in(
    model: covercast.ConformalForecaster,
    sales: pd.DataFrame,
    stockouts: pd.DataFrame | None,
    events: pd.DataFrame | None,
    layout: Layout,
    state: State,
) -> tuple[pd.DataFrame, dict[str, int], list[Doubt]]:
    """Update the model, and score the issued forecasts that the sales bear on.

    Returns:
        The history's totals by date; the counts of new dates, new series and scored forecasts; and any doubts.
    """
    panel, latest = model.backtest_.panel, model.history(last=1)
    before, tonight = ledger.date_totals(panel), with_known_labels(sales, panel.features, layout)
    stored = Stored(before["sold"], partial(ledger.rows_since, panel))
    sales = tonight
    if layout.summed_to:
        lines = pd.read_parquet(state.get(LINES))
        sales, days, tonight = _summed_with_stored(tonight, lines, layout, state)
        stored = Stored.of(days, layout)
    flag = flag_roles(sales, layout).get("stockout_col")
    if model.columns_.stockout and flag is None and stockouts is None:
        log.warning("No stock-outs came tonight, so these sales are taken as demand. Pass --stockouts if any ran out.")
    panel = model.update(
        _with_stored_statics(sales, latest, layout),
        flag,
        stockouts=stockouts,
        closures=closures.remembered(state),
        events=events,
    ).backtest_.panel
    totals = ledger.date_totals(panel)
    arrived = totals.index[totals.ne(before.reindex(totals.index)).any(axis=1)]
    if len(new := pd.Index(sales[layout.id].unique(), dtype=object).difference(latest[layout.id])):
        log.info("New series: %d, such as %r.", len(new), new[0])
    silent = arrived.difference(sales[layout.time].unique()).difference(before.index)
    if len(silent := _missed_days(stored.totals.index, tonight[layout.time]) if layout.summed_to else silent):
        log.warning(
            "No rows came for %s (%d such dates in all), so %s. If a night was missed, send its file.",
            *(stamp(silent[0]), len(silent), "nothing was sold" if model.gaps == "zero" else "it is unknown"),
        )
    doubts = list(NightCheck(stored, tonight, layout, model.gaps == "zero", closures.remembered(state)).doubts())
    scored = ledger.score(state, layout, panel, arrived)
    return totals, {"new_dates": len(arrived), "new_series": len(new), "scored": scored}, doubts


def _summed_with_stored(
    tonight: pd.DataFrame, stored: pd.DataFrame, layout: Layout, state: State
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The whole periods that tonight's lines are in, or complete; and the days before tonight, and tonight's."""
    lines = restated(stored, tonight, [layout.id, layout.time]).sort_values([layout.time, layout.id], ignore_index=True)
    state.put(LINES, to_parquet(lines))
    days, since = by_day(lines, layout), min(stored[layout.time].max(), tonight[layout.time].min())
    sales = whole_periods(days, layout)
    sales = sales[sales[layout.time] >= periods_of(pd.Series([since]), str(layout.summed_to))[0]]
    if days is not lines:
        stored, tonight = by_day(stored, layout), days[days[layout.time].isin(tonight[layout.time].dt.normalize())]
        # Further lines of the last day restate nothing.
        tonight = tonight[tonight[layout.time] != stored[layout.time].max()]
    return sales.reset_index(drop=True), stored, tonight


def _missed_days(stored: pd.Index, tonight: pd.Series) -> pd.Index:
    """The dates since the last stored one that have no line, on weekdays that have had some."""
    if tonight.empty or (earlier := pd.DatetimeIndex(stored)).size < 2:
        return pd.Index([])
    coming = pd.date_range(earlier[-1], tonight.max(), freq=Calendar.through(earlier, frequency_of(earlier)).offset)[1:]
    return coming[coming.dayofweek.isin(earlier.dayofweek)].difference(tonight.unique())


def _with_stored_statics(sales: pd.DataFrame, latest: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Known items keep their static features, so a night's file may omit them, and a change stops nothing."""
    names = [name for name in layout.static if name not in layout.keys]
    if not names:
        return sales
    stored = latest[[layout.id, *names]].astype(object).set_index(layout.id)
    ids = sales[layout.id].to_numpy(object)
    known = stored.index.get_indexer(ids) >= 0
    tonight = sales.reindex(columns=names).astype(object)
    kept = stored.reindex(ids).set_axis(sales.index)
    if (moved := (tonight.notna() & (tonight != kept))[known].any()).any():
        log.warning("Changes to %s take effect at the next `covercast forecast`.", ", ".join(moved.index[moved]))
    kept[~known] = tonight[~known]
    return sales.assign(**{name: kept[name].astype(float if name in layout.numeric else object) for name in names})
