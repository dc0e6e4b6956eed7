"""The adapter for MLForecast."""

import copy
import inspect
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from mlforecast import MLForecast
from sklearn.utils.validation import has_fit_parameter

from covercast.core.arrays import Floats, Ints
from covercast.core.columns import parse_bound
from covercast.core.frozen import Frozen
from covercast.errors import InputError
from covercast.estimators import quantile_models
from covercast.learners import stacked
from covercast.learners.adapters import AdapterOptions, target_dtype
from covercast.learners.prediction import Predictions, from_columns
from covercast.learners.protocol import History, Learner, Request
from covercast.learners.relative import RelativeRegressor
from covercast.panel.calendar import is_polars_frequency
from covercast.panel.frames import is_text
from covercast.panel.panel import Panel

_NOT_PASSED_ON = {
    "self",
    "df",
    "id_col",
    "time_col",
    "target_col",
    "static_features",
    "horizons",
    "prediction_intervals",
}
_RECENCY = "recency_weight_"


@dataclass(frozen=True, eq=False)
class MLLearner(Frozen, Learner):
    """An MLForecast, always forecasting from the history that it is handed and never from its own.

    Both MLForecasts are pickled when saved, so nothing of ours stays inside them.

    Attributes:
        template: the untrained MLForecast.
        relative: whether each of its models is to be a `RelativeRegressor`.
        anchors_bounds: whether `-lo-` and `-hi-` models take their lags from their point model's path.
        fitted: a copy whose features and transforms are fitted.
        regressors: the trained models, by column.
    """

    template: Any
    options: AdapterOptions
    relative: bool = False
    anchors_bounds: bool = False
    fitted: Any = None
    regressors: dict[str, Any] = field(default_factory=dict)
    trained_until: int = 0

    @classmethod
    def wrap(cls, learner: Any, options: AdapterOptions, *_: object) -> Self:
        if "prediction_intervals" in options.fit:
            raise InputError("Leave prediction_intervals out: covercast makes the intervals.")
        options.check(set(inspect.signature(MLForecast.fit).parameters) - _NOT_PASSED_ON, "an MLForecast")
        template = copy.copy(learner)
        for state in [name for name in vars(template) if name.endswith("_")]:
            delattr(template, state)
        return cls(copy.deepcopy(template), options)

    @cached_property
    def outputs(self) -> Sequence[str]:  # type: ignore[override]
        return list(self.template.models)

    @cached_property
    def warm_up(self) -> int:  # type: ignore[override]
        keeps_incomplete_rows = not self.options.fit.get("dropna", True)
        return (stacked.differenced if keeps_incomplete_rows else stacked.warm_up)(self.template.ts)

    @cached_property
    def is_batched(self) -> bool:  # type: ignore[override]
        return stacked.is_exact((self.template if self.fitted is None else self.fitted).ts)

    @cached_property
    def takes_weights(self) -> bool:  # type: ignore[override]
        return all(has_fit_parameter(model, "sample_weight") for model in self.template.models.values())

    def with_quantiles(self, level: Sequence[float]) -> Self:
        template = copy.copy(self.template)
        if self.relative and level:
            template.models = quantile_models(template.models[self.outputs[0]], level, self.outputs[0])
        return replace(self, template=template, anchors_bounds=self.relative or not self.options.as_cross_validation)

    def fit(self, history: History, horizon: int) -> Self:
        if (self.options.fit.get("max_horizon") or horizon) < horizon:
            raise InputError(f"max_horizon must be at least the horizon, {horizon}.")
        if history.sizes.max(initial=0) <= self.warm_up:
            raise InputError(
                f"The learner's lags and differences need more than {self.warm_up} periods to train on, but the "
                f"longest series has {history.sizes.max(initial=0)}. Use shorter lags or more history."
            )
        history = history.take(history.sizes > stacked.differenced(self.template.ts))
        table, columns = _table(history), history.panel.keys.columns
        options = {
            "validate_data": False,
            **copy.deepcopy(dict(self.options.fit)),
            "id_col": columns.id,
            "time_col": columns.time,
            "target_col": columns.target,
            "static_features": [*([columns.id] if columns.id_is_feature else []), *columns.static],
        }
        if (weights := history.sample_weight()) is not None:
            table[_RECENCY] = weights * (table.pop(columns.weight) if columns.weight else 1.0)
            options["weight_col"] = _RECENCY
        mlf = copy.deepcopy(self.template)
        mlf.ts.freq, mlf.ts.date_features = history.panel.keys.calendar.offset, self._date_features(history.panel)
        if self.relative:
            mlf.models = {name: RelativeRegressor(model) for name, model in mlf.models.items()}
        with warnings.catch_warnings():
            # Short series are expected here, and the panel has been checked for gaps.
            warnings.filterwarnings("ignore", "The following series were dropped|Pooled.*validate_data")
            try:
                trained = self._train(mlf, table, options, history.panel, horizon)
            except ValueError as error:
                if "could not convert string" not in str(error):
                    raise
                text = [name for name in (*columns.static, *columns.dynamic) if table[name].dtype == "category"]
                raise InputError(
                    f"The learner's regressor cannot read the text features {text}. Encode them, or keep them "
                    f"from it with MLForecast(..., drop_auxiliary_columns={text})."
                ) from error
        mlf.models, mlf.models_, mlf.ts.date_features = self.template.models, {}, self.template.ts.date_features
        return replace(trained, fitted=mlf, trained_until=int(history.last.max()))

    def predict(self, request: Request) -> Predictions:
        history, ts = request.history, copy.copy(self.fitted.ts)
        ts.date_features = self._date_features(history.panel)
        usable = np.flatnonzero(history.sizes >= max(1, stacked.differenced(ts)))
        if self.is_batched:
            parts, route = [usable[pairs] for pairs in stacked.chunks(ts, history.sizes[usable])], self._stacked
        else:
            origins = history.last[usable]
            parts, route = [usable[origins == origin] for origin in np.unique(origins)], self._from_one_origin
        shape = len(request), request.horizon
        columns, state = {name: np.full(shape, np.nan) for name in self.outputs}, dict[str, Floats]()
        for pairs in parts:
            for held, found in zip((columns, state), route(ts, request.take(pairs)), strict=True):
                for name, values in found.items():
                    held.setdefault(name, np.full(shape, np.nan))[pairs] = values
        return from_columns(columns, state)

    def _train(self, mlf: Any, table: pd.DataFrame, options: dict[str, Any], panel: Panel, horizon: int) -> Self:
        return replace(self, regressors=mlf.fit(table, **options).models_)

    def _predict(self, name: str, X: Any, step: int, periods: Ints) -> Floats:
        """One model's forecast, in the transformed target, for rows of features."""
        model = self.regressors[name]
        return predict_complete(model[step] if isinstance(model, dict) else model, X)

    def _stacked(self, ts: Any, request: Request) -> stacked.Paths:
        anchors = {name: parse_bound(name)[0] for name in self.outputs}
        leaders = {name: own if self.anchors_bounds and own in anchors else name for name, own in anchors.items()}
        history, chosen_at = request.history, request.history.last
        if not self.options.as_cross_validation and ts.target_transforms:
            trained = self.trained_until - history.first >= self.warm_up
            chosen_at = np.where(trained, np.minimum(self.trained_until, chosen_at), chosen_at)
        return stacked.forecast(
            ts, replace(request, history=_with_coded_ids(history)), chosen_at, leaders, self._predict
        )

    def _from_one_origin(self, ts: Any, request: Request) -> stacked.Paths:
        """MLForecast's own `predict`, on every series that was live at the origin."""
        asked, horizon = _with_coded_ids(request.history), request.horizon
        panel, origin, columns = asked.panel, int(asked.last[0]), asked.panel.keys.columns
        series = np.flatnonzero((origin - panel.start + 1 >= max(1, stacked.differenced(ts))) & (panel.end >= origin))
        live = replace(asked, series=series, last=np.full(len(series), origin))
        table, X_df = _table(live), None
        if asked.weights is not None:
            table = table.drop(columns=columns.weight or []).assign(**{_RECENCY: 1.0})
        if columns.dynamic:
            others = Request(live.take(~np.isin(series, asked.series)), horizon, request.steps)
            X_df = pd.concat([each.to_frame() for each in (replace(request, history=asked), others)], ignore_index=True)
            X_df = X_df.drop(columns=list(columns.static))
        # `predict` keeps `new_df` as its history, so it gets a copy.
        mlf = copy.copy(self.fitted)
        mlf.ts, mlf.models_ = (
            ts,
            {
                name: model if isinstance(model, dict) else Stepper(partial(self._predict, name), origin)
                for name, model in self.regressors.items()
            },
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Found null values")
            table = mlf.predict(horizon, new_df=table, X_df=X_df)
        rows = pd.Index(panel.keys.find(table[columns.id].iloc[::horizon])).get_indexer(asked.series)
        return {name: table[name].to_numpy(float).reshape(-1, horizon)[rows] for name in self.outputs}, {}

    def _date_features(self, panel: Panel) -> list[Any]:
        """The template's date features, for the pandas frames that every regressor takes."""
        ts, columns = self.template.ts, panel.keys.columns
        if not (columns.polars and (is_polars_frequency(ts.freq) or isinstance(ts.freq, int))):
            return list(ts.date_features)
        return [
            feature
            if ts.date_features_as_dummies and isinstance(feature, str)
            else _through_polars(feature, columns.dates)
            for feature in ts.date_features
        ]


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


def _table(history: History) -> pd.DataFrame:
    table, target = _with_coded_ids(history).to_frame(), history.panel.keys.columns.target
    table[target] = table[target].astype(target_dtype(history.panel))
    return table


def _with_coded_ids(history: History) -> History:
    """Text ids as categories, which MLForecast sorts many times as fast and regressors can read."""
    panel, ids = history.panel, history.panel.keys.ids
    if not is_text(ids):
        return history
    coded = pd.Series(pd.Categorical.from_codes(np.arange(len(ids)), ids), name=ids.name)
    return replace(history, panel=replace(panel, keys=replace(panel.keys, ids=coded)))


def _through_polars(feature: Any, as_dates: bool) -> Callable[[pd.Index], Any]:
    """A date feature written for Polars, for pandas times."""

    def compute(times: pd.Index) -> Any:
        import polars

        values = polars.Series(times.to_series())
        values = values.cast(polars.Date) if as_dates else values
        return (feature(values) if callable(feature) else getattr(values.dt, feature)()).to_numpy()

    compute.__name__ = feature.__name__ if callable(feature) else feature
    return compute
