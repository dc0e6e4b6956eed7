"""Forecast many (series, origin) pairs in one recursion, with a fitted MLForecast's own transforms.

Each pair is treated as a series of its own. That is exact when every feature and target transform looks at
one series only, which `is_exact` checks.
"""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from mlforecast import lag_transforms, target_transforms
from mlforecast.grouped_array import GroupedArray
from utilsforecast.processing import to_numpy

from covercast.core.arrays import Floats, Ints, offsets_of, ranges
from covercast.core.columns import canonical
from covercast.learners.adapters import target_dtype
from covercast.learners.prediction import to_columns
from covercast.learners.protocol import Request
from covercast.learners.transforms import Span

Predict = Callable[[str, Any, int, Ints], Floats]
Paths = tuple[dict[str, Floats], dict[str, Floats]]
"""Forecasts by column, and the transformed ones that it takes to resume them."""

_CHUNK_VALUES = 4_000_000
_CHUNK_PAIRS = 50_000
_LONGEST_WARM_UP = 20_000
_UNBOUNDED = np.iinfo(np.int32).max


def is_exact(ts: Any) -> bool:
    """Whether stacking gives what MLForecast would, origin by origin."""
    plain_lags = all(
        isinstance(transform, tuple) or type(transform).__module__ == lag_transforms.__name__
        for transform in ts.transforms.values()
    )
    plain_targets = all(
        type(transform).__module__ == target_transforms.__name__
        and not isinstance(transform, target_transforms.BaseTargetTransform)
        for transform in ts.target_transforms or []
    )
    return plain_lags and plain_targets and not ts._get_pooled_tfms()


def differenced(ts: Any) -> int:
    """The periods that fixed differences use up, and that a search for the season needs."""
    transforms = ts.target_transforms or []
    searches = [t for t in transforms if isinstance(t, target_transforms.AutoSeasonalityAndDifferences)]
    return sum(sum(getattr(t, "differences", [])) for t in transforms) + sum(t.scaler_.max_diffs + 4 for t in searches)


def warm_up(ts: Any) -> int:
    """The periods before the first row with every lag feature."""
    local = {name: copy.deepcopy(t) for name, t in ts._get_local_tfms(ts.transforms).items()}
    probe = _grouped(np.arange(1.0, _LONGEST_WARM_UP), np.array([_LONGEST_WARM_UP - 1]))
    features = probe.apply_transforms({name: t for name, t in local.items() if not isinstance(t, tuple)})
    starts = [int(np.isnan(values).argmin()) for values in features.values()]
    return differenced(ts) + max([0, *starts, *ts.lag_transforms])


def chunks(ts: Any, history: Ints) -> list[Ints]:
    """Runs of pairs whose histories fit in bounded memory."""
    cost = np.maximum(np.minimum(history, _history_needed(ts)), _CHUNK_VALUES // _CHUNK_PAIRS)
    chunk = np.cumsum(cost) // _CHUNK_VALUES
    return np.split(np.arange(len(history)), np.flatnonzero(np.diff(chunk)) + 1) if len(history) else []


def _transformed(ts: Any, span: Span) -> tuple[Any, list[Any]]:
    """The end of each pair's transformed history, and the target transforms as they stand there."""
    history = span.history
    panel, first = history.panel, np.maximum(span.first, history.last + 1 - _history_needed(ts))
    fitted_until = history.last if _learns_nothing(ts) else span.fitted_until
    starts = np.array([first, fitted_until + 1])
    sizes = np.array([fitted_until + 1, history.last + 1]) - starts
    dtype = target_dtype(panel)
    early, late = (
        _grouped(panel.y[panel.rows(history.series, start, size)].astype(dtype), size)
        for start, size in zip(starts, sizes, strict=True)
    )
    scalers = copy.deepcopy(ts.target_transforms or [])
    for scaler in scalers:
        early = scaler.fit_transform(early)
        late = scaler.update(late) if len(late.data) else late
    kept = np.minimum(sizes[1], _window(ts))
    kept = np.array([np.minimum(sizes[0], _window(ts) - kept), kept])
    stops = np.cumsum(sizes).reshape(sizes.shape)
    values = np.concatenate([early.data, late.data])[ranges((stops - kept).T.ravel(), kept.T.ravel())]
    return _grouped(values, kept.sum(axis=0)), scalers


def forecast(ts: Any, request: Request, span: Span, leaders: dict[str, str], predict: Predict) -> Paths:
    """Each model's paths. A model whose leader is another one sees that model's lags, not its own."""
    history, scalers = _transformed(ts, span)
    features = _Features(ts, request)

    def restore(raw: Floats) -> Floats:
        values = _grouped(raw.astype(history.data.dtype).ravel(), np.full(len(raw), raw.shape[1]))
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
    features: "_Features",
    request: Request,
    raw: dict[str, Floats],
    leader: str,
    predict: Predict,
) -> None:
    transforms = copy.deepcopy(ts.transforms)
    if _window(ts) == _UNBOUNDED:
        # Expanding and exponentially weighted features keep running state, which this sets up.
        history.apply_transforms({name: t for name, t in transforms.items() if not isinstance(t, tuple)})
    for step in range(int(request.steps.max())):
        lags = history.apply_transforms(transforms, updates_only=True)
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
        self._statics = {name: values.array for name, values in (*keys.statics.items(), (keys.columns.id, keys.ids))}
        self._future = {name: values.array for name, values in request.features.items()}
        self._first = int(request.history.last.min()) + 1
        times = keys.calendar.times(np.arange(self._first, request.history.last.max() + 1 + request.horizon))
        self._dates = {
            name: np.asarray(values)
            for feature in ts.date_features
            for name, values in ts._compute_date_feature(times, feature).items()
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
        return _UNBOUNDED
    return 1 + max([0, *(transform.update_samples for transform in ts.transforms.values())])


def _history_needed(ts: Any) -> int:
    """The raw periods that a forecast reads; scalers read them all."""
    return _window(ts) + differenced(ts) if _learns_nothing(ts) else _UNBOUNDED


def _learns_nothing(ts: Any) -> bool:
    return all(type(transform) is target_transforms.Differences for transform in ts.target_transforms or [])


def _grouped(values: Any, sizes: Ints) -> Any:
    return GroupedArray(values, offsets_of(sizes).astype(np.int32))
