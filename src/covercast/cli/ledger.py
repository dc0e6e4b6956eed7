"""Keep every forecast that was issued, and score it as its actuals arrive."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import covercast
from covercast.cli.state import State
from covercast.cli.writing import to_parquet
from covercast.core.arrays import ranges
from covercast.panel.frames import Columns, has_match
from covercast.panel.marks import STOCKOUT, STOCKOUT_COLUMN, closures_in
from covercast.panel.panel import Panel
from covercast.reading.layout import Layout
from covercast.reading.table import stamp

SCORES = "scores.parquet"
# Private names, which no column of the user's can share.
_DATE, _STEP = "__date", "__step"
_KEYS = ["date", "step", "model", "level"]
_MEANS = ["coverage", "width", "interval_score"]


def date_totals(panel: Panel) -> pd.DataFrame:
    """The rows, units, sales without returns and a checksum on each date. Where these change, actuals have arrived."""
    first, blank = int(panel.start.min()), np.isnan(panel.y)
    add_up, units = partial(np.bincount, ranges(panel.start - first, panel.sizes)), np.where(blank, 0, panel.y)
    # Weighted by id, so that sales moved from one item to another show.
    marked = np.repeat(1 + panel.keys.hashes / 2.0**64, panel.sizes)
    # A blank that is filled in, or a stock-out that is reported late, is news too.
    marked *= units if panel.marks is None and not blank.any() else units - blank / 2 + panel.marked(STOCKOUT) / 4
    sums = {"sum": add_up(marked), "units": add_up(units), "size": add_up()}
    sums["sold"] = add_up(np.maximum(units, 0)) if len(panel.negatives) else sums["units"]
    totals = pd.DataFrame(sums, panel.keys.calendar.times(first + np.arange(len(sums["size"]))))
    return totals[totals["size"] > 0]


def rows_since(panel: Panel, time: Any) -> pd.DataFrame:
    """Enough of each series' latest rows to hold all those from a time on."""
    return panel.as_given(max(1, int(panel.end.max()) - panel.keys.calendar.period_of(time) + 1))


def record(
    state: State, layout: Layout, totals: pd.DataFrame, forecast: pd.DataFrame, orders: pd.DataFrame | None
) -> None:
    """Store tonight's results, in place of any issued before from the same history."""
    # The count of rows tells apart two runs on one date that brought different series.
    day = f"{re.sub('[:+]', '', stamp(totals.index[-1]))}-{totals['size'].sum()}"
    name = f"issued/forecast-{day}.parquet"
    state.put(name, to_parquet(forecast))
    state.notes.setdefault("reaches", {})[name] = str(forecast[layout.time].max())
    if orders is not None:
        state.put(f"issued/orders-{day}.parquet", to_parquet(orders))


def take_up_issued(state: State, layout: Layout) -> None:
    """Note how far each forecast reaches, in a folder that had lost its manifest."""
    for name in (name for name in state.files if re.fullmatch(r"issued/forecast-[^.]+\.parquet", name)):
        if layout.time in (issued := pd.read_parquet(state.get(name))) and layout.id in issued:
            state.notes.setdefault("reaches", {})[name] = str(issued[layout.time].max())


def read_scores(state: State) -> pd.DataFrame:
    """One row per date, step, model and level, for every issued forecast whose actual is known."""
    if SCORES not in state.files:
        return pd.DataFrame(columns=[*_KEYS, *_MEANS, "n"])
    return pd.read_parquet(state.get(SCORES))


def _issued_for(state: State, layout: Layout, dates: pd.Index) -> Iterator[pd.DataFrame]:
    """The rows of each stored forecast that fall on these dates, oldest forecast first."""
    first = dates.min()
    for name, reach in state.notes.get("reaches", {}).items():
        # Old forecasts may have been deleted.
        if type(first)(reach) >= first and state.has(state.files[name]):
            issued = pd.read_parquet(state.get(name), read_dictionary=[layout.id])
            issued[_STEP] = issued.groupby(layout.id, observed=True).cumcount() + 1
            yield issued[issued[layout.time].isin(dates)].astype({layout.id: object})


def score(state: State, layout: Layout, panel: Panel, dates: pd.Index) -> int:
    """Score the issued forecasts for these dates afresh, so that late actuals count and repeats do not.

    Returns:
        How many forecasts were scored.
    """
    keys = [layout.id, layout.time]
    issued = [rows for rows in _issued_for(state, layout, dates) if len(rows)] if len(dates) else []
    if not issued:
        return 0
    history = rows_since(panel, min(rows[layout.time].min() for rows in issued))
    known = history[layout.time].isin(dates) & history[layout.target].notna()
    if (closed := closures_in(history, Columns(layout.id, layout.time, layout.target), "the history")) is not None:
        known &= (closed != 1) | (history[layout.target] != 0)
    actuals = history.loc[known, history.columns.intersection([*keys, layout.target, STOCKOUT_COLUMN])].astype(
        {layout.id: object}
    )
    # A series with no new sales is forecast again from the same origin. That is still one forecast.
    due = pd.concat(issued, keys=range(len(issued))).drop_duplicates([*keys, _STEP], keep="last")
    due = due[has_match(due, actuals, keys)]
    fresh = [_evaluate(rows, actuals, layout) for _, rows in due.groupby(level=0)]
    if not fresh:
        return 0
    scores = pooled(pd.concat(fresh, ignore_index=True), _KEYS)
    earlier = read_scores(state)
    if len(earlier):
        scores = pd.concat([earlier, scores]).drop_duplicates(_KEYS, keep="last").sort_values(_KEYS)
    state.put(SCORES, to_parquet(scores))
    return len(due)


def _evaluate(rows: pd.DataFrame, actuals: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    # Levels that only other nights asked for are empty here.
    rows = rows.dropna(axis=1, how="all").reset_index(drop=True)
    # With only their own dates' actuals, forecasts that ran high cannot be taken for totals.
    actuals = actuals.merge(rows[[layout.id, layout.time]])
    table = covercast.evaluate(rows.assign(**{_DATE: rows[layout.time]}), actuals, by=[_DATE, _STEP], **layout.roles)
    return table.rename(columns={_DATE: "date", _STEP: "step"})


def pooled(scores: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """The scores' means over groups of their rows, each forecast counting once."""
    sums = scores[_MEANS].mul(scores["n"], axis=0).assign(n=scores["n"]).groupby([scores[key] for key in by]).sum()
    return sums[_MEANS].div(sums["n"], axis=0).assign(n=sums["n"]).reset_index()
