"""A user's scikit-learn regressor as the spread, cross-fitted on absolute errors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from covercast import tuning
from covercast.backtesting.cases import Cases
from covercast.calibration.spreads.history import HistorySpread
from covercast.calibration.spreads.protocol import LocationScale, SpreadModel
from covercast.combination.features import Featurizer
from covercast.core.arrays import Floats, Ints
from covercast.errors import InputError


@dataclass(frozen=True)
class RegressorSpread(SpreadModel):
    """What a regressor as `scale` stands for."""

    regressor: Any

    def cross_fit(self, cases: Cases, random_state: int) -> tuple[SpreadModel, LocationScale]:
        """Fit one model for each block of origins on the others, so that a date's shock cannot size its own error."""
        if cases.weights is not None and not has_fit_parameter(self.regressor, "sample_weight"):
            name = type(self.regressor).__name__
            raise InputError(f"weighted_refit needs sample_weight, which the scale {name} does not take.")
        history, plain = HistorySpread().cross_fit(cases, random_state)
        errors = np.abs(plain.scores(cases.actual))
        known = ~np.isnan(errors)
        origins = np.unique(cases.origin[known.any(axis=1)])
        if len(origins) < 2:
            return history, plain
        n_folds = min(tuning.FOLDS, len(origins))
        fold = np.minimum(np.searchsorted(origins, cases.origin) * n_folds // len(origins), n_folds - 1)
        floor = tuning.REGRESSOR_FLOOR * (errors[known].mean() or 1.0)
        spread = RegressedSpread(history, Featurizer.fit(cases), np.unique(cases.series), floor)
        X, models = spread.inputs(cases), []
        for number in range(n_folds):
            train = known & (fold != number)[:, None]
            options = {} if cases.weights is None else {"sample_weight": cases.weights[np.nonzero(train)[0]]}
            models.append(clone(self.regressor).fit(X[train], errors[train], **options))
        spread = replace(spread, models=tuple(models))
        return spread, spread.locate(cases, fold)


@dataclass(frozen=True)
class RegressedSpread(SpreadModel):
    """Past volatility times the regressor's forecast of the absolute error in units of it.

    The regressor sees the unit-free features of the combination, the step, and a number for the series.
    A forecast uses one fold's model, as each score did, chosen by its origin.
    """

    history: HistorySpread
    featurizer: Featurizer
    series: Ints
    floor: float
    models: tuple[Any, ...] = ()

    @property
    def description(self) -> str:
        return f"errors over a cross-fitted {type(self.models[0]).__name__}"

    def locate(self, cases: Cases, fold: Ints | None = None) -> LocationScale:
        fold = cases.origin % len(self.models) if fold is None else fold
        plain, X = self.history.locate(cases), self.inputs(cases)
        size = np.empty(plain.scale.shape)
        for number in np.unique(fold):
            rows = X[fold == number]
            size[fold == number] = self.models[number].predict(rows.reshape(-1, X.shape[-1])).reshape(rows.shape[:2])
        return replace(plain, scale=plain.scale * np.maximum(size, self.floor))

    def inputs(self, cases: Cases) -> Floats:
        """(pairs, horizon, features) with no missing values."""
        step = np.arange(1, cases.point.shape[1] + 1)
        series = np.searchsorted(self.series, cases.series)[:, None]
        cells = self.featurizer.describe(cases).with_learner(cases.floored)
        columns = np.broadcast_arrays(*cells.features, step, series)
        return np.nan_to_num(np.stack(columns, axis=-1))
