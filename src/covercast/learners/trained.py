"""A model that is trained already, as a learner."""

import copy
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from covercast.core.frozen import Frozen
from covercast.errors import InputError
from covercast.learners.adapters import AdapterOptions, Task, adapt, kind_of
from covercast.learners.answers import read_answer
from covercast.learners.prediction import Prediction, Predictions
from covercast.learners.protocol import History, Learner, Request
from covercast.learners.several import Several
from covercast.panel.panel import Panel


@dataclass(frozen=True)
class Trained:
    """A model that is used as it stands. It is calibrated on the dates after its training, and never trained again.

    Args:
        model: a fitted MLForecast, AutoMLForecast, StatsForecast or NeuralForecast; a function; or a `Learner`.
        until: the last time that it was trained on. Nixtla's models remember theirs, but an MLForecast moves it in
            `update`, and loses it in `predict(new_df=...)`.
        freq: the data's frequency, for dates too sparse to show it. By default it is the model's, or is inferred.

    Examples:
        >>> from covercast import ConformalForecaster, datasets, learners
        >>> from mlforecast import MLForecast
        >>> from sklearn.linear_model import Ridge
        >>> sales = datasets.load_grocery().head(730).drop(columns="department")
        >>> fitted = MLForecast(Ridge(), freq="D", lags=[1, 7]).fit(sales[sales.ds < "2017-12-01"])
        >>> ConformalForecaster(learners.Trained(fitted), horizon=3).fit(sales).backtest_.to_frame().ds.min()
        Timestamp('2017-12-01 00:00:00')
    """

    model: Any
    until: Any = None
    _: KW_ONLY
    freq: Any = None


@dataclass(frozen=True, eq=False)
class TrainedLearner(Several):
    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(needs_training=False, takes_weights=False)

    def unwrapped(self) -> Any:
        models = super().unwrapped()
        return models[0] if len(models) == 1 else models


@dataclass(frozen=True, eq=False)
class FittedMLForecast(Frozen, Learner):
    """The user's own trained MLForecast, forecasting from the history that it is handed."""

    model: Any

    @classmethod
    def of(cls, model: Any, panel: Panel) -> Self:
        ts, columns = model.ts, panel.keys.columns
        self = cls(copy.deepcopy(model))
        present = {columns.id, columns.time, columns.target, *columns.static, *columns.dynamic}
        if absent := [name for name in (ts.id_col, ts.time_col, ts.target_col, *self._features) if name not in present]:
            raise InputError(f"The MLForecast was trained with the columns {absent}. Give fit the same.")
        if varying := [name for name in ts.static_features_.columns if name in columns.dynamic]:
            raise InputError(f"The MLForecast has {varying} as static features. Name them in static_features.")
        return self

    @property
    def warm_up(self) -> int:  # type: ignore[override]
        # It imports MLForecast, which takes a second.
        from covercast.learners import stacked

        return stacked.warm_up(self.model.ts)

    def predict(self, request: Request) -> Predictions:
        # A series that is shorter than the lags would stop a model that takes no missing values.
        usable = np.flatnonzero(request.history.sizes >= self.warm_up)
        if not len(usable):
            return {name: Prediction(np.full(request.wanted.shape, np.nan)) for name in self.model.models}
        # It keeps the history that it last forecast from.
        model, keys, asked = copy.copy(self.model), request.history.panel.keys, request.take(usable)
        model.ts = ts = copy.copy(model.ts)
        ts.static_features = [name for name in self._features if name in ts.static_features_.columns]
        ts.weight_col = None
        dynamic = [name for name in self._features if name not in ts.static_features]
        # It takes the order of its features from the frame.
        columns = [ts.time_col, ts.target_col, *[ts.id_col] * (ts.id_col not in self._features), *self._features]
        future = keys.to_native(asked.to_frame()[[ts.id_col, ts.time_col, *dynamic]]) if dynamic else None
        answer = model.predict(request.horizon, new_df=keys.to_native(asked.history.to_frame()[columns]), X_df=future)
        return read_answer(answer, request, "The MLForecast's answer")

    def unwrapped(self) -> Any:
        return self.model

    @property
    def _features(self) -> list[str]:
        """The columns of the frame that it was trained on, in their order."""
        return [name for name in self.model.ts.features_order_ if name not in self.model.ts.features]


def as_trained(learner: Trained, options: AdapterOptions, task: Task) -> TrainedLearner:
    options.check((), "a trained model")
    model, kind = learner.model, kind_of(learner.model)
    if kind in ("Auto", "Trained", "list") or not hasattr(model, _FITTED.get(kind, "__class__")):
        raise InputError(f"Trained takes one model that has been fitted, which this {kind} is not.")
    members: Sequence[Learner]
    if kind in ("MLForecast", "AutoMLForecast"):
        models = [model] if kind == "MLForecast" else list(model.models_.values())
        members = [FittedMLForecast.of(each, task.panel) for each in models]
        # After predict(new_df=...), an MLForecast has that frame's dates, and lacks what only training sets.
        dates = models[0].ts.last_dates if hasattr(models[0].ts, "dropna") else None
    else:
        adapted, dates = adapt(model, options, task), getattr(model, "last_dates", None)
        members = [_with_fitted_models(adapted, model, task.panel) if kind == "StatsForecast" else adapted]
    if learner.until is None and dates is None:
        raise InputError(
            "Trained needs until=, the last time that the model was trained on, which it does not remember."
        )
    return TrainedLearner(members, task.latest([pd.Series(dates).max() if learner.until is None else learner.until]))


_FITTED = {"MLForecast": "models_", "AutoMLForecast": "models_", "StatsForecast": "fitted_", "NeuralForecast": "uids"}


def _with_fitted_models(learner: Any, model: Any, panel: Panel) -> Learner:
    """A StatsForecast's fitted models run on from their first states, so each series has to begin where it did."""
    keys = panel.keys
    series = keys.find(pd.Series(model.uids))
    last = keys.periods(pd.DataFrame({keys.columns.time: pd.Series(model.last_dates)}), "The StatsForecast")
    rows = np.flatnonzero(series >= 0)
    first = (last - np.diff(model.ga.indptr) + 1)[rows]
    if (late := panel.start[series[rows]] > first).any():
        raise InputError(
            f"A fitted StatsForecast needs the history that it was trained on, but {keys.describe(series[rows][late])} "
            "start later in df."
        )
    fitted = {
        int(series[row]): [each if hasattr(each, "forward") else None for each in model.fitted_[row]] for row in rows
    }
    # It may have been trained on a later part of the history.
    sizes = set((last[rows] - first + 1)[panel.launch[series[rows]] < first].tolist())
    return replace(
        learner,
        fitted=copy.deepcopy(fitted),
        trained_on=History(panel, series[rows], last[rows], max(sizes, default=None)),
    )
