"""The adapter for MLForecast."""

import copy
import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from mlforecast import MLForecast
from sklearn.utils.validation import has_fit_parameter

from covercast.core.arrays import Floats, Ints, ranges
from covercast.core.frozen import Frozen
from covercast.errors import InputError
from covercast.learners import stacked
from covercast.learners.protocol import BOUND_NAME, Paths, Request, Training, target_dtype
from covercast.panel.calendar import is_polars_frequency
from covercast.panel.frames import is_text
from covercast.panel.panel import Panel

_OURS = {"self", "df", "id_col", "time_col", "target_col", "static_features"}
_UNSUPPORTED = {"horizons", "prediction_intervals"}
_RECENCY = "recency_weight_"


@dataclass(frozen=True, eq=False)
class MLLearner(Frozen):
    """An MLForecast, always forecasting from the history that it is handed and never from its own."""

    template: Any
    training: Training
    fitted: Any = None
    trained_until: int = 0

    is_local = False

    @classmethod
    def wrap(cls, learner: Any, training: Training) -> Self:
        allowed = set(inspect.signature(MLForecast.fit).parameters) - _OURS - _UNSUPPORTED
        unknown = sorted(set(training.options) - allowed)
        if "prediction_intervals" in unknown:
            raise InputError("Leave prediction_intervals out: covercast makes the intervals.")
        if unknown:
            raise InputError(f"Unknown fit options {unknown}; an MLForecast takes {sorted(allowed)}.")
        if training.decay is not None:
            for name, model in learner.models.items():
                if not has_fit_parameter(model, "sample_weight"):
                    raise InputError(f"weighted_refit needs sample_weight, which the model '{name}' does not take.")
        template = copy.copy(learner)
        for state in [name for name in vars(template) if name.endswith("_")]:
            delattr(template, state)
        return cls(copy.deepcopy(template), training)

    @property
    def freq(self) -> Any:
        return self.template.freq

    @property
    def names(self) -> list[str]:
        return list(self.template.models)

    @cached_property
    def warm_up(self) -> int:
        keeps_incomplete_rows = not self.training.options.get("dropna", True)
        return (stacked.differenced if keeps_incomplete_rows else stacked.warm_up)(self.template.ts)

    @property
    def is_batched(self) -> bool:
        return stacked.is_exact((self.template if self.fitted is None else self.fitted).ts)

    def fit(self, panel: Panel, series: Ints, last: Ints, horizon: int) -> Self:
        if (self.training.options.get("max_horizon") or horizon) < horizon:
            raise InputError(f"max_horizon must be at least the horizon, {horizon}.")
        first = self.training.first_period(panel, series, last)
        if (last - first + 1).max(initial=0) <= self.warm_up:
            raise InputError(
                f"The learner's lags and differences need more than {self.warm_up} periods to train on, but the "
                f"longest series has {(last - first + 1).max(initial=0)}. Use shorter lags or more history."
            )
        usable = last - first >= stacked.differenced(self.template.ts)
        series, first, last = series[usable], first[usable], last[usable]
        table = self._table(panel, series, first, last)
        columns = panel.keys.columns
        options = {
            "validate_data": False,
            **copy.deepcopy(dict(self.training.options)),
            "id_col": columns.id,
            "time_col": columns.time,
            "target_col": columns.target,
            "static_features": [*([columns.id] if self.training.id_is_feature else []), *columns.static],
        }
        if self.training.decay is not None:
            weights = self.training.decay ** (last.max() - ranges(first, last - first + 1))
            table[_RECENCY] = weights * (table.pop(columns.weight) if columns.weight else 1.0)
            options["weight_col"] = _RECENCY
        with warnings.catch_warnings():
            # Short series are expected here, and the panel has been checked for gaps.
            warnings.filterwarnings("ignore", "The following series were dropped|Pooled.*validate_data")
            try:
                trained = self._train(self._fresh(panel), table, options, panel, horizon)
            except ValueError as error:
                if "could not convert string" not in str(error):
                    raise
                text = [name for name in (*columns.static, *columns.dynamic) if table[name].dtype == "category"]
                raise InputError(
                    f"The learner's regressor cannot read the text features {text}. Encode them, or keep them "
                    f"from it with MLForecast(..., drop_auxiliary_columns={text})."
                ) from error
        return replace(trained, trained_until=int(last.max()))

    def forecast(self, panel: Panel, request: Request) -> Paths:
        ts = self.fitted.ts
        history = request.origin - self.training.first_period(panel, request.series, request.origin) + 1
        usable = np.flatnonzero(history >= max(1, stacked.differenced(ts)))
        paths = request.blank(self.names)
        if self.is_batched:
            routes = [(usable[pairs], self._stacked) for pairs in stacked.chunks(ts, history[usable])]
        else:
            origins = request.origin[usable]
            routes = [(usable[origins == origin], self._from_one_origin) for origin in np.unique(origins)]
        for pairs, route in routes:
            for name, values in route(panel, request.take(pairs)).items():
                paths.setdefault(name, np.full((len(request), request.horizon), np.nan))[pairs] = values
        return paths

    def _train(self, mlf: Any, table: pd.DataFrame, options: dict[str, Any], panel: Panel, horizon: int) -> Self:
        return replace(self, fitted=mlf.fit(table, **options))

    def _predict(self, name: str, X: Any, step: int, periods: Ints) -> Floats:
        """One model's forecast, in the transformed target, for rows of features."""
        model = self.fitted.models_[name]
        return predict_complete(model[step] if isinstance(model, dict) else model, X)

    def _models_at(self, origin: int) -> dict[str, Any]:
        """What MLForecast's own `predict` should call."""
        return {
            name: model if isinstance(model, dict) else Stepper(partial(self._predict, name), origin)
            for name, model in self.fitted.models_.items()
        }

    def _stacked(self, panel: Panel, request: Request) -> Paths:
        leaders = {name: name for name in self.names}
        for name in self.names if self.training.anchor_bounds else []:
            match = BOUND_NAME.fullmatch(name)
            if match and match["model"] in leaders:
                leaders[name] = match["model"]
        first = self.training.first_period(panel, request.series, request.origin)
        chosen_at = request.origin
        if self.training.keep_differencing and stacked.chooses_differences(self.fitted.ts):
            trained = self.trained_until - first >= self.warm_up
            chosen_at = np.where(trained, np.minimum(self.trained_until, chosen_at), chosen_at)
        panel = _with_coded_ids(panel)
        history, scalers = stacked.transformed(self.fitted.ts, panel, request, first, chosen_at)
        return stacked.forecast(self.fitted.ts, panel, request, history, scalers, leaders, self._predict)

    def _from_one_origin(self, panel: Panel, request: Request) -> Paths:
        """MLForecast's own `predict`, on every series that was live at the origin."""
        origin, horizon, columns = int(request.origin[0]), request.horizon, panel.keys.columns
        live = (origin - panel.start + 1 >= max(1, stacked.differenced(self.fitted.ts))) & (panel.end >= origin)
        series = np.flatnonzero(live)
        origins = np.full(len(series), origin)
        history = self._table(panel, series, self.training.first_period(panel, series, origins), origins)
        if self.training.decay is not None:
            history = history.drop(columns=columns.weight or []).assign(**{_RECENCY: 1.0})
        X_df = None
        keys = _with_coded_ids(panel).keys
        if columns.dynamic:
            others = np.setdiff1d(series, request.series)
            features = [request.features(panel), panel.future(others, origins[: len(others)], horizon)]
            owners = np.repeat(np.concatenate([request.series, others]), horizon)
            periods = np.tile(origin + 1 + np.arange(horizon), len(series))
            X_df = keys.table(owners, periods, dict(pd.concat(features, ignore_index=True).items()))
        # `predict` keeps `new_df` as its history, so it gets a copy.
        mlf = copy.copy(self.fitted)
        mlf.models_ = self._models_at(origin)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Found null values")
            table = mlf.predict(horizon, new_df=history, X_df=X_df)
        rows = pd.Index(keys.find(table[columns.id].iloc[::horizon])).get_indexer(request.series)
        paths = {name: table[name].to_numpy(float).reshape(-1, horizon)[rows] for name in self.names}
        return {name: np.where(request.wanted, values, np.nan) for name, values in paths.items()}

    def _table(self, panel: Panel, series: Ints, first: Ints, last: Ints) -> pd.DataFrame:
        table = _with_coded_ids(panel).table(series, first, last)
        target = panel.keys.columns.target
        table[target] = table[target].astype(target_dtype(panel))
        return table

    def _fresh(self, panel: Panel) -> Any:
        """An unfitted copy that works on pandas frames, which every regressor takes."""
        mlf = copy.deepcopy(self.template)
        if panel.keys.columns.polars and (is_polars_frequency(self.freq) or isinstance(self.freq, int)):
            dummies = mlf.ts.date_features_as_dummies
            mlf.ts.date_features = [
                feature if dummies and isinstance(feature, str) else _through_polars(feature, panel.keys.columns.dates)
                for feature in mlf.ts.date_features
            ]
        mlf.ts.freq = panel.keys.calendar.offset
        return mlf


