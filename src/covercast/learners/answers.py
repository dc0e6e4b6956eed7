"""Read a frame of forecasts that a function or another library gave."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from covercast.errors import InputError
from covercast.learners.columns import gather_quantiles
from covercast.learners.fallback import FALLBACK
from covercast.learners.prediction import Predictions, from_columns
from covercast.learners.protocol import Request
from covercast.panel.frames import a_few_rows, is_frame, numeric_column, to_pandas
from covercast.panel.lookup import match_rows


def read_answer(answer: Any, request: Request, name: str) -> Predictions:
    """A long frame of forecasts, in any order. A series that it leaves out was too short for the learner."""
    history, horizon = request.history, request.horizon
    keys, columns = history.panel.keys, history.columns
    if not is_frame(answer):
        raise InputError(f"{name} must be a frame of the id, the time and the forecasts, not {type(answer).__name__}.")
    table = to_pandas(answer, name, [columns.id, columns.time]).rename(columns=str)
    table = table.assign(**{name: np.asarray(each) for name, each in table.items() if each.dtype == "category"})
    wanted = request.to_frame()[[columns.id, columns.time]]
    series, named = keys.find(table[columns.id]), history.series
    table = table[np.isin(series, named)].reset_index(drop=True)
    rows = match_rows(wanted, table, name, every=False)
    is_stray = len(series) > 0 and (rows < 0).all()
    if (lacking := (rows < 0) & (np.repeat(np.isin(named, series), horizon) | is_stray)).any():
        where = a_few_rows(wanted, lacking, list(wanted))
        raise InputError(f"{name} has no row for {where}. It takes the {horizon} periods after each series' last.")
    given = {columns.id, columns.time, columns.target, "cutoff", *columns.static, *columns.dynamic}
    models = [each for each in table if each not in given and pd.api.types.is_numeric_dtype(table[each])]
    if not models:
        raise InputError(f"{name} has no column of forecasts beside {list(table)}. Name it after the model.")
    paths = {
        model: np.append(numeric_column(table, column, name), np.nan)[rows].reshape(-1, horizon)
        for model, column in gather_quantiles(table, models, (), trusted=True).items()
    }
    predictions, is_established = from_columns(paths), 2 * history.sizes.max() >= history.panel.sizes.max()
    for model, each in predictions.items():
        if is_established and np.isnan(each.point).all():
            raise InputError(f"{name} has no forecast in '{model}' from {history.sizes.max()} periods of history.")
    return {
        model: replace(each, state={FALLBACK: 1.0 * ~np.isfinite(each.point)}) for model, each in predictions.items()
    }
