"""Read forecasts that were made elsewhere."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from covercast.backtesting.result import Backtest
from covercast.core.arrays import Bools, Ints, ranges, run_index
from covercast.core.columns import canonical, parse_bound
from covercast.core.levels import check_count, check_forecast_size
from covercast.errors import InputError
from covercast.learners.columns import MEDIAN, as_bounds, bookkeeping, gather_quantiles, quantile_columns
from covercast.learners.prediction import from_columns
from covercast.limits import MAX_HORIZON
from covercast.panel.assemble import Observations, assemble
from covercast.panel.calendar import distinct_times
from covercast.panel.frames import Columns, Frame, holds_dates, is_polars, numeric_column, to_pandas
from covercast.panel.frequency import frequency_of
from covercast.panel.marks import ABSENT, CLOSED_NAMES, STOCKOUT_COLUMN
from covercast.panel.panel import Panel
from covercast.panel.read import admit_series, checked_targets, extend_panel, read_panel

_LOG = "the cross-validation frame"
# Nixtla rounds targets to float32.
ROUNDING = 1e-5
# A feature that is filled in on a smaller share of rows is an event, whose blanks mean none.
_RARE = 0.1
_FEW_GAPS = 0.01


def read_cross_validation(
    frame: Frame,
    history: Frame | None,
    names: Columns,
    groups: Sequence[str],
    models: Sequence[str] | None,
    freq: Any,
    as_named: Collection[str] = (),
    gaps: str | None = None,
) -> Backtest:
    """A backtest from a log of forecasts with their cutoffs. Any targets in it stand in for history that is missing.

    Quantile columns are gathered into their model, apart from those that a method asks for `as_named`. The features
    in use are those that both the log and the history have.
    """
    keys = [names.id, names.time]
    table = _with_text_names(to_pandas(frame, "The cross-validation frame", [*keys, "cutoff"]))
    if history is None and names.target not in table:
        raise InputError(f"The cross-validation frame has no column '{names.target}'. Add it, or pass history=.")
    table = table if names.target in table else table.assign(**{names.target: np.nan})
    is_observed = ~np.isnan(checked_targets(table, names, _LOG, blanks=True))
    past = table if history is None else to_pandas(history, "history", [*keys, names.target])
    flag = names.stockout or next((STOCKOUT_COLUMN for each in (table, past) if STOCKOUT_COLUMN in each), None)
    if flag is not None and flag not in past:
        to_pandas(table, "The cross-validation frame", [flag])
        past[flag] = np.nan
    names = replace(names, stockout=flag)
    extra = [column for column in table if column not in (*keys, "cutoff", names.target, flag)]
    if models is None:
        described = {*groups, *CLOSED_NAMES, *([] if history is None else past)}
        models = [c for c in extra if c not in described and pd.api.types.is_numeric_dtype(table[c])]
        counters = bookkeeping(table, models, names) + _outcomes(table, models, is_observed)
        models, extra = ([column for column in each if column not in counters] for each in (models, extra))
    models = [str(model) for model in models]
    to_pandas(table, "The cross-validation frame", models)
    if not models:
        raise InputError("The cross-validation frame has no forecast column.")
    statics = [column for column in extra if column not in models]
    observed = observed_rows(table[[*keys, names.target, *statics, *[flag] * (flag in table)]], names)
    times = [distinct_times(column)[1] for column in (table[names.time], table["cutoff"], past[names.time])]
    freq = freq or frequency_of(times[0].append(times[1:]))
    if history is None:
        if observed.empty:
            raise InputError(f"Column '{names.target}' of {_LOG} is blank throughout. Fill it in, or pass history=.")
        panel = _usable(read_panel(observed, names, freq, None, "missing", _LOG))
    else:
        for column in set(groups).intersection(statics).difference(past):
            past[column] = past[names.id].map(table.groupby(names.id, observed=True)[column].first())
        given = _usable(read_panel(past, names, freq, None, "zero" if gaps == "zero" else "missing", "history"))
        given = given.using(known_ahead(given, table))
        if gaps is None:
            _check_zeros_are_there(given)
        panel = with_history(given, observed, "unknown", _LOG)
        _check_agreement(given, panel)
    native = replace(panel.keys.columns, polars=is_polars(frame), dates=holds_dates(frame, names.time))
    panel = replace(panel, keys=replace(panel.keys, columns=native))
    sources = gather_quantiles(table, models, as_named)
    table = table.assign(**{name: table[column] for name, column in sources.items()})
    return read_forecasts(panel, table, list(sources), _LOG)[0]


def with_history(panel: Panel, history: Frame, gaps: str | None, name: str = "history") -> Panel:
    return extend_panel(panel, history, "zero" if gaps == "zero" else "missing", name, needs_features=False)


def known_ahead(panel: Panel, forecasts: pd.DataFrame) -> tuple[str, ...]:
    """The history's features that forecasts come with. One that they leave blank, such as revenue, is an outcome."""
    columns = panel.keys.columns
    shared = [name for name in sorted((*columns.dynamic, *columns.spare), key=str) if name in forecasts]
    return tuple(
        name for name in shared if forecasts[name].notna().all() or panel.features[name].notna().mean() < _RARE
    )


