"""What an MLForecast, its options or its subclass may not do."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from mlforecast import MLForecast

from covercast.errors import InputError
from covercast.learners.adapters import AdapterOptions
from covercast.panel.frames import a_few

_NOT_PASSED_ON = {"self", "df", "id_col", "time_col", "target_col", "static_features", "prediction_intervals"}


def check_options(options: AdapterOptions) -> None:
    if "prediction_intervals" in options.fit:
        raise InputError("Leave prediction_intervals out: covercast makes the intervals.")
    options.check(set(inspect.signature(MLForecast.fit).parameters) - _NOT_PASSED_ON, "an MLForecast")


def check_steps(options: Mapping[str, Any], horizon: int) -> None:
    """A direct model needs a regressor for every step."""
    if (options.get("max_horizon") or horizon) < horizon:
        raise InputError(
            f"max_horizon must be at least the horizon, {horizon}, but is {options['max_horizon']}. "
            f"Pass max_horizon={horizon} to fit."
        )
    steps = range(1, horizon + 1)
    if missing := sorted(set(steps).difference(options.get("horizons") or steps)):
        raise InputError(
            f"horizons must hold every step up to the horizon, {horizon}, but lacks {a_few(missing)}. "
            f"Pass max_horizon={horizon} to fit in its place."
        )


def check_data_is_kept(untrained: Any, trained: Any, table: pd.DataFrame) -> None:
    """Forecasts start from the stored history, which a subclass's `fit` never gets to change."""
    plain, ts = copy.deepcopy(untrained.ts), trained.ts
    plain.freq = ts.freq
    plain._fit(table, ts.id_col, ts.time_col, ts.target_col, ts.static_features, weight_col=ts.weight_col)
    ours, theirs = (pd.Series(each.ga.data[each.ga.indptr[1:] - 1], each.uids) for each in (plain, ts))
    dates = [name for each in ts.date_features for name in ts._compute_date_feature(ts.last_dates, each)]
    added = set(ts.features_order_).difference(table, ts.transforms, dates)
    if added or not np.allclose(ours.reindex(theirs.index), theirs, atol=0, equal_nan=True):
        raise InputError(
            f"{type(untrained).__name__} changes the {f'columns {sorted(added)}' if added else 'target'} as it "
            "fits, which covercast cannot repeat on new rows. Use target_transforms, or change the frame first."
        )
