"""Forecast many (series, origin) pairs in one recursion, with a fitted MLForecast's own transforms.

Each pair is treated as a series of its own. That is exact when every feature and target transform looks at
one series only, which `is_exact` checks.
"""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from mlforecast import lag_transforms
from utilsforecast.processing import to_numpy

from covercast.core.arrays import Floats, Ints, ranges
from covercast.core.columns import canonical
from covercast.learners import transforms
from covercast.learners.prediction import to_columns
from covercast.learners.protocol import Request
from covercast.learners.transforms import UNBOUNDED, Span, differenced, grouped
from covercast.panel.frames import array_of, arrays_of

Predict = Callable[[str, Any, int, Ints], Floats]
Paths = tuple[dict[str, Floats], dict[str, Floats]]
"""Forecasts by column, and the transformed ones that it takes to resume them."""

_CHUNK_VALUES = 4_000_000
_CHUNK_PAIRS = 50_000
_LONGEST_WARM_UP = 20_000


def is_exact(ts: Any) -> bool:
    """Whether stacking gives what MLForecast would, origin by origin."""
    plain_lags = all(
        isinstance(transform, tuple) or type(transform).__module__ == lag_transforms.__name__
        for transform in ts.transforms.values()
    )
    return plain_lags and all(map(transforms.is_built_in, transforms.of(ts))) and not ts._get_pooled_tfms()


def warm_up(ts: Any) -> int:
    """The periods before the first row with every lag feature."""
    local = {name: copy.deepcopy(t) for name, t in ts._get_local_tfms(ts.transforms).items()}
    probe = grouped(np.arange(1.0, _LONGEST_WARM_UP), np.array([_LONGEST_WARM_UP - 1]))
    features = probe.apply_transforms({name: t for name, t in local.items() if not isinstance(t, tuple)})
    starts = [int(np.isnan(values).argmin()) for values in features.values()]
    return differenced(ts) + max([0, *starts, *ts.lag_transforms])


def chunks(ts: Any, sizes: Ints) -> list[Ints]:
    """Runs of pairs whose histories, of these sizes, fit in bounded memory."""
    read = _window(ts) + differenced(ts) if transforms.learns_nothing(ts) else UNBOUNDED
    chunk = np.cumsum(np.maximum(np.minimum(sizes, read), _CHUNK_VALUES // _CHUNK_PAIRS)) // _CHUNK_VALUES
    return np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(chunk)) + 1) if len(sizes) else []


def forecast(ts: Any, request: Request, span: Span, leaders: dict[str, str], predict: Predict) -> Paths:
    """Each model's paths. A model whose leader is another one sees that model's lags, not its own."""
    targets, scalers = transforms.transformed(ts, span, _window(ts))
    kept = np.minimum(np.diff(targets.indptr), _window(ts))
    history, features = grouped(targets.data[ranges(targets.indptr[1:] - kept, kept)], kept), _Features(ts, request)

    def restore(raw: Floats) -> Floats:
        values = grouped(raw.astype(history.data.dtype).ravel(), np.full(len(raw), raw.shape[1]))
        for scaler in reversed(scalers):
            values = scaler.inverse_transform(values)
        return np.where(np.isnan(raw), np.nan, values.data.reshape(raw.shape)) if scalers else raw

    resumed = {name: values for each in request.known.values() for name, values in each.state.items()}
    known = {canonical(name): values for name, values in (resumed if scalers else to_columns(request.known)).items()}
    paths, state = {}, {}
    for leader in dict.fromkeys(leaders.values()):
        raw = {name: np.full((len(request), request.horizon), np.nan) for name in leaders if leaders[name] == leader}
        raw[leader][:] = known.get(canonical(leader), np.nan)
        _recurse(ts, history, features, request, raw, leader, predict)
        paths[leader] = restore(raw[leader])
        if scalers and request.history.panel.keys.columns.dynamic:
            state[leader] = raw[leader]
        for name in raw.keys() - {leader}:
            paths[name] = _restore_each_step(raw[name], raw[leader], restore) if scalers else raw[name]
    return paths, state


def _recurse(
    ts: Any,
    history: Any,
    features: _Features,
    request: Request,
    raw: dict[str, Floats],
    leader: str,
    predict: Predict,
) -> None:
    lag_features = copy.deepcopy(ts.transforms)
    if _window(ts) == UNBOUNDED:
        # Expanding and exponentially weighted features keep running state, which this sets up.
        history.apply_transforms({name: t for name, t in lag_features.items() if not isinstance(t, tuple)})
    for step in range(int(request.steps.max())):
        lags = history.apply_transforms(lag_features, updates_only=True)
        live = np.flatnonzero((step < request.steps) & np.isnan(raw[leader][:, step]))
        if len(live):
            X = features.at(step, live, lags)
            for name, values in raw.items():
                values[live, step] = predict(name, X, step, request.history.last[live] + 1 + step)
        if ts.max_horizon is None:
            history = history.append(np.ascontiguousarray(raw[leader][:, step]))


def _restore_each_step(bound: Floats, path: Floats, restore: Callable[[Floats], Floats]) -> Floats:
    """Undo the transforms with only one step moved off the point path, so that differences do not pile up."""
    out = np.empty_like(bound)
    for step in range(bound.shape[1]):
        out[:, step] = restore(np.column_stack([path[:, :step], bound[:, step]]))[:, step]
    return out


class _Features:
    """The regressor's input at each step."""

    def __init__(self, ts: Any, request: Request) -> None:
        keys = request.history.panel.keys
        self._ts, self._request = ts, request
        self._statics = arrays_of(keys.statics) | {keys.columns.id: array_of(keys.ids)}
        self._future = arrays_of(request.features)
        self._first = int(request.history.last.min()) + 1
        periods = np.arange(self._first, request.history.last.max() + 1 + request.horizon)
        self._dates = {
            name: np.asarray(values)
            for feature in ts.date_features
            for name, values in ts._compute_date_feature(keys.calendar.times(periods), feature).items()
        }

    def at(self, step: int, pairs: Ints, lags: dict[str, Floats]) -> Any:
        request = self._request
        sources = (
            (self._future, pairs * request.horizon + step),
            (self._statics, request.history.series[pairs]),
            (lags, pairs),
            (self._dates, request.history.last[pairs] + 1 + step - self._first),
        )
        columns = {
            name: next(source[name].take(rows) for source, rows in sources if name in source)
            for name in self._ts.features_order_
        }
        table = pd.DataFrame(columns, copy=False)
        return to_numpy(table) if self._ts.as_numpy else table


def _window(ts: Any) -> int:
    """The transformed periods that the lag features read."""
    if not all(getattr(transform, "_is_finite_window", False) for transform in ts.transforms.values()):
        return UNBOUNDED
    return 1 + max([0, *(transform.update_samples for transform in ts.transforms.values())])
