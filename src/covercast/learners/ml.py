"""The adapter for MLForecast."""

import copy
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from mlforecast import MLForecast
from sklearn.utils.validation import has_fit_parameter

from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.columns import parse_bound
from covercast.core.frozen import Frozen
from covercast.errors import InputError
from covercast.estimators import quantile_models
from covercast.learners import ml_checks, ml_frames, one_origin, stacked, transforms
from covercast.learners.adapters import AdapterOptions, overrides
from covercast.learners.prediction import Predictions, from_columns
from covercast.learners.protocol import History, Learner, Request
from covercast.learners.relative import RelativeRegressor, check_names
from covercast.learners.transforms import Span, differenced
from covercast.panel.frames import Columns
from covercast.panel.panel import Panel

_WEIGHT = "training_weight_"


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
        trained_until: the last period of each series in training.
        columns: the columns in training.
        n_labels: how many categories each categorical feature had in training.
    """

    template: Any
    options: AdapterOptions
    relative: bool = False
    anchors_bounds: bool = False
    fitted: Any = None
    regressors: dict[str, Any] = field(default_factory=dict)
    trained_until: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    columns: Columns | None = None
    n_labels: dict[str, int] = field(default_factory=dict)

    @classmethod
    def wrap(cls, learner: Any, options: AdapterOptions, *_: object) -> Self:
        ml_checks.check_options(options)
        template = copy.copy(learner)
        for state in [name for name in vars(template) if name.endswith("_")]:
            delattr(template, state)
        return cls(copy.deepcopy(template), options, anchors_bounds=not options.as_cross_validation)

    @cached_property
    def outputs(self) -> Sequence[str]:  # type: ignore[override]
        return list(self.template.models)

    @cached_property
    def warm_up(self) -> int:  # type: ignore[override]
        keeps_incomplete_rows = not self.options.fit.get("dropna", True)
        return (differenced if keeps_incomplete_rows else stacked.warm_up)(self.template.ts)

    @cached_property
    def is_batched(self) -> bool:  # type: ignore[override]
        by_step = self.options.fit.get("horizon_features") or self.options.fit.get("horizon_feature_templates")
        return (
            stacked.is_exact(self.template.ts) and not by_step and not overrides(self.template, MLForecast, "predict")
        )

    @cached_property
    def takes_weights(self) -> bool:  # type: ignore[override]
        return all(has_fit_parameter(model, "sample_weight") for model in self.template.models.values())

    def with_quantiles(self, level: Sequence[float]) -> Self:
        template = copy.copy(self.template)
        if self.relative and level:
            template.models = quantile_models(template.models[self.outputs[0]], level, self.outputs[0])
        return replace(self, template=template, anchors_bounds=self.relative or not self.options.as_cross_validation)

    def fit(self, history: History, horizon: int) -> Self:
        ml_checks.check_steps(self.options.fit, horizon)
        if history.sizes.max(initial=0) <= self.warm_up:
            raise InputError(
                f"The learner's lags and differences need more than {self.warm_up} periods to train on, but the "
                f"longest series has {history.sizes.max(initial=0)}. Use shorter lags or more history."
            )
        history = ml_frames.steppable(history.take(history.sizes > differenced(self.template.ts)))
        columns, panel = history.columns, history.panel
        if self.template.ts._get_pooled_tfms():
            one_origin.check_up_to_date(history)
        mlf, (table, options) = self._for_pandas(copy.deepcopy(self.template), columns), self._training_set(history)
        mlf.ts.freq = ml_frames.frequency(panel.keys.calendar)
        with warnings.catch_warnings(), ml_frames.explained(history):
            # Short series are expected here, and the panel has been checked for gaps.
            warnings.filterwarnings("ignore", "The following series were dropped|Pooled.*validate_data")
            trained = self._train(mlf, table, options, panel, horizon)
            if self._fits_its_own_way:
                ml_checks.check_data_is_kept(self.template, mlf, self._training_set(history)[0])
        mlf.models, mlf.models_, mlf.ts.date_features = self.template.models, {}, self.template.ts.date_features
        if not columns.id_is_feature:
            mlf.ts.uids = mlf.ts.uids.astype(panel.keys.ids.dtype)
            mlf.ts.static_features_ = mlf.ts.static_features_.astype({columns.id: panel.keys.ids.dtype})
        n_labels = {name: len(dtype.categories) for name, dtype in table.dtypes.items() if dtype == "category"}
        # Also for series that a sample leaves out, whose forecasts have to stand for those of trained ones.
        until = np.minimum(panel.end, history.last.max())
        return replace(trained, fitted=mlf, trained_until=until, columns=columns, n_labels=n_labels)

    def predict(self, request: Request) -> Predictions:
        mlf = self._for_pandas(self.fitted, request.history.columns)
        if request.history.columns.id_is_feature:
            known = getattr(mlf.ts.uids, "categories", None)
            request = replace(request, history=ml_frames.with_coded_ids(request.history, known))
        history = request.history
        usable = np.flatnonzero(history.sizes >= max(1, differenced(mlf.ts)))
        if self.is_batched:
            sizes = self._span(history).sizes[usable]
            parts, route = [usable[pairs] for pairs in stacked.chunks(mlf.ts, sizes)], self._stacked
        else:
            part = (2 * history.last + self._need_refitting(history))[usable]
            parts, route = [usable[part == each] for each in np.unique(part)], self._from_one_origin
        shape = len(request), request.horizon
        columns, state = {name: np.full(shape, np.nan) for name in self.outputs}, dict[str, Floats]()
        for pairs in parts:
            asked = request if len(pairs) == len(request) else request.take(pairs)
            for held, found in zip((columns, state), route(mlf, asked), strict=True):
                for name, values in found.items():
                    held.setdefault(name, np.full(shape, np.nan))[pairs] = values
        return from_columns(columns, state)

    def unwrapped(self) -> Any:
        """A fitted copy of the MLForecast, for pandas frames. Its history ends where training did."""
        if self.columns is None:
            return self
        mlf = self._for_pandas(self.fitted, self.columns)
        mlf.models_ = {name: self._as_one(each) for name, each in self.regressors.items()}
        return copy.deepcopy(mlf)

    @property
    def _fits_its_own_way(self) -> bool:
        return overrides(self.template, MLForecast, "fit", "preprocess")

    def _for_pandas(self, mlf: Any, columns: Columns) -> Any:
        """A shallow copy of either MLForecast, with those parts of ours that are not to be pickled."""
        mlf = copy.copy(mlf)
        mlf.ts = copy.copy(mlf.ts)
        mlf.ts.date_features = ml_frames.date_features(self.template.ts, columns)
        if self.relative:
            mlf.models = {name: RelativeRegressor(model) for name, model in mlf.models.items()}
        return mlf

    def _training_set(self, history: History) -> tuple[pd.DataFrame, dict[str, Any]]:
        """The frame and the keywords for `MLForecast.fit`."""
        columns = history.columns
        # The user's own code is to see the ids as they were given.
        coded = columns.id_is_feature or (self.is_batched and not self._fits_its_own_way)
        table = ml_frames.table(ml_frames.with_coded_ids(history) if coded else history, history.first)
        if self.relative:
            check_names([*columns.static, *columns.dynamic], self.template.ts.transforms)
            # "auto" has no option that goes by position, so the order of a frame's columns need not reach it.
            names = [columns.id, columns.time, columns.target, *columns.static, *columns.by_row]
            table = pd.DataFrame({name: table[name] for name in names}, copy=False)
        options = {
            "validate_data": False,
            **copy.deepcopy(dict(self.options.fit)),
            **columns.keywords,
            "static_features": columns.static_features,
        }
        if self.takes_weights and (weights := history.sample_weight()) is not None:
            table[_WEIGHT] = weights * (table.pop(columns.weight) if columns.weight else 1.0)
            options["weight_col"] = _WEIGHT
        return table, options

    def _as_one(self, regressors: Any) -> Any:
        """One column's regressors, as `MLForecast.models_` holds them."""
        return regressors

    def _train(self, mlf: Any, table: pd.DataFrame, options: dict[str, Any], panel: Panel, horizon: int) -> Self:
        return replace(self, regressors=mlf.fit(table, **options).models_)

    def _predict(self, name: str, X: Any, step: int, periods: Ints) -> Floats:
        """One model's forecast, in the transformed target, for rows of features."""
        model = self.regressors[name]
        return self._answer(model[step] if isinstance(model, dict) else model, X)

    def _answer(self, model: Any, X: Any) -> Floats:
        """`model.predict`. If it refuses categories that are new since training, they become missing values."""
        grown = {
            name: X[name].cat.set_categories(X[name].cat.categories[:count])
            for name, count in self.n_labels.items()
            if name in getattr(X, "columns", ()) and len(X[name].cat.categories) > count
        }
        if grown:
            with suppress(ValueError):
                return np.ravel(model.predict(X))
            X = pd.DataFrame({**X, **grown})
        return _predict_complete(model, X)

    def _training(self, history: History) -> tuple[History, Bools]:
        """What training saw of each forecast's series, and whether it saw that series at all."""
        held = history.series < len(self.trained_until)
        seen = replace(history, last=self.trained_until[np.where(held, history.series, 0)])
        return seen, held & (seen.sizes > differenced(self.template.ts))

    def _span(self, history: History) -> Span:
        """A trained series keeps what its transforms learned, as in `MLForecast.update`. Others start afresh."""
        if self.options.as_cross_validation:
            return Span(history, history, refits_shared=True)
        seen, trained = self._training(history)
        return Span(history, replace(history, last=np.where(trained, seen.last, history.last)))

    def _need_refitting(self, history: History) -> Bools:
        """The new series, if a transform of the user's own would have no state for them."""
        opaque = transforms.has_opaque_state(self.template.ts) and not self.options.as_cross_validation
        return ~self._training(history)[1] & opaque

    def _stacked(self, mlf: Any, request: Request) -> stacked.Paths:
        anchors = {name: parse_bound(name)[0] for name in self.outputs}
        leaders = {name: own if self.anchors_bounds and own in anchors else name for name, own in anchors.items()}
        return stacked.forecast(mlf.ts, request, self._span(request.history), leaders, self._predict)

    def _from_one_origin(self, mlf: Any, request: Request) -> stacked.Paths:
        request = replace(request, history=ml_frames.steppable(request.history))
        shown = one_origin.whole_panel(mlf.ts, request.history)
        new = self._need_refitting(request.history).any()
        span = Span(shown, shown) if new else self._span(shown.take(~self._need_refitting(shown)))
        mlf.models_, mlf.ts.freq = self.regressors, ml_frames.frequency(shown.panel.keys.calendar)
        with ml_frames.explained(shown):
            return one_origin.forecast(mlf, request, span, self._predict), {}


def _predict_complete(model: Any, X: Any) -> Floats:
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