class Stepper:
    """Stands in for a regressor in MLForecast's recursion, and knows which period each call is for."""

    def __init__(self, predict: Callable[[Any, int, Ints], Floats], origin: int) -> None:
        self._predict, self._origin, self._step = predict, origin, -1

    def predict(self, X: Any) -> Floats:
        self._step += 1
        return self._predict(X, self._step, np.full(len(X), self._origin + 1 + self._step))


def predict_complete(model: Any, X: Any) -> Floats:
    """`model.predict`, with NaN for rows whose missing lags the model cannot take."""
    try:
        return np.ravel(model.predict(X))
    except ValueError:
        complete = np.asarray(pd.notna(X).all(axis=1))
        if complete.all():
            raise
    out = np.full(len(X), np.nan)
    if complete.any():
        out[complete] = np.ravel(model.predict(X[complete]))
    return out


def _with_coded_ids(panel: Panel) -> Panel:
    """Text ids as categories, which MLForecast sorts many times as fast and regressors can read."""
    ids = panel.keys.ids
    if not is_text(ids):
        return panel
    coded = pd.Series(pd.Categorical.from_codes(np.arange(len(ids)), ids), name=ids.name)
    return replace(panel, keys=replace(panel.keys, ids=coded))


def _through_polars(feature: Any, as_dates: bool) -> Callable[[pd.Index], Any]:
    """A date feature written for Polars, for pandas times."""

    def compute(times: pd.Index) -> Any:
        import polars

        values = polars.Series(times.to_series())
        values = values.cast(polars.Date) if as_dates else values
        return (feature(values) if callable(feature) else getattr(values.dt, feature)()).to_numpy()

    compute.__name__ = feature.__name__ if callable(feature) else feature
    return compute
