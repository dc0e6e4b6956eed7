"""A user's scikit-learn regressor as the scale, cross-fitted on absolute errors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from covercast.core.arrays import Floats, Ints
from covercast.errors import InputError
from covercast.methods.scales import features
from covercast.methods.scales.cases import Cases, Shape
from covercast.methods.scales.history import HistoryScale, fit_history, running

_FOLDS = 3
# A regressor may predict zero or less, so its scale stops at this share of the mean error.
_FLOOR = 0.1


@dataclass(frozen=True)
class RegressorScale:
    """Past volatility times the regressor's forecast of the absolute error in units of it.

    The regressor sees the unit-free features of the learned scale, the step, and a number for the series.
    A forecast uses one fold's model, as each score did, chosen by its origin.
    """

    history: HistoryScale
    recipe: features.FeatureRecipe
    series: Ints
    floor: float
    models: tuple[Any, ...] = ()

    @property
    def description(self) -> str:
        return f"errors over a cross-fitted {type(self.models[0]).__name__}"

    def predict(self, cases: Cases, fold: Ints | None = None) -> Shape:
        fold = cases.origin % len(self.models) if fold is None else fold
        shape, X = self.history.predict(cases), self.inputs(cases)
        size = np.empty(shape.scale.shape)
        for number in np.unique(fold):
            rows = X[fold == number]
            size[fold == number] = self.models[number].predict(rows.reshape(-1, X.shape[-1])).reshape(rows.shape[:2])
        return replace(shape, scale=shape.scale * np.maximum(size, self.floor))

    def inputs(self, cases: Cases) -> Floats:
        """(pairs, horizon, features) with no missing values."""
        step = np.arange(1, cases.point.shape[1] + 1)
        series = np.searchsorted(self.series, cases.series)[:, None]
        columns = np.broadcast_arrays(*self.recipe.describe(cases).features, step, series)
        return np.nan_to_num(np.stack(columns, axis=-1))


def fit_regressor(regressor: Any, cases: Cases, weights: Floats | None) -> tuple[RegressorScale | HistoryScale, Shape]:
    """Fit one model for each block of origins on the others, so that a date's shock cannot size its own error."""
    if weights is not None and not has_fit_parameter(regressor, "sample_weight"):
        raise InputError(
            f"weighted_refit needs sample_weight, which the scale {type(regressor).__name__} does not take."
        )
    history, plain = fit_history(cases)
    errors = np.abs(running(cases.actual, cases) - plain.location) / plain.scale
    known = ~np.isnan(errors)
    origins = np.unique(cases.origin[known.any(axis=1)])
    if len(origins) < 2:
        return history, plain
    n_folds = min(_FOLDS, len(origins))
    fold = np.minimum(np.searchsorted(origins, cases.origin) * n_folds // len(origins), n_folds - 1)
    floor = _FLOOR * (errors[known].mean() or 1.0)
    scale = RegressorScale(history, features.FeatureRecipe.fit(cases), np.unique(cases.series), floor)
    X, models = scale.inputs(cases), []
    for number in range(n_folds):
        train = known & (fold != number)[:, None]
        options = {} if weights is None else {"sample_weight": weights[np.nonzero(train)[0]]}
        models.append(clone(regressor).fit(X[train], errors[train], **options))
    scale = replace(scale, models=tuple(models))
    return scale, scale.predict(cases, fold)
