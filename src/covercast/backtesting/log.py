"""Add the new rows of a forecast log to a backtest."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from covercast.backtesting.read import ROUNDING, observed_rows, read_forecasts, read_point_table, with_history
from covercast.backtesting.result import Backtest
from covercast.core.arrays import Floats
from covercast.errors import DataWarning, InputError, caller_stacklevel
from covercast.learners.prediction import Prediction, map_arrays
from covercast.panel.frames import Frame, numeric_column, to_pandas
from covercast.panel.panel import Panel


def with_log(fitted: Backtest, panel: Panel, frame: Frame, needed: Sequence[str], gaps: str | None) -> Backtest:
    """The backtest on a later panel, with a log's forecasts and targets. A forecast made again replaces the old one."""
    columns = panel.keys.columns
    table = read_point_table(frame, fitted, "forecasts")
    if not {*fitted.models} & {*table}:
        if columns.target not in table or "cutoff" in table or table[columns.target].isna().all():
            raise InputError(
                f"forecasts has neither the columns {list(needed)}, nor just actuals in '{columns.target}'."
            )
        return replace(fitted, panel=with_history(panel, frame, gaps, "forecasts"))
    to_pandas(table, "forecasts", [columns.id, columns.time])
    if absent := [name for name in needed if name not in table]:
        raise InputError(f"forecasts lacks the columns {absent}. If those are no models, fit again with models=.")
    if table.empty:
        return replace(fitted, panel=panel)
    # Its steps count from the history as it was before its own targets came.
    given = [name for name in fitted.models if name in table]
    new = read_forecasts(panel, table, given, "forecasts", fitted.horizon)[0]
    panel = new.panel
    if columns.target in table:
        panel = with_history(panel, _news(panel, observed_rows(table, columns)), "unknown", "forecasts")
    at = new.positions_in(fitted)
    added, size = np.flatnonzero(at < 0), len(fitted)
    at[added] = size + np.arange(len(added))

    def merged(old: Floats, values: Floats) -> Floats:
        out = np.concatenate([old, np.full((len(added), fitted.horizon), np.nan)])
        out[at] = np.where(is_given, values, out[at])
        return out

    is_given = ~np.isnan(next(iter(new.predictions.values())).point)
    blank = Prediction(np.full(is_given.shape, np.nan))
    predictions = map_arrays(merged, fitted.predictions, dict.fromkeys(fitted.predictions, blank) | new.predictions)
    series, origin = np.append(fitted.series, new.series[added]), np.append(fitted.origin, new.origin[added])
    return Backtest(panel, series, origin, predictions).sorted()


def _news(panel: Panel, observed: pd.DataFrame) -> pd.DataFrame:
    """The outcomes that the panel lacks. A log that is sent again must not undo a correction."""
    keys, columns = panel.keys, panel.keys.columns
    series, periods = keys.find(observed[columns.id]), keys.periods(observed, "forecasts")
    held = panel.targets(series, periods, 1)[:, 0]
    differs = np.abs(numeric_column(observed, columns.target, "forecasts") - held) > ROUNDING * np.abs(held)
    if differs.any():
        warnings.warn(
            f"The stored '{columns.target}' is kept where forecasts has another, at "
            f"{keys.describe(series[differs], periods[differs])}. To correct an actual, pass it in history.",
            DataWarning,
            stacklevel=caller_stacklevel(),
        )
    return observed[np.isnan(held)]
