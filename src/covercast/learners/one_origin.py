"""Forecast from one origin with an MLForecast's own `predict`, for what cannot be stacked."""

import copy
import warnings
from collections.abc import Iterable
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from mlforecast.target_transforms import BaseTargetTransform

from covercast.core.arrays import Floats
from covercast.errors import InputError
from covercast.learners import ml_frames, transforms
from covercast.learners.protocol import History, Request
from covercast.learners.stacked import Predict
from covercast.learners.transforms import Span


def whole_panel(ts: Any, asked: History) -> History:
    """Every series as it stood at the origin, in MLForecast's order, since each forecast may depend on them all."""
    origin, order = int(asked.last[0]), asked.panel.keys.order
    shown = replace(asked, series=order, last=np.minimum(asked.panel.end, origin)[order])
    shown = shown.take(shown.sizes >= max(1, transforms.differenced(ts)))
    pooled = ts._get_pooled_tfms()
    if any(mode != "local" for mode, *_ in pooled):
        check_up_to_date(shown)
    return shown.take(shown.last == origin) if pooled else shown


def check_up_to_date(history: History) -> None:
    last, keys = history.last.max(keepdims=True), history.panel.keys
    if (behind := history.last < last).any():
        raise InputError(
            f"The learner pools lag features over series, so it needs them all up to the same date, but "
            f"{keys.describe(history.series[behind])} end before {keys.calendar.times(last)[0]}. "
            'Add their rows, or pass gaps="zero" if they sold nothing.'
        )


def forecast(mlf: Any, request: Request, span: Span, predict: Predict) -> dict[str, Floats]:
    """Each model's paths. `span` holds the requested series, and any others that MLForecast is to see."""
    asked, horizon, columns = request.history, request.horizon, request.history.columns
    origin, mlf = int(asked.last[0]), copy.copy(mlf)
    mlf.ts = _with_history(mlf.ts, span)
    mlf.models_ = {
        name: {step: _Stepper(each, predict, name, origin, [step]) for step, each in model.items()}
        if isinstance(model, dict)
        else _Stepper(model, predict, name, origin, range(horizon))
        for name, model in mlf.models_.items()
    }
    names, future = list(mlf.models_), {"X_df": _future(request, span.history)} if columns.dynamic else {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Found null values")
        table = mlf.predict(horizon, **future)
    needed = [columns.id, columns.time, *names]
    if not isinstance(table, pd.DataFrame) or len(table) != len(span.history) * horizon or set(needed) - set(table):
        raise InputError(
            f"{type(mlf).__name__}.predict must give a pandas frame of {horizon} rows for each series, with the "
            f"columns {needed}."
        )
    series = asked.panel.keys.find(table[columns.id])
    order = np.lexsort((pd.factorize(table[columns.time], sort=True)[0], series)).reshape(-1, horizon)
    rows = order[np.searchsorted(series[order[:, 0]], asked.series)]
    return {name: table[name].to_numpy(float)[rows] for name in names}


def _with_history(trained: Any, span: Span) -> Any:
    """A copy of a trained `TimeSeries` that stands at the span's end."""
    ts, table = copy.copy(trained), ml_frames.table(span.history, span.first)
    targets, fitted = transforms.transformed(trained, span)
    ts.transforms, ts.target_transforms = copy.deepcopy(ts.transforms), [_Given(targets.data)] if fitted else None
    ts._fit(table, ts.id_col, ts.time_col, ts.target_col, ts.static_features, weight_col=span.history.columns.weight)
    ts._initialize_lag_transform_states()
    ts.target_transforms, ts.features_order_ = fitted or None, trained.features_order_
    return ts


def _future(request: Request, shown: History) -> pd.DataFrame:
    """`X_df` for all the series shown. The request may hold only some, and labels that the panel does not."""
    table, others = request.to_frame(), shown.take(~np.isin(shown.series, request.history.series))
    if len(others):
        rest = Request(others, request.horizon, np.full(len(others), request.horizon)).to_frame()
        labels = {name: dtype for name, dtype in table.dtypes.items() if dtype == "category"}
        table = pd.concat([table, rest.astype(labels)], ignore_index=True)
    return table.drop(columns=list(shown.columns.static))


class _Given(BaseTargetTransform):
    """Hands MLForecast a transformed target, whose missing values it would refuse in the frame itself."""

    def __init__(self, values: Floats) -> None:
        self._values = values

    def fit_transform(self, df: pd.DataFrame) -> pd.DataFrame:
        return df.assign(**{self.target_col: self._values})

    def inverse_transform(self, df: pd.DataFrame) -> pd.DataFrame:
        return df


class _Stepper:
    """Stands in for a regressor in MLForecast's recursion, and knows which period each call is for."""

    def __init__(self, model: Any, predict: Predict, name: str, origin: int, steps: Iterable[int]) -> None:
        self._model, self._predict, self._name, self._origin, self._steps = model, predict, name, origin, cycle(steps)

    def __getattr__(self, name: str) -> Any:
        # A subclass's `predict` may read its models.
        return getattr(object.__getattribute__(self, "_model"), name)

    def predict(self, X: Any) -> Floats:
        step = next(self._steps)
        return self._predict(self._name, X, step, np.full(len(X), self._origin + 1 + step))