def _check_zeros_are_there(panel: Panel) -> None:
    """Small counts with gaps and not one zero are an export of sales. As unknowns, the gaps would inflate orders."""
    y, absent = panel.y[np.isfinite(panel.y)], panel.marked(ABSENT)
    if absent.mean() > _FEW_GAPS and (y % 1 == 0).all() and (y == 1).any() and not (y == 0).any():
        raise InputError(
            f"history has no zeros, and lacks {absent.sum():,} dates inside its series. Pass "
            'Calibrator(gaps="zero") if those had no sale, or gaps="unknown" if they were not recorded.'
        )


def observed_rows(table: pd.DataFrame, names: Columns) -> pd.DataFrame:
    """Each outcome once. A blank is a date that had not come when the row was written, and erases nothing."""
    return table[table[names.target].notna()].drop_duplicates([names.id, names.time, names.target])


def _outcomes(table: pd.DataFrame, candidates: Sequence[str], is_observed: Bools) -> list[str]:
    """The columns that are empty, or that are filled in only once the target is, as errors are."""
    filled = {column: table[column].notna().to_numpy() for column in candidates}
    waits = not is_observed.all() and is_observed.any()
    return [
        column
        for column, rows in filled.items()
        if len(filled) > 1 and (not rows.any() or (waits and not (rows & ~is_observed).any()))
    ]


def _usable(panel: Panel) -> Panel:
    """With all its features spare, less those that are neither numbers nor labels."""
    columns = panel.keys.columns
    kept = tuple(name for name in columns.dynamic if panel.features[name].dtype.kind in "biufO")
    return replace(panel, keys=replace(panel.keys, columns=replace(columns, dynamic=kept))).using(())


def read_point_table(frame: Frame, fitted: Backtest, name: str = "point_df") -> pd.DataFrame:
    """New forecasts, with their columns also under the names that `fitted` has for them."""
    table = _with_text_names(to_pandas(frame, name)).rename(columns=canonical)
    bounded = {model for model, q in map(parse_bound, table) if q is not None}
    unbounded = [model for model, each in fitted.predictions.items() if each.quantiles and model not in bounded]
    for model, quantiles in quantile_columns(list(table), fitted.models).items():
        owner = model or (unbounded[0] if len(unbounded) == 1 else MEDIAN)
        named = as_bounds(owner, quantiles).items()
        # A median does not stand in for a point forecast that had a name of its own.
        wanted = {*fitted.models} - {*table} - ({owner} if model is None and owner != MEDIAN else set())
        table = table.assign(**{bound: table[column] for bound, column in named if bound in wanted})
    return table


def _with_text_names(table: pd.DataFrame) -> pd.DataFrame:
    """Quantile columns may be labelled with numbers."""
    return table.rename(columns=str)


def _check_agreement(history: Panel, merged: Panel) -> None:
    series, periods = run_index(history.sizes), ranges(history.start, history.sizes)
    theirs = merged.y[merged.rows(np.arange(len(history.keys)), history.start, history.sizes)]
    differs = np.abs(theirs - history.y) > ROUNDING * np.abs(history.y)
    if differs.any():
        raise InputError(
            f"history and the cross-validation frame disagree on '{history.keys.columns.target}' at "
            f"{history.keys.describe(series[differs], periods[differs])}. Give both in the forecasts' own units."
        )


def read_forecasts(
    panel: Panel, table: pd.DataFrame, models: Sequence[str], name: str, horizon: int | None = None
) -> tuple[Backtest, Ints, Ints]:
    """Forecast rows as pairs and steps. Without a `cutoff` column, steps count from the end of a series'
    history if all its rows are within the horizon of that, and otherwise from its first row.

    Returns:
        The forecasts, and the pair and step (from 0) of each row.
    """
    keys, series = admit_series(panel.keys, table, name, need_statics=False)
    periods = keys.periods(table, name)
    if len(keys) > len(panel.keys):
        nothing = np.zeros(0, np.int64)
        panel = assemble(keys, Observations(nothing, nothing, np.zeros(0), pd.DataFrame()), "missing", name, panel)
    if "cutoff" in table:
        origins = keys.periods(table, name, "cutoff")
    else:
        first, last = (pd.Series(periods).groupby(series).transform(end).to_numpy() for end in ("min", "max"))
        end = panel.end[series]
        follows_history = (panel.sizes[series] > 0) & (first > end) & (last <= end + (horizon or 0))
        origins = np.where(follows_history, end, first - 1)
    step = periods - origins - 1
    if (step < 0).any():
        raise InputError(f"In {name}, {keys.describe(series[step < 0], periods[step < 0])} are not after their cutoff.")
    longest = check_count(int(step.max(initial=-1)) + 1, f"The horizon of {name}", horizon or MAX_HORIZON)
    horizon = horizon or longest
    _, first, pair = np.unique(origins * len(keys) + series, return_index=True, return_inverse=True)
    check_forecast_size(len(first), horizon, f"Give {name} fewer series or cutoffs.")
    twice = pd.Index(pair * horizon + step).duplicated()
    if twice.any():
        raise InputError(f"There are duplicate rows in {name}: {keys.describe(series[twice], periods[twice])}.")
    paths = {model: np.full((len(first), horizon), np.nan) for model in models}
    for model, cells in paths.items():
        cells[pair, step] = values = numeric_column(table, model, name)
        if not np.isfinite(values).all():
            where = keys.describe(series[~np.isfinite(values)], periods[~np.isfinite(values)])
            raise InputError(f"Column '{model}' of {name} is missing or infinite at {where}.")
    unsorted = Backtest(panel, series[first], origins[first], from_columns(paths))
    result = unsorted.sorted()
    return result, unsorted.positions_in(result)[pair], step
